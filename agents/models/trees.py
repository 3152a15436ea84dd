"""Extremely randomised trees that grow a row at a time, and are regrown in turn.

A row has a label and a value. A split maximises the sum, over sides and labels, of the squared
total value over the side's weight: with one label that is least squares, and with values of 1 it
is the Gini criterion.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import (
    NEVER,
    Keeper,
    by_reference,
    implements,
    kernel,
    positive,
    simd,
    subkey,
    uniform,
    whole_number,
)

from .memory import (
    EVICTIONS_A_DOUBLING,
    Memory,
    evict_and_rescale,
    next_eviction,
    remember,
    scale,
    start_memory,
)
from .model import Model, by_mean_std, features_of, predict_mean_std, teach
from .noise import PRIOR_LOSS, Noise, observe_error, start_recent_noise

# A node's links, and then its numbers.
# A leaf has no feature, its child is its newest row, and it may split in DUE rows.
FEATURE, CHILD, DUE = 0, 1, 2
THRESHOLD, WEIGHT, MEAN = 3, 4, 5
NONE = -1
# A tree is regrown each time the memory doubles, and twice as often while that is cheap.
_CHEAP_ROWS = 2048
_SAMPLE = 128
_TRIES_A_CANDIDATE, _DRAWS_OF_A_FEATURE = 8, 12
_LANES, _BITS = simd.WIDTH, 2**21 - 1
_LEAST_FOR_IMPORTANCE = 10
_MOST_TREES, _LEAST_TO_SPLIT = 1_000, 4


@by_reference
class ExtraTrees(NamedTuple):
    links: np.ndarray  # (trees, nodes, 6). The first nodes are roots; siblings are adjacent.
    numbers: np.ndarray  # The same memory as floats, so that a node is in one cache line.
    used: np.ndarray  # Each tree's number of nodes.
    older: np.ndarray  # (trees, rows): the next row in the same leaf.
    importance: np.ndarray  # (trees, d): what the splits on each feature gained.
    labels: np.ndarray
    values: np.ndarray
    roots: int  # One for each arm, or one for all.
    least_to_split: int
    most_in_leaf: int  # More rows than this are split at random, even if they agree.
    tries: int  # How many features a search for a cut looks at.
    key: np.ndarray  # It moves on with each draw.
    order: np.ndarray  # Scratch: rows, those of one node together.
    leaves: np.ndarray  # Scratch: where a context ends in each tree.
    totals: np.ndarray  # Scratch: each label's value in a node.
    lefts: np.ndarray  # Scratch: a lane for each label, of its value left of each cut.
    features: np.ndarray  # Scratch: those of a lane of cuts.
    thresholds: np.ndarray
    cells: np.ndarray  # Scratch: a lane for each sampled row, of its values of those features.
    sides: np.ndarray  # Scratch: the sampled rows, those of one outcome first.


def start_extra_trees(
    memory: Memory,
    trees: int,
    roots: int,
    labels: int,
    leaf_sizes: tuple[int, int],
    key: int,
    sample: int = _SAMPLE,
    tries: int = 0,
) -> ExtraTrees:
    """A split is the best of so many `tries`, on a run of at most `sample` of its node's rows."""
    capacity, width = memory.rows.shape
    tries = tries or min(width, max(2, round(1.2 * math.sqrt(width))))
    links = np.zeros((trees, roots + capacity, 6), np.int32)
    links[:, :roots, :THRESHOLD] = NONE
    return ExtraTrees(
        links=links,
        numbers=links.view(np.float32),
        used=np.full(trees, roots),
        older=np.zeros((trees, capacity), np.int32),
        importance=np.zeros((trees, width)),
        labels=np.zeros(capacity, np.int32),
        values=np.zeros(capacity, np.float32),
        roots=roots,
        least_to_split=leaf_sizes[0],
        most_in_leaf=leaf_sizes[1],
        tries=tries // _LANES * _LANES or tries,
        key=np.array([key], np.int64),
        order=np.zeros(capacity, np.uint32),
        leaves=np.zeros(trees, np.uint32),
        totals=np.zeros(labels, np.float32),
        lefts=np.zeros(labels * _LANES, np.float32),
        features=np.zeros(_LANES, np.uint32),
        thresholds=np.zeros(_LANES, np.float32),
        cells=np.zeros(sample * _LANES, np.float32),
        sides=np.zeros(sample, np.uint32),
    )


def keep_trees(forest: ExtraTrees, size: int, keeper: Keeper) -> None:
    """The part in use of trees over `size` rows. Kernels follow its links without a check."""
    keeper.array("used", forest.used, least=forest.roots, below=forest.links.shape[1] + 1)
    keeper.array("links", forest.links[:, : forest.used.max(), :THRESHOLD], least=-math.inf)
    keeper.array("numbers", forest.numbers[:, : forest.used.max(), THRESHOLD:])
    keeper.array("older", forest.older[:, :size], least=NONE)
    keeper.array("labels", forest.labels[:size], below=len(forest.totals))
    keeper.array("values", forest.values[:size])
    keeper.array("importance", forest.importance)
    keeper.stream("key", forest.key)
    for links, used, older in zip(forest.links, forest.used, forest.older, strict=True):
        features, children = links[:used, FEATURE], links[:used, CHILD]
        known = (features >= NONE) & (features < forest.importance.shape[1])
        onward = (children > np.arange(used)) & (children < used - 1)
        keeper.check((known & (onward | (features == NONE))).all(), "links make no tree")
        rows = np.sort(np.append(children[features == NONE], older[:size]))
        once = np.array_equal(rows[rows != NONE], np.arange(size))
        keeper.check(once, "links do not put each row in one leaf")


def regrow(
    forest: ExtraTrees, memory: Memory, updates: int, every_tree: bool, tidies: int = 1
) -> None:
    """Grow anew the trees whose turn it is: their first splits were chosen on few rows.

    It takes the turns of so many `tidies` at once.
    """
    size, trees = memory.history.seen[0], np.arange(len(forest.used))
    turns = EVICTIONS_A_DOUBLING if size > _CHEAP_ROWS else EVICTIONS_A_DOUBLING // 2
    turn = updates // (next_eviction(memory, updates) - updates)
    grow_anew(forest, memory, trees[every_tree | ((turn - trees) % turns < tidies)])


@kernel
def grow_anew(forest: ExtraTrees, memory: Memory, trees: np.ndarray) -> None:
    for index in range(len(trees)):
        tree = trees[index]
        forest.used[tree] = forest.roots
        for feature in range(forest.importance.shape[1]):
            forest.importance[tree, feature] = 0
        for root in range(forest.roots):
            forest.links[tree, root, CHILD] = NONE
        for row in range(memory.history.seen[0]):
            root = memory.history.arms[row] % forest.roots if forest.roots > 1 else 0
            forest.older[tree, row] = forest.links[tree, root, CHILD]
            forest.links[tree, root, CHILD] = row
        for root in range(forest.roots):
            _grow(forest, memory, tree, root)


@kernel(inline=True)
def _child_of(links: np.ndarray, numbers: np.ndarray, tree: int, node: int, z: np.ndarray) -> int:
    beyond = z[links[tree, node, FEATURE]] > numbers[tree, node, THRESHOLD]
    return links[tree, node, CHILD] + beyond


@kernel
def _estimate(
    links: np.ndarray, numbers: np.ndarray, root: int, z: np.ndarray, shrinkage: float
) -> tuple[float, float, float]:
    """The mean and variance of the trees' estimates, and the mean of 1/(1 + a leaf's rounds)."""
    trees = len(links)
    total = squares = doubt = 0.0
    for tree in range(trees):
        node, estimate = root, PRIOR_LOSS
        while True:
            weight = numbers[tree, node, WEIGHT]
            estimate += (numbers[tree, node, MEAN] - estimate) * (weight / (weight + shrinkage))
            if links[tree, node, FEATURE] == NONE:
                break
            node = _child_of(links, numbers, tree, node, z)
        total += estimate
        squares += estimate * estimate
        doubt += 1 / (1 + weight)
    mean = total / trees
    return mean, max(0.0, squares / trees - mean * mean), doubt / trees


@kernel
def find_leaves(forest: ExtraTrees, z: np.ndarray) -> None:
    """Set `leaves`, under one root. The trees go in step, so that their waits overlap."""
    links, leaves, moving = forest.links, forest.leaves, len(z) > 0
    for tree in range(len(leaves)):
        leaves[tree] = 0
    while moving:
        moving = False
        for tree in range(len(leaves)):
            node = leaves[tree]
            feature = links[tree, node, FEATURE]
            inner = feature != NONE
            beyond = z[np.uint32(feature * inner)] > forest.numbers[tree, node, THRESHOLD]
            leaves[tree] += inner * (links[tree, node, CHILD] + beyond - np.int32(node))
            moving |= inner


@kernel
def next_door(forest: ExtraTrees, tree: int, z: np.ndarray) -> int:
    """The newest row of the leaf that `z` would reach, had its last split gone the other way.

    It follows `find_leaves`. Under one root, each pair of siblings is an odd node and the next.
    """
    leaf = np.int64(forest.leaves[tree])
    node: Any = leaf + 1 if leaf % 2 else max(leaf - 1, 0)
    while forest.links[tree, node, FEATURE] != NONE:
        node = _child_of(forest.links, forest.numbers, tree, node, z)
    return forest.links[tree, node, CHILD]


@kernel
def _insert(forest: ExtraTrees, memory: Memory, row: int) -> None:
    """Add a row whose label and value are set, and count it in each node on its way."""
    z, weight, value = memory.rows[row], memory.history.weights[row], forest.values[row]
    for tree in range(len(forest.used)):
        links, numbers = forest.links[tree], forest.numbers[tree]
        node = memory.history.arms[row] % forest.roots
        while True:
            numbers[node, WEIGHT] += weight
            numbers[node, MEAN] += (value - numbers[node, MEAN]) * weight / numbers[node, WEIGHT]
            if links[node, FEATURE] == NONE:
                break
            node = _child_of(forest.links, forest.numbers, tree, node, z)
        forest.leaves[tree] = node
    add_to_leaves(forest, memory, row)


@kernel
def add_to_leaves(forest: ExtraTrees, memory: Memory, row: int) -> None:
    for tree in range(len(forest.used)):
        node: Any = np.int64(forest.leaves[tree])
        newest, due = forest.links[tree, node, CHILD], forest.links[tree, node, DUE] - 1
        forest.older[tree, row] = newest
        forest.links[tree, node, CHILD], forest.links[tree, node, DUE] = row, due
        crowded = forest.least_to_split - due > forest.most_in_leaf
        if crowded or (due <= 0 and newest != NONE and _differ(forest, row, newest)):
            _grow(forest, memory, tree, node)


@kernel(inline=True)
def _differ(forest: ExtraTrees, row: Any, other: Any) -> bool:
    labels, values = forest.labels, forest.values
    return (labels[row] != labels[other]) | (values[row] != values[other])


@kernel
def _grow(forest: ExtraTrees, memory: Memory, tree: int, top: int) -> None:
    """Split a leaf for as long as its rows differ, depth first."""
    links, numbers, order = forest.links[tree], forest.numbers[tree], forest.order
    count, row, first_new = 0, links[top, CHILD], forest.used[tree]
    while row != NONE:
        order[count] = row
        count, row = count + 1, forest.older[tree, row]
    # Until its turn, a node holds the next that waits, and the bounds of its rows.
    links[top, FEATURE], links[top, CHILD], links[top, DUE], node = NONE, 0, count, top
    while node != NONE:
        waiting, start, stop = links[node, FEATURE], links[node, CHILD], links[node, DUE]
        rows, agreeing = order[start:stop], 1
        while agreeing < len(rows) and not _differ(forest, rows[agreeing], rows[0]):
            agreeing += 1
        mixed = agreeing < len(rows) and len(rows) >= forest.least_to_split
        may_split = mixed or len(rows) > forest.most_in_leaf
        feature, threshold = NONE, np.float32(0)
        if may_split and forest.used[tree] + 2 <= len(links):
            feature, threshold = _best_split(forest, memory, tree, rows, mixed)
        links[node, FEATURE], numbers[node, THRESHOLD] = feature, threshold
        if feature == NONE:
            _make_leaf(forest, memory.history.weights, tree, node, rows)
            # Rows that no feature separates must not be searched again in every round.
            links[node, DUE] = len(rows) // 2 if may_split else forest.least_to_split - len(rows)
            node = waiting
            continue
        lefts, few = np.uint64(0), len(rows) <= _SAMPLE  # Those few are in the CPU's cache by now.
        for place in range(len(rows)):
            each = rows[place]
            rows[place], rows[lefts] = rows[lefts], each
            cell = memory.rows[each, feature] if few else memory.columns[feature, each]
            lefts += np.uint64(cell <= threshold)
        child, middle = forest.used[tree], start + np.int64(lefts)
        links[node, CHILD], forest.used[tree], node = child, child + 2, child
        links[child, FEATURE], links[child + 1, FEATURE] = child + 1, waiting
        links[child, CHILD], links[child, DUE] = start, middle
        links[child + 1, CHILD], links[child + 1, DUE] = middle, stop
    for each_new in range(forest.used[tree] - 1, first_new - 2, -1):
        node = each_new if each_new >= first_new else top
        if links[node, FEATURE] != NONE:
            left, right = numbers[links[node, CHILD]], numbers[links[node, CHILD] + 1]
            weight = numbers[node, WEIGHT] = left[WEIGHT] + right[WEIGHT]
            numbers[node, MEAN] = left[MEAN] + (right[MEAN] - left[MEAN]) * right[WEIGHT] / weight


@kernel(inline=True)
def _make_leaf(
    forest: ExtraTrees, weights: np.ndarray, tree: int, node: int, rows: np.ndarray
) -> None:
    weight, total, newest = 0.0, 0.0, NONE
    for place in range(len(rows) - 1, -1, -1):
        row = rows[place]
        forest.older[tree, row], newest = newest, np.int64(row)  # type: ignore[assignment]
        weight += weights[row]
        total += weights[row] * forest.values[row]
    forest.links[tree, node, CHILD], forest.numbers[tree, node, WEIGHT] = newest, weight
    forest.numbers[tree, node, MEAN] = total / weight if weight else 0.0


@kernel
def _best_split(
    forest: ExtraTrees, memory: Memory, tree: int, every_row: np.ndarray, mixed: bool
) -> tuple[int, np.float32]:
    """The best of a few random cuts, each between two rows with different outcomes, if any are."""
    first = int(uniform(forest.key[0], 5) * max(0, len(every_row) - len(forest.sides)))
    rows = every_row[first : first + len(forest.sides)]
    highs = _take_sides(forest, rows)
    searching = mixed and len(rows) > 2
    best, best_feature, best_threshold = -1.0, NONE, np.float32(0)
    for _ in range(0, forest.tries if searching else min(forest.tries, 1), _LANES):
        wanted = min(forest.tries, _LANES) if searching else 1
        count = _draw_cuts(forest, memory.rows, len(rows), highs, wanted)
        if searching:
            _weigh_cuts(forest, memory, rows)
        for cut in range(count):
            if (gain := forest.cells[cut] if searching else 0.0) > best:
                best, best_feature = gain, np.int64(forest.features[cut])  # type: ignore[assignment]
                best_threshold = forest.thresholds[cut]
    if best_feature != NONE and len(rows) >= _LEAST_FOR_IMPORTANCE:
        forest.importance[tree, best_feature] += best * len(every_row) / len(rows)
    return best_feature, best_threshold


@kernel(inline=True)
def _take_sides(forest: ExtraTrees, rows: np.ndarray) -> int:
    """List first the rows with more than the mean value of one row's label, and count them."""
    label, total = forest.labels[rows[0]], 0.0
    for place in range(len(rows)):
        total += forest.values[rows[place]] * (forest.labels[rows[place]] == label)
    sides, highs, mean = forest.sides, np.uint64(0), total / len(rows)
    for place in range(len(rows)):
        row = rows[place]
        sides[place], sides[highs] = sides[highs], row
        highs += np.uint64(forest.values[row] * (forest.labels[row] == label) > mean)
    return np.int64(highs)  # type: ignore[return-value]


@kernel(inline=True)
def _draw_cuts(forest: ExtraTrees, points: np.ndarray, size: int, highs: int, wanted: int) -> int:
    """Set some `features` and `thresholds`, each of which parts two of `sides`, and count them."""
    width, count = points.shape[1], 0
    ones, first_other = (highs, highs) if 0 < highs < size else (size, 0)
    for _ in range(wanted * _TRIES_A_CANDIDATE):
        key = forest.key[0] = subkey(forest.key[0], 0)  # Three draws of 21 bits.
        one = points[forest.sides[(key & _BITS) * ones >> 21]]
        other = points[
            forest.sides[first_other + ((key >> 21 & _BITS) * (size - first_other) >> 21)]
        ]
        feature = 0
        for draw in range(_DRAWS_OF_A_FEATURE + width):
            if draw < _DRAWS_OF_A_FEATURE:
                feature = (subkey(key, draw + 1) >> 32) * width >> 31
            else:
                feature = feature + 1 if feature + 1 < width else 0
            if one[feature] != other[feature]:
                low, high = min(one[feature], other[feature]), max(one[feature], other[feature])
                threshold = np.float32(low + (key >> 42) / _BITS * (high - low))
                forest.features[count] = feature
                forest.thresholds[count] = threshold if threshold < high else low
                count += 1
                break
        if count == wanted:
            break
    return count


@kernel(inline=True)
def _weigh_cuts(forest: ExtraTrees, memory: Memory, rows: np.ndarray) -> None:
    """Leave the gain of each cut at the start of `cells`."""
    cells, totals, lefts = forest.cells, forest.totals, forest.lefts
    for place in range(len(rows)):
        point = memory.rows[rows[place]]
        for cut in range(_LANES):
            cells[place * _LANES + cut] = point[forest.features[cut]]
    left = right = squares = simd.full(np.float32(0))
    for label in range(len(totals)):
        totals[label] = 0
        simd.store_whole(lefts, label * _LANES, left)
    thresholds = simd.load_whole(forest.thresholds, 0)
    for place in range(len(rows)):
        row = rows[place]
        weight, label = np.float32(memory.history.weights[row]), np.uint32(forest.labels[row])  # type: ignore[assignment]
        shares = simd.where(
            simd.load_whole(cells, place * _LANES) <= thresholds, simd.full(weight), 0
        )
        left, right = left + shares, right + (weight - shares)
        totals[label] += weight * forest.values[row]
        at = np.int64(label) * _LANES
        simd.store_whole(lefts, at, simd.load_whole(lefts, at) + shares * forest.values[row])
    share = left / (left + right)
    for label in range(len(totals)):
        gap = simd.load_whole(lefts, label * _LANES) - totals[label] * share
        squares += gap * gap
    simd.store_whole(cells, 0, squares / (share * right))


@by_mean_std
@by_reference
class TreesState(NamedTuple):
    memory: Memory
    forest: ExtraTrees
    shrinkage: float
    noise: Noise
    stds: np.ndarray  # Scratch.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "memory", "noise")
        keep_trees(self.forest, self.memory.history.seen[0], keeper)


@dataclass(frozen=True)
class Trees(Model):
    """Extremely randomised regression trees over the latest 30,000 rounds, grown online.

    Each arm has its own trees; where arms have features, they share them. A leaf splits as rounds
    reach it, and each tree is regrown whenever the memory has doubled, or sooner. Along a path,
    each node's mean is shrunk toward its parent's estimate. The std combines the disagreement
    between trees with the standard error of the leaves. A prediction costs O(K·trees·depth).

    Args:
        trees: how many.
        shrinkage: how many rounds a parent's estimate counts for in its child.
    """

    has_std = True
    widens = True
    usual_width = 0.5

    trees: int = 16
    shrinkage: float = 2.0

    def __post_init__(self) -> None:
        whole_number("trees", self.trees, most=_MOST_TREES)
        positive("shrinkage", self.shrinkage)

    def start(self, spec: Spec, key: int) -> TreesState:
        memory = start_memory(spec)
        forest = start_extra_trees(
            memory, int(self.trees), spec.n_heads, 1, (_LEAST_TO_SPLIT, NEVER), key
        )
        stds = np.zeros(spec.n_arms)
        return TreesState(memory, forest, float(self.shrinkage), start_recent_noise(), stds)

    def next_refit(self, state: TreesState, updates: int) -> int:
        return next_eviction(state.memory, updates)

    def refit(self, state: TreesState, updates: int) -> TreesState:
        changed = evict_and_rescale(state.memory, updates, state.forest.values)
        regrow(state.forest, state.memory, updates, every_tree=changed)
        return state


@kernel
@implements(predict_mean_std, TreesState)
def trees_mean_std(model: TreesState, x: np.ndarray, means: np.ndarray, stds: np.ndarray) -> None:
    memory, forest = model.memory, model.forest
    for arm in range(len(means)):
        if arm == 0 or x.ndim == 2:
            scale(memory.scaling, features_of(x, arm), memory.query)
        means[arm], disagreement, doubt = _estimate(
            forest.links, forest.numbers, arm % forest.roots, memory.query, model.shrinkage
        )
        stds[arm] = math.sqrt(disagreement + model.noise.estimate[0] * doubt)


@kernel
@implements(teach, TreesState)
def teach_trees(model: TreesState, x: np.ndarray, arm: int, loss: float, weight: float) -> float:
    """Learn from the played arm's features, and return the loss that was predicted before."""
    row = remember(model.memory, x, arm, loss, weight)
    forest, z = model.forest, model.memory.rows[row]
    predicted = _estimate(forest.links, forest.numbers, arm % forest.roots, z, model.shrinkage)[0]
    observe_error(model.noise, (loss - predicted) ** 2, 1.0)
    forest.values[row] = loss
    _insert(forest, model.memory, row)
    return predicted
