"""EXP4-IX: EXP4 with implicit exploration."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, implements, keeps, learn
from cb_gym.policies import Policies, checked_policies

from .common.cell_weights import CellWeightsState, FactoringAgent
from .common.distributions import normalise
from .common.exponential_weights import (
    WeightsState,
    charge,
    checked_rate,
    rate,
    weigh_advice,
)


@keeps("policies")
class Exp4IxState(NamedTuple):
    policies: WeightsState | CellWeightsState
    gamma: float  # Negative for η/2.


@dataclass(eq=False)
class EXP4IX(FactoringAgent):
    """EXP4 with the estimate loss/(probability + γ).

    The estimate is biased low but never above 1/γ, so one unlucky round cannot bury a good policy.

    Source: Neu (2015). Regret is of order √(KT ln|F|) with high probability, not only on average,
    also against an adversary. A round's cost, masks and cells are as in `EXP4`.

    Args:
        policies: as for `EXP4`.
        eta: by default √(2 ln|F|/(KT)); with no horizon, the round's number stands in for T.
            One that you give multiplies the losses in their own units.
        gamma: by default η/2.

    >>> import gymnasium as gym
    >>> agent = EXP4IX(policies="constants", eta=1)
    >>> agent.reset(gym.make("cb_gym/MultiArmed-v0", n_arms=2), seed=0)
    >>> agent.update(agent.act([1]), loss=1)
    >>> sorted(agent.probabilities([1]).round(2).tolist())
    [0.27, 0.73]
    """

    name = "exp4-ix"

    policies: Policies | None = None
    eta: float | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        self.eta = checked_rate("eta", self.eta)
        self.gamma = checked_rate("gamma", self.gamma)

    def parameters(self) -> dict[str, float]:
        return super().parameters() | {
            "gamma": self._eta() / 2 if self.gamma is None else self.gamma
        }

    def start_state(self) -> Exp4IxState:
        log_size = self._take(self.policies)
        weights = self._weights(self.eta, 2 * log_size / self.spec.n_arms)
        return Exp4IxState(weights, -1.0 if self.gamma is None else self.gamma)


@implements(choose, Exp4IxState)
def _choose(state: Exp4IxState, turn: Turn, p: np.ndarray) -> None:
    weigh_advice(state.policies, turn.x, p)
    normalise(turn.mask, p)


@implements(learn, Exp4IxState)
def _learn(state: Exp4IxState, turn: Turn, action: int, probability: float, loss: float) -> None:
    gamma = rate(state.policies, turn.t) / 2 if state.gamma < 0 else state.gamma
    charge(state.policies, turn.x, turn.mask, action, loss / (probability + gamma), turn.t)
