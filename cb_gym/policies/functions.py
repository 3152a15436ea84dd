"""Plain functions as a class of policies."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError
from .policy_class import PolicyClass, check_advised_arms


@dataclass(frozen=True, eq=False)
class Callables(PolicyClass):
    """Each function maps a context to an arm, or to one probability for each arm."""

    functions: Sequence[Callable[[np.ndarray], Any]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "functions", tuple(self.functions))
        if not self.functions:
            raise InputError("The policy class is empty; it needs at least one policy.")
        for index, function in enumerate(self.functions):
            if not callable(function):
                raise InputError(f"Policy {index} must be a function of a context: {function!r}.")

    @property
    def size(self) -> int:
        return len(self.functions)

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        shielded = contexts.view()
        shielded.flags.writeable = False
        returned = [
            [_advice(f, function(context)) for f, function in enumerate(self.functions)]
            for context in shielded
        ]
        widths = {len(each) for row in returned for each in row if not isinstance(each, int)}
        if not widths:
            return np.array(returned, np.int64).reshape(len(contexts), self.size)
        if len(widths) > 1:
            raise InputError(f"The policies' distributions differ in length: {sorted(widths)}.")
        return _as_distributions(returned, widths.pop())


def _advice(policy: int, returned: Any) -> int | np.ndarray:
    with contextlib.suppress(TypeError):
        arm = int(returned) if isinstance(returned, np.bool_) else operator.index(returned)
        if abs(arm) < 2**63:
            return arm
    with contextlib.suppress(TypeError, ValueError):
        distribution = np.array(returned, np.float64)
        if distribution.ndim == 1 and len(distribution) > 1:
            return distribution
    raise InputError(
        f"Policy {policy} returned {returned!r}, which is neither an arm nor a distribution."
    )


def _as_distributions(returned: list[list[Any]], n_arms: int) -> np.ndarray:
    arms = [[each if isinstance(each, int) else 0 for each in row] for row in returned]
    check_advised_arms(np.array(arms), n_arms)
    every = np.arange(n_arms)
    return np.array(
        [[every == each if isinstance(each, int) else each for each in row] for row in returned]
    )
