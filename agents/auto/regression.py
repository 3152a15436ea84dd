"""The rounds of an agent that assumes nothing of its losses: optimism over `Blend`."""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import NEVER, Keeper, Turn, by_reference, choose, implements, kernel, learn

from ..common.distributions import greedy, least_allowed, normalise
from ..common.model_agent import predicted_losses
from ..models import fit, predict_mean_std
from ..models.pooled import Blend, latest_error
from ..models.spend import charged
from .autoregression import Autoregression, correction, note_error, start_autoregression
from .extrapolation import Extrapolation, is_extrapolated, note_loss, start_extrapolation
from .sparse_stack import SparseStack, start_sparse_stack

_OPTIMISM, _SPARSE_OPTIMISM = 1.0, 1.2  # In stds.
# Each arm gets at least this times √(t/K) plays: steady losses may hide a rare and much better one.
_LEAST_PLAYS = 0.5
_HALVINGS = 16


@by_reference
class RegressionState(NamedTuple):
    model: Any  # The state of `Blend`, or a `SparseStack`.
    plays: np.ndarray
    start: int  # The number of the first round that it learned.
    optimism: float
    means: np.ndarray  # Scratch, as is the next.
    bonuses: np.ndarray
    advice: np.ndarray  # (2, K): what another model adds to each mean, and its own bonus.
    extrapolation: Extrapolation
    recent: Autoregression

    def keep(self, keeper: Keeper) -> "RegressionState":
        added = (x for x in ("extrapolation", "recent") if not keeper.loading or x in keeper.values)
        return keeper.fields(self, "model", "plays", *added)  # Earlier files lack those.

    def expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        return predicted_losses(self.model, contexts, len(self.plays))

    def charged(self, *terms: np.ndarray) -> "RegressionState":
        """A loss with its charge may well be worse than any seen, and is then no extrapolation."""
        unseen = start_extrapolation(len(self.plays))
        return self._replace(model=charged(self.model, *terms), extrapolation=unseen)

    def next_refit(self, learned: int) -> int:
        if isinstance(self.model, SparseStack):  # It learns online.
            return NEVER
        return self.start + Blend().next_refit(self.model, learned - self.start)

    def refit(self, learned: int) -> "RegressionState":
        if isinstance(self.model, SparseStack):
            return self
        return self._replace(model=Blend().refit(self.model, learned - self.start))


def start_regression(spec: Spec, key: int, start: int) -> RegressionState:
    plays, means, bonuses = np.zeros((3, spec.n_arms))
    model: Any
    if spec.sparse:
        model = start_sparse_stack(spec.n_arms, spec.contexts.number_places)
        optimism = _SPARSE_OPTIMISM
    else:
        model, optimism = Blend().start(spec, key), _OPTIMISM
    added = np.zeros((2, len(plays))), start_extrapolation(len(plays))
    recent = start_autoregression(len(plays))
    return RegressionState(model, plays, start, optimism, means, bonuses, *added, recent)


@implements(choose, RegressionState)
def _choose(state: RegressionState, turn: Turn, p: np.ndarray) -> None:
    means, bonuses, learned = state.means, state.bonuses, 0.0
    predict_mean_std(state.model, turn.x, means, bonuses)
    for arm in range(len(p)):
        learned += state.plays[arm]
    pending = max(turn.t - state.start - learned, 0.0)
    weight = correction(state.recent, pending > 0 or turn.x.ndim > 1)
    for arm in range(len(p)):
        means[arm] += state.advice[0, arm]
        bonuses[arm] = max(bonuses[arm] * state.optimism, state.advice[1, arm])
        p[arm] = means[arm] + weight * state.recent.errors[arm] - bonuses[arm]
    if pending:
        _share(state, turn.mask, pending, p)
    else:
        greedy(p, turn.mask, p)
    due = _LEAST_PLAYS * math.sqrt((1 + learned) / len(p)) if turn.x.ndim == 1 else 0.0
    owed, total = means, 0.0
    for arm in range(len(p)):
        is_doubted = due > 0 and is_extrapolated(
            state.extrapolation, arm, state.plays[arm], means[arm]
        )
        owed[arm] = turn.mask[arm] * max(np.ceil(due - state.plays[arm]), 1.0 * is_doubted)
        total += owed[arm]
    for arm in range(len(p)):
        p[arm] = (owed[arm] + p[arm] * max(1 + pending - total, 0.0)) / max(1 + pending, total)


@kernel
def _share(state: RegressionState, mask: np.ndarray, pending: float, p: np.ndarray) -> None:
    """From optimistic losses to the shares of `pending` plays that would level the least of them.

    A bonus is taken to shrink as 1/√plays. Otherwise a whole batch would go to one arm.
    """
    low, high = least_allowed(p, mask), least_allowed(state.means, mask)
    for halving in range(_HALVINGS + 1):
        level, total = (low + high) / 2 if halving < _HALVINGS else high, 0.0
        for arm in range(len(p)):
            ratio = state.bonuses[arm] / max(state.means[arm] - level, 1e-9 * state.bonuses[arm])
            p[arm] = (1 + state.plays[arm]) * (ratio**2 - 1) if mask[arm] and ratio > 1 else 0.0
            total += p[arm]
        low, high = (low, level) if total > pending else (level, high)
    normalise(mask, p)


@implements(learn, RegressionState)
def _learn(
    state: RegressionState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    expected = loss + latest_error(state.model) + state.advice[0, action]
    note_loss(state.extrapolation, action, state.plays[action], expected, loss)
    note_error(state.recent, action, loss - expected)
    state.plays[action] += 1
