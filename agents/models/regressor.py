"""Any scikit-learn regressor as a model of each arm's loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym import InputError, Spec
from cb_gym.compiled import Keeper, implements, whole_number

from .history import History, add_round, by_tenths, filled, start_history
from .model import Model, features_of, fit, predict, predict_mean_std


class _Arrays(NamedTuple):
    history: History
    counts: np.ndarray  # For each arm, the weight of its rounds.
    sums: np.ndarray
    seed: int


class RegressorState(_Arrays):
    """Kernels see the tuple; the regressors ride on it as attributes."""

    fitted: dict[int, Any]
    shared: bool  # Whether one regressor serves all arms.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "history", "counts", "sums")
        self.fitted = keeper.anything("fitted", self.fitted)


@dataclass(frozen=True)
class Regressor(Model):
    """Refits a copy of `regressor` for each arm, or one for all where arms have features.

    Refits come each time that the rounds grow by about a tenth. Until an arm has `least_rows`
    rounds, its mean loss stands in. Its std is ½/√(1 + n) after n plays, whatever the context.
    A `random_state` that is None is set from the agent's seed.

    Args:
        regressor: left as it is.
        memory: how many of the latest rounds a refit uses.
        refit_every: the most rounds between two refits.
        least_rows: the fewest rows that the regressor is asked to fit.
    """

    has_std = True

    regressor: Any
    memory: int = 50_000
    refit_every: int = 5_000
    least_rows: int = 10

    def __post_init__(self) -> None:
        from sklearn.base import BaseEstimator, is_regressor

        if not isinstance(self.regressor, BaseEstimator) or not is_regressor(self.regressor):
            raise InputError(
                "A model predicts losses, so it takes a scikit-learn regressor, such as "
                f"RandomForestRegressor(), not {self.regressor!r}."
            )
        for name in ("memory", "refit_every", "least_rows"):
            whole_number(name, getattr(self, name))

    def start(self, spec: Spec, key: int) -> RegressorState:
        history, n_arms = start_history("Regressor", spec, self.memory), spec.n_arms
        state = RegressorState(history, np.zeros(n_arms), np.zeros(n_arms), key % 2**32)
        state.fitted, state.shared = {}, spec.has_arm_features
        return state

    def encode(self, state: RegressorState, contexts: np.ndarray) -> np.ndarray:
        """The context, followed by each arm's prediction. It is NaN before the first fit."""
        rows, n_arms = len(contexts), len(state.counts)
        predictions = np.full((rows, n_arms), np.nan, np.float32)
        for arm, regressor in state.fitted.items():
            if contexts.ndim == 3:
                flat = contexts.reshape(rows * n_arms, -1)
                predictions[:] = self._predicted(regressor, flat).reshape(rows, n_arms)
            else:
                predictions[:, arm] = self._predicted(regressor, contexts)
        if contexts.ndim == 3:
            predictions = predictions[..., None]
        return np.concatenate([contexts, predictions], axis=-1)

    def next_refit(self, state: RegressorState, updates: int) -> int:
        return by_tenths(self.refit_every).after(updates)

    def refit(self, state: RegressorState, updates: int) -> RegressorState:
        features, arms, losses, weights = filled(state.history)
        heads = np.zeros_like(arms) if state.shared else arms
        for head in np.flatnonzero(np.bincount(heads) >= self.least_rows):
            rows = np.flatnonzero(heads == head)
            if features.shape[1]:
                fitted = self._fitted(features[rows], losses[rows], weights[rows], state.seed)
                state.fitted[int(head)] = fitted
        return state

    def _fitted(self, x: np.ndarray, losses: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        regressor = seeded_clone(self.regressor, lambda: seed)
        # Not every regressor takes sample weights.
        rows = np.repeat(np.arange(len(x)), np.ceil(weights).astype(int))
        try:
            regressor.fit(x[rows].astype(np.float64), losses[rows])
            regressor.predict(x[:1].astype(np.float64))
        except ValueError as error:
            raise InputError(
                f"{self.regressor!r} failed on {len(rows):,} rows: {error} If it needs more rows, "
                "pass model=Regressor(regressor, least_rows=…)."
            ) from error
        return regressor

    def _predicted(self, regressor: Any, x: np.ndarray) -> np.ndarray:
        predictions = np.ravel(regressor.predict(x.astype(np.float64)))
        if not np.isfinite(predictions).all():
            raise InputError(f"{self.regressor!r} predicted NaN or an infinite loss.")
        return predictions


def seeded_clone(estimator: Any, seed: Callable[[], int]) -> Any:
    """An unfitted copy, with a seed for each `random_state` that was left at None."""
    from sklearn.base import clone

    fresh = clone(estimator)
    for name, value in fresh.get_params().items():
        if name.endswith("random_state") and value is None:
            fresh.set_params(**{name: seed()})
    return fresh


@implements(predict, RegressorState)
def _predict(model: RegressorState, x: np.ndarray, losses: np.ndarray) -> None:
    for arm in range(len(losses)):
        losses[arm] = x[len(x) - len(losses) + arm] if x.ndim == 1 else x[arm, -1]
        if math.isnan(losses[arm]):
            # Optimistic, so that an arm gets the rows that its first fit needs.
            losses[arm] = model.sums[arm] / (1 + model.counts[arm])


@implements(predict_mean_std, RegressorState)
def _predict_mean_std(
    model: RegressorState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    predict(model, x, means)
    for arm in range(len(means)):
        stds[arm] = 0.5 / math.sqrt(1 + model.counts[arm])


@implements(fit, RegressorState)
def _fit(model: RegressorState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    add_round(model.history, features_of(x, action), action, loss, weight)
    model.counts[action] += weight
    model.sums[action] += weight * loss
