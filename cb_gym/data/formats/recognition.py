"""Which format a file has."""

import re

from ...core.errors import InputError
from ..source import Source

_LABEL = r"[-+]?[\w.]+(?:[eE][-+]\d+)?"
_LIBSVM = re.compile(rf"(?:{_LABEL}(?:,{_LABEL})*)?(?:(?:^|\s+)(?:qid|\d+):[^\s:,;]+)+\s*")
_VW = re.compile(r'[^|;"\t]*\|.*')
_DECISION = re.compile(r'"(_label_cost|_label_ca|_multi|_outcomes|_slots)"\s*:', re.IGNORECASE)
_LABEL_TYPE = re.compile(
    r"\s*(?:(ccb|slates)\s+(?:shared|action|slot)\b|ca\s+[^\s:|]+:[^\s:|]+:)[^|]*\|"
)
_SUFFIXES = {".svm": "libsvm", ".libsvm": "libsvm", ".svmlight": "libsvm", ".vw": "vw"}
_SUFFIXES |= {".arff": "arff", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def recognise(source: Source) -> str:
    """A file's format, from its content. Its name only settles what the content leaves open."""
    if source.start.startswith(b"PAR1"):
        return "parquet"
    if source.start.startswith(b"PK\x03\x04"):
        return "xlsx"
    if source.start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source.name} is an old or locked workbook. Save it as xlsx or CSV.")
    stripped = (line.strip() for line in source.head)
    lines = [line for line in stripped if line and not line.startswith(("%", "#"))][:100]
    suffixes = [suffix.lower() for suffix in source.path.suffixes[-2:]]
    if not lines:
        is_comment = any(line.startswith("%") for line in source.head)
        return "arff" if is_comment else "csv"
    if lines[0].lower().startswith(("@relation", "@attribute")):
        return "arff"
    if re.match(r'\{\s*("|\}|$)|\[\s*([{\[]|$)', lines[0]):
        return "jsonl"
    if re.match("<(!doctype|html|\\?xml)", lines[0], re.IGNORECASE):
        raise InputError(f"{source.name} is a web page or XML, not a table. Save it as CSV.")
    for suffix in suffixes:
        if suffix in _SUFFIXES:
            return _SUFFIXES[suffix]
    barred = [bool(_VW.match(line)) for line in lines]  # A table's header has no bar.
    if barred[0] and 2 * sum(barred) > len(lines) and _is_vw(lines, suffixes):
        return "vw"
    # A row of zeros is a label alone.
    examples = [line.partition("#")[0] for line in lines if " " in line or "\t" in line]
    pairs = sum(bool(_LIBSVM.fullmatch(line)) for line in examples)
    if 2 * pairs > len(examples) and not _is_named_a_table(suffixes):
        return "libsvm"
    return "csv"


def is_dsjson(source: Source) -> bool:
    objects = (line for line in source.head if line.lstrip().startswith("{"))
    return any(map(_DECISION.search, objects))


def vw_label_type(source: Source) -> str | None:
    """The word with which Vowpal Wabbit's text marks CCB, slates or continuous actions."""
    return next((found[1] or "ca" for found in map(_LABEL_TYPE.match, source.head) if found), None)


def _is_vw(lines: list[str], suffixes: list[str]) -> bool:
    """As opposed to a table with bars between its columns, or inside its cells."""
    commas = {line.count(",") for line in lines}
    if _is_named_a_table(suffixes) or (len(lines) > 2 and len(commas) == 1 and commas != {0}):
        return False
    # Namespaces keep their names from line to line; a table's cells do not.
    spaces = {tuple(re.findall(r"\|(\S*)", line)) for line in lines}
    if len(spaces) == 1 and any(spaces.pop()):
        return True
    spaced = sum(bool(re.search(r"(^|\s)\||\|\S*\s", line)) for line in lines)
    bars = {line.count("|") for line in lines}
    return 2 * spaced > len(lines) and (len(bars) > 1 or bars == {1})


def _is_named_a_table(suffixes: list[str]) -> bool:
    return bool({".csv", ".tsv", ".psv"} & set(suffixes))
