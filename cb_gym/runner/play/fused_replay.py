"""A compiled agent's replay, with the results of stepping the env."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...compiled.native.jit import implements
from ...compiled.responsive import Slots, play_world, respond


class Logged(NamedTuple):
    arms: np.ndarray
    losses: np.ndarray


@implements(respond, Logged)
def _respond(world: Logged, row: int, x: np.ndarray, slots: Slots) -> None:
    slots.losses[0], slots.heeded[0] = world.losses[row], slots.arms[0] == world.arms[row]


def replay_fused(
    replay: Any, agent: Any, rounds: int, advance: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The arms and the losses of the accepted rounds."""
    log, arms, losses = replay.log, [], []
    every, at_once = log.losses, log.features.chunks(log.n_arms)[0].stop
    while rounds and not replay.ended:
        rows = replay.waiting_rows(min(at_once, 2**14))
        own = log.actions[rows].astype(np.int64), every[rows]
        masks = None if log.masks is None else log.masks[rows]
        contexts = log.features.take(rows)

        def world_from(row: int, own: Any = own) -> Logged:
            return Logged(own[0][row:], own[1][row:])

        heeded = play_world(agent, contexts, masks, world_from, most=rounds).heeded[:, 0]
        replay.skip(len(heeded))
        arms.append(own[0][: len(heeded)][heeded])
        losses.append(own[1][: len(heeded)][heeded])
        advance(len(arms[-1]))
        rounds -= len(arms[-1])
    return np.concatenate(arms), np.concatenate(losses)
