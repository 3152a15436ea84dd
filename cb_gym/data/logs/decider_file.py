"""The tables behind a `Decider`, in either store, and the transactions that use them."""

import contextlib
import json
import os
import uuid
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeVar

from ...core.errors import CBGymError, InputError, require_extra
from ...core.feedback import LagModel, Maturity
from ...core.files import check_version
from .decider_settings import Settings, unpacked
from .sqlite_file import SharedFile, is_sqlite_file
from .store import Statements, Store, scheme_of

T = TypeVar("T")

VERSION = 3

# A column of {any} holds a number, or a JSON list with one for each slot of a slate.
_TABLES = {
    "about": "settings TEXT NOT NULL",
    "feedback": "state TEXT NOT NULL",
    "decisions": """
        number {whole} PRIMARY KEY,
        token {whole} NOT NULL,   -- The random part of its id.
        time {real} NOT NULL,     -- Seconds since 1970.
        record TEXT NOT NULL,     -- JSON, as are the next two and the unit.
        arms TEXT,                -- NULL for the usual ones of its time.
        arm TEXT NOT NULL,
        action {any} NOT NULL,    -- The arm's place in the agent or the round, or the number.
        probability {any} NOT NULL,
        propensity {any},         -- Where a log needs another: a density, or each slot's marginal.
        note {bytes},             -- What the agent wants back when it learns.
        unit TEXT,
        held_out {whole}          -- NULL where there was no hold-out.
        """,
    "outcomes": """
        decision {whole} PRIMARY KEY,
        reward {any},             -- The sum of its rewards. NULL for silence.
        time {real},              -- When the first of them came.
        spend {real},             -- The sum of their spends.
        parts TEXT,               -- JSON: each key's reward and spend, if any had a key.
        late {any},               -- The sum of the rewards that came after the timeout.
        learned {whole},          -- The event as of which it was. NULL until due, 0 for never.
        cancelled {whole}
        """,
    "events": """
        number {whole} PRIMARY KEY,  -- All that changes the agent, in the order in which it does.
        mark {whole} NOT NULL,    -- Random, since a restored backup repeats numbers.
        decision {whole},
        reward {any},
        spend {real},
        room {whole}              -- For so many candidates. With no decision either, it is void.
        """,
    "snapshot": "events {whole} NOT NULL, state TEXT NOT NULL, agent {bytes} NOT NULL",
    # The agent before it learned these decisions. One that learns its columns needs none.
    "origin": "events {whole} NOT NULL, state TEXT NOT NULL, agent {bytes} NOT NULL",
}
_HELD = "CREATE INDEX held ON outcomes (decision) WHERE learned IS NULL"
_HEAD = """
    SELECT settings, state, (SELECT max(number) FROM decisions), (SELECT max(number) FROM events),
        (SELECT mark FROM events ORDER BY number DESC LIMIT 1)
    FROM about, feedback"""

# Today's tables, from those of versions 1 and 2. A negative decision in their events is a reward
# that was learned after its miss, and is in `late` too. Rewards that were not due are in `held`.
_AS_OF_TODAY = {
    "decisions": "SELECT *, NULL AS unit, NULL AS held_out FROM main.decisions",
    "events": """
        SELECT number, number AS mark, abs(decision) AS decision, reward, NULL AS spend, room
        FROM main.events""",
    "origin": """
        SELECT events, state, iif(json_extract(settings, '$.learns_columns'), x'', agent) AS agent
        FROM main.snapshot, about""",
}
_OLD_OUTCOMES = """
    SELECT d.number,
        coalesce(h.reward, CASE WHEN NOT e.timed_out THEN e.reward END, again.reward,
            CASE WHEN NOT ?1 THEN l.reward END),
        coalesce(l.time, CASE WHEN NOT e.timed_out THEN e.time END), NULL, NULL,
        CASE WHEN ?1 AND again.reward IS NULL THEN l.reward END, e.number, NULL
    FROM main.decisions d LEFT JOIN main.events e ON e.decision = d.number
    LEFT JOIN main.events again ON again.decision = -d.number
    LEFT JOIN held h ON h.decision = d.number LEFT JOIN late l ON l.decision = d.number
    WHERE coalesce(e.number, h.decision, l.decision) NOT NULL"""
_HEARD_IN_VERSION_1 = """
    SELECT decision, time, reward FROM main.events WHERE decision > 0 AND NOT timed_out"""

_LONGEST_STEP = 300.0  # Seconds.
_OF_BAD_VALUES = ValueError, TypeError, LookupError, AttributeError, ArithmeticError


class Snapshot(NamedTuple):
    """A learner after so many `events`: a saved agent, and the rest as JSON."""

    events: int
    state: str
    agent: bytes


@dataclass(slots=True)
class Progress:
    """What all processes keep in step, beside their `Maturity`.

    Attributes:
        model: it changes when the snapshot is another than the events lead to.
        clock: the time as of the last call, and what that call's clock said.
        began: the time of the first decision.
        issued: no number up to this is given again, though its decision may be deleted.
        holds_any: False if no reward waits to be learned.
        sweep_at: when to look for records that are past their retention.
    """

    model: str = ""
    clock: list[float] = field(default_factory=list)
    began: float = 0.0
    issued: int = 0
    holds_any: bool = True
    sweep_at: float = 0.0

    def tick(self, reading: float) -> float:
        """The time, given a call's clock. A leap counts only once the next call bears it out."""
        middle = sorted([*self.clock, reading])[len(self.clock) // 2]
        now = reading if 0 <= reading - middle <= _LONGEST_STEP else middle
        self.clock = [now // 1, reading // 1]  # So that most calls have nothing to store.
        return now


class DeciderFile:
    """The attributes are as of the latest transaction. Hold `lock` to read them.

    Attributes:
        settings: another object once they have changed, as when another file took its place.
        latest, events, mark: the numbers of the last decision and event, and that event's mark.
        is_changed: set it on changing `feedback` or `progress`, which are then stored.
    """

    settings: Settings
    feedback: Maturity
    progress: Progress
    latest: int
    events: int
    mark: int | None

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self.store = store = store_at(place)
        self.name, self.lock = store.name, store.lock
        self.execute, self.write = store.execute, store.write
        self._about = self._state = None
        self._is_known = self.is_changed = False
        try:
            with self.reading():
                pass
        except BaseException:
            store.close()
            raise

    def transact(self, step: Callable[..., T], *arguments: Any, first: Any = None) -> T:
        """Run `step` as the one writer. All that it writes is stored, or none.

        `first` is the query with which it starts, and its values, which saves a round trip.
        """
        store = self.store
        with self.lock:
            try:
                store.set_durable(self.settings.durable)
                is_known, self._is_known = store.begin() and self._is_known, False
                if not is_known:
                    if first:
                        store.read_ahead(*first)
                    self._read_head(may_write=True)
                result = step(*arguments)
                if self.is_changed:
                    self._state = _state_of(self.feedback, self.progress)
                    store.write("UPDATE feedback SET state = ?", (self._state,))
                store.execute("COMMIT")
            except BaseException:
                self._state = None
                store.roll_back()
                raise
            self._is_known, self.is_changed = self._about is not None, False
            return result

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """See the store as it is at one moment, and change nothing in it."""
        with self.lock:
            try:
                self._is_known = False
                self.store.begin_reading()
                self._read_head(may_write=False)
                yield
            finally:
                self.store.roll_back()

    def change(self, settings: Settings) -> None:
        """From the next transaction on."""
        self.write("UPDATE about SET settings = ?", (_about(settings),))
        self._about = self._state = None

    def snapshot(self, table: str = "snapshot") -> Snapshot:
        with self.intact(", in its snapshot"):
            return Snapshot(*self.execute(f"SELECT events, state, agent FROM {table}")[0])

    def keep(self, snapshot: Snapshot, table: str = "snapshot") -> None:
        self.write(f"UPDATE {table} SET events = ?, state = ?, agent = ?", snapshot)

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        """A backup is an SQLite file, whatever it is of."""
        if scheme_of(path):
            raise InputError("A backup is a file, so give a path and not a URL.")

        def rows() -> Statements:
            yield from _schema(SharedFile.types)
            for table, key in zip(
                _TABLES, ("", "", "number", "decision", "number", "", ""), strict=True
            ):
                for row in (
                    self.pages(table, key) if key else self.execute(f"SELECT * FROM {table}")
                ):
                    yield f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row

        with self.reading():
            SharedFile(path).create(rows(), VERSION, is_backup=True)

    def pages(self, table: str, key: str) -> Iterator[Any]:
        """All its rows, with few of them in memory."""
        page, after = f"SELECT * FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT 4096", 0
        while rows := self.execute(page, (after,)):
            yield from rows
            after = rows[-1][0]

    def intact(self, place: str = "") -> "intact":
        return intact(self.name, place)

    def _read_head(self, may_write: bool) -> None:
        version = self.store.version() or VERSION
        check_version(self.name, version, VERSION)
        if version < VERSION:
            with self.intact():
                self._read_settings(self.execute("SELECT settings FROM about")[0][0])
                self._view_as_of_today(version)
            if may_write:
                self._migrate()
        with self.intact():
            about, state, latest, events, self.mark = self.execute(_HEAD)[0]
            if about != self._about:
                self._read_settings(about)
                self._state = None
            if state != self._state:
                self.feedback, self.progress = _read_state(self.settings, json.loads(state))
        self._state, self.is_changed = state, False
        self.latest, self.events = max(latest or 0, self.progress.issued), events or 0

    def _read_settings(self, about: Any) -> None:
        with self.intact(", in its settings"):
            if about != self._about:
                fields = json.loads(about)
                check_version(self.name, fields.pop("version", 1), VERSION)
                del fields["uuid"]
                (settings := Settings(**fields)).kind.best(settings.kind.miss)
                self._about, self.settings = about, settings

    def _view_as_of_today(self, version: int) -> None:
        """Temporary views hide the old tables, until the transaction is rolled back."""
        if version == 1:  # It learned each reward as it came.
            feedback, progress = _read_state(self.settings, {})
            times = [each for (each,) in self.execute("SELECT time FROM decisions ORDER BY number")]
            for number, time, reward in self.execute(_HEARD_IN_VERSION_1):
                if (best := self.settings.kind.best(unpacked(reward))) is not None:
                    feedback.hear(max(bisect_right(times, time) - number, 0), best)
            progress.clock = [times[-1], max(times)] if times else []
            self.execute("CREATE TEMP TABLE held (decision INTEGER PRIMARY KEY, reward)")
            self.execute("CREATE TEMP TABLE feedback (state)")
            self.execute("INSERT INTO feedback VALUES (?)", (_state_of(feedback, progress),))
        for table, rows in _AS_OF_TODAY.items():
            self.execute(f"CREATE TEMP VIEW {table} AS {rows}")
        self.execute(
            f"CREATE TEMP TABLE outcomes ({_TABLES['outcomes'].format(**self.store.types)})"
        )
        self.execute(f"INSERT INTO outcomes {_OLD_OUTCOMES}", (bool(self.settings.timeout),))

    def _migrate(self) -> None:
        """Make those views the tables. Only SQLite has older versions."""
        made = ("outcomes", "events", "origin", "feedback")
        for table in made:
            self.execute(f"CREATE TABLE new_{table} ({_TABLES[table].format(**self.store.types)})")
            self.execute(f"INSERT INTO new_{table} SELECT * FROM {table}")
        for table in _AS_OF_TODAY:
            self.execute(f"DROP VIEW temp.{table}")
        for table in ("outcomes", "events", "feedback", "held", "late"):
            self.execute(f"DROP TABLE {table}")
        for table in made:
            self.execute(f"ALTER TABLE new_{table} RENAME TO {table}")
        self.execute("ALTER TABLE decisions ADD unit TEXT")
        self.execute("ALTER TABLE decisions ADD held_out INTEGER")
        self.execute(_HELD)
        self.store.set_version(VERSION)


def store_at(place: str | os.PathLike[str]) -> Store:
    if not (scheme := scheme_of(place)):
        return SharedFile(place)
    if scheme not in ("postgresql", "postgres"):
        raise InputError(
            "A decider lives in a file, or at a postgresql:// URL. "
            f"It does not support {scheme}:// URLs."
        )
    require_extra("psycopg", "postgres", "A decider on PostgreSQL")
    from .postgres import PostgresSchema

    return PostgresSchema(place)  # type: ignore[arg-type]


def is_decider_file(place: Any) -> bool:
    """Or the URL of a decider."""
    return (scheme_of(place) or "").startswith("postgres") or is_sqlite_file(place)


def create_file(store: Store, settings: Settings, snapshot: Snapshot) -> None:
    first: Statements = [
        ("INSERT INTO about VALUES (?)", (_about(settings),)),
        ("INSERT INTO feedback VALUES ('{}')", ()),
        *((f"INSERT INTO {table} VALUES (?, ?, ?)", snapshot) for table in ("snapshot", "origin")),
    ]
    store.create([*_schema(store.types), *first], VERSION)


def decision_id(number: int, token: int) -> str:
    return f"{number}-{token:016x}"


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


class intact:
    """Around the reading of stored values. Within one `place`, any refusal is of damage."""

    def __init__(self, name: object, place: str = "") -> None:
        self._name, self._place = str(name), place

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        is_told = isinstance(error, CBGymError) and (not self._place or self._name in str(error))
        if isinstance(error, _OF_BAD_VALUES) and not is_told:
            raise InputError(f"{self._name} is damaged{self._place}: {error}") from error


def _schema(types: dict[str, str]) -> Statements:
    tables = (f"CREATE TABLE {name} ({own.format(**types)})" for name, own in _TABLES.items())
    return [(each, ()) for each in (*tables, _HELD)]


def _about(settings: Settings) -> str:
    return json.dumps(asdict(settings) | {"version": VERSION, "uuid": uuid.uuid4().hex})


def _read_state(settings: Settings, state: dict[str, Any]) -> tuple[Maturity, Progress]:
    progress = Progress(**{name: state.pop(name) for name in Progress.__slots__ if name in state})
    lags = LagModel(*state.pop("lags", ()))
    feedback = Maturity(settings.timeout, settings.default_reward or 0.0, **state, lags=lags)
    sum([*feedback.hits, *feedback.misses, *progress.clock, feedback.timeout or 0])  # All numbers.
    return feedback, progress


def _state_of(feedback: Maturity, progress: Progress) -> Any:
    state = {name: getattr(feedback, name) for name in Maturity.__slots__[2:-1]}
    state |= {name: getattr(progress, name) for name in Progress.__slots__}
    state["lags"] = (lags := feedback.lags).counts, lags.quantiles, lags.owed
    return _write(state)


_write = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
