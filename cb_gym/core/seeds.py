"""Separate random streams of one seed. No global generator is used."""

import math
from enum import IntEnum

import numpy as np

from .settings import whole_number


class Purpose(IntEnum):
    """Who draws. The numbers decide every seeded result: add to them, never change them."""

    ROUNDS = 0
    INSTANCE = 1
    ACTIONS = 2
    AGENT = 3
    HOLDOUT = 4
    DELAYS = 5


def checked_seed(seed: object) -> int:
    """`seed`, or a fresh one for None."""
    if seed is None:
        return int(np.random.default_rng().integers(2**63))
    return whole_number("seed", seed, least=0, most=math.inf)


def generator(seed: int, purpose: Purpose, *indices: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *indices)))


def key(seed: int, purpose: Purpose, *indices: int) -> int:
    """A 63-bit key for the counter-based draws that kernels make."""
    sequence = np.random.SeedSequence(seed, spawn_key=(purpose, *indices))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1
