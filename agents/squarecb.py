"""SquareCB."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, flag, implements, learn, number, positive

from .common.distributions import growing, inverse_gaps, least_allowed
from .common.model_agent import ModelAgent, ModelLike
from .common.moss import (
    MossBonus,
    count_play,
    force_owed_plays,
    keeps_moss_and,
    start_moss,
    subtract_bonuses,
)
from .models.model import fit, predict

_MOSS_WEIGHT = 0.5


@keeps_moss_and("model")
class SquareCBState(NamedTuple):
    model: Any
    gamma_scale: float
    gamma_exponent: float
    moss: MossBonus


@dataclass(eq=False)
class SquareCB(ModelAgent):
    """Plays an arm with probability 1/(K + γ·gap), and the arm that looks best with the rest.

    An arm's gap is its predicted loss less the least. Source: Foster and Rakhlin (2020). If the
    model can express the expected losses and has squared-error regret R, then γ of order √(KT/R)
    gives regret of order √(KTR). Here γ grows with the round t, and tied best arms share alike. A
    round costs one prediction and one update of the model.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        gamma_scale, gamma_exponent: γ = gamma_scale·t^gamma_exponent. More explores less.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = SquareCB(model="ridge", gamma_scale=8, moss=False)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(0,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[]), loss=1)  # A gap of 1/4.
    >>> agent.probabilities([]).round(2).tolist()
    [0.25, 0.75]
    """

    name = "squarecb"

    model: ModelLike = "linear"
    gamma_scale: float = 300.0
    gamma_exponent: float = 0.5
    moss: bool = True

    def __post_init__(self) -> None:
        positive("gamma_scale", self.gamma_scale)
        flag("moss", self.moss)
        number("gamma_exponent", self.gamma_exponent, 0, 1)
        super().__post_init__()

    def start_state(self) -> SquareCBState:
        gamma = float(self.gamma_scale), float(self.gamma_exponent)
        moss = start_moss(self.spec, _MOSS_WEIGHT * self.moss)
        return SquareCBState(self._start_model(), *gamma, moss)


@implements(choose, SquareCBState)
def _choose(state: SquareCBState, turn: Turn, p: np.ndarray) -> None:
    gamma = growing(state.gamma_scale, state.gamma_exponent, turn.t + 1.0)
    predict(state.model, turn.x, p)
    subtract_bonuses(state.moss, p)
    inverse_gaps(gamma, least_allowed(p, turn.mask), turn.mask, p)
    force_owed_plays(state.moss, turn.mask, p)


@implements(learn, SquareCBState)
def _learn(state: SquareCBState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.moss, action, loss)
