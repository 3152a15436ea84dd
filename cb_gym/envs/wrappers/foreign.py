"""Makes a user's own single-step Gymnasium env look like one of ours."""

import copy
from collections import deque
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ...core.errors import InputError
from ...core.round_checks import checked_mask, checked_reward, checked_spend
from ...core.seeds import Purpose, key
from ...core.spec import Spec, attribute
from ..env import ONE_ROUND, ResetNeededError, Round
from ..resolve import expectation


class ForeignEnv(gym.Wrapper[np.ndarray, Any, Any, Any]):
    """Flat float32 contexts, arms from 0, and every round checked.

    An arm that the mask forbids costs the top loss, whatever the env pays for it. Where no
    top is declared, that is the greatest loss so far, and 0 before any.

    `truncated` says that the env has no more rounds. But an env that truncates its very first step,
    as under a time limit of one step, only ends its episodes that way.
    """

    def __init__(self, env: gym.Env, loss_range: tuple[float, float] | None = None) -> None:
        super().__init__(env)
        self.bandit_spec = spec = Spec.of(env, loss_range)
        self.loss_range = spec.declared_range
        self._greatest_loss: float | None = None
        self.observation_space = spec.contexts.flat_space(spec)
        self.action_space = spec.actions.env_space()
        self._contexts, self._actions = spec.contexts, spec.actions
        self.expected_losses = None if expectation(env) is None else self._expected_losses
        self.expected_spend = expectation(env, "expected_spend") and self._expected_spend
        self._seed = 0
        self._always_truncates: bool | None = None
        # The rounds that are drawn and not yet played, each with the env that drew it.
        self._drawn: deque[tuple[gym.Env, Round, dict[str, Any]]] = deque()
        self._envs, self._idle = [env], deque([env])
        self._in_round = False
        self._context = np.empty(0, np.float32)
        self._mask = self._unmasked = np.ones(spec.n_arms, np.bool_)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._seed, self._greatest_loss = seed, None
        if seed is not None or self._in_round:
            self._idle = deque(self._envs[:1])
            self._drawn.clear()
        if not self._drawn:
            self._draw(seed, options)
        self.env, (observation, context, self._mask), info = self._drawn[0]
        self._context = self._contexts.flat(context, observation)
        self._in_round = True
        return self._context.copy(), {**info, "action_mask": self._mask.astype(np.int8)}

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        if not self._in_round:
            raise ResetNeededError(ONE_ROUND)
        _, reward, terminated, truncated, info = self.env.step(self._actions.for_own_env(action))
        self._in_round = False
        self._idle.append(self._drawn.popleft()[0])
        if not (terminated or truncated):
            raise InputError(
                "The env's episode lasted longer than one step. A bandit's step must return "
                "terminated=True, and each reset must show the next context. If the env never "
                "terminates, wrap it: cb_gym.SingleStep(env)."
            )
        if self._always_truncates is None:
            self._always_truncates = bool(truncated)
        if self.bandit_spec.budget is not None:
            checked_spend(info.get("spend"), 'info["spend"]')
        (low, top), reward = self.bandit_spec.loss_bounds, checked_reward(reward)
        if self._actions.has_one_loss:  # One of ours has dealt with its masks and its range.
            if self._mask is self._unmasked or self._mask.all() or self._mask[action]:
                if self._greatest_loss is None or -reward > self._greatest_loss:
                    self._greatest_loss = -reward
            else:
                reward = 0.0 - (top if top < np.inf else max(low, self._greatest_loss or 0.0))
            self.bandit_spec.check_loss(-reward)
        return (
            self._context.copy(),
            reward,
            True,
            bool(truncated) and not self._always_truncates,
            info,
        )

    def action_masks(self) -> np.ndarray:
        return self._mask.copy()

    def round_ahead(self, later: int) -> Round:
        """The round that comes `later` rounds after the next one to be played.

        An env holds one round at a time, so further ones come from copies with seeds of their own.
        """
        while len(self._drawn) <= later:
            if self._idle:
                self._draw()
                continue
            if attribute(self.env, "copies_differ"):
                raise InputError("An env that never terminates cannot be vectorised. Use n_envs=1.")
            self._envs.append(copy.deepcopy(self.env))
            self._idle.append(self._envs[-1])
            self._draw(key(self._seed, Purpose.ROUNDS, len(self._drawn)) % 2**32)
        return self._drawn[later][1]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _draw(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        env = self._idle[0]
        observation, info = env.reset(seed=seed, options=options)
        context = self._contexts.standardised(self._contexts.array(observation))
        mask = self._unmasked
        if self.bandit_spec.masked or "action_mask" in info:
            mask = self._actions.within(context, round_mask(env, info, self._actions.count))
        drawn = Round(observation, context, mask)
        self._drawn.append((self._idle.popleft(), drawn, info))

    def _expected_losses(self, *actions: Any) -> Any:
        return (ask := expectation(self.env)) and ask(*actions)

    def _expected_spend(self) -> Any:
        return (ask := expectation(self.env, "expected_spend")) and ask()


def round_mask(env: gym.Env, info: dict[str, Any], n_arms: int) -> np.ndarray:
    """The arms that a user's env allows, after the reset that gave `info`."""
    ask = attribute(env, "action_masks")
    mask = info.get("action_mask") if ask is None else ask()
    return np.ones(n_arms, np.bool_) if mask is None else checked_mask(mask, n_arms)
