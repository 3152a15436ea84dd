"""`auto`'s model of sparse contexts: four probit regressions, from bold to blind, stacked online.

Each has a diagonal belief about weights that all arms share and weights for each arm. They differ
in how much they expect the context to matter. The boldest also acts as a classifier would: one
arm's hit counts a little against the others. A fifth probit regression, of their scores, learns
how far to trust each. Losses are scaled to [0, 1], and a hit is 1 − loss. If hits become half
as likely as it expects, it starts again.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cb_gym import SparseRows
from cb_gym.compiled import FeatureTable, Keeper, enter, implements, kernel, look_up, simd

from ..models import fit, predict, predict_mean_std
from ..models.diagonal import LEAST_KEPT, diagonal_update
from ..models.pooled import latest_error
from ..models.probit import normal_cdf, probit_observation
from .cusum import THRESHOLD, with_outcome

# The prior variance of each member's score, in a context of the usual length.
_PRIORS = (20.0, 3.0, 0.2, 0.0)
_MEMBERS, _READERS = 4, 3  # The last reads no features.
_SHARED_PRIOR = 0.1  # As a share of the arms' own.
_ARM_PRIOR = 0.2  # Of an arm's intercept.
_SPILL = 0.5  # For the boldest, a sure hit is this share of a miss for each other arm.
_DOUBT_OF_TRUST, _DRIFT_OF_TRUST = 0.01, 1e-6
# While the context seems to matter, any chance of a hit is worth trying by an arm with few hits.
_PROMISE, _PROMISE_POWER, _WORTH_OF_A_MISS = 2.1, 0.3, 0.2
_LARGEST = 1e3  # In usual lengths.
_PLAYS, _HITS = range(2)
_ROUNDS, _LENGTH, _ERROR = range(3)


class SparseStack(NamedTuple):
    # A feature's row has, for each member, whole lanes of means and then of variances. In those,
    # the arms' weights come first, and then the shared one.
    table: FeatureTable
    intercepts: np.ndarray  # One such row.
    trust: np.ndarray  # The weight of each member's score, and a bias.
    doubt: np.ndarray  # Their covariance.
    tallies: np.ndarray  # Each arm's plays and hits.
    running: np.ndarray  # The rounds, the contexts' mean squared length, and the squared error.
    sums: np.ndarray  # Scratch, as are the next four: a context's scores, laid out as a row.
    steps: np.ndarray
    scores: np.ndarray
    gains: np.ndarray
    stds: np.ndarray
    ignored: np.ndarray  # The features that another model reads, in rising order.
    error: np.ndarray  # Scratch: that of the latest loss.
    cusum: np.ndarray

    def keep(self, keeper: Keeper) -> "SparseStack":
        if not keeper.loading or "cusum" in keeper.values:  # Earlier files lack it.
            keeper.array("cusum", self.cusum)
        return keeper.fields(self, "table", "intercepts", "trust", "doubt", "tallies", "running")


def start_sparse_stack(n_arms: int, ignored: ArrayLike = ()) -> SparseStack:
    blank, intercepts = np.zeros((2, _MEMBERS, 2, simd.padded(n_arms + 1)), np.float32)
    priors = np.array(_PRIORS)
    blank[:, 1], blank[:, 1, n_arms] = priors[:, None], _SHARED_PRIOR * priors
    intercepts[:, 1], intercepts[:, 1, n_arms] = _ARM_PRIOR, 1
    intercepts[:, 0, n_arms] = NormalDist().inv_cdf(1 / n_arms) * np.sqrt(1 + priors)
    return SparseStack(
        table=FeatureTable.start(blank[:_READERS]),
        intercepts=intercepts.ravel(),
        trust=np.eye(_MEMBERS + 1)[0],
        doubt=_DOUBT_OF_TRUST * np.eye(_MEMBERS + 1),
        tallies=np.zeros((2, n_arms)),
        running=np.array([0, 1, 0.25]),
        sums=np.zeros(blank.size, np.float32),
        steps=np.zeros(blank.size, np.float32),
        scores=np.ones(_MEMBERS + 1),
        gains=np.zeros(_MEMBERS + 1),
        stds=np.zeros(n_arms),
        ignored=np.array(ignored, np.int64),
        error=np.zeros(1),
        cusum=np.zeros(1),
    )


@implements(predict, SparseStack)
def _predict(model: SparseStack, x: Any, losses: np.ndarray) -> None:
    predict_mean_std(model, x, losses, model.stds)


@implements(predict_mean_std, SparseStack)
def _predict_mean_std(
    model: SparseStack, x: SparseRows, means: np.ndarray, stds: np.ndarray
) -> None:
    """A diagonal belief stays wide for ever, so the stds come from each arm's experience."""
    _sum_up(model, _without_ignored(model, look_up(model.table, x)))
    promise = _PROMISE * min(max(model.trust[0] + model.trust[1], 0.0), 1.0)
    least = model.running[_ERROR] * math.log(2 + model.running[_ROUNDS]) / 4
    for arm in range(len(means)):
        chance = normal_cdf(_stacked(model, arm))
        plays, hits = model.tallies[_PLAYS, arm], model.tallies[_HITS, arm]
        novelty = 1 / math.sqrt(1 + hits + _WORTH_OF_A_MISS * (plays - hits))
        means[arm] = 1 - chance
        stds[arm] = max(promise * chance**_PROMISE_POWER * novelty, math.sqrt(least / (1 + plays)))


@implements(fit, SparseStack)
def _fit(model: SparseStack, x: SparseRows, action: int, loss: float, weight: float) -> None:
    table, running, hit = model.table, model.running, 1 - min(max(loss, 0.0), 1.0)
    count, length = _without_ignored(model, enter(table, x)), 0.0
    for term in range(count):
        length += np.float64(table.values[term]) ** 2
    running[_ROUNDS] += 1
    running[_LENGTH] += (length - running[_LENGTH]) / running[_ROUNDS]
    model.tallies[_PLAYS, action] += 1
    model.tallies[_HITS, action] += hit
    _sum_up(model, count)
    score = _stacked(model, action)
    model.error[0] = hit - normal_cdf(score)
    error = model.error[0] ** 2
    running[_ERROR] += (error - running[_ERROR]) * 3 / (running[_ROUNDS] + 6)
    _restack(model, score, hit)
    _find_steps(model, action, hit)
    _step(model, model.intercepts, np.float32(1))
    for term in range(count):
        _step(model, table.rows[table.places[term]], table.values[term])
    model.cusum[0] = with_outcome(model.cusum[0], 1 - normal_cdf(score), hit)
    if model.cusum[0] > THRESHOLD:
        _forget(model)


@kernel
def _forget(model: SparseStack) -> None:
    """All but the intercept that the arms share."""
    rows, lanes, n_arms = model.table.rows, len(model.sums) // (2 * _MEMBERS), len(model.stds)
    for place in range(1, model.table.size[0]):
        for at in range(rows.shape[1]):
            rows[place, at] = rows[0, at]
    for arm in range(n_arms):
        model.tallies[_PLAYS, arm] = model.tallies[_HITS, arm] = 0
        for first in range(arm, len(model.intercepts), 2 * lanes):
            model.intercepts[first], model.intercepts[first + lanes] = 0, _ARM_PRIOR
    for i in range(len(model.trust)):
        model.trust[i] = i == 0
        for j in range(len(model.trust)):
            model.doubt[i, j] = _DOUBT_OF_TRUST * (i == j)
    model.cusum[0] = 0


@implements(latest_error, SparseStack)
def _latest_error(model: SparseStack) -> float:
    return model.error[0]


@kernel
def blind_chance(model: SparseStack, arm: int) -> float:
    """Of a hit, by the member that reads no features. Call it after a prediction."""
    mean, variance = _belief(model, _READERS, arm)
    return normal_cdf(mean / math.sqrt(1 + variance))


@kernel
def _without_ignored(model: SparseStack, count: int) -> int:
    """Take them off the table's list, and count the rest."""
    table, ignored, kept, at = model.table, model.ignored, 0, 0
    if not len(ignored):
        return count
    for term in range(count):
        place = table.places[term]
        while at < len(ignored) and ignored[at] < table.features[place]:
            at += 1
        if place == 0 or at == len(ignored) or ignored[at] != table.features[place]:
            table.places[kept], table.values[kept], kept = place, table.values[term], kept + 1
    return kept


@kernel
def _sum_up(model: SparseStack, count: int) -> None:
    """Scale the listed features by the usual length, and put their scores in `sums`."""
    table, sums, lanes = model.table, model.sums, len(model.sums) // (2 * _MEMBERS)
    for at in range(len(sums)):
        sums[at] = model.intercepts[at]
    length = math.sqrt(model.running[_LENGTH]) or 1.0
    for term in range(count):
        value = np.float32(min(max(table.values[term] / length, -_LARGEST), _LARGEST))
        row, table.values[term] = table.rows[table.places[term]], value
        for member in range(_READERS):
            for at in range(2 * member * lanes, (2 * member + 1) * lanes, simd.WIDTH):
                simd.store(sums, at, simd.load(sums, at) + value * simd.load(row, at))
                variances = simd.load(sums, at + lanes) + value * value * simd.load(row, at + lanes)
                simd.store(sums, at + lanes, variances)


@kernel(inline=True)
def _belief(model: SparseStack, member: int, arm: int) -> tuple[float, float]:
    sums, lanes, shared = model.sums, len(model.sums) // (2 * _MEMBERS), len(model.stds)
    means, variances = sums[2 * member * lanes :], sums[(2 * member + 1) * lanes :]
    return np.float64(means[arm] + means[shared]), np.float64(variances[arm] + variances[shared])


@kernel
def _stacked(model: SparseStack, arm: int) -> float:
    """The probit of an arm's hit. The members' own are left in `scores`."""
    total = model.trust[_MEMBERS]
    for member in range(_MEMBERS):
        mean, variance = _belief(model, member, arm)
        model.scores[member] = mean / math.sqrt(1 + variance)
        total += model.trust[member] * model.scores[member]
    return total


@kernel(inline=True)
def _restack(model: SparseStack, score: float, hit: float) -> None:
    """One step of a Kalman filter. It drifts, since the members get better as they learn."""
    doubt, gains, variance = model.doubt, model.gains, 0.0
    for i in range(len(gains)):
        doubt[i, i] += _DRIFT_OF_TRUST
        gains[i] = 0
        for j in range(len(gains)):
            gains[i] += doubt[i, j] * model.scores[j]
        variance += gains[i] * model.scores[i]
    slope, curvature = _gradients(score, variance, hit)
    for i in range(len(gains)):
        model.trust[i] += gains[i] * slope
        for j in range(len(gains)):
            doubt[i, j] -= gains[i] * gains[j] * curvature


@kernel(inline=True)
def _find_steps(model: SparseStack, played: int, hit: float) -> None:
    steps, lanes, shared = model.steps, len(model.steps) // (2 * _MEMBERS), len(model.stds)
    spill = _SPILL * max(2 * hit - 1, 0.0)
    for at in range(len(steps)):
        steps[at] = 0
    for arm in range(shared if spill else 0):
        mean, variance = _belief(model, 0, arm)
        slope, curvature = _gradients(mean, variance, 0.0)
        steps[arm], steps[lanes + arm] = spill * slope, spill * curvature
    for member in range(_MEMBERS):
        mean, variance = _belief(model, member, played)
        slope, curvature = _gradients(mean, variance, hit)
        for at in (2 * member * lanes + played, 2 * member * lanes + shared):
            steps[at], steps[at + lanes] = slope, curvature


@kernel
def _gradients(mean: float, variance: float, hit: float) -> tuple[float, float]:
    """What a weight's mean gains for each unit of covariance with the score, and its variance."""
    precision, gradient = probit_observation(mean, variance, hit)
    return gradient / (1 + precision * variance), precision / (1 + precision * variance)


@kernel
def _step(model: SparseStack, row: np.ndarray, value: np.float32) -> None:
    lanes = len(model.steps) // (2 * _MEMBERS)
    for first in range(0, len(row), 2 * lanes):
        for at in range(first, first + lanes, simd.WIDTH):
            means, variances = simd.load(row, at), simd.load(row, at + lanes)
            steps, shrinks = simd.load(model.steps, at), simd.load(model.steps, at + lanes)
            means, kept = diagonal_update(means, variances, value, steps, shrinks)
            simd.store(row, at, means)
            simd.store(row, at + lanes, variances * simd.maximum(kept, LEAST_KEPT))
