"""A comparison's results in the terminal: a table and a verdict for each env."""

from typing import Any

from ..core.wording import counted
from ..report.digits import MISSING, significant
from .output import print_table, say


def print_results(results: Any) -> None:
    from ..report.summary import by_env, inner_counters, summary_row
    from ..report.verdicts import Leaderboard

    for env, agents in by_env(results.runs).items():
        board = Leaderboard(env, agents, results.judge_by)
        rows = [summary_row(runs) for runs in agents.values()]
        counters = {name: None for runs in agents.values() for run in runs for name in run.counters}
        hidden = inner_counters(results.runs)
        # What all agents share goes in the title, and the rest in columns.
        columns = {"agent": list(agents)} | {name: _counts(rows, name) for name in board.varying}
        columns |= _measures(board, rows)
        if board.overspenders:
            columns["overspent"] = ["yes" * (agent in board.overspenders) for agent in agents]
        if board.class_losses:
            counters.pop("class_loss")
            columns["class_loss"] = [board.class_losses[agent] for agent in agents]
        columns["seconds"] = [significant(round(row["seconds"], 4)) for row in rows]
        columns |= {name: _counts(rows, name) for name in counters if name not in hidden}
        _print_columns(columns, _title(env, rows[0], board.varying))
        remarks = [
            f"{pick.agent} is {pick.chosen}, picked on {counted(len(pick.seeds), 'other seed')}."
            for pick in results.picks
            if pick.env == env
        ]
        if board.class_losses:
            remarks.append("Class loss is that of the best policy in the agent's own class.")
        if remarks := remarks + ([board.verdict()] if len(rows) > 1 or board.overspenders else []):
            say("\n".join(remarks) + "\n")
        if after := board.after_training():
            _print_columns({"agent": list(agents)} | _measures(after, rows), after.tested())
            if len(rows) > 1:
                say(f"After training: {after.verdict()}\n")


def _measures(board: Any, rows: list[dict[str, Any]]) -> dict[str, list[str]]:
    columns = {}
    for name in board.measures:
        shown = [board.shown(row, name) for row in rows]
        width = max(len(each.interval) for each in shown)
        columns[name] = [f"{value} {ends:{width}}" if width else value for value, ends in shown]
    return columns


def _print_columns(columns: dict[str, list[str]], title: str) -> None:
    header = [name.replace("_", " ") for name in columns]
    print_table(header, zip(*columns.values(), strict=True), title)


def _title(env: str, row: dict[str, Any], own: list[str]) -> str:
    rounds = "" if "rounds" in own else f"{counted(round(row['rounds']), 'round')}, "
    if "seeds" in own:
        return f"{env}: {rounds}mean over seeds [95% interval]"
    if row["seeds"] == 1:
        return f"{env}: {rounds}one seed, so no interval"
    return f"{env}: {rounds}mean of {row['seeds']} seeds [95% interval]"


def _counts(rows: list[dict[str, Any]], name: str) -> list[str]:
    cells = (row.get(name, MISSING) for row in rows)
    return [each if isinstance(each, str) else f"{each:,.0f}" for each in cells]
