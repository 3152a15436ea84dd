"""Fits a frame's feature columns, and gives their features. Labels never come here."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import hstack

from ...core.contexts.sparse import SparseRows, checked_width
from ...core.errors import InputError
from ...core.memory import aligned_zeros
from ...core.settings import flag, whole_number
from ..frame import Frame
from ..limits import check_size
from .cells import as_list, folded, is_blank, tags
from .column import LARGEST, WIDEST_DENSE, Column, placed
from .dates import days_since_1970
from .embedding import Embedded, Model, checked_model
from .hashing import WIDE, NamedRows, Pool, csr
from .numeric import FLAGS, Date, Flag, Number, Vector, standard_scale
from .text import Text, is_free_text
from .vocabularies import Category, Sparse, Tags

MAX_CATEGORIES = 2**22
POOLED = -1
"""Stands for the position of a frame's pool."""

_SAMPLED_ROWS = 20_000
_ROWS_TO_TELL_TEXT = 500
_FEW_VALUES = 64


class ColumnReport(NamedTuple):
    name: str
    kind: str
    features: int = 0
    missing: int = 0
    categories: int | None = None


class Encoding(NamedTuple):
    """How columns become features. `categorical` and `text` hold positions."""

    scale: bool = True
    categorical: Collection[int] = ()
    max_categories: int | None = None
    text: Collection[int] = ()
    embed: Model | None = None

    @classmethod
    def of(
        cls,
        frame: Frame,
        positions: Sequence[int],
        scale: bool = True,
        categorical: Any = None,
        max_categories: int | None = None,
        text: Any = None,
        embed: Any = None,
    ) -> "Encoding":
        """From the user's settings, for the features at `positions`. Free text is recognised."""
        categories, texts = (set(frame.positions(each)) for each in (categorical, text))
        for at in texts & categories:
            raise InputError(f"Column {frame.names[at]!r} is given as text and as categorical.")
        for at in texts - set(positions):
            raise InputError(
                f"Column {frame.names[at]!r} is given as text, but it is not a feature."
            )
        types = frame.cells.dtypes.tolist()
        worded = (at for at in positions if types[at].kind == "O" and at not in categories)
        texts |= {at for at in worded if _holds_text(frame, at)}
        model = None if embed is None else checked_model(embed)
        if model is not None and not texts:
            raise InputError(
                f"No column of {frame.source} looks like free text, so there is nothing to embed. "
                "Name one with --text (text= in Python)."
            )
        most = None if max_categories is None else whole_number("max_categories", max_categories)
        return cls(flag("scale", scale), categories, most, texts, model)


class _Fitted(NamedTuple):
    """A column's features, whose number is known before they take any memory.

    `write` fills dense zeros with them, and `rows` gives a CSR array. One of the two is enough.
    """

    kind: str
    column: Column | None = None
    write: Callable[[np.ndarray], Any] | None = None
    missing: int = 0
    categories: int | None = None
    rows: Callable[[], Any] | None = None


def encode(
    frame: Frame, positions: Sequence[int], encoding: Encoding
) -> tuple[Any, tuple[Column, ...], dict[int, ColumnReport]]:
    """The features, their fitted columns, and a report for each of `positions`.

    The features are a float32 matrix, or `SparseRows` if a column is wide.
    """
    scale, categorical, most, text, embed = encoding
    frame = frame.with_spellings(categorical)
    fitted = _pooled(frame, positions, scale)
    for at in positions:
        if at in text:
            fitted[at] = _text(frame.names[at], frame.cells.iloc[:, at], embed, scale)
        elif at not in fitted:
            fitted[at] = _fit(frame, at, scale, at in categorical, most)
    reports = {}
    for at, (kind, column, _, missing, categories, _) in fitted.items():
        name = "sparse features" if at == POOLED else frame.names[at]
        reports[at] = ColumnReport(name, kind, column.width if column else 0, missing, categories)
    columns = tuple(each.column for each in fitted.values() if each.column)
    if not (width := sum(each.width for each in columns)):
        return np.ones((len(frame), 1), np.float32), (), reports
    if any(each.wide for each in columns):
        checked_width(width)
        parts = [_as_rows(each, len(frame)) for each in fitted.values() if each.column]
        return SparseRows.of(parts[0] if len(parts) == 1 else hstack(parts)), columns, reports
    advice = "Drop columns, hash them with --max-categories, or use a sample of its rows."
    check_size(frame.source, len(frame), width, "features", advice)
    _joined(fitted.values())[1](matrix := aligned_zeros((len(frame), width), np.float32))
    return matrix, columns, reports


def narrow(frame: Frame, positions: Iterable[int]) -> None:
    """Round these features in place, as `encode` will, to free memory for the matrix."""
    types = frame.cells.dtypes.tolist()
    for at in positions:
        if types[at] == np.float64 and frame.reading.missing is None:
            frame.cells.isetitem(at, rounded(frame.cells.iloc[:, at].to_numpy()))


def rounded(values: np.ndarray) -> np.ndarray:
    """To float32, so that an array and its CSV agree to the bit, unless that would blur them."""
    if values.dtype == np.float32:
        return values
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    size = max(abs(low), abs(high), 1e-20)
    return values.astype(np.float32) if size / 1000 < high - low and size < LARGEST else values


def _joined(fitted: Iterable[_Fitted]) -> tuple[tuple[Any, ...], Callable[[np.ndarray], None]]:
    parts = [each for each in fitted if each.column]
    columns: tuple[Any, ...] = tuple(each.column for each in parts)

    def write(out: np.ndarray) -> None:
        for each, (_, span) in zip(parts, placed(columns), strict=True):
            if each.write:
                each.write(out[:, span])
            else:
                entries = _as_rows(each, len(out)).tocoo()
                out[:, span][entries.row, entries.col] = entries.data

    return columns, write


def _as_rows(fitted: Any, count: int) -> Any:
    if fitted.rows:
        return fitted.rows()
    fitted.write(out := np.zeros((count, fitted.column.width), np.float32))
    return csr(out)


def _holds_text(frame: Frame, at: int) -> bool:
    """A DataFrame's own categories are taken at their word."""
    cells = frame.cells.iloc[:, at].dropna()
    if isinstance(cells.dtype, pd.CategoricalDtype) and not frame.layout:
        return False
    rng, marks = np.random.default_rng(0), frame.reading.marks(False)
    sample = cells.iloc[rng.choice(len(cells), min(len(cells), _ROWS_TO_TELL_TEXT), replace=False)]
    return is_free_text([x for x in sample if isinstance(x, str) and x.lower() not in marks])


def _text(name: str, cells: pd.Series, embed: Model | None, scale: bool) -> _Fitted:
    gaps = int((cells.isna() | cells.isin([""])).sum())
    if embed is not None:
        embedded, vectors = Embedded.fit(name, cells, embed, scale)
        return _Fitted("embedded", embedded, partial(np.copyto, src=vectors), gaps)
    if (words := Text.fit(name, cells)) is None:
        return _Fitted("empty", missing=gaps)
    return _Fitted("text", words, missing=gaps, rows=partial(words.rows, cells))


def _fit(frame: Frame, at: int, scale: bool, categorical: bool, most: int | None) -> _Fitted:
    name, missing = frame.names[at], frame.reading.own_marks
    if categorical:
        return _categories(frame, at, *frame.categories(at)[:2], most, insisted=True)
    column = frame.column(at)
    if column.isna().all():
        return _Fitted("empty", missing=len(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _categories(frame, at, column.cat.codes.to_numpy(), column.cat.categories, most)
    if column.dtype.kind in "Mm":
        day_first = column.attrs.get("day_first", frame.reading.day_first)
        pattern = (frame.date_patterns or {}).get(at)
        make = partial(Date, name, missing=missing, day_first=day_first, pattern=pattern)
        return _numbers("date", make, days_since_1970(column), scale)
    if column.dtype == object:
        return _lists(frame, name, column, scale, most)
    values = column.to_numpy()
    if values.dtype.kind == "O":
        values = column.to_numpy(np.float64, na_value=np.nan)
    if float(np.nanmax(values)) > LARGEST or float(np.nanmin(values)) < -LARGEST:
        row = int((np.abs(values) > LARGEST).argmax())
        raise frame.bad_cell(row, at, "which is too large. Correct it, or add it to --missing.")
    decimal = column.attrs.get("decimal") or frame.reading.decimal or "."
    sparse = frame.sparse or getattr(frame.cells.iloc[:, at].dtype, "fill_value", None) == 0
    number = partial(Number, name, missing=missing, decimal=decimal, sparse=sparse)
    return _numbers("number", number, values, scale, sparse)


def _numbers(
    kind: str, make: Callable[..., Number], values: np.ndarray, scale: bool, sparse: bool = False
) -> _Fitted:
    gaps, kept = int(np.isnan(values).sum()), rounded(values)
    fields = standard_scale(kept.astype(np.float64), scale, sparse)
    column = make(has_gaps=gaps > 0, rounded=bool(kept.dtype == np.float32), **fields)
    return _Fitted(kind, column, partial(column.write, values), gaps)


def _categories(
    frame: Frame, at: int, codes: np.ndarray, names: Any, most: int | None, insisted: bool = False
) -> _Fitted:
    name, reading, keys = frame.names[at], frame.reading_of(at), [folded(each) for each in names]
    for words in FLAGS:
        if keys and words.keys() >= set(keys) and len(set(keys)) == len(keys):
            values = np.array([*(words[each] for each in keys), np.nan], np.float32)[codes]
            fitted = _numbers("category", partial(Flag, name), values, scale=False)
            return fitted._replace(categories=len(keys))
    gaps, hashed = int((codes < 0).sum()), most is not None and len(keys) > most
    values = () if hashed else tuple(names)
    if most is None and not insisted and len(keys) > max(_FEW_VALUES, 0.9 * len(codes)):
        # Ids. Nothing can be learned of one that no other row has.
        values = tuple(compress(names, np.bincount(codes + 1, minlength=len(keys) + 1)[1:] > 1))
    if len(values) > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} of {frame.source} has {len(values):,} values, and the limit is "
            f"{MAX_CATEGORIES:,}. Drop it, or hash it with --max-categories (max_categories=)."
        )
    buckets = (most or 0) * hashed
    column = Category(
        name,
        has_gaps=gaps > 0,
        missing=reading.own_marks,
        buckets=buckets,
        wide=buckets >= WIDE or len(values) > (WIDE - 1 if most else WIDEST_DENSE),
        values=values,
        keep_case=bool(reading.keep_case),
        numeric=frame.cells.iloc[:, at].dtype.kind in "iuf",
    )
    write, rows = partial(column.write, codes, names), partial(column.coded, codes, names)
    return _Fitted("hashed" if hashed else "category", column, write, gaps, len(keys), rows)


def _lists(frame: Frame, name: str, column: pd.Series, scale: bool, most: int | None) -> _Fitted:
    """Lists of numbers are vectors; other lists are sets of tags."""
    gaps = column.map(is_blank).to_numpy(bool)
    cells = [as_list(cell) for cell in column[~gaps]]
    if _are_vectors(cells):
        lengths = np.zeros(len(column), int)
        lengths[~gaps] = [*map(len, cells)]
        longest = int(lengths.max())
        if is_ragged := bool(lengths[~gaps].min() < longest):  # One long list would widen all.
            check_size(frame.source, len(column), longest, "features", f"Drop the column {name!r}.")
        vectors = np.full((len(column), longest), np.nan)
        vectors[np.arange(longest) < lengths[:, None]] = np.concatenate(cells)
        names = [f"{name}[{index}]" for index in range(longest)]
        own = Frame(pd.DataFrame(vectors, column.index, names), frame.source, unit=frame.unit)
        fitted = [_fit(own, at, scale, False, most) for at in range(len(names))]
        places = tuple(at for at, each in enumerate(fitted) if each.column)
        parts, write = _joined(fitted)
        vector = Vector(name, length=longest, places=places, parts=parts, ragged=is_ragged)
        return _Fitted("vector", vector, write, int(gaps.sum()))
    rows = NamedRows()
    for cell in column:
        rows.add((tag, 1.0) for tag in tags(cell))
    pool = rows.pool(most)
    is_wide = pool.is_wide or (most is None and pool.width > WIDEST_DENSE)
    words = Tags(name, buckets=pool.buckets, wide=is_wide, values=pool.names)
    return _Fitted("tags", words, None, int(gaps.sum()), pool.seen, lambda: pool.rows)


def _are_vectors(cells: list[Any]) -> bool:
    """Numbers in fixed places, unlike ids: those never repeat in a row, and turn up anywhere."""
    if not cells or not all(
        not isinstance(cell, dict | set | frozenset) and all(isinstance(x, Real) for x in cell)
        for cell in cells
    ):
        return False
    if len({len(cell) for cell in cells}) > 1:  # As tags, amounts would seldom be met twice.
        values = np.concatenate(cells[:_SAMPLED_ROWS]).astype(float)
        return len(np.unique(values[values > np.floor(values)])) > min(_FEW_VALUES, len(values) / 2)
    rows = np.array(cells[:_SAMPLED_ROWS], float)
    if rows.shape[1] < 2 or (rows % 1 != 0).any():
        return True
    repeats = (np.diff(np.sort(rows), axis=1) == 0).any(axis=1).mean()
    by_chance = 1 - np.exp(-(rows.shape[1] - 1) * rows.shape[1] / 2 / len(np.unique(rows)))
    return bool(repeats > min(by_chance / 2, 0.5) or np.isin(rows[:, 0], rows[:, 1:]).mean() < 0.5)


def _pooled(frame: Frame, positions: Sequence[int], scale: bool) -> dict[int, _Fitted]:
    """The frame's pool. Sparse columns make one too, if they are many."""
    types, most = frame.cells.dtypes.tolist(), frame.reading.hash_width
    members = [at for at in positions if isinstance(types[at], pd.SparseDtype)]
    if frame.pool is not None:
        pool, members = frame.pool, []
        column = Sparse.of(pool, scale, ignored=tuple(frame.names[at] for at in frame.labels))
    elif len(members) > min(most or WIDE, WIDE):
        names = tuple(frame.names[at] for at in members)
        parts = [csr(np.nan_to_num(frame.numbers(at))[None]).T for at in members]
        pool = Pool.bounded(hstack(parts).tocsr(), names, most)
        column = Sparse.of(pool, scale, only=names)
    else:
        return {}
    fitted = _Fitted("sparse", column, None, 0, pool.seen, partial(column.scaled, pool.rows))
    return {POOLED: fitted} | dict.fromkeys(members, _Fitted("sparse"))
