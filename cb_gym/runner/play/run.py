"""Plays one run: one agent on one env with one seed."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import event

from ...compiled.agent import CompiledAgent
from ...compiled.base_agent import BaseAgent
from ...compiled.checked_agent import CheckedAgent
from ...compiled.fused import FusedPlay
from ...compiled.scoring import Scorer
from ...core.agent import extras_of
from ...core.errors import InputError, RunError
from ...core.feedback import Timing
from ...core.optimum import OVERSPENT, below_cheapest
from ...core.problem import Problem, Stream
from ...core.record import Curve, RunRecord
from ...envs.wrappers.fair import FairEnv, learner_seed, takes_codes, takes_flat
from ...envs.wrappers.record_regret import RecordRegret
from ..plan.lineup import AgentEntry, EnvEntry
from ..plan.task import Advance, RunOutcome, Task
from .class_loss import class_loss, with_bound
from .holdout import HoldoutTest
from .python_agent import player_of, takes_masks, timing_keywords
from .replay import play_replay
from .trained import begin, check_trained_fits

_SECONDS_A_REPORT = 0.05
_SHORT = "A vector env must stay in this process, and have autoreset_mode='SameStep'."


def check_fit(env: EnvEntry, agent: AgentEntry, logged: bool) -> None:
    """Refuse an agent that does not fit the env or its timing, before any run begins."""
    with _naming(lambda: f"{agent.label} on {env.label}"):
        if logged and env.replays:
            raise InputError("A replay's rounds are already in its log; leave out logs=.")
        env.timing.miss(env.spec)
        if isinstance(agent.template, BaseAgent):
            agent.template.check_actions(env.spec)
        if agent.trained:
            check_trained_fits(agent.template.spec, env.spec)
        if agent.trains:
            timing_keywords(agent.template, env.timing)
            if logged and not env.spec.actions.has_one_loss:
                raise InputError(
                    "Its slates may repeat an arm, which no log holds; leave out logs=."
                )
            if logged and not hasattr(agent.template, "probability"):
                raise InputError(
                    "A log needs the probability of each played arm, which it does not give. Leave "
                    "it out, or have it set its attribute `probability` before each step."
                )
        elif isinstance(agent.template, CheckedAgent):
            agent.fresh_agent().reset(env.spec, rounds=env.rounds, seed=0)


def attempt(task: Task, advance: Advance) -> RunOutcome:
    """The run's record, or the cause of its failure."""
    try:
        env = task.env
        if env.redraw is not None:
            env = dataclasses.replace(env.redraw(task.seed), label=env.label, timing=env.timing)
        return _Run(dataclasses.replace(task, env=env), advance).record()
    except Exception as error:
        return task.failure(error)


@contextlib.contextmanager
def _naming(place: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place()}: {error}") from error
    except RunError as error:
        raise RunError(f"{place()}: {error}") from error
    except (Exception, SystemExit) as error:
        raise RunError(f"{place()}: {type(error).__name__}: {error}") from error


class _Run:
    def __init__(self, task: Task, advance: Advance) -> None:
        self._task = task
        self._report = advance
        self._unreported, self._report_at = 0, time.perf_counter() + _SECONDS_A_REPORT
        self._round: int | None = None
        self._log: Any = None
        self._counted: dict[str, Any] = {}

    def record(self) -> RunRecord:
        task = self._task
        compiling: list[float] = []
        with _naming(self._place):
            learner = task.agent.fresh_agent()
            if task.agent.trains and hasattr(learner, "warm_up"):
                learner.warm_up()
            self._test = HoldoutTest(task, learner, task.env.fresh_env)
            with self._logging(learner):
                began = time.perf_counter()
                # The timer reports only as it closes.
                with event.install_timer("numba:compiler_lock", compiling.append):
                    curve = self._play(learner)
                    self._test.finish()
                seconds = time.perf_counter() - began - self._test.seconds - sum(compiling)
            self._counted |= class_loss(learner, task.env, task.seed, curve)
            curve = with_bound(learner, task.env, curve)
            if task.env.spec.has_arm_features:  # An arm's number stands for no policy.
                kept = {x: y for x, y in curve.references.items() if not x.isdecimal()}
                curve = dataclasses.replace(curve, references=kept)
            if isinstance(learner, BaseAgent) and learner.ready:
                self._counted |= learner.counters()
                # It played on flat contexts and arms from 0.
                own = task.agent.template.spec if task.agent.trained else task.env.spec
                learner.adopt(own)
        kind = task.env.spec.actions
        return RunRecord(
            task.env.label,
            task.agent.label,
            task.seed,
            max(0.0, seconds),
            curve,
            {name: np.asarray(count).item() for name, count in self._counted.items()},
            kind.arm_names() or task.env.spec.arm_names,
            (declared := task.env.spec.declared_range) and kind.round_range(declared),
            learner if task.keep_agent else None,
            tuple(self._test.scores),
            task.env.spec.budget,
            task.env.spec.unit,
        )

    def _place(self) -> str:
        return self._task.place + ("" if self._round is None else f", round {self._round}")

    def _logging(self, learner: Any) -> contextlib.AbstractContextManager[Any]:
        if self._task.log is None:
            return contextlib.nullcontext()
        from .run_log import run_log

        self._log = run_log(self._task.log, self._task.env.spec, learner)
        return self._log.writer

    def _play(self, learner: Any) -> Curve:
        task, entry = self._task, self._task.env
        # Only a slate's own env tells a log each slot's chance, and holds its losses back.
        is_plain = self._log is None and entry.timing == Timing()
        fuses = task.agent.fuses and (is_plain or entry.spec.actions.has_one_loss)
        if fuses and isinstance(entry.source, Problem) and entry.source.fuses:
            return self._fused(entry.source, learner)
        if entry.replays:
            curve, self._counted = play_replay(
                entry.fresh_env(), learner, entry.rounds, task.seed, self._advance, entry.timing
            )
            return curve
        against = entry.against if entry.in_blocks else None
        scored = RecordRegret(entry.fresh_env(learner), entry.rounds, against)
        env = FairEnv(scored, entry.rounds, task.seed, takes_flat(learner), takes_codes(learner))
        env.after_step.append(self._advance)
        if "spend" not in extras_of(learner):
            env.pace(entry.timing, guard=task.agent.trains or takes_masks(learner))
        with contextlib.closing(env):
            if task.agent.trains:
                if self._log is not None:
                    env.after_step.append(lambda: self._log.add(env, learner.probability, env.loss))
                env.after_step.append(lambda: self._test.reach(env.played))
                timing = timing_keywords(learner, entry.timing)
                seed = learner_seed(learner, task.seed)
                try:
                    learner.train(env, rounds=entry.rounds, seed=seed, **timing)
                except RunError as error:
                    if not (env.ended and error is env.overrun):
                        raise
            else:
                self._round_by_round(env, learner)
        if scored.rounds != entry.rounds and not env.ended:
            raise RunError(f"It played {scored.rounds:,} rounds, not {entry.rounds:,}. {_SHORT}")
        curve, budget = scored.curve(), entry.spec.budget
        if budget and not entry.in_blocks and scored.least_spend > OVERSPENT * budget:
            raise InputError(below_cheapest(budget, scored.least_spend))
        return curve

    def _advance(self, rounds: int = 1) -> None:
        self._unreported += rounds
        if (now := time.perf_counter()) > self._report_at:
            self._report(self._unreported)
            self._unreported, self._report_at = 0, now + _SECONDS_A_REPORT

    def _fused(self, problem: Problem, agent: CompiledAgent) -> Curve:
        task, spec, rounds = self._task, self._task.env.spec, self._task.env.rounds
        begin(agent, spec, rounds, task.seed)
        stream, kind = Stream(problem, task.seed), spec.actions
        timing = task.env.timing.batch, task.env.timing.delay, task.seed
        player = FusedPlay(agent, *timing)
        scorer = Scorer(kind, rounds, task.env.against, spec.budget)
        last_action, against = -1, None
        if task.env.timing == Timing() and spec.budget is None and agent._reduction is None:
            against = getattr(problem.adversary(task.seed), "play_block", None)
        while scorer.rounds < rounds:
            start, most = scorer.rounds, self._test.due - scorer.rounds
            if against is None:
                block = stream.next_block(last_action, most)
                actions, probabilities = player.play(block)
            else:
                stop = start + min(most, problem.rounds_at_once)
                ahead = problem.checked_block(task.seed, start, stop)
                block, actions, probabilities = against(agent, ahead)
            if self._log is not None:
                losses, info = kind.losses_of(block, actions)
                played = block.contexts, block.masks, actions, probabilities, losses
                self._log.writer.add(*played, **{x: info[x] for x in info if x == "spend"})
            scorer.add(block, actions)
            last_action = kind.last_arm(actions)
            self._advance(len(block))
            self._test.reach(scorer.rounds)
        return scorer.curve()

    def _round_by_round(self, env: FairEnv, agent: Any) -> None:
        rounds, spec, seed = self._task.env.rounds, self._task.env.spec, self._task.seed
        begin(agent, env, rounds, seed)
        player = player_of(agent, env, self._task.env.timing, seed, spec)
        kind = spec.actions
        for number in range(rounds):
            self._round = number
            context = env.reset()[0]
            if self._log is not None:
                self._log.before(context, env.action_masks())
            decision = player.decide(context)
            chance = kind.logged_chance(decision)
            _, reward, _, _, info = env.step(decision.action)
            feedback = kind.feedback(reward, info)
            if self._log is not None:
                self._log.add(env, chance, feedback)
            player.tell(decision, feedback, info)
            if env.ended:
                break
            self._test.reach(number + 1)
        self._round = None
