"""What the adapters to RL libraries share: the env that they train on, and the trained policy."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from cb_gym import FairEnv, Spec
from cb_gym.compiled import (
    BaseAgent,
    FeedbackQueue,
    Purpose,
    Slates,
    Timing,
    global_seed,
    key,
    whole_number,
)

from .inputs import NetworkInput
from .slates import PolicyForEachSlot

MOST_ENVS = 4096


class RoundsOver(BaseException):
    """Not an Exception, so that a library's `except Exception` cannot swallow it."""


class RLAgent(BaseAgent):
    """Trains by driving the env. Afterwards it acts with what it learned, and learns no more.

    Attributes:
        reads_codes: whether candidates come as they are laid out, and not as real features.
    """

    model: Any = None
    flat_contexts = False
    reads_codes = False

    _reductions = BaseAgent._reductions | {Slates: PolicyForEachSlot}
    _how_to_begin = (
        "This {} is not trained. Call its train(env, rounds, seed), or take it from a run: "
        "run(..., keep_agents=True).agent()."
    )

    @functools.cached_property
    def _contexts(self) -> Any:
        return self.spec.contexts if self.flat_contexts else self.spec.observations

    @property
    def _space(self) -> gym.Space:
        """That of the observations on which it was trained."""
        flat = self.flat_contexts or self.spec.space is None
        return self.spec.observation_space() if flat else self.spec.space  # type: ignore[return-value]

    @functools.cached_property
    def _input(self) -> NetworkInput:
        return NetworkInput(self._space)

    def restore(self, parts: dict[str, Any], seed: int | None) -> None:
        """An agent in a file of version 2 learned on candidates' codes, and keeps to them."""
        if parts["spec"].has_codes and "sees_features" not in (parts["learned"] or ()):
            vars(self)["reads_codes"] = True
        super().restore(parts, seed)

    def _set_spec(self, spec: Spec | None) -> None:
        super()._set_spec(spec)
        vars(self).pop("_input", None)

    def _probabilities(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return self._probabilities_many(context[None], self._actions.masks(mask, 1))[0]

    @abstractmethod
    def _probabilities_many(
        self, contexts: np.ndarray, masks: np.ndarray, slot: int = 0
    ) -> np.ndarray: ...

    @contextlib.contextmanager
    def _training(
        self, env: gym.Env, rounds: int, seed: int, timing: Timing
    ) -> Iterator[tuple[FairEnv, FeedbackQueue]]:
        """The env to train on. Its step after the last round ends the block without an error.

        Rewards are in [−1, 0], by the range seen so far, as for the bandit agents.
        """
        rounds, seed = whole_number("rounds", rounds), whole_number("seed", seed, 0, np.inf)
        self.model, spec = None, Spec.of(env)
        served = FairEnv(env, rounds, seed, self.flat_contexts)
        if served.own_space is not None:
            spec = replace(spec, space=served.own_space)
        self._set_problem(spec, rounds, seed)
        served.project(self.spec)
        served.pace(timing)
        served.overrun = RoundsOver()
        queue = FeedbackQueue(timing, seed, self.spec)
        scaled = functools.partial(self._scaled_reward, served, queue)
        served.env = _Scaled(served.env, scaled)
        with global_seed(library_seed(seed)), contextlib.suppress(RoundsOver):
            yield served, queue

    def _scaled_reward(self, env: FairEnv, queue: FeedbackQueue, reward: float) -> float:
        scale = self._scale
        reward /= self._actions.round_range((0, 1))[1]  # A slate's mean is in an arm's range.
        reward = -queue.reported(env.played, -reward)
        origin, width = scale.origin, scale.width
        if scale.admit(-reward):
            self._rescale(width / scale.width, (scale.origin - origin) / scale.width)
        return 0.0 - scale.scaled(float(scale.truncated(-reward, reach=1)))

    def _rescale(self, factor: float, shift: float) -> None:
        """The range has grown: a reward r that was given before would now be factor·r + shift."""


class _Scaled(gym.Wrapper[Any, Any, Any, Any]):
    loss_range = (0.0, 1.0)

    def __init__(self, env: gym.Env, scaled: Callable[[float], float]) -> None:
        super().__init__(env)
        self._scaled = scaled

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        context, reward, played, truncated, info = self.env.step(action)
        # A row that a replay rejects has no reward.
        return context, self._scaled(float(reward)) if played else 0.0, played, truncated, info


def library_seed(seed: int) -> int:
    """The learner's own stream of `seed`, in the 32 bits that libraries take."""
    return key(seed, Purpose.AGENT) % 2**32
