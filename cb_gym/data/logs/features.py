"""A log's contexts. What the arms share is stored once, and joined to each arm on demand."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ...core.contexts.candidates import Candidates
from ...core.contexts.sparse import SparseRows
from ...core.contexts.summary import described
from ...core.errors import InputError
from ..columns.hashing import WIDE, csr
from ..encoder import Encoder, scaled
from ..limits import MAX_VALUES, check_size

MOST_PRODUCTS = 2**17
_VALUES_AT_ONCE = 2**22
MOST_COMMON = 128

Rows = slice | np.ndarray


@dataclass(frozen=True, eq=False)
class Features:
    """
    Attributes:
        shared: `(n, d)`.
        per_arm: `(n, K, e)`, or `(1, K, e)` if every row has the same, or None.
        names: one for each number in an arm's context, or None.
        scaling: `(2, features)`, the centre and the deviation already taken out of them, or None.
        raw: whether they are a table's own numbers, which a learner should see standardised.
        encoder: what gives them from records; None without names, or where arms have features.
        candidates: the layout of the subclass `Offers`.
        is_wide: whether a model gets them as SciPy rows.
    """

    shared: Any
    per_arm: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    scaling: np.ndarray | None = None
    raw: bool = False
    encoder: Encoder | None = None
    candidates: Candidates | None = None

    is_wide: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one context."""
        return self.take(slice(0, 1)).shape[1:]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.names

    def name_of(self, place: int) -> str:
        """That of a shared feature."""
        return names[place] if (names := self.feature_names) else f"feature {place}"

    @property
    def values_a_row(self) -> int:
        """About how many a model reads of one arm."""
        return self.shape[-1]

    @property
    def arms_change(self) -> bool:
        """Whether a position holds another arm in each row."""
        return self.per_arm is not None and len(self.per_arm) > 1

    @property
    def n_arms(self) -> int | None:
        """How many they describe, if any."""
        return None if self.per_arm is None else self.per_arm.shape[1]

    @property
    def offered(self) -> np.ndarray | None:
        """`(n, K)`: where rounds offer arms of their own, the rows that hold one."""
        return None

    def described(self, n_arms: int) -> dict[str, Any]:
        """What a `Spec` says of them."""
        return described(self.shared, n_arms, self.encoder) if self.per_arm is None else {}

    def stored(self) -> list[np.ndarray]:
        """The arrays that hold them."""
        return [self.shared] if self.per_arm is None else [self.shared, self.per_arm]

    @property
    def _crossed(self) -> bool:
        """Names, where there are any, say which features a stored log was read with."""
        assert self.per_arm is not None
        sizes = self.shared.shape[1], self.per_arm.shape[2]
        return len(self.names) > sum(sizes) if self.names else min(sizes) > 0

    def not_finite(self) -> np.ndarray:
        """True for each row that holds NaN or an infinite value."""
        own = True if self.per_arm is None else np.isfinite(self.per_arm).all(axis=(1, 2))
        return ~(np.isfinite(self.shared).all(axis=1) & own)

    def matrix(self) -> Any:
        """`shared`, for a cross-fitted model."""
        return self.shared

    def shown(self, rows: Rows) -> Any:
        """As `take`, for the user."""
        return self.take(rows)

    def featured(self, contexts: Any) -> Any:
        """Some of its contexts, for an agent that takes every value for a number."""
        return contexts

    def dense(self, source: str) -> "Features":
        return self

    def commonest(self) -> np.ndarray:
        """The places of the shared features by which rows can be told apart."""
        return np.arange(self.shared.shape[1])

    def values(self, rows: Rows, places: np.ndarray) -> np.ndarray:
        return self.shared[rows][:, places]

    def without(self, places: np.ndarray) -> "Features":
        """With these shared features set to 0."""
        (shared := self.shared.copy())[:, places] = 0
        return replace(self, shared=shared)

    def take(self, rows: Rows) -> Any:
        shared = self.shared[rows]
        if self.per_arm is None:
            return shared
        own = self.per_arm if len(self.per_arm) == 1 else self.per_arm[rows]
        return _joined(shared, np.broadcast_to(own, (len(shared), *own.shape[1:])), self._crossed)

    def take_arm(self, rows: np.ndarray, arms: np.ndarray) -> Any:
        """The features of one arm in each row."""
        assert self.per_arm is not None
        own = self.per_arm[0 if len(self.per_arm) == 1 else rows, arms]
        return _joined(self.shared[rows], own[:, None], self._crossed)[:, 0]

    def subset(self, rows: Rows) -> "Features":
        own = self.per_arm
        own = own if own is None or len(own) == 1 else own[rows]
        return replace(self, shared=self.shared[rows], per_arm=own)

    def with_encoder(self) -> "Features":
        """Older files and pickles have only the names and the scaling."""
        if self.encoder or not self.names or self.per_arm is not None:
            return self
        return replace(self, encoder=Encoder.from_names(self.names, self.scaling))

    def standardised(self) -> "Features":
        if not self.raw:
            return self
        assert self.encoder is not None
        encoder = self.encoder.standardised(self.shared)
        shared = scaled(self.shared, encoder.scaling)
        return Features(shared, None, self.names, encoder.scaling, encoder=encoder)

    def chunks(self, n_arms: int) -> list[slice]:
        """Runs of rows whose contexts and tables of arms fit in little memory."""
        count = len(self.shared)
        size = max(1, _VALUES_AT_ONCE // (self._values_shown + 4 * n_arms))
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]

    @property
    def _values_shown(self) -> int:
        return math.prod(self.shape)


class SparseFeatures(Features):
    """`shared` is `SparseRows`, and there is no `per_arm` or `scaling`."""

    is_wide = True

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return (self.encoder and self.encoder.terms()["feature_names"]) or self.names

    @property
    def values_a_row(self) -> int:
        return self.shared.size // len(self.shared) + 1

    def stored(self) -> list[np.ndarray]:
        return [(rows := self.shared.tocsr()).indptr, rows.indices, rows.data]

    def not_finite(self) -> np.ndarray:
        rows = self.shared.copy()
        places = np.flatnonzero(~np.isfinite(rows.values))
        return np.bincount(rows.starts.searchsorted(places, "right") - 1, minlength=len(rows)) > 0

    def matrix(self) -> Any:
        """A feature of only one row is no use to a cross-fitted model."""
        rows = self.shared.tocsr()
        used, places, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
        if not (counts > 1).any():
            return np.ones((len(self.shared), 1), np.float32)
        parts = rows.data, places.astype(rows.indices.dtype), rows.indptr
        return csr(parts, (len(self.shared), len(used)))[:, counts > 1]

    def shown(self, rows: Rows) -> Any:
        """An array, or a SciPy CSR array where one would be too wide."""
        is_narrow = self.shared.width <= min(WIDE, MAX_VALUES // len(self.shared))
        return self.take(rows).toarray() if is_narrow else self.take(rows).tocsr()

    def dense(self, source: str) -> Features:
        check_size(source, len(self.shared), self.shared.width, "features")
        assert self.encoder is not None
        names, scaling = self.encoder.feature_names, self.encoder.scaling
        return Features(self.shared.toarray(), None, names, scaling)

    def commonest(self) -> np.ndarray:
        return np.argsort(-np.bincount(self.shared.listed[0]), kind="stable")[:MOST_COMMON]

    def values(self, rows: Rows, places: np.ndarray) -> np.ndarray:
        return self.shared[rows].tocsr()[:, places].toarray()

    def without(self, places: np.ndarray) -> Features:
        (shared := self.shared.tocsr()).data[np.isin(shared.indices, places)] = 0
        return replace(self, shared=SparseRows.of(shared))

    @property
    def _values_shown(self) -> int:
        return min(self.shared.width, WIDE)


def as_features(contexts: Any, **description: Any) -> Features:
    """Of `SparseRows`, or of an array `(n,)`, `(n, d)` or `(n, K, d)`."""
    if isinstance(contexts, SparseRows):
        return SparseFeatures(contexts, **description)
    if contexts.ndim == 3:
        return Features(np.empty((len(contexts), 0), np.float32), contexts, **description)
    return Features(contexts.reshape(len(contexts), -1), **description)


def joined_names(shared: tuple[str, ...], own: tuple[str, ...]) -> tuple[str, ...]:
    return shared + own + tuple(f"{left} × {right}" for left in shared for right in own)


def check_products(shared: int, own: int) -> None:
    """Without the products, a linear model would rank the arms alike in every context."""
    if shared * own > MOST_PRODUCTS:
        raise InputError(
            f"The log's {shared:,} shared features and its arms' {own:,} have more than the limit "
            f"of {MOST_PRODUCTS:,} products. Use fewer, or hash them with max_categories= or "
            "hash_width=. For Vowpal Wabbit's text and DSJSON, give candidates=True."
        )


def _joined(shared: np.ndarray, own: np.ndarray, crossed: bool) -> np.ndarray:
    rows, arms, width = own.shape
    parts = [np.broadcast_to(shared[:, None], (rows, arms, shared.shape[1])), own]
    if crossed:
        products = shared[:, None, :, None] * own[:, :, None, :]
        parts.append(products.reshape(rows, arms, shared.shape[1] * width))
    return np.ascontiguousarray(np.concatenate(parts, axis=2))
