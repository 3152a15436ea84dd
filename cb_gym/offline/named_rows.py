"""What a policy function gets: a row of a log's contexts that also knows its columns by name."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..core.errors import InputError, unknown
from ..data.columns.embedding import Embedded
from ..data.columns.text import Text
from ..data.columns.vocabularies import Category
from ..data.logs.log import Log
from .agent_view import each_shown


class NamedColumns:
    """A log's columns as they were before encoding. Each is read when it is first asked for."""

    def __init__(self, log: Log) -> None:
        self._log, self._read = log, dict[str, list[Any]]()
        frame, encoder = log.origin.frame, log.encoder
        if frame is not None:
            self.names = [name for name in frame.names if name not in log.origin.outcomes]
        else:
            named = [each.name for each in encoder.columns] if encoder else []
            self.names = [name for name in named if name]

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._read:
            if name in self._log.origin.outcomes:
                raise InputError(f"A policy cannot read {name!r}: it came after the choice.")
            if not self.names:
                raise InputError(f"This log's contexts have no named columns, so no {name!r}.")
            if name not in self.names:
                raise unknown("column", name, self.names)
            cells = self._cells(name).astype(object)
            self._read[name] = cells.where(cells.notna(), None).tolist()
        return self._read[name]

    def _cells(self, name: str) -> Any:
        log = self._log
        if (frame := log.origin.frame) is not None:
            at = frame.names.index(name)
            fitted = {each.name: each for each in log.encoder.columns} if log.encoder else {}
            if isinstance(column := fitted.get(name), Text | Embedded):
                return frame.cells.iloc[:, at]
            if isinstance(column, Category) and not column.numeric:
                return frame.categorical(at)
            return frame.column(at)
        assert log.encoder is not None
        return log.encoder.inverse_transform(log.features.take(slice(None)), {name: ()})[name]


class _Named:
    _columns: NamedColumns
    _row: int

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._columns[key][self._row]
        return super().__getitem__(key)  # type: ignore[misc]

    def get(self, name: str, default: Any = None) -> Any:
        """A gap, or a column that the log lacks, gives `default`."""
        value = self[name] if name in self._columns.names else None
        return default if value is None else value

    @property
    def record(self) -> dict[str, Any]:
        return {name: self[name] for name in self._columns.names}


class _DenseRow(_Named, np.ndarray):
    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is plain."""
        return np.asarray(array)[()]


class _SparseRow(_Named, csr_array):
    pass


def named_rows(log: Log) -> Iterator[Any]:
    columns = NamedColumns(log)
    for rows in log.features.chunks(log.n_arms):
        for at, context in enumerate(each_shown(log, rows), rows.start):
            row = _SparseRow(context) if hasattr(context, "tocsr") else context.view(_DenseRow)
            row._columns, row._row = columns, at
            yield row
