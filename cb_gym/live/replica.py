"""Keeps one process's learner in step with the store, and long work away from decisions.

A learner takes in only events that are committed, and never within a transaction. For a long step
it is set aside, and a copy of it serves decisions meanwhile.
"""

import contextlib
import json
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from ..core.errors import CBGymError, RunError, warn
from ..data.logs.decider_file import DeciderFile
from ..data.logs.decider_settings import Settings, unpacked
from ..data.logs.ledger import AT_ONCE, STORED, Event, Ledger
from .columns import RELEARNED
from .learner import Learner
from .rounds import has_features

FEW = 16  # Events that a decision may stop to learn.

# A snapshot is due after the greater of these, so that writing it is a small part of the work.
_EVENTS_A_SNAPSHOT, _SNAPSHOT_BYTES_AN_EVENT = 1000, 500
_SWEEPS_A_RETENTION, _DAY = 16, 86_400.0

_EVENTS_FROM = f"""
    SELECT e.number, e.mark, e.room, e.reward, e.spend, {STORED}
    FROM events e LEFT JOIN decisions d ON d.number = e.decision
    WHERE e.number >= ? ORDER BY e.number LIMIT ?"""
_HISTORY = f"""
    SELECT o.reward, o.spend, {STORED} FROM outcomes o JOIN decisions d ON d.number = o.decision
    WHERE o.decision < ? AND o.learned > ? AND o.learned <= ? AND NOT coalesce({{}}, FALSE)
    ORDER BY o.decision DESC LIMIT 1024"""
_OFFERS = "SELECT DISTINCT arms FROM decisions WHERE arms IS NOT NULL LIMIT 2"
_FIRST_KEPT = "SELECT number, time FROM decisions WHERE time > ? ORDER BY number LIMIT 1"

Which = tuple[str, tuple[Any, ...]]  # A condition on the decisions `d`, and its values.
NONE: Which = "FALSE", ()


class Replica:
    """Hold the file's lock to use `learner`, and never hold it to call `keep_up` or `working`.

    Attributes:
        is_behind: whether more feedback is due than a transaction took.
    """

    def __init__(self, file: DeciderFile, ledger: Ledger, trusted: bool) -> None:
        self._file, self._ledger, self._trusted = file, ledger, trusted
        self.learner: Learner | None = None
        self.is_behind = self._wants_refit = self._has_failed = False
        self._work, self._process = threading.Lock(), os.getpid()
        self._snapshot_due = 0
        self._own: set[int] = set()  # Events that this process added, and has yet to learn.
        self._news: list[Event] = []  # Its last transaction's, which then need no reading.
        self._news_after: int | None = None

    @property
    def is_fit(self) -> bool:
        """Whether it may decide, as of the last transaction. It may lack the latest events."""
        return self.learner is not None and self.learner.settings is self._file.settings

    @property
    def is_current(self) -> bool:
        file, own = self._file, self.learner
        return own is not None and own.mark == file.mark and self._is_of_this_model(own)

    def transact(self, step: Callable[..., Any], *arguments: Any, first: Any = None) -> Any:
        file, ledger = self._file, self._ledger
        with file.lock:
            ledger.added = []
            result = file.transact(step, *arguments, first=first)
            if added := ledger.added:
                self._own.update(each.number for each in added)
                self._news, self._news_after = added, ledger.added_after
        return result

    def keep_up(self, works: bool, waits: bool = False) -> None:
        """Learn what is new. Long work is done here if it `works`, and else in another thread.

        If a thread is at such work already, it returns at once, unless it `waits`.
        """
        with self._file.lock:
            if self._learn_few() and not self._has_chores():
                return
            waits |= self._has_failed or not self.is_fit
        if not self._lock().acquire(waits):
            return
        if not (works or waits):
            threading.Thread(target=self._work_aside, name="cb-gym learner").start()
            return
        try:
            self._has_failed = False
            self._do_chores()
        finally:
            self._work.release()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with self._lock():
            yield

    def caught_up(self) -> Learner:
        """Within `working`. It writes nothing."""
        file = self._file
        with file.lock:
            if (learner := self.learner) is not None and self.is_current:
                return learner
            self.learner = self._stand_in(learner)
        goal = None
        while goal is None or learner is None or learner.events < goal:
            with file.reading():
                goal = file.events if goal is None else min(goal, file.events)
                if learner is None or (news := self._since(learner, AT_ONCE)) is None:
                    load, news = self._loader(), None
            if news is None:
                learner = load()
            elif learner is not None:
                self._take(learner, news)
        with file.lock:
            self.learner, self._own = learner, {x for x in self._own if x > learner.events}
        return learner

    def replace(
        self, make: Callable[[Learner], Learner], also: Callable[[Learner], Any] | None = None
    ) -> bool:
        """Within `working`: give all processes the learner that `make` makes of a copy of this.

        `also` runs in the same transaction. False if another process came first.
        """
        file, old = self._file, self.caught_up()
        with file.lock:
            old = old.copy()
        model, settings = old.model, old.settings
        snapshot = (fresh := make(old)).snapshot()

        def adopt() -> bool:
            if model != file.progress.model or settings is not file.settings:
                return False
            file.keep(snapshot)
            fresh.model = file.progress.model = uuid.uuid4().hex
            fresh.mark, file.is_changed = old.mark, True
            if fresh.is_relearned:
                file.feedback.lags.owed.clear()
            if also is not None:
                also(fresh)
            return True

        if is_adopted := self.transact(adopt):
            with file.reading():
                self._note_snapshot()
                self.learner = fresh
        self.caught_up()
        return bool(is_adopted)

    def relearned(
        self, old: Learner, among_candidates: bool | None = None, without: Which = NONE
    ) -> Learner:
        """The agent as it began, after it has learned the stored history again."""
        settings, since = old.settings, 0
        if not settings.learns_columns:
            with self._file.reading():
                origin = self._file.snapshot("origin")
            since, counts = origin.events, (old.events, old.rewards)
            old = Learner.of(origin, settings, self._file.name, self._trusted)
            old.events, old.rewards = counts
        among = old.rounds.are_candidates if among_candidates is None else among_candidates
        with self._file.intact(", in its history"):
            return old.taught(self.history(settings, since, old.events, without), among)

    def history(self, settings: Settings, after: int, until: int, without: Which = NONE) -> Any:
        """The latest decisions that were learned between two events, with all their rewards."""
        until = until if settings.learns_until is None else min(until, settings.learns_until)
        query, before, miss = _HISTORY.format(without[0]), 2**62, settings.kind.miss
        found: list[Any] = []
        while len(found) < RELEARNED:
            with self._file.reading():
                rows = self._file.execute(query, (before, after, until, *without[1]))
            if not rows:
                break
            found += [(miss if x is None else unpacked(x), *stored) for x, *stored in rows]
            before = rows[-1][2]
        return found[::-1]

    def arms_vary(self, usual: list[Any] | None) -> bool:
        """Whether an agent of these arms alone would not do for the stored decisions."""
        with self._file.reading():
            offers = [json.loads(each) for (each,) in self._file.execute(_OFFERS)]
        return len(usual or ()) < 2 or has_features(usual) or offers not in ([], [usual])

    def erase(self, which: Which) -> None:
        """Within `working`: delete these decisions, from the store and from the model at once."""
        while not self.replace(
            lambda old: self.relearned(old, without=which), lambda x: self._delete(which, x)
        ):
            pass

    def _delete(self, which: Which, fresh: Learner) -> None:
        self._ledger.erase(*which, fresh.events)
        self._file.change(self._file.settings)  # So that none decides by the old model again.

    # Short steps, under the file's lock.

    def _learn_few(self) -> bool:
        """Return whether it is then current."""
        file, learner, news, self._news = self._file, self.learner, self._news, []
        if learner is None or not self._is_of_this_model(learner):
            return False
        if learner.mark == file.mark:
            return True
        if not 0 < file.events - learner.events <= FEW:
            return False
        if not news or self._news_after != learner.mark:
            with file.reading():
                news = self._since(learner, FEW) or []
        self.learner = None  # An interrupt may leave it halfway through an event.
        is_whole = self._take(learner, news, only_light=True)
        self.learner = learner
        return is_whole and bool(news)

    def _has_chores(self) -> bool:
        own = self.learner
        if own is None or own.events >= self._snapshot_due or own.is_outdated:
            return True
        return self.is_behind or self._wants_refit or self._file.store.is_untidy or self._must_sweep

    @property
    def _must_sweep(self) -> bool:
        file = self._file
        return bool(file.settings.retention) and self._ledger.now >= file.progress.sweep_at

    def _is_of_this_model(self, learner: Learner) -> bool:
        return (
            learner.settings is self._file.settings and learner.model == self._file.progress.model
        )

    def _stand_in(self, learner: Learner | None) -> Learner | None:
        return learner.copy() if learner and self.is_fit and threading.active_count() > 1 else None

    def _since(self, learner: Learner, most: int) -> list[Event] | None:
        """Its next events. None if it must start from the snapshot, or had better."""
        file, last = self._file, learner.events
        if not self._is_of_this_model(learner):
            return None
        if file.events - last > _EVENTS_A_SNAPSHOT < self._note_snapshot() - last:
            return None
        rows = file.execute(_EVENTS_FROM, (last, most + 1))
        if last and not (rows and rows.pop(0)[:2] == (last, learner.mark)):
            return None
        events = []
        for at, (number, mark, room, reward, spend, *stored) in enumerate(rows, last + 1):
            with file.intact(f", at event {at:,}"):
                if number != at or room == 0 or (stored[0] is None) != (reward is None):
                    raise ValueError("it is missing, or its decision is")
                events.append(Event(at, mark, room, unpacked(reward), spend, stored[0] and stored))
        return events

    def _note_snapshot(self) -> int:
        """After how many events it was taken. This also tells when the next is due."""
        with self._file.intact(", in its snapshot"):
            events, size = self._file.execute("SELECT events, length(agent) FROM snapshot")[0]
            self._snapshot_due = events + max(_EVENTS_A_SNAPSHOT, size // _SNAPSHOT_BYTES_AN_EVENT)
        return events

    def _loader(self) -> Callable[[], Learner]:
        """The snapshot is read now, and made a learner later, which takes longer."""
        file, settings, model = self._file, self._file.settings, self._file.progress.model
        snapshot, latest = file.snapshot(), file.events
        marks = file.execute("SELECT mark FROM events WHERE number = ?", (self._note_snapshot(),))

        def load() -> Learner:
            with file.intact(", in its snapshot"):
                learner = Learner.of(snapshot, settings, file.name, self._trusted)
                learner.mark, learner.model = marks[0][0] if snapshot.events else None, model
            return self._mended(learner, latest) if learner.is_outdated else learner

        return load

    # Long steps, within `working`.

    def _mended(self, old: Learner, latest: int) -> Learner:
        """An agent of version 1 learned on hashed columns."""
        with self._file.reading():
            count = "SELECT count(decision), max(mark) FROM events WHERE number <= ?"
            old.events, (old.rewards, mark) = latest, self._file.execute(count, (latest,))[0]
        fresh = self.relearned(old, old.rounds.are_candidates and self.arms_vary(old.settings.arms))
        fresh.mark, fresh.model, fresh.is_outdated = mark, old.model, True
        return fresh

    def _take(self, learner: Learner, events: list[Event], only_light: bool = False) -> bool:
        for event in events:
            if only_light and learner.is_heavy(event):
                return False
            with self._file.intact(f", at event {event.number}"):
                learner.take(event)
            if event.number in self._own:  # So only one process refits.
                self._own.remove(event.number)
                if event.stored and learner.settings.learns_columns:
                    self._wants_refit |= learner.calls_for_refit()
        return True

    def _lock(self) -> threading.Lock:
        if self._process != os.getpid():  # The thread that held it was not forked.
            self._work, self._process = threading.Lock(), os.getpid()
        return self._work

    def _work_aside(self) -> None:
        try:
            self._do_chores()
        except Exception:
            self._has_failed = True  # The next call tries again, and raises it.
        finally:
            self._work.release()

    def _do_chores(self) -> None:
        file = self._file
        while self.is_behind:
            self.is_behind = self.transact(self._ledger.settle, AT_ONCE)
        if self.caught_up().is_outdated:
            self.replace(_as_of_today)
        if self._must_sweep and (last := self.transact(self._claim_sweep)):
            self.erase(("d.number <= ?", (last,)))
            with file.lock:
                file.store.scrub(thoroughly=False)
        if self._wants_refit:
            self._wants_refit = False
            with contextlib.suppress(RunError):  # The caller's own work is stored by now.
                self.replace(self.relearned)
        if self.caught_up().events >= self._snapshot_due:
            self._keep_snapshot()
        with file.lock:
            if file.store.is_untidy:
                file.store.tidy()

    def _claim_sweep(self) -> int:
        """The last decision that is past its retention, or 0. No other process then looks."""
        file, now, retention = self._file, self._ledger.now, self._file.settings.retention
        if not (retention and self._must_sweep):
            return 0
        kept, since = (file.execute(_FIRST_KEPT, (now - retention,)) or [(file.latest + 1, now)])[0]
        has_expired = file.execute("SELECT 1 FROM decisions WHERE number < ? LIMIT 1", (kept,))
        pause = min(retention / _SWEEPS_A_RETENTION, _DAY)
        file.progress.sweep_at = now + pause if has_expired else min(since, now) + retention
        file.is_changed = True
        return kept - 1 if has_expired else 0

    def _keep_snapshot(self) -> None:
        """The caller's own work is stored by now, so a failure here is no error of theirs."""
        file = self._file

        def keep() -> None:
            if self._note_snapshot() < snapshot.events and self._since(learner, 0) is not None:
                file.keep(snapshot)
            self._note_snapshot()

        try:
            with file.reading():
                self._note_snapshot()
                if self.learner is None or self.learner.events < self._snapshot_due:
                    return
                learner = self.learner.copy()
            snapshot = learner.snapshot()
            self.transact(keep)
        except CBGymError as error:
            self._snapshot_due = file.events + _EVENTS_A_SNAPSHOT
            cause = error.__cause__ if isinstance(error, RunError) else None
            warn(
                f"No snapshot could be saved, so {file.name} will open more slowly: "
                f"{cause or error}"
            )


def _as_of_today(learner: Learner) -> Learner:
    learner.is_outdated = False
    return learner
