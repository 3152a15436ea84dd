"""How far each arm's plays trail an even share, so that a narrow rule comes back to it.

Narrow widths pay where varied contexts explore for free. Where they don't, an arm that began with
bad luck is never played again. After t losses, n of them its own, an arm's deficit is
ln(t/(K(n + 1))), or 0 if that is less. Widening by its root is the device of MOSS (Audibert and
Bubeck 2009), and changes nothing where every arm is played often. A model learns one noise for all
arms, mostly from the favourite, so a deficit counts for more where an arm's own losses vary more
than all do.

No width helps where an arm's steady losses hide a rare and much better one. So each arm is also
owed √(t/K)/2 plays, and has a small chance of being forced until it has had them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, kernel, simd

S = TypeVar("S", bound=type)

_LEAST_PERIOD, _LONGEST_PERIOD = 16, 128
_MANY_PLAYS = 512  # Past so many, one more hardly moves a bonus.
_LEAST_PLAYS = 0.5  # Times √(t/K).
_FORCING = 2.0  # Over √(Kt): eight times the pace at which plays fall due.


class MossBonus(NamedTuple):
    """Widens the bound of an arm with few plays, as MOSS does, so that no arm is given up."""

    plays: np.ndarray
    sums: np.ndarray  # Of 1, the losses and their squares; then the losses until a refresh.
    squares: np.ndarray  # weight·deficit: what to add to the square of an arm's width.
    bonuses: np.ndarray  # The root of that, times the standard error of the arm's mean loss.
    weight: float  # 0 for a rule that is played as written.
    moments: np.ndarray  # (K, 2): the sums of each arm's losses and of their squares.

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(_add_moments)
        keeper.fields(self, "plays", "sums", "squares", "bonuses", "moments")


def _add_moments(values: dict[str, Any]) -> None:
    """Version 1 took each arm's losses to vary as all do."""
    count, *totals, _ = values["sums"]
    values["moments"] = np.outer(values["plays"], totals) / max(count, 1)


def start_moss(spec: Spec, weight: float) -> MossBonus:
    weight = float(weight) * spec.actions.slot().keeps_places
    plays, squares, bonuses = np.zeros((3, spec.n_arms))
    moments = np.zeros((spec.n_arms, 2))
    return MossBonus(plays, np.zeros(4), squares, bonuses, weight, moments)


def keeps_moss_and(name: str) -> Callable[[S], S]:
    """Like `keeps`. An agent that was saved with no `MossBonus` plays on without one."""

    def keep(state: Any, keeper: Keeper) -> Any:
        if keeper.loading and "neglect" not in keeper.values:
            state = state._replace(moss=state.moss._replace(weight=0.0))
        if state.moss.weight:
            keeper.part("neglect", state.moss)
        return keeper.fields(state, name)

    def declare(state_class: Any) -> Any:
        state_class.keep = keep
        return state_class

    return declare


@kernel(inline=True)
def count_play(moss: MossBonus, action: int, loss: float) -> None:
    sums, n_arms = moss.sums, len(moss.plays)
    moss.plays[action] += 1
    moss.moments[action, 0] += loss
    moss.moments[action, 1] += loss * loss
    sums[0] += 1
    sums[1] += loss
    sums[2] += loss * loss
    sums[3] -= 1
    if sums[3] < 0:  # A logarithm for every arm in every round would double a round's cost.
        sums[3] = max(n_arms, _LEAST_PERIOD, min(sums[0] / _MANY_PLAYS, _LONGEST_PERIOD))
        _refresh(moss, 0, n_arms)
    elif moss.plays[action] < _MANY_PLAYS and moss.squares[action] > 0:
        _refresh(moss, action, action + 1)


@kernel(inline=True)
def subtract_bonuses(moss: MossBonus, losses: np.ndarray) -> None:
    for arm in range(0, len(losses), simd.WIDTH):
        simd.store(losses, arm, simd.load(losses, arm) - simd.load(moss.bonuses, arm))


@kernel(inline=True)
def force_owed_plays(moss: MossBonus, mask: np.ndarray, p: np.ndarray) -> None:
    if moss.weight:
        force_least_plays(moss.plays, moss.sums[0], mask, p)


@kernel(inline=True)
def force_least_plays(plays: np.ndarray, rounds: float, mask: np.ndarray, p: np.ndarray) -> None:
    """A chance, not a turn, so that a batch does not go to one arm for the sake of one play."""
    owed = 0
    most = _LEAST_PLAYS * math.sqrt(rounds / len(p)) - 1  # An arm with more is owed nothing.
    for arm in range(0, len(p), simd.WIDTH):
        owed += simd.count(simd.load(mask, arm) & (simd.load(plays, arm) <= most))
    if owed:
        chance = min(_FORCING / math.sqrt(len(p) * rounds), 1 / len(p))
        for arm in range(len(p)):
            p[arm] = (1 - owed * chance) * p[arm] + chance * (mask[arm] and plays[arm] <= most)


@kernel(inline=True)
def variance_of_losses(moss: MossBonus) -> float:
    count = max(moss.sums[0], 1.0)
    return max(moss.sums[2] / count - (moss.sums[1] / count) ** 2, 0.0)


@kernel
def _refresh(moss: MossBonus, start: int, stop: int) -> None:
    count, variance = moss.sums[0], variance_of_losses(moss)
    for arm in range(start, stop):
        plays = moss.plays[arm] + 1
        behind = count / (len(moss.plays) * plays)
        square = 0.0
        if behind > 1:
            own = moss.moments[arm, 1] - moss.moments[arm, 0] ** 2 / max(plays - 1, 1)
            square = moss.weight * math.log(behind) * max(own / plays / (variance + 1e-12), 1)
        moss.squares[arm] = square
        moss.bonuses[arm] = math.sqrt(moss.squares[arm] * variance / plays)
