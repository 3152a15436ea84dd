"""Turns played rounds into loss and regret. Totals are exact; curves are thinned."""

from typing import Any

import numpy as np

from ..core.actions.arms import Arms
from ..core.actions.space import ActionSpace
from ..core.block import Block
from ..core.comparators import Comparators
from ..core.record import Curve
from .native import simd
from .native.jit import kernel
from .spending import Spending

CURVE_POINTS = 100


class Scorer:
    """Scores one run. Its curve has evenly spaced points up to `horizon`, and the last round."""

    def __init__(
        self,
        kind: ActionSpace,
        horizon: int = 0,
        against: Comparators | None = None,
        budget: float | None = None,
    ) -> None:
        n_arms, self._kind, self._is_tabled = kind.count, kind, isinstance(kind, Arms)
        count = min(horizon, CURVE_POINTS)
        marks = [(point + 1) * horizon // count for point in range(count)]
        self._marks = np.array([*marks, np.iinfo(np.int64).max])
        self._totals = np.zeros((count + 1, 2))
        self._least = np.full(count + 1, np.nan)
        self._plays = np.zeros((count + 1, n_arms), np.int64)
        self._sums = np.zeros((2, 2))
        against = against if budget is None else None  # Its policies know no budget.
        self._ledger = against.ledger(n_arms) if against is not None and self._is_tabled else None
        self._knows_regret = True
        self.spending = Spending(self._marks, budget)
        self._point = 0
        self.rounds = 0

    def add(self, block: Block, actions: np.ndarray) -> None:
        """Score rounds in which every action's loss is known."""
        if not self._is_tabled:
            losses = self._kind.losses_of(block, actions).losses
            return self.add_played(losses, actions, self._kind.regrets(block, actions))
        self._knows_regret &= block.expected is not None
        if block.spend is not None:
            self.spending.add(self.rounds, block.spend[np.arange(len(block)), actions])
            self.spending.compare(self.rounds, block)
        if self._ledger is not None:
            start = 0
            for point in range(self._point, len(self._marks)):
                stop = int(self._marks[point]) - self.rounds
                if start < len(block):
                    self._ledger.add(block.contexts[start:stop], block.losses[start:stop])
                if stop > len(block):
                    break
                self._least[point], start = self._ledger.least(), stop
        expected = block.losses if block.expected is None else block.expected
        return self._add(block.losses, expected, actions)

    def add_played(
        self, losses: np.ndarray, actions: np.ndarray, regrets: np.ndarray | None = None
    ) -> None:
        """Score rounds of which only the played action's loss is known, and perhaps its regret."""
        self._knows_regret, self._ledger = self._knows_regret and regrets is not None, None
        points = self._marks.searchsorted(self.rounds + 1 + np.arange(len(losses)))
        np.add.at(self._plays, (points[:, None], self._kind.arms_in(actions)), 1)
        # To the kernel, the action is the first of two arms, and the second has no regret.
        tables = np.zeros((2, len(losses), 2))
        tables[0, :, 0], tables[1, :, 0] = losses, 0.0 if regrets is None else regrets
        uncounted = np.zeros((len(self._marks), 1), np.int64)
        self._add(tables[0], tables[1], np.zeros(len(losses), np.int64), uncounted)

    def curve(self) -> Curve:
        between_marks = self._point == 0 or self._marks[self._point - 1] < self.rounds
        points = self._point + between_marks
        totals, least = self._totals[:points].copy(), self._least[:points].copy()
        if between_marks:
            totals[-1] = self._sums.sum(axis=1)
            least[-1] = np.nan if self._ledger is None else self._ledger.least()
        loss, regret = totals.T
        regret = regret - self.spending.sacrifice(points)
        return Curve(
            rounds=np.minimum(self._marks[:points], self.rounds),
            loss=loss,
            regret=regret if self._knows_regret else np.full(points, np.nan),
            class_regret=loss - least,
            plays=self._plays[:points].copy(),
            spend=self.spending.totals(points),
            references=self.spending.references(),
        )

    def _add(
        self, losses: np.ndarray, expected: np.ndarray, actions: np.ndarray, plays: Any = None
    ) -> None:
        self._point = _score(
            losses, expected, actions, self.rounds, self._point,
            self._marks, self._sums, self._totals, self._plays if plays is None else plays,
        )  # fmt: skip
        self.rounds += len(actions)


@kernel(exact=True, inline=True)
def _two_sum(total: float, lost: float, value: float) -> tuple[float, float]:
    """Add `value`, and keep in `lost` what rounding took (Knuth's TwoSum)."""
    result = total + value
    taken = result - total
    return result, lost + ((total - (result - taken)) + (value - taken))


@kernel(exact=True, inline=True)
def _least(values: np.ndarray) -> float:
    if len(values) < simd.WIDTH:
        least = values[0]
        for index in range(1, len(values)):
            least = values[index] if values[index] < least else least
        return least
    lowest = simd.load(values, len(values) - simd.WIDTH)
    for start in range(0, len(values) - simd.WIDTH, simd.WIDTH):
        lowest = simd.minimum(lowest, simd.load(values, start))
    return simd.least(lowest)


@kernel(exact=True)
def _score(
    losses: np.ndarray,
    expected: np.ndarray,
    actions: np.ndarray,
    before: int,
    point: int,
    marks: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    plays: np.ndarray,
) -> int:
    loss, loss_lost, regret, regret_lost = sums[0, 0], sums[0, 1], sums[1, 0], sums[1, 1]
    for t in range(len(actions)):
        action = np.uint64(actions[t])
        best = _least(expected[t])
        loss, loss_lost = _two_sum(loss, loss_lost, losses[t, action])
        regret, regret_lost = _two_sum(regret, regret_lost, expected[t, action] - best)
        plays[point, action] += 1
        if before + t + 1 == marks[point]:
            totals[point, 0], totals[point, 1] = loss + loss_lost, regret + regret_lost
            point += 1
    sums[0, 0], sums[0, 1], sums[1, 0], sums[1, 1] = loss, loss_lost, regret, regret_lost
    return point
