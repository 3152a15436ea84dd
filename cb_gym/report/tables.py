"""Tables for reading, and as CSV, Markdown and LaTeX. In each, a user's names stay text."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import pandas as pd

from ..core.settings import one_of
from ..core.wording import printable
from .digits import p_text, shown_column, significant
from .style import one_line
from .summary import MEASURES, TEST_MEASURES

TABLES = (
    "summary", "differences", "wins", "ranking", "scoreboard", "curves", "scores", "families",
    "frontier",
)  # fmt: skip
TABLE_FORMATS = ("csv", "md", "tex")
FORMATS = ("png", "svg", "pdf", *TABLE_FORMATS)
_OTHER_NAMES = {"markdown": "md", "latex": "tex"}
_INTERVALS = {"difference": ("low", "high"), "iqm": ("low", "high")}


class Bold(str):
    """A cell that stands out."""


def table_text(frame: pd.DataFrame, name: str, form: str) -> str:
    """The table called `name` in one of `TABLE_FORMATS`."""
    form = _checked(form, TABLE_FORMATS)
    if form == "csv":
        return to_csv(frame)
    if name not in ("scoreboard", "families"):
        frame = _matrix(frame) if name == "wins" else for_reading(frame)
    if form == "md":
        return to_markdown(frame)
    return _in_panels(frame) if name == "summary" else to_latex(frame)


def checked_formats(formats: str | Iterable[str]) -> list[str]:
    given = formats.split(",") if isinstance(formats, str) else formats
    return list(dict.fromkeys(_checked(each, FORMATS) for each in given))


def for_reading(frame: pd.DataFrame) -> pd.DataFrame:
    """Rounded, with each interval beside its mean, and without measures that are unknown."""
    frame = frame.copy()
    envs = frame.groupby("env", sort=False).indices.values() if "env" in frame else [frame.index]
    for name, ends in ({x: (f"{x}_low", f"{x}_high") for x in frame} | _INTERVALS).items():
        if name in frame and ends[0] in frame:
            triples = frame[[name, *ends]].to_numpy(float)
            cells: dict[int, str] = {}
            for rows in envs:
                cells |= dict(zip(rows, map(str, shown_column(triples[rows])), strict=True))
            unknown = name in MEASURES + TEST_MEASURES and frame[name].isna().all()
            frame[name] = pd.Series(cells, dtype=object)
            frame = frame.drop(columns=[*ends, name] if unknown else [*ends])
    if "overspent" in frame:
        frame["overspent"] = frame["overspent"].map({True: "yes", False: ""})
    for name in frame.select_dtypes(float):
        frame[name] = frame[name].map(p_text if name in ("p_value", "p_holm") else significant)
    return frame


def _matrix(wins: pd.DataFrame) -> pd.DataFrame:
    agents = list(dict.fromkeys(wins["agent"]))
    cells = {
        (row.agent, row.versus): f"{row.wins}–{row.ties}–{row.losses}" for row in wins.itertuples()
    }
    rows = [[agent, *(cells.get((agent, versus), "") for versus in agents)] for agent in agents]
    return pd.DataFrame(rows, columns=["wins–ties–losses", *agents])


def _checked(form: str, known: Iterable[str]) -> str:
    name = str(form).strip().lower()
    return one_of("format", _OTHER_NAMES.get(name, name), tuple(known))


_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_MARKDOWN = re.compile(r"[\\`*_|~$@]|:(?=\S)|(?<=www)\.")
# Some renderers read \[ as the start of mathematics.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;"})
_LATEX = str.maketrans(
    {each: "\\" + each for each in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "-": "-{}",
        "−": "$-$",
        "–": "--",
        "±": r"$\pm$",
    }
)
_LETTERS_A_PAGE, _LETTERS_BETWEEN = 70, 2.5  # In LaTeX's article class, at 10 points.
_LATEX_BOLD = r"\textbf{{{}}}"
_NUMERIC = re.compile(r"(< )?[\d\s.,e+\-−–±%\[\]]*|no fit|failed|overspent")


def to_csv(frame: pd.DataFrame) -> str:
    """Numbers in full. Control characters are spelled out, and a formula gets an apostrophe."""
    text = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.copy()
    for name in text:
        safe[name] = safe[name].map(_inert)
    return safe.rename(columns=_inert).to_csv(index=False, lineterminator="\r\n")


def to_markdown(frame: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        if _NUMERIC.fullmatch(text):
            return text
        return _MARKDOWN.sub(r"\\\g<0>", text).translate(_ENTITIES)

    header, *rows = _cells(frame, escaped, "**{}**")
    rule = ["---:" if right else "---" for right in _right_aligned(frame)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _in_panels(summary: pd.DataFrame) -> str:
    """One that is wider than a page is cut into several, with each env's name above its rows."""
    widths = {
        name: _LETTERS_BETWEEN + max(len(_text(each)) for each in (name, *column))
        for name, column in summary.items()
    }
    if sum(widths.values()) <= _LETTERS_A_PAGE:
        return to_latex(summary)
    panels: list[list[Any]] = [["agent"]]
    for name in summary.columns.drop(["env", "agent"]):
        if panels[-1][1:] and sum(widths[each] for each in (*panels[-1], name)) > _LETTERS_A_PAGE:
            panels.append(["agent"])
        panels[-1].append(name)
    tables = (to_latex(summary[names], list(summary["env"])) for names in panels)
    return "\n\\medskip\n".join(tables)


def to_latex(frame: pd.DataFrame, groups: Sequence[str] = ()) -> str:
    """A `tabular` with the rules of the booktabs package. `groups` gives each row's heading."""

    def escaped(text: str) -> str:
        guard = "{}" if text.lstrip().startswith(("[", "*")) else ""  # Else \\ would take them.
        return guard + re.sub(r"-\{\}(?!-)", "-", text.translate(_LATEX))

    names, *cells = _cells(frame, escaped, _LATEX_BOLD)
    # An agent's settings go under its name, or a few columns would fill the page.
    names = [re.sub(r"^([^(]+)(\(.{8,})", r"\\shortstack[r]{\1\\\\\2}", name) for name in names]
    header, *rows = (" & ".join(row) + r" \\" for row in (names, *cells))
    columns = "".join("r" if right else "l" for right in _right_aligned(frame))
    for at, group in reversed([*enumerate(groups)]):
        if at == 0 or group != groups[at - 1]:
            form = "l" if len(group) < _LETTERS_A_PAGE * 0.8 else r"p{0.9\linewidth}"
            heading = rf"\emph{{{escaped(one_line(group))}}}"
            rows.insert(at, rf"\multicolumn{{{len(names)}}}{{{form}}}{{{heading}}} \\")
    lines = (rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows)
    return "\n".join((*lines, r"\bottomrule", r"\end{tabular}", ""))


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value) else "") + printable(value)


def _cells(frame: pd.DataFrame, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
    rows = [frame.columns, *frame.itertuples(index=False)]
    return [
        [(bold if isinstance(each, Bold) else "{}").format(escaped(_text(each))) for each in row]
        for row in rows
    ]


def _text(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "–" if math.isnan(value) else f"{value:.4g}"
    return one_line(value)


def _right_aligned(frame: pd.DataFrame) -> list[bool]:
    columns = (column for _, column in frame.items())
    return [all(_NUMERIC.fullmatch(_text(each)) for each in column) for column in columns]
