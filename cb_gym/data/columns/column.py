"""What every kind of fitted column does: it turns a cell into features.

A new kind needs `feature_names` and `entries`; `fill` and `rows` are quicker ways for many cells.
It holds only plain values. A cell that it cannot read raises a ValueError, which says why.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...core.contexts.sparse import SparseRows
from .hashing import csr

Entries = Iterable[tuple[int, Any]]
"""Features by their positions. Those left out are 0."""
Named = Mapping[str, np.ndarray]
"""Unscaled features of many rows, by their names in lower case."""

LARGEST = float(np.finfo(np.float32).max)
WIDEST_DENSE = 256  # A column of more values makes its table sparse.


class Unseen(NamedTuple):
    """What has no feature: a value, or a whole field. It matters once it has come so many times."""

    field: str
    value: str = ""
    recurrence: int = 4


@dataclass(frozen=True)
class Column:
    """
    Attributes:
        has_gaps: whether a last feature says that the cell is missing.
        missing: the user's own marks of a gap, if any.
        buckets: how many features its values are hashed into, or 0.
        wide: whether it has so many features that its table is sparse.
    """

    name: str
    has_gaps: bool = False
    missing: tuple[str, ...] | None = None
    buckets: int = 0
    wide: bool = False
    recurrence: ClassVar[int] = Unseen("").recurrence

    @property
    def width(self) -> int:
        return len(self.feature_names)

    @property
    def feature_names(self) -> list[str]:
        raise NotImplementedError

    def entries(self, cell: Any) -> Entries:
        raise NotImplementedError

    def tokens(self, cell: Any) -> dict[str, float] | None:
        """For a column of named values, those that a cell holds, seen before or not."""
        return None

    def unseen(self, cell: Any) -> Iterable[str]:
        """What a cell holds that has no feature."""
        return ()

    def extended(self, values: Collection[str]) -> Self:
        """With features for these `unseen` values too, as far as it can have any."""
        return self

    def fill(self, cells: Any, out: np.ndarray) -> None:
        """Write the features of a Series of cells into zeros."""
        for row, cell in zip(out, cells, strict=True):
            for at, value in self.entries(cell):
                row[at] = value

    def rows(self, cells: Any) -> Any:
        """The features of a Series of cells, as a SciPy CSR array."""
        if self.wide:
            return listed_rows(map(self.entries, cells), self.width).tocsr()
        self.fill(cells, out := np.zeros((len(cells), self.width), np.float32))
        return csr(out)

    def renamed(self, twin: "Column", rows: Any) -> Any:
        """As `adopt`, from the CSR rows of a wide column's `twin`."""
        raise KeyError(self.name)

    def adopt(self, named: Named, twin: "Column | None", out: np.ndarray) -> None:
        """Write the features from another encoder's, in which `twin` has this column's name."""
        is_alike = isinstance(twin, type(self)) and twin.buckets == self.buckets
        for at, name in enumerate(self.feature_names):
            if not is_alike and (self.buckets or name.casefold() not in named):
                raise KeyError(name)
            out[:, at] = named.get(name.casefold(), 0)

    def cells_of(self, features: np.ndarray) -> np.ndarray:
        """The cells that gave these rows of its features, with NaN for a gap."""
        raise ValueError("which cannot be recovered from its features")

    def spelled(self, features: np.ndarray, spellings: Iterable[Any]) -> Any:
        """As `cells_of`, but each of `spellings` stands for the cells that read as it does."""
        cells, wanted = self.cells_of(features), {}
        for spelling in spellings:
            if entries := dict(self.entries(spelling)):
                row = np.zeros((1, features.shape[1]), np.float32)
                row[0, [*entries]] = [*entries.values()]
                wanted[str(self.cells_of(row)[0])] = spelling
        return [wanted.get(str(cell), cell) for cell in cells] if wanted else cells

    @property
    def _gap_name(self) -> list[str]:
        return [f"{self.name} is missing"] * self.has_gaps


def listed_rows(rows: Iterable[Entries], width: int) -> SparseRows:
    starts, entries = [0], list[tuple[int, Any]]()
    for row in rows:
        entries += sorted(each for each in row if each[1])
        starts.append(len(entries))
    places, values = np.array(entries, float).reshape(-1, 2).T
    parts = np.array(starts, np.int64), places.astype(np.int32), values.astype(np.float32)
    return SparseRows(*parts, width)


def placed(columns: Iterable[Column]) -> list[tuple[Column, slice]]:
    """Each column, with where its features stand."""
    placed, start = [], 0
    for column in columns:
        placed.append((column, slice(start, start := start + column.width)))
    return placed
