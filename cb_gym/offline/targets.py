"""From a `Policy` to its chance of each arm in each row."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.actions.arms import Position
from ..core.errors import InputError, unknown
from ..data.columns.numerals import numbers_among
from ..data.logs.checks import numbers, refuse_rows
from ..data.logs.log import Log, arms_of, numbers_are_names, positions
from ..data.logs.support import listed_arms
from .agent_view import agent_chances
from .policy import Policy, unknown_policy

_TOLERANCE = 1e-4


class Target(NamedTuple):
    """
    Attributes:
        logged: its chance of each row's logged arm.
        chances: from a slice of rows to `(rows, K)`, or None if only `logged` is known. A row
            sums to less than 1 where the target plays arms that the log does not have.
        arms: where it plays one of the log's arms in each row for certain, those.
        instability: where it was cross-fitted, the chance that two folds' fits play other arms.
    """

    label: str
    logged: np.ndarray
    chances: Callable[[slice], np.ndarray] | None
    arms: np.ndarray | None = None
    instability: float = 0.0


def weighed(chances: np.ndarray, table: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
    """The sum of chances × values in these rows of `chances`. One row of `table` may serve all."""
    if chances.strides[0] == 0:  # Every row has the same.
        return table @ np.ascontiguousarray(chances[0])
    return np.einsum("ij,ij->i", chances[rows], table)


def target_on_arms(policy: Policy, log: Log) -> Target:
    form, value, label = policy
    if form == "target":
        return value
    if form == "uniform":
        return _uniform(log)
    if form == "logging":  # Given the context, the logged arm is a draw from the logging policy.
        return target_of_arms(log.actions, log, label)._replace(logged=log.propensities)
    if form == "constant":
        return _constant(value, label, log)
    if form == "column":
        codes, values, _ = log.origin.frame.classes(value)
        refuse_rows(codes < 0, log.origin, lambda _: f"{label} has no arm.")
        return _chosen(arms_of(pd.Series(values), log)[codes], log, label)
    if form == "agent":
        chances, arms = agent_chances(value, log)
        return target_of_table(_checked_distributions(chances, log, label)[:, arms], log, label)
    if form == "answers":
        return _array([_in_arm_order(each, log) for each in value], log, label, are_arms=True)
    return _array(_in_arm_order(value, log), log, label)


def _named(arm: Any, log: Log) -> Any:
    return arm.name if isinstance(arm, Position) and log.origin.arm_names else arm


def _in_arm_order(given: Any, log: Log) -> Any:
    """Probabilities that are labelled with arms go by those labels, and all else by position."""
    if isinstance(given, pd.DataFrame):
        labels = given.columns
    elif isinstance(given, Mapping):
        labels = pd.Index(list(given))
    elif isinstance(given, pd.Series) and len(given) <= min(log.n_arms, len(log) - 1):
        labels = given.index
    else:
        return given
    arms = arms_of(pd.Series(labels.to_flat_index()), log)
    is_mapping = isinstance(given, Mapping)
    if not is_mapping and (isinstance(labels, pd.RangeIndex) or (arms < 0).all()):
        return given
    if (arms < 0).any():
        raise unknown("arm", labels.tolist()[arms.argmin()], log.arm_names)
    values = numbers(np.ravel([*given.values()] if is_mapping else given), "The probabilities")
    if len(set(arms)) < len(arms) or (is_mapping and len(values) != len(arms)):
        raise InputError("The policy must name each arm once, with one probability.")
    ordered = np.zeros((*np.shape(given)[:-1], log.n_arms))
    ordered[..., arms] = values.reshape(*ordered.shape[:-1], len(arms))
    return ordered


def _constant(arm: Any, label: str, log: Log) -> Target:
    if not isinstance(arm, str):
        target = _fixed_arm(arm := _named(arm, log), log)
        if not numbers_are_names(log):
            _check_other_reading(given := pd.Series([arm]), arms_of(given, log), log, "the policy")
        return target
    if arm == label and arm not in log.arm_names:
        if arm.isdecimal() and not log.origin.labelled:
            return _fixed_arm(int(arm), log)
        if not numbers_among([arm]):
            raise unknown_policy(arm, log)
    return _fixed_arm(arm, log)


def _chosen(arms: np.ndarray, log: Log, label: str) -> Target:
    if (arms < 0).all():
        listed = listed_arms(log, np.ones(log.n_arms, np.bool_))
        raise InputError(f"No value of {label} is one of the log's arms, which are {listed}.")
    return target_of_arms(arms, log, label)


def _uniform(log: Log) -> Target:
    masks, n_arms = log.masks, log.n_arms
    label = f"uniform play over {n_arms:,} arms"
    if masks is None:
        return target_of_table(np.broadcast_to(1 / n_arms, (len(log), n_arms)), log, label)
    allowed = masks.sum(axis=1)
    return Target(label, 1 / allowed, lambda rows: masks[rows] / allowed[rows, None])


def _fixed_arm(name: Any, log: Log) -> Target:
    arm = int(arms_of(pd.Series([name]), log)[0])
    if arm < 0:
        raise unknown("arm", name, log.arm_names)
    return target_of_arms(np.broadcast_to(arm, len(log)), log, f"always {log.arm_names[arm]}")


def target_of_arms(arms: np.ndarray, log: Log, label: str) -> Target:
    every, known = np.arange(log.n_arms), arms if arms.min() >= 0 else None
    logged = (arms == log.actions) * 1.0
    return Target(label, logged, lambda rows: arms[rows, None] == every, known)


def target_of_table(chances: np.ndarray, log: Log, label: str) -> Target:
    return Target(label, chances[np.arange(len(log)), log.actions], chances.__getitem__)


def _array(given: Any, log: Log, label: str, are_arms: bool = False) -> Target:
    rows, n_arms = len(log), log.n_arms
    is_mixed = False
    if isinstance(given, list | tuple):
        given = [_named(each, log) for each in given]
        is_mixed = any(isinstance(each, str) for each in given)
    try:
        values = np.asarray(given, object if is_mixed else None)
    except ValueError:
        raise InputError(f"The rows of {label} differ in length.") from None
    fractions = values.dtype.kind == "f" and not are_arms
    if fractions and values.shape == (n_arms,) and (rows != n_arms or np.isclose(values.sum(), 1)):
        if rows == n_arms:
            raise InputError(f"The log has as many rows as arms; give {label} as {rows} × {rows}.")
        values = np.broadcast_to(values, (rows, n_arms))
    if values.shape == (rows, n_arms) and values.dtype.kind in "biuf":
        return target_of_table(_checked_distributions(values, log, label), log, label)
    if values.shape != (rows,):
        raise InputError(
            f"For this log, {label} must hold {rows:,} arms, or probabilities of shape "
            f"({rows}, {n_arms}) or ({n_arms},); it has shape {values.shape}."
        )
    if fractions and not _are_amounts(values, log, label):
        return _chances_of_logged(values, log, label)
    column = pd.Series(values)
    refuse_rows(column.isna().to_numpy(), log.origin, lambda _: f"{label} has no arm.")
    arms = arms_of(column, log)
    if values.dtype.kind == "f":
        refuse_rows(
            (values != np.floor(values)) & (arms < 0),
            log.origin,
            lambda row: f"{label} gives {values[row]:g}, which is no arm.",
        )
    if values.dtype.kind in "iuf":
        _check_other_reading(column, arms, log, label)
    return _chosen(arms, log, label)


def _are_amounts(values: np.ndarray, log: Log, label: str) -> bool:
    """Whether floats are actions, such as prices, and not the probabilities of the logged arms."""
    amounts = np.array(numbers_among(log.arm_names), np.float32)
    are_arms = np.isin(values.astype(np.float32), amounts)
    if not ((values >= 0) & (values <= 1)).all():
        return bool(2 * are_arms.sum() >= len(values))
    if (doubtful := are_arms & (values % 1 != 0)).any():
        raise InputError(
            f"In {label}, {values[doubtful.argmax()]:g} could be the action of that name, or the "
            "probability of the logged action. Give actions as text, with .astype(str), or "
            f"probabilities in shape ({len(log)}, {log.n_arms})."
        )
    return False


def _check_other_reading(column: pd.Series, arms: np.ndarray, log: Log, label: str) -> None:
    """Where actions are 1, 2 and 3, a 1 may be the first by name or the second by position."""
    other = positions(column, log.arm_names, by_number=numbers_are_names(log))
    if (other < 0).any() or (other == arms).all():
        return
    raise InputError(
        f"The numbers of {label} could be the names of actions, or positions from 0 in "
        f"log.arm_names ({listed_arms(log, np.ones(log.n_arms, np.bool_))}). "
        "Give names as text: str(action), or log.arm_names[position]."
    )


def _chances_of_logged(values: np.ndarray, log: Log, label: str) -> Target:
    if (values == np.floor(values)).all():
        raise InputError(
            f"The floats in {label} are all whole, so they could be arms or probabilities. Give "
            f"arms as integers, or probabilities in shape ({len(log)}, {log.n_arms})."
        )
    refuse_rows(
        ~((values >= 0) & (values <= 1)),
        log.origin,
        lambda row: f"{label} gives the logged arm the probability {values[row]:g}.",
    )
    return Target(label, values.astype(np.float64), None)


def _checked_distributions(values: np.ndarray, log: Log, label: str) -> np.ndarray:
    chances = np.asarray(values, np.float64)
    refuse_rows(
        ~((chances.min(axis=1) >= 0) & (np.abs(chances.sum(axis=1) - 1) <= _TOLERANCE)),
        log.origin,
        lambda row: f"the probabilities of {label} are negative or do not sum to 1: {values[row]}.",
    )
    return chances
