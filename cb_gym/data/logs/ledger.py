"""What becomes of each stored decision: its rewards, and the events from which agents learn."""

import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.errors import InputError
from .decider_file import DeciderFile, decision_id, new_token
from .decider_settings import packed, unpacked

AT_ONCE = 256  # Events that a transaction may hold.

STORED = "d.number, d.token, d.record, d.arms, d.arm, d.action, d.probability, d.propensity, d.note"

_ROWS = f"""
    SELECT d.time, d.held_out, o.decision, o.reward, o.time, o.parts, o.late, o.learned,
        o.cancelled, o.spend, {STORED}
    FROM decisions d LEFT JOIN outcomes o ON o.decision = d.number"""
_ONE = f"{_ROWS} WHERE d.number = ?"
_NEXT = f"{_ROWS} WHERE d.number > ? AND o.learned IS NULL ORDER BY d.number LIMIT 1"
_NEXT_HELD = """
    SELECT decision FROM outcomes WHERE learned IS NULL AND decision > ? ORDER BY 1 LIMIT 1"""
_COLUMNS = "reward, time, parts, late, learned, cancelled, spend"
_ADD_OUTCOME = f"INSERT INTO outcomes ({_COLUMNS}, decision) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_SET_OUTCOME = f"UPDATE outcomes SET {' = ?,'.join(_COLUMNS.split(','))} = ? WHERE decision = ?"
_ADD_DECISION = "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_ADD_EVENT = """
    INSERT INTO events (number, mark, decision, reward, spend, room) VALUES (?, ?, ?, ?, ?, ?)"""
_SET_BACK = "UPDATE decisions SET time = ? WHERE number > ? AND time > ?"


class Event(NamedTuple):
    """`stored` holds the columns of `STORED`, and is None unless there is a reward to learn."""

    number: int
    mark: int
    room: int | None
    reward: Any
    spend: float | None
    stored: Any


class Entry:
    """A decision with its outcome so far, which need not be in the table yet."""

    def __init__(self, row: Any) -> None:
        self.time, self.held_out, self.is_listed = float(row[0]), row[1], row[2] is not None
        reward, self.heard, self.parts, late, self.learned, self.cancelled = row[3:9]
        self.spend = row[9]
        self.reward, self.late, self.stored = unpacked(reward), unpacked(late), row[10:]
        self.number, self.token, self.arm = row[10], row[11], row[14]

    @property
    def id(self) -> str:
        return decision_id(self.number, self.token)


class Ledger:
    """Its methods run within a transaction of the file.

    Attributes:
        now: the time, as of the latest call.
        added, added_after: the events of this transaction, and the mark of the one before.
    """

    def __init__(self, file: DeciderFile) -> None:
        self._file, self.now, self._reading = file, 0.0, 0.0
        self.added: list[Event] = []
        self.added_after: int | None = None

    def tick(self) -> None:
        """Once a call, or a wrong clock would bear itself out."""
        file = self._file
        self.now = self._reading = time.time()
        if file.settings.timeout or file.settings.retention:
            before, self.now = file.progress.clock, file.progress.tick(self._reading)
            file.is_changed |= before != file.progress.clock
            if max(self.now, self._reading) < max(before, default=0):
                file.write(_SET_BACK, (self.now, file.feedback.settled, self.now))

    def add_decision(self, token: int, *columns: Any) -> None:
        file, when = self._file, max(self.now, self._reading)
        file.latest += 1
        file.write(_ADD_DECISION, (file.latest, token, when, *columns))
        if not 0 < file.progress.began <= when:
            file.progress.began, file.is_changed = when, True

    def add_event(
        self, entry: Entry | None, reward: Any = None, spend: Any = None, room: int | None = None
    ) -> None:
        file = self._file
        if not self.added:
            self.added_after = file.mark
        file.events, file.mark = file.events + 1, (mark := new_token())
        own = entry and entry.number, packed(reward), spend, room
        file.write(_ADD_EVENT, (file.events, mark, *own))
        self.added.append(Event(file.events, mark, room, reward, spend, entry and entry.stored))

    def query_of(self, number: int) -> tuple[str, tuple[int]]:
        return _ONE, (number,)

    def entry(self, number: int, token: int) -> Entry:
        rows = self._file.execute(*self.query_of(number))
        if not rows or rows[0][11] != token:
            raise self.unknown(decision_id(number, token))
        with self._file.intact(f", at decision {number}"):
            return Entry(rows[0])

    def unknown(self, id: Any) -> InputError:
        return InputError(
            f"Unknown id {id!r:.60}: no decision in {self._file.name} has it, or it was deleted."
        )

    def is_new(self, entry: Entry, reward: Any, spend: float | None, key: str) -> bool:
        """False for a reward that is stored already."""
        if entry.cancelled:
            raise InputError(f"The decision {entry.id} was cancelled, so it takes no reward.")
        known, spent = self._parts(entry).get(key, [None, None])
        if known is not None and known != reward:
            raise InputError(
                f"The decision {entry.id} has the reward {packed(known)} already, so it cannot "
                f"get {packed(reward)}. To add a second purchase, give each its own key=."
            )
        if known is not None and spent != spend:
            raise InputError(f"The decision {entry.id} has the spend {spent} already, not {spend}.")
        return known is None

    def is_late(self, entry: Entry) -> bool:
        timeout = self._file.settings.timeout
        return bool(timeout and self.now >= entry.time + timeout)

    def add_reward(self, entry: Entry, reward: Any, spend: float | None, key: str) -> None:
        """It is held until it is due. If its decision was learned, it corrects that at once."""
        file, feedback, kind = self._file, self._file.feedback, self._file.settings.kind
        if key or entry.parts:
            entry.parts = json.dumps(self._parts(entry) | {key: [reward, spend]})
        if spend is not None:
            entry.spend = spend + (entry.spend or 0.0)
        if self.is_late(entry):
            entry.late = reward if entry.late is None else kind.added(entry.late, reward)
            if spend and entry.learned:  # Its reward does not count, but its spend does.
                self.add_event(entry, kind.miss, spend)
                feedback.lags.owe(kind.group(entry.arm))
                file.is_changed = True
            return self._save(entry)
        before, when, file.is_changed = entry.reward, max(self.now, self._reading), True
        entry.reward = reward if before is None else kind.checked_reward(kind.added(before, reward))
        entry.heard, is_news = entry.heard or when, entry.reward != _or(before, kind.miss)
        if before is None and (best := kind.best(reward)) is not None:
            feedback.hear(file.latest - entry.number, best)
        if is_news and feedback.timeout:
            age = min(when - entry.time, feedback.timeout)
            feedback.lags.hear(kind.group(entry.arm), age, when - file.progress.began)
        if entry.learned is None and not self._is_held(entry):
            if not feedback.holds:
                self.settle(AT_ONCE)  # Those that were held come first.
            return self._learn(entry)
        if entry.learned is None:
            file.progress.holds_any = True
        elif entry.learned and (is_news or spend):
            # A second purchase takes the place of a miss, if there are any.
            replaces = before is None or bool(feedback.missed or feedback.misses)
            extra = reward if before is None else kind.added(kind.miss, reward)
            self.add_event(entry, extra if replaces else entry.reward, spend)
            if replaces:
                feedback.lags.owe(kind.group(entry.arm))
        return self._save(entry)

    def cancel(self, entry: Entry) -> bool:
        file = self._file
        if entry.cancelled:
            return False
        if self._parts(entry):
            raise InputError(f"The decision {entry.id} has a reward, so it cannot be cancelled.")
        if entry.learned:
            file.feedback.lags.owe(file.settings.kind.group(entry.arm))
        file.feedback.cancelled += 1
        entry.cancelled, entry.learned, file.is_changed = 1, 0, True
        self._save(entry)
        return True

    def settle(self, most: int, with_silence: bool = True) -> bool:
        """Make events of what is due, up to `most` decisions. Return whether more may be due."""
        file, feedback = self._file, self._file.feedback
        is_idle = feedback.settled >= file.latest if feedback.holds else not file.progress.holds_any
        if is_idle or file.settings.offset is None:
            return False
        before = feedback.settled, file.progress.holds_any
        with file.intact():
            for count, entry in enumerate(self.due(with_silence), 1):
                self._learn(entry)
                if count == most:
                    return True
        file.is_changed |= before != (feedback.settled, file.progress.holds_any)
        return False

    def due(self, with_silence: bool = True) -> Iterator[Entry]:
        """Each decision to learn from. It moves the pointers of `feedback`, and writes nothing."""
        file, feedback, after = self._file, self._file.feedback, 0
        if not feedback.holds:
            while rows := file.execute(_NEXT_HELD, (after,)):
                entry = Entry(file.execute(_ONE, (after := rows[0][0],))[0])
                if entry.reward is not None:
                    yield entry
            file.progress.holds_any = False
            return
        while feedback.settled < file.latest and (rows := file.execute(_NEXT, (feedback.settled,))):
            entry = Entry(rows[0])
            feedback.settled = entry.number - 1
            if (entry.reward is None and not with_silence) or (
                verdict := self._verdict(entry)
            ) == "wait":
                return
            if verdict != "skip":
                yield entry
        feedback.settled = file.latest

    def erase(self, which: str, values: Any, kept_events: int) -> None:
        """Delete the decisions `d` that meet a condition, and the events before `kept_events`."""
        file, numbers = self._file, f"(SELECT number FROM decisions d WHERE {which})"
        void = "decision = NULL, reward = NULL, spend = NULL"
        file.write("DELETE FROM events WHERE number < ?", (kept_events,))
        file.write(f"UPDATE events SET {void} WHERE decision IN {numbers}", values)
        file.write(f"DELETE FROM outcomes WHERE decision IN {numbers}", values)
        file.write(f"DELETE FROM decisions WHERE number IN {numbers}", values)
        file.progress.issued, file.is_changed = file.latest, True

    def _is_held(self, entry: Entry) -> bool:
        feedback = self._file.feedback
        if self._file.settings.offset is None:
            return True
        if entry.number <= feedback.settled or not feedback.holds:
            return False
        return entry.number > feedback.settled + 1 or self._verdict(entry) == "wait"

    def _verdict(self, entry: Entry) -> str:
        file, is_heard = self._file, entry.reward is not None
        ages = self.now - entry.time, self.now - file.progress.began
        return file.feedback.settle(entry.number, file.latest, *ages, is_heard)

    def _learn(self, entry: Entry) -> None:
        """Those that were held out are not, so that they stay a fair sample."""
        file, kind = self._file, self._file.settings.kind
        reward, lags, file.is_changed = _or(entry.reward, kind.miss), file.feedback.lags, True
        is_nothing = reward == kind.miss and not entry.spend
        if not (entry.held_out or (is_nothing and lags.passes_over(kind.group(entry.arm)))):
            self.add_event(entry, reward, entry.spend)
        entry.learned = 0 if entry.held_out else file.events
        self._save(entry)

    def _parts(self, entry: Entry) -> dict[str, Any]:
        if entry.parts:
            return json.loads(entry.parts)
        return {} if (only := _or(entry.reward, entry.late)) is None else {"": [only, entry.spend]}

    def _save(self, entry: Entry) -> None:
        own = packed(entry.reward), entry.heard, entry.parts, packed(entry.late), entry.learned
        statement = _SET_OUTCOME if entry.is_listed else _ADD_OUTCOME
        self._file.write(statement, (*own, entry.cancelled, entry.spend, entry.number))


def _or(value: Any, otherwise: Any) -> Any:
    return otherwise if value is None else value
