"""The adapter from stable-baselines3 to the runner. Torch is imported only when it is needed."""

import contextlib
import copy
import functools
import inspect
import os
import sys
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from cb_gym import Copies, Delay, FairEnv, InputError, RunError, Spec
from cb_gym.compiled import (
    Keeper,
    Timing,
    global_seed,
    one_of,
    require_extra,
    unknown_setting,
    whole_number,
)

from . import on_a_range
from .sb3_feedback import holding_back
from .sb3_heads import ArmHead, BinHead, NumberHead
from .sb3_masks import keeping_to
from .sb3_policy import policy_scores
from .sb3_replay import skip_rejected_rows
from .training import MOST_ENVS, RLAgent, library_seed

_SET_BY_THE_RUN = ("self", "env", "seed", "_init_setup_model")


class SB3Agent(RLAgent):
    """Trains an SB3 model for exactly the run's rounds. Afterwards it is in `model`."""

    replays_logs = True  # The runner refuses a log to trainers that would learn from rejected rows.

    needs_a_range = False

    settings: dict[str, Any]

    _env: FairEnv | None = None

    @abstractmethod
    def _algorithm(self) -> Any:
        """The SB3 class."""

    def _keywords(self, rounds: int) -> dict[str, Any]:
        """What its constructor is given."""
        return self.settings

    @property
    def n_envs(self) -> int:
        """How many rounds it plays at once."""
        return self.settings.get("n_envs", 1)

    @property
    def probability(self) -> float | None:
        """While the env is being stepped: the chance of its arm, or the density of its number."""
        if self._env is None:
            return None
        inputs = self._input.many([self._env.observation])
        return self._head.logged_chance(self.model, inputs, self._env)

    @property
    def bins(self) -> int | None:  # type: ignore[override]
        return on_a_range.FINE_BINS if on_a_range.gives_numbers(self._algorithm()) else None

    @property
    def _head(self) -> ArmHead:
        of_a_range = NumberHead if self.bins else BinHead
        return (of_a_range if self.spec.action_range else ArmHead)(self._actions)

    def check_actions(self, spec: Spec) -> None:
        if self.needs_a_range and spec.action_range is None:
            raise InputError(
                f"{self.name} plays a number in a range, and this problem has arms. Of the RL "
                "agents, ppo, a2c and dqn play arms."
            )
        super().check_actions(spec)

    def warm_up(self) -> None:
        """Import all that training needs, so that a run's `seconds` can leave it out."""
        cache = "TORCHINDUCTOR_CACHE_DIR"
        was_set = cache in os.environ
        self._algorithm()
        import_module("torch._dynamo")  # The first optimiser would.
        if not was_set and cache in os.environ:  # That import made an empty temporary folder.
            with contextlib.suppress(OSError):
                os.rmdir(os.environ.pop(cache))

    def train(
        self, env: gym.Env, rounds: int, seed: int = 0, batch: int = 1, delay: int | Delay = 0
    ) -> None:
        """Learn from scratch on `rounds` rounds of `env`, with feedback held back if asked."""
        self.warm_up()
        with self._training(env, rounds, seed, Timing(batch, delay)) as (served, queue):
            copies = Copies(served)
            envs: list[Any] = (
                [served] if self.n_envs == 1 else [copies() for _ in range(self.n_envs)]
            )
            envs = [self._head.wrap(each, self._rng) for each in envs]
            self.model, self._env = self._build(envs, int(rounds), int(seed)), served
            masks = functools.partial(self._head.masks, envs)
            try:
                with (
                    holding_back(self.model, served, queue),
                    keeping_to(masks, self.model, self._rng),
                    _unchecked_distributions(),
                ):
                    self.model.learn(
                        int(rounds), callback=skip_rejected_rows(self.model, served, self._input)
                    )
            finally:
                self.model.logger.close()
                self.model.set_logger(_logger(verbose=False))
                self.model.env = self._env = None  # It holds the data, and may not pickle.
        actor = getattr(self.model.policy, "actor", self.model.policy)
        if hasattr(actor, "action_dist"):  # Torch cannot copy its last gradients.
            actor.action_dist.distribution = actor.action_dist.gaussian_actions = None
        # An argmax over NaN raises nothing: DQN would play arm 0 to the end.
        if not all(each.isfinite().all() for each in self.model.policy.parameters()):
            raise RunError("Its weights became NaN or infinite. Lower its learning_rate.")

    def keep(self, keeper: Keeper) -> None:
        """The policy's weights. It learns no more, so optimisers and buffers are left out."""
        import torch

        super().keep(keeper)
        if "flat" in keeper.values if keeper.loading else self.flat_contexts:
            self.flat_contexts = bool(keeper.number("flat", 1))
        if keeper.loading:
            envs: list[gym.Env] = [gym.Env() for _ in range(self.n_envs)]  # None is played.
            for env in envs:
                env.observation_space, env.action_space = self._space, self._head.space()
            with global_seed(0):
                self.model = self._build(envs, self.horizon or 1, self.run_seed)
            self.model.env = None
        policy, weights = self.model.policy, {}
        for name, tensor in policy.state_dict().items():
            keeper.array(name, array := tensor.cpu().numpy().copy())
            weights[name] = torch.from_numpy(array)
        policy.load_state_dict(weights)
        if hasattr(self.model, "exploration_rate"):
            rate = float(self.model.exploration_rate)
            self.model.exploration_rate = keeper.number("exploration_rate", rate, most=1)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray | None:
        """Where it learns Q-values: they are its estimates of the rewards."""
        has_values = hasattr(self.model, "exploration_rate")
        return -policy_scores(self.model, self._inputs(contexts)) if has_values else None

    def _probabilities_many(
        self, contexts: np.ndarray, masks: np.ndarray, slot: int = 0
    ) -> np.ndarray:
        return self._chances(self._inputs(contexts), masks, slot)

    def _inputs(self, contexts: np.ndarray) -> Any:
        return self._input.many(contexts)

    def _chances(self, inputs: Any, masks: np.ndarray, slot: int = 0) -> np.ndarray:
        return self._head.chances(self.model, inputs, masks, slot)

    def _best_arms(
        self, contexts: np.ndarray, masks: np.ndarray, ties: np.random.Generator | None = None
    ) -> np.ndarray:
        if not isinstance(head := self._head, NumberHead):
            return super()._best_arms(contexts, masks, ties)
        return head.arms(self.model.predict(self._inputs(contexts), deterministic=True)[0])

    def _rescale(self, factor: float, shift: float) -> None:
        for name in ("replay_buffer", "rollout_buffer"):
            if (buffer := getattr(self.model, name, None)) is not None:
                buffer.rewards[...] = factor * buffer.rewards + shift

    def _build(self, envs: list[gym.Env], rounds: int, seed: int) -> Any:
        from stable_baselines3.common.monitor import Monitor
        from stable_baselines3.common.vec_env import DummyVecEnv

        from .sb3_networks import with_fitting_policy

        algorithm = self._algorithm()
        # A copy, since SB3 changes the dictionaries that it is given.
        keywords = {"device": "cpu", **copy.deepcopy(self._keywords(rounds))}
        keywords.pop("n_envs", None)
        keywords = with_fitting_policy(algorithm, self._input.space, keywords)
        if (buffer := inspect.signature(algorithm).parameters.get("buffer_size")) is not None:
            # Rows past the last round are never used, and DQN's million can take gigabytes.
            keywords.setdefault("buffer_size", min(buffer.default, rounds))
        verbose, board = keywords.get("verbose"), keywords.get("tensorboard_log")
        # A Monitor keeps every round, for logs that otherwise nobody reads.
        watched = Monitor if verbose or board else lambda env: env
        given = DummyVecEnv([functools.partial(watched, self._input.wrap(env)) for env in envs])
        try:
            model = algorithm(env=given, seed=library_seed(seed), **keywords)
        except (AssertionError, TypeError, ValueError) as error:
            raise InputError(f"{algorithm.__name__} cannot be built: {error}") from error
        if not board:
            model.set_logger(_logger(bool(verbose)))
        return model

    def _take_settings(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        if not settings:
            return
        algorithm = self._algorithm()
        parameters = inspect.signature(algorithm).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        known = [name for name in parameters if name not in _SET_BY_THE_RUN]
        known.append("n_envs")
        whole_number("n_envs", self.n_envs, most=MOST_ENVS)
        for name in settings:
            if name in _SET_BY_THE_RUN:
                raise InputError(f"The run sets {algorithm.__name__}'s {name}; leave {name}= out.")
            if name not in known and not takes_any:
                raise unknown_setting(algorithm.__name__, name, known)


@dataclass(eq=False, init=False)
class PresetAgent(SB3Agent):
    """A named SB3 algorithm: a preset, and the user's own settings on top of it."""

    name: ClassVar[str]
    _home: ClassVar[tuple[str, str]]

    preset: str = "bandit"
    settings: dict[str, Any] = field(default_factory=dict, metadata={"keywords": True})

    def __init__(self, preset: str = "bandit", **settings: Any) -> None:
        self.preset = one_of("preset", preset, ("bandit", "default"))
        require_extra(self._home[0], "rl", self.name)
        self._take_settings(settings)

    @abstractmethod
    def _bandit_preset(self, rounds: int) -> dict[str, Any]: ...

    def _algorithm(self) -> Any:
        module, name = self._home
        return getattr(import_module(module), name)

    def _keywords(self, rounds: int) -> dict[str, Any]:
        return (self._bandit_preset(rounds) if self.preset == "bandit" else {}) | self.settings


@contextlib.contextmanager
def _unchecked_distributions() -> Iterator[None]:
    """Torch would check SB3's own logits twice a round. Sampling still refuses a NaN."""
    from torch.distributions import Distribution

    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


def _logger(verbose: bool) -> Any:
    """SB3's own leaves a temporary folder."""
    from stable_baselines3.common.logger import HumanOutputFormat, Logger

    return Logger(None, [HumanOutputFormat(sys.stderr)] if verbose else [])
