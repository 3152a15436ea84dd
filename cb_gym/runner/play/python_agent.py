"""A Python agent's part in a round, the same in a live run and in a replay."""

import inspect
from collections.abc import Callable
from typing import Any

from ...core.agent import Agent, Decision, extras_of, told
from ...core.errors import InputError
from ...core.feedback import FeedbackQueue, Timing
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


class Teacher:
    """Hands an agent its losses as they arrive, with the `spend` and `info` that it asks for."""

    def __init__(self, agent: Agent, queue: FeedbackQueue) -> None:
        self._agent, self._queue, self._extras = agent, queue, extras_of(agent)

    def tell(self, decision: Decision, loss: Any, info: dict[str, Any]) -> None:
        if hasattr(self._agent, "update"):  # A trained RL agent learns no more.
            sent: Any = decision, told(self._extras, info)
            arrived: list[Any] = self._queue.put(sent, loss)
            for (due, keywords), its_loss in arrived:
                self._agent.update(due, its_loss, **keywords)


def takes_masks(agent: Agent) -> bool:
    try:
        inspect.signature(agent.act).bind(None, None)
    except TypeError:
        return False
    return True


def timing_keywords(trainer: Any, timing: Timing) -> dict[str, Any]:
    """Those with which a trainer holds feedback back."""
    if timing == Timing():
        return {}
    if not {"batch", "delay"} <= inspect.signature(trainer.train).parameters.keys():
        raise InputError(
            "It steps the env itself and gets each reward at once, so batch= and delay= cannot "
            "hold its feedback back. Leave it out, or give its train method the parameters batch "
            "and delay, and honour them there."
        )
    return {"batch": timing.batch, "delay": timing.delay}
