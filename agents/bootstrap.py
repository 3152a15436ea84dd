"""Exploration by the online bootstrap, also called bagging."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import (
    Purpose,
    Turn,
    choose,
    implements,
    kernel,
    key,
    learn,
    subkey,
    uniform,
)

from .common.distributions import greedy
from .common.model_agent import EnsembleAgent, ModelLike
from .common.moss import (
    MossBonus,
    count_play,
    force_owed_plays,
    keeps_moss_and,
    start_moss,
    subtract_bonuses,
)
from .models.model import fit, predict

_CHANCE_OF_NONE = math.exp(-1)
_MOSS_WEIGHT = 0.5


@keeps_moss_and("members")
class BootstrapState(NamedTuple):
    members: tuple[Any, ...]
    votes: np.ndarray  # Scratch.
    key: int
    moss: MossBonus


@dataclass(eq=False)
class Bootstrap(EnsembleAgent):
    """Follows a random one of several models, each of which learns from a resample of the rounds.

    A model counts each round a Poisson(1) number of times, but the first counts each once. An arm's
    probability is its share of their votes. Source: the greedy bagging of Bietti, Agarwal and
    Langford (2021). It mimics Thompson sampling for models that have no posterior, with no
    guarantee. A round costs a prediction and an update of each model. Resamples of a few rounds
    often agree, so the models favour an arm that has had less than an even share of the plays.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        members: how many copies of it.

    >>> import cb_gym
    >>> agent = Bootstrap()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).tolist()
    [0.5, 0.5]
    """

    name = "bootstrap"

    model: ModelLike = "linear"
    members: int = 4

    def start_state(self) -> BootstrapState:
        votes, own = np.zeros(self.spec.n_arms), key(self.run_seed, Purpose.AGENT, 0)
        moss = start_moss(self.spec, _MOSS_WEIGHT)
        return BootstrapState(self._start_members(), votes, own, moss)


@implements(choose, BootstrapState)
def _choose(state: BootstrapState, turn: Turn, p: np.ndarray) -> None:
    for arm in range(len(p)):
        p[arm] = 0.0
    for index in range(len(state.members)):
        predict(state.members[index], turn.x[min(index, len(turn.x) - 1)], state.votes)
        subtract_bonuses(state.moss, state.votes)
        greedy(state.votes, turn.mask, state.votes)
        for arm in range(len(p)):
            p[arm] += state.votes[arm] / len(state.members)
    force_owed_plays(state.moss, turn.mask, p)


@implements(learn, BootstrapState)
def _learn(state: BootstrapState, turn: Turn, action: int, probability: float, loss: float) -> None:
    count_play(state.moss, action, loss)
    for index in range(len(state.members)):
        count = poisson(uniform(subkey(state.key, index), turn.t)) if index else 1.0
        if count:
            fit(state.members[index], turn.x[min(index, len(turn.x) - 1)], action, loss, count)


@kernel(inline=True)
def poisson(u: float) -> float:
    """The `u` quantile of the Poisson law with mean 1."""
    count, chance = 0.0, _CHANCE_OF_NONE
    while u >= chance > 1e-16:
        u -= chance
        count += 1
        chance /= count
    return count
