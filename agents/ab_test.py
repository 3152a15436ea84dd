"""The baseline that most products use: an A/B test, and then its winner for everyone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import (
    NEVER,
    CompiledAgent,
    Turn,
    choose,
    implements,
    keeps,
    learn,
    whole_number,
)

from .common.distributions import greedy, uniform_over

_SHARE_OF_THE_HORIZON = 5
_WITHOUT_A_HORIZON = 1000


@keeps("sums", "counts", "explore")
class ABTestState(NamedTuple):
    sums: np.ndarray
    counts: np.ndarray
    explore: int


@dataclass(eq=False)
class ABTest(CompiledAgent):
    """Splits the rounds evenly among the arms, and then keeps the arm of least mean loss.

    It ignores the context, and learns nothing after the test. Where the winner is not allowed, it
    plays the best arm that is. A round costs O(K).

    Args:
        explore: the test ends when so many losses have come back. By default that is a fifth of
            the horizon, or 1,000 if there is none.

    >>> import cb_gym
    >>> agent = ABTest(explore=2)
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(0,)), seed=0)
    >>> agent.update_many([[], []], [0, 1], [0.5, 0.5], losses=[1, 0])
    >>> agent.probabilities([]).tolist()
    [0.0, 1.0]
    """

    name = "ab-test"
    plays_slates = True
    projected_size = 0
    scale_free = True

    explore: int | None = None

    def __post_init__(self) -> None:
        if self.explore is not None:
            self.explore = whole_number("explore", self.explore, most=NEVER // 2)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray:
        sums, counts, _ = self.kernel_state
        means = sums / counts.clip(1)
        untried = np.nextafter(means[counts > 0].max(), np.inf) if counts.any() else 0.0
        return np.tile(np.where(counts > 0, means, untried), (len(contexts), 1))

    def start_state(self) -> ABTestState:
        usual = -(-self.horizon // _SHARE_OF_THE_HORIZON) if self.horizon else _WITHOUT_A_HORIZON
        sums, counts = np.zeros((2, self.spec.n_arms))
        return ABTestState(sums, counts, self.explore or usual)


@implements(choose, ABTestState)
def _choose(state: ABTestState, turn: Turn, p: np.ndarray) -> None:
    tested = 0.0
    for arm in range(len(p)):
        tested += state.counts[arm]
        p[arm] = state.sums[arm] / state.counts[arm] if state.counts[arm] else np.inf
    if tested < state.explore:
        uniform_over(turn.mask, p)
    else:
        greedy(p, turn.mask, p)


@implements(learn, ABTestState)
def _learn(state: ABTestState, turn: Turn, action: int, probability: float, loss: float) -> None:
    if turn.t < state.explore:
        state.sums[action] += loss
        state.counts[action] += 1
