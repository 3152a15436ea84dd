"""FastCB."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, implements, learn, number, positive

from .common.distributions import growing, inverse_gaps, least_allowed
from .common.model_agent import ModelAgent, ModelLike
from .common.neglect import (
    Neglect,
    count_play,
    favour_neglected,
    force_owed_plays,
    keeps_neglect_and,
    start_neglect,
)
from .models.model import fit, predict

_USUAL_SCALE = 30.0
_NEGLECT_WEIGHT = 0.5

# A linear model can predict a loss of 0 or less, which would end all exploration.
_LEAST_LOSS = 1e-3


@keeps_neglect_and("model")
class FastCBState(NamedTuple):
    model: Any
    gamma_scale: float
    gamma_exponent: float
    neglect: Neglect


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
        gamma_scale, gamma_exponent: γ = gamma_scale·t^gamma_exponent. More explores less. By
            default gamma_scale is 30, and an arm that has had less than an even share of the
            plays is predicted a little better than it looks. With a number it is not.

    >>> import cb_gym
    >>> agent = FastCB(model="ridge", gamma_scale=4)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(0,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[]), loss=1)  # y* = 1/2, and a gap of 1/4.
    >>> agent.probabilities([]).round(2).tolist()
    [0.25, 0.75]
    """

    name = "fastcb"

    model: ModelLike = "linear"
    gamma_scale: float | None = None
    gamma_exponent: float = 0.5

    def __post_init__(self) -> None:
        if self.gamma_scale is not None:
            positive("gamma_scale", self.gamma_scale)
        number("gamma_exponent", self.gamma_exponent, 0, 1)
        super().__post_init__()

    def start_state(self) -> FastCBState:
        gamma = float(self.gamma_scale or _USUAL_SCALE), float(self.gamma_exponent)
        neglect = start_neglect(self.spec, _NEGLECT_WEIGHT * (self.gamma_scale is None))
        return FastCBState(self._start_model(), *gamma, neglect)


@implements(choose, FastCBState)
def _choose(state: FastCBState, turn: Turn, p: np.ndarray) -> None:
    gamma = growing(state.gamma_scale, state.gamma_exponent, turn.t + 1.0)
    predict(state.model, turn.x, p)
    favour_neglected(state.neglect, p)
    least = least_allowed(p, turn.mask)
    inverse_gaps(gamma / max(least, _LEAST_LOSS), least, turn.mask, p)
    force_owed_plays(state.neglect, turn.mask, p)


@implements(learn, FastCBState)
def _learn(state: FastCBState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.neglect, action, loss)
