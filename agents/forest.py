"""Optimism over a forest of regression trees."""

from dataclasses import dataclass

from .models.trees import Trees
from .ucb import UCBRule


@dataclass(eq=False)
class Forest(UCBRule):
    """Plays the least mean − alpha·std of extremely randomised trees, grown online.

    The trees follow Geurts, Ernst and Wehenkel (2006), but cut between two random rows' values
    and grow a round at a time. It has no regret guarantee. A round costs O(K·trees·depth), and
    regrowing the trees adds O(trees·depth·√d) a round on average.

    Args:
        alpha: how many standard deviations of optimism.
        trees, shrinkage: as in `cb_agents.models.Trees`.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = Forest()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> for x in [-2, -1, 1, 2] * 30:  # Arm 0 is right near 0, and arm 1 far from it.
    ...     decision = agent.act([x])
    ...     agent.update(decision, loss=float(decision.action != (abs(x) == 2)))
    >>> [agent.act([x]).action for x in (-2, -1, 1, 2)]
    [1, 0, 0, 1]
    """

    name = "forest"
    _moss_weight = 2.0  # Where contexts tell little the trees agree, and need the whole margin.

    alpha: float = Trees.usual_width
    trees: int = Trees.trees
    shrinkage: float = Trees.shrinkage

    def _given_model(self) -> Trees:
        return Trees(self.trees, self.shrinkage)
