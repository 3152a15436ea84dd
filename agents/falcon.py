"""FALCON."""

import copy
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import Keeper, Turn, choose, flag, implements, learn, number, positive

from .common.distributions import inverse_gaps, least_allowed
from .common.model_agent import ModelAgent, ModelLike
from .common.moss import force_least_plays
from .models.model import fit, predict
from .models.spend import charged


class FalconState(NamedTuple):
    model: Any
    frozen: Any  # The model as it was when the epoch began.
    gamma: float
    epoch_end: int
    plays: np.ndarray  # (2, K): each arm's, now and when the epoch began.
    forces: bool

    def keep(self, keeper: Keeper) -> "FalconState":
        if self.forces:
            keeper.array("plays", self.plays)
        return keeper.fields(self, "model", "frozen", "gamma", "epoch_end")


@dataclass(eq=False)
class Falcon(ModelAgent):
    """SquareCB's rule, over a regression that is replaced only between epochs.

    An epoch that begins after τ losses plays 1/(K + γ·gap), with γ = gamma_scale·√(Kτ); the first
    is uniform. Source: Simchi-Levi and Xu (2020). With least squares over a finite class that holds
    the expected losses, regret on i.i.d. rounds is of order √(KT ln|F|) up to logarithms. That is
    for the paper's epochs and γ; the defaults here differ, and have no proof. The policy changes
    only O(ln T) times. A round costs one prediction and one update of the model.

    Args:
        model: a model, its name, or a scikit-learn regressor.
        gamma_scale: more explores less.
        growth: each epoch ends this many times later than the last.
        forced_plays: whether each arm is forced to have at least √(τ/K)/2 plays.

    >>> import cb_gym
    >>> agent = Falcon()
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.probabilities([1.0]).tolist()
    [0.5, 0.5]
    """

    name = "falcon"

    model: ModelLike = "ridge"
    gamma_scale: float = 30.0
    growth: float = 1.2
    forced_plays: bool = True

    def __post_init__(self) -> None:
        positive("gamma_scale", self.gamma_scale)
        flag("forced_plays", self.forced_plays)
        number("growth", self.growth, 1.01, 100)
        super().__post_init__()

    def start_state(self) -> FalconState:
        model = self._start_model()
        plays = np.zeros((2, self.spec.n_arms))
        forces = self.forced_plays and self.spec.actions.slot().keeps_places
        return FalconState(model, copy.deepcopy(model), 0.0, 2, plays, bool(forces))

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        return self._model.encode(self.kernel_state.frozen, contexts)

    def charged_state(self, charges: np.ndarray) -> FalconState:
        return self.kernel_state._replace(frozen=charged(self.kernel_state.frozen, charges))

    def next_refit(self) -> int:
        self._model_due = super().next_refit()
        return min(self._model_due, self.kernel_state.epoch_end)

    def refit(self) -> None:
        seen = self.rounds_learned
        if seen == self._model_due:
            super().refit()
        if seen == self.kernel_state.epoch_end:
            self.kernel_state = self.kernel_state._replace(
                frozen=copy.deepcopy(self.kernel_state.model),
                plays=self.kernel_state.plays[[0, 0]],
                gamma=self.gamma_scale * math.sqrt(self.spec.n_arms * seen),
                epoch_end=math.ceil(self.growth * seen),
            )


@implements(choose, FalconState)
def _choose(state: FalconState, turn: Turn, p: np.ndarray) -> None:
    predict(state.frozen, turn.x, p)
    inverse_gaps(state.gamma, least_allowed(p, turn.mask), turn.mask, p)
    if state.forces:
        rounds = 0.0
        for plays in state.plays[1]:
            rounds += plays
        force_least_plays(state.plays[1], rounds, turn.mask, p)


@implements(learn, FalconState)
def _learn(state: FalconState, turn: Turn, action: int, probability: float, loss: float) -> None:
    fit(state.model, turn.x, action, loss, 1.0)
    state.plays[0, action] += 1
