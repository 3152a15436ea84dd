"""The baseline that learns nothing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import CompiledAgent, Turn, choose, implements, keeps, learn

from .common.distributions import uniform_over
from .models.spend import start_spend_model


@keeps()
class UniformState(NamedTuple):
    n_arms: int


@dataclass(eq=False)
class Uniform(CompiledAgent):
    """Plays each allowed arm with the same probability.

    Its regret is linear in T. A round costs O(K).
    """

    name = "uniform"
    projected_size = 0
    plays_candidates = True
    plays_slates = True

    def start_state(self) -> UniformState:
        return UniformState(self.spec.n_arms)

    def spend_model(self) -> Any:
        """Where arms have features, their numbers do not tell which are cheap."""
        return start_spend_model(self.spec) if self.spec.has_arm_features else None


@implements(choose, UniformState)
def _choose(state: UniformState, turn: Turn, p: np.ndarray) -> None:
    uniform_over(turn.mask, p)


@implements(learn, UniformState)
def _learn(state: UniformState, turn: Turn, action: int, probability: float, loss: float) -> None:
    """Nothing to learn."""
