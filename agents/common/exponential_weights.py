"""What the EXP4 family shares: weights over a listed class, proportional to exp(−η·charges).

A round's advice is `(|F|,)` arms, or `(|F|, K)` where experts advise distributions.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import CompiledAgent, Keeper, generic, implements, keeps, kernel, number
from cb_gym.policies import Policies, PolicyClass, check_listable, checked_advice, resolve_policies

from .distributions import count_allowed

# Weights are rebuilt from the charges before their sum can underflow. One that is negligible
# even beside that sum is held at 0 until then, as subnormal numbers are slow.
LEAST_TOTAL = 1e-30
NEGLIGIBLE = 1e-150


@keeps("charges", "weights")
class WeightsState(NamedTuple):
    charges: np.ndarray  # Each policy's total estimated loss.
    weights: np.ndarray
    eta: float  # With no horizon, η·√t.
    anytime: bool
    banks: np.ndarray  # (4, K) scratch.
    costs: np.ndarray  # (K,) scratch: what `charge_costs` charges for advising each arm.


class WeightsAgent(CompiledAgent):
    """An agent whose kernels read a listed class's advice."""

    needs_bound = True
    policy_class: PolicyClass

    def policy_weights(self) -> np.ndarray:
        """The weight of each policy of `policy_class`; they sum to 1.

        Maps from cells to arms are too many to list, so there each partition has one weight.
        """
        with self._lock:
            state = self._weights_state
            weights = getattr(state, "shares", state.weights)
            return weights / weights.sum()

    def parameters(self) -> dict[str, float]:
        """The values in use in the next round, whether they were given or tuned."""
        per_loss = self._scale.width if self._has_rate_per_loss else 1
        return {"eta": self._eta() / per_loss}

    def _eta(self) -> float:
        state = self._weights_state
        return state.eta / math.sqrt(self.rounds_learned + 1) if state.anytime else state.eta

    @property
    def _weights_state(self) -> Any:
        _ = self.spec
        return self.kernel_state.policies

    def _bound(self, rounds: np.ndarray, arms: int, log_size: float) -> np.ndarray | None:
        """The lecture's η·arms·t/2 + ln|F|/η, in the problem's own units, for a fixed η."""
        state = self._weights_state
        if state.anytime or not state.eta or self.floor:
            return None
        return self._scale.width * (state.eta * arms * rounds / 2 + log_size / state.eta)

    def keep(self, keeper: Keeper) -> None:
        if keeper.loading and self._has_rate_per_loss:
            self._scale.keep_in(keeper)  # The state's η depends on it.
        keeper.migrate(self._to_rate_per_loss)
        if keeper.loading and self._has_rate_per_loss:
            self.kernel_state = self.start_state()
        super().keep(keeper)

    def _to_rate_per_loss(self, values: dict[str, Any]) -> None:
        """In version 1, a given η applied to the scaled losses."""
        if self._has_rate_per_loss:
            self.eta: Any = self.eta / self._scale.width

    @property
    def _has_rate_per_loss(self) -> bool:
        """Whether the user gave η, which then applies to the losses in their own units."""
        return getattr(self, "eta", None) is not None and not self.trust_range

    def _settle_range(self) -> None:
        super()._settle_range()
        if self._has_rate_per_loss and not self._scale.fixed:
            self._scale.outliers = None
            self._scale.widen(0.0)  # The lecture's range, until a loss lies outside it.
            self._scale.widen(1.0)

    def _list(self, policies: Policies | None) -> PolicyClass:
        self.policy_class = resolve_policies(policies, self.spec)
        check_listable(self.policy_class)
        return self.policy_class

    def _weights(self, eta: float | None, eta_squared_times_rounds: float) -> WeightsState:
        """Equal weights, with the given η or else the tuned one."""
        eta, anytime = self._rate(eta, eta_squared_times_rounds)
        return WeightsState(
            charges=np.zeros(self.policy_class.size),
            weights=np.ones(self.policy_class.size),
            eta=eta,
            anytime=anytime,
            banks=np.zeros((4, self.spec.n_arms)),
            costs=np.zeros(self.spec.n_arms),
        )

    def _rate(self, eta: float | None, eta_squared_times_rounds: float) -> tuple[float, bool]:
        """A state's `eta` and `anytime`."""
        if eta is None:
            return math.sqrt(eta_squared_times_rounds / (self.horizon or 1)), self.horizon is None
        return eta * (self._scale.width if self._has_rate_per_loss else 1), False

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        return checked_advice(self.policy_class, contexts, self.spec.n_arms, distributions=True)


def checked_rate(name: str, rate: float | None) -> float | None:
    return None if rate is None else number(name, rate, least=0)


@kernel(inline=True)
def rate(state: Any, t: int) -> float:
    """η in round `t`, counted from 0."""
    return state.eta / math.sqrt(t + 1) if state.anytime else state.eta


@generic
def weigh_advice(state: Any, advice: np.ndarray, p: np.ndarray) -> None:
    """Write the weight behind each arm into `p`, not normalised."""


@generic
def charge(
    state: Any, advice: np.ndarray, mask: np.ndarray, action: int, estimate: float, t: int
) -> None:
    """End round `t`: `action` costs `estimate`, a masked arm the top loss, and the others 0."""


@generic
def charge_costs(state: Any, advice: np.ndarray, t: int) -> None:
    """End round `t`: charge each policy the `costs` of its advice, none below 0."""


@implements(weigh_advice, WeightsState)
def _weigh_listed(state: WeightsState, advice: np.ndarray, p: np.ndarray) -> None:
    weights, banks = state.weights, state.banks
    if advice.ndim == 2:
        p[:] = 0
        for f in range(len(advice)):
            for arm in range(len(p)):
                p[arm] += weights[f] * advice[f, arm]
    else:
        # With one sum an arm, each addition would wait for the last one to that arm.
        a, b, c, d = banks[0], banks[1], banks[2], banks[3]
        for arm in range(len(p)):
            a[arm] = b[arm] = c[arm] = d[arm] = 0
        quads = len(advice) // 4
        for quad in range(quads):
            first = np.uint64(4 * quad)
            second, third, fourth = first + np.uint64(1), first + np.uint64(2), first + np.uint64(3)
            a[np.uint16(advice[first])] += weights[first]
            b[np.uint16(advice[second])] += weights[second]
            c[np.uint16(advice[third])] += weights[third]
            d[np.uint16(advice[fourth])] += weights[fourth]
        for f in range(4 * quads, len(advice)):
            a[np.uint16(advice[f])] += weights[f]
        for arm in range(len(p)):
            p[arm] = (a[arm] + b[arm]) + (c[arm] + d[arm])


@implements(charge, WeightsState)
def _charge_listed(
    state: WeightsState, advice: np.ndarray, mask: np.ndarray, action: int, estimate: float, t: int
) -> None:
    estimate = min(estimate, 1 / NEGLIGIBLE)
    if advice.ndim == 1:  # noqa: SIM102 (Numba prunes only a bare test of ndim.)
        if not state.anytime and count_allowed(mask) == len(mask):
            if estimate > 0:
                _charge_one_arm(state, advice, action, estimate)
            return
    for arm in range(len(mask)):
        state.costs[arm] = not mask[arm]
    state.costs[action] = estimate
    charge_costs(state, advice, t)


@kernel(inline=True)
def _charge_one_arm(state: WeightsState, advice: np.ndarray, action: int, estimate: float) -> None:
    factor = math.exp(-state.eta * estimate)
    total = 0.0
    for f in range(len(advice)):
        charged = advice[f] == np.int16(action)
        state.charges[f] += estimate if charged else 0.0
        weight = state.weights[f] * (factor if charged else 1.0)
        state.weights[f] = weight if weight > NEGLIGIBLE else 0.0
        total += weight
    if total < LEAST_TOTAL:
        reweigh(state, state.eta)


@kernel(inline=True)
def charge_group(state: WeightsState, group: np.ndarray, estimate: float, t: int) -> None:
    """End round `t`, at a fixed η: charge `estimate` to the numbered policies."""
    estimate = min(estimate, 1 / NEGLIGIBLE)
    factor, left = math.exp(-state.eta * estimate), 0.0
    for index in range(len(group)):
        f = group[index]
        state.charges[f] += estimate
        weight = state.weights[f] * factor
        state.weights[f] = weight if weight > NEGLIGIBLE else 0.0
        left += weight
    if left < LEAST_TOTAL:
        keep_in_range(state, t)


@implements(charge_costs, WeightsState)
def _charge_costs_listed(state: WeightsState, advice: np.ndarray, t: int) -> None:
    costs, total = state.costs, 0.0
    if advice.ndim == 2:
        for f in range(len(advice)):
            for arm in range(len(costs)):
                state.charges[f] += advice[f, arm] * costs[arm]
    else:
        factors = state.banks[0]
        for arm in range(len(costs)):
            factors[arm] = math.exp(-state.eta * costs[arm])
        for f in range(len(advice)):
            advised = np.uint16(advice[f])
            state.charges[f] += costs[advised]
            weight = state.weights[f] * factors[advised]
            state.weights[f] = weight if weight > NEGLIGIBLE else 0.0
            total += weight
    if advice.ndim == 2 or state.anytime or total < LEAST_TOTAL:
        reweigh(state, rate(state, t + 1))


@kernel(inline=True)
def charge_policy(state: WeightsState, policy: int, estimate: float) -> None:
    """Call `keep_in_range` before the weights are next used."""
    state.charges[policy] += min(estimate, 1 / NEGLIGIBLE)
    weight = state.weights[policy] * math.exp(-state.eta * estimate)
    state.weights[policy] = weight if weight > NEGLIGIBLE else 0.0


@kernel(inline=True)
def keep_in_range(state: WeightsState, t: int) -> None:
    total = 0.0
    for f in range(len(state.weights)):
        total += state.weights[f]
    if state.anytime or total < LEAST_TOTAL:
        reweigh(state, rate(state, t + 1))


@kernel(exact=True)
def reweigh(state: WeightsState, eta: float) -> None:
    least = np.inf
    for f in range(len(state.charges)):
        least = min(least, state.charges[f])
    for f in range(len(state.charges)):
        state.weights[f] = math.exp(-eta * (state.charges[f] - least))
