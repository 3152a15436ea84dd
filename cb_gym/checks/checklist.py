"""What `check_problem` and `check_agent` share: running named checks, and reporting them all."""

import copy
import pickle
import random
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle
import numpy as np

from ..core.errors import CBGymError, InputError
from ..core.seeds import global_seed

Check = Callable[[], object]

_UNUSUAL_SEED = 2_718_281_828


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise InputError(fault)


def run_checks(subject: str, first: Check, rest: Iterable[Check]) -> None:
    """Raise one error that lists every fault. The rest run only if `first` passes."""
    # From the caller's state, a subject that sets the seed that is already set would go unseen.
    with global_seed(_UNUSUAL_SEED):
        before = _global_generators()
        errors = _errors([first]) or _errors(rest)
        is_global = _global_generators() != before
    faults = list(dict.fromkeys(map(describe_error, errors)))
    if is_global:
        faults.append(
            "It draws from, or seeds, the global generator of NumPy or of `random`. Use only a "
            "generator that comes from the seed that it is given."
        )
    if faults:
        listed = "".join(f"\n- {fault}" for fault in faults)
        raise InputError(f"{subject} failed its checks:{listed}") from next(iter(errors), None)


def travelled(thing: Any) -> Any:
    """A copy, made as the runner makes them for its runs and its workers."""
    try:
        return pickle.loads(cloudpickle.dumps(copy.deepcopy(thing)))
    except Exception as error:
        raise InputError(
            f"It cannot be copied or pickled, as runs and workers need: {error}. Keep no open "
            "file, connection or lock in it before its first reset."
        ) from error


def _errors(checks: Iterable[Check]) -> list[Exception]:
    errors = []
    for check in checks:
        try:
            check()
        except Exception as error:
            errors.append(error)
    return errors


def describe_error(error: Exception) -> str:
    if isinstance(error, CBGymError):
        return str(error)
    return f"It raised {type(error).__name__}: {error}"


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
