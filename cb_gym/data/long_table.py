"""A table with a row for each candidate, as search, recommendation and choice data come."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.actions.arms import MAX_ARMS
from ..core.contexts.candidates import MOST_VALUES, Candidates
from ..core.errors import InputError
from .columns.column import Column
from .columns.fitting import ColumnReport, Encoding, encode
from .encoder import Encoder
from .frame import Frame
from .limits import check_size
from .options import listed
from .reading import read_frame
from .records import code_columns, room_for_tokens
from .table import Roles, TableCells, split_settings
from .targets import Labelling, spend_column

_ROLES = {
    "drop",
    "costs",
    "rewards",
    "spend",
    "categorical",
    "max_categories",
    "scale",
    "text",
    "embed",
}


@dataclass(frozen=True, eq=False)
class CandidateRows:
    """The contexts of rounds, each laid out only when it is asked for.

    Attributes:
        rows: `(candidates + 1, width)`. The last is padding.
        places: `(rounds, K)`: each candidate's row, or −1.
    """

    rows: np.ndarray
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rounds: np.ndarray, axis: int = 0) -> np.ndarray:
        return self.rows[self.places[rounds]]


@dataclass(frozen=True, eq=False)
class LongTable:
    contexts: CandidateRows
    target: Labelling
    candidates: Candidates
    columns: tuple[ColumnReport, ...]
    layout: dict[str, Any]
    cells: TableCells | None

    def split(self, fitted: np.ndarray, others: np.ndarray) -> tuple[Self, Self]:
        """A table of each set of rounds, both encoded as fits the first alone."""
        if self.cells is None:
            raise InputError(
                "A pickled table does not keep its raw values. Make its env again from the data."
            )
        places = self.contexts.places
        known = np.sort(places[fitted][places[fitted] >= 0])
        rows, candidates, _ = self.cells.encode(self.cells.frame().take(known))
        whole = replace(self, candidates=candidates, cells=None)
        first, second = (
            replace(whole, contexts=CandidateRows(rows, places[x]), target=self.target.take(x))
            for x in (fitted, others)
        )
        return first, second


def load_long_table(data: Any, round_id: Any, arm_id: Any = None, **settings: Any) -> LongTable:
    """`settings` are those of a table that apply to rows of candidates."""
    roles, reading = split_settings(settings)
    for name in (x for x in vars(roles) if x not in _ROLES and vars(roles)[x] != vars(Roles)[x]):
        raise InputError(
            f"With round_id, a table takes no {name}. Name the column that holds each candidate's "
            "outcome with costs= or rewards= (--costs, --rewards)."
        )
    frame = read_frame(data, reading)
    if frame.pool is not None:
        raise InputError(f"{frame.source} has sparse features, and round_id needs columns.")
    round_at = frame.position(round_id, "round_id column")
    arm_at = None if arm_id is None else frame.position(arm_id, "arm_id column")
    kind, outcome_at = _outcome_column(frame, roles)
    if len({round_at, arm_at, outcome_at}) < 3:
        raise InputError(f"round_id, arm_id and {kind} must be different columns.")
    named = {round_at: "round", outcome_at: kind.removesuffix("s")}
    named |= {} if arm_at is None else {arm_at: "arm id"}
    spelled = [*(named.keys() - {outcome_at}), *frame.positions(roles.categorical)]
    frame = frame.with_spellings(spelled)

    rounds = pd.factorize(_ids(frame, round_at, "round")[0])[0]
    places = _places(frame, round_at, rounds)
    ids = None if arm_at is None else _arm_ids(frame, arm_at, rounds)
    outcomes = frame.numbers(outcome_at)
    if (gaps := np.isnan(outcomes)).any():
        raise _gap(frame, int(gaps.argmax()), outcome_at, "an outcome")
    losses = np.append(outcomes if kind == "costs" else 0.0 - outcomes, np.nan)[places]
    spend = None
    if roles.spend is not None:
        if len(spend_at := frame.positions(roles.spend, "spend column")) != 1:
            raise InputError("With round_id, spend names one column: what each candidate uses up.")
        spend = np.append(spend_column(frame, spend_at[0]), 0.0)[places]
        named.setdefault(spend_at[0], "spend")

    left_out = {*named, *frame.positions(roles.drop)}
    kept = [at for at in range(len(frame.names)) if at not in left_out]
    shared = [at for at in kept if _is_shared(frame, at, places[rounds, 0])]
    sides = shared, [at for at in kept if at not in shared]
    if "id" in (frame.names[at] for at in sides[1]):
        raise InputError(f"Give the column 'id' of {frame.source} as arm_id, or drop it.")
    encoding = Encoding.of(
        frame, kept, roles.scale, roles.categorical, roles.max_categories, roles.text, roles.embed
    )

    def encoded(known: Frame) -> tuple[np.ndarray, Candidates, dict[int, ColumnReport]]:
        (context, of_context), (arm, of_arm) = (_fit(known, each, encoding) for each in sides)
        id_column = None if arm_at is None else frame.names[arm_at]
        return *_laid_out(frame, (context, arm), ids, id_column), _reported(of_context, of_arm)

    rows, candidates, reports = encoded(frame)
    return LongTable(
        CandidateRows(rows, places),
        Labelling(kind, tuple(map(str, range(places.shape[1]))), losses=losses, spend=spend),
        candidates,
        tuple(
            reports.get(at) or ColumnReport(name, named.get(at, "dropped"))
            for at, name in enumerate(frame.names)
        ),
        frame.layout,
        TableCells(lambda: frame, encoded, ~gaps, spelled),
    )


def _outcome_column(frame: Frame, roles: Roles) -> tuple[str, int]:
    given = [
        (kind, at)
        for kind in ("costs", "rewards")
        for at in frame.positions(listed(getattr(roles, kind)))
    ]
    if len(given) != 1:
        raise InputError(
            "With round_id, name the one column that holds each candidate's outcome, with costs= "
            "or rewards= (--costs, --rewards)."
        )
    return given[0]


def _gap(frame: Frame, row: int, at: int, needed: str) -> InputError:
    return InputError(
        f"Column {frame.names[at]!r} has no value in {frame.place(row)}, but each candidate needs "
        f"{needed}. Give it one, or remove the row."
    )


def _ids(frame: Frame, at: int, of: str) -> tuple[np.ndarray, Any]:
    """Each row's code, and the ids. Two that differ only in case are two."""
    codes, names, _ = replace(frame, reading=replace(frame.reading, keep_case=True)).categories(at)
    if (codes < 0).any():
        raise _gap(frame, int(codes.argmin()), at, f"the id of its {of}")
    return codes, names


def _places(frame: Frame, at: int, rounds: np.ndarray) -> np.ndarray:
    """Rounds and their candidates keep the order in which the file first lists them."""
    turns = pd.Series(rounds).groupby(rounds).cumcount().to_numpy()
    if (most := int(turns.max(initial=0)) + 1) < 2:
        raise InputError(
            f"No two rows of {frame.source} share a value of {frame.names[at]!r}, so no round "
            "has a choice. round_id names the column that a round's candidates have in common."
        )
    if most > MAX_ARMS:
        problem = f"a round of {most:,} candidates; the limit is {MAX_ARMS:,}."
        raise frame.bad_cell(int(turns.argmax()), at, problem)
    check_size(frame.source, int(rounds.max()) + 1, most, "candidates a round")
    places = np.full((rounds.max() + 1, most), -1)
    places[rounds, turns] = np.arange(len(rounds))
    return places


def _arm_ids(frame: Frame, at: int, rounds: np.ndarray) -> np.ndarray:
    codes, names = _ids(frame, at, "arm")
    if (again := pd.Index(rounds * len(names) + codes).duplicated()).any():
        raise frame.bad_cell(int(again.argmax()), at, "which its round offers already.")
    return np.array(names, object)[codes]


def _is_shared(frame: Frame, at: int, firsts: np.ndarray) -> bool:
    """Whether each row holds what the first row of its round does."""
    codes = _factorized(frame.cells.iloc[:, at])[0]
    return bool((codes == codes[firsts]).all())


def _factorized(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Lists cannot be hashed, so cells go by their text."""
    keys = cells.map(repr) if cells.dtype == object else cells
    codes = pd.factorize(keys, use_na_sentinel=False)[0]
    return codes, cells.iloc[np.unique(codes, return_index=True)[1]].tolist()


def _fit(
    frame: Frame, positions: list[int], encoding: Encoding
) -> tuple[Encoder, dict[int, ColumnReport]]:
    """Whole numbers that repeat may be amounts or ids, so they are read as both."""
    columns, reports = encode(frame, positions, encoding)[1:]
    return Encoder(columns + code_columns(frame, columns)), reports


def _reported(*sides: dict[int, ColumnReport]) -> dict[int, ColumnReport]:
    return {
        at: each._replace(kind=f"{each.kind} of the {side}")
        for side, reports in zip(("context", "arm"), sides, strict=True)
        for at, each in reports.items()
    }


def _laid_out(
    frame: Frame, encoders: tuple[Encoder, Encoder], ids: np.ndarray | None, id_column: str | None
) -> tuple[np.ndarray, Candidates]:
    """Each row as a round of its own, by the rules with which `Candidates.read` reads records."""
    records, kinds, values = frame.records(), list[dict[str, Any]](), list[dict[str, Any]]()
    for encoder in encoders:
        own = [_feature(each, records[each.name]) for each in encoder.columns]
        kinds.append({name: (kind, cells.shape[1]) for name, kind, cells in own})
        values.append({name: cells for name, _, cells in own})
    layout = Candidates(kinds[0], kinds[1], encoders, id_column)
    check_size(frame.source, len(frame), layout.width, "features", "Drop columns.")
    offered = np.ones((len(frame), 1), np.bool_)
    rows = layout.contexts(offered, None if ids is None else ids[:, None], *values)[:, 0]
    return np.pad(rows, ((0, 1), (0, 0))), layout


def _feature(column: Column, cells: pd.Series) -> tuple[str, str, np.ndarray]:
    """Its name in the layout, its kind, and `(rows, size)` numbers or tokens."""
    if column.tokens(None) is None:
        return column.name, "number", Encoder((column,)).transform(cells.to_frame())
    codes, distinct = _factorized(cells)
    tokens = [[*(column.tokens(each) or ())][:MOST_VALUES] for each in distinct]
    table = np.full((len(tokens), room_for_tokens(max(map(len, tokens)))), -1, object)
    for row, own in zip(table, tokens, strict=True):
        row[: len(own)] = own
    return f"{column.name}=", "category", table[codes]
