"""RegCB, in its optimistic form."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, flag, implements, learn, number

from .common.distributions import greedy
from .common.model_agent import ModelAgent, ModelLike
from .common.moss import MossBonus, count_play, force_owed_plays, keeps_moss_and, start_moss
from .models.model import fit, predict_mean_std

_USUAL_C0 = 0.1
_MOSS_WEIGHT = 0.5


@keeps_moss_and("model")
class RegCBState(NamedTuple):
    model: Any
    c0: float
    stds: np.ndarray
    moss: MossBonus


@dataclass(eq=False)
class RegCB(ModelAgent):
    """Plays the arm with the least loss under any regressor that fits nearly as well as the best.

    "Nearly" is within c0·ln(Kt) of the least total error, in units of the noise's variance. Where
    the error is quadratic in the weights, that bound is mean − √(c0·ln(Kt))·std, so the paper's
    search over importance weights is not needed. This is exact for `ridge`, and holds for the
    normal approximation that `probit` keeps.

    Source: Foster, Agarwal, Dudík, Luo and Schapire (2018), with the width of Bietti, Agarwal and
    Langford (2021). Its guarantee needs a model that can express the expected losses, and
    conditions on the contexts. A round costs one prediction and one update of the model.

    Args:
        model: a model with a std, its name, or a scikit-learn regressor.
        c0: more explores more. Its units are not those of Vowpal Wabbit's `--mellowness`.
            By default it is 0.1, times the square of the model's `usual_width`.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = RegCB()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[1.0]), loss=1)
    >>> agent.probabilities([1.0]).tolist()
    [0.0, 1.0]
    """

    name = "regcb"
    _needs_std = True

    model: ModelLike = "probit"
    c0: float | None = None
    moss: bool = True

    def __post_init__(self) -> None:
        if self.c0 is not None:
            number("c0", self.c0, 0)
        flag("moss", self.moss)
        super().__post_init__()

    def start_state(self) -> RegCBState:
        model, square = self._start_model(), self._model.usual_width**2
        c0 = _USUAL_C0 * square if self.c0 is None else float(self.c0)
        moss = start_moss(self.spec, _MOSS_WEIGHT * square * self.moss)
        return RegCBState(model, c0, np.zeros(self.spec.n_arms), moss)


@implements(choose, RegCBState)
def _choose(state: RegCBState, turn: Turn, p: np.ndarray) -> None:
    square = state.c0 * math.log(len(p) * (turn.t + 1.0))
    predict_mean_std(state.model, turn.x, p, state.stds)
    for arm in range(len(p)):
        p[arm] -= math.sqrt(square + state.moss.squares[arm]) * state.stds[arm]
    greedy(p, turn.mask, p)
    force_owed_plays(state.moss, turn.mask, p)


@implements(learn, RegCBState)
def _learn(state: RegCBState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.moss, action, loss)
