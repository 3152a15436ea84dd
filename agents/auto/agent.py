"""One agent with no settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cb_gym.compiled import NEVER, CompiledAgent, Keeper, Outliers, Purpose, in_turn, key, play

from ..models.crossed import Crossed
from ..models.history import filled
from ..models.memory import start_memory
from ..models.spend import start_spend_model
from . import on_a_range
from .among_candidates import AmongCandidatesState, start_among_candidates
from .audit import is_refuted
from .mixed import MixedState, start_mixed
from .multiclass import (
    MulticlassState,
    is_contested,
    is_outdone,
    note_size,
    rounds_since_change,
    start_multiclass,
)
from .on_a_range import OnARangeState
from .opening import MOST_ROUNDS_AN_ARM, OpeningState, start_opening
from .regression import RegressionState, start_regression

_MOST_CLASSES = 256
_STAGES = OpeningState, MulticlassState, RegressionState, OnARangeState
_MOST_RETOLD_AT_ONCE = 64
_POOLED_REACH = 3  # Pooling draws an arm's lone jackpot in toward the other arms' hits.
_AS_THEY_ARE = (0.0, 1.0, -np.inf, np.inf, 0.0)  # The loop's terms, for losses it has scaled.


@dataclass(eq=False)
class Auto(CompiledAgent):
    """Combines several models by how well they predict its own plays. It has no settings.

    In general it is optimistic over `cb_agents.models.Blend`: linear, tree and kernel regressions
    that pool what the arms have in common and follow drift. But where exactly one arm is right in
    each round, as on a labelled table, one loss says something of every arm, and classifiers learn
    much sooner. So if its first losses take two values it starts with a committee of those, and
    tests that premise as it plays. Once the premise fails, the regressions learn the remembered
    rounds and take over for good. Words and ids that stand beside the numbers are read by a stack
    of sparse linear models, which advises those stages. Among candidates it is optimistic over
    `Crossed`, and `Blend` learns what that leaves. Where the action is a number it starts with two
    models that span the range, and `Blend` takes over if it forecasts the losses better.

    The method is this project's own, and has no regret guarantee; docs/auto.md gives what was
    measured. It remembers at most 30,000 rounds, so memory and mean time a round are bounded.

    >>> import cb_gym
    >>> results = cb_gym.run("cb_gym/Digits-v0", [Auto(), "linucb"], seeds=1, progress=False)
    >>> auto, linear = results.summary().loss
    >>> bool(auto < linear)
    True
    """

    name = "auto"
    reads_sparse = True
    plays_candidates = True
    plays_slates = True
    bins = 32

    @property
    def scale_free(self) -> bool:  # type: ignore[override]
        return self._is_dense

    @property
    def _is_dense(self) -> bool:
        """Whether its stages read numbers alone. They never see the words that stand beside any."""
        return not (self.spec.has_codes or self.spec.dense().sparse)

    @property
    def _stage(self) -> Any:
        return getattr(self.kernel_state, "stage", self.kernel_state)

    @_stage.setter
    def _stage(self, stage: Any) -> None:
        is_mixed = isinstance(state := self.kernel_state, MixedState)
        self.kernel_state = state._replace(stage=stage) if is_mixed else stage

    def _settle_range(self) -> None:
        super()._settle_range()
        if self.scale_free and not self.trust_range:
            self._scale.outliers = Outliers()

    def outlier_reach(self) -> float:
        """A third value would end its classifying, so there an outlier is a plain hit or miss.

        But while one arm has long had all the hits, another may be one that pays in jackpots.
        """
        reach = super().outlier_reach() * (_POOLED_REACH if self._is_dense else 1)
        if not isinstance(state := self._stage, MulticlassState):
            return 0.0 if isinstance(state, OpeningState) else reach
        _, arms, misses, _ = filled(state.committee.memory.history)
        long = len(arms) > MOST_ROUNDS_AN_ARM * self.spec.n_arms
        return reach if long and len(np.unique(arms[misses == 0])) < 2 else 0.0

    def forget(self) -> None:
        """Only on sparse contexts and among candidates are its losses scaled."""
        self.kernel_state = self._fresh(RegressionState, self.rounds_learned)
        self._refit_at = self.next_refit()

    def counters(self) -> dict[str, int]:
        classifying = isinstance(self._stage, MulticlassState)
        return {"rounds_as_classifier": self.rounds_learned if classifying else self._switched_at}

    @property
    def _may_classify(self) -> bool:
        spec = self.spec
        is_excluded = spec.has_arm_features or spec.action_range or spec.n_arms > _MOST_CLASSES
        return not is_excluded and self._is_dense

    def start_state(self) -> Any:
        self._switched_at = 0
        if on_a_range.suits_a_range(numbers := self.spec.dense()):
            stage = self._fresh(OnARangeState, 0)
        else:
            opens = self._may_classify and self.spec.budget is None
            stage = self._fresh(OpeningState if opens else RegressionState, 0)
        return stage if numbers is self.spec else start_mixed(self.spec, stage)

    def spend_model(self) -> Any:
        return start_spend_model(self.spec)

    def charged_state(self, charges: np.ndarray) -> Any:
        return self.kernel_state.charged(charges)

    def _start_pacer(self) -> None:
        """A budget weighs losses against spend, so it takes the regressions."""
        state = None if self.spec.budget is None else self._stage
        if isinstance(state, OpeningState):
            self._start_over(RegressionState, *filled(state.history)[:3])
        elif isinstance(state, MulticlassState):
            contexts, arms, misses, _ = filled(state.committee.memory.history)
            self._switched_at = self.rounds_learned
            self._start_over(RegressionState, contexts, arms, state.levels @ [1 - misses, misses])
        self._refit_at = self.next_refit()
        super()._start_pacer()

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray:
        if not isinstance(state := self._stage, MulticlassState):
            return self.kernel_state.expected_losses(contexts)
        losses, (hit, miss) = np.empty((len(contexts), self.spec.n_arms)), state.levels
        for row, context in enumerate(contexts):
            self._probabilities(context, None)  # Choosing consults the committee.
            losses[row] = miss + (hit - miss) * state.committee.chances
        return losses

    def loss_model(self) -> Any:
        if type(state := self.kernel_state) is AmongCandidatesState:
            return Crossed.without_forced_exploration(state.model)
        return state.model if type(state) is RegressionState else None

    def note_size(self) -> int:
        return note_size(self.spec.n_arms) if self._may_classify else 0

    def next_refit(self) -> int:
        return self._stage.next_refit(self.rounds_learned)

    def refit(self) -> None:
        """Move on to another stage if the rounds call for it, and else let this one refit."""
        if isinstance(state := self._stage, OpeningState):
            contexts, arms, losses, _ = filled(state.history)
            levels = np.unique(losses)
            if len(levels) == 2 and len(losses) >= self.spec.n_arms:
                self._start_over(MulticlassState, contexts, arms, losses, levels)
            elif len(levels) > 2 or len(losses) == len(state.history.arms):
                self._start_over(RegressionState, contexts, arms, losses)
        elif isinstance(state, MulticlassState) and (
            (changed := rounds_since_change(state)) or is_refuted(state.audit)
        ):
            remembered = filled(state.committee.memory.history)
            contexts, arms, misses, _ = (each[-changed:] for each in remembered)  # With 0, all.
            losses = state.levels @ [1 - misses, misses]
            stage = RegressionState if is_refuted(state.audit) else MulticlassState
            self._switched_at = self.rounds_learned
            self._start_over(stage, contexts, arms, losses, state.levels)
        elif isinstance(state, MulticlassState) and is_contested(state, self.rounds_learned):
            contexts, arms, misses, _ = filled(state.committee.memory.history)
            losses, errors = state.levels @ [1 - misses, misses], np.zeros(len(arms))
            self._start_over(RegressionState, contexts, arms, losses, errors=errors)
            if is_outdone(state, errors):
                self._switched_at = self.rounds_learned
            else:
                self._stage = state
                state.refit(self.rounds_learned)
        elif isinstance(state, OnARangeState):
            self._refit_on_a_range(state)
        else:
            self._stage = state.refit(self.rounds_learned) or state

    def _refit_on_a_range(self, state: OnARangeState) -> None:
        state.refit(self.rounds_learned)
        if held := on_a_range.audited_rounds(state, self.rounds_learned):
            contexts, arms, losses, _ = filled(state.memory.history)
            self._start_over(RegressionState, contexts[:-held], arms[:-held], losses[:-held])
            rival, self._stage = self._stage.expected_losses(contexts[-held:]), state
            words_matter = getattr(self.kernel_state, "words_matter", False)
            if words_matter or on_a_range.is_outdone(state, rival):
                self._start_over(RegressionState, contexts, arms, losses)

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(self._name_the_stage)
        if self.spec.has_codes:
            return super().keep(keeper)
        self._switched_at = keeper.number("switched_at", self._switched_at)
        own = _STAGES.index(type(self._stage))
        most = 3 if on_a_range.suits_a_range(self.spec.dense()) else 2
        stage = keeper.number("stage", own, least=0 if self._may_classify else 2, most=most)
        start = keeper.number("start", self._stage.start, most=NEVER // 2)
        if keeper.loading:
            self._stage = self._fresh(_STAGES[stage], start)
        super().keep(keeper)
        keeper.check(start <= self.rounds_learned, f"start is {start}")

    def _name_the_stage(self, values: dict[str, Any]) -> None:
        """Version 1 had other regressions. Today's learn the rounds that those remembered."""
        if self._may_classify and not (self.spec.masked or values["switched_at"]):
            added = {"levels": np.array([0.0, 1.0]), "slump": np.zeros(2)}
            values.update(stage=1, start=0, state=values["state"] | added)
            return
        trees = Keeper(values["state"]["stack"]["trees"])
        contexts, arms, losses, _ = filled(trees.part("memory", start_memory(self.spec)).history)
        self.rounds_learned = Keeper(values).number("updates", 0, len(arms), NEVER // 2)
        self._start_over(RegressionState, contexts, arms, losses)
        (keeper := Keeper()).part("state", self.kernel_state)
        values.update(stage=2, start=self.kernel_state.start, state=keeper.values["state"])

    def _fresh(self, stage: type, start: int, levels: ArrayLike = (0, 1)) -> Any:
        """A state whose first round is `start`."""
        spec, own_key = self.spec.dense(), key(self.run_seed, Purpose.AGENT)
        if spec.has_codes:
            return start_among_candidates(spec, own_key, start)
        if stage is OnARangeState:
            return on_a_range.start_on_a_range(spec, own_key)
        if stage is MulticlassState:
            return start_multiclass(spec, own_key, start, levels, self._floor)
        if stage is OpeningState:
            return start_opening(spec)
        return start_regression(spec, own_key, start)

    def _start_over(
        self,
        stage: type,
        contexts: np.ndarray,
        arms: np.ndarray,
        losses: np.ndarray,
        levels: ArrayLike = (0, 1),
        errors: np.ndarray | None = None,
    ) -> None:
        """Teach a fresh state the latest rounds, by the loop that is compiled anyway.

        `errors` gets those of its predictions, each made before it learned the round.
        """
        probes = isinstance(self._stage, OpeningState) and not self.spec.masked  # None is kept.
        learned = start = self.rounds_learned - len(arms)
        self._stage = state = self._fresh(stage, start, levels)
        if self.spec.has_arm_features:  # Only the played arm's are known, or read.
            contexts = np.broadcast_to(contexts[:, None], (len(arms), *self.spec.context_shape))
        while learned < self.rounds_learned:
            due = state.next_refit(learned)
            count = min(due, self.rounds_learned, learned + _MOST_RETOLD_AT_ONCE) - learned
            some = slice(learned - start, learned - start + count)
            table = np.repeat(losses[some, None], self.spec.n_arms, axis=1)
            masks, notes = np.ones(table.shape, np.bool_), np.zeros((count, self.note_size()))
            notes[:, -1:] = probes / self.spec.n_arms
            chances = np.full(count, 1 / self.spec.n_arms)
            rows = contexts[some].copy(), masks, notes, table, arms[some], chances
            if errors is not None:
                errors[some] = (state.expected_losses(rows[0]) - table)[range(count), arms[some]]
            clock = (count, count, learned, learned)
            play(state, rows, in_turn(count), self._p, clock, self._key, _AS_THEY_ARE)
            learned += count
            if learned == due:
                self._stage = state = state.refit(learned) or state
