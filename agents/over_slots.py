"""The adapter from an agent of single arms of your own to slates."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from cb_gym import Agent, Decision, InputError, Spec
from cb_gym.compiled import checked_arm


@dataclass(eq=False)
class OverSlots:
    """Asks an agent for one slot after another, each time without the arms above.

    It learns each slot that was seen as a round of its own. Built-in agents do this by themselves,
    and also correct for position bias.

    Args:
        agent: any object with `reset`, `update`, and an `act` that keeps to its mask.
    """

    name = "over-slots"

    agent: Any

    def __post_init__(self) -> None:
        if isinstance(self.agent, type) or not isinstance(self.agent, Agent):
            raise InputError(f"OverSlots takes an agent with act and update, not {self.agent!r}.")

    @property
    def plays_candidates(self) -> bool:
        return getattr(self.agent, "plays_candidates", False)

    @property
    def always_explores(self) -> bool:
        """Whether the agent has no way to name its best arm."""
        return "deterministic" not in inspect.signature(self.agent.act).parameters

    def reset(self, env: gym.Env, rounds: int | None = None, seed: int | None = None) -> None:
        if (spec := Spec.of(env)).slate is None:
            raise InputError("OverSlots is for slates, and this problem has none. Give it slate=.")
        self._slates: Any = spec.actions
        of_arms: Any = gym.Wrapper(env)
        of_arms.action_space = gym.spaces.Discrete(spec.n_arms)
        of_arms.bandit_spec = replace(spec, slate=None, masked=True)
        self.agent.reset(of_arms, rounds=rounds and rounds * spec.slate.size, seed=seed)

    def act(self, context: Any, mask: Any = None, *, deterministic: bool = False) -> Decision:
        slates, slots = self._slates, []
        free = np.ones(slates.count, np.bool_) if mask is None else np.array(mask, np.bool_)
        greedy = {"deterministic": True} if deterministic and not self.always_explores else {}
        for _ in range(slates.slate.size):
            slots.append(own := self.agent.act(context, free.copy(), **greedy))
            if not free[arm := checked_arm(own.action, slates.count)]:
                raise InputError(
                    f"The agent chose arm {arm}, which its mask forbids. In a slate, the mask "
                    "leaves out the arms that are already shown."
                )
            free[arm] = False
        chances = [each.probability for each in slots]
        probability = None if None in chances else np.array(chances)
        arms = np.array([each.action for each in slots], np.int64)
        return slates.label(Decision(arms, probability, context, mask, slots))

    def update(self, decision: Decision, loss: Any) -> None:
        """`loss` has each slot's, with NaN for one that was not seen."""
        losses = np.array(loss, float, ndmin=1)
        seen = self._slates.seen(losses) & ~np.isnan(losses)
        for own, its_loss, was_seen in zip(decision.memo, losses.tolist(), seen, strict=True):
            if was_seen:
                self.agent.update(own, its_loss)
