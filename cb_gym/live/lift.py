"""A decider's traffic and rewards by period, and its lift over the hold-out."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..core.errors import unknown
from ..data.logs.decided import Path, read_rows

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M"}

_ALPHA = 0.05
_TIGHTEST_AT = 1000  # Decisions.
_LEAST_UNITS = 10


def report_of(path: Path, by: str = "day") -> pd.DataFrame:
    if not isinstance(by, str) or by not in PERIODS:
        raise unknown("period", by, PERIODS)
    rows, settings, _ = read_rows(path)
    rows = rows[~rows.cancelled]
    periods = pd.to_datetime(rows.time, unit="s").dt.to_period(PERIODS[by]).dt.start_time
    values = rows.reward[rows.mature].map(settings.kind.value).astype(float)
    rows = rows.assign(period=periods.dt.tz_localize("UTC"), value=values.reindex(rows.index))
    table = (
        rows.assign(own=rows.value.mask(rows.held_out), control=rows.value.where(rows.held_out))
        .groupby("period")
        .agg(
            decisions=("number", "size"),
            held_out=("held_out", "sum"),
            mature=("mature", "sum"),
            mean_reward=("own", "mean"),
            control_reward=("control", "mean"),
        )
    )
    trial = rows[rows.in_trial & rows.mature]
    units = trial.unit.where(trial.unit.notna(), trial.number)
    lift = cumulative_lift(trial.value, trial.held_out, pd.factorize(units)[0], trial.period)
    return table.join(lift.reindex(table.index).ffill()).rename_axis(by).reset_index()


def cumulative_lift(rewards: Any, held_out: Any, units: Any, periods: Any) -> pd.DataFrame:
    """The difference of mean rewards so far, with a 95% asymptotic confidence sequence.

    The boundary is that of Waudby-Smith et al., "Time-uniform central limit theory and asymptotic
    confidence sequences". The variance is cluster-robust, since a unit's rewards may be alike.
    """
    rows = pd.DataFrame({"y": rewards, "held_out": held_out, "unit": units, "period": periods})
    rows = rows.assign(y=rows.y - rows.y.mean()).sort_values("period", kind="stable")
    index = pd.Index(rows.period.unique())
    own, control = (_sums(rows[rows.held_out == side], index) for side in (False, True))
    # A small group that has yet to meet a rare reward would claim to have no variance.
    pooled = _squares(both := own + control) / both.n
    variance = sum(np.maximum(_squares(x) / x.n, pooled) / x.n for x in (own, control))
    tuning = (math.log(1 - 2 * math.log(_ALPHA)) - 2 * math.log(_ALPHA)) / _TIGHTEST_AT
    time = tuning * own.n * control.n / both.n
    z = np.sqrt((1 + 1 / time) * np.log((time + 1) / _ALPHA**2))
    fewest = np.minimum(own.units, control.units)
    radius = stats.t.isf(stats.norm.sf(z), fewest - 1) * np.sqrt(variance)
    radius = radius.where((fewest >= _LEAST_UNITS) & (radius > 0))
    lift = own.y / own.n - control.y / control.n
    return pd.DataFrame({"lift": lift, "lift_low": lift - radius, "lift_high": lift + radius})


def _sums(rows: pd.DataFrame, periods: pd.Index) -> pd.DataFrame:
    """Up to each period: over units, the sums of their counts n and totals y, and of products."""
    by_unit, y = rows.groupby("unit").y, rows.y
    count, total = by_unit.cumcount(), by_unit.cumsum() - y  # Before this row.
    steps = {"n": 1.0, "y": y, "nn": 2 * count + 1, "yy": y * (2 * total + y)}
    steps |= {"ny": total + (count + 1) * y, "units": count == 0}
    sums = pd.DataFrame(steps, rows.index, dtype=float).groupby(rows.period).sum()
    return sums.reindex(periods, fill_value=0.0).cumsum()


def _squares(sums: pd.DataFrame) -> pd.Series:
    """Of the units' residuals, y − n · mean."""
    mean = sums.y / sums.n
    return (sums.yy - 2 * mean * sums.ny + mean**2 * sums.nn).clip(lower=0)
