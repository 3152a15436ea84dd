"""The quick ways from plain dicts to dense features. A live decision waits for its one."""

import contextlib
from array import array
from collections.abc import Mapping, Sequence
from itertools import count
from operator import itemgetter
from typing import Any, TypeGuard

import numpy as np

from .column import LARGEST, Column
from .numeric import FLAGS, Flag, Number
from .vocabularies import Category, Sparse

_NUMBERS = frozenset({float, int, bool})


def is_plain_number(column: Column) -> TypeGuard[Number]:
    return type(column) is Number and column.missing is None


def terms_of(column: Number) -> tuple[Any, ...]:
    limits = column.limits or (-LARGEST, LARGEST)
    return column.rounded, column.centre, column.span, column.deviation, *limits


class RowWriter:
    """Gives what the columns' `entries` give. It does usual cells itself, and asks for the rest."""

    def __init__(self, placed: Sequence[tuple[Column, slice]], width: int) -> None:
        self._zeros = array("f", bytes(4 * width))
        self._names = {column.name for column, _ in placed}
        self._numbers: list[tuple[Any, ...]] = []
        self._words: list[tuple[Any, ...]] = []
        self._others: list[tuple[Column, int]] = []
        for column, span in placed:
            own = column, span.start
            if is_plain_number(column):
                self._numbers.append((column.name, span.start, *terms_of(column), own))
            elif isinstance(column, Category | Flag):
                self._words.append((column.name, _known_cells(column, span.start), own))
            else:
                self._others.append(own)

    def knows(self, record: Mapping[Any, Any]) -> bool:
        """Whether it has just the columns' names, and a usual cell under each."""
        if self._others or record.keys() != self._names:
            return False
        for name, _, _, _, _, _, least, most, _ in self._numbers:
            if not (type(cell := record[name]) in _NUMBERS and least <= cell <= most):
                return False
        for name, known, _ in self._words:
            if not (type(cell := record[name]) in known and cell in known[type(cell)]):
                return False
        return True

    def write(self, record: dict[Any, Any]) -> np.ndarray:
        """Raises a KeyError for a name that is not spelled as the column's."""
        row, asked = self._zeros[:], self._others
        for name, at, rounded, centre, span, deviation, least, most, own in self._numbers:
            cell = record[name]
            if type(cell) in _NUMBERS and least <= cell <= most:
                if rounded:
                    row[at] = cell
                    cell = row[at]
                row[at] = (cell - centre) / span / deviation
            else:
                asked = [*asked, own]
        for name, known, own in self._words:
            cell = record[name]
            if type(cell) in known and (entry := known[type(cell)].get(cell)):
                row[entry[0]] = entry[1]
            else:
                asked = [*asked, own]
        for column, start in asked:
            cell = record if isinstance(column, Sparse) else record[column.name]
            for at, value in column.entries(cell):
                row[start + at] = value
        return np.frombuffer(row, np.float32)


def fill_listed(column: Column, records: Sequence[dict[Any, Any]], out: np.ndarray) -> None:
    """As `column.fill`, from dicts that all spell its name. It needs no pandas."""
    cells = records if isinstance(column, Sparse) else [*map(itemgetter(column.name), records)]
    kinds = set(map(type, cells))
    if is_plain_number(column) and kinds <= _NUMBERS:
        column.write(np.fromiter(cells, float, len(cells)), out)
    elif isinstance(column, Category) and kinds == {str}:
        codes = dict(zip(set(cells), count(), strict=False))
        column.write(np.fromiter(map(codes.__getitem__, cells), int, len(cells)), codes, out)
    else:
        Column.fill(column, cells, out)


def _known_cells(column: Category | Flag, start: int) -> dict[type, dict[Any, tuple[int, float]]]:
    """By their type, since 1 and True are one key: the feature that each usual cell sets."""
    words = column.values if isinstance(column, Category) else [x for flag in FLAGS for x in flag]
    whole = [int(word) for word in words if word.isdecimal() and len(word) < 16]
    known: dict[type, dict[Any, tuple[int, float]]] = {str: {}, int: {}, bool: {}}
    for cell in (*words, *map(str.title, words), *whole, False, True):
        with contextlib.suppress(ValueError):
            ((at, value),) = column.entries(cell)
            known[type(cell)][cell] = start + at, float(value)
    return known
