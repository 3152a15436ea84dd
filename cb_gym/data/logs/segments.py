"""Segments of a log's rows, each by one feature, in which importance weights can be checked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .features import Features

_FALSE_ALARMS = 1e-3  # The most that a sound log risks, over all its segments.
_QUANTILES = (0.1, 0.5, 0.9)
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
        varies = (values != values[:1]).any(axis=0)
        self.places, self.values = self.places[varies], values[:, varies]

    def sums(self, *terms: Any) -> Iterator[list[np.ndarray]]:
        """For each kind of segment, each `(m, rows)` matrix summed within it, as `(m, places)`."""
        wholes = [each @ np.ones((len(self.values), 1), np.float32) for each in terms]
        ordered = np.sort(self.values, axis=0)
        for edge in ordered[(np.array(_QUANTILES) * len(ordered)).astype(int)]:
            for members in (self.values > edge, self.values < edge):
                inside = [each @ members.astype(np.float32) for each in terms]
                yield inside
                yield [whole - part for whole, part in zip(wholes, inside, strict=True)]

    def critical_score(self, tests_each: int = 1) -> float:
        """How many standard errors chance does not reach in any of them (Bonferroni)."""
        tests = 4 * len(_QUANTILES) * max(len(self.places), 1) * tests_each
        return -float(special.ndtri(_FALSE_ALARMS / tests))
