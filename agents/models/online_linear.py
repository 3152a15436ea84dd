"""A linear model of each arm's loss, learned by gradient steps that size themselves."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, implements, kernel, number, positive, simd

from .model import Model, features_of, fit, predict
from .noise import add_dispersion, is_toss, start_dispersion, worth
from .sparse_linear import LEAST_SUM, SIZE_MEMORY, safe_rate, start_sparse_linear


class OnlineLinearState(NamedTuple):
    weights: np.ndarray  # (K, d), or (1, d) where arms have features.
    squares: np.ndarray  # Each weight's sum of squared gradients.
    biases: np.ndarray  # (2, K): the biases, and their sums of squared gradients.
    sizes: np.ndarray  # (3, d): each feature's non-zero count, sum of magnitudes, and their ratio.
    scaled: np.ndarray  # Scratch.
    rate: float
    kept: float
    n_features: int  # Both before padding.
    n_arms: int
    dispersion: np.ndarray

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(add_dispersion)
        keeper.array("dispersion", self.dispersion)
        for name in ("weights", "squares", "sizes"):
            keeper.array(name, getattr(self, name)[:, : self.n_features])
        keeper.array("biases", self.biases[:, : self.n_arms])


@dataclass(frozen=True)
class OnlineLinear(Model):
    """Logistic regression of each arm's loss, by AdaGrad (Duchi, Hazan and Singer 2011).

    Each feature is divided by its mean magnitude so far, so its units don't matter, and steady
    losses count for more than noisy ones, but no step of theirs overshoots. Where arms have
    features, they share the weights. A prediction costs O(Kd), and a step O(d); on sparse contexts,
    d is the number of features present.

    Args:
        rate: the size of the first steps.
        forgetting: the share of its past gradients that an arm forgets at each of its steps.
            Above 0, steps stop shrinking, and the model follows drift.
    """

    reads_sparse = True

    rate: float = 0.25
    forgetting: float = 0.0

    def __post_init__(self) -> None:
        positive("rate", self.rate)
        number("forgetting", self.forgetting, 0, 1)

    def start(self, spec: Spec, key: int) -> Any:
        if spec.sparse:
            return start_sparse_linear(spec.n_arms, float(self.rate), 1.0 - self.forgetting)
        width = simd.padded(spec.context_shape[-1])
        shape = (spec.n_heads, width)
        return OnlineLinearState(
            weights=np.zeros(shape, np.float32),
            squares=np.zeros(shape, np.float32),
            biases=np.zeros((2, simd.padded(spec.n_arms))),
            sizes=np.zeros((3, width), np.float32),
            scaled=np.zeros(width, np.float32),
            rate=float(self.rate),
            kept=1.0 - self.forgetting,
            n_features=spec.context_shape[-1],
            n_arms=spec.n_arms,
            dispersion=start_dispersion(),
        )


@implements(predict, OnlineLinearState)
def _predict(model: OnlineLinearState, x: np.ndarray, losses: np.ndarray) -> None:
    # The scores are matrix @ vector: arms' weights and the context, or the other way round.
    if x.ndim == 1:
        matrix, vector = model.weights, x
    else:
        matrix, vector = x, model.weights[0]
    for j in range(0, len(model.scaled), simd.WIDTH):
        simd.store(model.scaled, j, simd.load(vector, j) * simd.load(model.sizes[2], j))
    for arm in range(0, len(losses), simd.WIDTH):
        biases = simd.cast(simd.load(model.biases[0], arm), np.float32)
        odds = simd.exp(0 - biases - simd.products(matrix, arm, model.scaled))
        simd.store(losses, arm, simd.cast(1 / (1 + odds), np.float64))


@implements(fit, OnlineLinearState)
def _fit(model: OnlineLinearState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    row = action if x.ndim == 1 else 0
    _scale(model, features_of(x, action))
    weights, squares, biases = model.weights[row], model.squares[row], model.biases
    score = simd.full(np.float32(0))
    for j in range(0, len(weights), simd.WIDTH):
        score += simd.load(weights, j) * simd.load(model.scaled, j)
    prediction = 1 / (1 + math.exp(-biases[0, action] - simd.total(score)))
    rate, error = model.rate, weight * (prediction - loss)
    if not is_toss(model.dispersion, loss):
        weight *= worth(model.dispersion, prediction, loss)
        error, gains = weight * (prediction - loss), simd.full(np.float32(0))
        for j in range(0, len(weights), simd.WIDTH):
            square = simd.load(model.scaled, j) * simd.load(model.scaled, j)
            gains += square / simd.sqrt(1 + simd.load(squares, j) + error * error * square)
        rate = safe_rate(rate, weight * simd.total(gains), prediction, loss)

    biases[1, action] = model.kept * biases[1, action] + error * error
    biases[0, action] -= rate * error / math.sqrt(1 + biases[1, action])
    for j in range(0, len(weights), simd.WIDTH):
        gradient = error * simd.load(model.scaled, j)
        square = model.kept * simd.load(squares, j) + gradient * gradient
        simd.store(squares, j, square)
        step = rate * gradient / simd.sqrt(1 + square)
        simd.store(weights, j, simd.load(weights, j) - step)


@kernel(inline=True)
def _scale(model: OnlineLinearState, x: np.ndarray) -> None:
    """Count `x` in the features' sizes, and leave it divided by them in `scaled`."""
    counts, sums, ratios = model.sizes[0], model.sizes[1], model.sizes[2]
    for j in range(0, len(counts), simd.WIDTH):
        values, count = simd.load(x, j), simd.load(counts, j)
        kept = simd.where(count > SIZE_MEMORY, 0.5, simd.full(np.float32(1)))
        count = kept * simd.where(values != 0, count + 1, count)
        total = kept * (simd.load(sums, j) + simd.absolute(values))
        ratio = count / simd.maximum(total, LEAST_SUM)
        simd.store(counts, j, count)
        simd.store(sums, j, total)
        simd.store(ratios, j, ratio)
        simd.store(model.scaled, j, values * ratio)
