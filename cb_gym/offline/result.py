"""What `evaluate` returns, and how it is shown: as text, as a figure and as a page."""

import math
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import unknown
from ..core.wording import printable
from ..data.logs.log import Log
from ..report import html
from ..report.style import COLOURS, FAINT, FONT_SIZE, INK, new_figure, plain, tidy
from .advice import Advice
from .estimators import Estimate
from .intervals import ConfidenceInterval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERVAL = "95% interval"


class Valued(NamedTuple):
    """What the estimators found. `within` gives the best one's in some rows, as one of n tests."""

    target: str
    baseline: str | None
    estimates: list[Estimate]
    advice: Advice
    logged: float
    spend: ConfidenceInterval | None
    within: Callable[[np.ndarray, int], Estimate]
    bandwidth: float | None = None


class Segment(NamedTuple):
    name: str
    rows: int
    estimate: Estimate


class Table(NamedTuple):
    """For people to read. The first column is text, and the others are numbers."""

    header: Sequence[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, *([printable(cell) for cell in row] for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines
        )


class Evaluation:
    """A target's estimated value. `evaluation["dr"]` is one estimate, `best` the one to trust.

    Attributes:
        target: the policy that was evaluated.
        baseline: the policy that each `difference` is measured against.
        unit: "reward" or "loss", as in the log.
        rows: the log's length.
        logged: the logging policy's own mean outcome.
        spend: the target's mean spend, as `value`, `low` and `high`, if the log has spend.
        advice: which estimate to trust, and why.
        warnings: the warnings that the evaluation gave.
        bandwidth: where the action is a number, how far to each side the target was smoothed.
    """

    baseline = "the logging policy"
    bandwidth: float | None = None
    spend: ConfidenceInterval | None = None
    _segments: Sequence[Segment] = ()

    def __init__(self, log: Log, valued: Valued, groups: Mapping[str, np.ndarray]) -> None:
        self.target, self.unit, self.rows = valued.target, log.unit, len(log)
        self.baseline = valued.baseline or self.baseline
        self.logged, self.spend, self.bandwidth = valued.logged, valued.spend, valued.bandwidth
        self.estimates = tuple(valued.estimates)
        self.best = self[valued.advice.estimator]
        self.advice, self.warnings = valued.advice.sentence, tuple(valued.advice.warnings)
        self._segments = [
            Segment(name, int(rows.sum()), valued.within(rows, len(groups)))
            for name, rows in groups.items()
        ]

    @property
    def verdict(self) -> str:
        """What the interval of `best` says of the difference: "better", "worse" or "unclear"."""
        low, high = self.best.difference_low, self.best.difference_high
        if not (low > 0 or high < 0):
            return "unclear"
        return "better" if (low > 0) == (self.unit == "reward") else "worse"

    @property
    def conclusion(self) -> str:
        """The `verdict` as a sentence."""
        if self.verdict == "unclear":
            return f"The log cannot tell it from {self.baseline}: {self.difference_text()}."
        return f"It is {self.verdict} than {self.baseline}: {self.difference_text()}."

    def summary(self) -> pd.DataFrame:
        """One row for each estimator."""
        return pd.DataFrame(self.estimates)

    def segments(self) -> pd.DataFrame:
        """One row for each segment of `by=`, by the estimator of `best`."""
        rows = [(name, rows, rows / self.rows, *each) for name, rows, each in self._segments]
        return pd.DataFrame(rows, columns=["segment", "rows", "share", *Estimate._fields])

    def plot(self) -> "Figure":
        """Each estimate with its interval, and its difference from the baseline.

        With `by=`, it shows the segments in place of the estimators.
        """
        return _figure(self)

    def report(self, path: str | PathLike[str]) -> None:
        """Write the evaluation as one HTML page, which needs no other file."""
        write_page(path, self, self.conclusion)

    def __getitem__(self, estimator: str) -> Estimate:
        by_name = {each.estimator: each for each in self.estimates}
        if estimator not in by_name:
            raise unknown("estimator", estimator, by_name)
        return by_name[estimator]

    def __repr__(self) -> str:
        parts = [self.title(), self.estimator_table(), self.segment_table(), self.conclusion]
        parts += [self.spend_text(), self.advice, *self.warnings]
        return printable("\n".join(str(each) for each in parts if each))

    def title(self) -> str:
        return (
            f"Mean {self.unit} of {self.target}, from {self.rows:,} rows; "
            f"the logging policy's was {self.logged:.4g}"
        )

    def shown(self, value: float, sign: str = "") -> str:
        size = max(abs(self.best.low), abs(self.best.high)) or 1.0
        decimals = max(0, 3 - math.floor(math.log10(size)))
        return "–" if math.isnan(value) else f"{value:{sign}z,.{decimals}f}"

    def cells(self, estimate: Estimate) -> list[str]:
        """Its value and its difference, each followed by its interval."""
        cells = []
        for (value, low, high), sign in ((estimate[1:4], ""), (estimate[6:], "+")):
            ends = f"[{self.shown(low, sign)}, {self.shown(high, sign)}]"
            cells += [self.shown(value, sign), ends]
        return cells

    def difference_text(self) -> str:
        difference, ends = self.cells(self.best)[2:]
        return f"the difference in mean {self.unit} is {difference}, with a {_INTERVAL} of {ends}"

    def spend_text(self) -> str:
        text = "Its mean spend is {:.4g}, with a 95% interval of [{:.4g}, {:.4g}]."
        return text.format(*self.spend) if self.spend else ""

    def estimator_table(self) -> Table:
        rows = [
            [x.estimator, *self.cells(x), f"{x.effective_rows:,.0f}", f"{x.largest_weight:,.1f}"]
            for x in self.estimates
        ]
        header = self.unit, _INTERVAL, "difference", _INTERVAL, "effective rows", "largest weight"
        return Table(("estimator", *header), rows)

    def segment_table(self) -> Table | None:
        rows = [
            [name, f"{rows / self.rows:.1%}", *self.cells(each)]
            for name, rows, each in self._segments
        ]
        header = "segment", "share", self.unit, "joint interval", "difference", "joint interval"
        return Table(header, rows) if rows else None


def write_page(
    path: str | PathLike[str], evaluation: Evaluation, conclusion: str, rules: Sequence[Any] = ()
) -> None:
    """`rules` are the paragraphs and tables that explain a fitted policy."""
    values = {"result": evaluation, "conclusion": conclusion, "rules": rules}
    image = html.inline_image(evaluation.plot())
    html.write_text(path, html.render("evaluation.html", __package__, image=image, **values))


def _figure(evaluation: Evaluation) -> "Figure":
    best, unit = evaluation.best, evaluation.unit
    rows = [(x.estimator + " (best)" * (x is best), x) for x in evaluation.estimates]
    if evaluation._segments:
        rows = [("all rows", best), *((x.name, x.estimate) for x in evaluation._segments)]
    labels = [plain(name, 45) for name, _ in rows]
    lines = max(each.count("\n") for each in labels)
    figure = new_figure(9.0, 1.5 + (0.32 + 0.12 * lines) * len(rows))
    left, right = figure.subplots(1, 2, sharey=True)
    for row, (_, each) in enumerate(rows):
        colour, marker = (COLOURS[0], "D") if each is best else (FAINT, "o")
        for axes, (value, *ends) in ((left, each[1:4]), (right, each[6:])):
            axes.plot(ends, (row, row), color=colour, linewidth=1.8)
            axes.plot(value, row, marker, color=colour, markersize=5.5)
    for axes, reference in ((left, best.value - best.difference), (right, 0.0)):
        axes.axvline(reference, color=COLOURS[1], linestyle="--", linewidth=1)
        axes.locator_params(axis="x", nbins=5)
        tidy(axes)
    left.set_yticks(range(len(rows)), labels)
    left.set_ylim(len(rows) - 0.5, -0.5)
    left.set_xlabel(f"mean {unit}, with 95% interval\n(dashed: the baseline's, over all rows)")
    better = "higher" if unit == "reward" else "lower"
    right.set_xlabel(f"{plain(f'difference from {evaluation.baseline}', 50)}\n({better} is better)")
    figure.suptitle(plain(evaluation.title(), 100), color=INK, fontsize=FONT_SIZE + 1)
    return figure
