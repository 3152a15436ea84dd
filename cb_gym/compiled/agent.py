"""An agent that is a state of arrays and two kernels, `choose` and `learn`."""

import contextlib
import math
import sys
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.actions.continuous import ContinuousSpace
from ..core.actions.slates import Slates
from ..core.agent import Decision
from ..core.contexts.sparse import SparseRows
from ..core.errors import InputError, RunError
from ..core.round_checks import checked_spend
from ..core.seeds import Purpose, key
from ..core.spec import Spec
from .checked_agent import CheckedAgent
from .early_rounds import EarlyRounds
from .feature_table import with_room
from .keeper import Keeper
from .loop import AS_GIVEN, NO_ARRIVALS, Shortcut, in_turn, play
from .outliers import reach_after
from .pacer import Paced, note_room, noted
from .slates import RepeatedDraws
from .smoothing import KeyedSmoothing

NEVER = sys.maxsize
"""What `next_refit` returns when no refit is due."""

_MOST_ROWS = 4096
_MOST_ENCODED_BYTES = 2**22
_MOST_WIDENING = 4
_NO_NOTE = np.zeros((1, 0))
_AT_ONCE = in_turn(1)


class Rows(NamedTuple):
    """What the loop reads and writes, one row a round."""

    inputs: np.ndarray
    masks: np.ndarray
    notes: np.ndarray
    losses: np.ndarray
    actions: np.ndarray
    probabilities: np.ndarray
    contexts: np.ndarray  # Not for the loop: the inputs before they were encoded.


class CompiledAgent(CheckedAgent):
    """Write `start_state`, and register `choose` and `learn` for its class of state.

    It remembers its first rounds. When one of their losses widens its `LossScale`, it learns them
    again from a fresh state, so that nothing it knows is in other units. Then the scale settles.
    It learns `Outliers` truncated.
    """

    kernel_state: Any
    rounds_played: int
    rounds_learned: int

    plays_slates_of_one = widens = True

    _reductions = {ContinuousSpace: KeyedSmoothing, Slates: RepeatedDraws}  # noqa: RUF012
    _early: EarlyRounds | None  # None once the scale has settled.
    _paced: tuple[Any, ...] = (None, None, None)  # A state, a pacer, and the two joined.

    @abstractmethod
    def start_state(self) -> Any:
        """A fresh state: a NamedTuple of numbers, arrays and other such NamedTuples."""

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        """The rows that the kernels get in place of `contexts`, each from its own context alone.

        It may depend on the last `refit`, but not on anything learned since.
        """
        return contexts

    def note_size(self) -> int:
        """How many numbers `choose` leaves for `learn`."""
        return 0

    def next_refit(self) -> int:
        """The count of `rounds_learned`, above the present one, at which `refit` should run."""
        return NEVER

    def refit(self) -> None:
        """A periodic refit, in Python. It may replace `kernel_state`."""

    def forget(self) -> None:
        """Its settled scale has widened many times over, so what it knows is in other units."""

    def charged_state(self, charges: np.ndarray) -> Any:
        """Under a budget: the state, with `charges` added to its predicted losses as it chooses.

        None suits an agent with no model, which then learns losses that include the price.
        """

    def loss_model(self) -> Any:
        """A state whose `predict` gives `scaled_losses` from a kernel's input, if it has one."""

    def outlier_reach(self) -> float:
        """How far an outlier may lie below the other losses, in widths of their range."""
        return reach_after(self.rounds_learned)

    def keep(self, keeper: Keeper) -> None:
        """Name its state for saving. Extend this for what it has learned outside the state."""
        self.kernel_state = keeper.part("state", self.kernel_state)
        self.rounds_played = keeper.number("acts", self.rounds_played, most=NEVER // 2)
        self.rounds_learned = keeper.number("updates", self.rounds_learned, most=NEVER // 2)
        self._refit_at = self.next_refit()
        keeper.check(self._refit_at > self.rounds_learned, "a refit is overdue")
        self._scale.keep_in(keeper)
        self._keep_pacer(keeper)
        if self._reduction is not None:
            keeper.part("reduction", self._reduction)
        if keeper.loading:
            self._set_terms()
            if self.rounds_learned and "early_arms" not in keeper.values:
                self._early = None
        self._settle()
        if self._early and self.rounds_learned:
            self._early.keep_in(keeper)

    @property
    def refit_at(self) -> int:
        """What `next_refit` said last."""
        return self._refit_at

    def note(self, context: Any) -> np.ndarray:
        """What `choose` would leave for `learn` in this context. It changes no state."""
        seen = self._contexts.read(context)[1]
        with self._lock:
            return self._choose(self.kernel_inputs(seen[None]), None)[2][0, : self.note_size()]

    def note_of(self, decision: Decision) -> np.ndarray | None:
        """What `choose` left in its own decision. Any copy of it takes that back as the `memo`."""
        is_own = self._note_width and type(decision.memo) is tuple
        return decision.memo[1][2][0] if is_own else None

    def refit_now(self) -> None:
        with self._lock:
            self.refit()
            self._refit_at = self.next_refit()

    def take_back(self) -> None:
        with self._lock:
            if self._reduction is None:
                self.rounds_played -= 1
            else:
                self._reduction.take_back(self)

    def _start_stream(self, seed: int) -> None:
        self._key = key(seed, Purpose.ACTIONS)

    def _begin(self) -> None:
        n_arms = self.spec.n_arms
        self.rounds_played = self.rounds_learned = 0
        self.kernel_state = self.start_state()
        self._refit_at = self.next_refit()
        self._note_width = self.note_size()
        self._p = np.zeros(n_arms)
        self._all_allowed = np.ones((1, n_arms), np.bool_)
        self._one_outcome = (np.zeros((1, n_arms)), np.zeros(1, np.int64), np.zeros(1))
        self._shortcut = Shortcut()
        self._mark = uuid.uuid4().bytes
        self._set_terms()
        self._early = EarlyRounds(self.spec)
        self._settle()

    def _start_pacer(self) -> None:
        super()._start_pacer()
        self._note_width = self.note_size() + note_room(len(self._p)) * (self._pacer is not None)
        self._mark = uuid.uuid4().bytes  # The notes of open decisions no longer fit.

    @contextlib.contextmanager
    def _unpaced(self) -> Iterator[None]:
        width, self._note_width = self._note_width, self.note_size()
        with super()._unpaced():
            yield
        self._note_width = width

    def _looped(self) -> Any:
        """The state as the loop plays it."""
        state, pacer = self.kernel_state, self._pacer
        if pacer is None:
            return state
        if self._paced[0] is not state or self._paced[1] is not pacer:
            charged = self.charged_state(pacer.charges)
            self._paced = state, pacer, Paced(pacer, charged or state, state, charged is not None)
        return self._paced[2]

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name != "_paced"}

    def _guarded(self, mask: np.ndarray | None) -> Any:
        return mask

    def _charges(self, contexts: np.ndarray, masks: np.ndarray) -> Any:
        if self._pacer is None:
            return 0.0
        charges = np.zeros(masks.shape)
        self._probabilities_many(contexts, masks, charges)
        return charges

    def _settle_range(self) -> None:
        super()._settle_range()
        unasked = self.needs_bound and not self._shared_setting("trust_range", False)
        if unasked and self.spec.range_declared:
            self._scale.trust_unless_loose()

    def _settle(self) -> None:
        if not self._is_early(self.rounds_learned):
            self._early = None

    def _is_early(self, rounds: int) -> bool:
        early, scale = self._early, self._scale
        if early is None or (scale.fixed and not scale.outliers):
            return False
        return rounds < early.enough or (rounds < early.limit and scale.in_doubt)

    def _widen(self, spec: Spec) -> None:
        (keeper := Keeper()).part("state", self.kernel_state)
        self._keep_pacer(keeper)
        early = self._early and self._early.widened(spec)
        counts = self.rounds_played, self.rounds_learned
        self._set_spec(spec)
        self._begin()
        self._start_pacer()
        self._keep_pacer(Keeper(keeper.values))
        self.kernel_state = Keeper(keeper.values).part("state", self.kernel_state)
        (self.rounds_played, self.rounds_learned), self._early = counts, early
        self._refit_at = self.next_refit()
        self._settle()

    def _set_terms(self) -> None:
        scale = self._scale
        self._terms = (scale.origin, scale.width, *scale.usual, self._floor)

    def _play(self, rows: Rows, played: int, arrivals: np.ndarray) -> tuple[int, int]:
        """Run the loop; return how many rows are played, and how many arrivals learned from.

        It stops where the state may have changed its encoding, unless no row is left to play.
        """
        done, first_round = 0, self.rounds_played - played
        while True:
            most, rest = self._rounds_to_a_stop(), arrivals[done:]
            clock = (played, most, first_round, self.rounds_learned)
            self._grow_tables(rows.inputs, rest[:, 0])
            played, learned = play(
                self._looped(), rows[:6], rest, self._p, clock, self._key, self._terms
            )
            if played < 0:
                raise self._no_distribution(first_round - 1 - played, self._p)
            done += self._account(rows, learned, rest[:, 0])
            if played < len(rows.inputs) or 0 <= learned < most:
                self.rounds_played = first_round + played
                return played, done

    def _rounds_to_a_stop(self) -> int:
        doubling = 1 << self.rounds_learned.bit_length() if self._holds_outliers else NEVER
        return min(self._refit_at, doubling) - self.rounds_learned

    @property
    def _holds_outliers(self) -> bool:
        """Low ones, which it learns again each time the rounds double, as their reach has grown."""
        return bool(self._early and self._scale.outliers and self._scale.outliers.any_low)

    def _grow_tables(self, contexts: Any, order: np.ndarray) -> None:
        """Kernels cannot allocate, so tables of features grow before they learn from these."""
        if type(contexts) is SparseRows and len(order):
            self._make_room_for(contexts[order.min() : order.max() + 1])

    def _make_room_for(self, contexts: SparseRows) -> None:
        self.kernel_state = with_room(self.kernel_state, contexts)
        if self._pacer is not None:
            self._pacer = with_room(self._pacer, contexts)

    def _account(self, rows: tuple[np.ndarray, ...], learned: int, order: np.ndarray) -> int:
        """Finish what the loop says it `learned` of `Rows`, and return how many that makes."""
        if learned >= 0:
            self._take_note(rows, order[:learned])
            return learned
        self._take_note(rows, order[: (stray := -1 - learned)])
        self._learn_stray(tuple(each[order[stray] : order[stray] + 1] for each in rows))
        return stray + 1

    def _take_note(self, rows: tuple[np.ndarray, ...], order: np.ndarray) -> None:
        """Of these of `Rows`, from which the loop has just learned."""
        count = len(order)
        if count and self._early and self._is_early(self.rounds_learned + count):
            if len(rows[3]) > 1:
                rows = tuple(each[order] for each in rows)
            self._early.add(rows, rows[3][np.arange(count), rows[4]])
        elif count:
            self._early = None
        self._count_updates(count)
        doubled = count and self.rounds_learned.bit_count() == 1
        if doubled and self._early and self._holds_outliers and self.outlier_reach():
            self._start_again(self._early)

    def _learn_stray(self, row: tuple[np.ndarray, ...]) -> None:
        """Learn from one of `Rows`, whose loss is unusual for the scale."""
        loss = row[3].item(0, row[4].item())
        if not self._early:
            width = self._scale.width
            self._scale.tolerate(loss, self.rounds_learned)
            if self._scale.width > _MOST_WIDENING * width:
                self.forget()
        elif self._scale.admit(loss) and self.rounds_learned:
            self._early.add(row, np.array([loss]))
            if self._pacer is not None:  # It never hears of a round twice, so it must now.
                self._learn_truncated(row)
            return self._start_again(self._early)
        self._learn_truncated(row)
        return self._take_note(row, _AT_ONCE[:, 0])

    def _learn_truncated(self, row: tuple[np.ndarray, ...]) -> None:
        self._set_terms()
        terms = (*self._terms[:2], -math.inf, math.inf, 0.0)
        table = self._scale.truncated(row[3], self.outlier_reach())
        truncated, clock = (*row[:3], table, *row[4:6]), (1, 1, 0, self.rounds_learned)
        play(self._looped(), truncated, _AT_ONCE, self._p, clock, self._key, terms)

    def _start_again(self, early: EarlyRounds) -> None:
        *columns, losses = early.columns()
        losses = self._scale.truncated(losses, self.outlier_reach())
        self._early, self.rounds_learned = None, 0
        self.kernel_state = self.start_state()
        self._refit_at = self.next_refit()
        self._terms = (self._scale.origin, self._scale.width, -math.inf, math.inf, self._floor)
        with self._unpaced():
            self._teach(*columns, losses)
        self._set_terms()
        self._early = early
        self._settle()

    def _teach(self, contexts: np.ndarray, *columns: np.ndarray) -> None:
        """Learn from contexts as kernels read them, with the columns of `_update_many`."""
        start = 0
        while start < len(contexts):
            size = min(self._most_rows(contexts), self._rounds_to_a_stop())
            masks, arms, probabilities, losses, *spend = (x[start : start + size] for x in columns)
            table = np.repeat(losses[:, None], len(self._p), axis=1)
            rows = self._rows(
                contexts[start : start + size], masks, table, *(x[:, None] for x in spend)
            )
            rows = rows._replace(actions=arms, probabilities=probabilities)
            arrivals, before = in_turn(len(arms)), self.rounds_learned
            self._grow_tables(rows.inputs, arrivals[:, 0])
            # An agent that leaves itself notes must first choose in each row.
            clock = (0 if self._note_width else len(arms), size, before, before)
            arguments = rows[:6], arrivals, self._p, clock, AS_GIVEN, self._terms
            start += self._account(rows, play(self._looped(), *arguments)[1], arrivals[:, 0])

    def _count_updates(self, count: int) -> None:
        self.rounds_learned += count
        if self.rounds_learned == self._refit_at:
            self.refit_now()

    def _most_rows(self, contexts: np.ndarray) -> int:
        """How many to encode at once, so that they take little memory."""
        size = self.kernel_inputs(contexts[:1]).nbytes + 8 * (self._note_width + len(self._p))
        return min(_MOST_ROWS, max(1, _MOST_ENCODED_BYTES // size))

    def _rows(
        self, contexts: np.ndarray, masks: np.ndarray, losses: np.ndarray, spend: Any = None
    ) -> Rows:
        count = len(masks)
        notes, inputs = np.zeros((count, self._note_width)), self.kernel_inputs(contexts)
        if spend is not None and self._pacer is not None:
            noted(notes, len(self._p))[1][:] = spend
        outcomes = np.empty(count, np.int64), np.empty(count)
        return Rows(inputs, masks, notes, losses, *outcomes, contexts)

    def _probabilities_many(
        self, contexts: np.ndarray, masks: np.ndarray, charges: np.ndarray | None = None
    ) -> np.ndarray:
        p, size = np.zeros(masks.shape), self._most_rows(contexts)
        for start in range(0, len(contexts), size):
            some = slice(start, start + size)
            rows = self._rows(contexts[some], masks[some], p[some])[:6]
            clock = (0, 1, self.rounds_played, 0)
            played, _ = play(
                self._looped(), rows, NO_ARRIVALS, p[some].ravel(), clock, self._key, self._terms
            )
            if played < 0:
                raise self._no_distribution(self.rounds_played, p[some][-1 - played])
            if charges is not None:
                charges[some] = noted(rows[2], len(self._p))[0]
        return p

    def _update_many(self, contexts: np.ndarray, *columns: np.ndarray) -> None:
        if type(self).update is CompiledAgent.update:
            self._teach(self._contexts.standardised(contexts), *columns)
            self.rounds_played += len(contexts)
            return
        for row in range(len(contexts)):
            super()._update_many(*(each[row : row + 1] for each in (contexts, *columns)))
            self.rounds_played += 1

    def _no_distribution(self, round_number: int, p: np.ndarray) -> RunError:
        return RunError(
            f"In round {round_number}, {self.name} gave probabilities that are not a distribution "
            f"over the allowed arms: {p}."
        )

    # What follows runs in every round from Python, where each call is a tenth of the time.

    def _choose(self, inputs: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Fill `_p` for one encoded row, without counting the round, and return the loop's rows."""
        masks = self._all_allowed if mask is None else mask[None]
        note = np.zeros((1, self._note_width)) if self._note_width else _NO_NOTE
        losses, actions, probabilities = self._one_outcome
        rows = (inputs, masks, note, losses, actions, probabilities)
        clock = (0, 1, self.rounds_played, 0)
        state = self.kernel_state if self._pacer is None else self._looped()
        arguments = (state, rows, NO_ARRIVALS, self._p, clock, self._key, self._terms)
        if self._shortcut.play(arguments)[0] < 0:
            raise self._no_distribution(self.rounds_played, self._p)
        return rows

    def _recalled(self, inputs: np.ndarray, mask: Any, memo: Any) -> tuple[np.ndarray, ...]:
        """The loop's rows for a round that was played elsewhere. A lost note is made anew."""
        if not self._note_width:
            note = _NO_NOTE
        elif type(memo) is np.ndarray and memo.shape == (self._note_width,):
            note = memo.astype(float)[None]
        else:
            return self._choose(inputs, mask)
        return inputs, self._all_allowed if mask is None else mask[None], note, *self._one_outcome

    def _act(self, context: np.ndarray, mask: np.ndarray | None) -> Decision:
        rows = self._choose(self.kernel_inputs(context[None]), mask)
        self.rounds_played += 1
        return Decision(rows[4].item(), rows[5].item(), context, mask, (self._mark, rows, context))

    def _probabilities(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        self._choose(self.kernel_inputs(context[None]), mask)
        return self._p.copy()

    def _lifted(self, p: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return p  # The loop has done it.

    def _learn_checked(
        self,
        context: Any,
        mask: Any,
        arm: int,
        probability: float,
        loss: float,
        note: Any,
        spend: float | None = None,
    ) -> None:
        """`update`, for a caller that has checked the round, and holds it as kernels read it."""
        rows = self._recalled(self.kernel_inputs(context[None]), mask, note)
        decision = Decision(arm, probability, None, None, (self._mark, rows, context))
        self._update(decision, arm, loss, spend)

    def _update_paced(self, decision: Decision, arm: int, loss: float, spend: Any) -> None:
        self._update(decision, arm, loss, spend)

    def _update(self, decision: Decision, arm: int, loss: float, spend: Any = None) -> None:
        memo = decision.memo
        if type(memo) is tuple and memo and type(memo[0]) is bytes and memo[0] == self._mark:
            _, rows, context = memo
        else:  # A decision from a log or from another agent.
            context, mask = self._checked_round(decision.context, decision.mask)
            rows = self._recalled(self.kernel_inputs(context[None]), mask, memo)
        _, masks, _, losses, actions, probabilities = rows
        if masks is not self._all_allowed and not masks[0, arm]:
            raise InputError(f"The decision's arm {decision.action} is not allowed by its mask.")
        losses[0, arm], actions[0], probabilities[0] = loss, arm, decision.probability
        if type(context) is SparseRows:
            self._make_room_for(context)
        clock = (1, 1, 0, self.rounds_learned)
        state = self.kernel_state
        if self._pacer is not None:
            state, noted(rows[2], len(self._p))[1][0, arm] = self._looped(), checked_spend(spend)
        arguments = (state, rows, _AT_ONCE, self._p, clock, self._key, self._terms)
        learned = self._shortcut.play(arguments)[1]
        if learned < 0 or self._early:
            self._account((*rows, context[None]), learned, _AT_ONCE[:, 0])
        else:
            self._count_updates(1)
