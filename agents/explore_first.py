"""Explore first, then commit to the policy that an ERM oracle returns."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import NEVER, Turn, choose, implements, keeps, learn, one_of, whole_number
from cb_gym.policies import Policies, checked_policies

from .common.distributions import uniform_over
from .common.leader_agent import LeaderAgent
from .oracles.oracle import complexity, observe, recommend
from .oracles.resolve import check_oracle, resolve_oracle

_POWER_OF_ARMS = {"practical": 1 / 3, "paper": 2 / 3}
_FIRST_GUESS = 256


@keeps("leader", "explored", "m", "leader_due", "guess", "calls")
class ExploreFirstState(NamedTuple):
    leader: Any
    explored: np.ndarray  # One number: how many uniform rounds it has learned from.
    m: int
    leader_due: int  # The count of those at which the leader refits.
    guess: int  # The guessed horizon, or NEVER if no guess is needed.
    calls: int


@dataclass(eq=False)
class ExploreFirst(LeaderAgent):
    """Plays m uniform rounds, calls an ERM oracle once, and follows its policy from then on.

    A round's estimate is K·loss on the played arm, and 0 elsewhere.

    Source: Cornell's CS 6783, lecture 20, section 3. On i.i.d. rounds, regret against a finite
    class is of order (K ln|F|)^(1/3) T^(2/3); an adversary can make it linear. A round costs what
    the oracle's running sums do: O(|F|) for a listed class.

    Beyond the lecture: it explores until m losses have come back. With neither a horizon nor `m`,
    it guesses T, and whenever the guess is reached it doubles it, explores up to the new m, and
    calls the oracle again.

    Args:
        policies: a finite class, searched exactly. By default the published class, else stumps.
        m: by default (K ln|F|)^(1/3) T^(2/3), the lecture's sharper choice.
        constants: "paper" for the lecture's first choice, m = K^(2/3) (ln|F|)^(1/3) T^(2/3).
        oracle: a name, a scikit-learn estimator, a function, or one from `cb_agents.oracles`.

    >>> import gymnasium as gym
    >>> agent = ExploreFirst(m=1)
    >>> agent.reset(gym.make("cb_gym/MultiArmed-v0", n_arms=2), seed=0)
    >>> agent.update(decision := agent.act([1]), loss=1)
    >>> decision.probability, float(agent.probabilities([1])[decision.action]), agent.counters()
    (0.5, 0.0, {'oracle_calls': 1})
    """

    name = "explore-first"

    policies: Policies | None = None
    m: int | None = None
    constants: str = "practical"
    oracle: Any = None

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        if self.m is not None:
            self.m = whole_number("m", self.m, most=NEVER // 2)
        one_of("constants", self.constants, _POWER_OF_ARMS)
        check_oracle(self.oracle, self.policies)

    def counters(self) -> dict[str, int]:
        return {"oracle_calls": self.kernel_state.calls}

    def parameters(self) -> dict[str, float]:
        """The values in use: m is the number of rounds that it explores."""
        _ = self.spec
        return {"m": self.kernel_state.m}

    def start_state(self) -> ExploreFirstState:
        oracle = resolve_oracle(self.oracle, self.policies, self.spec)
        self._log_size = complexity(oracle, self.spec)
        leader = self._follow(oracle, on_demand=True)
        guess = _FIRST_GUESS if self.m is None and self.horizon is None else NEVER
        m = self.m or self._tuned_m(self.horizon or guess)
        due = self._leader.next_refit(leader, 0)
        return ExploreFirstState(leader, np.zeros(1, np.int64), m, due, guess, calls=0)

    def _tuned_m(self, rounds: int) -> int:
        arms = self.spec.n_arms ** _POWER_OF_ARMS[self.constants]
        return max(1, math.ceil(arms * self._log_size ** (1 / 3) * rounds ** (2 / 3)))

    def next_refit(self) -> int:
        state = self.kernel_state
        explored = int(state.explored[0])
        if explored < state.m:
            return self.rounds_learned + min(state.m, state.leader_due) - explored
        return state.guess

    def refit(self) -> None:
        state = self.kernel_state
        explored = int(state.explored[0])
        if explored == state.leader_due:
            leader = self._leader.refit(state.leader, explored)
            due = self._leader.next_refit(leader, explored)
            state = state._replace(leader=leader, leader_due=due)
        while explored >= state.m and self.rounds_learned >= state.guess:
            state = state._replace(guess=2 * state.guess, m=self._tuned_m(2 * state.guess))
        if explored >= state.m:
            self._leader.settle(state.leader)
            state = state._replace(calls=state.calls + 1)
        self.kernel_state = state


@implements(choose, ExploreFirstState)
def _choose(state: ExploreFirstState, turn: Turn, p: np.ndarray) -> None:
    if state.explored[0] < state.m:
        uniform_over(turn.mask, p)
    else:
        recommend(state.leader, turn.x, turn.mask, p)


@implements(learn, ExploreFirstState)
def _learn(
    state: ExploreFirstState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    if state.explored[0] < state.m:
        observe(state.leader, turn.x, turn.mask, action, probability, loss)
        state.explored[0] += 1
