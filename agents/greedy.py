"""Always the arm that looks best."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, implements, keeps, learn, number

from .common.distributions import greedy, mix_with_uniform
from .common.model_agent import ModelAgent, ModelLike
from .models.model import fit, predict


@keeps("model")
class GreedyState(NamedTuple):
    model: Any
    epsilon: float


@dataclass(eq=False)
class Greedy(ModelAgent):
    """Plays the arm of least predicted loss. Ties are broken uniformly.

    It has no guarantee, and can settle on a wrong arm for ever. Yet varied contexts often explore
    enough: Bietti, Agarwal and Langford (2021) found it among the best on real tables. A round
    costs one prediction and one update of the model.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        epsilon: the probability of a uniform arm instead.

    >>> import cb_gym
    >>> agent = Greedy(epsilon=0.1)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[1.0]), loss=1)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.05, 0.95]
    """

    name = "greedy"

    model: ModelLike = "linear"
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        number("epsilon", self.epsilon, 0, 1)
        super().__post_init__()

    def start_state(self) -> GreedyState:
        return GreedyState(self._start_model(), float(self.epsilon))


@implements(choose, GreedyState)
def _choose(state: GreedyState, turn: Turn, p: np.ndarray) -> None:
    predict(state.model, turn.x, p)
    greedy(p, turn.mask, p)
    if state.epsilon:
        mix_with_uniform(state.epsilon, turn.mask, p)


@implements(learn, GreedyState)
def _learn(state: GreedyState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
