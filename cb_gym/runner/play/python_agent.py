"""A Python agent's part in a round, the same in a live run and in a replay."""

import copy
import inspect
from typing import Any

import numpy as np

from ...compiled.agent import CompiledAgent
from ...compiled.fused import can_fuse
from ...core.agent import Agent, Decision, extras_of, told
from ...core.conversions import queue_of
from ...core.errors import InputError
from ...core.feedback import Timing
from ...core.spec import Spec
from ...envs.wrappers.fair import FairEnv


class Player:
    """Asks an agent for decisions, and hands it their losses as they arrive.

    With each loss come the `spend` and the `info`, if its `update` names them.
    """

    def __init__(self, agent: Agent, env: FairEnv, timing: Timing, seed: int, spec: Spec) -> None:
        self._agent, self._env, self._extras = agent, env, extras_of(agent)
        self._queue, self._actions = queue_of(timing, seed, spec), spec.actions
        self._at_once = timing == Timing() and not self._extras

    def decide(self, context: Any) -> Decision:
        """In the round that its env has just begun."""
        agent, mask = self._agent, self._mask()
        decision = agent.act(context) if mask is None else agent.act(context, mask.copy())
        if not isinstance(decision, Decision):
            raise InputError(
                f"act must return a cb_gym.Decision(action, probability), not {decision!r}."
            )
        if decision.probability is not None:
            self._actions.checked_probability(decision.probability)
        return decision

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

    def _mask(self) -> np.ndarray | None:
        mask = self._env.mask
        return mask if 0 in mask.tobytes() else None  # Several times quicker than `all`.


class DirectPlayer(Player):
    """The env has checked each round, so a compiled agent of single arms need not look again."""

    _agent: CompiledAgent

    def decide(self, context: Any) -> Decision:
        return self._agent._act(self._agent._contexts.seen(self._env.context), self._mask())

    def tell(self, decision: Decision, loss: Any, info: dict[str, Any]) -> None:
        self._agent.spec.check_loss(loss)
        self._agent._update(decision, decision.action, loss)


def player_of(agent: Any, env: FairEnv, timing: Timing, seed: int, spec: Spec) -> Player:
    is_plain = can_fuse(agent) and agent._reduction is None and agent._pacer is None
    kind = DirectPlayer if is_plain and timing == Timing() else Player
    return kind(agent, env, timing, seed, spec)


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
