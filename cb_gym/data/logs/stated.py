"""Numbers that a user states for a log's arms, in place of a column."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, unknown
from ...core.settings import number
from .log import positions

_ROUNDING = 0.02


def stated(given: Any, columns: Sequence[str] = ()) -> Any:
    """A fraction, or a mapping from arms, also as the text "1/3" or "a=0.6,b=0.4".

    It is None for what names a column, as a whole number does.
    """
    if isinstance(given, Mapping | Fraction | float | np.floating):
        return given
    if not isinstance(given, str) or given in columns or given.lstrip("-").isdecimal():
        return None
    try:
        if "=" not in given:
            return Fraction(given)
        pairs = (each.rpartition("=") for each in given.split(","))
        return {name.strip(): Fraction(value) for name, _, value in pairs}
    except (ValueError, ZeroDivisionError):
        return None


def for_each_arm(what: str, given: Any, names: Sequence[str]) -> np.ndarray:
    """From a mapping, in which an arm that is left out has 0, or from a list in their order."""
    if isinstance(given, Mapping | pd.Series):
        keys, values = [*dict(given)], [*dict(given).values()]
        arms = positions(pd.Series(keys, dtype=object), names)
        if (arms < 0).any():
            raise unknown(f"arm in {what}", keys[arms.argmin()], names)
    elif np.shape(given) == (len(names),):
        arms, values = np.arange(len(names)), given
    else:
        raise InputError(f"{what} must map arms to numbers, as in {{{names[-1]!r}: 0.4}}.")
    amounts = np.zeros(len(names))
    amounts[arms] = [number(f"Each {what}", each, 0) for each in values]
    return amounts


def stated_propensities(given: Any, names: Sequence[str], actions: np.ndarray) -> np.ndarray:
    """Each row's. The arms' may sum to less than 1, since the log need not hold every arm."""
    if not isinstance(given, Mapping):
        given = [given] * len(names)
    chances = for_each_arm("propensity", given, names)
    if (played := chances[np.unique(actions)]).sum() > 1 + _ROUNDING:
        raise InputError(
            f"The propensities of the {len(played):,} arms sum to {played.sum():.3g}, which is "
            "more than 1. Give each arm its own, as in propensity={'a': 0.8, 'b': 0.2}."
        )
    return chances[actions]
