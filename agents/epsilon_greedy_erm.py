"""ε-greedy over an ERM oracle."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym import InputError
from cb_gym.compiled import Turn, choose, implements, keeps, learn, number
from cb_gym.policies import Policies, checked_policies

from .common.distributions import mix_with_uniform
from .common.leader_agent import LeaderAgent
from .oracles.oracle import observe, recommend
from .oracles.resolve import check_oracle, resolve_oracle

_GAMMA_FOR_INFINITE_CLASSES = 0.05


@keeps("leader")
class EpsilonGreedyState(NamedTuple):
    leader: Any
    gamma: float  # With no horizon, γ·t^(1/3).
    anytime: bool


@dataclass(eq=False)
class EpsilonGreedyERM(LeaderAgent):
    """Explores uniformly with probability γ, and otherwise follows an ERM oracle.

    The oracle returns the policy of least total estimated loss so far, where a round's estimate
    is loss/probability on the played arm and 0 elsewhere.

    Source: Cornell's CS 6783, lecture 20, section 3. On i.i.d. rounds, regret against a finite
    class is of order (K ln|F|)^(1/3) T^(2/3). A round costs one oracle call: O(|F|) for a listed
    class, and O(Kd) for the online linear oracle.

    Args:
        policies: a finite class, searched exactly. By default the published class; where there
            is none, the oracle is online linear regression.
        gamma: by default (K ln|F|/T)^(1/3) for a finite class, with the round's number for T if
            there is no horizon, and 0.05 otherwise.
        epsilon: another name for `gamma`.
        oracle: a name, a scikit-learn estimator, a function, or one from `cb_agents.oracles`.
            Those that need the whole history are called each time that it has grown by a quarter.

    >>> import gymnasium as gym
    >>> agent = EpsilonGreedyERM(policies=[lambda x: 0], gamma=0.4)
    >>> agent.reset(env := gym.make("ContextualBandit-v0"), seed=0)
    >>> agent.probabilities(env.reset(seed=0)[0]).round(2).tolist()
    [0.7, 0.1, 0.1, 0.1]
    """

    name = "epsilon-greedy-erm"

    policies: Policies | None = None
    gamma: float | None = None
    epsilon: float | None = None
    oracle: Any = None

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        if self.gamma is not None and self.epsilon is not None:
            raise InputError("gamma and epsilon are two names for one setting; give one.")
        for name in ("gamma", "epsilon"):
            if getattr(self, name) is not None:
                setattr(self, name, number(name, getattr(self, name), 0, 1))
        check_oracle(self.oracle, self.policies)

    def counters(self) -> dict[str, int]:
        return {"oracle_calls": self._leader.calls(self.rounds_learned)}

    def parameters(self) -> dict[str, float]:
        """The values in use in the next round, whether they were given or tuned."""
        _, state = self.spec, self.kernel_state
        return {"gamma": min(state.gamma / (self.rounds_played + 1) ** (state.anytime / 3), 1.0)}

    def start_state(self) -> EpsilonGreedyState:
        no_class = self.oracle is None and self.policies is None and self.spec.policies is None
        oracle = resolve_oracle("online" if no_class else self.oracle, self.policies, self.spec)
        leader = self._follow(oracle, on_demand=False)
        gamma = self.epsilon if self.gamma is None else self.gamma
        if gamma is not None:
            return EpsilonGreedyState(leader, gamma, anytime=False)
        if oracle.log_size is None:
            return EpsilonGreedyState(leader, _GAMMA_FOR_INFINITE_CLASSES, anytime=False)
        gamma = (self.spec.n_arms * oracle.log_size / (self.horizon or 1)) ** (1 / 3)
        return EpsilonGreedyState(leader, gamma, anytime=self.horizon is None)

    def next_refit(self) -> int:
        return self._leader.next_refit(self.kernel_state.leader, self.rounds_learned)

    def refit(self) -> None:
        leader = self._leader.refit(self.kernel_state.leader, self.rounds_learned)
        self.kernel_state = self.kernel_state._replace(leader=leader)


@implements(choose, EpsilonGreedyState)
def _choose(state: EpsilonGreedyState, turn: Turn, p: np.ndarray) -> None:
    gamma = state.gamma / (turn.t + 1) ** (1 / 3) if state.anytime else state.gamma
    recommend(state.leader, turn.x, turn.mask, p)
    mix_with_uniform(min(gamma, 1.0), turn.mask, p)


@implements(learn, EpsilonGreedyState)
def _learn(
    state: EpsilonGreedyState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    observe(state.leader, turn.x, turn.mask, action, probability, loss)
