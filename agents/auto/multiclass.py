"""The rounds of an agent that takes exactly one arm to be right, and keeps testing that premise.

An agent that plays only its favourite cannot tell whether other arms would also have hit. So now
and then it probes: it plays one of the others at random. Under the premise, a probe hits with the
favourite's chance of missing, over K − 1, however good or bad the classifiers are.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cb_gym import Spec
from cb_gym.compiled import Keeper, Turn, by_reference, choose, implements, keeps, kernel, learn

from ..common.distributions import count_allowed, greedy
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

_REFUTED, _MISSES, _MISS_RATE, _ROUNDS, _PROBES, _PROBE_HITS, _EVIDENCE, _DEFICIT = range(8)
# In nats: how much better another account must predict the probes, or all the outcomes.
_MOST_EVIDENCE, _MOST_DEFICIT = 5.5, 25.0
# Probes for each miss: in proportion to the likelihood ratio so far, and a floor that fades.
_PROBES_A_MISS, _FLOOR = 0.01, 0.1
_MOST_PROBING = 0.25
_PROBES_BESIDE_ONE = 0.25  # While one arm has all the hits, each other gets √(t/K)/2 plays.
# Classifiers soon predict some nats better than the arms' hit rates. Until they do, it probes more.
_FIRST_LEAD, _LEAST_LEAD, _IDLE_SUSPICION = 100, 3.0, 20.0
_RECENCY = 4
# After so many rounds for each arm, it must hit this often, or this many times as often as chance.
_TRIAL_AN_ARM, _USEFUL_HIT_RATE, _USEFUL_LIFT = 30, 0.3, 4
# Two bonuses, which fade with experience: optimism for any chance of being right, and curiosity
# for being untried among rounds that missed. With two arms, either arm's loss tells all.
_OPTIMISM, _OPTIMISM_POWER = 3.0, 0.4
_CURIOSITY, _SEARCH_ROUNDS_AN_ARM = 0.3, 20
_PROMISE_POWER = 0.3  # On noisy data, an arm that seldom hits is untried everywhere.
_WORTH_OF_A_MISS = 0.3
_FEW_CLASSES, _PATIENCE_AN_ARM = 32, 5


@keeps("tallies", "plays", "hits")
class Audit(NamedTuple):
    tallies: np.ndarray
    plays: np.ndarray
    hits: np.ndarray


def start_audit(n_arms: int) -> Audit:
    tallies = np.zeros(8)
    tallies[_MISS_RATE] = 1 - 1 / n_arms
    return Audit(tallies, np.zeros(n_arms), np.zeros(n_arms))


def is_refuted(audit: Audit) -> bool:
    """Also where hits stay so rare that the premise would be of little use, were it true."""
    rounds, n_arms = audit.tallies[_ROUNDS], len(audit.plays)
    useful = min(_USEFUL_HIT_RATE, _USEFUL_LIFT / n_arms)
    margin = 3 * math.sqrt(useful * (1 - useful) / (1 + rounds))  # Two standard errors.
    rare = rounds >= _TRIAL_AN_ARM * n_arms and 1 - audit.tallies[_MISS_RATE] < useful - margin
    return bool(audit.tallies[_REFUTED] or rare)


@kernel
def probing_rate(audit: Audit) -> float:
    """It follows the miss rate, since an agent that rarely misses has little to find."""
    tallies = audit.tallies
    idle = tallies[_ROUNDS] >= _FIRST_LEAD and tallies[_DEFICIT] > -_LEAST_LEAD
    suspicion = max(math.exp(min(tallies[_EVIDENCE], _MOST_EVIDENCE)), _IDLE_SUSPICION * idle)
    floor = _FLOOR / math.sqrt(25 + tallies[_MISSES])
    rate = tallies[_MISS_RATE] * (_PROBES_A_MISS * suspicion + floor)
    n_arms, have_hit = len(audit.hits), 0
    for arm in range(n_arms):
        have_hit += audit.hits[arm] > 0
    if have_hit == 1:  # It may be a safe arm, such as a low price, and no label at all.
        rate += _PROBES_BESIDE_ONE * (n_arms - 1) / math.sqrt(n_arms * (1 + tallies[_ROUNDS]))
    return min(_MOST_PROBING, rate)


@kernel
def audit_probe(audit: Audit, hit: bool) -> None:
    """A likelihood ratio: the probes' hit rate so far, against the one that the premise gives."""
    tallies = audit.tallies
    expected = min(max(tallies[_MISS_RATE] / (len(audit.plays) - 1), 1e-3), 1 - 1e-3)
    seen = (tallies[_PROBE_HITS] + 2 * expected + 0.2) / (tallies[_PROBES] + 2.4)
    tallies[_EVIDENCE] += math.log(seen / expected if hit else (1 - seen) / (1 - expected))
    tallies[_PROBES] += 1
    tallies[_PROBE_HITS] += hit
    if tallies[_EVIDENCE] > _MOST_EVIDENCE:
        audit.tallies[_REFUTED] = 1


@kernel
def audit_favourite(audit: Audit, hit: bool) -> None:
    tallies = audit.tallies
    tallies[_ROUNDS] += 1
    tallies[_MISSES] += not hit
    step = _RECENCY / (tallies[_ROUNDS] + 2 * _RECENCY)
    tallies[_MISS_RATE] += step * ((not hit) - tallies[_MISS_RATE])


@kernel
def audit_chance(audit: Audit, arm: int, chance: float, hit: bool) -> None:
    """Classifiers that predict outcomes worse than each arm's own hit rate are of no use."""
    rate = (audit.hits[arm] + 0.5) / (audit.plays[arm] + 1)
    chance = min(max(chance, 1e-3), 1 - 1e-3)
    audit.tallies[_DEFICIT] += math.log(rate / chance if hit else (1 - rate) / (1 - chance))
    audit.plays[arm] += 1
    audit.hits[arm] += hit
    if audit.tallies[_DEFICIT] > _MOST_DEFICIT:
        audit.tallies[_REFUTED] = 1


@by_reference
class MulticlassState(NamedTuple):
    committee: Committee
    audit: Audit
    levels: np.ndarray  # The losses of a hit and of a miss. The committee knows them as 0 and 1.
    cusum: np.ndarray  # The evidence that the favourite's hit rate has halved, and in what rounds.
    start: int  # The number of the first round that it learned.
    floor: float  # The share of play that the loop makes uniform.
    recent: Autoregression  # Of the chances of a hit.

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(lambda values: values.update(cusum=values.pop("slump")))
        keeper.fields(self, "committee", "audit", "levels", "cusum")
        if not keeper.loading or "recent" in keeper.values:  # Earlier files lack it.
            keeper.fields(self, "recent")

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
    return MulticlassState(*parts, levels, np.zeros(2), start, floor, recent)


def rounds_since_change(state: MulticlassState) -> int:
    """For how many rounds other arms have been right than it had learned; 0 if they have not."""
    evidence, rounds = state.cusum
    return int(rounds) if evidence > THRESHOLD else 0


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
    others = count_allowed(turn.mask) - 1
    for arm in range(len(p)):
        if p[arm] == 1 and others:  # One favourite: among ties it is already playing at random.
            rate = probing_rate(state.audit)
            for other in range(len(p)):
                p[other] = turn.mask[other] * rate / others
            p[arm], turn.note[-2], turn.note[-1] = 1 - rate, 1 + arm, rate / others
            break


@implements(learn, MulticlassState)
def _learn(
    state: MulticlassState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    loss = (loss - state.levels[0]) / (state.levels[1] - state.levels[0])
    committee, audit, hit = state.committee, state.audit, loss == 0
    if (loss != 0 and loss != 1) or count_allowed(turn.mask) < len(turn.mask):
        audit.tallies[_REFUTED] = 1
    favourite, probe = turn.note[-2] - 1, turn.note[-1]
    if probe and abs(probe + state.floor * (1 / len(turn.mask) - probe) - probability) < 1e-12:
        audit_probe(audit, hit)
    elif favourite in (-1.0, float(action)):  # A log's other arms say nothing of either.
        _watch(state.cusum, audit.tallies[_MISS_RATE], hit)
        audit_favourite(audit, hit)
    state.cusum[1] = (state.cusum[1] + 1) * (state.cusum[0] > 0)
    combine(committee, turn.note)
    audit_chance(audit, action, committee.chances[action], hit)
    teach(committee, turn.t - state.start, turn.x, turn.note, action, loss)
    note_error(state.recent, action, -committee.chances[action])  # Teaching left the gradient.
    for arm in range(len(turn.mask)):
        add_error(state.recent, arm, -committee.chances[arm] * (arm != action))
