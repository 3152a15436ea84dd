"""Finds the features of a log that were recorded after the action.

Take any set of rows that is defined by what was known before the action. There the weights
1{action = a} / propensity sum, in expectation, to the number of rows that allowed arm a, or to
less where the logging policy could not play it. A feature on whose values they sum to more predicts
the action beyond the propensities. Neither a contextual policy nor a lack of support gives that.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import warn
from .features import Features
from .log import Log
from .segments import Segments, independent_rows

_FEWEST_ROWS = 5


def leaking(log: Log, features: Features) -> np.ndarray:
    """The positions of such features among the shared ones."""
    if log.units is not None:
        first = independent_rows(log.clusters())
        log, features = log[first], features.subset(first)
    segments = Segments(features, 1 if log.masks is None else log.n_arms)
    if not len(segments.places):
        return segments.places
    arms, widths = log.space.strata(log.actions[rows := segments.rows])
    weights = 1 / log.propensities[rows].clip(1e-50) / widths
    found = _restates(segments.values, log.outcomes[rows], arms)
    if not log.origin.estimated:  # Estimated propensities explain whatever predicts the action.
        masks = None if log.masks is None else log.masks[rows]
        found |= _predicts_the_action(segments, arms, weights, masks)
    return segments.places[found]


def without_leaks(log: Log) -> Log:
    """The log with such features set to 0, so that its contexts keep their shape.

    A table has already lost such columns when it was read.
    """
    features = log.features
    if log.origin.frame is not None or not len(found := leaking(log, features)):
        return log
    names = [*map(features.name_of, found)]
    clean = copy.copy(log)
    clean.features = features.without(found)
    clean.origin = replace(log.origin, leaks=tuple(names))
    warn(left_out(names))
    return clean


def left_out(names: Sequence[str]) -> str:
    return (
        f"Left out of the features, as recorded after the action: {', '.join(names)}. Each "
        "restates the outcome, or predicts the action better than the probabilities allow; if it "
        "was known before the action, check those."
    )


def _predicts_the_action(
    segments: Segments, arms: np.ndarray, weights: np.ndarray, masks: np.ndarray | None
) -> np.ndarray:
    count, n_arms = len(arms), int(arms.max()) + 1
    allowed = np.ones((1, count)) if masks is None else masks.T[:n_arms] * np.float32(1)
    totals = np.bincount(arms, weights)
    # An arm whose probability is understated everywhere says nothing of any one feature.
    weights = weights / np.maximum(totals / allowed.sum(axis=1).clip(1), 1)[arms]
    variances = (weights * (weights - 1)).clip(0)
    weight, rows, variance = segments.sums(
        (weights, arms, n_arms), allowed, (variances, arms, n_arms)
    )
    scores = (weight - rows) / np.sqrt(variance + 1)
    return scores.max(axis=(0, 1)) > segments.critical_score(n_arms)


def _restates(values: np.ndarray, outcomes: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """Whether a feature says, whatever the arm, if there was an outcome: a sale beside its amount.

    This shows even where the arms differ too little for the weights to tell. One of the two must
    have two values, and then no policy could gain by the feature.
    """
    levels, counts = np.unique(outcomes, return_counts=True)
    usual, found = outcomes == levels[counts.argmax()], np.zeros(values.shape[1], np.bool_)
    sides = [np.bincount(arms, side) >= _FEWEST_ROWS for side in (usual, ~usual)]
    if np.count_nonzero(sides[0] & sides[1]) < 2:
        return found
    for side in (usual, ~usual):
        found |= ((values == values[side.argmax()]) == side[:, None]).all(axis=0)
    if len(levels) > 2:
        found[found] = np.ptp(values[:, found][~usual], axis=0) == 0
    return found
