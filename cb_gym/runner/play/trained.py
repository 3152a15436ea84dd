"""How a run's copy of an agent begins: reset, or with all that it has already learned."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from ...core.errors import InputError
from ...core.spec import Spec
from ...envs.wrappers.fair import learner_seed
from ..plan.lineup import is_trained

_ANEW = "Reset it on this env and then train or warm-start it, or give an untrained agent."


def begin(agent: Any, env: gym.Env | Spec, rounds: int, seed: int) -> None:
    if not is_trained(agent):
        agent.reset(env, rounds=rounds, seed=learner_seed(agent, seed))
        return
    shown = Spec.of(env)
    terms = {name: getattr(shown, name) for name in ("first_action", "action_space", "space")}
    agent.adopt(replace(agent.spec, **terms))
    agent.reseed(seed)
    if hasattr(agent, "set_budget"):
        agent.set_budget(shown.budget)


def check_trained_fits(own: Spec, spec: Spec) -> None:
    """Refuse an env in which an arm or a feature means something else than the agent learned."""
    both_named = own.arm_names and spec.arm_names
    count = spec.actions.for_agent(own.n_arms).get("n_arms", spec.n_arms)
    for what, learned, given in (
        ("actions", own.actions.noun, spec.actions.noun),
        ("range of actions", own.action_range, spec.action_range),
        ("number of arms", own.n_arms, count),
        ("arms", both_named and own.arm_names, both_named and spec.arm_names),
        ("candidates", own.candidates, spec.candidates),
        ("shape of a context", own.given_shape, spec.given_shape),
    ):
        if learned != given:
            raise InputError(
                f"It is trained, and does not fit the env in the {what}: it has {learned}, and "
                f"the env {given}. {_ANEW}"
            )
    if not _reads_alike(own, spec):
        raise InputError(
            f"It is trained on features that the env encodes or scales differently. {_ANEW}"
        )
    (low, high), (least, most) = own.loss_bounds, spec.declared_range or own.loss_bounds
    if least < low or most > high:
        raise InputError(
            f"It is trained on losses in [{low:g}, {high:g}], and the env's are in "
            f"[{least:g}, {most:g}]. {_ANEW}"
        )


def _reads_alike(own: Spec, spec: Spec) -> bool:
    if own.encoder is not None and spec.encoder is not None and own.encoder != spec.encoder:
        return False
    if own.scaling is None:  # It learned from arrays as they came.
        return True
    if own.raw and spec.scaling is None:  # It scales them itself.
        return True
    return own.raw == spec.raw and np.array_equal(own.scaling, spec.scaling)  # type: ignore[arg-type]
