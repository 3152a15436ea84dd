"""`OnlineLinear` on sparse contexts: the same steps, on the features that are present.

A weight forgets its past gradients only in the rounds that have its feature.
"""

import math
from typing import NamedTuple

import numpy as np

from cb_gym import SparseRows
from cb_gym.compiled import FeatureTable, Keeper, enter, implements, kernel, look_up, simd

from .model import fit, predict
from .noise import is_toss, start_dispersion, worth

# Sizes follow about this many recent values, well within what float32 can count.
SIZE_MEMORY = 20_000
LEAST_SUM = 1e-30
_MOST_MENDED = 2 / 3  # The share of an error that one step may take away.

_COUNT, _SUM, _RATIO = range(3)


class SparseLinearState(NamedTuple):
    # For each feature, whole lanes of the arms' weights and of their sums of squared gradients;
    # then its non-zero count, sum of magnitudes, and their ratio.
    table: FeatureTable
    biases: np.ndarray  # (2, K): the biases, and their sums of squared gradients.
    rate: float
    kept: float
    dispersion: np.ndarray

    def keep(self, keeper: Keeper) -> "SparseLinearState":
        return keeper.fields(self, "table", "biases", "dispersion")


def start_sparse_linear(n_arms: int, rate: float, kept: float) -> SparseLinearState:
    lanes = simd.padded(n_arms)
    table = FeatureTable.start(np.zeros(2 * lanes + 4))  # Whole units of 16 bytes.
    return SparseLinearState(table, np.zeros((2, lanes)), rate, kept, start_dispersion())


@kernel(inline=True)
def safe_rate(rate: float, gain: float, prediction: float, loss: float) -> float:
    """A step moves the score by rate·gain·error. With many features that would overshoot.

    This is the aim of Karampatziakis and Langford (2011). Far from the loss, the logistic curve
    may be flat, so its slope counts as at least half the error.
    """
    slope = max(prediction * (1 - prediction), abs(prediction - loss) / 2)
    if rate * gain * slope > _MOST_MENDED:  # Seldom so: the step need not wait for the sum.
        return _MOST_MENDED / (gain * slope)
    return rate


@implements(predict, SparseLinearState)
def _predict(model: SparseLinearState, x: SparseRows, losses: np.ndarray) -> None:
    table, count = model.table, look_up(model.table, x)
    ratio = np.uint64(2 * model.biases.shape[1] + _RATIO)
    for arm in range(0, len(losses), simd.WIDTH):
        scores = simd.cast(simd.load(model.biases[0], arm), np.float32)
        for term in range(np.uint64(count)):
            row = table.rows[table.places[term]]
            scores += table.values[term] * row[ratio] * simd.load(row, arm)
        simd.store(losses, arm, simd.cast(1 / (1 + simd.exp(0 - scores)), np.float64))


@implements(fit, SparseLinearState)
def _fit(model: SparseLinearState, x: SparseRows, action: int, loss: float, weight: float) -> None:
    table, biases, count = model.table, model.biases, np.uint64(enter(model.table, x))
    own, squared = np.uint64(action), np.uint64(biases.shape[1] + action)
    one, score = np.float32(1), np.float32(0)
    for term in range(count):
        row = table.rows[table.places[term]]
        sizes = row[2 * biases.shape[1] :]
        kept = np.float32(0.5) if sizes[_COUNT] > SIZE_MEMORY else one
        sizes[_COUNT] = kept * (sizes[_COUNT] + one)
        sizes[_SUM] = kept * (sizes[_SUM] + abs(table.values[term]))
        sizes[_RATIO] = sizes[_COUNT] / max(sizes[_SUM], np.float32(LEAST_SUM))
        table.values[term] *= sizes[_RATIO]
        score += row[own] * table.values[term]
    prediction = 1 / (1 + math.exp(-biases[0, action] - score))
    rate, error = model.rate, weight * (prediction - loss)
    if not is_toss(model.dispersion, loss):
        weight *= worth(model.dispersion, prediction, loss)
        error, gain = weight * (prediction - loss), 0.0
        for term in range(count):
            past, square = table.rows[table.places[term], squared], table.values[term] ** 2
            gain += square / math.sqrt(1 + past + error * error * square)
        rate = safe_rate(rate, weight * gain, prediction, loss)

    biases[1, action] = model.kept * biases[1, action] + error * error
    biases[0, action] -= rate * error / math.sqrt(1 + biases[1, action])
    for term in range(count):
        row, gradient = table.rows[table.places[term]], np.float32(error) * table.values[term]
        row[squared] = np.float32(model.kept) * row[squared] + gradient * gradient
        row[own] -= np.float32(rate) * gradient / np.sqrt(one + row[squared])
