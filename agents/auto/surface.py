"""The loss as a smooth surface over the context and the action, by Bayesian linear regression.

It is a sum of cosines over the action. Their amplitudes are linear in the context, plus Gaussian
basis functions along one learned projection of the context: the one along which the surface changes
most. So a dip can move with the context.
The sizes of the priors and the noise are those of greatest evidence (MacKay 1992).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cb_gym.compiled import by_reference, keeps, kernel

from ..models.history import filled
from ..models.memory import Memory
from ..models.waves import cosines

_WAVES, _GAUSSIANS, _MOST_AXES = 12, 9, 24
_CENTRES = np.linspace(-2.2, 2.2, _GAUSSIANS)  # In standard deviations along the direction.
_GAUSSIAN_WIDTH, _GAUSSIAN_HEIGHT = 0.66, 0.7
_FIRST_PRIORS = np.array([1.0, 0.5, 0.3])  # Variances: of the constant, the axes and the Gaussians.
_LATEST = 2000  # The axes and the direction are found on so many rounds.


@keeps("axes", "means", "covariances", "priors")
@by_reference
class Surface(NamedTuple):
    axes: np.ndarray  # (axes + 1, d + 1). The last row is the direction, the last column offsets.
    means: np.ndarray  # (K, features): each bin's weights, in the losses' own units.
    covariances: np.ndarray  # (K, features, features)
    priors: np.ndarray  # As `_FIRST_PRIORS`, and then the noise's variance.
    features: np.ndarray  # Scratch: 1, the axes and the Gaussians.


def start_surface(width: int, n_arms: int) -> Surface:
    axes = min(width, _MOST_AXES)
    size, priors = 1 + axes + _GAUSSIANS, np.append(_FIRST_PRIORS, 0.5)
    means, covariances = np.zeros((n_arms, size)), np.zeros((n_arms, size, size))
    return Surface(np.zeros((axes + 1, width + 1)), means, covariances, priors, np.zeros(size))


@kernel
def describe(axes: np.ndarray, z: np.ndarray, features: np.ndarray) -> None:
    features[0] = 1.0
    for axis in range(len(axes)):
        along = axes[axis, len(z)]
        for j in range(len(z)):
            along += axes[axis, j] * z[j]
        features[1 + axis] = along
    along = features[len(axes)]
    for gaussian in range(_GAUSSIANS):
        away = (along - _CENTRES[gaussian]) / _GAUSSIAN_WIDTH
        features[len(axes) + gaussian] = _GAUSSIAN_HEIGHT * math.exp(-0.5 * away * away)


@kernel
def mean_at(surface: Surface, arm: int) -> float:
    """In the context last described."""
    features, weights, mean = surface.features, surface.means[arm], 0.0
    for i in range(len(features)):
        mean += weights[i] * features[i]
    return mean


@kernel
def std_at(surface: Surface, arm: int) -> float:
    features, variance = surface.features, 0.0
    for i in range(len(features)):
        row, total = surface.covariances[arm, i], 0.0
        for j in range(len(features)):
            total += row[j] * features[j]
        variance += total * features[i]
    return math.sqrt(max(variance, 0.0))


@kernel
def _describe_rows(axes: np.ndarray, rows: np.ndarray, features: np.ndarray) -> None:
    for row in range(len(rows)):
        describe(axes, rows[row], features[row])


def refit_surface(surface: Surface, memory: Memory) -> None:
    _, arms, losses, _ = filled(memory.history)
    rows, (n_arms, size) = memory.rows[: len(arms)], surface.means.shape
    _fit_axes(surface, rows[-_LATEST:], arms[-_LATEST:])
    origin, unit = losses.mean(), losses.std() or abs(losses[0]) or 1.0
    order = np.argsort(arms, kind="stable")
    described = _described(surface, rows[order])
    both = np.column_stack([described, (losses[order] - origin) / unit])
    bins = np.split(both, np.searchsorted(arms[order], np.arange(1, n_arms)))
    products = np.array([each.T @ each for each in bins])

    waves = cosines(_WAVES, n_arms).T / (1 + (np.arange(_WAVES) / 3) ** 2) ** 0.625
    waves /= math.sqrt((waves**2).sum() / n_arms)
    pairs = waves[:, :, None] * waves[:, None]
    gram = np.tensordot(products[:, :-1, :-1], pairs, (0, 0)).transpose(0, 2, 1, 3)
    gram, gradients = gram.reshape(size * _WAVES, -1), (products[:, :-1, -1].T @ waves).ravel()
    kinds = np.repeat([0, 1, 2], _WAVES * np.array([1, size - 1 - _GAUSSIANS, _GAUSSIANS]))
    priors, noise = surface.priors[kinds], surface.priors[-1]
    factor = cho_factor(gram / noise + np.diag(1 / priors), check_finite=False)
    covariance = cho_solve(factor, np.eye(len(gram)), check_finite=False)
    weights = covariance @ gradients / noise

    determined = 1 - covariance.diagonal() / priors
    errors = products[:, -1, -1].sum() - 2 * weights @ gradients + weights @ gram @ weights
    surface.priors[-1] = (max(errors, 0) + 2) / (len(arms) - determined.sum() + 4)
    sizes = np.bincount(kinds, weights**2) + 2 * _FIRST_PRIORS
    surface.priors[:-1] = sizes / (np.bincount(kinds, determined) + 2)
    surface.means[:] = unit * waves @ weights.reshape(size, _WAVES).T
    surface.means[:, 0] += origin
    blocks = covariance.reshape(size, _WAVES, size, _WAVES)
    surface.covariances[:] = unit**2 * np.tensordot(pairs, blocks, ((1, 2), (1, 3)))


def _described(surface: Surface, rows: np.ndarray) -> np.ndarray:
    _describe_rows(surface.axes, rows, features := np.empty((len(rows), len(surface.features))))
    return features


def _fit_axes(surface: Surface, rows: np.ndarray, arms: np.ndarray) -> None:
    """The direction is the one along which the last fit changes most, in the bins played."""
    if not (count := len(surface.axes) - 1):
        return
    fitted = _described(surface, rows) @ surface.means.T
    fitted = (fitted - fitted.mean(axis=0)) * np.sqrt(np.bincount(arms, None, fitted.shape[1]))
    centre = rows.mean(axis=0, dtype=np.float64)
    gaps = rows - centre
    sizes, turned = (each[..., -count:] for each in np.linalg.eigh(gaps.T @ gaps))
    slopes = turned.T @ (gaps.T @ fitted) / (sizes[:, None] + 0.1 * count)
    direction = turned @ np.linalg.svd(slopes, full_matrices=False)[0][:, 0]
    axes = turned.T / math.sqrt(max(sizes.sum() / len(rows), 1))
    surface.axes[:, :-1] = np.vstack([axes, direction / max((gaps @ direction).std(), 1e-3)])
    surface.axes[:, -1] = -surface.axes[:, :-1] @ centre
