"""What each arm loses on each row of a table: a cost, and noise that keeps it as its mean."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ....core.errors import InputError
from ....core.seeds import Purpose, generator
from ....data.columns.cells import as_text
from ....data.columns.numerals import numbers_among
from ....data.options import Reading
from ....data.reading import read_frame
from ....data.targets import Labelling

# Up to here, copying rows of a K × K matrix is the quickest way to 0/1 losses.
_MOST_ARMS_IN_A_MATRIX = 256


@dataclass(frozen=True, eq=False)
class Costs:
    """Rows of one kind lose the same: a kind is a class, or else a row by itself.

    Attributes:
        matrix: `(kinds, K)`, or None for 0 on the arm of the class and 1 on the others.
        classes: each row's kind, or None where each row is its own.
        masks: `(rows, K)`, or None where every arm is allowed.
    """

    arm_names: tuple[str, ...]
    matrix: np.ndarray | None
    classes: np.ndarray | None = None
    masks: np.ndarray | None = None
    loss_range: tuple[float, float] = (0.0, 1.0)

    @property
    def terms(self) -> dict[str, Any]:
        """What it says in the problem's `Spec`."""
        return {"n_arms": len(self.arm_names), "arm_names": self.arm_names}

    def kinds_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.classes is None else self.classes.take(rows)

    def take(self, rows: np.ndarray) -> "Costs":
        names = ("matrix" if self.classes is None else "classes", "masks")
        by_row = {name: each for name in names if (each := getattr(self, name)) is not None}
        return replace(self, **{name: each[rows] for name, each in by_row.items()})

    def expected(self, kinds: np.ndarray) -> np.ndarray:
        if self.matrix is not None:
            return self.matrix.take(kinds, axis=0).astype(np.float64, copy=False)
        losses = np.ones((len(kinds), len(self.arm_names)))
        losses[np.arange(len(kinds)), kinds] = 0
        return losses

    def means(self) -> np.ndarray:
        """Each arm's mean loss over the table."""
        if self.classes is None:
            return np.asarray(self.matrix).mean(axis=0, dtype=np.float64)
        kinds = len(self.arm_names if self.matrix is None else self.matrix)
        shares = np.bincount(self.classes, minlength=kinds) / len(self.classes)
        return 1 - shares if self.matrix is None else shares @ self.matrix


def table_costs(target: Labelling, cost_matrix: Any = None) -> Costs:
    if target.losses is not None:
        if cost_matrix is not None:
            raise InputError(f"cost_matrix needs one class a row, but the target is {target.kind}.")
        allowed, (low, high) = ~np.isnan(target.losses), covering(target.losses)
        if allowed.all():
            return Costs(target.names, np.ascontiguousarray(target.losses), loss_range=(low, high))
        return Costs(
            target.names, np.where(allowed, target.losses, high), None, allowed, (low, high)
        )
    count = len(target.names)
    classes = np.asarray(target.classes).astype(np.min_scalar_type(count), copy=False)
    if cost_matrix is None:
        matrix = 1 - np.eye(count) if count <= _MOST_ARMS_IN_A_MATRIX else None
        return Costs(target.names, matrix, classes)
    arm_names, matrix = _checked_matrix(cost_matrix, target.names)
    return Costs(arm_names, matrix, classes, loss_range=covering(matrix))


def covering(losses: np.ndarray) -> tuple[float, float]:
    """[0, 1] or [−1, 0] if that holds the losses, else their own range."""
    low, high = float(np.nanmin(losses)), float(np.nanmax(losses))
    if low >= 0 and high <= 1:
        return 0.0, 1.0
    if low >= -1 and high <= 0:
        return -1.0, 0.0
    return low, high if high > low else low + max(1, abs(low))


def _checked_matrix(given: Any, classes: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """A row for each class, by name or in order, and a column for each arm."""
    arms = None
    if isinstance(given, str | os.PathLike):
        frame = read_frame(given, Reading(header=True)).with_spellings([0])
        columns = {frame.names[at]: frame.numbers(at) for at in range(1, len(frame.names))}
        given = pd.DataFrame(
            columns, (frame.spellings or {}).get(0, frame.cells.iloc[:, 0]).tolist()[: len(frame)]
        )
    elif isinstance(given, Mapping):
        given = pd.DataFrame([pd.Series(row) for row in given.values()], list(given))
    if isinstance(given, pd.DataFrame):
        if not isinstance(given.columns, pd.RangeIndex):
            arms = tuple(as_text(name) for name in given.columns)
        if not isinstance(given.index, pd.RangeIndex):
            given = given.iloc[_rows_by_name(given.index, classes)]
    shape = f"one row for each of the {len(classes)} classes ({', '.join(classes[:10])})"
    try:
        matrix = np.array(given, np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"cost_matrix must be numbers, in {shape}.") from None
    if matrix.ndim != 2 or len(matrix) != len(classes) or matrix.shape[1] < 2:
        raise InputError(
            f"cost_matrix needs {shape} and a column for each arm, not shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        row, arm = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"cost_matrix has no finite cost for class {classes[row]!r}, arm {arm}.")
    is_square = matrix.shape[1] == len(classes)
    return arms or tuple(classes if is_square else map(str, range(matrix.shape[1]))), matrix


def _rows_by_name(index: pd.Index, classes: Sequence[str]) -> list[int]:
    names = [as_text(name) for name in index]
    rows = []
    for name in classes:
        found = [at for at, each in enumerate(names) if each == name]
        found = found or [at for at, each in enumerate(names) if each.casefold() == name.casefold()]
        if not found and (number := numbers_among([name])):
            found = [at for at, each in enumerate(names) if numbers_among([each]) == number]
            found = [at for at in found if names[at] not in classes]
        if len(found) != 1:
            raise InputError(
                f"cost_matrix needs one row for the class {name!r}; its rows are {names[:20]}."
            )
        rows += found
    return rows


_CUT = 4.0
_NOT_A_SHUFFLE = (0, 1)


@dataclass(frozen=True, eq=False)
class CostNoise:
    """Random losses whose means are the costs.

    Attributes:
        shape: "bernoulli", where the cost is the chance of losing 1; "gaussian", cut off at four
            standard deviations so that the losses have a range; or "even", plus or minus its size.
        sizes: one number, or `(kinds, K)`.
    """

    shape: str
    sizes: np.ndarray

    def loss_range(self, costs: Costs) -> tuple[float, float]:
        centres = np.array(costs.loss_range) if self.sizes.ndim == 0 else costs.matrix
        reach = self.sizes * (_CUT if self.shape == "gaussian" else 1)
        return covering(np.array([centres - reach, centres + reach]))

    def losses(self, expected: np.ndarray, kinds: np.ndarray, seed: int, start: int) -> np.ndarray:
        # One draw an arm a round, so a round's draws are the same in any block.
        rng = generator(seed, Purpose.ROUNDS, *_NOT_A_SHUFFLE)
        rng.bit_generator.advance(int(start) * expected.shape[1])  # type: ignore[attr-defined]
        u, sizes = rng.random(expected.shape), self.sizes[kinds] if self.sizes.ndim else self.sizes
        if self.shape == "bernoulli":
            return (u < expected).astype(np.float64)
        if self.shape == "even":
            return expected + np.copysign(sizes, u - 0.5)
        from scipy.special import ndtri  # Slow to import.

        return expected + sizes * ndtri(u).clip(-_CUT, _CUT)


def checked_noise(given: Any, costs: Costs) -> CostNoise | None:
    if given is None:
        return None
    if isinstance(given, str) and given == "bernoulli":
        if costs.loss_range != (0, 1):
            raise InputError(
                f'cost_noise="bernoulli" needs costs in [0, 1], not {costs.loss_range}.'
            )
        return CostNoise("bernoulli", np.zeros(()))
    shapes = [()] if costs.classes is None or costs.matrix is None else [(), costs.matrix.shape]
    try:
        deviations = np.array(given, np.float64)
    except (TypeError, ValueError):
        deviations = np.array(np.nan)
    is_size = (np.isfinite(deviations) & (deviations >= 0)).all() and not isinstance(given, bool)
    if deviations.shape not in shapes or not is_size:
        raise InputError(
            'cost_noise must be "bernoulli", a standard deviation, or a matrix of them '
            f"with a row for each class and a column for each arm, not {given!r}."
        )
    return CostNoise("gaussian", deviations)
