"""Optimism in the face of uncertainty, over any model that has a standard deviation."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, flag, implements, learn, number, simd

from .common.distributions import greedy
from .common.model_agent import ModelAgent, ModelLike
from .common.moss import MossBonus, count_play, force_owed_plays, keeps_moss_and, start_moss
from .models.model import fit, predict_mean_std


@keeps_moss_and("model")
class UCBState(NamedTuple):
    model: Any
    alpha: float
    stds: np.ndarray
    moss: MossBonus


@dataclass(eq=False)
class UCBRule(ModelAgent):
    """The rule without its model. A preset declares `alpha`, and writes `_given_model`."""

    _needs_std = True
    _moss_weight: ClassVar[float] = 0.5

    moss: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self._alpha()
        flag("moss", self.moss)
        super().__post_init__()

    def scores(self, context: Any) -> np.ndarray:
        """Each arm's mean − alpha·std, for losses scaled to [0, 1]. The least is played."""
        return self.note(context)

    def start_state(self) -> UCBState:
        model, width = self._start_model(), self._model.usual_width
        moss = start_moss(self.spec, self._moss_weight * width**2 * self.moss)
        return UCBState(model, float(self._alpha()), np.zeros(self.spec.n_arms), moss)

    def note_size(self) -> int:
        return self.spec.n_arms

    def _alpha(self) -> float:
        given = self.alpha  # type: ignore[attr-defined]
        return self._checked_model().usual_width if given is None else number("alpha", given, 0)


@dataclass(eq=False)
class UCB(UCBRule):
    """Plays the arm whose loss could plausibly be lowest: the least mean − alpha·std.

    Ties are broken uniformly, and every other arm has probability 0. The guarantee and the cost of
    a round are the model's: see `LinUCB` for the linear case.

    Args:
        model: a model with a std, its name, or a scikit-learn regressor.
        alpha: how many standard deviations of optimism. By default the model's `usual_width`.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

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
    predict_mean_std(state.model, turn.x, scores, state.stds)
    for arm in range(0, len(p), simd.WIDTH):
        alpha = simd.sqrt(state.alpha**2 + simd.load(state.moss.squares, arm))
        bonus = alpha * simd.load(state.stds, arm)
        simd.store(scores, arm, simd.load(scores, arm) - bonus)
    greedy(scores, turn.mask, p)
    force_owed_plays(state.moss, turn.mask, p)


@implements(learn, UCBState)
def _learn(state: UCBState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.moss, action, loss)
