"""One measure for every env and agent: the table that a paper prints."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from ..core.errors import InputError
from ..core.record import RunRecord
from ..core.settings import flag
from .digits import MISSING, Digits
from .summary import (
    best_known_measure,
    by_env,
    checked_measure,
    estimate,
    final,
    overspent,
    shared_error,
)
from .tables import Bold

Cell = tuple[float, float]
"""A mean, and half the width of its 95% interval."""


class Scoreboard:
    """With `relative`, each seed's figure is a percentage of `uniform`'s on the same rounds.

    `texts` says what stands behind the agents' labels.
    """

    def __init__(
        self,
        runs: Sequence[RunRecord],
        measure: str | None,
        relative: bool,
        texts: Mapping[str, str | None],
    ) -> None:
        self._agents = list(dict.fromkeys(run.agent for run in runs))
        if measure is None:
            measure = best_known_measure({"": list(runs)})
        self._measure = checked_measure(runs, measure)
        uniforms = (name for name in self._agents if texts.get(name, name) == "uniform")
        uniform = next(uniforms, "")
        if flag("relative", relative) and not (uniform and measure.endswith("regret")):
            raise InputError('relative needs a measure of regret, and "uniform" among the agents.')
        self._heading = measure.replace("_", " ") + (", % of uniform" if relative else "")
        tested = measure.startswith("test_")
        self._over = {
            env: [agent for agent, own in agents.items() if overspent(own, tested)]
            for env, agents in by_env(runs).items()
        }
        self._rows = {
            env: {
                agent: self._share(own, agents.get(uniform, [])) if relative else self._cell(own)
                for agent, own in agents.items()
            }
            for env, agents in by_env(runs).items()
        }

    def means(self) -> pd.DataFrame:
        rows = [
            [env, *(cells.get(agent, [math.nan])[0] for agent in self._agents)]
            for env, cells in self._rows.items()
        ]
        return pd.DataFrame(rows, columns=["env", *self._agents])

    def for_reading(self) -> pd.DataFrame:
        """Each mean ± its half-width, with the least of a row in bold."""
        rows = []
        for env, cells in self._rows.items():
            known = {agent: cell for agent, cell in cells.items() if not math.isnan(cell[0])}
            digits = Digits((mean, mean - half, mean + half) for mean, half in known.values())
            over, shown = self._over[env], {}
            least = min((cell[0] for agent, cell in known.items() if agent not in over), default=0)
            for agent, (mean, half) in known.items():
                text = " ± ".join(digits.number(x) for x in (mean, half) if not math.isnan(x))
                text += " (overspent)" * (agent in over)
                shown[agent] = Bold(text) if mean == least and agent not in over else text
            rows.append([env, *(shown.get(agent, MISSING) for agent in self._agents)])
        return pd.DataFrame(rows, columns=[self._heading, *self._agents], dtype=object)

    def _cell(self, runs: list[RunRecord]) -> Cell:
        return _cell([final(run, self._measure) for run in runs], shared_error(runs, self._measure))

    def _share(self, runs: list[RunRecord], uniform: list[RunRecord]) -> Cell:
        whole = {run.seed: final(run, self._measure) for run in uniform}
        shared = [run for run in runs if whole.get(run.seed, 0) > 0]
        return _cell([100 * final(run, self._measure) / whole[run.seed] for run in shared])


def _cell(values: list[float], shared: float = 0.0) -> Cell:
    found = estimate(values or [math.nan], shared)
    return found.mean, found.interval()[1] - found.mean
