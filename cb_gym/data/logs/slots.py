"""Where each row of a log was shown, when its rows are the slots of slates."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.actions.slates import Slate
from ...core.errors import InputError
from . import checks
from .checks import Origin
from .features import Rows


@dataclass(frozen=True, eq=False)
class Slots:
    """
    Attributes:
        slate: how many positions there are, and how their outcomes add up.
        positions: each row's, with 0 at the top.
        slates: a number for the slate of each row, or None where rows stand alone.
        conditionals: each arm's chance given the slots above it, or None.
        has_marginals: whether the log's `propensities` are each arm's chance at its position,
            whatever lies above. If not, they are the conditionals.
    """

    slate: Slate
    positions: np.ndarray
    slates: np.ndarray | None
    conditionals: np.ndarray | None
    has_marginals: bool

    def subset(self, rows: Rows) -> "Slots":
        columns = {name: getattr(self, name) for name in ("positions", "slates", "conditionals")}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})

    def description(self) -> dict[str, Any]:
        known = self.slates is not None, self.conditionals is not None, self.has_marginals
        return described_slots(self.slate, *known)

    def columns(self) -> np.ndarray:
        """`(n, 3)`: positions, slates and conditionals, with 0 for what is unknown."""
        parts = self.positions, self.slates, self.conditionals
        return np.column_stack([0 * self.positions if each is None else each for each in parts])

    def table(self, actions: np.ndarray, origin: Origin) -> np.ndarray:
        """`(slates, size)`: the row in each slot, or −1 past the end of a shorter slate.

        Where rows stand alone, it is `(rows, 1)`.
        """
        if self.slates is None:
            return np.arange(len(self.positions))[:, None]
        size, numbers = self.slate.size, pd.factorize(self.slates)[0]
        cells = numbers * size + self.positions
        counts = np.bincount(cells, minlength=(numbers.max() + 1) * size).reshape(-1, size)
        checks.refuse_rows(
            np.diff(counts, axis=1, prepend=1).max(axis=1)[numbers] > 0,
            origin,
            lambda _: (
                "the slate does not have each position exactly once, from the top to its end."
            ),
        )
        rows = np.full(counts.shape, -1)
        rows.flat[cells] = np.arange(len(cells))
        arms = np.where(rows < 0, -1 - np.arange(size), actions[rows])
        repeats: Any = (np.diff(np.sort(arms, axis=1), axis=1) == 0).any(axis=1)
        checks.refuse_rows(repeats[numbers], origin, lambda _: "the slate repeats an arm.")
        return rows


def described_slots(
    slate: Slate, slates: bool, conditionals: bool, marginals: bool
) -> dict[str, Any]:
    """For a file: the slate, and which of its columns are known."""
    known = {"slates": slates, "conditionals": conditionals, "marginals": marginals}
    return {"slate": asdict(slate), **known}


def stored_slots(table: Any, about: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a `Log`, from a file's table and `described_slots`."""
    known = {"positions": True, **about}
    names = (name for name in ("positions", "slates", "conditionals") if known[name])
    return {
        "slate": Slate(**about["slate"]),
        **{each: table[each[:-1]].to_numpy() for each in names},
    }


def checked_slots(
    positions: Any,
    slates: Any,
    conditionals: Any,
    slate: Slate | None,
    has_marginals: bool,
    rows: int,
    origin: Origin,
) -> Slots | None:
    if positions is None:
        if not (slates is None and conditionals is None and slate is None):
            raise InputError("A log of slates needs the position of each row.")
        return None
    places = checks.numbers(positions, "positions", rows)
    if slate is not None and not isinstance(slate, Slate):
        slate = Slate(slate)
    most = 10_000 if slate is None else slate.size
    checks.refuse_rows(
        ~((places >= 0) & (places < most) & (places == np.floor(places))),
        origin,
        lambda row: f"the position is {checks.shown(places[row])}, not one of 0..{most - 1}.",
    )
    if slates is not None:
        if np.shape(slates) != (rows,):
            raise InputError(f"slates must name the slate of each of {rows:,} rows.")
        slates = pd.factorize(np.asarray(slates))[0]
        checks.refuse_rows(slates < 0, origin, lambda _: "the slate's id is missing.")
    if conditionals is not None:
        chances = checks.numbers(conditionals, "conditionals", rows)
        conditionals = checks.checked_propensities(chances, origin)
    slate = slate or Slate(int(places.max()) + 1)
    return Slots(slate, places.astype(np.int64), slates, conditionals, has_marginals)


def refuse_slots(log: Any, what: str) -> None:
    if log.slots is not None:
        raise InputError(
            f"{what} takes a log of single arms, and this one has positions. evaluate and "
            "warm_start take those. To treat a table's rows as single arms, leave out position=."
        )
