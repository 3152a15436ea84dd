"""A results folder as one command uses it: which runs it may reuse, and what it writes."""

import contextlib
import errno
import itertools
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError, RunError, warn
from ...core.files import replacing
from ...core.record import Failure, Misfit, Pick, RunRecord
from ...report.html import figure_bytes, write_bytes
from ..plan.experiment_file import experiment_text, is_recorded
from ..plan.lineup import AgentEntry, EnvEntry
from ..plan.task import Task
from ..plan.timings import Timings
from .file_format import (
    COMMANDS,
    RUNS,
    DamagedError,
    Manifest,
    read_run,
    write_manifest,
    write_run,
)
from .fingerprint import Fingerprint
from .folder import (
    EXPERIMENT,
    GRID,
    PLOT,
    REPORT,
    current_results,
    merged_experiment,
    stored_manifests,
)
from .keys import Keys, common_key

_ABANDONED_AFTER_SECONDS = 3600
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _prepare_folder(folder: Path) -> list[Manifest]:
    """Clear away what is damaged or was left half written; return the earlier commands."""
    for name in (RUNS, COMMANDS):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for scratch in (folder / name).glob(".*.partial"):
            with contextlib.suppress(OSError):
                if time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    scratch.unlink()
    return _sound_manifests(folder)


def _sound_manifests(folder: Path) -> list[Manifest]:
    while True:
        try:
            return stored_manifests(folder)
        except DamagedError as error:
            path: Path = error.args[0]
            warn(
                f"{path} is damaged, and is set aside. "
                "Its runs are kept, and are reused if you run them again."
            )
            with contextlib.suppress(FileNotFoundError):
                path.replace(path.with_suffix(".damaged"))


class Archive:
    """A folder as one command reads and writes it.

    Attributes:
        unresumed: the labels of the user's own code, if its stored runs are not to be reused.
    """

    def __init__(
        self,
        folder: Path,
        experiment: dict[str, Any],
        envs: list[EnvEntry],
        agents: list[AgentEntry],
        fresh: bool,
        resume: bool,
        misfits: list[Misfit],
        uniform_regrets: list[tuple[str, int, float]],
    ) -> None:
        self._folder = folder
        with self._writing(InputError):
            earlier = _prepare_folder(folder)
        common, timings = common_key(), Timings.of([experiment])
        self._plain = {timings.label(e.label, t): e.label for e in envs for t in timings.each}
        pairs = [pair for each in earlier if each.common == common for pair in each.pairs.items()]
        keys, before = Keys((key for pair, _ in pairs for key in pair.split()), resume), dict(pairs)
        settings = [each for agent in agents for each in agent.variants or [agent]]
        # By template, because a picked setting runs under its sweep's label.
        self._agent_keys = {id(each.template): keys.of_agent(each) for each in settings}
        self._manifest = manifest = Manifest(
            experiment,
            common,
            {env.label: keys.of_env(env) for env in envs},
            {agent.label: self._label_key(agent, experiment) for agent in agents},
            order=earlier[-1].order + 1 if earlier else 0,
            misfits=misfits,
            uniform_regrets=uniform_regrets,
            by_timing=True,
        )
        self.unresumed = [] if resume or fresh or not earlier else keys.own
        for env, agent in itertools.product(manifest.envs.values(), self._agent_keys.values()):
            pair = f"{env} {agent}"
            manifest.pairs[pair] = uuid.uuid4().hex if fresh else before.get(pair, "")
        with self._writing(InputError):
            write_manifest(folder, manifest)
            self._write_experiment(_sound_manifests(folder))
            # They show the folder as it was, and this command may not live to replace them.
            for name in (PLOT, GRID, REPORT):
                (folder / name).unlink(missing_ok=True)

    def find(self, task: Task) -> RunRecord | None:
        try:
            return read_run(self._path(task), task.env.label, task.agent.label)
        except DamagedError as error:
            warn(f"{error} is damaged, so {task.place} is run again.")
            return None

    def keep(self, task: Task, record: RunRecord) -> None:
        with self._writing():
            write_run(self._path(task), record)

    def keep_picks(self, picks: list[tuple[Pick, AgentEntry]]) -> None:
        self._manifest.picks = [(pick, self._agent_key(each)) for pick, each in picks]
        with self._writing():
            write_manifest(self._folder, self._manifest)

    def finish(self, failures: list[Failure]) -> None:
        """Record the failures, and show all that the folder now holds."""
        self._manifest.failures = failures
        with self._writing():
            write_manifest(self._folder, self._manifest)
            # A command that ends while we draw may have its fuller page replaced by ours.
            shown = None
            while (written := self._commands_written()) != shown:
                self._show_folder()
                shown = written

    def _commands_written(self) -> dict[str, int]:
        paths = (self._folder / COMMANDS).glob("*.json")
        return {path.name: path.stat().st_mtime_ns for path in paths}

    def _show_folder(self) -> None:
        manifests = _sound_manifests(self._folder)
        self._write_experiment(manifests)
        results, _ = current_results(self._folder, manifests)
        if results.runs:
            write_bytes(self._folder / PLOT, figure_bytes(results.plot(), "png"))
            if not results.families().empty:
                write_bytes(self._folder / GRID, figure_bytes(results.plot("families"), "png"))
            results.report(self._folder / REPORT)

    def _write_experiment(self, manifests: list[Manifest]) -> None:
        text = experiment_text(merged_experiment(manifests))
        path = self._folder / EXPERIMENT
        if path.exists() and not is_recorded(path):  # The user's own file is never replaced.
            path = path.with_suffix(".recorded.toml")
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def _agent_key(self, agent: AgentEntry) -> str:
        return self._agent_keys[id(agent.template)]

    def _path(self, task: Task) -> Path:
        keys = self._manifest.envs[self._plain[task.env.label]], self._agent_key(task.agent)
        return self._folder / self._manifest.run_file(*keys, task.seed, task.env.timing)

    def _label_key(self, agent: AgentEntry, experiment: dict[str, Any]) -> str:
        if not agent.variants:
            return self._agent_key(agent)
        variants = [self._agent_key(each) for each in agent.variants]
        return Fingerprint(variants, experiment["tuning_seeds"], experiment["judge_by"]).digest

    @contextlib.contextmanager
    def _writing(self, blame: type[Exception] = RunError) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise (RunError if error.errno in _FULL else blame)(
                f"Cannot write results to {self._folder}: {error}. What is stored is whole; "
                "once the folder can be written, run again to go on from there."
            ) from error
