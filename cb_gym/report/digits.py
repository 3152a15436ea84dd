"""Numbers for people: as many digits as their uncertainty earns."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..core.wording import counted

MISSING = "–"


class Rounded(NamedTuple):
    """A value, and its interval or nothing."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()


class Digits:
    """One format for a column of (mean, low, high)."""

    def __init__(self, column: Iterable[tuple[float, float, float]]) -> None:
        known = [row for row in column if math.isfinite(row[0])]
        size = max((abs(row[0]) for row in known), default=0)
        halves = sorted((high - low) / 2 for _, low, high in known if high - low > 1e-9 * size)
        magnitude = math.floor(math.log10(size)) if size else 0
        wanted = 1 - math.floor(math.log10(halves[len(halves) // 2])) if halves else 3 - magnitude
        self._decimals = max(0, min(max(wanted, 2 - magnitude), 4 - magnitude))

    def number(self, value: float) -> str:
        return MISSING if math.isnan(value) else f"{value:z,.{self._decimals}f}".replace("-", "−")

    def shown(self, mean: float, low: float, high: float) -> Rounded:
        interval = "" if math.isnan(low) else f"[{self.number(low)}, {self.number(high)}]"
        return Rounded(self.number(mean), interval)


def shown_column(column: Iterable[tuple[float, float, float]]) -> list[Rounded]:
    rows = list(column)
    digits = Digits(rows)
    return [digits.shown(*row) for row in rows]


def significant(value: float) -> str:
    """Three digits, or the whole number."""
    if math.isnan(value):
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def p_text(p: float) -> str:
    if math.isnan(p):
        return MISSING
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def spanned(counts: Iterable[int], noun: str) -> str:
    least, *_, most = sorted([*counts] * 2)
    return counted(most, noun) if least == most else f"{least:,} to {counted(most, noun)}"
