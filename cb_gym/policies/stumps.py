"""Decision stumps: one arm up to a threshold of one feature, another above it."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import gymnasium as gym
import numpy as np

from ..core.actions.arms import MAX_ARMS
from ..core.contexts.context import UNBOUNDED
from ..core.errors import InputError
from ..core.settings import whole_number
from ..core.spec import Spec
from .partitions import Partitions
from .policy_class import check_arms


@dataclass(frozen=True, eq=False)
class Stumps(Partitions):
    """The K constant policies, then each ordered pair of distinct arms on each split.

    Split `s` asks whether `context[features[s]] > thresholds[s]`, on the flattened context.
    """

    _advice_is_checked = True
    n_cells = 2

    n_arms: int
    features: np.ndarray
    thresholds: np.ndarray

    def __post_init__(self) -> None:
        whole_number("n_arms", self.n_arms, most=MAX_ARMS)
        features = np.array(self.features, np.int64)
        thresholds = np.array(self.thresholds, np.float32)
        if features.ndim != 1 or features.shape != thresholds.shape or (features < 0).any():
            raise InputError("Stumps needs one feature number, from 0, for each threshold.")
        if not np.isfinite(thresholds).all():
            raise InputError("Stumps needs finite thresholds.")
        object.__setattr__(self, "features", features)
        object.__setattr__(self, "thresholds", thresholds)

    @classmethod
    def of(cls, env: gym.Env | Spec, cuts: int = 7) -> "Stumps":
        """Up to `cuts` thresholds for each feature, from the env's public description.

        They lie at its quantiles where those are published, else evenly between its bounds,
        else at the quantiles of a standard normal.
        """
        spec = Spec.of(env)
        levels = np.arange(1, whole_number("cuts", cuts) + 1) / (cuts + 1)
        if spec.quantiles is not None:
            splits = [_between_quantiles(row, levels) for row in spec.quantiles]
        else:
            low, high = (np.broadcast_to(each, spec.context_shape).ravel() for each in spec.bounds)
            splits = [_between_bounds(*pair, levels) for pair in zip(low, high, strict=True)]
        features = np.repeat(np.arange(len(splits)), [len(each) for each in splits])
        return cls(spec.n_arms, features, np.concatenate([[], *splits]))

    @property
    def size(self) -> int:
        return self.n_arms + len(self.features) * self.n_arms * (self.n_arms - 1)

    @property
    def n_partitions(self) -> int:
        return max(1, len(self.features))

    def cells(self, contexts: np.ndarray) -> np.ndarray:
        if not len(self.features):
            return np.zeros((len(contexts), 1), np.int16)
        return self._above(contexts).astype(np.int16, order="C")

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        rows, above = len(contexts), self._above(contexts)
        advice = np.empty((rows, self.size), np.int16)
        advice[:, : self.n_arms] = np.arange(self.n_arms)
        advice[:, self.n_arms :] = self._pairs.take(above.view(np.int8), axis=0).reshape(rows, -1)
        return advice

    def check_fits(self, n_arms: int, context_shape: tuple[int, ...]) -> None:
        check_arms(self, self.n_arms, n_arms)
        if (last := self.features.max(initial=-1)) >= math.prod(context_shape):
            raise InputError(f"A stump reads feature {last}; contexts have shape {context_shape}.")

    def _above(self, contexts: np.ndarray) -> np.ndarray:
        return contexts.reshape(len(contexts), -1).take(self.features, axis=1) > self.thresholds

    @cached_property
    def _pairs(self) -> np.ndarray:
        """Row 0 holds each pair's arm up to the threshold, row 1 its arm above."""
        return np.array(np.nonzero(~np.eye(self.n_arms, dtype=bool)), np.int16)


def _between_quantiles(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Halfway between known values, so that a feature of two values gets exactly one split."""
    values = np.unique(quantiles)
    if len(values) > len(levels) + 1:
        picked = quantiles[np.round(levels * (len(quantiles) - 1)).astype(int)]
        below = np.unique(np.minimum(np.searchsorted(values, picked), len(values) - 2))
    else:
        below = np.arange(len(values) - 1)
    return (values[below] + values[below + 1]) / 2


def _between_bounds(low: float, high: float, levels: np.ndarray) -> np.ndarray:
    if low > -UNBOUNDED and high < UNBOUNDED:
        return np.unique(low + levels * (high - low))
    normal = np.array([NormalDist().inv_cdf(level) for level in levels])
    if low > -UNBOUNDED:
        return low + np.exp(normal)
    return high - np.exp(normal) if high < UNBOUNDED else normal
