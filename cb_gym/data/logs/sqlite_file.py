"""An SQLite file that threads, forks and processes share, and that a backup may replace."""

import contextlib
import functools
import io
import os
import sqlite3
import time
import uuid
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import CBGymError, InputError, RunError
from .store import PATIENCE, AlreadyThereError, Statements, Store, forking, peeking

APPLICATION_ID = int.from_bytes(b"cbgm")

_PAUSE = 0.0005
_MOST_WAL_BYTES = 2**22
_PAGE_BYTES = 1024  # A commit writes a whole page of each table that it touches.
_TURNS_A_LOOK = 8  # At the size of the WAL.


class SharedFile(Store):
    """
    A file in use is in WAL mode, and a backup is not. So a WAL beside a backup is of the file that
    the backup has replaced, and SQLite, which would mix the two, must never see it.
    """

    types = {"whole": "INTEGER", "real": "REAL", "any": "", "bytes": "BLOB"}  # noqa: RUF012

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.path = os.fspath(path), Path(path).expanduser().absolute()
        self.address, self._wal_path = os.fspath(self.path), Path(f"{self.path.resolve()}-wal")
        self._connection: sqlite3.Connection | None = None
        self._seen: Any = None  # The version of the data, as of its last turn.
        self._durable, self._has_waited, self._turns, self._wal_size = True, False, 0, 0
        super().__init__()

    def create(self, statements: Statements, version: int, is_backup: bool = False) -> None:
        with new_file(self.name, "DELETE" if is_backup else "WAL") as connection:
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version};"
            connection.executescript(f"BEGIN; {marks}")
            for statement, values in statements:
                connection.execute(statement, values)
            connection.execute("COMMIT")

    def exists(self) -> bool:
        return self.path.exists()

    def execute(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        connection, deadline = self._connection or self._connect(), None
        while True:  # SQLite's own waits grow to 100 ms, and a busy process would starve the rest.
            try:
                return connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                deadline = deadline or time.monotonic() + PATIENCE
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise _explained(error, self.name) from error
            self._has_waited = True
            time.sleep(_PAUSE)

    def refresh(self) -> None:
        """Turn to the file that is at the path now."""
        if self._connection is not None and self._is_replaced():
            if self.path.exists() and not self._raw.is_at(self.path):
                with self._alone():  # What was moved here may be any copy, in WAL mode too.
                    if self._wal.is_at(self._wal_path):
                        self._remove_wal()
            self.close()
        if self._connection is None:
            self._connect()

    def begin(self) -> bool:
        while True:
            self.refresh()
            if self.is_backup:
                self._put_to_use()
                continue
            self._has_waited = False
            self.execute("BEGIN IMMEDIATE")
            if not (self._has_waited and self._is_replaced()):
                break
        if not self._turns % _TURNS_A_LOOK:
            self._wal_size = os.fstat(self._wal.fileno()).st_size
        self._turns += 1
        before, self._seen = self._seen, self.execute("PRAGMA data_version")
        return bool(before == self._seen)

    def begin_reading(self) -> None:
        self.refresh()
        self.execute("BEGIN")

    def set_durable(self, durable: bool) -> None:
        if durable != self._durable:
            self._durable = durable
            self.execute(self._safety)

    def version(self) -> int:
        return int(self.execute("PRAGMA user_version")[0][0])

    def set_version(self, version: int) -> None:
        """Version 1 was made readable by all. One that others may write was shared on purpose."""
        for end in ("", "-wal", "-shm") * (self.version() == 1):
            with contextlib.suppress(OSError):
                if not os.stat(name := f"{self.path}{end}").st_mode & 0o022:
                    os.chmod(name, 0o600)
        self.execute(f"PRAGMA user_version = {version}")

    @property
    def is_untidy(self) -> bool:
        return self._wal_size > _MOST_WAL_BYTES

    def tidy(self) -> None:
        """Only under the write lock: before SQLite 3.51.3, a commit in a checkpoint can be lost."""
        try:
            self.begin()
            with _explaining(self.name), contextlib.closing(_opened(self.path)) as other:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self.execute("COMMIT")
            self.execute("BEGIN IMMEDIATE")  # The next write starts the WAL afresh, which is slow.
            self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.execute("COMMIT")
        finally:
            self.roll_back()
            self._seen, self._wal_size = None, 0

    def scrub(self, thoroughly: bool) -> None:
        """Deleted rows are zeroed, but a row that was once moved may have left a copy."""
        if thoroughly:
            self.execute("VACUUM")
        with _explaining(self.name), contextlib.closing(_opened(self.path)) as other:
            if other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:  # It locks.
                raise RunError(
                    f"An open reader still holds the deleted rows in {self.name}-wal. Try again."
                )

    def roll_back(self) -> None:
        if self._connection is not None and self._connection.in_transaction:
            self._connection.rollback()

    def close(self) -> None:
        with self.lock, peeking:
            if self._connection is not None:
                self._before_closing()
                self._connection.close()
                del self._raw, self._wal
            self._connection = self._seen = None

    def _connect(self) -> sqlite3.Connection:
        if not self.path.is_file():
            raise InputError(f"There is no file {self.name}. Decider.create makes one.")
        with _explaining(self.name), contextlib.ExitStack() as on_failure:
            raw = wal = _Raw.shared(self.path)
            is_shelved = not (self._wal_path.exists() or os.access(self.path.parent, os.W_OK))
            self.is_backup = is_shelved or not raw.is_in_wal_mode()
            connection = _opened(self.path, "immutable=1" if self.is_backup else "mode=rw")
            on_failure.callback(connection.close)
            if not _is_ours(connection):
                raise InputError(f"{self.name} is not the file of a cb-gym Decider.")
            connection.execute(f"PRAGMA journal_size_limit = {_MOST_WAL_BYTES}")
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute(self._safety)
            connection.execute("PRAGMA busy_timeout = 0")
            if not self.is_backup:
                wal = _Raw(self._wal_path, "r+" if os.access(self._wal_path, os.W_OK) else "r")
            on_failure.pop_all()
        self._before_closing = weakref.finalize(self, _empty_if_stale, raw, wal)
        self._connection, self._raw, self._wal = connection, raw, wal
        return connection

    @property
    def _safety(self) -> str:
        return f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}"

    def _is_replaced(self) -> bool:
        raw = self._raw
        return not (raw.is_at(self.address) and (self.is_backup or raw.is_in_wal_mode()))

    def _put_to_use(self) -> None:
        """A copy takes its place, since idle processes may still hold this one with its old WAL."""
        with self._alone(), _scratch(target := self.path.resolve()) as scratch:
            if self._raw.is_at(target):
                with contextlib.closing(_opened(scratch)) as copy:
                    (self._connection or self._connect()).backup(copy)
                    copy.execute("PRAGMA journal_mode = WAL")
                self._remove_wal()
                scratch.replace(target)

    def _remove_wal(self) -> None:
        Path(f"{self.path.resolve()}-shm").unlink(missing_ok=True)
        self._wal_path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """A lock that outlasts the file's replacement."""
        name = f"{self.path.resolve()}-lock"
        with _explaining(self.name), contextlib.closing(_opened(_private(name))) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield


class _Raw(io.FileIO):
    """A file, without SQLite. Closing it drops this process's locks on it, so all share one."""

    @classmethod
    def shared(cls, path: Path) -> "_Raw":
        with peeking:
            return _raws.get(key := path.stat()[1:3]) or _raws.setdefault(key, cls(path))

    @functools.cached_property
    def _own(self) -> os.stat_result:
        return os.fstat(self.fileno())

    def is_at(self, path: str | Path) -> bool:
        try:
            return os.path.samestat(self._own, os.stat(path))
        except FileNotFoundError:
            return False

    def is_in_wal_mode(self) -> bool:
        with peeking:
            self.seek(18)
            return self.read(1) == b"\2"

    def __del__(self) -> None:
        self.close()


def _empty_if_stale(raw: _Raw, wal: _Raw) -> None:
    """As it closes, SQLite would write the WAL into a backup that was copied over the file."""
    if wal.writable() and not raw.is_in_wal_mode():
        wal.truncate(0)


@contextlib.contextmanager
def new_file(path: str | os.PathLike[str], journal_mode: str) -> Iterator[sqlite3.Connection]:
    """It appears whole or not at all, and of several processes that make it one wins."""
    target = Path(path).expanduser().absolute()
    # SQLite would play the journal of a deleted file into the new one.
    if Path(f"{target}-wal").exists() and not target.exists():
        raise InputError(
            f"{path}-wal is left from an earlier {path}. Stop whatever uses it, and delete it and "
            f"{path}-shm."
        )
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _scratch(target) as scratch:
            with contextlib.closing(_opened(scratch)) as connection:
                connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
                yield connection
                connection.execute(f"PRAGMA journal_mode = {journal_mode}")
            os.link(scratch, target)
    except sqlite3.Error as error:
        raise _explained(error, os.fspath(path)) from error
    except OSError as error:
        if target.exists():
            raise AlreadyThereError(
                f"{path} exists already. Open it with Decider(path), or choose another name."
            ) from None
        raise InputError(f"Cannot create {path}: {error.strerror}.") from None


def is_sqlite_file(path: Any) -> bool:
    """Only SQLite may look: closing the file in any other way drops this process's locks on it."""
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(os.path.expanduser(path)):
        return False
    try:
        with forking, contextlib.closing(_opened(Path(path).expanduser(), "immutable=1")) as own:
            return _is_ours(own)
    except sqlite3.Error as error:
        return _code(error) == sqlite3.SQLITE_CORRUPT


@contextlib.contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    scratch = _private(beside.with_name(f".{uuid.uuid4().hex}.partial"))
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def _private(path: str | Path) -> Path:
    """SQLite gives a file's journals the file's own mode."""
    with contextlib.suppress(FileExistsError):
        Path(path).touch(0o600, exist_ok=False)
    return Path(path)


def _opened(path: Path, how: str = "mode=rw") -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?{how}"
    return sqlite3.connect(
        address, timeout=PATIENCE, isolation_level=None, check_same_thread=False, uri=True
    )


def _is_ours(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID)


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _explained(error, name) from error
    except OSError as error:
        raise InputError(f"Cannot use {name}: {error.strerror}.") from error


def _explained(error: sqlite3.Error, name: str) -> CBGymError:
    code = _code(error)
    if code == sqlite3.SQLITE_NOTADB:
        return InputError(f"{name} is not the file of a cb-gym Decider.")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
        return InputError(f"{name} is damaged: {error}.")
    causes = {
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk is full or failing, or the file is at its size limit",
        sqlite3.SQLITE_BUSY: f"another process has held it for {PATIENCE:g} seconds",
    }
    return RunError(
        f"Cannot use {name}: {causes.get(code, error)}. This call stored nothing, and all that "
        "was stored before is whole."
    )


_raws: "weakref.WeakValueDictionary[tuple[int, ...], _Raw]" = weakref.WeakValueDictionary()
