"""Signs that a column is not what its user takes it for: a feature, or a label."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from ..core.errors import InputError, warn
from .columns.cells import Categories, as_text
from .columns.fitting import ColumnReport
from .columns.numerals import numbers_among
from .frame import Frame

_FEWEST_ROWS = 20
_MOST_ROWS = 20_000
_MOST_COLUMNS = 1000
_ID_NAME = r"(?i:^|.*[\W_])(?i:id|uuid|index|key)|.*[a-z]I[dD]"


def leaking_ids(frame: Frame, positions: Iterable[int], classes: np.ndarray | None) -> list[int]:
    """Numbers named as ids that would give the label away, since the rows were sorted by it."""
    if classes is None or len(frame) < _FEWEST_ROWS:
        return []
    found, shares = [], np.bincount(classes) / len(classes)
    by_chance = len(classes) * (1 - shares @ shares)  # Changes of class from one id to the next.
    for at in (at for at in positions if re.fullmatch(_ID_NAME, frame.names[at])):
        ids = frame.cells.iloc[:, at]
        if ids.dtype.kind in "iuf" and ids.is_unique and (ids % 1 == 0).all():
            changes = np.count_nonzero(np.diff(classes[_as_floats(ids).argsort()]))
            if by_chance - changes > 3 * by_chance**0.5:
                found.append(at)
    return found


def check_features(
    frame: Frame,
    columns: Mapping[int, ColumnReport],
    classes: np.ndarray | None,
    label: int,
    kept: Collection[int],
) -> None:
    """The user vouches for the columns that are `kept`."""
    step, sound = -(-len(frame) // _MOST_ROWS), dict(columns)
    for at in list(columns)[: _MOST_COLUMNS * (len(frame) >= _FEWEST_ROWS)]:
        report = columns[at]
        if at in kept or report.kind not in ("number", "category", "hashed"):
            continue
        column = frame.column(at) if report.kind == "number" else None
        values = frame.categories(at).codes if column is None else _as_floats(column)
        if _is_row_id(report, values):
            doubt = "looks like a row id. If so,"
            del sound[at]
        elif classes is not None and _gives_away(report, values, classes, step):
            if _is_twin(frame, at, label):
                raise InputError(
                    f"Column {report.name!r} of {frame.source} seems to be the label "
                    f"{frame.names[label]!r} in another form. If it is, leave it out with --drop "
                    f"{report.name!r}; if it is known before the decision, add --keep "
                    f"{report.name!r} (drop= and keep= in Python)."
                )
            doubt = (
                "decides the label by itself. That may be a simple rule to learn; but if it is not "
                "known before the decision, it gives the label away. In that case,"
            )
        else:
            continue
        warn(
            f"Column {report.name!r} of {frame.source} {doubt} leave it out with "
            f"--drop {report.name!r} (drop= in Python)."
        )


def _is_twin(frame: Frame, at: int, label: int) -> bool:
    """Whether a column that decides the label is named after it, or repeats its words."""
    own, other = (
        set(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", frame.names[each]).lower()))
        for each in (at, label)
    )
    if own and other and (own <= other or other <= own):
        return True
    cells = frame.cells.iloc[:_ROWS_LOOKED_AT, [at, label]]
    is_worded = cells.dtypes.iloc[0].kind == "O"
    return is_worded and all(as_text(left) == as_text(right) for left, right in cells.to_numpy())


def _as_floats(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return values if values.dtype.kind in "iuf" else column.to_numpy(float, na_value=np.nan)


def _is_row_id(report: ColumnReport, values: np.ndarray) -> bool:
    if report.kind != "number":
        return report.categories == len(values)
    if (values[:100] % 1 != 0).any() or not pd.Index(values).is_unique:
        return False
    is_dense = float(values.max()) - float(values.min()) < 1.5 * len(values)
    is_named = bool(re.fullmatch(_ID_NAME, report.name))
    return is_named or is_dense or bool((values[1:] > values[:-1]).all())


def _gives_away(report: ColumnReport, values: np.ndarray, classes: np.ndarray, step: int) -> bool:
    """Whether each value has one class, or each class an interval of its own."""
    values, classes = values[::step], classes[::step]
    order = np.argsort(values, kind="stable")
    values, classes = values[order], classes[order]
    new_class = classes[1:] != classes[:-1]
    new_value = (values[1:] != values[:-1]) & ~np.isnan(values[:-1])
    counts = np.bincount(classes)
    # A few rows of a rare class can stand apart by chance.
    if (new_class & ~new_value).any() or len(classes) - counts.max() < 5:
        return False
    has_intervals = report.kind == "number" and new_class.sum() < np.count_nonzero(counts)
    return (
        bool(has_intervals and len(counts) <= len(values) / 4) or new_value.sum() < len(values) / 4
    )


WRONG_COLUMN = (
    "Is it the right column? Choose with --label; cut a number into arms with --bins "
    "(label= and bins= in Python)."
)

_MANY_CLASSES = 20
_ROWS_LOOKED_AT = 1000


def called(frame: Frame, position: int, role: str = "label") -> str:
    return f"The {role} column {frame.names[position]!r} of {frame.source}"


def check_classes(frame: Frame, position: int, found: Categories, exact: bool) -> None:
    _refuse_doubtful_na(frame, position, found)
    column, count, rows = called(frame, position), len(found.names), int((found.codes >= 0).sum())
    check_spellings(column, found, _are_names(frame, position, exact))
    if exact:
        return
    as_named = f"If each value is one class, add --categorical {frame.names[position]!r}."
    is_declared = position in (frame.declared or ())
    listing = _bracketed(found.names)
    separator = (" ,"["," in listing] if listing else None) or _list_separator(frame, position)
    if separator and not is_declared:
        raise InputError(
            f"{column} seems to list several labels in a cell. If so, add --label-separator "
            f"{separator!r}. {as_named}"
        )
    if _are_amounts(found.names, rows) and not is_declared:
        raise InputError(
            f"{column} looks continuous: it has {count:,} values. Cut it into arms with --bins, or "
            f"make the action a number with --continuous (bins=, continuous= in Python). {as_named}"
        )
    if _are_scattered(found.names) or count > max(_MANY_CLASSES, rows / 2):
        warn(f"{column} has {count:,} classes in {rows:,} rows. {WRONG_COLUMN}")


def check_actions(
    frame: Frame, position: int, found: Categories, exact: bool, listed: bool
) -> None:
    """Arms that the user has `listed` are taken at their word."""
    column = called(frame, position, "action")
    check_spellings(column, found, listed or _are_names(frame, position, exact))
    if exact or listed:
        return
    count, rows = len(found.names), len(frame)
    advice = f"If that is meant, add --categorical {frame.names[position]!r}."
    if listing := _bracketed(found.names):
        warn(f"{column} holds lists such as {listing!r}; each is the name of one arm. {advice}")
    elif _are_amounts(found.names, rows):
        raise InputError(
            f"{column} has {count:,} distinct values in {rows:,} rows. If the action is any number "
            "in a range, give --action-range (action_range= in Python). If each value is an arm, "
            f"add --categorical {frame.names[position]!r}."
        )
    elif _are_scattered(found.names) or count > max(_MANY_CLASSES, rows / 2):
        warn(
            f"{column} has {count:,} distinct values in {rows:,} rows. Each is the name of an arm, "
            f"unrelated to its neighbours, and not an amount. {advice}"
        )


def check_spellings(column: str, found: Categories, are_names: bool) -> None:
    if found.merged:
        pairs = ", ".join(f"{typed!r} as {name!r}" for typed, name in found.merged[:3])
        warn(f"{column}: reading {pairs}. If they differ, add --keep-case (keep_case=True).")
    if not are_names and (stray := _stray(found)):
        raise InputError(
            f"{column} holds {stray!r}, which looks like a mistake. "
            "If it means a missing value, add --missing "
            f"{stray!r}; if it is an arm, name the column in --categorical."
        )
    first: dict[float, str] = {}
    for name in () if are_names else found.names:
        for value in numbers_among([name]):
            if abs(value) < 2**53 and first.setdefault(value, name) != name:
                warn(
                    f"{column}: {first[value]!r} and {name!r} are one number, but are read as two "
                    "names. If they are one, spell them alike; if not, --keep-case says so."
                )
                return


def _stray(found: Categories) -> str | None:
    """A spreadsheet's error, or a word that stands once among numbers."""
    words = [name for name in found.names if not re.fullmatch(r"[-+]?[0-9.,]+(e.*)?", name)]
    for name in words:
        if re.fullmatch(r"#[A-Z/0]+[!?]", name):
            return name
    is_lone = len(words) == 1 < len(found.names) - 1
    return words[0] if is_lone and (found.codes == found.names.index(words[0])).sum() == 1 else None


def _are_names(frame: Frame, position: int, exact: bool) -> bool:
    return exact or frame.reading.keep_case or position in (frame.declared or ())


def _bracketed(names: tuple[str, ...]) -> str | None:
    """A list as Python, NumPy or JSON writes one. A bin such as (0, 5] is none."""
    return next((name for name in names if re.fullmatch(r"\[.*[ ,].*\]|\(.*,.*\)", name)), None)


def _refuse_doubtful_na(frame: Frame, position: int, found: Categories) -> None:
    """Among codes such as EU and APAC, NA is as likely a place as a gap."""
    are_codes = all(re.fullmatch("[A-Z]{2,5}", name) for name in found.names)
    if frame.reading.missing is not None or not are_codes or {"YES", "TRUE"} & {*found.names}:
        return
    gaps = np.flatnonzero(found.codes < 0)
    for row, cell in zip(gaps.tolist(), frame.cells.iloc[gaps, position], strict=True):
        if as_text(cell) == "NA":
            raise frame.bad_cell(
                row,
                position,
                f"which may be a class like {found.names[0]!r}, or no label. "
                'Add --missing "" to keep it as a class, or --missing NA to leave its rows out.',
            )


def _list_separator(frame: Frame, position: int) -> str | None:
    """What joins, in some cell, two values that also stand alone."""
    cells = {as_text(cell) for cell in frame.cells.iloc[:_ROWS_LOOKED_AT, position]}
    for separator in ",;|":
        lists = (cell.split(separator) for cell in cells if separator in cell)
        if any(all(part.strip() in cells for part in parts) for parts in lists):
            return separator
    return None


def _finite(names: tuple[str, ...]) -> np.ndarray:
    """The names as numbers, or none unless all are."""
    try:
        return np.asarray_chkfinite(np.array(names, float))
    except ValueError:
        return np.zeros(0)


def _are_amounts(names: tuple[str, ...], rows: int) -> bool:
    values = _finite(names)
    return bool((values % 1 != 0).any()) and len(values) > min(_MANY_CLASSES, max(rows / 2, 4))


def _are_scattered(names: tuple[str, ...]) -> bool:
    """Many numbers that do not count from 0 or 1. They may well be codes."""
    values = _finite(names)
    return len(values) > _MANY_CLASSES and (values.min() > 1 or np.ptp(values) >= 1.5 * len(values))
