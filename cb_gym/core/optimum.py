"""The best policy that keeps to a budget: a linear programme, solved as the rounds stream by.

It minimises Σₜ Σₐ pₜ(a)·lossₜ(a) subject to Σₜ Σₐ pₜ(a)·spendₜ(a) ≤ budget·T. With one constraint
that is a fractional knapsack. Each round starts on its cheapest arm, each step along its lower
convex hull is an item, and items are bought in order of the loss that they save per unit of spend.
"""

import numpy as np

# Items whose rates share their first 12 bits are pooled, so memory does not grow with the rounds.
# Only the one pool that is bought in part is then valued inexactly, by less than 1/4096 of it.
_DROPPED_BITS = 52 - 12
OVERSPENT = 1.05
"""Past this share of its budget, an agent has not kept to it."""


class BudgetOptimum:
    """Give it every arm's expected loss and spend, block by block.

    Attributes:
        least_spend: the total of the cheapest policy.
    """

    def __init__(self, budget: float) -> None:
        self.budget, self.rounds = budget, 0
        self._loss = self.least_spend = 0.0
        self._rates, self._items = np.zeros(0, np.int64), np.zeros((2, 0))

    def add(self, losses: np.ndarray, spends: np.ndarray, masks: np.ndarray | None) -> None:
        if masks is not None:
            losses, spends = np.where(masks, losses, np.inf), np.where(masks, spends, np.inf)
        spend = spends.min(axis=1, keepdims=True)
        loss = np.where(spends == spend, losses, np.inf).min(axis=1, keepdims=True)
        self.rounds += len(losses)
        self._loss, self.least_spend = self._loss + loss.sum(), self.least_spend + spend.sum()
        rates, items = [self._rates], [self._items]
        while len(losses):
            more, saved = spends - spend, loss - losses
            rate = np.divide(saved, more, out=np.zeros(more.shape), where=(more > 0) & (saved > 0))
            rows = np.flatnonzero(rate.any(axis=1))
            step = rows, rate[rows].argmax(axis=1)
            rates.append(-(rate[step].view(np.int64) >> _DROPPED_BITS))
            items.append(np.array([more[step], saved[step]]))
            loss, spend = losses[step][:, None], spends[step][:, None]
            losses, spends = losses[rows], spends[rows]
        self._rates, pools = np.unique(np.concatenate(rates), return_inverse=True)
        self._items = np.array([np.bincount(pools, each) for each in np.hstack(items)])

    def best(self) -> tuple[float, float]:
        """Its total loss and spend so far. If no policy is within the budget, the cheapest's."""
        spent, saved = np.pad(self._items, ((0, 0), (1, 0))).cumsum(axis=1)
        spare = np.clip(self.budget * self.rounds - self.least_spend, 0, spent[-1])
        return float(self._loss - np.interp(spare, spent, saved)), float(self.least_spend + spare)


def below_cheapest(budget: float, least: float) -> str:
    return (
        f"No policy can keep to budget={budget:g}: the cheapest allowed arm spends {least:.3g} a "
        "round on average. A budget is a mean a round; raise it."
    )
