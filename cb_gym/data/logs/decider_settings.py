"""A decider's settings, and what they say of how each kind of action is stored and read."""

import json
import math
from bisect import bisect_left
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ...core.actions.slates import Slate
from ...core.contexts.candidates import names_of
from ...core.errors import InputError
from ...core.settings import number
from ..columns.cells import is_gap

LARGEST = 1e15  # Of a reward or a feature. Models keep sums of squares in float32.

_BINS = 10


@dataclass(frozen=True)
class Settings:
    """
    Attributes:
        agent: its label.
        arms: those of a decision that lists none.
        names: of all the agent's arms, where it has fixed ones.
        learns_columns: False where the agent reads records itself.
        played: the rounds that the agent had played before.
        reward_range: None for an end with no bound.
        offset, default_reward: None until a reward shows whether a hit is 1 or 0.
        slate: the weight of each slot.
        was_untrained: whether the agent knows nothing but this store's history.
        agent_since: the decisions up to this number were another agent's.
        earlier_arms: each former `arms`, after the number of the last decision that it served.
        learns_until: the last event that it learns, if it has stopped.
        salt, holdout_since: what draws the hold-out, and the last decision before it did.
        budget, budget_since: a mean spend of the decisions after this one.
    """

    agent: str
    arms: list[Any] | None
    names: list[Any] | None
    learns_columns: bool
    played: int
    reward_range: list[float | None]
    floor: float
    offset: float | None
    timeout: float | None
    default_reward: float | None
    seed: int | None
    durable: bool
    slate: list[float] | None
    cascade: bool
    action_range: list[float] | None
    was_untrained: bool = False
    agent_since: int = 0
    earlier_arms: list[Any] = field(default_factory=list)
    learns_until: int | None = None
    holdout: float = 0.0
    control: Any = None
    salt: str = ""
    holdout_since: int = 0
    retention: float | None = None
    budget: float | None = None
    budget_since: int = 0

    @cached_property
    def kind(self) -> "ArmKind":
        return (SlateKind if self.slate else NumberKind if self.action_range else ArmKind)(self)

    @property
    def usual(self) -> list[Any]:
        """The arms of a decision that lists none."""
        return self.arms or self.names or []

    def arms_at(self, number: int) -> list[Any] | None:
        """The usual arms of this decision, or None if they are today's."""
        at = bisect_left(self.earlier_arms, number, key=lambda each: each[0])
        return self.earlier_arms[at][1] if at < len(self.earlier_arms) else None


class ArmKind:
    """`rows` are a frame of decisions, whose `played` and `reward` are in the user's terms.

    Attributes:
        miss: what a decision gets when it times out.
        size: how many arms a decision holds.
        terms: two deciders choose alike if these are equal.
    """

    size = 1

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.miss: Any = settings.default_reward or 0.0
        self.terms = str((settings.slate, settings.cascade, settings.action_range))

    def check_arms(self, arms: Any) -> None:
        """Refuse a list of usual arms, if it takes none."""

    def in_order(self, summaries: list[Any]) -> list[Any]:
        """Those of its arms, as they are shown."""
        return sorted(summaries, key=lambda each: -each["decisions"])

    def checked_reward(self, reward: Any) -> Any:
        is_number = type(reward) is float or isinstance(reward, Real | np.bool_ | Decimal)
        if not (is_number and reward == reward and abs(reward) <= LARGEST):
            raise InputError(f"A reward is a number, of at most ±{LARGEST:g}, not {reward!r:.60}.")
        value, (low, high) = float(reward), self._settings.reward_range
        if (low is not None and value < low) or (high is not None and value > high):
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            raise InputError(
                f"The reward {value:g} is outside this decider's range [{low:g}, {high:g}], which "
                "reward_range= sets in Decider.create."
            )
        return value

    def best(self, reward: Any) -> float | None:
        """The number that tells a hit from a miss. None if nothing was seen."""
        return reward

    def added(self, reward: Any, more: Any) -> Any:
        return reward + more

    def value(self, reward: Any) -> float:
        """What the decision earned."""
        return reward

    def group(self, arm: str) -> str:
        """Under what name the lags of a stored arm are counted."""
        return arm

    def checked_control(self, control: Any) -> Any:
        """By default it is the first of the usual arms."""
        if control is None and not self._settings.usual:
            raise InputError("With no usual arms, holdout= needs control=, the arm that it gets.")
        if not (names := arm_names(self._settings.usual)):
            return control
        return self.control(names[0] if control is None else control, names)[0]

    def control(self, control: Any, names: list[Any]) -> tuple[Any, Any, Any]:
        """Its arm, its action and its probability, in a round among `names`."""
        if str(control) not in (texts := [*map(str, names)]):
            raise InputError(f"The control arm {control!r} must be among the arms of every round.")
        return names[place := texts.index(str(control))], place, 1.0

    def columns(self, rows: Any) -> dict[str, Any]:
        """Of its own, for `Decider.decisions`."""
        return {}

    def shown(self, rows: Any) -> Any:
        """A row for each arm that was shown, as a summary names it."""
        return rows

    def for_log(self, rows: Any) -> tuple[Any, Any, dict[str, Any]]:
        """The rows of a `Log`, their propensities, and its other arguments."""
        return rows, rows.probability.astype(float), {}


class NumberKind(ArmKind):
    def check_arms(self, arms: Any) -> None:
        if arms:
            raise InputError("The action is a number in a range, so leave out arms=.")

    def in_order(self, summaries: list[Any]) -> list[Any]:
        return summaries

    def group(self, arm: str) -> str:
        return ""

    def checked_control(self, control: Any) -> Any:
        return float(number("control", control, *self._settings.action_range or ()))

    def control(self, control: Any, names: list[Any]) -> tuple[Any, Any, Any]:
        return control, control, 1.0

    def columns(self, rows: Any) -> dict[str, Any]:
        return {"density": rows.propensity.astype(float)}

    def shown(self, rows: Any) -> Any:
        ends: Any = self._settings.action_range
        edges = np.linspace(*ends, _BINS + 1)  # type: ignore[call-overload]
        names = np.array([f"{edges[at]:g} to {edges[at + 1]:g}" for at in range(_BINS)], object)
        rows = rows.astype({"played": float}).sort_values("played")
        return rows.assign(played=names[np.digitize(rows.played, edges[1:-1])])

    def for_log(self, rows: Any) -> tuple[Any, Any, dict[str, Any]]:
        ends = tuple(self._settings.action_range or ())
        terms = {"action_range": ends, "actions": rows.played.to_numpy(float)}
        return rows, rows.propensity.astype(float), terms


class SlateKind(ArmKind):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._weights = settings.slate or []
        self.size, self.miss = len(self._weights), [self.miss] * len(self._weights)

    def checked_reward(self, reward: Any) -> Any:
        given = reward.tolist() if isinstance(reward, np.ndarray) else reward
        if not isinstance(given, list | tuple) or len(given) != self.size:
            raise InputError(
                f"A slate's reward is a list with one for each of its {self.size} slots, and None "
                f"for one that was not seen; not {reward!r:.60}."
            )
        return [None if is_gap(each) else ArmKind.checked_reward(self, each) for each in given]

    def best(self, reward: Any) -> float | None:
        return max((each for each in reward if each is not None), default=None)

    def added(self, reward: Any, more: Any) -> Any:
        return [a if b is None else (a or 0) + b for a, b in zip(reward, more, strict=True)]

    def value(self, reward: Any) -> float:
        slots = [self.miss[0] if each is None else each for each in reward]
        return max(slots) if self._settings.cascade else float(np.dot(self._weights, slots))

    def group(self, arm: str) -> str:
        return ""

    def checked_control(self, control: Any) -> Any:
        names = arm_names(self._settings.usual)
        control = names[: self.size] if control is None else control
        if type(control) is not list or not len(control) == len({*map(str, control)}) == self.size:
            raise InputError(f"control must list {self.size} different arms, not {control!r:.60}.")
        return self.control(control, names)[0] if names else control

    def control(self, control: Any, names: list[Any]) -> tuple[Any, Any, Any]:
        arms, places, chances = zip(
            *(ArmKind.control(self, x, names) for x in control), strict=True
        )
        return [*arms], [*places], [*chances]

    def shown(self, rows: Any) -> Any:
        return self._in_slots(rows, ["reward"])

    def for_log(self, rows: Any) -> tuple[Any, Any, dict[str, Any]]:
        """A slot that was not seen is a miss."""
        size, settings = self.size, self._settings
        rows = self._in_slots(rows, ["probability", "propensity", "reward"])
        rewards = rows.reward.to_numpy(float).reshape(-1, size).copy()
        if settings.cascade:
            clicks = rewards == settings.reward_range[1]
            rewards[clicks.cumsum(axis=1) > clicks] = np.nan
        terms = {
            "positions": np.arange(len(rows)) % size,
            "slates": np.arange(len(rows)) // size,
            "conditionals": rows.probability,
            "slate": Slate(size, settings.slate, settings.cascade),
        }
        chances = None if rows.propensity.isna().any() else rows.propensity.astype(float)
        return rows.assign(reward=np.nan_to_num(rewards, nan=self.miss[0]).ravel()), chances, terms

    def _in_slots(self, rows: Any, listed: list[str]) -> Any:
        lists = {name: [x or [None] * self.size for x in rows[name]] for name in listed}
        return rows.assign(**lists).explode(["played", *listed], ignore_index=True)


def arm_names(arms: list[Any]) -> list[Any]:
    """One with no name goes by its place."""
    return [at if x is None else x for at, x in enumerate(names_of(arms) if arms else ())]


def packed(value: Any) -> Any:
    """For a column that holds a number or a list."""
    return json.dumps(value) if type(value) is list else value


def unpacked(value: Any) -> Any:
    return json.loads(value) if type(value) is str else value
