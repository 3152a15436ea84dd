"""The remembered rounds nearest to a context, and each arm's loss in them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import by_reference, implements, keeps, kernel, simd, whole_number

from .memory import Memory, evict_and_rescale, next_eviction, remember, scale, start_memory
from .model import Model, by_mean_std, predict_mean_std, teach
from .noise import LARGEST_VARIANCE, PRIOR_LOSS

_MOST_SCANNED_CELLS = 2**19
_LEAST_SCANNED_ROWS = 512
_CHUNK = 1024  # Its distances stay in the CPU's first cache.
_MOST_NEIGHBOURS = 1_000
_PRIOR_WEIGHT = 0.05
# The farthest neighbour weighs e^-this of the nearest.
_DECAY = 4.0


@by_reference
class Search(NamedTuple):
    """A scan of bounded length for the nearest rounds."""

    features: np.ndarray  # Those that the distance reads.
    metric: np.ndarray  # The weight of each one's squared difference.
    reach: int  # How many of the latest rows are scanned.
    rows: np.ndarray  # The result, nearest first.
    distances: np.ndarray  # Squared.
    chunk: np.ndarray


def start_search(features: int, count: int) -> Search:
    return Search(
        features=np.arange(features),
        metric=np.ones(features, np.float32),
        reach=max(_LEAST_SCANNED_ROWS, _MOST_SCANNED_CELLS // max(features, 1)),
        rows=np.zeros(count, np.int64),
        distances=np.zeros(count),
        chunk=np.zeros(_CHUNK, np.float32),
    )


@kernel
def find_nearest(search: Search, memory: Memory, z: np.ndarray) -> int:
    """Fill `rows` and `distances`, and return how many there are. Of equals, the later wins."""
    rows, distances, chunk = search.rows, search.distances, search.chunk
    found, worst = 0, np.float32(np.inf)
    stop = memory.history.seen[0]
    oldest = max(0, stop - search.reach)
    while stop > oldest:
        start = max(oldest, stop - _CHUNK)
        count = stop - start
        for i in range(count):
            chunk[i] = 0
        for j in range(len(search.features)):
            column = memory.columns[search.features[j]][start:stop]
            value, weight = z[search.features[j]], search.metric[j]
            for i in range(count):
                chunk[i] += weight * (column[i] - value) * (column[i] - value)
        for first in range((count - 1) // simd.WIDTH * simd.WIDTH, -1, -simd.WIDTH):
            if simd.count(simd.load(chunk, first) < worst) == 0:
                continue
            for i in range(min(count, first + simd.WIDTH) - 1, first - 1, -1):
                if chunk[i] < worst:
                    found = min(found + 1, len(rows))
                    place = found - 1
                    while place > 0 and distances[place - 1] > chunk[i]:
                        rows[place], distances[place] = rows[place - 1], distances[place - 1]
                        place -= 1
                    rows[place], distances[place] = start + i, chunk[i]
                    if found == len(rows):
                        worst = np.float32(distances[found - 1])
        stop = start
    return found


@by_mean_std
@keeps("memory")
class NeighboursState(NamedTuple):
    memory: Memory
    search: Search
    stds: np.ndarray  # Scratch.


@dataclass(frozen=True)
class Neighbours(Model):
    """A weighted mean of each arm's losses among the rounds nearest to the context.

    Distances are Euclidean, between features scaled by rank and size. An arm that the neighbours
    did not play has mean ½ and std ½. Where arms have features, each arm's neighbours are the
    played arms most like it. A prediction scans the latest 2^19/d rounds, from 512 to 30,000 of
    them: once, or once for each arm that has features.

    Args:
        neighbours: how many, of all arms together; by default 16 + 2K, or 16 with arm features.
    """

    has_std = True
    widens = True
    usual_width = 0.5

    neighbours: int | None = None

    def __post_init__(self) -> None:
        if self.neighbours is not None:
            whole_number("neighbours", self.neighbours, most=_MOST_NEIGHBOURS)

    def start(self, spec: Spec, key: int) -> NeighboursState:
        default = 16 if spec.has_arm_features else min(16 + 2 * spec.n_arms, _MOST_NEIGHBOURS)
        search = start_search(spec.context_shape[-1], int(self.neighbours or default))
        return NeighboursState(start_memory(spec), search, np.zeros(spec.n_arms))

    def next_refit(self, state: NeighboursState, updates: int) -> int:
        return next_eviction(state.memory, updates)

    def refit(self, state: NeighboursState, updates: int) -> NeighboursState:
        evict_and_rescale(state.memory, updates)
        return state


@implements(predict_mean_std, NeighboursState)
def _predict_mean_std(
    model: NeighboursState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    totals, weights = means, stds
    for arm in range(len(means)):
        totals[arm], weights[arm] = _PRIOR_WEIGHT * PRIOR_LOSS, _PRIOR_WEIGHT
    if x.ndim == 1:
        _add_neighbours(model, x, totals, weights)
    else:
        for arm in range(len(means)):
            _add_neighbours(model, x[arm], totals[arm : arm + 1], weights[arm : arm + 1])
    for arm in range(len(means)):
        means[arm] = totals[arm] / weights[arm]
        stds[arm] = math.sqrt(LARGEST_VARIANCE * _PRIOR_WEIGHT / weights[arm])


@implements(teach, NeighboursState)
def _teach(model: NeighboursState, x: np.ndarray, arm: int, loss: float, weight: float) -> None:
    remember(model.memory, x, arm, loss, weight)


@kernel
def _add_neighbours(
    model: NeighboursState, x: np.ndarray, totals: np.ndarray, weights: np.ndarray
) -> None:
    """Add each neighbour to its arm's sums; to the only ones, if there are no others."""
    memory, search = model.memory, model.search
    scale(memory.scaling, x, memory.query)
    found = find_nearest(search, memory, memory.query)
    for place in range(found):
        row, span = search.rows[place], search.distances[found - 1] - search.distances[0]
        farness = (search.distances[place] - search.distances[0]) / span if span > 0 else 0.0
        weight = memory.history.weights[row] * math.exp(-_DECAY * farness)
        arm = memory.history.arms[row] % len(totals)
        totals[arm] += weight * memory.history.losses[row]
        weights[arm] += weight
