"""Brings features in raw units, such as Unix time or income, to the size that a prior expects."""

import numpy as np

_LARGEST = 8.0
_NARROWEST = 1 / 16
_ROWS_TO_TELL_NARROW = 16


def feature_units(contexts: np.ndarray) -> np.ndarray:
    """`(2, d)`: a centre to take from each feature, and a slope to multiply it by.

    A feature of about unit size is left as it is, and one that is mostly 0 keeps its zeros.
    """
    sizes, spans = np.abs(contexts).max(axis=0), np.ptp(contexts, axis=0)
    filled = np.count_nonzero(contexts, axis=0)
    narrow = (filled >= _ROWS_TO_TELL_NARROW) & (spans > 0) & (spans < _NARROWEST)
    odd = np.flatnonzero((sizes > _LARGEST) | narrow)
    units = np.repeat([[0.0], [1.0]], contexts.shape[1], axis=1)
    if len(odd):
        values, dense = contexts[:, odd], 2 * filled[odd] > len(contexts)
        centres = np.where(dense, values.mean(axis=0), 0)
        stds = np.sqrt(((values - centres) ** 2).sum(axis=0) / filled[odd])
        units[:, odd] = centres, 1 / np.where(dense & (spans[odd] == 0), sizes[odd], stds)
    return units


def differ_much(old: np.ndarray, new: np.ndarray) -> bool:
    moved, stretched = np.abs(new[0] - old[0]) * new[1], np.abs(np.log2(new[1] / old[1]))
    return bool((moved > 0.5).any() or (stretched > 0.5).any())
