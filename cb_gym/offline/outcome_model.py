"""A cross-fitted model of the outcome: no row is predicted by a model that saw it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.registry import make_agent
from ..core.seeds import Purpose, generator
from ..core.settings import one_of
from ..data.logs.log import Log
from .agent_view import teach
from .estimators import Predictions
from .targets import Target

_FOLDS = 3
_MOST_TRAINING_VALUES = 2**23
_MOST_TRAINING_ROWS = 100_000
_FEWEST_TRAINING_ROWS = 10
_PENALTIES = np.logspace(-2, 6, 17)

Predict = Callable[[np.ndarray], np.ndarray]
"""From `m` rows of the log to each arm's outcome, `(m, K)`."""


def predictions(log: Log, target: Target, model: Any, seed: int) -> Predictions:
    """`model` is "linear", "forest", a scikit-learn regressor, or `(n, K)` predictions."""
    log, count = log.standardised(), len(log)
    folds = generator(seed, Purpose.AGENT).permutation(count) % _FOLDS
    if isinstance(model, str) and model == "linear" and log.candidates is not None:
        predictors = [_fit_crossed(log, folds != fold) for fold in range(_FOLDS)]
    elif isinstance(model, str) or hasattr(model, "fit"):
        features = log.features
        regressor = _regressor(model, seed, features.is_wide)
        inputs = features.matrix().__getitem__ if isinstance(model, str) else features.shown
        predictors = [_fit(log, folds != fold, regressor, inputs) for fold in range(_FOLDS)]
    else:
        predictors = [_given(model, log).__getitem__] * _FOLDS
    result = Predictions(np.empty(count), np.empty(count))
    for chunk in log.features.chunks(log.n_arms):
        rows = np.arange(chunk.start, chunk.stop)
        table = np.empty((len(rows), log.n_arms))
        for fold, predict in enumerate(predictors):
            if (own := folds[chunk] == fold).any():
                table[own] = predict(rows[own])
        if not np.isfinite(table).all():
            raise InputError("The outcome model predicts NaN or an infinite value.")
        result.logged[chunk] = table[np.arange(len(rows)), log.actions[chunk]]
        assert target.chances is not None
        chances = target.chances(chunk)
        # What the target gives to arms that the log does not know is valued at the mean.
        outside = (1 - chances.sum(axis=1)) * table.mean(axis=1)
        result.target[chunk] = np.einsum("ij,ij->i", chances, table) + outside
    return result


def _regressor(model: Any, seed: int, sparse: bool) -> Any:
    from sklearn.base import is_classifier
    from sklearn.linear_model import RidgeCV

    if not isinstance(model, str):
        if isinstance(model, type) or not hasattr(model, "get_params") or is_classifier(model):
            raise InputError(f"model must be a scikit-learn regressor, not {model!r}.")
        return model
    if one_of("model", model, ("linear", "forest")) == "linear":
        # Leaving each row out in turn would need a dense matrix of rows × rows.
        return RidgeCV(_PENALTIES[3:12:4], cv=2) if sparse else RidgeCV(_PENALTIES)
    from sklearn.ensemble import ExtraTreesRegressor

    tried = "sqrt" if sparse else 1.0
    return ExtraTreesRegressor(
        30, min_samples_leaf=3, max_features=tried, random_state=seed % 2**32
    )


def _given(table: Any, log: Log) -> np.ndarray:
    shape = (len(log), log.n_arms)
    if np.shape(table) != shape or np.asarray(table).dtype.kind not in "biuf":
        raise InputError(
            'model must be "linear", "forest", a scikit-learn regressor, or predicted outcomes '
            f"of shape {shape}."
        )
    return np.asarray(table, np.float64)


def _fit_crossed(log: Log, training: np.ndarray) -> Predict:
    """Among candidates, the one model that learns products without listing them."""
    agent, sign = make_agent("greedy", model="crossed"), 1 if log.unit == "loss" else -1
    agent.reset(log.spec(), seed=0)
    if training.any():
        teach(agent, log[training])
    return lambda at: sign * agent.expected_losses_many(log.features.take(at))


def _fit(log: Log, training: np.ndarray, regressor: Any, shared: Callable[..., Any]) -> Predict:
    """One regression for each arm; or, where arms have features, one for all."""
    from sklearn.base import clone

    features, (low, high) = log.features, log.outcome_range()
    rows = np.flatnonzero(training)
    most = min(_MOST_TRAINING_ROWS, _MOST_TRAINING_VALUES // features.values_a_row)
    rows = rows[:: max(1, -(-len(rows) // most))]
    mean = float(log.outcomes[rows].mean()) if len(rows) else (low + high) / 2

    def fitted(inputs: np.ndarray, outcomes: np.ndarray) -> Predict:
        if len(outcomes) < _FEWEST_TRAINING_ROWS or np.ptp(outcomes) == 0:
            guess = (outcomes.sum() + mean) / (len(outcomes) + 1)
            return lambda x: np.full(x.shape[0], guess)
        model = clone(regressor).fit(inputs.astype(np.float64), outcomes)
        return lambda x: np.clip(model.predict(x), low, high)

    if features.n_arms is not None:
        pooled = fitted(features.take_arm(rows, log.actions[rows]), log.outcomes[rows])

        def predict_pooled(at: np.ndarray) -> np.ndarray:
            table = np.full((len(at), log.n_arms), mean)
            places, arms = np.nonzero(np.ones_like(table) if log.masks is None else log.masks[at])
            table[places, arms] = pooled(features.take_arm(at[places], arms))
            return table

        return predict_pooled
    by_arm = (rows[log.actions[rows] == arm] for arm in range(log.n_arms))
    models = [fitted(shared(own), log.outcomes[own]) for own in by_arm]

    def predict(at: np.ndarray) -> np.ndarray:
        inputs = shared(at).astype(np.float64)
        return np.column_stack([model(inputs) for model in models])

    return predict
