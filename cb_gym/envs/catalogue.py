"""The built-in environment ids. A problem's module is imported only when its env is made."""

import functools
import weakref
from collections.abc import Callable
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs import registration

from ..core.errors import warn
from .env import BanditEnv
from .registry import EnvFactory, register_id
from .resolve import SHARED_ID, is_taken

# For each module, each id with what builds it from its settings, and its summary.
_BY_MODULE = {
    "problems.lecture": {
        "ContextualBandit-v0": (
            "HiddenPolicy",
            "The lecture's problem: one hidden linear policy is best",
        ),
        "cb_gym/ContextualBandit-v0": (
            "HiddenPolicy",
            "The same, under an id that no other package takes",
        ),
        "cb_gym/Experts-v0": (
            "ExpertAdvice",
            "Discrete contexts and a table of advice; one expert is best",
        ),
        "cb_gym/MultiArmed-v0": ("MultiArmed", "Bernoulli arms with no context"),
        "cb_gym/Switching-v0": ("Switching", "An oblivious adversary: the best expert switches"),
        "cb_gym/Adaptive-v0": (
            "Adaptive",
            "An adaptive adversary that punishes the agent's favourite arm",
        ),
        "cb_gym/LowerBound-v0": (
            "LowerBound",
            "The hard instance: gaps too small to find within the horizon",
        ),
    },
    "problems.synthetic": {
        "cb_gym/Linear-v0": ("LinearLosses", "Each arm's mean loss is linear"),
        "cb_gym/Logistic-v0": ("Logistic", "0/1 losses whose log-odds are linear"),
        "cb_gym/Sparse-v0": ("FewFeatures", "Linear in a few of many features"),
        "cb_gym/NonLinear-v0": ("NonLinear", "Cosine means, in which a linear model finds nothing"),
        "cb_gym/Wheel-v0": ("Wheel", "Rare large rewards that need exploring"),
        "cb_gym/ArmFeatures-v0": (
            "ArmFeatures",
            "Arms with their own features, and one linear model",
        ),
    },
    "problems.customers": {
        "cb_gym/Clicks-v0": ("Clicks", "Rare clicks, which the context foretells or not"),
        "cb_gym/Spend-v0": ("Spend", "Amounts spent: mostly nothing, and at times a lot"),
        "cb_gym/Topics-v0": ("Topics", "Route a message by its sparse counts of words"),
    },
    "problems.routing": {
        "cb_gym/Routing-v0": ("Routing", "Send a prompt to a model, within a budget")
    },
    "problems.offers": {
        "cb_gym/AdPlacement-v0": ("AdPlacement", "Ads that launch, tire and retire; rare clicks"),
        "cb_gym/Headlines-v0": ("Headlines", "Upworthy's headline tests, from your copy"),
    },
    "problems.pricing": {
        "cb_gym/DynamicPricing-v0": ("DynamicPricing", "Set a price: the action is a number")
    },
    "problems.tables.table": {
        "cb_gym/Table-v0": ("from_data", "Your own file, DataFrame or (X, y)")
    },
    "problems.tables.published": {
        "cb_gym/Digits-v0": ("digits", "Handwritten digits: 1,797 rows, 10 arms"),
        "cb_gym/Wine-v0": ("wine", "Wine cultivars: 178 rows, 3 arms"),
        "cb_gym/BreastCancer-v0": ("breast_cancer", "Tumour diagnoses: 569 rows, 2 arms"),
        "cb_gym/Mushroom-v0": ("mushroom", "Eat it or pass, from your copy of the file"),
        "cb_gym/Jester-v0": ("jester", "Recommend a joke, from your copy of the file"),
        "cb_gym/Warfarin-v0": ("warfarin", "Choose a dose, from your copy of the file"),
        "cb_gym/OpenML-v0": ("openml", "An OpenML data set, by its data_id"),
    },
    "simulated": {"cb_gym/Simulated-v0": ("from_log", "A simulator fitted to your own log")},
    "replay": {"cb_gym/Replay-v0": ("ReplayEnv", "Your own log, replayed by rejection sampling")},
}
CATALOGUE = {name: about for ids in _BY_MODULE.values() for name, (_, about) in ids.items()}


def register_catalogue() -> None:
    for env_id in CATALOGUE:
        register_id(
            env_id, f"{__name__}:make_env", f"{__name__}:make_vector_env", catalogue_id=env_id
        )
    # Gymnasium has no hook for an id that is registered anew, but it drops our entry.
    weakref.finalize(gym.registry[SHARED_ID], _warn_if_taken).atexit = False


def _warn_if_taken() -> None:
    if is_taken():
        warn(
            f"{SHARED_ID} is now {gym.registry[SHARED_ID].entry_point}, and for gym.make so is "
            f"cb_gym:{SHARED_ID}. For cb-gym's problem, use cb_gym/{SHARED_ID}."
        )


def problem_factory(env_id: str) -> Any:
    module = next(module for module, ids in _BY_MODULE.items() if env_id in ids)
    return getattr(import_module(f".{module}", __package__), _BY_MODULE[module][env_id][0])


def constructor_of(env_id: str) -> Callable[..., Any] | None:
    """What takes the settings of any id that `gym.make` knows; None for another."""
    try:
        spec = registration._find_spec(env_id)
        maker: Any = spec.entry_point
        maker = registration.load_env_creator(maker) if isinstance(maker, str) else maker
    except (gym.error.Error, ModuleNotFoundError):
        return None
    if spec.id in CATALOGUE:
        return problem_factory(spec.id)
    if isinstance(maker, EnvFactory):
        return maker.constructor
    return maker and functools.partial(maker, **spec.kwargs)


def make_env(catalogue_id: str, **settings: Any) -> gym.Env:
    return EnvFactory(catalogue_id, problem_factory(catalogue_id), {})(**settings)


def make_vector_env(catalogue_id: str, **settings: Any) -> gym.vector.VectorEnv:
    return EnvFactory(catalogue_id, problem_factory(catalogue_id), {}).vector(**settings)


make_env.metadata = BanditEnv.metadata  # type: ignore[attr-defined]
