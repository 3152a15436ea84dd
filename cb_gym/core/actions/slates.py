"""A slate: several different arms in order. What one costs, and which is the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np
from gymnasium import spaces

from ..agent import Decision
from ..errors import InputError
from ..round_checks import checked_probability
from ..settings import flag, one_of, positive, whole_number
from ..wording import listed
from .arms import Arms
from .space import ActionSpace, Outcome


@dataclass(frozen=True)
class Slate:
    """How many arms a round shows, and how their losses add up.

    Attributes:
        size: the number of slots.
        weights: what each slot's loss counts for, never more than the slot's above. None is 1 for
            each, and "dcg" is 1/log₂(1 + position).
        cascade: whether the user stops at the first click. Later slots count as not clicked.

    >>> Slate(3, "dcg").weights[::2]
    (1.0, 0.5)
    """

    size: int
    weights: Any = None
    cascade: bool = False

    def __post_init__(self) -> None:
        size, given = whole_number("slate", self.size, most=10_000), self.weights
        if given is None:
            given = np.ones(size)
        elif isinstance(given, str):
            one_of("position_weights", given, ("dcg",))
            given = 1 / np.log2(2 + np.arange(size))
        if not isinstance(given, Sequence | np.ndarray) or len(given) != size:
            raise InputError(f"position_weights must be 'dcg' or {size} numbers, not {given!r}.")
        weights = tuple(float(positive("Each position weight", each)) for each in given)
        if (np.diff(weights) > 0).any():
            raise InputError(
                f"position_weights must not rise, as {weights} do: number the slots from the most "
                "prominent to the least."
            )
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "cascade", flag("cascade", self.cascade))


@dataclass(frozen=True)
class Slates(ActionSpace):
    """A `slate` of the arms that `one` describes. A repeated arm costs its slot the top loss."""

    one: Arms = field(kw_only=True)
    slate: Slate = field(kw_only=True)
    loss_bounds: tuple[float, float] = field(kw_only=True)
    has_one_loss = False

    @property
    def noun(self) -> str:
        return f"slates of {self.slate.size} {self.one.noun}"

    def check(self, spec: Any) -> None:
        if self.slots > self.count:
            raise InputError(f"A slate of {self.slots} is longer than the {self.count} arms.")
        if self.slate.cascade and not np.isfinite(self.loss_bounds).all():
            raise InputError("A cascade needs a finite loss_range: a click is its least loss.")
        if spec.first_action or spec.action_space is not None:
            raise InputError("The arms of a slate count from 0: no first_action or action_space.")
        super().check(spec)

    def settings(self) -> dict[str, Any]:
        return {"n_arms": self.count, "slate": self.slate}

    @property
    def slots(self) -> int:
        return self.slate.size

    def slot(self) -> Arms:
        return self.one

    def arm_names(self) -> tuple[str, ...] | None:
        return self.one.names

    def needs(self) -> dict[str, str]:
        ability = "plays_slates" if self.slate.size > 1 else "plays_slates_of_one"
        return self.one.needs() | {ability: f"shows a slate of {self.slate.size}"}

    def for_agent(self, bins: int | None) -> dict[str, Any]:
        return {"masked": True} if self.slate.size > 1 else {}  # A slot forbids the arms above.

    @property
    def losses_a_round(self) -> int:
        return 1 if self.slate.cascade else self.slots

    def choice_in(self, answer: Any, slot: int) -> Any:
        if np.shape(answer)[:1] != (self.slots,):
            raise InputError(f"The policy gave {answer!r}, not a slate of {self.slots}.")
        return answer[slot]

    def places_in(self, own: ActionSpace) -> np.ndarray | None:
        return self.one.places_in(own.slot())

    def sample(self, rng: np.random.Generator, mask: np.ndarray) -> Any:
        return rng.choice(np.flatnonzero(mask), self.slate.size, replace=False)

    def describe_play(self, action: Any, losses: list[float], mask: np.ndarray) -> str:
        names = self.one.names or range(self.count)
        slots = [f"{names[arm]} (loss {x:.4g})" for arm, x in zip(action, losses, strict=True)]
        return f"slate {listed(slots[:10], len(slots))}"

    def env_space(self) -> spaces.Space:
        return spaces.MultiDiscrete([self.count] * self.slate.size)

    def checked(self, action: Any) -> np.ndarray:
        size = self.slate.size
        try:
            arms = np.asarray(action)
        except ValueError:
            arms = np.empty(0)
        is_shaped = arms.shape == (size,) and arms.dtype.kind in "iu"
        if not (is_shaped and all(0 <= arm < self.count for arm in arms.tolist())):
            raise InputError(
                f"The action is a slate: {size} whole numbers in 0..{self.count - 1}, not "
                f"{action!r}."
            )
        return arms.astype(np.int64)

    def checked_many(self, actions: Any) -> np.ndarray:
        is_table = isinstance(actions, np.ndarray) and actions.shape[1:] == (self.slate.size,)
        if (
            is_table
            and actions.dtype.kind in "iu"
            and ((actions >= 0) & (actions < self.count)).all()
        ):
            return actions.astype(np.int64)
        return super().checked_many(actions)

    def action(self, arm: Any) -> Any:
        """A slate as it is. One arm stands for the slate that repeats it."""
        return self.checked(arm if np.ndim(arm) else np.full(self.slate.size, arm))

    def checked_probability(self, probability: Any) -> list[float]:
        if np.shape(probability) != (self.slate.size,):
            raise InputError(
                f"A slate's decision has a probability for each of {self.slate.size} slots, given "
                f"the slots above it, not {probability!r}."
            )
        return [checked_probability(each) for each in np.asarray(probability).tolist()]

    def feedback(self, reward: SupportsFloat, info: dict[str, Any]) -> np.ndarray:
        return info["slot_losses"]

    def round_range(self, loss_range: tuple[float, float]) -> tuple[float, float]:
        total = sum(self.slate.weights)
        return total * loss_range[0], total * loss_range[1]

    def label(self, decision: Decision) -> Decision:
        slots = (Decision(arm, context=decision.context) for arm in decision.action.tolist())
        decision.arm = tuple(self.one.label(each).arm for each in slots)
        return decision

    def name_offered(self, decision: Decision, arms: Any) -> None:
        pairs = zip(decision.action.tolist(), decision.arm, strict=True)
        for each in (slots := [Decision(place, arm=name) for place, name in pairs]):
            self.one.name_offered(each, arms)
        decision.arm = tuple(each.arm for each in slots)

    def offer(self, context: Any, arms: Any) -> tuple[Any, Any]:
        return self.one.offer(context, arms)

    def among(self, values: np.ndarray, arms: Any) -> np.ndarray:
        return self.one.among(values, arms)

    def mask(self, mask: Any) -> Any:
        return self.one.mask(mask)

    def within(self, contexts: Any, masks: Any) -> Any:
        return self.one.within(contexts, masks)

    def check_rounds(self, losses: Any, masks: np.ndarray | None, first_round: int) -> None:
        self.check_clicks(losses)
        if masks is not None:
            self.check_room(masks, first_round)

    def check_room(self, masks: np.ndarray, first_round: int | None = None) -> None:
        """Refuse rounds that allow fewer arms than there are slots."""
        allowed = masks.sum(axis=1)
        if allowed.min(initial=self.slate.size) < self.slate.size:
            row = int((allowed < self.slate.size).argmax())
            where = "this round" if first_round is None else f"round {first_round + row}"
            raise InputError(
                f"A slate of {self.slate.size} is longer than the {allowed[row]} arm(s) that "
                f"{where} allows."
            )

    def check_clicks(self, losses: np.ndarray) -> None:
        """Refuse losses that are no clicks, if a cascade needs them to be."""
        low, top = self.loss_bounds
        if self.slate.cascade and (other := (losses != low) & (losses != top)).any():
            raise InputError(
                f"A cascade needs each loss to be a click ({low:g}) or none ({top:g}), and one is "
                f"{losses[other][0]:g}. For other losses, use position_weights= alone."
            )

    def seen(self, losses: np.ndarray) -> np.ndarray:
        """Of slots along the last axis: those that the user reaches."""
        if not self.slate.cascade:
            return np.ones(losses.shape, np.bool_)
        clicks = losses == self.loss_bounds[0]
        return clicks.cumsum(axis=-1) == clicks

    def losses_of(self, block: Any, actions: np.ndarray) -> Outcome:
        losses = self._in_slots(block.losses, actions)
        seen = self.seen(losses)
        losses[~seen] = self.loss_bounds[1]
        return Outcome(losses @ self.slate.weights, {"slot_losses": losses, "slots_seen": seen})

    def regrets(self, block: Any, actions: np.ndarray) -> np.ndarray | None:
        """The best slate is the best arms in order, in a cascade too, since weights never rise."""
        if block.expected is None:
            return None
        best = np.sort(block.expected, axis=1)[:, : self.slate.size]
        gaps = self._expected(self._in_slots(block.expected, actions)) - self._expected(best)
        return np.maximum(gaps, 0)

    def arms_in(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def _in_slots(self, table: np.ndarray, actions: np.ndarray) -> np.ndarray:
        rows = np.arange(len(actions))[:, None]
        losses, order = table[rows, actions], actions.argsort(axis=1, kind="stable")
        ordered = actions[rows, order]
        row, at = np.nonzero(ordered[:, 1:] == ordered[:, :-1])
        if len(row):
            top = self.loss_bounds[1]
            losses[row, order[row, at + 1]] = top if top < np.inf else table[row].max(axis=1)
        return losses

    def _expected(self, means: np.ndarray) -> np.ndarray:
        """A slate's loss, from its slots' own. Given the context, clicks are independent."""
        if self.slate.cascade:
            low, top = self.loss_bounds
            passed = np.cumprod((means[:, :-1] - low) / (top - low), axis=1)
            means = top - (top - means) * np.pad(passed, ((0, 0), (1, 0)), constant_values=1)
        return means @ self.slate.weights
