"""The features that filters read: a context's own, those of a kernel, or the nodes of trees.

Diagonal filters learn slowly from correlated features, so dense ones are turned to principal axes.
"""

import math
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import NEVER, Keeper, by_reference, kernel, simd

from .filters import Filters
from .history import filled
from .landmarks import compare, nystrom_whitening, squared_distances
from .memory import Memory
from .trees import CHILD, FEATURE, NONE, THRESHOLD, ExtraTrees, grow_anew, start_extra_trees

_SAMPLE = 1000  # Axes, landmarks and each cut are chosen on at most so many rounds.
_FIRST_RANKS = (0, 8, 24)  # Of the kernel's axes of each kind.
_COARSE_NODES = 31
_CUTS, _LEAST_TO_SPLIT = 16, 8
_LEAF = -1
_SPARE_NODES = 2  # A node splits if it has so many times an even share of the rounds.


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
    """Grow them on how each loss differs from its arm's mean. Returns the largest's nodes.

    A quarter of the trees look for what the arms share, and the rest for what sets them apart.
    """
    _, arms, losses, _ = filled(memory.history)
    gaps = losses - losses[0]
    gaps -= (np.bincount(arms, gaps) / np.maximum(np.bincount(arms), 1))[arms]
    gaps = np.sign(gaps) * np.sqrt(np.abs(gaps))  # Or a few large losses would choose the cuts.
    (count, nodes), key = basis.cuts.shape, int(rng.integers(2**62))
    sizes = max(_LEAST_TO_SPLIT, _SPARE_NODES * len(arms) // nodes), NEVER
    forest = start_extra_trees(memory, count, 1, arms.max() + 1, sizes, key, _SAMPLE, _CUTS)
    forest.values[: len(arms)] = gaps / (np.abs(gaps).max() or 1)
    for labels, some in zip((0, arms), np.split(np.arange(count), [count // 4]), strict=True):
        forest.labels[: len(arms)] = labels
        grow_anew(forest, memory, some)
    basis.links[:] = _LEAF
    return _copy_tops(forest, basis, np.zeros(nodes, np.int64))


@kernel
def _copy_tops(forest: ExtraTrees, basis: Basis, origins: np.ndarray) -> int:
    """Level by level, as far as there is room."""
    most = 1
    for tree in range(len(basis.links)):
        node, used = 0, 1
        while node < used and used + 2 <= len(origins):
            links = forest.links[tree, origins[node]]
            if links[FEATURE] != NONE:
                basis.links[tree, node, 0], basis.links[tree, node, 1] = links[FEATURE], used
                basis.cuts[tree, node] = forest.numbers[tree, origins[node], THRESHOLD]
                origins[used], origins[used + 1], used = links[CHILD], links[CHILD] + 1, used + 2
            node += 1
        most = max(most, used)
    return most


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
