"""A normal belief in which the weights are independent, for sparse contexts.

After each observation the posterior is replaced by the product of its marginals, as in Graepel,
Candela, Borchert and Herbrich (2010). A prediction costs O(Kn) for n features, and an update O(n).
"""

from typing import Any, NamedTuple

import numpy as np

from cb_gym import SparseRows
from cb_gym.compiled import FeatureTable, Keeper, enter, implements, kernel, look_up, simd

from .belief import mean_scores, note_round, posterior_update, project, project_all

LEAST_KEPT = 1e-3  # In float32, rounding could make a variance negative.
_LEAST_WORTH = 1e-12


class Diagonal(NamedTuple):
    # For each feature, whole lanes of what rounds have added to the arms' precisions, and then of
    # precision·mean. Both count `worth` times, so that forgetting touches no weight.
    table: FeatureTable
    intercepts: np.ndarray  # One more such row.
    worth: np.ndarray
    precision: float  # Of the prior.
    kept: float
    listed: np.ndarray  # Scratch: how many features `project` left in the table's list.

    def keep(self, keeper: Keeper) -> "Diagonal":
        return keeper.fields(self, "table", "intercepts", "worth")


def start_diagonal(n_arms: int, precision: float, forgetting: float) -> Diagonal:
    """The prior N(0, I/precision) for each arm's weights and intercept."""
    blank = np.zeros(2 * simd.padded(n_arms), np.float32)
    settings = float(precision), 1.0 - forgetting
    return Diagonal(FeatureTable.start(blank), blank, np.ones(1), *settings, np.zeros(1, np.int64))


@kernel(inline=True)
def diagonal_update(mean: Any, variance: Any, value: Any, step: Any, shrink: Any) -> Any:
    """One weight's new mean, and the share of its variance that is left. Numbers, or lanes.

    `value` is its feature. For an observation of a score whose variance is v, `step` is its
    gradient and `shrink` its precision, both over 1 + precision·v.
    """
    gain = value * variance
    return mean + gain * step, 1 - gain * value * shrink


@implements(project_all, Diagonal)
def _project_all(belief: Diagonal, x: SparseRows, means: np.ndarray, variances: np.ndarray) -> None:
    count = look_up(belief.table, x)
    for arm in range(0, len(means), simd.WIDTH):
        mean, variance = _scores(belief, count, arm)
        simd.store(means, arm, simd.cast(mean, np.float64))
        simd.store(variances, arm, simd.cast(variance, np.float64))


@implements(mean_scores, Diagonal)
def _mean_scores(belief: Diagonal, x: SparseRows, means: np.ndarray) -> None:
    count = look_up(belief.table, x)
    for arm in range(0, len(means), simd.WIDTH):
        simd.store(means, arm, simd.cast(_scores(belief, count, arm)[0], np.float64))


@implements(project, Diagonal)
def _project(belief: Diagonal, x: SparseRows, arm: int) -> tuple[float, float]:
    table, belief.listed[0] = belief.table, enter(belief.table, x)
    mean, variance = _weight(belief, belief.intercepts, arm)
    for term in range(belief.listed[0]):
        own_mean, own_variance = _weight(belief, table.rows[table.places[term]], arm)
        mean += own_mean * table.values[term]
        variance += own_variance * table.values[term] * table.values[term]
    return mean, variance


@implements(posterior_update, Diagonal)
def _posterior_update(
    belief: Diagonal, arm: int, variance: float, precision: float, gradient: float
) -> None:
    table, damping = belief.table, 1 / (1 + precision * variance)
    _move(belief, belief.intercepts, arm, 1.0, damping, precision, gradient)
    for term in range(belief.listed[0]):
        row, value = table.rows[table.places[term]], np.float64(table.values[term])
        _move(belief, row, arm, value, damping, precision, gradient)
    belief.worth[0] *= belief.kept
    if belief.worth[0] < _LEAST_WORTH:
        for j in range(len(belief.intercepts)):
            belief.intercepts[j] *= belief.worth[0]
        for place in range(table.size[0]):
            for j in range(len(belief.intercepts)):
                table.rows[place, j] *= belief.worth[0]
        belief.worth[0] = 1


@implements(note_round, Diagonal)
def _note_round(belief: Diagonal, x: SparseRows, arm: int, loss: float, weight: float) -> None:
    """Sparse features are taken as they are."""


@kernel(inline=True)
def _scores(belief: Diagonal, count: int, arm: int) -> tuple[Any, Any]:
    """Lanes of the means and the variances of the listed features' score, from `arm` on."""
    table, shifts = belief.table, len(belief.intercepts) // 2 + arm
    prior, worth = np.float32(belief.precision), np.float32(belief.worth[0])
    variances = 1 / (prior + worth * simd.load(belief.intercepts, arm))
    means = variances * simd.load(belief.intercepts, shifts)
    for term in range(np.uint64(count)):
        row, value = table.rows[table.places[term]], table.values[term]
        scaled = value / (prior + worth * simd.load(row, arm))
        means += scaled * simd.load(row, shifts)
        variances += scaled * value
    return worth * means, variances


@kernel(inline=True)
def _weight(belief: Diagonal, row: np.ndarray, arm: int) -> tuple[float, float]:
    variance = 1 / (belief.precision + belief.worth[0] * row[arm])
    return belief.worth[0] * row[len(row) // 2 + arm] * variance, variance


@kernel(inline=True)
def _move(
    belief: Diagonal,
    row: np.ndarray,
    arm: int,
    value: float,
    damping: float,
    precision: float,
    gradient: float,
) -> None:
    mean, variance = _weight(belief, row, arm)
    mean, kept = diagonal_update(mean, variance, value, damping * gradient, damping * precision)
    gained = value * value * damping * precision / max(kept, damping)
    row[arm] += gained / belief.worth[0]
    row[len(row) // 2 + arm] = mean * (1 / variance + gained) / belief.worth[0]
