"""What the slots of a block's slates tell an agent, for `play_world`."""

from typing import Any, NamedTuple

import numpy as np

from .loop import predict
from .native.jit import implements
from .position_bias import PositionBias, examine
from .responsive import Slots, respond


class Cascade(NamedTuple):
    """Slots are seen up to the first whose loss is `click`. If none is, all are."""

    losses: np.ndarray
    click: float


class Biased(NamedTuple):
    losses: np.ndarray
    identities: np.ndarray  # (rows, K), or one row for all.
    bias: PositionBias
    model: Any
    origin: float  # Of the model's scale, as is the next.
    width: float
    predicted: np.ndarray  # Scratch.


@implements(respond, Cascade)
def _stop_at_a_click(world: Cascade, row: int, x: np.ndarray, slots: Slots) -> None:
    reached = True
    for slot in range(len(slots.arms)):
        slots.losses[slot], slots.heeded[slot] = world.losses[row, slots.arms[slot]], reached
        reached &= slots.losses[slot] > world.click


@implements(respond, Biased)
def _look_at_some(world: Biased, row: int, x: np.ndarray, slots: Slots) -> None:
    predicted, identities = world.predicted, world.identities[min(row, len(world.identities) - 1)]
    predict(world.model, x, predicted)
    for arm in range(len(predicted)):
        predicted[arm] = world.origin + world.width * predicted[arm]
    for slot in range(len(slots.arms)):
        slots.losses[slot] = world.losses[row, slots.arms[slot]]
    free, arms = slots.free[0], slots.arms
    examine(world.bias, identities, predicted, free, arms, slots.losses, slots.heeded, True)
