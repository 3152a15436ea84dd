"""A Python agent's part in a round, the same in a live run and in a replay."""

from collections import deque
from collections.abc import Callable
from typing import Any

from ...core.agent import Agent, Decision
from ...core.errors import InputError
from ...core.round_checks import checked_probability


def decide(
    agent: Agent,
    context: Any,
    info: dict[str, Any],
    check_probability: Callable[[Any], Any] = checked_probability,
) -> Decision:
    mask = info["action_mask"].view(bool)
    decision = agent.act(context) if mask.all() else agent.act(context, mask)
    if not isinstance(decision, Decision):
        raise InputError(
            f"act must return a cb_gym.Decision(action, probability), not {decision!r}."
        )
    if decision.probability is not None:
        check_probability(decision.probability)
    return decision


class Feedback:
    """Hands losses over `batch` rounds at a time, `delay` rounds after the batch's last."""

    def __init__(self, agent: Agent, batch: int, delay: int) -> None:
        self._agent, self._batch, self._delay = agent, batch, delay
        self._learns = hasattr(agent, "update")  # A trained RL agent does not.
        self._held: deque[tuple[Decision, Any]] = deque()

    def add(self, decision: Decision, loss: Any) -> None:
        if not self._learns:
            return
        self._held.append((decision, loss))
        if len(self._held) == self._batch + self._delay:
            for _ in range(self._batch):
                self._agent.update(*self._held.popleft())
