"""Separate random streams of one seed. Only other people's code draws from global generators."""

import contextlib
import math
import random
import sys
from collections.abc import Iterator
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


@contextlib.contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed the global generators and keep torch to one core, and put both back afterwards."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if (torch := sys.modules.get("torch")) is not None:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.default_generator.manual_seed(seed)
            torch.set_num_threads(1)
        yield
