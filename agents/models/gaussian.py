"""A normal belief about linear weights, with their full covariance.

The covariance is kept as a square root S, with Potter's update. SSᵀ cannot lose positive
definiteness to rounding, as an inverse kept by the Sherman–Morrison formula can.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import NEVER, Keeper, aligned_zeros, implements, kernel, simd

from .belief import mean_scores, note_round, posterior_update, project, project_all
from .diagonal import start_diagonal
from .feature_units import differ_much, feature_units
from .model import check_memory, features_of

# Old rounds are discounted in steps of about this share, since a step costs O(d³).
_FORGOTTEN_AT_ONCE = 0.1
_EARLY_ROUNDS = 1024
_MOST_EARLY_CELLS = 2**20
_ONE, _TWO, _THREE = simd.WIDTH, 2 * simd.WIDTH, 3 * simd.WIDTH


class Gaussian(NamedTuple):
    rows: np.ndarray  # (heads, d + 1, width): for each weight, its row of S, then its mean.
    # Its rows: Sᵀx of the last update; S times that; x without zeros; and masks of 1 for
    # S's columns and for the mean's, since a part of a lane that was just stored is slow to load.
    scratch: np.ndarray
    places: np.ndarray  # Where in x those values are.
    precision: float  # Of the prior.
    period: int  # Losses between two discounts; 0 for none.
    kept: float  # The share that a discount keeps.
    clock: np.ndarray  # Losses since the last discount, and rows in `early`.
    # (heads, width + 8): each arm's last projection and then its variance, which an update reuses.
    projections: np.ndarray
    projected_x: np.ndarray  # The context that they are of. NaN once the belief has changed.
    units: np.ndarray  # (2, d): each feature's centre and slope.
    early: np.ndarray  # The rounds that they are found from: features, head, loss and weight.

    def keep(self, keeper: Keeper) -> "Gaussian":
        size = self.rows.shape[1]
        keeper.array("root", self.rows[:, :, :size])
        keeper.array("means", self.rows[:, :, size])
        keeper.array("clock", self.clock[:1], below=self.period or math.inf)
        if keeper.loading and "units" not in keeper.values:  # It takes features as they are.
            return self._replace(early=self.early[:0])
        if len(self.early):
            keeper.array("units", self.units)
            keeper.array("noted", self.clock[1:], below=len(self.early) + 1)
            keeper.array("early", rounds := self.early[: self.clock[1] % len(self.early)])
            heads = rounds[:, -3]
            keeper.check(np.all((heads >= 0) & (heads < len(self.rows))), "an arm is out of range")
        return self


def start_belief(
    owner: str, spec: Spec, precision: float, forgetting: float, standardise: bool
) -> Any:
    """A diagonal belief stands in on sparse contexts, where a full one could not fit."""
    if spec.sparse:
        return start_diagonal(spec.n_arms, precision, forgetting)
    return start_gaussian(owner, spec, precision, forgetting, standardise)


def start_gaussian(
    owner: str, spec: Spec, precision: float, forgetting: float = 0.0, standardise: bool = False
) -> Gaussian:
    """The prior N(0, I/precision) for d weights and an intercept, for each arm or for all."""
    heads, size = spec.n_heads, spec.context_shape[-1] + 1
    width, early = simd.padded(size + 1), 0
    if standardise and spec.scaling is None and size > 1:
        early = min(_EARLY_ROUNDS, 1 << (_MOST_EARLY_CELLS // size).bit_length())
    check_memory(owner, 8 * heads * size * width, spec)
    rows = aligned_zeros((heads, size, width))
    rows[:, range(size), range(size)] = precision**-0.5
    scratch = aligned_zeros((5, width))
    scratch[3, :size] = scratch[4, size] = 1
    period = math.ceil(min(_FORGOTTEN_AT_ONCE / forgetting, 2**62)) if forgetting else 0
    return Gaussian(
        rows,
        scratch,
        np.zeros(size, np.uint64),
        float(precision),
        period,
        (1.0 - forgetting) ** period,
        np.zeros(2, np.int64),
        aligned_zeros((heads, width + _ONE)),
        np.full(simd.padded(size), np.nan),
        np.repeat([[0.0], [1.0]], size - 1, axis=1),
        np.zeros((early, size + 2)),
    )


def next_standardising(belief: Any, updates: int) -> int:
    early = isinstance(belief, Gaussian) and updates < len(belief.early)
    return 1 << updates.bit_length() if early else NEVER


def restandardise(belief: Gaussian, updates: int) -> np.ndarray | None:
    """If the rounds so far call for other units, go back to the prior and return those rounds."""
    if next_standardising(belief, updates - 1) == NEVER or belief.clock[1] == 0:
        return None
    count, size = belief.clock[1], belief.rows.shape[1]
    if updates == len(belief.early):
        belief.clock[1] = updates  # No more are noted, or saved.
    rounds = belief.early[:count]
    if not differ_much(belief.units, units := feature_units(rounds[:, :-3])):
        return None
    belief.units[:], belief.rows[:], belief.clock[0], belief.projected_x[:] = units, 0, 0, np.nan
    belief.rows[:, range(size), range(size)] = belief.precision**-0.5
    return rounds


@implements(note_round, Gaussian)
def _note_round(belief: Gaussian, x: np.ndarray, arm: int, loss: float, weight: float) -> None:
    if belief.clock[1] < len(belief.early):
        row, features, size = belief.early[belief.clock[1]], features_of(x, arm), x.shape[-1]
        for j in range(size):
            row[j] = features[j]
        row[size], row[size + 1], row[size + 2] = min(arm, len(belief.rows) - 1), loss, weight
        belief.clock[1] += 1


@implements(project, Gaussian)
def _project_one(belief: Gaussian, x: np.ndarray, arm: int) -> tuple[float, float]:
    if x.ndim == 2:
        return _project(belief, 0, _gather(belief, x[arm]))
    differences = 0
    for j in range(0, len(belief.projected_x), _ONE):
        same = simd.cast(simd.load(x, j), np.float64) == simd.load(belief.projected_x, j)
        differences += _ONE - simd.count(same)
    if differences:
        belief.projected_x[0] = np.nan
        return _project(belief, arm, _gather(belief, x))
    projected = belief.projections[arm]
    return projected[belief.rows.shape[1]], projected[belief.rows.shape[2]]


@implements(project_all, Gaussian)
def _project_all(belief: Gaussian, x: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
    if x.ndim == 2:
        for arm in range(len(means)):
            means[arm], variances[arm] = _project(belief, 0, _gather(belief, x[arm]))
    else:
        count = _gather(belief, x)
        for arm in range(len(means)):
            means[arm], variances[arm] = _project(belief, arm, count)
        for j in range(0, len(belief.projected_x), _ONE):
            simd.store(belief.projected_x, j, simd.cast(simd.load(x, j), np.float64))


@implements(mean_scores, Gaussian)
def _mean_scores(belief: Gaussian, x: np.ndarray, means: np.ndarray) -> None:
    size, values = belief.rows.shape[1], belief.scratch[2]
    count = _gather(belief, x) if x.ndim == 1 else 0
    for arm in range(len(means)):
        if x.ndim == 2:
            count = _gather(belief, x[arm])
        head = belief.rows[np.uint64(arm if x.ndim == 1 else 0)]
        mean = head[np.uint64(size - 1), np.uint64(size)]
        for n in range(count):
            mean += values[n] * head[belief.places[n], np.uint64(size)]
        means[arm] = mean


@implements(posterior_update, Gaussian)
def _condition(
    belief: Gaussian, arm: int, variance: float, precision: float, gradient: float
) -> None:
    head = min(arm, len(belief.rows) - 1)
    _posterior_update(
        belief.rows[head], belief.projections[head], belief.scratch, variance, precision, gradient
    )
    belief.projected_x[0] = np.nan
    belief.clock[0] += 1
    if belief.clock[0] == belief.period:
        belief.clock[0] = 0
        _discount(belief.rows, belief.scratch, belief.kept, belief.precision)


@kernel(inline=True)
def _gather(belief: Gaussian, x: np.ndarray) -> int:
    """List the features that are not 0, and count them."""
    values, count = belief.scratch[2], 0
    for j in range(0, len(belief.places) - 1, _ONE):
        centred = simd.cast(simd.load(x, j), np.float64) - simd.load(belief.units[0], j)
        simd.store(values, j, centred * simd.load(belief.units[1], j))
    for j in range(len(belief.places) - 1):
        value = values[np.uint64(j)]
        values[np.uint64(count)], belief.places[np.uint64(count)] = value, j
        count += value != 0
    return count


@kernel(inline=True)
def _project(belief: Gaussian, head: int, count: int) -> tuple[float, float]:
    rows, projected = belief.rows[np.uint64(head)], belief.projections[np.uint64(head)]
    values, in_root = belief.scratch[2], belief.scratch[3]
    intercept, squares, i = rows[np.uint64(len(rows) - 1)], simd.full(0.0), 0
    # Three sums at a time keep the multipliers busy.
    while rows.shape[1] - i >= _THREE:
        a, b = simd.load_whole(intercept, i), simd.load_whole(intercept, i + _ONE)
        c = simd.load_whole(intercept, i + _TWO)
        for n in range(count):
            row, value = rows[belief.places[n]], values[n]
            a += value * simd.load_whole(row, i)
            b += value * simd.load_whole(row, i + _ONE)
            c += value * simd.load_whole(row, i + _TWO)
        simd.store_whole(projected, i, a)
        simd.store_whole(projected, i + _ONE, b)
        simd.store_whole(projected, i + _TWO, c)
        squares += a * a + b * b + c * c * simd.load_whole(in_root, i + _TWO)
        i += _THREE
    while i < rows.shape[1]:
        a = simd.load_whole(intercept, i)
        for n in range(count):
            a += values[n] * simd.load_whole(rows[belief.places[n]], i)
        simd.store_whole(projected, i, a)
        squares += a * a * simd.load_whole(in_root, i)
        i += _ONE
    projected[np.uint64(i)] = variance = simd.total(squares)
    return projected[np.uint64(len(rows))], variance


@kernel(inline=True)
def _posterior_update(
    rows: np.ndarray,
    projection: np.ndarray,
    scratch: np.ndarray,
    variance: float,
    precision: float,
    gradient: float,
) -> None:
    projected, gains, size = scratch[0], scratch[1], len(rows)
    total = 1 + precision * variance
    shrink = precision / (total + math.sqrt(total))
    for i in range(0, len(projected), _ONE):
        simd.store_whole(
            projected, i, simd.load_whole(projection, i) * simd.load_whole(scratch[3], i)
        )
    _multiply(rows, projected, gains)
    # One rank-one step moves S and, through the column at `size`, the means.
    for i in range(0, rows.shape[1], _ONE):
        step = shrink * simd.load_whole(projected, i) - gradient / total * simd.load_whole(
            scratch[4], i
        )
        for j in range(size):
            row = rows[np.uint64(j)]
            simd.store_whole(row, i, simd.load_whole(row, i) - gains[np.uint64(j)] * step)


@kernel(inline=True)
def _multiply(rows: np.ndarray, vector: np.ndarray, products: np.ndarray) -> None:
    """rows @ vector, four rows at a time. The last row stands in for any past the end."""
    last = len(rows) - 1
    for j in range(0, len(rows), 4):
        a = b = c = d = simd.full(0.0)
        for i in range(0, rows.shape[1], _ONE):
            part = simd.load_whole(vector, i)
            a += part * simd.load_whole(rows[np.uint64(j)], i)
            b += part * simd.load_whole(rows[np.uint64(min(j + 1, last))], i)
            c += part * simd.load_whole(rows[np.uint64(min(j + 2, last))], i)
            d += part * simd.load_whole(rows[np.uint64(min(j + 3, last))], i)
        products[j], products[j + 1] = simd.total(a), simd.total(b)
        products[j + 2], products[j + 3] = simd.total(c), simd.total(d)


@kernel
def _discount(heads: np.ndarray, scratch: np.ndarray, kept: float, prior: float) -> None:
    """Scale all the precision by `kept`, then give the prior its part back, weight by weight."""
    size, stretch, lost = heads.shape[1], kept**-0.5, (1 - kept) * prior
    for head in range(len(heads)):
        rows = heads[head]
        for j in range(size):
            for i in range(size):
                rows[j, i] *= stretch
        for j in range(size):
            mean, variance = rows[j, size], 0.0
            for i in range(size):
                variance += rows[j, i] ** 2
            _posterior_update(rows, rows[j], scratch, variance, lost, -lost * mean)
