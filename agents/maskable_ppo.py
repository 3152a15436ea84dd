"""MaskablePPO from sb3-contrib, as a baseline."""

from typing import Any

from .ppo import PPO


class MaskablePPO(PPO):
    """PPO with invalid action masking, from sb3-contrib. It also plays candidates.

    Its softmax runs over the allowed arms alone, as that of `ppo` does.
    The presets and the cost a round are PPO's, and it has no regret guarantee either. Among
    candidates, one small network scores each, from embeddings of its id and its categories.

    Args:
        preset: "bandit" or "default", as for `PPO`.
        settings: keywords of `sb3_contrib.MaskablePPO`, which replace the preset's.

    Example:
        >>> import cb_gym
        >>> results = cb_gym.run("cb_gym/Wine-v0", MaskablePPO(), seeds=1)
    """

    name = "maskable-ppo"
    _home = ("sb3_contrib", "MaskablePPO")
    plays_candidates = True
    plays_slates = False
    reads_codes = True

    def _keywords(self, rounds: int) -> dict[str, Any]:
        if (layout := self.spec.candidates) is None:
            return super()._keywords(rounds)
        from .rl.sb3_candidates import with_candidate_policy

        return with_candidate_policy(layout, super()._keywords(rounds))
