"""A table's target columns as arms and their losses."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.actions.arms import MAX_ARMS
from ..core.actions.interval import USUAL_BINS
from ..core.errors import InputError, warn
from ..core.settings import number, whole_number
from .columns.cells import NESTED, as_text, categorise
from .frame import Frame, is_nested
from .limits import check_arms, check_size
from .suspicions import WRONG_COLUMN, called, check_classes, check_spellings


@dataclass(frozen=True, eq=False)
class Labelling:
    """Either `classes` or `losses` is set.

    Attributes:
        kind: "class", "bins", "labels", "costs", "rewards" or "number".
        classes: each row's right arm, or −1 where it has none.
        losses: `(rows, K)`, with NaN for an arm that the row does not allow. For a number
            it is `(rows, 1)`, and holds the number itself; the names are then the bins'.
        spend: `(rows, K)`, what each arm uses up of a budget.
    """

    kind: str
    names: tuple[str, ...]
    classes: np.ndarray | None = None
    losses: np.ndarray | None = None
    spend: np.ndarray | None = None

    def labelled(self) -> np.ndarray:
        if self.losses is None:
            return np.asarray(self.classes) >= 0
        return ~np.isnan(self.losses).all(axis=1)

    def take(self, rows: np.ndarray) -> "Labelling":
        parts = {name: getattr(self, name) for name in ("classes", "losses", "spend")}
        return replace(self, **{name: x[rows] for name, x in parts.items() if x is not None})


def spend_column(frame: Frame, position: int, needed: np.ndarray | bool = True) -> np.ndarray:
    """Where it is not `needed`, the arm is not allowed, and spends 0."""
    spend = np.where(needed, frame.numbers(position), 0.0)
    for row in np.flatnonzero(~(spend >= 0))[:1]:
        raise frame.bad_cell(int(row), position, "but a spend must be a number of at least 0.")
    return spend


def with_spend(frame: Frame, target: Labelling, positions: Sequence[int]) -> Labelling:
    """The columns go with the arms in order, unless their names end as the arms' do."""
    if target.kind == "number" or len(positions) != len(target.names):
        raise InputError(
            f"spend needs one column for each of the {len(target.names)} arms of {frame.source}, "
            f"which must be discrete, and it names {len(positions)}."
        )
    own, arms = _endings([frame.names[at] for at in positions]), _endings(target.names)
    if sorted(own) == sorted(arms):
        positions = [positions[own.index(name)] for name in arms]
    allowed = target.labelled()[:, None] if target.losses is None else ~np.isnan(target.losses)
    needed = np.broadcast_to(allowed, (len(frame), len(positions))).T
    columns = [spend_column(frame, *each) for each in zip(positions, needed, strict=True)]
    return replace(target, spend=np.column_stack(columns))


def _endings(names: Sequence[str]) -> list[str]:
    shared = len(os.path.commonprefix(list(names)))  # noqa: RUF071
    return [name[shared:] for name in names]


def label_target(
    frame: Frame, positions: Sequence[int], separator: str | None, exact: bool = False
) -> Labelling:
    """With `exact`, the user has said that its numbers are names."""
    if len(positions) > 1:
        return _indicators(frame, positions)
    column = frame.cells.iloc[:, positions[0]]
    if separator is not None:
        marks = frame.reading_of(positions[0]).marks(False)
        column = (frame.spellings or {}).get(positions[0], column).reindex(column.index)
        texts = column.astype(object).map(as_text, na_action="ignore")
        cells = [
            _parts(text, separator) if isinstance(text, str) and text.lower() not in marks else None
            for text in texts
        ]
        return _listed(frame, positions[0], cells)
    if is_nested(column):
        return _listed(frame, positions[0], column.tolist())
    return _classes(frame, positions[0], exact)


def _parts(text: str, separator: str) -> list[str]:
    """The list may stand in brackets, as Python, NumPy and JSON write one."""
    if text[:1] + text[-1:] != "[]" and not (text[:1] + text[-1:] == "()" and separator in text):
        return text.split(separator)
    return [part.strip().strip("'\"") for part in text[1:-1].split(separator)]


def cost_target(frame: Frame, positions: Sequence[int], kind: str) -> Labelling:
    check_arms(f"The list of {kind} columns", len(positions), "Give one column for each arm.")
    values = np.column_stack([frame.numbers(at) for at in positions])
    names = tuple(frame.names[at] for at in positions)
    return Labelling(kind, names, losses=values if kind == "costs" else 0.0 - values)


def binned_target(frame: Frame, position: int, bins: Any) -> Labelling:
    """`bins` is a count of equally full bins, or the edges between them."""
    values = frame.numbers(position)
    known = values[~np.isnan(values)]
    if np.ndim(bins) == 0:
        count = whole_number("bins", bins, least=2, most=MAX_ARMS)
        check_arms(called(frame, position), min(len(np.unique(known)), 2), WRONG_COLUMN)
        edges = _even_edges(np.sort(known), count)
        if len(edges) + 1 < count:
            warn(f"{called(frame, position)} has so many ties that it gives {len(edges) + 1} bins.")
    else:
        edges = np.array([number("Each edge in bins", each) for each in bins])
        if not 0 < len(edges) < MAX_ARMS or (np.diff(edges) <= 0).any():
            raise InputError(
                f"bins must hold from 1 to {MAX_ARMS - 1:,} rising edges, not {bins!r}."
            )
    shown = [f"{edge:.10g}" for edge in edges]
    inner = (f"{low} to under {high}" for low, high in itertools.pairwise(shown))
    classes = np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right"))
    names = (f"under {shown[0]}", *inner, f"{shown[-1]} or more")
    return Labelling("bins", names, classes.astype(np.int16))


def number_target(frame: Frame, position: int, bins: Any) -> Labelling:
    """`bins` is a count of equally wide bins, for agents that need them."""
    count = USUAL_BINS if bins is None else whole_number("With continuous, bins", bins, 2, MAX_ARMS)
    return Labelling(
        "number", tuple(map(str, range(count))), losses=frame.numbers(position)[:, None]
    )


def _even_edges(ordered: np.ndarray, count: int) -> np.ndarray:
    edges = ordered[np.arange(1, count) * len(ordered) // count]
    # An edge at the least value would leave the first bin empty.
    return np.unique(np.maximum(edges, ordered[np.searchsorted(ordered, ordered[0], "right")]))


def _classes(frame: Frame, position: int, exact: bool) -> Labelling:
    column = frame.cells.iloc[:, position]
    if column.dtype.kind == "f" and (distinct := column.nunique()) > MAX_ARMS:
        check_arms(f"{called(frame, position)} looks continuous: it", distinct, WRONG_COLUMN)
    found = frame.classes(position, exact)
    check_arms(called(frame, position), len(found.names), WRONG_COLUMN)
    check_classes(frame, position, found, exact)
    return Labelling("class", found.names, found.codes.astype(np.int16))


def _indicators(frame: Frame, positions: Sequence[int]) -> Labelling:
    check_arms("The list of label columns", len(positions), "Give fewer.")
    losses = np.empty((len(frame), len(positions)), np.float32)
    for arm, at in enumerate(positions):
        codes, names, _ = frame.categories(at)
        known = {"1": 0, "true": 0, "yes": 0, "0": 1, "false": 1, "no": 1, "-1": 1}
        values = [known.get(name.lower().removesuffix(".0"), -1) for name in names]
        losses[:, arm] = np.array([*values, np.nan])[codes]
        if -1 in values:
            raise frame.bad_cell(
                int(np.argmax(losses[:, arm] == -1)),
                at,
                "but each of several label columns holds 0 or 1. For a cost an arm, use --costs.",
            )
    return Labelling("labels", tuple(frame.names[at] for at in positions), losses=losses)


def _listed(frame: Frame, position: int, cells: list[Any]) -> Labelling:
    """Each cell lists its right arms, or maps its allowed arms to their costs."""
    are_costs = any(isinstance(cell, dict) for cell in cells)
    rows, arms, costs, unlabelled = [], [], [], []
    for row, cell in enumerate(cells):
        if not isinstance(cell, NESTED) and (pd.isna(cell) or cell == ""):
            unlabelled.append(row)
        elif are_costs != isinstance(cell, dict):
            raise frame.bad_cell(row, position, "but the other rows give a cost for each arm.")
        else:
            listed = list(cell) if isinstance(cell, NESTED) else [cell]
            rows += [row] * len(listed)
            arms += listed
            if are_costs:
                costs += [number(f"A cost in {frame.place(row)}", each) for each in cell.values()]
    texts = pd.Series([as_text(arm) for arm in arms], dtype=object)
    codes, names, _ = found = categorise(texts, keep_case=frame.reading_of(position).keep_case)
    check_spellings(called(frame, position), found, frame.reading.keep_case)
    check_arms(called(frame, position), len(names), WRONG_COLUMN)
    check_size(frame.source, len(cells), len(names), "arms")
    losses = np.full((len(cells), len(names)), np.nan if are_costs else 1.0)
    named = codes >= 0
    losses[np.array(rows)[named], codes[named]] = np.array(costs)[named] if are_costs else 0
    losses[unlabelled] = np.nan
    return Labelling("costs" if are_costs else "labels", names, losses=losses)
