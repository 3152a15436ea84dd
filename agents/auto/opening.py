"""The first rounds, played at random until they show which way of learning to start with."""

from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Turn, choose, implements, keeps, learn

from ..common.distributions import count_allowed, uniform_over
from ..models.history import History, Schedule, add_round, filled, start_history

_LEAST_ROUNDS = 4
# If one arm were always right, so many rounds for each arm would all miss once in 160,000 runs.
MOST_ROUNDS_AN_ARM = 12


@keeps("history")
class OpeningState(NamedTuple):
    history: History
    start: int = 0

    def expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        seen = filled(self.history)[2]
        return np.full((len(contexts), self.history.n_arms), seen.mean() if len(seen) else 0.0)

    def next_refit(self, learned: int) -> int:
        due = Schedule(16, parts=16).after(learned)
        return min(max(due, _LEAST_ROUNDS), len(self.history.arms))


def start_opening(spec: Spec) -> OpeningState:
    return OpeningState(start_history("auto", spec, MOST_ROUNDS_AN_ARM * spec.n_arms))


@implements(choose, OpeningState)
def _choose(state: OpeningState, turn: Turn, p: np.ndarray) -> None:
    uniform_over(turn.mask, p)
    # To a classifier that hears of it later, this round was a probe.
    turn.note[-1] = 1 / count_allowed(turn.mask)


@implements(learn, OpeningState)
def _learn(state: OpeningState, turn: Turn, action: int, probability: float, loss: float) -> None:
    add_round(state.history, turn.x, action, loss, 1.0)
