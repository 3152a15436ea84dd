"""Segments of a log's rows, each by one feature, in which importance weights can be checked."""

from typing import Any

import numpy as np
from scipy import special

from .features import Features

_FALSE_ALARMS = 1e-3  # The most that a sound log risks, over all its segments.
_QUANTILES = (0.1, 0.5, 0.9)
_BINS = np.arange(2 * len(_QUANTILES) + 1)  # Below the first, at it, between it and the next, …
_ROWS_FOR_EDGES = 2**14
_MOST_VALUES, _MOST_ROWS = 2**23, 2**20


def independent_rows(clusters: np.ndarray | None) -> Any:
    """The first row of each. A unit may keep its arm, and checks of the weights take no such."""
    return slice(None) if clusters is None else np.unique(clusters, return_index=True)[1]


class Segments:
    """The rows above and below a few quantiles of each shared feature.

    Attributes:
        rows: those looked at: all, or a sample of a large log. `width` more numbers may come with
            each of them.
        places: the features looked at: those that vary, of all or of the commonest sparse ones.
        values: `(rows, places)`.
    """

    def __init__(self, features: Features, width: int = 1) -> None:
        self.places, count = features.commonest(), len(features.shared)
        self.rows: Any = slice(None)
        if count > (most := min(_MOST_VALUES // max(len(self.places), width), _MOST_ROWS)):
            self.rows = np.random.default_rng(0).choice(count, max(most, 1), replace=False)
        values = features.values(self.rows, self.places)
        varies = values.min(axis=0) < values.max(axis=0)
        self.places, self.values = self.places[varies], np.asfortranarray(values[:, varies])

    def sums(self, *terms: Any) -> list[np.ndarray]:
        """Each term summed within each segment, as `(kinds of segment, m, places)`.

        A term is `(m, rows)`; or each row's weight, its group among `m`, and `m`.
        """
        found: list[list[np.ndarray]] = [[] for _ in terms]
        for values in self.values.T:
            sample = np.sort(values[:: -(-len(values) // _ROWS_FOR_EDGES)])
            edges = sample[(np.array(_QUANTILES) * len(sample)).astype(int)]
            # With ties, a bin between two edges may be empty.
            bins: Any = sum((values > x).view(np.int8) + (values >= x).view(np.int8) for x in edges)
            bins = bins.astype(np.intp)
            at_edges = np.array([(edges < x).sum() + (edges <= x).sum() for x in edges])[:, None]
            sides = np.vstack([at_edges < _BINS, at_edges > _BINS])
            members = np.vstack([sides, ~sides]).astype(float)
            for own, term in zip(found, terms, strict=True):
                own.append(members @ _histogram(bins, term).T)
        return [np.stack(own, axis=-1) if own else np.zeros((0, 1, 0)) for own in found]

    def critical_score(self, tests_each: int = 1) -> float:
        """How many standard errors chance does not reach in any of them (Bonferroni)."""
        tests = 4 * len(_QUANTILES) * max(len(self.places), 1) * tests_each
        return -float(special.ndtri(_FALSE_ALARMS / tests))


def _histogram(bins: np.ndarray, term: Any) -> np.ndarray:
    if isinstance(term, tuple):
        weights, groups, count = term
        sums = np.bincount(groups * len(_BINS) + bins, weights, count * len(_BINS))
        return sums.reshape(count, -1)
    if len(term) > len(_BINS):
        return term @ (bins[:, None] == _BINS).astype(term.dtype)
    return np.array([np.bincount(bins, each, len(_BINS)) for each in term])
