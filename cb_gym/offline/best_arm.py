"""What one would do without personalising: the same arm for everyone."""

import numpy as np

from ..core.errors import InputError
from ..data.logs.log import Log
from .budget import best_mix
from .frozen import among_allowed
from .targets import Target, target_of_arms

BEST_ARM = "best-arm"
_DRAWS = 200


def has_best_arm(log: Log) -> bool:
    return log.slots is None and not log.features.arms_change


def arm_means(log: Log, values: np.ndarray, rows: np.ndarray, unplayed: float) -> np.ndarray:
    """Each arm's self-normalised mean of a column, in some rows."""
    arms, weights = log.actions[rows], 1 / log.propensities[rows]
    totals = np.bincount(arms, weights, log.n_arms)
    sums = np.bincount(arms, weights * values[rows], log.n_arms)
    return np.divide(sums, totals, out=np.full(log.n_arms, unplayed), where=totals > 0)


def best_arm(log: Log, folds: np.ndarray, budget: float | None = None) -> Target:
    """In each fold, the arm that is best in the others; under a budget, the best mix of arms."""
    if not has_best_arm(log):
        raise InputError(
            f"{BEST_ARM!r} needs one action a row, among arms that stay the same. Give another "
            "policy, such as 'logging' or 'uniform'."
        )
    log, mixes, ranks = log.binned(), [], []
    for fold in range(folds.max() + 1):
        rewards = arm_means(log, log.rewards, folds != fold, -np.inf)
        spends = np.zeros(log.n_arms)
        if budget is not None and log.spend is not None:
            spends = arm_means(log, log.spend, folds != fold, 0.0)
        mixes.append(best_mix(rewards[None], spends[None], budget)[0])
        ranks.append(ranks_of(rewards, spends))
    mix, rank = np.array(mixes), np.array(ranks)
    names = " or ".join(log.arm_names[arm] for arm in np.flatnonzero(mix.any(axis=0)))
    is_mixed = mix.max(axis=1).min() < 1
    label = "the best mix of arms within the budget" if is_mixed else f"the best arm ({names})"
    if log.masks is None and not is_mixed:
        target = target_of_arms(mix.argmax(axis=1)[folds], log, label)
        return target._replace(instability=_instability(log) * (budget is None))

    def chances(rows: slice) -> np.ndarray:
        own = mix[folds[rows]]
        return own if log.masks is None else among_allowed(own, log.masks[rows], rank[folds[rows]])

    logged = np.empty(len(log))
    for rows in log.features.chunks(log.n_arms):
        logged[rows] = np.take_along_axis(chances(rows), log.actions[rows, None], 1)[:, 0]
    return Target(label, logged, chances, instability=_instability(log) * (budget is None))


def _instability(log: Log) -> float:
    """Half the chance that two new logs would differ in their best arm: folds share most rows.

    The folds themselves would not show it, for they all agree when one arm has been lucky.
    """
    every, weights = np.arange(len(log)), 1 / log.propensities
    means, totals = arm_means(log, log.rewards, every, -np.inf), np.bincount(log.actions, weights)
    misses = np.bincount(log.actions, (weights * (log.rewards - means[log.actions])) ** 2)
    noise = np.random.default_rng(0).standard_normal((_DRAWS, len(totals)))
    winners = (means[: len(totals)] + noise * np.sqrt(misses) / totals.clip(1e-300)).argmax(axis=1)
    return float(1 - ((np.bincount(winners) / _DRAWS) ** 2).sum()) / 2


def ranks_of(rewards: np.ndarray, spends: np.ndarray) -> np.ndarray:
    """The order in which arms stand in for one that is not allowed: cheapest, and then best."""
    return np.lexsort((-rewards, spends.round(12))).argsort()
