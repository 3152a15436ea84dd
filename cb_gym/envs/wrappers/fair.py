"""The env as a learner gets it, in a run, in a check or inside an RL adapter."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ...core.agent import Agent, Decision
from ...core.contexts.sparse import SparseBox
from ...core.errors import InputError, RunError
from ...core.feedback import FeedbackQueue, Timing
from ...core.seeds import Purpose, key
from ...core.spec import Spec, attribute
from ..env import ONE_ROUND, ResetNeededError, Round, refuse_sharing
from ..resolve import bare_bandit, is_replay, under_transparent
from .foreign import ForeignEnv


def takes_flat(learner: Any) -> bool:
    """Agents get flat contexts, and trainers the env's own observations, unless they say."""
    return getattr(learner, "flat_contexts", isinstance(learner, Agent))


def takes_codes(learner: Any) -> bool:
    """Whether it reads candidates' ids and categories as codes. To others they are no numbers."""
    return bool(getattr(learner, "plays_candidates", False))


def learner_seed(learner: Any, seed: int) -> int:
    """The seed for a learner that meets the rounds of `seed`.

    Built-in agents split off streams of their own. Any other may call `default_rng(seed)`, as a
    Gymnasium env does, and would then draw the env's hidden numbers.
    """
    begin = learner.reset if isinstance(learner, Agent) else learner.train
    is_ours = getattr(begin, "__module__", "").startswith(("cb_gym.", "cb_agents."))
    return seed if is_ours and hasattr(learner, "run_seed") else key(seed, Purpose.AGENT) % 2**32


class FairEnv(gym.Wrapper[Any, Any, Any, Any]):
    """Serves the rounds of `seed` whatever seed a learner asks for, and at most `rounds` of them.

    Arms count from 0, whatever the actions of `env`. A row that a replay rejects is no round.

    Args:
        flat: whether an observation that is no vector, such as an image or a dict, becomes one.
        codes: whether candidates come as they are laid out, or else as `Candidates.as_features`.

    Attributes:
        played: how many rounds are over.
        context, mask, arm, loss: those of the latest round, as far as it has come.
        offered: the mask as the env gave it, before any pacer.
        info: what the latest step told.
        ended: whether the env has ended the run early.
        observation: the same context, as the learner was shown it.
        own_space: the space of the observations, unless they are flat contexts.
        after_step: functions to call at the end of each round.
        overrun: what a step past the last round raises.
    """

    ended = False
    _pacer: Any = None

    def __init__(
        self, env: gym.Env, rounds: int, seed: int, flat: bool = True, codes: bool = True
    ) -> None:
        source: Any = under_transparent(env)
        if not (isinstance(source, FairEnv | ForeignEnv) or bare_bandit(env) or is_replay(env)):
            env = source = ForeignEnv(env)
        super().__init__(env)
        spec: Spec = attribute(env, "bandit_spec")
        is_sparse = spec.sparse or isinstance(env.observation_space, SparseBox)
        self._source, self._is_vector = source, spec.space is None and not is_sparse
        self._contexts, self._replays = spec.contexts, is_replay(env)
        self._observes, self._projects = spec.space is not None, False
        self.own_space = None if flat else spec.space
        if spec.space is not None:
            self.observation_space = spec.observation_space() if flat else spec.space
        if spec.has_codes and not codes:
            self.project(numbers := spec.projected())
            self.bandit_spec = replace(numbers, candidates=None, as_features=False)
        self.played, self.arm, self.loss = 0, 0, 0.0
        self.context, self.mask = np.empty(0, np.float32), np.ones(spec.n_arms, np.bool_)
        self.offered, self.info = self.mask, dict[str, Any]()
        self.observation: Any = self.context
        self.after_step: list[Callable[[], None]] = []
        self.overrun: BaseException = RunError(f"Asked for {rounds:,} rounds, it played more.")
        self._rounds = rounds
        self._seed: int | None = seed
        self._run_seed = seed
        self._waiting: tuple[Any, dict[str, Any]] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # A foreign env draws a new round at each reset, so a second reset must not reach it.
        if self._waiting is None:
            return self._begin_round()
        refuse_sharing(self)
        return self._waiting

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self.played == self._rounds or self.ended:
            raise self.overrun
        if self._waiting is None:
            raise ResetNeededError(ONE_ROUND)
        self.arm = action
        outcome = self.env.step(action)
        if self._replays and not outcome[2]:  # A rejected row: the round goes on with the next.
            return self._wait_on(outcome[0], outcome[4])[0], *outcome[1:]
        self.loss, self._waiting = 0.0 - float(outcome[1]), None
        self.info, self.ended = outcome[4], outcome[3] and not self._replays
        if self._pacer is not None:
            outcome = outcome[0], 0.0 - self._priced(int(action)), *outcome[2:]
        self.played += 1
        for function in self.after_step:
            function()
        return outcome if self._is_vector else (self.observation, *outcome[1:])

    def action_masks(self) -> np.ndarray:
        return self.mask.copy()

    def round_ahead(self, later: int) -> Round:
        """The round that comes `later` rounds after the next one to be played."""
        if self._replays:
            raise InputError(
                "A log is replayed row by row, so it cannot be vectorised. Use n_envs=1."
            )
        if self._seed is not None:
            self._begin_round()
        ahead = self._source.round_ahead(later)
        return ahead if self._pacer is None else ahead._replace(mask=self._guarded(ahead.mask))

    def pace(self, timing: Timing = Timing(), guard: bool = True) -> None:  # noqa: B008
        """Keep the learner to the env's budget, if it has one, and hide that budget from it.

        Rewards then include the price of their spend, and with `guard`, masks forbid the arms that
        cannot be afforded. The pacer learns of each spend when `timing` says.
        """
        if (spec := attribute(self, "bandit_spec")).budget is not None:
            from ...compiled.pacer import Pacer

            self._pacer, self._guards = Pacer.start(spec, self._rounds), guard
            self._spends = FeedbackQueue(timing, self._run_seed, spec)
            self.bandit_spec = replace(spec, budget=None)

    def _guarded(self, mask: np.ndarray) -> np.ndarray:
        allowed = self._pacer.guarded(mask)
        return allowed if self._guards else mask

    def _priced(self, arm: int) -> float:
        spend = float(self.info["spend"])
        self._pacer.commit(arm)
        for decision, loss in self._spends.put(Decision(arm, memo=spend), self.loss):
            self._pacer.settle(decision.action, loss, decision.memo)
        return self._pacer.priced(self.loss, spend)

    def project(self, spec: Spec) -> None:
        """Show contexts as the numbers of `spec`, which `Spec.projected` gave."""
        if spec.as_features or not (self._is_vector or self._observes):
            self._contexts, self._projects, self._is_vector = spec.contexts, True, False
            self.observation_space = spec.observation_space()

    def shown(self, one: Round) -> Any:
        if self._projects:
            return self._contexts.read(one.context)[1]
        is_flat = self._is_vector or (self._observes and self.own_space is None)
        return one.context.copy() if is_flat else one.observation

    def _begin_round(self) -> tuple[Any, dict[str, Any]]:
        (given, info), self._seed = self.env.reset(seed=self._seed), None
        return self._wait_on(given, info)

    def _wait_on(self, given: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self._is_vector:
            self.context = self.observation = given.copy()  # The learner may write to its array.
        elif self._observes:
            now = self._source.round_ahead(0)
            self.context = now.context
            self.observation = given = self.shown(now)
        else:
            self.context = self._contexts.array(given)
            self.observation = given = (
                self._contexts.seen(self.context) if self._projects else given
            )
        self.mask = self.offered = info.get("action_mask", self.offered).astype(np.bool_)
        if self._pacer is not None:
            self.mask = self._guarded(self.offered)
            info = info | {"action_mask": self.mask.astype(np.int8)}
        self._waiting = given, info
        return self._waiting
