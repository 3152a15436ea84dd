"""Classes over discrete contexts, each of which is one-hot or a single whole number."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..compiled.native.jit import kernel
from ..core.actions.arms import MAX_ARMS
from ..core.errors import InputError
from ..core.settings import whole_number
from .partitions import Partitions, add_by_cell, every_map
from .policy_class import (
    PolicyClass,
    charge_all,
    check_advised_arms,
    check_arms,
    check_listable,
    checked_distributions,
)

MAX_CONTEXTS = 10_000
_MOST_ENTRIES = 2**28


def check_discrete(owner: str, n_contexts: int, context_shape: tuple[int, ...]) -> None:
    if math.prod(context_shape) not in (1, n_contexts):
        raise InputError(
            f"{owner} knows {n_contexts} contexts, each one-hot or a single number; "
            f"this problem's contexts have shape {context_shape}."
        )


def context_numbers(contexts: np.ndarray, n_contexts: int) -> np.ndarray:
    """Which of the `n_contexts` each row is: `(n,)` int16."""
    flat = np.require(contexts, np.float32, ["C", "W"]).reshape(len(contexts), -1)
    numbers = np.zeros(len(flat), np.int16)
    if n_contexts > 1 and (row := _number(flat, n_contexts, numbers)) >= 0:
        raise InputError(
            f"This policy class needs discrete contexts: one-hot of length {n_contexts}, or one "
            f"whole number from 0 to {n_contexts - 1}. It got {contexts[row]}."
        )
    return numbers


@kernel
def _number(contexts: np.ndarray, n_contexts: int, numbers: np.ndarray) -> int:
    """Returns the first row that is no discrete context, or -1."""
    width = contexts.shape[1]
    for t in range(len(contexts)):
        number, valid = contexts[t, 0], True
        if width > 1:
            number, count, total = np.float32(0), np.float32(0), np.float32(0)
            for j in range(width):
                number += np.float32(np.int32(j)) * contexts[t, j]
                count += np.float32(contexts[t, j] != 0)
                total += contexts[t, j]
            valid = count == 1 and total == 1
        if not (valid and 0 <= number < n_contexts and number == math.floor(number)):
            return t
        numbers[t] = number
    return -1


@dataclass(frozen=True, eq=False)
class AdviceTable(PolicyClass):
    """In context `c`, policy `f` plays `advice[c, f]`: an arm, or a distribution over the arms.

    A context is one-hot, or a single whole number.
    """

    _advice_is_checked = True

    advice: np.ndarray = field(repr=False)

    def __post_init__(self) -> None:
        advice = np.asarray(self.advice)
        if not advice.size:
            raise InputError("The policy class is empty; it needs at least one policy.")
        if advice.ndim == 3 and advice.dtype.kind in "iubf":
            advice = checked_distributions(advice, advice.shape[2])
        elif advice.ndim == 2 and advice.dtype.kind in "iub":
            check_advised_arms(advice, MAX_ARMS)
            advice = advice.astype(np.int16, order="C")
        else:
            raise InputError(
                "AdviceTable needs whole numbers of shape (contexts, policies), or probabilities "
                f"of shape (contexts, policies, arms); not {advice.dtype} of shape {advice.shape}."
            )
        whole_number("The number of contexts", len(advice), most=MAX_CONTEXTS)
        object.__setattr__(self, "advice", advice)

    @classmethod
    def random(
        cls, n_policies: int, n_arms: int, n_contexts: int, seed: int | np.random.Generator = 0
    ) -> "AdviceTable":
        """Each policy's arm in each context is drawn uniformly."""
        n_arms = whole_number("n_arms", n_arms, most=MAX_ARMS)
        n_contexts = whole_number("n_contexts", n_contexts, most=MAX_CONTEXTS)
        n_policies = whole_number("n_policies", n_policies)
        if n_policies * n_contexts > _MOST_ENTRIES:
            raise InputError(
                f"n_policies × n_contexts may be at most {_MOST_ENTRIES:,}, as the table must fit "
                'in memory. For a larger class, give policies="per-context" to an agent with an '
                "ERM oracle: explore-first, epsilon-greedy-erm or iltcb."
            )
        rng = np.random.default_rng(seed)
        return cls(rng.integers(n_arms, size=(n_contexts, n_policies), dtype=np.int16))

    @property
    def size(self) -> int:
        return int(self.advice.shape[1])

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        return self.advice.take(context_numbers(contexts, len(self.advice)), axis=0)

    def advise_some(self, contexts: np.ndarray, policies: np.ndarray, n_arms: int) -> np.ndarray:
        if self.advice.ndim == 3:
            return super().advise_some(contexts, policies, n_arms)
        numbers = context_numbers(contexts, len(self.advice))
        return self.advice.take(policies, axis=1).take(numbers, axis=0)

    def check_fits(self, n_arms: int, context_shape: tuple[int, ...]) -> None:
        check_discrete("The AdviceTable", len(self.advice), context_shape)
        if self.advice.ndim == 3:
            check_arms(self, self.advice.shape[2], n_arms)
        else:
            check_advised_arms(self.advice, n_arms)

    def ledger(self, n_arms: int) -> "_TableLedger":
        return _TableLedger(self.advice, n_arms)


class _TableLedger:
    """Sums losses by context, and passes them on to the policies only when asked for the best."""

    def __init__(self, advice: np.ndarray, n_arms: int) -> None:
        self._advice = advice
        self._pending = np.zeros((1, len(advice), n_arms))
        self._totals = np.zeros(advice.shape[1])

    def add(self, contexts: np.ndarray, losses: np.ndarray) -> None:
        numbers = context_numbers(contexts, len(self._advice))
        add_by_cell(self._pending, numbers.reshape(-1, 1), losses)

    def least(self) -> float:
        (pending,) = self._pending
        seen = pending.any(axis=1)
        rows = slice(None) if seen.all() else seen
        charge_all(self._totals, self._advice[rows], pending[rows])
        pending[:] = 0
        return float(self._totals.min())


@dataclass(frozen=True, eq=False)
class PerContext(Partitions):
    """One arm for each discrete context: K^contexts policies.

    In context `c`, policy `f` plays digit `c` of `f` in base K. A context is one-hot, or a single
    whole number.
    """

    _advice_is_checked = True
    n_partitions = 1

    n_arms: int
    n_contexts: int

    def __post_init__(self) -> None:
        for name, most in (("n_arms", MAX_ARMS), ("n_contexts", MAX_CONTEXTS)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), most=most))

    @property
    def size(self) -> int:
        return int(self.n_arms**self.n_contexts)

    @property
    def n_cells(self) -> int:
        return self.n_contexts

    def cells(self, contexts: np.ndarray) -> np.ndarray:
        return context_numbers(contexts, self.n_contexts).reshape(-1, 1)

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        check_listable(self)
        return every_map(context_numbers(contexts, self.n_contexts), self.n_contexts, self.n_arms)

    def check_fits(self, n_arms: int, context_shape: tuple[int, ...]) -> None:
        check_arms(self, self.n_arms, n_arms)
        check_discrete("The PerContext class", self.n_contexts, context_shape)
