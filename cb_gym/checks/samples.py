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
    """Where the action is a number, the middles of its bins stand in for arms."""
    if spec.action_range is None:
        return block
    middles = np.tile(spec.actions.actions(np.arange(spec.n_arms)).ravel(), (len(block), 1))
    expected = block.expected and block.expected.at(middles)
    return Block(block.contexts, block.losses.at(middles), expected)


def block_bytes(block: Block, spec: Spec) -> bytes:
    tables = as_tables(block, spec)
    return as_bytes(tables.contexts, tables.losses, tables.expected, tables.masks)


def random_play(env: gym.Env, rounds: int) -> Iterator[tuple[Any, np.ndarray, float]]:
    """The observation, mask and reward of each round of seed 0, for random allowed arms."""
    spec, rng = Spec.of(env), generator(0, Purpose.ACTIONS)
    slots = spec.slate and spec.slate.size
    for number in range(rounds):
        observation, info = env.reset(seed=None if number else 0)
        arms = rng.choice(np.flatnonzero(info["action_mask"]), slots, replace=not slots)
        reward = env.step(spec.actions.action(arms) if spec.action_range else arms)[1]
        yield observation, info["action_mask"], float(reward)


def as_bytes(*parts: Any) -> bytes:
    """Of numbers, arrays and sparse rows. None has none."""
    return b"".join(_bytes(each) for each in parts if each is not None)


def _bytes(values: Any) -> bytes:
    if hasattr(values, "tocsr"):
        rows = SparseRows.of(values)
        return as_bytes(rows.starts, rows.indices, rows.values)
    return np.asarray(values).tobytes()
