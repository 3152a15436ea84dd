"""The classifiers beside `auto`'s trees: discriminants, a local kernel and a network."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import by_reference, keeps, kernel, simd, uniform

from ..models.memory import Memory
from ..models.whitening import whitening_of

# No chance is exactly 0, so that a miss always leaves something to share out.
_LOWEST_SCORE = -40.0
_LANES = simd.WIDTH
_STEPS = np.arange(_LANES, dtype=np.float32)


@kernel
def softmax(scores: np.ndarray) -> None:
    most, total = -np.inf, 0.0
    for arm in range(len(scores)):
        most = max(most, scores[arm])
    for first in range(0, len(scores), _LANES):
        gaps = simd.cast(simd.load(scores, first) - most, np.float32)
        powers = simd.exp(simd.maximum(gaps, _LOWEST_SCORE))
        simd.store(scores, first, simd.cast(powers, np.float64))
    for arm in range(len(scores)):
        total += scores[arm]
    for arm in range(len(scores)):
        scores[arm] /= total


@kernel
def to_gradient(chances: np.ndarray, played: int, hit: bool) -> None:
    """Replace softmax(scores) by the gradient of −log P(the outcome) in the scores."""
    if hit:
        chances[played] -= 1
        return
    others = 0.0
    for arm in range(len(chances)):
        others += chances[arm] if arm != played else 0.0
    for arm in range(len(chances)):
        chances[arm] -= chances[arm] / others if arm != played else 0.0


_LATEST_ROWS = 8192
_LEAST_LABEL = 0.1  # Less of a round than this is left out of a class's covariance.
# Rounds' worth of prior: of the overall mean, and of unit variance.
_MEAN_PRIOR, _VARIANCE_PRIOR = 0.3, 5.0
_LEAST_VARIANCE = 0.02
# Correlations count by half after this many rounds for each feature.
_ROUNDS_TO_CORRELATE = 10
_DEGREES = 20  # The quadratic clouds are Student's t, which outliers sway less.


@keeps("means", "slopes", "whitenings", "offsets")
@by_reference
class Discriminants(NamedTuple):
    """Linear and quadratic discriminant analysis: each class as one cloud of contexts."""

    means: np.ndarray  # (K, w)
    slopes: np.ndarray  # (K, w): the linear scores' weights.
    whitenings: np.ndarray  # (K, w, w): the inverse Cholesky factor of each class's covariance.
    offsets: np.ndarray  # (2, K): of the linear scores, and of the quadratic.
    gaps: np.ndarray  # Scratch: a context's features, and their gaps from a mean.


def start_discriminants(n_arms: int, width: int) -> Discriminants:
    shapes = (n_arms, width), (n_arms, width), (n_arms, width, width), (2, n_arms)
    return Discriminants(
        *(np.zeros(shape, np.float32) for shape in (*shapes, (2, simd.padded(width))))
    )


def fit_discriminants(
    model: Discriminants, rows: np.ndarray, features: np.ndarray, labels: np.ndarray
) -> None:
    """Each class's covariance is shrunk toward the pooled one, and that toward its diagonal."""
    points, labels = rows[-_LATEST_ROWS:], labels[-_LATEST_ROWS:]
    points = points if len(features) == points.shape[1] else points.take(features, axis=1)
    (size, width), counts = points.shape, labels.sum(axis=0, dtype=np.float64)
    sums = labels.T @ points
    means = (sums + _MEAN_PRIOR / size * sums.sum(axis=0)) / (counts + _MEAN_PRIOR)[:, None]
    arms, members = np.nonzero(labels.T > _LEAST_LABEL)
    gaps = points[members] - means.astype(np.float32)[arms]
    gaps *= np.sqrt(labels[members, arms])[:, None]
    bounds = pairwise(np.searchsorted(arms, np.arange(len(counts) + 1)).tolist())
    scatters = np.array([gaps[a:b].T @ gaps[a:b] for a, b in bounds], np.float64)
    scatter = scatters.sum(axis=0) / (size + _VARIANCE_PRIOR)
    pooled = scatter * size / (size + _ROUNDS_TO_CORRELATE * width)
    prior = _VARIANCE_PRIOR / (size + _VARIANCE_PRIOR) + _LEAST_VARIANCE
    np.fill_diagonal(pooled, scatter.diagonal() + prior)
    whitenings = whitening_of((scatters + width * pooled) / (counts + width)[:, None, None])
    slopes, log_counts = np.linalg.solve(pooled, means.T).T, np.log1p(counts)
    model.means[:], model.slopes[:], model.whitenings[:] = means, slopes, whitenings
    model.offsets[0] = log_counts - (slopes * means).sum(axis=1) / 2
    model.offsets[1] = log_counts + np.log(whitenings.diagonal(axis1=1, axis2=2)).sum(axis=1)


@kernel
def discriminate(
    model: Discriminants,
    z: np.ndarray,
    features: np.ndarray,
    linear: np.ndarray,
    quadratic: np.ndarray,
) -> None:
    point, gaps, width = model.gaps[0], model.gaps[1], len(features)
    for j in range(width):
        point[j] = z[features[j]]
    for arm in range(len(linear)):
        scores = squares = simd.full(np.float32(0))
        for j in range(0, width, _LANES):
            scores += simd.load(model.slopes[arm], j) * simd.load_whole(point, j)
            simd.store_whole(gaps, j, simd.load_whole(point, j) - simd.load(model.means[arm], j))
        for i in range(0, width, _LANES):
            whitened = simd.products(model.whitenings[arm], i, gaps)
            squares += simd.where(simd.load(_STEPS, 0) < width - i, whitened * whitened, 0)
        linear[arm], distance = model.offsets[0, arm] + simd.total(scores), simd.total(squares)
        tail = (width + _DEGREES) / 2 * math.log1p(distance / _DEGREES)
        quadratic[arm] = model.offsets[1, arm] - tail
    softmax(linear)
    softmax(quadratic)


_NEIGHBOURS = 16
# The variance of a label's noise: for a hit, and what a miss's doubt adds.
_NOISE, _DOUBT = 0.08, 0.5


@by_reference
class LocalKernel(NamedTuple):
    """Kernel regression of the labels, solved anew on the nearest of some candidate rounds."""

    scales: np.ndarray  # What multiplies each feature in a distance.
    distances: np.ndarray  # Scratch, as are the rest. They are squared.
    ties: np.ndarray
    nearest: np.ndarray  # The candidates' places, in order.
    points: np.ndarray  # The neighbours, less the query, and scaled.
    lengths: np.ndarray
    system: np.ndarray  # A row for each neighbour: their kernel matrix, then the query's column.


def start_local_kernel(width: int, candidates: int) -> LocalKernel:
    return LocalKernel(
        np.ones(width, np.float32),
        np.zeros(candidates + _LANES, np.float32),
        np.zeros(candidates, np.uint32),
        np.zeros(candidates, np.uint32),
        np.zeros((_NEIGHBOURS, simd.padded(width)), np.float32),
        np.zeros(_NEIGHBOURS, np.float32),
        np.zeros((_NEIGHBOURS, _NEIGHBOURS + _LANES), np.float32),
    )


@kernel
def _rank_by_distance(local: LocalKernel, memory: Memory, candidates: np.ndarray) -> None:
    distances, z, count = local.distances, memory.query, len(candidates)
    for place in range(count):
        point, squares = memory.rows[candidates[place]], simd.full(np.float32(0))
        for j in range(0, len(z), _LANES):
            gaps = (simd.load(point, j) - simd.load(z, j)) * simd.load(local.scales, j)
            squares += gaps * gaps
        distances[place], local.ties[place] = simd.total(squares), 0
    simd.store_whole(distances, count, simd.full(np.float32(np.inf)))
    for place in range(count):  # Counting has no branches to mispredict, as sorting has.
        nearer = 0
        for first in range(0, count, _LANES):
            nearer += simd.count(simd.load_whole(distances, first) < distances[place])
        local.nearest[nearer + local.ties[nearer]] = place
        local.ties[nearer] += 1


@kernel
def interpolate(
    local: LocalKernel,
    memory: Memory,
    candidates: np.ndarray,
    labels: np.ndarray,
    sureness: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the estimate at `memory.query`. The bandwidth is the neighbours' mean distance."""
    _rank_by_distance(local, memory, candidates)
    points, lengths, system, z = local.points, local.lengths, local.system, memory.query
    found, bandwidth = min(len(candidates), _NEIGHBOURS), 1e-9
    for i in range(found):
        point = memory.rows[candidates[local.nearest[i]]]
        for j in range(0, len(z), _LANES):
            gaps = (simd.load(point, j) - simd.load(z, j)) * simd.load(local.scales, j)
            simd.store_whole(points[i], j, gaps)
        lengths[i] = local.distances[local.nearest[i]]
        bandwidth += lengths[i] / found
    for i in range(found):
        for j in range(0, found, _LANES):
            closeness = (
                2 * simd.products(points, j, points[i]) - simd.load_whole(lengths, j) - lengths[i]
            )
            simd.store_whole(system[i], j, simd.exp(simd.minimum(closeness, 0) / bandwidth))
        system[i, i] = 1 + _NOISE + _DOUBT * (1 - sureness[candidates[local.nearest[i]]])
        system[i, _NEIGHBOURS] = math.exp(-lengths[i] / bandwidth)
    for i in range(found):  # Gauss–Jordan elimination, which needs no pivoting here.
        inverse = 1 / system[i, i]
        for other in range(found):
            factor = system[other, i] * inverse * (other != i)
            for j in range(0, _NEIGHBOURS + _LANES, _LANES):
                reduced = simd.load_whole(system[other], j) - factor * simd.load_whole(system[i], j)
                simd.store_whole(system[other], j, reduced)
    unexplained = 1.0
    for i in range(found):
        share, label = system[i, _NEIGHBOURS] / system[i, i], labels[candidates[local.nearest[i]]]
        unexplained -= share
        for arm in range(len(out)):
            out[arm] += share * label[arm]
    for arm in range(len(out)):
        out[arm] += unexplained / len(out)


_HIDDEN = 128
_REPLAYS = 8
# A layer's step is its rate over (its input's squared length + _DAMPING).
_INNER_RATE, _OUTER_RATE, _DAMPING = 3.3, 1.1, 10.0
_NEGLIGIBLE = 0.002
_AVERAGED_EVERY, _AVERAGED_ROUNDS = 4, 100
_DECAY = 0.009  # The share of the weights lost in round t is this over √(t + 100).


@keeps("weights", "averaged")
@by_reference
class SoftmaxNetwork(NamedTuple):
    """A softmax network with one hidden layer, trained on rounds replayed from memory."""

    weights: np.ndarray  # (d + 1 + K, hidden): a row for each input, the biases, and each output.
    averaged: np.ndarray  # A moving average of them, which predicts.
    key: int
    hidden: np.ndarray  # Scratch, as are the rest.
    gradients: np.ndarray
    outputs: np.ndarray
    places: np.ndarray
    values: np.ndarray


def start_network(width: int, n_arms: int, key: int) -> SoftmaxNetwork:
    weights = np.zeros((width + 1 + n_arms, _HIDDEN), np.float32)
    reach = math.sqrt(3 / max(width, 1))
    weights[: width + 1] = np.random.default_rng(key).uniform(-reach, reach, (width + 1, _HIDDEN))
    scratch = np.zeros(_HIDDEN, np.float32), np.zeros(_HIDDEN, np.float32), np.zeros(n_arms)
    inputs = np.zeros(width + 1, np.uint32), np.zeros(width + 1, np.float32)
    return SoftmaxNetwork(weights, weights.copy(), key, *scratch, *inputs)


@kernel
def forward(
    network: SoftmaxNetwork, weights: np.ndarray, z: np.ndarray, chances: np.ndarray
) -> int:
    """It lists the inputs that are not 0, the biases' 1 among them, and returns their number."""
    width, hidden, terms = len(z), network.hidden, 1
    network.places[0], network.values[0] = width, 1
    for j in range(width):
        network.places[np.uint64(terms)], network.values[np.uint64(terms)] = j, z[j]
        terms += z[j] != 0
    for first in range(0, _HIDDEN, 4 * _LANES):  # Four sums at a time stay in registers.
        a = b = c = d = simd.full(np.float32(0))
        for term in range(terms):
            value, row = network.values[term], weights[network.places[term]][:_HIDDEN]
            a += value * simd.load_whole(row, first)
            b += value * simd.load_whole(row, first + _LANES)
            c += value * simd.load_whole(row, first + 2 * _LANES)
            d += value * simd.load_whole(row, first + 3 * _LANES)
        simd.store_whole(hidden, first, simd.maximum(a, 0))
        simd.store_whole(hidden, first + _LANES, simd.maximum(b, 0))
        simd.store_whole(hidden, first + 2 * _LANES, simd.maximum(c, 0))
        simd.store_whole(hidden, first + 3 * _LANES, simd.maximum(d, 0))
    hidden[0] = 1  # Its outgoing weights are the outputs' biases.
    for arm in range(0, len(chances), _LANES):
        scores = simd.products(weights[width + 1 :], arm, hidden)
        simd.store(chances, arm, simd.cast(scores, np.float64))
    softmax(chances)
    return terms


@kernel
def train(network: SoftmaxNetwork, memory: Memory, t: int) -> None:
    """A step on the newest round, and on a few drawn from the memory."""
    size = memory.history.seen[0]
    for replay in range(_REPLAYS + 1):
        row = int(uniform(network.key, t * _REPLAYS + replay) * size) if replay else size - 1
        _step(network, memory.rows[row], memory.history.arms[row], memory.history.losses[row] == 0)
    rounds = _AVERAGED_EVERY if t >= _AVERAGED_ROUNDS else 1
    if t % rounds == 0:
        kept = np.float32(1 - rounds * _DECAY / math.sqrt(t + 100))
        step = np.float32(min(1.0, rounds * max(1 / _AVERAGED_ROUNDS, 20 / (t + 1))))
        for j in range(len(network.weights)):
            weights, averaged = network.weights[j], network.averaged[j]
            for i in range(len(weights)):
                weights[i] *= kept
                averaged[i] += step * (weights[i] - averaged[i])


@kernel
def _step(network: SoftmaxNetwork, z: np.ndarray, played: int, hit: bool) -> None:
    weights, hidden, gradients, errors = (
        network.weights,
        network.hidden,
        network.gradients,
        network.outputs,
    )
    width, terms = len(z), forward(network, weights, z, errors)
    to_gradient(errors, played, hit)
    if abs(errors[played]) < _NEGLIGIBLE:
        return
    outer, inner = _OUTER_RATE / _damped_length(hidden), _INNER_RATE / _damped_length(z)
    for i in range(_HIDDEN):
        gradients[i] = 0
    for arm in range(len(errors)):
        if abs(errors[arm]) * len(errors) >= _NEGLIGIBLE:
            back, step = np.float32(inner * errors[arm]), np.float32(outer * errors[arm])
            row = weights[width + 1 + arm]
            _add(gradients, back, row)
            _add(row, -step, hidden)
    for i in range(_HIDDEN):
        gradients[i] = gradients[i] if hidden[i] > 0 else np.float32(0)
    for term in range(terms):
        _add(weights[network.places[term]], -network.values[term], gradients)


@kernel(inline=True)
def _add(row: np.ndarray, times: np.floating, other: np.ndarray) -> None:
    for i in range(0, _HIDDEN, _LANES):
        simd.store_whole(row, i, simd.load_whole(row, i) + times * simd.load_whole(other, i))


@kernel
def _damped_length(values: np.ndarray) -> np.floating:
    squares = np.float32(0)
    for i in range(len(values)):
        squares += values[i] * values[i]
    return squares + 1 + _DAMPING
