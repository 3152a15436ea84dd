"""Plays a trained agent as a fixed policy, which learns nothing and explores no more."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ...compiled.base_agent import BaseAgent
from ...compiled.scoring import Scorer
from ...core.contexts.sparse import each_copied
from ...core.errors import InputError
from ...core.problem import Problem, Stream
from ...core.record import Curve, Score
from ...core.seeds import Purpose, generator
from ...core.spec import Spec
from ...envs.wrappers.fair import takes_codes, takes_flat
from ...envs.wrappers.foreign import round_mask
from ...envs.wrappers.record_regret import RecordRegret

Policy = Callable[[Any, np.ndarray], Any]
"""From a context and its mask to an action."""

Policies = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From contexts and their masks to arms, which count from 0."""

# An adversary cannot skip rounds, so it starts anew, on a stream that no run reports.
_ADVERSARY_SEEDS = 2**40


def explores(agent: Any) -> bool:
    """Whether it has no way to act without exploring. An adapter says so for its agent."""
    if isinstance(said := getattr(agent, "always_explores", None), bool):
        return said
    if not hasattr(agent, "act") or hasattr(agent, "probabilities"):
        return False
    return not _takes(agent.act, "deterministic")


def policy_of(agent: Any, first_action: int = 0) -> Policy:
    def call(method: Any, context: Any, mask: np.ndarray, **more: Any) -> Any:
        return method(context, **more) if mask.all() else method(context, mask, **more)

    def acted(context: Any, mask: np.ndarray) -> Any:
        decision = call(agent.act, context, mask, **greedy)
        return getattr(decision, "action", decision)

    def likeliest(context: Any, mask: np.ndarray) -> Any:
        return first_action + np.where(mask, call(agent.probabilities, context, mask), -1).argmax()

    def predicted(context: Any, mask: np.ndarray) -> Any:
        return agent.predict(context, **greedy, **({"action_masks": mask} if masks else {}))[0]

    if best := _best_actions(agent):
        return lambda context, mask: best([context], mask)[0]
    greedy = {} if explores(agent) else {"deterministic": True}
    if _takes(getattr(agent, "act", None), "deterministic") or explores(agent):
        return acted
    if hasattr(agent, "probabilities"):
        return likeliest
    if _takes(getattr(agent, "predict", None), "deterministic"):  # As in stable-baselines3.
        masks = _takes(agent.predict, "action_masks")
        return predicted
    if callable(agent) and not isinstance(agent, type):
        return lambda context, mask: agent(context)
    raise InputError(
        "To be tested, an agent needs act(context, mask), probabilities(context, mask) or "
        "stable-baselines3's predict, or must be a function from a context to an action."
    )


def policies_of(agent: Any, spec: Spec, sparse: bool = False) -> Policies:
    if best := _best_actions(agent):
        # It may have learned on a table with another range, or with arms from another number.
        return lambda contexts, masks: spec.actions.nearest(best(contexts, masks), agent.spec)
    policy, arm, reader = policy_of(agent), spec.actions.checked, spec.contexts

    def shown(contexts: Any) -> Any:
        if spec.space is not None and not takes_flat(agent):
            return reader.served(contexts, sparse=False)
        return each_copied(contexts if takes_codes(agent) else reader.featured(contexts), sparse)

    return lambda contexts, masks: np.array([*map(arm, map(policy, shown(contexts), masks))])


def play_problem(problem: Problem, arms: Policies, seed: int, rounds: range) -> Curve:
    scorer, last = Scorer(kind := problem.spec.actions, len(rounds), None, problem.spec.budget), -1
    reacting = problem.adversary(seed) and Stream(problem, seed + _ADVERSARY_SEEDS)
    while (start := rounds.start + scorer.rounds) < rounds.stop:
        if reacting:
            block = reacting.next_block(last)
        else:
            stop = min(start + problem.rounds_at_once, rounds.stop)
            block = problem.checked_block(seed, start, stop)
        masks = np.ones((len(block), kind.count), np.bool_) if block.masks is None else block.masks
        scorer.add(block, played := arms(block.contexts, masks))
        last = kind.last_arm(played)
    return scorer.curve()


def play_env(env: gym.Env, policy: Policy, seed: int, rounds: range) -> Curve:
    """Earlier rounds are passed with the first allowed arm: another seed may be another problem."""
    actions, scored = Spec.of(env).actions, RecordRegret(env, len(rounds))
    for number in range(rounds.stop):
        context, info = env.reset(seed=None if number else seed)
        mask = round_mask(env, info, actions.count)
        if number < rounds.start:
            env.step(actions.action(mask.argmax()))
        else:
            scored.step(policy(context, mask))
    return scored.curve()


def score_of(curve: Curve, after: int, tested: str, held_out: bool = False) -> Score:
    measures = (*_mean(curve.loss, curve.rounds), *_mean(curve.regret, curve.rounds))
    spend = None if curve.spend is None else float(curve.spend[-1] / curve.rounds[-1])
    return Score(after, int(curve.rounds[-1]), *measures, tested, held_out, spend)


def conditions(problem: Problem, after: int, agent: Any) -> str:
    """What else a reader must know of a test, as the end of a sentence."""
    said = {
        ", with the problem held as it was when learning stopped": (
            problem.held_at(after) is not problem
        ),
        ", against a new adversary that reacts to the frozen policy": problem.adversary(0),
    }
    return "".join(text for text, holds in said.items() if holds) + still_exploring(agent)


def still_exploring(agent: Any) -> str:
    return ", still exploring" if explores(agent) else ""


def _best_actions(agent: Any) -> Callable[[Any, Any], np.ndarray] | None:
    """A built-in agent's. Ties are drawn, or `uniform` would be worth what its first arm is."""
    if not isinstance(agent, BaseAgent) or type(agent).act is not BaseAgent.act:
        return None
    return functools.partial(agent.best_actions, ties=generator(0, Purpose.ACTIONS))


def _mean(totals: np.ndarray, rounds: np.ndarray) -> tuple[float, float]:
    """A round's mean, and its standard error from the curve's stretches (batch means)."""
    mean, count = float(totals[-1] / rounds[-1]), len(rounds)
    gaps = np.diff(totals - mean * rounds, prepend=0)
    spread = math.sqrt(gaps @ gaps * count / (count - 1)) if count > 1 else math.nan
    return mean, spread / int(rounds[-1])


def _takes(method: Any, name: str) -> bool:
    return callable(method) and name in inspect.signature(method).parameters
