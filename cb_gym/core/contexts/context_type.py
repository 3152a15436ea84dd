"""A type of context: the way from an observation or a record to the array that kernels read.

Records go through the encoder, and so do a table's own rows. Any other array is a context as the
env or the log gave it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..errors import InputError, warn
from ..round_checks import block_array, checked_context
from ..wording import listed
from .context import Context
from .sparse import SparseRows
from .table_rows import are_unscaled, cells_of, usual_length

_FLOAT32 = np.dtype(np.float32)
_FEW_FEATURES = 24  # For so few, Python is quicker than any call of NumPy.
MOST_LISTED = 10
NO_DENSE_PART = "dense_part starts with rising indices of a sparse Spec's features."


class RecordEncoder(Protocol):
    """Turns a user's records into contexts. `cb_gym.Encoder` is one."""

    @property
    def row_width(self) -> int | None: ...

    def transform(self, records: Any) -> np.ndarray: ...

    def transform_one(self, record: Any) -> np.ndarray: ...

    def settled(self) -> Any: ...

    def packed(self, records: Any) -> Any: ...

    def translate(self, contexts: Any, source: Any) -> Any: ...


@dataclass(eq=False)
class ContextType:
    """Numbers, shared or for each arm, packed as an array. The settings are the `Spec`'s own."""

    shape: tuple[int, ...]
    bounds: tuple[Any, Any]
    scaling: np.ndarray | None
    raw: bool
    encoder: RecordEncoder | None

    _watching = True

    # Specs.

    def check(self, spec: Any) -> None:
        """Refuse a `Spec` whose other settings do not suit such contexts."""
        if spec.dense_part is not None:
            raise InputError(NO_DENSE_PART)

    @property
    def values_a_round(self) -> int:
        """About how many numbers one context takes."""
        return math.prod(self.shape)

    @property
    def number_places(self) -> np.ndarray:
        """Where a row holds numbers, as against words, ids and categories."""
        return np.arange(self.shape[-1])

    def projected(self, spec: Any, most: int) -> Any:
        """The `Spec` of an agent that reads only numbers; see `Spec.projected`."""
        return spec

    def without_words(self, spec: Any) -> Any:
        """See `Spec.dense`."""
        return spec

    def for_agent(self, spec: Any, agent: Any) -> Any:
        """The `Spec` as a built-in agent takes it."""
        return spec

    def with_room(self, spec: Any, count: int) -> Any:
        """The `Spec` for rounds of so many candidates."""
        raise InputError(f"This agent has {spec.n_arms} fixed arms, so no arm can be added.")

    # Blocks, envs and logs.

    def parts(self, contexts: Any) -> Context:
        """What some contexts hold, in the same form for any problem. Records will do too."""
        given = self._arrays(contexts)
        if len(self.shape) > 1:
            return Context.of(*given.shape[:2], arm_numbers=given)
        return Context.of(len(given), numbers=given)

    def translated(self, contexts: Any, source: Any) -> Any:
        """From those of a `Spec` or a `Log`. A KeyError names a feature that they do not give."""
        is_alike = self.encoder is None or source.encoder in (None, self.encoder)
        return contexts if is_alike else self.encoder.translate(contexts, source.encoder)  # type: ignore[union-attr]

    def listed(self, row: Any) -> tuple[np.ndarray, np.ndarray]:
        """The places and the values of one row's features that are not 0."""
        return (places := np.flatnonzero(row)), row[places]

    def as_vw(self, context: Any, arms: list[int], is_first: bool) -> tuple[str, list[str]]:
        """A log's text for what the arms share, and for each of `arms` if they have features."""
        if len(self.shape) == 1:
            return self._vw_line % tuple(context.tolist()), []
        return "", [self._vw_line % tuple(context[arm].tolist()) for arm in arms]

    @cached_property
    def _vw_line(self) -> str:
        """Nine digits give a float32 back exactly."""
        return "| " + " ".join(f"f{index}:%.9g" for index in range(self.shape[-1]))

    def checked_block(self, given: Any, rounds: range) -> Any:
        """The contexts of a problem's `Block`."""
        if hasattr(given, "tocsr"):
            raise InputError("The problem gives sparse contexts, so its Spec must say sparse=True.")
        contexts = block_array("contexts", given, np.float32, (len(rounds), *self.shape))
        if not np.isfinite(contexts).all():
            row = np.argwhere(~np.isfinite(contexts))[0, 0]
            raise InputError(f"The context of round {rounds[row]} holds NaN or an infinite value.")
        return contexts

    def zeros(self, count: int) -> Any:
        """So many contexts, as kernels read them."""
        return np.zeros((count, *self.shape), np.float32)

    def served(self, contexts: Any, sparse: bool) -> Any:
        """A block's contexts as observations: SciPy rows if the user asked for `sparse` ones."""
        return SparseRows.of(contexts).tocsr() if sparse else contexts.copy()

    def flat_space(self, spec: Any) -> Any:
        """That of what `flat` gives."""
        return spec.observation_space()

    def flat(self, context: Any, observation: Any) -> Any:
        """What learners get of a user's own env, which gave this context as this observation."""
        return context

    def served_one(self, context: Any, sparse: bool) -> Any:
        return self.served(context, sparse)

    def values(self, contexts: Any) -> np.ndarray:
        """The numbers that they hold."""
        return contexts

    def featured(self, contexts: Any) -> Any:
        """For a user's agent that takes every value for a number."""
        return contexts

    def viewed(self, contexts: Any, sparse: bool) -> Any:
        """As `served`, but they may be read-only."""
        if sparse:
            return self.served(contexts, sparse)
        (view := contexts.view()).setflags(write=False)
        return view

    def outside_bounds(self, contexts: Any) -> Iterator[tuple[int, list[int], float]]:
        """The row, the place and the size of each such value."""
        low, high = (each.astype(np.float32) for each in self._ends)
        for row, *place in np.argwhere((contexts < low) | (contexts > high)).tolist():
            yield row, place, contexts[row, *place]

    def describe(self, context: Any, arm: int | None, names: Any) -> str:
        """For a rendered round. `arm` is the one played, if any."""
        if context.ndim > 1 and arm is None:
            return f"context: {context.shape[1]:,} features for each of {len(context):,} arms"
        values, whose = (context[arm], "its features") if context.ndim > 1 else (context, "context")
        cells = [f"{value:.3g}" for value in values[:MOST_LISTED]]
        if names is not None:
            cells = [f"{name}={cell}" for name, cell in zip(names, cells, strict=False)]
        return f"{whose}: {listed(cells, len(values))}"

    def stored(self, contexts: Any) -> Any:
        """A copy of a block's, for a log."""
        return np.array(contexts, np.float32).reshape(len(contexts), *self.shape)

    def log_columns(self, contexts: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each column of lists that a log's file has for them: where rows start, and the values."""
        return {"context": (np.arange(len(contexts) + 1) * math.prod(self.shape), contexts.ravel())}

    def logged_as(self) -> dict[str, Any]:
        """What a log's file says of them, with the version of the format that this takes."""
        return {"version": 1}

    # Agents.

    def read(self, context: Any) -> tuple[np.ndarray, np.ndarray]:
        """A checked copy of one context, as the env gives it and as kernels read it."""
        ready = type(context) is np.ndarray and context.dtype is _FLOAT32
        given = context.copy() if ready and context.shape == self.shape else None
        if type(context) is dict and self.encoder is not None:
            given = self.encoder.transform_one(context)
        if type(given) is not np.ndarray or given.shape != self.shape:
            given = self.array(context)
        seen = self.standardised(given) if self.raw else given
        length = math.hypot(*seen.tolist()) if self._few else math.sqrt(np.vdot(seen, seen))
        if not length <= self._ordinary:
            if ready and (own := self._own_rows([context])) is not None:
                return own[0], self.standardised(own[0])
            checked_context(seen, self.shape)
            self._watch(context, seen[None])
            if length < math.inf and self.encoder is None and not self._is_record(context):
                self._ordinary = length
        return given, seen

    def read_many(self, contexts: Any) -> tuple[np.ndarray, np.ndarray]:
        """The same, with a row for each context."""
        seen = self.standardised(given := self._arrays(contexts))
        self._watch(contexts, seen)
        return given, seen

    def array(self, context: Any) -> np.ndarray:
        if self.encoder is None and type(context) is np.ndarray:
            return checked_context(context, self.shape)
        if hasattr(context, "columns") and self.encoder is not None:
            if len(context) != 1:
                raise InputError(
                    f"One context is one row, not {len(context):,}. Use probabilities_many."
                )
            return self._arrays(context)[0]
        if self._is_record(context):
            context = self._encoder().transform_one(context)
        elif (own := self._own_rows([context])) is not None:
            context = own[0]
        return checked_context(context, self.shape)

    def standardised(self, given: np.ndarray) -> np.ndarray:
        if not self.raw or self.scaling is None:
            return given
        return ((given - self.scaling[0]) / self.scaling[1]).astype(np.float32)

    def seen(self, given: Any) -> Any:
        """What kernels read of one context that `array` gave."""
        return self.standardised(given)

    @cached_property
    def _ends(self) -> list[np.ndarray]:
        return [np.full(self.shape, each, float) for each in self.bounds]

    @cached_property
    def _few(self) -> bool:
        return len(self.shape) == 1 and self.shape[0] <= _FEW_FEATURES

    @cached_property
    def _ordinary(self) -> float:
        """A context of at most this length is finite, and needs no closer look."""
        length = math.sqrt(np.square(self._ends).max(axis=0).sum())
        return length if self.scaling is None else min(length, usual_length(math.prod(self.shape)))

    def _arrays(self, contexts: Any) -> np.ndarray:
        if self._is_record(contexts):
            own = self._encoder().transform(contexts)
            return checked_context(own, self.shape, many=True, copy=None)
        if isinstance(contexts, list | tuple) and not contexts:
            return np.empty((0, *self.shape), np.float32)
        own = self._own_rows(contexts)
        return checked_context(contexts if own is None else own, self.shape, many=True)

    def _own_rows(self, rows: Any) -> Any:
        """The contexts of unnamed rows of the table; None if `rows` are contexts already."""
        if (width := getattr(self.encoder, "row_width", None)) is None or len(self.shape) > 1:
            return None
        if isinstance(rows, list) and len(rows) == 1 and hasattr(rows[0], "tocsr"):
            rows = rows[0]
        if hasattr(rows, "tocsr"):
            is_own = rows.shape[-1] == width and (rows.dtype != _FLOAT32 or self.shape != (width,))
        elif (cells := cells_of(rows)) is None or math.prod(cells.shape[1:]) != width:
            return None
        elif cells.shape[1:] != self.shape or cells.dtype.kind not in "biuf":
            is_own = True
        else:
            is_own = self._are_unscaled(cells)
        return self._encoder().transform(rows) if is_own else None

    def _are_unscaled(self, cells: np.ndarray) -> bool:
        if self.raw or self.scaling is None:
            return bool(np.isnan(cells).any())
        return bool(are_unscaled(cells, self.scaling, self.bounds).mean() > 0.5)

    def _is_record(self, given: Any) -> bool:
        """Or several. A frame or a Series is an array where no columns are known by name."""
        if hasattr(given, "tocsr"):  # One of SciPy's formats is a dict.
            return False
        if isinstance(given, list | tuple):
            return len(given) > 0 and hasattr(given[0], "keys") and self._is_record(given[0])
        if isinstance(given, Mapping) or self.encoder is None:
            return isinstance(given, Mapping)
        if hasattr(given, "columns"):
            return True
        return hasattr(given, "keys") and list(given.keys()) != list(range(len(given)))

    def _encoder(self) -> RecordEncoder:
        if self.encoder is None:
            raise InputError(
                "This agent has no named columns, so a context must be numbers of shape "
                f"{self.shape}, as its env gave them. One trained on a table takes records."
            )
        return self.encoder

    def _watch(self, given: Any, seen: np.ndarray) -> None:
        """Warn, once, of arrays that cannot be like those from which the agent learned."""
        if not self._watching or self._is_record(given):
            return
        low, high = self._ends
        margin = np.maximum(high - low, 1)
        if (far := (seen < low - margin) | (seen > high + margin)).any():
            self._watching = False
            cure = "" if self.encoder is None else " Give a table's own values as a record."
            warn(
                f"Feature {np.argwhere(far)[0, -1]} of a context is far outside what the agent has "
                f"seen. An array must be scaled as its env or log gave it.{cure}"
            )


@dataclass(eq=False)
class Centred(ContextType):
    """The first release centred sparse columns too, so its agents would misread their zeros."""

    sparse: np.ndarray

    @staticmethod
    def columns(quantiles: np.ndarray, scaling: np.ndarray) -> np.ndarray:
        """Those that were mostly 0 before they were centred."""
        zero = (-scaling[0] / scaling[1])[:, None]
        is_sparse = np.isclose(quantiles, zero, rtol=1e-4, atol=0).mean(axis=1) >= 0.5
        return np.flatnonzero(is_sparse & (scaling[0] != 0))

    def read(self, context: Any) -> tuple[np.ndarray, np.ndarray]:
        given, seen = super().read(context)
        return given, self._centred(seen[None])[0]

    def read_many(self, contexts: Any) -> tuple[np.ndarray, np.ndarray]:
        given, seen = super().read_many(contexts)
        return given, self._centred(seen)

    def _centred(self, seen: np.ndarray) -> np.ndarray:
        has_zeros = 2 * np.count_nonzero(seen[:, self.sparse], axis=1) <= len(self.sparse)
        if (has_zeros & seen.any(axis=1)).any():
            raise InputError(
                "This agent learned with its sparse columns centred, and this array's are not. "
                "Give it the table's own values as records (a dict or a frame), or train it again."
            )
        return seen
