"""How an agent of single arms plays an action that is more than one arm."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..core.agent import Decision
from ..core.errors import InputError
from .keeper import Keeper


class Reduction(ABC):
    """Takes over an agent's public methods where an action is more than one arm.

    The agent holds its lock, and has checked the contexts and masks. A reduction lives for one
    problem, and is given the agent in each call.
    """

    def __init__(self, space: Any) -> None:  # noqa: B027
        """`space` is the agent's action space."""

    @abstractmethod
    def act(
        self, agent: Any, context: np.ndarray, mask: np.ndarray | None, deterministic: bool
    ) -> Decision:
        """The kind of action labels the result."""

    @abstractmethod
    def best_actions(
        self, agent: Any, contexts: np.ndarray, masks: np.ndarray, ties: np.random.Generator | None
    ) -> np.ndarray:
        """The env's action in each context."""

    def update(self, agent: Any, decision: Decision, loss: Any) -> None:
        """Check the decision's action and the loss, which are as the user gave them, and learn."""
        raise InputError(f"{agent.name} is frozen, and cannot learn.")

    def update_many(self, agent: Any, contexts: np.ndarray, *columns: Any) -> None:
        """`contexts` are as the env gives them; then masks, actions, probabilities and losses."""
        for context, mask, action, probability, loss in zip(contexts, *columns, strict=True):
            self.update(agent, Decision(action, probability, context, mask), loss)

    def take_back(self, agent: Any) -> None:
        """Undo the latest `act` of a compiled agent."""
        agent.rounds_played -= 1

    def keep(self, keeper: Keeper) -> None:  # noqa: B027
        """Name what it holds beside the agent's state."""
