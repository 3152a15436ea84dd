"""The settings that say how a file is read. Each is worked out from the file if left unset."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.contexts.sparse import MAX_WIDTH
from ..core.errors import InputError
from ..core.settings import flag, one_of, whole_number

FORMATS = ("csv", "xlsx", "parquet", "jsonl", "arff", "libsvm", "vw")

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
# Among words these are ordinary values: "None" is a plan, and "-" a sign.
_MISSING_NUMBER = _MISSING | {"none", "nil", "missing", "n.a.", "-", "--", "–", "—", "."}


@dataclass(frozen=True)
class Reading:
    """How to read a table.

    Attributes:
        format: one of `FORMATS`; "csv" is any delimited text.
        header: whether the first row names the columns.
        skip: the lines above the table.
        delimiter: one character, "tab" or "space".
        decimal: the decimal mark, "." or ",".
        encoding: the text's encoding.
        sheet: a workbook's sheet, by name or position.
        missing: the marks that mean "no value", in place of the usual ones.
        day_first: whether 01/02/2024 is in February.
        keep_case: whether "Yes" and "yes" differ.
        hash_width: sparse features are hashed into this many, if there are more.
    """

    format: str | None = None
    header: bool | None = None
    skip: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    missing: str | float | Sequence[str | float] | None = None
    day_first: bool | None = None
    keep_case: bool = False
    hash_width: int | None = None

    def __post_init__(self) -> None:
        for name, choices in (("format", FORMATS), ("decimal", (".", ","))):
            if getattr(self, name) is not None:
                one_of(name, getattr(self, name), choices)
        for name in ("header", "day_first", "keep_case"):
            if getattr(self, name) is not None:
                flag(name, getattr(self, name))
        if self.skip is not None:
            object.__setattr__(self, "skip", whole_number("skip", self.skip, least=0))
        if self.hash_width is not None:
            width = whole_number("hash_width", self.hash_width, most=MAX_WIDTH)
            object.__setattr__(self, "hash_width", width)
        if self.delimiter is not None:
            object.__setattr__(self, "delimiter", _checked_delimiter(self.delimiter))
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, TypeError):
                raise InputError(
                    f"Unknown encoding {self.encoding!r}; try utf-8, utf-16 or cp1252."
                ) from None

    @property
    def own_marks(self) -> tuple[str, ...] | None:
        """The user's marks as plain text, if there are any."""
        return None if self.missing is None else tuple(sorted(self.marks(True)))

    def marks(self, among_numbers: bool) -> frozenset[str]:
        """The cells that mean "no value", in lower case."""
        if self.missing is None:
            return _MISSING_NUMBER if among_numbers else _MISSING
        return frozenset({"", *(str(each).strip().lower() for each in listed(self.missing))})


def listed(given: Any) -> list[Any]:
    """A setting that takes one value or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | set) or np.ndim(given) else [given]


def _checked_delimiter(given: object) -> str:
    delimiter = _DELIMITER_NAMES.get(str(given), str(given))
    if len(delimiter) != 1 or delimiter in '"\r\n' or not delimiter.isascii():
        raise InputError(f'delimiter must be one ASCII character, "tab" or "space", not {given!r}.')
    return delimiter
