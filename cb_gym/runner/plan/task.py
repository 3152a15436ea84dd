"""One run to be played, where its log goes, and what comes of it."""

import functools
import hashlib
import re
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import CBGymError, InputError
from ...core.record import Failure, RunRecord
from .lineup import AgentEntry, EnvEntry

LOG_FORMATS = ("parquet", "vw")
_LONGEST_NAME = 60
_WINDOWS_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)

Advance = Callable[[int], None]
"""Told how many more rounds have been played."""

# Rough seconds a round. They only decide the order of runs, and whether workers pay.
_COMPILED, _PYTHON, _TRAINED = 2e-7, 2e-5, 1e-3


@dataclass(frozen=True, eq=False)
class Task:
    env: EnvEntry
    agent: AgentEntry
    seed: int
    keep_agent: bool = False
    log: Path | None = None

    @property
    def place(self) -> str:
        return f"{self.agent.label} on {self.env.label}, seed {self.seed}"

    @functools.cached_property
    def guessed_seconds(self) -> float:
        if self.agent.trains:
            return _TRAINED * self.env.rounds
        return (_COMPILED if self.agent.fuses and self.env.in_blocks else _PYTHON) * self.env.rounds

    def failure(self, error: BaseException | str) -> Failure:
        names = (self.env.label, self.agent.label, self.seed)
        if isinstance(error, str):
            return Failure(*names, f"{self.place}: {error}")
        # Our own errors have been given their place.
        place = "" if isinstance(error, CBGymError) else f"{self.place}: {type(error).__name__}: "
        details = "".join(traceback.format_exception(error.__cause__ or error))
        return Failure(*names, f"{place}{error}", isinstance(error, InputError), details)


RunOutcome = RunRecord | Failure


def log_folders(
    root: Path, envs: list[EnvEntry], agents: list[AgentEntry]
) -> dict[tuple[str, str], Path]:
    """For the labels of each env and agent."""
    return {
        (env, agent): folder
        for env, parent in _folders(root, [each.label for each in envs]).items()
        for agent, folder in _folders(parent, [each.label for each in agents]).items()
    }


def _folders(parent: Path, labels: list[str]) -> dict[str, Path]:
    """They stay apart on macOS and Windows too, where case is ignored."""
    spellings = Counter(map(str.casefold, {*labels, *(each.name for each in parent.glob("*"))}))
    return {label: parent / _safe(label, spellings[label.casefold()] > 1) for label in labels}


def _safe(label: str, contested: bool) -> str:
    """A folder's name. A hash keeps apart the labels that had to be changed."""
    name = re.sub(r"[^A-Za-z0-9_.=-]+", "_", label).strip("_.")[:_LONGEST_NAME]
    name = _WINDOWS_DEVICE.sub(r"\g<0>_", name)
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:6]
    return name if name == label and not contested else f"{name}-{digest}"
