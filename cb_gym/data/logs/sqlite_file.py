"""An SQLite file that threads, forks and processes share, and that a backup may replace."""

import contextlib
import io
import os
import sqlite3
import threading
import time
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import CBGymError, InputError, RunError

APPLICATION_ID = int.from_bytes(b"cbgm")

_PATIENCE = 120.0  # Seconds. Another process may be compiling a kernel while it holds the file.
_PAUSE = 0.0005
_MOST_WAL_BYTES = 2**22


class SharedFile:
    """Hold `lock` to use it. It connects when needed, so it may be closed at any other time.

    A file in use is in WAL mode, and a backup is not. So a WAL beside a backup is of the file that
    the backup has replaced, and SQLite, which would mix the two, must never see it.

    Attributes:
        is_backup: it is then only read, until `begin` puts it to use.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.path = os.fspath(path), Path(path).expanduser().absolute()
        self.lock, self._wal_path = threading.RLock(), Path(f"{self.path.resolve()}-wal")
        self._connection: sqlite3.Connection | None = None
        with _forking:
            _files.add(self)

    def execute(self, statement: str, values: Any = ()) -> list[Any]:
        """Run one statement to its end, and return its rows."""
        connection, deadline = self._connection or self._connect(), None
        while True:  # SQLite's own waits grow to 100 ms, and a busy process would starve the rest.
            try:
                return connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                deadline = deadline or time.monotonic() + _PATIENCE
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise _explained(error, self.name) from error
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

    def begin(self) -> None:
        """Start a transaction that writes."""
        while True:
            self.refresh()
            if self.is_backup:
                self._put_to_use()
                continue
            self.execute("BEGIN IMMEDIATE")
            if self._is_replaced():  # While it waited.
                continue
            if os.fstat(self._wal.fileno()).st_size > _MOST_WAL_BYTES:
                self._checkpoint()
            return

    def roll_back(self) -> None:
        if self._connection is not None and self._connection.in_transaction:
            self._connection.rollback()

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        self.refresh()
        with new_file(path, "DELETE") as copy:
            (self._connection or self._connect()).backup(copy)

    def close(self) -> None:
        with self.lock, _peeking:
            if self._connection is not None:
                self._before_closing()
                self._connection.close()
                del self._raw, self._wal
            self._connection = None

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
            connection.execute("PRAGMA busy_timeout = 0")
            if not self.is_backup:
                wal = _Raw(self._wal_path, "r+" if os.access(self._wal_path, os.W_OK) else "r")
            on_failure.pop_all()
        self._before_closing = weakref.finalize(self, _empty_if_stale, raw, wal)
        self._connection, self._raw, self._wal = connection, raw, wal
        return connection

    def _is_replaced(self) -> bool:
        return not (self._raw.is_at(self.path) and (self.is_backup or self._raw.is_in_wal_mode()))

    def _checkpoint(self) -> None:
        """Only under the write lock: before SQLite 3.51.3, a commit in a checkpoint can be lost."""
        with _explaining(self.name), contextlib.closing(_opened(self.path)) as other:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self.execute("COMMIT")  # Only a later transaction can start the WAL afresh.
        self.execute("BEGIN IMMEDIATE")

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
        with _peeking:
            return _raws.get(key := path.stat()[1:3]) or _raws.setdefault(key, cls(path))

    def is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(os.fstat(self.fileno()), os.stat(path))
        except FileNotFoundError:
            return False

    def is_in_wal_mode(self) -> bool:
        with _peeking:
            self.seek(18)
            return self.read(1) == b"\2"

    def __del__(self) -> None:
        self.close()


def _empty_if_stale(raw: _Raw, wal: _Raw) -> None:
    """As it closes, SQLite would write the WAL into a backup that was copied over the file."""
    if wal.writable() and not raw.is_in_wal_mode():
        wal.truncate(0)


class AlreadyThereError(InputError, FileExistsError):
    """A file is never written over."""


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


def is_decider_file(path: Any) -> bool:
    """Only SQLite may look: closing the file in any other way drops this process's locks on it."""
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(os.path.expanduser(path)):
        return False
    try:
        with _forking, contextlib.closing(_opened(Path(path).expanduser(), "immutable=1")) as own:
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
        address, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, uri=True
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
        sqlite3.SQLITE_BUSY: f"another process has held it for {_PATIENCE:g} seconds",
    }
    return RunError(
        f"Cannot use {name}: {causes.get(code, error)}. This call stored nothing, and all that "
        "was stored before is whole."
    )


_raws: "weakref.WeakValueDictionary[tuple[int, ...], _Raw]" = weakref.WeakValueDictionary()
_peeking = threading.RLock()

# A connection that crosses a fork believes in locks that the child does not hold, and so does any
# that the child opens beside it. So all are closed first, between two calls.

_files: "weakref.WeakSet[SharedFile]" = weakref.WeakSet()
_forking = threading.RLock()
_held = contextlib.ExitStack()


def _before_fork() -> None:
    _forking.acquire()
    _held.callback(_forking.release)
    for file in list(_files):
        _held.enter_context(file.lock)
        file.close()
    _held.enter_context(_peeking)


def _after_fork() -> None:
    _held.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
