"""Thompson sampling, over any model that has a standard deviation."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, flag, implements, learn, positive, simd

from .common.chance_of_least import chance_of_least
from .common.model_agent import ModelAgent, ModelLike
from .common.moss import MossBonus, count_play, force_owed_plays, keeps_moss_and, start_moss
from .models.model import fit, predict_mean_std

_MOSS_WEIGHT = 0.25


@keeps_moss_and("model")
class ThompsonState(NamedTuple):
    model: Any
    scale: float
    means: np.ndarray
    stds: np.ndarray
    scratch: np.ndarray
    moss: MossBonus


@dataclass(eq=False)
class ThompsonRule(ModelAgent):
    """The rule without its model. A preset declares `scale`, and writes `_given_model`."""

    _needs_std = True

    moss: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self._scale_of_draws()
        flag("moss", self.moss)
        super().__post_init__()

    def start_state(self) -> ThompsonState:
        n_arms = self.spec.n_arms
        arrays = np.zeros(n_arms), np.zeros(n_arms), np.zeros((5, n_arms))
        model, width = self._start_model(), self._model.usual_width
        moss = start_moss(self.spec, _MOSS_WEIGHT * width**2 * self.moss)
        return ThompsonState(model, float(self._scale_of_draws()), *arrays, moss)

    def _scale_of_draws(self) -> float:
        given = self.scale  # type: ignore[attr-defined]
        return self._checked_model().usual_width / 2 if given is None else positive("scale", given)


@dataclass(eq=False)
class Thompson(ThompsonRule):
    """Plays each arm with the probability, under the model's posterior, that it is the best.

    That probability is integrated numerically and the arm is drawn from the result, so the
    probability in a `Decision` is exact, and no allowed arm has 0. Arms' scores are taken to be
    independent. A round costs the model's prediction, and O(K) for each of about 16 steps.

    Args:
        model: a model with a std, its name, or a scikit-learn regressor.
        scale: multiplies the model's stds; less explores less. By default half the model's
            `usual_width`.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = Thompson(model="probit")
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.5, 0.5]
    """

    name = "thompson"

    model: ModelLike = "ridge"
    scale: float | None = None


@implements(choose, ThompsonState)
def _choose(state: ThompsonState, turn: Turn, p: np.ndarray) -> None:
    predict_mean_std(state.model, turn.x, state.means, state.stds)
    for arm in range(0, len(p), simd.WIDTH):
        scale = simd.sqrt(state.scale**2 + simd.load(state.moss.squares, arm))
        simd.store(state.stds, arm, scale * simd.load(state.stds, arm))
    chance_of_least(state.means, state.stds, turn.mask, state.scratch, p)
    force_owed_plays(state.moss, turn.mask, p)


@implements(learn, ThompsonState)
def _learn(state: ThompsonState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.moss, action, loss)
