"""The action is a number in a range. To an agent of arms, the range is a row of equal bins."""

import functools
import itertools
import math
import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import InputError
from ..settings import number
from .continuous import ContinuousSpace, numbers_of
from .curves import Curves

USUAL_BINS = 16
_STRATA = 3
# Our envs take float32, as RL libraries expect, if the range holds at least so many of its values.
_LEAST_VALUES = 2**16


@dataclass(frozen=True)
class Interval(ContinuousSpace):
    """A number from `low` to `high`. An arm is a bin, and is played uniformly within it.

    Attributes:
        space: the Box of a user's own env.
    """

    low: float = field(kw_only=True)
    high: float = field(kw_only=True)
    space: Any = field(default=None, kw_only=True)

    noun = "numbers in a range"
    shape = ()

    def settings(self) -> dict[str, Any]:
        ends = self.low, self.high
        return {"n_arms": self.count, "action_range": ends, "action_space": self.space}

    def logged_as(self) -> dict[str, Any]:
        return {"version": 5, "action_range": (self.low, self.high)}

    def needs(self) -> dict[str, str]:
        return {}

    def for_agent(self, bins: int | None) -> dict[str, Any]:
        return {"n_arms": bins} if bins else {}

    @property
    def width(self) -> float:
        return (self.high - self.low) / self.count

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """Of the bins, as numbers that the env's type can hold."""
        edges = np.linspace(self.low, self.high, self.count + 1).astype(self._box.dtype)
        if not (np.diff(edges) > 0).all():
            raise InputError(f"{self._box} has too few values for {self.count} bins. Use float64.")
        return edges

    def arm_names(self) -> tuple[str, ...]:
        places = max(0, math.ceil(-math.log10(self.width / 2)))
        to = "–" if self.low >= 0 else " to "
        ends = [f"{each:z.{places}f}" for each in np.linspace(self.low, self.high, self.count + 1)]
        return tuple(map(to.join, itertools.pairwise(ends)))

    def env_space(self) -> spaces.Box:
        if self.space is not None:
            return self.space
        farthest = max(-self.low, self.high)
        is_fine = farthest < 1e38 and self.high - self.low >= _LEAST_VALUES * farthest * 2**-23
        dtype = np.float32 if is_fine else np.float64
        return spaces.Box(dtype(self.low), dtype(self.high), (1,), dtype)

    def checked(self, action: Any) -> float:
        given = numbers_of(action)
        if given.size != 1:
            raise InputError(f"The action must be one number, not {reprlib.repr(action)}.")
        if not self._ends[0] <= (value := given.item()) <= self._ends[1]:
            raise self._outside(value)
        return min(max(float(value), self.low), self.high)

    def checked_many(self, actions: Any) -> np.ndarray:
        return super().checked_many(actions).clip(self.low, self.high)

    def nearest(self, actions: np.ndarray, own: Any) -> np.ndarray:
        return actions.astype(float).ravel().clip(self.low, self.high)

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (self._ends[0] <= values) & (values <= self._ends[1])

    def arm(self, action: Any) -> int:
        return int(self.bins_of(self.checked(action)))

    def bins_of(self, values: Any) -> Any:
        return self._inner_edges.searchsorted(values, "right")

    def inside(self, arms: Any, offsets: Any) -> np.ndarray:
        """The numbers at these shares of the way through these bins, in the env's type."""
        values = np.asarray(self.low + (arms + offsets) * self.width, self.edges.dtype)
        return np.minimum(np.maximum(values, self.edges[arms]), self._lasts[arms])

    def in_every_bin(self, offsets: np.ndarray) -> np.ndarray:
        numbers = self.inside(np.arange(self.count), offsets[:, None]).astype(np.float64)
        return numbers.clip(self.low, self.high, out=numbers)

    def strata(self, actions: np.ndarray) -> tuple[np.ndarray, Any]:
        """Equally full parts of the range."""
        edges = np.quantile(actions, np.linspace(0, 1, _STRATA + 1))
        parts, widths = edges[1:-1].searchsorted(actions), np.diff(edges)
        return parts, np.where(widths > 0, widths, np.inf)[parts]

    def describe_allowed(self, mask: np.ndarray) -> str:
        return f"any number from {self.low:g} to {self.high:g}"

    def _least(self, curves: Curves) -> np.ndarray | None:
        return curves.least(self.low, self.high)

    @functools.cached_property
    def _inner_edges(self) -> np.ndarray:
        return self.edges[1:-1].astype(np.float64)

    @functools.cached_property
    def _lasts(self) -> np.ndarray:
        return np.nextafter(self.edges[1:], self.edges[:-1])

    @functools.cached_property
    def _ends(self) -> tuple[float, float]:
        """The space's own ends may lie a rounding outside the range."""
        return min(self.low, self._box.low.item()), max(self.high, self._box.high.item())

    def _outside(self, value: float) -> InputError:
        return InputError(
            f"The action {value:.9g} is outside the range [{self.low:.9g}, {self.high:.9g}]."
        )


def checked_action_range(given: Any) -> tuple[float, float]:
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise InputError(f"action_range must be a pair (low, high), not {given!r}.")
    low, high = (number("Each end of action_range", each) for each in given)
    if not 0 < high - low < math.inf:
        raise InputError(f"action_range must have low < high, not {given!r}.")
    return float(low), float(high)


def range_of(space: spaces.Box) -> tuple[float, float]:
    """The range of a Box of actions."""
    if space.low.size != 1:
        raise InputError(
            f"A continuous action is one number, but this env's Box has shape {space.shape}. "
            "Fix all its dimensions but one with a gym.ActionWrapper."
        )
    if np.dtype(space.dtype).kind != "f" or not space.is_bounded():
        raise InputError(
            f"A Box of actions must hold floats between finite ends, unlike {space}. For whole "
            "numbers, use Discrete."
        )
    return space.low.item(), space.high.item()
