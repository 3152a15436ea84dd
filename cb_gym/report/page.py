"""The report: one HTML page with everything inside it, and its short form for a notebook."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.errors import InputError
from ..core.record import Failure, Pick, RunRecord
from ..core.settings import parse_call
from ..core.wording import counted
from .differences import wins
from .digits import Digits, significant, spanned
from .families import FamilyGrid
from .frontier import across_budgets, frontier
from .html import inline_image, render
from .ranking import REPLICATES, normalised_scores, ranking
from .style import looks
from .summary import best_known_measure, by_env, by_pair, length
from .swept import Swept
from .tables import for_reading
from .verdicts import Leaderboard, listed, nouns, overall, superlative

_LETTERS_ACROSS = 90
_CURVES = {
    "regret": "Regret against the best arm",
    "class_regret": "Regret against the best policy in the class",
}


def page(
    runs: Sequence[RunRecord],
    failures: Sequence[Failure],
    picks: Sequence[Pick],
    grid: FamilyGrid,
    experiment: Mapping[str, Any],
    title: str,
    judge_by: str,
) -> str:
    shared = _shared(runs, failures, judge_by)
    boards = shared["boards"]
    agents = list(shared["looks"])
    experiment = {**experiment, "suites": grid.versions or None, "families": None}
    if not experiment.get("pick_best"):
        experiment |= {"pick_best": None, "tuning_seeds": None}
    return render(
        "report.html",
        **shared,
        grid=grid,
        title=title,
        noun=nouns(boards),
        superlative=superlative(boards),
        frontier=_frontier(runs),
        size=_size(runs, boards, agents),
        across=_across(runs, boards, judge_by) if len(boards) > 1 and len(agents) > 1 else None,
        figures=_figures(runs, boards),
        sweeps=_sweeps(runs, picks),
        counters={each.env: _counters(each) for each in boards},
        picks=picks,
        lineup={
            kind: _without_folders(experiment.pop(kind, None) or {}) for kind in ("envs", "agents")
        },
        versions=experiment.pop("versions", None) or {},
        settings={name: _setting(each) for name, each in experiment.items() if each is not None},
        replicates=REPLICATES,
        significant=significant,
    )


def notebook(
    runs: Sequence[RunRecord], failures: Sequence[Failure], grid: FamilyGrid, judge_by: str
) -> str:
    return render("notebook.html", grid=grid, **_shared(runs, failures, judge_by))


def _shared(
    runs: Sequence[RunRecord], failures: Sequence[Failure], judge_by: str
) -> dict[str, Any]:
    return {
        "boards": [Leaderboard(*each, judge_by) for each in by_env(runs).items()],
        "looks": looks(run.agent for run in runs),
        "failures": [(group[0], [each.seed for each in group]) for group in by_pair(failures)],
        "failed": counted(len(failures), "run"),
        "headings": lambda name: (name[:1].upper() + name[1:]).replace("_", " "),
        "listed": listed,
    }


def _size(runs: Sequence[RunRecord], boards: Sequence[Leaderboard], agents: Sequence[str]) -> str:
    if not boards:
        return "No run finished."
    seeds = spanned((row["seeds"] for each in boards for row in each.rows), "seed")
    ways = {"Lower": [x for x in boards if x.sign > 0], "Higher": [x for x in boards if x.sign < 0]}
    better = " ".join(f"{way} {nouns(some)} is better." for way, some in ways.items() if some)
    return (
        f"{counted(len(agents), 'agent')} on {counted(len(boards), 'problem')}, with {seeds} of "
        f"{spanned(map(length, runs), 'round')}. {better}"
    )


def _across(
    runs: Sequence[RunRecord], boards: Sequence[Leaderboard], judge_by: str
) -> dict[str, Any]:
    ranks, records = ranking(runs, judge_by), wins(runs, judge_by)
    ranked = normalised_scores(runs, judge_by)
    order = list(ranks["agent"] if len(ranks) else dict.fromkeys(records["agent"]))
    digits = Digits([(1, 0.9, 1.1)])  # Two decimals.
    return {
        "verdict": overall(boards, ranks, records) if len(ranks) else None,
        "ranking": [(row, digits.shown(row.iqm, row.low, row.high)) for row in ranks.itertuples()],
        "left_out": [each.env for each in boards if each.env not in ranked],
        "order": order,
        "named_columns": sum(max(len(name), 8) for name in order) <= _LETTERS_ACROSS,
        "cells": _win_cells(records),
    }


def _win_cells(records: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    return {
        (row.agent, row.versus): {
            "text": f"{row.wins}–{row.ties}–{row.losses}",
            "balance": (row.wins - row.losses) / tested,
        }
        for row in records.itertuples()
        if (tested := row.wins + row.ties + row.losses)
    }


def _figures(runs: Sequence[RunRecord], boards: Sequence[Leaderboard]) -> dict[str, Any]:
    import matplotlib.style

    from .plots import Plots

    figures = {}
    with matplotlib.style.context("default"):  # A user's dark theme would not suit the page.
        plots = Plots(runs)
        for each in boards:
            best_first = {each.env: {row["agent"]: each.agents[row["agent"]] for row in each.rows}}
            spread = len(next(iter(best_first[each.env].values()))) > 1
            band, bar = (", with 95% bands", ", with 95% intervals") if spread else ("", "")
            noun, measure = each.outcome, best_known_measure(each.agents)
            curve = _CURVES.get(measure, f"Mean {noun} so far")
            if each.budget and measure == "regret":
                curve = "Regret against the best policy within the budget"
            corner = "Lower" if noun == "loss" else "Upper"
            captions = {
                "regret": f"{curve}{band}.",
                "loss": f"Mean {noun} so far: how soon each agent learns.",
                "time": f"{noun.capitalize()} against time spent{bar}. {corner} left is better.",
                "arms": "Arms played over time: each arm’s share of an agent’s strip.",
            }
            if best_known_measure(each.agents) == "loss":
                del captions["loss"]
            if each.after_training():
                captions["test"] = f"Each agent’s {noun} when it is frozen{bar}."
            figures[each.env] = [
                (inline_image(plots.grid(kind, best_first)), caption)
                for kind, caption in captions.items()
            ]
    return figures


def _frontier(runs: Sequence[RunRecord]) -> dict[str, Any] | None:
    import matplotlib.style

    from .plots import Plots

    if not across_budgets(runs):
        return None
    with matplotlib.style.context("default"):
        image = inline_image(Plots(runs).figure("frontier"))
    return {"image": image, "table": for_reading(frontier(runs))}


def _sweeps(runs: Sequence[RunRecord], picks: Sequence[Pick]) -> dict[str, str]:
    import matplotlib.style

    from .plots import setting_figure

    swept = Swept(runs, picks)
    with matplotlib.style.context("default"):
        return {name: inline_image(setting_figure(swept, name)) for name in swept.plotted}


def _counters(board: Leaderboard) -> dict[str, str]:
    """Each agent's counts, such as oracle calls, as a line of text."""
    lines = {}
    for row in board.rows:
        counters = board.agents[row["agent"]][0].counters
        if names := [name for name in counters if name != "class_loss"]:  # It has a column.
            values = (row[x] if isinstance(row[x], str) else significant(row[x]) for x in names)
            counts = (f"{x.replace('_', ' ')} {y}" for x, y in zip(names, values, strict=True))
            lines[row["agent"]] = "; ".join(counts)
    return lines


def _without_folders(texts: Mapping[str, str | None]) -> dict[str, str | None]:
    """A page is passed around, so it names the user's files without their folders."""
    shown = dict(texts)
    for label, text in texts.items():
        if text is not None and text != label:
            with contextlib.suppress(InputError):
                for value in parse_call(text)[1].values():
                    if isinstance(value, str) and os.path.isabs(value) and Path(value).name:
                        shown[label] = text = text.replace(repr(value), repr(Path(value).name))
    return shown


def _setting(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_setting(each)}" for name, each in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
