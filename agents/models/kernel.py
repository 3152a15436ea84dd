"""Gaussian-process regression of each arm's loss, through a bounded set of landmarks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import (
    NEVER,
    by_reference,
    implements,
    keeps,
    kernel,
    positive,
    whole_number,
)

from .history import History, Schedule
from .landmarks import JITTER, compare, nystrom_whitening, squared_distances
from .memory import Memory, remember, rescale, scale, start_memory
from .model import Model, by_mean_std, features_of, predict_mean_std, teach
from .ridge import RidgeState, regress, start_inner_ridge

_MOST_LANDMARKS = 2_000
_ROWS = 8192
# By default there are as many landmarks as keep a prediction within this many products.
_PRODUCTS = 2**18
_LEAST_TO_TUNE = 32
# The factor of one step, and the least and the most value.
_TUNING = {"bandwidth": (2.0, 1 / 16, 8.0), "ridge": (4.0, 1 / 256, 16.0)}


@keeps("columns", "whitening", "decay")
@by_reference
class Landmarks(NamedTuple):
    columns: np.ndarray  # (d, m), scaled.
    whitening: np.ndarray  # (m, m): the inverse Cholesky factor of their kernel matrix.
    decay: float  # The kernel is exp(−decay·squared distance).
    similarities: np.ndarray  # Scratch.


@by_mean_std
@keeps("memory", "landmarks", "regression", "bandwidth", "ridge")
@by_reference
class KernelState(NamedTuple):
    memory: Memory
    landmarks: Landmarks
    regression: RidgeState
    bandwidth: float
    ridge: float
    key: int
    features: np.ndarray  # Scratch, as is the next.
    stds: np.ndarray


@dataclass(frozen=True)
class Kernel(Model):
    """Ridge regression on the Nyström features of a Gaussian kernel.

    Each time the rounds double, up to 8,192, the landmarks are drawn anew from the contexts seen
    and the remembered rounds are learned again; settings left at None then move a step if that
    predicts those rounds better. Later rounds update the weights alone. Where arms have features,
    they share the weights. With m landmarks, a prediction costs O(md + Km²).

    Args:
        landmarks: m; by default 128, or fewer with more than 16 fixed arms.
        bandwidth: the kernel is exp(−squared distance/(bandwidth·its mean between landmarks)),
            on features scaled by rank and size.
        ridge: the variance of the noise, over that of the prior.
    """

    has_std = True
    widens = True

    landmarks: int | None = None
    bandwidth: float | None = None
    ridge: float | None = None

    def __post_init__(self) -> None:
        if self.landmarks is not None:
            whole_number("landmarks", self.landmarks, most=_MOST_LANDMARKS)
        for name in ("bandwidth", "ridge"):
            if getattr(self, name) is not None:
                positive(name, getattr(self, name))

    def start(self, spec: Spec, key: int) -> KernelState:
        arms = spec.n_arms if spec.actions.slot().keeps_places else 1  # Candidates may get more.
        count = int(self.landmarks or np.clip(math.isqrt(_PRODUCTS // arms), 16, 128))
        heads, ridge = spec.n_heads, float(self.ridge or 0.25)
        columns = np.zeros((spec.context_shape[-1], count), np.float32)
        none_yet = np.zeros((count, count), np.float32), 1.0, np.zeros(count, np.float32)
        return KernelState(
            memory=start_memory(spec, _ROWS),
            landmarks=Landmarks(columns, *none_yet),
            regression=start_inner_ridge("Kernel", heads, count, ridge),
            bandwidth=float(self.bandwidth or 1),
            ridge=ridge,
            key=key,
            features=np.zeros(count, np.float32),
            stds=np.zeros(spec.n_arms),
        )

    def next_refit(self, state: KernelState, updates: int) -> int:
        doubled = Schedule(1).after(updates)
        return doubled if doubled <= len(state.memory.rows) else NEVER

    def refit(self, state: KernelState, updates: int) -> KernelState:
        memory = state.memory
        rescale(memory, updates)
        seen = np.unique(memory.rows[: memory.history.seen[0]], axis=0)
        points = np.random.default_rng([state.key, updates]).permutation(seen)
        points = points[: len(state.features)].astype(np.float64)
        least_error, best = _relearned(state, points, state.bandwidth, state.ridge)
        for name, (step, least, most) in _TUNING.items():
            if updates < _LEAST_TO_TUNE or getattr(self, name) is not None:
                continue
            now = {"bandwidth": best.bandwidth, "ridge": best.ridge}
            for value in (now[name] / step, now[name] * step):
                if least <= value <= most:
                    error, other = _relearned(state, points, **{**now, name: value})
                    if error < least_error:
                        least_error, best = error, other
                        break
        return best


def _relearned(
    state: KernelState, points: np.ndarray, bandwidth: float, ridge: float
) -> tuple[float, KernelState]:
    """The squared error of predicting each remembered loss from the earlier, and the new state."""
    count, size = len(points), len(state.features)
    distances = squared_distances(points, points)
    decay = 1 / (bandwidth * max(distances.sum() / max(count * (count - 1), 1), JITTER))
    similarities = np.exp(-decay * distances)
    columns, whitening = np.zeros_like(state.landmarks.columns), np.zeros((size, size), np.float32)
    columns[:, :count], whitening[:count, :count] = points.T, nystrom_whitening(similarities)
    state = state._replace(
        landmarks=Landmarks(columns, whitening, float(decay), state.landmarks.similarities),
        regression=start_inner_ridge("Kernel", len(state.regression.belief.rows), size, ridge),
        bandwidth=bandwidth,
        ridge=ridge,
    )
    rows = state.memory.rows[: state.memory.history.seen[0]]
    error = _replay(state.landmarks, state.regression, state.features, rows, state.memory.history)
    return error, state


@kernel(inline=True)
@implements(predict_mean_std, KernelState)
def kernel_mean_std(model: KernelState, x: np.ndarray, means: np.ndarray, stds: np.ndarray) -> None:
    memory = model.memory
    for arm in range(len(means)):
        if arm == 0 or x.ndim == 2:
            scale(memory.scaling, features_of(x, arm), memory.query)
            _embed(model.landmarks, memory.query, model.features)
        means[arm], stds[arm] = regress(model.regression, model.features, arm, 0.0, 0.0)


@kernel(inline=True)
@implements(teach, KernelState)
def teach_kernel(model: KernelState, x: np.ndarray, arm: int, loss: float, weight: float) -> float:
    """Learn from the played arm's features, and return the loss that was predicted before."""
    memory = model.memory
    if memory.history.seen[0] < len(memory.rows):
        remember(memory, x, arm, loss, weight)
    scale(memory.scaling, x, memory.query)
    _embed(model.landmarks, memory.query, model.features)
    return regress(model.regression, model.features, arm, loss, weight)[0]


@kernel
def _replay(
    landmarks: Landmarks, ridge: RidgeState, features: np.ndarray, rows: np.ndarray, past: History
) -> float:
    arms, losses, weights, squares = past.arms, past.losses, past.weights, 0.0
    for row in range(len(rows)):
        _embed(landmarks, rows[row], features)
        error = losses[row] - regress(ridge, features, arms[row], losses[row], weights[row])[0]
        squares += weights[row] * error * error
    return squares


@kernel
def _embed(landmarks: Landmarks, z: np.ndarray, features: np.ndarray) -> None:
    similarities = landmarks.similarities
    compare(landmarks.columns, landmarks.decay, z, similarities)
    for i in range(len(features)):
        row, total = landmarks.whitening[i], np.float32(0)
        for j in range(len(features)):
            total += row[j] * similarities[j]
        features[i] = total
