"""UCB1, the baseline that ignores the context."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import CompiledAgent, Keeper, Turn, choose, flag, implements, learn, number

from .common.distributions import greedy
from .common.moss import force_least_plays


class UCB1State(NamedTuple):
    sums: np.ndarray
    counts: np.ndarray
    alpha: float
    squares: np.ndarray
    log_counts: np.ndarray
    heeds_variance: bool

    def keep(self, keeper: Keeper) -> "UCB1State":
        keeper.fields(self, "sums", "counts")
        if self.heeds_variance and keeper.loading and "squares" not in keeper.values:
            return self._replace(alpha=1.0, heeds_variance=False)  # An earlier release's default.
        return keeper.fields(self, "squares", "log_counts") if self.heeds_variance else self


@dataclass(eq=False)
class UCB1(CompiledAgent):
    """Plays each arm once, then the arm of least mean loss − width. It ignores the context.

    So it shows what the context is worth. After t losses, n of them an arm's own with variance v,
    the width is √(2vL/n) + L/n, where L = ln(t/n). That is UCB-V (Audibert, Munos and Szepesvári
    2009) with narrower terms than its proof needs, and it tells rare clicks apart far sooner than
    a width that allows for any variance. Each arm is owed √(t/K)/2 plays. A round costs O(K).

    Args:
        alpha: multiplies the width.
        variance: if False, the width is √(2 ln t/n) and no arm is owed plays. That is UCB1 (Auer,
            Cesa-Bianchi and Fischer 2002), whose regret on i.i.d. rounds is of order Σ ln T/gap.

    >>> import cb_gym
    >>> agent = UCB1()
    >>> agent.reset(cb_gym.Spec(n_arms=3, context_shape=(0,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 1.0, context=[]), loss=0)
    >>> agent.probabilities([]).tolist()
    [0.0, 0.5, 0.5]
    """

    name = "ucb1"
    plays_slates = True
    projected_size = 0

    alpha: float = 1.0
    variance: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        number("alpha", self.alpha, 0)
        flag("variance", self.variance)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray:
        sums, counts = self.kernel_state[:2]
        means = np.divide(sums, counts, out=np.full_like(sums, 0.5), where=counts > 0)
        return np.tile(means, (len(contexts), 1))

    def forget(self) -> None:
        self.kernel_state = self.start_state()

    def start_state(self) -> UCB1State:
        sums, counts, squares, logs = np.zeros((4, self.spec.n_arms))
        return UCB1State(sums, counts, float(self.alpha), squares, logs, bool(self.variance))


@implements(choose, UCB1State)
def _choose(state: UCB1State, turn: Turn, p: np.ndarray) -> None:
    seen = 0.0
    for arm in range(len(p)):
        seen += state.counts[arm]
    log_seen = math.log(max(seen, 1.0))
    for arm in range(len(p)):
        n = state.counts[arm]
        if state.heeds_variance:
            level = max(log_seen - state.log_counts[arm], 0.0)
            deviations = max(state.squares[arm] - state.sums[arm] ** 2 / n, 0.0)
            slack = math.sqrt(2 * deviations * level) + level
        else:
            slack = math.sqrt(2 * log_seen * n)
        p[arm] = (state.sums[arm] - state.alpha * slack) / n if n else -np.inf
    greedy(p, turn.mask, p)
    if state.heeds_variance:
        force_least_plays(state.counts, seen, turn.mask, p)


@implements(learn, UCB1State)
def _learn(state: UCB1State, turn: Turn, action: int, probability: float, loss: float) -> None:
    state.sums[action] += loss
    state.counts[action] += 1
    if state.heeds_variance:
        state.squares[action] += loss * loss
        state.log_counts[action] = math.log(state.counts[action])
