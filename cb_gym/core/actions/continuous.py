"""Actions that have a density. To an agent of arms, their space is a set of equal bins."""

import functools
import math
import reprlib
import sys
from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ..agent import Decision
from ..errors import InputError
from ..round_checks import checked_probability, mask_array
from .curves import Curves
from .space import ActionSpace, Outcome


@dataclass(frozen=True)
class ContinuousSpace(ActionSpace):
    """The points of a Gymnasium Box, cut into `count` bins of equal volume.

    A built-in agent chooses a bin, and plays uniformly within it. A kind of your own is a frozen
    dataclass with `env_space`, `width`, `bins_of` and `inside`. Give it to a `Spec` as its
    `action_space`, and give the losses as `Curves`.
    """

    chance_name = "density"
    logged_type = np.float64
    has_arms = False

    @abstractmethod
    def env_space(self) -> spaces.Box:
        """The Box."""

    @property
    @abstractmethod
    def width(self) -> float:
        """The volume of a bin."""

    @abstractmethod
    def bins_of(self, actions: Any) -> Any:
        """The bin of each action."""

    @abstractmethod
    def inside(self, bins: Any, offsets: Any) -> np.ndarray:
        """An action within each bin. A uniform offset in [0, 1) must give a uniform action."""

    @property
    def noun(self) -> str:
        """What its actions are, for messages."""
        return f"points of a {type(self).__name__}"

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one action."""
        return self._box.shape

    def check(self, spec: Any) -> None:
        of_arms = spec.masked or spec.policies is not None or spec.slate is not None
        if of_arms or spec.has_arm_features:
            raise InputError(
                "The action is continuous, so the context has shape (d,), and there are "
                "no arms to mask, to rank or for policies to advise."
            )
        super().check(spec)

    def settings(self) -> dict[str, Any]:
        return {"n_arms": self.count, "action_space": self}

    def to_dict(self) -> dict[str, Any]:
        """Its class and its fields, for a file."""
        return {"class": f"{type(self).__module__}:{type(self).__qualname__}", **asdict(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_dict`. It imports nothing."""
        module, _, name = (fields := dict(stored)).pop("class").partition(":")
        found = getattr(sys.modules.get(module), name, None)
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise InputError(f"Its actions are those of {module}.{name}. Import that class first.")
        return found(**fields)

    def logged_as(self) -> dict[str, Any]:
        return {"version": 6, "action_space": self.to_dict()}

    def needs(self) -> dict[str, str]:
        return {"plays_any_bins": f"takes {self.noun}"}

    def holds(self, actions: np.ndarray) -> np.ndarray:
        """For each of several actions, whether it lies in the space."""
        within = (self._box.low <= actions) & (actions <= self._box.high)
        return within.reshape(len(actions), -1).all(axis=1)

    def checked(self, action: Any) -> Any:
        return self.checked_many([action])[0]

    def checked_many(self, actions: Any) -> np.ndarray:
        given = numbers_of(actions)
        if given.ndim == 0 or given.size != len(given) * (size := math.prod(self.shape)):
            count = "one number" if size == 1 else f"{size} numbers"
            raise InputError(f"Each action must be {count}; these have shape {given.shape}.")
        values = given.astype(np.float64).reshape(-1, *self.shape)
        for value in values[~self.holds(values)]:
            raise self._outside(value)
        return values

    def arms(self, actions: Any) -> np.ndarray:
        return self.bins_of(self.checked_many(actions))

    def arms_in(self, actions: np.ndarray) -> np.ndarray:
        return self.bins_of(actions)[:, None]

    def in_every_bin(self, offsets: np.ndarray) -> np.ndarray:
        """`(n, K, ...)`: for each offset, its checked action in each bin."""
        return self.inside(*np.broadcast_arrays(np.arange(self.count), offsets[:, None]))

    def action(self, arm: Any) -> Any:
        return self.actions(np.array([arm]))[0, ...]

    def actions(self, arms: np.ndarray) -> np.ndarray:
        middles = self.inside(arms, np.full(len(arms), 0.5))
        return np.array(middles, self._box.dtype).reshape(len(arms), *self._box.shape)

    def choice_in(self, answer: Any, slot: int) -> int:
        return self.arm(answer)

    def as_answer(self, arm: int) -> Any:
        return self.action(arm).reshape(self.shape).tolist()

    def shaped(self, action: Any) -> np.ndarray:
        """A checked action as a member of the env's space."""
        return np.array(action, self._box.dtype).reshape(self._box.shape)

    def for_own_env(self, action: Any) -> np.ndarray:
        return self.shaped(self.checked(action))

    def sample(self, rng: np.random.Generator, mask: np.ndarray) -> Any:
        return self.shaped(self.inside(rng.integers(self.count), rng.random()))

    def label(self, decision: Decision) -> Decision:
        decision.arm = decision.action.reshape(self.shape).tolist()
        return decision

    def describe_play(self, action: Any, losses: list[float], mask: np.ndarray) -> str:
        numbers = ", ".join(f"{each:.6g}" for each in np.ravel(action))
        return f"action {numbers}, loss {losses[0]:.4g}"

    def describe_allowed(self, mask: np.ndarray) -> str:
        return f"any point of {self._box}"

    def checked_probability(self, probability: Any) -> float:
        try:
            return checked_probability(probability)
        except InputError as error:
            raise InputError(f"{error} Give a density as Decision(action, density=...).") from None

    def logged_chance(self, decision: Decision) -> Any:
        if isinstance(decision.action, int | np.integer):
            raise InputError(
                f"The actions are {self.noun}, and {decision.action} looks like an arm. Give "
                "a float, or play an agent of arms as cb_agents.OverBins(agent)."
            )
        return decision.density

    def checked_chance(self, chance: Any) -> float:
        if chance is None:
            raise InputError("A log needs the density of each action, and it gave none.")
        value = numbers_of(chance, "A density")
        if value.size != 1 or not 0 < value.item() < math.inf:
            raise InputError(
                f"A played action's density must be above 0 and finite, not {chance!r}."
            )
        return float(value.item())

    def density_of(self, decision: Decision) -> float:
        """Of a decision that gives it, or else the chance of one of these bins."""
        if decision.density is not None:
            return self.checked_chance(decision.density)
        if decision.probability is None:
            raise InputError(f"The actions are {self.noun}, so give Decision(action, density=...).")
        return self.checked_probability(decision.probability) / self.width

    def mask(self, mask: Any) -> None:
        """An env's mask allows all its bins, which need not be the agent's."""
        if mask is not None and not (mask_array(mask) == 1).all():
            raise InputError(f"The actions are {self.noun}, so they cannot be masked.")

    def masks(self, masks: Any, rows: int) -> np.ndarray:
        self.mask(masks)
        return np.ones((rows, self.count), np.bool_)

    def checked_losses(self, name: str, given: Any, masks: Any, spec: Any, rounds: range) -> Curves:
        """They are checked whenever they are computed."""
        if not isinstance(given, Curves):
            raise InputError(
                f"The actions are {self.noun}, so a block's {name} must be cb_gym.Curves, "
                f"not {type(given).__name__}."
            )
        hidden, best, count = np.asarray(given.hidden), given.best, len(rounds)
        if hidden.shape[:1] != (count,):
            raise InputError(f"A block's {name} must hold {count} rows, not shape {hidden.shape}.")
        if best is not None and len(best := self.checked_many(best)) != count:
            raise InputError(f"A block's {name} must have {count} best actions, not {len(best)}.")
        return Curves(given.function, hidden, best, check_loss=spec.check_loss, shape=self.shape)

    def table(self, losses: Any) -> np.ndarray:
        return losses.at(self.in_every_bin(np.full(len(losses), 0.5)))

    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome:
        return Outcome(block.losses.at(actions), {})

    def regrets(self, block: Any, actions: np.ndarray) -> np.ndarray | None:
        if block.expected is None or (least := self._least(block.expected)) is None:
            return None
        return np.maximum(block.expected.at(actions) - least, 0)

    def _least(self, curves: Curves) -> np.ndarray | None:
        return None if curves.best is None else curves.at(curves.best)

    @functools.cached_property
    def _box(self) -> Any:
        return self.env_space()

    def _outside(self, action: Any) -> InputError:
        return InputError(f"The action {action} is outside {self._box}.")


def numbers_of(given: Any, what: str = "The action") -> np.ndarray:
    try:
        if (array := np.asarray(given)).dtype.kind in "iuf":
            return array
    except ValueError:
        pass
    raise InputError(f"{what} must be a number, not {reprlib.repr(given)}.")
