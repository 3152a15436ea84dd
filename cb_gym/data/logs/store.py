"""What a decider asks of a database. SQLite and PostgreSQL each answer in their own dialect."""

import contextlib
import os
import re
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.errors import InputError

PATIENCE = 120.0  # Seconds. Another process may be compiling a kernel while it holds the store.

Statements = Iterable[tuple[str, Sequence[Any]]]

_SCHEME = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]+):/")  # A `Path` has lost the second slash.


class AlreadyThereError(InputError, FileExistsError):
    """A store is never written over."""


class Store(ABC):
    """Hold `lock` to use it. It connects when needed, so it may be closed at any other time.

    Statements are in the SQL that both dialects share, with `?` for a value.

    Attributes:
        name, path: for messages, and to open it again. Neither holds a password.
        address: all that another process needs to open it.
        types: its words for the types of columns.
        is_backup: it is then only read, until `begin` puts it to use.
    """

    name: str
    path: Any
    address: str
    types: dict[str, str]
    is_backup = False

    def __init__(self) -> None:
        self.lock = threading.RLock()
        with forking:
            _stores.add(self)

    @abstractmethod
    def create(self, statements: Statements, version: int) -> None:
        """It appears whole or not at all, and of several processes that make it one wins."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def execute(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one statement to its end, and return its rows."""

    def write(self, statement: str, values: Sequence[Any] = ()) -> None:
        """The same, for one with no rows. It may wait, and be sent with the next."""
        self.execute(statement, values)

    def read_ahead(self, statement: str, values: Sequence[Any]) -> None:  # noqa: B027
        """Send a query along with the next `execute`, and keep its rows for the one after."""

    @abstractmethod
    def begin(self) -> bool:
        """Become the one writer. True if it is sure that none has written since its last turn."""

    @abstractmethod
    def begin_reading(self) -> None:
        """See the store as it is at one moment, until `roll_back`."""

    @abstractmethod
    def roll_back(self) -> None: ...

    @abstractmethod
    def set_durable(self, durable: bool) -> None:
        """Whether a commit waits for the disk. Call it between transactions."""

    @abstractmethod
    def scrub(self, thoroughly: bool) -> None:
        """Leave no trace of deleted rows. Done thoroughly, it writes all the others anew."""

    @abstractmethod
    def close(self) -> None: ...

    def version(self) -> int | None:
        """Of the format, if it is kept outside the tables."""
        return None

    def set_version(self, version: int) -> None:
        """Only a store that can be of an older one need say."""
        raise NotImplementedError

    @property
    def is_untidy(self) -> bool:
        """Whether it is time for `tidy`."""
        return False

    def tidy(self) -> None:  # noqa: B027
        """Upkeep between transactions, which takes a while."""


def scheme_of(place: Any) -> str | None:
    """None for the path of a file."""
    found = isinstance(place, str | os.PathLike) and _SCHEME.match(os.fspath(place))
    return found[1] if found else None


# A connection that crosses a fork believes in locks that the child does not hold, and so does any
# that the child opens beside it. So all are closed first, between two calls.

forking, peeking = threading.RLock(), threading.RLock()
_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()
_held = contextlib.ExitStack()


def _before_fork() -> None:
    forking.acquire()
    _held.callback(forking.release)
    for store in list(_stores):
        _held.enter_context(store.lock)
        store.close()
    _held.enter_context(peeking)


def _after_fork() -> None:
    _held.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
