"""Decides where runs are played, and in which order."""

import contextlib
import functools
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

from ..plan.task import RunOutcome, Task
from ..play.run import attempt
from ..progress import Progress
from .orders import Answer, Died, Dispatch, one_thread

WORTH_WORKERS_SECONDS = 2.0
"""About what it costs to start workers. Less work than this is done in the calling process."""

_TRIAL_SECONDS = 0.5


class _TooLong(BaseException):
    """Stops a run that workers should take over. An agent's `except Exception` lets it pass."""


def play_all(
    tasks: list[Task], jobs: int, client: Any, progress: Progress
) -> Generator[tuple[Task, RunOutcome]]:
    """Each task with its outcome, as they finish."""
    if client is not None and tasks:
        from .cluster import send

        yield from _play_elsewhere(tasks, progress, functools.partial(send, client=client))
        return
    done = 0
    if jobs == 1 or sum(task.guessed_seconds for task in tasks) < WORTH_WORKERS_SECONDS:
        for finished in _play_here(tasks, progress, while_short=jobs > 1):
            done += 1
            yield finished
    if done < len(tasks):
        from . import processes

        yield from _play_elsewhere(
            tasks[done:], progress, functools.partial(processes.send, jobs=jobs)
        )


def _play_elsewhere(
    tasks: list[Task], progress: Progress, send: Callable[..., Generator[tuple[Task, Answer]]]
) -> Iterator[tuple[Task, RunOutcome]]:
    """`send` carries orders to workers and their answers back, by pipes or by Dask.

    A run whose worker dies is tried again last, and alone: another run may have been to blame.
    """
    dispatch, batches = Dispatch(tasks), [_longest_first(tasks)]
    for batch in batches:
        with contextlib.closing(send(batch, dispatch, progress)) as answers:
            for task, answer in answers:
                if not isinstance(answer, Died):
                    yield task, dispatch.outcome(task, answer)
                elif batch is batches[0]:
                    progress.notice(f"A worker {answer.how} during {task.place}; trying again.")
                    batches.append([task])
                else:
                    yield task, task.failure(f"Its worker {answer.how}, twice.")


def _longest_first(tasks: list[Task]) -> list[Task]:
    """But first one run of each compiled agent, so that one worker compiles it for all."""
    ordered = sorted(tasks, key=lambda task: (-task.guessed_seconds, task.seed))
    first = {type(task.agent.template): task for task in reversed(ordered) if task.agent.fuses}
    compiling = set(first.values())
    return sorted(ordered, key=lambda task: task not in compiling)


def _play_here(
    tasks: list[Task], progress: Progress, while_short: bool
) -> Iterator[tuple[Task, RunOutcome]]:
    """With `while_short`, stop once the pace so far says that workers will pay."""
    total = sum(task.guessed_seconds for task in tasks) if while_short else 0.0
    began, behind, played = time.perf_counter(), 0.0, 0

    def too_long(done: float) -> bool:
        spent = time.perf_counter() - began
        return spent > _TRIAL_SECONDS and spent * (total - done) > WORTH_WORKERS_SECONDS * done

    def advance(rounds: int) -> None:
        nonlocal played
        played += rounds
        progress.advance(task, rounds)
        may_stop = while_short and task is not tasks[-1] and played < task.env.rounds / 2
        if may_stop and too_long(behind + task.guessed_seconds * played / task.env.rounds):
            raise _TooLong

    with one_thread():
        for task in tasks:
            if while_short and task is not tasks[-1] and too_long(behind):
                return
            played = 0
            progress.begin(task)
            try:
                outcome = attempt(task, advance)
            except _TooLong:
                return
            yield task, outcome
            behind += task.guessed_seconds if while_short else 0.0
