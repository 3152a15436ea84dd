"""From the ways in which users give an env to the env, and to the Problem under its wrappers."""

import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from ..core.errors import InputError, unknown
from ..core.problem import Problem
from ..core.settings import parse_call
from .env import BanditEnv

SHARED_ID = "ContextualBandit-v0"  # buffalo-gym registers it too, and the later import wins.
_FROM_DATA = (
    'A table becomes one with gym.make("cb_gym/Table-v0", data=…) or --data, and a log with '
    'gym.make("cb_gym/Replay-v0", log=…) or --log.'
)


def as_env(given: Any) -> gym.Env:
    """`given` is an env, a Problem, or an id with its settings in brackets."""
    if isinstance(given, gym.Env):
        return given
    if isinstance(given, type):
        raise InputError(f"Give an env or a problem, not its class: {given.__name__}().")
    if isinstance(given, gym.vector.VectorEnv):
        raise InputError("Give one env, or its id, and not a vector env.")
    if isinstance(given, Problem):
        return BanditEnv(given)
    if not isinstance(given, str):
        raise InputError(
            f"An env is an id, a Gymnasium env or a cb_gym.Problem, not {type(given).__name__}. "
            + _FROM_DATA
        )
    env_id, settings = parse_call(given)
    if env_id == f"cb_gym:{SHARED_ID}" and is_taken():
        env_id = f"cb_gym/{SHARED_ID}"
    try:
        return gym.make(env_id, disable_env_checker=True, **settings)
    except gym.error.UnregisteredEnv:
        if os.path.isfile(env_id):
            raise InputError(f"{env_id} is a file, not an env's id. {_FROM_DATA}") from None
        ours = [name for name, spec in gym.registry.items() if not _is_gymnasiums(spec)]
        raise unknown("env", env_id, ours) from None
    except TypeError as error:
        if isinstance(error.__cause__, InputError):  # Gymnasium has added all the keywords to it.
            raise error.__cause__ from None
        if " argument" not in str(error):  # A fault in the env's code, and not in its settings.
            raise
        raise InputError(f"Check the settings of the env {given!r}: {error}") from error
    except (gym.error.Error, ModuleNotFoundError) as error:
        raise InputError(f"Cannot make the env {given!r}: {error}") from error


def is_taken() -> bool:
    """Whether the bare id now stands for another package's env."""
    return SHARED_ID in gym.registry and "catalogue_id" not in gym.registry[SHARED_ID].kwargs


def _is_gymnasiums(spec: gym.envs.registration.EnvSpec) -> bool:
    maker = spec.entry_point
    return str(getattr(maker, "__module__", maker)).startswith("gymnasium.")


def as_problem(given: Any) -> Problem:
    env = as_env(given)
    if (bandit := bare_bandit(env)) is None:
        raise InputError(
            "Drift, masks and slates need every arm's loss, which only a cb_gym.Problem knows, "
            f"and so do repeat= and budget= here; {env} is another kind of env, or is under a "
            "wrapper that changes it."
        )
    return bandit.problem


# They change neither contexts, arms nor rewards. By name, so that none has to be imported.
_TRANSPARENT = {
    "cb_gym": {"RecordRegret", "SingleStep"},
    "gymnasium": {
        "HumanRendering",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TimeLimit",
    },
    "stable_baselines3": {"Monitor"},
}


def under_transparent(env: gym.Env) -> gym.Env:
    while isinstance(env, gym.Wrapper) and _is_transparent(env):
        env = env.env
    return env


def bare_bandit(env: gym.Env) -> BanditEnv | None:
    """The BanditEnv under `env`, unless a wrapper or a subclass may change its rounds."""
    env = under_transparent(env)
    unchanged = type(env).step is BanditEnv.step and type(env).reset is BanditEnv.reset
    return env if unchanged and isinstance(env, BanditEnv) else None


def scored_bandit(env: gym.Env) -> BanditEnv | None:
    """Also under wrappers that change only what the agent sees, since that changes no score."""
    while isinstance(env, gym.Wrapper) and _keeps_scores(env):
        env = env.env
    return bare_bandit(env)


def expectation(env: gym.Env, name: str = "expected_losses") -> Callable[..., Any] | None:
    """The env's `expected_losses`, unless a wrapper over it may change arms or rewards."""
    while not hasattr(env, name):
        if not (isinstance(env, gym.Wrapper) and _keeps_scores(env)):
            return None
        env = env.env
    return getattr(env, name)


def is_replay(env: Any) -> bool:
    # By its module's name: importing the class would load pandas for every run.
    classes = type(getattr(env, "unwrapped", None)).__mro__
    return any(each.__module__ == "cb_gym.envs.replay" for each in classes)


def _keeps_scores(wrapper: gym.Wrapper) -> bool:
    return _is_transparent(wrapper) or type(wrapper).step is gym.ObservationWrapper.step


def _is_transparent(wrapper: gym.Wrapper) -> bool:
    kind = type(wrapper)
    return kind.__name__ in _TRANSPARENT.get(kind.__module__.partition(".")[0], ())
