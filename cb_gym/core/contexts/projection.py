"""From sparse rows to a few dense features, for the agents that need those."""

import functools
from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from .sparse import SparseRows

DIRECTIONS = 64
# Rows this narrow are cheap to write out in full.
MOST_COPIED = 256

_MOST_KNOWN = 2**14
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map from `width` sparse features to `size` dense ones.

    With `directions`, it is `rows[:, known] @ directions - centre`. Without, each feature is added
    to one that its hash picks, with a sign; or it is copied, if there is room for all. The features
    in `numbers` take no part in that: they come first, as they are.
    """

    width: int
    size: int
    known: np.ndarray | None = field(default=None, repr=False)
    directions: np.ndarray | None = field(default=None, repr=False)
    centre: np.ndarray | None = field(default=None, repr=False)
    numbers: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        shapes = [getattr(each, "shape", ()) for each in (self.known, self.directions, self.centre)]
        size = self._projected
        if size < 0 or (any(shapes) and shapes[1:] != [(*shapes[0], size), (size,)]):
            raise InputError(f"The parts of a Projection to {self.size} features are {shapes}.")

    @property
    def is_a_copy(self) -> bool:
        return self.size == self.width

    def __call__(self, rows: SparseRows) -> np.ndarray:
        if self.is_a_copy:
            return rows.toarray()
        if self.numbers is None:
            return self._of_the_rest(rows)
        numbers, rest = rows.split(self.numbers)
        return np.hstack([numbers, self._of_the_rest(rest)])

    @property
    def _projected(self) -> int:
        return self.size - (0 if self.numbers is None else len(self.numbers))

    def _of_the_rest(self, rows: SparseRows) -> np.ndarray:
        if not self._projected:
            return np.zeros((len(rows), 0), np.float32)
        if self.known is None:
            return self._hashed(rows.copy(), self._projected)
        return _among(self.known, rows).tocsr() @ self.directions - self.centre

    def _hashed(self, rows: SparseRows, size: int) -> np.ndarray:
        mixed = (rows.indices.astype(np.uint64) + np.uint64(1)) * _GOLDEN
        mixed = ((mixed ^ (mixed >> np.uint64(29))) * _GOLDEN >> np.uint64(32)).astype(np.int64)
        firsts = np.repeat(np.arange(len(rows)) * size, np.diff(rows.starts))
        signed = np.where(mixed % 2, rows.values, -rows.values)
        sums = np.bincount(firsts + mixed // 2 % size, signed, len(rows) * size)
        return sums.astype(np.float32).reshape(len(rows), size)


def projection_for(
    width: int, size: int, sample: SparseRows | None, numbers: np.ndarray
) -> Projection:
    """To `numbers` and at most `size` more features, unless all can be copied."""
    if not size:
        return Projection(width, 0)
    if width <= max(size + len(numbers), MOST_COPIED):
        return Projection(width, width)
    found = sample and _principal(sample, size, tuple(numbers.tolist()))
    if not len(numbers):
        return found or Projection(width, size)
    parts = (found.known, found.directions, found.centre) if found else (None, None, None)
    return Projection(width, len(numbers) + (found.size if found else size), *parts, numbers)


@functools.lru_cache(maxsize=2)  # Every agent and seed of a comparison asks for the same one.
def _principal(sample: SparseRows, size: int, numbers: tuple[int, ...]) -> Projection | None:
    """The leading singular directions of the commonest other features, each standardised."""
    from sklearn.utils.extmath import randomized_svd

    if not (sample := sample.split(np.array(numbers, np.int64))[1]).size:
        return None
    seen, counts = np.unique(sample.listed[0], return_counts=True)
    known = np.sort(seen[np.argsort(-counts, kind="stable")[:_MOST_KNOWN]])
    matrix = _among(known, sample).tocsr().astype(np.float64)
    directions = randomized_svd(matrix, size, n_iter=4, random_state=0)[2].T
    stds = (matrix @ directions).std(axis=0)
    varied = stds > 1e-6 * stds.max()
    directions = np.ascontiguousarray(directions[:, varied] / stds[varied], np.float32)
    centre = (matrix @ directions).mean(axis=0).astype(np.float32)
    return Projection(sample.width, len(centre), known, directions, centre)


def _among(known: np.ndarray, rows: SparseRows) -> SparseRows:
    """Only the `known` features, numbered as they are there."""
    rows = rows.copy()
    places = np.minimum(known.searchsorted(rows.indices), len(known) - 1)
    values = np.where(known[places] == rows.indices, rows.values, np.float32(0))
    return SparseRows(rows.starts, places.astype(np.int32), values, len(known))
