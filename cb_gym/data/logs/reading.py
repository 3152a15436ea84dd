"""`cb_gym.read_log`: from a file or a DataFrame to a Log."""

import json
import os
import re
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.actions.continuous import ContinuousSpace
from ...core.contexts.candidates import Candidates
from ...core.contexts.sparse import SparseRows
from ...core.errors import InputError, unknown_setting
from ...core.files import check_version
from ...core.settings import flag
from ..columns.cells import as_pandas
from ..columns.hashing import csr
from ..encoder import Encoder
from ..formats.recognition import is_dsjson, recognise, vw_label_type
from ..options import Reading, listed
from ..reading import read_frame
from ..source import Source
from .checks import Origin
from .decided import read_decided
from .decider_file import is_decider_file
from .features import as_features
from .log import Arms, Log
from .offers import Offers
from .slots import stored_slots
from .tabular import Columns, table_log
from .vowpal_wabbit import read_dsjson, read_vw
from .writing import EXTRAS, KEY, VERSION

_STORED_COLUMNS = {
    "action": "action", "propensity": "probability", "loss": "loss", "reward": "reward",
}  # fmt: skip
_VW_LOG = re.compile(r"\s*(shared\s*\||([0-9]+(:[^\s:|]+)?\s+)*[0-9]+:[^\s:|]+:[^\s:|]+\s[^|]*\|)")


def read_log(
    data: Any,
    *,
    action: str | int | None = None,
    reward: str | int | None = None,
    loss: str | int | None = None,
    propensity: Any = None,
    features: Any = None,
    drop: Any = (),
    categorical: Any = (),
    arms: Arms = None,
    arm_features: Any = None,
    loss_range: tuple[float, float] | None = None,
    max_categories: int | None = None,
    text: Any = (),
    embed: Any = None,
    position: str | int | None = None,
    slate_id: str | int | None = None,
    conditional: str | int | None = None,
    position_weights: Any = None,
    cascade: bool | None = None,
    candidates: bool | None = None,
    action_range: tuple[float, float] | None = None,
    spend: str | int | None = None,
    unit: str | int | None = None,
    **reading: Any,
) -> Log:
    """Read a table, Vowpal Wabbit's text, DSJSON, or a log that cb-gym wrote.

    Columns go by name or position. One with the usual name, such as `action`, `reward`, `cost`
    or `probability`, need not be named.

    Args:
        data: a file's path, or a pandas, polars or Arrow frame. The files of several deciders
            may come as a list.
        action: the column of actions, as numbers or names.
        reward, loss: the column of outcomes; give one of the two.
        propensity: the column with the chance of each logged action. Without such a column,
            give the chance itself, as in `1/3` or `{"a": 0.8, "b": 0.2}`. "uniform" declares that
            all arms were equally likely, and "estimate" fits a model.
        features: the context's columns. By default all the others, less those in `drop`.
        categorical: columns whose numbers or phrases are categories.
        arms: their number, or a list of them. By default the actions that occur.
        arm_features: a table with one row per arm, named in a column like the log's `action`.
        loss_range: the least and greatest possible loss, which is −reward.
        max_categories, text, embed: as for a table.
        candidates: whether the arms of Vowpal Wabbit's text or of DSJSON become candidates, which
            stay sparse. By default they do if they have many features.
        position: where rows are the slots of slates, the column of their positions, whose least is
            the top. `propensity` is then the arm's chance at that position, whatever lies above.
        slate_id, conditional: the columns that name each row's slate, and give its arm's chance
            given the slots above it. With the second, `propensity` is read only if it is named.
        position_weights, cascade: as for a `Slate`.
        action_range: where the action is a number, its least and greatest value. `propensity` is
            then the column of densities, or "uniform".
        spend: the column of what each action used up.
        unit: the column that says who each row was for, where one may have several rows.
        reading: how to read the file, as for a table: `header`, `sheet`, `format` and so on.
    """
    known = [each.name for each in fields(Reading)]
    for name in reading:
        if name not in known:
            raise unknown_setting(
                "log", name, [*Columns._fields, "loss_range", "candidates", *known]
            )
    form = reading.pop("format") if reading.get("format") == "dsjson" else None
    options = Reading(**reading)
    roles = (action, reward, loss, propensity, features, drop, categorical, arms, arm_features)
    slots = (position, slate_id, conditional, position_weights, cascade)
    columns = Columns(*roles, max_categories, text, embed, *slots, action_range, spend, unit)
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(map(is_decider_file, paths)):
        of_features = ("features", "drop", "categorical", "max_categories", "text", "embed")
        _refuse_columns("A Decider", columns, {x: getattr(columns, x) for x in of_features})
        return read_decided(paths, columns, loss_range)
    if isinstance(data, str | os.PathLike):
        data = Source(data, options.encoding)
        form = form or options.format or _recognise(data)
    elif not isinstance(data := as_pandas(data), pd.DataFrame):
        raise InputError(
            f"A log is a file's path or a DataFrame, not {type(data).__name__}. For arrays, use "
            "cb_gym.Log(contexts, actions, propensities, rewards=…). A list must hold only the "
            "files of deciders."
        )
    if candidates is not None:
        candidates = flag("candidates", candidates)
        if form not in ("vw", "dsjson"):
            raise InputError("candidates= is for Vowpal Wabbit's text and DSJSON; leave it out.")
    if form == "parquet" and data.path.is_file() and _is_stored(data.path):
        _refuse_columns(data.name, columns, _STORED_COLUMNS)
        return _read_stored(data.path, loss_range)
    if form in ("vw", "dsjson"):
        _refuse_columns(data.name, columns, {"arms": arms, "action_range": action_range})
        read = read_vw if form == "vw" else read_dsjson
        log = read(data, options.hash_width).as_log(arms, loss_range, candidates, action_range)
        if candidates is None and log.candidates is not None:
            settings: Any = reading | {"format": form, "arms": arms, "loss_range": loss_range}
            reread = partial(read_log, data.path.absolute(), candidates=False, **settings)
            log.origin = replace(log.origin, reread=reread)
        return log
    return table_log(read_frame(data, options), columns, loss_range)


def as_log(log: Any, **settings: Any) -> Log:
    if not isinstance(log, Log):
        return read_log(log, **settings)
    if settings:
        raise InputError(f"The log is already read, so it takes no {next(iter(settings))}=.")
    return log


def _recognise(source: Source) -> str:
    form = recognise(source)
    if form in ("parquet", "xlsx"):
        return form
    if is_dsjson(source):
        return "dsjson"
    if form == "jsonl":
        return form
    return "vw" if vw_label_type(source) or any(map(_VW_LOG.match, source.head)) else form


def _refuse_columns(source: str, columns: Columns, allowed: dict[str, Any]) -> None:
    for name, value in columns._asdict().items():
        if listed(value) and listed(value) != listed(allowed.get(name)):
            option = "feature" if name == "features" else name.replace("_", "-")
            raise InputError(
                f"{source} already names its action, outcome and propensity; "
                f"leave out {name}= (--{option})."
            )


def _is_stored(path: Path) -> bool:
    try:
        return KEY in (pq.read_schema(path).metadata or {})
    except (OSError, ValueError):
        return False


def _read_stored(path: Path, loss_range: tuple[float, float] | None) -> Log:
    try:
        about = json.loads(pq.read_schema(path).metadata[KEY])
        check_version(path, about["version"], VERSION)
        return _as_log(pq.read_table(path), about, str(path), loss_range)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"The log {path} is damaged: {error}") from None


def _kinds(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: kind if isinstance(kind, str) else tuple(kind) for name, kind in stored.items()}


def _as_log(table: Any, about: dict[str, Any], source: str, loss_range: Any) -> Log:
    def flat(name: str) -> np.ndarray:
        parts = [each.flatten().to_numpy(zero_copy_only=False) for each in table[name].chunks]
        return np.concatenate(parts)

    def matrix(name: str, shape: list[int]) -> np.ndarray:
        return flat(name).reshape(len(table), *shape)

    def sparse_rows(width: int) -> SparseRows:
        starts = np.append(0, pc.list_value_length(table["indices"]).to_numpy().cumsum())
        rows = csr((flat("values"), flat("indices"), starts), (len(table), width))
        rows.check_format()
        return SparseRows.of(rows)

    def offers(context: dict[str, Any], arms: dict[str, Any], stored: Any = None) -> Offers:
        encoders: Any = stored and tuple(map(Encoder.from_dict, stored))
        layout = Candidates(_kinds(context), _kinds(arms), encoders)
        cells = (each.flatten().to_numpy() for each in table["context"].chunks if len(each))
        return Offers.joined([Offers.of(each.reshape(-1, *shape), layout) for each in cells])

    if not len(table):
        raise InputError(f"There are no rows in {source}.")
    shape = about["context_shape"]
    features = (
        offers(*about["candidates"])
        if "candidates" in about
        else as_features(
            sparse_rows(*shape) if "indices" in table.column_names else matrix("context", shape),
            names=tuple(about["feature_names"] or ()) or None,
            scaling=about["scaling"] and np.array(about["scaling"]),
            raw=about.get("raw", False),
            encoder=about.get("encoder") and Encoder.from_dict(about["encoder"]),
        ).with_encoder()
    )
    origin = Origin(
        source,
        arm_names=tuple(about["arm_names"] or ()) or None,
        labelled=about.get("labelled", False),
        estimated=about.get("estimated", False),
    )
    outcomes = table[about["unit"]].to_numpy()
    slots, space = about.get("slots"), about.get("action_space")
    space = space and ContinuousSpace.from_dict(space)
    chances = "density" if "density" in table.column_names else "probability"
    return Log(
        features,
        matrix("action", [*space.shape]) if space and space.shape else table["action"].to_numpy(),
        None if slots and not slots["marginals"] else table[chances].to_numpy(),
        rewards=outcomes if about["unit"] == "reward" else None,
        losses=outcomes if about["unit"] == "loss" else None,
        n_arms=about["n_arms"],
        masks=matrix("mask", [about["n_arms"]]) if "mask" in table.column_names else None,
        loss_range=loss_range or about["loss_range"],
        action_range=about.get("action_range"),
        action_space=space,
        origin=origin,
        **(stored_slots(table, slots) if slots else {}),
        **{name: table[x].to_numpy() for name, (x, _) in EXTRAS.items() if x in table.column_names},
    )
