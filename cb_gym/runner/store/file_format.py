"""The two kinds of file in a results folder.

A run is a Parquet file of its curve, with the rest as JSON in its metadata. A manifest is JSON:
what one command asked for, and the keys behind its labels.
"""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from ...core.feedback import Timing
from ...core.files import check_version, replacing
from ...core.record import Curve, Failure, Misfit, Pick, RunRecord, Score

RUNS, COMMANDS = "runs", "commands"
RUN_VERSION = 3  # Version 2 has none of `_OPTIONAL`, `_OF_CURVE` and `_TERMS`, and 1 no `scores`.
# Version 3 has no `by_timing` and its picks no `regrets`, 2 has no `misfits` or `uniform_regrets`,
# and 1 no `pairs`.
MANIFEST_VERSION = 4
_OR_ELSE = ", or use another folder"
_TOTALS = ("rounds", "loss", "regret", "class_regret")
_OPTIONAL, _OF_CURVE, _TERMS = ("spend", "bound"), ("metrics", "references"), ("budget", "unit")
_TUPLES = ("arm_names", "loss_range")
_SHARED = ("against", "loss_range", "test_rounds", "holdout", "test_every", "redraw_instance")
_DAMAGE = (
    OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, pa.ArrowException
)  # fmt: skip


class DamagedError(Exception):
    """A stored file cannot be read, or is not what was written."""


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise DamagedError(path) from error


def write_run(path: Path, record: RunRecord) -> None:
    curve = record.curve
    about = {"version": RUN_VERSION, "key": path.stem}
    for name in ("env", "agent", "seed", "seconds", "counters", *_TUPLES, *_TERMS):
        about[name] = getattr(record, name)
    about |= {name: getattr(curve, name) for name in _OF_CURVE}
    about["scores"] = [*map(dataclasses.asdict, record.scores)]
    text = json.dumps(about).encode()
    columns = {name: getattr(curve, name) for name in _columns(curve)}
    columns["plays"] = pa.FixedSizeListArray.from_arrays(curve.plays.ravel(), curve.plays.shape[1])
    table = pa.table(columns, metadata={"cb_gym": text, "sha256": _checksum(text, curve)})
    with replacing(path) as scratch, scratch.open("wb") as file:
        pq.write_table(table, file, write_statistics=False, use_dictionary=False)


def read_run(path: Path, env: str, agent: str) -> RunRecord | None:
    """The run under today's labels, or None if it is not there."""
    if not path.exists():
        return None
    with _reading(path):
        table = pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)
        metadata = table.schema.metadata
        about = json.loads(metadata[b"cb_gym"])
        check_version(path, about["version"], RUN_VERSION, _OR_ELSE)
        plays = table["plays"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        names = (*_TOTALS, *(name for name in _OPTIONAL if name in table.column_names))
        parts = {name: table[name].to_numpy().copy() for name in names}
        curve = Curve(plays=plays.copy(), **parts, **{x: about[x] for x in _OF_CURVE if x in about})
        whole = metadata[b"sha256"].decode() == _checksum(metadata[b"cb_gym"], curve)
    if not whole or about["key"] != path.stem:
        raise DamagedError(path)
    tuples: dict[str, Any] = {name: about[name] and tuple(about[name]) for name in _TUPLES}
    tuples["scores"] = tuple(Score(**each) for each in about.get("scores", ()))
    tuples |= {name: about[name] for name in _TERMS if name in about}
    return RunRecord(
        env, agent, about["seed"], about["seconds"], curve, about["counters"], **tuples
    )


def _columns(curve: Curve) -> list[str]:
    return [name for name in (*_TOTALS, *_OPTIONAL) if getattr(curve, name) is not None]


def _checksum(about: bytes, curve: Curve) -> str:
    digest = hashlib.sha256(about)
    for name in (*_columns(curve), "plays"):
        digest.update(getattr(curve, name).tobytes())
    return digest.hexdigest()


@dataclass
class Manifest:
    """
    Attributes:
        common: the key of our code and the libraries.
        envs, agents: each label's key. A swept agent's covers its variants. That of the user's
            own code ends in a token from the last command that did not resume it.
        picks: each pick, with the key of the chosen agent.
        order: greater for a later command.
        pairs: for an env's key and an agent's, a token from the last use of `fresh`.
        uniform_regrets: (env, seed, regret), for the envs that have a family.
        by_timing: False where `common` covers the one `batch` and `delay` too.
    """

    experiment: dict[str, Any]
    common: str
    envs: dict[str, str]
    agents: dict[str, str]
    order: int = 0
    picks: list[tuple[Pick, str]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    pairs: dict[str, str] = field(default_factory=dict)
    misfits: list[Misfit] = field(default_factory=list)
    uniform_regrets: list[tuple[str, int, float]] = field(default_factory=list)
    by_timing: bool = False

    def run_file(self, env: str, agent: str, seed: int, timing: Timing) -> str:
        """Its path within the folder, from the keys of the run's env and agent."""
        text = f"{self.common} {env} {agent}{self.pairs.get(f'{env} {agent}', '')} {seed}"
        text += f" {timing.batch} {timing.delay}" * self.by_timing
        return f"{RUNS}/{hashlib.sha256(text.encode()).hexdigest()[:32]}.parquet"

    def agrees_with(self, other: "Manifest") -> bool:
        """Whether their runs may stand in one table."""
        same = (self.experiment.get(name) == other.experiment.get(name) for name in _SHARED)
        return self.common == other.common and all(same)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    content = dataclasses.asdict(manifest)
    stored = {"version": MANIFEST_VERSION, "sha256": _json_checksum(content), **content}
    # The same command writes the same file.
    asked = [manifest.common, manifest.envs, manifest.agents, manifest.pairs]
    asked += [manifest.experiment[name] for name in ("seeds", "batch", "delay")]
    name = _json_checksum(asked)[:16]
    with replacing(folder / COMMANDS / f"{name}.json") as scratch:
        scratch.write_text(json.dumps(stored, indent=1))


def read_manifest(path: Path) -> Manifest:
    with _reading(path):
        stored = json.loads(path.read_bytes())
        check_version(path, stored.pop("version"), MANIFEST_VERSION, _OR_ELSE)
        if stored.pop("sha256") != _json_checksum(stored):
            raise DamagedError(path)
        stored["failures"] = [Failure(**each) for each in stored["failures"]]
        stored["misfits"] = [Misfit(**each) for each in stored.get("misfits", ())]
        stored["picks"] = [
            (Pick(**pick | {"seeds": tuple(pick["seeds"])}), key) for pick, key in stored["picks"]
        ]
        return Manifest(**stored)


def _json_checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
