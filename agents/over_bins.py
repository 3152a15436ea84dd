"""The adapter from an agent of arms of your own to a range of actions."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from cb_gym import Agent, Decision, InputError, Spec
from cb_gym.compiled import Purpose, checked_arm, key, whole_number


@dataclass(eq=False)
class OverBins:
    """Shows an agent equal bins as its arms, and plays uniformly within the one that it chooses.

    Built-in agents do this by themselves.

    Args:
        agent: any object with `reset`, `act` and `update`.
        bins: how many. By default as many as the problem says.
    """

    name = "over-bins"

    agent: Any
    bins: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.agent, type) or not isinstance(self.agent, Agent):
            raise InputError(f"OverBins takes an agent with act and update, not {self.agent!r}.")
        if self.bins is not None:
            whole_number("bins", self.bins, least=2)

    @property
    def always_explores(self) -> bool:
        """Whether the agent has no way to name its best bin."""
        return not (self._acts_greedily or hasattr(self.agent, "probabilities"))

    @property
    def _acts_greedily(self) -> bool:
        return "deterministic" in inspect.signature(self.agent.act).parameters

    def reset(self, env: gym.Env, rounds: int | None = None, seed: int | None = None) -> None:
        if (spec := Spec.of(env)).action_range is None:
            raise InputError("OverBins is for a range of actions, and this problem has arms.")
        self._bins: Any = replace(spec, n_arms=self.bins or spec.n_arms).actions
        self._rng = np.random.default_rng(None if seed is None else key(seed, Purpose.ACTIONS, 1))
        of_arms: gym.Env = gym.Wrapper(env)
        of_arms.action_space = gym.spaces.Discrete(self._bins.count)
        self.agent.reset(of_arms, rounds=rounds, seed=seed)

    def act(self, context: Any, mask: Any = None, *, deterministic: bool = False) -> Decision:
        bins = self._bins
        if deterministic:
            return bins.label(Decision(bins.action(checked_arm(self._best(context), bins.count))))
        own = self.agent.act(context)
        number = bins.inside(checked_arm(own.action, bins.count), self._rng.random())
        density = None if own.probability is None else own.probability / bins.width
        made = Decision(bins.shaped(number), own.probability, context, memo=own, density=density)
        return bins.label(made)

    def update(self, decision: Decision, loss: float) -> None:
        self.agent.update(decision.memo, loss)

    def _best(self, context: Any) -> Any:
        if self._acts_greedily:
            return self.agent.act(context, deterministic=True).action
        if hasattr(self.agent, "probabilities"):
            return np.argmax(self.agent.probabilities(context))
        return self.agent.act(context).action
