"""Thompson sampling for a generalised linear model."""

from dataclasses import dataclass

from .models import Probit
from .thompson import ThompsonRule


@dataclass(eq=False)
class GLMTS(ThompsonRule):
    """Thompson sampling over a Bayesian probit regression of each arm's loss.

    After Chapelle and Li (2011), who use a logistic link and a diagonal covariance; here the
    covariance is full. The posterior is approximate, and no regret bound is claimed. A round costs
    O(Kdn + d²), for n features that are not 0.

    Args:
        scale: multiplies the posterior's standard deviation.
        ridge: the precision of the prior on each weight.
        forgetting: the share of their weight that past rounds lose in a round, for drift.
        standardise: whether features far from unit size are standardised by the first rounds.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = GLMTS()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.5, 0.5]
    """

    name = "glm-ts"

    scale: float = 0.25
    ridge: float = 1.0
    forgetting: float = 0.0
    standardise: bool = True

    def _given_model(self) -> Probit:
        return Probit(self.ridge, self.forgetting, self.standardise)
