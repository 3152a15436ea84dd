"""The look of every figure. They are made without pyplot, so they need no screen."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, less its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
INK, FAINT, RULE = "#1c2430", "#566070", "#c9ced6"
FONT_SIZE = 9
_DASHES = ("-", "--", ":", "-.")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", "p", ">", "*", "h")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Look(NamedTuple):
    """How one agent is drawn. Colour is never the only difference."""

    colour: str
    dashes: str
    marker: str

    def line(self) -> dict[str, Any]:
        """Keywords for `Axes.plot`."""
        return {"color": self.colour, "linestyle": self.dashes, "linewidth": 1.5}


def looks(names: Iterable[str]) -> dict[str, Look]:
    return {
        name: Look(
            COLOURS[index % len(COLOURS)],
            _DASHES[index // len(COLOURS) % len(_DASHES)],
            _MARKERS[index % len(_MARKERS)],
        )
        for index, name in enumerate(dict.fromkeys(names))
    }


def new_figure(width: float, height: float, constrained: bool = True) -> "Figure":
    """Sizes are in inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained" if constrained else None)


def tidy(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.tick_params(which="both", color=RULE, labelcolor=FAINT, labelsize=FONT_SIZE)
    axes.grid(color=RULE, alpha=0.4, linewidth=0.6)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=FAINT, fontsize=FONT_SIZE)


def one_line(text: object) -> str:
    """Line breaks and control characters, which no format takes in a name, become spaces."""
    return _UNPRINTABLE.sub(" ", str(text))


def plain(text: object, width: int | None = None) -> str:
    """A user's name for matplotlib, which would read `$…$` as mathematics; wrapped at `width`."""
    line = one_line(text)
    return (line if width is None else textwrap.fill(line, width)).replace("$", r"\$")


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """Labels of at most `most` letters that still differ: they keep what tells the names apart."""
    lines = {name: one_line(name) for name in names}
    labels = {name: _without_middle(line, most) for name, line in lines.items()}
    for alike in _alike(labels):
        first, last = min(lines[name] for name in alike), max(lines[name] for name in alike)
        shared = first[: next((n for n, each in enumerate(first) if each != last[n]), len(first))]
        # From the start of the word or setting in which they part, if that is near.
        start = max(len(re.sub(r"[^\s(,]*$", "", shared)), len(shared) - most // 3)
        for name in alike:
            head, rest = lines[name][: most // 3], lines[name][start:]
            labels[name] = f"{head}…{rest}"
            if len(labels[name]) > most:
                labels[name] = labels[name][: most - 1] + "…"
    for alike in _alike(labels):
        labels |= {name: f"{labels[name][: most - 4]}… {n}" for n, name in enumerate(alike, 1)}
    return labels


def _without_middle(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-((most - 1) // 2) :]}"


def _alike(labels: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, label in labels.items():
        groups[label].append(name)
    return [names for names in groups.values() if len(names) > 1]
