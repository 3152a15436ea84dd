"""The edge of every built-in agent: the user's terms on one side, checked arrays on the other."""

import contextlib
import functools
from _thread import RLock
from abc import ABC, abstractmethod
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar

import numpy as np

from ..core.actions.continuous import ContinuousSpace
from ..core.agent import Decision
from ..core.contexts.context_type import ContextType
from ..core.contexts.projection import DIRECTIONS
from ..core.errors import InputError
from ..core.registry import agent_entries, make_agent
from ..core.seeds import Purpose, checked_seed, generator
from ..core.settings import number, whole_number
from ..core.spec import Spec
from .keeper import Keeper
from .loss_scale import LossScale
from .reduction import Reduction
from .saving import save_agent
from .slates import SlotBySlot
from .smoothing import Smoothing

_SHAPE = ("n_arms", "given_shape", "action_range")
_TERMS = (
    "arm_names",
    "feature_names",
    "scaling",
    "first_action",
    "space",
    "raw",
    "encoder",
    "action_space",
)


class AgentLock(RLock):  # type: ignore[misc]
    """A copy or a pickle of an agent gets a lock of its own."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return AgentLock, ()


def _players(ability: str) -> str:
    names = []
    for name in sorted(agent_entries()):
        with contextlib.suppress(Exception):  # It needs settings, or an extra, or is not ours.
            names += [name] * getattr(make_agent(name), ability)
    return ", ".join(names)


class BaseAgent(ABC):
    """What every built-in agent does once it knows its problem, however it learns.

    A context is an observation of its env, or a record of its table: a dict, a Series or a one-row
    frame. Subclasses are dataclasses of their settings. They write the underscored methods, which
    get contexts as kernels read them, and count arms from 0. Threads may share an agent: each
    public method holds its lock.

    Attributes:
        reads_sparse: whether it takes sparse contexts as they are.
        projected_size: if not, how many dense features they become. 0 suits one that reads none.
        plays_candidates: whether it takes rounds that offer arms of their own.
        reads_codes: whether its kernels then get the rows that `Candidates` lays out, with codes
            for ids and categories. If not, they get `Candidates.as_features` of those.
        widens: whether it can make room for more candidates than its `Spec` says.
        plays_slates: whether it takes rounds of several arms. A compiled agent may say so if it
            heeds masks, and needs no probability to learn without bias.
        plays_any_bins: whether it takes a `ContinuousSpace` other than a range of numbers.
        bins: into how many it cuts a range of actions. None is as many as the problem says.
    """

    name: ClassVar[str]
    reads_sparse: ClassVar[bool] = False
    projected_size: ClassVar[int] = DIRECTIONS
    plays_candidates: ClassVar[bool] = False
    reads_codes: ClassVar[bool] = True
    widens: ClassVar[bool] = False
    plays_slates: ClassVar[bool] = False
    plays_any_bins: ClassVar[bool] = False
    bins: ClassVar[int | None] = None

    # Its way to play each kind of action that is not one arm.
    _reductions: ClassVar[dict[type, Any]] = {ContinuousSpace: Smoothing}
    _spec: Spec | None = None
    _reduction: Reduction | None = None
    _lock = AgentLock()  # Until it has a problem.
    _how_to_begin: ClassVar[str]
    horizon: int | None = None
    run_seed: int = 0
    stream_seed: int | None = None

    def act(
        self, context: Any, mask: Any = None, *, deterministic: bool = False, arms: Any = None
    ) -> Decision:
        """Choose among the arms that `mask` allows, or among `arms`.

        Those are names. For an agent of candidates they may be new, or dicts of an `id` and
        features, and the action is a place in that list.

        With `deterministic`, it is the arm that looks best, with no exploring and no change of
        state: the least expected loss where there is a model, and else the likeliest arm.
        """
        with self._lock:
            if arms is not None:
                context, mask = self._offer(context, mask, arms)
            given, seen = self._contexts.read(context)
            if mask is not None:
                mask = self._actions.mask(mask)
            mask = self._actions.within(seen, mask)
            if self._reduction is not None:
                decision = self._reduction.act(self, seen, mask, deterministic)
            elif deterministic:
                best = self._best_arms(seen[None], self._actions.masks(mask, 1))
                decision = Decision(best.item(), 1.0, mask=mask)
            else:
                decision = self._act(seen, mask)
            decision.context = given
            self._actions.label(decision)
            if arms is not None:
                self._actions.name_offered(decision, arms)
            return decision

    def probabilities(self, context: Any, mask: Any = None, *, arms: Any = None) -> np.ndarray:
        """The distribution from which `act` would draw now. It changes no state.

        Where the action is a number, it is over the equal bins of `spec.actions.edges`.
        """
        with self._lock:
            if arms is None:
                return self._floored(*self._checked_round(context, mask))
            p = self._floored(*self._checked_round(*self._offer(context, mask, arms)))
            return self._actions.among(p, arms)

    def slot_probabilities(self, context: Any, mask: Any = None, *, arms: Any = None) -> np.ndarray:
        """`(k, K)`: the chance of each arm in each slot of a slate, whatever lies above it.

        It is exact, and asks the agent once for each set of arms that can lie above a slot.
        """
        with self._lock:
            if not isinstance(reduction := self._reduction, SlotBySlot):
                return self.probabilities(context, mask, arms=arms)[None]
            if arms is not None:
                context, mask = self._offer(context, mask, arms)
            p = reduction.marginals(self, *self._checked_round(context, mask))
            return self._actions.among(p, arms)

    def probabilities_many(self, contexts: Any, masks: Any = None) -> np.ndarray:
        """`(n, K)`: `probabilities` of each of several contexts, or of each row of a frame."""
        seen = self._contexts.read_many(contexts)[1]
        masks = self._actions.within(seen, self._actions.masks(masks, len(seen)))
        with self._lock:
            return self._floored_many(seen, masks) if len(seen) else np.zeros(masks.shape)

    def best_actions(
        self, contexts: Any, masks: Any = None, *, ties: np.random.Generator | None = None
    ) -> np.ndarray:
        """`(n,)`: the action of `act(..., deterministic=True)` in each of several contexts.

        Among tied arms it is the first, or one drawn by `ties`.
        """
        seen = self._contexts.read_many(contexts)[1]
        masks = self._actions.within(seen, self._actions.masks(masks, len(seen)))
        with self._lock:
            if self._reduction is not None:
                return self._reduction.best_actions(self, seen, masks, ties)
            arms = self._best_arms(seen, masks, ties) if len(seen) else np.zeros(0, np.int64)
        return self._actions.actions(arms)

    def expected_losses(self, context: Any, *, arms: Any = None) -> np.ndarray:
        """Its model's estimate of each arm's loss, in the problem's own units."""
        with self._lock:
            if arms is not None:
                context = self._offer(context, None, arms)[0]
            losses = self._expected_losses(self._contexts.read(context)[1][None])[0]
        return self._actions.among(losses, arms)

    def expected_losses_many(self, contexts: Any) -> np.ndarray:
        """`(n, K)`: `expected_losses` of each of several contexts, or of each row of a frame."""
        seen = self._contexts.read_many(contexts)[1]
        with self._lock:
            return self._expected_losses(seen) if len(seen) else np.zeros((0, self.spec.n_arms))

    def _expected_losses(self, contexts: np.ndarray) -> np.ndarray:
        if (scaled := self.scaled_losses(contexts)) is None:
            raise InputError(
                f"{self.name} has no model of the losses. Read its probabilities, or use an agent "
                "that has one, such as squarecb, linucb or auto."
            )
        return self._scale.unscaled(scaled)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray | None:
        """For a subclass with a model: `(n, K)` expected losses, on the scale of [0, 1]."""
        return None

    def reseed(self, seed: int | None = None) -> None:
        """Draw arms from the stream of `seed` from now on; None is a fresh one."""
        with self._lock:
            self.stream_seed = checked_seed(seed)
            self._start_stream(self.stream_seed)

    def adopt(self, spec: Spec) -> None:
        """Keep what it has learned, but read contexts and name arms as `spec` does."""
        own, spec = self.spec, self._in_own_terms(spec)
        if any(getattr(spec, name) != getattr(own, name) for name in _SHAPE):
            raise InputError(f"{self.name} has learned on {self.spec}, and cannot adopt {spec}.")
        with self._lock:
            self._set_spec(replace(self.spec, **{name: getattr(spec, name) for name in _TERMS}))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the trained agent to one file, for `cb_agents.load`."""
        with self._lock:
            save_agent(self, path)

    def keep(self, keeper: Keeper) -> None:
        """For a subclass: name all that it has learned, for saving and for loading."""
        self._scale.keep_in(keeper)
        if not keeper.reseeded:
            draws = self._rng.bit_generator
            draws.state = keeper.anything("draws", draws.state)

    def __getstate__(self) -> dict[str, Any]:
        if self._spec is None or self._spec.clusters is None:
            return vars(self)
        clusters = self._spec.clusters.without_rows()
        return vars(self) | {"_spec": replace(self._spec, clusters=clusters)}

    def restore(self, parts: dict[str, Any], seed: int | None) -> None:
        """Become the agent that a file's `parts` describe, with the draws of `seed` if any."""
        begin = getattr(self, "reset", self._set_problem)
        begin(parts["spec"], parts["rounds"], parts["seed"] if seed is None else seed)
        if seed is None:
            self.reseed(parts["stream"])
        if parts["learned"] is not None:
            Keeper(parts["learned"], reseeded=seed is not None).whole(self)

    def counters(self) -> dict[str, Any]:
        """Counts to report with a run's results, such as oracle calls; or words."""
        return {}

    @property
    def ready(self) -> bool:
        """Whether it has been given a problem, and so can act."""
        return self._spec is not None

    @property
    def spec(self) -> Spec:
        """The description of its problem."""
        if self._spec is None:
            raise InputError(self._how_to_begin.format(type(self).__name__))
        return self._spec

    @functools.cached_property
    def _contexts(self) -> ContextType:
        return self.spec.contexts

    @functools.cached_property
    def _actions(self) -> Any:
        return self.spec.actions

    def check_actions(self, spec: Spec) -> None:
        """Refuse a problem whose kind of action it cannot take."""
        for ability, what in spec.actions.needs().items():
            if not getattr(self, ability):
                raise InputError(
                    f"Each round of this problem {what}, which {self.name} cannot play as it is "
                    f"set. These can: {_players(ability)}."
                )

    @property
    def plays_slates_of_one(self) -> bool:
        """Whether it takes slates of a single slot."""
        return self.plays_slates

    def _set_spec(self, spec: Spec | None) -> None:
        vars(self).setdefault("_lock", AgentLock())
        self._spec = spec
        for derived in ("_contexts", "_actions"):
            vars(self).pop(derived, None)

    def _set_problem(self, spec: Spec, rounds: int | None, seed: int | None) -> None:
        self.check_actions(spec)
        spec = self._in_own_terms(spec)
        self.horizon = None if rounds is None else whole_number("rounds", rounds)
        self.run_seed = checked_seed(seed)
        self.reseed(self.run_seed)
        self._set_spec(spec.contexts.for_agent(spec, self))
        self._scale = LossScale(spec)
        self._floor = self._uniform_share()
        kinds = (each for each in type(self._actions).__mro__ if each in self._reductions)
        self._reduction = next((self._reductions[each](self._actions) for each in kinds), None)

    def _in_own_terms(self, spec: Spec) -> Spec:
        changes = spec.actions.for_agent(self.bins)
        return replace(spec, **changes) if changes else spec

    def _offer(self, context: Any, mask: Any, arms: Any) -> tuple[Any, Any]:
        """The context and the mask of a round among `arms`."""
        if mask is not None:
            raise InputError("Give a mask or arms=, not both.")
        context, mask = self._actions.offer(context, arms)
        if mask is None:  # The context holds them.
            self.make_room(len(context))
        return context, mask

    def make_room(self, count: int) -> None:
        """Among candidates, take rounds of up to `count` from now on. `arms=` does this itself."""
        with self._lock:
            if count > self.spec.n_arms:
                self._widen(self._with_room(count))

    def _with_room(self, count: int) -> Spec:
        spec = self._contexts.with_room(self.spec, count)
        if not self.widens:
            raise InputError(f"{self.name} takes {self.spec.n_arms} candidates, not {count}.")
        return spec

    def _widen(self, spec: Spec) -> None:
        """Make room for more candidates a round, and keep what it has learned."""
        self._set_spec(spec)

    def _shared_setting(self, name: str, default: Any) -> Any:
        """A keyword-only setting. A subclass may use the same name for something of its own."""
        field = getattr(self, "__dataclass_fields__", {}).get(name)
        return getattr(self, name) if field and field.kw_only else default

    def _uniform_share(self) -> float:
        return number("floor", self._shared_setting("floor", 0.0), 0, 1)

    def _floored(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """`_probabilities`, with the floor."""
        p = self._probabilities(context, mask)
        return self._lifted(p, np.ones(len(p)) if mask is None else mask) if self._floor else p

    def _floored_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        p = self._probabilities_many(contexts, masks)
        return self._lifted(p, masks) if self._floor else p

    def _lifted(self, p: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return (1 - self._floor) * p + self._floor * masks / masks.sum(axis=-1, keepdims=True)

    def _checked_round(self, context: Any, mask: Any) -> tuple[np.ndarray, np.ndarray | None]:
        seen = self._contexts.read(context)[1]
        mask = None if mask is None else self._actions.mask(mask)
        return seen, self._actions.within(seen, mask)

    def _start_stream(self, seed: int) -> None:
        self._rng = generator(seed, Purpose.ACTIONS)

    def _act(self, context: np.ndarray, mask: np.ndarray | None) -> Decision:
        p = self._floored(context, mask)
        totals = p.cumsum()
        arm = int(totals.searchsorted(self._rng.random() * totals[-1], side="right"))
        return Decision(arm, float(p[arm]), mask=mask)

    def _best_arms(
        self, contexts: np.ndarray, masks: np.ndarray, ties: np.random.Generator | None = None
    ) -> np.ndarray:
        if (losses := self.scaled_losses(contexts)) is None:
            losses = -self._probabilities_many(contexts, masks)
        else:
            losses = losses + self._charges(contexts, masks)
        losses = np.where(masks, losses, np.inf)
        best = losses == losses.min(axis=1, keepdims=True)
        return (best if ties is None else best * (1 + ties.random(best.shape))).argmax(axis=1)

    def _charges(self, contexts: np.ndarray, masks: np.ndarray) -> Any:
        """What a budget adds to `scaled_losses`."""
        return 0.0

    def _probabilities_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return np.reshape([*map(self._probabilities, contexts, masks)], masks.shape)

    @abstractmethod
    def _probabilities(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray: ...
