"""Keeping a budget, by putting a price on what the arms spend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MOST_DOUBLINGS = 60


class Prices(NamedTuple):
    """A policy plays at the `low` price with the chance `share`, and else at the `high` one."""

    low: float = 0.0
    high: float = 0.0
    share: float = 0.0


def prices_within(
    budget: float, spent_at: Callable[[float], float], guess: float, steps: int = 30
) -> Prices:
    """The two nearest prices on either side of the budget, mixed so as to spend just that."""
    low, high = 0.0, guess
    if (most := spent_at(low)) <= budget * (1 + 1e-12):
        return Prices()
    for _ in range(_MOST_DOUBLINGS):
        if (least := spent_at(high)) <= budget * (1 + 1e-12):
            break
        low, high, most = high, 2 * high, least
    else:  # These rows allow no less, though the whole log does.
        return Prices(high, high)
    for _ in range(steps):
        middle = (low + high) / 2
        if (spent := spent_at(middle)) <= budget * (1 + 1e-12):
            high, least = middle, spent
        else:
            low, most = middle, spent
    return Prices(low, high, max(0.0, budget - least) / (most - least))


def best_prices(rewards: np.ndarray, spends: np.ndarray, budget: float | None) -> Prices:
    """For groups of rows that each get an arm. Both tables are `(groups, K)`, and hold totals."""
    if budget is None:
        return Prices()

    def spent_at(price: float) -> float:
        return float(spends[np.arange(len(spends)), (rewards - price * spends).argmax(1)].sum())

    return prices_within(budget, spent_at, usual_price(rewards, spends))


def usual_price(rewards: np.ndarray, spends: np.ndarray) -> float:
    usable = rewards[:, np.isfinite(rewards).all(axis=0)]
    gain = float(np.ptp(usable, axis=1).sum()) if usable.size else 0.0
    return (gain or 1.0) / (float(np.ptp(spends, axis=1).sum()) or 1.0)


def best_mix(rewards: np.ndarray, spends: np.ndarray, budget: float | None) -> np.ndarray:
    """`(groups, K)`: the chances that earn most within the budget. It solves the linear program."""
    low, high, share = best_prices(rewards, spends, budget)
    chances, groups = np.zeros(rewards.shape), np.arange(len(rewards))
    generous, thrifty = ((rewards - price * spends).argmax(axis=1) for price in (low, high))
    chances[groups, thrifty] = np.where(generous == thrifty, 1, 1 - share)
    chances[groups, generous] += np.where(generous == thrifty, 0, share)
    return chances
