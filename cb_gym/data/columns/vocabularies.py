"""Columns with a feature for each value or hash: categories, tags and named sparse features."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from ...core.contexts.words import bucket
from ..options import Reading
from .cells import as_text, folded, is_gap, tags
from .column import LARGEST, WIDEST_DENSE, Column, Entries
from .hashing import Pool, bucket_names, csr
from .numerals import numbers_among

_FEW_CATEGORIES = 32


@dataclass(frozen=True)
class _Vocabulary(Column):
    """A feature for each of `values`, or for each of `buckets`.

    Attributes:
        spare: into how many more features unseen values are hashed.
    """

    values: tuple[str, ...] = ()
    spare: int = 0

    @property
    def width(self) -> int:
        return self._size + self.has_gaps

    def renamed(self, twin: Column, rows: Any) -> Any:
        if not isinstance(twin, type(self)) or twin.buckets not in (0, self.buckets):
            raise KeyError(self.name or "sparse features")
        entries = twin._unscaled(rows).tocoo()
        used, columns = np.unique(entries.col, return_inverse=True)
        places = np.array([self._place_of(twin, at) for at in used.tolist()], int)[columns]
        known = places >= 0
        parts = entries.data[known], (entries.row[known], places[known])
        return self.scaled(csr(parts, (rows.shape[0], self.width)))

    def unseen(self, cell: Any) -> Iterable[str]:
        return [name for name in self.tokens(cell) or () if self._place(name) is None]

    def extended(self, values: Collection[str]) -> Self:
        every = (*self.values, *values)
        return replace(self, values=every, wide=self.wide or len(every) > WIDEST_DENSE)

    def scaled(self, rows: Any) -> Any:
        return rows

    def _unscaled(self, rows: Any) -> Any:
        return rows

    def _place_of(self, twin: "_Vocabulary", at: int) -> int:
        if at == twin._size:
            return self._size if self.has_gaps else -1
        if twin.buckets:
            return at
        if 0 < len(twin.values) <= at:
            return -1
        place = self._place(self._key(twin.values[at] if twin.values else str(at)))
        return -1 if place is None else place

    @property
    def _size(self) -> int:
        return (len(self.values) or self.buckets) + self.spare

    @property
    def _names(self) -> Iterable[str]:
        return [*self.values, *bucket_names(self.buckets + self.spare)]

    def _key(self, text: str) -> str:
        return text

    def _counted(self, pairs: Iterable[tuple[str, float]]) -> Entries:
        sums: dict[int, Any] = {}
        for name, value in pairs:
            if (at := self._place(name)) is not None:
                sums[at] = sums.get(at, 0) + np.float32(value)
        return sums.items()

    def _place(self, name: str) -> int | None:
        if name in self._places or not (self.buckets or self.spare):
            return self._places.get(name)
        return len(self.values) + bucket(name, self.buckets or self.spare)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {self._key(value): at for at, value in enumerate(self.values)}


@dataclass(frozen=True)
class Category(_Vocabulary):
    """One-hot. An unseen value has no feature, unless values are hashed.

    Attributes:
        numeric: whether the values were numbers, so that "07" is 7 unless it is a value itself.
    """

    keep_case: bool = False
    numeric: bool = False

    @property
    def feature_names(self) -> list[str]:
        joint = " " if self.buckets else "="
        return [f"{self.name}{joint}{value}" for value in self._names] + self._gap_name

    def entries(self, cell: Any) -> Entries:
        at = self._position(cell)
        return () if at < 0 else ((at, 1),)

    def tokens(self, cell: Any) -> dict[str, float]:
        text = "" if is_gap(cell) else as_text(cell)
        return {} if text.lower() in self._marks else {self._key(text): 1}

    def fill(self, cells: Any, out: np.ndarray) -> None:
        codes, distinct = cells.factorize()
        self.write(codes, distinct.tolist(), out)

    def rows(self, cells: Any) -> Any:
        codes, distinct = cells.factorize()
        return self.coded(codes, distinct.tolist())

    def write(self, codes: np.ndarray, distinct: Iterable[Any], out: np.ndarray) -> None:
        """As `fill`, from each row's position among the distinct cells, or −1 for a gap."""
        if out.flags.f_contiguous and self.width <= _FEW_CATEGORIES:
            places = self._positions(distinct).astype(np.int8).take(codes)
            np.equal(places, np.arange(self.width, dtype=np.int8)[:, None], out=out.T)
        else:
            out[self._ones(codes, distinct)] = 1

    def coded(self, codes: np.ndarray, distinct: Iterable[Any]) -> Any:
        """As `rows`, from the same."""
        ones = self._ones(codes, distinct)
        return csr((np.ones(len(ones[0])), ones), (len(codes), self.width))

    def _ones(self, codes: np.ndarray, distinct: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        places = self._positions(distinct)[codes]
        rows = np.flatnonzero(places >= 0)
        return rows, places[rows]

    def _positions(self, distinct: Iterable[Any]) -> np.ndarray:
        """The last is that of a gap."""
        return np.array([*map(self._position, distinct), self._position(None)])

    def cells_of(self, features: np.ndarray) -> np.ndarray:
        if self.buckets:
            return super().cells_of(features)
        values = [*map(float if self.numeric else str, self.values), math.nan]
        places = np.where(features.any(axis=1), features.argmax(axis=1), -1)
        return np.array(values, float if self.numeric else object)[places]

    def _position(self, cell: Any) -> int:
        if isinstance(cell, np.number):
            cell = cell.item()
        if isinstance(cell, int | float) and cell in self.clashes:
            raise ValueError(f"which could be {' or '.join(self.clashes[cell])}; give it as text")
        if self.numeric and isinstance(cell, str) and cell.strip().casefold() not in self._places:
            numbers = numbers_among([cell])
            cell = numbers[0] if numbers and len(cell) < 16 else cell  # A float holds 15 digits.
        text = "" if is_gap(cell) else as_text(cell)
        if text.lower() in self._marks:
            return self._size if self.has_gaps else -1
        at = self._place(self._key(text))
        return -1 if at is None else at

    @cached_property
    def clashes(self) -> dict[float, list[str]]:
        """The numbers that several values spell, as "1.1" and "1.10" do."""
        spellings: dict[float, list[str]] = {}
        for value in self.values:
            for number in numbers_among([value]):
                spellings.setdefault(number, []).append(repr(value))
        return {x: each for x, each in spellings.items() if len(each) > 1 and abs(x) < 2**53}

    def _key(self, text: str) -> str:
        return text if self.keep_case and not self.buckets else folded(text)

    @cached_property
    def _marks(self) -> frozenset[str]:
        return Reading(missing=self.missing).marks(False)


@dataclass(frozen=True)
class Tags(_Vocabulary):
    """A list or a mapping, as a set of words."""

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name} has {value}" for value in self._names]

    def entries(self, cell: Any) -> Entries:
        return self._counted((tag, 1) for tag in tags(cell))

    def tokens(self, cell: Any) -> dict[str, float]:
        return dict.fromkeys(sorted(tags(cell)), 1)


@dataclass(frozen=True)
class Sparse(_Vocabulary):
    """Named numbers, of which a record gives those that are not 0. Its cell is the whole record.

    Attributes:
        only: the fields that it reads; by default, all but the `ignored`.
        numbered: how many features there are, if they go by their numbers.
        shrunk: the places of the features that are divided by `spans`.
    """

    only: tuple[str, ...] | None = None
    ignored: tuple[str, ...] = ()
    numbered: int = 0
    shrunk: tuple[int, ...] = ()
    spans: tuple[float, ...] = ()

    @classmethod
    def of(cls, pool: Pool, scale: bool = False, **fields: Any) -> "Sparse":
        """With `scale`, each feature that is not hashed is shrunk into [−1, 1]."""
        numbered = 0 if pool.names or pool.buckets else pool.width
        if scale and not pool.buckets:
            sizes = np.abs(pool.rows.data).astype(np.float32)
            shrunk, owners = np.unique(pool.rows.indices[sizes > 1], return_inverse=True)
            np.maximum.at(spans := np.ones(len(shrunk)), owners, sizes[sizes > 1])
            fields |= {"shrunk": tuple(shrunk.tolist()), "spans": tuple(spans.tolist())}
        return cls(
            "", False, None, pool.buckets, pool.is_wide, pool.names, numbered=numbered, **fields
        )

    @property
    def feature_names(self) -> list[str]:
        return [*map(str, range(self.numbered) or self._names)]

    def entries(self, cell: Any) -> Entries:
        sums = self._counted((name, _amount(name, each)) for name, each in self._fields(cell))
        return [(at, value / np.float32(self._spans.get(at, 1))) for at, value in sums]

    def fill(self, cells: Any, out: np.ndarray) -> None:
        out[:] = self.rows(cells, len(out)).toarray()

    def rows(self, cells: Any, count: int = 0) -> Any:
        """`cells` holds a Series of `count` rows for each field."""
        parts = [(np.zeros(0, np.float32), np.zeros(0, int), np.zeros(0, int))]
        for name, column in self._fields(cells):
            rows = np.flatnonzero(values := column.to_numpy(np.float32, na_value=0))
            parts.append((values[rows], rows, np.full(len(rows), self._place(name))))
        values, *places = map(np.concatenate, zip(*parts, strict=True))
        return self.scaled(csr((values, places), (count, self.width)))

    def scaled(self, rows: Any) -> Any:
        return self._by_spans(np.divide, rows)

    def _unscaled(self, rows: Any) -> Any:
        return self._by_spans(np.multiply, rows)

    def _by_spans(self, operation: np.ufunc, rows: Any) -> Any:
        values = rows.data.astype(np.float32)
        own = np.flatnonzero(np.isin(rows.indices, self.shrunk))
        spans = np.array(self.spans, np.float32)[np.searchsorted(self.shrunk, rows.indices[own])]
        values[own] = operation(values[own], spans)
        return csr((values, rows.indices, rows.indptr), rows.shape)

    def _fields(self, record: Any) -> Iterator[tuple[str, Any]]:
        for key, cell in record.items():
            is_known = self._place(name := as_text(key)) is not None
            if is_known and (name in self._listed) == (self.only is not None):
                yield name, cell

    def _place(self, name: str) -> int | None:
        if not self.numbered:
            return super()._place(name)
        return int(name) if name.isdecimal() and int(name) < self.numbered else None

    @property
    def _size(self) -> int:
        return self.numbered or super()._size

    @cached_property
    def _spans(self) -> dict[int, float]:
        return dict(zip(self.shrunk, self.spans, strict=True))

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.ignored if self.only is None else self.only)


def _amount(name: str, cell: Any) -> float:
    if is_gap(cell):
        return 0.0
    if not isinstance(cell, Real | np.bool_) or abs(float(cell)) > LARGEST:
        raise ValueError(f"whose {name!r} is not a finite number")
    return float(cell)
