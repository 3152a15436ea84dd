"""What is kept of a run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Curve:
    """Totals after each of `rounds`; the last point is the whole run. NaN means unknown.

    `plays` is `(points, K)`: how often each arm was played since the point before.

    Attributes:
        spend: the totals, where arms spend.
        bound: what theory allows the agent's mean class regret, if it has such a bound.
        metrics: each of the env's own measures, as a mean over the rounds that reported it.
        references: a mean (loss, spend) a round, by "optimum" for the best policy within the
            budget, and by each arm's number for that arm alone.
    """

    rounds: np.ndarray
    loss: np.ndarray
    regret: np.ndarray
    class_regret: np.ndarray
    plays: np.ndarray
    spend: np.ndarray | None = None
    bound: np.ndarray | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    references: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    """A frozen, deterministic policy on `rounds` rounds, having learned from `after` others.

    Attributes:
        loss, regret: means per round. NaN means unknown.
        loss_error, regret_error: their standard errors, from the spread over these rounds.
        tested: what the rounds were, in words.
        held_out: whether they are a table's held-out rows, which all seeds share.
        spend: the mean a round, where arms spend.
    """

    after: int
    rounds: int
    loss: float
    loss_error: float
    regret: float
    regret_error: float
    tested: str
    held_out: bool = False
    spend: float | None = None

    def interval(self, measure: str = "loss") -> tuple[float, float]:
        """The 95% interval of "loss" or "regret", by the normal approximation."""
        mean, half = getattr(self, measure), 1.96 * getattr(self, f"{measure}_error")
        return mean - half, mean + half


@dataclass(frozen=True, eq=False)
class RunRecord:
    """One agent on one env with one seed. `seconds` leaves out compiling.

    `trained` is the agent after its last round, with `keep_agents=True`. It is never stored.
    `scores` are its tests, if any; the last is after the whole run.
    """

    env: str
    agent: str
    seed: int
    seconds: float
    curve: Curve
    counters: dict[str, Any] = field(default_factory=dict)
    arm_names: tuple[str, ...] | None = None
    loss_range: tuple[float, float] | None = None
    trained: Any = field(default=None, repr=False)
    scores: tuple[Score, ...] = ()
    budget: float | None = None
    unit: str = "loss"


@dataclass(frozen=True)
class Failure:
    """A run that did not finish, and why. `details` is the traceback, if there is one."""

    env: str
    agent: str
    seed: int
    cause: str
    bad_input: bool = False
    details: str = field(default="", repr=False)


@dataclass(frozen=True)
class Misfit:
    """An agent that refused a problem of a suite before any round, and so did not play it."""

    env: str
    agent: str
    reason: str


@dataclass(frozen=True)
class Pick:
    """The best setting of a sweep on one env, chosen on seeds that are not reported.

    Attributes:
        agent: the sweep's label, which its reported runs carry.
        chosen: the label of the best setting.
        losses: each setting's mean loss a round on `seeds`.
        regrets: each setting's mean regret there, where that decided the pick.
    """

    env: str
    agent: str
    chosen: str
    seeds: tuple[int, ...]
    losses: dict[str, float]
    regrets: dict[str, float] | None = None
