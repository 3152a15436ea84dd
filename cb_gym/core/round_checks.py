"""Checks of one round's arm, context and mask, as they come from users' code."""

import math
import operator
import reprlib
from typing import Any

import numpy as np

from .errors import InputError
from .settings import number


def checked_arm(action: Any, n_arms: int, first: int = 0) -> int:
    """The arm, counted from 0, of an action that counts from `first`."""
    try:
        arm = operator.index(action) - first
    except TypeError:
        arm = -1
    if not 0 <= arm < n_arms:
        last = first + n_arms - 1
        raise InputError(f"The arm must be a whole number in {first}..{last}, not {action!r}.")
    return arm


def checked_probability(probability: Any) -> float:
    try:
        # Sums of probabilities may pass 1 by rounding.
        if 0 < probability <= 1 + 1e-6:
            return float(probability)
    except (TypeError, ValueError):
        pass
    raise InputError(f"A played arm's probability must be in (0, 1], not {probability!r}.")


def checked_reward(reward: Any) -> float:
    try:
        return float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (TypeError, ValueError):
        raise InputError(
            f"A reward must be one number, not {reprlib.repr(reward)}. For several objectives, "
            'return a weighted sum, and report the parts in info["metrics"] = {"name": value}. '
            'Report a resource in info["spend"], and give the env a budget.'
        ) from None


def checked_spend(spend: Any, name: str = "spend") -> float:
    if spend is None:
        raise InputError(f"There is a budget, so each loss needs its {name}, and this has none.")
    return number(name, spend, least=0)


def checked_context(
    context: Any, shape: tuple[int, ...], many: bool = False, copy: bool | None = True
) -> np.ndarray:
    """A float32 copy of one context, or of a row of each, so that the caller may reuse its own."""
    if hasattr(context, "tocsr"):
        if context.shape[-1:] != shape[-1:]:  # Before a wide one is written out.
            raise InputError(f"A context must have shape {shape}, not {context.shape[-1:]}.")
        is_one_row = not many and context.shape == (1, *shape)
        context = context.toarray()[0] if is_one_row else context.toarray()
    try:
        array = np.array(context, np.float32, order="C", copy=copy)
    except (TypeError, ValueError) as error:
        raise InputError(f"A context must be numbers of shape {shape}: {error}") from None
    if array.shape[many:] != shape:
        raise InputError(f"A context must have shape {shape}, not {array.shape[many:]}.")
    if not math.isfinite(np.vdot(array, array)):  # The quickest way to look at every value.
        for place in np.argwhere(~np.isfinite(array)):
            raise InputError(f"The context holds NaN or an infinite value at {place.tolist()}.")
    return array


def mask_array(masks: Any) -> np.ndarray:
    try:
        return np.asarray(masks)
    except ValueError:
        raise InputError(
            f"A mask must hold one 0 or 1 for each arm, but {reprlib.repr(masks)} is ragged."
        ) from None


def checked_mask(mask: Any, n_arms: int) -> np.ndarray:
    given = mask_array(mask)
    if given.shape != (n_arms,) or given.dtype.kind not in "biuf":
        raise InputError(f"A mask must hold one 0 or 1 for each of {n_arms} arms, not {mask!r}.")
    allowed = given.astype(np.bool_)
    if given.dtype.kind != "b" and np.count_nonzero(allowed != given):
        raise InputError(f"A mask must hold only 0 and 1, not {mask!r}.")
    if not np.count_nonzero(allowed):
        raise InputError("The mask allows no arm.")
    return allowed


def block_array(name: str, values: Any, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A part of a `Block`, in the layout that kernels rely on."""
    try:
        with np.errstate(over="ignore"):
            array = np.require(values, dtype, ["C", "W", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"A block's {name} must be numbers of shape {shape}: {error}") from None
    if array.shape != shape:
        raise InputError(f"A block's {name} must have shape {shape}, not {array.shape}.")
    return array
