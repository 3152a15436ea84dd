"""The chance that each of several independent normal scores is the least."""

import math

import numpy as np

from cb_gym.compiled import kernel

from .distributions import normalise

_REACH = 4.0  # Standard deviations, beyond which a score is taken never to fall.
_STEP = 0.5  # Of the narrowest standard deviation in play.
_LEAST_CHANCE = 1e-6
_LEAST_STD = 1e-9  # Relative to the mean, so that a step is never lost to rounding.
_PER_UNIT = 64
_POINTS = int(2 * _REACH * _PER_UNIT)
_ABOVE = np.array([0.5 * math.erfc((i / _PER_UNIT - _REACH) / 2**0.5) for i in range(_POINTS + 2)])


@kernel
def chance_of_least(
    means: np.ndarray, stds: np.ndarray, mask: np.ndarray, scratch: np.ndarray, p: np.ndarray
) -> None:
    """Integrate each arm's density times the chance that all the others lie above.

    The integral runs downward in steps that fit the narrowest arm still in play, until one arm
    is left. `scratch` is (5, K). `p` is neither `means` nor `stds`.
    """
    arms, centres, scales, above, masses = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    z = np.inf
    for arm in range(len(p)):
        p[arm] = _LEAST_CHANCE
        centres[arm] = means[arm]
        scales[arm] = max(stds[arm], _LEAST_STD * (1 + abs(means[arm])))
        if mask[arm]:
            if not math.isfinite(means[arm] + stds[arm]):
                p[arm] = np.nan
                return
            z = min(z, means[arm] + _REACH * scales[arm])
    count = 0
    for arm in range(len(p)):
        if mask[arm] and centres[arm] - _REACH * scales[arm] < z:
            arms[count], centres[count], scales[count] = arm, centres[arm], 1 / scales[arm]
            above[count] = _above((z - centres[count]) * scales[count])
            count += 1
    while count > 1:
        steepest = 0.0
        for i in range(count):
            steepest = max(steepest, scales[i])
        z -= _STEP / steepest
        all_above = 1.0
        for i in range(count):
            now = _above((z - centres[i]) * scales[i])
            midway = 0.5 * (now + above[i])
            masses[i], above[i] = (now - above[i]) / midway, now
            all_above *= midway
        kept = 0
        for i in range(count):
            p[int(arms[i])] += masses[i] * all_above
            arms[kept], centres[kept] = arms[i], centres[i]
            scales[kept], above[kept] = scales[i], above[i]
            kept += (z - centres[i]) * scales[i] > -_REACH
        count = kept
    if count:
        p[int(arms[0])] += 1 - above[0]
    normalise(mask, p)


@kernel(inline=True)
def _above(z: float) -> float:
    """1 − Φ(z), read from a table."""
    place = (min(max(z, -_REACH), _REACH) + _REACH) * _PER_UNIT
    i = np.uint64(place)
    return _ABOVE[i] + (place - i) * (_ABOVE[i + np.uint64(1)] - _ABOVE[i])
