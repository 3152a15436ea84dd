"""The action space that a `Spec`'s settings describe, and the settings of a Gymnasium space."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from .arms import Arms, Combinations, Offered, count_arms
from .continuous import ContinuousSpace
from .interval import USUAL_BINS, Interval, checked_action_range, range_of
from .slates import Slate, Slates
from .space import ActionSpace


def checked_settings(spec: Any) -> dict[str, Any]:
    """Its `n_arms`, `action_range` and `slate`, where they were left out or abbreviated."""
    own: dict[str, Any] = {}
    if spec.action_range is not None:
        own["action_range"] = checked_action_range(spec.action_range)
        own["n_arms"] = USUAL_BINS if spec.n_arms is None else spec.n_arms
    elif isinstance(spec.action_space, ContinuousSpace):
        own["n_arms"] = spec.action_space.count
    if not isinstance(spec.slate, Slate | None):
        own["slate"] = Slate(spec.slate)
    return own


def action_space_of(spec: Any) -> ActionSpace:
    if spec.action_range is not None:
        low, high = spec.action_range
        return Interval(spec.n_arms, low=low, high=high, space=spec.action_space)
    if isinstance(spec.action_space, ActionSpace):
        return spec.action_space
    one = Arms(spec.n_arms, spec.first_action, spec.arm_names)
    if spec.candidates is not None:
        one = Offered(spec.n_arms, layout=spec.candidates)
    elif spec.action_space is not None:
        one = Combinations(spec.n_arms, space=spec.action_space)
    if spec.slate is None:
        return one
    return Slates(spec.n_arms, one=one, slate=spec.slate, loss_bounds=spec.loss_bounds)


def settings_of_space(space: gym.Space, published: ActionSpace | None) -> dict[str, Any]:
    """A MultiDiscrete or a Box may be a slate or a space that only the problem knows."""
    if isinstance(space, spaces.Discrete):
        return {"n_arms": int(space.n), "first_action": int(space.start)}
    if published is not None and space == published.env_space():
        return published.settings()
    if isinstance(space, spaces.Box):
        return {"n_arms": USUAL_BINS, "action_range": range_of(space), "action_space": space}
    return {"n_arms": count_arms(space), "action_space": space}
