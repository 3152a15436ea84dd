"""A table's cells, whatever they were read from, and the meaning of each column."""

import fnmatch
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import InputError, unknown
from .columns.cells import (
    NESTED,
    SPACES,
    Categories,
    as_text,
    categorise,
    categorise_numbers,
    folded,
    is_blank,
)
from .columns.dates import AmbiguousDateError, is_date, written_dates
from .columns.hashing import Pool
from .columns.numerals import (
    decimal_marks,
    numbers_among,
    plain_numbers,
    proven_marks,
    written_numbers,
)
from .options import Reading, listed

Column = str | int
Texts = Callable[[Collection[int]], dict[int, pd.Series]]
"""From the positions of columns that were read as numbers, to their cells as text."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A column is interpreted only when asked for, so one that is left out raises no error.

    Attributes:
        cells: the values as stored. The index holds each row's number in the file.
        source: what messages call the file.
        unit: what the index counts: "line" or "row".
        layout: how the file was read, for display.
        labels: the label columns, where the file names them itself.
        sparse: whether a row lists only its features that are not 0.
        pool: features that are hashed, or too many to be columns. `cells` then holds the labels.
        declared: by position, the values that the format declares a column to have.
        date_patterns: by position, how the format says that a column's dates are written.
        texts: reads columns of numbers again, for `with_spellings`.
        spellings: what it gave.
        n_inputs: how many columns an `X` without names had.
    """

    cells: pd.DataFrame
    source: str
    reading: Reading = field(default_factory=Reading)
    unit: str = "line"
    layout: dict[str, Any] = field(default_factory=dict)
    labels: tuple[int, ...] = ()
    pool: Pool | None = None
    sparse: bool = False
    declared: Mapping[int, Collection[str]] | None = None
    date_patterns: Mapping[int, str] | None = None
    texts: Texts | None = None
    spellings: Mapping[int, pd.Series] | None = None
    n_inputs: int | None = None

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def names(self) -> list[str]:
        return [as_text(name) for name in self.cells.columns]

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if it was given or the file proves it."""
        return self.reading.decimal or decimal_mark(self.cells)

    def place(self, row: int) -> str:
        """Where the row at this position came from, as in "line 17 of a.csv"."""
        return f"{self.unit} {self.cells.index[row]} of {self.source}"

    def bad_cell(self, row: int, position: int, problem: str) -> InputError:
        cell = as_text(self.cells.iloc[row, position])[:60]
        return InputError(
            f"Column {self.names[position]!r} holds {cell!r} in {self.place(row)}, {problem}"
        )

    def take(self, rows: np.ndarray) -> "Frame":
        """Some rows, by mask or by positions."""
        return replace(self, cells=self.cells.iloc[rows], pool=self.pool and self.pool.take(rows))

    def with_spellings(self, positions: Collection[int]) -> "Frame":
        """These columns may hold names, so "1.10" must not become 1.1. The file is let go."""
        if self.texts is None:
            return self
        types = self.cells.dtypes.tolist()
        spellings = self.texts([at for at in positions if types[at].kind == "f"])
        return replace(self, texts=None, spellings=spellings)

    def records(self) -> pd.DataFrame:
        """The cells as an encoder takes them: under their names, and with their spellings."""
        records = self.cells.set_axis(self.names, axis=1)
        for position, written in (self.spellings or {}).items():
            records.isetitem(position, written.reindex(records.index))
        return records

    def reading_of(self, position: int) -> Reading:
        """A value that the format declares is no gap, and no other spelling of its neighbour."""
        reading, values = self.reading, {*map(as_text, (self.declared or {}).get(position, ()))}
        if len({*map(folded, values)}) < len(values):
            reading = replace(reading, keep_case=True)
        taken = reading.marks(False) & {each.lower() for each in values if each}
        if taken and reading.missing is None:
            reading = replace(reading, missing=sorted(reading.marks(False) - taken))
        return reading

    def position(self, column: Column, what: str = "column") -> int:
        """A name wins over a position; its case matters only between two such names."""
        wanted = as_text(column)
        for fold in (str, str.casefold):
            found = [at for at, name in enumerate(self.names) if fold(name) == fold(wanted)]
            if len(found) > 1:
                raise InputError(
                    f"{self.source} has {len(found)} columns named {wanted!r}. "
                    f"Give the position of the one that you mean: {found}."
                )
            if found:
                return found[0]
        count = len(self.names)
        if re.fullmatch(r"-?[0-9]{1,9}", wanted) and -count <= int(wanted) < count:
            return int(wanted) % count
        error = unknown(f"{what} of {self.source}", column, self.names)
        if self.layout.get("header") is False:
            raise InputError(f"{error} Its first row was read as data; if it is not, add --header.")
        raise error

    def positions(self, columns: Any, what: str = "column") -> list[int]:
        """Each of `columns` is a name, a position, a pattern "cost_*", a range "-4:" or "a,b"."""
        found: list[int] = []
        for column in listed(columns):
            if column == "" and "" not in self.names:
                continue
            try:
                found.append(self.position(column, what))
            except InputError:
                if not (several := self._several(str(column), what)):
                    raise
                found += several
        return list(dict.fromkeys(found))

    def column(self, position: int) -> pd.Series:
        """As numbers, times, lists, or else a pandas Categorical.

        Its `attrs` hold the `decimal` mark or the `day_first` with which text was read.
        """
        return _interpret(self, position)

    def numbers(self, position: int) -> np.ndarray:
        """As float64, with NaN for a gap. A word or an infinite value is an error."""
        values = _interpret(self, position, must_be_numbers=True).to_numpy(
            np.float64, na_value=np.nan
        )
        if (infinite := np.isinf(values)).any():
            raise self.bad_cell(int(infinite.argmax()), position, "which is not a finite number.")
        return values

    def categories(self, position: int) -> Categories:
        """As categories, whatever the column holds."""
        column, reading = self.cells.iloc[:, position], self.reading_of(position)
        if position in (self.spellings or ()):
            return self._spelled(position, column, reading.keep_case, plain=True)
        if is_nested(column):
            column = column.map(str, na_action="ignore")
        return categorise(column, reading.marks(False), reading.keep_case)

    def categorical(self, position: int) -> pd.Series:
        codes, names, _ = self.categories(position)
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)), self.cells.index)

    def classes(self, position: int, exact: bool = False) -> Categories:
        """As `categories`, but among numbers "+1", "1.0" and "1" are one, unless `exact`."""
        column, exact = self.cells.iloc[:, position], exact or self.reading.keep_case
        if position in (self.spellings or ()):
            return self._spelled(position, column, exact)
        found = self.categories(position)
        if column.dtype.kind != "O":
            return found
        words = [name for name in found.names if name.lower() not in self.reading.marks(True)]
        is_numeric = len(words) > 1 and all(map(decimal_marks, words))
        if is_numeric and (numbers := self.column(position)).dtype.kind == "f":
            return self._spelled(position, numbers, exact)
        return found

    def _spelled(
        self, position: int, numbers: pd.Series, exact: bool, plain: bool = False
    ) -> Categories:
        written = (self.spellings or {}).get(position, self.cells.iloc[:, position])
        values = _without_marks(numbers, self).to_numpy(np.float64, na_value=np.nan)
        return categorise_numbers(written.reindex(numbers.index), values, exact, plain)

    def _several(self, text: str, what: str) -> list[int]:
        every = range(len(self.names))
        if "," in text:
            return self.positions(text.split(","), what)
        if ends := re.fullmatch(r"(-?[0-9]{1,9})?:(-?[0-9]{1,9})?", text):
            start, stop = (int(end) if end else None for end in ends.groups())
            return list(every[start:stop])
        if "*" not in text:
            return []
        exact = [at for at in every if fnmatch.fnmatchcase(self.names[at], text)]
        return exact or [
            x for x in every if fnmatch.fnmatchcase(self.names[x].lower(), text.lower())
        ]


def pooled_cells(pool: Pool) -> tuple[pd.DataFrame, Pool | None]:
    """A few features that are not hashed become columns. Others stay in their pool."""
    if pool.buckets or pool.is_wide:
        return pd.DataFrame(index=range(pool.rows.shape[0])), pool
    names = pool.names or [*map(str, range(pool.width))]
    return pd.DataFrame(pool.rows.toarray(), columns=names, copy=False), None


_SAMPLE = 200
_FEW_VALUES = 10


def _interpret(frame: Frame, position: int, must_be_numbers: bool = False) -> pd.Series:
    """A column in doubt is refused, not guessed."""
    column = frame.cells.iloc[:, position]
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if is_nested(column) and not any(len(x) for x in column if isinstance(x, NESTED)):
        column = column.mask(column.map(is_blank))  # An empty list among numbers is a gap.
        frame = replace(frame, cells=frame.cells.copy(deep=False))
        frame.cells.isetitem(position, column)
    if column.dtype == object and not is_nested(column):
        column = column.infer_objects()
    if column.dtype.kind in "biuf":
        return _without_marks(column, frame)
    if not must_be_numbers and (column.dtype.kind in "Mm" or is_nested(column)):
        return column
    values, text = None, None
    if must_be_numbers or not isinstance(column.dtype, pd.CategoricalDtype):
        values = (text := _Text(frame, position)).values(must_be_numbers)
    if text is None or values is None:
        return frame.categorical(position)
    column = _without_marks(pd.Series(values, column.index, name=column.name), frame)
    column.attrs = text.notation
    return column


def is_nested(column: pd.Series) -> bool:
    """Whether the cells are lists or mappings."""
    if column.dtype != object or pd.api.types.infer_dtype(column) not in ("mixed", "mixed-integer"):
        return False
    return any(isinstance(cell, NESTED) for cell in column)


def decimal_mark(cells: pd.DataFrame) -> str | None:
    marks = set()
    for _, column in cells.iloc[:_SAMPLE].items():
        if column.dtype.kind == "f":
            marks |= {"."} if (column.to_numpy(float, na_value=np.nan) % 1 > 0).any() else set()
        elif column.dtype.kind == "O":
            texts = [each.strip() for each in column if isinstance(each, str) and each.strip()]
            if 2 * sum(bool(decimal_marks(each)) for each in texts) > len(texts):
                marks |= proven_marks(texts)
    return marks.pop() if len(marks) == 1 else None


def _without_marks(column: pd.Series, frame: Frame) -> pd.Series:
    """A user's mark may be a number, such as −999."""
    if frame.reading.missing is not None and column.dtype.kind in "iuf":
        for mark in numbers_among(frame.reading.marks(True)):
            column = column.mask(column == mark)
    return column


class _Text:
    """A column of text, worked on through its distinct cells."""

    def __init__(self, frame: Frame, position: int) -> None:
        self.frame, self.position = frame, position
        self.notation: dict[Any, Any] = {}
        column = frame.cells.iloc[:, position]
        if not isinstance(column.dtype, pd.StringDtype):
            column = column.astype(object).map(str, na_action="ignore")
        cells = pc.utf8_trim(pa.array(column, pa.large_string(), from_pandas=True), SPACES)
        marks = pa.array(list(frame.reading.marks(True)), pa.large_string())
        cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), marks), None, cells)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        encoded = cells.dictionary_encode()
        self.distinct = encoded.dictionary
        self.codes = encoded.indices.fill_null(-1).to_numpy()
        self.counts = np.bincount(self.codes + 1, minlength=1)[1:]

    def values(self, must_be_numbers: bool) -> np.ndarray | None:
        """Numbers or times, or None for categories."""
        sample = self.distinct[:_SAMPLE].to_pylist()
        if not sample:
            return np.full(len(self.codes), np.nan) if must_be_numbers else None
        if {each.lower() for each in sample} <= {"true", "false"}:
            return self._rows(np.array([each.lower() == "true" for each in sample], float))
        if must_be_numbers or 2 * sum(bool(decimal_marks(each)) for each in sample) >= len(sample):
            numbers, self.notation["decimal"] = self._numbers()
            if self._accept(~np.isnan(numbers), "a number", must_be_numbers, numbers):
                return self._rows(numbers)
        elif 2 * sum(map(is_date, sample)) > len(sample):
            times, self.notation["day_first"] = self._times()
            if self._accept(~np.isnat(times), "a date"):
                return self._rows(times)
        return None

    def _numbers(self) -> tuple[np.ndarray, str]:
        if given := self.frame.reading.decimal:
            return written_numbers(self.distinct, given), given
        if self.frame.decimal != "," and (plain := plain_numbers(self.distinct, ())) is not None:
            return plain, "."
        point, comma = (written_numbers(self.distinct, mark) for mark in ".,")
        unread = [self.counts[np.isnan(each)].sum() for each in (point, comma)]
        if unread[0] != unread[1]:
            return (point, ".") if unread[0] < unread[1] else (comma, ",")
        differ = ~np.isnan(point) & (point != comma)
        if differ.any() and self.frame.decimal is None:
            raise self._error(
                differ.argmax(),
                "which can be read in two ways. Name the decimal mark: --decimal . or --decimal ,",
            )
        return (comma, ",") if self.frame.decimal == "," else (point, ".")

    def _times(self) -> tuple[np.ndarray, bool | None]:
        try:
            return written_dates(self.distinct.to_pylist(), self.frame.reading.day_first)
        except AmbiguousDateError as doubt:
            advice = "Add --day-first or --month-first."
            raise self._error(doubt.args[0], f"{doubt}. {advice}") from None

    def _accept(
        self, read: np.ndarray, kind: str, required: bool = False, numbers: np.ndarray | None = None
    ) -> bool:
        """A few strays among measurements are mistakes; "2, 3, 4, more" are categories."""
        if read.all():
            return True
        share = self.counts[read].sum() / self.counts.sum()
        measured = numbers is None or read.sum() > _FEW_VALUES or (numbers[read] % 1 > 0).any()
        if not required and not (measured and share >= (0.5 if (~read).sum() <= 2 else 0.9)):
            return False
        advice = "Correct it, or add it to --missing if it means no value"
        if not required:
            name = self.frame.names[self.position]
            advice += f"; if the column holds categories, add --categorical {name!r}"
        raise self._error(read.argmin(), f"which is not {kind} like the rest. {advice}.")

    def _rows(self, values: np.ndarray) -> np.ndarray:
        gap = np.datetime64("NaT", "us") if values.dtype.kind == "M" else np.nan
        return np.append(values, gap)[self.codes]

    def _error(self, code: int | np.integer, problem: str) -> Exception:
        return self.frame.bad_cell(int((self.codes == code).argmax()), self.position, problem)
