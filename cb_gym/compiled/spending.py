"""What a run has spent, and what the best policy within its budget would have lost."""

import numpy as np

from ..core.block import Block
from ..core.optimum import BudgetOptimum


class Spending:
    """A `Scorer`'s part for arms that spend. Its curve has a point at each of `marks`."""

    def __init__(self, marks: np.ndarray, budget: float | None) -> None:
        self._marks = marks
        self._spent: np.ndarray | None = None
        self.optimum = None if budget is None else BudgetOptimum(budget)
        self._unbounded = 0.0  # The total loss of each round's best arm.
        self._sacrifices: list[float] = []
        self._arms: np.ndarray | None = None  # (3, K): sums of losses, spends and rounds allowed.

    def add(self, before: int, spends: np.ndarray) -> None:
        """The played arms' spends in the rounds after the first `before`."""
        points = self._marks.searchsorted(before + 1 + np.arange(len(spends)))
        sums = np.bincount(points, spends, len(self._marks))
        self._spent = sums if self._spent is None else self._spent + sums

    def compare(self, before: int, block: Block) -> None:
        """Every arm's outcomes in those rounds."""
        allowed = np.ones(block.losses.shape, np.bool_) if block.masks is None else block.masks
        sums = np.array(
            [x.sum(axis=0, where=allowed) for x in (block.losses, block.spend, allowed)]
        )
        self._arms = sums if self._arms is None else self._arms + sums
        start, self._compared = 0, before + len(block)
        while self.optimum is not None and block.expected is not None and start < len(block):
            stop = int(self._marks[len(self._sacrifices)]) - before
            part, masks = block[start:stop], allowed[start:stop]
            self.optimum.add(part.expected, part.mean_spend, masks)
            self._unbounded += part.expected.min(axis=1, where=masks, initial=np.inf).sum()
            if stop <= len(block):
                self._sacrifices.append(self.optimum.best()[0] - self._unbounded)
            start = stop

    def sacrifice(self, points: int) -> np.ndarray | float:
        """At each point, how much more than the best arms the best policy within budget loses."""
        if self.optimum is None:
            return 0.0
        if not self.optimum.rounds:
            return np.nan
        return np.array([*self._sacrifices, self.optimum.best()[0] - self._unbounded][:points])

    def totals(self, points: int) -> np.ndarray | None:
        return None if self._spent is None else self._spent.cumsum()[:points]

    def references(self) -> dict[str, list[float]]:
        """As on a `Curve`. An arm that some rounds forbid is no policy, and is left out."""
        found = {}
        if self._arms is not None:
            *sums, rounds = self._arms
            for arm in np.flatnonzero(rounds == self._compared):
                found[str(arm)] = [float(each[arm] / rounds[arm]) for each in sums]
        if self.optimum is not None and self.optimum.rounds:
            found["optimum"] = [each / self.optimum.rounds for each in self.optimum.best()]
        return found
