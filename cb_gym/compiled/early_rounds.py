"""An agent's first rounds, kept so that it can learn them again when its `LossScale` widens."""

from typing import Any

import numpy as np

from ..core.spec import Spec
from .keeper import Keeper

_ENOUGH_ROUNDS, _MOST_ROUNDS = 2**11, 2**15
_MOST_BYTES = 2**24
_COLUMNS = ("contexts", "masks", "arms", "probabilities", "losses")


class EarlyRounds:
    """An agent lets these go, and its scale settles, once it has learned from `enough` rounds.

    While the scale is in doubt it keeps up to `limit`.
    """

    def __init__(self, spec: Spec) -> None:
        self._n_arms = spec.n_arms
        size = 4 * spec.values_a_round - 3 * spec.n_arms
        self.limit = min(_MOST_ROUNDS, max(64, _MOST_BYTES // size))
        self.enough = min(_ENOUGH_ROUNDS, self.limit)
        contexts, none = spec.contexts.zeros(0), np.zeros(0)
        masks = np.zeros((0, spec.n_arms), np.bool_)
        self._chunks: list[Any] = [(contexts, masks, none.astype(np.int64), none, none)]

    def add(self, rows: tuple[np.ndarray, ...], losses: np.ndarray) -> None:
        """The first of the loop's `Rows`, one for each of `losses`."""
        _, masks, _, _, arms, probabilities, contexts = rows
        kept = (each[: len(losses)].copy() for each in (contexts, masks, arms, probabilities))
        self._chunks.append((*kept, losses))

    def columns(self) -> list[np.ndarray]:
        """Contexts as kernels read them, masks, arms, probabilities and losses."""
        self._chunks = [[np.concatenate(each) for each in zip(*self._chunks, strict=True)]]
        return self._chunks[0]

    def widened(self, spec: Spec) -> "EarlyRounds":
        """The same rounds, with room for more candidates."""
        contexts, masks, *rest = self.columns()
        wider, more = EarlyRounds(spec), (0, spec.n_arms - self._n_arms)
        padded = np.pad(contexts, ((0, 0), more, (0, 0))), np.pad(masks, ((0, 0), more))
        wider._chunks = [(*padded, *rest)]
        return wider

    def keep_in(self, keeper: Keeper) -> None:
        """For an agent's `keep`."""
        kept = [
            keeper.rows(f"early_{name}", column, below=self._n_arms)
            for name, column in zip(_COLUMNS, self.columns(), strict=True)
        ]
        keeper.check(len(set(map(len, kept))) == 1, "the early rounds differ in length")
        keeper.check(np.all(kept[3] > 0), "an early probability is 0")
        self._chunks = [kept]
