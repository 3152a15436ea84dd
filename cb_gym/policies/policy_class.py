"""A finite class of policies: what regret is measured against."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from ..compiled.native.jit import kernel
from ..core.comparators import Comparators, Ledger
from ..core.errors import InputError
from ..core.spec import Spec

MAX_LISTED_POLICIES = 10**7
"""The size of the largest class that may be listed."""
_ADVICE_AT_ONCE = 2**18


class PolicyClass(Comparators):
    """A class F of maps from a context to an arm. It never changes once built."""

    _advice_is_checked: ClassVar[bool] = False
    """Whether `check_fits` proves every piece of advice valid, so that no round need check it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """|F|."""

    @abstractmethod
    def advise(self, contexts: np.ndarray) -> np.ndarray:
        """The arm that each policy plays in each of `n` contexts: `(n, size)` integers.

        Experts that advise distributions return `(n, size, K)` probabilities.
        """

    def advise_some(self, contexts: np.ndarray, policies: np.ndarray, n_arms: int) -> np.ndarray:
        """The checked arms of the numbered policies: `(n, len(policies))` int16."""
        advice = np.empty((len(contexts), len(policies)), np.int16)
        for rows in slices(len(contexts), self.size):
            advice[rows] = checked_advice(self, contexts[rows], n_arms).take(policies, axis=1)
        return advice

    def on(self, spec: Spec) -> "PolicyClass":
        """The class as it plays this problem. Override this to read the arms' names, say."""
        return self

    def check_fits(self, n_arms: int, context_shape: tuple[int, ...]) -> None:
        """Raise `InputError` if the class is not meant for such a problem."""
        if self.size < 1:
            raise InputError("The policy class is empty; it needs at least one policy.")

    def ledger(self, n_arms: int) -> Ledger:
        """Override this where the best policy can be found without listing the class."""

        return ListedLedger(self, n_arms)

    @property
    def log_size(self) -> float:
        return math.log(self.size)

    def __len__(self) -> int:
        return self.size

    def __bool__(self) -> bool:
        return self.size > 0  # `len` overflows on a class too large to list.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def check_listable(policies: PolicyClass) -> None:
    """Refuse a class of more than `MAX_LISTED_POLICIES`."""
    if policies.size > MAX_LISTED_POLICIES:
        raise InputError(
            f"A class of about 10^{policies.log_size / math.log(10):.0f} policies is too large to "
            f"list (the limit is {MAX_LISTED_POLICIES:,}). Use a smaller class; for cells, exp4, "
            "exp4p or exp4-ix; or an agent that reaches the class through an ERM oracle: "
            "explore-first, epsilon-greedy-erm or iltcb."
        )


def slices(rows: int, size: int) -> Iterator[slice]:
    """Runs of rows for which the advice of `size` policies takes little memory."""
    step = max(1, _ADVICE_AT_ONCE // size)
    return (slice(start, start + step) for start in range(0, rows, step))


def checked_advice(
    policies: PolicyClass, contexts: np.ndarray, n_arms: int, distributions: bool = False
) -> np.ndarray:
    """A class's advice as kernels read it, unchecked: int16 arms, or float64 distributions."""
    advice = np.asarray(policies.advise(contexts))
    expected = (len(contexts), policies.size)
    if advice.ndim == 3 and not distributions:
        raise InputError(
            "This class advises distributions, which only exp4, exp4p, exp4-ix and exp3-policies "
            "follow. Here each policy must return one arm."
        )
    if vars(type(policies)).get("_advice_is_checked"):  # A subclass may advise otherwise.
        return advice
    if advice.shape[:2] == expected and advice.ndim == 3:
        return checked_distributions(advice, n_arms)
    if advice.shape != expected or advice.dtype.kind not in "iub":
        raise InputError(
            f"{type(policies).__name__}.advise must return integers of shape {expected}, "
            f"not {advice.dtype} of shape {advice.shape}."
        )
    check_advised_arms(advice, n_arms)
    return np.require(advice, np.int16, ["C", "W"])


def check_advised_arms(advice: np.ndarray, n_arms: int) -> None:
    if advice.min() < 0 or advice.max() >= n_arms:
        row, policy = np.argwhere((advice < 0) | (advice >= n_arms))[0]
        raise InputError(
            f"Policy {policy} advises arm {advice[row, policy]}; the arms are 0..{n_arms - 1}."
        )


def checked_distributions(advice: np.ndarray, n_arms: int) -> np.ndarray:
    advice = np.require(advice, np.float64, ["C", "W"])
    totals = advice.sum(axis=2)
    valid = (advice >= 0).all(axis=2) & (abs(totals - 1) < 1e-5) & (advice.shape[2] == n_arms)
    if not valid.all():
        row, policy = np.argwhere(~valid)[0]
        raise InputError(
            f"Policy {policy} advises {advice[row, policy]}, which is not a distribution over "
            f"{n_arms} arms: it needs one probability for each, and a sum of 1."
        )
    return advice / totals[:, :, None]


def check_arms(policies: PolicyClass, own: int, problem: int) -> None:
    if own != problem:
        name = type(policies).__name__
        raise InputError(f"The {name} class has {own} arms, but the problem has {problem}.")


class ListedLedger:
    """An expert that advises a distribution is charged its expected loss."""

    def __init__(self, policies: PolicyClass, n_arms: int) -> None:
        check_listable(policies)
        self._policies = policies
        self._n_arms = n_arms
        self.totals = np.zeros(policies.size)

    def add(self, contexts: np.ndarray, losses: np.ndarray) -> None:
        for rows in slices(len(contexts), len(self.totals)):
            advice = checked_advice(self._policies, contexts[rows], self._n_arms, True)
            charge_all(self.totals, advice, losses[rows])

    def least(self) -> float:
        return float(self.totals.min())


@kernel(exact=True)
def charge_all(totals: np.ndarray, advice: np.ndarray, losses: np.ndarray) -> None:
    """Add to each policy's total what its advice loses in each row."""
    for t in range(len(advice)):
        for f in range(len(totals)):
            if advice.ndim == 2:
                totals[f] += losses[t, np.uint16(advice[t, f])]
            else:
                for arm in range(losses.shape[1]):
                    totals[f] += losses[t, arm] * advice[t, f, arm]
