"""What a stable-baselines3 network puts out: an arm, one of a range's bins, or a number."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from cb_gym import FairEnv

from .on_a_range import WithinBins, bin_chances, bins_of
from .sb3_policy import is_warming_up, policy_probabilities, training_probabilities


@dataclass(frozen=True)
class ArmHead:
    actions: Any

    def space(self) -> gym.Space:
        return self.actions.env_space()

    def wrap(self, env: gym.Env, rng: np.random.Generator) -> gym.Env:
        return env

    def masks(self, envs: list[Any]) -> np.ndarray:
        return np.array([each.action_masks() for each in envs])

    def chances(self, model: Any, inputs: Any, masks: np.ndarray, slot: int) -> np.ndarray:
        """Of each arm or bin, once it is trained."""
        return policy_probabilities(model, inputs, masks, slot)

    def logged_chance(self, model: Any, inputs: Any, env: FairEnv) -> float:
        """Of the action that it is playing in training."""
        return float(training_probabilities(model, inputs, env.action_masks()[None])[0, env.arm])


class BinHead(ArmHead):
    def space(self) -> gym.Space:
        return spaces.Discrete(self.actions.count)

    def arms(self, outputs: Any) -> np.ndarray:
        return np.ravel(outputs)

    def wrap(self, env: gym.Env, rng: np.random.Generator) -> gym.Env:
        return WithinBins(env, self, rng)

    def masks(self, envs: list[Any]) -> np.ndarray:
        return self.actions.masks(None, len(envs))

    def logged_chance(self, model: Any, inputs: Any, env: FairEnv) -> float:
        return self._in_training(model, inputs)[0, self.actions.arm(env.arm)] / self.actions.width

    def _in_training(self, model: Any, inputs: Any) -> np.ndarray:
        return training_probabilities(model, inputs, self.actions.masks(None, 1))


class NumberHead(BinHead):
    def space(self) -> gym.Space:
        return spaces.Box(-1, 1, (1,))

    def arms(self, outputs: Any) -> np.ndarray:
        return bins_of(outputs, self.actions.count)

    def chances(self, model: Any, inputs: Any, masks: np.ndarray, slot: int) -> np.ndarray:
        return bin_chances(model, inputs, self.actions.count)

    def _in_training(self, model: Any, inputs: Any) -> np.ndarray:
        return bin_chances(model, inputs, self.actions.count, is_warming_up(model))
