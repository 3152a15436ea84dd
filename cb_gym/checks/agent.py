"""`cb_gym.check_agent`: tells an author what is wrong with an agent."""

import copy
import math
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.agent import Agent, Decision, Trainer, extras_of, told
from ..core.errors import InputError, warn
from ..core.registry import agent_label, make_agent
from ..core.settings import whole_number
from ..core.spec import Spec
from ..envs.env import BanditEnv
from ..envs.problems.variations import Masked
from ..envs.resolve import as_env, bare_bandit
from ..envs.wrappers.fair import FairEnv, learner_seed, takes_flat
from ..envs.wrappers.foreign import ForeignEnv
from .checklist import describe_error, require, run_checks, travelled

_DEFAULT_ENV = "ContextualBandit-v0(n_arms=3, n_features=3, n_policies=16)"
_LATE = 5
_SEEDS = 12
_FALSE_ALARM = 1e-9


def check_agent(agent: Any, env: Any = None, rounds: int = 200) -> None:
    """Raise an `InputError` that lists what is wrong with an agent, given as an object or a name.

    Copies of it play `env` (a Problem, an env or an id; by default a small one). They must give
    true probabilities, repeat themselves for a seed, take feedback late and out of order, and
    honour masks or refuse them in `reset`. How well they learn is not judged, and where the action
    is a number, neither are its chances.
    """
    rounds = whole_number("rounds", rounds, least=2 * _LATE)
    agent = make_agent(agent) if isinstance(agent, str) else agent
    if isinstance(agent, type):
        raise InputError(f"Give an agent, not its class: {agent.__name__}().")
    usual = "cb_gym/DynamicPricing-v0" if getattr(agent, "needs_a_range", False) else _DEFAULT_ENV
    made = as_env(usual if env is None else env)
    bandit = bare_bandit(made)
    played = ForeignEnv(made) if bandit is None else BanditEnv(bandit.problem)
    rounds = min(rounds, Spec.of(played).rows or rounds)
    if isinstance(agent, Agent):
        checks = _Checks(agent, played, rounds)
        rest = [checks.repeats_itself, checks.takes_late_feedback]
        if Spec.of(played).actions.has_arms:
            rest += [checks.honours_masks, checks.tells_its_chances]
        run_checks(agent_label(agent), checks.plays, rest)
    elif isinstance(agent, Trainer):
        _check_trainer(agent, played, rounds)
    else:
        missing = [name for name in ("reset", "act", "update") if not hasattr(agent, name)]
        raise InputError(
            f"An agent needs reset, act and update; {agent_label(agent)} has no "
            f"{' and no '.join(missing) or 'such methods'}."
        )


class _Checks:
    def __init__(self, agent: Any, env: gym.Env, rounds: int) -> None:
        self._template = agent
        self._env = env
        self._rounds = rounds
        self._kind = Spec.of(env).actions
        self._n_arms = self._kind.count
        self._arms: list[int] = []

    def plays(self) -> None:
        self._arms = self._play(travelled(self._template))

    def repeats_itself(self) -> None:
        agent = copy.deepcopy(self._template)
        require(
            self._play(agent) == self._arms,
            "With the same seed it played other arms. Take all randomness from "
            "np.random.default_rng(seed), made in reset.",
        )
        require(
            self._play(agent) == self._arms,
            "After a second reset it played other arms. reset must forget all that was learned.",
        )

    def takes_late_feedback(self) -> None:
        try:
            self._play(copy.deepcopy(self._template), batch=_LATE)
        except Exception as error:
            raise InputError(
                "With feedback late and out of order, which needs all that update reads to be in "
                f"the Decision: {describe_error(error)}"
            ) from error

    def honours_masks(self) -> None:
        if not isinstance(self._env, BanditEnv):
            return
        agent, env = copy.deepcopy(self._template), BanditEnv(Masked(self._env))
        try:
            agent.reset(env, rounds=self._rounds, seed=0)
        except InputError:
            return  # A refusal before the run is as good.
        try:
            self._play(agent, env)
        except Exception as error:
            raise InputError(f"With masks: {describe_error(error)}") from error

    def tells_its_chances(self) -> None:
        agent = copy.deepcopy(self._template)
        if not hasattr(agent, "probabilities"):
            self._first_chances_add_up(agent)
            return
        distributions: list[np.ndarray] = []
        arms = self._play(agent, distributions=distributions)
        if self._play(copy.deepcopy(self._template)) == self._arms:
            require(arms == self._arms, "Asking for probabilities() changed the arms it played.")
        p = np.array(distributions)
        surplus = np.bincount(arms, minlength=self._n_arms) - p.sum(axis=0)
        # Freedman's inequality, for each arm's plays less its chances.
        log = math.log(2 * self._n_arms / _FALSE_ALARM)
        allowed = np.sqrt(2 * log * (p * (1 - p)).sum(axis=0)) + 2 * log / 3
        arm = int((np.abs(surplus) - allowed).argmax())
        require(
            abs(surplus[arm]) <= allowed[arm] or not getattr(agent, "exact_probabilities", True),
            f"It played arm {arm} in {arms.count(arm)} of {len(arms)} rounds, where its "
            f"probabilities() promised about {p[:, arm].sum():.0f}.",
        )

    def _first_chances_add_up(self, agent: Any) -> None:
        """Only a warning: an agent that draws its starting point in reset may rightly do this."""
        chances: dict[int, float] = {}
        context, info = self._env.reset(seed=0)
        for seed in range(_SEEDS):
            agent.reset(self._env, rounds=self._rounds, seed=learner_seed(agent, seed))
            decision = self._act(agent, context, info["action_mask"].view(bool), 0)
            chances[_first(decision.action)] = _first(decision.probability) or 0.0
        if sum(chances.values()) > 1 + 1e-6:
            warn(
                f"Over several seeds, the probabilities that {agent_label(agent)} gave its first "
                f"arm add up to {sum(chances.values()):.3g}. Decision.probability must be the "
                "chance of the arm before it was drawn, or estimates from its logs are biased."
            )

    def _play(
        self,
        agent: Any,
        env: gym.Env | None = None,
        batch: int = 1,
        distributions: list[np.ndarray] | None = None,
    ) -> list[int]:
        env = env or self._env
        agent.reset(env, rounds=self._rounds, seed=learner_seed(agent, 0))
        arms, waiting, extras = [], [], extras_of(agent)
        for number in range(self._rounds):
            context, info = env.reset(seed=None if number else 0)
            mask = info["action_mask"].view(bool)
            if distributions is not None:
                distributions.append(_distribution(agent, context, mask, number))
            decision = self._act(agent, context, mask, number)
            exact = decision.probability is not None and getattr(agent, "exact_probabilities", True)
            if distributions is not None and exact:
                promised = distributions[-1][_first(decision.action)]
                require(
                    math.isclose(given := _first(decision.probability), promised, rel_tol=1e-5),
                    f"In round {number}, the Decision's probability is {given:.6g}, "
                    f"but probabilities() gave its arm {promised:.6g}.",
                )
            arms.append(_first(self._kind.checked(decision.action)))
            _, reward, _, _, info = env.step(decision.action)
            waiting.append((decision, self._kind.feedback(reward, info), told(extras, info)))
            if len(waiting) == batch:
                while waiting:
                    *outcome, keywords = waiting.pop()
                    agent.update(*outcome, **keywords)
        return arms

    def _act(self, agent: Any, context: np.ndarray, mask: np.ndarray, number: int) -> Decision:
        decision = agent.act(*_arguments(context, mask))
        require(
            isinstance(decision, Decision),
            f"act must return a cb_gym.Decision(action, probability), not {decision!r}.",
        )
        if decision.probability is not None:
            self._kind.checked_probability(decision.probability)
        played = self._kind.checked(decision.action)
        require(
            mask.all() or mask[played].all(),
            f"In round {number} it played arm {decision.action}, which the mask forbids. Honour "
            "the mask, or raise cb_gym.InputError in reset where cb_gym.Spec.of(env).masked.",
        )
        return decision


def _first(values: Any) -> Any:
    """Of a slate, the top slot is checked."""
    return np.asarray(values).item(0)


def _arguments(context: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """As the runner gives them: a mask only where it forbids something."""
    return (context.copy(),) if mask.all() else (context.copy(), mask.copy())


def _distribution(agent: Any, context: np.ndarray, mask: np.ndarray, number: int) -> np.ndarray:
    p = np.array(agent.probabilities(*_arguments(context, mask)), float)
    require(
        p.shape == mask.shape and (p >= 0).all() and math.isclose(p[mask].sum(), 1, rel_tol=1e-5),
        f"In round {number}, probabilities() gave {p}: no distribution over the allowed arms.",
    )
    return p


def _check_trainer(trainer: Any, env: gym.Env, rounds: int) -> None:
    runs: list[list[int]] = []

    def trains() -> None:
        served, arms = FairEnv(env, rounds, 0, takes_flat(trainer)), list[int]()
        served.after_step.append(lambda: arms.append(_first(served.arm)))
        travelled(trainer).train(served, rounds=rounds, seed=learner_seed(trainer, 0))
        require(len(arms) == rounds, f"Asked for {rounds} rounds, it played {len(arms)}.")
        runs.append(arms)

    def repeats_itself() -> None:
        trains()
        require(runs[0] == runs[1], "With the same seed it played other arms.")

    run_checks(agent_label(trainer), trains, [repeats_itself])
