"""Networks with one hidden layer: kernels run them forward, and torch trains them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import implements, keeps, kernel, positive, require_extra, whole_number

from .history import History, add_round, by_tenths, filled, start_history
from .model import Model, check_memory, features_of, fit, predict, predict_mean_std
from .noise import PRIOR_LOSS
from .ridge import Ridge, RidgeState, refit_ridge

_BATCH = 128
_PENALTY = 0.3  # On the squared weights, against the total squared error.


@keeps("inner", "outer", "scales", "history")
class Layers(NamedTuple):
    inner: np.ndarray  # (d + 1, hidden); the last row holds the biases.
    outer: np.ndarray  # (K, hidden + 1), or one row where arms have features.
    scales: np.ndarray  # Bring features that are large down to unit size.
    history: History
    key: int


@dataclass(frozen=True)
class LayeredModel(Model):
    """The settings and the training that the neural models share."""

    has_std = True
    widens = True

    hidden: int = 64
    rate: float = 0.01
    steps: int = 40
    refit_every: int = 200
    memory: int = 50_000

    def __post_init__(self) -> None:
        require_extra("torch", "rl", "A neural model")
        positive("rate", self.rate, most=1)
        for name in ("hidden", "steps", "refit_every", "memory"):
            whole_number(name, getattr(self, name))

    def next_refit(self, state: Any, updates: int) -> int:
        return by_tenths(self.refit_every).after(updates)

    def _start_layers(self, spec: Spec, key: int) -> Layers:
        width, hidden, owner = spec.context_shape[-1], int(self.hidden), type(self).__name__
        heads = spec.n_heads
        # Training holds about six copies of the weights.
        check_memory(f"{owner}(hidden={hidden})", 24 * hidden * (width + heads), spec)
        rng = np.random.default_rng(key)
        return Layers(
            rng.normal(0, (width + 1) ** -0.5, (width + 1, hidden)).astype(np.float32),
            rng.normal(0, 0.1 * hidden**-0.5, (heads, hidden + 1)).astype(np.float32),
            np.ones(width, np.float32),
            start_history(owner, spec, self.memory),
            key,
        )

    def _train(self, layers: Layers, updates: int) -> None:
        """Steps of Adam on the squared error of the played arms, in place."""
        import torch

        features, arms, losses, weights = filled(layers.history)
        if not len(arms):
            return
        rng = np.random.default_rng([layers.key, updates])
        rows = rng.integers(len(arms), size=(int(self.steps), _BATCH))
        sample = features[rows.ravel()[:1024]]
        sizes = np.abs(sample).mean(axis=0, dtype=np.float64)
        layers.scales[:] = np.minimum(layers.scales, 1 / np.maximum(sizes / 2, 1))
        inner, outer = (torch.from_numpy(each).requires_grad_() for each in layers[:2])
        heads = torch.from_numpy(np.minimum(arms[rows], len(outer) - 1))
        targets = torch.from_numpy(losses[rows] - PRIOR_LOSS).float()
        shares = torch.from_numpy(weights[rows] / _BATCH).float()
        decay = 2 * _PENALTY / len(arms)
        optimiser = torch.optim.Adam([inner, outer], weight_decay=decay, fused=True)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.enable_grad():
                for step, batch in enumerate(rows):
                    # Up, since a fresh Adam's first steps are blind; then down, to settle.
                    ramp = min((step + 1) / 5, 1 - step / len(rows))
                    optimiser.param_groups[0]["lr"] = self.rate * ramp
                    x = torch.from_numpy(features[batch] * layers.scales)
                    units, own = torch.relu(x @ inner[:-1] + inner[-1]), outer[heads[step]]
                    errors = (units * own[:, :-1]).sum(1) + own[:, -1] - targets[step]
                    optimiser.zero_grad()
                    (shares[step] @ errors**2).backward()
                    optimiser.step()
        finally:
            torch.set_num_threads(threads)


@kernel
def activate(inner: np.ndarray, scales: np.ndarray, x: np.ndarray, units: np.ndarray) -> None:
    """The hidden layer for one row of features."""
    for i in range(len(units)):
        units[i] = inner[len(x), i]
    for j in range(len(x)):
        if x[j] != 0:
            value = x[j] * scales[j]
            for i in range(len(units)):
                units[i] += value * inner[j, i]
    for i in range(len(units)):
        units[i] = max(units[i], np.float32(0))


@keeps("layers", "inner_squares", "outer_squares")
class NetworkState(NamedTuple):
    layers: Layers
    inner_squares: np.ndarray  # 1 + each weight's sum of squared gradients of the output.
    outer_squares: np.ndarray
    units: np.ndarray  # Scratch.
    doubts: np.ndarray  # Scratch: for each active unit, Σ input²/squares.


@dataclass(frozen=True)
class Network(LayeredModel):
    """One hidden layer of ReLU units and an output for each arm, trained on squared error.

    Where arms have features, one output serves them all. The std is √(gᵀZ⁻¹g), for the
    output's gradient g and the diagonal of Z = I + Σggᵀ. Training needs the `rl` extra, and comes
    each time that the rounds grow by about a tenth.

    Args:
        hidden: the number of hidden units.
        rate, steps: Adam's greatest step size, and its batches of 128 in each training.
        refit_every: the most rounds between two trainings.
        memory: how many of the latest rounds it trains on.
    """

    usual_width = 0.15  # The std assumes a noise of 1, and the diagonal overstates it further.

    def start(self, spec: Spec, key: int) -> NetworkState:
        layers = self._start_layers(spec, key)
        squares = np.ones(layers.inner.shape), np.ones(layers.outer.shape)
        hidden = int(self.hidden)
        return NetworkState(layers, *squares, np.zeros(hidden, np.float32), np.zeros(hidden))

    def refit(self, state: NetworkState, updates: int) -> NetworkState:
        self._train(state.layers, updates)
        return state


@implements(predict, NetworkState)
def _predict(model: NetworkState, x: np.ndarray, losses: np.ndarray) -> None:
    layers = model.layers
    for arm in range(len(losses)):
        if arm == 0 or x.ndim == 2:
            activate(layers.inner, layers.scales, features_of(x, arm), model.units)
        losses[arm] = _output(layers.outer[min(arm, len(layers.outer) - 1)], model.units)


@implements(predict_mean_std, NetworkState)
def _predict_mean_std(
    model: NetworkState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    layers, units = model.layers, model.units
    for arm in range(len(means)):
        if arm == 0 or x.ndim == 2:
            features = features_of(x, arm)
            activate(layers.inner, layers.scales, features, units)
            _doubt(model, features)
        head = min(arm, len(layers.outer) - 1)
        outer, squares = layers.outer[head], model.outer_squares[head]
        variance = 1 / squares[len(units)]
        for i in range(len(units)):
            variance += np.float64(units[i]) ** 2 / squares[i] + outer[i] ** 2 * model.doubts[i]
        means[arm], stds[arm] = _output(outer, units), math.sqrt(variance)


@implements(fit, NetworkState)
def _fit(model: NetworkState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    layers, units, features = model.layers, model.units, features_of(x, action)
    add_round(layers.history, features, action, loss, weight)
    activate(layers.inner, layers.scales, features, units)
    head = min(action, len(layers.outer) - 1)
    model.outer_squares[head, len(units)] += weight
    for i in range(len(units)):
        model.outer_squares[head, i] += weight * units[i] * units[i]
        model.doubts[i] = weight * layers.outer[head, i] ** 2 * (units[i] > 0)
    for j in range(len(features) + 1):
        square = _squared_input(features, layers.scales, j)
        if square > 0:
            for i in range(len(units)):
                model.inner_squares[j, i] += square * model.doubts[i]


@kernel(inline=True)
def _output(outer: np.ndarray, units: np.ndarray) -> float:
    output = PRIOR_LOSS + outer[len(units)]
    for i in range(len(units)):
        output += outer[i] * units[i]
    return output


@kernel(inline=True)
def _doubt(model: NetworkState, x: np.ndarray) -> None:
    doubts = model.doubts
    for i in range(len(doubts)):
        doubts[i] = 0.0
    for j in range(len(x) + 1):
        square = _squared_input(x, model.layers.scales, j)
        if square > 0:
            for i in range(len(doubts)):
                doubts[i] += square / model.inner_squares[j, i]
    for i in range(len(doubts)):
        doubts[i] *= model.units[i] > 0


@kernel(inline=True)
def _squared_input(x: np.ndarray, scales: np.ndarray, j: int) -> float:
    """The input after the last feature is the biases' 1."""
    return (np.float64(x[j]) * scales[j]) ** 2 if j < len(x) else 1.0


@keeps("layers", "head")
class NetworkRidgeState(NamedTuple):
    layers: Layers
    head: RidgeState
    units: np.ndarray  # Scratch: the head's context, of shape (hidden,) or (K, hidden).


@dataclass(frozen=True)
class NetworkRidge(LayeredModel):
    """`Ridge` on the hidden layer of a `Network`, whose settings it takes.

    The regression learns from every round at once, and is solved afresh on the new features after
    each training.
    """

    def start(self, spec: Spec, key: int) -> NetworkRidgeState:
        layers, shape = self._start_layers(spec, key), (*spec.context_shape[:-1], int(self.hidden))
        head = Ridge(1.0).start(Spec(spec.n_arms, shape), key)
        return NetworkRidgeState(layers, head, np.zeros(shape, np.float32))

    def refit(self, state: NetworkRidgeState, updates: int) -> NetworkRidgeState:
        layers = state.layers
        self._train(layers, updates)
        features, *outcomes = filled(layers.history)
        units = features @ (layers.scales[:, None] * layers.inner[:-1]) + layers.inner[-1]
        refit_ridge(state.head, np.maximum(units, 0), *outcomes)
        return state


@implements(predict, NetworkRidgeState)
def _predict_by_ridge(model: NetworkRidgeState, x: np.ndarray, losses: np.ndarray) -> None:
    _activate_all(model, x)
    predict(model.head, model.units, losses)


@implements(predict_mean_std, NetworkRidgeState)
def _believe_by_ridge(
    model: NetworkRidgeState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    _activate_all(model, x)
    predict_mean_std(model.head, model.units, means, stds)


@implements(fit, NetworkRidgeState)
def _fit_ridge(
    model: NetworkRidgeState, x: np.ndarray, action: int, loss: float, weight: float
) -> None:
    layers, features = model.layers, features_of(x, action)
    add_round(layers.history, features, action, loss, weight)
    activate(layers.inner, layers.scales, features, features_of(model.units, action))
    fit(model.head, model.units, action, loss, weight)


@kernel(inline=True)
def _activate_all(model: NetworkRidgeState, x: np.ndarray) -> None:
    layers = model.layers
    for arm in range(1 if x.ndim == 1 else len(x)):
        activate(layers.inner, layers.scales, features_of(x, arm), features_of(model.units, arm))
