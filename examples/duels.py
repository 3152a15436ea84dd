"""Duelling bandits: play two arms, and hear only which of them won."""

import gymnasium as gym
import numpy as np

import cb_gym

STRENGTHS = np.array([0.0, 0.5, 1.0, 1.5, 2.0])
K = len(STRENGTHS)
BEATS = 1 / (1 + np.exp(STRENGTHS - STRENGTHS[:, None]))  # Bradley and Terry's model.


class Duels(gym.Env):
    """Action K·i + j sets i against j. The reward says nothing: the feedback is in `info`."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(K * K)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        i, j = divmod(action, K)
        winner, loser = (i, j) if self.np_random.random() < BEATS[i, j] else (j, i)
        gap = (BEATS[-1, i] + BEATS[-1, j] - 1) / 2  # How far the best arm would beat these two.
        return 0, 0.0, True, False, {"winner": winner, "loser": loser, "metrics": {"gap": gap}}


class SelfSparring:
    """Thompson sampling draws each side, from the arms' wins and defeats (Sui et al. 2017)."""

    def reset(self, env, rounds=None, seed=None):
        self.rng, self.wins, self.defeats = np.random.default_rng(seed), np.ones(K), np.ones(K)

    def act(self, context, mask=None):
        i, j = self.rng.beta(self.wins, self.defeats, (2, K)).argmax(axis=1)
        return cb_gym.Decision(K * i + j)

    def update(self, decision, loss, info):
        self.wins[info["winner"]] += 1
        self.defeats[info["loser"]] += 1


results = cb_gym.run(Duels(), [SelfSparring(), "uniform"], rounds=1_000, seeds=3, judge_by="gap")
print(results.summary()[["agent", "gap", "gap_low", "gap_high"]])
