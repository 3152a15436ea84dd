"""What the runner asks of an agent."""

import inspect
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np


@dataclass(slots=True, eq=False)
class Decision:
    """An arm, and all that `update` needs, so that feedback may come late and out of order.

    Attributes:
        action: what `env.step` takes.
        probability: the chance with which it was chosen. Only a log needs it.
        context, mask: what the agent saw.
        memo: anything else that the agent wants back in `update`.
        arm: from a built-in agent, the arm as the user named it; `action` if arms have no names.
        density: where the action is a number, the density at it, which is what a log keeps.
            `probability` is then the chance of the agent's bin around it.
    """

    action: Any
    probability: Any = None
    context: Any = field(default=None, repr=False)
    mask: np.ndarray | None = field(default=None, repr=False)
    memo: Any = field(default=None, repr=False)
    arm: Any = field(default=None, repr=False)
    density: float | None = field(default=None, repr=False)
    _learners: tuple[tuple[object, Any], ...] = field(default=(), init=False, repr=False)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """A copy has been given to no agent."""
        return None, {name: getattr(self, name) for name in self.__slots__} | {"_learners": ()}


@runtime_checkable
class Agent(Protocol):
    """A learner that plays round by round. Any class with these three methods is one."""

    def reset(self, env: gym.Env, rounds: int | None = None, seed: int | None = None) -> None:
        """Forget everything, and prepare for `rounds` rounds of `env`."""

    def act(self, context: np.ndarray, mask: np.ndarray | None = None) -> Decision:
        """Choose among the arms that `mask` allows."""

    def update(self, decision: Decision, loss: float) -> None:
        """Learn the loss of an earlier decision.

        With a parameter `info` it gets the step's. With `spend` it gets that, and must keep to a
        budget by itself.
        """


@runtime_checkable
class Trainer(Protocol):
    """A learner that drives the env itself, as RL libraries do."""

    def train(self, env: gym.Env, rounds: int, seed: int) -> None:
        """Step `env` `rounds` times."""


def extras_of(agent: Any) -> list[str]:
    """Which of `spend` and `info` its `update` names."""
    named = inspect.signature(agent.update).parameters if hasattr(agent, "update") else ()
    return [name for name in ("spend", "info") if name in named]


def told(extras: list[str], info: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `update`, from a step's `info`, which the env may use again."""
    return {name: dict(info) if name == "info" else info.get(name) for name in extras}
