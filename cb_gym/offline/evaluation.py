"""`cb_gym.evaluate`: what would another policy have earned on a log?"""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.errors import InputError, unknown, warn
from ..core.settings import positive, whole_number
from ..core.wording import printable
from ..data.logs.checks import refuse_rows
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.reading import as_log
from ..report.style import COLOURS, FAINT, FONT_SIZE, INK, new_figure, plain, tidy
from . import estimators as formulas
from .advice import Advice, advise, refutes, support_doubts
from .estimators import Estimate, checked_names
from .intervals import ConfidenceInterval, Terms, score_intervals
from .outcome_model import predictions
from .policy import read_policy
from .slates import value_ranking
from .smoothing import smoothed, typical_rows
from .targets import Target, target_on_arms
from .unseen import unplayable_share, unseen_share, with_unseen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_PROBABILITY = 1e-50
_NEED_NO_MODEL = ("ips", "snips")
_BIASED = ("dm", "switch-dr", "shrink-dr")
_REFUTED = (
    "The outcome model contradicts the self-normalised estimate, so its intervals are widened to "
    "hold that. Check that no feature was recorded after the action, and that the probabilities "
    "are right."
)
ESTIMATORS = ("ips", "snips", "dm", "dr", "switch-dr", "shrink-dr")


class Evaluation:
    """A target's estimated value. `evaluation["dr"]` is one estimate, `best` the one to trust.

    Attributes:
        target: what was valued.
        unit: "reward" or "loss", as in the log.
        rows: the log's length.
        logged: the logging policy's own mean outcome.
        advice: which estimate to trust, and why.
        warnings: the doubts that were raised.
        bandwidth: where the action is a number, how far to each side the target was smoothed.
    """

    bandwidth: float | None = None

    def __init__(
        self,
        log: Log,
        target: str,
        estimates: list[Estimate],
        advice: Advice,
        logged: float | None = None,
    ) -> None:
        self.target, self.unit, self.rows = target, log.unit, len(log)
        self.logged = float(log.outcomes.mean()) if logged is None else logged
        self.estimates = tuple(estimates)
        self.best = self[advice.estimator]
        self.advice, self.warnings = advice.sentence, tuple(advice.warnings)

    def summary(self) -> pd.DataFrame:
        """One row an estimator."""
        return pd.DataFrame(self.estimates)

    def plot(self) -> "Figure":
        """Each estimate with its interval, and its difference from the logging policy."""
        return _figure(self)

    def __getitem__(self, estimator: str) -> Estimate:
        by_name = {each.estimator: each for each in self.estimates}
        if estimator not in by_name:
            raise unknown("estimator", estimator, by_name)
        return by_name[estimator]

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, float_format="{:.4g}".format)
        return printable("\n".join([self.title(), table, self.advice, *self.warnings]))

    def title(self) -> str:
        return (
            f"Mean {self.unit} of {self.target}, from {self.rows:,} rows; "
            f"the logging policy's was {self.logged:.4g}"
        )


def evaluate(
    log: Any,
    policy: Any = "uniform",
    *,
    estimators: str | Iterable[str] | None = None,
    model: Any = "linear",
    threshold: float | None = None,
    seed: int = 0,
    allow_pickle: bool = False,
    logged_by: Any = None,
    bandwidth: float | None = None,
    **columns: Any,
) -> Evaluation:
    """Estimate the mean outcome that `policy` would have had, in the log's own unit.

    Args:
        log: a `Log`, or what `read_log` takes, with its settings as further keywords.
        policy: "uniform"; "logging"; an arm; the name of a column of arms; a function from a
            context to an arm or to probabilities; an array of `n` arms, of `(n, K)` or `(K,)`
            probabilities, or of the `n` probabilities of the logged arms; a trained agent, or
            its file.
        estimators: some of "ips", "snips", "dm", "dr", "switch-dr" and "shrink-dr".
        model: of the outcome: "linear", "forest", a scikit-learn regressor, or `(n, K)`
            predictions made without these rows.
        threshold: the weight τ past which "switch-dr" and "shrink-dr" lean on the model. By
            default it is chosen from the log.
        seed: splits the rows for cross-fitting.
        allow_pickle: whether an agent's file is trusted to hold a pickle, which can run code.
        logged_by: for a log with positions, "uniform" or the fixed agent that made it.
        bandwidth: where the action is a number, `policy` gives numbers, and is valued as if it
            played uniformly within this distance of them: see docs/continuous.md.

    On a log with positions, `policy` is a ranking, and the estimators are "item-position",
    "pseudo-inverse" and "prefix": see docs/slates.md.

    >>> log = Log(None, [0, 1] * 100, [0.5] * 200, rewards=[0, 1, 0, 0] * 50)
    >>> evaluate(log, policy=1)["ips"].value
    0.5
    """
    threshold = None if threshold is None else positive("threshold", threshold)
    seed = whole_number("seed", seed, least=0, most=math.inf)
    log = as_log(log, **columns)
    if bandwidth is not None and log.action_range is None:
        raise InputError("bandwidth is for a log of numbers, which has an action_range.")
    if log.slots is not None:
        valued = value_ranking(log, policy, estimators, logged_by, seed, allow_pickle)
        evaluation = Evaluation(log, *valued)
    elif logged_by is not None:
        raise InputError("logged_by= is for a log with positions.")
    elif log.has_densities:
        target, known, bandwidth, remark = smoothed(
            log, read_policy(policy, log, allow_pickle), bandwidth
        )
        typical = typical_rows(log, target)
        evaluation = _value(log, target, known, estimators, model, threshold, seed, typical)
        evaluation.advice, evaluation.bandwidth = f"{evaluation.advice} {remark}", bandwidth
    else:
        target = target_on_arms(read_policy(policy, log, allow_pickle), log)
        known = unplayable_share(log, target)
        evaluation = _value(log, target, known, estimators, model, threshold, seed)
    for message in evaluation.warnings:
        warn(message)
    return evaluation


def _value(
    log: Log,
    target: Target,
    known: float,
    estimators: str | Iterable[str] | None,
    model: Any,
    threshold: float | None,
    seed: int,
    typical: Any = slice(None),
) -> Evaluation:
    """`known` is as for `unseen_share`, and `typical` as for `score_intervals`."""
    names = _checked_names(estimators, knows_all_arms=target.chances is not None)
    refuse_rows(
        log.propensities < _LEAST_PROBABILITY,
        log.origin,
        lambda row: f"the probability {log.propensities[row]:g} is too small to divide by.",
    )
    on_arms = (log := without_leaks(log)).binned()
    weights, outcomes = target.logged / log.propensities, log.outcomes
    predicted: Any = None
    if set(names) - set(_NEED_NO_MODEL):
        predicted = predictions(on_arms, target, model, seed)

    def terms_of(name: str) -> Terms:
        if name in _NEED_NO_MODEL:
            usable = name == "snips" and weights.any()
            return (formulas.snips if usable else formulas.ips)(weights, outcomes)
        if name == "dm":
            return formulas.direct(weights, outcomes, predicted)
        terms = formulas.doubly_robust(weights, outcomes, predicted)
        tame = formulas.switched if name == "switch-dr" else formulas.shrunk
        return terms if name == "dr" else formulas.tamed(terms, tame, threshold)

    share, (least, most) = unseen_share(weights, known, log.features), log.outcome_range()
    doubts = support_doubts(on_arms, [weights], known, share)
    unseen = 0.0 if outcomes.any() else most  # No click so far does not mean that none can come.

    def intervals_of(
        name: str, terms: Terms | None = None
    ) -> tuple[ConfidenceInterval, ConfidenceInterval]:
        terms = terms or terms_of(name)
        credit: Any = terms.base if name in _NEED_NO_MODEL else None
        return with_unseen(score_intervals(terms, outcomes, unseen, typical), log, share, credit)

    held: dict[str, list[tuple[ConfidenceInterval, ConfidenceInterval]]] = {
        name: [] for name in ESTIMATORS
    }
    contradicted = False
    if predicted is not None:
        robust, plain = intervals_of("dr"), intervals_of("snips")
        # All that the log can say of their bias is what doubly robust says of the value.
        held |= {name: [robust] for name in _BIASED}
        refuted = refutes(terms_of("snips"), terms_of("dr"), share * (most - least))
        is_outside = not plain[0].low <= robust[0].value <= plain[0].high
        is_apart = not math.isclose(plain[0].value, robust[0].value, rel_tol=1e-6, abs_tol=1e-12)
        if contradicted := bool(weights.any()) and is_apart and (refuted or is_outside):
            names = [*dict.fromkeys([*names, "snips"])]
            held |= {name: [robust, plain] for name in ("dr", *_BIASED)}
            # Short of a refutation, it may as well be snips that is out of luck.
            held["snips"] = [] if refuted else [robust]
            doubts += [_REFUTED] * refuted
    estimates = []
    for name in names:
        own, paired = intervals_of(name, terms := terms_of(name))
        for other in held[name]:
            own, paired = own.holding(other[0]), paired.holding(other[1])
        if name == "snips" and not weights.any():
            own, paired = own._replace(value=math.nan), paired._replace(value=math.nan)
        used = terms.weights if name in ("switch-dr", "shrink-dr") else weights
        effective, largest = formulas.effective_rows(used), float(used.max())
        estimates.append(Estimate(name, *own, effective, largest, *paired))
    values = {
        each.estimator: ConfidenceInterval(each.value, each.low, each.high) for each in estimates
    }
    return Evaluation(
        log, target.label, estimates, advise(log, weights, doubts, values, contradicted)
    )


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


def _figure(evaluation: Evaluation) -> "Figure":
    estimates, unit = evaluation.estimates, evaluation.unit
    figure = new_figure(9.0, 1.5 + 0.32 * len(estimates))
    left, right = figure.subplots(1, 2, sharey=True)
    for row, each in enumerate(estimates):
        colour, marker = (COLOURS[0], "D") if each is evaluation.best else (FAINT, "o")
        for axes, value, ends in (
            (left, each.value, (each.low, each.high)),
            (right, each.difference, (each.difference_low, each.difference_high)),
        ):
            axes.plot(ends, (row, row), color=colour, linewidth=1.8)
            axes.plot(value, row, marker, color=colour, markersize=5.5)
    for axes, reference in ((left, evaluation.logged), (right, 0.0)):
        axes.axvline(reference, color=COLOURS[1], linestyle="--", linewidth=1)
        axes.locator_params(axis="x", nbins=5)
        tidy(axes)
    labels = [each.estimator + " (best)" * (each is evaluation.best) for each in estimates]
    left.set_yticks(range(len(estimates)), labels)
    left.set_ylim(len(estimates) - 0.5, -0.5)
    left.set_xlabel(f"mean {unit}, with 95% interval (dashed: the logging policy)")
    better = "higher" if unit == "reward" else "lower"
    right.set_xlabel(f"difference from the logging policy ({better} is better)")
    figure.suptitle(plain(evaluation.title(), 100), color=INK, fontsize=FONT_SIZE + 1)
    return figure
