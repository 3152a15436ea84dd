"""An approximate oracle for linear policies. Unlike `Ridge`, one factorisation fits many costs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import kernel, positive

from ..models.model import check_memory
from .oracle import Answer, Oracle, Sample, Solver


@dataclass(frozen=True)
class LeastSquares(Oracle):
    """Ridge regression of each arm's cost; the policy plays the arm of least prediction.

    For explore-first and ε-greedy an arm's cost is its loss in the rounds that played it, without
    importance weights. Where arms have features, they share the weights. A call on n contexts
    costs O(ndK), after O(nd² + Kd³) once for those contexts.

    Args:
        ridge: the penalty on the weights of the standardised features.
    """

    ridge: float = 10.0

    def __post_init__(self) -> None:
        positive("ridge", self.ridge)

    def check_fits(self, spec: Spec) -> None:
        check_memory("The linear oracle", 8 * spec.context_shape[-1] ** 2, spec)

    @property
    def regresses(self) -> bool:
        return True

    def solver(self, sample: Sample, spec: Spec, key: int) -> Solver:
        features, plays = _by_arm(sample.contexts), sample.plays
        every: slice | np.ndarray = slice(None)
        # Each regression, with the rows and the arms whose costs it takes.
        if plays is None or spec.has_arm_features:
            counts = sample.counts[:, None].repeat(features.shape[1], 1) if plays is None else plays
            parts = [(self._regression(features, counts), every, every)]
        else:
            played = ((np.flatnonzero(each), slice(a, a + 1)) for a, each in enumerate(plays.T))
            parts = [(self._regression(features[r], plays[r, arm]), r, arm) for r, arm in played]

        def solve(costs: np.ndarray) -> Answer:
            policy = np.concatenate([fit(costs[rows, arms]) for fit, rows, arms in parts])[None]
            return Answer(policy, self.advise(policy, sample.contexts, spec)[:, 0])

        return solve

    def _regression(
        self, features: np.ndarray, counts: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From costs, each a sum over `counts` rounds, to each arm's weights and bias."""
        rows, sets, width = features.shape
        totals = np.maximum(counts.sum(axis=0), 1)
        means = np.einsum("ns,nsd->sd", counts, features) / totals[:, None]
        centred, counts = (features - means).reshape(rows * sets, width), counts.ravel()
        scales = np.sqrt(counts @ centred**2 / totals.sum())
        # Rounding in the mean leaves a constant feature a tiny std.
        scales[scales <= 1e-12 * abs(means).max(axis=0)] = np.inf
        centred /= scales
        used = counts > 0
        solved = _ridge_solver(centred[used] * np.sqrt(counts[used, None]), self.ridge)

        def fit(costs: np.ndarray) -> np.ndarray:
            targets = costs.reshape(rows * sets, costs.shape[1] // sets)
            weights = solved(centred.T @ targets).T / scales
            biases = costs.sum(axis=0) / totals - (weights * means).sum(axis=1)
            return np.column_stack([np.broadcast_to(weights, (len(biases), width)), biases])

        return fit

    def advise(self, policies: np.ndarray, contexts: np.ndarray, spec: Spec) -> np.ndarray:
        advice = np.zeros((len(contexts), len(policies)), np.int16)
        _advise(policies, _by_arm(contexts), advice)
        return advice

    def no_policies(self, spec: Spec) -> np.ndarray:
        """A policy is each arm's weights, and then its bias."""
        return np.empty((0, spec.n_arms, spec.context_shape[-1] + 1))


def _ridge_solver(rows: np.ndarray, ridge: float) -> Callable[[np.ndarray], np.ndarray]:
    """From v to (XᵀX + ridge·I)⁻¹v; by Woodbury's identity where rows are fewer than features."""
    if len(rows) >= rows.shape[1]:
        return np.linalg.inv(rows.T @ rows + ridge * np.eye(rows.shape[1])).__matmul__
    inverse = np.linalg.inv(rows @ rows.T + ridge * np.eye(len(rows)))
    return lambda v: (v - rows.T @ (inverse @ (rows @ v))) / ridge


def _by_arm(contexts: np.ndarray) -> np.ndarray:
    """`(n, K, d)`, or `(n, 1, d)` where the arms share a context."""
    sets = contexts.shape[1] if contexts.ndim == 3 else 1
    return contexts.reshape(len(contexts), sets, contexts.shape[-1])


# Not a matrix product: its rounding, and so a near tie, would depend on the number of rows.
@kernel
def _advise(policies: np.ndarray, features: np.ndarray, advice: np.ndarray) -> None:
    for row in range(len(features)):
        for f in range(len(policies)):
            least = np.inf
            for arm in range(policies.shape[1]):
                weights, x = policies[f, arm], features[row, min(arm, features.shape[1] - 1)]
                score = weights[len(x)]
                for j in range(len(x)):
                    score += weights[j] * x[j]
                if score < least:
                    least, advice[row, f] = score, arm
