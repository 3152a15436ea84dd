"""An env's own measures, from `info["metrics"]`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError

_MOST_METRICS = 64
# The summary's own columns.
_TAKEN = re.compile(
    r"env|agent|rounds?|seeds?|seconds|budget|overspent|suite|family|-.*|.*_(low|high)|"
    r"(test_|class_)?(loss|regret|reward|spend)|"
)


class Metrics:
    """Each is a mean over the rounds that report it, so one may come only with the last."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, given: Any) -> None:
        if not isinstance(given, Mapping):
            raise InputError(
                f'info["metrics"] must be a dict from names to numbers, not {given!r}.'
            )
        for name, value in given.items():
            sums = self._sums.get(name) or self._start(name)
            try:
                sums[0] += float(value)
            except (TypeError, ValueError):
                sums[0] = math.nan
            if not math.isfinite(sums[0]):
                raise InputError(f"The metric {name!r} must be a finite number, not {value!r}.")
            sums[1] += 1

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self._sums.items()}

    def _start(self, name: Any) -> list[float]:
        if not isinstance(name, str) or _TAKEN.fullmatch(name):
            raise InputError(f"A metric cannot be called {name!r}; the summary needs that name.")
        if len(self._sums) == _MOST_METRICS:
            raise InputError(f"An env may have {_MOST_METRICS} metrics, and {name!r} is one more.")
        return self._sums.setdefault(name, [0.0, 0])
