"""What an agent may know about a problem before its first round."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .actions.arms import Arms, Combinations, Offered, count_arms
from .actions.continuous import ContinuousSpace
from .actions.interval import USUAL_BINS, Interval, checked_action_range, range_of
from .actions.slates import Slate, Slates
from .actions.space import ActionSpace
from .comparators import Comparators
from .contexts.candidates import Candidates
from .contexts.clusters import Clusters
from .contexts.observations import flat_space, is_image
from .contexts.projection import DIRECTIONS, Projection, projection_for
from .contexts.readers import (
    CandidateReader,
    Centred,
    Observed,
    OwnSpace,
    Reader,
    RecordEncoder,
    SparseReader,
)
from .contexts.sparse import SparseBox, SparseRows, checked_width
from .errors import InputError
from .settings import number, one_of, positive, whole_number

MAX_ARMS = 10_000
MOST_REPEATS = 1024
# Finite, because Gymnasium's checker warns of infinite bounds.
UNBOUNDED = float(np.finfo(np.float32).max)
_USUAL_NON_ZEROS = 48
_QUANTILE_LEVELS = 33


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

    def __post_init__(self) -> None:
        if self.action_range is not None or isinstance(self.action_space, ContinuousSpace):
            self._check_continuous()
        n_arms = whole_number("n_arms", self.n_arms, least=2, most=MAX_ARMS)
        sizes = np.atleast_1d(self.context_shape).tolist()
        shape = tuple(whole_number("context_shape", size, least=0) for size in sizes)
        if len(shape) != 1 and shape[:-1] != (n_arms,):
            raise InputError(f"A context has shape (d,) or ({n_arms}, d), not {shape}.")
        object.__setattr__(self, "n_arms", n_arms)
        object.__setattr__(self, "context_shape", shape)
        object.__setattr__(self, "loss_range", checked_loss_range(self.loss_range))
        if self.sparse:
            self._check_sparse()
        self._check_descriptions()
        if self.dense_part is not None:
            self._check_dense_part(np.asarray(self.dense_part[0]))
        if self.slate is not None:
            self._check_slate()
        if self.budget is not None:
            self._check_budget()
        object.__setattr__(self, "repeat", whole_number("repeat", self.repeat, most=MOST_REPEATS))
        one_of("unit", self.unit, ("loss", "reward"))
        if self.candidates is not None and shape != (n_arms, self.candidates.width):
            raise InputError(f"{self.candidates} gives no context of shape {shape}.")
        if self.projection is not None and shape != (self.projection.size,):
            raise InputError(f"{self.projection} gives no context of shape {shape}.")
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
        shape, bounds = (n_arms, layout.width), layout.bounds()
        return cls(n_arms, shape, masked=True, bounds=bounds, candidates=layout, **settings)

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
        if self.arm_names and not self.action_range and len(self.arm_names) != self.n_arms:
            raise InputError(f"{len(self.arm_names)} arm_names do not fit {self.n_arms} arms.")

    def _check_slate(self) -> None:
        if not isinstance(self.slate, Slate):
            object.__setattr__(self, "slate", Slate(self.slate))
        self.slate.check_fits(self.n_arms, self.loss_bounds)
        if self.first_action or self.action_space is not None:
            raise InputError("The arms of a slate count from 0: no first_action or action_space.")

    def _check_budget(self) -> None:
        object.__setattr__(self, "budget", positive("budget", self.budget))
        if not isinstance(self.actions, Arms):
            raise InputError(f"A budget needs one arm a round, and these are {self.actions.noun}.")

    def _check_continuous(self) -> None:
        if self.action_range is None:
            object.__setattr__(self, "n_arms", self.action_space.count)
        else:
            object.__setattr__(self, "action_range", checked_action_range(self.action_range))
        if self.n_arms is None:
            object.__setattr__(self, "n_arms", USUAL_BINS)
        of_arms = self.masked or self.policies is not None or self.slate is not None
        if of_arms or np.size(self.context_shape) != 1:
            raise InputError(
                "The action is continuous, so the context has shape (d,), and there are "
                "no arms to mask, to rank or for policies to advise."
            )

    def _check_sparse(self) -> None:
        width = checked_width(self.context_shape[-1])
        if self.has_arm_features or self.policies is not None or self.scaling is not None:
            raise InputError(
                "A sparse Spec has a context of shape (d,), and no policies or scaling."
            )
        if not isinstance(self.sample, SparseRows | None):
            object.__setattr__(self, "sample", SparseRows.of(self.sample, width))

    def _check_dense_part(self, features: np.ndarray) -> None:
        steps = np.diff(features.ravel(), prepend=-1, append=self.context_size)
        if not (
            self.sparse and features.dtype.kind in "iu" and features.ndim == 1 and steps.min() > 0
        ):
            raise InputError("dense_part starts with rising indices of a sparse Spec's features.")
        self.dense()

    def dense(self) -> "Spec":
        """The problem as a model sees it that reads only the `dense_part` of sparse contexts."""
        if self.dense_part is None:
            raise InputError("This problem's contexts have no dense_part.")
        features, quantiles = self.dense_part
        blank: dict[str, Any] = dict.fromkeys(("dense_part", "sample", "feature_names", "encoder"))
        shape = (len(features),)
        return replace(self, context_shape=shape, quantiles=quantiles, sparse=False, **blank)

    def featured(self) -> "Spec":
        """The problem as an agent sees it that takes `Candidates.as_features`."""
        if self.candidates is None:
            return self
        shape, bounds = (self.n_arms, self.candidates.n_features), (-UNBOUNDED, UNBOUNDED)
        return replace(self, context_shape=shape, bounds=bounds, candidates=None)

    def projected(self, most: int = DIRECTIONS) -> "Spec":
        """The problem as an agent sees it that takes at most so many dense features.

        They are the leading directions of `sample`, or else hashed. Narrow rows are only copied.
        """
        if not self.sparse:
            return self
        projection = projection_for(self.context_size, most, self.sample)
        quantiles = clusters = None
        if self.sample is not None and len(self.sample) and projection.size:
            levels, rows = np.linspace(0, 1, _QUANTILE_LEVELS), projection(self.sample)
            quantiles = np.quantile(rows, levels, axis=0, method="nearest").T
            clusters = Clusters(rows, self.n_arms)
        return replace(
            self,
            context_shape=(projection.size,),
            bounds=self.bounds if projection.is_a_copy else (-UNBOUNDED, UNBOUNDED),
            quantiles=quantiles,
            clusters=clusters,
            feature_names=self.feature_names if projection.is_a_copy else None,
            sparse=False,
            sample=None,
            dense_part=None,
            projection=projection,
        )

    @property
    def given_shape(self) -> tuple[int, ...]:
        """That of a context as the env gives it, before any projection."""
        return self.context_shape if self.projection is None else (self.projection.width,)

    @property
    def values_a_round(self) -> int:
        """About how many numbers a round's context and losses take."""
        return (_USUAL_NON_ZEROS if self.sparse else self.context_size) + self.n_arms

    @property
    def contexts(self) -> Reader:
        """A new reader of this problem's contexts."""
        settings = (self.given_shape, self.bounds, self.scaling, self.raw, self.encoder)
        if self.candidates is not None:
            return CandidateReader(*settings, self.candidates)
        if self.sparse or self.projection is not None:
            return SparseReader(*settings, self.projection)
        is_old = getattr(self.encoder, "guessed", False) and not self.raw
        if is_old and self.quantiles is not None and self.scaling is not None:
            sparse = Centred.columns(self.quantiles, self.scaling)
            return Centred(*settings, sparse) if len(sparse) else Reader(*settings)
        return Reader(*settings) if self.space is None else Observed(*settings, self.space)

    @property
    def observations(self) -> Reader:
        """The same, for an agent that wants the members of `space` as they are."""
        reader = self.contexts
        if self.space is None:
            return reader
        return OwnSpace(*(getattr(reader, each.name) for each in fields(reader)))

    @property
    def actions(self) -> Any:
        """Its action space."""
        if self.action_range is not None:
            low, high = self.action_range
            return Interval(self.n_arms, low=low, high=high, space=self.action_space)
        if isinstance(self.action_space, ActionSpace):
            return self.action_space
        if self.slate is None:
            return self._one_action
        one, bounds = self._one_action, self.loss_bounds
        return Slates(self.n_arms, one=one, slate=self.slate, loss_bounds=bounds)

    @property
    def _one_action(self) -> Arms:
        if self.candidates is not None:
            return Offered(self.n_arms, layout=self.candidates)
        if self.action_space is not None:
            return Combinations(self.n_arms, space=self.action_space)
        return Arms(self.n_arms, self.first_action, self.arm_names)

    @property
    def context_size(self) -> int:
        """How many numbers a context holds."""
        return math.prod(self.context_shape)

    @property
    def has_arm_features(self) -> bool:
        """Whether a context has a row for each arm."""
        return len(self.context_shape) == 2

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
        actions = _action_settings(env.action_space, published)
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


def _action_settings(space: gym.Space, published: Any) -> dict[str, Any]:
    """A MultiDiscrete or a Box may be a slate or a space that only the problem knows."""
    if isinstance(space, spaces.Discrete):
        return {"n_arms": int(space.n), "first_action": int(space.start)}
    if isinstance(published, Spec) and space == published.actions.env_space():
        return published.actions.settings()
    if isinstance(space, spaces.Box):
        return {"n_arms": USUAL_BINS, "action_range": range_of(space), "action_space": space}
    return {"n_arms": count_arms(space, MAX_ARMS), "action_space": space}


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
