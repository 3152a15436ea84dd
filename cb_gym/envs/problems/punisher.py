"""The adversary of `Adaptive-v0`, as a world of the compiled loop."""

from typing import Any, NamedTuple

import numpy as np

from ...compiled.native.jit import implements
from ...compiled.responsive import Slots, play_world, respond
from ...core.block import Block


class Punished(NamedTuple):
    plays: np.ndarray
    memory: float
    contexts: np.ndarray  # The number of each row's.
    losses: np.ndarray
    expected: np.ndarray


def play_against(agent: Any, plays: np.ndarray, memory: float, block: Block) -> tuple[Any, ...]:
    """The block as the adversary made it, the arms and their probabilities."""
    rows = block.contexts.argmax(axis=1), block.losses.copy(), block.expected.copy()
    played = play_world(
        agent, block.contexts, None, lambda row: Punished(plays, memory, *(x[row:] for x in rows))
    )
    return Block(block.contexts, *rows[1:]), played.arms[:, 0], played.chances[:, 0]


@implements(respond, Punished)
def _respond(world: Punished, row: int, x: np.ndarray, slots: Slots) -> None:
    plays, favourite = world.plays[world.contexts[row]], 0
    for arm in range(len(plays)):
        favourite = arm if plays[arm] > plays[favourite] else favourite
    if plays[favourite] > 0:
        world.losses[row, favourite] = 1 - world.losses[row, favourite]
        world.expected[row, favourite] = 1 - world.expected[row, favourite]
    for arm in range(len(plays)):
        plays[arm] *= world.memory
    plays[slots.arms[0]] += 1
    slots.losses[0], slots.heeded[0] = world.losses[row, slots.arms[0]], True
