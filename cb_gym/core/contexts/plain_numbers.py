"""The quick way to the fields of a few records that each hold one ordinary number."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from .context import UNBOUNDED

NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64})


class PlainNumbers:
    """A feature is (number − centre) / span / deviation, as a fitted `Number` has it."""

    def __init__(self, names: Sequence[str], terms: Sequence[Any] = ()) -> None:
        """`terms` has for each name: whether it is rounded, centre, span, deviation and limits."""
        self.names, self._terms = dict.fromkeys(names), np.array(terms, float).T.copy()
        self._cells = itemgetter(*names) if len(names) > 1 else None

    def read(self, records: Sequence[dict[str, Any]]) -> np.ndarray | None:
        """`(records, names)`, or None if any cell needs a closer look."""
        if self._cells is None:
            return None
        try:
            cells = [*chain.from_iterable(map(self._cells, records))]
            if not NUMBER_TYPES.issuperset(map(type, cells)):
                return None
            numbers = np.fromiter(cells, float, len(cells)).reshape(-1, len(self.names))
        except (KeyError, OverflowError):
            return None
        if not np.abs(numbers).max(initial=0) <= UNBOUNDED:
            return None
        if not len(self._terms):
            return numbers
        rounded, centres, spans, deviations, least, most = self._terms
        within = np.minimum(np.maximum(numbers, least), most)
        within = np.where((within == numbers) * rounded, within.astype(np.float32), within)
        return (within - centres) / spans / deviations
