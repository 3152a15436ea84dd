"""Checks a prediction that is worse than any loss that its arm has had.

An arm is played where it looks good, and a line through those rounds may say that it is dreadful
on the far side. The line's std is small there, so optimism would never find out. Such an arm is
owed one play. Each that bears the line out widens the margin, so a true line costs only a few.
"""

from typing import NamedTuple

import numpy as np

from cb_gym.compiled import keeps, kernel

_FIRST_MARGIN, _WIDENING = 0.003, 10.0  # In ranges of the arm's losses.
_WIDENING_IF_WRONG = 1.1  # So that a model which cannot be put right stops asking, too.
_LEAST_PLAYS = 20


@keeps("least", "worst", "margins")
class Extrapolation(NamedTuple):
    least: np.ndarray  # Of each arm's losses, as is the next.
    worst: np.ndarray
    margins: np.ndarray


def start_extrapolation(n_arms: int) -> Extrapolation:
    least, worst = np.full(n_arms, np.inf), np.full(n_arms, -np.inf)
    return Extrapolation(least, worst, np.full(n_arms, _FIRST_MARGIN))


@kernel(inline=True)
def is_extrapolated(seen: Extrapolation, arm: int, plays: float, expected: float) -> bool:
    width = seen.worst[arm] - seen.least[arm]
    is_beyond = expected > seen.worst[arm] + seen.margins[arm] * width
    return is_beyond and width > 0 and plays >= _LEAST_PLAYS


@kernel(inline=True)
def note_loss(seen: Extrapolation, arm: int, plays: float, expected: float, loss: float) -> None:
    if is_extrapolated(seen, arm, plays, expected):
        is_borne_out = 2 * loss > seen.least[arm] + seen.worst[arm]
        seen.margins[arm] *= _WIDENING if is_borne_out else _WIDENING_IF_WRONG
    seen.least[arm], seen.worst[arm] = min(seen.least[arm], loss), max(seen.worst[arm], loss)
