"""What an agent may know about a problem before its first round."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .actions.arms import MAX_ARMS
from .actions.kinds import action_space_of, checked_settings, settings_of_space
from .comparators import Comparators
from .contexts.candidates import Candidates
from .contexts.clusters import Clusters
from .contexts.context import UNBOUNDED
from .contexts.context_type import ContextType, RecordEncoder
from .contexts.kinds import context_type_of
from .contexts.observations import flat_space, is_image
from .contexts.observed_contexts import OwnSpace
from .contexts.projection import DIRECTIONS, Projection
from .contexts.sparse import SparseBox, SparseRows
from .errors import InputError
from .settings import number, one_of, positive, whole_number

MOST_REPEATS = 1024


@dataclass(frozen=True, eq=False)
class Spec:
    """The public description of a problem.

    Attributes:
        n_arms: K. Arms count from 0. With an `action_range` they are its bins, by default 16.
        context_shape: `(d,)`, or `(K, d)` where arms have features.
        loss_range: the least and the greatest loss that any arm can have. Either may be infinite.
        policies: the `PolicyClass` that the problem publishes, if any.
        masked: whether some rounds forbid some arms.
        rows: for a table, the rounds in one pass.
        bounds: the least and greatest value of the features, as numbers or one for each.
        quantiles: `(features, levels)`: evenly spaced quantiles of each feature, from its
            least value to its greatest.
        arm_names, feature_names: for display.
        scaling: `(2, features)`: the centre taken from each of a table's features, and the
            standard deviation that it was divided by. None where they are as given.
        first_action: the env's action for arm 0.
        space: the env's own observation space, where it has to be flattened into a context.
        raw: whether contexts come unscaled, for the agent to apply `scaling` itself. `bounds` and
            `quantiles` describe the result.
        encoder: turns records into contexts.
        range_declared: False for an env that names no range. `loss_range` is then only a guess.
        sparse: whether contexts are `SparseRows`, of up to 2^24 features. Then `bounds` are two
            numbers, and nothing else here has an entry for each feature.
        sample: some sparse contexts, from which `projected` finds its directions.
        projection: for an agent that needs few dense features, the way to those from sparse rows.
        action_space: a `ContinuousSpace` of your own. Or the env's Gymnasium space, where that is a
            Box, or each of its combinations is an arm.
        clusters: where a table's contexts gather; `cb_gym.policies.Cells` reads it.
        candidates: where each round offers arms of its own, the layout of their rows.
        slate: where a round shows several arms in order, a `Slate`. A number stands for its size.
        action_range: where the action is a number, its least and its greatest value.
        dense_part: where numbers stand beside the words and ids of sparse contexts, the indices of
            their features in rising order, and their `quantiles` or None.
        budget: the mean spend per round that an agent must keep to.
        repeat: how many times in a row each context comes.
        as_features: for an agent that reads only numbers, whether its kernels get
            `Candidates.as_features` of the rows.
        unit: "reward" where reports should show rewards. Agents learn from losses all the same.
    """

    n_arms: int = None  # type: ignore[assignment]
    context_shape: tuple[int, ...] = None  # type: ignore[assignment]
    loss_range: tuple[float, float] = (0.0, 1.0)
    policies: Any = None
    masked: bool = False
    rows: int | None = None
    bounds: tuple[Any, Any] = field(default=(-UNBOUNDED, UNBOUNDED), repr=False)
    quantiles: np.ndarray | None = field(default=None, repr=False)
    arm_names: tuple[str, ...] | None = field(default=None, repr=False)
    feature_names: tuple[str, ...] | None = field(default=None, repr=False)
    scaling: np.ndarray | None = field(default=None, repr=False)
    first_action: int = field(default=0, repr=False)
    space: gym.Space | None = field(default=None, repr=False)
    raw: bool = field(default=False, repr=False)
    encoder: RecordEncoder | None = field(default=None, repr=False)
    range_declared: bool = field(default=True, repr=False)
    sparse: bool = field(default=False, repr=False)
    sample: SparseRows | None = field(default=None, repr=False)
    projection: Projection | None = field(default=None, repr=False)
    action_space: Any = field(default=None, repr=False)
    clusters: Clusters | None = field(default=None, repr=False)
    candidates: Candidates | None = field(default=None, repr=False)
    slate: Any = field(default=None, repr=False)
    action_range: tuple[float, float] | None = field(default=None, repr=False)
    dense_part: tuple[np.ndarray, np.ndarray | None] | None = field(default=None, repr=False)
    budget: float | None = field(default=None, repr=False)
    repeat: int = field(default=1, repr=False)
    unit: str = field(default="loss", repr=False)
    as_features: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        (own := vars(self)).update(checked_settings(self))
        own["n_arms"] = n_arms = whole_number("n_arms", self.n_arms, least=2, most=MAX_ARMS)
        sizes = np.atleast_1d(self.context_shape).tolist()
        shape = tuple(whole_number("context_shape", size, least=0) for size in sizes)
        if len(shape) != 1 and shape[:-1] != (n_arms,):
            raise InputError(f"A context has shape (d,) or ({n_arms}, d), not {shape}.")
        own.update(
            context_shape=shape,
            loss_range=checked_loss_range(self.loss_range),
            budget=None if self.budget is None else positive("budget", self.budget),
            repeat=whole_number("repeat", self.repeat, most=MOST_REPEATS),
            unit=one_of("unit", self.unit, ("loss", "reward")),
        )
        if hasattr(self.encoder, "settled"):
            own["encoder"] = self.encoder.settled()  # type: ignore[union-attr]
        if not isinstance(self.sample, SparseRows | None):
            own["sample"] = SparseRows.of(self.sample, shape[-1])
        self._check_descriptions()
        self.actions.check(self)
        self.contexts.check(self)
        if self.policies is not None:
            if not isinstance(self.policies, Comparators):
                raise InputError("A Spec's policies must be a class from cb_gym.policies.")
            self.policies.check_fits(n_arms, shape)

    @classmethod
    def offering(
        cls,
        n_arms: int,
        context: dict[str, Any] | None = None,
        arms: dict[str, Any] | None = None,
        **settings: Any,
    ) -> "Spec":
        """A problem whose rounds each offer up to `n_arms` candidates; see `Candidates`."""
        layout = Candidates(dict(context or {}), dict(arms or {}))
        return cls(**layout.terms(n_arms), **settings)

    def _check_descriptions(self) -> None:
        """Kernels trust these to have an entry for each feature or arm."""
        widths = {self.context_shape[-1], self.context_size}
        for name, axis in (("quantiles", 0), ("scaling", 1)):
            shape = np.shape(value := getattr(self, name))
            if value is not None and (len(shape) != 2 or shape[axis] not in widths):
                raise InputError(f"{name} of shape {shape} does not fit {self.context_shape}.")
            if value is not None and (shape[1 - axis] < 2 or not np.isfinite(value).all()):
                raise InputError(f"{name} needs at least two finite numbers for each feature.")
        for end in self.bounds:
            if np.shape(end) not in ((), self.context_shape[-1:], self.context_shape):
                raise InputError(
                    f"bounds of shape {np.shape(end)} do not fit {self.context_shape}."
                )

    def dense(self) -> "Spec":
        """Where contexts have a `dense_part`, the problem with that alone. Otherwise itself."""
        return self.contexts.without_words(self)

    def projected(self, most: int = DIRECTIONS) -> "Spec":
        """The problem as an agent sees it that reads only numbers.

        Numbers stay as they are. Words and ids become at most so many more: the leading directions
        of `sample`, or else hashed. Narrow rows are only copied. Candidates come `as_features`.
        """
        return self.contexts.projected(self, most)

    @property
    def given_shape(self) -> tuple[int, ...]:
        """That of a context as the env gives it, before any projection."""
        return self.contexts.shape

    @property
    def values_a_round(self) -> int:
        """About how many numbers a round's context and losses take."""
        return self.contexts.values_a_round + self.n_arms

    @property
    def contexts(self) -> ContextType:
        """The type of its contexts, which reads, checks and stores them. Each is a new one."""
        return context_type_of(self)

    @property
    def observations(self) -> ContextType:
        """The same, for an agent that wants the members of `space` as they are."""
        own = self.contexts
        if self.space is None:
            return own
        return OwnSpace(*(getattr(own, each.name) for each in fields(own)))

    @property
    def actions(self) -> Any:
        """Its action space."""
        return action_space_of(self)

    @property
    def context_size(self) -> int:
        """How many numbers a context holds."""
        return math.prod(self.context_shape)

    @property
    def has_arm_features(self) -> bool:
        """Whether a context has a row for each arm."""
        return len(self.context_shape) == 2

    @property
    def has_codes(self) -> bool:
        """Whether kernels get the rows of `candidates`, in which ids and categories are codes."""
        return self.candidates is not None and not self.as_features

    @property
    def n_heads(self) -> int:
        """How many arms a model keeps apart: all, or one for all if arms have features."""
        return 1 if self.has_arm_features else self.n_arms

    @property
    def declared_range(self) -> tuple[float, float] | None:
        return self.loss_range if self.range_declared else None

    @property
    def loss_bounds(self) -> tuple[float, float]:
        """What is known of the losses: `loss_range`, or nothing if that is a guess."""
        return self.loss_range if self.range_declared else (-math.inf, math.inf)

    @property
    def has_bounded_losses(self) -> bool:
        """Whether both ends of `loss_range` are finite."""
        return math.isfinite(self.loss_range[1] - self.loss_range[0])

    def observation_space(self) -> spaces.Box:
        low, high = (np.full(self.context_shape, each, np.float32) for each in self.bounds)
        # The checkers warn of a feature whose bounds are equal.
        high = np.where(high > low, high, low + np.maximum(1, np.abs(low)))
        return spaces.Box(low, high, dtype=np.float32)

    def check_loss(self, loss: float) -> None:
        low, high = self.loss_range
        if not low <= loss <= high and self.range_declared:
            raise InputError(
                f"The loss {float(loss):.9} is outside the declared range [{low:g}, {high:g}]. "
                "Loss is −reward; if the range is another, declare it with loss_range=(low, high)."
            )
        if not math.isfinite(loss):
            raise InputError(f"A loss must be a finite number, not {loss}.")

    @classmethod
    def of(cls, env: "gym.Env | Spec", loss_range: tuple[float, float] | None = None) -> "Spec":
        """Read the description of a Gymnasium env whose action is an arm or a number."""
        if isinstance(env, Spec):
            if loss_range is None:
                return env
            return replace(env, loss_range=loss_range, range_declared=True)
        if not isinstance(env, gym.Env):
            raise InputError(f"Expected one Gymnasium env, as from gym.make, not {env!r}.")
        published = attribute(env, "bandit_spec")
        actions = settings_of_space(env.action_space, getattr(published, "actions", None))
        loss_range = declared_loss_range(env) if loss_range is None else loss_range
        if isinstance(published, cls) and _keeps_spaces(env, published):
            return cls.of(published, None if loss_range is published.loss_range else loss_range)
        space = env.observation_space
        if isinstance(space, SparseBox):
            contexts: dict[str, Any] = {"context_shape": (space.width,), "sparse": True}
        else:
            rows = True if published is not None else attribute(env, "arm_features")
            is_box = isinstance(env.action_space, spaces.Box)
            box = _context_box(space, None if is_box else actions["n_arms"], rows)
            bounds = np.clip(np.array([box.low, box.high], float), -UNBOUNDED, UNBOUNDED)
            own = None if box is space else space
            contexts = {"context_shape": box.shape, "bounds": tuple(bounds), "space": own}
        masked = attribute(env, "action_masks") is not None
        if isinstance(published, cls):
            masked = published.masked
        return cls(
            loss_range=(0.0, 1.0) if loss_range is None else loss_range,
            masked=masked,
            range_declared=loss_range is not None,
            **actions,
            **contexts,
            **own_terms(env),
        )


def own_terms(env: gym.Env) -> dict[str, Any]:
    """The `budget`, `repeat` and `unit` that an env declares."""
    if isinstance(published := attribute(env, "bandit_spec"), Spec):
        return {name: getattr(published, name) for name in ("budget", "repeat", "unit")}
    is_reward = isinstance(unit := attribute(env, "unit"), str) and unit == "reward"
    return {"budget": attribute(env, "budget"), "unit": "reward" if is_reward else "loss"}


def attribute(env: gym.Env, name: str) -> Any:
    """An attribute of an env or of any of its wrappers, or None."""
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def checked_loss_range(loss_range: Any) -> tuple[float, float]:
    if np.shape(loss_range) != (2,):
        raise InputError(f"loss_range must be a pair (low, high), not {loss_range!r}.")
    low, high = (
        float(each) if each in (-math.inf, math.inf) else number("Each end of loss_range", each)
        for each in loss_range
    )
    if low >= high:
        raise InputError(f"loss_range must have low < high, not {loss_range!r}.")
    return low, high


def declared_loss_range(env: gym.Env) -> tuple[float, float] | None:
    if (declared := attribute(env, "loss_range")) is not None:
        return declared
    rewards = attribute(env, "reward_range")
    if rewards is not None and np.isfinite(rewards).all():
        return -rewards[1], -rewards[0]
    return None


def _keeps_spaces(env: gym.Env, published: Spec) -> bool:
    if published.candidates is not None:  # A wrapper may be what lays them out.
        return env.observation_space == published.observation_space()
    inner = env.unwrapped
    return env is inner or (
        env.observation_space is inner.observation_space and env.action_space is inner.action_space
    )


def _context_box(space: gym.Space, n_arms: int | None, arm_features: bool | None) -> spaces.Box:
    if not isinstance(space, spaces.Box) or is_image(space):
        return flat_space(space)
    has_a_row_for_each_arm = space.shape[:-1] == (n_arms,)
    if has_a_row_for_each_arm and arm_features is None:
        raise InputError(
            f"The observations have shape {space.shape} and there are {n_arms} arms. If each row "
            "holds one arm's features, set the env's attribute arm_features = True. If the whole "
            "array is one context, set arm_features = False."
        )
    is_kept = len(space.shape) == 1 or (has_a_row_for_each_arm and arm_features)
    return space if is_kept else flat_space(space)
