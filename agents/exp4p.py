"""EXP4.P: EXP4 with a floor on each arm and a bonus for uncertain experts."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, implements, keeps, learn, positive
from cb_gym.policies import Policies, checked_policies

from .common.cell_weights import CellWeightsState, FactoringAgent
from .common.distributions import count_allowed, mix_with_uniform, normalise
from .common.exponential_weights import WeightsState, charge_costs, rate, weigh_advice


@keeps("policies")
class Exp4pState(NamedTuple):
    # Its η is p_min/2, and its charges are a constant − ξ·r̂ − bonus·v̂.
    policies: WeightsState | CellWeightsState
    bonus: float  # √(ln(|F|/δ)/K).
    horizon: int  # 0 if unknown.


@dataclass(eq=False)
class EXP4P(FactoringAgent):
    """Exponential weights on an upper confidence bound of each expert's reward, 1 − loss.

    It plays p = (1 − K·p_min)·(weighted advice) + p_min. An expert with advice ξ then has its
    weight multiplied by exp((p_min/2)(ξ·r̂ + v̂·√(ln(|F|/δ)/(KT)))), where r̂ is reward/probability
    on the played arm and v̂ = Σ ξ(a)/p(a).

    Source: Beygelzimer, Langford, Li, Reyzin and Schapire (2011). If one expert advises the
    uniform distribution, regret is at most 6√(KT ln(|F|/δ)) with probability 1 − δ; none is added
    for you. A round costs as in `EXP4`. A masked arm earns neither reward nor bonus.

    Args:
        policies: as for `EXP4`.
        delta: the failure probability δ.
        p_min: by default √(ln|F|/(KT)). The floor is never above 1/K. With no horizon, the
            round's number stands in for T.

    >>> import gymnasium as gym
    >>> agent = EXP4P(policies=[lambda x: 0, lambda x: [0.5, 0.5]], p_min=0.1)
    >>> agent.reset(gym.make("cb_gym/MultiArmed-v0", n_arms=2), rounds=100, seed=0)
    >>> agent.probabilities([1]).round(2).tolist()
    [0.7, 0.3]
    """

    name = "exp4p"

    policies: Policies | None = None
    delta: float = 0.05
    p_min: float | None = None

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        self.delta = positive("delta", self.delta, most=1)
        if self.p_min is not None:
            self.p_min = positive("p_min", self.p_min, most=0.5)

    def start_state(self) -> Exp4pState:
        log_size, n_arms = self._take(self.policies), self.spec.n_arms
        eta = None if self.p_min is None else self.p_min / 2
        bonus = math.sqrt((log_size - math.log(self.delta)) / n_arms)
        weights = self._weights(eta, log_size / (4 * n_arms))
        return Exp4pState(weights, bonus, self.horizon or 0)

    def parameters(self) -> dict[str, float]:
        return super().parameters() | {"p_min": min(2 * self._eta(), 1 / self.spec.n_arms)}

    def note_size(self) -> int:
        return self.spec.n_arms


@implements(choose, Exp4pState)
def _choose(state: Exp4pState, turn: Turn, p: np.ndarray) -> None:
    p_min = 2 * rate(state.policies, turn.t)
    weigh_advice(state.policies, turn.x, p)
    normalise(turn.mask, p)
    mix_with_uniform(min(1.0, count_allowed(turn.mask) * p_min), turn.mask, p)
    for arm in range(len(p)):
        turn.note[arm] = p[arm]


@implements(learn, Exp4pState)
def _learn(state: Exp4pState, turn: Turn, action: int, probability: float, loss: float) -> None:
    bonus = state.bonus / math.sqrt(state.horizon if state.horizon else turn.t + 1)
    p, costs = turn.note, state.policies.costs
    for arm in range(len(p)):
        costs[arm] = -bonus / p[arm] if p[arm] > 0 else 0.0
    costs[action] -= (1 - loss) / probability
    # A shift common to all arms changes no probability, and `charge_costs` takes none below 0.
    least = 0.0
    for arm in range(len(p)):
        least = min(least, costs[arm])
    for arm in range(len(p)):
        costs[arm] -= least
    charge_costs(state.policies, turn.x, turn.t)
