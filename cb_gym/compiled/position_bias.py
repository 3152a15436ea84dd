"""The position-based click model (Craswell et al. 2008): slot s is looked at with chance θ_s.

A slot that is not looked at has the top loss, as a miss does. An agent has one model for all slots,
so it learns each hit, and each miss with the probability that its slot was looked at. That is the
E-step of Wang et al. (2018). It leaves losses as they are, so clicks stay clicks.
"""

import math
from typing import NamedTuple

import numpy as np

from .keeper import Keeper
from .native.jit import kernel

_MOST_STRATA = 1024
_FIRST_ESTIMATE = 16  # In slates.
_PRIOR_INFORMATION = 1.0
# Until the standard error of ln θ is `_SETTLED`, θ is taken `_OPTIMISM` errors lower. That favours
# the arms in low slots, so they move up, and only such moves tell a slot's effect from an arm's.
_SETTLED, _OPTIMISM = 0.2, 1.5
_SIGNIFICANT = 2.5  # After that, a smaller effect than so many errors is taken for none.
_SHORTEST_MEMORY = 0.02
_LEAST_RATE = 1e-3
_TOP, _HITS, _GAINS, _SLATES, _NEXT_ESTIMATE = range(5)


class PositionBias(NamedTuple):
    """Estimates θ by comparing each arm's hits across slots.

    An agent puts an arm on top where the context suits it. So a play's exposure is the arm's
    predicted rate in that context, over its usual predicted rate.
    """

    seen: np.ndarray  # θ, relative to the top slot.
    hits: np.ndarray  # (strata, slots), as is the next.
    exposures: np.ndarray
    usual: np.ndarray  # For each stratum of arms, as are the next two.
    offers: np.ndarray
    owed: np.ndarray
    totals: np.ndarray

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, *self._fields)
        keeper.check(((self.seen > 0) & (self.seen <= 1)).all(), "seen holds no chances")


def start_bias(size: int, n_strata: int | None) -> PositionBias:
    strata = min(n_strata or _MOST_STRATA, _MOST_STRATA)
    tallies = *np.zeros((2, strata, size)), *np.zeros((3, strata))
    totals = np.array([-math.inf, 0, 0, 0, _FIRST_ESTIMATE])
    return PositionBias._make((np.ones(size), *tallies, totals))


@kernel(exact=True)
def examine(
    bias: PositionBias,
    identities: np.ndarray,
    rates: np.ndarray,
    allowed: np.ndarray,
    arms: np.ndarray,
    losses: np.ndarray,
    heeded: np.ndarray,
    estimate: bool,
) -> None:
    """Write which of a slate's slots to learn from into `heeded`.

    Args:
        identities, rates, allowed: for each arm of the round: a number that it keeps from round to
            round, its expected loss (which becomes its rate of hits), and whether it was on offer.
        arms, losses: for each slot. A loss is NaN where the slot is known not to be seen.
        estimate: whether this slate also counts toward θ.
    """
    totals, strata = bias.totals, len(bias.usual)
    for slot in range(len(arms)):
        heeded[slot] = not math.isnan(losses[slot])
        if estimate and losses[slot] > totals[_TOP]:  # What counted as a miss was none.
            totals[_TOP], totals[_HITS], totals[_GAINS] = losses[slot], 0, 0
            for stratum in range(strata):
                for each in range(len(arms)):
                    bias.hits[stratum, each] = bias.exposures[stratum, each] = 0
    for arm in range(len(rates)):
        rate = (
            (totals[_TOP] - rates[arm]) * totals[_HITS] / totals[_GAINS] if totals[_HITS] else 0.5
        )
        rates[arm] = min(max(rate, _LEAST_RATE), 1 - _LEAST_RATE)
        if estimate and allowed[arm]:
            stratum = _stratum(identities[arm], strata)
            bias.offers[stratum] += 1
            step = max(1 / bias.offers[stratum], _SHORTEST_MEMORY)
            bias.usual[stratum] += step * (rates[arm] - bias.usual[stratum])
    for slot in range(len(arms) * estimate):
        if heeded[slot]:
            stratum, gain = _stratum(identities[arms[slot]], strata), totals[_TOP] - losses[slot]
            bias.exposures[stratum, slot] += rates[arms[slot]] / bias.usual[stratum]
            bias.hits[stratum, slot] += gain > 0
            totals[_HITS], totals[_GAINS] = totals[_HITS] + (gain > 0), totals[_GAINS] + gain
    totals[_SLATES] += estimate
    if totals[_SLATES] >= totals[_NEXT_ESTIMATE]:
        totals[_NEXT_ESTIMATE] = totals[_SLATES] + min(4 + totals[_SLATES] // 16, 256)
        _estimate(bias)
    for slot in range(len(arms)):
        seen, rate = bias.seen[slot], rates[arms[slot]]
        if losses[slot] >= totals[_TOP] and seen < 1:
            # Whole misses in the right proportion, with no draw for copies to disagree on.
            stratum = _stratum(identities[arms[slot]], strata)
            bias.owed[stratum] += seen * (1 - rate) / (1 - seen * rate)
            heeded[slot] = bias.owed[stratum] >= 0.5
            bias.owed[stratum] -= heeded[slot]


@kernel(inline=True)
def _stratum(identity: int, strata: int) -> int:
    return identity if 0 <= identity < strata else identity % strata  # Division is slow.


@kernel(exact=True)
def _estimate(bias: PositionBias) -> None:
    """Each slot against those above it, by Mantel and Haenszel's ratio of rates."""
    seen = bias.seen
    for slot in range(1, len(seen)):
        seen[slot], gained, lost, information = seen[slot - 1], 0.0, 0.0, 0.0
        for stratum in range(len(bias.usual)):
            own, others, elsewhere = bias.hits[stratum, slot], 0.0, 1e-12
            for above in range(slot):
                others += bias.hits[stratum, above]
                elsewhere += bias.exposures[stratum, above] * seen[above]
            exposure = seen[slot] * bias.exposures[stratum, slot]
            share = exposure / (exposure + elsewhere)
            gained, lost = gained + own * (1 - share), lost + others * share
            information += (own + others) * share * (1 - share)
        error = 1 / math.sqrt(information + _PRIOR_INFORMATION)
        ratio = (gained + _PRIOR_INFORMATION) / (lost + _PRIOR_INFORMATION)
        if error > _SETTLED or math.log(ratio) < -_SIGNIFICANT * error:
            seen[slot] *= min(ratio * math.exp(-_OPTIMISM * error), 1)
