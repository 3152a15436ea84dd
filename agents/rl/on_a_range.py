"""SB3 where the action is a number.

A network that gives numbers gives them in [−1, 1], whatever the range. Each is then moved at random
within its 512th of the range: a clipped or noiseless policy has no density, and a log needs one.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import ndtr

from cb_gym import InputError

FINE_BINS = 512
_OF_ARMS_ALONE = {"DQN", "QRDQN", "MaskablePPO"}


def gives_numbers(algorithm: type) -> bool:
    return _OF_ARMS_ALONE.isdisjoint(each.__name__ for each in algorithm.__mro__)


def off_policy_preset(rounds: int, n_envs: int, rounds_a_step: int = 4) -> dict[str, Any]:
    """What the bandit presets of SAC and TD3 share."""
    return {
        "learning_starts": min(100, max(16, rounds // 20)),
        "batch_size": 128,
        "train_freq": rounds_a_step if n_envs == 1 else 1,
        "gradient_steps": max(1, n_envs // rounds_a_step),
        "learning_rate": 5e-3,
    }


class WithinBins(gym.ActionWrapper[Any, Any, Any]):
    """Takes a network's number, or a bin, and plays uniformly within that bin."""

    def __init__(self, env: gym.Env, head: Any, rng: np.random.Generator) -> None:
        super().__init__(env)
        self.action_space, self._head, self._rng = head.space(), head, rng

    def action(self, action: Any) -> Any:
        if not np.isfinite(action).all():
            raise InputError("Its action became NaN or infinite. Lower its learning_rate.")
        bins = self._head.actions
        return bins.shaped(bins.inside(self._head.arms(action).item(), self._rng.random()))


def bins_of(numbers: np.ndarray, count: int) -> np.ndarray:
    return ((numbers.ravel() + 1.0) / 2 * count).astype(np.int64).clip(0, count - 1)


def bin_chances(model: Any, inputs: Any, count: int, warming_up: bool = False) -> np.ndarray:
    """`(n, bins)`, as it plays in training: a normal law, clipped to [−1, 1] or squashed."""
    import torch

    policy, edges = model.policy, np.linspace(-1, 1, count + 1)[1:-1]
    noise = getattr(model, "action_noise", None)
    noise = getattr(noise, "base_noise", noise)
    is_squashed = hasattr(getattr(policy, "actor", None), "get_action_dist_params")
    has_plain_noise = type(noise).__name__ == "NormalActionNoise" and not is_squashed
    if model.use_sde or hasattr(policy, "lstm_actor") or not (noise is None or has_plain_noise):
        raise InputError("Cannot read densities from this policy; call model.predict instead.")
    if warming_up:
        return np.diff(_warm_up_cdf(edges, noise), prepend=0, append=1)[None]
    observations = policy.obs_to_tensor(inputs)[0]
    policy.set_training_mode(False)
    with torch.no_grad():
        if is_squashed:
            means, logs, _ = policy.actor.get_action_dist_params(observations)
            means, stds, edges = means.numpy(), logs.exp().numpy(), np.arctanh(edges)
        elif hasattr(policy, "actor"):
            means, stds = policy.actor(observations).numpy(), np.array(0.0)
            if noise is not None:
                means, stds = means + noise._mu, noise._sigma
        else:
            normal = policy.get_distribution(observations).distribution
            means, stds = normal.mean.numpy(), normal.stddev.numpy()
    if not np.all(stds):
        return np.eye(count)[bins_of(means, count)]
    return np.diff(ndtr((edges - means) / stds), prepend=0, append=1)


def _warm_up_cdf(edges: np.ndarray, noise: Any) -> np.ndarray:
    """Of a uniform number in [−1, 1] plus normal noise, which SB3 adds in its warm-up too."""
    shifted = edges if noise is None else edges - noise._mu
    if noise is None or not np.all(noise._sigma):
        return ((shifted + 1) / 2).clip(0, 1)
    z = (shifted + np.array([[1], [-1]])) / noise._sigma
    integrals = z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return noise._sigma * (integrals[0] - integrals[1]) / 2
