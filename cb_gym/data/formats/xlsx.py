"""A sheet of an Excel workbook. A formula gives the value that Excel last stored."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import range_boundaries

from ...core.errors import InputError, unknown
from ...core.wording import counted
from ..frame import Frame
from ..limits import MAX_TEXT_BYTES, check_columns
from ..options import Reading
from ..source import Source
from .grid import Record, batch_of, extent, find_layout, grid

_HEAD_ROWS = 1000


class _Sheet(NamedTuple):
    records: list[Record]
    blanks: set[tuple[int, int]]
    """The row and column of each cell that is in the file, but has no value."""
    merged: list[tuple[Any, ...]]
    """The left, top, right and bottom of each range of merged cells, from 1."""


def read(source: Source, reading: Reading) -> Frame:
    with source.bytes() as stream:
        content = io.BytesIO(stream.read())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and extensions that openpyxl drops.
            sheet, (records, blanks, merged) = _table(content, source.name, reading)
            formulas = _formulas_among(blanks, content, sheet)
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever its XML parser meets.
        raise InputError(
            f"Cannot read {source.name} as an xlsx workbook: {error}. Save it as xlsx or CSV."
        ) from None
    if formulas and "=" not in reading.marks(False):
        raise InputError(
            f"{source.name} has {counted(len(formulas), 'formula')} with no stored value; the "
            f"first is in {formulas[0]}. To store their values, open the workbook in Excel or "
            'LibreOffice and save it. To read them as missing values, add --missing "=".'
        )
    width = max((len(cells) for _, cells in records), default=0)
    check_columns(source.name, len(records), width)
    records = [(row, cells + [""] * (width - len(cells))) for row, cells in records]
    layout = find_layout(records[:_HEAD_ROWS], reading, source.name)
    body = records[layout.first :]
    _fill_merged(body, merged)
    batch = batch_of(body, width)
    cells, texts = grid(lambda: [batch], len(body), layout, [], reading, source.name)
    found = {"sheet": sheet} | layout.described(records)
    return Frame(cells, source.name, reading, "row", found, texts=texts)


def _table(content: io.BytesIO, source: str, reading: Reading) -> tuple[str, _Sheet]:
    with zipfile.ZipFile(content) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_TEXT_BYTES:
            raise InputError(f"{source} unpacks past the limit of {MAX_TEXT_BYTES >> 30} GiB.")
    book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if reading.sheet is not None:
        by_position = {str(at): title for at, title in enumerate(sheets)}
        title = str(reading.sheet)
        if (title := title if title in sheets else by_position.get(title, "")) not in sheets:
            raise unknown(f"sheet of {source}", reading.sheet, sheets)
        return title, _records(sheets[title], reading)
    shown = {
        title: _records(sheet, reading)
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    # A cover or a sheet of notes has next to no rows of several cells.
    sizes = {title: sum(len(cells) > 1 for _, cells in shown[title].records) for title in shown}
    largest = max(sizes, key=sizes.__getitem__)
    tables = [title for title, size in sizes.items() if size > 3 or size == sizes[largest] > 0]
    if len(tables) > 1:
        raise InputError(
            f"{source} has tables on several sheets: {', '.join(tables)}. Name one with --sheet."
        )
    return largest, shown[largest]


def _records(sheet: Any, reading: Reading) -> _Sheet:
    sheet.reset_dimensions()  # Some programs state a wrong size.
    records, blanks = [], set()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number <= (reading.skip or 0):
            continue
        cells = [_text(cell.value, reading) for cell in row]
        if filled := extent(cells):
            records.append((number, cells[:filled]))
        # A formula whose stored value is empty text has the type "str".
        blanks |= {
            (cell.row, cell.column)
            for cell in row
            if cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str"
        }
    with sheet._get_source() as xml:  # A sheet that is only read does not list its merged cells.
        ranges = re.findall(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""", xml.read())
    return _Sheet(records, blanks, [range_boundaries(each.decode()) for each in ranges])


def _fill_merged(body: list[Record], merged: list[tuple[Any, ...]]) -> None:
    """Only the first of merged cells stores their value. One alone in its row is a note."""
    numbers = [number for number, _ in body]
    for left, top, right, bottom in merged:
        rows = body[bisect_left(numbers, top) : bisect_left(numbers, bottom + 1)]
        if rows and rows[0][0] == top and sum(map(bool, first := rows[0][1])) > 1:
            for _, cells in rows:
                for column in range(left - 1, min(right, len(cells))):
                    cells[column] = first[left - 1]


def _formulas_among(blanks: set[tuple[int, int]], content: io.BytesIO, title: str) -> list[str]:
    """openpyxl gives either values or formulas, so this takes a second reading."""
    if not blanks:
        return []
    sheet = openpyxl.load_workbook(content, read_only=True)[title]
    sheet.reset_dimensions()
    return [
        cell.coordinate
        for row in sheet.iter_rows()
        for cell in row
        if cell.data_type == "f" and (cell.row, cell.column) in blanks
    ]


def _text(value: Any, reading: Reading) -> str:
    if isinstance(value, float) and reading.decimal == ",":
        return str(value).replace(".", ",")
    return "" if value is None else str(value)
