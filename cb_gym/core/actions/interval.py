"""The action is a number in a range. To an agent of arms, the range is a row of equal bins."""

import functools
import itertools
import math
import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from ..agent import Decision
from ..errors import InputError
from ..round_checks import checked_probability, mask_array
from ..settings import number
from .arms import Composite, Outcome

USUAL_BINS = 16
# Our envs take float32, as RL libraries expect, if the range holds at least so many of its values.
_LEAST_VALUES = 2**16


@dataclass(frozen=True)
class Interval(Composite):
    """A number from `low` to `high`. An arm is a bin, and is played uniformly within it.

    Attributes:
        space: the Box of a user's own env.
    """

    low: float = field(kw_only=True)
    high: float = field(kw_only=True)
    space: Any = field(default=None, kw_only=True)

    @property
    def width(self) -> float:
        """Of a bin."""
        return (self.high - self.low) / self.count

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """Of the bins, as numbers that the env's type can hold."""
        edges = np.linspace(self.low, self.high, self.count + 1).astype(self._box.dtype)
        if not (np.diff(edges) > 0).all():
            raise InputError(f"{self._box} has too few values for {self.count} bins. Use float64.")
        return edges

    def bin_names(self) -> tuple[str, ...]:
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
        given = _numbers(action)
        if given.size != 1:
            raise InputError(f"The action must be one number, not {reprlib.repr(action)}.")
        if not self._ends[0] <= (value := given.item()) <= self._ends[1]:
            raise self._outside(value)
        return min(max(float(value), self.low), self.high)

    def checked_many(self, actions: Any) -> np.ndarray:
        given = _numbers(actions)
        if given.ndim == 0 or given.size != len(given):
            raise InputError(f"Each action must be one number; these have shape {given.shape}.")
        values = given.astype(np.float64).ravel()
        for value in values[~self.holds(values)]:
            raise self._outside(value)
        return values.clip(self.low, self.high)

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (self._ends[0] <= values) & (values <= self._ends[1])

    def arm(self, action: Any) -> int:
        return int(self.bins_of(self.checked(action)))

    def arms(self, actions: Any) -> np.ndarray:
        return self.bins_of(self.checked_many(actions))

    def bins_of(self, values: Any) -> Any:
        return self._inner_edges.searchsorted(values, "right")

    def arms_in(self, actions: np.ndarray) -> np.ndarray:
        return self.bins_of(actions)[:, None]

    def inside(self, arms: Any, offsets: Any) -> np.ndarray:
        """The numbers at these shares of the way through these bins, in the env's type."""
        values = np.asarray(self.low + (arms + offsets) * self.width, self.edges.dtype)
        return np.minimum(np.maximum(values, self.edges[arms]), self._lasts[arms])

    def action(self, arm: Any) -> Any:
        """The middle of a bin."""
        return self.shaped(self.inside(arm, 0.5))

    def actions(self, arms: np.ndarray) -> np.ndarray:
        return self.inside(arms, 0.5).reshape(len(arms), *self._box.shape)

    def shaped(self, value: Any) -> np.ndarray:
        """A checked number as a member of the env's space."""
        return np.array(value, self._box.dtype).reshape(self._box.shape)

    def for_own_env(self, action: Any) -> np.ndarray:
        return self.shaped(self.checked(action))

    def label(self, decision: Decision) -> Decision:
        decision.arm = decision.action.item()
        return decision

    def checked_probability(self, probability: Any) -> float:
        try:
            return checked_probability(probability)
        except InputError as error:
            raise InputError(f"{error} Give a density as Decision(action, density=...).") from None

    def logged_chance(self, decision: Decision) -> Any:
        if isinstance(decision.action, int | np.integer):
            raise InputError(
                f"The action is a number in a range, and {decision.action} looks like an arm. Give "
                "a float, or play an agent of arms as cb_agents.OverBins(agent)."
            )
        return decision.density

    def checked_chance(self, chance: Any) -> float:
        if chance is None:
            raise InputError("A log needs the density of each action, and it gave none.")
        return checked_density(chance)

    def density_of(self, decision: Decision) -> float:
        """Of a decision that gives it, or else the chance of one of these bins."""
        if decision.density is not None:
            return checked_density(decision.density)
        if decision.probability is None:
            raise InputError("The action is a number, so give Decision(action, density=...).")
        return self.checked_probability(decision.probability) / self.width

    def named(self, names: list[Any]) -> np.ndarray:
        raise InputError("The action is a number in a range, so there are no arms= to choose from.")

    def mask(self, mask: Any) -> None:
        """An env's mask allows all its bins, which need not be the agent's."""
        if mask is not None and not (mask_array(mask) == 1).all():
            raise InputError("The action is a number in a range, so no mask can forbid a part.")

    def masks(self, masks: Any, rows: int) -> np.ndarray:
        self.mask(masks)
        return np.ones((rows, self.count), np.bool_)

    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome:
        return Outcome(block.losses.at(actions), {})

    def regrets(self, block: Any, actions: np.ndarray) -> np.ndarray | None:
        if (expected := block.expected) is None:
            return None
        return np.maximum(expected.at(actions) - expected.least(self.low, self.high), 0)

    @functools.cached_property
    def _box(self) -> Any:
        return self.env_space()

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


def checked_density(density: Any) -> float:
    value = _numbers(density, "A density")
    if value.size != 1 or not 0 < value.item() < math.inf:
        raise InputError(f"A played action's density must be above 0 and finite, not {density!r}.")
    return float(value.item())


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


def _numbers(given: Any, what: str = "The action") -> np.ndarray:
    try:
        if (array := np.asarray(given)).dtype.kind in "iuf":
            return array
    except ValueError:
        pass
    raise InputError(f"{what} must be a number, not {reprlib.repr(given)}.")
