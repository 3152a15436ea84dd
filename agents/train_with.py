"""The adapter for any other RL library: a function that trains on an env."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from cb_gym import Copies, FairEnv, InputError
from cb_gym.compiled import Keeper, Timing, checked_arm, flag, whole_number

from .rl.training import MOST_ENVS, RLAgent, library_seed


@dataclass(eq=False)
class TrainWith(RLAgent):
    """Any library's training loop, scored on the same rounds as every other agent.

    The env's rewards are scaled to [−1, 0], by the range seen so far. In place of an arm that the
    mask forbids, a random allowed one is played. A step after the run's last round does not return:
    it ends the function. The global generators are seeded before it, and restored after it.

    Args:
        function: called as `function(env)`, with `rounds=` and `seed=` too if it takes them. What
            it returns becomes `model`; one that may be ended early can `yield` it beforehand. If
            that is a policy, from a context to an arm or to a probability for each arm, then `act`
            and `probabilities` use it, with `mask=` if it takes that. On slates it gives one of
            those for each slot. Where the action is a number it gives that, and `act` plays within
            a 1,024th of the range of it.
        n_envs: the function gets a vector env of so many copies, which resets in the same step.
        factory: the function gets `make_env`, and each `make_env()` is one more copy.
        flat_contexts: whether an image, a dict or a text comes as a vector, and not as it is.

    Example:
        >>> def always_the_first_arm(env):
        ...     yield lambda context: 0
        ...     while True:
        ...         env.reset()
        ...         env.step(0)
        >>> agent = TrainWith(always_the_first_arm)
    """

    name = "train-with"
    plays_candidates = True
    plays_slates = True
    bins = 1024

    function: Callable[..., Any]
    _: KW_ONLY
    n_envs: int | None = None
    factory: bool = False
    flat_contexts: bool = False

    def __post_init__(self) -> None:
        flag("flat_contexts", self.flat_contexts)
        if self.n_envs is not None:
            whole_number("n_envs", self.n_envs, most=MOST_ENVS)
        if flag("factory", self.factory) and self.n_envs:
            raise InputError("Give n_envs= for a vector env, or factory=True, not both.")
        try:
            inspect.signature(self.function).bind(None, **self._keywords(1, 0))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"TrainWith takes a function of (env) or (env, rounds, seed): {error}."
            ) from None

    def train(self, env: gym.Env, rounds: int, seed: int = 0) -> None:
        """Call the function, and let it play at most `rounds` rounds of `env`."""
        with self._training(env, rounds, seed, Timing()) as (served, _):
            served.env = _AllowedInstead(served, self._rng)
            keywords = self._keywords(int(rounds), library_seed(int(seed)))
            made = self.function(self._asked_for(served), **keywords)
            for model in made if inspect.isgenerator(made) else [made]:
                self.model = model

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        self.model = keeper.anything("model", self.model)

    def _asked_for(self, served: FairEnv) -> Any:
        def shown(env: gym.Env) -> gym.Env:
            return env if self.spec.context_size else self._input.wrap(env)

        def make_env() -> gym.Env:
            return shown(copies())

        copies = Copies(served)
        if self.n_envs is not None:
            return gym.vector.SyncVectorEnv([make_env] * self.n_envs, autoreset_mode="SameStep")
        return make_env if self.factory else shown(served)

    def _keywords(self, rounds: int, seed: int) -> dict[str, int]:
        taken = inspect.signature(self.function).parameters
        return {name: each for name, each in (("rounds", rounds), ("seed", seed)) if name in taken}

    def _probabilities_many(
        self, contexts: np.ndarray, masks: np.ndarray, slot: int = 0
    ) -> np.ndarray:
        shown = contexts if self.spec.context_size else self._input.many(contexts)
        return np.reshape([*map(self._ask_policy, shown, masks, [slot] * len(masks))], masks.shape)

    @property
    def _takes_mask(self) -> bool:
        return (
            inspect.isfunction(self.model) or inspect.ismethod(self.model)
        ) and "mask" in inspect.signature(self.model).parameters

    def _ask_policy(self, context: Any, allowed: np.ndarray, slot: int) -> np.ndarray:
        if not callable(self.model):
            raise InputError(
                "To act, the training function must return or yield a policy: a function from a "
                f"context to an arm, or to a probability for each arm. It gave {self.model!r}."
            )
        answer = self.model(context, **({"mask": allowed} if self._takes_mask else {}))
        if np.ndim(answer := self._actions.choice_in(answer, slot)) == 0:
            answer = np.arange(len(allowed)) == checked_arm(answer, len(allowed))
        chances = np.array(answer, float)
        if chances.shape != allowed.shape or chances.min() < 0 or not abs(chances.sum() - 1) < 1e-4:
            raise InputError(f"The policy gave {answer!r}, not {len(allowed)} probabilities.")
        chances *= allowed
        return chances / chances.sum() if chances.any() else allowed / allowed.sum()


class _AllowedInstead(gym.ActionWrapper[Any, Any, Any]):
    """For a library that knows no masks. In a slate, the stand-ins repeat no arm."""

    def __init__(self, served: FairEnv, rng: np.random.Generator) -> None:
        super().__init__(served.env)
        self._served, self._rng = served, rng

    def action(self, action: Any) -> Any:
        allowed = self._served.mask
        if allowed.all() or not (forbidden := np.isin(action, np.flatnonzero(~allowed))).any():
            return action
        arms = np.array(action)
        free = np.setdiff1d(np.flatnonzero(allowed), arms)
        arms[forbidden] = self._rng.choice(free, forbidden.sum(), replace=False)
        return arms if arms.ndim else arms.item()
