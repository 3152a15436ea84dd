"""An approximate oracle: play the arm that a loss model predicts to be best."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cb_gym import InputError, Spec
from cb_gym.compiled import Keeper, implements, keeps, kernel

from ..common.distributions import greedy
from ..common.model_agent import predicted_losses
from ..models.model import Model, fit, predict
from ..models.online_linear import OnlineLinear
from .oracle import Answer, Leader, Oracle, Sample, Solver, observe, recommend, stack_of


@keeps("model")
class RegressionOracleState(NamedTuple):
    model: Any


@dataclass(frozen=True)
class Regression(Oracle, Leader):
    """Reduces ERM to regression by a model from `cb_agents.models`.

    For explore-first and ε-greedy the model learns the played arm's loss as rounds come, and ties
    are shared alike. Rounds are not weighted by 1/probability: the regression is consistent
    without that when the model can express the expected losses, and far less noisy.

    For ILTCB, each call trains a fresh model in one pass over every arm of every past context,
    whose costs are scaled to [0, 1] and weighted by their std.
    """

    model: Model = field(default_factory=OnlineLinear)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"Regression needs a model from cb_agents.models, not {self.model!r}.")

    def solver(self, sample: Sample, spec: Spec, key: int) -> Solver:
        def solve(costs: np.ndarray) -> Answer:
            gaps = costs - costs.min(axis=1, keepdims=True)
            stds = np.maximum(gaps.max(axis=1), np.finfo(float).tiny)
            targets, weights = gaps / stds[:, None], stds / stds.mean()
            state, done = self.model.start(spec, key), 0
            while done < costs.size:
                due = self.model.next_refit(state, done)
                stop = min(due, costs.size)
                rows = slice(done // spec.n_arms, -(-stop // spec.n_arms))
                inputs = self.model.encode(state, sample.contexts[rows])
                _fit_pairs(state, inputs, targets[rows], weights[rows], done, stop)
                state, done = (self.model.refit(state, stop) if stop == due else state), stop
            policy = stack_of(state)
            return Answer(policy, self.advise(policy, sample.contexts, spec)[:, 0])

        return solve

    def advise(self, policies: np.ndarray, contexts: np.ndarray, spec: Spec) -> np.ndarray:
        advice = np.empty((len(contexts), len(policies)), np.int16)
        for f, state in enumerate(policies):
            inputs = self.model.encode(state, contexts)
            advice[:, f] = predicted_losses(state, inputs, spec.n_arms).argmin(axis=1)
        return advice

    def keep_policies(self, keeper: Keeper, name: str, stack: np.ndarray, spec: Spec) -> np.ndarray:
        states = []
        for f in range(keeper.number(f"{name}_count", len(stack))):
            state = self.model.start(spec, 0) if keeper.loading else stack[f]
            states.append(keeper.part(f"{name}{f}", state))
        return stack_of(*states)

    def start(self, spec: Spec, key: int) -> RegressionOracleState:
        return RegressionOracleState(self.model.start(spec, key))

    def encode(self, state: RegressionOracleState, contexts: np.ndarray) -> np.ndarray:
        return self.model.encode(state.model, contexts)

    def next_refit(self, state: RegressionOracleState, updates: int) -> int:
        return self.model.next_refit(state.model, updates)

    def refit(self, state: RegressionOracleState, updates: int) -> RegressionOracleState:
        return RegressionOracleState(self.model.refit(state.model, updates))


@kernel
def _fit_pairs(
    model: Any, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, start: int, stop: int
) -> None:
    """Pairs of a context and an arm are numbered row by row; `inputs` begin at `start`'s row."""
    n_arms = targets.shape[1]
    for pair in range(start, stop):
        row, arm = pair // n_arms - start // n_arms, pair % n_arms
        fit(model, inputs[row], arm, targets[row, arm], weights[row])


@implements(observe, RegressionOracleState)
def _observe(
    leader: RegressionOracleState,
    x: np.ndarray,
    mask: np.ndarray,
    action: int,
    probability: float,
    loss: float,
) -> None:
    fit(leader.model, x, action, loss, 1.0)


@implements(recommend, RegressionOracleState)
def _recommend(
    leader: RegressionOracleState, x: np.ndarray, mask: np.ndarray, p: np.ndarray
) -> None:
    predict(leader.model, x, p)
    greedy(p, mask, p)
