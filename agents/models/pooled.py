"""Bayesian regressions that pool what arms have in common, follow drift, and need no units."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, by_reference, generic, implements, keeps, kernel, simd

from .bases import Basis, count_features, describe, fit_basis, start_basis, turn
from .filters import Filters, forecast, plays, resized, restart, start_filters, teach, unit_of
from .history import filled
from .memory import (
    MOST_ROWS,
    Memory,
    evict_and_rescale,
    next_eviction,
    remember,
    scale,
    start_memory,
)
from .model import Model, features_of, fit, predict, predict_mean_std
from .noise import PRIOR_LOSS
from .ridge import RidgeState, refit_ridge, regress, start_inner_ridge
from .stack import reweigh

_LAST_LINEAR_REFIT = 4096
_FIRST_CURVES, _LONGEST_EPOCH = 16, 16384
_LEAST_WEIGHT, _FIRST_SLEEP = 0.05, 256
_TREES, _TREE_AXES, _MOST_NODES, _NODES_OF_ALL_ARMS = 16, 16, 255, 2**13
_LANDMARKS, _KERNEL_AXES = 64, 48
# With many rounds, a kernel that does most of the predicting gets this many times as many of both.
_KERNEL_GROWTH, _ROUNDS_TO_GROW, _WEIGHT_TO_GROW = 4, 16384, 0.6
_EXACT_AXES, _RIDGE = 32, 0.5
_RECENCY = 2  # Members differ by far less than the noise, so half of all their errors count.


@by_reference
class Filtered(NamedTuple):
    basis: Basis
    filters: Filters

    def keep(self, keeper: Keeper) -> "Filtered":
        keeper.migrate(self._double_the_trees)
        has_grown = keeper.loading and len(keeper.values["basis"]["axes"]) > _KERNEL_AXES
        return keeper.fields(self.grown() if has_grown else self, "basis", "filters")

    def grown(self) -> "Filtered":
        """A kernel with more landmarks, which has yet to be fitted."""
        axes, landmarks = _KERNEL_GROWTH * _KERNEL_AXES, _KERNEL_GROWTH * _LANDMARKS
        basis = start_basis(len(self.basis.landmarks), axes, landmarks)
        return Filtered(basis, resized(self.filters, axes))

    def _double_the_trees(self, values: dict[str, Any]) -> None:
        """Version 1 had half as many. Two copies of each, with 1/√2 of its weights, act alike."""
        basis, filters = dict(values["basis"]), dict(values["filters"])
        if not len(basis["cuts"]):
            return
        basis.update({name: np.repeat(basis[name], 2, axis=0) for name in ("links", "cuts")})
        copies = 1 + (np.arange(len(filters["kinds"])) >= len(self.basis.axes))
        intercepts, slopes = np.split(filters["weights"], [len(self.filters.scores)])
        slopes = slopes.reshape(len(copies), self.filters.sloped, 2, simd.WIDTH).copy()
        slopes[copies == 2, :, 0] /= np.sqrt(2)
        filters["weights"] = np.append(intercepts, np.repeat(slopes, copies, axis=0))
        filters["kinds"] = np.repeat(filters["kinds"], copies)
        values.update(basis=basis, filters=filters)


@keeps("basis", "ridge", "units")
@by_reference
class Exact(NamedTuple):
    """Ridge regression on principal axes. Where noise is low, its full covariance explores best."""

    basis: Basis
    ridge: RidgeState
    units: np.ndarray  # The origin and the width of the losses that it sees as [0, 1].
    along: np.ndarray  # Scratch.


@keeps("memory", "members", "exact", "awake", "weights", "products")
@by_reference
class PooledState(NamedTuple):
    memory: Memory
    members: tuple[Filtered, ...]  # The first is linear, and stands in for any that sleep.
    exact: Exact  # The last to be stacked, if more than one is.
    awake: np.ndarray
    weights: np.ndarray
    products: np.ndarray  # (members, members): the mean products of their errors.
    key: int
    errors: np.ndarray  # Scratch, as is the next.
    stds: np.ndarray


@dataclass(frozen=True)
class Pooled(Model):
    """Bayesian linear regression in which arms share what they have in common. It has no settings.

    A weight is a part that all arms share, plus a part that varies smoothly with the arm's number,
    plus the arm's own. The size of each part's prior is learned, so that a weak signal is pooled
    and features without one are ignored. Eight diagonal Kalman filters differ in their link and in
    how fast they forget, and are mixed by their recent errors. Nothing depends on the units of
    features or losses. A round costs O(K) for each feature that is not at its usual value.

    Each time the rounds double, up to 4,096, it scales the features anew and learns them again.
    The method is this project's own.
    """

    has_std = True

    def start(self, spec: Spec, key: int) -> PooledState:
        bases = self._bases(spec)
        owner, count = type(self).__name__, len(bases) + (len(bases) > 1)
        axes = start_basis(spec.context_shape[-1], _EXACT_AXES * (count > 1))
        ridge = start_inner_ridge(owner, spec.n_heads, len(axes.axes), _RIDGE)
        return PooledState(
            memory=start_memory(spec, MOST_ROWS if count > 1 else 2 * _LAST_LINEAR_REFIT),
            members=tuple(
                Filtered(each, start_filters(owner, spec, count_features(each))) for each in bases
            ),
            exact=Exact(axes, ridge, np.ones(2), np.zeros_like(axes.offsets)),
            awake=np.arange(count) == 0,
            weights=np.full(count, 1 / count),
            products=np.zeros((count, count)),
            key=key,
            errors=np.zeros(count),
            stds=np.zeros(spec.n_arms),
        )

    def next_refit(self, state: PooledState, updates: int) -> int:
        return next_eviction(state.memory, updates, first=4, parts=4)

    def refit(self, state: PooledState, updates: int) -> PooledState:
        memory, awake = state.memory, state.awake
        evict_and_rescale(memory, updates)
        epoch = 1 << max(updates.bit_length() - 1, 0)
        if updates == epoch >= _FIRST_CURVES:
            awake[1:] = np.ptp(filled(memory.history)[2]) > 0
        elif updates >= max(1.25 * epoch, _FIRST_SLEEP):
            awake[1:] &= state.weights[1:] >= _LEAST_WEIGHT
        due = awake & (updates % min(max(epoch // 2, 1), _LONGEST_EPOCH) == 0)
        due[0] = 4 <= memory.history.seen[0] == updates == epoch <= _LAST_LINEAR_REFIT
        rng = np.random.default_rng([state.key, updates])
        for member in compress(state.members, due):
            restart(member.filters, fit_basis(member.basis, memory, rng))
            _retell(member, memory.rows, *filled(memory.history)[1:])
        if due[len(state.members) :].any():
            _refit_exact(state.exact, memory, rng)
        return state

    def _bases(self, spec: Spec) -> list[Basis]:
        return [start_basis(spec.context_shape[-1])]


@dataclass(frozen=True)
class Blend(Pooled):
    """A stack of `Pooled` on the features, on trees' nodes and on a kernel's features, and ridge.

    Twice each time the rounds double, all but the first are fitted anew to the latest 30,000
    rounds. They are weighted as in `Stack`, over a longer past. A member that has next to no weight
    sleeps, at no cost, until the rounds have doubled. From 16,384 rounds on, a kernel that has most
    of the weight goes from 64 landmarks to 256.
    """

    def refit(self, state: PooledState, updates: int) -> PooledState:
        is_due = updates >= _ROUNDS_TO_GROW and updates.bit_count() == 1
        *others, smooth = state.members
        is_small = len(smooth.basis.axes) == _KERNEL_AXES
        if is_due and is_small and state.weights[len(others)] > _WEIGHT_TO_GROW:
            state = state._replace(members=(*others, smooth.grown()))
        return super().refit(state, updates)

    def _bases(self, spec: Spec) -> list[Basis]:
        width = spec.context_shape[-1]
        nodes = int(np.clip(_NODES_OF_ALL_ARMS // spec.n_heads, 15, _MOST_NODES))
        return [
            start_basis(width),
            start_basis(width, _TREE_AXES, trees=_TREES, nodes=nodes),
            start_basis(width, _KERNEL_AXES, landmarks=_LANDMARKS),
        ]


def _refit_exact(exact: Exact, memory: Memory, rng: np.random.Generator) -> None:
    _, arms, losses, weights = filled(memory.history)
    fit_basis(exact.basis, memory, rng)
    gaps = losses - losses.mean()
    width = 4 * np.abs(gaps).mean() or exact.units[1]
    exact.units[:] = losses.mean() - PRIOR_LOSS * width, width
    along = memory.rows[: len(arms)] @ exact.basis.axes.T - exact.basis.offsets
    refit_ridge(exact.ridge, along, arms, PRIOR_LOSS + gaps / width, weights)


@kernel
def _regress(exact: Exact, arm: int, loss: float, weight: float) -> tuple[float, float]:
    origin, width = exact.units[0], exact.units[1]
    mean, std = regress(exact.ridge, exact.along, arm, (loss - origin) / width, weight)
    return origin + width * mean, width * std


@kernel
def _retell(
    member: Filtered, rows: np.ndarray, arms: np.ndarray, losses: np.ndarray, weights: np.ndarray
) -> None:
    for row in range(len(arms)):
        describe(member.basis, rows[row], member.filters)
        teach(member.filters, arms[row], losses[row], weights[row], False)


@generic
def latest_error(model: Any) -> Any:
    """What it expected of the loss that it has just learned, minus that loss."""


@implements(latest_error, PooledState)
def _latest_error(model: PooledState) -> float:
    error = 0.0
    for index in range(len(model.errors)):
        error += model.weights[index] * model.errors[index]
    return error * unit_of(model.members[0].filters)


@implements(predict, PooledState)
def _predict(model: PooledState, x: np.ndarray, losses: np.ndarray) -> None:
    predict_mean_std(model, x, losses, model.stds)


@implements(predict_mean_std, PooledState)
def _predict_mean_std(
    model: PooledState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    z, at_once = model.memory.query, len(means) if x.ndim == 1 else 1
    for arm in range(len(means)):
        means[arm] = stds[arm] = 0
    for arm in range(0, len(means), at_once):
        scale(model.memory.scaling, features_of(x, arm), z)
        left = 1.0
        for index in range(len(model.awake) - 1, -1, -1):
            share = model.weights[index] * model.awake[index] if index else left
            left -= share
            if share > 1e-12 and index < len(model.members):
                basis, filters = model.members[index].basis, model.members[index].filters
                describe(basis, z, filters)
                forecast(filters, arm, arm + at_once, share, means, stds)
            elif share > 1e-12:
                turn(model.exact.basis, z, model.exact.along)
                for each in range(arm, arm + at_once):
                    mean, std = _regress(model.exact, each, 0.0, 0.0)
                    means[each] += share * mean
                    stds[each] += share * std


@implements(fit, PooledState)
def _fit(model: PooledState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    if weight > 0:
        z = model.memory.rows[remember(model.memory, features_of(x, action), action, loss, weight)]
        linear, errors = model.members[0].filters, model.errors
        for index in range(len(errors)):
            if not model.awake[index]:
                errors[index] = errors[0]
                continue
            if index < len(model.members):
                basis, filters = model.members[index].basis, model.members[index].filters
                describe(basis, z, filters)
                expected = teach(filters, action, loss, weight, True)
            else:
                turn(model.exact.basis, z, model.exact.along)
                expected = _regress(model.exact, action, loss, weight)[0]
            errors[index] = (expected - loss) / unit_of(linear)
        reweigh(model.weights, model.products, errors, plays(linear, -1), _RECENCY)
