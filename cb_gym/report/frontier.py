"""What each level of spend buys: agents across a sweep of budgets, beside each fixed arm."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.record import RunRecord
from .summary import ByAgent, as_shown, by_env, measured, overspent, signed

OPTIMUM = "best within budget"
_BUDGET = re.compile(r"\(budget=[\d.e+-]+\)|, budget=[\d.e+-]+|(?<=\()budget=[\d.e+-]+, ")


def across_budgets(runs: Sequence[RunRecord]) -> dict[str, ByAgent]:
    """The runs that spend, under labels that leave the budget out."""
    spending = (run for run in runs if run.curve.spend is not None)
    return by_env(replace(run, env=_BUDGET.sub("", run.env)) for run in spending)


def frontier(runs: Sequence[RunRecord]) -> pd.DataFrame:
    if not (envs := across_budgets(runs)):
        raise InputError(
            "A frontier needs arms that spend. Sweep the budget too, as in budget=[1, 2, 5]."
        )
    return pd.DataFrame([row for agents in envs.values() for row in points(agents)])


def points(agents: ByAgent) -> list[dict]:
    """The rows of one env: each agent at each budget, the optimum there, and the fixed arms."""
    rows, first = [], next(iter(agents.values()))[0]
    name, sign = as_shown("loss", first)

    def add(kind: str, label: str, budget: float | None, spend: float, loss: Sequence) -> dict:
        row = {"env": first.env, "kind": kind, "agent": label, "budget": budget, "spend": spend}
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), signed(loss, sign), strict=True))
        rows.append(row | {"overspent": False})
        return rows[-1]

    references: dict[tuple[str, float | None], dict[int, list[float]]] = {}
    for agent, runs in agents.items():
        for budget in sorted({run.budget for run in runs}, key=lambda each: each or np.inf):
            own = [run for run in runs if run.budget == budget]
            row = add("agent", agent, budget, measured(own, "spend")[0], measured(own, "loss"))
            row["overspent"] = overspent(own)
            for run in own:
                for key, means in run.curve.references.items():
                    at = key, budget if key == "optimum" else None
                    references.setdefault(at, {})[run.seed] = means
    for (key, budget), seeds in sorted(references.items(), key=lambda each: not each[0][1]):
        loss, spend = np.mean([*seeds.values()], axis=0)
        if key == "optimum":
            add("optimum", OPTIMUM, budget, spend, (loss, np.nan, np.nan))
        else:
            label = first.arm_names[int(key)] if first.arm_names else f"arm {key}"
            add("fixed arm", label, None, spend, (loss, np.nan, np.nan))
    return rows
