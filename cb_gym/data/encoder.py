"""`cb_gym.Encoder`: from records, as users have them, to contexts."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.contexts.plain_numbers import PlainNumbers
from ..core.contexts.sparse import SparseRows
from ..core.errors import InputError
from ..core.files import check_version
from ..core.wording import counted, first_few
from .columns.cells import as_pandas, as_text, expanded, flattened, is_blank
from .columns.column import Column, Unseen, listed_rows, placed
from .columns.embedding import Embedded
from .columns.hashing import csr
from .columns.numeric import Date, Flag, Number, Vector, standard_scale
from .columns.plain_dicts import RowWriter, fill_listed, is_plain_number, terms_of
from .columns.text import Text
from .columns.vocabularies import Category, Sparse, Tags
from .limits import MAX_COLUMNS

VERSION = 2

_NARROW, _ROWS_TURNED, _FEW = 256, 2048, 32
_KINDS = (Number, Flag, Date, Vector, Category, Tags, Sparse, Text, Embedded)


@dataclass(frozen=True, repr=False)
class Encoder:
    """Turns records into exactly the contexts that their table or log gave.

    A table's is `env.unwrapped.bandit_spec.encoder`, a log's `log.encoder`, and an agent keeps the
    one that it learned with. Fields that are not features, such as the label, are ignored.
    Where it is `sparse`, contexts are SciPy CSR arrays, and one context is one of shape `(1, d)`.

    Attributes:
        columns: what each column of the table became. With none, the one feature is constant.
        rescaling: the centres and the deviations that are then taken out of the features, if any.
        guessed: whether it was rebuilt from feature names, which do not say how text was read.
        n_inputs: how many columns the `X` had that it was fitted on, if they had no names.
        tolerant: whether a field that is absent, or cannot be read, just counts as missing.

    >>> import pandas as pd
    >>> encoder = Encoder.fit(pd.DataFrame({"age": [20, 40], "town": ["Oslo", "Rome"]}))
    >>> encoder.feature_names
    ('age', 'town=Oslo', 'town=Rome')
    >>> encoder.transform_one({"town": "rome", "age": "35"}).tolist()
    [0.5, 0.0, 1.0]
    """

    columns: tuple[Column, ...] = ()
    rescaling: tuple[tuple[float, ...], ...] | None = None
    guessed: bool = False
    n_inputs: int | None = field(default=None, compare=False)
    tolerant: bool = False

    @classmethod
    def fit(cls, data: Any, **settings: Any) -> Self:
        """Fit on every column of a file or a frame, less those in `drop`.

        `settings` are a table's `drop`, `categorical`, `max_categories`, `text`, `embed`, `scale`,
        and those of reading a file.
        """
        from .row_by_row import RowByRow

        fitting = RowByRow.after(data, **settings)
        vars(encoder := cls(fitting.columns))["_fitting"] = fitting
        return encoder

    def partial_fit(self, records: Any = (), **settings: Any) -> Self:
        """Fit further, on a record, a list of them or a frame, and return itself.

        Start from `Encoder()`, which then gives what `fit` would on all the records so far. After
        `fit`, or past 32,768 records, its columns keep their scale and only gain values. It catches
        up each time the records grow by a sixteenth, and in any call with no records. Features may
        then move, so a `Spec` keeps a copy that does not change.

        `settings` are names of fields to `drop`, or to take as `categorical` or as `text`.

        >>> encoder = Encoder()
        >>> for town in ("Oslo", "Rome"):
        ...     _ = encoder.partial_fit({"town": town, "bought": 1}, drop="bought")
        >>> encoder.feature_names
        ('town=Oslo', 'town=Rome')
        """
        from .row_by_row import RowByRow

        if (fitting := vars(self).get("_fitting")) is None:
            if self.columns:
                raise InputError(
                    "This encoder belongs to a problem, a log or an agent, whose features must not "
                    "change. Start another, with Encoder() or Encoder.fit."
                )
            vars(self)["_fitting"] = fitting = RowByRow()
        if fitting.add(records, self, **settings):
            vars(self).clear()
            vars(self).update(vars(Encoder(fitting.columns, tolerant=True)), _fitting=fitting)
        return self

    def settled(self) -> Self:
        """One with the same features, which holds no records and never changes."""
        return replace(self) if "_fitting" in vars(self) or not self.columns else self

    def terms(self, scaled: bool = True) -> dict[str, Any]:
        """What a `Spec` says of its contexts, whatever the records."""
        names = self.feature_names if self.width <= MAX_COLUMNS else None
        terms = {"context_shape": (self.width,), "encoder": self, "feature_names": names}
        if not self.sparse:
            return terms | {"scaling": self.scaling if scaled else None}
        numbers = self.dense_features
        return terms | {"sparse": True, "dense_part": (numbers, None) if len(numbers) else None}

    @cached_property
    def sparse(self) -> bool:
        """Whether a column has very many features, as free text does."""
        return any(each.wide for each in self.columns)

    @cached_property
    def width(self) -> int:
        return sum(each.width for each in self.columns) or 1

    @property
    def dense_features(self) -> np.ndarray:
        """The indices of the features that come from columns with few: numbers, dates and such."""
        spans = (span for column, span in self._placed if not column.wide)
        return np.array([at for span in spans for at in range(span.start, span.stop)], np.int64)

    @cached_property
    def row_width(self) -> int | None:
        """How many cells a row without names has; None if its columns go by name alone."""
        is_plain = all(type(each) is Number and not each.has_gaps for each in self.columns)
        return self.n_inputs or (len(self.columns) if is_plain and self.columns else None)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for each in self.columns for name in each.feature_names) or ("constant",)

    @cached_property
    def scaling(self) -> np.ndarray:
        """`(2, features)`: a feature is (raw − scaling[0]) / scaling[1]."""
        if self.rescaling is not None:
            return np.array(self.rescaling)
        scaling = np.repeat([[0.0], [1.0]], self.width, axis=1)
        parts = (each.parts if isinstance(each, Vector) else [each] for each in self.columns)
        for column, span in placed(part for each in parts for part in each):
            if isinstance(column, Number):
                scaling[:, span.start] = column.centre, column.deviation * column.span
        return scaling

    def transform_one(self, record: Any) -> Any:
        """The context `(d,)` of a dict, a Series or a frame of one row."""
        if (row := self._quick_row(record)) is not None:
            return row if self.rescaling is None else self._rescaled(row)
        if (count := (contexts := self.transform(record)).shape[0]) != 1:
            raise InputError(f"One record is needed, not {count:,}.")
        return contexts if self.sparse else contexts[0]

    def packed(self, records: Any) -> Any:
        """As `transform`, in the form that kernels read. A dict never passes through SciPy."""
        if not self.sparse:
            return self.transform(records)
        if type(records) is dict:
            return listed_rows([self._entries(records, "the record")], self.width)
        return SparseRows.of(self.transform(records))

    def transform(self, records: Any) -> Any:
        """The contexts `(n, d)` of a list of records, or of a pandas, polars or Arrow frame.

        If it was fitted on `(X, y)`, it also takes rows as that `X` held them.
        """
        if hasattr(records, "tocsr"):
            self._check_width(records.shape[-1])
            return self._contexts(self._numbered_records(records))
        if isinstance(records, Mapping) or hasattr(records, "to_frame"):
            return self._contexts([(records, "the record")])
        if self._is_bare(records):
            records = self._named(records)
        if isinstance(records, list | tuple):
            if len(records) > _FEW and self._writer and set(map(type, records)) == {dict}:
                # One by one, a name may be spelled otherwise, and a fault has a row.
                with contextlib.suppress(KeyError, ValueError, OverflowError):
                    return self._from_dicts(records)
            return self._contexts([(each, f"row {row}") for row, each in enumerate(records, 1)])
        if not hasattr(frame := as_pandas(records), "iloc"):
            raise InputError(f"Records are dicts or a frame, not {type(records).__name__}.")
        if self.tolerant:
            return self.transform(frame.to_dict("records"))
        frame = frame if self._names <= {*frame.columns} else expanded(frame)
        frame = frame.loc[:, ~frame.columns.duplicated(keep=False)]
        zeros = frame.iloc[:, :0].assign(zero=0)["zero"]
        every = list(self._cells(dict(frame.items()), "the records", zeros))
        try:
            with np.errstate(over="ignore"):
                return (self._listed if self.sparse else self._filled)(every, len(frame))
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError):  # One by one, the fault has a row.
            return self.transform(frame.to_dict("records"))

    def by_column(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        """As `Candidates` reads features: a column's tokens and their weights, or its numbers."""
        values: dict[str, Any] = {}
        for column, cell in zip(self.columns, self._cells(record, "the record", 0), strict=True):
            if (tokens := column.tokens(cell)) is not None:
                values[f"{column.name}="] = tokens
                continue
            values[column.name] = numbers = [0.0] * column.width
            for at, value in self._read(column, cell, "the record"):
                numbers[at] = value
        return values

    @cached_property
    def plain_numbers(self) -> PlainNumbers:
        """Reads the columns of numbers that have no marks of gaps, for several records at once."""
        columns: list[Any] = [each for each in self.columns if is_plain_number(each)]
        return PlainNumbers([each.name for each in columns], [*map(terms_of, columns)])

    @cached_property
    def without_plain_numbers(self) -> Self:
        return replace(self, columns=tuple(x for x in self.columns if not is_plain_number(x)))

    def unseen(self, record: Mapping[Any, Any]) -> Iterator[Unseen]:
        """The fields of a record that have no features, and the values that have none."""
        if self._writer is not None and self._writer.knows(record):
            return
        for name, cell in flattened(record):
            if name not in self._by_name and not is_blank(cell):
                yield Unseen(name)
            for column in self._by_name.get(name, ()):
                try:
                    yield from (Unseen(name, x, column.recurrence) for x in column.unseen(cell))
                except (ValueError, OverflowError, TypeError):
                    yield Unseen(name, type(cell).__name__)

    def inverse_transform(self, contexts: np.ndarray, columns: Mapping[str, Sequence[Any]]) -> Any:
        """A frame of the named columns, from contexts that it gave.

        Contexts do not say how a value was spelled ("Yes", "yes" or 1), so each name comes with the
        spellings that are wanted, if any.
        """
        import pandas as pd

        if self.rescaling is not None:
            contexts = (contexts * self.scaling[1] + self.scaling[0]).astype(np.float32)
        known, frame = {each.name: (each, span) for each, span in self._placed}, {}
        for name, spellings in columns.items():
            if as_text(name) not in known:
                raise InputError(f"The column {name!r} is not among {first_few([*known])}.")
            column, span = known[as_text(name)]
            try:
                frame[name] = column.spelled(_dense(contexts, span), spellings)
            except ValueError as problem:
                raise InputError(f"The column {name!r} holds a value {problem}.") from None
        return pd.DataFrame(frame)

    def translate(self, contexts: Any, source: "Encoder") -> Any:
        """This encoder's contexts, for the records of which `source` gave `contexts`.

        Raises a KeyError that holds a feature which those do not determine.
        """
        if self.sparse or source.sparse:
            return self._translated_rows(SparseRows.of(contexts).tocsr(), source)
        raw = contexts.T * source.scaling[1, :, None] + source.scaling[0, :, None]
        named = dict(zip(map(str.casefold, source.feature_names), raw, strict=True))
        twins = {each.name.casefold(): each for each in source.columns}
        out = self._blank(len(contexts))
        for column, span in self._placed:
            column.adopt(named, twins.get(column.name.casefold()), out[:, span])
        return self._rescaled(out)

    def standardised(self, contexts: np.ndarray) -> Self:
        """The encoder that also standardises, as fits `contexts` that it gave unscaled."""
        sparse = {each.name for each in self.columns if isinstance(each, Number) and each.sparse}
        scales = (
            Number("", **standard_scale(each.astype(np.float64), sparse=name in sparse))
            for name, each in zip(self.feature_names, contexts.T, strict=True)
        )
        pairs = [(each.centre, each.deviation * each.span) for each in scales]
        return replace(self, rescaling=tuple(zip(*pairs, strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """All of it, as JSON can hold it."""
        return {"version": VERSION, **_plain(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        check_version("The encoder", stored["version"], VERSION)
        stored = {"n_inputs": None, "tolerant": False, **stored}  # Version 1 lacks them.
        encoder = cls(*(_built(stored[each.name]) for each in fields(cls)))
        if np.array(encoder.rescaling).shape not in ((), (2, encoder.width)):
            raise ValueError("the encoder's scaling does not fit its features")
        return encoder

    @classmethod
    def from_names(cls, names: Sequence[str], scaling: np.ndarray | None = None) -> Self:
        """Rebuild one for an agent or a log that has only its features' names and scaling."""
        columns: list[Column] = []
        pairs = [[0.0, 1.0]] * len(names) if scaling is None else scaling.T.tolist()
        for name, (centre, std) in zip(names, pairs, strict=True):
            last, is_scaled = columns[-1] if columns else None, (centre, std) != (0, 1)
            found = re.fullmatch(r"([^=]*)=(.*)|(.*) (hash \d+)", name)
            if last and not last.has_gaps and name == f"{last.name} is missing" and not is_scaled:
                columns[-1] = replace(last, has_gaps=True)
            elif is_scaled or not found:
                usual = centre if is_scaled else None
                columns.append(Number(name, usual=usual, centre=centre, deviation=std))
            else:
                owner, value = found.group(1, 2) if found[3] is None else found.group(3, 4)
                own = Category(owner)
                if isinstance(last, Category) and (last.name, last.has_gaps) == (owner, False):
                    own, columns = last, columns[:-1]
                more = (
                    {"buckets": own.buckets + 1} if found[3] else {"values": (*own.values, value)}
                )
                columns.append(replace(own, **more))
        return cls(() if tuple(names) == ("constant",) else tuple(columns), guessed=True)

    def __repr__(self) -> str:
        names = first_few([each.name or "sparse features" for each in self.columns])
        return f"<Encoder of {names or 'no column'} into {self.width:,} features>"

    @cached_property
    def _placed(self) -> list[tuple[Column, slice]]:
        return placed(self.columns)

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        return {name: [x for x in self.columns if x.name == name] for name in self._names}

    @cached_property
    def _writer(self) -> RowWriter | None:
        return RowWriter(self._placed, self.width) if self._names and not self.sparse else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_writer"}

    @cached_property
    def _names(self) -> set[str]:
        counts = Counter((each.name, type(each)) for each in self.columns)
        for name in (name for (name, _), count in counts.items() if count > 1):
            raise InputError(f"The table has several columns {name!r}, so no record can fit it.")
        return {name for name, _ in counts}

    def _cells(self, record: Mapping[Any, Any], place: str, zero: Any) -> Iterator[Any]:
        """Each column's cell. Names go as in a table: "a.b" is inside "a", and case is free."""
        loose, names = None, self._names
        for column in self.columns:
            if isinstance(column, Sparse) or column.name in record:
                yield record if isinstance(column, Sparse) else record[column.name]
                continue
            if loose is None:
                found = ((as_text(name), cell) for name, cell in flattened(record))
                loose = {name if name in names else name.casefold(): cell for name, cell in found}
            name = column.name if column.name in loose else column.name.casefold()
            if name in loose and (name == column.name or name not in names):
                yield loose[name]
            elif isinstance(column, Number) and column.sparse:
                yield zero
            elif self.tolerant or _is_optional(column.name, record):
                yield zero * math.nan
            else:
                raise InputError(
                    f"The column {column.name!r} is missing from {place}, which has "
                    f"{first_few([*map(str, record)]) or 'none'}. "
                    "Give it once, as None if its value is missing."
                )

    def _is_bare(self, rows: Any) -> bool:
        """Whether they are values with no names, for columns that go by their numbers."""
        if not (isinstance(rows, list | tuple | np.ndarray) and np.iterable(rows) and len(rows)):
            return False
        is_table = self.row_width is not None and np.shape(rows[0]) == (self.row_width,)
        return not hasattr(rows[0], "keys") and (self._is_numbered or is_table)

    @cached_property
    def _is_numbered(self) -> bool:
        return all(name.isdecimal() or not name for name in self._names)

    def _named(self, rows: Any) -> Any:
        """Rows without names, as a frame; a few as dicts, which need no pandas."""
        try:
            shape = np.shape(rows)
        except ValueError:  # Ragged rows, which pandas would pad with gaps.
            shape = ()
        if len(shape) not in (1, 2):
            raise InputError("An X needs flat rows of one length.")
        self._check_width(width := math.prod(shape[1:]))
        names = [*map(str, range(width))] if self._is_numbered else [x.name for x in self.columns]
        if len(rows) <= _FEW:
            cells = np.array(rows, object).reshape(len(rows), width).tolist()
            return [dict(zip(names, row, strict=True)) for row in cells]
        import pandas as pd

        return pd.DataFrame(rows, columns=names)

    def _check_width(self, width: int) -> None:
        if self.n_inputs not in (None, width):
            raise InputError(
                f"The table's X had {counted(self.n_inputs or 0, 'column')}, and this one has "
                f"{width:,}."
            )

    def _numbered_records(self, matrix: Any) -> list[tuple[Any, str]]:
        for column in self.columns:
            names = column.only or column.values if isinstance(column, Sparse) else [column.name]
            for name in (each for each in names if not each.isdecimal()):
                raise InputError(f"The table names its features, as in {name!r}: give records.")
        rows = matrix.tocsr().reshape(-1, matrix.shape[-1]).astype(np.float64).tolil()
        zeros = dict.fromkeys((x for x in self._names if x and int(x) < rows.shape[1]), 0.0)
        return [
            (zeros | dict(zip(map(str, places), values, strict=True)), f"row {row}")
            for row, (places, values) in enumerate(zip(rows.rows, rows.data, strict=True), 1)
        ]

    def _contexts(self, records: Sequence[tuple[Any, str]]) -> Any:
        """Each record comes with its place, for errors."""
        if self.sparse:
            return listed_rows((self._entries(*each) for each in records), self.width).tocsr()
        out = self._blank(len(records))
        for number, (record, place) in enumerate(records):
            if (row := self._quick_row(record)) is not None:
                out[number] = row
                continue
            for at, value in self._entries(record, place):
                out[number, at] = value
        return self._rescaled(out)

    def _quick_row(self, record: Any) -> np.ndarray | None:
        """None for a record that needs a closer look, or an error."""
        if type(record) is not dict or self._writer is None:
            return None
        try:
            return self._writer.write(record)
        except (KeyError, ValueError, OverflowError):
            return None

    def _entries(self, record: Any, place: str) -> list[tuple[int, Any]]:
        if not hasattr(record, "keys"):
            raise InputError(f"A record is a dict or a Series, not {type(record).__name__}.")
        entries, cells = [], self._cells(dict(record), place, 0)
        for (column, span), cell in zip(self._placed, cells, strict=True):
            own = self._read(column, cell, place)
            entries += [(span.start + at, value) for at, value in own]
        return entries

    def _read(self, column: Column, cell: Any, place: str) -> list[tuple[int, Any]]:
        try:
            return [*column.entries(cell)]
        except InputError:
            raise
        except (ValueError, OverflowError, TypeError) as problem:
            if self.tolerant:
                return [*column.entries(None)]
            holder = f"Column {column.name!r}" if column.name else "A sparse row"
            shown = as_text(cell)[:60]
            raise InputError(f"{holder} holds {shown!r} in {place}, {problem}.") from None

    def _filled(self, every: list[Any], count: int) -> np.ndarray:
        """Narrow rows are filled a feature at a time, then turned in pieces that fit a cache."""
        out = filled = self._blank(count)
        if self.columns and self.width <= _NARROW:
            filled = np.zeros(out.shape, np.float32, order="F")
        for (column, span), cells in zip(self._placed, every, strict=True):
            column.fill(cells, filled[:, span])
            if not isinstance(column, Category):
                np.asarray_chkfinite(filled[:, span])
        for start in range(0, count * (filled is not out), _ROWS_TURNED):
            out[start : start + _ROWS_TURNED] = filled[start : start + _ROWS_TURNED]
        return self._rescaled(out)

    def _from_dicts(self, records: Sequence[dict[Any, Any]]) -> np.ndarray:
        out = self._blank(len(records))
        for start in range(0, len(records), _ROWS_TURNED):
            some = records[start : start + _ROWS_TURNED]
            filled = np.zeros((len(some), self.width), np.float32, order="F")
            with np.errstate(over="ignore"):
                for column, span in self._placed:
                    fill_listed(column, some, filled[:, span])
            out[start : start + len(some)] = np.asarray_chkfinite(filled)
        return self._rescaled(out)

    def _listed(self, every: list[Any], count: int) -> Any:
        rows = _side_by_side(
            column.rows(cells, count) if isinstance(column, Sparse) else column.rows(cells)
            for column, cells in zip(self.columns, every, strict=True)
        )
        np.asarray_chkfinite(rows.data)
        return rows

    def _translated_rows(self, rows: Any, source: "Encoder") -> Any:
        """Wide columns go by their twins alone, so that nothing wide is ever dense."""
        twins = {each.name.casefold(): (each, span) for each, span in source._placed}
        parts = [] if self.columns else [csr(self._blank(rows.shape[0]))]
        for column in self.columns:
            if column.name.casefold() not in twins:
                raise KeyError(column.name or "sparse features")
            twin, span = twins[column.name.casefold()]
            own = rows[:, span]
            if source.rescaling is not None:
                own = csr(own.toarray() * source.scaling[1, span] + source.scaling[0, span])
            if column != twin and (column.wide or twin.wide):
                own = column.renamed(twin, own)
            elif column != twin:
                own = csr(Encoder((column,)).translate(own.toarray(), Encoder((twin,))))
            parts.append(own)
        joined = _side_by_side(parts)
        return SparseRows.of(joined) if self.sparse else self._rescaled(joined.toarray())

    def _blank(self, *rows: int) -> np.ndarray:
        return (np.zeros if self.columns else np.ones)((*rows, self.width), np.float32)

    def _rescaled(self, features: np.ndarray) -> np.ndarray:
        return features if self.rescaling is None else scaled(features, self.scaling)


def _is_optional(name: str, record: Mapping[Any, Any]) -> bool:
    """Whether it is a field of the items of a list, which need not have any that hold it."""
    holder = record.get(name.partition(".")[0], name)
    return "." in name and (isinstance(holder, list | tuple | np.ndarray) or is_blank(holder))


def scaled(features: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    return ((features - scaling[0]) / scaling[1]).astype(np.float32)


def _side_by_side(parts: Iterable[Any]) -> Any:
    from scipy.sparse import hstack

    return csr(hstack([*parts]))


def _dense(contexts: Any, span: slice) -> np.ndarray:
    return contexts.tocsr()[:, span].toarray() if hasattr(contexts, "tocsr") else contexts[:, span]


def _plain(value: Any) -> Any:
    if callable(value):
        return None
    if is_dataclass(value):
        parts = {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
        return {"type": type(value).__name__, **parts}
    return [*map(_plain, value)] if isinstance(value, tuple) else value


def _built(value: Any) -> Any:
    if isinstance(value, Mapping):
        parts = {name: _built(each) for name, each in value.items()}
        return {kind.__name__: kind for kind in _KINDS}[parts.pop("type")](**parts)
    return tuple(map(_built, value)) if isinstance(value, list | tuple) else value
