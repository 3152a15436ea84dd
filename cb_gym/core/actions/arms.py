"""The action is one arm: of a fixed list, or of the candidates that a round offers."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from ..agent import Decision
from ..contexts.candidates import ids_in, names_of, offered_in
from ..errors import InputError, unknown
from ..round_checks import checked_arm, mask_array
from .space import ActionSpace, Outcome

MAX_ARMS = 10_000


class Position(int):
    """An arm's position that knows its name, so that it is not taken for the name of another."""

    name: str


@dataclass(frozen=True)
class Arms(ActionSpace):
    """One of `count` arms. Kernels count them from 0, and the env from `first`."""

    first: int = 0
    names: tuple[str, ...] | None = None

    noun = "fixed arms"
    takes_a_budget = True

    def env_space(self) -> spaces.Space:
        return spaces.Discrete(self.count)

    def arm_names(self) -> tuple[str, ...] | None:
        return self.names

    def checked(self, action: Any) -> Any:
        return self.arm(action)

    def checked_copies(self, actions: Any, copies: int) -> np.ndarray:
        given = np.asarray(actions)
        if given.shape != (copies,) or given.dtype.kind not in "iub":
            raise InputError(
                f"Give one whole-numbered arm for each of {copies} copies, "
                f"not {given.dtype} of shape {given.shape}."
            )
        arms = given.astype(np.int64)
        unsigned = arms.view(np.uint64)  # A negative arm becomes huge, so one test finds both.
        if unsigned[at := unsigned.argmax()] >= self.count:
            raise InputError(f"Copy {at}'s arm must be in 0..{self.count - 1}, not {given[at]}.")
        return arms

    def play(self, block: Any, row: int, action: Any) -> tuple[Any, int, float, dict[str, Any]]:
        arm = checked_arm(action, self.count)
        info = {} if block.spend is None else {"spend": block.spend.item(row, arm)}
        return arm, arm, block.losses.item(row, arm), info

    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome:
        played = np.arange(0, block.losses.size, self.count) + actions
        info = {} if block.spend is None else {"spend": block.spend.take(played)}
        return Outcome(block.losses.take(played), info)

    def regrets(self, block: Any, actions: np.ndarray) -> np.ndarray | None:
        if (expected := block.expected) is None:
            return None
        return expected[np.arange(len(actions)), actions] - expected.min(axis=1)

    def groups(self, contexts: Any, actions: Any) -> list[str]:
        return [str(int(each)) for each in actions]

    def arms_in(self, actions: np.ndarray) -> np.ndarray:
        return actions[:, None]

    def describe_play(self, action: Any, losses: list[float], mask: np.ndarray) -> str:
        name = "" if self.names is None else f" ({self.names[action]})"
        forbidden = "" if mask[action] else ", the top loss, as it was not allowed"
        return f"arm {action}{name}, loss {losses[0]:.4g}{forbidden}"

    def arm(self, action: Any) -> int:
        if type(action) is int and 0 <= (arm := action - self.first) < self.count:
            return arm
        return checked_arm(action, self.count, self.first)

    def action(self, arm: Any) -> int:
        if type(arm) is int and 0 <= arm < self.count:
            return arm + self.first
        return checked_arm(arm, self.count) + self.first

    def arms(self, actions: Any) -> np.ndarray:
        """`arm` of each of several actions."""
        given = np.asarray(actions)
        for extreme in (given.min(), given.max()) if given.size else ():
            self.arm(extreme)
        return given.astype(np.int64) - self.first

    def actions(self, arms: np.ndarray) -> np.ndarray:
        """`action` of each of several arms."""
        return arms + self.first

    def label(self, decision: Decision) -> Decision:
        arm = decision.action
        decision.action = action = arm + self.first
        decision.arm = action if self.names is None else self.names[arm]
        return decision

    def as_answer(self, arm: int) -> int:
        if not self.names:
            return arm
        position = Position(arm)
        position.name = self.names[arm]
        return position

    def places_in(self, own: ActionSpace) -> np.ndarray:
        if self.names and (known := own.arm_names()):
            if strangers := [name for name in self.names if name not in known]:
                raise InputError(f"The agent has no arm {strangers[0]!r}, which the env has.")
            return np.array([*map(known.index, self.names)])
        if own.count != self.count:
            raise InputError(f"The agent has {own.count} arms, and the env {self.count}.")
        return np.arange(self.count)

    def offer(self, context: Any, arms: Any) -> tuple[Any, Any]:
        names, known = names_of(arms), [self.label(Decision(arm)).arm for arm in range(self.count)]
        for name in (each for each in names if each not in known):
            raise InputError(
                f"{unknown('arm', name, known)} Only an agent that learned on candidates, from "
                "Spec.offering, takes new arms."
            )
        return context, np.array([each in names for each in known])

    @property
    def n_identities(self) -> int | None:
        """How many different arms there can ever be, if that is known."""
        return self.count

    def identities(self, context: Any) -> np.ndarray:
        """For each arm of an env's context, a number that it keeps from round to round."""
        return np.arange(self.count)


@dataclass(frozen=True)
class Combinations(Arms):
    """Each member of a MultiBinary or MultiDiscrete space is an arm. The last part runs fastest."""

    space: Any = field(kw_only=True)

    def arm(self, action: Any) -> int:
        given = np.asarray(action)
        if given.shape == self.space.shape and given.dtype.kind in "biu":
            parts, sizes = (given - self._start).ravel(), _sizes(self.space)
            if ((parts >= 0) & (parts < sizes)).all():
                return int(np.ravel_multi_index(tuple(parts), sizes))
        raise InputError(f"The action must be in {self.space}, not {action!r}.")

    def action(self, arm: Any) -> Any:
        return self.actions(np.array([checked_arm(arm, self.count)]))[0]

    def arms(self, actions: Any) -> np.ndarray:
        return np.array([self.arm(each) for each in actions], np.int64)

    def actions(self, arms: np.ndarray) -> np.ndarray:
        parts = np.stack(np.unravel_index(arms, _sizes(self.space)), axis=1)
        return (parts.reshape(len(arms), *self.space.shape) + self._start).astype(self.space.dtype)

    def label(self, decision: Decision) -> Decision:
        decision.action = action = self.action(decision.action)
        decision.arm = tuple(action.ravel().tolist())
        return decision

    @property
    def _start(self) -> np.ndarray:
        return np.asarray(getattr(self.space, "start", 0), np.int64)


@dataclass(frozen=True)
class Offered(Arms):
    """One of a round's candidates. The action is its place, and its name is its id, if any."""

    layout: Any = field(kw_only=True)

    noun = "candidates"
    keeps_places = False

    def needs(self) -> dict[str, str]:
        return {"plays_candidates": "offers candidates of its own"}

    def offer(self, context: Any, arms: Any) -> tuple[Any, Any]:
        return self.layout.read(context, arms, max(len(names_of(arms)), self.count)), None

    def places_in(self, own: ActionSpace) -> np.ndarray:
        return np.arange(self.count)

    def among(self, values: np.ndarray, arms: Any) -> np.ndarray:
        return values if arms is None else values[..., : len(arms)]

    def name_offered(self, decision: Decision, arms: Any) -> None:
        name = names_of(arms)[decision.action]
        decision.arm = decision.action if name is None else name

    def mask(self, mask: Any) -> Any:
        """It may be from before the agent made room for more."""
        given = mask_array(mask)
        is_short = given.ndim == 1 and len(given) < self.count and given.dtype == np.bool_
        return super().mask(np.pad(given, (0, self.count - len(given))) if is_short else mask)

    def within(self, contexts: Any, masks: Any) -> Any:
        allowed = offered_in(contexts)
        if masks is not None:
            allowed &= masks
        if not allowed.any(axis=-1).all():
            raise InputError("The mask allows none of the round's candidates.")
        return allowed

    @property
    def n_identities(self) -> None:
        return None

    def identities(self, context: Any) -> np.ndarray:
        return ids_in(context)

    def groups(self, contexts: Any, actions: Any) -> list[str]:
        return [*map(str, ids_in(contexts[np.arange(len(actions)), actions]).tolist())]

    def label(self, decision: Decision) -> Decision:
        own = ids_in(decision.context[decision.action]).item()
        decision.arm = decision.action if own < 0 else own
        return decision


def count_arms(space: spaces.Space) -> int:
    if not isinstance(space, spaces.MultiBinary | spaces.MultiDiscrete):
        raise InputError(
            f"An action is Discrete, MultiBinary, MultiDiscrete or a Box; this env has {space}."
        )
    if (count := math.prod(_sizes(space))) > MAX_ARMS:
        raise InputError(
            f"Each action of {space} is an arm, and that is more than {MAX_ARMS:,} arms."
        )
    return count


def _sizes(space: Any) -> list[int]:
    return np.broadcast_to(getattr(space, "nvec", 2), space.shape).ravel().tolist()
