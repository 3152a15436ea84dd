"""The results of a comparison."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.errors import InputError, unknown, warn
from ..core.record import Failure, Misfit, Pick, RunRecord
from ..core.settings import build, one_of
from ..core.wording import counted, printable
from . import differences, html, page, ranking, summary, tables
from .families import FamilyGrid
from .frontier import across_budgets, frontier
from .scoreboard import Scoreboard
from .swept import Swept
from .tables import FORMATS, TABLE_FORMATS, TABLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "Contextual bandit comparison"


class Results:
    """The runs of a comparison, with their tables, plots and report.

    Attributes:
        runs: the runs that finished.
        failures: those that did not, each with its cause.
        misfits: each agent that did not fit a problem of a suite, with the reason.
        picks: the setting that each sweep picked on each env.
        experiment: the settings and the library versions, as plain values.
        judge_by: what decides verdicts, wins and the ranking: "regret" on each env where it is
            known and else loss, "loss" everywhere, or one of an env's metrics.
    """

    def __init__(
        self,
        runs: Iterable[RunRecord],
        *,
        experiment: Mapping[str, Any] | None = None,
        failures: Iterable[Failure] = (),
        picks: Iterable[Pick] = (),
        misfits: Iterable[Misfit] = (),
        uniform_regrets: Iterable[tuple[str, int, float]] = (),
    ) -> None:
        self.runs = tuple(runs)
        self.experiment = experiment
        asked = (experiment or {}).get("judge_by", "regret")
        own = summary.own_measures(self.runs)
        # Only the runs can tell which metrics there are, and a misspelling must not lose them.
        self.judge_by = asked if asked.removeprefix("-") in own or asked == "loss" else "regret"
        if self.runs and self.judge_by != asked:
            warn(f"{unknown('judge_by', asked, [*summary.JUDGES, *own])} The default is used.")
        self.failures = tuple(failures)
        self.picks = tuple(picks)
        self.misfits = tuple(misfits)
        self._uniform_regrets = {(env, seed): regret for env, seed, regret in uniform_regrets}

    def summary(self) -> pd.DataFrame:
        """One row for each env and agent: means over seeds, with 95% intervals.

        Each swept setting is a column too, and so are the `family` and the versioned `suite` of
        envs that have them. Where outcomes are rewards there is `reward`, which is minus `loss`.
        Where arms spend there is `spend`, with `budget` and `overspent`, and so for each metric.
        """
        frame, swept = summary.summary(self.runs), Swept(self.runs, self.picks)
        pairs = list(zip(frame["env"], frame["agent"], strict=True))
        for name in swept.columns:
            if name != "budget" or name not in frame:
                frame[name] = [swept.value(name, *pair) for pair in pairs]
        for name, table in (("suite", "suites"), ("family", "families")):
            if any((given := (self.experiment or {}).get(table, {})).values()):
                frame.insert(1, name, [given.get(env) or None for env, _ in pairs])
        return frame

    def frontier(self) -> pd.DataFrame:
        """What each agent spent and got at each budget, beside the optimum and each fixed arm."""
        return frontier(self.runs)

    def families(self) -> pd.DataFrame:
        """A row for each family and a column for each agent: its share of uniform's regret.

        It is NaN where the agent did not fit, or failed, one of the family's problems.
        """
        return self._grid().shares()

    def scoreboard(self, measure: str | None = None, relative: bool = False) -> pd.DataFrame:
        """A row for each env and a column for each agent: the mean of one measure.

        Args:
            measure: by default regret, or where that is unknown class regret, or else loss.
                With `judge_by="loss"` it is loss.
            relative: give regret as a percentage of that of the agent "uniform".
        """
        return self._scoreboard(measure, relative).means()

    def scores(self) -> pd.DataFrame:
        """One row for each env, agent, seed and test: what the frozen agent lost, and on what."""
        return summary.scores(self.runs)

    def curves(self) -> pd.DataFrame:
        """One row for each env, agent, seed and point: mean loss a round and regrets so far."""
        return summary.curves(self.runs)

    def differences(self, measure: str | None = None) -> pd.DataFrame:
        """One row for each env and ordered pair: the `measure` of `agent` minus that of `versus`.

        It is paired by seed. `low` and `high` are its own 95% interval; `p_holm` is corrected for
        every pair on the env, and decides the `verdict`: win, tie, loss, or untested.

        Args:
            measure: "regret", "loss", or after training "test_regret" or "test_loss". By default
                it follows `judge_by`.
        """
        if measure is not None:
            summary.checked_measure(self.runs, measure, summary.JUDGES + summary.TEST_MEASURES)
        return differences.differences(self.runs, measure, self.judge_by)

    def wins(self) -> pd.DataFrame:
        """One row for each ordered pair of agents: on how many envs it had each verdict."""
        return differences.wins(self.runs, self.judge_by)

    def ranking(self) -> pd.DataFrame:
        """Agents across envs, best first: the interquartile mean of normalised regret or loss.

        On each env and seed the best agent scores 0 and the worst 1. The 95% interval is from a
        bootstrap over seeds, stratified by env.
        """
        return ranking.ranking(self.runs, self.judge_by)

    def plot(
        self, kind: str = "regret", *, setting: str | None = None, measure: str | None = None
    ) -> "Figure":
        """A matplotlib figure, with a panel for each env.

        Args:
            kind: "regret" against rounds, with 95% bands (loss, where regret is unknown); mean
                "loss" against rounds; loss against "time" spent; "arms" played over time; the
                "ranking" across envs; the "test" loss; a suite's grid of "families"; the
                "frontier" of outcome against spend; "class_regret", beside any bound on it; or
                regret against a swept "setting".
            setting, measure: for that last kind, which setting, and what to show against it.
        """
        from .plots import Plots, family_figure, setting_figure

        if kind == "setting" or (kind == "regret" and setting is not None):
            return setting_figure(Swept(self.runs, self.picks), setting, measure)
        if setting is not None or measure is not None:
            raise InputError('setting= and measure= are for the kind "setting".')
        if kind == "families":
            return family_figure(self._grid())
        return Plots(self.runs, self.judge_by).figure(kind)

    def table(self, name: str = "summary", format: str = "md", **settings: Any) -> str:
        """The table of the method `name`, with its `settings`, as text: "csv", "md" or "tex"."""
        frame = build(getattr(self, one_of("table", name, TABLES)), settings, name)
        if tables.checked_formats([format]) != ["csv"]:
            if name == "scoreboard":
                frame = self._scoreboard(**settings).for_reading()
            elif name == "families":
                frame = self._grid().for_reading()
            elif name == "summary":
                frame = self._short_summary()
        return tables.table_text(frame, name, format)

    def export(
        self,
        folder: str | PathLike[str],
        formats: str | Iterable[str] = FORMATS,
        *,
        measure: str | None = None,
        relative: bool = False,
    ) -> list[Path]:
        """Write every figure (png, svg, pdf) and table (csv, md, tex) in the given formats.

        `measure` and `relative` are the scoreboard's.
        """
        from .plots import KINDS

        folder, written = Path(folder).expanduser(), []
        forms = tables.checked_formats(formats)
        self._scoreboard(measure, relative)  # Bad settings are refused before any file is written.
        settings: dict[str, Any] = {"scoreboard": {"measure": measure, "relative": relative}}
        tested = bool(self.runs) and all(run.scores for run in self.runs)
        has = {"scores": tested, "families": bool(self._grid().rows)}
        has["frontier"] = bool(across_budgets(self.runs))
        for form, name in itertools.product(forms, (n for n in TABLES if has.get(n, True))):
            if form in TABLE_FORMATS and (form == "csv" or name not in ("curves", "scores")):
                written.append(folder / f"{name}.{form}")
                html.write_text(written[-1], self.table(name, form, **settings.get(name, {})))
        if self.runs and (pictures := [each for each in forms if each not in TABLE_FORMATS]):
            kinds = [each for each in KINDS if each != "ranking" or len(self.ranking())]
            kinds += ["test"] * tested + [each for each in ("families", "frontier") if has[each]]
            plots: dict[str, Any] = {kind: {"kind": kind} for kind in kinds}
            for name in Swept(self.runs, self.picks).plotted:
                plots[f"setting-{name}"] = {"setting": name}
            with html.fewer_font_warnings():
                for name, asked in plots.items():
                    figure = self.plot(**asked)
                    for form in pictures:
                        written.append(folder / f"{name}.{form}")
                        html.write_bytes(written[-1], html.figure_bytes(figure, form))
        return written

    def report(self, path: str | PathLike[str] = "report.html", title: str = TITLE) -> Path:
        """Write one HTML page that holds everything, and needs no network."""
        path = Path(path).expanduser()
        experiment = self.experiment or {}
        text = page.page(
            self.runs, self.failures, self.picks, self._grid(), experiment, title, self.judge_by
        )
        html.write_text(path, text)
        return path

    def agent(
        self, agent: str | None = None, env: str | None = None, seed: int | None = None
    ) -> Any:
        """The trained agent of one run. The labels may be left out where there is only one."""
        runs = _only(_only(self.runs, "agent", agent), "env", env)
        run = runs[0] if seed is None else _only(runs, "seed", seed)[0]
        if run.trained is None:
            raise InputError("The trained agents were not kept: run with keep_agents=True.")
        return run.trained

    def _scoreboard(self, measure: str | None = None, relative: bool = False) -> Scoreboard:
        if measure is None and self.judge_by != "regret" and not relative:
            measure = self.judge_by
        return Scoreboard(self.runs, measure, relative, (self.experiment or {}).get("agents", {}))

    def _grid(self) -> FamilyGrid:
        experiment = self.experiment or {}
        return FamilyGrid(self.runs, experiment, self.failures, self.misfits, self._uniform_regrets)

    def _short_summary(self) -> pd.DataFrame:
        """Labels already show the swept settings, and a reward stands in for its loss."""
        frame = summary.summary(self.runs).drop(columns=summary.inner_counters(self.runs))
        is_reward = frame["env"].isin([run.env for run in self.runs if run.unit == "reward"])
        losses = frame.filter(regex="^(test_)?loss(_low|_high)?$").columns
        if len(frame) and is_reward.all():
            return frame.drop(columns=losses)
        return frame.assign(**{name: frame[name].mask(is_reward) for name in losses})

    def __repr__(self) -> str:
        shown = tables.for_reading(self._short_summary()).to_string(index=False)
        lines = [shown if self.runs else "No run finished."]
        if self.runs and self.summary()["seeds"].min() == 1:
            lines.append("One seed gives no interval.")
        if (grid := self._grid()).rows:
            lines += ["", grid.title, grid.for_reading().to_string(index=False)]
        if self.misfits:
            lines.append(f"{counted(len(self.misfits), 'pair')} did not fit; see `misfits`.")
        if self.failures:
            lines.append(f"{counted(len(self.failures), 'run')} failed; see `failures`.")
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        return page.notebook(self.runs, self.failures, self._grid(), self.judge_by)


def checked_judge(judge_by: Any, own: Sequence[str]) -> str:
    """One of the envs' `own` measures is better when lower, or with a minus sign when higher."""
    return one_of("judge_by", judge_by, [*summary.JUDGES, *own, *(f"-{name}" for name in own)])


def _only(runs: Sequence[RunRecord], field: str, wanted: Any) -> list[RunRecord]:
    known = dict.fromkeys(getattr(run, field) for run in runs)
    if not known:
        raise InputError("No run finished; the causes are in `failures`.")
    if wanted is None and len(known) > 1:
        raise InputError(f"Say which {field}= you mean: {', '.join(known)}.")
    if wanted is not None and wanted not in known:
        raise unknown(field, wanted, known)
    return [run for run in runs if wanted in (None, getattr(run, field))]
