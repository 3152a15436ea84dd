"""PPO from stable-baselines3, as a baseline."""

from typing import Any

from .rl.sb3_agent import PresetAgent
from .rl.sb3_heads import NumberHead


class PPO(PresetAgent):
    """Proximal policy optimisation, from stable-baselines3.

    A softmax policy takes several clipped gradient steps on each rollout. Source: Schulman et al.
    (2017). Where the action is a number, the policy is normal. It has no regret guarantee, and
    is scored on the loss that it suffers while learning, like every other agent. A round costs one
    pass through the network, and its share of an update.

    Args:
        preset: "bandit" has short rollouts, large steps and one hidden layer. "default" is the
            library's own, which first learns after 2,048 rounds.
        settings: keywords of `stable_baselines3.PPO`, which replace the preset's.

    Example:
        >>> import cb_gym
        >>> results = cb_gym.run("cb_gym/Wine-v0", PPO(learning_rate=0.01), seeds=1)
    """

    name = "ppo"
    _home = ("stable_baselines3", "PPO")
    plays_slates = True

    def _bandit_preset(self, rounds: int) -> dict[str, Any]:
        from torch.nn import ReLU

        n_steps = max(8, 64 // self.n_envs)
        network: dict[str, Any] = {"net_arch": [64], "activation_fn": ReLU}
        numbers = self.ready and isinstance(self._head, NumberHead)
        return {
            "n_steps": n_steps,
            "batch_size": n_steps * self.n_envs,
            "n_epochs": 10,
            "learning_rate": 3e-3 if numbers else 5e-3,
            "ent_coef": 0.0 if numbers else 0.03,
            "normalize_advantage": numbers,
            "policy_kwargs": network | ({"log_std_init": -1} if numbers else {}),
        }
