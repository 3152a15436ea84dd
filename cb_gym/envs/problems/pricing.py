"""Set a price for each customer."""

import functools

import numpy as np
from scipy.special import expit, wrightomega

from ...core.actions.arms import MAX_ARMS
from ...core.actions.curves import Curves
from ...core.actions.interval import USUAL_BINS
from ...core.block import Block
from ...core.problem import RandomProblem
from ...core.settings import number, one_of, whole_number
from ...core.spec import Spec
from .sampling import instance_generator, uniform_cube

_VALUATIONS = ("linear", "curved", "segments")
_MOST_FEATURES, _MOST_BUYERS = 10_000, 100


class DynamicPricing(RandomProblem):
    """The action is a price in [0, 1], and the loss is minus the revenue.

    A customer buys if the price is at most their valuation, which is m(x) plus logistic noise of
    scale s. So the expected loss is −price·σ((m − price)/s), and the best price is s(1 + ω(m/s −
    1)), with ω Wright's omega function, or 1 if that is less.

    Args:
        valuation: how m varies about ½ with two hidden directions of the context: "linear" along
            one, "curved" along both, or in four "segments".
        noise_scale: s.
        buyers: how many customers share a round's context and price. The revenue is their mean.
        bins: for agents that need bins, and choose no number of their own.
        grid: in place of the range, so many evenly spaced prices as arms.
    """

    def __init__(
        self,
        n_features: int = 5,
        valuation: str = "linear",
        noise_scale: float = 0.05,
        buyers: int = 1,
        bins: int = USUAL_BINS,
        grid: int | None = None,
        instance: int = 0,
    ) -> None:
        shape = (whole_number("n_features", n_features, most=_MOST_FEATURES),)
        self._valuation = one_of("valuation", valuation, _VALUATIONS)
        self._scale = number("noise_scale", noise_scale, 1e-4, 1)
        self._buyers = whole_number("buyers", buyers, most=_MOST_BUYERS)
        directions = instance_generator(instance).normal(size=(*shape, 2))
        self._directions = directions * np.sqrt(3 / (directions**2).sum(axis=0))  # Variance 1.
        self._expected = functools.partial(_expected_losses, self._scale)
        bins, self.prices = whole_number("bins", bins, 2, MAX_ARMS), None
        if grid is None:
            self.spec = Spec(bins, shape, (-1, 0), bounds=(-1, 1), action_range=(0, 1))
        else:
            self.prices = (np.arange(whole_number("grid", grid, 2, MAX_ARMS)) + 0.5) / grid
            names = tuple(f"{price:.5g}" for price in self.prices)
            self.spec = Spec(grid, shape, (-1, 0), bounds=(-1, 1), arm_names=names)

    @property
    def rounds_at_once(self) -> int:
        """The same for any bins or grid, so that all meet the same customers."""
        return 1024

    def mean_valuations(self, contexts: np.ndarray) -> np.ndarray:
        first, second = (contexts @ self._directions).T
        if self._valuation == "linear":
            return 0.5 + 0.15 * first
        if self._valuation == "curved":
            return 0.5 + 0.15 * (np.cos(2 * first) + np.sin(1.5 * second))
        return 0.5 + 0.15 * np.sign(first) + 0.08 * np.sign(second)

    def best_prices(self, means: np.ndarray) -> np.ndarray:
        return np.minimum(self._scale * (1 + wrightomega(means / self._scale - 1)), 1)

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        return self._visits(rng, uniform_cube(rng, (len(rounds), *self.spec.context_shape)))

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        return self._visits(rng, block.contexts)

    def _visits(self, rng: np.random.Generator, contexts: np.ndarray) -> Block:
        means = self.mean_valuations(contexts)[:, None]
        valuations = rng.logistic(means, self._scale, (len(contexts), self._buyers))
        if (prices := self.prices) is not None:
            return Block(contexts, _losses(valuations, prices), self._expected(means, prices))
        expected = Curves(self._expected, means, self.best_prices(means[:, 0]))
        return Block(contexts, Curves(_losses, valuations), expected)


def _losses(valuations: np.ndarray, prices: np.ndarray) -> np.ndarray:
    sales = sum(prices <= each[:, None] for each in valuations.T)
    return sales * (prices / -valuations.shape[1])


def _expected_losses(scale: float, means: np.ndarray, prices: np.ndarray) -> np.ndarray:
    return -prices * expit((means - prices) / scale)
