"""A simulator's mean outcomes: cross-fitted predictions, kept as far as held-out rows bear out.

A mean is the sum of the arm's level, an effect of the context that all arms share, and an
interaction of the two. Each model gives one table of each of the last two, and a regression of the
outcomes on those, in rows that the model never saw, says how much of each is real.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..data.logs.log import Log
from ..data.logs.outcome_model import OutcomeModel

_CHANCE = 4.0  # The Wald statistic of two standard errors, up to which nothing is kept.


class Estimated(NamedTuple):
    """Numbers, shrunk to the share `kept`. A draw adds `spread` times standard normal noise."""

    values: np.ndarray
    spread: np.ndarray
    kept: float

    def drawn(self, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(len(self.values))
        return self.values + (self.spread @ noise if self.spread.ndim > 1 else self.spread * noise)


class Means:
    """
    Attributes:
        levels: each arm's mean, less the `overall` one.
        shared, interactions: the weights of the models' tables.
        explained: the share of the held-out outcomes' variance that the means explain.
    """

    def __init__(self, log: Log, models: list[Any], seed: int) -> None:
        every, count, changing = np.arange(len(log)), len(models), log.features.arms_change
        allowed = np.ones((len(log), log.n_arms), np.bool_) if log.masks is None else log.masks
        parts = [_parts(OutcomeModel(log, each, seed), allowed, changing) for each in models]
        self._shared, self._interactions = (np.stack(each, -1) for each in zip(*parts, strict=True))
        arms = np.zeros(len(log), np.int64) if changing else log.actions
        weights = 1 / (log.propensities * allowed.sum(axis=1))  # So it fits every arm alike.
        totals = np.bincount(arms, weights, log.n_arms).clip(1e-300)

        def arm_means(values: np.ndarray) -> np.ndarray:
            return np.bincount(arms, weights * values, log.n_arms) / totals

        terms = np.column_stack([self._shared, self._interactions[every, log.actions]])
        x = np.column_stack([each - arm_means(each)[arms] for each in terms.T.astype(float)])
        y, clusters = log.outcomes - arm_means(log.outcomes)[arms], log.clusters()
        slopes, covariance = _regression(x, y, weights, clusters)
        self.shared, self.interactions = (
            _shrunk(slopes[at], covariance[at, at]) for at in (slice(count), slice(count, None))
        )
        rest = log.outcomes - terms @ np.append(self.shared.values, self.interactions.values)
        levels = arm_means(rest)
        errors = _errors(rest - levels[arms], arms, weights, totals, clusters)
        played = np.bincount(arms, minlength=log.n_arms) > 0
        self.overall, self.levels = _shrunk_levels(levels, errors, played)
        misses, spread = rest - self.overall - self.levels.values[arms], log.outcomes.var()
        self.explained = max(0.0, float(1 - (misses**2).mean() / spread)) if spread else 0.0

    def estimated(self) -> list[np.ndarray]:
        return [each.values for each in (self.levels, self.shared, self.interactions)]

    def drawn(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [each.drawn(rng) for each in (self.levels, self.shared, self.interactions)]

    def table(self, rows: Any, numbers: list[np.ndarray]) -> np.ndarray:
        """`(rows, K)`, by `estimated` or `drawn` numbers."""
        levels, shared, own = numbers
        common = self.overall + self._shared[rows] @ shared
        return common[:, None] + levels + self._interactions[rows] @ own


def _parts(model: OutcomeModel, allowed: np.ndarray, changing: bool) -> tuple[Any, Any]:
    """Each is centred in each fold, so that none holds what the other folds say of the arms."""
    table = model.table()
    for fold in np.unique(model.folds):
        own, known = table[model.folds == fold], allowed[model.folds == fold]
        axis = None if changing else 0
        table[model.folds == fold] -= (own * known).sum(axis) / known.sum(axis).clip(1)
    shared = (table * allowed).sum(axis=1) / allowed.sum(axis=1)
    return shared, ((table - shared[:, None]) * allowed).astype(np.float32)


def _by_unit(values: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    return values if clusters is None else np.bincount(clusters, values)


def _regression(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, clusters: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares with no negative slope, and the sandwich covariance."""
    x = x * (x.std(axis=0) > 1e-6 * y.std())  # What is only rounding would get a huge slope.
    roots = np.sqrt(weights) / (y.std() or 1)
    slopes = nnls(x * roots[:, None], y * roots)[0]
    x = x * (slopes > 0)
    moments = x * (weights * (y - x @ slopes))[:, None]
    moments = np.column_stack([_by_unit(each, clusters) for each in moments.T])
    inverse = np.linalg.pinv((x.T * weights) @ x, hermitian=True)
    return slopes, inverse @ moments.T @ moments @ inverse


def _shrunk(slopes: np.ndarray, covariance: np.ndarray) -> Estimated:
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(1e-12)
    wald = float(((slopes @ axes) ** 2 / variances).sum())
    kept = 1 - _CHANCE / wald if wald > _CHANCE else 0.0
    return Estimated(kept * slopes, axes * np.sqrt(kept * variances), kept)


def _errors(
    misses: np.ndarray, arms: np.ndarray, weights: np.ndarray, totals: np.ndarray, clusters: Any
) -> np.ndarray:
    """The variance of each arm's mean. One with no click so far is as noisy as the others."""
    pairs = np.arange(len(arms)) if clusters is None else clusters * len(totals) + arms
    _, first, pairs = np.unique(pairs, return_index=True, return_inverse=True)
    squares = np.bincount(pairs, weights * misses) ** 2
    sizes = np.bincount(arms[first], np.bincount(pairs, weights) ** 2, len(totals))
    own = np.bincount(arms[first], squares, len(totals))
    return np.maximum(own, sizes * squares.sum() / sizes.sum()) / totals / totals


def _shrunk_levels(
    levels: np.ndarray, errors: np.ndarray, played: np.ndarray
) -> tuple[float, Estimated]:
    """Empirical Bayes, with DerSimonian and Laird's estimate of the variance between arms."""
    own, errors = levels[played], errors[played].clip(1e-18 * (np.ptp(levels[played]) ** 2 or 1))
    precisions = 1 / errors
    excess = precisions @ (own - np.average(own, weights=precisions)) ** 2 - (len(own) - 1)
    between = 0.0
    if len(own) > 1 and excess > 0:
        between = excess / (precisions.sum() - precisions @ precisions / precisions.sum())
    overall = float(np.average(own, weights=1 / (between + errors)))
    kept, (values, spread) = between / (between + errors), np.zeros((2, len(levels)))
    values[played], spread[played] = kept * (own - overall), np.sqrt(kept * errors)
    return overall, Estimated(values, spread, float(kept.mean()))
