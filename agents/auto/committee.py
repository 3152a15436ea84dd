"""Five classifiers over one memory, and a softmax of their weighted opinions."""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, by_reference, kernel

from ..models import trees
from ..models.memory import Memory, evict_and_rescale, next_eviction, remember, scale, start_memory
from ..models.trees import ExtraTrees, keep_trees, start_extra_trees
from . import classifiers
from .classifiers import Discriminants, LocalKernel, SoftmaxNetwork

# An opinion is a score for each arm. The last says how often the arm missed nearby.
OPINIONS = 6
_FLOORS = (0.01, 0.02, 0.001, 0.003, 0.003)  # They limit how sure one classifier can be.
_MISS_SCALE, _MISS_POWER = 20.0, 1.7
_FIRST_WEIGHT, _WEIGHT_RATE = 0.2, 0.12
_TREES, _VOTERS_A_LEAF, _MOST_IN_LEAF = 24, 4, 12
_MOST_MATES = _TREES * (_MOST_IN_LEAF + 1)
# Past so many classes, leaves hold few rows and first hits go on coming. So it also looks for
# neighbours in the leaves next door, and refits more often.
_MANY_CLASSES = 12
_FIRST_EPOCH, _REFITS_A_DOUBLING = 32, 8
_SETTLED = 500  # With more rounds, the metric and the discriminants skip every second refit.
# The neighbours and the discriminants read this many features: those that the trees use most.
_MOST_FEATURES = 64
# A miss is shared among the other arms as their chances to this power, and a little more goes
# to those rarely played. At power 1, an arm that has had no hit yet may never get one.
_FLATTENING = 0.2
_RARE_ARM_CHANCE, _RARE_ARM_POWER = 0.1, 0.15


@by_reference
class Committee(NamedTuple):
    memory: Memory
    labels: np.ndarray  # (rows, K): each arm's share of being right in a remembered round.
    forest: ExtraTrees
    features: np.ndarray  # Those that the trees use most.
    local: LocalKernel
    network: SoftmaxNetwork
    discriminants: Discriminants
    weights: np.ndarray  # Of the opinions.
    squared_slopes: np.ndarray
    plays: np.ndarray
    misses: np.ndarray  # Scratch: for each arm, the share of nearby rounds in which it missed.
    chances: np.ndarray  # Scratch: of each arm being right.
    cursors: np.ndarray  # Scratch: a row in each tree's leaf, and the leaf's number of voters.
    mates: np.ndarray  # Scratch: the rows that share a leaf with a context.
    places: np.ndarray  # Scratch: where each row is among those, if it is.
    votes: np.ndarray  # Scratch: each mate's share of the forest's vote.
    advice: np.ndarray  # What another model adds to each arm's score.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "memory", "network", "discriminants")
        keeper.fields(self, "weights", "squared_slopes", "plays")
        size, scales = self.memory.history.seen[0], self.local.scales
        keeper.array("shares", self.labels[:size])
        keeper.array("features", self.features, below=len(scales))
        keeper.array("metric", metric := scales[self.features] ** 2)
        keeper.check((metric >= 0).all(), "metric is negative")
        if keeper.loading:
            _set_metric(self, metric)
        keep_trees(self.forest, size, keeper)


def start_committee(spec: Spec, key: int) -> Committee:
    memory, n_arms = start_memory(spec), spec.n_arms
    capacity, width = memory.rows.shape
    return Committee(
        memory=memory,
        labels=np.zeros((capacity, n_arms), np.float32),
        forest=start_extra_trees(memory, _TREES, 1, n_arms, (2, _MOST_IN_LEAF), key),
        features=np.arange(min(width, _MOST_FEATURES)),
        local=classifiers.start_local_kernel(width, _MOST_MATES),
        network=classifiers.start_network(width, n_arms, key),
        discriminants=classifiers.start_discriminants(n_arms, min(width, _MOST_FEATURES)),
        weights=np.full(OPINIONS, _FIRST_WEIGHT),
        squared_slopes=np.ones(OPINIONS),
        plays=np.zeros(n_arms),
        misses=np.zeros(n_arms),
        chances=np.zeros(n_arms),
        cursors=np.zeros((2, _TREES), np.int32),
        mates=np.zeros(_MOST_MATES + 1, np.uint32),
        places=np.zeros(capacity, np.uint16),
        votes=np.zeros(_MOST_MATES + 1, np.float32),
        advice=np.zeros(n_arms),
    )


def next_refit_of(committee: Committee, updates: int) -> int:
    refits = _REFITS_A_DOUBLING * (2 if len(committee.plays) > _MANY_CLASSES else 1)
    return next_eviction(committee.memory, updates, _FIRST_EPOCH, refits)


def refit_committee(committee: Committee, updates: int) -> None:
    memory, forest = committee.memory, committee.forest
    gap = next_refit_of(committee, updates) - updates
    changed = evict_and_rescale(memory, updates, committee.labels, forest.labels, forest.values)
    trees.regrow(
        forest, memory, updates, changed, gap // (next_eviction(memory, updates) - updates)
    )
    size, importance = memory.history.seen[0], forest.importance.sum(axis=0) + 1e-9
    settled = size > _SETTLED and len(committee.plays) <= _MANY_CLASSES
    if len(importance) == 0 or (settled and updates // gap % 2 and not changed):
        return
    features = committee.features
    features[:] = np.sort(np.argsort(-importance, kind="stable")[:_MOST_FEATURES])
    # The metric starts even, and trusts the trees once they have some hundreds of rounds.
    metric = (importance[features] / importance.mean() + 0.02) ** (size / (size + 100))
    _set_metric(committee, metric)
    rows, labels = memory.rows[:size], committee.labels[:size]
    classifiers.fit_discriminants(committee.discriminants, rows, features, labels)


def _set_metric(committee: Committee, metric: np.ndarray) -> None:
    committee.local.scales[:] = 0
    committee.local.scales[committee.features] = np.sqrt(metric.astype(np.float32))


@kernel
def consult(committee: Committee, x: np.ndarray, opinions: np.ndarray) -> None:
    """Write the opinions, one after the other, into zeros; set `misses` and `chances`."""
    memory, labels, misses = committee.memory, committee.labels, committee.misses
    local, network, z, k = committee.local, committee.network, memory.query, len(misses)
    scale(memory.scaling, x, z)
    for arm in range(k):
        misses[arm] = 0
    mates, sureness = committee.mates[: _find_mates(committee)], committee.forest.values
    for place in range(len(mates)):
        row, share = mates[place], committee.votes[place]
        if share:
            misses[memory.history.arms[row]] += share * (memory.history.losses[row] != 0)
            for arm in range(k):
                opinions[arm] += share * labels[row, arm]
    classifiers.interpolate(local, memory, mates, labels, sureness, opinions[k : 2 * k])
    classifiers.forward(network, network.averaged, z, opinions[2 * k : 3 * k])
    linear, quadratic = opinions[3 * k : 4 * k], opinions[4 * k : 5 * k]
    classifiers.discriminate(committee.discriminants, z, committee.features, linear, quadratic)
    for i in range((OPINIONS - 1) * k):
        opinions[i] = math.log(max(opinions[i], 0.0) + _FLOORS[i // k])
    for arm in range(k):
        misses[arm] *= k > 2  # With two arms, a miss gives the class as surely as a hit.
        opinions[5 * k + arm] = _MISS_POWER * math.log(untried(misses[arm]))
    combine(committee, opinions)


@kernel
def untried(misses: float) -> float:
    """1 for an arm that has not missed nearby, and near 0 for one that often has."""
    return 1 / (1 + _MISS_SCALE * misses)


@kernel
def combine(committee: Committee, opinions: np.ndarray) -> None:
    """Set its `chances`."""
    weights, chances = committee.weights, committee.chances
    for arm in range(len(chances)):
        chances[arm] = committee.advice[arm]
        for member in range(OPINIONS):
            chances[arm] += weights[member] * opinions[member * len(chances) + arm]
    classifiers.softmax(chances)


@kernel
def teach(
    committee: Committee, t: int, x: np.ndarray, opinions: np.ndarray, played: int, loss: float
) -> None:
    """Learn the loss of a round for which `consult` gave `opinions`."""
    forest, chances, hit = committee.forest, committee.chances, loss == 0
    row = remember(committee.memory, x, played, loss, 1.0)
    committee.plays[played] += 1
    combine(committee, opinions)
    label = committee.labels[row]
    forest.labels[row] = top = _label(chances, committee.plays, played, hit, label)
    forest.values[row] = label[top]
    trees.find_leaves(forest, committee.memory.rows[row])
    trees.add_to_leaves(forest, committee.memory, row)
    classifiers.train(committee.network, committee.memory, t)
    classifiers.to_gradient(chances, played, hit)
    for member in range(OPINIONS):  # AdaGrad on the outcome's log-likelihood.
        slope = 0.0
        for arm in range(len(chances)):
            slope += chances[arm] * opinions[member * len(chances) + arm]
        committee.squared_slopes[member] += slope * slope
        step = _WEIGHT_RATE * slope / math.sqrt(committee.squared_slopes[member])
        committee.weights[member] = max(0.0, committee.weights[member] - step)


@kernel
def _label(
    chances: np.ndarray, plays: np.ndarray, played: int, hit: bool, label: np.ndarray
) -> int:
    """Write each arm's share of the round, and return the arm with most."""
    total, top = 0.0, 0
    for arm in range(len(label)):
        label[arm] = hit and arm == played
        if not hit and arm != played:
            rarity = 1 / (1 + plays[arm])
            share = (chances[arm] + _RARE_ARM_CHANCE * rarity) ** _FLATTENING
            label[arm] = share * rarity**_RARE_ARM_POWER
        total += label[arm]
        top = arm if label[arm] > label[top] else top
    for arm in range(len(label)):
        label[arm] /= total
    return top


@kernel
def _find_mates(committee: Committee) -> int:
    """List the rows that share a leaf with the query, once each. A leaf's newest few have votes."""
    forest, rows, voters, count = committee.forest, committee.cursors[0], committee.cursors[1], 0
    trees.find_leaves(forest, committee.memory.query)
    for tree in range(_TREES):
        row = rows[tree] = forest.links[tree, forest.leaves[tree], trees.CHILD]
        voters[tree] = 0
        while row != trees.NONE and voters[tree] < _VOTERS_A_LEAF:
            voters[tree], row = voters[tree] + 1, forest.older[tree, row]
    for depth in range(_MOST_IN_LEAF):
        for tree in range(_TREES):
            if rows[tree] != trees.NONE:
                row = np.uint32(rows[tree])
                rows[tree] = forest.older[tree, row]
                vote = (depth < _VOTERS_A_LEAF) / np.float32(voters[tree] * _TREES)
                count = _listed(committee, row, vote, count)
    for tree in range(_TREES if len(committee.plays) > _MANY_CLASSES else 0):
        other = trees.next_door(forest, tree, committee.memory.query)
        if other != trees.NONE:
            count = _listed(committee, np.uint32(other), 0.0, count)
    return count


@kernel(inline=True)
def _listed(committee: Committee, row: Any, vote: Any, count: int) -> int:
    """Add a vote for `row` to the `count` mates so far, and count them again."""
    mates, votes = committee.mates, committee.votes
    mates[count], votes[count] = row, 0
    place: Any = np.int64(committee.places[row])
    place = place if (place < count) & (mates[place] == row) else count
    committee.places[row] = place
    votes[place] += vote
    return count + (place == count)
