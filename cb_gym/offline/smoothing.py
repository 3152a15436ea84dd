"""Targets on a log whose action is continuous.

No row holds exactly the number that a target would play. So what is valued is the target smoothed:
it plays uniformly within a bandwidth of its number, as far as the range allows, and a row's weight
is that density over the logged one (Kallus and Zhou 2018; Krishnamurthy et al. 2020). The
estimates are unbiased for the smoothed target, and say nothing exact of the unsmoothed one. In a
space other than a range of numbers, the target is smoothed over the bin that holds its action.
"""

from typing import Any, NamedTuple

import numpy as np

from ..core.actions.interval import Interval
from ..core.errors import InputError
from ..core.settings import positive
from ..data.columns.numerals import numbers_among
from ..data.logs.checks import numbers, refuse_rows
from ..data.logs.log import Log
from .agent_view import agent_chances, agent_numbers, trained_spec
from .policy import Policy, unknown_policy
from .targets import Target, target_on_arms

_USUAL_BANDWIDTH = 0.25  # Of the range, times n^(−1/5), the rate of least squared error.
_OWN_DENSITY = "It has a density of its own, so nothing was smoothed."
_MANY_VALUES = 30
_NEIGHBOURS = 30  # A gap as wide as so many others comes by chance once in 2^30.


class Smoothed(NamedTuple):
    """
    Attributes:
        target: with its density at each logged action, and its chance of each of the log's bins.
        unplayed: the share of its play that falls where the log has no actions.
        bandwidth: None for a target that has a density of its own.
        remark: says what was smoothed.
    """

    target: Target
    unplayed: float
    bandwidth: float | None
    remark: str


def smoothed(log: Log, policy: Policy, bandwidth: float | None) -> Smoothed:
    bins, (form, value, label) = log.space, policy
    bandwidth = None if bandwidth is None else positive("bandwidth", bandwidth)
    if form == "agent" and trained_spec(value) is None:
        raise InputError(
            f"To be valued on this log, a {type(value).__name__} must be a built-in agent that is "
            "trained. Or give a function from a context to an action."
        )
    if form in ("uniform", "logging") and bandwidth is not None:
        raise InputError(f"The {form} policy has a density of its own: leave out bandwidth.")
    if form == "logging":
        return Smoothed(target_on_arms(policy, log.binned()), 0.0, None, _OWN_DENSITY)
    if form == "target" or not isinstance(bins, Interval):
        return _over_bins(log, policy)
    if form == "uniform":
        return Smoothed(*_uniform(log, bins), None, _OWN_DENSITY)
    if form == "agent" and bandwidth is None:
        remark = (
            f"It is valued as it plays, uniformly within each of its {value.spec.n_arms} bins; "
            "nothing more was smoothed. A bandwidth values its best action instead."
        )
        return Smoothed(*_agent(value, label, log, bins), None, remark)
    centres, label = _numbers(policy, log)
    low, high = bins.low, bins.high
    refuse_rows(
        ~bins.holds(centres),
        log.origin,
        lambda row: f"{label} gives {centres[row]:g}, outside the range [{low:g}, {high:g}].",
    )
    width = bandwidth or float(f"{_USUAL_BANDWIDTH * (high - low) * len(log) ** -0.2:.2g}")
    lows, highs = (centres - width).clip(low, high), (centres + width).clip(low, high)
    if not (highs > lows).all():
        raise InputError(f"A bandwidth of {width:g} is lost in the rounding of these actions.")
    remark = (
        f"This is the value of playing uniformly within ±{width:g} of the policy's action, as far "
        "as the range allows, and not of that action itself. A smaller bandwidth comes closer to "
        "it, with a wider interval."
    )
    own = _windows(lows, highs, f"{label}, smoothed over ±{width:g}", log, bins)
    return Smoothed(*own, width, remark)


def typical_rows(log: Log, target: Target) -> Any:
    """Outcomes far from the target's actions are unlike its own, and would widen its intervals.

    But where those near it take few values, only the others may show what a rare one is like.
    """
    near = target.logged > 0
    return near if len(np.unique(log.outcomes[near])) >= _MANY_VALUES else slice(None)


def _over_bins(log: Log, policy: Policy) -> Smoothed:
    space, binned, (form, value, label), remark = log.space, log.binned(), policy, _OWN_DENSITY
    if form == "agent":
        policy = Policy("array", agent_chances(value, log)[0], label)
    elif form not in ("uniform", "target"):
        given = np.asarray(value)
        actions = np.broadcast_to(given, log.actions.shape) if given.shape == space.shape else given
        policy = Policy("array", space.arms(actions), label)
        remark = "This is the value of playing uniformly within the bin of the policy's action."
    target = target_on_arms(policy, binned)
    unplayed = 1 - sum(
        float(target.chances(rows)[:, np.unique(binned.actions)].sum()) / len(log)  # type: ignore[misc]
        for rows in log.features.chunks(log.n_arms)
    )
    return Smoothed(target._replace(logged=target.logged / space.width), unplayed, None, remark)


def _numbers(policy: Policy, log: Log) -> tuple[np.ndarray, str]:
    """The number that it would play in each row."""
    form, value, label = policy
    if form == "column":
        return log.origin.frame.numbers(value), label
    if form == "agent":
        return agent_numbers(value, log), f"the best action of {label}"
    if form != "constant":
        return numbers(value, f"The actions of {label}", len(log), column=True), label
    if not (spelled := numbers_among([value]) if isinstance(value, str) else [float(value)]):
        raise unknown_policy(value, log)
    return np.full(len(log), spelled[0]), f"always {spelled[0]:g}"


def _edges(bins: Interval) -> np.ndarray:
    return np.linspace(bins.low, bins.high, bins.count + 1)


def _unplayed(lows: np.ndarray, highs: np.ndarray, log: Log) -> np.ndarray:
    """The share of each window that lies in a gap too wide for chance between logged actions."""
    points = np.unique(np.append(log.actions, log.action_range or ()))
    at, gaps = np.arange(len(points) - 1), np.diff(points)
    before = points[at] - points[(at - _NEIGHBOURS).clip(0)]
    after = points[(at + 1 + _NEIGHBOURS).clip(max=len(at))] - points[at + 1]
    is_wide = (gaps > np.maximum(before, after)) & (len(at) > _NEIGHBOURS)
    below = np.append(0, (gaps * is_wide).cumsum())
    return (np.interp(highs, points, below) - np.interp(lows, points, below)) / (highs - lows)


def _windows(
    lows: np.ndarray, highs: np.ndarray, label: str, log: Log, bins: Interval
) -> tuple[Target, float]:
    def chances(rows: slice) -> np.ndarray:
        low, high = lows[rows, None], highs[rows, None]
        return np.diff(_edges(bins).clip(low, high)) / (high - low)

    densities = ((lows <= log.actions) & (log.actions <= highs)) / (highs - lows)
    return Target(label, densities, chances), float(_unplayed(lows, highs, log).mean())


def _uniform(log: Log, bins: Interval) -> tuple[Target, float]:
    lows, highs = np.full((2, len(log)), [[bins.low], [bins.high]])
    return _windows(lows, highs, f"uniform play from {bins.low:g} to {bins.high:g}", log, bins)


def _agent(agent: Any, label: str, log: Log, bins: Interval) -> tuple[Target, float]:
    own, chances = agent.spec.actions, agent_chances(agent, log)[0]
    played = chances[np.arange(len(log)), own.bins_of(log.actions)] * own.holds(log.actions)
    starts = _edges(own)[:-1, None]
    overlaps = np.diff(_edges(bins).clip(starts, starts + own.width)) / own.width
    # What it plays outside the log's range is unplayed too.
    unplayed = _unplayed(starts[:, 0], starts[:, 0] + own.width, log) + 1 - overlaps.sum(axis=1)
    target = Target(label, played / own.width, (chances @ overlaps).__getitem__)
    return target, float(chances.mean(axis=0) @ unplayed)
