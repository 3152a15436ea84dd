"""The share of a target's play of which a log says nothing, and what it could earn."""

from typing import Any, NamedTuple

import numpy as np

from ..data.logs.features import Features
from ..data.logs.log import Log
from ..data.logs.segments import Segments
from ..data.logs.support import imbalance, is_off_balance, never_played
from .intervals import ConfidenceInterval, Design, Terms, score_intervals
from .targets import Target, weighed

NEGLIGIBLE_SHARE = 1e-4
_CERTAIN = 1 - 1e-9
_STANDARD_ERRORS = 3  # So a log with full support is widened once in 700.


class Side(NamedTuple):
    """One of two policies that are compared.

    Attributes:
        share: of its play, that of which the log says nothing.
        credit: the outcome that `terms` give to that share; None if it is a model's.
        typical: as for `score_intervals`.
    """

    terms: Terms
    share: float
    credit: Any
    typical: Any = slice(None)


def unplayable_shares(log: Log, target: Target) -> np.ndarray:
    """Each row's play on arms that the log masked, never played, or passed over for certain."""
    certain = log.propensities >= _CERTAIN
    if target.chances is None:
        return (1 - target.logged) * certain
    played, covered = ~never_played(log), target.logged.copy()
    if target.arms is not None:
        covered = played[target.arms] * 1.0
        covered *= True if log.masks is None else log.masks[np.arange(len(log)), target.arms]
    else:
        for rows in log.features.chunks(log.n_arms):
            possible = played[None] if log.masks is None else played & log.masks[rows]
            covered[rows] = weighed(target.chances(rows), possible)
    return 1 - np.where(certain, target.logged, covered)


def unseen_share(weights: np.ndarray, known: float, features: Features) -> float:
    """Importance weights average 1, less the share that the log lacks.

    That is at least the `known` share. If the weights show more, this is its upper confidence
    bound. Weights that are clearly too heavy come from wrong probabilities, and count likewise.
    """
    if not weights.any():
        return 1.0
    known = known if known > NEGLIGIBLE_SHARE else 0.0
    excess, error = imbalance(weights, 1 - known)
    if excess < -_STANDARD_ERRORS * error or is_off_balance(weights, 1 - known):
        return min(1.0, known + abs(excess) + 2 * error)
    return _lack_in_a_segment(weights, known, Segments(features))


def compared(
    target: Side,
    baseline: Side | None,
    logged: np.ndarray,
    log: Log,
    design: Design,
    worth: float = 1.0,
) -> tuple[ConfidenceInterval, ConfidenceInterval]:
    """The intervals of a value, and of its difference from a baseline's or the `logged` outcomes.

    `worth` is how many outcomes add up to a round's.
    """
    # No click so far does not mean that none can come.
    unseen = 0.0 if logged.any() else worth * log.outcome_range()[1]
    other = Terms(0.0, 1.0, logged) if baseline is None else baseline.terms
    found = score_intervals(target.terms, other, unseen, target.typical, design)
    if baseline is not None:
        its, back = score_intervals(other, target.terms, unseen, baseline.typical, design)
        back = _with_unseen((its, back.holding(found[1].negated())), log, baseline, worth)[1]
        found = found[0], back.negated()
    return _with_unseen(found, log, target, worth)


def _with_unseen(
    found: tuple[ConfidenceInterval, ConfidenceInterval], log: Log, side: Side, worth: float
) -> tuple[ConfidenceInterval, ConfidenceInterval]:
    """The unseen share may earn anything."""
    _, share, credit, _ = side
    least, most = (worth * end for end in (_conceivable(log) if share else log.outcome_range()))
    lowest, highest = (least, most) if credit is None else (credit, credit)
    below, above = share * max(highest - least, 0), share * max(most - lowest, 0)
    own, paired = (
        ConfidenceInterval(value, low - below, high + above) for value, low, high in found
    )
    return own.within(least, most), paired.within(least - most, most - least)


def _lack_in_a_segment(weights: np.ndarray, known: float, segments: Segments) -> float:
    """The most that the weights clearly lack in one segment, as where a rule forbade an arm.

    Among all rows, so small a lack could pass for chance.
    """
    weights, critical = weights[segments.rows], segments.critical_score()
    # A bound on a weight's mean square, since a segment may hold too few to estimate it.
    square = max(abs(weights).max(), 1) * max(abs(weights).mean(), 1)
    total = len(weights)
    weight, rows, squares = segments.sums(weights[None], np.ones((1, total)), weights[None] ** 2)
    lack, margin = rows - weight, 2 * np.sqrt(squares)
    is_clear = (lack > critical * np.sqrt(rows * square)) & (lack - margin > known * total)
    return min(max(known, float((lack + margin)[is_clear].max(initial=0)) / total), 1.0)


def _conceivable(log: Log) -> tuple[float, float]:
    """An end that was only observed is no bound on other actions, such as higher prices.

    They may go as far again, without a change of sign. Clicks stay within 0 and ±1.
    """
    low, high = log.outcome_range()
    if (low, high) in ((0, 1), (-1, 0)):
        return low, high
    bounds = log.loss_bounds if log.unit == "loss" else [-end for end in log.loss_bounds[::-1]]
    least, most = 2 * low - high, 2 * high - low
    least, most = max(least, 0) if low >= 0 else least, min(most, 0) if high <= 0 else most
    return max(least, bounds[0]), min(most, bounds[1])
