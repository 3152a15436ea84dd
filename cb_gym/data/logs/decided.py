"""What a `Decider` has stored: as a table, as a summary and as a `Log`. No agent is loaded."""

import contextlib
import json
import math
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.actions.arms import MAX_ARMS
from ...core.errors import InputError, warn
from ...core.feedback import REWARDS_TO_TELL
from ...core.wording import counted
from ..columns.cells import flattened
from ..records import fit_candidates
from ..row_by_row import frame_of
from .checks import Origin
from .decider_file import VERSION, DeciderFile, decision_id, intact
from .decider_settings import Settings, arm_names, unpacked
from .ledger import Ledger
from .log import Log
from .offers import Offers
from .tabular import Columns, features_of_table

Path = str | os.PathLike[str]

_WORTH_A_WARNING = 0.05
_VALUES_AT_ONCE = 2**22
_MOST_MASKED = 2**27  # Rows × arms.

_BRIEF = "d.number d.time d.arm d.unit d.held_out o.reward o.late o.cancelled"
_WHOLE = f"{_BRIEF} d.token d.record d.arms d.probability d.propensity o.spend"


class Decided(NamedTuple):
    """A decision that is overdue is a miss, whether or not a process has yet said so.

    It is mature if its outcome is known, and so are those of its age.
    """

    rows: pd.DataFrame
    settings: Settings
    name: str


def read_rows(path: Path, columns: str = _BRIEF) -> Decided:
    file, now = DeciderFile(path), time.time()
    with contextlib.closing(file.store), file.reading(), file.intact():
        settings, feedback, names = file.settings, file.feedback, columns.split()
        found = file.execute(
            f"SELECT {', '.join(names)} FROM decisions d LEFT JOIN outcomes o ON o.decision = "
            "d.number WHERE d.time > ? ORDER BY d.number",
            (now - (settings.retention or 1e18),),
        )
        if not settings.timeout:
            deque(Ledger(file).due(), maxlen=0)
    with file.intact():
        rows = pd.DataFrame(found, None, [name[2:] for name in names], object)
        rows = rows.astype({"number": np.int64, "time": float})
        cancelled, heard = rows.cancelled.notna().to_numpy(), rows.reward.notna().to_numpy()
        if settings.timeout:
            overdue = ((rows.time + settings.timeout <= now) | rows.late.notna()).to_numpy()
            # Where every decision is rewarded, one waits only for those before it.
            known = np.logical_and.accumulate(overdue | heard | cancelled)
            latest = heard[known & ~cancelled][-REWARDS_TO_TELL:]
            mature = overdue | known & (feedback.reports_misses or latest.sum() == REWARDS_TO_TELL)
        else:
            overdue = rows.number.to_numpy() <= feedback.missed
            mature = rows.number.to_numpy() <= (feedback.settled if feedback.holds else math.inf)
        missed = overdue & ~heard & ~cancelled
        for name in {"reward", "late", "probability", "propensity"} & {*rows}:
            rows[name] = _column(map(unpacked, rows[name]))
        miss = settings.kind.miss
        rows = rows.assign(
            reward=_column(miss if x else own for x, own in zip(missed, rows.reward, strict=True)),
            played=_column(_parsed(rows.arm)),
            unit=_column(_parsed(rows.unit)),
            in_trial=rows.held_out.notna() & (rows.number > settings.holdout_since),
            held_out=rows.held_out == 1,
            cancelled=cancelled,
            timed_out=missed,
            mature=mature & (heard | missed),
        )
    return Decided(rows, settings, file.name)


def decisions_of(path: Path) -> pd.DataFrame:
    rows, settings, name = read_rows(path, _WHOLE)
    with intact(name):
        columns = {
            "id": [*map(decision_id, rows.number, rows.token)],
            "time": pd.to_datetime(rows.time, unit="s", utc=True),
            **{name: _parsed(rows[name]) for name in ("record", "arms", "arm")},
            "probability": [*rows.probability],
            **settings.kind.columns(rows),
            "reward": [math.nan if x is None else x for x in rows.reward],
            **({"spend": rows.spend.astype(float)} if rows.spend.notna().any() else {}),
            "timed_out": rows.timed_out,
            "late_reward": [math.nan if x is None else x for x in rows.late],
            **{name: rows[name] for name in ("mature", "unit", "held_out", "cancelled")},
        }
        return pd.DataFrame(columns)


def summary_of(path: Path) -> dict[str, Any]:
    rows, settings, name = read_rows(path)
    rows = rows.assign(open=rows.reward.isna() & ~rows.cancelled)
    with intact(name):
        shown = settings.kind.shown(rows[~rows.cancelled])
        shown = shown.assign(reward=shown.reward.astype(float).where(shown.mature))
    arms = {str(x): _arm_summary(x, shown[:0], 1) for x in arm_names(settings.usual)}
    for text, own in shown.groupby(shown.played.map(str), sort=False):
        arms[str(text)] = _arm_summary(own.played.iloc[0], own, int((~rows.cancelled).sum()))
    counts = {
        "rewarded": rows.reward.notna() & ~rows.timed_out,
        "late": rows.late.notna(),
        **{each: rows[each] for each in ("timed_out", "open", "mature", "held_out", "cancelled")},
    }
    return {
        "version": VERSION,
        "name": name,
        "agent": settings.agent,
        "timeout": settings.timeout,
        "decisions": len(rows),
        **{each: int(marks.sum()) for each, marks in counts.items()},
        "arms": settings.kind.in_order([*arms.values()]),
    }


def read_decided(
    paths: Sequence[Path], columns: Columns | None = None, loss_range: Any = None
) -> Log:
    """One log from one store or several, in the order of time."""
    read = [_mature_rows(path) for path in paths]
    with intact(source := " and ".join(each.name for each in read)):
        return _log_of(read, source, columns, loss_range)


def _log_of(read: list[Decided], source: str, columns: Columns | None, loss_range: Any) -> Log:
    rows = pd.concat([each.rows for each in read], ignore_index=True)
    if len(read) > 1:
        rows = rows.drop_duplicates(["number", "token"]).sort_values("time", kind="stable")
    settings = [each.settings for each in read]
    if len({each.kind.terms for each in settings}) > 1:
        raise InputError(
            f"{source} differ in their slates or their ranges, so they cannot be read as one log."
        )
    rows["line"] = rows.number if len(read) == 1 else np.arange(1, len(rows) + 1)
    rows, chances, terms = settings[0].kind.for_log(rows)
    terms |= {"loss_range": loss_range or _loss_range(settings), "times": rows.time}
    terms |= {"units": rows.unit if rows.unit.notna().any() else None}
    if rows.spend.notna().any():
        terms["spend"] = rows.spend.astype(float).fillna(0)
    origin = Origin(source, rows.line.to_numpy(np.int64), "decision")
    contexts, frame = _contexts(records := _parsed(rows.record), origin, columns)
    actions, names = terms.pop("actions", None), None
    if actions is None and (offered := _candidates(rows, _chosen_fields(records, frame, columns))):
        contexts, actions = offered
    elif actions is None:
        actions, masks, names = _arms(rows, settings)
        terms |= {"n_arms": masks.shape[1], "masks": None if masks.all() else masks}
    origin = replace(origin, frame=frame, arm_names=names, labelled=names is not None)
    return Log(
        contexts, actions, chances, rewards=rows.reward.astype(float), origin=origin, **terms
    )


def _arm_summary(arm: Any, own: pd.DataFrame, total: int) -> dict[str, Any]:
    return {
        "arm": arm,
        "decisions": len(own),
        "share": len(own) / total,
        "open": int(own.open.sum()),
        "mature": int(own.mature.sum()),
        "mean_reward": float(own.reward.mean()) if own.reward.count() else None,
    }


def _mature_rows(path: Path) -> Decided:
    """The agent's own: one that was held out had no chance of another arm."""
    rows, settings, name = read_rows(path, _WHOLE)
    rows = rows[~(rows.cancelled | rows.held_out)]
    left_out, reason = ~rows.mature.to_numpy(bool), "they have no reward"
    if rows.reward[left_out].notna().any() or settings.timeout:
        reason = "they are not yet mature, since hits are heard before misses"
        if settings.timeout:
            reason += f". A decision is mature after at most {settings.timeout:g} seconds"
    share = f"{left_out.sum():,} of the {counted(len(rows), 'decision')} in {name}"
    if not len(rows):
        raise InputError(f"There are no decisions of the agent in {name} yet.")
    if left_out.all():
        raise InputError(f"The log would leave out {share}: {reason}.")
    if left_out.mean() > _WORTH_A_WARNING:
        warn(f"The log leaves out {share}: {reason}.")
    rows, eras = rows[~left_out], [*settings.earlier_arms, (math.inf, settings.usual)]
    usual = np.array([json.dumps(arms) for _, arms in eras], object)
    usual = usual[np.searchsorted([last for last, _ in eras], rows.number)]
    return Decided(rows.assign(arms=rows.arms.where(rows.arms.notna(), usual)), settings, name)


def _column(values: Any) -> pd.Series:
    """Lists stay whole, and None stays None."""
    return pd.Series([*values], dtype=object)


def _parsed(texts: pd.Series) -> list[Any]:
    return json.loads(f"[{','.join(each or 'null' for each in texts)}]")


def _arms(rows: pd.DataFrame, settings: list[Settings]) -> tuple[Any, np.ndarray, Any]:
    """The actions, the masks and the names. Arms that are too many go by their places."""
    codes, lists = pd.factorize(rows.arms)
    offers = [*map(_names, _parsed(lists))]
    played = [*map(str, rows.played)]
    known = [str(name) for each in settings for name in each.names or arm_names(each.usual)]
    names = tuple(dict.fromkeys([*known, *(name for each in offers for name in each)]))
    if not 2 <= len(names) <= min(MAX_ARMS, _MOST_MASKED // len(rows)):
        sizes = np.array([*map(len, offers)])
        places = [offers[code].index(name) for code, name in zip(codes, played, strict=True)]
        return places, (np.arange(max(2, sizes.max())) < sizes[:, None])[codes], None
    arm_of, masks = (
        {name: at for at, name in enumerate(names)},
        np.zeros((len(offers), len(names)), bool),
    )
    for mask, offered in zip(masks, offers, strict=True):
        mask[[arm_of[name] for name in offered]] = True
    return [arm_of[name] for name in played], masks[codes], names


def _contexts(records: list[Any], origin: Origin, given: Columns | None) -> tuple[Any, Any]:
    """The features, and the table that they are from."""
    if all(type(each) is not dict for each in records):
        arrays = np.array(records, np.float32)
        return (
            arrays.reshape(len(records), -1) if arrays.ndim > 3 else arrays
        ) if arrays.size else None, None
    frame = frame_of([x if type(x) is dict else {"context": x} for x in records], origin.source)
    if frame.cells.empty:
        return None, None
    given = given or Columns(*[None] * len(Columns._fields))
    return features_of_table(frame, given._replace(features=given.features or ":"), {}), frame


def _chosen_fields(records: list[Any], frame: Any, given: Columns | None) -> Iterator[Any]:
    if frame is None:
        return ({} for _ in records)
    wanted = set(frame.positions(given and given.features) or range(len(frame.names)))
    names = {frame.names[at] for at in wanted - set(frame.positions(given and given.drop))}
    return ({name: x for name, x in flattened(each) if name in names} for each in records)


def _candidates(rows: pd.DataFrame, fields: Iterator[Any]) -> tuple[Offers, list[int]] | None:
    """The contexts and the actions, if any arm has features."""
    codes, lists = pd.factorize(rows.arms)
    offers = _parsed(lists)
    arms = [arm for each in offers for arm in each]
    if not any(type(arm) is dict and arm.keys() - {"id"} for arm in arms):
        return None
    layout, room = fit_candidates(records := [*fields], arms), max(2, *map(len, offers))
    rounds = [(record, offers[code]) for record, code in zip(records, codes, strict=True)]
    step = max(1, _VALUES_AT_ONCE // (room * layout.width))
    parts = [
        Offers.of(np.array([layout.read(*each, room) for each in rounds[at : at + step]]), layout)
        for at in range(0, len(rounds), step)
    ]
    names = [_names(each) for each in offers]
    places = [names[code].index(str(arm)) for code, arm in zip(codes, rows.played, strict=True)]
    return Offers.joined(parts), places


def _names(arms: list[Any]) -> list[str]:
    return [*map(str, arm_names(arms))]


def _loss_range(settings: list[Settings]) -> tuple[float, float] | None:
    low, high = settings[0].reward_range
    if any(each.reward_range != [low, high] for each in settings) or low is high is None:
        return None
    return -math.inf if high is None else 0.0 - high, math.inf if low is None else 0.0 - low
