"""The rounds of an agent whose arms come and go.

`Crossed` learns the effects of ids, categories and their pairs, and a line in the numbers. Where
there are numbers, `Blend` reads them too, and its trees and kernels learn what `Crossed` leaves.
If hits become half as likely as expected, what was learned of the arms fades.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import (
    NEVER,
    Keeper,
    Turn,
    by_reference,
    choose,
    generic,
    implements,
    kernel,
    learn,
)

from ..common.distributions import count_allowed, greedy
from ..common.model_agent import predicted_losses
from ..models import fit, predict_mean_std
from ..models.crossed import Crossed, CrossedState, is_owed, plays_of, teach_crossed
from ..models.pooled import Blend, PooledState, latest_error
from .advice import judge, start_trust, weight_of
from .cusum import THRESHOLD, with_outcome

_OPTIMISM = 0.8  # In stds.
# In rounds. A rare user and an item seldom meet again, so doubt about them is not worth resolving.
_HALF_DOUBT_AFTER = 4000.0
# An id may have so many plays outstanding, and so many more for each loss of it that is known.
_FIRST_LIMIT, _LIMIT_A_PLAY = 200.0, 4.0


class ChargedCandidatesState(NamedTuple):
    state: Any
    base: Any
    charges: np.ndarray


class AmongCandidatesState(NamedTuple):
    model: CrossedState
    optimism: float
    cusum: np.ndarray
    learned: np.ndarray  # How many losses the agent has had, counting any before this state.

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(self._add_the_cusum)
        keeper.fields(self, "model", "cusum", "learned")

    def _add_the_cusum(self, values: dict[str, Any]) -> None:
        values.update(cusum=self.cusum, learned=values["model"]["running"][:1])

    def expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        model = Crossed.without_forced_exploration(self.model)
        return predicted_losses(model, contexts, len(model.stds))

    def charged(self, charges: np.ndarray) -> ChargedCandidatesState:
        return ChargedCandidatesState(self, self, charges)

    def next_refit(self, learned: int) -> int:
        return NEVER

    def refit(self, learned: int) -> None:
        """Its one model learns online."""


@by_reference
class WithNumbersState(NamedTuple):
    base: AmongCandidatesState
    blend: PooledState
    trust: np.ndarray
    blended: np.ndarray  # How many rounds `blend` has learned.
    columns: np.ndarray  # Those of a candidate's row that hold numbers.
    numbers: np.ndarray  # Scratch, as are the rest: `(1, d)`, of one candidate.
    mean: np.ndarray
    std: np.ndarray

    def keep(self, keeper: Keeper) -> "WithNumbersState":
        self.base.keep(keeper)
        if keeper.loading and "blend" not in keeper.values:  # Earlier releases had only the first.
            return self
        keeper.array("blended", self.blended)
        return keeper.fields(self, "blend", "trust")

    def expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        numbers = np.ascontiguousarray(contexts[..., self.columns]).reshape(-1, *self.numbers.shape)
        errors = predicted_losses(self.blend, numbers, 1).reshape(contexts.shape[:2])
        return self.base.expected_losses(contexts) + weight_of(self.trust) * errors

    def charged(self, charges: np.ndarray) -> ChargedCandidatesState:
        return ChargedCandidatesState(self, self.base, charges)

    def next_refit(self, learned: int) -> int:
        own = self.blended.item()
        return learned - own + Blend().next_refit(self.blend, own)

    def refit(self, learned: int) -> "WithNumbersState":
        return self._replace(blend=Blend().refit(self.blend, self.blended.item()))


def start_among_candidates(spec: Spec, key: int, start: int) -> Any:
    """A state whose first round is `start`."""
    model = Crossed().start(spec, 0)
    model = model._replace(half_doubt_after=_HALF_DOUBT_AFTER, is_for_ucb=True, recalls=True)
    base = AmongCandidatesState(model, _OPTIMISM, np.zeros(1), np.full(1, float(start)))
    if not len(columns := spec.contexts.number_places):
        return base
    # A candidate's place means nothing, so to `Blend` each is the first of two arms.
    blend = Blend().start(Spec(2, (2, len(columns))), key)._replace(stds=np.zeros(1))
    learned = blend, start_trust(), np.zeros(1, np.int64)
    scratch = np.zeros((1, len(columns)), np.float32), np.zeros(1), np.zeros(1)
    return WithNumbersState(base, *learned, columns, *scratch)


@kernel
def _bound(state: AmongCandidatesState, x: np.ndarray, bounds: np.ndarray) -> None:
    """Each candidate's lower confidence bound, in log-odds."""
    predict_mean_std(state.model, x, bounds, state.model.stds)
    for arm in range(len(bounds)):
        bounds[arm] -= state.optimism * state.model.stds[arm]


@kernel
def _play(state: AmongCandidatesState, turn: Turn, p: np.ndarray) -> None:
    """The least of the bounds in `p`, unless losses are outstanding.

    Then the plays that an id is owed may have been made, so it gets an even share. And one of which
    little is known gets no more than its limit, if the rest can go to one that is well known.
    """
    model, pending, known = state.model, max(turn.t - state.learned[0], 0.0), -1
    for arm in range(len(p) if pending > _FIRST_LIMIT else 0):
        if turn.mask[arm] and _most_outstanding(model, turn.x, arm) >= pending:
            known = arm if known < 0 or p[arm] < p[known] else known
    _share_with_owed(turn.mask, pending, model.stds, p)
    for arm in range(len(p) if known >= 0 else 0):
        excess = max(p[arm] - _most_outstanding(model, turn.x, arm) / pending, 0.0)
        p[arm] -= excess
        p[known] += excess


@kernel
def _most_outstanding(model: CrossedState, x: np.ndarray, arm: int) -> float:
    return _FIRST_LIMIT + _LIMIT_A_PLAY * plays_of(model, x[arm])


@kernel
def _share_with_owed(mask: np.ndarray, pending: float, owed: np.ndarray, p: np.ndarray) -> None:
    allowed, count = count_allowed(mask), 0
    for arm in range(len(p)):
        owed[arm] = mask[arm] and is_owed(p[arm])
        count += owed[arm] > 0
    if count in (0, allowed) or not pending:
        greedy(p, mask, p)
        return
    for arm in range(len(p)):
        p[arm] = np.inf if owed[arm] else p[arm]
    greedy(p, mask, p)
    share = max(1 / allowed, 1 / (count + pending))
    for arm in range(len(p)):
        p[arm] = share if owed[arm] else p[arm] * (1 - count * share)


@kernel
def _teach(state: AmongCandidatesState, turn: Turn, arm: int, loss: float) -> float:
    """Return what was expected of the loss."""
    expected = teach_crossed(state.model, turn.x, arm, loss, 1.0)
    state.cusum[0] = with_outcome(state.cusum[0], expected, 1 - min(max(loss, 0.0), 1.0))
    if state.cusum[0] > THRESHOLD:
        state.cusum[0] = 0
        state.model.changes[0] += 1
    state.learned[0] += 1
    return expected


@kernel
def _gather(state: WithNumbersState, x: np.ndarray, arm: int) -> None:
    for place in range(len(state.columns)):
        state.numbers[0, place] = x[arm, state.columns[place]]


@implements(choose, AmongCandidatesState)
def _choose(state: AmongCandidatesState, turn: Turn, p: np.ndarray) -> None:
    _bound(state, turn.x, p)
    _play(state, turn, p)


@implements(learn, AmongCandidatesState)
def _learn(state: AmongCandidatesState, turn: Turn, arm: int, chance: float, loss: float) -> None:
    _teach(state, turn, arm, loss)


@generic
def _score(state: Any, turn: Turn, bounds: np.ndarray) -> Any:
    """Write each candidate's lower bound. True if those are losses, and False for log-odds."""


@implements(_score, AmongCandidatesState)
def _score_by_ids(state: AmongCandidatesState, turn: Turn, bounds: np.ndarray) -> bool:
    _bound(state, turn.x, bounds)
    return False


@implements(_score, WithNumbersState)
def _score_with_numbers(state: WithNumbersState, turn: Turn, bounds: np.ndarray) -> bool:
    _bound(state.base, turn.x, bounds)
    weight = weight_of(state.trust)
    for arm in range(len(bounds) if weight else 0):
        if turn.mask[arm] and not is_owed(bounds[arm]):
            _gather(state, turn.x, arm)
            predict_mean_std(state.blend, state.numbers, state.mean, state.std)
            bounds[arm] = 1 / (1 + math.exp(-bounds[arm])) + weight * state.mean[0]
    return weight > 0


@implements(choose, WithNumbersState)
def _choose_with_numbers(state: WithNumbersState, turn: Turn, p: np.ndarray) -> None:
    _score(state, turn, p)
    _play(state.base, turn, p)


@implements(choose, ChargedCandidatesState)
def _choose_charged(state: ChargedCandidatesState, turn: Turn, p: np.ndarray) -> None:
    are_losses = _score(state.state, turn, p)
    for arm in range(len(p)):
        if not is_owed(p[arm]):
            p[arm] = (p[arm] if are_losses else 1 / (1 + math.exp(-p[arm]))) + state.charges[arm]
    _play(state.base, turn, p)


@implements(learn, WithNumbersState)
def _learn_with_numbers(
    state: WithNumbersState, turn: Turn, arm: int, chance: float, loss: float
) -> None:
    error = loss - _teach(state.base, turn, arm, loss)
    _gather(state, turn.x, arm)
    fit(state.blend, state.numbers, 0, error, 1.0)
    judge(state.trust, error + latest_error(state.blend), error)
    state.blended[0] += 1
