"""What is read from runs: their totals and curves, and means over seeds with 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.optimum import OVERSPENT
from ..core.record import Failure, RunRecord
from ..core.settings import one_of

MEASURES = ("loss", "regret", "class_regret")
TEST_MEASURES = ("test_loss", "test_regret")
JUDGES = ("regret", "loss")
_COUNTERS_SHOWN = {"class_loss", "oracle_calls", "rows_used", "log_rows", "model_played"}
ByAgent = dict[str, list[RunRecord]]
COLUMNS = (
    *("env", "agent", "rounds", "seeds"),
    *(measure + end for measure in MEASURES for end in ("", "_low", "_high")),
    "seconds",
)


class MeanOfSeeds(NamedTuple):
    """A mean, its standard error and degrees of freedom. One seed leaves the last two NaN."""

    mean: float
    error: float
    freedom: float

    def interval(self) -> tuple[float, float]:
        if math.isnan(self.error):
            return math.nan, math.nan
        half = float(t_quantile(self.freedom)) * self.error
        return self.mean - half, self.mean + half

    def p_value(self) -> float:
        """Two-sided, for a true mean of zero."""
        from scipy import special

        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * special.stdtr(self.freedom, -abs(self.mean) / self.error))


def estimate(values: Sequence[float], shared_error: float = 0.0) -> MeanOfSeeds:
    """`shared_error` is a standard error that all seeds share, such as a replayed log's."""
    count = len(values)
    mean = math.fsum(values) / count
    if count < 2 or math.isnan(mean):
        return MeanOfSeeds(mean, math.nan, math.nan)
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1) / count
    total, freedom = variance + shared_error**2, count - 1.0
    if shared_error:  # Welch and Satterthwaite's degrees of freedom.
        freedom /= max(variance / total, 1e-4) ** 2
    return MeanOfSeeds(mean, math.sqrt(total), freedom)


def mean_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along the first axis, and its Student's t interval (NaN for one seed)."""
    count, mean = len(values), values.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan, mean * np.nan
    half = t_quantile(count - 1) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return mean, mean - half, mean + half


def t_quantile(freedom: float) -> Any:
    from scipy import special

    return special.stdtrit(freedom, 0.975)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjusted p-values. A NaN is no test, and stays NaN."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    steps = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return adjusted


def by_env(runs: Iterable[RunRecord]) -> dict[str, ByAgent]:
    """The runs of each agent on each env, in the order in which they first appear."""
    groups: dict[str, ByAgent] = {}
    for run in runs:
        groups.setdefault(run.env, {}).setdefault(run.agent, []).append(run)
    return groups


def by_pair(failures: Iterable[Failure]) -> list[list[Failure]]:
    """The failures of each agent on each env."""
    groups: dict[tuple[str, str], list[Failure]] = {}
    for failure in failures:
        groups.setdefault((failure.env, failure.agent), []).append(failure)
    return list(groups.values())


def length(run: RunRecord) -> int:
    return int(run.curve.rounds[-1])


def final(run: RunRecord, measure: str) -> float:
    """Regrets while learning are sums, and all else is a mean. "-name" is minus that measure."""
    if measure.startswith("-"):
        return 0.0 - final(run, measure[1:])
    if measure in (*TEST_MEASURES, "test_spend"):
        found = getattr(run.scores[-1], measure.removeprefix("test_")) if run.scores else None
        return math.nan if found is None else found
    if measure not in (*MEASURES, "spend"):
        return run.curve.metrics.get(measure, math.nan)
    total = math.nan if (totals := getattr(run.curve, measure)) is None else float(totals[-1])
    return total if measure.endswith("regret") else total / length(run)


def own_measures(runs: Sequence[RunRecord], tested: bool = False) -> list[str]:
    """Spend, where arms have one, and the env's metrics."""
    spend = ["spend"] * any(run.curve.spend is not None for run in runs)
    if tested:
        return [f"test_{each}" for each in spend]
    return [*spend, *dict.fromkeys(name for run in runs for name in run.curve.metrics)]


def overspent(runs: Sequence[RunRecord], tested: bool = False) -> bool:
    """Whether an agent's mean spend over these runs is too far above their budget."""
    if not runs or runs[0].budget is None:
        return False
    spend = np.mean([final(run, "test_spend" if tested else "spend") for run in runs])
    return bool(spend > OVERSPENT * runs[0].budget)


def as_shown(measure: str, run: RunRecord) -> tuple[str, int]:
    """The name under which people read a measure, and its sign there."""
    if run.unit == "reward" and measure in ("loss", "test_loss"):
        return measure.replace("loss", "reward"), -1
    return measure.removeprefix("-"), -1 if measure.startswith("-") else 1


def signed(triple: Sequence[Any], sign: int) -> tuple[Any, Any, Any]:
    """A mean and its interval, times 1 or −1."""
    mean, low, high = triple
    return (mean, low, high) if sign > 0 else (0.0 - mean, 0.0 - high, 0.0 - low)


def log_error(runs: Sequence[RunRecord]) -> float:
    """The noise of a replayed log in a loss. Seeds share the log, so their spread misses it."""
    return math.fsum(run.counters.get("loss_error", 0) for run in runs) / len(runs)


def shared_error(runs: Sequence[RunRecord], measure: str) -> float:
    """The noise that all seeds share: that of a replayed log, or of the held-out rows."""
    if measure not in TEST_MEASURES:
        return log_error(runs) if measure == "loss" else 0.0
    name = f"{measure.removeprefix('test_')}_error"
    errors = [getattr(last, name) for run in runs for last in run.scores[-1:] if last.held_out]
    return float(np.nansum(errors)) / len(runs)


def measured(runs: Sequence[RunRecord], measure: str) -> tuple[float, float, float]:
    """The mean over seeds, and its interval."""
    found = estimate([final(run, measure) for run in runs], shared_error(runs, measure))
    (low, high), (least, most) = found.interval(), possible(runs[0], measure)
    # With the NaN of one seed first, min and max keep it.
    return found.mean, max(low, min(least, found.mean)), min(high, max(most, found.mean))


def possible(run: RunRecord, measure: str) -> tuple[float, float]:
    """The values that a measure can have. Cutting an interval to them keeps its coverage."""
    if measure in ("loss", "test_loss") and run.loss_range is not None:
        return run.loss_range
    # To overspend may beat the best policy within the budget.
    is_regret = measure in ("regret", "test_regret") and run.budget is None
    return 0.0 if is_regret or measure in ("spend", "test_spend") else -math.inf, math.inf


def checked_measure(
    runs: Sequence[RunRecord], measure: str, among: Sequence[str] = MEASURES + TEST_MEASURES
) -> str:
    own = own_measures(runs)
    one_of("measure", measure, [*among, *own, *(f"-{name}" for name in own)])
    if runs and all(math.isnan(final(run, measure)) for run in runs):
        raise InputError(f"These runs have no {measure}.")
    return measure


def judged(agents: ByAgent, judge_by: str, tested: bool = False) -> str:
    """The measure that orders an env's agents. Regret leaves out the luck of the outcomes."""
    runs = [run for own in agents.values() for run in own]
    is_own = judge_by not in JUDGES and not tested
    if is_own and not any(math.isnan(final(run, judge_by)) for run in runs):
        return judge_by
    loss, regret = TEST_MEASURES if tested else MEASURES[:2]
    known = not any(math.isnan(final(run, regret)) for run in runs)
    alike = tested or len({*map(length, runs)}) == 1  # Regret grows with the rounds.
    return regret if judge_by != "loss" and known and alike else loss


def best_known_measure(agents: ByAgent) -> str:
    runs = [run for own in agents.values() for run in own]
    known = (
        name
        for name in ("regret", "class_regret")
        if not any(math.isnan(final(run, name)) for run in runs)
    )
    return next(known, "loss")


def mean_curve(runs: Sequence[RunRecord], measure: str) -> tuple[np.ndarray, ...]:
    """Rounds, mean, low and high, as far as the shortest run: each point has every seed."""
    rounds = min(runs, key=length).curve.rounds
    values = np.array([totals_at(rounds, run, getattr(run.curve, measure)) for run in runs])
    mean, low, high = mean_interval(values / rounds if measure == "loss" else values)
    if measure == "loss" and (error := log_error(runs)):
        # The log's error is known at the end of a run, and shrinks as 1/√rounds until then.
        shared = 1.96 * error * np.sqrt(np.mean([length(run) for run in runs]) / rounds)
        half = np.hypot(high - mean, shared)
        low, high = mean - half, mean + half
    limits = possible(runs[0], measure)
    return rounds, mean, np.clip(low, *limits), np.clip(high, *limits)


def totals_at(rounds: np.ndarray, run: RunRecord, totals: np.ndarray) -> np.ndarray:
    """A run's running totals at other rounds than its own points."""
    return np.interp(rounds, np.append(0, run.curve.rounds), np.append(0, totals))


def summary(runs: Sequence[RunRecord]) -> pd.DataFrame:
    rows = [summary_row(own) for agents in by_env(runs).values() for own in agents.values()]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=COLUMNS)
    return frame.assign(overspent=frame["overspent"].eq(True)) if "overspent" in frame else frame


def summary_row(runs: Sequence[RunRecord]) -> dict[str, Any]:
    first, count = runs[0], len(runs)
    rounds = round(sum(map(length, runs)) / count)
    row = {"env": first.env, "agent": first.agent, "rounds": rounds, "seeds": count}
    tests = (*TEST_MEASURES, *own_measures(runs, tested=True)) if first.scores else ()
    for measure in (*MEASURES, *own_measures(runs), *tests):
        found = measured(runs, measure)
        for name, sign in dict([(measure, 1), as_shown(measure, first)]).items():
            row[name], row[f"{name}_low"], row[f"{name}_high"] = signed(found, sign)
    if first.budget is not None:
        row |= {"budget": first.budget, "overspent": overspent(runs)}
    row["seconds"] = math.fsum(run.seconds for run in runs) / count
    for name in dict.fromkeys(name for run in runs for name in run.counters):
        counts = [run.counters[name] for run in runs if name in run.counters]
        is_word = isinstance(counts[0], str)
        row.setdefault(name, counts[0] if is_word else math.fsum(counts) / len(counts))
    return row


def scores(runs: Sequence[RunRecord]) -> pd.DataFrame:
    rows = [
        (run.env, run.agent, run.seed, each.after, each.loss, each.regret, each.rounds, each.tested)
        for run in runs
        for each in run.scores
    ]
    names = ["env", "agent", "seed", "round", *TEST_MEASURES, "test_rounds", "tested"]
    return pd.DataFrame(rows, columns=names)


def inner_counters(runs: Iterable[RunRecord]) -> set[str]:
    """The counts that tell of an agent's workings, and so stay out of tables for reading."""
    return {name for run in runs for name in run.counters} - _COUNTERS_SHOWN


def curves(runs: Sequence[RunRecord]) -> pd.DataFrame:
    if not runs:
        return pd.DataFrame(columns=["env", "agent", "seed", "round", *MEASURES])
    points = [len(run.curve.rounds) for run in runs]
    columns = {
        name: pd.Series([getattr(run, name) for run in runs]).repeat(points).array
        for name in ("env", "agent", "seed")
    }
    columns["round"] = np.concatenate([run.curve.rounds for run in runs])
    for name in MEASURES:
        columns[name] = np.concatenate([getattr(run.curve, name) for run in runs])
    columns["loss"] = columns["loss"] / columns["round"]
    if "spend" in own_measures(runs):
        spends = (
            x.rounds * np.nan if x.spend is None else x.spend for x in (r.curve for r in runs)
        )
        columns["spend"] = np.concatenate([*spends]) / columns["round"]
    return pd.DataFrame(columns)
