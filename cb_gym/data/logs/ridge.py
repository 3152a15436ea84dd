"""A linear model of each arm's outcome, in which arms differ only as far as the rows show.

The outcome is x·w + x·vₐ + bₐ. Each of the three terms has one ridge penalty for all arms, which
has the greatest marginal likelihood (empirical Bayes). It may be infinite.
"""

from typing import NamedTuple

import numpy as np

_PENALTIES = np.append(np.inf, np.logspace(6, -6, 37))
_FEWEST_ROWS = 10


class Linear(NamedTuple):
    """`weights` are `(d, K)`, and `biases` `(K,)`."""

    weights: np.ndarray
    biases: np.ndarray

    def table(self, x: np.ndarray) -> np.ndarray:
        table = x @ self.weights
        table += self.biases
        return table

    def of(self, x: np.ndarray, arms: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", x, self.weights.T[arms]) + self.biases[arms]


def fit_linear(x: np.ndarray, arms: np.ndarray, outcomes: np.ndarray, n_arms: int) -> Linear:
    order, counts = np.argsort(arms, kind="stable"), np.bincount(arms, minlength=n_arms)
    x, arms, y = x[order].astype(np.float64), arms[order], outcomes[order]
    x -= (centre := x.mean(axis=0))
    # By its deviation alone, a feature that is seldom set would pass for a large one.
    scale = np.maximum(x.std(axis=0), np.ptp(x, axis=0) / 8)
    x /= (scale := np.where(scale > 0, scale, np.inf))
    played, ends = np.flatnonzero(counts), counts.cumsum()
    middles, means = np.zeros((n_arms, x.shape[1])), np.zeros(n_arms)
    middles[played] = np.add.reduceat(x, (ends - counts)[played]) / counts[played, None]
    means[played] = np.add.reduceat(y, (ends - counts)[played]) / counts[played]
    x, y, free = x - middles[arms], y - means[arms], len(y) - len(played)
    weights, noise = np.zeros((n_arms, x.shape[1])), float(y @ y)
    if len(y) >= _FEWEST_ROWS:
        (shared,), _ = _ridges([x], [y], free)
        y, cuts = y - x @ shared, ends[played][:-1]
        weights[played], noise = _ridges(np.split(x, cuts), np.split(y, cuts), free)
        weights += shared
    means -= np.einsum("ij,ij->i", middles, weights)
    gaps = means - (grand := counts @ means / len(y))
    squares = counts * gaps**2
    penalty, _ = _likeliest(counts, squares, noise + squares.sum(), len(y) - 1)
    weights /= scale
    return Linear(weights.T.copy(), grand + gaps * counts / (counts + penalty) - weights @ centre)


def _ridges(xs: list[np.ndarray], ys: list[np.ndarray], free: int) -> tuple[np.ndarray, float]:
    """The weights of several regressions with one penalty, and their residual sum of squares."""
    width = xs[0].shape[1]
    if len(xs) * width**2 <= max(2**20, 2 * width * free):
        values, axes = np.linalg.eigh([x.T @ x for x in xs])
    else:  # Many arms, each with fewer rows than features.
        size = min(width, max(map(len, xs)))
        values, axes = np.zeros((len(xs), size)), np.zeros((len(xs), width, size))
        for at, x in enumerate(xs):
            _, roots, rows = np.linalg.svd(x, full_matrices=False)
            values[at, : len(roots)], axes[at, :, : len(roots)] = roots**2, rows.T
    values = values.clip(0)
    along = np.einsum("kd,kdj->kj", [y @ x for x, y in zip(xs, ys, strict=True)], axes)
    along[values < 1e-9] = 0
    total = float(sum(y @ y for y in ys))
    penalty, left = _likeliest(values, along**2 / values.clip(1e-9), total, free)
    return np.einsum("kdj,kj->kd", axes, along / (values + penalty)), left


def _likeliest(
    values: np.ndarray, squares: np.ndarray, total: float, free: int
) -> tuple[float, float]:
    """The penalty, and the sum of squares that it leaves of `total`.

    `values` are the eigenvalues of XᵀX, and `squares` the parts of `total` along each.
    """
    if total <= 0:
        return np.inf, 0.0
    growth = 1 + values.ravel() / _PENALTIES[:, None]
    left = (total - (1 - 1 / growth) @ squares.ravel()).clip(1e-15 * total)
    best = np.argmin(max(free, 1) * np.log(left) + np.log(growth).sum(axis=1))
    return float(_PENALTIES[best]), float(left[best])
