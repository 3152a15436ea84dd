"""Writes a log block by block, as Parquet or VW's text. The file appears whole, or not at all."""

import contextlib
import json
import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from ...core.files import replacing
from ...core.spec import Spec
from ..encoder import Encoder

# Of the description. Its "encoder" has a version of its own, and may be absent. Version 2 has
# sparse contexts, 3 candidates, 4 positions, 5 densities and 6 the encoders of candidates or a
# user's own action space, and 7 `EXTRAS`. A log with none is still of version 1.
VERSION = 7
KEY = b"cb-gym log"
# What else a row may carry, by its name in a `Log`: its column, and that column's type.
EXTRAS = {
    "spend": ("spend", pa.float64()),
    "times": ("time", pa.float64()),
    "units": ("unit", pa.string()),
}


class Played(NamedTuple):
    """Consecutive rows of a log."""

    contexts: Any
    masks: np.ndarray
    actions: np.ndarray
    probabilities: np.ndarray
    losses: np.ndarray
    slots: np.ndarray  # `(n, 3)`: positions, slates and conditionals. `(n, 0)` for single arms.


class ParquetSink:
    """cb-gym's own log file, with the problem's description in its metadata."""

    def __init__(
        self, path: Path, spec: Spec, unit: str = "loss", slots: Any = None, **marks: bool
    ) -> None:
        self._path, self._spec, self._unit = path, spec, unit
        self._writer: Any = None
        path.touch()  # So that a folder that cannot be written shows before the first round.
        parts = [spec.contexts.logged_as(), spec.actions.slot().logged_as()]
        parts += [{"version": 4, "slots": slots}] * bool(slots)
        description = {
            **{name: value for part in parts for name, value in part.items()},
            "version": max(part["version"] for part in parts),
            "unit": unit,
            "n_arms": spec.n_arms,
            "context_shape": spec.context_shape,
            "loss_range": spec.declared_range,
            "arm_names": spec.arm_names,
            "feature_names": spec.feature_names,
            "scaling": None if spec.scaling is None else spec.scaling.tolist(),
            "encoder": spec.encoder.to_dict() if isinstance(spec.encoder, Encoder) else None,
            **marks,
        }
        self._description = description

    def write(self, rows: Played, extras: dict[str, np.ndarray]) -> None:
        spec, actions = self._spec, rows.actions
        columns = {
            "action": _lists(actions) if actions.ndim > 1 else actions,
            spec.actions.chance_name: rows.probabilities,
            self._unit: rows.losses if self._unit == "loss" else 0.0 - rows.losses,
        }
        for name, (starts, values) in spec.contexts.log_columns(rows.contexts).items():
            columns[name] = pa.ListArray.from_arrays(starts.astype(np.int32), values)
        if spec.masked:
            columns["mask"] = _lists(rows.masks)
        if rows.slots.size:
            columns["position"] = rows.slots[:, 0].astype(np.int16)
            columns |= {"slate": rows.slots[:, 1].astype(np.int64), "conditional": rows.slots[:, 2]}
        columns |= {EXTRAS[name][0]: pa.array(x, EXTRAS[name][1]) for name, x in extras.items()}
        description = self._description | ({"version": 7} if extras else {})
        table = pa.table(columns, metadata={KEY: json.dumps(description, default=int)})
        self._writer = self._writer or pq.ParquetWriter(self._path, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def _lists(rows: np.ndarray) -> Any:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows[0].size
    return pa.ListArray.from_arrays(offsets, rows.ravel())


class VWSink:
    """One line a row, for `--cb`; where arms have features one line an arm, for `--cb_adf`."""

    def __init__(self, path: Path, spec: Spec) -> None:
        self._contexts, self._masked, self._first = spec.contexts, spec.masked, True
        self._file = path.open("w", encoding="ascii", newline="\n")

    def write(self, rows: Played, extras: dict[str, np.ndarray]) -> None:
        if "spend" in extras:
            raise InputError("Vowpal Wabbit's text has no place for spend. Keep it as .parquet.")
        for context, mask, action, probability, loss, _ in zip(*rows, strict=True):
            outcome = f"{float(loss)!r}:{float(probability)!r}"
            arms = np.flatnonzero(mask).tolist()
            self._file.writelines(self._lines(context, arms, int(action), outcome))
            self._first = False

    def close(self) -> None:
        self._file.close()

    def _lines(self, context: Any, arms: list[int], played: int, label: str) -> Iterator[str]:
        shared, own = self._contexts.as_vw(context, arms, self._first)
        if own:
            yield f"shared {shared}\n" * bool(shared)
            for arm, features in zip(arms, own, strict=True):
                yield f"0:{label} " * (arm == played) + f"{features}\n"
            yield "\n"
            return
        # The first line lists its arms, so that the file tells of those that were never played.
        listed = arms if self._masked or self._first else [played]
        labels = (f"{arm + 1}:{label}" if arm == played else str(arm + 1) for arm in listed)
        yield f"{' '.join(labels)} {shared}\n"


_VALUES_AT_ONCE = 2**19


class LogWriter:
    """A context manager. The path's suffix, `.parquet` or `.vw`, chooses the format."""

    def __init__(self, path: str | PathLike[str], spec: Spec, **description: Any) -> None:
        self._path, self._spec, self._description = Path(path), spec, description
        if self._path.suffix not in (".parquet", ".vw"):
            raise InputError(f"A log's file name must end in .parquet or .vw, unlike {path}.")
        if self._path.suffix == ".vw" and description.get("slots"):
            raise InputError(f"A log with positions is kept as .parquet, unlike {path}.")
        if self._path.suffix == ".vw" and spec.actions.chance_name != "probability":
            raise InputError(f"A log of continuous actions is kept as .parquet, unlike {path}.")
        self._contexts, self._actions = spec.contexts, spec.actions
        self._waiting: list[Played] = []
        self._extras: dict[str, list[np.ndarray]] = {}
        self._room = _VALUES_AT_ONCE

    def __enter__(self) -> Self:
        with self._naming_the_file(), contextlib.ExitStack() as stack:
            self._sink = self._open(stack.enter_context(replacing(self._path)))
            stack.callback(self._sink.close)
            stack.push(lambda failure, *_: None if failure else self._flush())
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        with self._naming_the_file():
            self._closing.__exit__(*failure)

    def add(
        self,
        contexts: Any,
        masks: Any,
        actions: Any,
        probabilities: Any,
        losses: Any,
        slots: Any = None,
        **extras: Any,
    ) -> None:
        """Add rows. `masks` is None where all arms are allowed; `losses` are the played arms'.

        Each call gives the same ones of `EXTRAS`.
        """
        spec, count = self._spec, len(actions)
        if count == 0:
            return
        rows = Played(
            self._contexts.stored(contexts),
            np.ones((count, spec.n_arms), np.bool_) if masks is None else np.array(masks, np.bool_),
            np.array(actions, self._actions.logged_type).reshape(count, *self._actions.shape),
            np.array(probabilities, np.float64),
            np.array(losses, np.float64),
            np.empty((count, 0)) if slots is None else slots,
        )
        self._waiting.append(rows)
        for name, values in extras.items():
            self._extras.setdefault(name, []).append(np.array(values))
        self._room -= rows.contexts.size + rows.masks.size
        if self._room <= 0:
            with self._naming_the_file():
                self._flush()

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise InputError(f"Cannot write the log {self._path}: {reason}.") from None

    def _open(self, scratch: Path) -> ParquetSink | VWSink:
        if self._path.suffix == ".vw":
            return VWSink(scratch, self._spec)
        return ParquetSink(scratch, self._spec, **self._description)

    def _flush(self) -> None:
        if self._waiting:
            rows = Played(*map(np.concatenate, zip(*self._waiting, strict=True)))
            self._sink.write(rows, {name: np.concatenate(x) for name, x in self._extras.items()})
        self._waiting, self._extras, self._room = [], {}, _VALUES_AT_ONCE
