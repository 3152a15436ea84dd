"""The estimators, each as the terms whose mean it is.

A row's weight is the target's chance of the logged arm, over the logging policy's.
"""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.settings import one_of
from .intervals import Terms

_CANDIDATE_QUANTILES = (0.5, 0.75, 0.9, 0.95, 0.99, 0.999)


class Estimate(NamedTuple):
    """A value a round, and its difference from the baseline's, with 95% intervals."""

    estimator: str
    value: float
    low: float
    high: float
    effective_rows: float
    largest_weight: float
    difference: float
    difference_low: float
    difference_high: float


class Predictions(NamedTuple):
    """A model's outcome in each row: of the logged arm, and averaged over the target's arms."""

    logged: np.ndarray
    target: np.ndarray


def checked_names(what: str, given: str | Iterable[str], known: Collection[str]) -> list[str]:
    listed = [given] if isinstance(given, str) else given
    if not (names := [*dict.fromkeys(one_of(what, name, known) for name in listed)]):
        raise InputError("estimators is empty; give at least one.")
    return names


def ips(weights: np.ndarray, outcomes: np.ndarray) -> Terms:
    """Inverse propensity scoring: the mean of weight × outcome. It is unbiased."""
    return Terms(0.0, weights, outcomes)


def snips(weights: np.ndarray, outcomes: np.ndarray) -> Terms:
    """Self-normalised IPS: Σ weight × outcome / Σ weight, linearised about its value."""
    total = weights.sum()
    value = float(np.clip((weights * outcomes).sum() / total, outcomes.min(), outcomes.max()))
    return Terms(value, weights * (len(weights) / total), outcomes - value)


def direct(weights: np.ndarray, outcomes: np.ndarray, model: Predictions) -> Terms:
    """The direct method: the model's mean prediction for the target."""
    return doubly_robust(np.zeros_like(weights), outcomes, model)


def doubly_robust(weights: np.ndarray, outcomes: np.ndarray, model: Predictions) -> Terms:
    """The direct method, plus IPS on the model's errors (Dudík, Langford and Li 2011)."""
    return Terms(model.target, weights, outcomes - model.logged)


def switched(weights: np.ndarray, threshold: float) -> np.ndarray:
    """Rows heavier than τ are left to the model (Wang, Agarwal and Dudík 2017)."""
    return np.where(weights <= threshold, weights, 0.0)


def shrunk(weights: np.ndarray, threshold: float) -> np.ndarray:
    """λw / (w² + λ), with λ = τ² (Su, Dimakopoulou, Krishnamurthy and Dudík 2020)."""
    return weights / (1 + (weights / threshold) ** 2)


def tamed(
    terms: Terms, tame: Callable[[np.ndarray, float], np.ndarray], threshold: float | None
) -> Terms:
    """Doubly robust with smaller weights. By default τ has the least estimated squared error."""
    if threshold is not None:
        return terms._replace(weights=tame(terms.weights, threshold))
    used, unbiased = terms.weights[terms.weights > 0], terms.each().mean()
    if not len(used):
        return terms

    def squared_error(candidate: float) -> float:
        each = tamed(terms, tame, candidate).each()
        return float((each.mean() - unbiased) ** 2 + each.var() / len(each))

    candidates = {*np.quantile(used, _CANDIDATE_QUANTILES), *(used.max() * np.array([1, 3, 10]))}
    return tamed(terms, tame, min([np.inf, *sorted(candidates, reverse=True)], key=squared_error))


def effective_rows(weights: np.ndarray) -> float:
    """(Σw)² / Σw²: how many unweighted rows would be as precise."""
    largest = weights.max()
    if largest == 0:
        return 0.0
    relative = weights / largest
    return float(relative.sum() ** 2 / (relative @ relative))
