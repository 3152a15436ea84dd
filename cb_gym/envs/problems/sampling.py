"""What generated problems share: their instance, and numbers cut from a generator's raw bits."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.actions.arms import MAX_ARMS
from ...core.block import Block
from ...core.seeds import Purpose, generator
from ...core.settings import whole_number


def instance_generator(instance: int) -> np.random.Generator:
    return generator(whole_number("instance", instance, least=0), Purpose.INSTANCE)


def checked_arms(n_arms: int) -> int:
    return whole_number("n_arms", n_arms, least=2, most=MAX_ARMS)


def raw_bits(rng: np.random.Generator, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Uniform unsigned integers. Drawing is most of a vector env's time."""
    count = math.prod(shape)
    words = rng.bit_generator.random_raw(-(-count * np.dtype(dtype).itemsize // 8))
    return words.view(dtype)[:count].reshape(shape)


def uniform_cube(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """The numbers of `2 * rng.random(shape, np.float32) - 1`, in half the time."""
    bits = raw_bits(rng, shape, np.uint32)
    bits >>= 8
    values = bits.view(np.int32).astype(np.float32)
    values *= 2.0**-23
    values -= 1
    return values


def tossed(problem: Any, rng: np.random.Generator, block: Block) -> Block:
    """The `redraw` of a problem whose losses are the two ends of its range."""
    low, high = problem.spec.loss_range
    is_high = low + (high - low) * rng.random(block.expected.shape) < block.expected
    return replace(block, losses=np.where(is_high, high, low))
