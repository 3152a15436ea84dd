"""Searches for the shallow tree whose leaves' arms have the greatest total score.

A greedy search misses a rule whose first split gains nothing by itself, and the exact search of
policytree (Sverdrup and others 2020) tries every pair of splits. This one tries the best pair of
second splits under each of several first ones, and then moves each split to its best place given
the others, until none moves. A deeper tree adds the best split of each leaf, and does the same.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

NO_SPLIT = -1
_MOST_ROOTS = 12
_MOST_COLUMNS = 96
_MOST_PASSES = 3
_FEWEST_IN_A_LEAF, _LEAST_SHARE = 20, 0.02


class Splits(NamedTuple):
    """Every split that a tree may make, in order of feature and threshold.

    Attributes:
        columns, thresholds: a split asks whether that column of `values` is above its threshold.
        bins: `(n, splits)`, with a 1 at the highest split of each column that a row is above.
    """

    values: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    bins: Any

    @classmethod
    def of(cls, values: np.ndarray, edges: list[np.ndarray]) -> "Splits":
        sizes = np.array([*map(len, edges)], np.int32)
        pairs = zip(edges, values.T, strict=True)
        passed = np.array([own.searchsorted(each) for own, each in pairs], np.int32).T
        places = (passed + (sizes.cumsum(dtype=np.int32) - sizes - 1))[passed > 0]
        starts = np.append(0, (passed > 0).sum(axis=1).cumsum()).astype(np.int32)
        bins = csr_array((np.ones(len(places)), places, starts), (len(values), int(sizes.sum())))
        return cls(values, np.arange(len(sizes)).repeat(sizes), np.concatenate(edges), bins)

    def above(self, splits: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether each row is above its own split."""
        if not len(self.columns):
            return np.zeros(len(rows), np.bool_)
        return (self.values[rows, self.columns[splits]] > self.thresholds[splits]) & (splits >= 0)

    def descend(self, tree: np.ndarray, rows: np.ndarray, nodes: Any, levels: int) -> np.ndarray:
        """`tree` holds each node's split. The children of node i are 2i + 1 and 2i + 2."""
        nodes = np.broadcast_to(nodes, len(rows))
        for _ in range(levels):
            nodes = 2 * nodes + 1 + self.above(tree[nodes], rows)
        return nodes

    def leaves(self, tree: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.descend(tree, rows, 0, len(tree).bit_length()) - len(tree)


def totals(groups: np.ndarray, count: int, table: np.ndarray) -> np.ndarray:
    """`(count, K)`: the sum of the rows in each group."""
    return _members(groups, count).T @ table


def _members(groups: np.ndarray, count: int) -> Any:
    rows = len(groups)
    return csr_array((np.ones(rows), groups, np.arange(rows + 1)), (rows, count))


class Search:
    """On some `rows`, whose `scores` are `(rows, K)`."""

    def __init__(self, splits: Splits, rows: np.ndarray, scores: np.ndarray) -> None:
        self._splits, self._rows, self._bins = splits, rows, splits.bins[rows]
        self._scores = scores - scores.mean(axis=1, keepdims=True)
        self._counted = np.column_stack([self._scores, np.ones(len(rows))])
        self._fewest = max(_FEWEST_IN_A_LEAF, _LEAST_SHARE * len(rows))
        self._tiny = 1e-9 * float(abs(self._scores).sum())
        self._ends = splits.columns.searchsorted(splits.columns, "right")

    def trees(self, depth: int) -> list[np.ndarray]:
        """The best found of each depth, from 0."""
        trees = [np.zeros(0, np.int64)]
        for level in range(depth):
            if not len(self._ends):
                trees.append(np.full(2 ** (level + 1) - 1, NO_SPLIT))
            elif level == 1:
                trees.append(self._refined(self._two_levels()))
            else:
                trees.append(self._refined(np.append(trees[-1], self._last_level(trees[-1]))))
        return trees

    def _above(self, sums: np.ndarray) -> np.ndarray:
        """From sums in each bin to those above each split."""
        beyond = np.zeros((len(sums) + 1, *sums.shape[1:]))
        np.cumsum(sums[::-1], axis=0, out=beyond[-2::-1])
        return beyond[:-1] - beyond[self._ends]

    def _sums(self, groups: np.ndarray, count: int, table: np.ndarray) -> tuple[Any, Any]:
        """Each group's sums above each split, `(splits, count, columns)`, and in all."""
        bins, size = self._bins, len(self._ends)
        places = bins.indices + (size * groups).astype(np.int32).repeat(np.diff(bins.indptr))
        apart = csr_array((bins.data, places, bins.indptr), (len(groups), size * count))
        sums = (apart.T @ table).reshape(count, size, -1).swapaxes(0, 1)
        return self._above(sums), totals(groups, count, table)

    def _best(self, above: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best split of each group into two leaves, and its total score."""
        below, unsplit = whole - above, whole[:, :-1].max(axis=1)
        values = above[..., :-1].max(axis=2) + below[..., :-1].max(axis=2)
        values[np.minimum(above[..., -1], below[..., -1]) < self._fewest] = -np.inf
        gains = values.max(axis=0) > unsplit + self._tiny
        return np.where(gains, values.argmax(0), NO_SPLIT), np.where(gains, values.max(0), unsplit)

    def _last_level(self, tree: np.ndarray) -> np.ndarray:
        leaves = self._splits.leaves(tree, self._rows)
        return self._best(*self._sums(leaves, len(tree) + 1, self._counted))[0]

    def _two_levels(self) -> np.ndarray:
        table, splits = self._counted, self._splits
        above, whole = self._above(self._bins.T @ table), table.sum(axis=0)
        # The first splits are those along which the arms' advantages differ most, one a feature.
        share = above[:, -1] / whole[-1]
        gaps = ((above - share[:, None] * whole) ** 2).sum(axis=1)
        usable = np.flatnonzero(np.minimum(share, 1 - share) * whole[-1] >= self._fewest)
        order = usable[np.argsort(-gaps[usable] / (share * (1 - share))[usable] ** 0.5)]
        firsts = np.sort(np.unique(splits.columns[order], return_index=True)[1])
        roots = order[firsts][: np.clip(_MOST_COLUMNS // table.shape[1], 2, _MOST_ROOTS)]
        stump = self._best(above[:, None], whole[None])[0]
        if not len(roots := np.unique(np.append(roots, stump[stump >= 0]))):
            return np.full(3, NO_SPLIT)
        sides = splits.values[self._rows[:, None], splits.columns[roots]] > splits.thresholds[roots]
        parts = (sides[:, :, None] * table[:, None]).reshape(len(table), -1)
        inner = self._above(self._bins.T @ parts).reshape(len(above), len(roots), -1)
        lefts, low = self._best(above[:, None] - inner, whole - above[roots])
        rights, high = self._best(inner, above[roots])
        best = (low + high).argmax()
        return np.array([roots[best], lefts[best], rights[best]])

    def _refined(self, tree: np.ndarray) -> np.ndarray:
        depth, splits, rows = len(tree).bit_length(), self._splits, self._rows
        each = np.arange(len(rows))
        for _ in range(_MOST_PASSES * (depth > 1)):
            before = tree.copy()
            for level in range(depth - 1):
                arms = totals(splits.leaves(tree, rows), len(tree) + 1, self._scores).argmax(axis=1)
                nodes, first = splits.descend(tree, rows, 0, level), 2**level - 1
                ends = (
                    splits.descend(tree, rows, 2 * nodes + x, depth - level - 1) for x in (1, 2)
                )
                low, high = (self._scores[each, arms[end - len(tree)]] for end in ends)
                table = np.column_stack([high - low, np.ones(len(rows))])
                above, whole = self._sums(nodes - first, first + 1, table)
                small = np.minimum(above[..., 1], whole[:, 1] - above[..., 1]) < self._fewest
                gains, own = np.where(small, -np.inf, above[..., 0]), tree[first : 2 * first + 1]
                now = np.where(own >= 0, above[own, np.arange(len(own)), 0], 0)
                np.copyto(own, gains.argmax(axis=0), where=gains.max(axis=0) > now + self._tiny)
            if (tree == before).all():
                break
            tree[len(tree) // 2 :] = self._last_level(tree[: len(tree) // 2])
        return tree
