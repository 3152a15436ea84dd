"""UCB for a generalised linear model."""

from dataclasses import dataclass

from .models import Probit
from .ucb import UCBRule


@dataclass(eq=False)
class GLMUCB(UCBRule):
    """Plays the arm of least mean − alpha·std of w·x, where the expected loss is Φ(w·x).

    After Filippi, Cappé, Garivier and Szepesvári (2010), who prove regret of order d√T up to
    logarithms. They solve for the maximum likelihood each round; here a normal posterior is updated
    once a loss, which carries no such proof and keeps a round at O(Kdn + d²), for n features that
    are not 0.

    Args:
        alpha: how many posterior standard deviations of optimism.
        ridge: the precision of the prior on each weight.
        forgetting: the share of their weight that past rounds lose in a round, for drift.
        standardise: whether features far from unit size are standardised by the first rounds.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = GLMUCB()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[1.0]), loss=1)
    >>> agent.probabilities([1.0]).tolist()
    [0.0, 1.0]
    """

    name = "glm-ucb"

    alpha: float = 1.0
    ridge: float = 1.0
    forgetting: float = 0.0
    standardise: bool = True

    def _given_model(self) -> Probit:
        return Probit(self.ridge, self.forgetting, self.standardise)
