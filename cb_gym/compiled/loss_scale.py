"""The one way from losses in the user's units to the [0, 1] on which agents learn."""

import math
from typing import Any

import numpy as np

from ..core.spec import Spec
from .keeper import Keeper
from .outliers import Outliers

# A range that must grow takes this share more, so that it seldom has to again.
_ROOM = 0.2
# A settled range gives way once the sizes of the losses outside it average this, over all losses.
_MOST_STRAYS = 0.02
_FARTHEST_STRAY = 1e4
_SLIVER = 0.1  # Of a declared range.


class LossScale:
    """Maps the range of the losses seen onto [0, 1], whatever their units and declared range.

    Losses of two values become exactly 0 and 1. While all are alike they count as 1, so that the
    other arms are tried, unless they are the least that the problem allows.

    >>> scale = LossScale(Spec(2, (0,), loss_range=(-1000, 1000)))
    >>> scale.widen(0.0), scale.widen(-8.0), scale.widen(-2.0), scale.scaled(-2.0)
    (True, True, False, 0.75)

    Attributes:
        low, high: the losses that need no widening lie between these.
        origin, width: a scaled loss is (loss − origin)/width.
        outliers: the losses that it does not make room for. None if all count as they are.
    """

    outliers: Outliers | None = None
    _prefers_declared = False

    def __init__(self, spec: Spec) -> None:
        self._declared, self._bounds = spec.loss_range, spec.loss_bounds
        self.low, self.high, self._strays = math.inf, -math.inf, 0.0
        self.origin, self.width, self.outliers = 0.0, 1.0, Outliers()
        if spec.has_bounded_losses:
            self.origin, self.width = self._declared[0], self._declared[1] - self._declared[0]

    @property
    def fixed(self) -> bool:
        return self.low == -math.inf

    @property
    def usual(self) -> tuple[float, float]:
        """A loss in this range changes nothing here."""
        low, high = self.outliers.usual if self.outliers else (self.low, self.high)
        return max(low, self.low), min(high, self.high)

    @property
    def in_doubt(self) -> bool:
        """Whether an outlier may yet prove a jackpot, or nearly all losses have been alike."""
        return bool(self.outliers and (self.outliers.present or self.usual[0] >= self.usual[1]))

    def fix(self, origin: float, width: float) -> None:
        """Keep to these units, whatever losses come."""
        self.low, self.high, self.origin, self.width = -math.inf, math.inf, origin, width
        self.outliers = None

    def trust(self) -> None:
        """Keep to the declared range, which must be finite."""
        self.fix(self._declared[0], self._declared[1] - self._declared[0])

    def trust_unless_loose(self) -> None:
        """Keep to the declared range, except while the losses differ within a sliver of it."""
        self.low, self.high, self.outliers = math.inf, -math.inf, Outliers()
        self._prefers_declared = True

    def widen(self, loss: float) -> bool:
        """Make room for `loss`. True if that changed what scaled losses mean."""
        if self.low <= loss <= self.high:
            return False
        low, high = min(self.low, loss), max(self.high, loss)
        room = _ROOM * (high - low) if self.low < self.high else 0.0
        self.low, self.high = low - room * (loss == low), high + room * (loss == high)
        before, self._strays = (self.origin, self.width), 0.0
        if self._prefers_declared and high - low >= _SLIVER * np.ptp(self._declared):
            self.trust()
        elif low < high:
            self.origin, self.width = self.low, self.high - self.low
        elif not self._prefers_declared:
            self.width = max(1.0, abs(loss))
            self.origin = loss if loss == self._bounds[0] else loss - self.width
        return (self.origin, self.width) != before

    def admit(self, loss: float) -> bool:
        """`widen`, unless `loss` is an outlier. True if earlier losses now count otherwise."""
        if (outliers := self.outliers) is None:
            return self.widen(loss)
        inliers, had_any = outliers.inliers, outliers.present
        outliers.add(loss)
        if not (had_any or outliers.present):
            return self.widen(loss)
        if outliers.inliers != inliers and not self.fixed:
            self.low, self.high = math.inf, -math.inf
            for end in outliers.inliers:
                self.widen(end)
        return outliers.inliers != inliers

    def tolerate(self, loss: float, count: int) -> None:
        """Let a rare loss, after `count` others, fall outside [0, 1]. Widen if such are common."""
        if self.outliers:
            self.outliers.add(loss)
        if self.low <= loss <= self.high:
            return
        size, most = 0.5 + abs(self.scaled(loss) - 0.5), _MOST_STRAYS * count
        self._strays += min(size, 0.4 * most)  # Two freaks alone do not move it.
        common = self._strays > most or size > _FARTHEST_STRAY or self.low >= self.high
        if common and self.truncated(loss, 0) == loss:
            self.widen(loss)

    def truncated(self, losses: Any, reach: float) -> Any:
        """Outliers are drawn in to at most `reach` widths from the other losses."""
        return self.outliers.truncated(losses, reach) if self.outliers else losses

    def scaled(self, loss: float) -> float:
        return (loss - self.origin) / self.width

    def unscaled(self, scaled: Any) -> np.ndarray:
        """Estimates of scaled losses, in the problem's own units and within its range."""
        return np.clip(self.origin + self.width * np.asarray(scaled, float), *self._bounds)

    def keep_in(self, keeper: Keeper) -> None:
        """For an agent's `keep`. One that was saved with no scale learned in the declared range."""
        if keeper.loading and "scale" not in keeper.values:
            self.trust()
        else:
            keeper.part("scale", self)

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(_add_outliers)
        if self.outliers and not (keeper.loading and "outliers" not in keeper.values):
            keeper.part("outliers", self.outliers)
        else:
            self.outliers = None
        numbers = np.array([self.low, self.high, self.origin, self.width, self._strays])
        keeper.array("numbers", numbers)
        keeper.check(np.isfinite(numbers[2:]).all() and numbers[3] > 0, "numbers are no scale")
        self.low, self.high, self.origin, self.width, self._strays = numbers.tolist()


def _add_outliers(values: dict[str, Any]) -> None:
    """Version 1 had made room for every loss, so both ends of its range stand confirmed."""
    low, high = ends = values["numbers"][:2]
    if low > -math.inf:
        values["outliers"] = {"version": 1, "extremes": np.repeat(ends, 3 * (low <= high))}
