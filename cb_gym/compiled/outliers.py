"""Tells an outlier, such as a slip in the units, from a jackpot: only the jackpot comes again."""

import bisect
import math
from typing import Any

import numpy as np

from .keeper import Keeper

_MOST = 2  # On each side.
_FAR = 10.0  # In widths of the range of the other losses.


class Outliers:
    """The two greatest or least losses are outliers while they lie far from all the others.

    A low outlier is truncated at a level that grows as the root of the rounds, as the noise in a
    sum of losses does (Bubeck, Cesa-Bianchi and Lugosi 2013). So it cannot drown the other losses,
    yet its arm is tried often enough for a jackpot to come again. A high one is truncated closely:
    its arm then stays in play, which shows soon enough whether disasters recur.

    >>> outliers = Outliers()
    >>> for loss in (0, -1e5, 0, -1, 0):
    ...     outliers.add(loss)
    >>> outliers.inliers, outliers.present
    ((-1, 0), True)

    Attributes:
        usual: a loss in this range changes nothing here, and need not be added.
        inliers: the range of the losses that are no outliers.
    """

    def __init__(self) -> None:
        self._extremes: list[float] = []
        self.usual = self.inliers = math.inf, -math.inf
        self.present = False

    def add(self, loss: float) -> None:
        bisect.insort(self._extremes, loss)
        if len(self._extremes) > 2 * (_MOST + 1):
            del self._extremes[_MOST + 1]
        self._sort_out()

    def truncated(self, losses: Any, reach: float) -> Any:
        """Each at most `reach` widths below the inliers, and at most one above."""
        if not self.present:
            return losses
        low, high = self.inliers
        return np.clip(losses, low - reach * (high - low), high + min(reach, 1) * (high - low))

    @property
    def any_low(self) -> bool:
        return self.present and self._extremes[0] < self.inliers[0]

    def keep(self, keeper: Keeper) -> None:
        self._extremes = sorted(keeper.rows("extremes", np.array(self._extremes, float)).tolist())
        keeper.check(len(self._extremes) <= 2 * (_MOST + 1), "extremes is too long")
        if self._extremes:
            self._sort_out()

    def _sort_out(self) -> None:
        """From the middle outward, take in each nearest loss that is not far."""
        extremes = self._extremes
        depth = min(_MOST, (len(extremes) - 1) // 2)
        low, high = extremes[depth], extremes[-1 - depth]
        if len(extremes) == 2 * (_MOST + 1):
            self.usual = low, high
        for loss in sorted(extremes, key=lambda each: max(low - each, each - high)):
            if low == high or max(low - loss, loss - high) <= _FAR * (high - low):
                low, high = min(low, loss), max(high, loss)
        self.inliers = low, high
        self.present = self.inliers != (extremes[0], extremes[-1])


def reach_after(rounds: int) -> float:
    return math.sqrt(rounds) / 4
