"""What explore-first and ε-greedy share: each follows an oracle's best policy so far."""

import copy
from typing import Any

import numpy as np

from cb_gym.compiled import CompiledAgent, Keeper, Purpose, kernel, key

from ..oracles.exact import EnumerationState
from ..oracles.oracle import Leader, Oracle, recommend
from .erm_policy import ERMPolicy


class LeaderAgent(CompiledAgent):
    """Its state has the leader's in a field `leader`."""

    _leader: Leader

    def _follow(self, oracle: Oracle, on_demand: bool) -> Any:
        """The leader's fresh state."""
        self._leader = oracle.leader(on_demand)
        self.policy_class = getattr(oracle, "policies", None)
        return self._leader.start(self.spec, key(self.run_seed, Purpose.AGENT))

    def erm_policy(self) -> ERMPolicy:
        """The oracle's best policy so far. For explore-first, that of the rounds explored."""
        with self._lock:
            _ = self.spec
            frozen = copy.deepcopy(self)
        leader, state = frozen._leader, frozen.kernel_state.leader
        if self.rounds_learned:
            leader.settle(state)

        def arm(context: np.ndarray) -> int:
            p, allowed = np.zeros(self.spec.n_arms), np.ones(self.spec.n_arms, np.bool_)
            _recommend(state, leader.encode(state, context[None])[0], allowed, p)
            return int(p.argmax())

        is_listed = isinstance(state, EnumerationState)
        return ERMPolicy(frozen.spec, arm, int(state.best[0]) if is_listed else None)

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        return self._leader.encode(self.kernel_state.leader, contexts)

    def keep(self, keeper: Keeper) -> None:
        keeper.part("leader", self._leader)
        super().keep(keeper)


@kernel
def _recommend(leader: Any, x: np.ndarray, mask: np.ndarray, p: np.ndarray) -> None:
    recommend(leader, x, mask, p)
