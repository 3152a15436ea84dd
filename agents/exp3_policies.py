"""EXP3 with each policy as an arm: the baseline that EXP4 improves on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import (
    Purpose,
    Turn,
    choose,
    implements,
    keeps,
    kernel,
    key,
    learn,
    subkey,
    uniform,
)
from cb_gym.policies import Policies, checked_policies

from .common.distributions import count_allowed, normalise
from .common.exponential_weights import (
    WeightsAgent,
    WeightsState,
    charge_policy,
    checked_rate,
    keep_in_range,
    weigh_advice,
)


@keeps("policies", "updates")
class Exp3PoliciesState(NamedTuple):
    policies: WeightsState
    key: int
    updates: np.ndarray  # One number. Logged decisions share a round, and must not share a draw.


@dataclass(eq=False)
class EXP3Policies(WeightsAgent):
    """Draws one policy, plays its arm, and charges that policy alone: loss/its own probability.

    It ignores that other policies advised the same arm, and so pays for the size of the class.

    Source: Cornell's CS 6783, lecture 20, section 1, which rejects it. Expected regret is at most
    √(2|F|T ln|F|). A round costs O(|F|). The arm is drawn first and then the policy behind it,
    which is the same law and gives the arm's exact probability. Masks are handled as in `EXP4`.

    Args:
        policies: a class that can be listed, or a list of experts as for `EXP4`. By default the
            published class, else stumps. Its weights do not factor over cells.
        eta: by default √(2 ln|F|/(|F|T)); with no horizon, the round's number stands in for T.
            One that you give multiplies the losses in their own units.

    >>> import gymnasium as gym
    >>> agent = EXP3Policies(policies=[lambda x: 0, lambda x: 0, lambda x: 0, lambda x: 1])
    >>> agent.reset(gym.make("cb_gym/MultiArmed-v0", n_arms=2), seed=0)
    >>> agent.probabilities([1]).tolist()
    [0.75, 0.25]
    """

    name = "exp3-policies"

    policies: Policies | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        self.eta = checked_rate("eta", self.eta)

    def start_state(self) -> Exp3PoliciesState:
        policies = self._list(self.policies)
        weights = self._weights(self.eta, 2 * policies.log_size / policies.size)
        return Exp3PoliciesState(weights, key(self.run_seed, Purpose.AGENT), np.zeros(1, np.int64))

    def regret_bound(self, rounds: np.ndarray) -> np.ndarray | None:
        """On its mean regret against its class after each of `rounds`; None without a fixed η."""
        return self._bound(rounds, self.policy_class.size, self.policy_class.log_size)

    def note_size(self) -> int:
        return 2 * self.spec.n_arms


@implements(choose, Exp3PoliciesState)
def _choose(state: Exp3PoliciesState, turn: Turn, p: np.ndarray) -> None:
    weigh_advice(state.policies, turn.x, p)
    u = uniform(subkey(state.key, turn.t), state.updates[0])
    _draw_behind_each_arm(state.policies, turn.x, p, u, turn.note[: len(p)], turn.note[len(p) :])
    normalise(turn.mask, p)


@implements(learn, Exp3PoliciesState)
def _learn(
    state: Exp3PoliciesState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    state.updates[0] += 1
    policy, share = int(turn.note[action]), turn.note[len(turn.mask) + action]
    if share > 0 and loss > 0 and 0 <= policy < len(turn.x):  # A note may come from a file.
        charge_policy(state.policies, policy, loss / (probability * share))
    if count_allowed(turn.mask) < len(turn.mask):
        for f in range(len(turn.x)):
            masked = _on_masked_arms(turn.x, f, turn.mask)
            if masked > 0:
                charge_policy(state.policies, f, masked)
    keep_in_range(state.policies, turn.t)


@kernel(inline=True)
def _draw_behind_each_arm(
    state: WeightsState,
    advice: np.ndarray,
    behind: np.ndarray,
    u: float,
    drawn: np.ndarray,
    shares: np.ndarray,
) -> None:
    """For each arm, the policy that was drawn if that arm is played, and its share of the arm."""
    left = state.costs
    for arm in range(len(behind)):
        left[arm] = u * behind[arm]
    for f in range(len(advice)):
        weight = state.weights[f]
        if advice.ndim == 1:
            arm = advice[f]
            drawn[arm] = f if (left[arm] >= 0) & (weight > 0) else drawn[arm]
            left[arm] -= weight
        else:
            for arm in range(len(behind)):
                part = weight * advice[f, arm]
                drawn[arm] = f if (left[arm] >= 0) & (part > 0) else drawn[arm]
                left[arm] -= part
    for arm in range(len(behind)):
        shares[arm] = state.weights[int(drawn[arm])] / behind[arm] if behind[arm] > 0 else 0.0


@kernel(inline=True)
def _on_masked_arms(advice: np.ndarray, policy: int, mask: np.ndarray) -> float:
    masked = 0.0
    if advice.ndim == 1:
        masked += 1 - mask[advice[policy]]
    else:
        for arm in range(len(mask)):
            masked += advice[policy, arm] * (1 - mask[arm])
    return masked
