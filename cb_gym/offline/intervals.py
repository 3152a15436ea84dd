"""A 95% interval for a weighted mean, which stays honest when outcomes are rare.

An estimate is the mean of `base + weights * residuals`. The usual interval takes the variance from
the rows as they fell. With rare clicks that is far too narrow whenever no click fell on a heavy
row. This is a score interval: each end is tested with the variance that would hold if it were the
truth. To reach it, every row's residual is replaced, with some chance, by a typical high (or low)
one. For unweighted outcomes of 0 and 1 it is Wilson's interval, and on a long log the usual one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Terms(NamedTuple):
    """An estimate, row by row."""

    base: np.ndarray | float
    weights: Any
    residuals: np.ndarray

    def each(self, residuals: np.ndarray | float | None = None) -> np.ndarray:
        return self.base + self.weights * (self.residuals if residuals is None else residuals)


class ConfidenceInterval(NamedTuple):
    value: float
    low: float
    high: float

    def holding(self, other: "ConfidenceInterval") -> "ConfidenceInterval":
        return ConfidenceInterval(self.value, min(self.low, other.low), max(self.high, other.high))

    def negated(self) -> "ConfidenceInterval":
        return ConfidenceInterval(0.0 - self.value, 0.0 - self.high, 0.0 - self.low)

    def within(self, least: float, most: float) -> "ConfidenceInterval":
        """Cut to what is possible, but never past the estimate itself."""
        low, high = max(self.low, min(least, self.value)), min(self.high, max(most, self.value))
        return ConfidenceInterval(self.value, low, high)


class _Moments(NamedTuple):
    mean: float
    variance: float

    @classmethod
    def of(cls, values: np.ndarray) -> "_Moments":
        return cls(float(values.mean()), float(values.var()))

    def mixed_variance(self, other: "_Moments", chance: float) -> float:
        between = chance * (1 - chance) * (other.mean - self.mean) ** 2
        return (1 - chance) * self.variance + chance * other.variance + between


class Design(NamedTuple):
    """
    Attributes:
        clusters: a number for each row's unit, or None where rows are independent.
        tests: how many intervals must all hold at once (Bonferroni).
        inflation: the factors on the variances of a value and of a difference. The folds of a
            cross-fitted policy are correlated, since each helps to choose what the others play.
    """

    clusters: np.ndarray | None = None
    tests: int = 1
    inflation: tuple[float, float] = (1.0, 1.0)

    def critical_score(self, each: np.ndarray) -> float:
        """How many standard errors of independent rows the interval of their mean reaches."""
        level = 1 - 0.025 / self.tests
        if self.clusters is None:
            return float(special.ndtri(level))
        deviations, count = each - each.mean(), np.count_nonzero(np.bincount(self.clusters))
        sums, apart = np.bincount(self.clusters, deviations), float(deviations @ deviations)
        effect = len(each) / count  # The design effect, if the rows cannot show it.
        if count > 1 and apart > 0:
            effect = float(sums @ sums) / apart * count / (count - 1)
        return float(special.stdtrit(max(count - 1, 1), level)) * math.sqrt(effect)


def score_intervals(
    terms: Terms,
    baseline: Terms,
    unseen: float = 0.0,
    typical: Any = slice(None),
    design: Design = Design(),  # noqa: B008
) -> tuple[ConfidenceInterval, ConfidenceInterval]:
    """For the estimate, and for its difference from the `baseline`, paired by row.

    `unseen` is how far above the residuals another might lie, if all that were seen are alike.
    `typical` are the rows that show how high or low a residual may be.
    """
    each = terms.each()
    rows, gaps = len(each), each - baseline.each()
    own, paired = _Moments.of(each), _Moments.of(gaps)
    z, paired_z = np.sqrt(design.inflation).tolist()
    z, paired_z = z * design.critical_score(each), paired_z * design.critical_score(gaps)
    total = float(terms.weights.sum())
    centre = float(terms.weights @ terms.residuals) / total if total else 0.0
    halves, paired_halves = [], []
    for side in (-1, 1):
        excess = _typical_excess(side * (terms.residuals[typical] - centre))
        excess = excess or (unseen if side > 0 else 0)
        chance, moved, paired_moved = 0.0, own, paired
        if excess > 0:
            residual = centre + side * excess
            moved = _Moments.of(each := terms.each(residual))
            other = baseline.each(baseline.residuals + (residual - terms.residuals))
            paired_moved = _Moments.of(each - other)
            chance = _chance_at_the_end(own, moved, z**2 / rows)
        halves.append(z * math.sqrt(own.mixed_variance(moved, chance) / rows))
        variance = max(paired.variance, paired.mixed_variance(paired_moved, chance))
        paired_halves.append(paired_z * math.sqrt(variance / rows))
    return (
        ConfidenceInterval(own.mean, own.mean - halves[0], own.mean + halves[1]),
        ConfidenceInterval(
            paired.mean, paired.mean - paired_halves[0], paired.mean + paired_halves[1]
        ),
    )


def _typical_excess(deviations: np.ndarray) -> float:
    """The mean of the positive deviations, each counted in proportion to its size."""
    above = np.maximum(deviations, 0)
    total = float(above.sum())
    return float(above @ above) / total if total > 0 else 0.0


def _chance_at_the_end(own: _Moments, moved: _Moments, scale: float) -> float:
    """The t in [0, 1] at which the mixture's mean lies z standard errors away; `scale` is z²/n."""
    shift_squared = (moved.mean - own.mean) ** 2
    square = shift_squared * (1 + scale)
    linear = scale * (moved.variance - own.variance + shift_squared)
    if square == 0:
        return 1.0
    root = linear + math.sqrt(linear**2 + 4 * square * scale * own.variance)
    return min(1.0, max(0.0, root / (2 * square)))
