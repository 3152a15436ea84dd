"""A compiled agent skips its own checks on a user's env, and must play as it would with them."""

import gymnasium as gym
import numpy as np
import pytest

import cb_gym
from cb_gym.runner.play import python_agent


class Doors(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (4,))

    def __init__(self, first, masked):
        self.action_space, self.masked = gym.spaces.Discrete(4, start=first), masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.chances = self.np_random.random(4, np.float32)
        mask = np.arange(4) != self.np_random.integers(4)
        return self.chances, {"action_mask": mask} if self.masked else {}

    def step(self, action):
        hit = self.np_random.random() < self.chances[action - self.action_space.start]
        return self.chances, float(hit), True, False, {}


@pytest.mark.parametrize(("first", "masked"), [(0, False), (5, False), (0, True)])
def test_it_plays_as_through_act_and_update(monkeypatch, first, masked):
    def plays():
        results = cb_gym.run(Doors(first, masked), "squarecb", 300, seeds=1, progress=False)
        return results.summary().loss[0], results.runs[0].curve.plays.tolist()

    direct = plays()
    monkeypatch.setattr(python_agent, "DirectPlayer", python_agent.Player)
    assert plays() == direct
