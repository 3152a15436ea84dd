"""Tells a table's own rows of numbers from the standardised observations of its env."""

import math
from typing import Any

import numpy as np


def usual_length(size: int) -> float:
    """Most standardised rows of so many features are shorter."""
    return math.sqrt(size) + 3


def cells_of(rows: Any) -> np.ndarray | None:
    """Rows without names as an array, if they make one."""
    try:
        cells = np.asarray(rows)
    except (TypeError, ValueError):
        return None
    return cells if 0 < cells.ndim <= 2 and cells.size else None


def are_unscaled(rows: np.ndarray, scaling: np.ndarray, bounds: tuple[Any, Any]) -> np.ndarray:
    """For each row, whether it has yet to be standardised.

    Observations are float32, and keep that precision in a list or in another type. Numbers with
    more digits, or with very few, are the table's own. Where a row lies is the stronger evidence.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (rows - scaling[0]) / scaling[1]
        if rows.dtype == np.float32:
            presumed = np.zeros(len(rows), np.bool_)
        else:
            is_round = (rows.astype(np.float16) == rows) | (rows % 1 == 0)
            presumed = (rows.astype(np.float32) != rows).any(axis=1) | is_round.all(axis=1)
        as_given, as_scaled = _is_refuted(rows, scaled, bounds), _is_refuted(scaled, rows, bounds)
    return np.where(as_given != as_scaled, as_given, presumed) | np.isnan(rows).any(axis=1)


def _is_refuted(reading: np.ndarray, other: np.ndarray, bounds: tuple[Any, Any]) -> np.ndarray:
    """Whether a reading is out of bounds, and far less likely than the other."""
    outside = ((reading < bounds[0] - 1e-4) | (reading > bounds[1] + 1e-4)).any(axis=1)
    excess = (np.square(reading, dtype=float) - np.square(other, dtype=float)).sum(axis=1)
    return outside & (excess > usual_length(reading.shape[1]) ** 2)
