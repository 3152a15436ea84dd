"""Bayesian probit regression of each arm's loss."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, flag, implements, kernel, number, positive

from .belief import note_round, posterior_update, project, project_all
from .gaussian import Gaussian, next_standardising, restandardise, start_belief
from .model import Model, fit, predict, predict_mean_std
from .noise import add_dispersion, is_toss, start_dispersion, worth

_ROOT_HALF = math.sqrt(0.5)
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# Beyond this many standard deviations, a normal tail would underflow.
_FARTHEST = 30.0


class ProbitState(NamedTuple):
    belief: Gaussian  # Or a `Diagonal`.
    variances: np.ndarray  # Scratch.
    dispersion: np.ndarray

    def keep(self, keeper: Keeper) -> "ProbitState":
        keeper.migrate(add_dispersion)
        return keeper.fields(self, "belief", "dispersion")


@dataclass(frozen=True)
class Probit(Model):
    """Expected loss Φ(w·x + b), with a normal posterior over the weights.

    After each loss the posterior is replaced by the normal of the same mean and covariance
    (assumed density filtering). A loss between 0 and 1 counts as that share of a 1 and the rest
    of a 0, and for more the less noisy such losses prove. Scores are w·x + b. Where arms have
    features, they share the weights. It costs what `Ridge` does.

    Args:
        ridge: the precision of the prior on each weight.
        forgetting: the share of their weight that past rounds lose in a round, for drift.
        standardise: whether features far from unit size are standardised by the first rounds.
    """

    has_std = True
    reads_sparse = True

    ridge: float = 1.0
    forgetting: float = 0.0
    standardise: bool = True

    def __post_init__(self) -> None:
        positive("ridge", self.ridge)
        flag("standardise", self.standardise)
        number("forgetting", self.forgetting, 0, 0.5)

    def start(self, spec: Spec, key: int) -> ProbitState:
        belief = start_belief("Probit", spec, self.ridge, self.forgetting, self.standardise)
        return ProbitState(belief, np.zeros(spec.n_arms), start_dispersion())

    def next_refit(self, state: ProbitState, updates: int) -> int:
        return next_standardising(state.belief, updates)

    def refit(self, state: ProbitState, updates: int) -> ProbitState:
        if (rounds := restandardise(state.belief, updates)) is not None:
            state.dispersion[:] = start_dispersion()
            _learn_again(state, rounds)
        return state


@implements(predict, ProbitState)
def _predict(model: ProbitState, x: np.ndarray, losses: np.ndarray) -> None:
    project_all(model.belief, x, losses, model.variances)
    for arm in range(len(losses)):
        losses[arm] = normal_cdf(losses[arm] / math.sqrt(1 + model.variances[arm]))


@implements(predict_mean_std, ProbitState)
def _predict_mean_std(
    model: ProbitState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    project_all(model.belief, x, means, stds)
    for arm in range(len(means)):
        stds[arm] = math.sqrt(stds[arm])


@implements(fit, ProbitState)
def _fit(model: ProbitState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    _condition(model, x, action, loss, weight)
    note_round(model.belief, x, action, loss, weight)


@kernel
def _learn_again(model: ProbitState, rounds: np.ndarray) -> None:
    for index in range(len(rounds)):
        row = rounds[index]
        _condition(model, row[:-3], int(row[-3]), row[-2], row[-1])


@kernel(inline=True)
def _condition(model: ProbitState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    mean, variance = project(model.belief, x, action)
    if not is_toss(model.dispersion, loss):
        weight *= worth(model.dispersion, normal_cdf(mean / math.sqrt(1 + variance)), loss)
    precision, gradient = probit_observation(mean, variance, loss)
    posterior_update(model.belief, action, variance, weight * precision, weight * gradient)


@kernel(inline=True)
def normal_cdf(z: float) -> float:
    return 0.5 * math.erfc(-_ROOT_HALF * z)


@kernel
def probit_observation(mean: float, variance: float, loss: float) -> tuple[float, float]:
    """The precision and gradient of the normal observation that moves a score as `loss` does."""
    total, loss = 1 + variance, min(max(loss, 0.0), 1.0)
    z = min(max(mean / math.sqrt(total), -_FARTHEST), _FARTHEST)
    density = _PEAK_DENSITY * math.exp(-0.5 * z * z)
    up = density / normal_cdf(z) if loss > 0 else 0.0
    down = density / normal_cdf(-z) if loss < 1 else 0.0
    slope = loss * up - (1 - loss) * down
    curvature = loss * up * (up + z) + (1 - loss) * down * (down - z)
    precision = curvature / (1 + variance * (1 - curvature))
    return precision, slope / math.sqrt(total) * (1 + precision * variance)
