"""An agent that learns round by round, with every decision and loss checked first."""

import contextlib
import inspect
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ..core.agent import Decision
from ..core.errors import InputError
from ..core.round_checks import checked_probability, checked_spend
from ..core.settings import flag
from ..core.spec import Spec
from .base_agent import AgentLock, BaseAgent
from .keeper import Keeper
from .pacer import Pacer


class CheckedAgent(BaseAgent):
    """A built-in agent that learns round by round.

    Every dataclass that derives from it gains two keyword-only settings.

    Attributes:
        floor: the share of play that is uniform over the allowed arms.
        trust_range: learn in units of the declared loss range, in place of the range seen.
        needs_bound: for a class whose theory needs a known range. It trusts a declared one, once
            the losses span a tenth of it.
        scale_free: for a class that finds its own units. It gets losses as they are.
        paces: False for a baseline that plays the same whatever the budget.
    """

    exact_probabilities: ClassVar[bool] = True
    plays_any_bins = True
    needs_bound: bool = False
    scale_free: ClassVar[bool] = False
    paces: ClassVar[bool] = True
    floor: float = 0.0
    trust_range: bool = False

    _how_to_begin = "Call reset(env) on this {} before using it."
    _pacer: Pacer | None = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        # As fields of this class they would make every subclass a dataclass, and come first.
        super().__init_subclass__(**keywords)
        own = inspect.get_annotations(cls)
        known = {*own, *vars(cls), *getattr(cls, "__dataclass_fields__", ())}
        shared = {"floor": float, "trust_range": bool}
        marker = {} if KW_ONLY in own.values() else {"_": KW_ONLY}
        cls.__annotations__ = own | marker | {k: v for k, v in shared.items() if k not in known}

    def reset(
        self,
        env: gym.Env | Spec,
        rounds: int | None = None,
        seed: int | None = None,
        loss_range: tuple[float, float] | None = None,
    ) -> None:
        """Forget everything, and prepare for `rounds` rounds (None: unknown) of `env`."""
        with vars(self).setdefault("_lock", AgentLock()):
            spec = Spec.of(env, loss_range)
            self._life = object()  # What a decision remembers of those that learned from it.
            try:
                self._set_problem(spec, rounds, seed)
                self._settle_range()
                self._pacer = None
                self._begin()
                self._start_pacer()
            except BaseException:
                self._set_spec(None)
                raise

    def set_budget(self, budget: float | None) -> None:
        """Keep to this mean spend a round from now on, or to none. What it has learned stays."""
        with self._lock:
            if budget == self.spec.budget:
                return
            self._set_spec(replace(self.spec, budget=budget))
            if self._pacer is None or self.spec.budget is None:
                self._start_pacer()
            else:
                self._pacer = self._pacer.with_budget(self.spec.budget)

    @contextlib.contextmanager
    def _unpaced(self) -> Iterator[None]:
        """For rounds that do not count toward its budget."""
        pacer, self._pacer = self._pacer, None
        yield
        self._pacer = pacer

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        self._keep_pacer(keeper)

    def update(self, decision: Decision, loss: Any, spend: float | None = None) -> None:
        """Learn the loss of an earlier decision; decisions may come back in any order.

        A decision counts once, so a queue may deliver it twice. A budget needs its `spend`.
        """
        spec = self._spec or self.spec
        if not isinstance(decision, Decision) or decision.context is None:
            raise InputError(f"update takes a Decision with its context, not {decision!r}.")
        if (reduction := self._reduction) is None:
            arm = self._actions.arm(decision.action)
            checked_probability(decision.probability)
            try:
                loss = float(loss)
            except (TypeError, ValueError):
                raise InputError(f"The loss must be a number, not {loss!r}.") from None
            spec.check_loss(loss)
            if self._pacer is not None:
                spend = checked_spend(spend)
        with self._lock:
            for learner, learned in decision._learners:
                if learner is self._life:
                    return _check_same(learned, loss)
            if self._pacer is not None:
                self._update_paced(decision, arm, loss, spend)
            elif reduction is None:
                self._update(decision, arm, loss)
            else:
                reduction.update(self, decision, loss)
                loss = np.array(loss, float)
            decision._learners += ((self._life, loss),)

    def update_many(
        self,
        contexts: Any,
        actions: Any,
        probabilities: Any,
        losses: Any,
        masks: Any = None,
        spend: Any = None,
    ) -> None:
        """Learn from rounds that were played elsewhere, in order, and count them as its own."""
        given, seen = self._contexts.read_many(contexts)
        allowed = self._actions.within(seen, self._actions.masks(masks, len(seen)))
        if self._reduction is not None:
            with self._lock:
                self._reduction.update_many(self, given, allowed, actions, probabilities, losses)
            return
        arms = self._actions.arms(actions)
        probabilities, losses = np.array(probabilities, float), np.array(losses, float)
        if not arms.shape == probabilities.shape == losses.shape == (len(seen),):
            raise InputError("Give one action, one probability and one loss for each context.")
        if not len(seen):
            return
        for extreme in (np.min, np.max):
            checked_probability(extreme(probabilities))
            self.spec.check_loss(extreme(losses))
        for row in np.flatnonzero(~allowed[np.arange(len(seen)), arms]):
            raise InputError(f"The arm of row {row} is not allowed by its mask.")
        columns = [allowed, arms, probabilities, losses]
        if self._pacer is not None:
            if np.shape(spend) != losses.shape:
                raise InputError("There is a budget, so give one spend for each context.")
            columns.append(np.array([*map(checked_spend, spend)]))
        with self._lock:
            self._update_many(given, *columns)

    def take_back(self) -> None:
        """Undo the latest `act`, so that a round which never took place moves no clock."""

    def refit_now(self) -> None:
        """Run its periodic refit now, if it has one."""

    def _settle_range(self) -> None:
        trusts = flag("trust_range", self._shared_setting("trust_range", False))
        if trusts or (self.needs_bound and self.spec.range_declared):
            if not (self.spec.range_declared and self.spec.has_bounded_losses):
                who = f"{self.name}(trust_range=True)" if trusts else self.name
                raise InputError(
                    f"{who} needs a bound on the losses: declare a finite loss_range=(low, high), "
                    "or use an agent that needs none, such as auto, linucb or squarecb."
                )
            self._scale.trust()
        elif self.scale_free:
            self._scale.fix(0.0, 1.0)

    def _update_many(self, contexts: np.ndarray, *columns: np.ndarray) -> None:
        """`contexts` are as the env gives them; then masks, arms, probabilities, losses, spends."""
        for context, mask, arm, probability, *outcome in zip(contexts, *columns, strict=True):
            self.update(Decision(self._actions.action(arm), probability, context, mask), *outcome)

    def _start_pacer(self) -> None:
        is_paced = self.spec.budget is not None and self.paces
        self._pacer = Pacer.start(self.spec, self.horizon, self.spend_model()) if is_paced else None

    def spend_model(self) -> Any:
        """For a compiled subclass: a fresh state with `predict_spend` and `fit_spend`, if any."""

    def _keep_pacer(self, keeper: Keeper) -> None:
        if self._pacer is not None:
            self._pacer = keeper.part("pacer", self._pacer)

    # A compiled agent is paced inside the loop, and overrides these.

    def _guarded(self, mask: np.ndarray | None) -> Any:
        return mask if self._pacer is None else self._pacer.guarded(mask)

    def _floored(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return super()._floored(context, self._guarded(mask))

    def _floored_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        guarded = masks if self._pacer is None else np.array([*map(self._guarded, masks)])
        return super()._floored_many(contexts, guarded)

    def _act(self, context: np.ndarray, mask: np.ndarray | None) -> Decision:
        decision = super()._act(context, mask)
        if self._pacer is not None:
            self._pacer.commit(decision.action)
        return decision

    def _update_paced(self, decision: Decision, arm: int, loss: float, spend: Any) -> None:
        assert self._pacer is not None
        self._update(decision, arm, self._pacer.priced(loss, spend))
        self._pacer.settle(arm, loss, spend)

    @abstractmethod
    def _begin(self) -> None:
        """Build a fresh state from `spec`, `horizon` and `run_seed`, or refuse the problem."""

    @abstractmethod
    def _update(self, decision: Decision, arm: int, loss: float) -> None:
        """`loss` is in the problem's own units."""


def _check_same(learned: Any, loss: Any) -> None:
    if not np.array_equal(np.ravel(learned), np.ravel(np.array(loss, float)), equal_nan=True):
        raise InputError(
            f"This Decision was learned with the loss {learned}, and cannot also have {loss}. "
            "For another round, call act again or make a new Decision."
        )
