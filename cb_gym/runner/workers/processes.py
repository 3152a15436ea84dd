"""Plays runs in local worker processes.

They are joblib's processes, each on a pipe of its own. Its pool would not do: one dead worker
breaks it for all, it cannot say which run was to blame, and it takes importing torch for a leak.
"""

import _thread
import contextlib
import logging
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from multiprocessing.connection import wait
from typing import Any

from ...core.errors import RunError
from ..plan.task import Task
from ..progress import Progress
from .orders import Answer, Died, Dispatch, Order, Pickled, fulfil

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_SECONDS_TO_EXIT = 3


def send(
    tasks: list[Task], dispatch: Dispatch, progress: Progress, jobs: int
) -> Generator[tuple[Task, Answer]]:
    waiting = deque(tasks)
    workers: dict[Any, _Worker] = {}
    dismissed: list[_Worker] = []
    try:
        while waiting or workers:
            while waiting and len(workers) < jobs:
                worker = _Worker(waiting.popleft())
                workers[worker.pipe] = worker
            for pipe in wait(list(workers)):
                worker = workers[pipe]
                task, (kind, content) = worker.task, worker.receive()
                if kind == "ready":
                    worker.begin(task, dispatch, progress)
                elif kind == "rounds":
                    progress.advance(task, content)
                elif kind == "notice":
                    progress.notice(content)
                elif kind == "died":
                    yield task, Died(workers.pop(pipe).stop())
                else:
                    if waiting:  # First, so that it works while the result is stored.
                        worker.begin(waiting.popleft(), dispatch, progress)
                    else:
                        dismissed.append(workers.pop(pipe))
                        worker.pipe.close()
                    yield task, content
    finally:
        for pipe in workers:
            pipe.close()
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        for worker in (*dismissed, *workers.values()):
            worker.stop(deadline - time.monotonic())


class _Worker:
    def __init__(self, task: Task) -> None:
        from joblib.externals.loky.backend import get_context

        self.task = task
        self._has: set[str] = set()
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = get_context("loky").Process(
            target=_serve, args=(theirs, sys.stdout is sys.stderr), env=_ONE_THREAD
        )
        try:
            with _deaf_to_ctrl_c():
                self._process.start()
        except OSError as error:
            raise RunError(f"Cannot start a worker: {error}. Run with fewer jobs.") from error
        finally:
            theirs.close()

    def begin(self, task: Task, dispatch: Dispatch, progress: Progress) -> None:
        self.task = task
        env, agent, order = dispatch.order(task)
        new = [each for each in (env, agent) if each.name not in self._has]
        self._has.update(each.name for each in new)
        progress.begin(task)
        with contextlib.suppress(OSError):  # If it is dead, `receive` will say so.
            self.pipe.send((new, env.name, agent.name, order))

    def receive(self) -> tuple[str, Any]:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self._process.join(1)
            return "died", None

    def stop(self, seconds: float = 0) -> str:
        """End the process, unless it exits within `seconds`, and say how it had ended."""
        self.pipe.close()
        self._process.join(max(seconds, 0))
        code = self._process.exitcode
        if code is None:
            with contextlib.suppress(OSError):
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._process.join()
        if code is None or code >= 0:
            return f"exited with code {code}"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started meanwhile stays deaf: the caller answers Ctrl-C, and ends its workers."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or handler is None:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _serve(pipe: Any, print_to_stderr: bool) -> None:
    """The inside of a worker: it plays what the pipe orders, and sends a kind and its content."""
    if print_to_stderr:
        os.dup2(2, 1)
    orders: queue.SimpleQueue[tuple[list[Pickled], str, str, Order] | None] = queue.SimpleQueue()
    dismissed, playing = threading.Event(), threading.Event()

    def interrupt(*_: Any) -> None:
        if dismissed.is_set() and playing.is_set():  # An idle worker is leaving already.
            raise KeyboardInterrupt

    def tell(kind: str, content: Any) -> None:
        with contextlib.suppress(OSError):
            pipe.send((kind, content))

    def listen() -> None:
        try:
            while True:
                orders.put(pipe.recv())
        except (EOFError, OSError):
            # The caller is done or gone. An ordinary exit flushes the files of the user's code.
            dismissed.set()
            _thread.interrupt_main()
            orders.put(None)
            time.sleep(_SECONDS_TO_EXIT)
        finally:
            os._exit(0)

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell("notice", record.getMessage())

    logging.getLogger("cb_gym").addHandler(Notices())
    logging.getLogger("cb_gym").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, interrupt)
    held: dict[str, Pickled] = {}
    with contextlib.suppress(KeyboardInterrupt):
        threading.Thread(target=listen, daemon=True).start()
        tell("ready", None)
        for new, env, agent, order in iter(orders.get, None):
            held |= {each.name: each for each in new}
            playing.set()
            answer = fulfil(held[env], held[agent], order, lambda rounds: tell("rounds", rounds))
            playing.clear()
            sys.stdout.flush()
            tell("answer", answer)
