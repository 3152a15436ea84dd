"""REINFORCE with a baseline."""

from dataclasses import dataclass

from cb_gym.compiled import number

from .common.policy_gradient import RUNNING_MEAN, PolicyGradient


@dataclass(eq=False)
class Reinforce(PolicyGradient):
    """A softmax policy that ascends ∇log π(arm)·(reward − a running mean of the rewards).

    Source: Williams (1992). It has no regret guarantee. A round costs one pass through the policy.

    Args:
        hidden: the ReLU units of the policy's one hidden layer; 0 for a linear policy.
        rate: Adam's step size. By default it suits the policy and the group.
        group: the samples of one context that make a step. By default the problem's `repeat`.
        entropy: the weight of the policy's entropy in the objective.
    """

    name = "reinforce"
    _baseline = RUNNING_MEAN

    entropy: float = 0.03

    def _objective(self) -> tuple[float, float, int]:
        return number("entropy", self.entropy, least=0), 0.0, 1
