"""Thompson sampling, over any model that has a spread."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cb_gym.compiled import Keeper, Turn, choose, implements, learn, positive, simd

from .common.chance_of_least import chance_of_least
from .common.model_agent import ModelAgent, ModelLike
from .common.neglect import Neglect, count_play, force_owed_plays, keeps_neglect_and, start_neglect
from .models.model import believe, fit


@keeps_neglect_and("model")
class ThompsonState(NamedTuple):
    model: Any
    scale: float
    means: np.ndarray
    spreads: np.ndarray
    scratch: np.ndarray
    neglect: Neglect


class ThompsonRule(ModelAgent):
    """The rule without its settings. A preset declares `scale`, and writes `_given_model`.

    A `scale` of None is `_usual_scale`, with `Neglect`. Both are in units of the model's
    `usual_width`.
    """

    _needs_spread = True
    _usual_scale: ClassVar[float] = 0.5
    _neglect_weight: ClassVar[float] = 0.25
    scale: float | None

    def __post_init__(self) -> None:
        if self.scale is not None:
            positive("scale", self.scale)
        super().__post_init__()

    def start_state(self) -> ThompsonState:
        n_arms = self.spec.n_arms
        arrays = np.zeros(n_arms), np.zeros(n_arms), np.zeros((5, n_arms))
        model, width = self._start_model(), self._model.usual_width
        scale = self._usual_scale * width if self.scale is None else float(self.scale)
        neglect = start_neglect(self.spec, self._neglect_weight * width**2 * (self.scale is None))
        return ThompsonState(model, scale, *arrays, neglect)


@dataclass(eq=False)
class Thompson(ThompsonRule):
    """Plays each arm with the probability, under the model's belief, that it is the best.

    That probability is integrated numerically and the arm is drawn from the result, so the
    probability in a `Decision` is exact, and no allowed arm has 0. Arms' scores are taken to be
    independent. A round costs the model's prediction, and O(K) for each of about 16 steps.

    Args:
        model: a model with a spread, its name, or a scikit-learn regressor.
        scale: multiplies the model's spreads; less explores less. By default half the model's
            `usual_width`, and more for an arm that has had less than an even share of the plays.

    >>> import cb_gym
    >>> agent = Thompson(model="probit")
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.5, 0.5]
    """

    name = "thompson"

    model: ModelLike = "ridge"
    scale: float | None = None

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(lambda values: values.update(width=self.scale or 1.0))  # Its default then.
        super().keep(keeper)
        width = keeper.number("width", self.kernel_state.scale)
        self.kernel_state = self.kernel_state._replace(scale=width)


@implements(choose, ThompsonState)
def _choose(state: ThompsonState, turn: Turn, p: np.ndarray) -> None:
    believe(state.model, turn.x, state.means, state.spreads)
    for arm in range(0, len(p), simd.WIDTH):
        scale = simd.sqrt(state.scale**2 + simd.load(state.neglect.squares, arm))
        simd.store(state.spreads, arm, scale * simd.load(state.spreads, arm))
    chance_of_least(state.means, state.spreads, turn.mask, state.scratch, p)
    force_owed_plays(state.neglect, turn.mask, p)


@implements(learn, ThompsonState)
def _learn(state: ThompsonState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    count_play(state.neglect, action, loss)
