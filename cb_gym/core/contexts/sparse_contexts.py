"""Contexts that hold words or ids, and perhaps numbers beside them, packed as `SparseRows`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError, placed_at, warn
from ..wording import listed
from .clusters import Clusters
from .context import UNBOUNDED, Context
from .context_type import MOST_LISTED, NO_DENSE_PART, ContextType
from .projection import MOST_COPIED, Projection, projection_for
from .sparse import SparseBox, SparseRows, checked_width
from .summary import QUANTILE_LEVELS

_USUAL_NON_ZEROS = 48


@dataclass(eq=False)
class SparseContexts(ContextType):
    """SciPy rows, or arrays of the same features. Kernels get `SparseRows` or a projection."""

    projection: Projection | None
    dense_part: tuple[np.ndarray, np.ndarray | None] | None

    def check(self, spec: Any) -> None:
        if self.projection is not None:
            if spec.context_shape != (self.projection.size,):
                shape = spec.context_shape
                raise InputError(f"{self.projection} gives no context of shape {shape}.")
            return
        width = checked_width(self.shape[-1])
        if len(self.shape) > 1 or spec.policies is not None or self.scaling is not None:
            raise InputError(
                "A sparse Spec has a context of shape (d,), and no policies or scaling."
            )
        if self.dense_part is not None:
            places = np.asarray(self.dense_part[0])
            steps = np.diff(places.ravel(), prepend=-1, append=width)
            if not (places.dtype.kind in "iu" and places.ndim == 1 and steps.min() > 0):
                raise InputError(NO_DENSE_PART)
            self.without_words(spec)

    @property
    def values_a_round(self) -> int:
        return _USUAL_NON_ZEROS if self.projection is None else self.projection.size

    @property
    def number_places(self) -> np.ndarray:
        return np.asarray(self.dense_part[0] if self.dense_part else (), np.int64)

    def projected(self, spec: Any, most: int) -> Any:
        if self.projection is not None:
            return spec
        projection = projection_for(self.shape[0], most, spec.sample, self.number_places)
        quantiles = clusters = None
        if spec.sample is not None and len(spec.sample) and projection.size:
            levels, rows = np.linspace(0, 1, QUANTILE_LEVELS), projection(spec.sample)
            quantiles = np.quantile(rows, levels, axis=0, method="nearest").T
            clusters = Clusters(rows, spec.n_arms)
        return replace(
            spec,
            context_shape=(projection.size,),
            bounds=self.bounds if projection.is_a_copy else (-UNBOUNDED, UNBOUNDED),
            quantiles=quantiles,
            clusters=clusters,
            feature_names=spec.feature_names if projection.is_a_copy else None,
            sparse=False,
            sample=None,
            dense_part=None,
            projection=projection,
        )

    def without_words(self, spec: Any) -> Any:
        if self.dense_part is None:
            return spec
        blank = dict.fromkeys(("dense_part", "sample", "feature_names", "encoder"))
        shape, quantiles = self.number_places.shape, self.dense_part[1]
        return replace(spec, context_shape=shape, quantiles=quantiles, sparse=False, **blank)

    def for_agent(self, spec: Any, agent: Any) -> Any:
        """Narrow rows are best written out for all."""
        if agent.reads_sparse and spec.context_size > MOST_COPIED:
            return replace(spec, sample=None)  # A saved agent is no place for a table's rows.
        dense = self.projected(spec, agent.projected_size)
        if 0 < dense.context_size < spec.context_size:
            numbers = len(self.number_places)
            warn(
                f"{agent.name} needs few dense features, so it sees the "
                f"{spec.context_size - numbers:,} sparse ones through a projection to "
                f"{dense.context_size - numbers}. Agents with a linear model, such as squarecb, "
                "linucb and auto, read them all."
            )
        return dense

    def parts(self, contexts: Any) -> Context:
        numbers, rest = self._arrays(contexts).split(self.number_places)
        return Context.of(len(rest), numbers=numbers, sparse=rest)

    def flat_space(self, spec: Any) -> Any:
        return SparseBox(self.shape[0])

    def flat(self, context: Any, observation: Any) -> Any:
        return observation

    def listed(self, row: Any) -> tuple[np.ndarray, np.ndarray]:
        return row.listed if self.projection is None else super().listed(row)

    def as_vw(self, context: Any, arms: list[int], is_first: bool) -> tuple[str, list[str]]:
        """The first row tells the width too, in a feature that is 0."""
        pairs = zip(*(each.tolist() for each in context.listed), strict=True)
        width = f"width={context.width}:0 " * is_first
        return f"| {width}" + " ".join(f"f{at}:{value:.9g}" for at, value in pairs), []

    def checked_block(self, given: Any, rounds: range) -> Any:
        with placed_at(f"In the block that begins with round {rounds.start}"):
            contexts = SparseRows.of(given, *self.shape)
        if (count := len(contexts)) != len(rounds):
            raise InputError(f"A block's contexts must have {len(rounds)} rows, not {count}.")
        return contexts

    def zeros(self, count: int) -> Any:
        return self.standardised(SparseRows.empty(count, *self.shape))

    def served(self, contexts: Any, sparse: bool) -> Any:
        return contexts.tocsr() if sparse else contexts.toarray()

    viewed = served

    def served_one(self, context: Any, sparse: bool) -> Any:
        return context.tocsr() if sparse else context.toarray()[0]

    def values(self, contexts: Any) -> np.ndarray:
        return contexts.listed[1] if self.projection is None else contexts

    def outside_bounds(self, contexts: Any) -> Iterator[tuple[int, list[int], float]]:
        rows, (low, high) = contexts.tocsr().tocoo(), self.bounds
        for at in np.flatnonzero((rows.data < low) | (rows.data > high)):
            yield int(rows.row[at]), [int(rows.col[at])], rows.data[at]

    def describe(self, context: Any, arm: int | None, names: Any) -> str:
        pairs = zip(*(each[:MOST_LISTED] for each in context.listed), strict=True)
        cells = listed([f"{index}:{value:.3g}" for index, value in pairs], context.size)
        return f"context, of {context.width:,} features: {cells}"

    def stored(self, contexts: Any) -> Any:
        return self._arrays(contexts)

    def log_columns(self, contexts: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        starts = contexts.starts
        return {"indices": (starts, contexts.indices), "values": (starts, contexts.values)}

    def logged_as(self) -> dict[str, Any]:
        return {"version": 2}

    def read(self, context: Any) -> tuple[Any, Any]:
        given = self.array(context)
        return given, self.seen(given)

    def seen(self, given: Any) -> Any:
        return self.standardised(given)[0]

    def read_many(self, contexts: Any) -> tuple[Any, Any]:
        given = self._arrays(contexts)
        return given, self.standardised(given)

    def array(self, context: Any) -> Any:
        if self._is_record(context):
            context = self._encoder().packed(context)
        elif (own := self._own_rows([context])) is not None:
            context = own
        if len(row := self._rows(context)) != 1:
            raise InputError(f"One context is one row, not {len(row):,}. Use probabilities_many.")
        return row

    def standardised(self, given: Any) -> Any:
        return given if self.projection is None else self.projection(given)

    def _arrays(self, contexts: Any) -> Any:
        if self._is_record(contexts):
            contexts = self._encoder().packed(contexts)
        elif (own := self._own_rows(contexts)) is not None:
            contexts = own
        if isinstance(contexts, list | tuple):
            joined: Any = [SparseRows.empty(0, *self.shape), *map(self.array, contexts)]
            return np.concatenate(joined)
        return self._rows(contexts)

    def _rows(self, given: Any) -> SparseRows:
        width = getattr(self.encoder, "row_width", None)
        if width and hasattr(given, "tocsr") and given.shape[-1:] != self.shape:
            raise InputError(
                f"A context has {self.shape[0]:,} features, and a row of the table's X has "
                f"{width:,}. This one has {given.shape[-1]:,}."
            )
        return SparseRows.of(given, *self.shape)
