"""A Gaussian kernel through landmarks: the features of Nyström's method."""

import numpy as np

from cb_gym.compiled import kernel, simd

from .whitening import whitening_of

JITTER = 1e-4


def squared_distances(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    norms, own = (points**2).sum(axis=1), (landmarks**2).sum(axis=1)
    return np.maximum(norms[:, None] + own - 2 * points @ landmarks.T, 0)


def nystrom_whitening(similarities: np.ndarray) -> np.ndarray:
    """From those among the landmarks: the matrix that turns a point's into its features."""
    return whitening_of(similarities + JITTER * np.eye(len(similarities)))


@kernel(inline=True)
def compare(columns: np.ndarray, decay: float, z: np.ndarray, similarities: np.ndarray) -> None:
    """Write exp(−decay·squared distance) from `z` to each landmark, of which each is a column."""
    for first in range(0, len(similarities), simd.WIDTH):
        squares = simd.full(np.float32(0))
        for j in range(len(z)):
            gaps = simd.load(columns[j], first) - z[j]
            squares += gaps * gaps
        simd.store(similarities, first, simd.exp(simd.maximum(squares * np.float32(-decay), -30)))
