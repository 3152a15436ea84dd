"""Encoders for records that nobody declared and nobody can correct, as a `Decider` stores them.

They are fitted as a table's are. They also bear what later records may hold.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.contexts.candidates import MOST_VALUES, Candidates
from .columns.column import LARGEST, Column
from .columns.fitting import Encoding, encode
from .columns.numeric import Number, Vector
from .columns.vocabularies import Category, Tags
from .encoder import Encoder
from .frame import Frame
from .row_by_row import frame_of

_SPARE = 2**18  # Features for the values that a column of very many has yet to show.
_OUTLIER = 100  # Times the span of all but the most extreme hundredths.
_FALSE_CODES = 0.001  # The chance that a record's amounts are taken for codes.


def fit_records(
    records: Sequence[dict[str, Any]], plays: tuple[np.ndarray, np.ndarray] | None = None
) -> Encoder:
    """An encoder that refuses no record.

    Args:
        plays: each record's arm and reward, which tell whole numbers that are codes from amounts.
            Without them, all that repeat are both, and no number is scaled.
    """
    frame = frame_of(records, "the records")
    limits = {name: _tame(frame, at) for at, name in enumerate(frame.names)}
    every = range(len(frame.names))
    columns = encode(frame, every, Encoding.of(frame, every, scale=plays is not None))[1]
    columns += code_columns(frame, columns, plays)
    return Encoder(tuple(_open(each, limits.get(each.name)) for each in columns), tolerant=True)


def fit_candidates(records: Sequence[dict[str, Any]], arms: Sequence[Any]) -> Candidates:
    """The layout for rounds with such records, whose arms are names or such dicts."""
    described = [
        {name: value for name, value in arm.items() if name != "id"}
        for arm in arms
        if type(arm) is dict
    ]
    encoders = fit_records(records), fit_records(described)
    return Candidates(_kinds(encoders[0], records), _kinds(encoders[1], described), encoders)


def code_columns(frame: Frame, columns: Sequence[Column], plays: Any = None) -> tuple[Column, ...]:
    """Categories for those of `columns` whose whole numbers may be codes; see `fit_records`."""
    plain = [frame.position(each.name) for each in columns if type(each) is Number]
    codes = [at for at in plain if _holds_codes(frame.numbers(at), plays, len(plain))]
    return encode(frame, codes, Encoding(categorical=codes))[1]


def room_for_tokens(most: int) -> int:
    """In a candidate's row, for a column whose cells have held up to so many."""
    return 1 if most <= 1 else min(2 * most, MOST_VALUES)


def _kinds(encoder: Encoder, records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    rows = [*map(encoder.by_column, [{}, *records])]
    kinds = {}
    for name, blank in rows[0].items():
        most = max(len(row[name]) for row in rows)
        kinds[name] = (
            ("category", room_for_tokens(most)) if type(blank) is dict else ("number", most)
        )
    return kinds


def _tame(frame: Frame, at: int) -> tuple[float, float] | None:
    """Draw in a column's outliers, which would flatten the rest; return its limits."""
    if (cells := frame.column(at)).dtype.kind not in "iuf" or not cells.count():
        return None
    values = np.sort(cells.dropna().to_numpy(float))
    inner = len(values) // 100 + (len(values) > 3)
    low, high = values[inner], values[-1 - inner]
    if low < high:
        values = values[abs(values - low) <= _OUTLIER * (high - low)]
        frame.cells.isetitem(at, cells.astype(float).clip(values[0], values[-1]))
    margin = np.ptp(values) or max(abs(low), 1)
    return max(float(values[0] - margin), -LARGEST), min(float(values[-1] + margin), LARGEST)


def _open(column: Column, limits: tuple[float, float] | None) -> Column:
    if isinstance(column, Category | Tags) and column.wide:
        return replace(column, spare=_SPARE)
    if isinstance(column, Vector):
        return replace(column, parts=tuple(_open(each, None) for each in column.parts))  # type: ignore[misc]
    if type(column) is Number:
        reach = 10 * column.span if column.span != 1 else 1e12
        return replace(column, limits=limits or (column.centre - reach, column.centre + reach))
    return column


def _holds_codes(values: np.ndarray, plays: Any, columns: int) -> bool:
    """Whether rewards go by the whole number, and not smoothly with its size: an F-test."""
    known = ~np.isnan(values)
    distinct, codes = np.unique(values[known], return_inverse=True)
    if (distinct % 1).any() or not 2 < len(distinct) <= known.sum() / 2:
        return False
    if plays is None:
        return True
    from scipy.special import fdtrc

    arms, rewards = (each[known] for each in plays)
    cells = pd.factorize(arms * len(distinct) + codes)[0]
    within = np.square(rewards - (np.bincount(cells, rewards) / np.bincount(cells))[cells]).sum()
    ranks, degree = codes / len(distinct) * 2 - 1, min(1 + len(distinct) // 8, 6)
    smooth, used = 0.0, 0
    for own in (arms == arm for arm in np.unique(arms)):
        basis = np.polynomial.legendre.legvander(ranks[own], degree)
        weights, _, rank, _ = np.linalg.lstsq(basis, rewards[own])
        smooth, used = smooth + np.square(rewards[own] - basis @ weights).sum(), used + rank
    gained, left = cells.max() + 1 - used, len(rewards) - cells.max() - 1
    with contextlib.suppress(ZeroDivisionError):
        score = float(smooth - within) / int(gained) / (float(within + 1e-9) / int(left))
        return bool(fdtrc(gained, left, score) < _FALSE_CODES / columns)
    return False
