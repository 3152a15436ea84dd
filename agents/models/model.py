"""The kernels that a loss model gives an exploration rule."""

import operator
from typing import Any, ClassVar, TypeVar

import numpy as np
from numba.extending import intrinsic

from cb_gym import InputError, Spec
from cb_gym.compiled import Part, generic, implements
from cb_gym.compiled import predict as predict

S = TypeVar("S", bound=type)

MOST_BYTES = 2**31


class Model(Part):
    """Predicts each arm's loss, scaled to [0, 1]. Its state implements `predict` and `fit`.

    `fit` must tolerate a rare loss outside [0, 1]. A model that also gives a standard deviation
    sets `has_std`, and implements `predict_mean_std`. If those stds are wider than its errors,
    `usual_width` says by what a rule's default multiplies them. One that keeps nothing for each
    arm, where arms have features, sets `widens`.
    """

    has_std: ClassVar[bool] = False
    widens: ClassVar[bool] = False
    usual_width: ClassVar[float] = 1.0


@generic
def predict_mean_std(model: Any, x: np.ndarray, means: np.ndarray, stds: np.ndarray) -> None:
    """Write the mean and standard deviation of a normal posterior of each arm's score.

    A score is the expected loss, or any increasing function of it that all arms share.
    """


@generic
def fit(model: Any, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    """Learn one arm's loss, counted `weight` times."""


@generic
def teach(model: Any, features: np.ndarray, arm: int, loss: float, weight: float) -> Any:
    """`fit`, given only the played arm's features and a weight above 0."""


def by_mean_std(state_class: S) -> S:
    """Derive `predict` and `fit` from `predict_mean_std` and `teach`, with scratch `stds`."""
    implements(predict, state_class)(_predict_means)
    implements(fit, state_class)(_fit_features)
    return state_class


def _predict_means(model: Any, x: np.ndarray, losses: np.ndarray) -> None:
    predict_mean_std(model, x, losses, model.stds)


def _fit_features(model: Any, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    if weight > 0:
        teach(model, features_of(x, action), action, loss, weight)


@intrinsic
def features_of(typing: Any, x: Any, arm: Any) -> Any:
    """Inside a kernel: the arm's own features if it has any, else the shared context.

    A kernel cannot return a view, and after inlining an overload Numba drops stores that it
    wrongly takes for dead.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if x.ndim == 1:
            return values[0]
        return context.get_function(operator.getitem, signature)(builder, values)

    return x.copy(ndim=1)(x, arm), emit


def check_memory(owner: str, size: float, spec: Spec) -> None:
    """Refuse a state of `size` bytes that is too large, before it is allocated."""
    if size > MOST_BYTES:
        raise InputError(
            f"{owner} would need {size / 2**30:,.1f} GiB for {spec.n_arms:,} arms and "
            f"{spec.context_shape[-1]:,} features; the limit is {MOST_BYTES / 2**30:g} GiB. Use "
            "fewer features or arms, or an agent whose memory is linear in them, such as squarecb."
        )


def state_bytes(state: Any) -> int:
    return sum(map(state_bytes, state)) if isinstance(state, tuple) else getattr(state, "nbytes", 0)
