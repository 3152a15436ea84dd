"""Send each prompt to a model, within a budget."""

import numpy as np
from scipy.special import expit

from ...core.block import Block
from ...core.problem import RandomProblem
from ...core.settings import number
from ...core.spec import Spec
from .sampling import instance_generator, uniform_cube
from .synthetic import checked_size, standard_weights

_SKILLS = (-0.5, 2.5)  # In log-odds: of the cheapest model and of the dearest.
_HARDNESS, _TALENT = 1.5, 0.7
_LENGTH, _LENGTH_NOISE = 0.4, 0.25  # Standard deviations of an answer's log length.


class Routing(RandomProblem):
    """The reward is 1 for a right answer. Dearer models are right more often, but not always.

    Model a is right with probability σ(skillₐ − x·h + x·wₐ): the prompt x has a hardness x·h, and
    each model its own talents wₐ. It spends its price times the answer's length, which is
    log-normal with a mean of exp(x·l) for all models.

    Args:
        spread: the dearest model's price. The cheapest costs 1, and the rest rise geometrically.
        budget: the mean spend per round, or None.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 8,
        spread: float = 30.0,
        budget: float | None = 5.0,
        instance: int = 0,
    ) -> None:
        n_arms, n_features = checked_size(n_arms, n_features)
        self.spec = Spec(
            n_arms, (n_features,), (-1.0, 0.0), bounds=(-1.0, 1.0), budget=budget, unit="reward"
        )
        self.prices = np.geomspace(1, number("spread", spread, 1, 1e9), n_arms)
        weights = standard_weights(instance_generator(instance), n_features, n_arms + 2)
        self._weights = _TALENT * weights[:, 2:] - _HARDNESS * weights[:, :1]
        self._skills, self._length = np.linspace(*_SKILLS, n_arms), _LENGTH * weights[:, 1:2]

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        return self._answers(rng, uniform_cube(rng, (len(rounds), *self.spec.context_shape)))

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        return self._answers(rng, block.contexts)

    def _answers(self, rng: np.random.Generator, contexts: np.ndarray) -> Block:
        chances = expit(self._skills + contexts @ self._weights)
        mean_spend = self.prices * np.exp(contexts @ self._length)
        noise = rng.lognormal(-(_LENGTH_NOISE**2) / 2, _LENGTH_NOISE, chances.shape)
        losses = 0.0 - (rng.random(chances.shape) < chances)
        return Block(contexts, losses, -chances, None, mean_spend * noise, mean_spend)
