"""Is a difference real? Agents meet the same rounds for a seed, so they are compared in pairs."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.record import RunRecord
from .summary import (
    TEST_MEASURES,
    ByAgent,
    MeanOfSeeds,
    by_env,
    estimate,
    final,
    holm,
    judged,
    length,
    mean_curve,
    overspent,
    possible,
    shared_error,
)

LEVEL = 0.05


class Difference(NamedTuple):
    """The `measure` of `agent` minus that of `versus`, on the seeds that both finished."""

    env: str
    agent: str
    versus: str
    seeds: int
    difference: float
    low: float
    high: float
    p_value: float
    p_holm: float
    verdict: str
    measure: str


def paired(env: str, agents: ByAgent, measure: str) -> dict[tuple[str, str], Difference]:
    """Every ordered pair on one env. Holm's correction counts each pair once.

    An agent that overspent loses to any that did not.
    """
    by_seed = {agent: {run.seed: run for run in runs} for agent, runs in agents.items()}
    pairs = list(itertools.combinations(agents, 2))
    tests = [_test(by_seed[agent], by_seed[versus], measure) for agent, versus in pairs]
    p_values = [found.p_value() for _, found in tests]
    rows, tested = {}, measure.startswith("test_")
    over = {agent: overspent(runs, tested) for agent, runs in agents.items()}
    for (agent, versus), (seeds, found), p, adjusted in zip(
        pairs, tests, p_values, holm(p_values).tolist(), strict=True
    ):
        least, most = possible(agents[agent][0], measure)
        low, high = found.interval()
        low, high = max(low, least - most), min(high, most - least)
        for pair, mean, interval in (
            ((agent, versus), found.mean, (low, high)),
            ((versus, agent), 0.0 - found.mean, (0.0 - high, 0.0 - low)),
        ):
            verdict = _verdict(mean, adjusted)
            if over[pair[0]] or over[pair[1]]:
                verdict = "win" if not over[pair[0]] else "tie" if over[pair[1]] else "loss"
            rows[pair] = Difference(
                env, *pair, seeds, mean, *interval, p, adjusted, verdict, measure
            )
    return {pair: rows[pair] for pair in itertools.permutations(agents, 2)}


def differences(runs: Sequence[RunRecord], measure: str | None, judge_by: str) -> pd.DataFrame:
    rows = [
        row
        for env, agents in by_env(runs).items()
        for row in paired(env, agents, measure or judged(agents, judge_by)).values()
    ]
    return pd.DataFrame(rows, columns=Difference._fields)


def wins(runs: Sequence[RunRecord], judge_by: str) -> pd.DataFrame:
    verdicts = differences(runs, None, judge_by)[["agent", "versus", "verdict"]]
    counts = Counter(verdicts.itertuples(index=False, name=None))
    rows = [
        (*pair, *(counts[*pair, verdict] for verdict in ("win", "tie", "loss", "untested")))
        for pair in itertools.permutations(dict.fromkeys(run.agent for run in runs), 2)
    ]
    return pd.DataFrame(rows, columns=["agent", "versus", "wins", "ties", "losses", "untested"])


def overtaking(agents: ByAgent, versus: str, measure: str) -> dict[str, int | None]:
    """For each other agent, the round from which its mean curve stays below that of `versus`."""
    marks, theirs = mean_curve(agents[versus], measure)[:2]
    found: dict[str, int | None] = {}
    for agent in (each for each in agents if each != versus):
        rounds, own = mean_curve(agents[agent], measure)[:2]
        last = np.flatnonzero(own >= np.interp(rounds, marks, theirs)).max(initial=-1)
        is_ahead = last + 1 < len(rounds) and not overspent(agents[agent])
        found[agent] = int(rounds[last + 1]) if is_ahead else None
    return found


def _test(
    first: dict[int, RunRecord], second: dict[int, RunRecord], measure: str
) -> tuple[int, MeanOfSeeds]:
    pairs = [(run, second[seed]) for seed, run in first.items() if seed in second]
    if not pairs:
        return 0, MeanOfSeeds(math.nan, math.nan, math.nan)
    gaps = [final(one, measure) - final(other, measure) for one, other in pairs]
    shared = math.hypot(*(shared_error(side, measure) for side in zip(*pairs, strict=True)))
    found = estimate(gaps, shared)
    one_round = max(_one_round(run, measure) for run in pairs[0])
    if found.error <= 1e-9 * one_round:
        # Counts of mistakes can agree by chance, which is no proof: allow one round's spread.
        found = found._replace(error=one_round / math.sqrt(len(pairs)))
    return len(pairs), found


def _one_round(run: RunRecord, measure: str) -> float:
    """The most that one round can add to a measure."""
    if measure not in ("loss", "regret", *TEST_MEASURES):
        return (abs(final(run, measure)) or 1) / length(run)
    least, most = run.loss_range or (0, 1)
    span = most - least if most - least < math.inf else abs(final(run, "loss")) or 1
    if measure == "regret":  # Often far less than a loss can be: no more than any stretch added.
        return min(span, np.diff(run.curve.regret, prepend=0).max())
    return span / (length(run) if measure == "loss" else run.scores[-1].rounds)


def _verdict(difference: float, p_holm: float) -> str:
    if math.isnan(p_holm):
        return "untested"
    if p_holm >= LEVEL:
        return "tie"
    return "win" if difference < 0 else "loss"
