"""A Python agent's part in a round, the same in a live run and in a replay."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from ...core.agent import Agent, Decision, extras_of, told
from ...core.conversions import queue_of
from ...core.errors import InputError
from ...core.feedback import Timing
from ...core.round_checks import checked_probability
from ...core.spec import Spec
from ...envs.wrappers.fair import FairEnv


def decide(
    agent: Agent,
    context: Any,
    info: dict[str, Any],
    check_probability: Callable[[Any], Any] = checked_probability,
) -> Decision:
    mask = info["action_mask"]
    is_masked = 0 in mask.tobytes()  # Several times quicker than `all`.
    decision = agent.act(context, mask.view(bool)) if is_masked else agent.act(context)
    if not isinstance(decision, Decision):
        raise InputError(
            f"act must return a cb_gym.Decision(action, probability), not {decision!r}."
        )
    if decision.probability is not None:
        check_probability(decision.probability)
    return decision


class Teacher:
    """Hands an agent its losses as they arrive, with the `spend` and `info` that it asks for."""

    def __init__(self, agent: Agent, env: FairEnv, timing: Timing, seed: int, spec: Spec) -> None:
        self._agent, self._env, self._extras = agent, env, extras_of(agent)
        self._queue, self._actions = queue_of(timing, seed, spec), spec.actions
        self._at_once = timing == Timing() and not self._extras

    def tell(self, decision: Decision, loss: Any, info: dict[str, Any]) -> None:
        """Of the round that its env has just played."""
        if not hasattr(self._agent, "update"):  # A trained RL agent learns no more.
            return
        if self._at_once:
            self._agent.update(decision, loss)
            return
        env, arm, converts = self._env, "", self._queue.timing.timeout is not None
        if converts:
            arm = self._actions.groups(env.context[None], [env.arm])[0]
        sent = decision, told(self._extras, info)
        for (due, keywords), its_loss in self._queue.put(sent, loss, arm):
            # A late hit is a round of its own, and a `Decision` counts once.
            self._agent.update(copy.copy(due) if converts else due, its_loss, **keywords)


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
