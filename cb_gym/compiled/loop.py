"""The one compiled loop, and the two kernels that an algorithm gives it."""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from .draws import sample, uniform
from .native.jit import generic, kernel

AS_GIVEN = -1
NO_ARRIVALS = np.zeros((0, 2), np.int64)


class Turn(NamedTuple):
    """One round, as an algorithm sees it."""

    t: int
    """The round's number, from 0. In `learn`, how many losses came before."""
    x: np.ndarray
    """The context, as the agent encoded it."""
    mask: np.ndarray
    note: np.ndarray
    """What `choose` leaves for `learn`; it starts as zeros."""


@generic
def choose(state: Any, turn: Turn, p: np.ndarray) -> None:
    """Write the round's distribution into `p`, leaving what was learned as it is."""


@generic
def learn(state: Any, turn: Turn, action: int, probability: float, loss: float) -> None:
    """Take in the loss of an earlier round, scaled to [0, 1]. A rare record lies outside."""


@generic
def predict(model: Any, x: np.ndarray, losses: np.ndarray) -> None:
    """Write a model's predicted loss of each arm into `losses`."""


def in_turn(count: int) -> np.ndarray:
    """The arrivals of so many rows, if each loss comes before the next round."""
    return _in_turn(1 << count.bit_length())[:count]


@functools.cache
def _in_turn(count: int) -> np.ndarray:
    return np.arange(count)[:, None] + np.arange(2)


@kernel(exact=True)
def play(
    state: Any,
    rows: tuple[np.ndarray, ...],
    arrivals: np.ndarray,
    p: np.ndarray,
    clock: tuple[int, int, int, int],
    key: int,
    terms: tuple[float, float, float, float, float],
) -> tuple[int, int]:
    """Play the rows from `played` on, and learn from each row once its feedback is due.

    `arrivals` are `(m, 2)`, in order: a row, and how many rows are played when its loss arrives.
    `act` and `update` come through here too, with one row, so both paths run the same machine code.

    `clock` holds `played`, `most_learned`, the number of row 0's round, and the losses so far.

    Where `p` has room for a distribution for each row, each is kept, and the clock stands still.
    With a `key` of `AS_GIVEN` nothing is drawn: the rows hold their actions and probabilities.

    `terms` are a `LossScale`'s origin, width, low and high, and the share of play that is uniform.

    Returns:
        How many rows are played, and how many learned from. It stops early after `most_learned`.
        The first is negative, `-1 - row`, if a row's `p` was no distribution. The second
        is negative, `-1 - learned`, if it stopped before a loss that is not between low and high.
    """
    inputs, masks, notes, losses, actions, probabilities = rows
    played, most_learned, first_round, losses_before = clock
    origin, width, low, high, floor = terms
    n_arms = masks.shape[1]
    stride = n_arms if len(p) > n_arms else 0
    learned = 0
    while True:
        while learned < len(arrivals) and arrivals[np.uint64(learned), 1] <= played:
            row = np.uint64(arrivals[np.uint64(learned), 0])
            action = actions[row]
            loss = losses[row, action]
            if not low <= loss <= high:
                return played, -1 - learned
            turn = Turn(losses_before + learned, inputs[row], masks[row], notes[row])
            learn(state, turn, action, probabilities[row], (loss - origin) / width)
            learned += 1
            if learned == most_learned:
                return played, learned
        if played == len(inputs):
            return played, learned
        row, t = np.uint64(played), first_round + (0 if stride else played)
        chances = p[played * stride :][:n_arms]
        choose(state, Turn(t, inputs[row], masks[row], notes[row]), chances)
        if floor:
            lift(chances, masks[row], floor)
        if key != AS_GIVEN:
            action = sample(chances, masks[row], uniform(key, t))
            if action < 0:
                return -1 - played, learned
            actions[row] = action
            probabilities[row] = chances[action]
        played += 1


@kernel(exact=True)
def lift(p: np.ndarray, mask: np.ndarray, floor: float) -> None:
    allowed = 0
    for arm in range(len(p)):
        allowed += mask[arm]
    for arm in range(len(p)):
        p[arm] = (1 - floor) * p[arm] + floor / allowed * mask[arm]


class Shortcut:
    """Finds `play`'s machine code once for each state: Numba's search costs more than a round."""

    def __init__(self) -> None:
        self._state: Any = None
        self._dtype: Any = None
        self._strides: Any = None

    def play(self, arguments: tuple[Any, ...]) -> tuple[int, int]:
        """Of the arguments, only the state and the inputs may change type between calls."""
        state, inputs = arguments[0], arguments[1][0]
        if (
            state is not self._state
            or inputs.dtype != self._dtype
            or inputs.strides != self._strides
        ):
            types = tuple(map(numba.typeof, arguments))
            self._compiled = play.compile(types)  # type: ignore[attr-defined]
            self._state, self._dtype, self._strides = state, inputs.dtype, inputs.strides
        return self._compiled(*arguments)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Shortcut, ()
