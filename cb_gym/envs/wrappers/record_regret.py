"""Scoring as a wrapper, so that any library's training loop is scored alike."""

import contextlib
import math
from dataclasses import replace
from numbers import Real
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ...compiled.scoring import Scorer
from ...core.actions.curves import Curves
from ...core.block import Block
from ...core.errors import InputError
from ...core.record import Curve
from ...core.round_checks import checked_reward, checked_spend
from ...core.settings import whole_number
from ...core.spec import Spec
from ...policies.resolve import Policies, resolve_against
from ..resolve import expectation, scored_bandit
from ..vector import BanditVectorEnv
from .foreign import round_mask
from .metrics import Metrics

_MOST_UNSCORED = 4096


class _Scores:
    """The measures of the runner's summary, over every step since the wrapper was made."""

    _scorer: Scorer

    def curve(self) -> Curve:
        """Arrays of the totals so far: `rounds`, `loss`, `regret`, `class_regret` and `plays`."""
        return self._scorer.curve()

    @property
    def rounds(self) -> int:
        return self._scorer.rounds

    @property
    def loss(self) -> float | None:
        """The mean loss a round; None before the first."""
        return float(self.curve().loss[-1]) / self.rounds if self.rounds else None

    @property
    def regret(self) -> float | None:
        """Total expected loss beyond the best allowed arm's; None if that is unknown."""
        return _last(self.curve().regret)

    @property
    def class_regret(self) -> float | None:
        """Total loss beyond the best policy's, in hindsight; None if there is no class."""
        return _last(self.curve().class_regret)

    @property
    def least_spend(self) -> float:
        """Under a budget, the cheapest policy's mean spend a round; 0 if that is unknown."""
        optimum = self._scorer.spending.optimum
        return optimum.least_spend / optimum.rounds if optimum and optimum.rounds else 0.0

    def summary(self) -> dict[str, float | None]:
        """`rounds`, `loss`, `regret` and `class_regret`, and any mean spend and metrics."""
        found = {name: getattr(self, name) for name in ("rounds", "loss", "regret", "class_regret")}
        if (curve := self.curve()).spend is not None:
            found["spend"] = float(curve.spend[-1]) / self.rounds
        return found | curve.metrics


class RecordRegret(_Scores, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Scores every step of the env that it wraps, and shows the agent nothing more.

    Read `loss`, `regret`, `class_regret`, `summary()` or `curve()` at any time. Regret needs a
    cb-gym env, its native vector env or an env with `expected_losses()`, under no wrapper that may
    change arms or rewards.

    Args:
        rounds: the expected length of the run, over which the curve's points are spread.
        against: the class for `class_regret`; by default the published one.
    """

    def __new__(cls, env: Any = None, *settings: Any, **named: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return VectorRecordRegret(env, *settings, **named)
        return super().__new__(cls)

    def __init__(self, env: gym.Env, rounds: int = 0, against: Policies | None = None) -> None:
        spec = Spec.of(env)
        gym.utils.RecordConstructorArgs.__init__(
            self, rounds=rounds, against=against, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        self._bandit = scored_bandit(env)
        if self._bandit is not None:
            self._scorer = _scorer(self._bandit.bandit_spec, rounds, against)
        elif against is None:
            self._scorer = Scorer(
                spec.actions, whole_number("rounds", rounds, 0), None, spec.budget
            )
        else:
            raise InputError(
                "against= needs every arm's loss. Put RecordRegret directly around a cb-gym env, "
                "and other wrappers around it."
            )
        self._arms = spec.actions
        self._ask = expectation(env) if self._bandit is None else None
        self._mask = np.ones(spec.n_arms, np.bool_)
        self._block: Block | None = None
        self._first_row = 0
        self._actions: list[Any] = []
        self._losses: list[float] = []
        self._regrets: list[float] = []
        self._has_budget, self._metrics = spec.budget is not None, Metrics()
        self._ask_spend = self._has_budget and self._ask and expectation(env, "expected_spend")
        self._spends: list[float] = []
        self._means: list[tuple[np.ndarray, ...]] = []  # Of the losses and spends, and the mask.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        shown = self.env.reset(seed=seed, options=options)
        if self._ask is not None:
            self._mask = round_mask(self.env, shown[1], self._arms.count)
        return shown

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        # Before the step, which may move the env on to its next round.
        expected = regret = None
        if self._ask is not None and not self._arms.has_arms:
            regret = self._regret_of(self._arms, action)
        elif self._ask is not None:
            expected = self._checked(self._ask())
        spends = self._checked(self._ask_spend(), "expected_spend") if self._ask_spend else None
        outcome = self.env.step(action)
        if "metrics" in outcome[4]:
            self._metrics.add(outcome[4]["metrics"])
        bandit, actions = self._bandit, self._actions
        if bandit is None:
            if not _is_a_round(*outcome[2:]):
                return outcome
            if len(actions) == _MOST_UNSCORED:
                self._score()
            if not math.isfinite(loss := -checked_reward(outcome[1])):
                raise InputError(f"The reward of round {self.rounds} is {outcome[1]}.")
            self._losses.append(loss)
            spend = outcome[4].get("spend")
            spend = checked_spend(spend, 'info["spend"]') if self._has_budget else spend
            self._spends.append(
                float(spend) if spend is not None and isinstance(spend, Real) else math.nan
            )
            if expected is not None and spends is not None:
                self._means.append((expected, spends, self._mask))
            if expected is not None:  # A forbidden arm costs what it cost, and is never the best.
                arm, least = self._arms.arm(action), expected[self._mask].min()
                regret = (expected[arm] if self._mask[arm] else max(loss, least)) - least
            if regret is not None:
                self._regrets.append(regret)
        elif bandit._block is not self._block or bandit._row - 1 != self._first_row + len(actions):
            self._score()
            self._block, self._first_row = bandit._block, bandit._row - 1
        self._actions.append(self._arms.checked(action))
        return outcome

    @property
    def rounds(self) -> int:
        """The rounds played so far."""
        return self._scorer.rounds + len(self._actions)

    def curve(self) -> Curve:
        self._score()
        return replace(super().curve(), metrics=self._metrics.means())

    def _checked(self, given: Any, name: str = "expected_losses") -> np.ndarray:
        with contextlib.suppress(TypeError, ValueError):
            expected = np.array(given, float).reshape(self._arms.count)
            if np.isfinite(expected[self._mask]).all():
                return expected
        raise InputError(
            f"In round {self.rounds}, {name}() gave {given!r}, not a finite number for "
            f"each of {self._arms.count} arms."
        )

    def _regret_of(self, kind: Any, action: Any) -> float:
        ask: Any = self._ask

        def asked(_: np.ndarray, actions: np.ndarray) -> np.ndarray:
            try:
                return np.array(ask(actions[0]), np.float64).reshape(actions.shape)
            except (TypeError, ValueError) as error:
                raise InputError(
                    "The action is a number, so expected_losses(actions) must take an array of "
                    f"them, and give each one's mean loss: {error}"
                ) from None

        curves = Curves(asked, np.zeros(1))
        regret = kind.regrets(Block(np.zeros(1), curves, curves), kind.checked_many([action]))
        if not math.isfinite(regret.item()):
            raise InputError(f"In round {self.rounds}, expected_losses gave no finite number.")
        return regret.item()

    def _score(self) -> None:
        actions = np.array(self._actions)
        if self._losses:
            spending, before = self._scorer.spending, self._scorer.rounds
            if not np.isnan(self._spends).all():
                spending.add(before, np.nan_to_num(self._spends))
            if self._means:
                losses, spends, masks = map(np.array, zip(*self._means, strict=True))
                spending.compare(before, Block(losses, losses, losses, masks, spends))
            self._spends, self._means = [], []
            regrets = np.array(self._regrets) if self._regrets else None
            self._scorer.add_played(np.array(self._losses), actions, regrets)
        elif self._block is not None:
            self._scorer.add(self._block[self._first_row : self._first_row + len(actions)], actions)
        self._actions, self._losses, self._regrets, self._block = [], [], [], None


class VectorRecordRegret(_Scores, gym.vector.VectorWrapper):
    """What `RecordRegret` makes of a native vector env. Each copy's step is a round."""

    def __init__(
        self, env: gym.vector.VectorEnv, rounds: int = 0, against: Policies | None = None
    ) -> None:
        if not isinstance(env, BanditVectorEnv):
            raise InputError(
                "Put RecordRegret directly around the native vector env of a cb-gym id, or around "
                "each copy: gym.make_vec(id, n, 'sync', wrappers=[RecordRegret])."
            )
        super().__init__(env)
        self._bandit = env
        self._scorer = _scorer(env.bandit_spec, rounds, against)

    def step(self, actions: Any) -> tuple[Any, ...]:
        outcome = self.env.step(actions)
        if self._bandit._played is not None:
            self._scorer.add(self._bandit._played[0], self._bandit._actions)
        return outcome


def _scorer(spec: Spec, rounds: int, against: Policies | None) -> Scorer:
    policies = resolve_against(against, spec)
    return Scorer(spec.actions, whole_number("rounds", rounds, least=0), policies, spec.budget)


def _is_a_round(terminated: bool, truncated: bool, info: dict[str, Any]) -> bool:
    """A step that a replayed log rejected is none: its reward of 0 is a placeholder."""
    if info.get("accepted") is False:
        return False
    if not (terminated or truncated):
        raise InputError(
            "RecordRegret scores bandits, but this episode lasted longer than one step."
        )
    return True


def _last(totals: np.ndarray) -> float | None:
    return None if math.isnan(totals[-1]) else float(totals[-1])
