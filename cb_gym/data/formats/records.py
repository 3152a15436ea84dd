"""JSON Lines, one JSON list of objects, and Parquet. Nested fields become columns."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ...core.errors import InputError
from ..columns.cells import as_pandas, flattened
from ..frame import Frame
from ..limits import check_columns
from ..logs.writing import KEY
from ..options import Reading
from ..source import Source


def read_json(source: Source, reading: Reading) -> Frame:
    first = next((line.strip() for line in source.head if line.strip()), "")
    unit = "row" if first.startswith("[") else "line"
    rows: dict[int, dict[str, Any]] = {}
    names: dict[str, None] = {}
    for number, value in _listed(source) if unit == "row" else _lines(source):
        if not isinstance(value, dict):
            raise InputError(f"In {unit} {number} of {source.name} there is no JSON object.")
        rows[number] = row = dict(flattened(value))
        names |= dict.fromkeys(row)
        check_columns(source.name, len(rows), len(names))
    cells = pd.DataFrame(list(rows.values()), list(rows), list(names), dtype=object)
    # Keys have no order, so "the last column" is the last key of the fullest object.
    last = max([[], *map(list, rows.values())], key=len)[-1:]
    labels = tuple(list(names).index(name) for name in last)
    return Frame(cells, source.name, reading, unit, labels=labels)


def _lines(source: Source) -> Iterator[tuple[int, Any]]:
    for number, line in source.lines():
        if line.strip():
            yield number, _parsed(line.rstrip().removesuffix(","), number, source)


def _listed(source: Source) -> Iterator[tuple[int, Any]]:
    with source.text() as text:
        return enumerate(_parsed(text.read(), 1, source), 1)


def _parsed(text: str, line: int, source: Source) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        advice = " Each line must hold one whole object."
        raise source.unreadable(line, "JSON", getattr(error, "msg", error), advice) from None


def read_parquet(source: Source, reading: Reading) -> Frame:
    try:
        with source.bytes() as stream:
            file = parquet.ParquetFile(stream, pre_buffer=False)
            check_columns(source.name, file.metadata.num_rows, file.metadata.num_columns)
            if KEY in (file.schema_arrow.metadata or {}):
                raise InputError(
                    f"{source.name} is a log, which tells one arm's outcome in each row, and not "
                    "a table. Give it to cb-gym evaluate --log, or to cb-gym run --log."
                )
            cells = as_pandas(file.read(use_threads=False))
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {source.name} as Parquet: {error}") from None
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return Frame(cells, source.name, reading, "row")
