"""Under a budget, a model of the losses gets a second one, of spend, and charges for each arm."""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, by_reference, fit_spend, implements, kernel, predict_spend

from .crossed import Crossed, CrossedState, is_owed
from .model import fit, predict, predict_mean_std
from .noise import PRIOR_LOSS
from .online_linear import OnlineLinear
from .probit import ProbitState
from .ridge import Ridge

_RIDGE, _SPARSE_RIDGE, _RESIDUAL_RIDGE = 1.0, 10.0, 300.0
_WIDER_PRIORS = 20.0  # Candidates differ far more in spend than in their chance of a click.
_MOST_COVARIANCES = 2**17
_AS_IS, _PROBIT, _LOGIT = range(3)
_UNIT_RANGE = np.array([0.0, 1.0])


class SpendState(NamedTuple):
    model: Any  # To it, an arm's usual spend is the loss that its prior expects.


class EnsembleSpendState(NamedTuple):
    first: SpendState  # It reads the first member's row of the context.


class CandidateSpendState(NamedTuple):
    """`Crossed` learns ratio/(1 + ratio), so that its log-odds are the log of the ratio."""

    first: CrossedState
    eager: CrossedState  # The same arrays.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "first")


class MixedSpendState(NamedTuple):
    """The numbers come first, and the words and ids beside them learn what those leave."""

    first: SpendState
    rest: Any
    features: np.ndarray
    numbers: np.ndarray  # Scratch, as is the next.
    parts: np.ndarray

    def keep(self, keeper: Keeper) -> "MixedSpendState":
        return keeper.fields(self, "first", "rest")


def start_spend_model(spec: Spec) -> Any:
    """A linear one, which needs no refits."""
    if spec.has_codes:
        eager = Crossed(bits=16).start(spec, 0)
        eager.precisions[0] /= _WIDER_PRIORS
        return CandidateSpendState(eager._replace(eager=False), eager)
    if spec.dense_part is not None:
        features = spec.contexts.number_places
        rest = Ridge(_RESIDUAL_RIDGE, standardise=False).start(spec, 0)
        scratch = np.zeros(len(features), np.float32), np.zeros(spec.n_arms)
        return MixedSpendState(start_spend_model(spec.dense()), rest, features, *scratch)
    if spec.sparse:
        return SpendState(Ridge(_SPARSE_RIDGE, standardise=False).start(spec, 0))
    is_large = spec.n_heads * spec.context_shape[-1] ** 2 > _MOST_COVARIANCES
    model = OnlineLinear() if is_large else Ridge(_RIDGE, standardise=False)
    return SpendState(model.start(spec, 0))


@implements(predict_spend, SpendState)
def _predict_spend(state: SpendState, x: Any, ratios: np.ndarray, curious: bool) -> bool:
    predict(state.model, x, ratios)
    for arm in range(len(ratios)):
        ratios[arm] /= PRIOR_LOSS
    return True


@implements(fit_spend, SpendState)
def _fit_spend(state: SpendState, x: Any, arm: int, ratio: float) -> None:
    fit(state.model, x, arm, ratio * PRIOR_LOSS, 1.0)


@kernel
def gather(x: Any, features: np.ndarray, numbers: np.ndarray) -> None:
    """Write out these features, which are in rising order, of one sparse context."""
    at, stop = np.int64(x.start), np.int64(x.stop)
    for place in range(len(features)):
        while at < stop and x.indices[at] < features[place]:
            at += 1
        numbers[place] = x.values[at] if at < stop and x.indices[at] == features[place] else 0


@implements(predict_spend, MixedSpendState)
def _predict_by_both(state: MixedSpendState, x: Any, ratios: np.ndarray, curious: bool) -> bool:
    gather(x, state.features, state.numbers)
    predict_spend(state.first, state.numbers, ratios, curious)
    predict(state.rest, x, state.parts)
    for arm in range(len(ratios)):
        ratios[arm] += state.parts[arm] - PRIOR_LOSS
    return True


@implements(fit_spend, MixedSpendState)
def _fit_both(state: MixedSpendState, x: Any, arm: int, ratio: float) -> None:
    gather(x, state.features, state.numbers)
    fit_spend(state.first, state.numbers, arm, ratio)
    predict_spend(state.first, state.numbers, state.parts, False)
    fit(state.rest, x, arm, PRIOR_LOSS + ratio - state.parts[arm], 1.0)


@implements(predict_spend, CandidateSpendState)
def _predict_of_ids(state: CandidateSpendState, x: Any, ratios: np.ndarray, curious: bool) -> bool:
    predict(state.eager if curious else state.first, x, ratios)
    for arm in range(len(ratios)):
        ratios[arm] /= 1 - ratios[arm]
    return True


@implements(fit_spend, CandidateSpendState)
def _fit_ids(state: CandidateSpendState, x: Any, arm: int, ratio: float) -> None:
    fit(state.first, x, arm, ratio / (1 + ratio), 1.0)


@implements(predict_spend, EnsembleSpendState)
def _predict_by_first(state: EnsembleSpendState, x: Any, ratios: np.ndarray, curious: bool) -> bool:
    return predict_spend(state.first, x[0], ratios, curious)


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
