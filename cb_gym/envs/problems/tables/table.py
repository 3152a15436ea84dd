"""A table as a bandit: each row is a round, and its target says what each arm loses."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ....core.block import Block
from ....core.contexts.observations import WHITE
from ....core.contexts.summary import described
from ....core.contexts.table_rows import are_unscaled
from ....core.errors import InputError
from ....core.problem import Problem
from ....core.seeds import Purpose, generator, key
from ....core.settings import flag
from ....core.spec import Spec
from ....data.encoder import Encoder
from ....data.frame import Column
from ....data.long_table import load_long_table
from ....data.table import Columns, Table, load_table
from .costs import CostNoise, checked_noise, table_costs
from .distances import Distances

# From here on, compiled code repays the import of Numba. It decides which shuffle a seed gives.
_LARGE = 100_000
_ROWS_TRIED = 1000
_NEGLIGIBLE_MOVE = 0.1  # In standard deviations.


class TableProblem(Problem):
    """Rows are served once each, shuffled by the seed or in their order, and then again."""

    def __init__(
        self,
        table: Any,
        costs: Any = None,
        noise: CostNoise | None = None,
        shuffle: bool = True,
    ) -> None:
        self.table = table
        self.costs = costs = costs or table_costs(table.target)  # `Costs`, or `Distances`.
        self._noise = noise
        self._shuffle = flag("shuffle", shuffle)
        self._shuffled: tuple[tuple[int, int], np.ndarray, np.ndarray] | None = None
        loss_range = costs.loss_range if noise is None else noise.loss_range(costs)
        unit = "reward" if table.target.kind == "rewards" else "loss"
        self.spec = Spec(
            loss_range=loss_range, rows=len(table.contexts), unit=unit, **self._terms()
        )

    def _terms(self) -> dict[str, Any]:
        table, encoder = self.table, self.table.encoder
        return {
            **self.costs.terms,
            **encoder.terms(table.scaled),
            "masked": self.costs.masks is not None,
            "space": spaces.Box(0, WHITE, table.image, np.uint8) if table.image else None,
            **described(table.contexts, self.costs.terms["n_arms"], encoder),
        }

    def block(self, seed: int, start: int, stop: int) -> Block:
        return self._served(*self._rows(seed, start, stop), seed, start)

    def repeated(self, seed: int, start: int, stop: int, times: int, rng: Any) -> Block:
        rows, kinds = (each.repeat(times) for each in self._rows(seed, start, stop))
        return self._served(rows, kinds, seed, start * times)

    def _served(self, rows: np.ndarray, kinds: np.ndarray, seed: int, start: int) -> Block:
        losses = expected = self.costs.expected(kinds)
        masks = None if self.costs.masks is None else self.costs.masks.take(rows, axis=0)
        if self._noise is not None:
            losses = self._noise.losses(expected, kinds, seed, start)
            if masks is not None:
                losses[~masks] = expected[~masks] = self.spec.loss_range[1]
        spend = None if self.table.target.spend is None else self.table.target.spend[rows]
        return Block(self._contexts(rows), losses, expected, masks, spend)

    def checked_block(self, seed: int, start: int, stop: int) -> Block:
        return self.block(seed, start, stop)  # The table was validated when it was loaded.

    def on_rows(self, table: Table, rows: np.ndarray) -> "TableProblem":
        """The same problem on `table`, which holds these of its rows."""
        return type(self)(table, self.costs.take(rows), self._noise, self._shuffle)

    def encoded_by(self, encoder: Any) -> "TableProblem":
        """The problem for an agent of another table, whose words its features would not tell."""
        if not isinstance(encoder, Encoder) or encoder == self.spec.encoder or not encoder.sparse:
            return self
        return TableProblem(self.table.encoded_by(encoder), self.costs, self._noise, self._shuffle)

    def _contexts(self, rows: np.ndarray) -> np.ndarray:
        if len(self.table.contexts) < _LARGE or not self._shuffle:
            return self.table.contexts.take(rows, axis=0)
        from .gather import take_rows

        return take_rows(self.table.contexts, rows)

    def _rows(self, seed: int, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The row of each round, and its kind."""
        size = len(self.table.contexts)
        if not self._shuffle or start == stop:
            rows = np.arange(start, stop) % size
            return rows, self.costs.kinds_of(rows)
        parts = []
        for lap in range(start // size, -(-stop // size)):
            rows, kinds = self._order(seed, lap)
            span = slice(max(start - lap * size, 0), stop - lap * size)
            parts.append((rows[span], kinds[span]))
        rows, kinds = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return rows, kinds

    def _order(self, seed: int, lap: int) -> tuple[np.ndarray, np.ndarray]:
        shuffled = self._shuffled  # Read once: threads may share the problem.
        if shuffled is None or shuffled[0] != (seed, lap):
            rows = _permutation(seed, lap, len(self.table.contexts))
            # All kinds at once, before the contexts push them out of the processor's cache.
            self._shuffled = shuffled = ((seed, lap), rows, self.costs.kinds_of(rows))
        return shuffled[1:]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_shuffled": None}


class LongTableProblem(TableProblem):
    """A round is all the rows that share an id, and offers each as a candidate."""

    def _terms(self) -> dict[str, Any]:
        return self.table.candidates.terms(self.costs.terms["n_arms"])

    def _contexts(self, rows: np.ndarray) -> np.ndarray:
        return self.table.contexts.take(rows)


def _permutation(seed: int, lap: int, size: int) -> np.ndarray:
    if size < _LARGE:
        return generator(seed, Purpose.ROUNDS, lap).permutation(size)
    from .gather import permutation

    return permutation(key(seed, Purpose.ROUNDS, lap), size)


def from_data(
    data: Any,
    label: Columns = None,
    drop: Columns = None,
    *,
    shuffle: bool = True,
    cost_matrix: Any = None,
    cost_noise: Any = None,
    action_range: tuple[float, float] | None = None,
    round_id: Column | None = None,
    arm_id: Column | None = None,
    **settings: Any,
) -> TableProblem:
    """`data` is a file's path, a DataFrame or `(X, y)`; docs/data.md lists the other settings."""
    if round_id is not None:
        if cost_matrix is not None or action_range is not None:
            raise InputError("With round_id, a table takes no cost_matrix or action_range.")
        long = load_long_table(data, round_id, arm_id, label=label, drop=drop, **settings)
        costs = replace(table_costs(long.target), masks=long.contexts.places >= 0)
        return LongTableProblem(long, costs, checked_noise(cost_noise, costs), shuffle)
    if arm_id is not None:
        raise InputError("arm_id needs round_id (--round-id), the column that names each round.")
    table = load_table(data, label=label, drop=drop, **settings)
    if "scale" not in settings and _passes_for_standardised(data, table):
        table = load_table(data, label=label, drop=drop, scale=False, **settings)
    return table_problem(table, shuffle, cost_matrix, cost_noise, action_range)


def _passes_for_standardised(data: Any, table: Table) -> bool:
    """A float32 X of about unit size, whose rows an agent could not tell from observations."""
    encoder = table.encoder
    if encoder.sparse or encoder.n_inputs != encoder.width or table.image:
        return False
    if not isinstance(rows := data[0], np.ndarray) or rows.dtype != np.float32:
        return False
    rows, (centres, stds) = rows.reshape(len(rows), -1)[:_ROWS_TRIED], encoder.scaling
    bounds = table.contexts.min(axis=0), table.contexts.max(axis=0)
    is_moved = np.square((rows - centres) / stds - rows).mean(axis=1) > _NEGLIGIBLE_MOVE**2
    return bool((is_moved & ~are_unscaled(rows, encoder.scaling, bounds)).mean() > 0.01)


def table_problem(
    table: Table, shuffle: bool, cost_matrix: Any, cost_noise: Any, action_range: Any = None
) -> TableProblem:
    if table.target.kind == "number":
        if cost_matrix is not None or cost_noise is not None:
            raise InputError("A continuous target takes no cost_matrix or cost_noise.")
        return TableProblem(table, Distances.of(table.target, action_range), None, shuffle)
    if action_range is not None:
        raise InputError("action_range needs continuous=True (--continuous).")
    costs = table_costs(table.target, cost_matrix)
    if table.target.spend is not None and table.target.spend.shape[1] != len(costs.arm_names):
        raise InputError("With spend, a cost_matrix must have one arm for each class.")
    return TableProblem(table, costs, checked_noise(cost_noise, costs), shuffle)


def _middles(spec: Spec) -> list[str]:
    return [f"{each:.6g}" for each in spec.actions.actions(np.arange(spec.n_arms)).ravel()]


def describe(problem: TableProblem) -> dict[str, Any]:
    table, spec = problem.table, problem.spec
    targets = [each.name for each in table.columns if each.kind in ("label", "cost", "reward")]
    layout = table.layout or {}
    return {
        "rows": spec.rows,
        "arms": spec.n_arms,
        "features": spec.context_size,
        "sparse": spec.sparse,
        "label": targets[0] if len(targets) == 1 else targets,
        "target": table.target.kind,
        "loss_range": list(spec.loss_range),
        **(_of_rounds if isinstance(problem, LongTableProblem) else _of_arms)(problem),
        "read_as": {"format": layout.get("format")} | layout,
        "columns": [each._asdict() for each in table.columns],
    }


def _of_arms(problem: TableProblem) -> dict[str, Any]:
    spec = problem.spec
    return {
        "unlabelled_rows": problem.table.unlabelled,
        "arm_names": list(spec.arm_names or _middles(spec)),
        **({"action_range": list(spec.action_range)} if spec.action_range else {}),
        "arm_losses": problem.costs.means().tolist(),
    }


def _of_rounds(problem: TableProblem) -> dict[str, Any]:
    counts = (~np.isnan(losses := problem.table.target.losses)).sum(axis=1)
    picks = {"first": losses[:, 0], "random": np.nanmean(losses, 1), "best": np.nanmin(losses, 1)}
    return {
        "rows": int(counts.sum()),
        "rounds": len(counts),
        "fewest_arms": int(counts.min()),
        "features": sum(each.features for each in problem.table.columns),
        "candidate_losses": {name: float(each.mean()) for name, each in picks.items()},
    }
