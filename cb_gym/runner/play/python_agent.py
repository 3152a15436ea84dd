"""A Python agent's part in a round, the same in a live run and in a replay."""

import inspect
from collections.abc import Callable
from typing import Any

from ...core.agent import Agent, Decision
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


def learn_arrived(agent: Agent, queue: FeedbackQueue, decision: Decision, loss: Any) -> None:
    if hasattr(agent, "update"):  # A trained RL agent learns no more.
        for feedback in queue.put(decision, loss):
            agent.update(*feedback)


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
