"""Where a log came from, and checks of its columns. Each error names the first bad row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.actions.continuous import ContinuousSpace
from ...core.errors import InputError
from ...core.wording import counted
from ..columns.cells import as_text, is_gap
from .features import Rows


@dataclass(frozen=True, eq=False)
class Origin:
    """
    Attributes:
        source: what errors call the log.
        lines: each row's number in the file, and `unit` what those count.
        frame: a table's own columns, from which a target's arms may be read.
        arm_names: one for each arm, or None where arms have only numbers.
        labelled: whether a number stands for the action of that name, and not for a position.
        estimated: whether the probabilities come from a model.
        outcomes: the columns of `frame` that were not known when the action was chosen.
        reread: where candidates were the reader's own choice, reads the file as fixed arms.
        leaks: the features that were found to come after the action, and were left out.
    """

    source: str = "the log"
    lines: np.ndarray | None = None
    unit: str = "row"
    frame: Any = None
    arm_names: tuple[str, ...] | None = None
    labelled: bool = False
    estimated: bool = False
    outcomes: tuple[str, ...] = ()
    reread: Callable[[], Any] | None = None
    leaks: tuple[str, ...] = ()

    def place(self, row: int) -> str:
        if self.lines is None:
            return f"row {row + 1} (index {row}) of {self.source}"
        return f"{self.unit} {self.lines[row]} of {self.source}"

    def subset(self, rows: Rows) -> "Origin":
        return replace(
            self,
            lines=None if self.lines is None else self.lines[rows],
            frame=None if self.frame is None else self.frame.take(rows),
        )


# Sums of probabilities may pass 1 by rounding.
_MOST_PROBABILITY = 1 + 1e-6


def refuse_rows(bad: np.ndarray, origin: Origin, fault: Callable[[int], str]) -> None:
    if bad.any():
        row, others = int(bad.argmax()), int(np.count_nonzero(bad)) - 1
        more = f" There is such a fault in {counted(others, 'more row')}." if others else ""
        raise InputError(f"In {origin.place(row)}, {fault(row)}{more}")


def numbers(values: Any, name: str, rows: int | None = None, column: bool = False) -> np.ndarray:
    """With `column`, each may stand in a row of its own, as the members of a Box do."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if column and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != 1 or rows not in (None, len(array)):
        count = "one number a row" if rows is None else f"one number for each of {rows:,} rows"
        raise InputError(f"{name} must hold {count}, not shape {array.shape}.")
    return array


def shown(value: float) -> str:
    return "missing" if np.isnan(value) else f"{value:.10g}"


def checked_propensities(values: np.ndarray, origin: Origin) -> np.ndarray:
    refuse_rows(
        ~((values > 0) & (values <= _MOST_PROBABILITY)),
        origin,
        lambda row: (
            f"the probability is {shown(values[row])}. It is the chance with which the "
            "logging policy chose that action, so it must be above 0 and at most 1."
        ),
    )
    return np.minimum(values, 1)


def checked_densities(values: np.ndarray, origin: Origin) -> np.ndarray:
    refuse_rows(
        ~((values > 0) & (values < np.inf)),
        origin,
        lambda row: (
            f"the density is {shown(values[row])}. It is the logging policy's at that action, so "
            "it must be above 0 and finite. A number that was played for certain has none."
        ),
    )
    return values.copy()


def checked_points(values: np.ndarray, space: ContinuousSpace, origin: Origin) -> np.ndarray:
    def fault(row: int) -> str:
        action = ", ".join(map(shown, np.ravel(values[row])))
        return f"the action is {action}; it may be {space.describe_allowed(np.ones(1))}."

    refuse_rows(~space.holds(values), origin, fault)
    return space.checked_many(values)


def check_outcomes(values: np.ndarray, unit: str, origin: Origin) -> None:
    refuse_rows(
        ~np.isfinite(values),
        origin,
        lambda row: f"the {unit} is {shown(values[row])}. Fill it in with a finite number.",
    )


def checked_spend(values: np.ndarray, origin: Origin) -> np.ndarray:
    refuse_rows(
        ~((values >= 0) & (values < np.inf)),
        origin,
        lambda row: f"the spend is {shown(values[row])}. It must be a finite number, 0 or more.",
    )
    return values.copy()


def checked_units(units: Any, rows: int) -> np.ndarray:
    """As text, with None for a row that has none."""
    if np.shape(units) != (rows,):
        raise InputError(f"units must name the unit of each of {rows:,} rows.")
    return np.array([None if is_gap(each) else as_text(each) for each in units], object)


def checked_actions(values: np.ndarray, n_arms: int, origin: Origin) -> np.ndarray:
    refuse_rows(
        ~((values >= 0) & (values < n_arms) & (values == np.floor(values))),
        origin,
        lambda row: f"the action is {shown(values[row])}; the arms are 0..{n_arms - 1}.",
    )
    return values.astype(np.int16)


def checked_masks(masks: Any, actions: np.ndarray, n_arms: int, origin: Origin) -> np.ndarray:
    given, shape = np.asarray(masks), (len(actions), n_arms)
    if given.shape != shape or (given.dtype.kind != "b" and not np.isin(given, (0, 1)).all()):
        raise InputError(f"masks must be True or False, in shape {shape}, not {given.shape}.")
    allowed = given.astype(np.bool_)
    refuse_rows(
        ~allowed[np.arange(len(actions)), actions],
        origin,
        lambda row: f"the action {actions[row]} is not allowed by the row's mask.",
    )
    return allowed


def check_finite(is_not: np.ndarray, origin: Origin) -> None:
    refuse_rows(is_not, origin, lambda _: "the context holds NaN or an infinite value.")
