"""Sweeps: `sweep(MyAgent, alpha=[0.1, 1])`, or a list in a name, as in `linucb(alpha=[0.1, 1])`."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.settings import parse_call, spelled_call
from ...envs.registry import COMMON_SETTINGS

MOST_SETTINGS = 1_000
_TAKES_A_LIST = re.compile(r"Sequence|Iterable|Collection|tuple|list|ndarray|ArrayLike")


@dataclass(frozen=True, eq=False)
class Sweep:
    """`target` with every combination of the lists among `settings` that `swept` names."""

    target: str | Callable[..., Any]
    settings: Mapping[str, Any]
    swept: tuple[str, ...]

    def __post_init__(self) -> None:
        lists = {key: self.settings[key] for key in self.swept}
        if (count := math.prod(map(len, lists.values()))) > MOST_SETTINGS:
            raise InputError(
                f"{self.name} is swept over {count:,} settings; the limit is {MOST_SETTINGS:,}."
            )
        for key, values in lists.items():
            if not values or len(set(map(repr, values))) < len(values):
                raise InputError(f"In {self}, the sweep of {key} needs values, all different.")

    @property
    def name(self) -> str:
        if isinstance(self.target, str):
            return self.target
        return getattr(self.target, "__name__", type(self.target).__name__)

    def grid(self) -> list[dict[str, Any]]:
        """The swept values of each combination."""
        combinations = itertools.product(*(self.settings[key] for key in self.swept))
        return [dict(zip(self.swept, each, strict=True)) for each in combinations]

    def __repr__(self) -> str:
        return spelled_call(self.name, self.settings)


def sweep(target: str | Callable[..., Any], /, **settings: Any) -> Sweep:
    """Every combination of some settings, to give to `run` as an agent or as an env.

    Args:
        target: the class of an agent, an env or a Problem; a function that makes one; or a name.
        settings: each list, range or 1-D array is swept, and all else is passed as it is. A
            setting that itself takes a list is given as a tuple, or as a list of lists.

    >>> sweep("linucb", alpha=[0.1, 1]).grid()
    [{'alpha': 0.1}, {'alpha': 1}]
    """
    if not (callable(target) or isinstance(target, str)):
        raise InputError(f"sweep takes a class, a function or a name, not {type(target).__name__}.")
    name, fixed = parse_call(target) if isinstance(target, str) else (target, {})
    lists = {
        key: [each.item() if isinstance(each, np.generic) else each for each in values]
        for key, values in settings.items()
        if isinstance(values, list | range) or (isinstance(values, np.ndarray) and values.ndim == 1)
    }
    if not lists:
        raise InputError("sweep needs a list of values for a setting, as in epsilon=[0.01, 0.1].")
    return Sweep(name, fixed | settings | lists, tuple(lists))


def sweep_in(text: str, factory_of: Callable[[str], Any], of_agents: bool) -> Sweep | None:
    """The sweep that a name's lists make, if any. Its factory's signature says which do."""
    if "[" not in text:
        return None
    name, settings = parse_call(text)
    if (factory := factory_of(name)) is None:
        return None
    parameters = inspect.signature(factory).parameters

    def sweeps(key: str, values: list[Any]) -> bool:
        if key not in parameters:
            if of_agents:  # The agent passes it on to a library.
                return all(isinstance(each, int | float | dict) for each in values)
            # These take a number for each arm or slot. A reader's lists are columns.
            takes_list = key in ("available", "position_weights")
            return _nested(values) if takes_list else key in COMMON_SETTINGS
        parameter = parameters[key]
        annotation, default = str(parameter.annotation), parameter.default
        no_default = default is None or default is parameter.empty
        if no_default and parameter.annotation is parameter.empty:
            if of_agents:
                return True
            raise InputError(
                f"In {name}, {key}={values} may be one value or a sweep, since that setting has no "
                "type and no default. Write a tuple for one value, or sweep it with cb_gym.sweep."
            )
        if isinstance(default, tuple | list) or _TAKES_A_LIST.search(annotation):
            nested = re.search(r"ndarray|ArrayLike|Sequence\[.*Sequence", annotation)
            return _nested(values) and not nested
        if of_agents and values and all(isinstance(each, dict) for each in values):
            return True
        scalar_default = isinstance(default, bool | int | float | str)
        return scalar_default or bool(re.search(r"\b(bool|int|float|str)\b", annotation))

    swept = tuple(key for key, each in settings.items() if type(each) is list and sweeps(key, each))
    return Sweep(name, settings, swept) if swept else None


def _nested(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(each, tuple | list) for each in values)
