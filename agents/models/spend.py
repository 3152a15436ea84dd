"""Under a budget, a model of the losses gets a second one, of spend, and charges for each arm."""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import by_reference, fit_spend, implements, kernel, predict_spend

from .crossed import Crossed, CrossedState, is_owed
from .model import count_heads, fit, predict, predict_mean_std
from .noise import PRIOR_LOSS
from .online_linear import OnlineLinear
from .probit import ProbitState
from .ridge import Ridge

_RIDGE, _SPARSE_RIDGE = 2.0, 10.0
_MOST_COVARIANCES = 2**17
_AS_IS, _PROBIT, _LOGIT = range(3)
_UNIT_RANGE = np.array([0.0, 1.0])


class SpendState(NamedTuple):
    model: Any  # To it, an arm's usual spend is the loss that its prior expects.


class EnsembleSpendState(NamedTuple):
    first: SpendState  # It reads the first member's row of the context.


def start_spend_model(spec: Spec) -> SpendState:
    """A linear one, which needs no refits."""
    if spec.candidates is not None:
        return SpendState(Crossed(bits=16, eager=False).start(spec, 0))
    if not spec.sparse and count_heads(spec) * spec.context_shape[-1] ** 2 > _MOST_COVARIANCES:
        return SpendState(OnlineLinear().start(spec, 0))
    ridge = _SPARSE_RIDGE if spec.sparse else _RIDGE
    return SpendState(Ridge(ridge, standardise=False).start(spec, 0))


@implements(predict_spend, SpendState)
def _predict_spend(state: SpendState, x: Any, ratios: np.ndarray) -> bool:
    predict(state.model, x, ratios)
    for arm in range(len(ratios)):
        ratios[arm] /= PRIOR_LOSS
    return True


@implements(fit_spend, SpendState)
def _fit_spend(state: SpendState, x: Any, arm: int, ratio: float) -> None:
    fit(state.model, x, arm, ratio * PRIOR_LOSS, 1.0)


@implements(predict_spend, EnsembleSpendState)
def _predict_by_first(state: EnsembleSpendState, x: Any, ratios: np.ndarray) -> bool:
    return predict_spend(state.first, x[0], ratios)


@implements(fit_spend, EnsembleSpendState)
def _fit_by_first(state: EnsembleSpendState, x: Any, arm: int, ratio: float) -> None:
    fit_spend(state.first, x[0], arm, ratio)


@by_reference
class Charged(NamedTuple):
    """A model's state that predicts loss + charge. It only predicts."""

    model: Any
    charges: np.ndarray
    ends: np.ndarray  # The losses, in the charges' units, that the model knows as 0 and 1.
    link: int  # From its scores to losses.


def charged(model: Any, charges: np.ndarray, ends: np.ndarray = _UNIT_RANGE) -> Charged:
    link = {ProbitState: _PROBIT, CrossedState: _LOGIT}.get(type(model), _AS_IS)
    return Charged(model, charges, ends, link)


@kernel
def _add_charges(state: Charged, losses: np.ndarray) -> None:
    width = state.ends[1] - state.ends[0]
    for arm in range(len(losses) if width > 0 else 0):
        losses[arm] += state.charges[arm] / width


@implements(predict, Charged)
def _predict(state: Charged, x: Any, losses: np.ndarray) -> None:
    predict(state.model, x, losses)
    _add_charges(state, losses)


@implements(predict_mean_std, Charged)
def _predict_mean_std(state: Charged, x: Any, means: np.ndarray, stds: np.ndarray) -> None:
    predict_mean_std(state.model, x, means, stds)
    for arm in range(len(means) if state.link != _AS_IS else 0):
        if not is_owed(means[arm]):
            low, high = _loss(state, means[arm] - stds[arm]), _loss(state, means[arm] + stds[arm])
            means[arm], stds[arm] = (low + high) / 2, (high - low) / 2
    _add_charges(state, means)


@kernel
def _loss(state: Charged, score: float) -> float:
    if state.link == _PROBIT:
        return 0.5 * math.erfc(-score / math.sqrt(2))
    return 1 / (1 + math.exp(-score))
