"""How messages give counts and lists, and users' text on its way to a terminal or a page."""

import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    r"""What would steer a terminal, or reorder the line, is spelled out, as in `\x1b`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")


def listed(first: Sequence[str], count: int) -> str:
    """The first few of `count` things, and how many more there are."""
    rest = f" and {count - len(first):,} more" if count > len(first) else ""
    return (", ".join(first) or "none") + rest
