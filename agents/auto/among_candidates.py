"""The rounds of an agent whose arms come and go: optimism over `Crossed`."""

from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Turn, choose, implements, keeps, learn

from ..common.distributions import greedy
from ..common.model_agent import predicted_losses
from ..models import fit, predict_mean_std
from ..models.crossed import Crossed, CrossedState

_OPTIMISM = 1.0


@keeps("model")
class AmongCandidatesState(NamedTuple):
    model: CrossedState
    optimism: float

    def expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        return predicted_losses(
            Crossed.without_forced_exploration(self.model), contexts, len(self.model.stds)
        )


def start_among_candidates(spec: Spec) -> AmongCandidatesState:
    return AmongCandidatesState(Crossed().start(spec, 0), _OPTIMISM)


@implements(choose, AmongCandidatesState)
def _choose(state: AmongCandidatesState, turn: Turn, p: np.ndarray) -> None:
    stds = state.model.stds
    predict_mean_std(state.model, turn.x, p, stds)
    for arm in range(len(p)):
        p[arm] -= state.optimism * stds[arm]
    greedy(p, turn.mask, p)


@implements(learn, AmongCandidatesState)
def _learn(state: AmongCandidatesState, turn: Turn, arm: int, chance: float, loss: float) -> None:
    fit(state.model, turn.x, arm, loss, 1.0)
