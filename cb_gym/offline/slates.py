"""Estimators of a ranking's value. Each is a weight for every slot of the log.

- item-position (Li, Abbasi-Yadkori, Kveton, Muthukrishnan, Vinay and Wen 2018): the ratio of the
  two policies' marginals. A slot's outcome may depend on its arm and position alone.
- pseudo-inverse (Swaminathan and others 2017): qᵀΓ⁺1ₛ for all slots of a slate s, where q holds the
  target's marginals and Γ = E[1ₛ1ₛᵀ] under the logging policy. A slate's total must be a sum of
  terms that each depend on one arm and its position.
- prefix (McInerney, Brost, Chandar, Mehrotra and Carterette 2020): the product of the ratios of
  conditionals, down to the slot. Its outcome may also depend on all that lies above it.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiled.rankings import every_slate
from ..core.errors import InputError
from ..data.logs.checks import refuse_rows
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.segments import independent_rows
from ..data.logs.support import never_played
from .advice import FEW_ROWS, Advice, support_doubts, trust
from .estimators import Estimate, checked_names, effective_rows
from .intervals import ConfidenceInterval, Design, Terms, score_intervals
from .ranking_targets import Ranker, allowed_in, resolve_ranker
from .result import Valued
from .unseen import Side, compared, unseen_share

_PREMISES = {
    "item-position": "it is unbiased if a slot's outcome depends only on its arm and its position",
    "pseudo-inverse": "it is unbiased if a slate's total is a sum over its arms and positions",
    "prefix": "it is unbiased even if a slot's outcome depends on the slots above it",
}
_VALUES_AT_ONCE = 2**15


class _Weighed(NamedTuple):
    """A ranking's weights and unseen share by each estimator, and each slot's known share."""

    weights: dict[str, np.ndarray]
    shares: dict[str, float]
    known: np.ndarray


def value_ranking(
    log: Log,
    policies: tuple[Any, Any],
    estimators: str | Iterable[str] | None,
    logged_by: Any,
    seed: int,
    allow_pickle: bool,
) -> Valued:
    """`policies` are the target and the baseline."""
    shown = _Shown(log, logged_by, allow_pickle)
    target, baseline = (
        resolve_ranker(each, shown.rounds, shown.size, seed, allow_pickle) for each in policies
    )
    lacks = shown.lacks(baseline) | shown.lacks(target)
    names = _checked_names(estimators, lacks)
    sides = {"target": shown.weighed(target, names)}
    if baseline is not None:
        sides["baseline"] = shown.weighed(baseline, names)
    estimates = [shown.estimate(name, [*sides.values()]) for name in names]
    best, doubts = min(estimates, key=lambda each: each.high - each.low).estimator, []
    for who, (weights, shares, known) in sides.items():
        by_slot = shown.by_slot(weights[best], shown.independent)
        doubts += support_doubts(log, by_slot, float(known.mean()), shares[best], who)
        if (effective := shown.effective(weights[best])) < FEW_ROWS:
            doubts.append(
                f"The estimate of {best} rests on only {effective:.3g} effective rounds of "
                f"{len(shown.totals):,}: the log is short, or seldom shows what the {who} would."
            )
    sentences = [trust(best, _PREMISES[best], doubts)]
    if estimators is None:
        sentences += [f"There is no {name}, which {lack}." for name, lack in lacks.items()]
    label = "the logging policy" if target is None else target.label
    return Valued(
        f"{label}, for each {shown.noun}",
        baseline and baseline.label,
        estimates,
        Advice(best, " ".join(sentences), doubts),
        float(shown.totals.mean()),
        shown.spend(sides["target"].weights[best], sides["target"].shares[best]),
        lambda rows, tests: shown.estimate(best, [*sides.values()], rows[shown.tops], tests),
    )


def uniform_pseudo_inverse(chances: np.ndarray, n_arms: np.ndarray) -> np.ndarray:
    """qᵀΓ⁺1ₛ under uniform logging. `chances[:, i, j]` is the target's, in slot i, of s's arm j."""
    size, m = chances.shape[1], n_arms
    in_place, anywhere = np.trace(chances, axis1=1, axis2=2), chances.sum(axis=(1, 2))
    # With as many slots as arms, `anywhere` is `size`, and the term is −(m − 1) instead.
    elsewhere = np.where(m > size, (anywhere - size) / np.maximum(m - size, 1), -1)
    return 1 + (m - 1) * (in_place + elsewhere)


class _Shown:
    """The log as a table of rounds by slots. Where rows stand alone, each is a round of one."""

    def __init__(self, log: Log, logged_by: Any, allow_pickle: bool) -> None:
        assert log.slots is not None
        self._slots = slots = log.slots
        self._log, self.size, self.alone = log, slots.slate.size, slots.slates is None
        rows = slots.table(log.actions, log.origin)
        # Past the end of a short slate its top row stands in, and is worth nothing.
        self._filled, self.tops = rows >= 0, rows[:, 0]
        self._rows = rows = np.where(self._filled, rows, rows[:, :1])
        self._lengths = np.full(len(rows), self.size) if self.alone else self._filled.sum(axis=1)
        self.rounds, self._features = log[self.tops], without_leaks(log).features
        self._clusters = self.rounds.clusters()
        self.independent = independent_rows(self._clusters)
        self._arms, self._places = log.actions[rows].astype(np.int64), slots.positions[rows]
        self._worth = np.array(slots.slate.weights)[self._places] * self._filled
        self._outcomes = log.outcomes[rows]
        self.totals = (self._worth * self._outcomes).sum(axis=1)
        self._allowed = allowed_in(self.rounds, np.arange(len(rows))).sum(axis=1)
        refuse_rows(
            self._allowed < self._lengths,
            self.rounds.origin,
            lambda row: f"fewer arms are allowed than the {self._lengths[row]} positions.",
        )
        sizes = " to ".join(map(str, sorted({self._lengths.min(), self._lengths.max()})))
        self.noun = "slot" if self.alone else f"slate of {sizes}"
        self._marginals = log.propensities[rows] if slots.has_marginals else None
        self._conditionals = None if slots.conditionals is None else slots.conditionals[rows]
        self._logger: Ranker | None = None
        uniform = 1 / (self._allowed[:, None] - self._places)
        self._is_uniform = isinstance(logged_by, str) and logged_by == "uniform"
        if logged_by is None:
            self._is_uniform = self._conditionals is not None and _same(self._conditionals, uniform)
        elif not self._is_uniform:
            self._logger = self._checked_logger(logged_by, allow_pickle)
        if self._is_uniform:
            self._adopt(np.broadcast_to(1 / self._allowed[:, None], rows.shape), uniform)

    def lacks(self, target: Ranker | None) -> dict[str, str]:
        """For each estimator that cannot be used, why."""
        whole = "needs whole slates (slate_id=)"
        cascade = self._slots.slate.cascade and "is biased in a cascade"
        reasons = {
            "item-position": cascade
            or (self._marginals is None and "needs each slot's marginal probability"),
            "pseudo-inverse": cascade
            or (self.alone and whole)
            or (
                not (self._is_uniform or self._logger)
                and "needs a uniform log, or its fixed policy as logged_by="
            ),
            "prefix": (self.alone and whole)
            or (self._conditionals is None and "needs each slot's conditional probability")
            or (target and not target.conditionals and "needs more of the target than marginals"),
        }
        return {name: reason for name, reason in reasons.items() if reason}

    def weighed(self, target: Ranker | None, names: list[str]) -> _Weighed:
        # The pseudo-inverse's weights can average 1 without support, and the marginals' cannot.
        witness = ["item-position"] * ("pseudo-inverse" in names)
        weights, known = self._weights(target, [*names, *witness])
        shares = {name: self._unseen_share(each, known) for name, each in weights.items()}
        if witness:
            shares["pseudo-inverse"] = max(shares["pseudo-inverse"], shares["item-position"])
        return _Weighed(weights, shares, known[self._filled_places()])

    def estimate(
        self, name: str, sides: list[_Weighed], rounds: Any = slice(None), tests: int = 1
    ) -> Estimate:
        """From the target and any baseline, in some of the rounds."""
        found: list[Any] = []
        for each, shares, _ in sides:
            share = shares[name]
            if not isinstance(rounds, slice):  # All that is unseen may lie in these rounds.
                share = min(1.0, share / rounds.mean())
            found.append(Side(self._terms(each[name], self._outcomes, rounds), share, 0.0))
        design = Design(None if self._clusters is None else self._clusters[rounds], tests)
        worth, weights = self._worth[rounds].sum(axis=1).mean(), sides[0].weights[name]
        target, baseline = found[0], found[1] if found[1:] else None
        own, paired = compared(target, baseline, self.totals[rounds], self._log, design, worth)
        largest = float(abs(weights * self._filled)[rounds].max())
        return Estimate(name, *own, self.effective(weights, rounds), largest, *paired)

    def spend(self, weights: np.ndarray, share: float) -> ConfidenceInterval | None:
        """A slot's spend counts in full, whatever its position."""
        if (spend := self._log.spend) is None:
            return None
        whole = np.divide(spend[self._rows], self._worth, 0 * self._worth, where=self._filled)
        terms = self._terms(weights, whole, slice(None))
        value, low, high = score_intervals(terms, terms, design=Design(self._clusters))[0]
        most = float(spend.max()) * self._rows.shape[1]
        return ConfidenceInterval(value, low, high + share * most).within(0, most)

    def effective(self, weights: np.ndarray, rounds: Any = slice(None)) -> float:
        """Rounds, in the slot that has the fewest."""
        columns = zip(weights[rounds].T, self._filled[rounds].T, strict=True)
        return min(effective_rows(abs(each[filled])) for each, filled in columns if filled.any())

    def by_slot(self, values: np.ndarray, rounds: Any = slice(None)) -> list[np.ndarray]:
        places = np.where(self._filled, self._places, -1)[rounds]
        return [values[rounds][places == slot] for slot in self._filled_places(rounds)]

    def _filled_places(self, rounds: Any = slice(None)) -> np.ndarray:
        return np.unique(self._places[rounds])

    def _weights(
        self, target: Ranker | None, names: list[str]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each estimator's; and in each slot, the target's play on arms that the log lacks."""
        weights = {name: np.ones(self._arms.shape) for name in names}
        if target is None:
            return weights, np.zeros(self.size)
        played, covered, counts = ~never_played(self._log), *np.zeros((2, self.size))
        for rounds, size in self._alike():
            q, at = target.marginals(rounds, size), (rounds, slice(size))
            possible = played & allowed_in(self.rounds, rounds)
            covered[:size] += (q * possible[:, None]).sum(axis=(0, 2))
            counts[:size] += len(rounds)
            if "item-position" in names and self._marginals is not None:
                own = q[np.arange(len(rounds))[:, None], self._places[at], self._arms[at]]
                weights["item-position"][at] = own / self._marginals[at]
            if "pseudo-inverse" in names:
                weights["pseudo-inverse"][at] = self._pseudo_inverse(q, rounds)[:, None]
            if "prefix" in names and self._conditionals is not None:
                ratios = self._along(target, rounds, size) / self._conditionals[at]
                weights["prefix"][at] = ratios.cumprod(axis=1)
        return weights, 1 - covered / counts.clip(1)

    def _alike(self) -> Iterator[tuple[np.ndarray, int]]:
        """A few rounds at a time that have the same number of slots, with that number."""
        step = max(1, _VALUES_AT_ONCE // self._log.n_arms)
        for size in np.unique(self._lengths).tolist():
            rounds = np.flatnonzero(self._lengths == size)
            yield from ((some, size) for some in np.split(rounds, range(step, len(rounds), step)))

    def _unseen_share(self, weights: np.ndarray, known: np.ndarray) -> float:
        """That of each slot, by its worth."""
        own, rows, worth = (
            self.by_slot(each, self.independent) for each in (weights, self._rows, self._worth)
        )
        known = known[self._filled_places(self.independent)]
        shares = map(unseen_share, own, known, map(self._features.subset, rows))
        return float(np.average([*shares], weights=[*map(np.sum, worth)]))

    def _terms(self, weights: np.ndarray, outcomes: np.ndarray, rounds: Any) -> Terms:
        """A round is one term: its slots' total weight, times their weighted mean outcome."""
        each, outcomes = self._worth[rounds], outcomes[rounds]
        worth, weights = each.sum(axis=1), weights[rounds] * each
        total, plain = weights.sum(axis=1), (each * outcomes).sum(axis=1) / worth
        means = np.divide((weights * outcomes).sum(axis=1), total, plain, where=total != 0)
        return Terms(0.0, total / worth, means * worth)

    def _along(self, ranker: Ranker, rounds: np.ndarray, size: int) -> np.ndarray:
        """Its conditional chance of each logged arm, given the logged arms above."""
        assert ranker.conditionals is not None
        free, arms = allowed_in(self.rounds, rounds), self._arms[rounds]
        chances, each = np.empty((len(rounds), size)), np.arange(len(rounds))
        for slot in range(size):
            chances[:, slot] = ranker.conditionals(rounds, free, slot)[each, arms[:, slot]]
            free[each, arms[:, slot]] = False
        return chances

    def _pseudo_inverse(self, q: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        size = q.shape[1]
        if self._logger is None:
            chances = np.take_along_axis(q, self._arms[rounds, None, :size], axis=2)
            return uniform_pseudo_inverse(chances, self._allowed[rounds])
        return (q * self._duals[rounds, :size]).sum(axis=(1, 2))

    def _checked_logger(self, policy: Any, allow_pickle: bool) -> Ranker:
        logger = resolve_ranker(policy, self.rounds, self.size, 0, allow_pickle)
        if logger is None or logger.conditionals is None or self.alone:
            raise InputError("logged_by is 'uniform'; or an agent, for a log of whole slates.")
        count, n_arms = len(self._arms), self._log.n_arms
        self._duals = np.empty((count, self.size, n_arms))
        marginals, conditionals = np.ones((2, count, self.size))
        for rounds, size in self._alike():
            conditionals[rounds, :size] = self._along(logger, rounds, size)
            for at in rounds:
                marginals[at, :size], self._duals[at, :size] = self._solved(logger, at, size)
        self._adopt(marginals, conditionals)
        return logger

    def _solved(self, logger: Any, number: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The marginals of one round's arms, and Γ⁺1ₛ."""
        slates, chances = every_slate(
            lambda some, free, slot: logger.conditionals(some + number, free, slot),
            allowed_in(self.rounds, np.array([number]))[0],
            size,
        )
        n_arms = self._log.n_arms
        starts, width = n_arms * np.arange(size), n_arms * size
        cells, own = starts + slates, starts + self._arms[number, :size]
        pairs = (cells[:, :, None] * width + cells[:, None]).ravel()
        moments = np.bincount(pairs, chances.repeat(size**2), width**2).reshape(width, width)
        inverse = np.linalg.pinv(moments, 1e-12, hermitian=True)
        return moments[own, own], inverse[own].sum(axis=0).reshape(size, n_arms)

    def _adopt(self, marginals: np.ndarray, conditionals: np.ndarray) -> None:
        """Take the logging policy's chances, if the log's own agree with them."""
        for logged, own in ((self._marginals, marginals), (self._conditionals, conditionals)):
            if logged is not None and not _same(logged[self._filled], own[self._filled]):
                raise InputError(
                    "The log's probabilities are not those of the policy said to have made it. "
                    "logged_by must be the policy as it was in every round, and so one that did "
                    "not learn meanwhile."
                )
        self._marginals, self._conditionals = marginals, conditionals


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-3, atol=0)


def _checked_names(given: str | Iterable[str] | None, lacks: dict[str, str]) -> list[str]:
    if given is None and len(lacks) < len(_PREMISES):
        return [name for name in _PREMISES if name not in lacks]
    names = checked_names(
        "estimator of a ranking", _PREMISES if given is None else given, _PREMISES
    )
    if refused := [f"{name} {lacks[name]}" for name in names if name in lacks]:
        raise InputError(f"On this log, {'; '.join(refused)}.")
    return names
