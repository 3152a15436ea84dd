"""Policy elimination: explore only as much as the policies that may still be best require."""

import math
from dataclasses import dataclass

import numpy as np

from cb_gym.compiled import Keeper, one_of, positive
from cb_gym.policies import Policies, charge_all, checked_policies, resolve_policies, slices

from .common.coordinate_descent import descend
from .common.epoch_agent import CONSTANTS, EpochAgent, EpochState, Mixture
from .oracles import Enumeration
from .oracles.oracle import Answer, Sample

_PRACTICAL_FLOOR = 0.25
_PRACTICAL_WIDTH = 0.6
# The contexts on which variance is measured are thinned until their advice is no larger.
_MOST_ADVICE = 2**23
_FEWEST_CONTEXTS = 32


@dataclass(eq=False)
class PolicyElimination(EpochAgent):
    """Keeps the policies that may still be best, and plays a mixture P of them under which each
    one's loss estimate has low variance: the mean of 1/((1 − Kμ)·P(f(x)|x) + μ) is at most 2K.

    A policy is dropped for good once its estimated loss a round trails the best by more than 2b.

    Source: Dudík, Hsu, Kale, Karampatziakis, Langford, Reyzin and Zhang (2011); the "paper"
    constants below were not checked against its text. With them, regret on i.i.d. rounds is of
    order √(KT ln(T|F|/δ)) with probability 1 − δ. A round costs O(|F|), spread over the epochs.

    Departures: policies are dropped and P is solved for by epochs, not each round. Past contexts
    stand in for their law; beyond 2^23 pairs of a context and a survivor, an even sample of them
    does. P is found by ILTCB's coordinate descent, with leftover weight on the best survivor.
    Under a mask, the distribution is renormalised.

    The paper's constants drop nothing for tens of thousands of rounds, so the default departs
    from them, and has no proof. With L = ln(4·size·t²/δ):

    |            | "paper"            | "practical"               |
    |------------|--------------------|---------------------------|
    | μ, ≤ 1/2K  | √(L/(2Kt))         | 0.25·√(ln(size/δ)/(Kt))   |
    | b          | 2√(2KL/t)          | 0.6·√(K ln(size/δ)/t)     |
    | epochs     | double             | grow by a quarter         |
    | estimates  | reward/probability | centred on the mean loss  |

    Args:
        policies: a class, or a list of functions. By default the published class, else stumps.
        constants: "practical" or "paper".
        width: a factor on b. More drops policies later, and the best one less often.
        delta: the failure probability δ.

    >>> import cb_gym
    >>> results = cb_gym.run("cb_gym/Experts-v0", PolicyElimination(), rounds=10_000, seeds=1)
    >>> int(results.summary().survivors[0])
    1
    """

    name = "policy-elimination"

    policies: Policies | None = None
    constants: str = "practical"
    width: float = 1.0
    delta: float = 0.05

    def __post_init__(self) -> None:
        self.policies = checked_policies(self.policies)
        one_of("constants", self.constants, CONSTANTS)
        self.width = positive("width", self.width)
        self.delta = positive("delta", self.delta, most=0.5)

    def counters(self) -> dict[str, int]:
        return {"survivors": len(self._survivors)}

    def survivors(self) -> np.ndarray:
        """The numbers, in `policy_class`, of the policies that may still be best."""
        _ = self.spec
        return self._survivors.copy()

    def policy_weights(self) -> np.ndarray:
        """This epoch's mixture over `policy_class`; they sum to 1. They start uniform."""
        with self._lock:
            _ = self.spec
            if not len(self._played):
                return np.full(self._class.size, 1 / self._class.size)
            weights = np.bincount(self._played, self._played_weights, self._class.size)
            return weights / weights.sum()

    def start_state(self) -> EpochState:
        self._class = resolve_policies(self.policies, self.spec)
        listed = Enumeration(self._class)
        listed.check_fits(self.spec)
        self._survivors = np.arange(self._class.size)
        self._totals = np.zeros(self._class.size)
        return self._first_epoch(listed)

    def _log_term(self, t: int) -> float:
        union = 4 * t**2 if self.constants == "paper" else 1
        return self._class.log_size + math.log(union / self.delta)

    def _mu(self, t: int) -> float:
        factor = math.sqrt(1 / 2) if self.constants == "paper" else _PRACTICAL_FLOOR
        return factor * math.sqrt(self._log_term(t) / (self.spec.n_arms * t))

    def _b(self, t: int) -> float:
        factor = 2 * math.sqrt(2) if self.constants == "paper" else _PRACTICAL_WIDTH
        return self.width * factor * math.sqrt(self.spec.n_arms * self._log_term(t) / t)

    def _solve(self, sample: Sample, costs: np.ndarray, mu: float) -> Mixture:
        self._eliminate(sample.contexts, costs)
        survivors = self._survivors
        most = max(_FEWEST_CONTEXTS, _MOST_ADVICE // len(survivors))
        contexts, counts = (each[:: math.ceil(len(costs) / most)].copy() for each in sample[:2])
        advice = self._oracle.advise(survivors, contexts, self.spec)

        def most_violated(variance: np.ndarray) -> Answer:
            v = np.zeros(len(survivors))
            charge_all(v, advice, variance)
            return Answer(survivors[[v.argmax()]], advice[:, v.argmax()])

        start = self._warm_start(contexts, mu, np.isin(self._mixture.policies, survivors))
        shares, n_arms = counts / counts.sum(), self.spec.n_arms
        solved = descend(*start, shares, n_arms, mu, lambda arms: 0.0, most_violated)
        return Mixture(*solved, survivors[[self._totals.argmin()]])

    def _eliminate(self, contexts: np.ndarray, costs: np.ndarray) -> None:
        """Move the epoch's costs out of the history into the survivors' totals; drop the worst."""
        fresh = np.flatnonzero(costs.any(axis=1))
        for part in slices(len(fresh), len(self._survivors)):
            advice = self._oracle.advise(self._survivors, contexts[fresh[part]], self.spec)
            charge_all(self._totals, advice, costs[fresh[part]])
        costs[fresh] = 0
        t = self.rounds_learned
        kept = (self._totals - self._totals.min()) / t <= 2 * self._b(t)
        self._survivors, self._totals = self._survivors[kept], self._totals[kept]

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        self._survivors = keeper.rows("survivors", self._survivors, below=self._class.size)
        self._totals = keeper.rows("totals", self._totals)
        keeper.check(len(self._totals) == len(self._survivors) > 0, "totals do not fit survivors")
