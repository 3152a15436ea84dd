"""Records and arms as JSON. An agent sees only what comes back from it, as every process will."""

import json
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np

from ..core.actions.arms import MAX_ARMS
from ..core.contexts.candidates import names_of
from ..core.errors import InputError
from ..data.columns.cells import is_gap
from ..data.columns.dates import in_days

MOST_CHARACTERS = 2**20
MOST_DEPTH = 16

_TEXT, _PLAIN = frozenset({str}), frozenset({str, int, float, bool, type(None)})


def stored_record(record: Any) -> tuple[str, Any]:
    """Its JSON, and what that reads as."""
    if hasattr(record, "columns") and hasattr(record, "to_dict"):
        if len(record) != 1:
            raise InputError(f"A decision takes one record, not {len(record):,} rows.")
        record = record.to_dict("records")[0] if hasattr(record, "iloc") else record.to_dicts()[0]
    return _stored({} if record is None else record, "The record")


def stored_arms(arms: Any) -> tuple[str, list[Any]]:
    if len(names_of(arms)) > MAX_ARMS:
        raise InputError(f"A round has at most {MAX_ARMS:,} arms, not {len(arms):,}.")
    text, plain = _stored(list(arms), "arms")
    for arm, name in zip(plain, names_of(plain), strict=True):
        if arm is None or isinstance(name, dict):
            raise InputError(f"An arm is a name, or a dict of an id and features, not {arm!r}.")
    return text, plain


def _stored(value: Any, what: str) -> tuple[str, Any]:
    try:
        text = _write(value)
        if len(text) > MOST_CHARACTERS:
            raise ValueError(f"it takes {len(text):,} characters, of at most {MOST_CHARACTERS:,}")
        if "NaN" in text or "Infinity" in text or "\\ud" in text:
            # Half of a surrogate pair, as from a text that was cut, fits in no table.
            whole = json.dumps(json.loads(text, parse_constant=_gap), ensure_ascii=False)
            text = _write(json.loads(whole.encode(errors="replace")))
        elif type(value) is dict and _is_flat(value):
            return text, value.copy()
        plain = json.loads(text)
        # One that can only just be read here could not be from a deeper stack.
        if text.count("{") + text.count("[") > MOST_DEPTH and _depth(plain) > MOST_DEPTH:
            raise RecursionError
    except RecursionError:
        raise InputError(f"{what} is nested more than {MOST_DEPTH} deep.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be stored: {error}.") from None
    return text, plain


def _is_flat(record: dict[Any, Any]) -> bool:
    """Whether JSON would give it back as it is."""
    return _TEXT.issuperset(map(type, record)) and _PLAIN.issuperset(map(type, record.values()))


def _depth(value: Any) -> int:
    inner = value.values() if type(value) is dict else value if type(value) is list else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)


def _gap(constant: str) -> None:
    if constant != "NaN":
        raise ValueError("it holds an infinite number")


def _simpler(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.floating | Decimal):
        return float(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "tocsr"):
        raise TypeError("it is a SciPy row; give a dict, with an encoder that reads it")
    if isinstance(value, Mapping) or hasattr(value, "to_frame"):
        return {str(name): cell for name, cell in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if is_gap(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{in_days(value)} days"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, UUID | Enum):
        return value.value if isinstance(value, Enum) else str(value)
    raise TypeError(
        f"it holds a {type(value).__name__}, which is not text, a number, a date or a list"
    )


_write = json.JSONEncoder(separators=(",", ":"), default=_simpler, check_circular=False).encode
