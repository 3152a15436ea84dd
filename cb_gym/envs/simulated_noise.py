"""Draws outcomes that have a given mean, and look like a log's own.

The log's outcomes are sorted by their predicted mean, and cut into pools whose means rise (isotonic
regression). A draw comes from one of the two pools on either side of its mean, with the chances
that give that mean. So clicks stay 0 or 1, ratings keep their steps, and amounts that are mostly
zero keep their zeros and their tail.
"""

import itertools

import numpy as np
from scipy.optimize import isotonic_regression

_FEWEST_IN_A_POOL = 25
_FEWEST_OF_AN_ARM = 100


class Noise:
    """An arm with enough rows has pools of its own. `arms` is None where no arm lasts.

    Attributes:
        least, most: each arm's extreme means.
    """

    def __init__(
        self, outcomes: np.ndarray, predicted: np.ndarray, arms: np.ndarray | None, n_arms: int
    ) -> None:
        order, ordered = np.argsort(predicted, kind="stable"), np.sort(outcomes)
        counts = np.zeros(n_arms) if arms is None else np.bincount(arms, minlength=n_arms)
        own = np.flatnonzero(counts >= _FEWEST_OF_AN_ARM)
        parts = [outcomes[order]]
        parts += [] if arms is None else [parts[0][arms[order] == arm] for arm in own]
        self._values, start = np.concatenate([ordered, *parts]), len(ordered)
        self._pools, self._groups = [], np.zeros(n_arms, np.int64)
        self._groups[own] = 1 + np.arange(len(own))
        for part in parts:
            cuts = np.linspace(0, len(part), len(part) // _FEWEST_IN_A_POOL + 2).astype(int)
            means = np.add.reduceat(part, cuts[:-1]) / np.diff(cuts)
            cuts = start + cuts[isotonic_regression(means, weights=np.diff(cuts)).blocks]
            pools = [*itertools.pairwise(cuts)]
            # Two more hold all the log's outcomes below the first's mean, and above the last's.
            low, high = (self._values[slice(*pools[at])].mean() for at in (0, -1))
            slack = 1e-9 * (ordered[-1] - ordered[0])
            below, above = ordered.searchsorted(low - slack), ordered.searchsorted(high + slack)
            pools = [(0, below)] * bool(below) + pools + [(above, len(ordered))] * bool(slack)
            pools = [each for each in pools if each[0] < each[1]]
            means = np.array([self._values[slice(*each)].mean() for each in pools])
            self._pools.append((np.maximum.accumulate(means), *np.array(pools).T))
            start += len(part)
        ends = np.array([means[[0, -1]] for means, _, _ in self._pools])
        self.least, self.most = ends[self._groups].T

    def draw(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        """`means` are `(n, K)`, between `least` and `most`."""
        outcomes, (sides, picks) = np.empty(means.shape), rng.random((2, *means.shape))
        for group in np.unique(self._groups):
            levels, starts, stops = self._pools[group]
            at = slice(None), np.flatnonzero(self._groups == group)
            places = np.interp(means[at], levels, np.arange(len(levels))) + sides[at]
            pools = places.astype(int).clip(max=len(levels) - 1)
            offsets = (picks[at] * (stops - starts)[pools]).astype(int)
            outcomes[at] = self._values[starts[pools] + offsets]
        return outcomes
