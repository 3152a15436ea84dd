"""Optimism over a Gaussian-process model."""

from dataclasses import dataclass

from .models.kernel import Kernel
from .ucb import UCBRule


@dataclass(eq=False)
class KernelUCB(UCBRule):
    """Plays the least mean − alpha·std of a kernel ridge regression of each arm's loss.

    This is KernelUCB (Valko et al. 2013) with bounded memory. That paper's regret bound is for a
    variant, SupKernelUCB, and does not carry over: here the kernel is approximated through m
    landmarks drawn from the contexts seen, and its settings are tuned as it plays. A round costs
    O(md + Km²).

    Args:
        alpha: how many standard deviations of optimism.
        landmarks, bandwidth, ridge: as in `cb_agents.models.Kernel`; None chooses them.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agents = [KernelUCB(), "linucb"]
    >>> results = cb_gym.run("cb_gym/NonLinear-v0", agents, 3_000, seeds=1, progress=False)
    >>> regret = results.summary().set_index("agent").regret
    >>> bool(regret["kernel-ucb"] < regret["linucb"] / 2)
    True
    """

    name = "kernel-ucb"

    alpha: float = 1.0
    landmarks: int | None = None
    bandwidth: float | None = None
    ridge: float | None = None

    def _given_model(self) -> Kernel:
        return Kernel(self.landmarks, self.bandwidth, self.ridge)
