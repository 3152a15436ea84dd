"""Linear Thompson sampling."""

from dataclasses import dataclass

from .models import Ridge
from .thompson import ThompsonRule


@dataclass(eq=False)
class LinTS(ThompsonRule):
    """Thompson sampling over a Bayesian ridge regression of each arm's loss.

    Source: Agrawal and Goyal (2013), who widen the posterior to prove regret of order d^(3/2)√T up
    to logarithms. Here it is narrowed instead, and the noise is learned from the residuals. Where
    arms have features they share the weights, but each arm's score is drawn on its own, where the
    paper draws one θ for all. A round costs O(Kdn + d²), for n features that are not 0.

    Args:
        scale: multiplies the posterior's standard deviation.
        ridge: the precision of the prior on each weight, relative to the noise's.
        forgetting: the share of their weight that past rounds lose in a round, for drift.
        standardise: whether features far from unit size are standardised by the first rounds.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = LinTS()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.5, 0.5]
    """

    name = "lints"

    scale: float = 0.5
    ridge: float = 1.0
    forgetting: float = 0.0
    standardise: bool = True

    def _given_model(self) -> Ridge:
        return Ridge(self.ridge, None, self.forgetting, self.standardise)
