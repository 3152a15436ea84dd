"""Best-arm identification: sample until the best arm is clear, and count the samples."""

import gymnasium as gym
import numpy as np

import cb_gym

MEANS, NOISE, RISK = np.array([0.0, 0.2, 0.4, 0.7, 1.0]), 0.5, 0.05


def bounds(sums, plays):
    """Confidence bounds on each arm's mean, which hold in all rounds at once."""
    n = np.maximum(plays, 1e-9)
    width = NOISE * np.sqrt(2 * np.log(4 * len(MEANS) * np.maximum(n, 1) ** 2 / RISK) / n)
    return sums / n - width, sums / n + width


class UntilClear(gym.Env):
    """It ends the run, with `truncated`, once one arm's lower bound is above all other bounds."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(len(MEANS))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:  # A run begins.
            self.sums, self.plays = np.zeros((2, len(MEANS)))
        return 0, {}

    def step(self, arm):
        reward = self.np_random.normal(MEANS[arm], NOISE)
        self.sums[arm] += reward
        self.plays[arm] += 1
        low, high = bounds(self.sums, self.plays)
        is_clear = low.max() > np.delete(high, low.argmax()).max()
        found = {"samples": self.plays.sum(), "right": low.argmax() == MEANS.argmax()}
        return 0, reward, True, is_clear, {"metrics": found if is_clear else {}}


class LUCB:
    """Samples the leader and its strongest rival by turns (Kalyanakrishnan et al. 2012)."""

    def reset(self, env, rounds=None, seed=None):
        self.sums, self.plays = np.zeros((2, len(MEANS)))

    def act(self, context, mask=None):
        low, high = bounds(self.sums, self.plays)
        leader = (low + high).argmax()
        high[leader] = -np.inf
        return cb_gym.Decision(min(leader, high.argmax(), key=lambda arm: self.plays[arm]))

    def update(self, decision, loss):
        self.sums[decision.action] -= loss
        self.plays[decision.action] += 1


results = cb_gym.run(UntilClear(), [LUCB(), "uniform"], rounds=50_000, seeds=3, judge_by="samples")
print(results.summary()[["agent", "samples", "samples_low", "samples_high", "right"]])
