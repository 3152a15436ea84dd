"""Gives a table, functions, a Problem or an env a Gymnasium id. Each takes the common settings."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from ..core.actions.slates import Slate
from ..core.errors import InputError, unknown_setting
from ..core.problem import Problem
from ..core.settings import build, positive
from .env import BanditEnv
from .problems.variations import Budgeted, Drift, Masked, Repeated, Slated, check_budget
from .resolve import is_replay
from .vector import BanditVectorEnv, sync_vector_env


def register(
    env_id: str,
    problem: Problem | Callable[..., Problem | gym.Env] | None = None,
    **settings: Any,
) -> None:
    """Register a problem for `gym.make`, `gym.make_vec` and the runner, in one of four forms::

        register("Churn-v0", data="churn.csv", label="plan")
        register("Ads-v0", n_arms=3, context=draw_user, losses=click_losses)
        register("Dose-v0", action_range=(0, 80), context=draw_patient, losses=harm)
        register("Mine-v0", MyProblem)

    `context(rng)` gives a context, and `losses(rng, context)` one loss for each arm, as
    `spend(rng, context)` gives what each uses up of a `budget`. With an
    `action_range`, `losses(rng, context, action)` gives that number's loss. `MyProblem` may also be
    a Problem object, or the class of a single-step Gymnasium env. Settings given to `gym.make`
    override those given here.
    """
    if not isinstance(env_id, str) or ":" in env_id:
        raise InputError(f"An id is text without a colon, such as 'Mine-v0', not {env_id!r}.")
    if problem is None and "data" in settings:
        from .problems.tables.table import from_data as problem
    elif problem is None and "action_range" in settings:
        from .problems.functions import CurveProblem as problem
    elif problem is None and settings.keys() & {"context", "losses"}:
        from .problems.functions import FunctionProblem as problem
    if not (callable(problem) or isinstance(problem, Problem)):
        raise InputError(
            f"To register {env_id!r}, give data=, or n_arms= or action_range= with context= and "
            "losses=, or a Problem class."
        )
    factory = EnvFactory(env_id, problem, settings)
    try:
        register_id(env_id, factory, factory.vector)
    except gym.error.Error as error:
        raise InputError(f"Cannot register {env_id!r}: {error}") from None


def register_id(env_id: str, entry_point: Any, vector_entry_point: Any, **keywords: Any) -> None:
    # The env makes these checks itself, at less cost than the wrappers.
    gym.register(
        env_id,
        entry_point,
        vector_entry_point=vector_entry_point,
        order_enforce=False,
        disable_env_checker=True,
        kwargs=keywords,
    )


COMMON_SETTINGS = {
    "drift": None,
    "drift_every": None,
    "available": None,
    "mask_every": None,
    "sparse": False,
    "slate": None,
    "position_weights": None,
    "cascade": False,
    "repeat": 1,
    "budget": None,
}


class EnvFactory:
    """An entry point. It holds the settings, because Gymnasium deep-copies its keywords."""

    metadata = BanditEnv.metadata

    def __init__(
        self, env_id: str, source: Problem | Callable[..., Any], settings: Mapping[str, Any]
    ) -> None:
        self._env_id = env_id
        self._source = source
        self._settings = dict(settings)
        self._split(self._settings)

    def __call__(self, render_mode: str | None = None, **overrides: Any) -> gym.Env:
        made, sparse = self._make(render_mode, overrides)
        return made if isinstance(made, gym.Env) else BanditEnv(made, render_mode, sparse=sparse)

    def vector(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: Any = "SameStep",
        **overrides: Any,
    ) -> gym.vector.VectorEnv:
        made, sparse = self._make(render_mode, overrides)
        if isinstance(made, gym.Env):
            made.close()
            return sync_vector_env(lambda: self(render_mode, **overrides), num_envs, autoreset_mode)
        return BanditVectorEnv(made, num_envs, render_mode, autoreset_mode, sparse=sparse)

    @property
    def constructor(self) -> Callable[..., Any]:
        """Its parameters are the problem's settings, with the registered values as defaults."""
        source = self._source
        if isinstance(source, Problem):
            return lambda: source
        return functools.partial(source, **self._split(self._settings)[0])

    def __deepcopy__(self, memo: dict[int, Any]) -> "EnvFactory":
        return self

    def _make(self, render_mode: str | None, overrides: Mapping[str, Any]) -> tuple[Any, bool]:
        """The problem or the env, and whether its observations are to be sparse."""
        own, common = self._split(self._settings | dict(overrides))
        sparse = common.pop("sparse", False)
        if isinstance(self._source, Problem):
            return _varied(self._source, **common), sparse
        if render_mode is not None and "render_mode" in inspect.signature(self._source).parameters:
            own["render_mode"] = render_mode
        made = _varied(build(self._source, own, self._env_id), **common)
        if sparse and isinstance(made, gym.Env):
            raise InputError(f"{self._env_id} makes its own observations, so it takes no sparse=.")
        return made, sparse

    def _split(self, settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The problem's own settings, and the common ones. Its own names come first."""
        source = self._source
        parameters = {} if isinstance(source, Problem) else inspect.signature(source).parameters
        common = {
            name: value
            for name, value in settings.items()
            if name in COMMON_SETTINGS and name not in parameters
        }
        own = {name: value for name, value in settings.items() if name not in common}
        if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
            for name in own:
                if name not in parameters:
                    raise unknown_setting(self._env_id, name, {**parameters, **COMMON_SETTINGS})
        return own, common


def _varied(
    problem: Any,
    drift: str | None = None,
    drift_every: int | None = None,
    available: Any = None,
    mask_every: int | None = None,
    slate: int | None = None,
    position_weights: Any = None,
    cascade: bool = False,
    repeat: int = 1,
    budget: float | None = None,
) -> Any:
    if repeat != 1:
        problem = Repeated(problem, repeat)
    if drift is not None:
        problem = Drift(problem, drift, drift_every)
    elif drift_every is not None:
        raise InputError("drift_every= needs drift='abrupt' or drift='gradual'.")
    if slate is not None:
        problem = Slated(problem, Slate(slate, position_weights, cascade))
    elif position_weights is not None or cascade:
        raise InputError("position_weights= and cascade= need slate=, the number of slots.")
    if available is not None:
        problem = Masked(problem, available, 1 if mask_every is None else mask_every)
    elif mask_every is not None:
        raise InputError("mask_every= needs available=, the chance that an arm is allowed.")
    if budget is not None and isinstance(problem, gym.Env) and not is_replay(problem):
        problem.set_wrapper_attr("budget", positive("budget", budget))
    elif budget is not None:
        problem = Budgeted(problem, budget)
    if isinstance(problem, Problem) and hasattr(problem, "spec"):
        check_budget(problem)
    return problem
