"""Lays out the Dict observations of a user's env as candidates."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.errors import InputError, unknown
from ...core.spec import Spec, declared_loss_range, own_terms
from .foreign import round_mask


class ArmsIn(gym.Wrapper[np.ndarray, Any, Any, Any]):
    """Says which part of a Dict observation holds the round's arms. The rest is its context.

    That part has a row for each action: a MultiDiscrete of ids, a Box of features, or a Dict of
    such, in which "id" holds the ids. Discrete parts are categories, and all others are numbers.
    Rows that the env's mask forbids are padding.
    """

    def __init__(self, env: gym.Env, part: str) -> None:
        super().__init__(env)
        space, actions = env.observation_space, env.action_space
        if not isinstance(space, spaces.Dict) or not isinstance(actions, spaces.Discrete):
            raise InputError("ArmsIn needs an env with Dict observations and Discrete actions.")
        if part not in space.spaces:
            raise unknown("part of the observation", part, space.spaces)
        self._part, self._first, n_arms = part, int(actions.start), int(actions.n)
        self._name = "id" if isinstance(space[part], spaces.MultiDiscrete) else part
        arms = self._named(space[part])
        for name, each in arms.items():
            if (each.shape or ())[:1] != (n_arms,) or (name == "id" and len(each.shape) > 1):
                raise InputError(f"{name} must have a row for each of {n_arms} arms: it is {each}.")
        declared = declared_loss_range(env)
        self.bandit_spec = Spec.offering(
            n_arms,
            {name: _kind(name, each, 1) for name, each in space.items() if name != part},
            {name: _kind(name, each, n_arms) for name, each in arms.items() if name != "id"},
            loss_range=(0.0, 1.0) if declared is None else declared,
            range_declared=declared is not None,
            **own_terms(env),
        )
        self.observation_space = self.bandit_spec.observation_space()
        self.action_space = spaces.Discrete(n_arms)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation: Any
        observation, info = self.env.reset(seed=seed, options=options)
        offered = round_mask(self.env, info, self.bandit_spec.n_arms)
        context = {name: [each] for name, each in observation.items()}
        arms = {name: [each] for name, each in self._named(observation[self._part]).items()}
        layout: Any = self.bandit_spec.candidates
        self._rows = layout.contexts(offered[None], arms.get("id"), context, arms)[0]
        return self._rows.copy(), info

    def step(self, action: Any) -> tuple[Any, ...]:
        return self._rows.copy(), *self.env.step(action + self._first)[1:]

    def _named(self, arms: Any) -> dict[str, Any]:
        return dict(arms.items()) if hasattr(arms, "items") else {self._name: arms}


def _kind(name: str, space: Any, rows: int) -> tuple[str, int]:
    is_category = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    if not (is_category or isinstance(space, spaces.Box | spaces.MultiBinary)):
        raise InputError(f"{name} must be a Box, Discrete, MultiDiscrete or MultiBinary: {space}.")
    return "category" if is_category else "number", int(np.prod(space.shape)) // rows
