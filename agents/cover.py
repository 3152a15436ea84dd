"""Online Cover: the practical, online relative of ILOVETOCONBANDITS."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, implements, kernel, learn, number

from .common.distributions import count_allowed, greedy, mix_with_uniform
from .common.model_agent import EnsembleAgent, ModelLike
from .common.neglect import (
    Neglect,
    count_play,
    favour_neglected,
    force_owed_plays,
    keeps_neglect_and,
    start_neglect,
    variance_of_losses,
)
from .models.model import fit, predict

_USUAL_PSI = 0.1
_NEGLECT_WEIGHT = 0.5


@keeps_neglect_and("members")
class CoverState(NamedTuple):
    members: tuple[Any, ...]
    votes: np.ndarray  # Scratch.
    psi: float
    relative: bool  # Whether psi is in standard deviations of the losses.
    floor: bool
    neglect: Neglect


@dataclass(eq=False)
class Cover(EnsembleAgent):
    """A few greedy policies vote, and each is paid for covering arms that those before it skip.

    The first learns the loss. Each later one learns loss − ψ·ε/(ε + (1 − ε)·q(a)), where q(a) is
    the earlier ones' share of votes for arm a, and ε = min(1/K, 1/√(Kt)).

    Source: Agarwal et al. (2014), in the form of Bietti, Agarwal and
    Langford (2021). It has no guarantee. A round costs a prediction and an update of each model.

    Departure: a policy regresses its cost on the played arm alone, without importance weights, in
    place of a doubly robust estimate on every arm. That is K times less work. With the default
    `psi`, or under masks, the policies favour an arm that has had less than an even share of plays.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        members: how many policies.
        psi: ψ. More makes the policies differ more. By default it is 0.1 standard deviations of the
            losses, so that it does not swamp the gaps between rare clicks.
        floor: True gives every arm probability at least ε, as in the paper, which costs about
            2√(KT) uniform rounds. A number is a fixed share of uniform play, as for any agent.

    >>> import cb_gym
    >>> agent = Cover()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).tolist()
    [0.5, 0.5]
    """

    name = "cover"

    model: ModelLike = "linear"
    members: int = 4
    psi: float | None = None
    floor: bool | float = False

    def __post_init__(self) -> None:
        if self.psi is not None:
            self.psi = number("psi", self.psi, least=0)
        self._uniform_share()
        super().__post_init__()

    def start_state(self) -> CoverState:
        votes, usual = np.zeros(self.spec.n_arms), self.psi is None
        neglect = start_neglect(self.spec, _NEGLECT_WEIGHT * (usual or self.spec.masked))
        psi = _USUAL_PSI if self.psi is None else self.psi
        return CoverState(self._start_members(), votes, psi, usual, self.floor is True, neglect)

    def _uniform_share(self) -> float:
        return 0.0 if isinstance(self.floor, bool) else number("floor", self.floor, 0, 1)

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
        favour_neglected(state.neglect, state.votes)
        greedy(state.votes, turn.mask, state.votes)
        for arm in range(n_arms):
            p[arm] += state.votes[arm]
    for arm in range(n_arms):
        p[arm] /= count
    force_owed_plays(state.neglect, turn.mask, p)
    if state.floor:
        allowed = count_allowed(turn.mask)
        mix_with_uniform(allowed * _epsilon(allowed, turn.t), turn.mask, p)


@implements(learn, CoverState)
def _learn(state: CoverState, turn: Turn, action: int, probability: float, loss: float) -> None:
    count_play(state.neglect, action, loss)
    epsilon = _epsilon(count_allowed(turn.mask), turn.t)
    psi = state.psi * (math.sqrt(variance_of_losses(state.neglect)) if state.relative else 1.0)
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
