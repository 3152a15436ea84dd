"""Exponential weights over every map from cells to arms, exactly, without listing the maps.

A map's charge is a sum over its cells, so its weight is a product. Within one partition, the
weight behind an arm is therefore that of an EXP3 in the context's cell, and the partition's whole
weight is the product of its cells' totals. A round's advice is its cell in each partition.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cb_gym import InputError
from cb_gym.compiled import implements, keeps, kernel
from cb_gym.policies import (
    MAX_LISTED_POLICIES,
    Cells,
    Partitions,
    PerContext,
    Policies,
    PolicyClass,
    Union,
    check_listable,
    resolve_policies,
)

from .exponential_weights import (
    LEAST_TOTAL,
    NEGLIGIBLE,
    WeightsAgent,
    charge,
    charge_costs,
    rate,
    weigh_advice,
)

_MOST_WEIGHTS = 10**8


@keeps("charges", "weights", "totals", "shares")
class CellWeightsState(NamedTuple):
    charges: np.ndarray  # (cells, K): the total estimated loss of each arm in each cell.
    weights: np.ndarray
    totals: np.ndarray  # Each cell's sum of weights.
    shares: np.ndarray  # Each partition's weight: that of all its maps together.
    priors: np.ndarray  # Each partition's share at the start.
    starts: np.ndarray  # Where each partition's cells begin, and where the last one's end.
    eta: float
    anytime: bool
    costs: np.ndarray
    factors: np.ndarray  # (K,) scratch.


class FactoringAgent(WeightsAgent):
    """An agent whose update is a sum over the cells, so that it need not list their maps."""

    _factored: Sequence[Partitions]  # Empty where the class is listed.

    def _take(self, policies: Policies | None) -> float:
        """Settle on a class, and return ln|F|; where the prior is not uniform, −ln of its least."""
        spec = self.spec
        is_open = policies is None and spec.policies is None
        if is_open and spec.clusters is not None and spec.clusters.centres is not None:
            policies = "cells+stumps"
        self.policy_class = resolve_policies(policies, spec)
        self._factored = _factors(self.policy_class)
        if not self._factored:
            check_listable(self.policy_class)
            return self.policy_class.log_size
        counts, priors = _partitions(self._factored)
        return float((counts * math.log(spec.n_arms) - np.log(priors)).max())

    def _weights(self, eta: float | None, eta_squared_times_rounds: float) -> Any:
        if not self._factored:
            return super()._weights(eta, eta_squared_times_rounds)
        (counts, priors), n_arms = _partitions(self._factored), self.spec.n_arms
        if (cells := int(counts.sum())) * n_arms > _MOST_WEIGHTS:
            raise InputError(
                f"{cells:,} cells with {n_arms:,} arms each need too many weights (the limit is "
                f'{_MOST_WEIGHTS:,} in all). Use a smaller class, such as policies="cells".'
            )
        eta, anytime = self._rate(eta, eta_squared_times_rounds)
        return CellWeightsState(
            charges=np.zeros((cells, n_arms)),
            weights=np.ones((cells, n_arms)),
            totals=np.full(cells, float(n_arms)),
            shares=priors.copy(),
            priors=priors,
            starts=np.append(0, counts.cumsum()),
            eta=eta,
            anytime=anytime,
            costs=np.zeros(n_arms),
            factors=np.zeros(n_arms),
        )

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        if not self._factored:
            return super().kernel_inputs(contexts)
        return np.concatenate([each.cells(contexts) for each in self._factored], axis=1)


def _factors(policies: PolicyClass) -> Sequence[Partitions]:
    if isinstance(policies, Union):
        return policies.classes
    if isinstance(policies, PerContext):  # Saved agents hold a small one's listed weights.
        return [policies] if policies.size > MAX_LISTED_POLICIES else []
    return [policies] if isinstance(policies, Cells) else []


def _partitions(classes: Sequence[Partitions]) -> tuple[np.ndarray, np.ndarray]:
    """Each one's number of cells, and its prior: classes are equal, and so are their partitions.

    Were all maps equal instead, the finest partition would hold nearly all the weight.
    """
    counts = np.concatenate([each.cell_counts for each in classes])
    sizes = [each.n_partitions for each in classes]
    return counts, np.repeat(1 / np.array(sizes), sizes) / len(classes)


@implements(weigh_advice, CellWeightsState)
def _weigh_cells(state: CellWeightsState, cells: np.ndarray, p: np.ndarray) -> None:
    p[:] = 0
    for partition in range(len(cells)):
        cell = np.uint64(state.starts[partition] + cells[partition])
        share = state.shares[partition] / state.totals[cell]
        for arm in range(len(p)):
            p[arm] += share * state.weights[cell, arm]


@implements(charge, CellWeightsState)
def _charge(
    state: CellWeightsState,
    cells: np.ndarray,
    mask: np.ndarray,
    action: int,
    estimate: float,
    t: int,
) -> None:
    for arm in range(len(mask)):
        state.costs[arm] = not mask[arm]
    state.costs[action] = min(estimate, 1 / NEGLIGIBLE)
    charge_costs(state, cells, t)


@implements(charge_costs, CellWeightsState)
def _charge_cells(state: CellWeightsState, cells: np.ndarray, t: int) -> None:
    costs, factors = state.costs, state.factors
    is_free = not state.anytime
    for arm in range(len(costs)):
        is_free &= costs[arm] == 0
        factors[arm] = math.exp(-state.eta * costs[arm]) if costs[arm] else 1.0
    if is_free:
        return
    all_shares, least_total = 0.0, 1.0
    for partition in range(len(cells)):
        cell, total = np.uint64(state.starts[partition] + cells[partition]), 0.0
        for arm in range(len(costs)):
            state.charges[cell, arm] += costs[arm]
            weight = state.weights[cell, arm] * factors[arm]
            state.weights[cell, arm] = weight if weight > NEGLIGIBLE else 0.0
            total += weight
        share = state.shares[partition] * (total / state.totals[cell])
        state.shares[partition] = share if share > NEGLIGIBLE else 0.0
        state.totals[cell] = total
        all_shares, least_total = all_shares + share, min(least_total, total)
    if state.anytime or min(all_shares, least_total) < LEAST_TOTAL:
        _reweigh(state, rate(state, t + 1))


@kernel(exact=True)
def _reweigh(state: CellWeightsState, eta: float) -> None:
    """Rebuild all weights from the charges, relative to the best map of all."""
    charges, shares, starts, n_arms = state.charges, state.shares, state.starts, len(state.costs)
    for partition in range(len(shares)):
        shares[partition] = 0  # For now, the charge of its best map.
        for cell in range(starts[partition], starts[partition + 1]):
            shares[partition] += _least(charges[cell])
    best, greatest = _least(shares), -np.inf
    for partition in range(len(shares)):
        log_share = math.log(state.priors[partition]) - eta * (shares[partition] - best)
        for cell in range(starts[partition], starts[partition + 1]):
            least, total = _least(charges[cell]), 0.0
            for arm in range(n_arms):
                state.weights[cell, arm] = math.exp(-eta * (charges[cell, arm] - least))
                total += state.weights[cell, arm]
            state.totals[cell] = total
            log_share += math.log(total / n_arms)
        shares[partition], greatest = log_share, max(greatest, log_share)
    for partition in range(len(shares)):
        shares[partition] = math.exp(shares[partition] - greatest)


@kernel(exact=True, inline=True)
def _least(values: np.ndarray) -> float:
    least = np.inf
    for index in range(len(values)):
        least = min(least, values[index])
    return least
