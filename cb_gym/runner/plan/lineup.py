"""From what a user gives as `envs` and `agents` to labelled, checked entries."""

import copy
import functools
import inspect
import itertools
import os
import pkgutil
import reprlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ...compiled.base_agent import BaseAgent
from ...compiled.fused import can_fuse
from ...core import registry
from ...core.errors import InputError, placed_at, unknown, warn
from ...core.feedback import Timing
from ...core.problem import Problem
from ...core.settings import (
    build,
    format_call,
    parse_call,
    settings_of,
    spelled,
    spelled_call,
    whole_number,
)
from ...core.spec import Spec
from ...envs.catalogue import constructor_of
from ...envs.env import BanditEnv, warn_of_repeats
from ...envs.problems.variations import check_budget
from ...envs.resolve import as_env, bare_bandit, is_replay
from ...envs.suites import Member, Suite, find_suite
from ...envs.wrappers.foreign import ForeignEnv
from ...policies.policy_class import PolicyClass
from ...policies.resolve import Policies, resolve_against
from .experiment_file import agent_text, env_text, literal_call
from .sweeps import Sweep, sweep_in
from .testing import Test, Testing

DEFAULT_ROUNDS = 10_000
MOST_ROUNDS = 10**12  # More than half a day for the fastest agent.


Rounds = int | Mapping[str, int] | None


@dataclass(frozen=True, eq=False)
class EnvEntry:
    """It travels to workers whole, because registrations do not."""

    label: str
    source: Problem | gym.Env
    spec: Spec
    rounds: int
    against: PolicyClass | None
    text: str | None
    test: Test | None = None
    redraw: Callable[[int], "EnvEntry"] | None = None
    """Gives the entry for a seed, where each seed has an instance of its own."""
    sparse: bool = False
    """Whether the user asked for sparse observations."""
    member: Member | None = None
    """What a suite says of it, if it came in one."""
    suite: str | None = None
    """That suite's name and version, if it has a version."""
    timing: Timing = Timing()  # noqa: RUF009

    @functools.cached_property
    def in_blocks(self) -> bool:
        return isinstance(self.source, Problem)

    @functools.cached_property
    def replays(self) -> bool:
        return is_replay(self.source)

    def fresh_env(self, learner: Any = None) -> gym.Env:
        """Sparse contexts stay so, unless `learner` is the user's and expects the Box."""
        if isinstance(self.source, Problem):
            is_ours = learner is None or getattr(type(learner), "act", None) is BaseAgent.act
            env = BanditEnv(self.source, sparse=self.spec.sparse if is_ours else self.sparse)
            env._first_repeat = None  # The line-up has warned, once for all runs.
            return env
        copied = _copied(self.source, f"env {self.label}")
        return copied if self.replays else ForeignEnv(copied, self.spec.declared_range)


@dataclass(frozen=True, eq=False)
class AgentEntry:
    """With `variants`, it stands for whichever of them does best on an env."""

    label: str
    template: Any
    text: str | None
    variants: tuple["AgentEntry", ...] = ()

    @functools.cached_property
    def trains(self) -> bool:
        """Whether it drives the env itself. A trained RL agent only acts."""
        return not (_plays_rounds(self.template) or self.trained)

    @functools.cached_property
    def trained(self) -> bool:
        return is_trained(self.template)

    @functools.cached_property
    def fuses(self) -> bool:
        return can_fuse(self.template)

    def fresh_agent(self) -> Any:
        return _copied(self.template, f"agent {self.label}")


def is_trained(agent: Any) -> bool:
    """Whether it is a built-in agent that has learned. Of any other, only `reset` is known."""
    if not isinstance(agent, BaseAgent) or not agent.ready:
        return False
    return bool(getattr(agent, "rounds_learned", True))


class _Given(NamedTuple):
    label: str | None
    item: Any
    suite: Suite | None = None


def env_entries(
    envs: Any,
    suites: Any,
    rounds: Rounds,
    against: Policies | None,
    loss_range: tuple[float, float] | None,
    testing: Testing,
    redraw_instance: bool,
) -> list[EnvEntry]:
    listed = [] if envs is None and suites else _listed(envs, "envs")
    given = []
    for each in _told_apart(listed, lambda env: _env_label(env, as_env(env))):
        given += _expanded(each, _sweep_of(each.item, constructor_of, of_agents=False), gym.make)
    for suite in (find_suite(each.item) for each in _listed(suites, "suite")) if suites else ():
        given += [_Given(label, member.env, suite) for label, member in suite.members.items()]
    made = [as_env(each.item) for each in given]
    labels = _unique(
        each.label or _env_label(each.item, env) for each, env in zip(given, made, strict=True)
    )
    by_label = rounds if isinstance(rounds, Mapping) else dict.fromkeys(labels, rounds)
    for label in by_label.keys() - set(labels):
        raise unknown("env in rounds", label, labels)
    entries = []
    for label, each, env in zip(labels, given, made, strict=True):
        member = each.suite.members[each.label] if each.suite and each.label else None
        asked = by_label.get(label)
        count = member.rounds if member and asked is None else asked
        settings = (label, count, against, loss_range, testing)
        entry, version = _env_entry(env, *settings), each.suite.name if each.suite else None
        entries.append(replace(entry, text=env_text(each.item), member=member, suite=version))
        if redraw_instance and env.spec and _has_instances(env.spec):
            redraw = functools.partial(_instance_entry, env.spec, settings)
            entries[-1] = replace(entries[-1], redraw=redraw)
    if redraw_instance and not any(entry.redraw for entry in entries):
        raise InputError(
            "redraw_instance needs an env with the setting `instance`, and with it left unset."
        )
    if testing.holdout and not any(entry.test and entry.test.held_out for entry in entries):
        warn("holdout is not used: it is for tables, under no wrapper that changes them.")
    return entries


def _has_instances(spec: EnvSpec) -> bool:
    """Whether it takes that setting, and was neither made nor registered with it."""
    maker = constructor_of(spec.id)
    if maker is None or "instance" in spec.kwargs | getattr(maker, "keywords", {}):
        return False
    return "instance" in inspect.signature(maker).parameters


def _instance_entry(spec: EnvSpec, settings: tuple[Any, ...], seed: int) -> EnvEntry:
    return _env_entry(gym.make(spec, instance=seed), *settings)


def agent_entries(agents: Any, pick_best: bool = False) -> list[AgentEntry]:
    entries = []
    for given in _told_apart(_listed(agents, "agents"), registry.agent_label):
        sweep = _sweep_of(given.item, _agent_factory, of_agents=True)
        settings = [
            _agent_entry(each.label, each.item) for each in _expanded(given, sweep, _made_agent)
        ]
        if pick_best and sweep and len(settings) > 1:
            text = given.item.strip() if isinstance(given.item, str) else _sweep_text(sweep)
            settings = [AgentEntry(given.label or text or repr(sweep), None, text, tuple(settings))]
        entries += settings
    labels = _unique(entry.label for entry in entries)
    return [replace(entry, label=label) for label, entry in zip(labels, entries, strict=True)]


def _sweep_of(item: Any, factory_of: Callable[[str], Any], of_agents: bool) -> Sweep | None:
    if isinstance(item, str):
        return sweep_in(item, factory_of, of_agents)
    return item if isinstance(item, Sweep) else None


def _sweep_text(sweep: Sweep) -> str | None:
    """The name that sweeps the same settings, if there is one."""
    text = literal_call(sweep.target, sweep.settings) if isinstance(sweep.target, str) else None
    again = text and sweep_in(text, _agent_factory, of_agents=True)
    return text if again and again.swept == sweep.swept else None


def _expanded(given: _Given, sweep: Sweep | None, make: Callable[..., Any]) -> list[_Given]:
    """Each combination: as text where that can hold it, so that an experiment's file can too."""
    if sweep is None:
        return [given]
    expanded = []
    for values in sweep.grid():
        settings, target = {**sweep.settings, **values}, sweep.target
        if isinstance(target, str):
            item = literal_call(target, settings) or make(target, **settings)
        else:
            item = build(target, settings, sweep.name)
        named = (given.label, values) if given.label else (sweep.name, settings)
        expanded.append(_Given(spelled_call(*named), item))
    return expanded


def _told_apart(listed: list[_Given], label_of: Callable[[Any], str]) -> list[_Given]:
    """Objects that would share a label are named by the settings in which they differ."""
    alike, named = defaultdict(list), list(listed)
    for at, (label, item, _) in enumerate(listed):
        if label is None and not isinstance(item, str | Sweep | type):
            alike[label_of(item)].append(at)
    for label, places in alike.items():
        every = {at: settings_of(listed[at].item) for at in places}
        for at, own in every.items():
            differing = {
                key: value
                for key, value in own.items()
                if any(spelled(other.get(key)) != spelled(value) for other in every.values())
            }
            if differing:
                named[at] = _Given(
                    spelled_call(label.partition("(")[0], differing), listed[at].item
                )
    return named


def _agent_factory(name: str) -> Any:
    if ":" not in name:
        entry = registry.agent_entries().get(name)
        return entry and entry.load()
    try:
        kind = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the agent {name}: {error}.") from None
    if not isinstance(kind, type) or not (_plays_rounds(kind) or hasattr(kind, "train")):
        raise InputError(f"{name} is not a class with reset, act and update, or with train.")
    return kind


def _made_agent(text: str, /, **settings: Any) -> Any:
    """Only here may a name be `module:Class`: the names in a saved agent must import nothing."""
    name, typed = parse_call(text)
    if ":" in name:
        return build(_agent_factory(name), typed | settings, name)
    return registry.make_agent(text, **settings)


def _listed(items: Any, name: str) -> list[_Given]:
    if isinstance(items, Mapping):
        listed = [_Given(str(label), each) for label, each in items.items()]
    else:
        several = isinstance(items, list | tuple)
        listed = [_Given(None, each) for each in (items if several else [items])]
    if items is None or not listed:
        raise InputError(f"{name} is empty; give at least one.")
    return listed


def _unique(labels: Iterable[str]) -> list[str]:
    unique: dict[str, None] = {}
    for label in labels:
        numbered = (f"{label} #{number}" for number in itertools.count(2))
        names = itertools.chain([label], numbered)
        unique[next(each for each in names if each not in unique)] = None
    return list(unique)


def _copied(original: Any, what: str) -> Any:
    try:
        return copy.deepcopy(original)
    except Exception as error:
        raise InputError(
            f"Each run gets its own copy of the {what}, but it cannot be copied: {error}. "
            "Open files and connections in reset, not in the constructor."
        ) from error


def _env_label(given: Any, env: gym.Env) -> str:
    if isinstance(given, str):
        return given.strip()
    if is_replay(env):
        return env.get_wrapper_attr("label")
    spec = env.unwrapped.spec
    if spec is None:
        return type(given if isinstance(given, Problem) else env.unwrapped).__name__
    if spec.id == "cb_gym/Simulated-v0" and hasattr(problem := env.unwrapped.problem, "label"):  # type: ignore[attr-defined]
        return problem.label
    if isinstance(data := spec.kwargs.get("data"), str | os.PathLike):
        swept = {key: each for key, each in spec.kwargs.items() if key == "budget"}
        return format_call(Path(data).name, swept)
    hidden = ("catalogue_id", "data", "render_mode")
    return format_call(spec.id, {key: spec.kwargs[key] for key in spec.kwargs if key not in hidden})


def _env_entry(
    env: gym.Env,
    label: str,
    rounds: int | None,
    against: Policies | None,
    loss_range: tuple[float, float] | None,
    testing: Testing,
) -> EnvEntry:
    bandit = bare_bandit(env)
    loss_range = None if is_replay(env) else loss_range
    with placed_at(label):
        source, test = testing.split(env if bandit is None else bandit.problem)
        spec = Spec.of(env, loss_range) if bandit is None else source.spec
        if bandit is None and against is not None:
            raise InputError("against= needs every arm's loss, which only a cb_gym.Problem knows.")
        if isinstance(source, Problem):
            check_budget(source)
        if spec.budget is not None and against is not None:
            raise InputError(
                "The policies of against= ignore the budget; leave one of the two out."
            )
        policies = resolve_against(against, spec)
        rounds = (spec.rows or DEFAULT_ROUNDS) if rounds is None else whole_number("rounds", rounds)
        if not is_replay(env):  # That ends with its log.
            whole_number("rounds", rounds, most=MOST_ROUNDS)
        if test is not None:
            testing.check(source, rounds, test)
    if bandit is not None and spec.rows is not None and rounds > spec.rows:
        warn_of_repeats(label, spec.rows)
    return EnvEntry(
        label, source, spec, rounds, policies, None, test, sparse=bool(bandit and bandit.sparse)
    )


def _agent_entry(label: str | None, agent: Any) -> AgentEntry:
    if isinstance(agent, str):
        return AgentEntry(label or agent.strip(), _named_agent(agent), agent.strip())
    if isinstance(agent, type):
        raise InputError(f"Give an agent, not its class: {agent.__name__}().")
    if hasattr(agent, "learn") and hasattr(agent, "policy_class") and not _plays_rounds(agent):
        raise InputError(
            "That is a model of stable-baselines3, and a run trains such models itself. Give "
            f"cb_agents.SB3({type(agent).__name__}, **settings) in its place."
        )
    if not (_plays_rounds(agent) or hasattr(agent, "train")):
        raise InputError(
            f"An agent is a name, or has reset, act and update; {reprlib.repr(agent)} is neither. "
            "Give several in a list."
        )
    label = label or registry.agent_label(agent)
    if is_trained(agent):
        return AgentEntry(
            label if label.endswith("(trained)") else f"{label} (trained)", agent, None
        )
    return AgentEntry(label, agent, agent_text(agent))


def _named_agent(text: str) -> Any:
    try:
        return _made_agent(text)
    except InputError as error:
        name = text.partition("(")[0].strip()
        if name not in str(error):  # Several agents may have the setting that it names.
            error.args = (f"{text.strip()}: {error}",)
        raise


def _plays_rounds(agent: Any) -> bool:
    # isinstance with the Agent protocol would cost a tenth of a short compiled run.
    return all(hasattr(agent, method) for method in ("reset", "act", "update"))
