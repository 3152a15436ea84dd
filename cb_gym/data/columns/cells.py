"""A cell's text, gap or list, and the categories of many cells.

One cell needs neither pandas nor Arrow, so those are imported where they are used.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

NESTED = (list, tuple, set, frozenset, dict, np.ndarray)
SPACES = " \t\r\n\u00a0\u200b\u202f\ufeff"


def is_gap(cell: Any) -> bool:
    try:
        return cell is None or (not isinstance(cell, NESTED) and bool(cell != cell))
    except TypeError:  # pandas' NA is neither true nor false.
        return True


def is_blank(cell: Any) -> bool:
    """A gap, or a list or a dict with nothing in it."""
    return not len(cell) if isinstance(cell, NESTED) else is_gap(cell)


def as_list(cell: Any) -> Any:
    return cell if isinstance(cell, NESTED) else [cell]


def tags(cell: Any) -> set[str]:
    items = (f"{key}={value}" for key, value in cell.items()) if isinstance(cell, dict) else None
    return set() if is_gap(cell) else {as_text(each).casefold() for each in items or as_list(cell)}


def flattened(record: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """The fields of a nested object, by names such as "user.age"."""
    pending = list(record.items())[::-1]
    while pending:
        name, value = pending.pop()
        if _holds_objects(value):
            value = value if isinstance(value, dict) else _gathered(value)
            pending += [(f"{name}.{key}", each) for key, each in reversed(value.items())]
        elif not isinstance(value, dict):
            yield name, value


def _holds_objects(cell: Any) -> bool:
    if isinstance(cell, list | tuple | np.ndarray):
        return len(cell) > 0 and all(isinstance(each, dict) for each in cell)
    return isinstance(cell, dict) and len(cell) > 0


def _gathered(items: Iterable[dict[Any, Any]]) -> dict[str, Any]:
    """Of a list such as a cart: the total of each number, and each field's values as tags."""
    fields: dict[Any, list[Any]] = {}
    for name, value in (pair for item in items for pair in flattened(item)):
        fields.setdefault(name, []).extend(x for x in as_list(value) if not is_gap(x))
    gathered: dict[str, Any] = {}
    for name, values in fields.items():
        if numbers := [each for each in values if isinstance(each, Real)]:
            gathered[f"{name} total"] = sum(numbers)
        if names := [as_text(x) for x in values if not isinstance(x, float | np.floating)]:
            gathered[name] = names
    return gathered


def expanded(frame: Any) -> Any:
    """A DataFrame with a column for each field of its nested cells, as `flattened` names them."""
    nested = [
        at
        for at, kind in enumerate(frame.dtypes.tolist())
        if kind == np.object_ and any(map(_holds_objects, frame.iloc[:, at].tolist()))
    ]
    if not nested:
        return frame
    import pandas as pd

    parts = [frame.iloc[:, [at]] for at in range(frame.shape[1])]
    for at in nested:
        own = ({} if is_blank(x) else {frame.columns[at]: x} for x in frame.iloc[:, at])
        parts[at] = pd.DataFrame([dict(flattened(each)) for each in own], frame.index)
    return pd.concat(parts, axis=1)


def as_pandas(data: Any) -> Any:
    """A polars or Arrow frame as a DataFrame, with a column for each field of a struct."""
    if hasattr(data, "iloc") or not (
        hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")
    ):
        return data
    import pyarrow as pa

    # Through the protocol, polars gives lists of text in a form that pandas cannot take.
    table = data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data)
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table.to_pandas(date_as_object=False)


class Categories(NamedTuple):
    codes: np.ndarray
    """Each row's category, or −1 where it has none."""
    names: tuple[str, ...]
    merged: tuple[tuple[str, str], ...] = ()
    """Spellings that differ only in case or notation, each with the name that it took."""


def categorise(
    column: Any, marks: frozenset[str] = frozenset({""}), keep_case: bool = False
) -> Categories:
    """Numbers come in their order and words in the alphabet's, under their commonest spelling."""
    codes, values = column.factorize()
    spellings = [as_text(value) for value in values.tolist()]
    keys = [each if keep_case else folded(each) for each in spellings]
    commonest: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes + 1)[1:], kind="stable").tolist():
        if spellings[code].lower() not in marks:
            commonest.setdefault(keys[code], spellings[code])
    try:
        order = sorted(commonest, key=lambda key: (float(key), key))
    except ValueError:
        order = sorted(commonest)
    rank = {key: position for position, key in enumerate(order)}
    recoded = np.array([*(rank.get(key, -1) for key in keys), -1], np.int32)
    pairs = zip(spellings, keys, strict=True)
    merged = {each: commonest[key] for each, key in pairs if commonest.get(key, each) != each}
    return Categories(recoded[codes], tuple(commonest[key] for key in order), tuple(merged.items()))


# As numbers these would lose what makes them codes: 007, 1.10, 12E3.
_CODE = re.compile(r"[-+]?(0\d+(\.\d+)?|\d*\.\d*[1-9]0+|\d+[eE]\d+)")


def categorise_numbers(written: Any, numbers: np.ndarray, exact: bool, plain: bool) -> Categories:
    """Of a Series of text and the numbers that it spells. "01" is not "1", but "+1" and "1.0" are.

    With `exact`, no two spellings are one. With `plain`, a number that is spelled in one way only
    has its plain name.
    """
    import pandas as pd

    codes, distinct = written.factorize()
    values = np.full(len(distinct) + 1, np.nan)
    values[codes] = numbers
    spellings = [as_text(each) for each in distinct.tolist()]
    value_of = {text: x for text, x in zip(spellings, values.tolist(), strict=False) if x == x}
    ways, names = Counter(value_of.values()), {}
    for text, value in value_of.items():
        is_code = _CODE.fullmatch(text) and float(text) == value
        is_kept = (is_code or exact) if ways[value] > 1 else (is_code and not plain)
        names[text] = text if is_kept else as_text(value)
    found = categorise(pd.Series([*map(names.get, spellings), None], dtype=object), keep_case=True)
    shared = Counter(names.values())
    merged = tuple(pair for pair in names.items() if shared[pair[1]] > 1 and pair[0] != pair[1])
    return Categories(found.codes[codes], found.names, merged)


def folded(name: str) -> str:
    """What the spellings of one value share."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".") or name


def as_text(value: Any) -> str:
    """A value's name: 3.0 is "3", and stray or invisible spaces are gone."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.replace("\0", " ").split())
