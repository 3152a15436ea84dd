"""The rounds of an agent whose action is a number. Its arms are the range's bins.

Two models forecast each loss before they learn it: a `HiddenTarget`, for as long as the losses can
be distances, and a smooth `Surface`. The first plays unless the second has lately done better.
"""

import math
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, Turn, by_reference, choose, implements, kernel, learn

from ..common.distributions import mix_with_uniform, normalise, uniform_over
from ..models.history import filled
from ..models.memory import Memory, evict_and_rescale, next_eviction, remember, scale, start_memory
from . import hidden_target
from .hidden_target import HiddenTarget, locate, start_hidden_target
from .surface import Surface, describe, mean_at, refit_surface, start_surface, std_at

_MOST_FEATURES = 256
_OPENING = 12  # Rounds of uniform play.
_UNIFORM_SHARE = 0.25  # Over √t, so that no part of the range is given up for good.
_OPTIMISM, _SOFTNESS = 1.2, 0.05  # In stds.
_FIRST_AUDIT = 512
# In standard errors of the mean gap between two forecasters' squared errors. While another model
# plays, the hidden target learns little, so only a clear lead may displace it.
_TO_LEAD, _TO_TAKE_OVER, _TO_REFUTE = 3.0, 2.0, 6.0
_TARGET, _SURFACE = 0, 1


@by_reference
class OnARangeState(NamedTuple):
    memory: Memory
    target: HiddenTarget
    surface: Surface
    forecasts: np.ndarray  # (rows, 2): each model's, of each remembered loss.
    standing: np.ndarray  # The model that plays, whether distances are refuted, and rounds learned.
    span: float  # The range's length.
    means: np.ndarray  # Scratch: each bin's expected distance.
    start: int = 0

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "memory", "target", "surface")
        keeper.array("forecasts", self.forecasts[: self.memory.history.seen[0]])
        keeper.array("standing", self.standing)
        keeper.check(self.standing[0] <= _SURFACE, "standing names no model")

    def expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        """`(n, K)`, by the model that plays."""
        _expect_rows(self, contexts, losses := np.empty((len(contexts), len(self.means))))
        return losses

    def next_refit(self, learned: int) -> int:
        return next_eviction(self.memory, learned)

    def refit(self, learned: int) -> None:
        evict_and_rescale(self.memory, learned, self.forecasts)
        if learned < _OPENING:
            return
        if not self.standing[1]:
            latest = slice(self.memory.history.seen[0] // 2, self.memory.history.seen[0])
            forecasts, losses = self.forecasts[latest], self.memory.history.losses[latest]
            lead = _lead(forecasts[:, _SURFACE], forecasts[:, _TARGET], losses)
            self.standing[:2] = lead > _TO_LEAD, lead > _TO_REFUTE and learned >= _FIRST_AUDIT
        # While it only forecasts, a quarter of the refits will do.
        gap = next_eviction(self.memory, learned) - learned
        if self.standing[0] == _SURFACE or learned // gap % 4 == 0:
            refit_surface(self.surface, self.memory)


def suits_a_range(spec: Spec) -> bool:
    return spec.action_range is not None and not spec.sparse and spec.context_size <= _MOST_FEATURES


def start_on_a_range(spec: Spec, key: int) -> OnARangeState:
    memory, width = start_memory(spec), spec.context_size
    return OnARangeState(
        memory=memory,
        target=start_hidden_target(width, key),
        surface=start_surface(width, spec.n_arms),
        forecasts=np.zeros((len(memory.rows), 2)),
        standing=np.zeros(3, np.int64),
        span=float(np.ptp(np.array(spec.action_range))),
        means=np.zeros(spec.n_arms),
    )


@kernel
def _expect_rows(state: OnARangeState, contexts: np.ndarray, losses: np.ndarray) -> None:
    z, by_target = state.memory.query, state.standing[0] == _TARGET
    for row in range(len(contexts)):
        scale(state.memory.scaling, contexts[row], z)
        describe(state.surface.axes, z, state.surface.features)
        if by_target:
            _expect_distances(state, z)
        for arm in range(len(state.means)):
            losses[row, arm] = state.means[arm] if by_target else mean_at(state.surface, arm)


def audited_rounds(state: OnARangeState, learned: int) -> int:
    """Each time the rounds double, a rival learns all but so many, and forecasts those. Else 0."""
    is_due = learned >= _FIRST_AUDIT and learned.bit_count() == 1
    return int(state.memory.history.seen[0]) // 8 * is_due


def is_outdone(state: OnARangeState, rival: np.ndarray) -> bool:
    """By a rival's `(n, K)` forecasts for the latest rounds."""
    _, arms, losses, _ = filled(state.memory.history)
    latest = slice(len(arms) - len(rival), len(arms))
    own, others = state.forecasts[latest, state.standing[0]], rival[range(len(rival)), arms[latest]]
    return _lead(others, own, losses[latest]) > (_TO_TAKE_OVER if state.standing[1] else _TO_LEAD)


def _lead(first: np.ndarray, second: np.ndarray, losses: np.ndarray) -> float:
    """By how many standard errors the first forecasts are the better."""
    gaps = (second - losses) ** 2 - (first - losses) ** 2
    return float(gaps.sum() / math.sqrt(gaps @ gaps or 1))


@implements(choose, OnARangeState)
def _choose(state: OnARangeState, turn: Turn, p: np.ndarray) -> None:
    z, learned = state.memory.query, state.standing[2]
    scale(state.memory.scaling, turn.x, z)
    if learned < _OPENING:
        uniform_over(turn.mask, p)
        return
    if state.standing[0] == _TARGET:
        centre, width = _expect_distances(state, z)
        hidden_target.play_aside(centre, width, learned, p)
    else:
        _be_optimistic(state, z, p)
    normalise(turn.mask, p)
    mix_with_uniform(_UNIFORM_SHARE / math.sqrt(learned), turn.mask, p)


@kernel
def _expect_distances(state: OnARangeState, z: np.ndarray) -> tuple[float, float]:
    centre, width = locate(state.target.averaged, z, state.target.units)
    hidden_target.expect_distances(centre, width, state.means)
    for arm in range(len(state.means)):
        state.means[arm] *= state.span
    return centre, width


@kernel
def _be_optimistic(state: OnARangeState, z: np.ndarray, p: np.ndarray) -> None:
    describe(state.surface.axes, z, state.surface.features)
    least, softness = math.inf, 1e-300
    for arm in range(len(p)):
        std = std_at(state.surface, arm)
        p[arm] = mean_at(state.surface, arm) - _OPTIMISM * std
        least, softness = min(least, p[arm]), softness + _SOFTNESS * std / len(p)
    for arm in range(len(p)):
        p[arm] = math.exp((least - p[arm]) / softness)


@implements(learn, OnARangeState)
def _learn(state: OnARangeState, turn: Turn, action: int, probability: float, loss: float) -> None:
    row, standing = remember(state.memory, turn.x, action, loss, 1.0), state.standing
    z, n_arms = state.memory.rows[row], len(turn.mask)
    standing[2] += 1
    describe(state.surface.axes, z, state.surface.features)
    state.forecasts[row, _SURFACE] = mean_at(state.surface, action)
    if not 0 <= loss <= 1.001 * state.span * max(action + 1, n_arms - action) / n_arms:
        standing[0], standing[1] = _SURFACE, True  # No target in the range is so far away.
    if not standing[1]:
        _expect_distances(state, z)
        state.forecasts[row, _TARGET] = state.means[action]
        if standing[2] >= _OPENING:
            hidden_target.train(state.target, state.memory, state.span, standing[2] - _OPENING + 1)
