"""A log: what a policy saw, what it played and with what chance, and what came of it."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.actions.arms import MAX_ARMS, Offered
from ...core.actions.arms import Arms as FixedArms
from ...core.actions.continuous import ContinuousSpace, numbers_of
from ...core.actions.interval import USUAL_BINS, Interval, checked_action_range
from ...core.actions.slates import Slate
from ...core.contexts.candidates import Candidates
from ...core.contexts.sparse import SparseRows
from ...core.errors import InputError, warn
from ...core.round_checks import mask_array
from ...core.settings import whole_number
from ...core.spec import Spec, checked_loss_range
from ..columns.cells import as_text
from ..columns.numerals import numbers_among
from ..encoder import Encoder
from . import checks
from .checks import Origin
from .features import Features, Rows, as_features
from .offers import Offers
from .slots import Slots, checked_slots
from .writing import EXTRAS, LogWriter


class Log:
    """Logged rounds, from arrays. `cb_gym.read_log` makes one from a file or a DataFrame.

    Args:
        contexts: `(n, d)`, or `(n, K, d)` where arms have features, or SciPy rows, or None.
        actions: the arms played, counting from 0.
        propensities: the chance with which each was chosen.
        rewards, losses: the outcomes; give one of the two. Estimates come in the same unit.
        n_arms: by default, one more than the greatest action.
        masks: `(n, K)`, True for the arms that each row allowed.
        loss_range: the least and greatest possible loss. By default the range of the outcomes,
            widened to [0, 1] if they lie within that, which binds no agent that learns from it.
        candidates: where each round offered arms of its own, `spec.candidates`. The contexts are
            then its rows, as in a `Decision`, and an action is a row's number.
        positions: where rows are the slots of slates, each one's, with 0 at the top. A propensity
            is then the arm's chance at that position, whatever lies above it.
        slates: the slate of each row, by any id. Without it, rows are valued one by one.
        conditionals: each arm's chance given the slots above it, as in a `Decision`. With these,
            `propensities` may be None.
        slate: a `Slate`, if positions have weights or form a cascade.
        action_range: where actions are numbers, their least and greatest. The propensities are
            then densities, and `n_arms` counts the bins of a model of the outcome.
        action_space: where actions are those of a `ContinuousSpace` of your own, that space.
        spend: what each row's action used up, where arms have a budget to keep.
        times: when each row was decided, in seconds since 1970.
        units: who each row was for, as text. Rows of one unit are not independent.
        origin: where it came from, for messages; `read_log` gives it.

    >>> log = Log(None, actions=[0, 1, 1], propensities=[0.2, 0.8, 0.8], rewards=[1, 0, 1])
    >>> len(log), log.n_arms, log.loss_range
    (3, 2, (-1.0, 0.0))
    """

    slots: Slots | None = None
    spend: np.ndarray | None = None
    times: np.ndarray | None = None
    units: np.ndarray | None = None
    _continuous: Any = None
    loss_bounds: tuple[float, float] = (-np.inf, np.inf)
    """What was declared of the losses. In `loss_range`, the outcomes stand in for the rest."""

    def __init__(
        self,
        contexts: Any,
        actions: Any,
        propensities: Any,
        *,
        rewards: Any = None,
        losses: Any = None,
        n_arms: int | None = None,
        masks: Any = None,
        loss_range: tuple[float, float] | None = None,
        candidates: Candidates | None = None,
        positions: Any = None,
        slates: Any = None,
        conditionals: Any = None,
        slate: Slate | None = None,
        action_range: tuple[float, float] | None = None,
        action_space: ContinuousSpace | None = None,
        spend: Any = None,
        times: Any = None,
        units: Any = None,
        origin: Origin | None = None,
    ) -> None:
        self.origin = origin = origin or Origin()
        if (rewards is None) == (losses is None):
            raise InputError("A log needs its outcomes as rewards or as losses: give one.")
        if action_range is not None:
            bins = whole_number("n_arms", n_arms or USUAL_BINS, least=2, most=MAX_ARMS)
            low, high = checked_action_range(action_range)
            action_space = Interval(bins, low=low, high=high)
        if action_space is not None and action_space.shape:
            played = numbers_of(actions).reshape(-1, *action_space.shape)
        else:
            played = checks.numbers(actions, "actions", column=action_space is not None)
        if (rows := len(played)) == 0:
            raise InputError(f"There are no rows in {origin.source}.")
        self.unit = "reward" if losses is None else "loss"
        outcomes = checks.numbers(rewards if losses is None else losses, "The outcomes", rows)
        checks.check_outcomes(outcomes, self.unit, origin)
        self.outcomes = outcomes.copy()
        if loss_range is not None:
            self.loss_bounds = checked_loss_range(loss_range)
        known = propensities is not None
        self.slots = checked_slots(positions, slates, conditionals, slate, known, rows, origin)
        chances = checks.numbers(propensities if known else conditionals, "propensities", rows)
        self.features = _features(contexts, rows, origin, candidates)
        self.masks: Any = None
        if action_space is None:
            self.propensities = checks.checked_propensities(chances, origin)
            self._set_arms(played, n_arms, None if masks is None else mask_array(masks))
        elif self.slots or masks is not None or self.features.n_arms is not None:
            raise InputError(f"A log of {action_space.noun} has no masks, slots or arms.")
        else:
            self._continuous, self.n_arms = action_space, action_space.count
            self.propensities = checks.checked_densities(chances, origin)
            self.actions = checks.checked_points(played, action_space, origin)
        self.loss_range = self._checked_range(loss_range)
        if spend is not None:
            self.spend = checks.checked_spend(checks.numbers(spend, "spend", rows), origin)
        if times is not None:
            self.times = checks.numbers(times, "times", rows).copy()
        if units is not None:
            self.units = checks.checked_units(units, rows)

    def _extras(self, rows: Rows) -> dict[str, np.ndarray]:
        return {name: x[rows] for name in EXTRAS if (x := getattr(self, name)) is not None}

    def clusters(self) -> np.ndarray | None:
        """A number from 0 for each row's unit, if it has `units`. A row with none stands alone."""
        if self.units is None:
            return None
        codes, known = pd.factorize(self.units)
        return np.where(codes < 0, len(known) - 1 + (codes < 0).cumsum(), codes)

    def _set_arms(self, played: np.ndarray, n_arms: int | None, masks: Any) -> None:
        self.n_arms = _count_arms(n_arms, self.features, masks, played, self.origin)
        self.actions = checks.checked_actions(played, self.n_arms, self.origin)
        for allowed in (masks, self.features.offered):
            if allowed is not None:
                allowed = allowed if self.masks is None else allowed & self.masks
                self.masks = checks.checked_masks(allowed, self.actions, self.n_arms, self.origin)

    @property
    def space(self) -> Any:
        """The action space of one of its rows."""
        if self.candidates is not None:
            return Offered(self.n_arms, layout=self.candidates)
        return self._continuous or FixedArms(self.n_arms, names=self.origin.arm_names)

    @property
    def has_densities(self) -> bool:
        """Whether its actions are continuous."""
        return self._continuous is not None

    @property
    def action_range(self) -> tuple[float, float] | None:
        """Where actions are numbers, their least and greatest."""
        return self.space.settings().get("action_range")

    def binned(self) -> Self:
        """With bins in place of continuous actions. Its propensities are still densities."""
        binned = copy.copy(self)
        binned.actions, binned._continuous = self.space.arms_in(self.actions)[:, 0], None
        binned.origin = replace(self.origin, arm_names=self.space.arm_names())
        return binned

    @property
    def range_declared(self) -> bool:
        """Whether `loss_range` is a bound. In a cascade it must be: a click is its least loss."""
        return self.loss_bounds == self.loss_range or bool(self.slots and self.slots.slate.cascade)

    @property
    def candidates(self) -> Candidates | None:
        """The layout of `contexts`, where each round offered arms of its own."""
        return self.features.candidates

    @property
    def positions(self) -> np.ndarray | None:
        """Where rows are the slots of slates, each one's position, with 0 at the top."""
        return None if self.slots is None else self.slots.positions

    @property
    def contexts(self) -> Any:
        """`(n, d)` or `(n, K, d)`. A table's numbers are as in the file, its categories one-hot.

        More than 2,048 sparse features come as a SciPy CSR array.
        """
        return self.features.shown(slice(None))

    @property
    def losses(self) -> np.ndarray:
        """Each row's outcome as a loss."""
        return self.outcomes if self.unit == "loss" else 0.0 - self.outcomes

    @property
    def rewards(self) -> np.ndarray:
        """Each row's outcome as a reward."""
        return self.outcomes if self.unit == "reward" else 0.0 - self.outcomes

    @property
    def arm_names(self) -> tuple[str, ...]:
        """The arms' names, in the order of their numbers."""
        return self.origin.arm_names or tuple(map(str, range(self.n_arms)))

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.features.feature_names

    @property
    def encoder(self) -> Encoder | None:
        """Turns records into `contexts`, where their features have names."""
        return self.features.encoder

    def write(self, path: str | PathLike[str]) -> None:
        """Keep the log as Parquet (`.parquet`) or in Vowpal Wabbit's form (`.vw`)."""
        origin, features, losses = self.origin, self.features, self.losses
        marks = {"raw": features.raw, "labelled": origin.labelled, "estimated": origin.estimated}
        about = self.slots and self.slots.description()
        with LogWriter(path, self.spec(), unit=self.unit, slots=about, **marks) as writer:
            for rows in features.chunks(self.n_arms):
                masks = None if self.masks is None else self.masks[rows]
                played = (self.actions[rows], self.propensities[rows], losses[rows])
                slots = self.slots and self.slots.subset(rows).columns()
                writer.add(features.take(rows), masks, *played, slots, **self._extras(rows))

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Rows) -> Self:
        """Some of the rows, by a slice, by positions or by a Boolean for each."""
        part = copy.copy(self)
        part.actions = self.actions[rows]
        if np.ndim(part.actions) != self.actions.ndim or not len(part.actions):
            raise InputError("Take at least one row of a log, with a slice or an array.")
        part.outcomes, part.propensities = self.outcomes[rows], self.propensities[rows]
        part.masks = None if self.masks is None else self.masks[rows]
        part.features, part.origin = self.features.subset(rows), self.origin.subset(rows)
        part.slots = self.slots and self.slots.subset(rows)
        vars(part).update(self._extras(rows))
        return part

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        allowed = self.space.describe_allowed(np.ones(self.n_arms, np.bool_))
        actions = allowed.removeprefix("all ").replace("any number", "actions")
        return (
            f"<Log of {len(self):,} rows, {actions} and contexts of shape "
            f"{self.features.shape}; mean {self.unit} {self.outcomes.mean():.4g}>"
        )

    def standardised(self) -> Self:
        """The log as a learner should see it."""
        learners = copy.copy(self)
        learners.features = self.features.standardised()
        return learners

    def on_fixed_arms(self) -> Self:
        """For what takes no candidates: these rows as `candidates=False` reads them.

        It is the log itself, unless `read_log` chose candidates unasked.
        """
        if self.origin.reread is None or self.origin.lines is None:
            return self
        whole = self.origin.reread()
        rows = whole[whole.origin.lines.searchsorted(self.origin.lines).clip(max=len(whole) - 1)]
        if not np.array_equal([rows.actions, rows.outcomes], [self.actions, self.outcomes]):
            raise InputError(f"{self.origin.source} has changed since it was read.")
        return rows

    def spec(self) -> Spec:
        """The problem as an agent sees it, with contexts as they are here."""
        features = self.features
        return Spec(
            context_shape=features.shape,
            loss_range=self.loss_range,
            range_declared=self.range_declared,
            masked=self.masks is not None,
            rows=len(self),
            unit=self.unit,
            arm_names=self.origin.arm_names,
            feature_names=self.feature_names,
            scaling=features.scaling,
            encoder=features.encoder,
            **self.space.settings(),
            **features.described(self.n_arms),
        )

    def outcome_range(self) -> tuple[float, float]:
        """`loss_range`, in the log's own unit."""
        low, high = self.loss_range
        return (low, high) if self.unit == "loss" else (0.0 - high, 0.0 - low)

    def _checked_range(self, declared: tuple[float, float] | None) -> tuple[float, float]:
        if declared is None:
            low, high = float(self.outcomes.min()), float(self.outcomes.max())
            if low >= 0 and high <= 1:
                low, high = 0.0, 1.0
            elif low == high:
                low, high = min(low, 0.0), max(high, 0.0)
            return (low, high) if self.unit == "loss" else (0.0 - high, 0.0 - low)
        low, high = self.loss_bounds
        losses = self.losses
        checks.refuse_rows(
            (losses < low) | (losses > high),
            self.origin,
            lambda row: (
                f"the loss (−reward) is {losses[row]:g}, outside loss_range [{low:g}, {high:g}]."
            ),
        )
        if np.isfinite(high - low):
            return low, high
        least, most = self._checked_range(None)  # The outcomes stand in for an infinite end.
        low, high = least if low == -np.inf else low, most if high == np.inf else high
        return (low, high) if low < high else (least, most)


def _features(contexts: Any, rows: int, origin: Origin, layout: Candidates | None) -> Features:
    if layout is not None and not isinstance(layout, Candidates):
        raise InputError(f"candidates must be a Spec's candidates, not {layout!r}.")
    if layout is not None:
        return Offers.of(_features(contexts, rows, origin, None).shown(slice(None)), layout)
    if contexts is None:
        return Features(np.ones((rows, 1), np.float32))
    if hasattr(contexts, "tocsr"):
        if contexts.ndim != 2 or contexts.shape[0] != rows:
            raise InputError(f"contexts must have shape ({rows}, d), not {contexts.shape}.")
        return as_features(SparseRows.of(contexts))
    if not isinstance(contexts, Features):
        try:
            with np.errstate(over="ignore"):
                array = np.array(contexts, np.float32, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"contexts must be numbers; read_log takes tables: {error}") from None
        if array.ndim not in (1, 2, 3) or len(array) != rows or not array.size:
            raise InputError(
                f"contexts must have shape ({rows}, d) or ({rows}, K, d), not {array.shape}."
            )
        contexts = as_features(array)
    checks.check_finite(contexts.not_finite(), origin)
    return contexts


def _count_arms(
    declared: int | None, features: Features, masks: Any, actions: np.ndarray, origin: Origin
) -> int:
    described = features.n_arms
    if declared is None:
        declared = described or (np.shape(masks)[-1] if np.ndim(masks) == 2 else None)
    if declared is None:
        declared = max(2, int(checks.checked_actions(actions, MAX_ARMS, origin).max()) + 1)
    if described not in (None, declared):
        raise InputError(f"The contexts describe {described} arms, not {declared}.")
    return whole_number("The number of arms", declared, least=2, most=MAX_ARMS)


Arms = int | Sequence[Any] | None


def declared_names(arms: Arms) -> tuple[str, ...] | None:
    if arms is None:
        return None
    if isinstance(arms, int | float | np.number | str):
        return tuple(map(str, range(whole_number("arms", arms, least=2, most=MAX_ARMS))))
    names = tuple(map(as_text, arms))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The arm {twice[0]!r} is listed twice.")
    return names


def positions(column: pd.Series, names: Sequence[str], by_number: bool = False) -> np.ndarray:
    """Each value's arm, or −1. With `by_number`, a number is a position and not a name."""
    known = {name: arm for arm, name in enumerate(names)}
    folded = {name.casefold(): arm for name, arm in known.items()}
    amounts = np.array([[*numbers_among([name]), np.nan][0] for name in names])
    respelled = []

    def position(value: Any) -> int:
        if isinstance(value, bool | np.bool_) and str(value) not in known:
            value = int(value)
        if by_number and isinstance(value, Real) and float(value).is_integer():
            return int(float(value)) if 0 <= float(value) < len(names) else -1
        text = as_text(value)
        arm = known.get(text, folded.get(text.casefold(), -1))
        if arm >= 0 and not isinstance(value, Real):
            return arm
        alike = _same_number(text, amounts)
        if len(alike) > 1 and isinstance(value, Real):
            raise InputError(
                f"The number {text} could be the arm {names[alike[0]]!r} or {names[alike[1]]!r}. "
                "Give the arm's name as text."
            )
        if arm >= 0 or len(alike) != 1:
            return arm
        if isinstance(value, str) and text.removesuffix(".0") != names[alike[0]]:
            respelled.append(f"{text!r} as the arm {names[alike[0]]!r}")
        return alike[0]

    codes, values = pd.factorize(column)
    arms = np.array([*map(position, values), -1], np.int16)[codes]
    if respelled:
        warn(f"Reading {respelled[0]}, which is the same number.")
    return arms


def _same_number(text: str, amounts: np.ndarray) -> list[int]:
    """A fraction may have been a float32 or a sum on its way; a float holds no long id."""
    number = [*numbers_among([text]), np.nan][0]
    if not abs(number) < 2**53:
        return []
    same = amounts == number
    if not same.any() and not number.is_integer():
        same = np.abs(amounts - number) <= 1e-7 * abs(number)
    return np.flatnonzero(same).tolist()


def arms_of(column: pd.Series, log: Log) -> np.ndarray:
    """A target's arms. Where a table's actions are numbers, a number means that action."""
    return positions(column, log.arm_names, by_number=not numbers_are_names(log))


def numbers_are_names(log: Log) -> bool:
    """Whether a whole number means the action of that name, and not a position."""
    return log.origin.labelled and any(each.is_integer() for each in numbers_among(log.arm_names))
