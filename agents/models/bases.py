"""The features that filters read: a context's own, those of a kernel, or the nodes of trees.

Diagonal filters learn slowly from correlated features, so dense ones are turned to principal axes.
"""

import math
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import Keeper, by_reference, kernel, simd, subkey, uniform

from .filters import Filters
from .history import filled
from .landmarks import compare, nystrom_whitening, squared_distances
from .memory import Memory

_SAMPLE = 1000  # Axes, landmarks and each cut are chosen on at most so many rounds.
_FIRST_RANKS = (0, 8, 24)  # Of the kernel's axes of each kind.
_COARSE_NODES = 31
_CUTS, _LEAST_TO_SPLIT = 12, 8
_LEAF = -1
_TRIES_A_CUT = 6


@by_reference
class Basis(NamedTuple):
    """Any of its parts may be empty. With no axes, the features are the context's own."""

    landmarks: np.ndarray  # (d, m). The axes are of the similarities to them, if there are any.
    axes: np.ndarray  # (axes, m or d)
    offsets: np.ndarray
    gain: np.ndarray  # What multiplies the context, or its squared distances to the landmarks.
    links: np.ndarray  # (trees, nodes, 2): a node's feature and first child. Siblings are adjacent.
    cuts: np.ndarray
    similarities: np.ndarray  # Scratch, as is the next.
    paths: np.ndarray  # (depth, trees): the nodes that a context passes.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "landmarks", "axes", "offsets", "gain", "links", "cuts")
        features, children = self.links[..., 0], self.links[..., 1]
        nodes = self.links.shape[1]
        onward = (children > np.arange(nodes)) & (children < nodes - 1)
        known = (features >= 0) & (features < len(self.landmarks))
        keeper.check((known & onward | (features == _LEAF)).all(), "links make no tree")


def start_basis(
    width: int, axes: int = 0, landmarks: int = 0, trees: int = 0, nodes: int = 0
) -> Basis:
    axes = min(axes, landmarks or width)
    return Basis(
        landmarks=np.zeros((width, landmarks), np.float32),
        axes=np.zeros((axes, landmarks or width), np.float32),
        offsets=np.zeros(axes, np.float32),
        gain=np.zeros(1, np.float32),
        links=np.full((trees, nodes, 2), _LEAF, np.int32),
        cuts=np.zeros((trees, nodes), np.float32),
        similarities=np.zeros(landmarks, np.float32),
        paths=np.zeros((nodes + 1, trees), np.uint32),
    )


def count_features(basis: Basis) -> int:
    return (len(basis.axes) or len(basis.landmarks)) + basis.cuts.size


def fit_basis(basis: Basis, memory: Memory, rng: np.random.Generator) -> np.ndarray:
    """Fit it to the remembered rounds, and return the kind of each feature that is in use."""
    size = memory.history.seen[0]
    points = memory.rows[rng.choice(size, min(size, _SAMPLE), replace=False)]
    if not len(basis.axes):
        basis.gain[0] = 1 / _length(points)
        return np.ones(points.shape[1], np.uint8)
    if len(basis.similarities):
        similarities, whitening = _fit_landmarks(basis, points.astype(np.float64))
        _fit_axes(basis, (similarities @ whitening).astype(np.float32), rng)
        basis.axes[:] = basis.axes @ whitening.T
        # The first axes are nearly linear and the last wiggle, so priors by rank learn smoothness.
        return np.digitize(np.arange(len(basis.axes)), _FIRST_RANKS)
    _fit_axes(basis, points, rng)
    nodes = np.arange(_fit_trees(basis, memory, rng) if len(basis.cuts) else 0)
    of_nodes = np.repeat(2 + (nodes >= _COARSE_NODES), len(basis.cuts))
    return np.append(np.ones(len(basis.axes), int), of_nodes)


def _length(points: np.ndarray) -> float:
    return math.sqrt(np.vdot(points, points).item() / len(points) + 1e-9)


def _fit_landmarks(basis: Basis, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' similarities to them, and the matrix that makes those Nyström features."""
    chosen = np.arange(len(basis.similarities)) % len(points)
    distances = squared_distances(points, points[chosen])
    gain = -1 / (distances.mean() + 1e-3)
    basis.landmarks[:], basis.gain[0] = points[chosen].T, gain
    similarities = np.exp(gain * distances)
    return similarities, nystrom_whitening(similarities[chosen]).T


def _fit_axes(basis: Basis, points: np.ndarray, rng: np.random.Generator) -> None:
    """Principal axes; of wide points by subspace iteration, so that the width is never squared.

    Importing scikit-learn's takes half a second, which is more than most runs do.
    """
    centre = points.mean(axis=0)
    gaps, (count, width) = points - centre, basis.axes.shape
    if width <= 2 * count:
        axes = np.linalg.eigh(gaps.T @ gaps)[1][:, : -count - 1 : -1]
    else:
        axes = rng.standard_normal((width, count), np.float32)
        for _ in range(2):
            axes = np.linalg.qr(gaps.T @ (gaps @ axes))[0]
        along = gaps @ axes
        axes = axes @ np.linalg.eigh(along.T @ along)[1][:, ::-1]
    axes = axes / _length(gaps @ axes)
    basis.axes[:], basis.offsets[:] = axes.T, centre @ axes


def _fit_trees(basis: Basis, memory: Memory, rng: np.random.Generator) -> int:
    """Grow them on how each loss differs from its arm's mean. Returns the largest's nodes."""
    _, arms, losses, _ = filled(memory.history)
    gaps = losses - losses[0]
    gaps -= (np.bincount(arms, gaps) / np.maximum(np.bincount(arms), 1))[arms]
    gaps = np.sign(gaps) * np.sqrt(np.abs(gaps))  # Or a few large losses would choose the cuts.
    gaps /= np.abs(gaps).max() or 1
    basis.links[:] = _LEAF
    bounds, sums = np.zeros((basis.cuts.shape[1], 2), np.int64), np.zeros((arms.max() + 1, 4))
    rounds, order = (memory.columns, arms, gaps), rng.permutation(len(arms))
    keys = rng.integers(2**62, size=len(basis.cuts)).tolist()
    return max(
        _grow(links, cuts, *rounds, np.roll(order, key % len(order)), bounds, sums, key)
        for links, cuts, key in zip(basis.links, basis.cuts, keys, strict=True)
    )


@kernel
def _grow(
    links: np.ndarray,
    cuts: np.ndarray,
    columns: np.ndarray,
    arms: np.ndarray,
    gaps: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    sums: np.ndarray,
    key: int,
) -> int:
    """One tree for all arms, level by level: each node takes the best of a few random cuts."""
    bounds[0, 1], node, used = len(order), 0, 1
    while node < used and used + 2 <= len(links):
        start, stop = bounds[node, 0], bounds[node, 1]
        rows, best, tried = order[start : min(stop, start + _SAMPLE)], 1e-12, 0
        for _ in range(_CUTS * _TRIES_A_CUT * (len(rows) >= _LEAST_TO_SPLIT)):
            key = subkey(key, 0)
            feature = int(uniform(key, 1) * len(columns))
            column = columns[feature]
            one = other = column[rows[int(uniform(key, 2) * len(rows))]]
            for draw in range(4, 12):
                other = column[rows[int(uniform(key, draw) * len(rows))]] if other == one else other
            cut = np.float32(min(one, other) + uniform(key, 3) * abs(one - other))
            if cut < max(one, other):
                gain, tried = _gain(column, cut, rows, arms, gaps, sums), tried + 1
                if gain > best:
                    best, links[node, 0], cuts[node] = gain, feature, cut
            if tried == _CUTS:
                break
        if links[node, 0] != _LEAF:
            middle, column = start, columns[links[node, 0]]
            for place in range(start, stop):
                row = order[place]
                order[place], order[middle] = order[middle], row
                middle += column[row] <= cuts[node]
            bounds[used, 0], bounds[used, 1] = start, middle
            bounds[used + 1, 0], bounds[used + 1, 1] = middle, stop
            links[node, 1], used = used, used + 2
        node += 1
    return used


@kernel
def _gain(
    column: np.ndarray,
    cut: np.floating,
    rows: np.ndarray,
    arms: np.ndarray,
    gaps: np.ndarray,
    sums: np.ndarray,
) -> float:
    """The squared error that a cut saves on all arms together, and on each apart."""
    for arm in range(len(sums)):
        sums[arm, 0] = sums[arm, 1] = sums[arm, 2] = sums[arm, 3] = 0
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        played, side = np.uint64(arms[row]), np.uint64(2 * (column[row] > cut))
        sums[played, side] += 1
        sums[played, side + np.uint64(1)] += gaps[row]
    gain = lefts = left = rights = right = 0.0
    for arm in range(len(sums)):
        gain += _saved(sums[arm, 0], sums[arm, 1], sums[arm, 2], sums[arm, 3])
        lefts, left = lefts + sums[arm, 0], left + sums[arm, 1]
        rights, right = rights + sums[arm, 2], right + sums[arm, 3]
    return gain + _saved(lefts, left, rights, right)


@kernel
def _saved(lefts: float, left: float, rights: float, right: float) -> float:
    rounds = max(lefts + rights, 1.0)
    return (left * rights - right * lefts) ** 2 / (rounds * (lefts * rights + rounds))


@kernel
def turn(basis: Basis, point: np.ndarray, along: np.ndarray) -> None:
    """Write where a point lies along each axis."""
    for first in range(0, len(basis.axes), simd.WIDTH):
        products = simd.products(basis.axes, first, point)
        simd.store(along, first, products - simd.load(basis.offsets, first))


@kernel
def describe(basis: Basis, z: np.ndarray, filters: Filters) -> None:
    """List the features of a scaled context."""
    places, values, count = filters.places, filters.values, len(basis.axes)
    for j in range(0 if count else len(z)):
        places[count], values[count] = j, z[j] * basis.gain[0]
        count += z[j] != 0
    compare(basis.landmarks, -basis.gain[0], z, basis.similarities)
    turn(basis, basis.similarities if len(basis.similarities) else z, values)
    for axis in range(len(basis.axes)):
        places[axis] = axis
    filters.terms[0] = _list_nodes(basis, z, places, values, count)


@kernel(inline=True)
def _list_nodes(
    basis: Basis, z: np.ndarray, places: np.ndarray, values: np.ndarray, count: int
) -> int:
    """Every second node on each tree's path, and its leaf. Trees go in step, so waits overlap."""
    links, paths, trees, depth = basis.links, basis.paths, len(basis.links), 0
    moving = trees > 0 and len(z) > 0
    while moving:
        moving = False
        for tree in range(trees):
            node = paths[depth, tree]
            feature = links[tree, node, 0]
            inner = feature != _LEAF
            beyond = z[np.uint32(feature * inner)] > basis.cuts[tree, node]
            paths[depth + 1, tree] = links[tree, node, 1] + beyond if inner else node
            moving |= inner
        depth += 1
    for tree in range(trees):
        last = np.uint32(0)
        for level in range(2, depth + 1, 2):
            node = paths[level, tree]
            places[count], values[count] = (
                len(basis.axes) + node * trees + tree,
                1 / math.sqrt(trees),
            )
            count, last = count + (node != last), node
    return count
