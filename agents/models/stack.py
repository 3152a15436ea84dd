"""A weighted mean of four models, by how well each has predicted the losses seen."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import by_reference, implements, keeps, kernel, subkey

from .kernel import Kernel, KernelState, kernel_mean_std, teach_kernel
from .model import Model, by_mean_std, features_of, predict_mean_std, teach
from .ridge import RidgeState, regress, start_inner_ridge
from .trees import Trees, TreesState, teach_trees, trees_mean_std

_MEMBERS = 4
_CONSTANT, _LINEAR, _KERNEL, _TREES = range(_MEMBERS)
# The linear member folds features together to keep a prediction within about this many products.
_PRODUCTS = 2**21
_LEAST_FOLDS = 64
# Errors shrink as the members learn, so the weights follow about the latest third of them.
_RECENCY = 3


@by_mean_std
@keeps("constant", "linear", "kernel", "trees", "weights", "products", "rounds")
@by_reference
class StackState(NamedTuple):
    constant: RidgeState
    linear: RidgeState
    kernel: KernelState
    trees: TreesState
    weights: np.ndarray
    products: np.ndarray  # (members, members): the mean products of their errors.
    rounds: np.ndarray
    folded: np.ndarray  # Scratch, as are the rest: the context as the linear member reads it.
    beliefs: np.ndarray  # (2, members, K): their means, and their stds.
    stds: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class Stack(Model):
    """Each arm's mean loss, ridge regression, `Kernel` and `Trees`, stacked online.

    Every member predicts each loss before it learns it. The weights are those, at least 0 and
    with sum 1, whose mixture had the least squared error lately; they mix the stds too.
    A round costs what the members do.
    """

    has_std = True

    def start(self, spec: Spec, key: int) -> StackState:
        folds = max(_LEAST_FOLDS, math.isqrt(_PRODUCTS // spec.n_arms))
        folds = min(folds, spec.context_shape[-1])
        return StackState(
            constant=start_inner_ridge("Stack", spec.n_arms, 0, ridge=1.0),
            linear=start_inner_ridge("Stack", spec.n_heads, folds, ridge=1.0),
            kernel=Kernel().start(spec, key),
            trees=Trees().start(spec, key),
            weights=np.full(_MEMBERS, 1 / _MEMBERS),
            products=np.zeros((_MEMBERS, _MEMBERS)),
            rounds=np.zeros(1),
            folded=np.zeros(folds, np.float32),
            beliefs=np.zeros((2, _MEMBERS, spec.n_arms)),
            stds=np.zeros(spec.n_arms),
            errors=np.zeros(_MEMBERS),
        )

    def next_refit(self, state: StackState, updates: int) -> int:
        return Trees().next_refit(state.trees, updates)  # The kernel's times are among these.

    def refit(self, state: StackState, updates: int) -> StackState:
        if Kernel().next_refit(state.kernel, updates - 1) == updates:
            state = state._replace(kernel=Kernel().refit(state.kernel, updates))
        return state._replace(trees=Trees().refit(state.trees, updates))


@kernel(inline=True)
@implements(predict_mean_std, StackState)
def stack_mean_std(model: StackState, x: np.ndarray, means: np.ndarray, stds: np.ndarray) -> None:
    folded, own_means, own_stds = model.folded, model.beliefs[0], model.beliefs[1]
    for arm in range(len(means)):
        if arm == 0 or x.ndim == 2:
            _fold(features_of(x, arm), folded)
        own_means[_CONSTANT, arm], own_stds[_CONSTANT, arm] = regress(
            model.constant, folded[:0], arm, 0.0, 0.0
        )
        own_means[_LINEAR, arm], own_stds[_LINEAR, arm] = regress(
            model.linear, folded, arm, 0.0, 0.0
        )
    kernel_mean_std(model.kernel, x, own_means[_KERNEL], own_stds[_KERNEL])
    trees_mean_std(model.trees, x, own_means[_TREES], own_stds[_TREES])
    for arm in range(len(means)):
        means[arm] = stds[arm] = 0
        for member in range(_MEMBERS):
            means[arm] += model.weights[member] * own_means[member, arm]
            stds[arm] += model.weights[member] * own_stds[member, arm]


@kernel(inline=True)
@implements(teach, StackState)
def teach_stack(model: StackState, x: np.ndarray, arm: int, loss: float, weight: float) -> None:
    folded, errors = model.folded, model.errors
    _fold(x, folded)
    errors[_CONSTANT] = regress(model.constant, folded[:0], arm, loss, weight)[0]
    errors[_LINEAR] = regress(model.linear, folded, arm, loss, weight)[0]
    errors[_KERNEL] = teach_kernel(model.kernel, x, arm, loss, weight)
    errors[_TREES] = teach_trees(model.trees, x, arm, loss, weight)
    for member in range(_MEMBERS):
        errors[member] = min(max(errors[member], 0.0), 1.0) - loss
    model.rounds[0] += 1
    reweigh(model.weights, model.products, errors, model.rounds[0], _RECENCY)


@kernel
def _fold(x: np.ndarray, folded: np.ndarray) -> None:
    """Copy `x`; features past the end are added to earlier ones, with fixed random signs."""
    for j in range(len(folded)):
        folded[j] = x[j]
    for j in range(len(folded), len(x)):
        total = folded[j % len(folded)] + (1.0 if subkey(0, j) & 1 else -1.0) * x[j]
        folded[j % len(folded)] = min(max(total, -1e38), 1e38)


@kernel(inline=True)
def reweigh(
    weights: np.ndarray, products: np.ndarray, errors: np.ndarray, count: float, recency: float
) -> None:
    """Lower wᵀ·products·w by the best exchange of weight within each pair of members."""
    step, trace = recency / (count + recency), 0.0
    for i in range(len(weights)):
        for j in range(len(weights)):
            products[i, j] += step * (errors[i] * errors[j] - products[i, j])
        trace += products[i, i]
    evenness = trace / count / len(weights) + 1e-12  # Pulls toward equal weights, at first.
    for i in range(len(weights)):
        for j in range(i):
            slope = evenness * (weights[i] - weights[j])
            for k in range(len(weights)):
                slope += (products[i, k] - products[j, k]) * weights[k]
            curvature = products[i, i] + products[j, j] - 2 * products[i, j] + 2 * evenness
            moved = min(max(slope / curvature, -weights[j]), weights[i])
            weights[i] -= moved
            weights[j] += moved
