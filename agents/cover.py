"""Online Cover: the practical, online relative of ILOVETOCONBANDITS."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, flag, implements, kernel, learn, number

from .common.distributions import count_allowed, greedy, mix_with_uniform
from .common.model_agent import EnsembleAgent, ModelLike
from .common.moss import (
    MossBonus,
    count_play,
    force_owed_plays,
    keeps_moss_and,
    start_moss,
    subtract_bonuses,
    variance_of_losses,
)
from .models.model import fit, predict

_MOSS_WEIGHT = 0.5


@keeps_moss_and("members")
class CoverState(NamedTuple):
    members: tuple[Any, ...]
    votes: np.ndarray  # Scratch.
    psi: float
    epsilon_floor: bool
    moss: MossBonus
    relative: bool  # Whether psi is in standard deviations of the losses.


@dataclass(eq=False)
class Cover(EnsembleAgent):
    """A few greedy policies vote, and each is paid for covering arms that those before it skip.

    The first learns the loss. Each later one learns loss − ψ·ε/(ε + (1 − ε)·q(a)), where q(a) is
    the earlier ones' share of votes for arm a, and ε = min(1/K, 1/√(Kt)).

    Source: Agarwal et al. (2014), in the form of Bietti, Agarwal and
    Langford (2021). It has no guarantee. A round costs a prediction and an update of each model.

    Departure: a policy regresses its cost on the played arm alone, without importance weights, in
    place of a doubly robust estimate on every arm. That is K times less work.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        members: how many policies.
        psi: ψ. More makes the policies differ more.
        relative: whether ψ is in standard deviations of the losses, so that it does not swamp the
            gaps between rare clicks. The paper's is in units of their range.
        epsilon_floor: whether every arm has probability at least ε, as in the paper. That costs
            about 2√(KT) uniform rounds.
        moss: whether an arm that has had less than an even share of the plays gets a `MossBonus`.

    >>> import cb_gym
    >>> agent = Cover()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).tolist()
    [0.5, 0.5]
    """

    name = "cover"

    model: ModelLike = "linear"
    members: int = 4
    psi: float = 0.1
    relative: bool = field(default=True, kw_only=True)
    epsilon_floor: bool = field(default=False, kw_only=True)
    moss: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self.psi = number("psi", self.psi, least=0)
        for name in ("relative", "epsilon_floor", "moss"):
            setattr(self, name, flag(name, getattr(self, name)))
        super().__post_init__()

    def start_state(self) -> CoverState:
        moss = start_moss(self.spec, _MOSS_WEIGHT * self.moss)
        settings = float(self.psi), self.epsilon_floor, moss, self.relative
        return CoverState(self._start_members(), np.zeros(self.spec.n_arms), *settings)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray:
        """Only the first policy learns the loss itself."""
        return self._predicted_by(self.kernel_state.members[0], contexts)

    def note_size(self) -> int:
        return (self.members - 1) * self.spec.n_arms


@implements(choose, CoverState)
def _choose(state: CoverState, turn: Turn, p: np.ndarray) -> None:
    n_arms, count = len(p), len(state.members)
    for arm in range(n_arms):
        p[arm] = 0.0
    for index in range(count):
        if index:
            earlier = turn.note[(index - 1) * n_arms :]
            for arm in range(n_arms):
                earlier[arm] = p[arm]
        predict(state.members[index], turn.x[min(index, len(turn.x) - 1)], state.votes)
        subtract_bonuses(state.moss, state.votes)
        greedy(state.votes, turn.mask, state.votes)
        for arm in range(n_arms):
            p[arm] += state.votes[arm]
    for arm in range(n_arms):
        p[arm] /= count
    force_owed_plays(state.moss, turn.mask, p)
    if state.epsilon_floor:
        allowed = count_allowed(turn.mask)
        mix_with_uniform(allowed * _epsilon(allowed, turn.t), turn.mask, p)


@implements(learn, CoverState)
def _learn(state: CoverState, turn: Turn, action: int, probability: float, loss: float) -> None:
    count_play(state.moss, action, loss)
    epsilon = _epsilon(count_allowed(turn.mask), turn.t)
    psi = state.psi * (math.sqrt(variance_of_losses(state.moss)) if state.relative else 1.0)
    for index in range(len(state.members)):
        cost = loss
        if index:
            q = turn.note[(index - 1) * len(turn.mask) + action] / index
            bonus = psi * epsilon / (epsilon + (1 - epsilon) * q)
            cost = (loss - bonus + psi) / (1 + psi)  # Models learn within [0, 1].
        fit(state.members[index], turn.x[min(index, len(turn.x) - 1)], action, cost, 1.0)


@kernel(inline=True)
def _epsilon(n_arms: int, t: int) -> float:
    return min(1 / n_arms, 1 / math.sqrt(n_arms * (t + 1)))
