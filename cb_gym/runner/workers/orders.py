"""A run in another process: the order that goes there, and the reply that comes back.

The user's code travels by value, since a worker may be unable to import it.
"""

import contextlib
import functools
import io
import pickle
import sys
import threading
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
from threadpoolctl import ThreadpoolController

from ...compiled.native.cache import IMPLEMENTATIONS
from ...core.errors import InputError
from ..plan.task import Advance, RunOutcome, Task
from ..play.run import attempt
from ..versions import is_users

# RL libraries draw from global generators, so a worker with threads plays one run at a time.
_ONE_RUN = threading.Lock()


@dataclass(frozen=True)
class Pickled:
    """An env or an agent. It travels once for all its runs."""

    name: str
    content: bytes = field(compare=False, repr=False)


@dataclass(frozen=True)
class Order:
    """The rest of a `Task`. It is no tuple, which Dask would take apart."""

    seed: int
    keep_agent: bool
    log: Path | None


class Reply(NamedTuple):
    outcome: bytes
    warned: list[tuple[str, type[Warning], str, int]]


class Died(NamedTuple):
    """What became of a worker that gave no reply, as in "exited with code 1"."""

    how: str


Answer = Reply | Died | str
"""Text says why there is no reply from a worker that lives."""


def one_thread() -> AbstractContextManager[Any]:
    """Sums split among threads round differently, and `seconds` should mean one core."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@functools.lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """The search takes milliseconds, and only an import can change what it finds."""
    return ThreadpoolController()


def fulfil(env: Pickled, agent: Pickled, order: Order, advance: Advance) -> Answer:
    """The worker's side."""
    with _ONE_RUN, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")  # The caller's own filters decide what is shown.
        try:
            (env_entry, env_classes), (agent_entry, agent_classes) = _unpack(env), _unpack(agent)
            with one_thread():
                outcome = attempt(Task(env_entry, agent_entry, **vars(order)), advance)
            content = _pack_outcome(outcome, env_classes + agent_classes)
        except Exception as error:
            return f"It cannot travel between processes: {type(error).__name__}: {error}"
    warned = {
        (str(each.message), _importable(each.category), each.filename, each.lineno): None
        for each in caught
    }
    return Reply(content, list(warned))


def _importable(category: type[Warning]) -> type[Warning]:
    return next(each for each in category.__mro__ if not is_users(each.__module__))


class Dispatch:
    """The caller's side: packs each env and agent once, and opens the replies."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._packed: dict[Any, tuple[Pickled, list[type]]] = {}
        self._warned: set[Any] = set()
        for task in tasks:
            for kind, entry in (("env", task.env), ("agent", task.agent)):
                if entry not in self._packed:
                    self._packed[entry] = _pack(entry, f"{kind} {entry.label}")

    def order(self, task: Task) -> tuple[Pickled, Pickled, Order]:
        order = Order(task.seed, task.keep_agent, task.log)
        return self._packed[task.env][0], self._packed[task.agent][0], order

    def outcome(self, task: Task, reply: Reply | str) -> RunOutcome:
        if isinstance(reply, str):
            return task.failure(reply)
        try:
            for warning in reply.warned:
                if warning not in self._warned:
                    warnings.warn_explicit(*warning)
                    self._warned.add(warning)
            classes = self._packed[task.env][1] + self._packed[task.agent][1]
            return _unpack_outcome(reply.outcome, classes)
        except Exception as error:  # A filter may turn a warning into an error.
            return task.failure(error)


@functools.lru_cache(maxsize=16)
def _unpack(pickled: Pickled) -> tuple[Any, list[type]]:
    """What was packed, and the user's classes that came with it."""
    unpickler = pickle.Unpickler(io.BytesIO(pickled.content))
    return unpickler.load(), unpickler.load()


def _pack(value: Any, what: str) -> tuple[Pickled, list[type]]:
    # A module's code may use a global that cannot travel; a worker may then still import it.
    with contextlib.suppress(Exception), _users_modules_by_value():
        return _packed(value)
    try:
        return _packed(value)
    except Exception as error:
        raise InputError(
            f"The {what} cannot be sent to a worker: {error}. "
            "Open files and connections in reset, or run with one job."
        ) from error


def _pack_outcome(value: Any, classes: Sequence[type]) -> bytes:
    """`classes` go back by number: a copy would overwrite the methods of the user's own."""
    numbers = {id(each): number for number, each in enumerate(classes)}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return numbers.get(id(value))

    Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _unpack_outcome(content: bytes, classes: Sequence[type]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return classes[number]

    return Unpickler(io.BytesIO(content)).load()


def _packed(value: Any) -> tuple[Pickled, list[type]]:
    classes: dict[type, None] = {}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type) and is_users(value.__module__):
                classes[value] = None
            return super().reducer_override(value)

    pickler = Pickler(buffer := io.BytesIO())
    pickler.dump(value)
    pickler.dump(listed := list(classes))
    return Pickled(uuid.uuid4().hex, buffer.getvalue()), listed


@contextlib.contextmanager
def _users_modules_by_value() -> Iterator[None]:
    # Kernels are registered by importing their module, so a worker has to import it.
    with_kernels = {each.__module__ for bodies in IMPLEMENTATIONS.values() for each in bodies}
    left = {"__main__", *with_kernels, *cloudpickle.list_registry_pickle_by_value()}
    users = {top for top in {name.partition(".")[0] for name in list(sys.modules)} if is_users(top)}
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in users
        and name not in left
        and type(module) is ModuleType
        and module.__name__ == name
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
