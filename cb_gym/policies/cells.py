"""Every map from cells of contexts to arms, where a cell is what lies nearest to one centre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from ..compiled.native.jit import kernel
from ..core.actions.arms import MAX_ARMS
from ..core.contexts.clusters import k_means, sample
from ..core.errors import InputError
from ..core.settings import whole_number
from ..core.spec import Spec
from .discrete import MAX_CONTEXTS
from .partitions import Partitions, every_map
from .policy_class import check_arms, check_listable


@dataclass(frozen=True, eq=False)
class Cells(Partitions):
    """Any arm in each cell: K^cells policies.

    Args:
        centres: `(cells, d)`. A flattened context lies in the cell of the nearest.
        counts: for several partitions, how many of the centres belong to each, in order.
        spans: what each feature is divided by before a distance is taken; by default 1.

    >>> Cells(2, centres=[[0], [10]]).advise(np.array([[1], [8]])).tolist()
    [[0, 1, 0, 1], [0, 0, 1, 1]]
    """

    _advice_is_checked = True

    n_arms: int
    centres: np.ndarray = field(repr=False)
    counts: Sequence[int] = ()
    spans: Any = field(default=1.0, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_arms", whole_number("n_arms", self.n_arms, most=MAX_ARMS))
        centres, spans = _checked_rows(self.centres, "centres"), np.array(self.spans, np.float32)
        given = tuple(self.counts) or (len(centres),)
        counts = tuple(whole_number("A count of cells", each, most=MAX_CONTEXTS) for each in given)
        if sum(counts) != len(centres):
            raise InputError(f"Cells has {len(centres)} centres, but counts of {counts}.")
        if spans.shape not in ((), centres.shape[1:]) or not (spans > 0).all():
            raise InputError("Cells needs spans above 0: one for all features, or one for each.")
        for name, value in (("centres", centres), ("counts", counts), ("spans", spans)):
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, env: gym.Env | Spec) -> "Cells":
        """The partitions that a table or a log publishes, from coarse to fine."""
        spec = Spec.of(env)
        if spec.clusters is None or spec.clusters.centres is None:
            raise InputError(
                "Only a table or a log publishes cells. For this problem, find them in some of its "
                "contexts: cb_gym.policies.Cells.fit(contexts, n_arms, n_cells)."
            )
        return cls(spec.n_arms, *spec.clusters.centres)

    @classmethod
    def fit(cls, contexts: Any, n_arms: int, n_cells: int) -> "Cells":
        """One partition, by k-means on `contexts` as the env gives them."""
        count = whole_number("n_cells", n_cells, most=MAX_CONTEXTS)
        return cls(n_arms, *k_means(sample(_checked_rows(contexts, "contexts")), [count]))

    @property
    def size(self) -> int:
        return sum(self.n_arms**count for count in self.counts)

    @property
    def n_partitions(self) -> int:
        return len(self.counts)

    @property
    def n_cells(self) -> int:
        return max(self.counts)

    @property
    def cell_counts(self) -> tuple[int, ...]:
        return tuple(self.counts)

    def cells(self, contexts: np.ndarray) -> np.ndarray:
        flat = np.require(contexts, np.float32, ["C", "W"]).reshape(len(contexts), -1)
        self.check_fits(self.n_arms, flat.shape[1:])
        cells = np.zeros((len(flat), len(self.counts)), np.int16)
        centres, counts = self._measured
        _nearest(centres, counts, flat / self.spans, cells)
        return cells

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        check_listable(self)
        pairs = zip(self.cells(contexts).T, self.counts, strict=True)
        return np.hstack([every_map(cells, count, self.n_arms) for cells, count in pairs])

    def check_fits(self, n_arms: int, context_shape: tuple[int, ...]) -> None:
        check_arms(self, self.n_arms, n_arms)
        if (width := self.centres.shape[1]) != math.prod(context_shape):
            raise InputError(
                f"The cells' centres have {width} features; contexts have shape {context_shape}."
            )

    @cached_property
    def _measured(self) -> tuple[np.ndarray, ...]:
        return self.centres / self.spans, np.array(self.counts)


def _checked_rows(given: Any, name: str) -> np.ndarray:
    try:
        rows = np.asarray_chkfinite(given, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cells needs {name} of finite numbers: {error}") from None
    if rows.ndim < 2 or not rows.size:
        raise InputError(f"Cells needs {name} of shape (rows, features), not {rows.shape}.")
    return rows.reshape(len(rows), -1).copy()


# Not a matrix product: its rounding, and so a near tie, would depend on the number of rows.
@kernel
def _nearest(
    centres: np.ndarray,
    counts: np.ndarray,
    contexts: np.ndarray,
    cells: np.ndarray,
) -> None:
    for t in range(len(contexts)):
        x, first = contexts[t], 0
        for partition in range(len(counts)):
            least, nearest = np.float32(np.inf), 0
            for cell in range(counts[partition]):
                distance, row = np.float32(0), np.uint64(first + cell)
                for j in range(len(x)):
                    distance += (x[j] - centres[row, j]) ** 2
                nearest = cell if distance < least else nearest
                least = min(least, distance)
            cells[t, partition] = nearest
            first += counts[partition]
