"""Signs that the logging policy could not play some arms, or that its probabilities are wrong."""

import math

import numpy as np

from ...core.wording import first_few
from .log import Log
from .segments import Segments, independent_rows

_STANDARD_ERRORS = 4
_NEGLIGIBLE = 0.02


def never_played(log: Log) -> np.ndarray:
    """True for each arm that no row holds. Where arms change by row, a position is no arm."""
    if log.features.arms_change:
        return np.zeros(log.n_arms, np.bool_)
    return np.bincount(log.actions, minlength=log.n_arms) == 0


def listed_arms(log: Log, arms: np.ndarray) -> str:
    return first_few([log.arm_names[arm] for arm in np.flatnonzero(arms)], 5)


def imbalance(weights: np.ndarray, expected: float = 1.0) -> tuple[float, float]:
    """How far the mean weight lies above what is expected, and the standard error of that."""
    mean, rows = float(weights.mean()), len(weights)
    variance = float(weights.var())
    if 0 < mean < expected:  # As it would be if the missing weights were like those seen.
        variance = max(variance, float(weights @ weights) / rows * expected / mean - expected**2)
    # Heavy weights are seen too seldom for the plain standard error: allow for one more.
    return mean - expected, math.sqrt(variance / rows + (max(weights.max(), 1) / rows) ** 2)


def is_off_balance(weights: np.ndarray, expected: float = 1.0) -> bool:
    """Importance weights average 1, if the probabilities are right and cover the target."""
    excess, error = imbalance(weights, expected)
    return abs(excess) > max(_STANDARD_ERRORS * error, _NEGLIGIBLE)


def lack_of_support(log: Log) -> str | None:
    """The evidence, if any, that the logging policy could not play every arm in every row."""
    log = log if log.units is None else log[independent_rows(log.clusters())]
    least, chances = log.propensities.min(), log.propensities
    # How many rounds a replay would accept if one arm were always played, and how many it should.
    accepted = np.bincount(log.actions, least / chances, log.n_arms)
    due = least * (len(log) if log.masks is None else log.masks.sum(axis=0))
    short = due - accepted > np.maximum(_STANDARD_ERRORS * np.sqrt(due), _NEGLIGIBLE * due)
    if short.any():
        return f"it plays arm(s) {listed_arms(log, short)} in too few rows, or in none"
    weights = 1 / ((log.n_arms if log.masks is None else log.masks.sum(axis=1)) * chances)
    if is_off_balance(weights):
        return f"the weights of uniform play average {weights.mean():.3g}, and not 1"
    return None


def gap_in_support(log: Log) -> str | None:
    """As `lack_of_support`, but it also finds a lack too small to show among all the rows."""
    if evidence := lack_of_support(log):
        return evidence
    if (never := never_played(log)).any():
        return f"it never plays arm(s) {listed_arms(log, never)}"
    log = log[independent_rows(log.clusters())]
    allowed = np.ones((1, len(log))) if log.masks is None else log.masks.T
    choices = log.n_arms if log.masks is None else log.masks.sum(axis=1)
    if (certain := ((log.propensities == 1) & (choices > 1)).mean()) > _NEGLIGIBLE:
        return f"{certain:.0%} of its rows could have played only the arm that they did"
    segments = Segments(log.features, len(allowed))
    arms, weights = log.actions[segments.rows].astype(np.intp), 1 / log.propensities[segments.rows]
    np.maximum.at(heaviest := np.zeros(log.n_arms), arms, weights)
    margins = segments.critical_score(log.n_arms) * np.sqrt(heaviest)
    margins = np.where(margins > 0, margins, np.inf).reshape(-1, 1)
    terms = (weights, arms, log.n_arms), allowed[:, segments.rows].astype(np.float32)
    for weight, rows in zip(*segments.sums(*terms), strict=True):
        if (short := rows - weight > margins * np.sqrt(rows.clip(1))).any():
            name = log.features.name_of(segments.places[short.any(axis=0).argmax()])
            arm_names = listed_arms(log, short.any(axis=1))
            return f"for some values of {name}, it seldom or never plays arm(s) {arm_names}"
    return None
