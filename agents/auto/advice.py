"""How far to trust a second model, which predicts the errors that a first one leaves."""

import math

import numpy as np

from cb_gym.compiled import kernel

# Sums over the rounds, of the advice for the played arm and of the first model's error.
_PRODUCTS, _ADVICE_SQUARES, _ERROR_SQUARES, _ROUNDS = range(4)
_RECENCY = 2  # The adviser improves as it learns, so the sums are worth half of the rounds.
_DOUBT_OF_WEIGHT, _MOST_WEIGHT = 1.0, 1.5


def start_trust() -> np.ndarray:
    return np.zeros(4)


@kernel
def judge(trust: np.ndarray, advice: float, error: float) -> None:
    """`error` is the loss, minus what the first model expected."""
    for each in range(_ROUNDS):
        trust[each] *= (trust[_ROUNDS] + 1) / (trust[_ROUNDS] + _RECENCY)
    trust[_PRODUCTS] += advice * error
    trust[_ADVICE_SQUARES] += advice * advice
    trust[_ERROR_SQUARES] += error * error
    trust[_ROUNDS] += 1


@kernel
def weight_of(trust: np.ndarray) -> float:
    return weight_beyond(trust, 1.0)


@kernel
def weight_beyond(trust: np.ndarray, margin: float) -> float:
    """A ridge regression of the errors on the advice, less so many of its standard errors."""
    noise = _RECENCY * trust[_ERROR_SQUARES] / (1 + trust[_ROUNDS])
    if not noise:
        return 0.0
    precision = trust[_ADVICE_SQUARES] / noise + _DOUBT_OF_WEIGHT**-2
    weight = trust[_PRODUCTS] / noise / precision - margin / math.sqrt(precision)
    return min(max(weight, 0.0), _MOST_WEIGHT)
