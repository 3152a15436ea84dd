"""EXP4: exponential weights over policies, fed with importance-weighted losses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym.compiled import Turn, choose, implements, keeps, learn
from cb_gym.policies import Policies, checked_policies, context_numbers

from .common.cell_weights import CellWeightsState, FactoringAgent
from .common.distributions import normalise
from .common.exp4_tabled import TabledExp4State, grouped
from .common.exponential_weights import (
    WeightsState,
    charge,
    checked_rate,
    weigh_advice,
)


@keeps("policies")
class Exp4State(NamedTuple):
    policies: WeightsState | CellWeightsState


@dataclass(eq=False)
class EXP4(FactoringAgent):
    """Exponential weights over a finite class of policies.

    An arm's probability is the weight of the policies that advise it. Those that advised the
    played arm are charged loss/probability, and weights are proportional to exp(−η·charges).
    There is no uniform mixing.

    Source: Auer, Cesa-Bianchi, Freund and Schapire (2002), in the loss form of Cornell's CS 6783,
    lecture 20. Expected regret against the class is at most ηKT/2 + ln|F|/η, also against an
    adversary; at the default η that is √(2KT ln|F|). A round costs O(|F|). Over all maps
    from cells to arms the weights factor, and it costs O(K) for each partition.

    Beyond the lecture: an expert may advise a distribution, and is then charged its share of the
    estimate. A policy that advises a masked arm is charged the top loss, and the distribution is
    renormalised over the allowed arms. Over several partitions the first weights are not equal:
    each partition gets a share, and −ln of the least first weight stands in for ln|F|.

    Args:
        policies: a class, or a list of functions, fitted classifiers and trained agents. By default
            the published class; else on a table, cells and stumps together; else stumps.
        eta: by default √(2 ln|F|/(KT)); with no horizon, the round's number stands in for T.
            One that you give multiplies the losses in their own units.

    >>> import gymnasium as gym
    >>> agent = EXP4(policies=[lambda x: 0, lambda x: 0, lambda x: 1, lambda x: 3], eta=0.1)
    >>> agent.reset(env := gym.make("ContextualBandit-v0"), seed=0)
    >>> agent.probabilities(env.reset(seed=0)[0]).tolist()
    [0.5, 0.25, 0.0, 0.25]
    """

    name = "exp4"

    policies: Policies | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        self.eta = checked_rate("eta", self.eta)

    def start_state(self) -> Exp4State | TabledExp4State:
        log_size, n_arms = self._take(self.policies), self.spec.n_arms
        self._log_size = log_size
        weights = self._weights(self.eta, 2 * log_size / n_arms)
        return grouped(self.policy_class, weights, n_arms) or Exp4State(weights)

    def regret_bound(self, rounds: np.ndarray) -> np.ndarray | None:
        """On its mean regret against its class after each of `rounds`; None without a fixed η."""
        return self._bound(rounds, self.spec.n_arms, self._log_size)

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        if isinstance(self.kernel_state, TabledExp4State):
            return context_numbers(contexts, len(self.kernel_state.advice)).reshape(-1, 1)
        return super().kernel_inputs(contexts)


@implements(choose, Exp4State)
def _choose(state: Exp4State, turn: Turn, p: np.ndarray) -> None:
    weigh_advice(state.policies, turn.x, p)
    normalise(turn.mask, p)


@implements(learn, Exp4State)
def _learn(state: Exp4State, turn: Turn, action: int, probability: float, loss: float) -> None:
    charge(state.policies, turn.x, turn.mask, action, loss / probability, turn.t)
