"""The rounds of an agent that takes exactly one arm to be right, and keeps testing that premise."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cb_gym import Spec
from cb_gym.compiled import Keeper, Turn, by_reference, choose, implements, kernel, learn

from ..common.distributions import greedy
from .audit import (
    Audit,
    add_probes,
    audit_chance,
    audit_round,
    miss_rate,
    probing_rate,
    start_audit,
)
from .autoregression import Autoregression, add_error, correction, note_error, start_autoregression
from .committee import (
    OPINIONS,
    Committee,
    combine,
    consult,
    next_refit_of,
    refit_committee,
    start_committee,
    teach,
    untried,
)
from .cusum import THRESHOLD, with_outcome

# Two bonuses, which fade with experience: optimism for any chance of being right, and curiosity
# for being untried among rounds that missed. With two arms, either arm's loss tells all.
_OPTIMISM, _OPTIMISM_POWER = 3.0, 0.4
_CURIOSITY, _SEARCH_ROUNDS_AN_ARM = 0.3, 20
_PROMISE_POWER = 0.3  # On noisy data, an arm that seldom hits is untried everywhere.
_WORTH_OF_A_MISS = 0.3
# Among few arms that often miss, probes tell little. So after these rounds the regressions compete.
_CONTESTS, _MOST_CONTESTED_ARMS, _LEAST_CONTESTED_MISSES = (128, 256, 512, 1024), 4, 0.2
_MARGIN = 1.0  # In standard errors.
_FEW_CLASSES, _PATIENCE_AN_ARM = 32, 5


@by_reference
class MulticlassState(NamedTuple):
    committee: Committee
    audit: Audit
    levels: np.ndarray  # The losses of a hit and of a miss. The committee knows them as 0 and 1.
    cusum: np.ndarray  # The evidence that the favourite's hit rate has halved, and in what rounds.
    start: int  # The number of the first round that it learned.
    floor: float  # The share of play that the loop makes uniform.
    recent: Autoregression  # Of the chances of a hit.
    errors: np.ndarray  # The squared error of that chance, in each of its first rounds.

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(lambda values: values.update(cusum=values.pop("slump")))
        keeper.fields(self, "committee", "audit", "levels", "cusum")
        if not keeper.loading or "recent" in keeper.values:  # Earlier files lack it.
            keeper.fields(self, "recent")
        if not keeper.loading or "errors" in keeper.values:
            keeper.fields(self, "errors")

    def next_refit(self, learned: int) -> int:
        return self.start + next_refit_of(self.committee, learned - self.start)

    def refit(self, learned: int) -> None:
        if (n_arms := len(self.audit.plays)) > _FEW_CLASSES:
            # Among many arms a first hit takes about K plays, so misses say little until then.
            tried = self.audit.plays >= _PATIENCE_AN_ARM * n_arms
            self.committee.plays[(self.audit.hits == 0) & ~tried] = 0
        refit_committee(self.committee, learned - self.start)


def start_multiclass(
    spec: Spec, key: int, start: int, levels: ArrayLike, floor: float
) -> MulticlassState:
    parts = start_committee(spec, key), start_audit(spec.n_arms)
    levels, recent = np.array(levels, np.float64), start_autoregression(spec.n_arms)
    return MulticlassState(
        *parts, levels, np.zeros(2), start, floor, recent, np.zeros(_CONTESTS[-1])
    )


def rounds_since_change(state: MulticlassState) -> int:
    """For how many rounds other arms have been right than it had learned; 0 if they have not."""
    evidence, rounds = state.cusum
    return int(rounds) if evidence > THRESHOLD else 0


def is_contested(state: MulticlassState, learned: int) -> bool:
    rounds, is_noisy = learned - state.start, miss_rate(state.audit) > _LEAST_CONTESTED_MISSES
    is_remembered = rounds == state.committee.memory.history.seen[0]
    is_few = len(state.audit.plays) <= _MOST_CONTESTED_ARMS
    return bool(rounds in _CONTESTS and is_noisy and is_few and is_remembered)


def is_outdone(state: MulticlassState, errors: np.ndarray) -> bool:
    """Whether a rival with these errors has predicted the latest three quarters better."""
    rival = (errors / (state.levels[1] - state.levels[0])).clip(-1, 1) ** 2
    gains = (state.errors[: len(rival)] - rival)[len(rival) // 4 :]
    return bool(gains.mean() > _MARGIN * gains.std() / math.sqrt(len(gains)))


@kernel
def _watch(cusum: np.ndarray, miss_rate: float, hit: bool) -> None:
    """Once the test has passed, it only counts the rounds."""
    if cusum[0] <= THRESHOLD:
        cusum[0] = with_outcome(cusum[0], miss_rate, 1.0 * hit)


def note_size(n_arms: int) -> int:
    """The opinions, 1 + the favourite if there was one, and the probability of each probe."""
    return OPINIONS * n_arms + 2


@implements(choose, MulticlassState)
def _choose(state: MulticlassState, turn: Turn, p: np.ndarray) -> None:
    committee = state.committee
    consult(committee, turn.x, turn.note)
    unknown = 0.0  # The share of nearby rounds that missed.
    learned = 0.0
    for arm in range(len(p)):
        unknown += committee.misses[arm]
        learned += state.audit.plays[arm]
    age = max(turn.t - state.start, 0)
    weight = correction(state.recent, age > learned)
    search = unknown / math.sqrt(1 + age / (_SEARCH_ROUNDS_AN_ARM * len(p)))
    for arm in range(len(p)):
        chance, hits = committee.chances[arm], state.audit.hits[arm]
        novelty = 1 / math.sqrt(1 + hits + _WORTH_OF_A_MISS * (committee.plays[arm] - hits))
        optimism = _OPTIMISM * chance**_OPTIMISM_POWER * novelty * (len(p) > 2)
        promise = ((hits + 1) / (committee.plays[arm] + 2)) ** _PROMISE_POWER
        interest = _CURIOSITY * novelty + search * promise
        curiosity = unknown * untried(committee.misses[arm]) * interest
        p[arm] = -(chance + weight * state.recent.errors[arm] + optimism + curiosity)
    greedy(p, turn.mask, p)
    add_probes(probing_rate(state.audit), turn, p)


@implements(learn, MulticlassState)
def _learn(
    state: MulticlassState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    loss = (loss - state.levels[0]) / (state.levels[1] - state.levels[0])
    committee, audit, hit = state.committee, state.audit, loss == 0
    usual = miss_rate(audit)
    if audit_round(audit, turn, action, probability, loss, state.floor):
        _watch(state.cusum, usual, hit)
    state.cusum[1] = (state.cusum[1] + 1) * (state.cusum[0] > 0)
    combine(committee, turn.note)
    if turn.t - state.start < len(state.errors):
        state.errors[turn.t - state.start] = (committee.chances[action] - hit) ** 2
    audit_chance(audit, action, committee.chances[action], hit)
    teach(committee, turn.t - state.start, turn.x, turn.note, action, loss)
    note_error(state.recent, action, -committee.chances[action])  # Teaching left the gradient.
    for arm in range(len(turn.mask)):
        add_error(state.recent, arm, -committee.chances[arm] * (arm != action))
