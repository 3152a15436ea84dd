"""`cb_gym.check_problem`: tells an author what is wrong with a problem or an env."""

import math
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.actions.curves import Curves
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.settings import whole_number
from ..core.spec import Spec
from ..envs.env import BanditEnv
from ..envs.resolve import as_env, bare_bandit
from ..envs.wrappers.foreign import ForeignEnv
from ..policies.policy_class import MAX_LISTED_POLICIES, checked_advice
from .checklist import require, run_checks, travelled
from .samples import as_bytes, as_tables, block_bytes, random_play

_MOST_VALUES = 2**22
_STEPS = 200
_SLOW_ROUNDS = 1000
# The chance that one test of the means blames a sound problem.
_FALSE_ALARM = 1e-9


def check_problem(problem: Any, rounds: int = 10_000) -> None:
    """Raise an `InputError` that lists what is wrong with a Problem, an env or an id.

    It checks shapes, ranges and masks, that the seed alone decides the rounds, that `expected` is
    the mean of the losses, and that workers can be sent a copy. More `rounds` find smaller errors.
    """
    rounds = whole_number("rounds", rounds, least=10)
    env = as_env(problem)
    bandit = bare_bandit(env)
    checked = env.unwrapped if bandit is None else bandit.problem
    name = problem if isinstance(problem, str) else type(checked).__name__
    if bandit is None:
        run_checks(name, partial(_play, env), [partial(_env_repeats_itself, env)])
        return
    source, spec = bandit.problem, bandit.bandit_spec
    rounds = max(2, min(rounds, _MOST_VALUES // spec.values_a_round))
    if not source.fuses:
        rounds = min(rounds, _SLOW_ROUNDS)
    checks = (_repeats_itself, _fits_its_spec, _has_the_expected_means, _env_travels)
    run_checks(
        name,
        lambda: require(len(source.checked_block(0, 0, rounds)) == rounds, "It left out rounds."),
        [partial(check, source, rounds) for check in checks],
    )


def _repeats_itself(problem: Problem, rounds: int) -> None:
    def served(start: int, stop: int) -> bytes:
        return block_bytes(problem.checked_block(0, start, stop), problem.spec)

    start, stop = rounds // 3, rounds - rounds // 3
    block = problem.checked_block(0, 0, rounds)
    whole, middle = (block_bytes(each, problem.spec) for each in (block, block[start:stop]))
    problem.checked_block(1, 0, rounds)
    require(
        served(0, rounds) == whole,
        "The same seed gave other rounds the second time. Take all randomness from the rng or the "
        "seed that is passed in, and keep no state between calls.",
    )
    require(
        served(start, stop) == middle,
        f"Rounds {start} to {stop - 1} differ when asked for on their own. A round must depend on "
        "the seed and its number alone; a RandomProblem sees to that.",
    )


def _fits_its_spec(problem: Problem, rounds: int) -> None:
    spec, contexts = problem.spec, problem.checked_block(0, 0, rounds).contexts
    for row, place, value in spec.contexts.outside_bounds(contexts):
        raise InputError(f"Round {row}'s context has {value:g} at {place}, outside spec.bounds.")
    for field, count in (("arm_names", spec.n_arms), ("feature_names", spec.context_shape[-1])):
        names = getattr(spec, field)
        require(names is None or len(names) == count, f"spec.{field} must hold {count} names.")
    if spec.policies is not None and spec.policies.size <= MAX_LISTED_POLICIES:
        some = max(1, min(_STEPS, _MOST_VALUES // spec.policies.size))
        checked_advice(spec.policies, contexts[:some], spec.n_arms)


def _has_the_expected_means(problem: Problem, rounds: int) -> None:
    given = problem.checked_block(0, 0, rounds)
    if (block := as_tables(given, problem.spec)).expected is None:
        return
    if isinstance(curves := given.expected, Curves) and curves.best is not None:
        least = block.expected.min(axis=1) + 1e-9 * np.abs(block.expected).max()
        require(
            np.all(curves.at(curves.best) <= least),
            "Some action has a lower expected loss than `best`, so regret would be wrong.",
        )
    low, high = problem.spec.loss_range
    if not problem.spec.has_bounded_losses:
        low, high = block.losses.min(), block.losses.max()
    allowed_arms = True if block.masks is None else block.masks
    # Errors of either sign can cancel, so each arm's better and worse rounds are also tested apart.
    lower = block.expected <= block.expected.mean(axis=0)
    for which, chosen in (
        ("all its", lower | ~lower),
        ("its better", lower),
        ("its worse", ~lower),
    ):
        errors = np.where(chosen & allowed_arms, block.losses - block.expected, 0)
        # Bernstein's bound, with the measured variance.
        log = math.log(3 * problem.spec.n_arms / _FALSE_ALARM)
        allowed = np.sqrt(2 * log * (errors**2).sum(axis=0)) + 3 * log * (high - low)
        arm = int((np.abs(errors.sum(axis=0)) - allowed).argmax())
        if abs(errors[:, arm].sum()) > allowed[arm]:
            seen, said = (
                each[chosen[:, arm], arm].mean() for each in (block.losses, block.expected)
            )
            raise InputError(
                f"In {which} rounds arm {arm} loses {seen:.4g} on average, but `expected` says "
                f"{said:.4g}, so regret would be wrong."
            )


def _env_travels(problem: Problem, rounds: int) -> None:
    """Round by round, which also puts an adversary to work."""
    env = BanditEnv(problem, sparse=problem.spec.sparse)
    played, copied = _play(env), _play(travelled(env))
    if problem.adversary(0) is not None:
        require(
            played == copied == _play(env),
            "The same seed and the same arms gave other rounds. adversary(seed) must return a "
            "fresh adversary, with all its randomness from that seed.",
        )


def _env_repeats_itself(env: gym.Env) -> None:
    require(
        _play(env) == _play(env) == _play(travelled(env)),
        "The same seed and the same arms gave other rounds. Call super().reset(seed=seed), and "
        "draw from self.np_random alone.",
    )


def _play(env: gym.Env) -> list[bytes]:
    checked, played = env if isinstance(env, BanditEnv) else ForeignEnv(env), []
    for number, seen in enumerate(random_play(checked, min(_STEPS, Spec.of(env).rows or _STEPS))):
        require(
            checked is env or checked.observation_space.contains(seen[0]),
            f"Round {number}'s observation is outside the observation_space.",
        )
        played.append(as_bytes(*seen))
    return played
