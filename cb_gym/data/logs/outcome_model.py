"""A cross-fitted model of the outcome: no row is predicted by a model that saw it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ...core.registry import make_agent
from ...core.seeds import Purpose, generator
from ...core.settings import one_of
from .log import Log
from .ridge import Linear, fit_linear

_FOLDS = 3
_MOST_TRAINING_VALUES = 2**23
_MOST_TRAINING_ROWS = 100_000
_FEWEST_TRAINING_ROWS = 10
_PENALTIES = np.logspace(-2, 6, 17)

Predict = Callable[[np.ndarray], np.ndarray]


class Predictor(NamedTuple):
    """
    Attributes:
        table: from `m` rows of the log to each arm's outcome, `(m, K)`.
        of: from rows, and an arm for each, to their outcomes; None where that is no quicker.
    """

    table: Predict
    of: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None


def folds_of(log: Log, count: int, seed: int) -> np.ndarray:
    """Each row's fold. The rows of a unit share one."""
    rng, clusters = generator(seed, Purpose.AGENT), log.clusters()
    if clusters is None:
        return rng.permutation(len(log)) % count
    return rng.permutation(clusters.max() + 1)[clusters] % count


class OutcomeModel:
    """`model` is "linear", "forest", a scikit-learn regressor, or `(n, K)` predictions."""

    def __init__(self, log: Log, model: Any, seed: int) -> None:
        self._log = log = log.standardised()
        self.folds, features = folds_of(log, _FOLDS, seed), log.features
        others = [np.flatnonzero(self.folds != fold) for fold in range(_FOLDS)]
        is_linear = isinstance(model, str) and model == "linear"
        if is_linear and log.candidates is not None:
            self._predictors = [_fit_crossed(log, rows) for rows in others]
        elif is_linear and is_plain(log) and all(map(len, others)):
            self._predictors = [_fit_plain(log, rows) for rows in others]
        elif isinstance(model, str) or hasattr(model, "fit"):
            regressor = _regressor(model, seed, features.is_wide)
            inputs = features.matrix().__getitem__ if isinstance(model, str) else features.shown
            self._predictors = [Predictor(_fit(log, rows, regressor, inputs)) for rows in others]
        else:
            self._predictors = [Predictor(_given(model, log).__getitem__)] * _FOLDS

    def parts(self, chunk: slice) -> Iterator[tuple[np.ndarray, Predictor]]:
        """The rows of each fold in a chunk, with the model that never saw them."""
        for fold, predictor in enumerate(self._predictors):
            if len(rows := chunk.start + np.flatnonzero(self.folds[chunk] == fold)):
                yield rows, predictor

    def table(self) -> np.ndarray:
        """`(n, K)`: each arm's outcome in each row."""
        table = np.empty((len(self._log), self._log.n_arms))
        for chunk in self._log.features.chunks(self._log.n_arms):
            for rows, predictor in self.parts(chunk):
                table[rows] = predictor.table(rows)
        return checked_predictions(table)


def checked_predictions(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError("The outcome model predicts NaN or an infinite value.")
    return values


def is_plain(log: Log) -> bool:
    """Whether its contexts are dense, and the same for all arms."""
    return not log.features.is_wide and log.features.n_arms is None


def linear_model(log: Log, rows: np.ndarray, outcomes: np.ndarray) -> Linear:
    """Of one of its columns, on some rows of a log that `is_plain`."""
    rows = _thinned(log, rows)
    return fit_linear(log.features.shared[rows], log.actions[rows], outcomes[rows], log.n_arms)


def _thinned(log: Log, rows: np.ndarray) -> np.ndarray:
    most = min(_MOST_TRAINING_ROWS, _MOST_TRAINING_VALUES // log.features.values_a_row)
    return rows[:: max(1, -(-len(rows) // most))]


def _fit_plain(log: Log, rows: np.ndarray) -> Predictor:
    model, x, ends = linear_model(log, rows, log.outcomes), log.features.shared, log.outcome_range()

    def table(at: np.ndarray) -> np.ndarray:
        values = model.table(x[at].astype(np.float64))
        return values.clip(*ends, out=values)

    return Predictor(table, lambda at, arms: model.of(x[at], arms).clip(*ends))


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


def _fit_crossed(log: Log, rows: np.ndarray) -> Predictor:
    """Among candidates, the one model that learns products without listing them."""
    agent, sign = make_agent("greedy", model="crossed"), 1 if log.unit == "loss" else -1
    agent.reset(log.spec(), seed=0)
    columns = log.actions, log.propensities, log.losses, log.masks
    for chunk in log.features.chunks(log.n_arms):
        if len(some := rows[chunk]):
            agent.update_many(log.features.take(some), *(each[some] for each in columns))
    return Predictor(lambda at: sign * agent.expected_losses_many(log.features.take(at)))


def _fit(log: Log, rows: np.ndarray, regressor: Any, shared: Callable[..., Any]) -> Predict:
    """One regression for each arm; or, where arms have features, one for all."""
    from sklearn.base import clone

    features, (low, high), rows = log.features, log.outcome_range(), _thinned(log, rows)
    mean = float(log.outcomes[rows].mean()) if len(rows) else (low + high) / 2

    def fitted(inputs: np.ndarray, outcomes: np.ndarray) -> Predict:
        if len(outcomes) < _FEWEST_TRAINING_ROWS or np.ptp(outcomes) == 0:
            guess = (outcomes.sum() + mean) / (len(outcomes) + 1)
            return lambda x: np.full(x.shape[0], guess)
        model = clone(regressor).fit(inputs.astype(np.float64), outcomes)
        return lambda x: np.clip(model.predict(x), low, high)

    if features.n_arms is not None:
        played = features.take_arm(rows, log.actions[rows])
        used = np.union1d(played.indices, 0) if hasattr(played, "indices") else slice(None)
        pooled = fitted(played[:, used], log.outcomes[rows])

        def predict_pooled(at: np.ndarray) -> np.ndarray:
            table = np.full((len(at), log.n_arms), mean)
            places, arms = np.nonzero(np.ones_like(table) if log.masks is None else log.masks[at])
            table[places, arms] = pooled(features.take_arm(at[places], arms)[:, used])
            return table

        return predict_pooled
    by_arm = (rows[log.actions[rows] == arm] for arm in range(log.n_arms))
    models = [fitted(shared(own), log.outcomes[own]) for own in by_arm]

    def predict(at: np.ndarray) -> np.ndarray:
        inputs = shared(at).astype(np.float64)
        return np.column_stack([model(inputs) for model in models])

    return predict
