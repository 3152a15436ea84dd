"""The batches and delays of an experiment. Each env is played under each of them."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.feedback import Delay, Timing

_SETTINGS = ("batch", "delay")
_BY_ENV = ("envs", "suites", "families", "rounds")


class Timings:
    """Every combination. A setting that has several values shows in each env's label."""

    def __init__(self, batch: Any, delay: Any) -> None:
        self._values: dict[str, list[Any]] = {}
        for name, given in zip(_SETTINGS, (batch, delay), strict=True):
            listed = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
            values = [getattr(Timing(**{name: each}), name) for each in listed]
            if not values or len(set(values)) < len(values):
                raise InputError(f"The sweep of {name} needs values, all different, not {given}.")
            self._values[name] = values
        self.each = [Timing(*pair) for pair in itertools.product(*self._values.values())]

    @classmethod
    def of(cls, experiments: Iterable[Mapping[str, Any]]) -> "Timings":
        """All that some experiments' descriptions hold."""
        found = [cls(each["batch"], each["delay"])._values for each in experiments]
        return cls(*([*{v: None for each in found for v in each[name]}] for name in _SETTINGS))

    def settings(self) -> dict[str, Any]:
        """As plain values, for a description."""
        plain = {
            name: [repr(each) if isinstance(each, Delay) else each for each in values]
            for name, values in self._values.items()
        }
        return {name: values if len(values) > 1 else values[0] for name, values in plain.items()}

    def label(self, env: str, timing: Timing) -> str:
        swept = (name for name, values in self._values.items() if len(values) > 1)
        if not (shown := ", ".join(f"{name}={getattr(timing, name)}" for name in swept)):
            return env
        return f"{env[:-1]}, {shown})" if env.endswith(")") and "=" in env else f"{env}({shown})"

    def spelled_out(self, experiment: Mapping[str, Any]) -> dict[str, Any]:
        """The description, with each of its tables by the labels that runs carry."""
        tables = {name: experiment[name] for name in _BY_ENV if type(experiment.get(name)) is dict}
        return dict(experiment) | {
            name: {self.label(env, timing): table[env] for env in table for timing in self.each}
            for name, table in tables.items()
        }
