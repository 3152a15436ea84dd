"""Splits a table's problem into rows to learn from, and rows to be tested on."""

import copy
from dataclasses import replace

import numpy as np

from ....core.errors import InputError
from ....core.problem import Problem
from ....core.seeds import Purpose, generator
from ..variations import Variation
from .table import TableProblem


def split(problem: Problem, share: float) -> tuple[Problem, Problem] | None:
    """The problem on the training rows, and on the held-out ones; None if it is no table.

    The rows are the same for every seed, so that none of them takes part in picking a setting
    either. A table that is served in order holds out its last rows.
    """
    if isinstance(problem, Variation):
        parts = split(problem.problem, share)
        return parts and (_around(problem, parts[0]), _around(problem, parts[1]))
    if not isinstance(problem, TableProblem):
        return None
    size = len(problem.table.contexts)
    if not 0 < (count := round(share * size)) < size:
        raise InputError(f"holdout={share:g} of {size:,} rows leaves one of the two parts empty.")
    order = generator(0, Purpose.HOLDOUT).permutation(size) if problem._shuffle else np.arange(size)
    rows = np.sort(order[:-count]), np.sort(order[-count:])
    training, held_out = map(problem.on_rows, problem.table.split(*rows), rows)
    return training, held_out


def _around(variation: Variation, inner: Problem) -> Variation:
    varied = copy.copy(variation)
    varied.problem, own = inner, variation.spec
    terms = {name: getattr(own, name) for name in ("masked", "slate", "budget", "repeat")}
    rows = (inner.spec.rows or 0) * own.repeat // inner.spec.repeat
    varied.spec = replace(inner.spec, rows=rows, **terms)
    return varied
