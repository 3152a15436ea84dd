"""The segments that `by=` names."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..data.columns.cells import as_text
from ..data.logs.log import Log
from .named_rows import NamedColumns

_MOST_SEGMENTS = 30
_MOST_NUMBERS = 12
_QUARTILES = (0.25, 0.5, 0.75)


class Groups(dict[str, np.ndarray]):
    """Each segment's name, and True for its rows."""


def groups_of(log: Log, by: Any) -> dict[str, np.ndarray]:
    if isinstance(by, Groups):
        return by
    if np.shape(by) == (len(log),):
        name = getattr(by, "name", None)
        return _split("" if name is None else str(name), pd.Series(by).reset_index(drop=True))
    names, columns, groups = [by] if isinstance(by, str) else by, NamedColumns(log), Groups()
    if not np.iterable(names) or not all(isinstance(each, str) for each in names):
        raise InputError(
            f"by takes a column's name, a list of names, or a label for each of {len(log):,} rows."
        )
    for name in names:
        if name in log.origin.outcomes:
            raise InputError(
                f"by={name!r} came after the choice, so its segments would hold different rows "
                "under another policy."
            )
        groups |= _split(name, pd.Series(columns[name]))
    return groups


def _split(name: str, cells: pd.Series) -> dict[str, np.ndarray]:
    """By value; many numbers or times by their quartiles. Rare values are pooled."""
    gaps, counts = cells.isna().to_numpy(), cells.value_counts().loc[lambda each: each > 0]
    if cells.dtype.kind in "iufmM" and len(counts) > _MOST_NUMBERS:
        edges = cells.quantile(_QUARTILES, interpolation="lower").drop_duplicates().tolist()
        places = sum((cells > each).to_numpy(bool, na_value=False) * 1 for each in edges)
        ends, name = [as_text(each).removesuffix(" 00:00:00") for each in edges], name or "by"
        between = [f"{low} < {name} ≤ {high}" for low, high in itertools.pairwise(ends)]
        labels = [f"{name} ≤ {ends[0]}", *between, f"{name} > {ends[-1]}"]
        groups = {label: (places == at) & ~gaps for at, label in enumerate(labels)}
    else:
        kept = counts.index[:_MOST_SEGMENTS]
        values = sorted(kept, key=None if cells.dtype.kind in "iuf" else str)
        start = f"{name} = " * bool(name)
        groups = {start + as_text(each): cells.isin([each]).to_numpy() for each in values}
        groups[f"{start}any other"] = ~cells.isin(kept).to_numpy() & ~gaps
    groups[f"{name or 'by'} is missing"] = gaps
    return {label: rows for label, rows in groups.items() if rows.any()}
