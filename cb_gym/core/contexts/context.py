"""What is known of a round, however it is packed."""

from typing import NamedTuple

import numpy as np

from .sparse import SparseRows

# Finite, because Gymnasium's checker warns of infinite bounds.
UNBOUNDED = float(np.finfo(np.float32).max)


class Context(NamedTuple):
    """The contexts of `n` rounds, from `spec.contexts.parts`. Any part may be empty.

    Attributes:
        numbers: `(n, d)`, which the arms share.
        sparse: `n` rows of the words, ids and categories that they share.
        arm_numbers: `(n, K, e)`, of each arm.
        arm_sparse: `n·K` rows, with a round's arms one after another.

    >>> import cb_gym
    >>> spec = cb_gym.Spec.offering(2, {"age": "number"}, {"price": "number", "brand": "category"})
    >>> rows = spec.candidates.read({"age": 31}, [{"price": 5, "brand": "a"}, {"price": 7}], 2)
    >>> context = spec.contexts.parts(rows[None])
    >>> context.numbers.tolist(), context.arm_numbers.tolist(), context.arm_sparse.size
    ([[31.0]], [[[5.0], [7.0]]], 1)
    """

    numbers: np.ndarray
    sparse: SparseRows
    arm_numbers: np.ndarray
    arm_sparse: SparseRows

    @classmethod
    def of(cls, count: int, n_arms: int = 0, **parts: np.ndarray | SparseRows) -> "Context":
        """So many rounds, in which the parts that are not given are empty."""
        numbers = np.zeros((count, 0), np.float32), np.zeros((count, n_arms, 0), np.float32)
        empty = SparseRows.empty(count, 0), SparseRows.empty(count * n_arms, 0)
        return cls(numbers[0], empty[0], numbers[1], empty[1])._replace(**parts)  # type: ignore[arg-type]
