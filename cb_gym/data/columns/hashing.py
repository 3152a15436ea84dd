"""Named features in a bounded width, by the hashing trick."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.contexts.words import bucket
from ..limits import MAX_VALUES

WIDE = 2048
"""A column of so many features makes its table sparse."""


def bucket_names(width: int) -> list[str]:
    return [f"hash {at}" for at in range(width)]


def csr(parts: Any, shape: tuple[int, int] | None = None, dtype: Any = np.float32) -> Any:
    from scipy.sparse import csr_array  # A saved agent with dense features never needs it.

    return csr_array(parts, shape, dtype)


@dataclass(frozen=True, eq=False)
class Pool:
    """Features of which a row lists only those that are not 0.

    Attributes:
        rows: a SciPy CSR array.
        names: of its columns; none if they are buckets, or go by their numbers.
        seen: how many features there were before any hashing.
    """

    rows: Any
    names: tuple[str, ...]
    seen: int

    @classmethod
    def bounded(cls, matrix: Any, names: Sequence[str], width: int | None) -> "Pool":
        """The features as they are, unless they are more than `width`: then hashed."""
        if width is None or len(names) <= width:
            matrix.sum_duplicates()
            return cls(matrix, tuple(names), len(names))
        entries = matrix.tocoo()
        places = np.array([bucket(name, width) for name in names], np.int32)[entries.col]
        hashed = csr((entries.data, (entries.row, places)), (matrix.shape[0], width))
        return cls(hashed, (), len(names))

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    @property
    def buckets(self) -> int:
        return self.width * (self.seen > self.width)

    @property
    def is_wide(self) -> bool:
        return self.width >= WIDE or self.rows.shape[0] * self.width > MAX_VALUES

    def take(self, rows: Any) -> "Pool":
        return replace(self, rows=self.rows[rows])


class NamedRows:
    """Collects rows of `(name, value)` pairs. The values of a repeated name add up."""

    def __init__(self) -> None:
        self._columns: dict[str, int] = {}
        self._indices, self._values, self._ends = array("i"), array("d"), array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    @property
    def size(self) -> int:
        """How many values are listed."""
        return len(self._values)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def add(self, features: Iterable[tuple[str, float]]) -> None:
        for name, value in features:
            self._indices.append(self._columns.setdefault(name, len(self._columns)))
            self._values.append(value)
        self._ends.append(len(self._values))

    def pool(self, width: int | None) -> Pool:
        """With the columns sorted by name, and "2" before "10"."""
        names = sorted(self._columns, key=lambda name: (name.isdigit() and len(name), name))
        rank = np.argsort([self._columns[name] for name in names]).astype(np.int32)
        stored = (np.array(self._values), rank[np.asarray(self._indices)], np.array(self._ends))
        return Pool.bounded(csr(stored, (len(self), len(names)), np.float64), names, width)
