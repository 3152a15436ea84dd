"""What is doubtful about an evaluation, and which of its estimates to trust."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..data.logs.leaks import left_out
from ..data.logs.log import Log
from ..data.logs.support import is_off_balance, listed_arms, never_played
from .estimators import effective_rows
from .intervals import ConfidenceInterval, Terms
from .unseen import NEGLIGIBLE_SHARE

FEW_ROWS = 50
_FEW_EVENTS = 5
_STANDARD_ERRORS = 4


class Advice(NamedTuple):
    estimator: str
    sentence: str
    warnings: list[str]


def refutes(unbiased: Terms, modelled: Terms, slack: float) -> bool:
    """Whether the two estimates differ, row by row, by more than chance and `slack` explain."""
    left, right = unbiased.each(), modelled.each()
    gaps, rounding = left - right, 1e-6 * float(abs(left).mean())
    # As for the weights, allow for one more row like the most extreme.
    error = np.sqrt(gaps.var() / len(gaps) + (abs(gaps).max() / len(gaps)) ** 2)
    return bool(abs(gaps.mean()) > _STANDARD_ERRORS * error + slack + rounding)


def support_doubts(
    log: Log, weights: list[np.ndarray], known: float, unseen: float, who: str = "target"
) -> list[str]:
    """`weights` has an array for each slot. The shares are those of `unseen_share`."""
    allow = f"the intervals allow {unseen:.1%} of its play any {log.unit}"
    if any(each.any() and is_off_balance(each, 1 - known) for each in weights) and unseen > known:
        means = ", ".join(f"{each.mean():.3g}" for each in weights)
        return [
            f"The weights average {means}, and should average 1. Either the {who} plays what the "
            f"log never could, or the logged probabilities are wrong, so {allow}."
        ]
    if known <= NEGLIGIBLE_SHARE:
        is_blind = not all(each.any() for each in weights)  # It gets a warning of too few rows.
        lack = f"In some contexts the log seldom or never plays what the {who} would"
        return [f"{lack}, so {allow}."] if unseen and not is_blind else []
    never = never_played(log)
    which = f" (it never plays {listed_arms(log, never)})" if never.any() else ""
    return [
        f"The {who} puts {known:.1%} of its play on actions that the log could not or did not "
        f"play{which}. The log says nothing of those, so {allow}."
    ]


def few_rows(log: Log, weights: np.ndarray, who: str) -> list[str]:
    effective = effective_rows(weights)
    return [
        f"The estimates rest on only {effective:.3g} effective rows of {len(log):,}: the log is "
        f"short, or seldom plays what the {who} would."
    ] * (effective < FEW_ROWS)


def advise(
    log: Log,
    weights: np.ndarray,
    warnings: list[str],
    estimates: Mapping[str, ConfidenceInterval],
    contradicted: bool,
) -> Advice:
    effective = effective_rows(weights)
    events = _effective_events(log, effective)
    name, reason = _best(estimates, contradicted, events < _FEW_EVENTS)
    sentences = [trust(name, reason, warnings), *_remarks(log, effective, events)]
    return Advice(name, " ".join(sentences), warnings)


def trust(name: str, reason: str, warnings: list[str]) -> str:
    if warnings:
        return f"Trust none of these far, for the reason in the warning; {name} is the safest."
    return f"Trust {name}: {reason}."


def _best(
    estimates: Mapping[str, ConfidenceInterval], contradicted: bool, rare: bool
) -> tuple[str, str]:
    def width(name: str) -> float:
        return estimates[name].high - estimates[name].low

    usable = [name for name in estimates if not np.isnan(estimates[name].value)] or [*estimates]
    if contradicted:
        return "snips", "it needs only the probabilities, and it contradicts the outcome model"
    if {"dr", "snips"} <= {*usable} and not rare and width("dr") < width("snips"):
        return "dr", "the weights correct its model's errors, and the model narrows its interval"
    if "snips" in usable:
        beside = ", and the outcome model adds no precision here" if "dr" in usable else ""
        return "snips", f"it needs only the probabilities and stays within range{beside}"
    if "dr" in usable:
        return "dr", "the weights correct its model's errors"
    if "ips" in usable:
        return "ips", "it is unbiased, and needs only the probabilities"
    return usable[-1], "it is biased, but no unbiased estimator was asked for"


def _effective_events(log: Log, effective: float) -> float:
    """How many effective rows would show the rarer of two outcomes; infinite if there are more."""
    outcomes = log.outcomes
    counts = [np.count_nonzero(outcomes == each) for each in (outcomes.min(), outcomes.max())]
    return effective * min(counts) / len(log) if sum(counts) == len(log) else np.inf


def _remarks(log: Log, effective: float, events: float) -> list[str]:
    remarks = []
    if np.ptp(log.outcomes) == 0:
        remarks.append(f"Every {log.unit} is {log.outcomes[0]:g}, so policies look alike.")
    elif events < _FEW_EVENTS and effective >= FEW_ROWS:
        remarks.append(
            f"The rarer outcome is expected in only {events:.2g} of the {effective:,.0f} effective "
            "rows, so go by the interval and not by the value."
        )
    if log.origin.estimated:
        remarks.append(
            "The probabilities are estimated from the features: if the logging policy used "
            "anything else, or a feature came after the action, every estimate is biased, and no "
            "interval shows it."
        )
    if log.origin.leaks:
        remarks.append(left_out(log.origin.leaks))
    return remarks
