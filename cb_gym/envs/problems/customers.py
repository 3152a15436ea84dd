"""Generated customers: few click, some spend, and each writes in a few of many words."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.block import Block
from ...core.contexts.sparse import SparseRows
from ...core.problem import RandomProblem
from ...core.settings import number, whole_number
from ...core.spec import Spec
from .sampling import checked_arms, instance_generator, tossed, uniform_cube
from .synthetic import checked_size, standard_weights

_APPEAL = 0.5
_PRICES = (5.0, 20.0)
# Pareto's law with index 1, cut to [1, _MOST_ITEMS]. Its mean is _MEAN_ITEMS.
_MOST_ITEMS = 50
_MEAN_ITEMS = np.log(_MOST_ITEMS) / (1 - 1 / _MOST_ITEMS)
_LENGTH = 20


class Clicks(RandomProblem):
    """The loss is −1 for a click. Arm a's odds of one are `odds`·exp(bₐ + x·wₐ).

    The arms' own appeals bₐ are spread evenly over ±1/2, in a random order.

    Args:
        signal: the standard deviation of x·wₐ. At 0 the context says nothing.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 8,
        odds: float = 0.03,
        signal: float = 0.7,
        instance: int = 0,
    ) -> None:
        n_arms, n_features = checked_size(n_arms, n_features)
        self.spec = Spec(n_arms, (n_features,), (-1.0, 0.0), bounds=(-1.0, 1.0), unit="reward")
        rng = instance_generator(instance)
        appeals = rng.permutation(np.linspace(-_APPEAL, _APPEAL, n_arms))
        self._offsets = np.log(number("odds", odds, 1e-9, 1e9)) + appeals
        self._weights = number("signal", signal, 0, 1e6) * standard_weights(rng, n_features, n_arms)

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        return self.visits(rng, uniform_cube(rng, (len(rounds), *self.spec.context_shape)))

    redraw = tossed

    def visits(self, rng: np.random.Generator, contexts: np.ndarray) -> Block:
        rates = 0.5 + 0.5 * np.tanh((self._offsets + contexts @ self._weights) / 2)
        return Block(contexts, 0.0 - (rng.random(rates.shape) < rates), -rates)


class Spend(RandomProblem):
    """The loss is minus what a customer spends on an offer: mostly nothing, and at times a lot.

    Offers cost from 5 to 20. Customers buy as they click in `Clicks`, with the chance scaled by
    √(5/price), so the offer that sells most need not earn most. A buyer pays the price times a
    quantity from 1 to 50, which follows Pareto's law with index 1.
    """

    def __init__(
        self, n_arms: int = 4, n_features: int = 8, odds: float = 0.5, instance: int = 0
    ) -> None:
        self._interest = Clicks(n_arms, n_features, odds, 1.0, instance)
        spec = self._interest.spec
        most = _PRICES[1] * _MOST_ITEMS
        self.spec = replace(spec, loss_range=(-most, 0.0))
        self._prices = np.geomspace(*_PRICES, spec.n_arms)

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        return self._purchases(rng, self._interest.draw(rng, rounds))

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        return self._purchases(rng, self._interest.visits(rng, block.contexts))

    def _purchases(self, rng: np.random.Generator, interest: Block) -> Block:
        chances = np.sqrt(_PRICES[0] / self._prices)
        willing, size = rng.random((2, *interest.losses.shape))
        paid = self._prices * (willing < chances) / (1 - size * (1 - 1 / _MOST_ITEMS))
        mean = self._prices * chances * _MEAN_ITEMS
        return Block(interest.contexts, interest.losses * paid, interest.expected * mean)


class Topics(RandomProblem):
    """Route a message of 20 words to its topic. The context is its sparse counts of words.

    Each topic ranks the vocabulary in its own way, and so does small talk. A word comes from the
    topic with the chance `on_topic`, and else from small talk, in both by Zipf's law. The loss is
    1 for a wrong topic, and its mean follows from Bayes' rule.
    """

    def __init__(
        self, n_arms: int = 8, n_words: int = 1000, on_topic: float = 0.4, instance: int = 0
    ) -> None:
        n_arms = checked_arms(n_arms)
        n_words = whole_number("n_words", n_words, least=2, most=10**7 // n_arms)
        share, rng = number("on_topic", on_topic, 0, 1), instance_generator(instance)
        self.spec = Spec(n_arms, (n_words,), sparse=True, bounds=(0.0, float(_LENGTH)))
        zipf = 1 / np.arange(1, n_words + 1)
        own = rng.permuted(np.tile(zipf, (n_arms, 1)), axis=1)
        chances = (share * own + (1 - share) * zipf) / zipf.sum()
        self._logs = np.log(chances).T
        self._ladder = chances.cumsum()  # Topic k's words share out [k, k + 1).

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        from scipy import sparse, special

        count, (n_words, n_arms) = len(rounds), self._logs.shape
        topics = rng.integers(n_arms, size=(count, 1))
        words = self._ladder.searchsorted(topics + rng.random((count, _LENGTH))) % n_words
        places = np.arange(count).repeat(_LENGTH), words.ravel()
        counts = sparse.csr_array((np.ones(words.size), places), (count, n_words))
        expected = 1 - special.softmax(counts @ self._logs, axis=1)
        contexts: Any = SparseRows.of(counts)
        return Block(contexts, topics != np.arange(n_arms), expected)

    redraw = tossed
