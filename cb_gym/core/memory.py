"""Arrays laid out for the processor's cache."""

import math
from typing import Any

import numpy as np

_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """They start on a cache line, so that a row or a vector load touches as few as it can."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + _LINE_BYTES, np.uint8)
    return spare[-spare.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)
