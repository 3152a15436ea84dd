"""Values a target against a baseline, on a log whose rows each hold one action."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..data.logs.checks import refuse_rows
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.outcome_model import OutcomeModel, checked_predictions
from ..data.logs.segments import independent_rows
from . import estimators as formulas
from .advice import advise, few_rows, refutes, support_doubts
from .estimators import Estimate, Predictions, checked_names
from .intervals import ConfidenceInterval, Design, Terms, score_intervals
from .result import Valued
from .targets import Target, target_of_arms, weighed
from .unseen import Side, compared, unseen_share

ESTIMATORS = ("ips", "snips", "dm", "dr", "switch-dr", "shrink-dr")
_LEAST_PROBABILITY = 1e-50
_NEED_NO_MODEL = ("ips", "snips")
_BIASED = ("dm", "switch-dr", "shrink-dr")
_REFUTED = (
    "The outcome model contradicts the self-normalised estimate, so its intervals are widened to "
    "hold that. Check that no feature was recorded after the action, and that the probabilities "
    "are right."
)

Intervals = tuple[ConfidenceInterval, ConfidenceInterval]


class Aim(NamedTuple):
    """A target or a baseline.

    Attributes:
        known: as for `unseen_share`, in each row or in all.
        typical: as for `score_intervals`.
        bandwidth, remark: how it was smoothed, where the action is a number.
    """

    target: Target
    known: Any
    typical: Any = slice(None)
    bandwidth: float | None = None
    remark: str = ""


def value_arms(
    log: Log,
    aims: list[Aim],
    estimators: str | Iterable[str] | None,
    model: Any,
    threshold: float | None,
    seed: int,
) -> Valued:
    """`aims` are the target, and the baseline unless that is the logging policy."""
    names = _checked_names(estimators, all(each.target.chances for each in aims))
    refuse_rows(
        log.propensities < _LEAST_PROBABILITY,
        log.origin,
        lambda row: f"the probability {log.propensities[row]:g} is too small to divide by.",
    )
    on_arms = (log := without_leaks(log)).binned()
    predicted: list[Any] = [None] * len(aims)
    if set(names) - set(_NEED_NO_MODEL):
        predicted = _predictions(on_arms, [each.target for each in aims], model, seed)
    whole, doubts = _Rows(log, aims, predicted, threshold), []
    weights = whole.weights[0]
    for side, who in enumerate(("target", "baseline")[: len(aims)]):
        own, shares = whole.weights[side], (whole.known[side], whole.shares[side])
        doubts += support_doubts(on_arms, [own[whole.independent]], *shares, who)
        doubts += few_rows(log, own, who)
    held: dict[str, list[Intervals]] = {name: [] for name in ESTIMATORS}
    contradicted = False
    if predicted[0] is not None:
        robust, plain = whole.intervals("dr"), whole.intervals("snips")
        # All that the log can say of their bias is what doubly robust says of the value.
        held |= {name: [robust] for name in _BIASED}
        slack = whole.shares[0] * float(np.ptp(log.outcome_range()))
        refuted = refutes(whole.terms("snips"), whole.terms("dr"), slack)
        is_outside = not plain[0].low <= robust[0].value <= plain[0].high
        is_apart = not math.isclose(plain[0].value, robust[0].value, rel_tol=1e-6, abs_tol=1e-12)
        if contradicted := bool(weights.any()) and is_apart and (refuted or is_outside):
            names = [*dict.fromkeys([*names, "snips"])]
            held |= {name: [robust, plain] for name in ("dr", *_BIASED)}
            # Short of a refutation, it may as well be snips that is out of luck.
            held["snips"] = [] if refuted else [robust]
            doubts += [_REFUTED] * refuted
    estimates = [whole.estimate(name, held[name]) for name in names]
    values = {
        each.estimator: ConfidenceInterval(each.value, each.low, each.high) for each in estimates
    }
    advice = advise(log, weights, doubts, values, contradicted)

    def within(rows: np.ndarray, tests: int) -> Estimate:
        part, best = _Rows(log, aims, predicted, threshold, rows, tests), advice.estimator
        return part.estimate(best, [part.intervals("dr")] if best in _BIASED else [])

    return Valued(
        aims[0].target.label,
        aims[1].target.label if aims[1:] else None,
        estimates,
        advice._replace(sentence=f"{advice.sentence} {aims[0].remark}".strip()),
        float(log.outcomes.mean()),
        _spend(on_arms, aims[0].target, whole),
        within,
        aims[0].bandwidth,
    )


class _Rows:
    """The estimators on some rows. Each list has the target's, and then the baseline's."""

    def __init__(
        self,
        log: Log,
        aims: list[Aim],
        predicted: list[Any],
        threshold: float | None,
        rows: Any = slice(None),
        tests: int = 1,
    ) -> None:
        self._log, self._threshold, self._outcomes = log, threshold, log.outcomes[rows]
        clusters, self._found = log.clusters(), dict[str, Intervals]()
        own = None if clusters is None else clusters[rows]
        self.design = Design(own, tests, _inflation(log, [each.target for each in aims]))
        self.independent = first = independent_rows(self.design.clusters)
        self.weights = [each.target.logged[rows] / log.propensities[rows] for each in aims]
        self.known = [float(np.broadcast_to(each.known, len(log))[rows].mean()) for each in aims]
        features = log.features.subset(rows).subset(first)
        pairs = zip(self.weights, self.known, strict=True)
        self.shares = [unseen_share(weights[first], known, features) for weights, known in pairs]
        self._typical = [x.typical if type(x.typical) is slice else x.typical[rows] for x in aims]
        self._predicted = [x and Predictions(x.logged[rows], x.target[rows]) for x in predicted]

    def terms(self, name: str, side: int = 0) -> Terms:
        weights, outcomes, predicted = self.weights[side], self._outcomes, self._predicted[side]
        if name in _NEED_NO_MODEL:
            usable = name == "snips" and weights.any()
            return (formulas.snips if usable else formulas.ips)(weights, outcomes)
        if name == "dm":
            return formulas.direct(weights, outcomes, predicted)
        terms = formulas.doubly_robust(weights, outcomes, predicted)
        tame = formulas.switched if name == "switch-dr" else formulas.shrunk
        return terms if name == "dr" else formulas.tamed(terms, tame, self._threshold)

    def intervals(self, name: str, own: Terms | None = None) -> Intervals:
        if name not in self._found:
            sides: list[Any] = [None, None]
            for side, share in enumerate(self.shares):
                terms = own if own and not side else self.terms(name, side)
                credit = terms.base if name in _NEED_NO_MODEL else None
                sides[side] = Side(terms, share, credit, self._typical[side])
            found = compared(sides[0], sides[1], self._outcomes, self._log, self.design)
            self._found[name] = found
        return self._found[name]

    def estimate(self, name: str, held: list[Intervals]) -> Estimate:
        own, paired = self.intervals(name, terms := self.terms(name))
        for other in held:
            own, paired = own.holding(other[0]), paired.holding(other[1])
        if name == "snips" and not all(each.any() for each in self.weights):
            own = own if self.weights[0].any() else own._replace(value=math.nan)
            paired = paired._replace(value=math.nan)
        used = terms.weights if name in ("switch-dr", "shrink-dr") else self.weights[0]
        return Estimate(name, *own, formulas.effective_rows(used), float(used.max()), *paired)


def _inflation(log: Log, targets: list[Target]) -> tuple[float, float]:
    """The variance that comes from play which changes with the fold counts twice."""
    if not (unstable := sum(each.instability for each in targets)):
        return 1.0, 1.0
    other = targets[1].logged if targets[1:] else log.propensities
    apart = float((abs(targets[0].logged - other) / log.propensities).mean()) / 2
    return 1 + targets[0].instability, 1 + unstable / max(apart, unstable)


def _predictions(log: Log, targets: list[Target], model: Any, seed: int) -> list[Predictions]:
    fitted = OutcomeModel(log, model, seed)
    every: list[Any] = [target_of_arms(log.actions, log, ""), *targets]
    values = np.empty((len(every), len(log)))
    for chunk in log.features.chunks(log.n_arms):
        chances = [each.chances(chunk) if each.arms is None else None for each in every]
        for rows, predictor in fitted.parts(chunk):
            is_quick = predictor.of is not None and all(each is None for each in chances)
            table: Any = None if is_quick else predictor.table(rows)
            for value, target, own in zip(values, every, chances, strict=True):
                if own is not None:
                    value[rows] = _expected(own, table, rows - chunk.start)
                elif is_quick and predictor.of:
                    value[rows] = predictor.of(rows, target.arms[rows])
                else:
                    value[rows] = table[np.arange(len(rows)), target.arms[rows]]
    return [Predictions(values[0], each) for each in checked_predictions(values)[1:]]


def _expected(chances: np.ndarray, table: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
    """What the target gives to arms that the log does not know is valued at the mean."""
    outside = 1 - weighed(chances, np.ones((1, table.shape[1])), rows)
    inside = weighed(chances, table, rows)
    return inside + outside * table.mean(axis=1) if abs(outside).max() > 1e-12 else inside


def _spend(log: Log, target: Target, whole: _Rows) -> ConfidenceInterval | None:
    """Doubly robust, with each arm's mean as the model: exact where the arm decides the spend."""
    if (spend := log.spend) is None:
        return None
    counts = np.bincount(log.actions, minlength=log.n_arms)
    means = np.bincount(log.actions, spend, log.n_arms) / counts.clip(1)
    means = np.where(counts > 0, means, spend.mean())
    usual, base = np.full((2, len(log)), spend.mean())
    if target.chances is not None:
        usual = means[log.actions]
        for rows in log.features.chunks(log.n_arms):
            base[rows] = _expected(target.chances(rows), means[None])
    terms, most = Terms(base, whole.weights[0], spend - usual), float(spend.max())
    value, low, high = score_intervals(terms, terms, design=Design(whole.design.clusters))[0]
    slack = whole.shares[0] * most
    return ConfidenceInterval(value, low - slack, high + slack).within(0, most)


def _checked_names(given: str | Iterable[str] | None, knows_all_arms: bool) -> list[str]:
    if given is None:
        return list(ESTIMATORS if knows_all_arms else _NEED_NO_MODEL)
    names = checked_names("estimator", given, ESTIMATORS)
    if not knows_all_arms and set(names) - set(_NEED_NO_MODEL):
        raise InputError(
            "Only ips and snips can do without the target's probability of every arm; give the "
            "policy as an array with one column an arm."
        )
    return names
