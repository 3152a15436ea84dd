"""A row of numbers for each sparse feature that a state has learned from, and none for the rest."""

from typing import Any, NamedTuple

import numpy as np

from ..core.contexts.sparse import MAX_WIDTH, SparseRows
from ..core.errors import InputError
from ..core.memory import aligned_zeros
from .keeper import Keeper
from .native import sparse_type  # noqa: F401 (It teaches Numba the type.)
from .native.jit import kernel
from .native.memory import prefetch
from .native.simd import padded

MOST_TABLE_BYTES = 2**32

_FIRST_ROOM = 64
_GROWTH = 4
_MANY_ROWS, _FAR_AHEAD = 2**15, 32
_SLOTS_A_ROW = 2  # At least, so that a feature is seldom far from its first slot.
_AHEAD = 32
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)
_STEP = np.uint64(MAX_WIDTH)


class FeatureTable(NamedTuple):
    """Put one anywhere in an agent's state. It is given room before the agent learns.

    `look_up` and `enter` list a context as `places` in `rows`, with their `values`.
    """

    rows: np.ndarray  # Row 0 is blank: it stands for all unseen features, and starts new ones.
    features: np.ndarray  # The index of each row's.
    size: np.ndarray  # How many rows are in use.
    slots: np.ndarray  # A hash table of places, each marked as `_slot` says; 0 is free.
    places: np.ndarray  # Scratch, as is the next.
    values: np.ndarray

    @classmethod
    def start(cls, blank: np.ndarray) -> "FeatureTable":
        """`blank` is the row of a feature about which nothing is known."""
        return _table(np.array(blank, np.float32).reshape(1, -1), np.zeros(1, np.int32), 0)

    def with_room(self, contexts: SparseRows) -> "FeatureTable":
        """This table, or a larger one, that can enter all of `contexts`."""
        size = self.size.item()
        if min(size + contexts.size, contexts.width + 1) <= len(self.features):
            return self
        unseen = np.empty(contexts.size, np.int32)
        more = _list_unseen(self.slots, contexts, unseen)
        if more > size:  # Fewer cannot waste much room by their repeats.
            more = 1 + int(np.count_nonzero(np.diff(np.sort(unseen[:more]))))  # `unique` is slow.
        if size + more <= len(self.features):
            return self
        return _table(self.rows, self.features[:size], more, contexts.width)

    def keep(self, keeper: Keeper) -> "FeatureTable":
        size = self.size.item()
        rows, width = self.rows[:size], self.rows.shape[1]
        # Some files have rows that were padded to whole lanes.
        if keeper.loading and np.shape(keeper.values.get("rows", ()))[1:] == (padded(width),):
            rows = np.zeros((0, padded(width)), np.float32)
        rows = np.ascontiguousarray(keeper.rows("rows", rows)[:, :width])
        features = keeper.rows("features", self.features[:size], below=MAX_WIDTH)
        keeper.check(len(rows) == len(features) > 0, "rows and features differ in number")
        return _table(rows, features, 0) if keeper.loading else self

    def __reduce__(self) -> tuple[Any, ...]:
        size = self.size.item()
        return _table, (self.rows[:size], self.features[:size], 0)


def with_room(state: Any, contexts: SparseRows) -> Any:
    """`state`, with room for `contexts` in every table inside it; itself, if they have that."""
    if isinstance(state, FeatureTable):
        return state.with_room(contexts)
    for place, part in enumerate(state):
        if isinstance(part, tuple) and (grown := with_room(part, contexts)) is not part:
            parts = (*state[:place], grown, *state[place + 1 :])
            state = getattr(state, "_make", tuple)(parts)
    return state


def _table(
    rows: np.ndarray, features: np.ndarray, more: int, possible: int = MAX_WIDTH
) -> FeatureTable:
    """With room for `more` of the `possible` features. `rows` is taken over if it has that."""
    size, width = len(features), rows.shape[1]
    most = MOST_TABLE_BYTES // (4 * width + 16 * _SLOTS_A_ROW)
    if min(size + more, possible + 1) > most:
        raise InputError(
            f"The model has met {size + more - 1:,} features, and keeps {width:,} numbers for "
            f"each; the limit is {MOST_TABLE_BYTES / 2**30:g} GiB. Hash them into fewer."
        )
    most = min(most, max(possible + 1, size))
    room = min(max(_FIRST_ROOM, (_GROWTH if more else 2) * size, size + more + more // 2), most)
    if len(rows) < room:  # Pages cost nothing until they are written, and a move costs much.
        ahead = 1 if room == _FIRST_ROOM else _FAR_AHEAD if more and size > _MANY_ROWS else 2
        old, count = rows, min(ahead * room, most)
        rows = aligned_zeros((count, width), np.float32)
        rows[:size] = old[:size]
    table = FeatureTable(
        rows,
        np.zeros(room, np.int32),
        np.array([size]),
        np.zeros(1 << (_SLOTS_A_ROW * max(room - 1, 1) - 1).bit_length(), np.uint32),
        np.zeros(room, np.uint64),
        np.zeros(room, np.float32),
    )
    table.features[:size] = features
    _fill_slots(table.slots, table.features[:size])
    return table


@kernel(inline=True)
def look_up(table: FeatureTable, x: SparseRows) -> Any:
    """List the features of `x`, and return how many are listed. It changes nothing learned.

    Those not seen are listed as one, at place 0, with their Euclidean length.
    """
    count, unseen, width = np.uint64(0), np.float32(0), table.rows.shape[1]
    for at in range(x.start, x.stop):
        # In a block, the features that follow are the next rounds': their memory comes meanwhile.
        prefetch(table.slots, _first_slot(table.slots, _later(x, at, 2 * _AHEAD)))
        soon = _place(table.slots, _first_slot(table.slots, _later(x, at, _AHEAD)))
        prefetch(table.rows, np.int64(soon) * width)
        prefetch(table.rows, np.int64(soon) * width + width - 1)
        place, value = _place(table.slots, _slot(table.slots, x.indices[at])[0]), x.values[at]
        table.places[count], table.values[count] = place, value
        count += np.uint64(place != 0)
        unseen += value * value * np.float32(place == 0)
    table.places[count], table.values[count] = 0, np.sqrt(unseen)
    return np.int64(count) + (unseen > 0)


@kernel(inline=True)
def enter(table: FeatureTable, x: SparseRows) -> Any:
    """`look_up`, but each new feature gets a row. Only for the context that `learn` was given."""
    for at in range(x.start, x.stop):
        slot, mark = _slot(table.slots, x.indices[at])
        if table.slots[slot] == 0:
            place = np.uint64(table.size[0])
            if table.size[0] == len(table.features):
                raise IndexError("The table is full: call its with_room first.")
            table.slots[slot] = mark | place
            table.features[place] = x.indices[at]
            for j in range(table.rows.shape[1]):
                table.rows[place, j] = table.rows[0, j]
            table.size[0] += 1
        table.places[at - x.start] = _place(table.slots, slot)
        table.values[at - x.start] = x.values[at]
    return np.int64(x.stop - x.start)


@kernel(inline=True)
def _later(x: SparseRows, at: int, steps: int) -> Any:
    return x.indices[np.uint64(min(np.int64(at) + steps, np.int64(x.end) - 1))]  # type: ignore[attr-defined]


@kernel(inline=True)
def _first_slot(slots: np.ndarray, feature: int) -> Any:
    """No two indices below the number of slots share one, so a full table is never searched."""
    index, last = np.uint64(feature), np.uint64(len(slots) - 1)
    return (index * _GOLDEN + ((index & ~last) * _GOLDEN >> _HALF)) & last


@kernel(inline=True)
def _slot(slots: np.ndarray, feature: int) -> Any:
    """The feature's own, or the free one that it would take; and what it holds beside the place.

    That is the index's bits above the slots', and the steps from its first slot, which tells the
    other bits. So a slot fits in 32.
    """
    last = np.uint64(len(slots) - 1)
    slot, mark = _first_slot(slots, feature), np.uint64(feature) & ~last
    while (np.uint64(slots[slot]) ^ mark > last) & (slots[slot] != 0):
        slot, mark = (slot + _ONE) & last, (mark + _STEP) & _LOW_HALF
    return slot, mark


@kernel(inline=True)
def _place(slots: np.ndarray, slot: int) -> Any:
    return np.uint64(slots[slot]) & np.uint64(len(slots) - 1)


@kernel
def _fill_slots(slots: np.ndarray, features: np.ndarray) -> None:
    for place in range(1, len(features)):
        prefetch(slots, _first_slot(slots, features[min(place + _AHEAD, len(features) - 1)]))
        slot, mark = _slot(slots, features[place])
        slots[slot] = mark | np.uint64(place)


@kernel
def _list_unseen(slots: np.ndarray, contexts: SparseRows, unseen: np.ndarray) -> int:
    count = 0
    for at in range(contexts.start, contexts.stop):
        prefetch(slots, _first_slot(slots, _later(contexts, at, _AHEAD)))
        unseen[count] = contexts.indices[at]
        count += slots[_slot(slots, contexts.indices[at])[0]] == 0
    return count
