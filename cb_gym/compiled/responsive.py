"""Plays rounds whose feedback is no table of losses: slates, an adversary's and a replayed log's.

Each is a world: a state that implements `respond`. Losses arrive at once, and there is no budget.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.agent import Decision
from .draws import sample, uniform
from .loop import Turn, choose, learn, lift
from .native.jit import generic, kernel

_ROUND, _DRAW, _LEARNED, _UNTAUGHT = range(4)


class Slots(NamedTuple):
    """One round's draws, with a row for each."""

    free: np.ndarray  # The arms that it was drawn from.
    notes: np.ndarray
    arms: np.ndarray
    chances: np.ndarray
    losses: np.ndarray
    heeded: np.ndarray  # Whether the agent learns it. One that it does not is no round to it.


@generic
def respond(world: Any, row: int, x: np.ndarray, slots: Slots) -> None:
    """Write the `losses` and `heeded` of the arms that were drawn in a row."""


class Played(NamedTuple):
    """`(n, k)` each, of the rows that were reached."""

    arms: np.ndarray
    chances: np.ndarray
    heeded: np.ndarray


def play_world(
    agent: Any,
    contexts: Any,
    masks: np.ndarray | None,
    world_from: Callable[[int], Any],
    size: int = 1,
    first_draw: int | None = None,
    most: int = sys.maxsize,
) -> Played:
    """Play a block's contexts with `size` draws each, until the agent has heeded `most`.

    Args:
        world_from: gives the world whose row 0 is this row of the block.
        first_draw: where draws are numbered apart from the agent's rounds, the next one's number.
    """
    count, n_arms, seen = len(contexts), agent.spec.n_arms, agent._contexts.standardised(contexts)
    masks = np.ones((count, n_arms), np.bool_) if masks is None else masks
    played = Played(*(np.zeros((count, size), kind) for kind in (np.int64, float, np.bool_)))
    notes = np.zeros((size, n_arms), np.bool_), np.zeros((size, agent._note_width))
    slots = Slots(*notes, *(np.zeros(size, kind) for kind in (np.int64, float, float, np.bool_)))
    row, goal, at_once = 0, agent.rounds_learned + most, agent._most_rows(seen)
    while row < count and agent.rounds_learned < goal:
        # Python takes the round at which the agent refits, and those that it remembers.
        quota = 0 if agent._early else min(agent._rounds_to_a_stop(), goal - agent.rounds_learned)
        some = slice(row, min(count, row + min(at_once, 1 + quota)))
        inputs = agent.kernel_inputs(seen[some])
        agent._grow_tables(inputs, np.array([0, len(inputs) - 1]))
        draw = -1 if first_draw is None else first_draw + row * size
        clock = np.array([agent.rounds_played, draw, agent.rounds_learned, 0])
        rows = inputs, masks[some], *(each[some] for each in played)
        terms = agent._p, clock, agent.rounds_learned + quota, agent._key, agent._terms
        if (done := _play(agent.kernel_state, world_from(row), rows, slots, *terms)) < 0:
            raise agent._no_distribution(clock[_ROUND], agent._p)
        agent.rounds_played, agent.rounds_learned = clock[[_ROUND, _LEARNED]].tolist()
        row += done
        if clock[_UNTAUGHT]:
            _teach(agent, inputs[done - 1 : done], seen[row - 1], slots)
    return Played(*(each[:row] for each in played))


def _teach(agent: Any, inputs: Any, context: Any, slots: Slots) -> None:
    for slot in np.flatnonzero(slots.heeded).tolist():
        own = (each[slot : slot + 1].copy() for each in slots[:2])
        memo, arm = (
            (agent._mark, (inputs, *own, *agent._one_outcome), context),
            slots.arms.item(slot),
        )
        decision = Decision(arm, slots.chances.item(slot), memo=memo)
        agent._update(decision, arm, slots.losses.item(slot))


@kernel(exact=True)
def _play(
    state: Any,
    world: Any,
    rows: tuple[np.ndarray, ...],
    slots: Slots,
    p: np.ndarray,
    clock: np.ndarray,
    stop: int,
    key: int,
    terms: tuple[float, float, float, float, float],
) -> int:
    """Return how many rows were played, or −1 if `p` was no distribution.

    It leaves a row untaught that has an unusual loss, or would bring the losses to `stop`.
    """
    inputs, masks, all_arms, all_chances, all_heeded = rows
    origin, width, low, high, floor = terms
    free, notes, arms, chances, losses, heeded = slots
    for row in range(len(inputs)):
        x, t = inputs[row], clock[_ROUND]
        for slot in range(len(arms)):
            for arm in range(len(p)):
                free[slot, arm] = free[slot - 1, arm] if slot else masks[row, arm]
            if slot:
                free[slot, arms[slot - 1]] = False
            for at in range(notes.shape[1]):
                notes[slot, at] = 0
            choose(state, Turn(t, x, free[slot], notes[slot]), p)
            if floor:
                lift(p, free[slot], floor)
            draw = t if clock[_DRAW] < 0 else clock[_DRAW] + row * len(arms) + slot
            arms[slot] = all_arms[row, slot] = sample(p, free[slot], uniform(key, draw))
            if arms[slot] < 0:
                return -1
            chances[slot] = all_chances[row, slot] = p[arms[slot]]
        respond(world, row, x, slots)
        for slot in range(len(arms)):
            all_heeded[row, slot] = heeded[slot]
            clock[_ROUND] += heeded[slot]
            clock[_UNTAUGHT] |= heeded[slot] and not low <= losses[slot] <= high
        clock[_UNTAUGHT] |= clock[_ROUND] > t and clock[_LEARNED] + clock[_ROUND] - t >= stop
        if clock[_UNTAUGHT]:
            return row + 1
        for slot in range(len(arms)):
            if heeded[slot]:
                turn = Turn(clock[_LEARNED], x, free[slot], notes[slot])
                learn(state, turn, arms[slot], chances[slot], (losses[slot] - origin) / width)
                clock[_LEARNED] += 1
    return len(inputs)
