"""Group relative policy optimisation."""

from dataclasses import dataclass

from cb_gym.compiled import number, positive, whole_number

from .common.policy_gradient import STANDARDISED, PolicyGradient


@dataclass(eq=False)
class GRPO(PolicyGradient):
    """PPO's clipped objective, with each reward standardised within the samples of its context.

    Source: Shao et al. (2024). Give the env `repeat=`: a sample with no others is standardised by
    running moments. It has no regret guarantee. A round costs one pass through the policy.

    Args:
        hidden: the ReLU units of the policy's one hidden layer; 0 for a linear policy.
        rate: Adam's step size. By default it suits the policy and the group.
        group: the samples of one context that make a step. By default the problem's `repeat`.
        kl: the weight of the exact KL divergence from the first policy, which is uniform.
        clip: a sample stops counting once its probability has moved by this share in its favour.
        epochs: the steps on each group. With one, only late or logged samples can be clipped.
    """

    name = "grpo"
    _baseline = STANDARDISED

    kl: float = 0.01
    clip: float = 0.2
    epochs: int = 1

    def _objective(self) -> tuple[float, float, int]:
        epochs = whole_number("epochs", self.epochs, most=1000)
        return number("kl", self.kl, least=0), positive("clip", self.clip), epochs
