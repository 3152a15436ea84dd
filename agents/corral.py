"""Corral: a master that learns which of several agents to follow."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cb_gym import InputError
from cb_gym.compiled import (
    CompiledAgent,
    Keeper,
    Purpose,
    Turn,
    agent_label,
    choose,
    implements,
    keeps,
    kernel,
    key,
    learn,
    make_agent,
    positive,
    whole_number,
)

from .common.nested_agents import ask, line_up, tell

_ASSUMED_ROUNDS = 10_000
_MOST_AGENTS = 8


@keeps("master")
class CorralState(NamedTuple):
    lineup: Any
    master: np.ndarray  # (3, M): each agent's weight p, rate η and threshold ρ.
    mixing: float
    rate_growth: float


@dataclass(eq=False)
class Corral(CompiledAgent):
    """Follows several agents, with weights learned by mirror descent on the log barrier.

    With ℓ̂ᵢ an estimate of agent i's loss, 1/pᵢ grows by ηᵢ(ℓ̂ᵢ − λ), where λ keeps the sum at 1.
    An agent's rate ηᵢ rises when its weight falls low, so that a slow starter can come back.

    Source: Agarwal, Luo, Neyshabur and Schapire (2017), whose master costs regret of order √(MT) up
    to logarithms, over agents that are stable under importance weights. They tell only the agent
    that was followed. Here the mixture of the agents' distributions qᵢ is played, every agent
    learns from every round, and ℓ̂ᵢ = qᵢ(a)·loss/p(a), which is the paper's estimate averaged over
    who was followed. No bound is claimed for this form. A round costs that of all M agents.

    Args:
        agents: 2 to 8 compiled agents, or their names. They are copied.
        eta: the first rate. None is the paper's order, √(M/T), which learns far more slowly. With
            no horizon, T is taken as 10,000.

    >>> import cb_gym
    >>> agent = Corral()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), rounds=100, seed=0)
    >>> agent.weights().round(2).tolist()
    [0.33, 0.33, 0.33]
    """

    name = "corral"

    agents: Sequence[Any] = ("ucb1", "squarecb", "glm-ucb")
    eta: float | None = 0.3

    def __post_init__(self) -> None:
        if not isinstance(self.agents, list | tuple):
            raise InputError(f"agents must be a list of agents or names, not {self.agents!r}.")
        self.agents = tuple(self.agents)
        whole_number("The number of agents", len(self.agents), least=2, most=_MOST_AGENTS)
        if self.eta is not None:
            positive("eta", self.eta)
        self.needs_bound = any(each.needs_bound for each in self._fresh_agents())

    def weights(self) -> np.ndarray:
        """The probability of following each of `agents`."""
        _ = self.spec
        p, mixing = self.kernel_state.master[0], self.kernel_state.mixing
        return (1 - mixing) * p + mixing / len(p)

    def counters(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for each in self._agents:
            totals.update(each.counters())  # Adding Counters would drop the counts that are 0.
        return dict(totals)

    def _fresh_agents(self) -> list[CompiledAgent]:
        agents = [make_agent(each) if isinstance(each, str) else each for each in self.agents]
        for each in agents:
            if not isinstance(each, CompiledAgent):
                raise InputError(
                    f"corral runs its agents inside one compiled loop, and {agent_label(each)} is "
                    "not compiled. Choose among the built-in bandit agents, other than vw."
                )
            if each._uniform_share() or each.trust_range:
                raise InputError(
                    f"Give floor= and trust_range= to corral itself, not to {agent_label(each)}."
                )
        return [copy.deepcopy(each) for each in agents]

    def start_state(self) -> CorralState:
        self._agents = self._fresh_agents()
        arms = replace(self.spec, budget=None)  # It is paced as a whole.
        if arms.action_range is not None:  # They all choose among its own bins.
            arms = replace(arms, action_range=None, action_space=None)
        for index, each in enumerate(self._agents):
            each.reset(arms, self.horizon, key(self.run_seed, Purpose.AGENT, index))
        count, rounds = len(self._agents), max(self.horizon or _ASSUMED_ROUNDS, 3)
        first = [1 / count, self.eta or math.sqrt(count / rounds), 2 * count]
        master = np.repeat(np.array(first)[:, None], count, axis=1)
        growth = math.exp(1 / math.log(rounds))
        return CorralState(line_up(self._agents), master, 1 / rounds, growth)

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        rows = [each.kernel_inputs(contexts).reshape(len(contexts), -1) for each in self._agents]
        return np.concatenate(rows, axis=1, dtype=np.float64)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray | None:
        """Those of the agent that it follows most."""
        return self._agents[self.weights().argmax()].scaled_losses(contexts)

    def note_size(self) -> int:
        return sum(self.spec.n_arms + each.note_size() for each in self._agents)

    def next_refit(self) -> int:
        return min(each.refit_at for each in self._agents)

    def refit(self) -> None:
        self._share_clock()
        for each in self._agents:
            if each.refit_at == self.rounds_learned:
                each.refit_now()
        self.kernel_state = self.kernel_state._replace(lineup=line_up(self._agents))

    def _share_clock(self) -> None:
        for each in self._agents:
            each.rounds_played, each.rounds_learned = self.rounds_played, self.rounds_learned

    def keep(self, keeper: Keeper) -> None:
        self._share_clock()
        keeper.part("agents", tuple(self._agents))
        if keeper.loading:
            self.kernel_state = self.kernel_state._replace(lineup=line_up(self._agents))
        super().keep(keeper)


@implements(choose, CorralState)
def _choose(state: CorralState, turn: Turn, p: np.ndarray) -> None:
    ask(state.lineup, turn)
    count, n_arms = state.master.shape[1], len(p)
    for arm in range(n_arms):
        p[arm] = 0.0
    for i in range(count):
        weight = (1 - state.mixing) * state.master[0, i] + state.mixing / count
        for arm in range(n_arms):
            p[arm] += weight * turn.note[i * n_arms + arm]


@implements(learn, CorralState)
def _learn(state: CorralState, turn: Turn, action: int, probability: float, loss: float) -> None:
    tell(state.lineup, turn, action, probability, loss)
    p, rates, thresholds = state.master[0], state.master[1], state.master[2]
    for i in range(len(p)):
        estimate = turn.note[i * len(turn.mask) + action] * loss / probability
        p[i] = 1 / p[i] + rates[i] * estimate
    _solve_for_weights(p, rates)
    for i in range(len(p)):
        weight = (1 - state.mixing) * p[i] + state.mixing / len(p)
        if 1 / weight > thresholds[i]:
            thresholds[i] = 2 / weight
            rates[i] *= state.rate_growth


@kernel
def _solve_for_weights(p: np.ndarray, rates: np.ndarray) -> None:
    """Replace each cᵢ in `p` by 1/(cᵢ − ηᵢλ), for the λ at which these sum to 1."""
    # The sum is at least 1 here and its inverse is concave, so the steps descend to the root.
    shift = np.inf
    for i in range(len(p)):
        shift = min(shift, (p[i] - 1) / rates[i])
    total = 1.0
    for _ in range(100):
        total = slope = 0.0
        for i in range(len(p)):
            weight = 1 / (p[i] - rates[i] * shift)
            total += weight
            slope += rates[i] * weight * weight
        if total - 1 < 1e-12:
            break
        shift -= total * (total - 1) / slope  # Newton's step on 1/total, which is nearly linear.
    for i in range(len(p)):
        p[i] = 1 / (p[i] - rates[i] * shift) / total
