"""Where each agent is strong: its regret on each family of problems, as a share of uniform's."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.record import Failure, Misfit, RunRecord
from .digits import MISSING
from .summary import by_env, estimate, final, overspent
from .tables import Bold

ALL = "all families"
NO_FIT, FAILED, OVERSPENT = "no fit", "failed", "overspent"
TITLE = "Regret as a share of uniform’s"
# From no regret to uniform's, and then to half as much again.
_SHARES, _SHADES = (0, 1, 1.5), np.array([(66, 150, 205), (247, 247, 245), (235, 150, 90)])
_NO_SHADE = "#ffffff"
_CLEAR_GAP = 0.05


class Cell(NamedTuple):
    """A share and half the width of its 95% interval, or else why there is none."""

    share: float = math.nan
    half: float = math.nan
    instead: str = MISSING

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.share)

    @property
    def colour(self) -> str:
        if not self.is_known:
            return _NO_SHADE
        mixed = (np.interp(self.share, _SHARES, channel) for channel in _SHADES.T)
        return "#" + "".join(f"{round(each):02x}" for each in mixed)

    @property
    def margin(self) -> str:
        return f"± {max(100 * self.half, 1):.0f}" if self.half > 0 else ""

    def __str__(self) -> str:
        decimals = int(0 < self.share < 0.0095)
        return f"{self.share:z,.{decimals}%}" if self.is_known else self.instead


class FamilyGrid:
    """Each seed's share is the mean over a family's problems of regret over uniform's regret.

    An agent gets a figure only with all of the family's problems, so that a row is comparable.
    Problems where uniform has no regret, or none is known, are left out for all.

    Attributes:
        rows: for each family, each agent's cell. Empty without families.
        overall: each agent's mean over the families.
    """

    def __init__(
        self,
        runs: Sequence[RunRecord],
        experiment: Mapping[str, Any],
        failures: Iterable[Failure],
        misfits: Sequence[Misfit],
        uniform_regrets: Mapping[tuple[str, int], float],
    ) -> None:
        self.misfits = misfits
        self.versions = [*filter(None, dict.fromkeys(experiment.get("suites", {}).values()))]
        self.agents = list(experiment.get("agents", ()))
        self.problems: dict[str, list[str]] = {}
        measured = {env for (env, _), regret in uniform_regrets.items() if regret > 0}
        for env, family in experiment.get("families", {}).items():
            if env in measured and runs:
                self.problems.setdefault(family, []).append(env)
        self._shares: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        for run in runs:
            if (whole := uniform_regrets.get((run.env, run.seed), 0)) > 0:
                self._shares[run.env, run.agent][run.seed] = final(run, "regret") / whole
        self._absent = {(each.env, each.agent): NO_FIT for each in misfits}
        for env, agents in by_env(runs).items():
            self._absent |= {(env, x): OVERSPENT for x, own in agents.items() if overspent(own)}
        self._absent |= {(each.env, each.agent): FAILED for each in failures}
        self.rows = {
            family: {agent: self._cell([envs], agent) for agent in self.agents}
            for family, envs in self.problems.items()
        }
        every = list(self.problems.values())
        self.overall = {agent: self._cell(every, agent) for agent in self.agents if every}

    def _cell(self, families: list[list[str]], agent: str) -> Cell:
        envs = [env for family in families for env in family]
        if absent := {self._absent.get((env, agent)) for env in envs} - {None}:
            reason = next(each for each in (FAILED, NO_FIT, OVERSPENT) if each in absent)
            return Cell(instead=reason if len(families) == 1 else MISSING)
        shares = {env: self._shares[env, agent] for env in envs}
        seeds = sorted(set.intersection(*map(set, shares.values())))
        mean = statistics.fmean
        values = [mean(mean(shares[env][s] for env in each) for each in families) for s in seeds]
        found = estimate(values or [math.nan])
        return Cell(found.mean, found.interval()[1] - found.mean)

    @property
    def title(self) -> str:
        return f"{TITLE} on {', '.join(self.versions)}" if self.versions else TITLE

    def lines(self) -> list[tuple[str, dict[str, Cell]]]:
        """The rows as they are shown, with the mean of several last."""
        return [*self.rows.items(), *[(ALL, self.overall)] * (len(self.rows) > 1)]

    @staticmethod
    def leaders(cells: Mapping[str, Cell]) -> list[str]:
        """Those that show the least share. One agent alone leads nobody."""
        known = {agent: cell for agent, cell in cells.items() if cell.is_known}
        if len(known) < 2:
            return []
        least = min(known.values(), key=lambda cell: cell.share)
        return [agent for agent, cell in known.items() if str(cell) == str(least)]

    def shares(self) -> pd.DataFrame:
        rows = [[name, *(cell.share for cell in row.values())] for name, row in self.rows.items()]
        return pd.DataFrame(rows, columns=["family", *self.agents])

    def for_reading(self) -> pd.DataFrame:
        rows = []
        for name, cells in self.lines():
            leaders = self.leaders(cells)
            shown = ((Bold if agent in leaders else str)(cell) for agent, cell in cells.items())
            rows.append([name, *shown])
        return pd.DataFrame(rows, columns=["family", *self.agents], dtype=object)

    def sentences(self) -> dict[str, str]:
        """For each agent, its best and worst family. Uniform has neither."""
        said = {}
        for agent in self.agents:
            own = {name: row[agent] for name, row in self.rows.items() if row[agent].is_known}
            if len(own) > 1 and any(cell.share != 1 for cell in own.values()):
                best, *_, worst = sorted(own, key=lambda family: own[family].share)
                said[agent] = (
                    f"{agent} has its own lowest share on {best} ({own[best]}) and its highest on "
                    f"{worst} ({own[worst]}).{self._leads(agent)}"
                    + self._furthest_behind(agent, own)
                )
        return said

    def _leads(self, agent: str) -> str:
        led = [family for family, cells in self.rows.items() if self.leaders(cells) == [agent]]
        return f" It is the best of these agents on {', '.join(led)}." if led else ""

    def _furthest_behind(self, agent: str, own: Mapping[str, Cell]) -> str:
        """The worst family is often hard for all, and this is where there is most to gain."""
        gaps = [
            (cell.share - self.rows[family][leader].share, family, leader)
            for family, cell in own.items()
            for leader in self.leaders(self.rows[family])[:1]
        ]
        if not gaps or max(gaps)[0] < _CLEAR_GAP:
            return ""
        _, family, leader = max(gaps)
        against = f"{own[family]} against {leader}’s {self.rows[family][leader]}"
        return f" It trails most on {family}: {against}."

    def refusals(self) -> list[tuple[str, list[str], str]]:
        """Each agent with the problems that it does not fit for one reason, and that reason."""
        groups = defaultdict(list)
        for each in self.misfits:
            groups[each.agent, each.reason].append(each.env)
        return [(agent, envs, reason) for (agent, reason), envs in groups.items()]
