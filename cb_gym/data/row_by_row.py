"""Fits an `Encoder`'s columns on records as they come, by the rules of a table."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd

from ..core.errors import InputError, unknown_setting
from ..core.settings import build
from .columns.cells import as_pandas, flattened
from .columns.column import LARGEST, Column
from .columns.fitting import Encoding, encode
from .frame import Frame
from .options import Reading, listed
from .reading import read_frame

MOST_FITTED = 2**15  # The latest records, on which an encoder is fitted.
_SETTINGS = "drop", "categorical", "text"
_FITS_A_DOUBLING = 16


class RowByRow:
    """Holds the latest records, and fits them anew from time to time.

    Columns whose records it no longer holds are settled: they only gain the values that they lack.
    """

    def __init__(self, settled: tuple[Column, ...] = (), ignored: Any = ()) -> None:
        self.columns = self._settled = settled
        self._named: dict[str, set[str]] = {name: set() for name in _SETTINGS}
        self._named["drop"].update(ignored)
        self._held: list[dict[str, Any]] = []
        self._fitted, self._has_news = 0, False

    @classmethod
    def after(
        cls,
        data: Any,
        drop: Any = None,
        categorical: Any = None,
        max_categories: int | None = None,
        scale: bool = True,
        text: Any = None,
        embed: Any = None,
        **reading: Any,
    ) -> Self:
        """With the columns of a whole table."""
        frame = read_frame(data, build(Reading, reading, "Encoder.fit"))
        kept = sorted(set(range(len(frame.names))) - set(dropped := frame.positions(drop)))
        encoding = Encoding.of(frame, kept, scale, categorical, max_categories, text, embed)
        return cls(encode(frame, kept, encoding)[1], [frame.names[at] for at in dropped])

    def add(self, records: Any, encoder: Any, **settings: Any) -> bool:
        """`encoder` has its `columns`. Return whether it fitted them anew."""
        for name, fields in settings.items():
            if name not in _SETTINGS:
                raise unknown_setting("partial_fit", name, _SETTINGS)
            self._named[name].update(map(str, listed(fields)))
        if any(not each.name for each in self._settled):
            raise InputError("partial_fit needs named columns, and this table's are sparse.")
        rows = [self._kept(each) for each in _as_records(records)]
        self._held += rows
        self._has_news = self._has_news or any(True for x in rows for _ in encoder.unseen(x))
        added = len(self._held) - self._fitted
        is_due = added * (_FITS_A_DOUBLING if self._has_news else 1) >= self._fitted
        if added and (is_due or not rows):
            self._fit(type(encoder)(self._settled))
            return True
        return False

    def _kept(self, record: Any) -> dict[str, Any]:
        if not hasattr(record, "keys"):
            raise InputError(f"A record is a dict or a Series, not {type(record).__name__}.")
        dropped, fields = self._named["drop"], {str(x): y for x, y in dict(record).items()}
        outer = {name: cell for name, cell in fields.items() if name not in dropped}
        return {name: cell for name, cell in flattened(outer) if name not in dropped}

    def _fit(self, settled: Any) -> None:
        known, lacking = {each.name for each in self._settled}, dict[str, dict[str, None]]()
        for record in self._held if known else ():
            for name, value, _ in settled.unseen(record):
                lacking.setdefault(name, {})[value] = None
        extended = (x.extended(lacking[x.name]) if x.name in lacking else x for x in self._settled)
        rest = [{name: own[name] for name in own if name not in known} for own in self._held]
        frame = frame_of(rest, "the records")
        every = range(len(frame.names))
        categorical, text = (sorted(self._named[x] & {*frame.names}) for x in _SETTINGS[1:])
        encoding = Encoding.of(frame, every, categorical=categorical, text=text)
        self.columns = (*extended, *encode(frame, every, encoding)[1])
        self._fitted, self._has_news = len(self._held), False
        if self._fitted >= MOST_FITTED:
            self._settled, self._held, self._fitted = self.columns, [], 0


def frame_of(records: Sequence[dict[str, Any]], source: str) -> Frame:
    """A table in which every column can be read."""
    flat = [dict(flattened(each)) for each in records]
    cells = pd.DataFrame(flat, pd.RangeIndex(1, len(flat) + 1), dtype=object)
    frame = Frame(cells if cells.empty else cells.apply(_typed), source, unit="row")
    for at in range(cells.shape[1]):
        try:
            if frame.cells.dtypes.iloc[at].kind not in "biu":
                encode(frame, [at], Encoding.of(frame, [at]))
        except (ValueError, OverflowError):  # Strays among numbers are gaps; a mix is categories.
            own = frame.cells.iloc[:, at]
            numbers = pd.to_numeric(own.map(str), errors="coerce")
            numbers = numbers.where(numbers.abs() <= LARGEST)
            is_numeric = 2 * numbers.count() > own.count()
            frame.cells.isetitem(at, numbers if is_numeric else frame.categorical(at))
    return frame


def _typed(column: pd.Series) -> pd.Series:
    """As pandas would have read it. Whole numbers that no float holds are names."""
    if any(type(cell) is int and abs(cell) >= 2**53 for cell in column):
        return column.map(str, na_action="ignore").astype("category")
    return column.where(column.notna(), None).infer_objects()


def _as_records(given: Any) -> Any:
    if isinstance(given, Mapping) or hasattr(given, "to_frame"):
        return [given]
    if hasattr(frame := as_pandas(given), "iloc"):
        return frame.to_dict("records")
    if not isinstance(given, list | tuple):
        raise InputError(f"Records are dicts or a frame, not {type(given).__name__}.")
    return given
