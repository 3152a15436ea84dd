"""NeuralUCB."""

from dataclasses import dataclass

from .models import Network
from .ucb import UCBRule


@dataclass(eq=False)
class NeuralUCB(UCBRule):
    """Plays the arm of least f(x) − alpha·√(gᵀZ⁻¹g), for a network f with gradient g.

    Source: Zhou, Li and Gu (2020), whose bound of order √T is for a very wide network and the whole
    matrix Z = I + Σggᵀ. Here Z is diagonal, arms share the hidden layer, and training is by Adam
    every few rounds. With h hidden units a round costs O(dh + Kh), and a training its `steps`.
    Needs the `rl` extra.

    Args:
        alpha: the width of the confidence bound, for losses scaled to [0, 1].
        hidden, rate, steps, refit_every, memory: see `cb_agents.models.Network`.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = NeuralUCB(hidden=16)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.act([1.0]).probability
    1.0
    """

    name = "neural-ucb"

    alpha: float = Network.usual_width
    hidden: int = Network.hidden
    rate: float = Network.rate
    steps: int = Network.steps
    refit_every: int = Network.refit_every
    memory: int = Network.memory

    def _given_model(self) -> Network:
        return Network(self.hidden, self.rate, self.steps, self.refit_every, self.memory)
