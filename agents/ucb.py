"""Optimism in the face of uncertainty, over any model that has a spread."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cb_gym.compiled import Keeper, Turn, choose, implements, learn, number, simd

from .common.distributions import greedy
from .common.model_agent import ModelAgent, ModelLike
from .common.neglect import Neglect, count_play, force_owed_plays, keeps_neglect_and, start_neglect
from .models.model import believe, fit


@keeps_neglect_and("model")
class UCBState(NamedTuple):
    model: Any
    alpha: float
    spreads: np.ndarray
    neglect: Neglect


class UCBRule(ModelAgent):
    """The rule without its settings. A preset declares `alpha`, and writes `_given_model`.

    An `alpha` of None is `_usual_alpha`, with `Neglect`. Both are in units of the model's
    `usual_width`.
    """

    _needs_spread = True
    _usual_alpha: ClassVar[float] = 1.0
    _neglect_weight: ClassVar[float] = 0.5
    alpha: float | None

    def __post_init__(self) -> None:
        if self.alpha is not None:
            number("alpha", self.alpha, 0)
        super().__post_init__()

    def scores(self, context: Any) -> np.ndarray:
        """Each arm's mean − alpha·spread, for losses scaled to [0, 1]. The least is played."""
        return self.note(context)

    def start_state(self) -> UCBState:
        n_arms, usual = self.spec.n_arms, self.alpha is None
        model, width = self._start_model(), self._model.usual_width
        alpha = self._usual_alpha * width if self.alpha is None else float(self.alpha)
        neglect = start_neglect(self.spec, self._neglect_weight * width**2 * usual)
        return UCBState(model, alpha, np.zeros(n_arms), neglect)

    def note_size(self) -> int:
        return self.spec.n_arms

    def keep(self, keeper: Keeper) -> None:
        former = self._usual_alpha if self.alpha is None else self.alpha  # Alike for all models.
        keeper.migrate(lambda values: values.update(width=former))
        super().keep(keeper)
        width = keeper.number("width", self.kernel_state.alpha)
        self.kernel_state = self.kernel_state._replace(alpha=width)


@dataclass(eq=False)
class UCB(UCBRule):
    """Plays the arm whose loss could plausibly be lowest: the least mean − alpha·spread.

    Ties are shared alike, and every other arm has probability 0. The guarantee and the cost of a
    round are the model's: see `LinUCB` for the linear case.

    Args:
        model: a model with a spread, its name, or a scikit-learn regressor.
        alpha: how many standard deviations of optimism. By default the model's `usual_width`, and
            more for an arm that has had less than an even share of the plays.

    >>> import cb_gym
    >>> agent = UCB(model="probit", alpha=2)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[1.0]), loss=1)
    >>> agent.probabilities([1.0]).tolist()
    [0.0, 1.0]
    """

    name = "ucb"

    model: ModelLike = "ridge"
    alpha: float | None = None


@implements(choose, UCBState)
def _choose(state: UCBState, turn: Turn, p: np.ndarray) -> None:
    scores = turn.note
    believe(state.model, turn.x, scores, state.spreads)
    for arm in range(0, len(p), simd.WIDTH):
        alpha = simd.sqrt(state.alpha**2 + simd.load(state.neglect.squares, arm))
        bonus = alpha * simd.load(state.spreads, arm)
        simd.store(scores, arm, simd.load(scores, arm) - bonus)
    greedy(scores, turn.mask, p)
    force_owed_plays(state.neglect, turn.mask, p)


@implements(learn, UCBState)
def _learn(state: UCBState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.neglect, action, loss)
