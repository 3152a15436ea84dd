"""Columns that give a number for each cell: numbers, flags, dates, and lists of numbers."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..options import Reading
from .cells import SPACES, as_list, as_text, folded, is_blank, is_gap
from .column import LARGEST, Column, Entries, Named, placed
from .dates import days_since_1970, in_days, patterned_day, written_dates, written_day
from .numerals import numbers_among, written_number

_A_GAP = "a gap"
FLAGS = ({"0": 0, "1": 1}, {"false": 0, "true": 1}, {"no": 0, "yes": 1})
_FLAG_OF = {word: value for flag in FLAGS for word, value in flag.items()}


@dataclass(frozen=True)
class Number(Column):
    """The feature is (number − centre) / span / deviation.

    Attributes:
        usual: what stands in a gap.
        rounded: whether a number is first rounded to float32.
        sparse: whether a record that leaves the column out, or empty, means 0.
        limits: a number beyond them counts as the nearer.
    """

    usual: float | None = None
    centre: float = 0.0
    span: float = 1.0
    deviation: float = 1.0
    rounded: bool = True
    decimal: str = "."
    sparse: bool = False
    limits: tuple[float, float] | None = None

    @property
    def feature_names(self) -> list[str]:
        return [self.name, *self._gap_name]

    def entries(self, cell: Any) -> Entries:
        number = self._number(cell)
        if missing := number != number or number in self._marked:
            number = self._usual()
        elif self.limits and not self.limits[0] <= number <= self.limits[1]:
            number = self.limits[number > self.limits[1]]
        elif abs(number) > LARGEST:
            raise ValueError("which is too large")
        elif self.rounded:
            number = float(np.float32(number))
        entry = (0, (number - self.centre) / self.span / self.deviation)
        return (entry, (1, 1)) if missing and self.has_gaps else (entry,)

    def unseen(self, cell: Any) -> Iterable[str]:
        number = self._number(cell)
        if number != number:
            return [_A_GAP] * (not self.has_gaps)
        return ["more"] * bool(self.limits and not self.limits[0] <= number <= self.limits[1])

    def extended(self, values: Collection[str]) -> Self:
        return replace(self, has_gaps=self.has_gaps or _A_GAP in values)

    def fill(self, cells: Any, out: np.ndarray) -> None:
        numbers = self._numbers(cells)
        if self._marked:
            numbers = np.where(np.isin(numbers, self._marked), np.nan, numbers)
        self.write(numbers, out)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """As `fill`, from numbers that are read already, with NaN for a gap."""
        values = values.clip(*self.limits) if self.limits else values
        numbers = (values.astype(np.float32) if self.rounded else values).astype(np.float64)
        if (gaps := np.isnan(numbers)).any():
            numbers[gaps], out[:, 1:] = self._usual(), gaps[:, None]
        numbers -= self.centre
        numbers /= self.span
        np.divide(numbers, self.deviation, out=out[:, 0])

    def adopt(self, named: Named, twin: Column | None, out: np.ndarray) -> None:
        name, zeros = self.name.casefold(), np.zeros(len(out))
        if name not in named and not self.sparse:
            raise KeyError(self.name)
        values, gaps = named.get(name, zeros), named.get(f"{name} is missing", zeros) != 0
        own = replace(self, usual=values[gaps.argmax()]) if self.usual is None else self
        own.write(np.where(gaps, np.nan, values), out)

    def cells_of(self, features: np.ndarray) -> np.ndarray:
        numbers = features[:, 0].astype(float) * self.deviation * self.span + self.centre
        # A code or a count must come back whole, for it may be read as a category.
        error = 2e-7 * (abs(numbers - self.centre) + abs(numbers))
        numbers = np.where(abs(numbers - numbers.round()) <= error, numbers.round(), numbers)
        return np.where(features[:, 1:].any(axis=1), np.nan, numbers)

    def _number(self, cell: Any) -> float:
        if isinstance(cell, float | int | np.number | np.bool_):
            return float(cell)
        text = "" if is_blank(cell) else str(cell).strip(SPACES)
        return math.nan if text.lower() in self._marks else self._written(text)

    def _numbers(self, cells: Any) -> np.ndarray:
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(np.float64, na_value=np.nan)
        codes, distinct = cells.factorize()
        return np.array([*map(self._number, distinct.tolist()), np.nan])[codes]

    def _written(self, text: str) -> float:
        return written_number(text, self.decimal)

    def _usual(self) -> float:
        if self.sparse and not self.has_gaps:
            return 0.0
        if self.usual is None:
            raise ValueError("and there is no known value to fill a missing one")
        return self.usual

    @cached_property
    def _marks(self) -> frozenset[str]:
        return Reading(missing=self.missing).marks(True)

    @cached_property
    def _marked(self) -> list[float]:
        return numbers_among(self.missing or ())


@dataclass(frozen=True)
class Flag(Number):
    """Yes or no, as 1 or 0. Any other word is an unseen category, and stands as a gap does."""

    def _number(self, cell: Any) -> float:
        return _FLAG_OF.get("" if is_gap(cell) else folded(as_text(cell)), math.nan)


@dataclass(frozen=True)
class Date(Number):
    """A time as days since 1970, or a duration in days. A file may declare its `pattern`."""

    day_first: bool | None = None
    pattern: str | None = None

    def cells_of(self, features: np.ndarray) -> np.ndarray:
        return Column.cells_of(self, features)

    def _number(self, cell: Any) -> float:
        if isinstance(cell, np.datetime64 | np.timedelta64):
            cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
        if isinstance(cell, date | timedelta) and not is_gap(cell):
            return in_days(cell)
        return super()._number(None if is_gap(cell) else str(cell))

    def _numbers(self, cells: Any) -> np.ndarray:
        if cells.dtype.kind in "Mm":
            return days_since_1970(cells)
        if self.pattern:
            return super()._numbers(cells.astype(object))
        codes, distinct = cells.factorize()
        times, day_first = written_dates([*map(str, distinct.tolist())], self.day_first)
        days = (times - np.datetime64(0, "us")) / np.timedelta64(1, "s") / 86_400
        if day_first != self.day_first:  # No row may depend on the others.
            days[:] = np.nan
        for at in np.flatnonzero(np.isnan(days)):
            days[at] = self._number(distinct[at])
        return np.append(days, np.nan)[codes]

    def _written(self, text: str) -> float:
        if text.endswith(" days") and (days := numbers_among([text[:-5]])):
            return days[0]
        if self.pattern:
            return patterned_day(text, self.pattern)
        return written_day(text, self.day_first)


@dataclass(frozen=True)
class Vector(Column):
    """A list of `length` numbers. `parts` are those at `places`; the others were always gaps.

    If it is `ragged`, a shorter list ends in gaps.
    """

    length: int = 0
    places: tuple[int, ...] = ()
    parts: tuple[Number, ...] = ()
    ragged: bool = False

    @property
    def feature_names(self) -> list[str]:
        return [name for part in self.parts for name in part.feature_names]

    def entries(self, cell: Any) -> Entries:
        numbers = self._listed(cell)
        for place, (part, span) in zip(self.places, self._parts, strict=True):
            yield from ((span.start + at, value) for at, value in part.entries(numbers[place]))

    def fill(self, cells: Any, out: np.ndarray) -> None:
        numbers = np.array([*map(self._listed, cells)], float)
        for place, (part, span) in zip(self.places, self._parts, strict=True):
            part.write(numbers[:, place], out[:, span])

    def unseen(self, cell: Any) -> Iterable[str]:
        return ["another length"] * (len(self._padded(cell)) != self.length)

    def adopt(self, named: Named, twin: Column | None, out: np.ndarray) -> None:
        for part, span in self._parts:
            part.adopt(named, None, out[:, span])

    def _listed(self, cell: Any) -> Any:
        numbers = self._padded(cell)
        if len(numbers) != self.length or isinstance(numbers, dict | set | frozenset):
            raise ValueError(
                f"which is not a list of {'up to ' * self.ragged}{self.length} numbers"
            )
        return numbers

    def _padded(self, cell: Any) -> Any:
        numbers = [math.nan] * self.length if is_blank(cell) else as_list(cell)
        if self.ragged and not isinstance(numbers, dict | set | frozenset):
            return [*numbers, *[math.nan] * (self.length - len(numbers))]
        return numbers

    @cached_property
    def _parts(self) -> list[tuple[Any, slice]]:
        return placed(self.parts)


def standard_scale(numbers: np.ndarray, scale: bool = True, sparse: bool = False) -> dict[str, Any]:
    """The fields of a `Number` that give float64 `numbers` mean 0 and deviation 1.

    NaN is a gap. Numbers that are all 0 or 1 are left as they are. Those of `sparse` input that are
    mostly 0 are only shrunk into [−1, 1]: centred, every absent word would be a feature.
    """
    gaps = np.isnan(numbers)
    known = numbers[~gaps] if gaps.any() else numbers
    low, high = float(known.min()), float(known.max())
    usual = low if low == high else float(known.mean())
    if not scale or (low >= 0 and high <= 1 and ((known == 0) | (known == 1)).all()):
        return {"usual": usual}
    if sparse and 2 * np.count_nonzero(known) < len(known):
        return {"usual": usual, "span": max(1.0, high, -low)}
    if low == high:
        return {"usual": usual, "centre": low}
    filled = numbers if known is numbers else np.where(gaps, usual, numbers)
    centre = usual if known is numbers else float(filled.mean())
    # Tiny values have no squares, so the span goes first.
    deviation = float(np.sqrt(np.square((filled - centre) / (high - low)).mean()))
    return {"usual": usual, "centre": centre, "span": high - low, "deviation": deviation}
