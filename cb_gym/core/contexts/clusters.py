"""Where a table's contexts gather. It is found from contexts alone, so an agent may know it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

_MOST_ROWS, _MOST_VALUES = 2048, 2**20
_MOST_CELLS = 256
_CELLS_AN_ARM = (1, 1.5, 2, 3, 4, 6, 8)
_STEPS = 12


class Centres(NamedTuple):
    """Several clusterings, with `counts` centres each, one after another.

    Each feature is divided by its range in `spans` before a distance is taken.
    """

    points: np.ndarray
    counts: tuple[int, ...]
    spans: np.ndarray


class Clusters:
    """Clusterings of a sample of `contexts`, from coarse to fine, found when first asked for.

    They have from K to 8K cells. None but the coarsest has so many that EXP4's bound for one pass,
    √(2KT · cells · ln K), would exceed T.
    """

    def __init__(self, contexts: np.ndarray, n_arms: int) -> None:
        self._sample = sample(contexts) if contexts.size else None
        most = max(n_arms, len(contexts) / (2 * n_arms * math.log(n_arms)))
        counts = (int(n_arms * each) for each in _CELLS_AN_ARM)
        self._counts = sorted({min(count, _MOST_CELLS) for count in counts if count <= most})

    @cached_property
    def centres(self) -> Centres | None:
        """None in the copy that a stored agent holds, if nothing had asked for them."""
        return None if self._sample is None else k_means(self._sample, self._counts)

    def without_rows(self) -> Self:
        """What has been found so far: all that a stored agent needs of its table."""
        return self._of(vars(self).get("centres"))

    def to_dict(self) -> dict[str, Any]:
        found = vars(self).get("centres") or ()
        pairs = zip(Centres._fields, found, strict=False)
        return {name: np.asarray(values).tolist() for name, values in pairs}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        if not stored:
            return cls._of(None)
        points, spans = (np.array(stored[name], np.float32) for name in ("points", "spans"))
        return cls._of(Centres(points, tuple(stored["counts"]), spans))

    @classmethod
    def _of(cls, centres: Centres | None) -> Self:
        clusters = cls(np.zeros((0, 0)), 2)
        clusters.centres = centres
        return clusters


def sample(contexts: np.ndarray) -> np.ndarray:
    """Flat rows, drawn at random because a table's order may have a period."""
    size = min(len(contexts), _MOST_ROWS, max(1, _MOST_VALUES // contexts[0].size))
    rows = np.random.default_rng(0).choice(len(contexts), size, replace=False)
    return contexts[rows].reshape(size, -1)


def k_means(contexts: np.ndarray, counts: Sequence[int]) -> Centres:
    """Lloyd's algorithm for each count, or for fewer centres if fewer contexts differ.

    Ranges make it free of units. Standard deviations would too, but they make a feature that is
    nearly always 0 outweigh all others where it is not.
    """
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    low, high = contexts.min(axis=0).astype(float), contexts.max(axis=0).astype(float)
    spans = np.where(high > low, high - low, 1.0)
    rows = (contexts - low) / spans
    most = len(np.unique(rows, axis=0))
    with threadpool_limits(1):  # So that every worker rounds alike, and finds the same centres.
        distinct = {
            count: KMeans(count, max_iter=_STEPS, random_state=0).fit(rows).cluster_centers_
            for count in dict.fromkeys(min(count, most) for count in counts)
        }
    points = np.concatenate([*distinct.values()]) * spans + low
    return Centres(points.astype(np.float32), tuple(distinct), spans.astype(np.float32))
