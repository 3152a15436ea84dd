"""What policy elimination and ILTCB share: each epoch plays one smoothed mixture of policies."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from cb_gym import InputError
from cb_gym.compiled import CompiledAgent, Keeper, Turn, choose, implements, keeps, learn

from ..models.history import Schedule
from ..oracles.cost_table import (
    CENTRED,
    REWARDS,
    CostTable,
    contents,
    record,
    start_cost_table,
    with_room,
)
from ..oracles.exact import Enumeration
from ..oracles.oracle import Oracle, Sample, mixture_rows
from .distributions import normalise
from .erm_policy import ERMPolicy

CONSTANTS = ("practical", "paper")

_FIRST_EPOCH = 8
_GROWTH = {"practical": 1.25, "paper": 2.0}
_BASELINE = {"practical": CENTRED, "paper": REWARDS}
# A warm start leaves out weights below this share of μ, so that the mixture stays small.
_LEAST_KEPT = 0.01


@keeps("history", "mu")
class EpochState(NamedTuple):
    history: CostTable
    mu: float


class Mixture(NamedTuple):
    """Weights `q` on a stack of policies. What they leave of 1 goes to `best`, a stack of one."""

    policies: np.ndarray
    q: np.ndarray
    best: np.ndarray


class EpochAgent(CompiledAgent):
    """Write `_mu` and `_solve`. The first epoch is uniform."""

    constants: str

    @abstractmethod
    def _mu(self, t: int) -> float:
        """The floor after `t` rounds, before it is capped at 1/2K."""

    @abstractmethod
    def _solve(self, sample: Sample, costs: np.ndarray, mu: float) -> Mixture:
        """The next epoch's mixture."""

    def parameters(self) -> dict[str, float]:
        """The values in use: μ is the least probability of an arm in this epoch."""
        _ = self.spec
        return {"mu": self.kernel_state.mu}

    def erm_policy(self) -> ERMPolicy:
        """The policy of least estimated loss when this epoch began."""
        spec, oracle, best = self.spec, self._oracle, self._mixture.best
        if not len(best):
            raise InputError(f"{self.name} has no ERM policy until its first epoch is over.")
        index = best.item() if isinstance(oracle, Enumeration) else None
        return ERMPolicy(spec, lambda x: oracle.advise(best, x[None], spec).item(), index)

    def _first_epoch(self, oracle: Oracle) -> EpochState:
        self._oracle, none = oracle, oracle.no_policies(self.spec)
        self.policy_class = getattr(oracle, "policies", None)
        self._adopt(Mixture(none, np.zeros(0), none))
        schedule = Schedule(_FIRST_EPOCH, _GROWTH[self.constants])
        past = start_cost_table(self.spec, _BASELINE[self.constants], schedule)
        return EpochState(past, 1 / self.spec.n_arms)

    def _warm_start(
        self, contexts: np.ndarray, mu: float, among: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The last epoch's policies, their advice in `contexts`, and their weights."""
        kept = (self._mixture.q > _LEAST_KEPT * mu) & among
        policies, advice = self._mixture.policies[kept], np.zeros((len(contexts), 0), np.int16)
        if kept.any():
            advice = self._oracle.advise(policies, contexts, self.spec)
        return policies, advice, self._mixture.q[kept]

    def _adopt(self, mixture: Mixture) -> None:
        self._mixture = mixture
        self._played = np.concatenate([mixture.policies, mixture.best])
        self._played_weights = np.append(mixture.q, max(0.0, 1 - mixture.q.sum()))

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        oracle, weights = self._oracle, self._played_weights
        return mixture_rows(oracle, self._played, weights, contexts, self.spec)

    def next_refit(self) -> int:
        return self.kernel_state.history.schedule.after(self.rounds_learned)

    def refit(self) -> None:
        past = self.kernel_state.history
        mu = min(1 / (2 * self.spec.n_arms), self._mu(self.rounds_learned))
        self._adopt(self._solve(*contents(past, self.spec), mu))
        self.kernel_state = EpochState(with_room(past), mu)

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        policies = self._oracle.keep_policies(keeper, "policies", self._mixture.policies, self.spec)
        best = self._oracle.keep_policies(keeper, "best", self._mixture.best, self.spec)
        q = keeper.rows("q", self._mixture.q)
        keeper.check(len(q) == len(policies) and len(best) <= 1, "q does not fit the policies")
        if keeper.loading:
            self._adopt(Mixture(policies, q, best))
        seen = self.kernel_state.history.counts.sum()  # The table makes room by this count.
        keeper.check(seen == self.rounds_learned, "the history does not hold every round")


@implements(choose, EpochState)
def _choose(state: EpochState, turn: Turn, p: np.ndarray) -> None:
    for arm in range(len(p)):
        p[arm] = (1 - len(p) * state.mu) * turn.x[arm] + state.mu
    normalise(turn.mask, p)


@implements(learn, EpochState)
def _learn(state: EpochState, turn: Turn, action: int, probability: float, loss: float) -> None:
    record(state.history, turn.x, turn.mask, action, probability, loss)
