"""The position-based click model (Craswell et al. 2008): slot s is looked at with chance θ_s.

A slot that is not looked at has the top loss, as a miss does. An agent has one model for all slots,
so it learns each hit, and each miss with the probability that its slot was looked at. That is the
E-step of Wang et al. (2018). It leaves losses as they are, so clicks stay clicks.
"""

import math

import numpy as np

from .keeper import Keeper

_MOST_STRATA = 1024
_FIRST_ESTIMATE = 16  # In slates.
_PRIOR_INFORMATION = 1.0
# Until the standard error of ln θ is `_SETTLED`, θ is taken `_OPTIMISM` errors lower. That favours
# the arms in low slots, so they move up, and only such moves tell a slot's effect from an arm's.
_SETTLED, _OPTIMISM = 0.2, 1.5
_SIGNIFICANT = 2.5  # After that, a smaller effect than so many errors is taken for none.
_SHORTEST_MEMORY = 0.02
_LEAST_RATE = 1e-3


class PositionBias:
    """Estimates θ by comparing each arm's hits across slots.

    An agent puts an arm on top where the context suits it. So a play's exposure is the arm's
    predicted rate in that context, over its usual predicted rate.

    Attributes:
        seen: θ, relative to the top slot.
    """

    def __init__(self, size: int, n_strata: int | None) -> None:
        strata = min(n_strata or _MOST_STRATA, _MOST_STRATA)
        self.seen = np.ones(size)
        self._hits, self._exposures = np.zeros((2, strata, size))
        self._usual, self._offers, self._owed = np.zeros((3, strata))
        # The top loss, the count of hits and the sum of their gains, slates, and the next estimate.
        self._totals = np.array([-math.inf, 0, 0, 0, _FIRST_ESTIMATE])

    def examined(
        self,
        identities: np.ndarray,
        predicted: np.ndarray,
        allowed: np.ndarray,
        arms: np.ndarray,
        losses: np.ndarray,
        estimate: bool = True,
    ) -> list[bool]:
        """Which of a slate's slots to learn from.

        Args:
            identities, predicted, allowed: for each arm of the round: a number that it keeps from
                round to round, its expected loss, and whether it was on offer.
            arms, losses: for each slot. A loss is NaN where the slot is known not to be seen.
            estimate: whether this slate also counts toward θ.
        """
        strata, known = identities % len(self._usual), ~np.isnan(losses)
        if estimate and losses[known].max(initial=-math.inf) > self._totals[0]:
            self._totals[:3] = losses[known].max(), 0, 0  # What counted as a miss was none.
            self._hits[:] = self._exposures[:] = 0
        top, hits, gains = self._totals[:3].tolist()
        rates = np.full(len(predicted), 0.5)
        if hits:
            rates = np.clip((top - predicted) * hits / gains, _LEAST_RATE, 1 - _LEAST_RATE)
        if estimate:
            self._count(strata, rates, allowed, arms[known], np.flatnonzero(known), losses[known])
        learned = known.tolist()
        for slot in np.flatnonzero((losses >= top) & (self.seen < 1)).tolist():
            seen, rate, stratum = self.seen[slot], rates[arms[slot]], strata[arms[slot]]
            # Whole misses in the right proportion, with no draw for copies to disagree on.
            self._owed[stratum] += seen * (1 - rate) / (1 - seen * rate)
            learned[slot] = bool(self._owed[stratum] >= 0.5)
            self._owed[stratum] -= learned[slot]
        return learned

    def keep(self, keeper: Keeper) -> None:
        for name in ("seen", "_hits", "_exposures", "_usual", "_offers", "_owed", "_totals"):
            keeper.array(name.lstrip("_"), getattr(self, name))
        keeper.check(((self.seen > 0) & (self.seen <= 1)).all(), "seen holds no chances")

    def _count(
        self,
        strata: np.ndarray,
        rates: np.ndarray,
        allowed: np.ndarray,
        arms: np.ndarray,
        slots: np.ndarray,
        losses: np.ndarray,
    ) -> None:
        offered, totals = strata[allowed], self._totals
        self._offers[offered] += 1
        steps = np.maximum(1 / self._offers[offered], _SHORTEST_MEMORY)
        self._usual[offered] += steps * (rates[allowed] - self._usual[offered])
        played, gains = strata[arms], totals[0] - losses
        self._exposures[played, slots] += rates[arms] / self._usual[played]
        self._hits[played, slots] += gains > 0
        totals[1:4] += np.count_nonzero(gains), gains.sum(), 1
        if totals[3] >= totals[4]:
            totals[4] = totals[3] + min(4 + totals[3] // 16, 256)
            self._estimate()

    def _estimate(self) -> None:
        """Each slot against those above it, by Mantel and Haenszel's ratio of rates."""
        for slot in range(1, len(self.seen)):
            above = self.seen[slot] = self.seen[slot - 1]
            own, others = self._hits[:, slot], self._hits[:, :slot].sum(axis=1)
            exposure = above * self._exposures[:, slot]
            share = exposure / (exposure + self._exposures[:, :slot] @ self.seen[:slot] + 1e-12)
            gained, lost = own @ (1 - share), others @ share
            information = (own + others) @ (share * (1 - share))
            error = 1 / math.sqrt(information + _PRIOR_INFORMATION)
            ratio = (gained + _PRIOR_INFORMATION) / (lost + _PRIOR_INFORMATION)
            if error > _SETTLED or math.log(ratio) < -_SIGNIFICANT * error:
                self.seen[slot] *= min(ratio * math.exp(-_OPTIMISM * error), 1)
