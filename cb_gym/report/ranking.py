"""One score across problems: the interquartile mean of normalised regret or loss."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.record import RunRecord
from .summary import by_env, final, judged, overspent, t_quantile

REPLICATES = 2000
_REPLICATES_AT_ONCE = 200


def ranking(runs: Sequence[RunRecord], judge_by: str) -> pd.DataFrame:
    agents = list(dict.fromkeys(run.agent for run in runs))
    tables = list(normalised_scores(runs, judge_by).values())
    if not tables:
        return pd.DataFrame(columns=["agent", "envs", "iqm", "low", "high"])
    iqm, low, high = iqm_interval(tables)
    frame = pd.DataFrame(
        {"agent": agents, "envs": len(tables), "iqm": iqm, "low": low, "high": high}
    )
    return frame.sort_values("iqm", kind="stable", ignore_index=True)


def normalised_scores(runs: Sequence[RunRecord], judge_by: str) -> dict[str, np.ndarray]:
    """For each env, `(seeds, agents)`: 0 for the best agent on those rounds, 1 for the worst.

    Each seed is scaled alone, so that seeds stay independent. Only those that every agent
    finished count. An agent that overspent scores 1, and sets no scale.
    """
    agents = list(dict.fromkeys(run.agent for run in runs))
    tables = {}
    for env, own in by_env(runs).items():
        measure = judged(own, judge_by)
        totals = [{run.seed: final(run, measure) for run in own.get(name, ())} for name in agents]
        seeds = sorted(set(totals[0]).intersection(*totals))
        if seeds:
            table = np.array([[each[seed] for each in totals] for seed in seeds])
            over = np.array([overspent(own[name]) for name in agents])
            kept = table if over.all() else table[:, ~over]
            spread = np.ptp(kept, axis=1, keepdims=True)
            scores = (table - kept.min(axis=1, keepdims=True)) / np.where(spread, spread, 1)
            tables[env] = np.where(over, 1.0, scores)
    return tables


def iqm_interval(
    tables: Sequence[np.ndarray], replicates: int = REPLICATES
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's interquartile mean, with a bootstrap that redraws seeds within each table."""
    from scipy import special

    scores, sizes = np.concatenate(tables), [len(table) for table in tables]
    iqm = _interquartile_means(scores, np.repeat(1 / np.array(sizes), sizes)[None])[0]
    if min(sizes) < 2:
        return iqm, iqm * np.nan, iqm * np.nan
    rng, drawn = np.random.default_rng(0), []
    # The plain bootstrap is too narrow for few seeds. Drawing n − 1 of n makes its variance
    # unbiased, and the percentiles widen as Student's t does beside the normal.
    for _ in range(-(-replicates // _REPLICATES_AT_ONCE)):
        weights = [
            rng.multinomial(n - 1, np.full(n, 1 / n), _REPLICATES_AT_ONCE) / (n - 1) for n in sizes
        ]
        drawn.append(_interquartile_means(scores, np.hstack(weights)))
    tail = special.ndtr(-t_quantile(sum(sizes) - len(sizes)))
    low, high = np.quantile(np.concatenate(drawn), [tail, 1 - tail], axis=0)
    # No redraw holds a score that these seeds happened to miss, so alone it can have no width.
    low = np.minimum(low, np.quantile(_with_one_more(tables, 0, replicates, rng), 0.025, axis=0))
    high = np.maximum(high, np.quantile(_with_one_more(tables, 1, replicates, rng), 0.975, axis=0))
    return iqm, np.minimum(low, iqm), np.maximum(high, iqm)


def _with_one_more(
    tables: Sequence[np.ndarray], score: float, replicates: int, rng: np.random.Generator
) -> np.ndarray:
    """A Bayesian bootstrap with one more seed, which has `score` and is shared among the tables.

    For one table of only 0s and 1s, its percentiles give Clopper and Pearson's exact interval.
    """
    scores = np.concatenate(
        [np.pad(each, [(0, 1), (0, 0)], constant_values=score) for each in tables]
    )
    counts, drawn = [[1] * len(each) + [1 / len(tables)] for each in tables], []
    for _ in range(-(-replicates // _REPLICATES_AT_ONCE)):
        weights = [rng.dirichlet(each, _REPLICATES_AT_ONCE) for each in counts]
        drawn.append(_interquartile_means(scores, np.hstack(weights)))
    return np.concatenate(drawn)


def _interquartile_means(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`(weightings, columns)`: the mean of the middle half of each column's weight."""
    shares, means = weights / weights.sum(axis=1, keepdims=True), []
    for column in scores.T:
        order = np.argsort(column)
        middle = np.diff(np.clip(shares[:, order].cumsum(axis=1), 0.25, 0.75), prepend=0.25)
        means.append(2 * middle @ column[order])
    return np.clip(np.column_stack(means), 0, 1)
