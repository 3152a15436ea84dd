"""From what a user gives as `policies=` or `against=`, a name or a list, to a class."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.actions.arms import MAX_ARMS, Arms
from ..core.errors import InputError
from ..core.settings import one_of, whole_number
from ..core.spec import Spec
from .cells import Cells
from .discrete import PerContext
from .experts import Experts, is_model
from .functions import Callables
from .linear import Linear
from .partitions import Union
from .policy_class import PolicyClass, check_arms
from .stumps import Stumps


@dataclass(frozen=True, eq=False)
class Constants(PolicyClass):
    """Policy `a` always plays arm `a`: against this class, the problem is a multi-armed bandit."""

    _advice_is_checked = True

    n_arms: int

    def __post_init__(self) -> None:
        whole_number("n_arms", self.n_arms, most=MAX_ARMS)

    @property
    def size(self) -> int:
        return self.n_arms

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        return np.tile(np.arange(self.n_arms, dtype=np.int16), (len(contexts), 1))

    def check_fits(self, n_arms: int, context_shape: tuple[int, ...]) -> None:
        check_arms(self, self.n_arms, n_arms)


Policies = PolicyClass | Sequence[Any] | str
"""What `policies=` and `against=` take: a class, its name, or a list of experts."""

_RANDOM_LINEAR_POLICIES = 256


def _per_one_hot_context(spec: Spec) -> PerContext:
    # A single number would be taken for one context, whatever its value.
    if spec.context_size < 2:
        raise InputError(
            f'"per-context" needs one-hot contexts, and these have shape {spec.context_shape}. '
            "For contexts numbered from 0, give cb_gym.policies.PerContext(n_arms, n_contexts); "
            'to ignore the context, give "constants".'
        )
    return PerContext(spec.n_arms, spec.context_size)


_BY_NAME: dict[str, Callable[[Spec], PolicyClass]] = {
    "constants": lambda spec: Constants(spec.n_arms),
    "stumps": Stumps.of,
    "cells": Cells.of,
    "cells+stumps": lambda spec: Union((Cells.of(spec), Stumps.of(spec))),
    "linear": lambda spec: Linear.random(_RANDOM_LINEAR_POLICIES, spec.n_arms, spec.context_size),
    "per-context": _per_one_hot_context,
}


def checked_policies(policies: Any) -> PolicyClass | str | None:
    """All of the check that needs no problem, for constructors."""
    if policies is None or isinstance(policies, PolicyClass):
        return policies
    if isinstance(policies, str):
        return one_of("policy class", policies, _BY_NAME)
    if isinstance(policies, Iterable) and not is_model(policies):  # A forest is iterable too.
        listed = tuple(policies)
        return Experts(listed) if any(map(is_model, listed)) else Callables(listed)
    raise InputError(
        "policies must be a policy class, a list of functions, classifiers or agents, or one of "
        f"{', '.join(_BY_NAME)}; not {policies!r}."
    )


def resolve_policies(policies: Policies | None, spec: Spec) -> PolicyClass:
    """The given class, else the one that the problem publishes, else stumps."""
    chosen = checked_policies(policies)
    if spec.sparse and chosen != "constants":
        raise InputError('Policies read dense contexts: on sparse ones, against= is "constants".')
    if chosen is None:
        chosen = "stumps" if spec.policies is None else spec.policies
    resolved = _BY_NAME[chosen](spec) if isinstance(chosen, str) else chosen.on(spec)
    resolved.check_fits(spec.n_arms, spec.context_shape)
    return resolved


def resolve_against(against: Policies | None, spec: Spec) -> PolicyClass | None:
    """The class for class regret: the given one, else the published one, if there can be any."""
    if not isinstance(spec.actions, Arms):
        if against is not None:
            raise InputError(f"against= compares single arms, and these are {spec.actions.noun}.")
        return None
    if against is None:
        return spec.policies
    return resolve_policies(against, spec)
