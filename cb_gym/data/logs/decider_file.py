"""The format of the SQLite file behind a `Decider`."""

import contextlib
import json
import os
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ...core.errors import CBGymError, InputError
from ...core.files import check_version
from .feedback import Maturity
from .sqlite_file import APPLICATION_ID, SharedFile, new_file
from .sqlite_file import is_decider_file as is_decider_file

VERSION = 2

# A column with no type holds a number, or a JSON list with one for each slot of a slate.
_TABLES = """
CREATE TABLE about (settings TEXT NOT NULL);
CREATE TABLE decisions (
    number INTEGER PRIMARY KEY,
    token INTEGER NOT NULL,  -- The random part of its id.
    time REAL NOT NULL,      -- Seconds since 1970.
    record TEXT NOT NULL,    -- JSON, as are the next two.
    arms TEXT,               -- NULL for the usual ones.
    arm TEXT NOT NULL,
    action NOT NULL,         -- The arm's place among the agent's or the round's, or the number.
    probability NOT NULL,
    propensity,              -- Where a log needs another: a density, or each slot's marginal.
    note BLOB                -- What the agent wants back when it learns.
);
CREATE TABLE events (        -- All that changes the agent, in the order in which it does.
    number INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    decision INTEGER UNIQUE, -- Negative for a reward that is learned after its decision's miss.
    reward,
    timed_out INTEGER NOT NULL,
    room INTEGER             -- With no decision: room for so many candidates, or 0 for a refit.
);
CREATE TABLE late (decision INTEGER PRIMARY KEY, time REAL NOT NULL, reward NOT NULL);
CREATE TABLE snapshot (events INTEGER NOT NULL, state TEXT NOT NULL, agent BLOB NOT NULL);
"""
_SINCE_VERSION_2 = (
    "held (decision INTEGER PRIMARY KEY, reward NOT NULL)",  # Rewards that are not yet due.
    "feedback (state TEXT NOT NULL)",
)
_WAITING = """
    SELECT d.number, d.time, h.reward FROM decisions d LEFT JOIN held h ON h.decision = d.number
    WHERE d.number > ? AND NOT EXISTS (SELECT 1 FROM events WHERE decision = d.number)
    ORDER BY d.number LIMIT 1"""
_LEARNED = "SELECT decision, time, reward FROM events WHERE decision > 0 AND NOT timed_out"


@dataclass(frozen=True)
class Settings:
    """What is fixed when a file is created.

    Attributes:
        agent: its label.
        arms: those of a decision that lists none.
        names: of all the agent's arms, where it has fixed ones.
        learns_columns: False where the agent reads records itself.
        played: the rounds that the agent had played before.
        reward_range: None for an end with no bound.
        offset, default_reward: None until a reward shows whether a hit is 1 or 0.
        slate: the weight of each slot.
    """

    agent: str
    arms: list[Any] | None
    names: list[Any] | None
    learns_columns: bool
    played: int
    reward_range: list[float | None]
    floor: float
    offset: float | None
    timeout: float | None
    default_reward: float | None
    seed: int | None
    durable: bool
    slate: list[float] | None
    cascade: bool
    action_range: list[float] | None

    @property
    def miss(self) -> Any:
        """What a decision gets when it times out."""
        reward = self.default_reward or 0.0
        return [reward] * len(self.slate) if self.slate else reward


class Snapshot(NamedTuple):
    """A learner after so many `events`: a saved agent, and the rest as JSON."""

    events: int
    state: str
    agent: bytes


class DeciderFile(SharedFile):
    """
    Attributes:
        settings: another object once they have changed, as when another file took its place.
        feedback, latest: within a transaction, what has been heard and the last decision's number.
        is_as_left: within a transaction, whether nobody else has written since this one's last.
    """

    feedback: Maturity
    _state: str

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._about: list[Any] | None = None
        self._is_tuned = self.is_as_left = False
        self._left_at: Any = None
        self._begun_at: Any = None
        with self.lock:
            try:
                self.refresh()
            except BaseException:
                self.close()
                raise

    def refresh(self) -> None:
        super().refresh()
        if not self._is_tuned:
            self._read_settings()
            self.execute(f"PRAGMA synchronous = {'FULL' if self.settings.durable else 'NORMAL'}")
            self._is_tuned = True

    def close(self) -> None:
        with self.lock:
            super().close()
            self._is_tuned, self._left_at = False, None

    def begin(self) -> None:
        super().begin()
        self._begun_at = self.execute("PRAGMA data_version")
        self.is_as_left, self._left_at = self._left_at == self._begun_at, None
        if self.is_as_left:
            return
        if self._read_settings() < VERSION:
            self._migrate("")
            self.execute(f"PRAGMA user_version = {VERSION}")
            self._keep_private()
        self._read_feedback()

    def begin_reading(self) -> None:
        """See the file as it is at one moment, and change nothing in it."""
        self.execute("BEGIN")
        if self._read_settings() < VERSION:
            self._migrate("TEMP")
        self._read_feedback()

    def commit(self) -> None:
        if (state := _state_of(self.feedback)) != self._state:
            self.execute("UPDATE feedback SET state = ?", (state,))
        self.execute("COMMIT")
        self._state, self._left_at, self.is_as_left = state, self._begun_at, False

    def roll_back(self) -> None:
        super().roll_back()
        self.is_as_left = False

    def change(self, settings: Settings) -> None:
        """From the next transaction on."""
        self.execute("UPDATE about SET settings = ?", (_about(settings),))
        self._begun_at = None

    def due(self, now: float, with_silence: bool = True) -> Iterator[tuple[int, Any, bool]]:
        """Each decision to learn from, its reward, and whether that stands for silence."""
        feedback, after = self.feedback, 0
        if not feedback.holds:
            first = "SELECT decision, reward FROM held WHERE decision > ? LIMIT 1"
            while rows := self.execute(first, (after,)):
                yield (after := rows[0][0]), unpacked(rows[0][1]), False
            return
        while rows := feedback.settled < self.latest and self.execute(
            _WAITING, (feedback.settled,)
        ):
            number, decided, reward = rows[0]
            feedback.settled, is_heard = number - 1, reward is not None
            if not (is_heard or with_silence):
                return
            verdict = feedback.settle(number, self.latest, now - decided, is_heard)
            if verdict == "wait":
                return
            if verdict != "skip":
                yield number, unpacked(reward) if is_heard else self.settings.miss, not is_heard
        feedback.settled = self.latest

    def intact(self, place: str = "") -> contextlib.AbstractContextManager[None]:
        return intact(self.name, place)

    def _read_settings(self) -> int:
        """Return the file's version."""
        check_version(self.name, version := self.execute("PRAGMA user_version")[0][0], VERSION)
        if (about := self.execute("SELECT settings FROM about")) != self._about:
            with self.intact(", in its settings"):
                fields = json.loads(about[0][0])
                del fields["uuid"]
                self._about, self.settings = about, Settings(**fields)
        return version

    def _read_feedback(self) -> None:
        both = "SELECT state, (SELECT ifnull(max(number), 0) FROM decisions) FROM feedback"
        with self.intact():
            self._state, self.latest = self.execute(both)[0]
            self.feedback = _feedback(self.settings, **json.loads(self._state))

    def _migrate(self, kind: str) -> None:
        """From version 1, which learned each reward as it came."""
        feedback = _feedback(self.settings)
        times = [each for (each,) in self.execute("SELECT time FROM decisions ORDER BY number")]
        with self.intact():
            for number, time, reward in self.execute(_LEARNED):
                if (best := best_of(unpacked(reward))) is not None:
                    feedback.hear(max(bisect_right(times, time) - number, 0), best)
            feedback.clock = [times[-1], max(times)] if times else []
        for table in _SINCE_VERSION_2:
            self.execute(f"CREATE {kind} TABLE {table}")
        self.execute("INSERT INTO feedback VALUES (?)", (_state_of(feedback),))

    def _keep_private(self) -> None:
        """Version 1 was made readable by all. One that others may write was shared on purpose."""
        for end in ("", "-wal", "-shm"):
            with contextlib.suppress(OSError):
                if not os.stat(name := f"{self.path}{end}").st_mode & 0o022:
                    os.chmod(name, 0o600)


def create_file(path: str | os.PathLike[str], settings: Settings, snapshot: Snapshot) -> None:
    with new_file(path, "WAL") as connection:
        marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
        newer = "".join(f"CREATE TABLE {table};" for table in _SINCE_VERSION_2)
        connection.executescript(f"BEGIN; {marks} {_TABLES} {newer}")
        connection.execute("INSERT INTO about VALUES (?)", (_about(settings),))
        connection.execute("INSERT INTO feedback VALUES ('{}')")
        connection.execute("INSERT INTO snapshot VALUES (?, ?, ?)", snapshot)
        connection.execute("COMMIT")


def packed(value: Any) -> Any:
    """For a column with no type."""
    return json.dumps(value) if type(value) is list else value


def unpacked(value: Any) -> Any:
    return json.loads(value) if type(value) is str else value


def best_of(reward: Any) -> float | None:
    """A reward, or the greatest of a slate's. None if no slot was seen."""
    slots = reward if type(reward) is list else [reward]
    return max((each for each in slots if each is not None), default=None)


def decision_id(number: int, token: int) -> str:
    return f"{number}-{token:016x}"


def _about(settings: Settings) -> str:
    return json.dumps(asdict(settings) | {"uuid": uuid.uuid4().hex})


def _feedback(settings: Settings, **state: Any) -> Maturity:
    feedback = Maturity(settings.timeout, settings.default_reward or 0.0, **state)
    sum([*feedback.hits, *feedback.misses, *feedback.clock, feedback.timeout or 0])  # All numbers.
    return feedback


def _state_of(feedback: Maturity) -> str:
    return json.dumps({name: getattr(feedback, name) for name in Maturity.__slots__[2:]})


@contextlib.contextmanager
def intact(name: object, place: str = "") -> Iterator[None]:
    """Around the reading of stored values. Within one `place`, any refusal is of damage."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        if isinstance(error, CBGymError) and (not place or str(name) in str(error)):
            raise
        raise InputError(f"{name} is damaged{place}: {error}") from error
