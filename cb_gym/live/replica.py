"""Keeps one process's learner in step with the file: transactions, catching up and snapshots."""

import contextlib
import json
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ..core.errors import CBGymError, RunError, warn
from ..data.logs.decider_file import DeciderFile, Snapshot, packed, unpacked
from .columns import RELEARNED
from .learner import Learner
from .rounds import has_features

T = TypeVar("T")

AT_ONCE = 256  # Events that one call learns while it holds the file.
# A snapshot is due after the greater of these, so that writing it is a small part of the work.
_EVENTS_A_SNAPSHOT, _SNAPSHOT_BYTES_AN_EVENT = 1000, 500

STORED = "d.number, d.token, d.record, d.arms, d.action, d.probability, d.propensity, d.note"
_LATEST_EVENT = "SELECT ifnull(max(number), 0) FROM events"
_JOINED = "events e LEFT JOIN decisions d ON d.number = abs(e.decision)"
_MARK = f"SELECT e.time, e.reward, d.token FROM {_JOINED} WHERE e.number = ?"
_EVENTS_SINCE = f"""
    SELECT e.number, e.room, e.reward, {STORED} FROM {_JOINED}
    WHERE e.number > ? ORDER BY e.number LIMIT {AT_ONCE}"""
_HISTORY = f"""
    SELECT e.reward, {STORED} FROM {_JOINED} WHERE e.number <= ? AND e.decision NOT NULL
    ORDER BY e.number DESC LIMIT {RELEARNED}"""
_REWARDS = "SELECT count(*) FROM events WHERE number <= ? AND decision NOT NULL"
_OFFERS = "SELECT DISTINCT arms FROM decisions WHERE arms NOT NULL LIMIT 2"
_KEEP_SNAPSHOT = "UPDATE snapshot SET events = ?, state = ?, agent = ? WHERE events < ?"
_ADD_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)"


class Replica:
    """Its learner, if any, holds exactly the file's first events. Hold the file's lock."""

    def __init__(self, file: DeciderFile, trusted: bool) -> None:
        self._file, self._trusted = file, trusted
        self.learner: Learner | None = None
        self._is_ahead = False  # Of the file, by what is not yet committed.
        self._is_current = False  # Whether it held every event in the last transaction.
        self._patience = self._snapshot_due = 0
        self._wants_refit = self._is_unsaved = False
        self._mark: list[Any] = []  # Of its last event, which a restored file may lack.

    def write(self, step: Callable[..., T], *arguments: Any) -> T:
        """Run `step` in a transaction. If it fails, the learner forgets what was not stored."""
        file, self._patience = self._file, 3
        while True:
            try:
                file.begin()
                self._is_current &= file.is_as_left
                result = step(*arguments)
                file.commit()
                self._is_ahead = False
                break
            except BaseException as error:
                if self._is_ahead:
                    self.learner, self._is_ahead, self._wants_refit = None, False, False
                file.roll_back()
                self._is_current = False
                if type(error) is not _FarBehind:
                    raise
            self._patience -= 1
            self.catch_up()
        if self._wants_refit and self.learner is not None:
            self._wants_refit, old = False, self.learner
            self._offer(self._refitted(old, old.rounds.are_candidates))
        if self.learner and self.learner.events >= self._snapshot_due and not self._is_unsaved:
            self._keep_snapshot(self.learner)
        return result

    def add_reward(self, number: int, reward: Any, timed_out: bool, again: bool = False) -> None:
        """It is learned before it is committed, so that no event is stored that none can learn."""
        learner, self._is_ahead = self.caught_up(), True
        with self._file.intact(f", at decision {number:,}"):
            query = f"SELECT {STORED} FROM decisions d WHERE number = ?"
            learner.learn(reward, stored := self._file.execute(query, (number,))[0])
        self._add_event(learner, None, -number if again else number, reward, timed_out, stored[1])
        if learner.settings.learns_columns:
            self._wants_refit |= learner.novelty.calls_for_refit(learner.rewards)

    def take_candidates(self, learner: Learner) -> Learner:
        """Go on as an agent of candidates."""
        return self._adopt(self._refitted(learner, True))

    def add_room(self, learner: Learner, room: int) -> None:
        self._is_ahead = True
        learner.widen(room)
        self._add_event(learner, room)

    def caught_up(self) -> Learner:
        """Within a transaction, for which others wait. So long work is done outside it."""
        if self.learner is not None and (self._is_ahead or self._is_current):
            return self.learner
        learner, latest = self._own_learner(), self._file.execute(_LATEST_EVENT)[0][0]
        if learner is None or learner.events != latest:
            if self._patience and (learner is None or latest - learner.events > AT_ONCE):
                raise _FarBehind
            learner = self.catch_up()
        self._is_current = True
        return self._adopt(learner) if self._is_unsaved else learner

    def catch_up(self) -> Learner:
        file, learner, self._is_current = self._file, self._own_learner(), False
        latest = file.execute(_LATEST_EVENT)[0][0]
        if learner is None or (
            latest - learner.events > _EVENTS_A_SNAPSHOT
            and self._latest_snapshot() - learner.events > _EVENTS_A_SNAPSHOT
        ):
            learner = self._from_snapshot(latest)
        self.learner = None  # An interrupt may leave it halfway through an event.
        while not self._advance(learner, latest):
            learner = self._from_snapshot(latest, after=learner.events)
        self.learner, self._mark = learner, file.execute(_MARK, (learner.events,))
        return learner

    def _from_snapshot(self, latest: int, after: int = -1) -> Learner:
        file = self._file
        self._latest_snapshot()
        with file.intact(", in its snapshot"):
            snapshot = Snapshot(*file.execute("SELECT events, state, agent FROM snapshot")[0])
            if snapshot.events <= after:
                raise ValueError("it is older than a refit")
            learner = Learner.of(snapshot, file.settings, file.name, self._trusted)
        self._is_unsaved = learner.is_outdated
        if not learner.is_outdated:
            return learner
        learner.events, learner.rewards = latest, file.execute(_REWARDS, (latest,))[0][0]
        usual, offers = file.settings.arms, [json.loads(x) for (x,) in file.execute(_OFFERS)]
        varies = len(usual or ()) < 2 or has_features(usual) or offers not in ([], [usual])
        return self._refitted(learner, varies and learner.rounds.are_candidates)

    def _advance(self, learner: Learner, latest: int) -> bool:
        """Take in the events up to `latest`. False at a refit, whose result is in the snapshot."""
        file = self._file
        while learner.events < latest:
            for number, room, reward, *stored in file.execute(_EVENTS_SINCE, (learner.events,)):
                with file.intact(f", at event {learner.events + 1:,}"):
                    if number != learner.events + 1:
                        raise ValueError("it is missing")
                    if room == 0:
                        return False
                    if room is None:
                        learner.learn(unpacked(reward), stored)
                    else:
                        learner.widen(room)
        return True

    def _refitted(self, learner: Learner, among_candidates: bool) -> Learner:
        with self._file.intact(", in its history"):
            history = self._file.execute(_HISTORY, (learner.events,))[::-1]
            return learner.refitted(history, among_candidates)

    def _offer(self, fresh: Learner) -> None:
        """It was made while others went on. It is dropped if one of them has refitted since."""

        def adopt() -> None:
            if self._own_learner() and self._advance(
                fresh, self._file.execute(_LATEST_EVENT)[0][0]
            ):
                self._adopt(fresh)

        with contextlib.suppress(RunError):  # The caller's own work is stored by now.
            self.write(adopt)

    def _adopt(self, learner: Learner) -> Learner:
        """Within a transaction: make it the learner of all processes."""
        self.learner, self._is_ahead, self._is_unsaved = learner, True, False
        learner.events += 1
        self._add_event(learner, 0)
        self._file.execute(_KEEP_SNAPSHOT, (*learner.snapshot(), learner.events))
        self._latest_snapshot()
        return learner

    def _own_learner(self) -> Learner | None:
        """None if the file no longer holds what it has learned."""
        file, learner = self._file, self.learner
        if learner is not None and not (
            learner.settings is file.settings
            and self._mark == file.execute(_MARK, (learner.events,))
        ):
            self.learner = None
        return self.learner

    def _add_event(
        self,
        learner: Learner,
        room: int | None,
        decision: int | None = None,
        reward: Any = None,
        timed_out: bool = False,
        token: int | None = None,
    ) -> None:
        now, reward = time.time(), packed(reward)
        self._file.execute(_ADD_EVENT, (learner.events, now, decision, reward, timed_out, room))
        self._mark = [(now, reward, token)]

    def _latest_snapshot(self) -> int:
        """After how many events it was taken. This also tells when the next is due."""
        with self._file.intact(", in its snapshot"):
            events, size = self._file.execute("SELECT events, length(agent) FROM snapshot")[0]
            self._snapshot_due = events + max(_EVENTS_A_SNAPSHOT, size // _SNAPSHOT_BYTES_AN_EVENT)
        return events

    def _keep_snapshot(self, learner: Learner) -> None:
        """The caller's own work is stored by now, so a failure here is no error of theirs."""
        try:
            self._latest_snapshot()
            if learner.events >= self._snapshot_due and self._own_learner():
                self._file.execute(_KEEP_SNAPSHOT, (*learner.snapshot(), learner.events))
                self._latest_snapshot()
        except CBGymError as error:
            self._snapshot_due = learner.events + _EVENTS_A_SNAPSHOT
            cause = error.__cause__ if isinstance(error, RunError) else error
            warn(f"No snapshot could be kept, so {self._file.name} will open more slowly: {cause}")


class _FarBehind(Exception):
    pass
