"""Kinds of action: the way between what kernels choose, what an env takes and what users say."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
from gymnasium import spaces

from ..agent import Decision
from ..contexts.candidates import ids_in, offered_in
from ..errors import InputError, unknown
from ..round_checks import checked_arm, checked_mask, checked_probability, mask_array


class Outcome(NamedTuple):
    """What the actions of `n` rounds cost."""

    losses: np.ndarray
    info: dict[str, np.ndarray]
    """What `step` tells beside the reward, with a row for each round."""


@dataclass(frozen=True)
class Arms:
    """One of `count` arms. Kernels count them from 0, and the env from `first`."""

    count: int
    first: int = 0
    names: tuple[str, ...] | None = None

    def env_space(self) -> spaces.Space:
        """The action space of our own envs."""
        return spaces.Discrete(self.count)

    def checked(self, action: Any) -> Any:
        """An action of the env, as it is priced and scored."""
        return self.arm(action)

    def checked_many(self, actions: Any) -> np.ndarray:
        return np.array([self.checked(each) for each in actions])

    def for_own_env(self, action: Any) -> Any:
        """An action of our own envs, as a user's env takes it."""
        return self.action(action)

    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome:
        """Of one checked action for each round of a `Block`."""
        return Outcome(block.losses[np.arange(len(actions)), actions], {})

    def arms_in(self, actions: np.ndarray) -> np.ndarray:
        """`(n, m)`: the arms that count as played, from checked actions."""
        return actions[:, None]

    def last_arm(self, actions: np.ndarray) -> int:
        """What an adversary sees of the last of them."""
        return self.arms_in(actions[-1:]).item(0)

    def check_rounds(self, losses: Any, masks: np.ndarray | None, first_round: int) -> None:
        """Refuse a block on which such actions cannot be played."""

    def checked_probability(self, probability: Any) -> Any:
        """That of a `Decision`."""
        return checked_probability(probability)

    def feedback(self, reward: SupportsFloat, info: dict[str, Any]) -> Any:
        """What `update` takes, from what `step` gave."""
        return 0.0 - float(reward)

    def round_range(self, loss_range: tuple[float, float]) -> tuple[float, float]:
        """That of a round's loss, from that of an arm's."""
        return loss_range

    def logged_chance(self, decision: Decision) -> Any:
        """What a log divides by. The runner asks before it plays the decision."""
        return decision.probability

    def checked_chance(self, chance: Any) -> float:
        """The same, as a learner gave it."""
        if chance is None:
            raise InputError("A log needs the probability of each played arm, and it gave none.")
        return checked_probability(chance)

    def name_offered(self, decision: Decision, names: list[Any]) -> None:
        """Call the chosen candidate as the list given to `act` does."""
        name = names[decision.action]
        decision.arm = decision.action if name is None else name

    def arm(self, action: Any) -> int:
        """The kernels' number for an action of the env."""
        if type(action) is int and 0 <= (arm := action - self.first) < self.count:
            return arm
        return checked_arm(action, self.count, self.first)

    def action(self, arm: Any) -> int:
        """The env's action for the kernels' number."""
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
        """Put a decision that holds the kernels' number into the env's and the user's terms."""
        arm = decision.action
        decision.action = action = arm + self.first
        decision.arm = action if self.names is None else self.names[arm]
        return decision

    def named(self, names: list[Any]) -> np.ndarray:
        """The mask that allows these arms, given as `Decision.arm` names them."""
        known = [self.label(Decision(arm)).arm for arm in range(self.count)]
        for name in (each for each in names if each not in known):
            raise InputError(
                f"{unknown('arm', name, known)} Only an agent that learned on candidates, from "
                "Spec.offering, takes new arms."
            )
        return np.array([each in names for each in known])

    def within(self, contexts: Any, masks: Any) -> Any:
        """The checked masks, or None, of one context or several, less arms that are not there."""
        return masks

    @property
    def n_identities(self) -> int | None:
        """How many different arms there can ever be, if that is known."""
        return self.count

    def identities(self, context: Any) -> np.ndarray:
        """For each arm of a round, a number that it keeps from round to round."""
        return np.arange(self.count)

    def mask(self, mask: Any) -> Any:
        """One round's, checked."""
        return checked_mask(mask, self.count)

    def masks(self, masks: Any, rows: int) -> np.ndarray:
        """`(rows, K)`, from a mask for each row, one for all rows, or None."""
        given = np.ones(self.count, np.bool_) if masks is None else mask_array(masks)
        if given.ndim < 2:
            return np.tile(checked_mask(given, self.count), (rows, 1))
        if given.shape != (rows, self.count):
            raise InputError(f"masks must have shape {rows, self.count}, not {given.shape}.")
        allowed = np.ascontiguousarray(given == 1)
        for row in np.flatnonzero((allowed != given).any(axis=1) | ~allowed.any(axis=1)):
            raise InputError(f"Row {row}'s mask must be 0s and at least one 1, not {given[row]}.")
        return allowed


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

    def label(self, decision: Decision) -> Decision:
        own = ids_in(decision.context[decision.action]).item()
        decision.arm = decision.action if own < 0 else own
        return decision


class Composite(Arms, ABC):
    """An action that is more than one of `count` arms, so that no table holds its loss.

    Envs and scorers ask it for prices, and agents play it through a `Reduction`.
    """

    @abstractmethod
    def env_space(self) -> spaces.Space: ...

    @abstractmethod
    def checked(self, action: Any) -> Any: ...

    @abstractmethod
    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome: ...

    @abstractmethod
    def regrets(self, block: Any, actions: np.ndarray) -> np.ndarray | None:
        """`(n,)`: expected loss beyond the best action's, or None where that is unknown."""

    @abstractmethod
    def arms_in(self, actions: np.ndarray) -> np.ndarray: ...


def count_arms(space: spaces.Space, most: int) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if not isinstance(space, spaces.MultiBinary | spaces.MultiDiscrete):
        raise InputError(
            f"An action is Discrete, MultiBinary, MultiDiscrete or a Box; this env has {space}."
        )
    if (count := math.prod(_sizes(space))) > most:
        raise InputError(f"Each action of {space} is an arm, and that is more than {most:,} arms.")
    return count


def _sizes(space: Any) -> list[int]:
    return np.broadcast_to(getattr(space, "nvec", 2), space.shape).ravel().tolist()
