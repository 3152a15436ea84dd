"""From a `Policy` on a log with positions to its chances in each slot."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..compiled import rankings
from ..core.errors import InputError, unknown
from ..data.logs.checks import refuse_rows
from ..data.logs.log import Log, arms_of
from .agent_view import trained_spec
from .policy import Policy, read_policy
from .targets import target_on_arms

_MOST_SETS = 64  # Past so many sets of arms above a slot, an agent's are sampled.


class Ranker(NamedTuple):
    """
    Attributes:
        marginals: from the numbers of some rounds, and how many slots they have, to
            `(rounds, slots, K)`.
        conditionals: None if only the marginals are known.
    """

    label: str
    marginals: Callable[[np.ndarray, int], np.ndarray]
    conditionals: rankings.Conditionals | None


def allowed_in(log: Log, rounds: np.ndarray) -> np.ndarray:
    return np.ones((len(rounds), log.n_arms), np.bool_) if log.masks is None else log.masks[rounds]


def resolve_ranker(given: Any, log: Log, size: int, seed: int, allow_pickle: bool) -> Ranker | None:
    """`log` has one row for each round. None is its own policy."""
    form, value, label = policy = read_policy(given, log, allow_pickle)
    if form == "logging":
        return None
    if form == "uniform":
        return _uniform(log)
    if form == "agent":
        return _agent(policy, log, seed)
    if form == "constant":
        value = [name.strip() for name in str(value).split(",")]
    return _given(value, log, size, "the given ranking" if form == "array" else label)


def _uniform(log: Log) -> Ranker:
    def conditionals(rounds: np.ndarray, free: np.ndarray, slot: int) -> np.ndarray:
        return free / free.sum(axis=1, keepdims=True)

    def marginals(rounds: np.ndarray, size: int) -> np.ndarray:
        return conditionals(rounds, allowed_in(log, rounds), 0)[:, None].repeat(size, axis=1)

    return Ranker(f"uniform play over {log.n_arms:,} arms", marginals, conditionals)


def _agent(policy: Policy, log: Log, seed: int) -> Ranker:
    """It fills each slot from its `probabilities` among the arms that are left."""
    _, agent, label = policy
    if getattr(trained_spec(agent), "slate", None) and not hasattr(agent, "update"):
        raise InputError(
            f"{agent.name} has a policy for each slot. Give its rankings: "
            "agent.best_actions(contexts)."
        )

    def conditionals(rounds: np.ndarray, free: np.ndarray, slot: int) -> np.ndarray:
        part = log[rounds]
        part.masks = free
        chances: Any = target_on_arms(policy, part).chances
        return chances(slice(None))

    def marginals(rounds: np.ndarray, size: int) -> np.ndarray:
        def among(some: np.ndarray, free: np.ndarray, slot: int) -> np.ndarray:
            return conditionals(rounds[some], free, slot)

        masks = allowed_in(log, rounds)
        if rankings.count_values(log.n_arms, size) <= _MOST_SETS * log.n_arms:
            return rankings.marginals(among, masks, size)
        return rankings.sampled_marginals(among, masks, size, rng)

    rng = np.random.default_rng(seed)
    return Ranker(label, marginals, conditionals)


def _given(given: Any, log: Log, size: int, label: str) -> Ranker:
    """Arms in order, or marginals; the same for all rounds, or each round's own."""
    count, n_arms = len(log), log.n_arms
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of {label} differ in length.") from None
    if values.dtype.kind == "f" and values.shape in ((size, n_arms), (count, size, n_arms)):
        table = np.broadcast_to(values, (count, size, n_arms))
        sound = (table.min(axis=2) >= 0) & (abs(table.sum(axis=2) - 1) < 1e-4)
        refuse_rows(
            ~sound.all(axis=1) | (table.sum(axis=1) > 1 + 1e-4).any(axis=1),
            log.origin,
            lambda _: f"each slot of {label} must sum to 1, and each arm to at most 1.",
        )
        return Ranker(label, lambda rounds, slots: table[rounds, :slots], None)
    if values.shape not in ((size,), (count, size)):
        raise InputError(
            f"This log has positions, so a policy is 'uniform', 'logging', an agent, {size} arms "
            f"in order, ({count}, {size}) arms, or probabilities of shape ({size}, {n_arms}) or "
            f"({count}, {size}, {n_arms}); {label} has shape {values.shape}."
        )
    arms = arms_of(pd.Series(values.ravel()), log)
    if (arms < 0).any():
        raise unknown("arm", values.ravel().tolist()[arms.argmin()], log.arm_names)
    slates, every = np.broadcast_to(arms.reshape(values.shape), (count, size)), np.arange(n_arms)
    repeats = (np.diff(np.sort(slates, axis=1), axis=1) == 0).any(axis=1)
    refuse_rows(repeats, log.origin, lambda _: f"{label} repeats an arm.")
    return Ranker(
        label,
        lambda rounds, slots: (slates[rounds, :slots, None] == every) * 1.0,
        lambda rounds, _, slot: (slates[rounds, slot, None] == every) * 1.0,
    )
