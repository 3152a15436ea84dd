"""EXP3: exponential weights over the arms."""

from dataclasses import dataclass

from .common.exponential_weights import WeightsAgent, checked_rate
from .exp4 import Exp4State


@dataclass(eq=False)
class EXP3(WeightsAgent):
    """EXP4 over the K constant policies: it ignores the context.

    The played arm is charged loss/probability, and an arm's probability is proportional to
    exp(−η·charges). There is no uniform mixing.

    Source: Auer, Cesa-Bianchi, Freund and Schapire (2002), in the loss form of Cornell's CS 6783,
    lecture 20. Expected regret against the best single arm is at most √(2KT ln K), also against
    an adversary. A round costs O(K). A masked arm is charged the top loss.

    Args:
        eta: by default √(2 ln K/(KT)); with no horizon, the round's number stands in for T.
            One that you give multiplies the losses in their own units.

    >>> import gymnasium as gym
    >>> agent = EXP3(eta=0.5)
    >>> agent.reset(gym.make("cb_gym/MultiArmed-v0", n_arms=2), seed=0)
    >>> agent.update(agent.act([1]), loss=1)
    >>> sorted(agent.probabilities([1]).round(2).tolist())
    [0.27, 0.73]
    """

    name = "exp3"
    projected_size = 0

    eta: float | None = None

    def __post_init__(self) -> None:
        self.eta = checked_rate("eta", self.eta)

    def start_state(self) -> Exp4State:
        log_size = self._list("constants").log_size
        return Exp4State(self._weights(self.eta, 2 * log_size / self.spec.n_arms))
