"""What a `Decider` has stored: as a table, as a summary and as a `Log`. No agent is loaded."""

import contextlib
import json
import math
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.actions.slates import Slate
from ...core.contexts.candidates import names_of
from ...core.errors import InputError, warn
from ...core.spec import MAX_ARMS
from ...core.wording import counted
from ..columns.cells import flattened
from ..records import fit_candidates, frame_of
from .checks import Origin
from .decider_file import VERSION, DeciderFile, Settings, decision_id, intact, packed, unpacked
from .log import Log
from .offers import Offers
from .tabular import Columns, features_of_table

Path = str | os.PathLike[str]

_WORTH_A_WARNING = 0.05
_BINS = 10
_VALUES_AT_ONCE = 2**22
_MOST_MASKED = 2**27  # Rows × arms.

# A decision that is overdue is a miss, whether or not a process has yet said so. It is mature if
# its outcome is known, and so are those of its age.
_HEARD = """coalesce(h.reward, CASE WHEN NOT e.timed_out THEN e.reward END, again.reward,
    CASE WHEN NOT :times_out THEN l.reward END)"""
_IS_MISSED = "(d.number <= :missed OR :times_out AND (e.timed_out IS 1 OR l.reward NOT NULL))"
_OUTCOMES = f"""
    SELECT *, reward NOT NULL AND number <= :mature AS mature FROM (
        SELECT d.*, ifnull({_HEARD}, CASE WHEN {_IS_MISSED} THEN :miss END) AS reward,
            {_HEARD} IS NULL AND {_IS_MISSED} AS timed_out,
            CASE WHEN {_HEARD} IS NULL THEN l.reward END AS late_reward
        FROM decisions d LEFT JOIN events e ON e.decision = d.number
        LEFT JOIN events again ON again.decision = -d.number
        LEFT JOIN held h ON h.decision = d.number LEFT JOIN late l ON l.decision = d.number)"""
_COLUMNS = [
    "number", "token", "time", "record", "arms", "arm", "action", "probability", "propensity",
    "reward", "timed_out", "late_reward", "mature",
]  # fmt: skip


def decisions_of(path: Path) -> pd.DataFrame:
    rows, settings = _rows(path)
    with intact(path):
        columns = {
            "id": [*map(decision_id, rows.number, rows.token)],
            "time": pd.to_datetime(rows.time.astype(float), unit="s", utc=True),
            **{name: _parsed(rows[name]) for name in ("record", "arms", "arm")},
            "probability": [*map(unpacked, rows.probability)],
            **({"density": rows.propensity.astype(float)} if settings.action_range else {}),
            "reward": [math.nan if x is None else unpacked(x) for x in rows.reward],
            "timed_out": rows.timed_out.astype(bool),
            "late_reward": [math.nan if x is None else unpacked(x) for x in rows.late_reward],
            "mature": rows.mature.astype(bool),
        }
        return pd.DataFrame(columns)


def summary_of(path: Path) -> dict[str, Any]:
    counts = "count(*), count(reward), sum(timed_out), count(late_reward), total(mature)"
    with _reading(path) as (file, terms):
        query = f"SELECT {counts} FROM ({_OUTCOMES})"
        total, known, missed, late, mature = file.execute(query, terms)[0]
        played = _played(file, terms)
    return {
        "version": VERSION,
        "agent": file.settings.agent,
        "timeout": file.settings.timeout,
        "decisions": total,
        "rewarded": known - (missed or 0),
        "timed_out": missed or 0,
        "open": total - known,
        "late": late,
        "mature": int(mature),
        "arms": [
            {
                "arm": arm,
                "decisions": plays,
                "share": plays / max(total, 1),
                "open": waiting,
                "mature": mature,
                "mean_reward": mean,
            }
            for arm, plays, waiting, mature, mean in played
        ],
    }


def read_decided(
    paths: Sequence[Path], columns: Columns | None = None, loss_range: Any = None
) -> Log:
    """One log from one file or several, in the order of time."""
    source = " and ".join(map(str, paths))
    with intact(source):
        return _log_of([_mature_rows(path) for path in paths], source, columns, loss_range)


def _log_of(read: list[Any], source: str, columns: Columns | None, loss_range: Any) -> Log:
    rows = pd.concat([each for each, _ in read], ignore_index=True)
    if len(read) > 1:
        rows = rows.drop_duplicates(["number", "token"]).sort_values("time", kind="stable")
    settings = [each for _, each in read]
    first = settings[0]
    if any(_kind(each) != _kind(first) for each in settings):
        raise InputError(
            f"{source} differ in their slates or their ranges, so they make no one log."
        )
    rows["line"] = rows.number if len(read) == 1 else np.arange(1, len(rows) + 1)
    rows["played"] = _parsed(rows.arm)
    terms: dict[str, Any] = {"loss_range": loss_range or _loss_range(settings)}
    chances: Any = rows.probability
    if first.slate:
        rows, slots = _in_slots(rows, first)
        terms, chances = terms | slots, None if rows.propensity.isna().any() else rows.propensity
    origin = Origin(source, rows.line.to_numpy(np.int64), "decision")
    contexts, frame = _contexts(records := _parsed(rows.record), origin, columns)
    if first.action_range:
        actions, names, chances = rows.action.to_numpy(float), None, rows.propensity
        terms["action_range"] = tuple(first.action_range)
    elif offered := _candidates(rows, _chosen_fields(records, frame, columns)):
        (contexts, actions), names = offered, None
    else:
        actions, masks, names = _arms(rows, settings)
        terms |= {"n_arms": masks.shape[1], "masks": None if masks.all() else masks}
    origin = replace(origin, frame=frame, arm_names=names, labelled=names is not None)
    chances, rewards = None if chances is None else chances.astype(float), rows.reward.astype(float)
    return Log(contexts, actions, chances, rewards=rewards, origin=origin, **terms)


def _kind(settings: Settings) -> tuple[Any, ...]:
    return settings.slate, settings.cascade, settings.action_range


def _in_slots(rows: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row for each slot, and what a `Log` needs to know of them. An unseen one is a miss."""
    size, listed = len(settings.slate or ()), ["probability", "propensity", "reward"]
    lists = {name: [x or [None] * size for x in _parsed(rows[name])] for name in listed}
    rows = rows.assign(**lists).explode(["played", *listed], ignore_index=True)
    rewards = rows.reward.to_numpy(float).reshape(-1, size).copy()
    if settings.cascade:
        clicks = rewards == settings.reward_range[1]
        rewards[clicks.cumsum(axis=1) > clicks] = np.nan
    return rows.assign(reward=np.nan_to_num(rewards, nan=settings.miss[0]).ravel()), {
        "positions": np.arange(len(rows)) % size,
        "slates": np.arange(len(rows)) // size,
        "conditionals": rows.probability,
        "slate": Slate(size, settings.slate, settings.cascade),
    }


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[tuple[DeciderFile, dict[str, Any]]]:
    """The file as it is at one moment, and the terms of `_OUTCOMES`."""
    with contextlib.closing(file := DeciderFile(path)), file.lock, intact(path):
        file.begin_reading()
        deque(file.due(time.time()), maxlen=0)
        feedback = file.feedback
        yield (
            file,
            {
                "miss": packed(file.settings.miss),
                "times_out": bool(feedback.timeout),
                "missed": feedback.settled if feedback.timeout else feedback.missed,
                "mature": feedback.settled if feedback.holds else file.latest,
            },
        )


def _played(file: DeciderFile, terms: dict[str, Any]) -> list[Any]:
    """Each arm or part of a range, its decisions, the open and the mature, and their mean."""
    settings, rows, arm, reward = file.settings, f"({_OUTCOMES})", "arm", "reward"

    def grouped(by: str) -> list[Any]:
        mean = f"avg(CASE WHEN mature THEN {reward} END)"
        totals = f"count(*), sum(reward IS NULL), sum(mature), {mean}"
        return file.execute(f"SELECT {by}, {totals} FROM {rows} GROUP BY 1 ORDER BY 1", terms)

    if settings.slate:
        rows += ", json_each(arm) AS slot"
        arm, reward = "json_quote(slot.value)", "json_extract(reward, '$[' || slot.key || ']')"
    if settings.action_range:
        low, high = settings.action_range
        terms = terms | {"low": low, "width": (width := (high - low) / _BINS)}
        found = grouped(f"min(CAST((action - :low) / :width AS INTEGER), {_BINS - 1})")
        return [(f"{low + at * width:g} to {low + (at + 1) * width:g}", *x) for at, *x in found]
    unplayed = {str(name): (name, 0, 0, 0, None) for name in _usual(settings)}
    played = {str(name := json.loads(text)): (name, *rest) for text, *rest in grouped(arm)}
    return sorted((unplayed | played).values(), key=lambda each: -each[1])


def _rows(path: Path) -> tuple[pd.DataFrame, Settings]:
    with _reading(path) as (file, terms):
        query = f"SELECT {', '.join(_COLUMNS)} FROM ({_OUTCOMES}) ORDER BY number"
        return pd.DataFrame(file.execute(query, terms), None, _COLUMNS, object), file.settings


def _mature_rows(path: Path) -> tuple[pd.DataFrame, Settings]:
    rows, settings = _rows(path)
    left_out, reason = ~rows.mature.to_numpy(bool), "they have no reward"
    if rows.reward[left_out].notna().any() or settings.timeout:
        reason = "they are not yet mature, since hits are heard before misses"
        if settings.timeout:
            reason += f". A decision is mature after at most {settings.timeout:g} seconds"
    share = f"{left_out.sum():,} of the {counted(len(rows), 'decision')} in {path}"
    if not len(rows):
        raise InputError(f"There are no decisions in {path} yet.")
    if left_out.all():
        raise InputError(f"The log would leave out {share}: {reason}.")
    if left_out.mean() > _WORTH_A_WARNING:
        warn(f"The log leaves out {share}: {reason}.")
    rows = rows[~left_out]
    return rows.assign(
        arms=rows.arms.fillna(json.dumps(settings.arms or _usual(settings)))
    ), settings


def _usual(settings: Settings) -> list[Any]:
    names = names_of(settings.arms) if settings.arms else settings.names or []
    return [at if name is None else name for at, name in enumerate(names)]


def _parsed(texts: pd.Series) -> list[Any]:
    return json.loads(f"[{','.join(each or 'null' for each in texts)}]")


def _arms(rows: pd.DataFrame, settings: list[Settings]) -> tuple[Any, np.ndarray, Any]:
    """The actions, the masks and the names. Arms that are too many go by their places."""
    codes, lists = pd.factorize(rows.arms)
    offers = [*map(_names, _parsed(lists))]
    played = [*map(str, rows.played)]
    known = [str(name) for each in settings for name in each.names or _usual(each)]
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
    return [str(at if name is None else name) for at, name in enumerate(names_of(arms))]


def _loss_range(settings: list[Settings]) -> tuple[float, float] | None:
    low, high = settings[0].reward_range
    if any(each.reward_range != [low, high] for each in settings) or low is high is None:
        return None
    return -math.inf if high is None else 0.0 - high, math.inf if low is None else 0.0 - low
