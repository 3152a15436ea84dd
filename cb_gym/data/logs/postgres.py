"""A schema of a PostgreSQL database, which the deciders of many machines share."""

import contextlib
import re
import weakref
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from ...core.errors import CBGymError, InputError, RunError
from .store import PATIENCE, AlreadyThereError, Statements, Store

_USUAL = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
_URL = re.compile(r"(postgres(?:ql)?://)(?:([^:@/?]*)(?::[^@/?]*)?@)?([^@?]*)(?:\?([^@]*))?")
_PREPARABLE, _USES_TO_PREPARE = {"SELECT", "INSERT", "UPDATE"}, 8
_SHOWN = "host", "port", "dbname", "user", "decider"


class PostgresSchema(Store):
    """Writers take turns by an advisory lock. Statements go in batches, to save round trips."""

    types = {"whole": "BIGINT", "real": "FLOAT8", "any": "TEXT", "bytes": "BYTEA"}  # noqa: RUF012

    def __init__(self, url: str) -> None:
        malformed = InputError(
            "A URL is text such as postgresql://user:password@host/database?decider=offers. "
            "Percent-encode any @, /, ? or % within a part, and name a decider by a-z, 0-9 and _."
        )
        if not (parts := isinstance(url, str) and _URL.fullmatch(url)):
            raise malformed
        query = [each.partition("=") for each in (parts[4] or "").split("&") if each]
        decider = next((f"_{value}" for key, _, value in query if key == "decider"), "")
        others = "&".join("".join(each) for each in query if each[0] != "decider")
        if not re.fullmatch(r"(_[a-z0-9_]{1,50})?", decider):
            raise malformed
        try:
            self._options: Any = _USUAL | conninfo_to_dict(f"{url.partition('?')[0]}?{others}")
        except (psycopg.Error, UnicodeError):
            raise malformed from None  # Its message may quote the password.
        shown = "&".join("".join(each) for each in query if each[0] in _SHOWN)
        self.name = f"{parts[1]}{parts[2] + '@' if parts[2] else ''}{parts[3]}?{shown}".rstrip("?")
        self.path, self.address, self._schema = self.name, url, f"cb_gym{decider}"
        turn = (
            f"pg_advisory_xact_lock({zlib.crc32(b'cb-gym') << 31 | zlib.crc32(decider.encode())})"
        )
        self._take_turn = f"SELECT {turn}"
        self._cursor: Any = None
        self._queued: list[str] = []
        self._early: tuple[Any, ...] | None = None  # The query that `read_ahead` has queued.
        self._ahead: dict[Any, list[Any]] = {}  # Its rows, until the next statement.
        self._durable = True
        super().__init__()

    def create(self, statements: Statements, version: int) -> None:
        try:
            self.begin()
            self.write(f"CREATE SCHEMA {self._schema}")
            for statement, values in statements:
                self.write(statement, values)
            self.execute("COMMIT")
        finally:
            self.close()

    def exists(self) -> bool:
        return bool(self.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (self._schema,)))

    def execute(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        if self._ahead and (rows := self._ahead.pop((statement, *values), None)) is not None:
            return rows
        early = self._early
        self.write(statement, values)
        batch, self._queued = self._queued, []
        try:
            (cursor := self._cursor).execute(";".join(batch))
            if early and len(batch) > 1:  # Else it went with a `PREPARE`.
                self._ahead[early] = cursor.set_result(-2).fetchall()
            return cursor.fetchall() if cursor.set_result(-1).pgresult.nfields else []
        except psycopg.Error as error:
            raise self._explained(error, statement == "COMMIT") from None

    def write(self, statement: str, values: Sequence[Any] = ()) -> None:
        cursor = self._cursor or self._connect()
        self._early, self._ahead = None, {}
        self._uses[statement] += 1
        if self._uses[statement] >= _USES_TO_PREPARE and statement.lstrip()[:6] in _PREPARABLE:
            statement = self._prepared.get(statement) or self._prepare(statement)
        else:
            statement = statement.replace("?", "%s")
        self._queued.append(cursor.mogrify(statement, values) if values else statement)

    def read_ahead(self, statement: str, values: Sequence[Any]) -> None:
        self.write(statement, values)
        self._early = statement, *values

    def begin(self) -> bool:
        self.write("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.write(self._take_turn)
        return False

    def begin_reading(self) -> None:
        self.write("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def roll_back(self) -> None:
        self._queued, self._early, self._ahead = [], None, {}
        if self._cursor is not None and self._cursor.connection.info.transaction_status:
            try:
                self._cursor.execute("ROLLBACK")
            except psycopg.Error:
                self.close()

    def set_durable(self, durable: bool) -> None:
        if durable != self._durable:
            self._durable = durable
            self.execute(self._safety)

    def scrub(self, thoroughly: bool) -> None:
        self.execute(f"VACUUM {'FULL' * thoroughly} decisions, outcomes, events, snapshot")

    def close(self) -> None:
        with self.lock:
            if self._cursor is not None:
                self._closing()
            self._cursor, self._queued, self._early, self._ahead = None, [], None, {}

    @property
    def _safety(self) -> str:
        return f"{'RE' * self._durable}SET synchronous_commit{' = off' * (not self._durable)}"

    def _prepare(self, statement: str) -> str:
        """Planning a short statement takes longer than running it."""
        name, (first, *rest) = f"own_{len(self._prepared)}", statement.split("?")
        numbered = first + "".join(f"${at}{part}" for at, part in enumerate(rest, 1))
        self.execute(f"PREPARE {name} AS {numbered}")
        values = f"({', '.join(['%s'] * len(rest))})" * bool(rest)
        return self._prepared.setdefault(statement, f"EXECUTE {name}{values}")

    def _connect(self) -> Any:
        self._uses: Counter[str] = Counter()
        self._prepared: dict[str, str] = {}
        try:
            connection = psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)
            self._cursor = psycopg.ClientCursor(connection)
            self._closing = weakref.finalize(self, connection.close)
            # A machine that hangs in its turn must not hold up the others for good.
            self._cursor.execute(
                f"SET search_path = {self._schema}; SET jit = off; "
                f"SET lock_timeout = '{PATIENCE:g}s'; "
                f"SET idle_in_transaction_session_timeout = '{PATIENCE / 2:g}s'; {self._safety}"
            )
        except psycopg.Error as error:
            self.close()
            raise RunError(f"Cannot connect to {self.name}: {_cause(error)}") from None
        return self._cursor

    def _explained(self, error: psycopg.Error, in_commit: bool) -> CBGymError:
        if self._cursor.connection.closed:
            self.close()
            stored = "may or may not be stored" if in_commit else "stored nothing"
            return RunError(
                f"The connection to {self.name} was lost: {_cause(error)}. This call {stored}, and "
                "the next one connects again."
            )
        if isinstance(error, errors.DuplicateSchema):
            return AlreadyThereError(
                f"{self.name} exists already. Open it with Decider(url), or name another by "
                "?decider=… in the URL."
            )
        if isinstance(error, errors.UndefinedTable):
            with contextlib.suppress(CBGymError):
                self.roll_back()
                if not self.exists():
                    return InputError(f"{self.name} has no decider. Decider.create makes one.")
        if isinstance(
            error, errors.UndefinedTable | errors.UndefinedColumn | errors.IntegrityError
        ):
            return InputError(f"{self.name} is damaged: {_cause(error)}.")
        return RunError(f"Cannot use {self.name}: {_cause(error)}. This call stored nothing.")


def _cause(error: psycopg.Error) -> str:
    """Later lines quote the statement, and so a user's record."""
    return str(error).partition("\n")[0].rstrip(".")
