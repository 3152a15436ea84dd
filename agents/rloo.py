"""REINFORCE leave-one-out."""

from dataclasses import dataclass

from cb_gym.compiled import number

from .common.policy_gradient import LEAVE_ONE_OUT, PolicyGradient


@dataclass(eq=False)
class RLOO(PolicyGradient):
    """REINFORCE whose baseline is the mean reward of the other samples of the same context.

    Source: Kool, van Hoof and Welling (2019). Give the env `repeat=`: a sample with no others has
    only the running mean. It has no regret guarantee. A round costs one pass through the policy.

    Args:
        hidden: the ReLU units of the policy's one hidden layer; 0 for a linear policy.
        rate: Adam's step size. By default it suits the policy and the group.
        group: the samples of one context that make a step. By default the problem's `repeat`.
        entropy: the weight of the policy's entropy in the objective.
    """

    name = "rloo"
    _baseline = LEAVE_ONE_OUT

    entropy: float = 0.003

    def _objective(self) -> tuple[float, float, int]:
        return number("entropy", self.entropy, least=0), 0.0, 1
