"""A loss that is smooth in the arm's number, for arms that are the bins of a range."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import InputError, Spec
from cb_gym.compiled import Keeper, implements, kernel, positive, simd, whole_number

from .model import Model, fit, predict
from .noise import add_dispersion, start_dispersion, worth

_MOST_WAVES = 256


class WavesState(NamedTuple):
    weights: np.ndarray  # (d + 1, waves). The last row is the intercept's.
    squares: np.ndarray  # Each weight's sum of squared gradients.
    sizes: np.ndarray  # (3, d): each feature's non-zero count, sum of magnitudes, and their ratio.
    heights: np.ndarray  # (waves, K): each cosine in the middle of each bin.
    steps: np.ndarray  # Of each cosine.
    amplitudes: np.ndarray  # Scratch: of each cosine, in the latest context.
    dispersion: np.ndarray

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(add_dispersion)
        keeper.fields(self, "weights", "squares", "sizes", "dispersion")


def cosines(count: int, n_arms: int) -> np.ndarray:
    """`(count, K)`: the first of the discrete cosine basis."""
    return np.cos(np.pi * np.outer(np.arange(count), (np.arange(n_arms) + 0.5) / n_arms))


@dataclass(frozen=True)
class Waves(Model):
    """The loss's log-odds are a sum of cosines over the arms, whose amplitudes are linear in x.

    So each round teaches it of every arm. It learns by AdaGrad, and slow waves take the largest
    steps: the broad shape comes first and detail later, with no bandwidth to set. Each feature is
    divided by its mean magnitude so far, and steady losses count for more than noisy ones. A round
    costs O(waves·(d + K)).

    Args:
        waves: how many cosines. The last has so many half-periods, less one.
        rate: the size of the first steps.
    """

    waves: int = 16
    rate: float = 0.1

    def __post_init__(self) -> None:
        whole_number("waves", self.waves, most=_MOST_WAVES)
        positive("rate", self.rate)

    def start(self, spec: Spec, key: int) -> WavesState:
        if spec.has_arm_features:
            raise InputError("Waves needs one context that all arms share, not arms' features.")
        count, width = int(self.waves), spec.context_size
        weights, squares = np.zeros((2, width + 1, count))
        steps = self.rate / np.sqrt(np.maximum(np.arange(count), 1))
        heights = cosines(count, spec.n_arms)
        sizes, amplitudes = np.zeros((3, width)), np.zeros(count)
        return WavesState(weights, squares, sizes, heights, steps, amplitudes, start_dispersion())


@kernel(inline=True)
def _sum_amplitudes(model: WavesState, x: np.ndarray) -> None:
    for wave in range(0, len(model.steps), simd.WIDTH):
        total = simd.load(model.weights[len(x)], wave)
        for j in range(len(x)):
            total += x[j] * model.sizes[2, j] * simd.load(model.weights[j], wave)
        simd.store(model.amplitudes, wave, total)


@implements(predict, WavesState)
def _predict(model: WavesState, x: np.ndarray, losses: np.ndarray) -> None:
    _sum_amplitudes(model, x)
    for arm in range(0, len(losses), simd.WIDTH):
        score = simd.full(0.0)
        for wave in range(len(model.steps)):
            score -= model.amplitudes[wave] * simd.load(model.heights[wave], arm)
        odds = simd.exp(simd.cast(score, np.float32))
        simd.store(losses, arm, simd.cast(1 / (1 + odds), np.float64))


@implements(fit, WavesState)
def _fit(model: WavesState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    sizes, slopes, score = model.sizes, model.amplitudes, 0.0
    for j in range(len(x)):
        sizes[0, j] += x[j] != 0
        sizes[1, j] += abs(x[j])
        sizes[2, j] = sizes[0, j] / max(sizes[1, j], 1e-300)
    _sum_amplitudes(model, x)
    for wave in range(len(slopes)):
        score += model.amplitudes[wave] * model.heights[wave, action]
    prediction = 1 / (1 + math.exp(-score))
    error = weight * worth(model.dispersion, prediction, loss) * (prediction - loss)
    for wave in range(len(slopes)):
        slopes[wave] = error * model.heights[wave, action]
    for j in range(len(x) + 1):
        value = x[j] * sizes[2, j] if j < len(x) else 1.0
        weights, squares = model.weights[j], model.squares[j]
        for wave in range(0, len(slopes), simd.WIDTH):
            gradient = value * simd.load(slopes, wave)
            square = simd.load(squares, wave) + gradient * gradient
            simd.store(squares, wave, square)
            step = simd.load(model.steps, wave) * gradient / simd.sqrt(1 + square)
            simd.store(weights, wave, simd.load(weights, wave) - step)
