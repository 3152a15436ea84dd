"""The figures. Margins are worked out from the names, which is quicker than a layout engine."""

import functools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch, Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ..core.errors import InputError
from ..core.record import RunRecord
from ..core.settings import one_of
from .families import FamilyGrid
from .frontier import OPTIMUM, across_budgets, frontier, points
from .ranking import ranking
from .style import (
    COLOURS,
    FAINT,
    FONT_SIZE,
    INK,
    Look,
    looks,
    new_figure,
    one_line,
    plain,
    shortened,
    tidy,
)
from .summary import (
    ByAgent,
    as_shown,
    best_known_measure,
    by_env,
    checked_measure,
    judged,
    length,
    mean_curve,
    measured,
    signed,
    summary_row,
    totals_at,
)
from .swept import Swept

KINDS = ("regret", "loss", "time", "arms", "ranking")
_WIDTH = 5.2
_LONGEST_LABEL, _LONGEST_WIDE_LABEL = 22, 14
_TITLE_LETTERS = 52
_LINE_INCHES = 0.165
_MEASURE_TITLES = {
    "regret": "regret",
    "class_regret": "class regret",
    "loss": "mean loss so far",
    "reward": "mean reward so far",
}
# Dark and light take turns, so that neighbours differ in lightness too.
_ARM_COLOURS = (
    *(COLOURS[index] for index in (0, 4, 2, 5, 1)),
    *("#F0E442", "#332288", COLOURS[3], "#661100", "#99DDCC"),
)
_OTHER_ARMS = "#bbbbbb"
_STRETCHES = 25
_MOST_BARS, _MOST_TICKS = 12, 6

Line = dict[float, tuple[float, float, float]]
"""At each x, a mean and the ends of its interval."""


class Plots:
    """Draws each agent alike on every env, named in the margin at the end of its own marks."""

    def __init__(self, runs: Sequence[RunRecord], judge_by: str = "regret") -> None:
        self._runs, self._judge_by = runs, judge_by
        self.looks = looks(run.agent for run in runs)
        wide = any(map(_is_wide, "".join(self.looks)))
        self.labels = shortened(self.looks, _LONGEST_WIDE_LABEL if wide else _LONGEST_LABEL)

    def figure(self, kind: str) -> Figure:
        """A figure that stands alone: a titled panel for each env, and shortened names in full."""
        one_of(
            "kind of plot",
            kind,
            (*KINDS, "test", "setting", "families", "frontier", "class_regret"),
        )
        if not self._runs:
            raise InputError("No run finished, so there is nothing to plot.")
        if kind == "test" and not all(run.scores for run in self._runs):
            raise InputError("The agents were not tested: run with test_rounds= or holdout=.")
        envs = by_env(self._runs)
        if kind == "frontier":
            frontier(self._runs)  # It says why there is none.
            envs = across_budgets(self._runs)
        elif kind == "class_regret":
            checked_measure(self._runs, kind)
            envs = by_env(run for run in self._runs if not math.isnan(run.curve.class_regret[-1]))
        return self._ranking() if kind == "ranking" else self.grid(kind, envs, True)

    def grid(self, kind: str, envs: Mapping[str, ByAgent], titled: bool = False) -> Figure:
        columns = 2 if len(envs) == 4 else min(len(envs), 3)
        rows = math.ceil(len(envs) / columns)
        titles = [plain(env, _TITLE_LETTERS) if titled else "" for env in envs]
        key = self._key(columns) if titled else ""
        agents = max(map(len, envs.values()))
        label = min(2.4, max(_inches(self.labels[name]) for own in envs.values() for name in own))
        if kind == "arms":
            left, right, height = (
                label + 0.15,
                1.2,
                max(min(2.6, 0.9 + 0.85 * agents), 0.21 * agents),
            )
        else:
            left, right, height = 0.7, label + 0.46, max(2.6, _LINE_INCHES * agents)
        top = 0.15 + 0.2 * max(map(_lines, titles))
        cell, foot = top + height + 0.55, 0.16 * _lines(key) + 0.1 * bool(key)
        figure = new_figure(_WIDTH * columns, cell * rows + foot, constrained=False)
        across, up = figure.get_size_inches()
        for index, (own, title) in enumerate(zip(envs.values(), titles, strict=True)):
            row, column = divmod(index, columns)
            x, y = column * _WIDTH + left, up - row * cell - top - height
            box = (x / across, y / up, (_WIDTH - left - right) / across, height / up)
            axes = figure.add_axes(box)
            getattr(self, f"_draw_{kind}")(axes, own)
            more = 0.0 if kind == "arms" else max(_left_margin(axes) - left, 0)
            axes.set_position(((x + more) / across, box[1], box[2] - more / across, box[3]))
            middle = (_WIDTH / 2 - left - more) / (_WIDTH - left - more - right)
            axes.set_title(title, x=middle, y=1, size=FONT_SIZE + 1, color=INK)
        figure.text(0.1 / across, 0.08 / up, key, va="bottom", size=FONT_SIZE - 1, color=FAINT)
        return figure

    def _key(self, columns: int) -> str:
        return "\n".join(
            plain(f"{label} is {name}", 72 * columns)
            for name, label in self.labels.items()
            if label != one_line(name)
        )

    def _ranking(self) -> Figure:
        table = ranking(self._runs, self._judge_by)
        if table.empty:
            raise InputError("No env has a seed that every agent finished, so there is no ranking.")
        names = [plain(agent, 40) for agent in table["agent"]]
        figure = new_figure(6.4, 0.9 + len(names) * (0.14 + 0.15 * max(map(_lines, names))))
        axes = figure.add_subplot()
        for place, row in enumerate(table.itertuples()):
            look = self.looks[row.agent]
            axes.plot([row.low, row.high], [place] * 2, color=look.colour)
            axes.plot(row.iqm, place, look.marker, color=look.colour)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlim=(-0.03, 1.03), ylim=(len(names) - 0.5, -0.5))
        measures = {judged(own, self._judge_by) for own in by_env(self._runs).values()}
        noun = " or ".join(sorted(measures)[::-1])
        axes.set_xlabel(plain(f"interquartile mean of normalised {noun}", 48))
        tidy(axes)
        axes.tick_params(axis="y", labelcolor=INK)
        return figure

    def _draw_regret(self, axes: Axes, agents: ByAgent) -> None:
        self._curves(axes, agents, best_known_measure(agents))

    def _draw_loss(self, axes: Axes, agents: ByAgent) -> None:
        self._curves(axes, agents, "loss")

    def _draw_class_regret(self, axes: Axes, agents: ByAgent) -> None:
        """Beside each agent's bound, where theory gives one."""
        for agent, (run, *_) in agents.items():
            if (bound := run.curve.bound) is not None:
                look: Any = self.looks[agent].line() | {"linestyle": "--", "linewidth": 1}
                axes.plot(run.curve.rounds, bound, **look, label=plain(f"bound of {agent}"))
        if bounds := list(axes.lines):
            axes.legend(handles=bounds, frameon=False, fontsize=FONT_SIZE, labelcolor=FAINT)
        self._curves(axes, agents, "class_regret")

    def _draw_frontier(self, axes: Axes, agents: ByAgent) -> None:
        rows, (noun, _) = points(agents), _outcome(agents)
        lines: dict[str, Line] = defaultdict(dict)
        for row in sorted(rows, key=lambda row: row["spend"]):
            if row["kind"] == "agent":
                ends = row[f"{noun}_low"], row[f"{noun}_high"]
                lines[row["agent"]][row["spend"]] = row[noun], *ends
        if best := sorted((row["spend"], row[noun]) for row in rows if row["kind"] == "optimum"):
            look: dict[str, Any] = {"color": FAINT, "lw": 1, "ls": "--", "marker": "_"}
            axes.plot(*zip(*best, strict=True), **look, label=OPTIMUM)
            axes.legend(loc="upper left", frameon=False, fontsize=FONT_SIZE - 1, labelcolor=FAINT)
        arms = [row for row in rows if row["kind"] == "fixed arm"]
        names, spends = shortened([row["agent"] for row in arms], 18), [x["spend"] for x in rows]
        for row in arms:
            at, is_left = (row["spend"], row[noun]), row["spend"] < np.median(spends)
            axes.plot(*at, "x", color=FAINT, ms=5)
            if len(arms) <= _MOST_BARS:
                axes.annotate(
                    plain(names[row["agent"]]), at, (5 if is_left else -2, -9), c=FAINT,
                    textcoords="offset points", size=FONT_SIZE - 2,
                    ha="left" if is_left else "right",
                )  # fmt: skip
        if min(spends) > 0 and max(spends) >= 10 * min(spends):
            axes.set_xscale("log")
            ticks = LogLocator(subs=(1, 3) if max(spends) < 300 * min(spends) else (1,), numticks=6)
            axes.xaxis.set(major_locator=ticks, minor_locator=NullLocator())
        axes.set(xlabel="spend a round", ylabel=f"{noun} a round", ymargin=0.1)
        self._join(axes, lines)

    def _draw_test(self, axes: Axes, agents: ByAgent) -> None:
        """Test loss against rounds; with only the last test, beside the loss while learning."""
        along = any(len(run.scores) > 1 for runs in agents.values() for run in runs)
        lines: dict[str, Line] = {}
        noun, sign = _outcome(agents)
        for agent, runs in agents.items():
            stages = defaultdict(list)
            for run in runs:
                for score in run.scores:
                    stages[score.after if along else 1].append(replace(run, scores=(score,)))
            lines[agent] = {} if along else {0: signed(measured(runs, "loss"), sign)}
            lines[agent] |= {
                x: signed(measured(stages[x], "test_loss"), sign) for x in sorted(stages)
            }
        if along:
            longest = max(max(line) for line in lines.values())
            axes.set(xlabel="rounds learned from", ylabel=f"test {noun}", xlim=(0, 1.02 * longest))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        else:
            axes.set(ylabel=f"{noun} a round", xlim=(-0.25, 1.25))
        self._join(axes, lines, [] if along else ["while learning", "after training"])

    def _join(self, axes: Axes, lines: Mapping[str, Line], places: Sequence[str] = ()) -> None:
        """Means with their intervals. `places` name the points 0, 1, … of the x axis."""
        ends = {}
        for agent, line in lines.items():
            look, x, (mean, low, high) = self.looks[agent], [*line], np.array([*line.values()]).T
            axes.plot(x, mean, **look.line(), label=plain(agent))
            if len(x) > _MOST_BARS or x == [*axes.get_xlim()]:
                axes.fill_between(x, low, high, color=look.colour, alpha=0.15, linewidth=0)
            else:
                axes.vlines(x, low, high, color=look.colour, lw=1.2)
                axes.plot(x, mean, look.marker, color=look.colour, ms=4)
            ends[agent] = x[-1], mean[-1]
        self._finish(axes, ends)
        if places:
            axes.set_xticks(range(len(places)), [plain(each, 16) for each in places])

    def _draw_time(self, axes: Axes, agents: ByAgent) -> None:
        points, (noun, _) = {}, _outcome(agents)
        for agent, runs in agents.items():
            row, look = summary_row(runs), self.looks[agent]
            seconds, loss = points[agent] = max(row["seconds"], 1e-6), row[noun]
            ends = row[f"{noun}_low"], row[f"{noun}_high"]
            axes.plot([seconds] * 2, ends, color=look.colour, lw=1.2)
            axes.plot(seconds, loss, look.marker, color=look.colour, ms=6, label=plain(agent))
        times = [seconds for seconds, _ in points.values()]
        axes.set(xscale="log", xlim=(min(times) / 4, max(times) * 4))
        axes.set(xlabel="seconds a run", ylabel=f"{noun} a round")
        ticks = LogLocator(subs=(1, 3) if max(times) < 10 * min(times) else (1,), numticks=6)
        axes.xaxis.set(major_locator=ticks, minor_locator=NullLocator())
        self._finish(axes, points)

    def _draw_arms(self, axes: Axes, agents: ByAgent) -> None:
        """A strip for each agent, filled by each arm's share of its plays."""
        bands = _arm_bands([run for runs in agents.values() for run in runs])
        colours = [
            _ARM_COLOURS[n] if len(arms) == 1 else _OTHER_ARMS for n, (_, arms) in enumerate(bands)
        ]
        shapes = []
        for place, runs in enumerate(agents.values()):
            edges, shares = arm_shares(runs, [arms for _, arms in bands])
            x = np.repeat(edges, 2)[1:-1]
            floor = np.full(len(x), place - 0.43)
            # Each band is drawn from the strip's edge and under the earlier ones: no seams.
            for height in np.repeat(shares.cumsum(axis=0), 2, axis=1)[::-1]:
                outline = np.column_stack([x, floor + 0.86 * height])
                shapes.append(np.vstack([(x[0], floor[0]), outline, (x[-1], floor[0])]))
        axes.add_collection(PolyCollection(shapes, facecolors=colours[::-1], linewidths=0))
        longest = max(min(map(length, runs)) for runs in agents.values())
        axes.set(xlabel="round", xlim=(0, longest), ylim=(len(agents) - 0.5, -0.5))
        axes.xaxis.set(
            major_locator=MaxNLocator(4, integer=True), major_formatter=FuncFormatter(_compact)
        )
        tidy(axes)
        axes.grid(False)
        axes.spines["left"].set_visible(False)
        axes.set_yticks(range(len(agents)), [plain(self.labels[agent]) for agent in agents])
        axes.tick_params(axis="y", length=0, labelcolor=INK)
        axes.legend(
            [Patch(color=colour) for colour in colours], [plain(name) for name, _ in bands],
            loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=FONT_SIZE,
            handlelength=0.8, handletextpad=0.5, borderpad=0, labelspacing=0.3,
        )  # fmt: skip

    def _curves(self, axes: Axes, agents: ByAgent, measure: str) -> None:
        ends, (noun, sign) = {}, _outcome(agents, measure)
        for agent, runs in agents.items():
            rounds, *found = mean_curve(runs, measure)
            mean, low, high = signed(found, sign)
            if measure != "loss":
                rounds, mean, low, high = (np.append(0, each) for each in (rounds, mean, low, high))
            look = self.looks[agent]
            axes.plot(rounds, mean, **look.line(), label=plain(agent))
            if len(runs) > 1:
                axes.fill_between(rounds, low, high, color=look.colour, alpha=0.15, linewidth=0)
            ends[agent] = rounds[-1], mean[-1]
        longest = max(rounds for rounds, _ in ends.values())
        axes.set(xlabel="round", ylabel=_MEASURE_TITLES[noun], xlim=(0, longest))
        if measure == "regret" and not any(runs[0].budget for runs in agents.values()):
            axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        self._finish(axes, ends)

    def _finish(self, axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
        axes.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(_compact))
        tidy(axes)
        axes.set_ylim(axes.get_ylim())
        names = sorted(points, key=lambda agent: points[agent][1])
        to_axes = axes.transData + axes.transAxes.inverted()
        starts = to_axes.transform([points[agent] for agent in names])
        width, height = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
        places = spread_out(starts[:, 1], _LINE_INCHES / height)
        mark = 1 + 0.25 / width
        margin: dict[str, Any] = {"transform": axes.transAxes, "clip_on": False}
        for agent, (x, y), place in zip(names, starts, places, strict=True):
            look = self.looks[agent]
            leader: dict[str, Any] = {"color": look.colour, "scalex": False, "scaley": False}
            axes.plot([x, 1, mark], [y, y, place], lw=0.7, ls=(0, (1, 2)), **leader, **margin)
            axes.plot(mark, place, look.marker, ms=5, **leader, **margin)
            label = plain(self.labels[agent])
            axes.text(
                mark + 0.09 / width, place, label, va="center", size=FONT_SIZE, c=INK, **margin
            )


class _SettingPlots(Plots):
    def __init__(
        self,
        values: Mapping[RunRecord, Any],
        setting: str,
        measure: str | None,
        own: dict[str, Look],
    ) -> None:
        super().__init__(list(values))
        self.looks = own
        self._values, self._setting, self._measure = values, setting, measure

    def _draw_setting(self, axes: Axes, agents: ByAgent) -> None:
        measure = self._measure or best_known_measure(agents)
        given = [each for each in dict.fromkeys(self._values.values()) if each is not None]
        numbers = all(type(each) in (int, float) for each in given)
        x = dict(zip(given, given if numbers else range(len(given)), strict=True))
        least, most = min(x.values()), max(x.values())
        if numbers and least > 0 and most >= 10 * least:
            axes.set(xscale="log", xlim=(least / 1.3, most * 1.3))
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            margin = (most - least) * (0.05 if numbers else 0.2)
            axes.set_xlim(least - margin, most + margin)
        if numbers and len(given) <= _MOST_TICKS:
            axes.set_xticks(given)
        noun, sign = _outcome(agents, measure)
        axes.set(xlabel=plain(self._setting, 40), ylabel=plain(noun.replace("_", " "), 36))
        lines = {}
        for agent, runs in agents.items():
            groups = defaultdict(list)
            for run in runs:
                for at in axes.get_xlim() if self._values[run] is None else [x[self._values[run]]]:
                    groups[at].append(run)
            lines[agent] = {
                at: signed(measured(groups[at], measure), sign) for at in sorted(groups)
            }
        self._join(axes, lines, [] if numbers else [*shortened(map(str, given), 32).values()])


def setting_figure(swept: Swept, setting: str | None, measure: str | None = None) -> Figure:
    """A measure against one swept setting, with a line for each choice of the others."""
    if not (plotted := swept.plotted):
        raise InputError('No setting is swept, as in "linucb(alpha=[0.1, 1])", without pick_best.')
    if setting is None and len(plotted) > 1:
        raise InputError(f"Say which setting= you mean: {', '.join(plotted)}.")
    values = swept.along(setting := one_of("setting", setting or plotted[0], plotted))
    if measure is not None:
        checked_measure(list(values), measure)
    # A line through several settings looks as the first of them does in the other figures.
    every, labels = (
        looks(run.agent for run in swept.runs),
        {id(x.curve): x.agent for x in swept.runs},
    )
    own = {run.agent: every[labels[id(run.curve)]] for run in reversed(list(values))}
    return _SettingPlots(values, setting, measure, own).figure("setting")


def _outcome(agents: ByAgent, measure: str = "loss") -> tuple[str, int]:
    return as_shown(measure, next(iter(agents.values()))[0])


def family_figure(grid: FamilyGrid) -> Figure:
    """Families × agents, shaded by the share of uniform's regret."""
    if not (lines := grid.lines()):
        raise InputError('These runs have no families. Run a suite that has, such as "field".')
    names = [_heading(each) for each in shortened(grid.agents, 48).values()]
    families = [plain(each) for each in shortened([name for name, _ in lines], 30).values()]
    step = max(0.72, 0.12 + max(_inches(line) for name in names for line in name.splitlines()))
    left, top = 0.3 + max(map(_inches, families)), 0.55 + _LINE_INCHES * max(map(_lines, names))
    tops = [0.32 * row + 0.1 * (row == len(grid.rows)) for row in range(len(lines))]
    width, height = max(_WIDTH, left + step * len(names) + 0.15), top + tops[-1] + 0.7
    figure = new_figure(width, height, constrained=False)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-left, width - left), ylim=(height - top, -top))
    axes.set_axis_off()
    text = functools.partial(axes.text, size=FONT_SIZE, color=INK, ha="center", va="center")
    text(0.15 - left, 0.22 - top, plain(grid.title), ha="left", size=FONT_SIZE + 2, weight="bold")
    key = "Lower is better; 100% is guessing. The least of each row is bold."
    text(0.15 - left, height - top - 0.18, key, ha="left", size=FONT_SIZE - 1, color=FAINT)
    for column, name in enumerate(names):
        text((column + 0.5) * step, -0.06, name, va="bottom")
    for y, family, (_, cells) in zip(tops, families, lines, strict=True):
        text(-0.1, y + 0.16, family, ha="right")
        leaders = grid.leaders(cells)
        for column, (agent, cell) in enumerate(cells.items()):
            axes.add_patch(Rectangle((column * step, y), step, 0.32, fc=cell.colour, ec="w", lw=2))
            weight, ink = "bold" if agent in leaders else "normal", INK if cell.is_known else FAINT
            text((column + 0.5) * step, y + 0.165, str(cell), weight=weight, color=ink)
    return figure


def _left_margin(axes: Axes) -> float:
    """The inches that the y axis needs for its numbers and its label."""
    low, high = sorted(axes.get_ylim())
    numbers = [_compact(each, None) for each in axes.get_yticks() if low <= each <= high]
    return 0.2 + max(map(_inches, numbers), default=0) + _LINE_INCHES * _lines(axes.get_ylabel())


def _heading(name: str) -> str:
    """An agent's name over a narrow column: its module and its settings get their own lines."""
    return "\n".join(plain(part, 16) for part in re.split(r"(?<=:)|(?=\()", name) if part)


def _lines(text: str) -> int:
    return len(text.splitlines())


def _is_wide(letter: str) -> bool:
    return unicodedata.east_asian_width(letter) in ("W", "F")


def _inches(label: str) -> float:
    """The width of a label. Broad letters stand in for those that the font may lack."""
    known = "".join(each if each <= "\u052f" else "‰" if _is_wide(each) else "W" for each in label)
    font = FontProperties(size=FONT_SIZE)
    return text_to_path.get_text_width_height_descent(known, font, ismath=False)[0] / 72


def spread_out(wanted: np.ndarray, gap: float) -> np.ndarray:
    """Places in [0, 1], at least `gap` apart and nearest to the ascending `wanted`."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(wanted))
    return np.clip(isotonic_regression(wanted - steps).x, 0, 1 - steps[-1]) + steps


def arm_shares(runs: list[RunRecord], bands: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The edges of stretches of rounds, and `(bands, stretches)`: shares of the plays in each."""
    points = min(runs, key=length).curve.rounds
    edges = np.append(0, points[:: -max(1, len(points) // _STRETCHES)][::-1])
    totals = [
        sum(totals_at(edges, run, run.curve.plays[:, arms].sum(axis=1).cumsum()) for run in runs)
        for arms in bands
    ]
    plays = np.diff(np.array(totals))  # A slate is several in one round.
    return edges, plays / plays.sum(axis=0)


def _arm_bands(runs: list[RunRecord]) -> list[tuple[str, list[int]]]:
    """Each arm, or the most played ones and then the rest together."""
    plays = np.sum([run.curve.plays.sum(axis=0) for run in runs], axis=0)
    names = runs[0].arm_names or [f"arm {arm}" for arm in range(len(plays))]
    order = np.argsort(-plays, kind="stable").tolist()
    count = len(plays) if len(plays) <= len(_ARM_COLOURS) else len(_ARM_COLOURS) - 1
    shown, rest = sorted(order[:count]), order[count:]
    labels = shortened([names[arm] for arm in shown], 12)
    bands = [(labels[names[arm]], [arm]) for arm in shown]
    return [*bands, (f"{len(rest)} others", rest)] if rest else bands


def _compact(value: float, _: Any) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= size),
        (1, ""),
    )
    return f"{value / size:z.5g}{unit}".replace("-", "−")
