"""A simulator fitted to a log: its contexts, with outcomes from a calibrated model of them."""

import contextlib
import copy
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.block import Block
from ..core.errors import InputError, warn
from ..core.problem import RandomProblem
from ..core.seeds import Purpose, generator
from ..core.settings import flag, whole_number
from ..core.wording import printable
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.reading import as_log
from ..data.logs.slots import refuse_slots
from ..data.logs.support import gap_in_support
from .simulated_means import Means
from .simulated_noise import Noise

_MOST_ROWS, _MOST_MEANS = 2**18, 2**23
_FEWEST_ROWS = 30
_LEAVES_AN_ARM = 100
_CORRECTIONS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """How well a simulator fits its log. Printed, it says so in words.

    Attributes:
        explained: the share of the variance of held-out outcomes that its means explain.
        arms_kept, context_kept: the share that it keeps of the differences between the arms, and
            of how those depend on the context. It is 0 where chance would explain them.
        gain: by how much the best arm for each context beats the best arm for everyone.
        arms: a table of each arm's rows, and its mean in the log and in the simulator.
    """

    rows: int
    unit: str
    explained: float
    arms_kept: float
    context_kept: float
    gain: float
    arms: pd.DataFrame

    def __repr__(self) -> str:
        table = self.arms.to_string(index=False, float_format="{:.4g}".format, max_rows=20)
        return printable(
            f"The simulator explains {self.explained:.1%} of the variance of the {self.unit} in "
            f"{self.rows:,} held-out rows.\nBy their evidence, it keeps {self.arms_kept:.0%} of "
            f"the differences between arms, and {self.context_kept:.0%} of how they depend on the "
            f"context.\nIn it, personalising can gain at most {self.gain:.2g} a round.\n{table}"
        )


def from_log(
    log: Any, model: Any = None, instance: int | None = None, scale: bool = True, **columns: Any
) -> "Simulated":
    """Resamples a log's contexts, and draws each arm's outcome from a model fitted to the log.

    Args:
        log: a `Log`, or what `read_log` takes, with its settings as further keywords.
        model: of the outcome, as for `evaluate`. By default a blend of a linear one and a forest.
        instance: fixes the draw of the model. By default each seed draws its own, from what the
            log leaves uncertain.
        scale: whether a table's numbers are standardised.
    """
    instance = None if instance is None else whole_number("instance", instance, 0, math.inf)
    log = as_log(log, **columns)
    refuse_slots(log, "A simulator")
    log.space.require_arms("A simulator needs discrete arms. For {noun}, use cb_gym.evaluate.")
    with contextlib.suppress(InputError):  # Any agent plays fixed arms, if they fit in memory.
        log = log.on_fixed_arms()
    if len(log) < _FEWEST_ROWS:
        raise InputError(f"A simulator needs {_FEWEST_ROWS} rows or more, not {len(log)}.")
    if evidence := gap_in_support(log):
        raise InputError(
            f"A simulator would have to invent outcomes that {log.origin.source} lacks: "
            f"{evidence}. Leave out those arms or rows, or check the probabilities; or use "
            "cb_gym.evaluate, whose intervals allow for that."
        )
    if log.origin.estimated:
        warn("The log's probabilities are estimated; errors in them bias the simulator.")
    log = without_leaks(log)
    # Rows in a random order, since a sorted file's would make the noise's pools unlike each other.
    rows = generator(0, Purpose.INSTANCE).permutation(len(log))
    rows = rows[: min(_MOST_ROWS, _MOST_MEANS // log.n_arms)]
    if np.shape(model) == (len(log), log.n_arms):
        model = np.asarray(model)[rows]
    log = (log.standardised() if flag("scale", scale) else log)[rows]
    return Simulated(log, ["linear", _forest(log)] if model is None else [model], instance)


def _forest(log: Log) -> Any:
    from sklearn.ensemble import ExtraTreesRegressor

    leaf = max(3, len(log) // log.n_arms // _LEAVES_AN_ARM)
    tried = "sqrt" if log.features.is_wide else 0.5
    return ExtraTreesRegressor(30, min_samples_leaf=leaf, max_features=tried, random_state=0)


class Simulated(RandomProblem):
    """The problem of `cb_gym/Simulated-v0`. Its `fit` says how well it fits the log."""

    def __init__(self, log: Log, models: list[Any], instance: int | None) -> None:
        # No outcome can leave the range of the log's own, and contexts come without end.
        self.spec = replace(log.spec(), range_declared=True, rows=None)
        self.label = f"simulation of {Path(log.origin.source).name}"
        self._features, self._masks, self._instance = log.features, log.masks, instance
        self._sign = 1.0 if log.unit == "loss" else -1.0
        self._means = means = Means(log, models, seed=0)
        self._numbers = means.estimated()
        table, changing = means.table(slice(None), self._numbers), log.features.arms_change
        predicted = table[np.arange(len(log)), log.actions]
        self._noise = Noise(log.outcomes, predicted, None if changing else log.actions, log.n_arms)
        # Cutting means to what is possible would raise a rare click's rate.
        self._offsets = np.zeros(log.n_arms)
        for _ in range(_CORRECTIONS):
            self._offsets += self._arm_means(table - self._possible(table))
        self.fit = self._fit(log, self._possible(table))

    def block(self, seed: int, start: int, stop: int) -> Block:
        drawn, instance = copy.copy(self), seed if self._instance is None else self._instance
        drawn._numbers = self._means.drawn(generator(instance, Purpose.INSTANCE, 1))
        return RandomProblem.block(drawn, seed, start, stop)

    def checked_block(self, seed: int, start: int, stop: int) -> Block:
        return self.block(seed, start, stop)

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        rows = rng.integers(len(self._features.shared), size=len(rounds))
        means = self._possible(self._means.table(rows, self._numbers))
        expected = (0.0 + self._sign * means).clip(*self.spec.loss_range)
        masks = None if self._masks is None else self._masks[rows]
        return self.redraw(rng, Block(self._features.take(rows), expected, expected, masks))

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        outcomes = self._noise.draw(rng, self._sign * block.expected)
        return replace(block, losses=0.0 + self._sign * outcomes)

    def _possible(self, table: np.ndarray) -> np.ndarray:
        return (table + self._offsets).clip(self._noise.least, self._noise.most)

    def _arm_means(self, table: np.ndarray) -> np.ndarray:
        if self._masks is None:
            return table.mean(axis=0)
        return (table * self._masks).sum(axis=0) / self._masks.sum(axis=0).clip(1)

    def _fit(self, log: Log, table: np.ndarray) -> Fit:
        means, simulated = self._means, self._arm_means(table)
        allowed = True if log.masks is None else log.masks
        losses = np.where(allowed, self._sign * table, np.inf)
        best = np.where(allowed, self._sign * simulated + 0 * table, np.inf).argmin(axis=1)
        gain = float((losses[np.arange(len(log)), best] - losses.min(axis=1)).mean())
        weights = 1 / log.propensities
        sums, totals = (
            np.bincount(log.actions, x, log.n_arms) for x in (weights * log.outcomes, weights)
        )
        arms = {"arm": log.arm_names, "rows": np.bincount(log.actions, minlength=log.n_arms)}
        arms |= {"logged": sums / np.where(totals > 0, totals, np.nan), "simulated": simulated}
        kept = means.levels.kept, means.interactions.kept
        return Fit(len(log), log.unit, means.explained, *kept, gain, pd.DataFrame(arms))
