"""Bayesian ridge regression of each arm's loss."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import flag, implements, keeps, kernel, number, positive, simd

from .belief import mean_scores, note_round, posterior_update, project, project_all
from .gaussian import Gaussian, next_standardising, restandardise, start_belief, start_gaussian
from .model import Model, fit, predict, predict_mean_std
from .noise import (
    LARGEST_VARIANCE,
    PRIOR_LOSS,
    Noise,
    observe_error,
    start_noise,
    start_recent_noise,
)
from .whitening import whitening_of

_ROUNDING = 1e-12  # A penalty below this share of the features' squares could be lost beside them.


@keeps("belief", "noise")
class RidgeState(NamedTuple):
    belief: Gaussian  # Or a `Diagonal`.
    noise: Noise


@dataclass(frozen=True)
class Ridge(Model):
    """Linear regression of loss − ½, with an intercept and a normal prior on the weights.

    With A = ridge·I + Σxxᵀ over an arm's rounds, its std is noise·√(xᵀA⁻¹x). Where arms have
    features, they share the weights. A prediction costs O(Kdn) for n features that are not 0, and
    an update O(d²). On sparse contexts the posterior is diagonal, and a round costs O(Kn).

    Args:
        ridge: the penalty on the squared weights.
        noise: the standard deviation of a loss about its mean. By default it is learned from the
            residuals.
        forgetting: the share of their weight that past rounds lose in a round, for drift.
        standardise: whether features far from unit size are standardised by the first rounds.
    """

    has_std = True
    reads_sparse = True

    ridge: float = 1.0
    noise: float | None = None
    forgetting: float = 0.0
    standardise: bool = True

    def __post_init__(self) -> None:
        positive("ridge", self.ridge)
        flag("standardise", self.standardise)
        if self.noise is not None:
            positive("noise", self.noise)
        number("forgetting", self.forgetting, 0, 0.5)

    def start(self, spec: Spec, key: int) -> RidgeState:
        belief = start_belief("Ridge", spec, self.ridge, self.forgetting, self.standardise)
        return RidgeState(belief, start_noise(self.noise, self.forgetting))

    def next_refit(self, state: RidgeState, updates: int) -> int:
        return next_standardising(state.belief, updates)

    def refit(self, state: RidgeState, updates: int) -> RidgeState:
        if (rounds := restandardise(state.belief, updates)) is not None:
            state = RidgeState(state.belief, start_noise(self.noise, self.forgetting))
            _learn_again(state, rounds)
        return state


def start_inner_ridge(owner: str, heads: int, features: int, ridge: float) -> RidgeState:
    """For `regress`, on features that another model computes. All arms share a single head."""
    spec = Spec(heads, (features,)) if heads > 1 else Spec(2, (2, features))
    return RidgeState(start_gaussian(owner, spec, ridge), start_recent_noise())


def refit_ridge(
    model: RidgeState,
    features: np.ndarray,
    arms: np.ndarray,
    losses: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Replace all that `model` has learned by the solution for these rounds."""
    heads, size, squares = model.belief.rows, features.shape[1] + 1, LARGEST_VARIANCE
    for head, rows in enumerate(heads):
        own = slice(None) if len(heads) == 1 else arms == head
        roots = np.sqrt(weights[own])
        x = np.column_stack([features[own], np.ones(len(roots))]) * roots[:, None]
        y = (losses[own] - PRIOR_LOSS) * roots
        products = x.T @ x
        ridge = max(model.belief.precision, _ROUNDING * products.trace())
        root = whitening_of(products + ridge * np.eye(size)).T
        explained = root.T @ (x.T @ y)
        rows[:, :size], rows[:, size] = root, root @ explained
        squares += max(y @ y - explained @ explained, 0)
    model.belief.projected_x[:] = np.nan
    if model.noise.recency:
        model.noise.estimate[:] = squares / (1 + weights.sum()), 1 + weights.sum()


@implements(predict, RidgeState)
def _predict(model: RidgeState, x: np.ndarray, losses: np.ndarray) -> None:
    mean_scores(model.belief, x, losses)
    for arm in range(len(losses)):
        losses[arm] += PRIOR_LOSS


@implements(predict_mean_std, RidgeState)
def _predict_mean_std(
    model: RidgeState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    project_all(model.belief, x, means, stds)
    noise = model.noise.estimate[0]
    for arm in range(0, len(means), simd.WIDTH):
        simd.store(means, arm, PRIOR_LOSS + simd.load(means, arm))
        simd.store(stds, arm, simd.sqrt(noise * simd.load(stds, arm)))


@implements(fit, RidgeState)
def _fit(model: RidgeState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    mean, variance = project(model.belief, x, action)
    _condition(model, action, mean, variance, loss, weight)
    note_round(model.belief, x, action, loss, weight)


@kernel
def _learn_again(model: RidgeState, rounds: np.ndarray) -> None:
    for index in range(len(rounds)):
        row = rounds[index]
        regress(model, row[:-3], int(row[-3]), row[-2], row[-1])


@kernel
def regress(
    model: RidgeState, features: np.ndarray, arm: int, loss: float, weight: float
) -> tuple[float, float]:
    """The mean and std of an arm's loss; after which, unless `weight` is 0, it learns `loss`."""
    head = arm % len(model.belief.rows)
    mean, variance = project(model.belief, features, head)
    std = math.sqrt(model.noise.estimate[0] * variance)
    if weight > 0:
        _condition(model, head, mean, variance, loss, weight)
    return PRIOR_LOSS + mean, std


@kernel(inline=True)
def _condition(
    model: RidgeState, arm: int, mean: float, variance: float, loss: float, weight: float
) -> None:
    residual = loss - PRIOR_LOSS - mean
    posterior_update(model.belief, arm, variance, weight, weight * residual)
    if model.noise.recency:
        observe_error(model.noise, residual * residual / (1 + weight * variance), weight)
