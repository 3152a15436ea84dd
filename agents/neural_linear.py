"""Thompson sampling on a neural network's last layer."""

from dataclasses import dataclass

from .models import NetworkRidge
from .thompson import ThompsonRule


@dataclass(eq=False)
class NeuralLinear(ThompsonRule):
    """Linear Thompson sampling on the features that a network learns. Needs the `rl` extra.

    Source: Riquelme, Tucker and Snoek (2018). It has no regret bound. With h hidden units a round
    costs O(dh + Kh²), and a training its `steps` and one pass over the memory.

    Args:
        scale: multiplies the posterior's standard deviation.
        hidden, rate, steps, refit_every, memory: see `cb_agents.models.Network`.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = NeuralLinear(hidden=16)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.5, 0.5]
    """

    name = "neural-linear"

    scale: float = 0.5
    hidden: int = NetworkRidge.hidden
    rate: float = NetworkRidge.rate
    steps: int = NetworkRidge.steps
    refit_every: int = NetworkRidge.refit_every
    memory: int = NetworkRidge.memory

    def _given_model(self) -> NetworkRidge:
        return NetworkRidge(self.hidden, self.rate, self.steps, self.refit_every, self.memory)
