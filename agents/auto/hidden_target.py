"""If the loss is the action's distance from a hidden target, a network learns where that lies.

A loss ℓ at the action a says that the target is a − ℓ or a + ℓ. The network gives the centre and
the scale of a Laplace law for the target, and climbs the likelihood of the two together. Actions,
targets and losses are in shares of the range.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym.compiled import by_reference, keeps, kernel, simd, subkey, uniform

from ..models.memory import Memory

_UNITS = 32  # In each of two hidden layers.
_COLUMNS = _UNITS + 8  # After the first layer's units come its two linear outputs, and padding.
_CENTRE_STEP, _SCALE_STEP, _FIRST_LOG_SCALE = 0.15, 0.5, -2.0
_BATCH = 32
_RATE, _STEADY_ROUNDS, _AVERAGED_SHARE = 0.01, 2000, 0.05
_ROUNDING = 0.5  # Of the Laplace law's peak, in scales.
_USUAL_SCALE = 0.06
_TINY = np.float32(1e-15)
# At the centre itself both targets are as likely, and a loss says nothing of the side. So it plays
# this many scales to either side, at round 1,000.
_ASIDE = 0.4


@keeps("weights", "averaged", "momenta", "squares")
@by_reference
class HiddenTarget(NamedTuple):
    weights: np.ndarray  # Rows: the first layer and its biases, the second's, and the two outputs.
    averaged: np.ndarray
    momenta: np.ndarray
    squares: np.ndarray
    key: int
    gradient: np.ndarray  # Scratch, as is the next.
    units: np.ndarray  # (4, columns): both layers' outputs, and then their slopes.


def start_hidden_target(width: int, key: int) -> HiddenTarget:
    arrays = np.zeros((5, width + _UNITS + 4, _COLUMNS), np.float32)
    weights, averaged, momenta, squares, gradient = arrays
    rng, second = np.random.default_rng(key), slice(width + 1, width + 1 + _UNITS)
    weights[: width + 1, :_UNITS] = rng.normal(0, (width + 1) ** -0.5, (width + 1, _UNITS))
    weights[second, :_UNITS] = rng.normal(0, _UNITS**-0.5, (_UNITS, _UNITS))
    averaged[:] = weights
    units = np.zeros((4, _COLUMNS), np.float32)
    return HiddenTarget(weights, averaged, momenta, squares, key, gradient, units)


@kernel
def locate(weights: np.ndarray, z: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """The target's centre and scale."""
    d, first, second, zero = len(z), units[0], units[1], np.float32(0)
    for i in range(_COLUMNS):
        first[i], second[i] = weights[d, i], weights[d + 1 + _UNITS, i]
    for j in range(d):
        _add(first, z[j], weights[j])
    for j in range(_UNITS):
        first[j] = max(first[j], zero)
        _add(second, first[j], weights[d + 1 + j])
    centre, scale, centres, scales = first[_UNITS], first[_UNITS + 1], weights[-2], weights[-1]
    for i in range(_UNITS):
        second[i] = max(second[i], zero)
        centre += second[i] * centres[i]
        scale += second[i] * scales[i]
    log_scale = min(max(_FIRST_LOG_SCALE + _SCALE_STEP * scale, -6.0), 0.0)
    return 0.5 + _CENTRE_STEP * centre, math.exp(log_scale)


@kernel(inline=True)
def _add(total: np.ndarray, factor: Any, row: np.ndarray) -> None:
    for i in range(0, _COLUMNS, simd.WIDTH):
        simd.store(total, i, simd.load(total, i) + factor * simd.load(row, i))


@kernel
def expect_distances(centre: float, scale: float, losses: np.ndarray) -> None:
    """From the middle of each bin."""
    for arm in range(len(losses)):
        gap = abs((arm + 0.5) / len(losses) - min(max(centre, 0.0), 1.0))
        losses[arm] = gap + scale * math.exp(-gap / scale)


@kernel
def play_aside(centre: float, scale: float, learned: int, p: np.ndarray) -> None:
    """Weights for the bins: a Gaussian on each side of the centre."""
    half = 0.5 / len(p)
    aside, centre = _ASIDE * scale * (1000 / learned) ** 0.25, min(max(centre, half), 1 - half)
    for arm in range(len(p)):
        away = (abs((2 * arm + 1) * half - centre) - aside) / (0.5 * aside + 0.6 * half)
        p[arm] = math.exp(-0.5 * away * away) + 1e-30


@kernel
def train(network: HiddenTarget, memory: Memory, span: float, learned: int) -> None:
    """One step of Adam on the newest round and some earlier ones. `span` is the range's length."""
    history, size = memory.history, memory.history.seen[0]
    key, half = subkey(network.key, learned), 0.5 / history.n_arms
    for draw in range(_BATCH):
        row = int(uniform(key, draw) * size) if draw else size - 1
        centre, scale = locate(network.weights, memory.rows[row], network.units)
        action, loss = (2 * history.arms[row] + 1) * half, history.losses[row] / span
        to_centre, to_scale = _slopes(centre, scale, action, loss, half)
        _backward(network, memory.rows[row], np.float32(to_centre), np.float32(to_scale))
    _step(network, learned, size)


@kernel
def _slopes(
    centre: float, scale: float, action: float, loss: float, half: float
) -> tuple[float, float]:
    """Of minus the log-likelihood, by the two outputs. An action is known to within `half`."""
    rounding = (_ROUNDING * scale) ** 2
    over, under = centre - action - loss, centre - action + loss
    above = math.sqrt(over**2 + rounding + (0.6 * half) ** 2)
    below = math.sqrt(under**2 + rounding + (0.6 * half) ** 2)
    share = 1 / (1 + math.exp(min((above - below) / scale, 30.0)))  # That it was a + ℓ.
    share = 0.0 if action + loss > 1 + half else 1.0 if action - loss < -half else share
    # Half the power of the scale, or the contexts that it already knows would drown the rest.
    slope = (share * over / above + (1 - share) * under / below) / math.sqrt(scale * _USUAL_SCALE)
    gap = share * (above - rounding / above) + (1 - share) * (below - rounding / below)
    return _CENTRE_STEP * slope / _BATCH, _SCALE_STEP * (1 - min(gap / scale, 5.0)) / _BATCH


@kernel
def _backward(network: HiddenTarget, z: np.ndarray, to_centre: Any, to_scale: Any) -> None:
    weights, gradient, units, d = network.weights, network.gradient, network.units, len(z)
    first, second, to_first, to_second = units[0], units[1], units[2], units[3]
    centres, scales, one = weights[-2], weights[-1], np.float32(1)
    for i in range(_UNITS):
        to_second[i] = (to_centre * centres[i] + to_scale * scales[i]) * (second[i] > 0)
    _add(gradient[-2], to_centre, second)
    _add(gradient[-1], to_scale, second)
    _add(gradient[d + 1 + _UNITS], one, to_second)
    for j in range(_UNITS):
        slope, row = np.float32(0), weights[d + 1 + j]
        if first[j] > 0:
            _add(gradient[d + 1 + j], first[j], to_second)
            for i in range(_UNITS):
                slope += to_second[i] * row[i]
        to_first[j] = slope
    to_first[_UNITS], to_first[_UNITS + 1] = to_centre, to_scale
    for j in range(d):
        _add(gradient[j], z[j], to_first)
    _add(gradient[d], one, to_first)


@kernel
def _step(network: HiddenTarget, learned: int, size: int) -> None:
    """The weights have a unit normal prior."""
    rate = np.float32(_RATE / math.sqrt(1 + size / _STEADY_ROUNDS))
    quick, slow = np.float32(max(1 / learned, 0.2)), np.float32(max(1 / learned, 0.002))
    recent = np.float32(min(1.0, max(1 / (_AVERAGED_SHARE * learned), 0.002)))
    for j in range(len(network.weights)):
        for i in range(0, _COLUMNS, simd.WIDTH):
            weight, momentum = simd.load(network.weights[j], i), simd.load(network.momenta[j], i)
            square, mean = simd.load(network.squares[j], i), simd.load(network.averaged[j], i)
            slope = simd.load(network.gradient[j], i) + weight * np.float32(1 / size)
            momentum += quick * (slope - momentum)
            square += slow * (slope * slope + _TINY - square)
            weight -= rate * momentum / (simd.sqrt(square) + np.float32(1e-4))
            mean += recent * (weight - mean)
            simd.store(network.gradient[j], i, simd.full(np.float32(0)))
            simd.store(network.squares[j], i, square)
            simd.store(network.weights[j], i, _flushed(weight))
            simd.store(network.momenta[j], i, _flushed(momentum))
            simd.store(network.averaged[j], i, _flushed(mean))


@kernel(inline=True)
def _flushed(values: Any) -> Any:
    """An idle unit's weights would decay to subnormal numbers, which are very slow."""
    return simd.where(simd.absolute(values) > _TINY, values, 0)
