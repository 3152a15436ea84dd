"""A history whose contexts are also kept on one scale, for the models that compare them."""

import math
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, by_reference, keeps, kernel

from .history import History, Schedule, add_round, filled, start_history

_LEVELS = 33
_RANK_SD = 0.29  # Of a uniform rank in [0, 1].
# An indicator that is set counts as this many standard deviations, however rare it is.
_INDICATOR = 1.5
MOST_ROWS = 30_000
_LEAST_ROWS = 600
_MOST_CELLS = 2**22
_LAST_RESCALING = 4096
EVICTIONS_A_DOUBLING = 16


@keeps("quantiles", "centres", "slopes", "two_valued")
@by_reference
class Scaling(NamedTuple):
    """Puts features on one scale, whatever their units and tails."""

    quantiles: np.ndarray  # (d, levels)
    centres: np.ndarray
    slopes: np.ndarray
    two_valued: np.ndarray


def fit_scaling(scaling: Scaling, quantiles: np.ndarray) -> None:
    """Set `scaling` from evenly spaced quantiles or sorted values, a row for each feature."""
    levels = np.linspace(0, quantiles.shape[1] - 1, _LEVELS).round().astype(int)
    quantiles = np.asarray(quantiles[:, levels], np.float64, order="C")
    low, high, inner = quantiles[:, :1], quantiles[:, -1:], quantiles[:, 1:-1]
    two_valued = ((quantiles == low) | (quantiles == high)).all(axis=1)
    span = np.where(high > low, high - low, np.where(low == 0, 1, abs(low)))[:, 0]
    deviation = np.where(np.ptp(inner, axis=1) > 0, 1.1 * inner.std(axis=1), span / 10)
    scaling.quantiles[:] = quantiles
    scaling.two_valued[:] = two_valued
    scaling.centres[:] = np.where(two_valued, quantiles[:, _LEVELS // 2], inner.mean(axis=1))
    scaling.slopes[:] = 1 / np.where(two_valued, span, deviation)


def start_scaling(width: int) -> Scaling:
    """Until it is fitted, it scales every feature to 0."""
    return Scaling(
        np.zeros((width, _LEVELS), np.float32),
        np.zeros(width),
        np.zeros(width),
        np.ones(width, np.bool_),
    )


@kernel
def scale(scaling: Scaling, x: np.ndarray, z: np.ndarray) -> None:
    """Write the mean of each feature's standardised rank and its value with the tails drawn in.

    Ranks resolve the crowded part of a skewed feature; values keep the gaps between clusters.
    """
    for j in range(len(x)):
        value = (x[j] - scaling.centres[j]) * scaling.slopes[j]
        if scaling.two_valued[j]:
            z[j] = _INDICATOR * (value if abs(value) <= 1 else math.asinh(value) / math.asinh(1))
        else:
            rank = _rank(scaling.quantiles[j], x[j])
            z[j] = 0.5 * (rank - 0.5) / _RANK_SD + math.asinh(value / 2)


@kernel
def _rank(quantiles: np.ndarray, value: float) -> float:
    below = up_to = 0
    for level in range(_LEVELS):
        below += quantiles[level] < value
        up_to += quantiles[level] <= value
    if below < up_to or below == 0 or below == _LEVELS:
        return (below + up_to - 1) / 2 / (_LEVELS - 1)
    left, right = np.float64(quantiles[below - 1]), np.float64(quantiles[below])
    return (below - 1 + (value - left) / (right - left)) / (_LEVELS - 1)


@kernel
def _scale_rows(scaling: Scaling, contexts: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(contexts)):
        scale(scaling, contexts[row], rows[row])


@by_reference
class Memory(NamedTuple):
    history: History  # Oldest first: `evict_and_rescale` drops old rounds before any is replaced.
    rows: np.ndarray  # Its contexts, scaled.
    columns: np.ndarray  # `rows` transposed, to read one feature of many rounds.
    scaling: Scaling
    learns_scaling: bool
    query: np.ndarray  # Scratch: a scaled context.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "history", "scaling")
        keeper.check(self.history.seen[0] <= len(self.rows), "history is longer than the memory")
        if keeper.loading:
            _scale_all(self)


def start_memory(spec: Spec, most_rows: int = MOST_ROWS) -> Memory:
    width = spec.context_shape[-1]
    capacity = min(most_rows, max(_LEAST_ROWS, _MOST_CELLS // max(width, 1)))
    scaling = start_scaling(width)
    published = spec.quantiles is not None and len(spec.quantiles) == width
    if published:
        fit_scaling(scaling, np.asarray(spec.quantiles))
    return Memory(
        history=start_history("Memory", spec, capacity),
        rows=np.zeros((capacity, width), np.float32),
        columns=np.zeros((width, capacity), np.float32),
        scaling=scaling,
        learns_scaling=not published,
        query=np.zeros(width, np.float32),
    )


@kernel
def remember(memory: Memory, x: np.ndarray, arm: int, loss: float, weight: float) -> int:
    """Keep one round, and return its row."""
    if memory.history.seen[0] == len(memory.rows):
        raise IndexError("The agent's memory is full, and no refit has made room.")
    row = add_round(memory.history, x, arm, loss, weight)
    scale(memory.scaling, x, memory.rows[row])
    for j in range(len(x)):
        memory.columns[j, row] = memory.rows[row, j]
    return row


def _longest_gap(memory: Memory) -> int:
    return 1 << max(0, (len(memory.rows) // EVICTIONS_A_DOUBLING).bit_length() - 1)


def next_eviction(
    memory: Memory,
    updates: int,
    first: int = EVICTIONS_A_DOUBLING,
    parts: int = EVICTIONS_A_DOUBLING,
) -> int:
    """Evictions are a power of two apart: by default, about 5% of the rounds in memory."""
    return Schedule(first, parts=parts, longest=_longest_gap(memory)).after(updates)


def evict_and_rescale(memory: Memory, updates: int, *beside: np.ndarray) -> bool:
    """Make room until the next call, and rescale if that is due. True if any row changed.

    The arrays `beside` have a row for each round, and move with the memory.
    """
    size, capacity = memory.history.seen[0], len(memory.rows)
    full = size + _longest_gap(memory) > capacity
    if full:
        kept = capacity * 3 // 4
        for each in (*filled(memory.history), memory.rows, memory.columns.T, *beside):
            each[:kept] = each[size - kept : size]
        memory.history.seen[0] = kept
    return rescale(memory, updates) or bool(full)


def rescale(memory: Memory, updates: int) -> bool:
    """Without published quantiles, take them from the memory each time the updates double."""
    contexts = filled(memory.history)[0]
    due = updates.bit_count() == 1 and updates <= _LAST_RESCALING
    if not (memory.learns_scaling and len(contexts) and due):
        return False
    fit_scaling(memory.scaling, np.sort(contexts, axis=0).T)
    _scale_all(memory)
    return True


def _scale_all(memory: Memory) -> None:
    contexts = filled(memory.history)[0]
    _scale_rows(memory.scaling, contexts, memory.rows)
    memory.columns[:, : len(contexts)] = memory.rows[: len(contexts)].T
