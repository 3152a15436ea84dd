"""Tests a run's agent, frozen, when it has learned and at times along the way."""

import contextlib
import copy
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from numba.core import event

from ...compiled.base_agent import BaseAgent
from ...core.errors import placed_at, warn
from ...core.problem import Problem
from ...core.record import Score
from ...envs.wrappers.fair import takes_codes, takes_flat
from ..plan.lineup import AgentEntry
from ..plan.task import Task
from . import frozen


def check_testable(agent: AgentEntry) -> None:
    template = (agent.variants or [agent])[0].template
    with placed_at(agent.label):
        frozen.policy_of(template)
    if frozen.explores(template):
        warn(
            f"{agent.label} is tested as it explores. To test its best arms, give its act the "
            "parameter deterministic=False."
        )


class HoldoutTest:
    """Every test is on the same rounds: the held-out rows, or those that follow the run's last.

    Attributes:
        due: after how many rounds it next wants to hear from the run.
        seconds: the time that tests took, without compiling.
    """

    def __init__(self, task: Task, learner: Any, fresh_env: Callable[[], gym.Env]) -> None:
        self._env, self._seed, self._trained = task.env, task.seed, task.agent.trained
        self._learner, self._fresh_env = learner, fresh_env
        self._every = (task.env.test and task.env.test.every) or task.env.rounds
        self.due = min(self._every, task.env.rounds)
        self.scores: list[Score] = []
        self.seconds = 0.0

    def reach(self, played: int) -> None:
        if not self.due <= played < self._env.rounds:
            return
        self.due, learner = min(played + self._every, self._env.rounds), self._learner
        if not isinstance(learner, BaseAgent):
            self._test(played, copy.deepcopy)  # Its act may count rounds, or draw numbers.
        elif getattr(learner, "model", True) is not None or hasattr(learner, "update"):
            self._test(played)  # A training function may give its policy only at the end.

    def finish(self) -> None:
        self._test(self._env.rounds)

    def _test(self, played: int, view: Callable[[Any], Any] = lambda agent: agent) -> None:
        if self._env.test is None:
            return
        began, compiling = time.perf_counter(), list[float]()
        timer = event.install_timer("numba:compiler_lock", compiling.append)
        with timer, warnings.catch_warnings():
            # A held-out row may be an outlier, but it is never on the wrong scale.
            warnings.filterwarnings("ignore", ".* far outside what the agent has seen")
            self.scores.append(self._score(view(self._learner), played))
        self.seconds += time.perf_counter() - began - math.fsum(compiling)

    def _score(self, agent: Any, played: int) -> Score:
        env, test = self._env, self._env.test
        assert test is not None
        rounds, what = range(env.rounds, env.rounds + test.rounds), "fresh rounds"
        if test.held_out is not None:
            rounds, what = range(test.rounds), "held-out rows"
        if self._trained and env.spec.rows:
            what = "rows that it may have learned from before the run"
        if isinstance(problem := test.held_out or env.source, Problem):
            arms = frozen.policies_of(agent, env.spec, env.sparse)
            curve = frozen.play_problem(problem.held_at(played), arms, self._seed, rounds)
            what += frozen.conditions(problem, played, agent)
        else:
            with contextlib.closing(self._fresh_env()) as fresh:
                curve = frozen.play_env(fresh, _policy(agent, fresh), self._seed, rounds)
            what += frozen.still_exploring(agent)
        return frozen.score_of(curve, played, what, test.held_out is not None)


def _policy(agent: Any, env: Any) -> frozen.Policy:
    """`env` gives flat contexts, but the agent may have learned on the observations behind them."""
    policy, spec = frozen.policy_of(agent), env.bandit_spec
    if spec.space is not None and not takes_flat(agent):
        return lambda _, mask: policy(env.round_ahead(0).observation, mask)
    featured = spec.contexts.featured
    return policy if takes_codes(agent) else lambda context, mask: policy(featured(context), mask)
