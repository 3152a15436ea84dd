"""What a problem or an env serves, as bytes to compare, whatever its kind of action."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.block import Block
from ..core.contexts.sparse import SparseRows
from ..core.seeds import Purpose, generator
from ..core.spec import Spec


def as_tables(block: Block, spec: Spec) -> Block:
    expected = None if block.expected is None else spec.actions.table(block.expected)
    return Block(block.contexts, spec.actions.table(block.losses), expected, block.masks)


def block_bytes(block: Block, spec: Spec) -> bytes:
    tables = as_tables(block, spec)
    return as_bytes(tables.contexts, tables.losses, tables.expected, tables.masks)


def random_play(env: gym.Env, rounds: int) -> Iterator[tuple[Any, np.ndarray, float]]:
    """The observation, mask and reward of each round of seed 0, for random allowed arms."""
    actions, rng = Spec.of(env).actions, generator(0, Purpose.ACTIONS)
    for number in range(rounds):
        observation, info = env.reset(seed=None if number else 0)
        reward = env.step(actions.sample(rng, info["action_mask"]))[1]
        yield observation, info["action_mask"], float(reward)


def as_bytes(*parts: Any) -> bytes:
    """Of numbers, arrays and sparse rows. None has none."""
    return b"".join(_bytes(each) for each in parts if each is not None)


def _bytes(values: Any) -> bytes:
    if hasattr(values, "tocsr"):
        rows = SparseRows.of(values)
        return as_bytes(rows.starts, rows.indices, rows.values)
    return np.asarray(values).tobytes()
