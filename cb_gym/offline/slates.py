"""Estimators of a ranking's value. Each is a weight for every slot of the log.

- item-position (Li, Abbasi-Yadkori, Kveton, Muthukrishnan, Vinay and Wen 2018): the ratio of the
  two policies' marginals. A slot's outcome may depend on its arm and position alone.
- pseudo-inverse (Swaminathan and others 2017): qᵀΓ⁺1ₛ for all slots of a slate s, where q holds the
  target's marginals and Γ = E[1ₛ1ₛᵀ] under the logging policy. A slate's total must be a sum of
  terms that each depend on one arm and its position.
- prefix (McInerney, Brost, Chandar, Mehrotra and Carterette 2020): the product of the ratios of
  conditionals, down to the slot. Its outcome may also depend on all that lies above it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..compiled.rankings import every_slate
from ..core.errors import InputError
from ..data.logs.checks import refuse_rows
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.support import never_played
from .advice import FEW_ROWS, Advice, support_doubts, trust
from .estimators import Estimate, checked_names, effective_rows
from .intervals import ConfidenceInterval, Terms, score_intervals
from .ranking_targets import Ranker, allowed_in, resolve_ranker
from .unseen import unseen_share, with_unseen

_PREMISES = {
    "item-position": "it is unbiased if a slot's outcome depends only on its arm and its position",
    "pseudo-inverse": "it is unbiased if a slate's total is a sum over its arms and positions",
    "prefix": "it is unbiased even if a slot's outcome depends on the slots above it",
}
_VALUES_AT_ONCE = 2**15


def value_ranking(
    log: Log,
    policy: Any,
    estimators: str | Iterable[str] | None,
    logged_by: Any,
    seed: int,
    allow_pickle: bool,
) -> tuple[str, list[Estimate], Advice, float]:
    """What was valued, its estimates, the advice, and the log's own mean."""
    shown = _Shown(log, logged_by, allow_pickle)
    target = resolve_ranker(policy, shown.rounds, shown.size, seed, allow_pickle)
    lacks = shown.lacks(target)
    names = _checked_names(estimators, lacks)
    # The pseudo-inverse's weights can average 1 without support, and the marginals' cannot.
    witness = ["item-position"] * ("pseudo-inverse" in names)
    weights, known = shown.weights(target, [*names, *witness])
    shares = {name: shown.unseen_share(each, known) for name, each in weights.items()}
    if witness:
        shares["pseudo-inverse"] = max(shares["pseudo-inverse"], shares["item-position"])
    values = {name: shown.intervals(weights[name], shares[name]) for name in names}
    estimates = [
        Estimate(name, *own, _effective(weights[name]), float(abs(weights[name]).max()), *paired)
        for name, (own, paired) in values.items()
    ]
    best = min(names, key=lambda name: values[name][0].high - values[name][0].low)
    doubts = support_doubts(log, shown.by_slot(weights[best]), float(known.mean()), shares[best])
    if (effective := _effective(weights[best])) < FEW_ROWS:
        doubts.append(
            f"The estimate of {best} rests on only {effective:.3g} effective rounds of "
            f"{len(shown.totals):,}: the log is short, or seldom shows what the target would."
        )
    sentences = [trust(best, _PREMISES[best], doubts)]
    if estimators is None:
        sentences += [f"There is no {name}, which {lack}." for name, lack in lacks.items()]
    label = "the logging policy" if target is None else target.label
    label += ", for each slot" if shown.alone else f", for each slate of {shown.size}"
    advice = Advice(best, " ".join(sentences), doubts)
    return label, estimates, advice, float(shown.totals.mean())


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
        self.rounds, self._rows, self._features = log[rows[:, 0]], rows, without_leaks(log).features
        self._arms, self._places = log.actions[rows].astype(np.int64), slots.positions[rows]
        self._worth = np.array(slots.slate.weights)[self._places]
        self._outcomes = log.outcomes[rows]
        self.totals = (self._worth * self._outcomes).sum(axis=1)
        self._allowed = allowed_in(self.rounds, np.arange(len(rows))).sum(axis=1)
        refuse_rows(
            self._allowed < self.size,
            self.rounds.origin,
            lambda _: f"fewer arms are allowed than the {self.size} positions.",
        )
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

    def weights(
        self, target: Ranker | None, names: list[str]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each estimator's; and in each slot, the target's play on arms that the log lacks."""
        weights = {name: np.ones(self._arms.shape) for name in names}
        if target is None:
            return weights, np.zeros(self.size)
        count, played, covered = len(self._arms), ~never_played(self._log), np.zeros(self.size)
        step = max(1, _VALUES_AT_ONCE // self._log.n_arms)
        for rounds in np.split(np.arange(count), range(step, count, step)):
            q, arms = target.marginals(rounds), self._arms[rounds]
            covered += (q * (played & allowed_in(self.rounds, rounds))[:, None]).sum(axis=(0, 2))
            if "item-position" in names and self._marginals is not None:
                own = q[np.arange(len(rounds))[:, None], self._places[rounds], arms]
                weights["item-position"][rounds] = own / self._marginals[rounds]
            if "pseudo-inverse" in names:
                weights["pseudo-inverse"][rounds] = self._pseudo_inverse(q, rounds)[:, None]
            if "prefix" in names and self._conditionals is not None:
                ratios = self._along(target, rounds) / self._conditionals[rounds]
                weights["prefix"][rounds] = ratios.cumprod(axis=1)
        return weights, 1 - covered / count

    def by_slot(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[self._places == slot] for slot in np.unique(self._places)]

    def unseen_share(self, weights: np.ndarray, known: np.ndarray) -> float:
        """That of each slot, by its worth."""
        features = map(self._features.subset, self.by_slot(self._rows))
        shares = map(unseen_share, self.by_slot(weights), known[np.unique(self._places)], features)
        return float(np.average([*shares], weights=[*map(np.sum, self.by_slot(self._worth))]))

    def intervals(
        self, weights: np.ndarray, share: float
    ) -> tuple[ConfidenceInterval, ConfidenceInterval]:
        """A round is one term: its slots' total weight, times their weighted mean outcome."""
        worth, weights = self._worth.sum(axis=1), weights * self._worth
        total = weights.sum(axis=1)
        means = np.divide(
            (weights * self._outcomes).sum(axis=1), total, self.totals / worth, where=total != 0
        )
        unseen = 0.0 if self._outcomes.any() else worth.mean() * self._log.outcome_range()[1]
        found = score_intervals(Terms(0.0, total / worth, means * worth), self.totals, unseen)
        return with_unseen(found, self._log, share, 0.0, float(worth.mean()))

    def _along(self, ranker: Ranker, rounds: np.ndarray) -> np.ndarray:
        """Its conditional chance of each logged arm, given the logged arms above."""
        assert ranker.conditionals is not None
        free, arms = allowed_in(self.rounds, rounds), self._arms[rounds]
        chances, each = np.empty(arms.shape), np.arange(len(rounds))
        for slot in range(self.size):
            chances[:, slot] = ranker.conditionals(rounds, free, slot)[each, arms[:, slot]]
            free[each, arms[:, slot]] = False
        return chances

    def _pseudo_inverse(self, q: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        if self._logger is None:
            chances = np.take_along_axis(q, self._arms[rounds, None], axis=2)
            return uniform_pseudo_inverse(chances, self._allowed[rounds])
        return (q * self._duals[rounds]).sum(axis=(1, 2))

    def _checked_logger(self, policy: Any, allow_pickle: bool) -> Ranker:
        logger = resolve_ranker(policy, self.rounds, self.size, 0, allow_pickle)
        if logger is None or logger.conditionals is None or self.alone:
            raise InputError("logged_by is 'uniform'; or an agent, for a log of whole slates.")
        count, n_arms = len(self._arms), self._log.n_arms
        self._duals, marginals = np.empty((count, self.size, n_arms)), np.empty(self._arms.shape)
        for number in range(count):
            marginals[number], self._duals[number] = self._solved(logger, number)
        self._adopt(marginals, self._along(logger, np.arange(count)))
        return logger

    def _solved(self, logger: Any, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The marginals of one round's arms, and Γ⁺1ₛ."""
        slates, chances = every_slate(
            lambda some, free, slot: logger.conditionals(some + number, free, slot),
            allowed_in(self.rounds, np.array([number]))[0],
            self.size,
        )
        n_arms = self._log.n_arms
        starts, width = n_arms * np.arange(self.size), n_arms * self.size
        cells, own = starts + slates, starts + self._arms[number]
        pairs = (cells[:, :, None] * width + cells[:, None]).ravel()
        moments = np.bincount(pairs, chances.repeat(self.size**2), width**2).reshape(width, width)
        inverse = np.linalg.pinv(moments, 1e-12, hermitian=True)
        return moments[own, own], inverse[own].sum(axis=0).reshape(self.size, n_arms)

    def _adopt(self, marginals: np.ndarray, conditionals: np.ndarray) -> None:
        """Take the logging policy's chances, if the log's own agree with them."""
        for logged, own in ((self._marginals, marginals), (self._conditionals, conditionals)):
            if logged is not None and not _same(logged, own):
                raise InputError(
                    "The log's probabilities are not those of the policy said to have made it. "
                    "logged_by must be the policy as it was in every round, and so one that did "
                    "not learn meanwhile."
                )
        self._marginals, self._conditionals = marginals, conditionals


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-3, atol=0)


def _effective(weights: np.ndarray) -> float:
    """Rounds, in the slot that has the fewest."""
    return min(effective_rows(abs(column)) for column in weights.T)


def _checked_names(given: str | Iterable[str] | None, lacks: dict[str, str]) -> list[str]:
    if given is None and len(lacks) < len(_PREMISES):
        return [name for name in _PREMISES if name not in lacks]
    names = checked_names(
        "estimator of a ranking", _PREMISES if given is None else given, _PREMISES
    )
    if refused := [f"{name} {lacks[name]}" for name in names if name in lacks]:
        raise InputError(f"On this log, {'; '.join(refused)}.")
    return names
