"""`cb_gym.evaluate`: what would another policy have earned on a log?"""

import math
from collections.abc import Iterable
from typing import Any

from ..core.errors import InputError, warn
from ..core.settings import positive, whole_number
from ..data.logs.log import Log
from ..data.logs.outcome_model import folds_of
from ..data.logs.reading import as_log
from .best_arm import BEST_ARM, best_arm
from .estimators import Estimate  # noqa: F401  Stored pickles name it here.
from .groups import groups_of
from .policy import Policy, read_policy
from .result import Evaluation
from .single_arms import Aim, value_arms
from .slates import value_ranking
from .smoothing import smoothed, typical_rows
from .targets import target_on_arms
from .unseen import unplayable_shares

FOLDS = 5


def evaluate(
    log: Any,
    policy: Any = "uniform",
    *,
    baseline: Any = "logging",
    by: Any = None,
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
        baseline: what each `difference` is measured against: any such policy, or "best-arm", the
            best single arm, which is chosen by cross-fitting.
        by: segments in which to estimate that too: a column's name, a list of names, or a label
            for each row. Their intervals all hold at once.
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
        raise InputError("bandwidth is for a log of continuous actions, which has an action_range.")
    groups = {} if by is None else groups_of(log, by)
    policies = _read(policy, log, seed), _read(baseline, log, seed)
    if log.slots is not None:
        valued = value_ranking(log, policies, estimators, logged_by, seed, allow_pickle)
    elif logged_by is not None:
        raise InputError("logged_by= is for a log with positions.")
    else:
        target, other = (read_policy(each, log, allow_pickle) for each in policies)
        aims = [_aim(log, target, bandwidth)]
        if other.form != "logging":
            is_smooth = other.form in ("uniform", "agent")
            aims.append(_aim(log, other, None if is_smooth else aims[0].bandwidth))
        valued = value_arms(log, aims, estimators, model, threshold, seed)
    evaluation = Evaluation(log, valued, groups)
    for message in evaluation.warnings:
        warn(message)
    return evaluation


def _read(given: Any, log: Log, seed: int) -> Any:
    if not (isinstance(given, str) and given == BEST_ARM):
        return given
    target = best_arm(log, folds_of(log, FOLDS, seed))
    return Policy("target", target, target.label)


def _aim(log: Log, policy: Policy, bandwidth: float | None) -> Aim:
    if log.has_densities:
        target, known, bandwidth, remark = smoothed(log, policy, bandwidth)
        return Aim(target, known, typical_rows(log, target), bandwidth, remark)
    target = target_on_arms(policy, log)
    return Aim(target, unplayable_shares(log, target))
