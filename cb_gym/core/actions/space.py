"""What the envs, the runner, the logs and the agents ask of any kind of action."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, SupportsFloat

import numpy as np
from gymnasium import spaces

from ..agent import Decision
from ..errors import InputError, placed_at
from ..round_checks import block_array, checked_mask, checked_probability, mask_array
from ..wording import listed

_LARGEST = sys.float_info.max


class Outcome(NamedTuple):
    """What the actions of `n` rounds lose."""

    losses: np.ndarray
    info: dict[str, np.ndarray]
    """What `step` tells beside the reward, with a row for each round."""


@dataclass(frozen=True)
class ActionSpace(ABC):
    """The way between what kernels choose, what an env takes and what users say.

    Kernels choose among `count` arms, from 0. Any action is made of such choices.

    Attributes:
        noun: what its actions are, for messages. Spaces with one noun take the same agents.
        chance_name, logged_type: what a log calls the chance of an action, and stores it as.
        has_arms: False where kernels choose among bins, which users neither mask nor play.
        has_one_loss: False where `update` takes several for one action.
        keeps_places: whether an arm's number stands for the same action in every round.
    """

    count: int

    chance_name: ClassVar[str] = "probability"
    logged_type: ClassVar[type] = np.int16
    takes_a_budget: ClassVar[bool] = False
    keeps_places: ClassVar[bool] = True
    has_arms: ClassVar[bool] = True
    has_one_loss: ClassVar[bool] = True

    @property
    @abstractmethod
    def noun(self) -> str: ...

    @abstractmethod
    def env_space(self) -> spaces.Space:
        """The Gymnasium space of our own envs."""

    @abstractmethod
    def checked(self, action: Any) -> Any:
        """An action of the env, as it is scored and logged."""

    @abstractmethod
    def action(self, arm: Any) -> Any:
        """The env's action that stands for an arm."""

    @abstractmethod
    def arms_in(self, actions: np.ndarray) -> np.ndarray:
        """`(n, m)`: the arms that count as played, from checked actions."""

    @abstractmethod
    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome:
        """Of one checked action for each round of a `Block`."""

    @abstractmethod
    def regrets(self, block: Any, actions: np.ndarray) -> np.ndarray | None:
        """`(n,)`: expected loss beyond the best action's, or None where that is unknown."""

    @abstractmethod
    def label(self, decision: Decision) -> Decision:
        """Put an agent's decision into the env's and the user's terms."""

    @abstractmethod
    def describe_play(self, action: Any, losses: list[float], mask: np.ndarray) -> str:
        """A checked action and what each of its arms lost, for a rendered round."""

    # Problems.

    def check(self, spec: Any) -> None:
        """Refuse a `Spec` whose other settings do not suit such actions."""
        if spec.arm_names and not spec.action_range and len(spec.arm_names) != self.count:
            raise InputError(f"{len(spec.arm_names)} arm_names do not fit {self.count} arms.")
        if spec.budget is not None and not self.takes_a_budget:
            raise InputError(f"A budget needs one arm a round, and these are {self.noun}.")

    def settings(self) -> dict[str, Any]:
        """The arguments of a `Spec` that build it."""
        return {"n_arms": self.count}

    def checked_losses(self, name: str, given: Any, masks: Any, spec: Any, rounds: range) -> Any:
        """A block's `losses` or `expected`, with the top loss on masked arms.

        Where the range has no top, they cost what the round's worst allowed arm does.
        """
        values = block_array(name, given, np.float64, (len(rounds), self.count))
        if masks is not None:
            top: Any = spec.loss_range[1]
            if top == np.inf:
                top = values.max(axis=1, where=masks, initial=-np.inf, keepdims=True)
            values = np.where(masks, values, top)
        # An infinite loss is in no range.
        low, high = (min(max(end, -_LARGEST), _LARGEST) for end in spec.loss_bounds)
        if not low <= values.min() <= values.max() <= high:
            row, arm = np.argwhere(~((low <= values) & (values <= high)))[0]
            with placed_at(f"Round {rounds[row]}, arm {arm}, in {name}"):
                spec.check_loss(values[row, arm])
        return values

    def check_rounds(self, losses: Any, masks: np.ndarray | None, first_round: int) -> None:  # noqa: B027
        """Refuse a block on which such actions cannot be played."""

    def table(self, losses: Any) -> np.ndarray:
        """`(n, K)`: each arm's loss, from a block's `losses` or `expected`."""
        return losses

    def round_range(self, loss_range: tuple[float, float]) -> tuple[float, float]:
        """That of a round's loss, from that of an arm's."""
        return loss_range

    @property
    def slots(self) -> int:
        """How many arms one action holds."""
        return 1

    def slot(self) -> "ActionSpace":
        """The space of one of its choices, which is one row of a log."""
        return self

    def arm_names(self) -> tuple[str, ...] | None:
        return None

    @property
    def has_fixed_arms(self) -> bool:
        """Whether an action is one of a list that users can name."""
        return self.has_arms and self.keeps_places

    def require_arms(self, otherwise: str) -> None:
        if not self.has_arms:
            raise InputError(otherwise.format(noun=self.noun))

    # Envs.

    def play(self, block: Any, row: int, action: Any) -> tuple[Any, int, float, dict[str, Any]]:
        """The checked action, its first arm, its loss, and what else `step` tells."""
        actions = self.checked_many([action])
        losses, info = self.losses_of(block[row : row + 1], actions)
        told = {name: each[0] for name, each in info.items()}
        return actions[0], self.last_arm(actions), losses.item(), told

    def checked_many(self, actions: Any) -> np.ndarray:
        return np.array([self.checked(each) for each in actions])

    def checked_copies(self, actions: Any, copies: int) -> np.ndarray:
        """Those of one step of a vector env."""
        if not hasattr(actions, "__len__") or len(actions) != copies:
            raise InputError(f"Give one action for each of {copies} copies.")
        return self.checked_many(actions)

    def for_own_env(self, action: Any) -> Any:
        """An action of our own envs, as a user's env takes it."""
        return self.action(action)

    def arm(self, action: Any) -> int:
        """The kernels' number for an action of the env."""
        return self.last_arm(self.checked_many([action]))

    def groups(self, contexts: Any, actions: Any) -> list[str]:
        """For checked actions, the name under which each one's lags are counted."""
        return [""] * len(actions)

    def last_arm(self, actions: np.ndarray) -> int:
        """What an adversary sees of the last of some checked actions."""
        return self.arms_in(actions[-1:]).item(0)

    def sample(self, rng: np.random.Generator, mask: np.ndarray) -> Any:
        """An action of our own envs, uniform over the allowed ones."""
        return rng.choice(np.flatnonzero(mask))

    def describe_allowed(self, mask: np.ndarray) -> str:
        arms = np.flatnonzero(mask).tolist()
        return (
            f"all {self.count:,} arms" if mask.all() else listed([*map(str, arms[:10])], len(arms))
        )

    # Agents.

    def needs(self) -> dict[str, str]:
        """Each attribute that a built-in agent must have true, and what a round does to need it."""
        return {}

    def for_agent(self, bins: int | None) -> dict[str, Any]:
        """How the `Spec` of an agent that has so many `bins` differs from the problem's."""
        return {}

    @property
    def losses_a_round(self) -> int:
        """About how many an agent learns."""
        return 1

    def choice_in(self, answer: Any, slot: int) -> Any:
        """From a policy's action, or its probabilities: the arm of one slot, or those of it."""
        return answer

    def as_answer(self, arm: int) -> Any:
        """What a fitted policy returns for the arm that it chose."""
        return arm

    def places_in(self, own: "ActionSpace") -> np.ndarray | None:
        """For each arm, its number to an agent that learned on `own`. None if that is no matter."""
        return None

    def nearest(self, actions: np.ndarray, own: Any) -> np.ndarray:
        """Checked actions, from those of an agent that learned on the `Spec` `own`."""
        return actions - own.first_action

    def checked_probability(self, probability: Any) -> Any:
        """That of a `Decision`."""
        return checked_probability(probability)

    def feedback(self, reward: SupportsFloat, info: dict[str, Any]) -> Any:
        """What `update` takes, from what `step` gave."""
        return 0.0 - float(reward)

    def offer(self, context: Any, arms: Any) -> tuple[Any, Any]:
        """The context and the mask of a round among `arms`."""
        raise InputError(f"The actions are {self.noun}, so there are no arms= to choose from.")

    def among(self, values: np.ndarray, arms: Any) -> np.ndarray:
        """From values for each arm, along the last axis, those for the list `arms=`."""
        return values

    def name_offered(self, decision: Decision, arms: Any) -> None:  # noqa: B027
        """Call what was chosen as the list `arms=` does."""

    def within(self, contexts: Any, masks: Any) -> Any:
        """The checked masks, or None, of one context or several, less arms that are not there."""
        return masks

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

    # Logs.

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a checked action in one row of a log."""
        return ()

    @property
    def width(self) -> float:
        """An arm's chance is this times its propensity in a log."""
        return 1.0

    def strata(self, actions: np.ndarray) -> tuple[np.ndarray, Any]:
        """For checks of a log: a group for each action, and the `width` of that group."""
        return self.arms_in(actions)[:, 0].astype(np.int64), 1.0

    def logged_as(self) -> dict[str, Any]:
        """What a log's file says of it, with the version of the format that this takes."""
        return {"version": 1}

    def logged_chance(self, decision: Decision) -> Any:
        """What a log divides by. The runner asks before it plays the decision."""
        return decision.probability

    def checked_chance(self, chance: Any) -> Any:
        """The same, as a learner gave it."""
        if chance is None:
            raise InputError("A log needs the probability of each played arm, and it gave none.")
        return self.checked_probability(chance)
