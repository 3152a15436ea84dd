"""A comparison under way: reuses what is stored, plays the rest, and collects the outcomes."""

import contextlib
import itertools
import statistics
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.errors import CBGymError, InputError, RunError
from ..core.record import Failure, Misfit, Pick, RunRecord
from ..core.wording import first_few, printable
from ..report.results import Results
from ..report.summary import ByAgent, by_pair, final, judged, overspent
from .plan.lineup import AgentEntry, EnvEntry
from .plan.task import RunOutcome, Task
from .progress import Progress
from .store.archive import Archive
from .workers.schedule import play_all

# Far from the seeds that people report, so that adding some changes no pick.
FIRST_TUNING_SEED = 1_000_000
_MOST_CAUSES_SHOWN = 10

Pair = tuple[EnvEntry, AgentEntry]


@dataclass
class Comparison:
    """Its lists fill as it goes, so they hold what had finished if it is cut short."""

    jobs: int
    client: Any
    archive: Archive | None
    progress: Progress
    misfits: list[Misfit]
    uniform_regrets: list[tuple[str, int, float]]
    picks: list[Pick] = field(default_factory=list)
    _reported: list[Task] = field(default_factory=list)
    _outcomes: dict[Task, RunOutcome] = field(default_factory=dict)

    def results(self, experiment: Mapping[str, Any] | None = None) -> Results:
        reported = (self._outcomes.get(task) for task in self._reported)
        runs = [each for each in reported if isinstance(each, RunRecord)]
        failures = [each for each in self._outcomes.values() if isinstance(each, Failure)]
        failures.sort(key=lambda each: (each.env, each.agent, each.seed))
        return Results(
            runs,
            experiment=experiment,
            failures=failures,
            picks=self.picks,
            misfits=self.misfits,
            uniform_regrets=self.uniform_regrets,
        )

    def tune(self, pairs: list[Pair], seeds: list[int], judge_by: str) -> list[Pair]:
        """`pairs`, with each sweep's best setting in its place."""
        sweeps = [(env, sweep) for env, sweep in pairs if sweep.variants]
        tasks = {
            (env, setting): [Task(env, setting, seed) for seed in seeds]
            for env, sweep in sweeps
            for setting in sweep.variants
        }
        self._play(list(itertools.chain(*tasks.values())))
        picked = {}
        for env, sweep in sweeps:
            finished = {}
            for setting in sweep.variants:
                outcomes = [self._outcomes[task] for task in tasks[env, setting]]
                runs = [each for each in outcomes if isinstance(each, RunRecord)]
                if len(runs) == len(seeds):  # A setting that ever failed cannot win.
                    finished[setting.label] = runs
            if finished:
                losses = _means(finished, "loss")
                measure = judged(finished, judge_by)
                scores = _means(finished, measure)
                chosen = min(scores, key=lambda each: (overspent(finished[each]), scores[each]))
                regrets = scores if measure == "regret" else None
                best = next(each for each in sweep.variants if each.label == chosen)
                pick = Pick(env.label, sweep.label, chosen, tuple(seeds), losses, regrets)
                picked[env, sweep] = pick, replace(best, label=sweep.label)
        self.picks = [pick for pick, _ in picked.values()]
        if self.archive is not None:
            self.archive.keep_picks(list(picked.values()))
        return [
            (pair[0], picked[pair][1]) if pair in picked else pair
            for pair in pairs
            if pair in picked or not pair[1].variants
        ]

    def report(self, tasks: list[Task]) -> None:
        """Play the runs that are reported. Raise if any failed, once the rest are stored."""
        self._reported = tasks
        self._play(tasks)
        results = self.results()
        if self.archive is not None:
            self.archive.finish(list(results.failures))
        if results.failures:
            raise _error_for(results.failures, len(results.runs))

    def _play(self, tasks: list[Task]) -> None:
        to_play = [task for task in tasks if not self._reuse(task)]
        if self.archive is not None:
            reused = len(tasks) - len(to_play)
            how = "already stored, and reused; fresh=True (--fresh) plays them again"
            print(
                f"{reused:,} of {len(tasks):,} runs are {how if reused else 'reused'}.",
                file=sys.stderr,
            )
            if own := self.archive.unresumed:
                how = "if it does what it did, resume=True (--resume) reuses its runs"
                print(
                    printable(f"Your own code ({first_few(own)}) is played again; {how}."),
                    file=sys.stderr,
                )
        with contextlib.closing(play_all(to_play, self.jobs, self.client, self.progress)) as played:
            for task, outcome in played:
                self._outcomes[task] = outcome
                if self.archive is not None and isinstance(outcome, RunRecord):
                    self.archive.keep(task, outcome)
                elif task.log and isinstance(outcome, Failure) and str(task.log) in outcome.cause:
                    raise InputError(f"{outcome.cause} The remaining runs were not played.")
                self.progress.finish(task)

    def _reuse(self, task: Task) -> bool:
        # A stored run has neither its trained agent nor its rounds.
        if self.archive is None or task.keep_agent or task.log is not None:
            return False
        if (record := self.archive.find(task)) is not None:
            self._outcomes[task] = record
            self.progress.finish(task)
        return record is not None


def _means(agents: ByAgent, measure: str) -> dict[str, float]:
    return {
        label: statistics.fmean(final(run, measure) for run in runs)
        for label, runs in agents.items()
    }


def _error_for(failures: Sequence[Failure], finished: int) -> CBGymError:
    """One error that gives the first cause for each env and agent."""
    lines = [
        first.cause + (f" (and {len(rest)} more of its seeds)" if rest else "")
        for first, *rest in by_pair(failures)
    ]
    if (hidden := len(lines) - _MOST_CAUSES_SHOWN) > 0:
        lines[_MOST_CAUSES_SHOWN:] = [f"… and {hidden:,} more pairs of env and agent."]
    kind = InputError if all(each.bad_input for each in failures) else RunError
    error = kind(
        "\n  ".join([f"{len(failures):,} of {len(failures) + finished:,} runs failed:", *lines])
    )
    if details := next((each.details for each in failures if not each.bad_input), ""):
        error.add_note(f"\nThe first failure:\n{details}")
    return error


def seeds_for_tuning(count: int, reported: Collection[int]) -> list[int]:
    taken = set(reported)
    free = (seed for seed in itertools.count(FIRST_TUNING_SEED) if seed not in taken)
    return list(itertools.islice(free, count))
