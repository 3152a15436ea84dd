"""A sequential test of the premise that exactly one arm is right in each round.

An agent that plays only its favourite cannot tell whether other arms would also have hit. So now
and then it probes: it plays one of the others at random. Under the premise, a probe hits with the
favourite's chance of missing, over K − 1, however good or bad the classifiers are.
"""

import math
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import Turn, keeps, kernel

from ..common.distributions import count_allowed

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
def _audit_probe(audit: Audit, hit: bool, allowed: int) -> None:
    """A likelihood ratio: the probes' hit rate so far, against the one that the premise gives.

    A mask may forbid the right arm, so under one only too many hits count against it.
    """
    tallies = audit.tallies
    expected = min(max(tallies[_MISS_RATE] / (allowed - 1), 1e-3), 1 - 1e-3)
    seen = (tallies[_PROBE_HITS] + 2 * expected + 0.2) / (tallies[_PROBES] + 2.4)
    seen = max(seen, expected) if allowed < len(audit.plays) else seen
    tallies[_EVIDENCE] += math.log(seen / expected if hit else (1 - seen) / (1 - expected))
    tallies[_PROBES] += 1
    tallies[_PROBE_HITS] += hit
    if tallies[_EVIDENCE] > _MOST_EVIDENCE:
        audit.tallies[_REFUTED] = 1


@kernel
def _audit_favourite(audit: Audit, hit: bool) -> None:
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


@kernel
def add_probes(rate: float, turn: Turn, p: np.ndarray) -> None:
    """Give this share of a greedy `p` to the other arms, and say so at the end of the note."""
    others = count_allowed(turn.mask) - 1
    for arm in range(len(p)):
        if p[arm] == 1 and others:  # One favourite: among ties it is already playing at random.
            for other in range(len(p)):
                p[other] = turn.mask[other] * rate / others
            p[arm], turn.note[-2], turn.note[-1] = 1 - rate, 1 + arm, rate / others
            break


@kernel
def audit_round(
    audit: Audit, turn: Turn, arm: int, probability: float, loss: float, floor: float
) -> bool:
    """Weigh a loss, of which 0 is a hit and 1 a miss. True if the arm was the favourite."""
    if loss != 0 and loss != 1:
        audit.tallies[_REFUTED] = 1
    allowed, favourite, probe = count_allowed(turn.mask), turn.note[-2] - 1, turn.note[-1]
    if probe and allowed > 1 and abs(probe + floor * (1 / allowed - probe) - probability) < 1e-12:
        _audit_probe(audit, loss == 0, allowed)
    elif favourite in (-1.0, float(arm)):  # A log's other arms say nothing of either.
        _audit_favourite(audit, loss == 0)
        return True
    return False


@kernel(inline=True)
def miss_rate(audit: Audit) -> float:
    """The favourite's, lately."""
    return audit.tallies[_MISS_RATE]
