"""FastCB."""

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

# A linear model can predict a loss of 0 or less, which would end all exploration.
_LEAST_LOSS = 1e-3


@keeps_moss_and("model")
class FastCBState(NamedTuple):
    model: Any
    gamma_scale: float
    gamma_exponent: float
    moss: MossBonus


@dataclass(eq=False)
class FastCB(ModelAgent):
    """SquareCB that explores less when the best arm looks good: p = y*/(K·y* + γ·gap).

    y* is the least predicted loss, taken as at least 0.001. Source: Foster and Krishnamurthy
    (2021); the formula and γ's growth with the round t are those of `--fast` in Foster's fork of
    Vowpal Wabbit (canondetortugas/vowpal_wabbit). If the model can express the expected losses and
    is trained on log loss, as the default is, regret grows with the root of the best policy's total
    loss in place of √T. A round costs one prediction and one update of the model.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        gamma_scale, gamma_exponent: γ = gamma_scale·t^gamma_exponent. More explores less.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = FastCB(model="ridge", gamma_scale=4, moss=False)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(0,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[]), loss=1)  # y* = 1/2, and a gap of 1/4.
    >>> agent.probabilities([]).round(2).tolist()
    [0.25, 0.75]
    """

    name = "fastcb"

    model: ModelLike = "linear"
    gamma_scale: float = 30.0
    gamma_exponent: float = 0.5
    moss: bool = True

    def __post_init__(self) -> None:
        positive("gamma_scale", self.gamma_scale)
        flag("moss", self.moss)
        number("gamma_exponent", self.gamma_exponent, 0, 1)
        super().__post_init__()

    def start_state(self) -> FastCBState:
        gamma = float(self.gamma_scale), float(self.gamma_exponent)
        moss = start_moss(self.spec, _MOSS_WEIGHT * self.moss)
        return FastCBState(self._start_model(), *gamma, moss)


@implements(choose, FastCBState)
def _choose(state: FastCBState, turn: Turn, p: np.ndarray) -> None:
    gamma = growing(state.gamma_scale, state.gamma_exponent, turn.t + 1.0)
    predict(state.model, turn.x, p)
    subtract_bonuses(state.moss, p)
    least = least_allowed(p, turn.mask)
    inverse_gaps(gamma / max(least, _LEAST_LOSS), least, turn.mask, p)
    force_owed_plays(state.moss, turn.mask, p)


@implements(learn, FastCBState)
def _learn(state: FastCBState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.moss, action, loss)
