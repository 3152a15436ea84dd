"""The rounds of an agent whose contexts hold numbers beside words and ids.

The stage that plays reads the numbers, as on a dense table. A `SparseStack` reads the rest, and
advises it: what do these words add to each arm's chance of a hit? The advice gets a weight that is
learned from how well it predicts what the stage did not, so useless words cost next to nothing.
Where instead the numbers are of next to no use, the sparse model plays alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import (
    Keeper,
    Turn,
    by_reference,
    choose,
    generic,
    implements,
    kernel,
    learn,
)

from ..common.model_agent import predicted_losses
from ..models import predict, predict_mean_std
from ..models.pooled import latest_error
from ..models.spend import gather
from .advice import judge, start_trust, weight_of
from .multiclass import MulticlassState
from .on_a_range import OnARangeState
from .opening import OpeningState
from .regression import RegressionState, start_regression
from .sparse_stack import blind_chance

_LEAST_LOSS, _MOST_LOSS = range(2)
_WEIGHT, _SQUARED_SLOPES = range(2)
# Sums of the squared error that is saved by the words, and then by the numbers beside them.
_BY_WORDS, _SQUARES_BY_WORDS, _BY_NUMBERS, _ROUNDS = range(4)
_TO_PLAY_ALONE = 1.5  # In standard errors, of what the words save.
_LEAST_SHARE_OF_NUMBERS, _WEIGHT_THAT_MATTERS = 0.25, 0.25
_CHANCE_FLOOR, _WEIGHT_RATE = 0.003, 0.3


class WordModel(NamedTuple):
    alone: RegressionState  # Its model is a `SparseStack`.
    gains: np.ndarray
    ends: np.ndarray  # Of the losses seen. The model knows them as 0 and 1.
    trust: np.ndarray  # In its advice to the regressions.
    vote: np.ndarray  # The weight of its opinion among the classifiers.
    opinion: np.ndarray  # Scratch, as are the rest: the advice for each arm, before its weight.
    means: np.ndarray
    stds: np.ndarray

    def keep(self, keeper: Keeper) -> "WordModel":
        return keeper.fields(self, "alone", "gains", "ends", "trust", "vote")


@by_reference
class MixedState(NamedTuple):
    stage: Any
    adviser: WordModel
    numbers: np.ndarray  # Scratch: the dense part of a context.

    def keep(self, keeper: Keeper) -> "MixedState":
        return keeper.fields(self, "stage", "adviser")

    @property
    def words_matter(self) -> bool:
        return weight_of(self.adviser.trust) > _WEIGHT_THAT_MATTERS

    def charged(self, charges: np.ndarray) -> "ChargedMixedState":
        alone = self.adviser.alone.charged(charges, self.adviser.ends)
        return ChargedMixedState(self._replace(stage=self.stage.charged(charges)), alone)

    def expected_losses(self, contexts: Any) -> np.ndarray:
        numbers = contexts.tocsr()[:, self.adviser.alone.model.ignored].toarray()
        losses = self.stage.expected_losses(numbers)
        return losses + predicted_losses(self.adviser, contexts, losses.shape[1])


class ChargedMixedState(NamedTuple):
    mixed: MixedState
    alone: RegressionState


def start_mixed(spec: Spec, stage: Any) -> MixedState:
    adviser = WordModel(
        alone=start_regression(spec, 0, 0),
        gains=np.zeros(4),
        ends=np.array([np.inf, -np.inf]),
        trust=start_trust(),
        vote=np.array([0.0, 1.0]),
        opinion=np.zeros(spec.n_arms),
        means=np.zeros(spec.n_arms),
        stds=np.zeros(spec.n_arms),
    )
    return MixedState(stage, adviser, np.zeros(len(adviser.alone.model.ignored), np.float32))


@generic
def advise(stage: Any, adviser: WordModel, x: Any, learning: bool) -> None:
    """Write the weighted advice where the stage reads it."""


@generic
def reweigh(stage: Any, adviser: WordModel, arm: int, loss: float) -> None:
    """The stage has just learned a loss: judge the advice by what it made of that."""


@implements(choose, MixedState)
def _choose(state: MixedState, turn: Turn, p: np.ndarray) -> None:
    _choose_or_defer(state, state.adviser.alone, turn, p)


@implements(choose, ChargedMixedState)
def _choose_charged(state: ChargedMixedState, turn: Turn, p: np.ndarray) -> None:
    _choose_or_defer(state.mixed, state.alone, turn, p)


@kernel
def _choose_or_defer(state: MixedState, alone: Any, turn: Turn, p: np.ndarray) -> None:
    gather(turn.x, state.adviser.alone.model.ignored, state.numbers)
    advise(state.stage, state.adviser, turn.x, False)
    choose(state.stage, Turn(turn.t, state.numbers, turn.mask, turn.note), p)
    if plays_alone(state.adviser):
        choose(alone, turn, p)


@implements(learn, MixedState)
def _learn(state: MixedState, turn: Turn, action: int, probability: float, loss: float) -> None:
    adviser, ends = state.adviser, state.adviser.ends
    gather(turn.x, adviser.alone.model.ignored, state.numbers)
    advise(state.stage, adviser, turn.x, True)
    learn(state.stage, Turn(turn.t, state.numbers, turn.mask, turn.note), action, probability, loss)
    reweigh(state.stage, adviser, action, loss)
    ends[_LEAST_LOSS], ends[_MOST_LOSS] = min(ends[_LEAST_LOSS], loss), max(ends[_MOST_LOSS], loss)
    if _width(adviser):
        learn(adviser.alone, turn, action, probability, _scaled(adviser, loss))
    else:
        adviser.alone.plays[action] += 1


@kernel
def plays_alone(adviser: WordModel) -> bool:
    gains = adviser.gains
    matter = gains[_BY_WORDS] > _TO_PLAY_ALONE * math.sqrt(gains[_SQUARES_BY_WORDS])
    return matter and gains[_BY_NUMBERS] < _LEAST_SHARE_OF_NUMBERS * gains[_BY_WORDS]


@kernel
def _compare(adviser: WordModel, arm: int, loss: float, advised: float) -> None:
    """`advised` is what the stage expected. Both are scaled, and the model has just predicted."""
    gains, model = adviser.gains, adviser.alone.model
    blind, worded = (1 - blind_chance(model, arm) - loss) ** 2, (adviser.means[arm] - loss) ** 2
    kept = (gains[_ROUNDS] + 1) / (gains[_ROUNDS] + 2)
    gains[_BY_WORDS] = kept * gains[_BY_WORDS] + blind - worded
    gains[_SQUARES_BY_WORDS] = kept * kept * gains[_SQUARES_BY_WORDS] + (blind - worded) ** 2
    gains[_BY_NUMBERS] = kept * gains[_BY_NUMBERS] + worded - (advised - loss) ** 2
    gains[_ROUNDS] += 1


@kernel
def _scaled(adviser: WordModel, loss: float) -> float:
    return min(max((loss - adviser.ends[_LEAST_LOSS]) / _width(adviser), 0.0), 1.0)


@kernel
def _width(adviser: WordModel) -> float:
    return max(adviser.ends[_MOST_LOSS] - adviser.ends[_LEAST_LOSS], 0.0)


@implements(advise, OpeningState)
def _advise_nobody(stage: OpeningState, adviser: WordModel, x: Any, learning: bool) -> None:
    """It plays at random."""


@implements(reweigh, OpeningState)
def _reweigh_nothing(stage: OpeningState, adviser: WordModel, arm: int, loss: float) -> None:
    """It predicts nothing."""


@implements(advise, MulticlassState)
def _advise_classifiers(stage: MulticlassState, adviser: WordModel, x: Any, learning: bool) -> None:
    """One more opinion: the log of each arm's chance with the words, over that without."""
    opinion = adviser.opinion
    predict_mean_std(adviser.alone.model, x, adviser.means, adviser.stds)
    for arm in range(len(opinion)):
        blind = blind_chance(adviser.alone.model, arm)
        opinion[arm] = math.log((1 - adviser.means[arm] + _CHANCE_FLOOR) / (blind + _CHANCE_FLOOR))
        stage.committee.advice[arm] = adviser.vote[_WEIGHT] * opinion[arm]


@implements(reweigh, MulticlassState)
def _reweigh_opinion(stage: MulticlassState, adviser: WordModel, arm: int, loss: float) -> None:
    """AdaGrad, as for the committee's own. Teaching has left the gradient in its `chances`."""
    vote, slope = adviser.vote, 0.0
    for each in range(len(adviser.opinion)):
        slope += stage.committee.chances[each] * adviser.opinion[each]
    vote[_SQUARED_SLOPES] += slope * slope
    vote[_WEIGHT] = max(0, vote[_WEIGHT] - _WEIGHT_RATE * slope / math.sqrt(vote[_SQUARED_SLOPES]))
    if _width(adviser):
        scaled = _scaled(adviser, loss)
        _compare(adviser, arm, scaled, scaled - stage.committee.chances[arm])


@implements(advise, RegressionState)
def _advise_regressions(stage: RegressionState, adviser: WordModel, x: Any, learning: bool) -> None:
    weight = weight_of(adviser.trust) * _width(adviser)
    if weight or learning:
        _find_effects(adviser, x)
    for arm in range(len(adviser.opinion)):
        stage.advice[0, arm] = weight * adviser.opinion[arm]
        stage.advice[1, arm] = weight * adviser.stds[arm] * adviser.alone.optimism


@implements(reweigh, RegressionState)
def _reweigh_effects(stage: RegressionState, adviser: WordModel, arm: int, loss: float) -> None:
    error = latest_error(stage.model)
    judge(adviser.trust, adviser.opinion[arm] * _width(adviser), -error)
    if _width(adviser):
        advised = loss + error + stage.advice[0, arm]
        _compare(adviser, arm, _scaled(adviser, loss), _scaled(adviser, advised))


@implements(advise, OnARangeState)
def _only_predict(stage: OnARangeState, adviser: WordModel, x: Any, learning: bool) -> None:
    """Its models take no advice. Once that would help, the regressions take over."""
    if learning:
        _find_effects(adviser, x)


@implements(reweigh, OnARangeState)
def _judge_effects(stage: OnARangeState, adviser: WordModel, arm: int, loss: float) -> None:
    expected = stage.forecasts[stage.memory.history.seen[0] - 1, stage.standing[0]]
    judge(adviser.trust, adviser.opinion[arm] * _width(adviser), loss - expected)


@implements(predict, WordModel)
def _predict(adviser: WordModel, x: Any, losses: np.ndarray) -> None:
    """What it adds to the regressions' expected losses."""
    _find_effects(adviser, x)
    for arm in range(len(losses)):
        losses[arm] = weight_of(adviser.trust) * _width(adviser) * adviser.opinion[arm]


@kernel
def _find_effects(adviser: WordModel, x: Any) -> None:
    predict_mean_std(adviser.alone.model, x, adviser.means, adviser.stds)
    for arm in range(len(adviser.opinion)):
        adviser.opinion[arm] = adviser.means[arm] - 1 + blind_chance(adviser.alone.model, arm)
