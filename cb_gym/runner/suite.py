"""What a suite adds to a comparison: its version, agents that do not fit, and a yardstick."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..compiled.base_agent import BaseAgent
from ..core.errors import InputError, RunError
from ..core.feedback import Timing
from ..core.record import Misfit, RunRecord
from ..core.settings import parse_call
from ..envs.suites import ALTERED, NAMED
from ..envs.wrappers.fair import FairEnv, takes_codes, takes_flat
from .plan.lineup import AgentEntry, EnvEntry, agent_entries
from .plan.task import RunOutcome, Task
from .play.run import check_fit


def described(
    envs: Sequence[EnvEntry], agents: Sequence[AgentEntry], timings: list[Timing]
) -> dict[str, Any]:
    """For an experiment's description: each member's suite ("" without a version) and family."""
    members = [(env, env.member) for env in envs if env.member]
    prepared = any(agent.variants or agent.trained for agent in agents)
    as_published = timings == [Timing()] and not prepared
    tables = {
        "suites": {env.label: _version(env, envs, as_published) for env, _ in members},
        "families": {env.label: member.family for env, member in members if member.family},
    }
    return {name: table for name, table in tables.items() if table}


def _version(env: EnvEntry, envs: Sequence[EnvEntry], as_published: bool) -> str:
    """A score claims a published version only if its problem is as published, and none is gone."""
    if env.suite not in NAMED or env.member is None:
        return env.suite or ""
    played = parse_call(env.member.env), env.member.family, env.rounds
    members = NAMED[env.suite].members.values()
    same = played in [(parse_call(each.env), each.family, each.rounds) for each in members]
    whole = sum(each.suite == env.suite for each in envs) >= len(members)
    whole &= not env.redraw and not (env.test and env.test.held_out)
    return env.suite if same and whole and as_published else env.suite + ALTERED


def find_misfits(
    envs: Sequence[EnvEntry], agents: Sequence[AgentEntry], logged: bool
) -> list[Misfit]:
    """The members of suites that each agent refuses. Any other refusal is raised."""
    found = []
    for agent in agents:
        settings, refused = agent.variants or (agent,), {}
        for env, each in itertools.product(envs, settings):
            if not env.member:
                check_fit(env, each, logged)
                continue
            with contextlib.suppress(RunError):  # A crash: its runs will fail, and the rest go on.
                if refusal := _refusal(env, each):
                    refused[env] = refusal
                elif logged or env.timing != Timing():
                    check_fit(env, each, logged)
        for env, refusal in refused.items():
            # To take a kind of action and still refuse every problem is the sign of a bad setting.
            if len(refused) == len(envs) and _takes_actions(env, settings[0]):
                raise refusal
            found.append(
                Misfit(
                    env.label,
                    agent.label,
                    str(refusal).removeprefix(f"{agent.label} on {env.label}: "),
                )
            )
    if len(found) == len(envs) * len(agents):
        raise InputError(f"{found[0].agent} on {found[0].env}: {found[0].reason}")
    return found


def _refusal(env: EnvEntry, agent: AgentEntry) -> InputError | None:
    """An agent refuses a problem by an InputError before its first round."""
    try:
        check_fit(replace(env, timing=Timing()), agent, logged=False)
        if not (agent.trains or isinstance(agent.template, BaseAgent)):
            learner = agent.fresh_agent()
            views = takes_flat(learner), takes_codes(learner)
            served = FairEnv(env.fresh_env(learner), env.rounds, 0, *views)
            with contextlib.closing(served):
                learner.reset(served, rounds=env.rounds, seed=0)
    except InputError as error:
        return error
    except (Exception, SystemExit) as error:
        raise RunError(str(error)) from error
    return None


def _takes_actions(env: EnvEntry, agent: AgentEntry) -> bool:
    if not isinstance(agent.template, BaseAgent):
        return False  # Only it can tell, and it has said no.
    try:
        agent.template.check_actions(env.spec)
    except InputError:
        return False
    return True


def uniform_regrets(
    envs: Sequence[EnvEntry],
    seeds: Sequence[int],
    play: Callable[[list[Task]], Iterable[tuple[Task, RunOutcome]]],
) -> list[tuple[str, int, float]]:
    """The regret of `uniform` on each env with a family, even if it is not in the line-up."""
    if not (members := [env for env in envs if env.member and env.member.family]):
        return []
    (uniform,) = agent_entries("uniform")
    tasks = [Task(env, uniform, seed) for env in members for seed in seeds]
    runs = (run for _, run in play(tasks) if isinstance(run, RunRecord))
    return sorted((run.env, run.seed, float(run.curve.regret[-1])) for run in runs)
