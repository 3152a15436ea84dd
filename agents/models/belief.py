"""What the Bayesian linear models ask of a normal belief about their weights.

`gaussian.py` keeps a full covariance, and `diagonal.py` one variance for each weight.
"""

from typing import Any

import numpy as np

from cb_gym.compiled import generic


@generic
def project(belief: Any, x: Any, arm: int) -> Any:
    """The mean and variance of an arm's linear score, which `posterior_update` then learns of."""


@generic
def project_all(belief: Any, x: Any, means: np.ndarray, variances: np.ndarray) -> None:
    """The mean and variance of every arm's score."""


@generic
def mean_scores(belief: Any, x: Any, means: np.ndarray) -> None:
    """The means alone."""


@generic
def posterior_update(
    belief: Any, arm: int, variance: float, precision: float, gradient: float
) -> None:
    """Condition on a normal observation of the score last projected, whose variance is given.

    `precision` is the observation's, and `gradient` is precision·(observed − mean).
    """


@generic
def note_round(belief: Any, x: Any, arm: int, loss: float, weight: float) -> None:
    """Remember a round, if the belief may have to learn it again with features in other units."""
