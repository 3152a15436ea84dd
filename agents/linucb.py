"""LinUCB."""

from dataclasses import dataclass

from .models import Ridge
from .ucb import UCBRule


@dataclass(eq=False)
class LinUCB(UCBRule):
    """Plays the arm of least θᵀx − alpha·√(xᵀA⁻¹x), from a ridge regression of its losses.

    Source: Li, Chu, Langford and Schapire (2010). Where arms have features they share one θ. If
    expected losses are linear, a wide enough bound gives regret of order d√T up to logarithms
    (Abbasi-Yadkori, Pál and Szepesvári 2011); the default is far narrower, as is usual in practice.
    A round costs O(Kdn + d²), for n features that are not 0.

    It adds an intercept, and shrinks predictions toward the middle of the losses seen, not 0.

    Args:
        alpha: the width of the confidence bound, in standard deviations of the noise.
        ridge: A starts as ridge·I.
        forgetting: the share of their weight that past rounds lose in a round, for drift.
        noise: that standard deviation, for losses scaled to [0, 1]. By default it is learned.
        standardise: whether features far from unit size are standardised by the first rounds.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    The paper's rule is `LinUCB(alpha, noise=1, standardise=False, moss=False)`, with
    `trust_range=True`.

    >>> import cb_gym
    >>> agent = LinUCB(alpha=1, noise=1, moss=False)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(0,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[]), loss=1)
    >>> agent.scores([]).round(3).tolist()
    [0.043, -0.5]
    """

    name = "linucb"

    alpha: float = 2.0
    ridge: float = 1.0
    forgetting: float = 0.0
    noise: float | None = None
    standardise: bool = True

    def _given_model(self) -> Ridge:
        return Ridge(self.ridge, self.noise, self.forgetting, self.standardise)
