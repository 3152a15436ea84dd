"""Masks for SB3 algorithms that know none. The network stays as it is, and so do its saved weights.

A softmax policy gets invalid action masking (Huang and Ontañón 2022), in its rollouts and in its
updates. An ε-greedy one explores and exploits among the allowed arms.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from .sb3_policy import training_probabilities

_FORBIDDEN_LOGIT = -1e8  # Finite, or the entropy would be NaN.

Masks = Callable[[], np.ndarray]
"""Gives `(n_envs, K)`: the masks of the rounds that are waiting."""


def keeping_to(
    masks: Masks, model: Any, rng: np.random.Generator
) -> contextlib.AbstractContextManager[None]:
    has_own = "action_masks" in inspect.signature(model.predict).parameters
    if has_own or isinstance(model.action_space, spaces.Box):
        return contextlib.nullcontext()
    if hasattr(model, "rollout_buffer"):
        return _masked_logits(masks, model)
    if hasattr(model, "exploration_rate"):
        return _masked_draws(masks, model, rng)
    return contextlib.nullcontext()


@contextlib.contextmanager
def _masked_draws(masks: Masks, model: Any, rng: np.random.Generator) -> Iterator[None]:
    unmasked = model._sample_action

    def sample(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
        if (allowed := masks()).all():
            return unmasked(*arguments)
        chances = training_probabilities(model, model._last_obs, allowed)
        arms = np.array([rng.choice(len(p), p=p) for p in chances])
        return arms, arms

    model._sample_action = sample
    try:
        yield
    finally:
        del model._sample_action


@contextlib.contextmanager
def _masked_logits(masks: Masks, model: Any) -> Iterator[None]:
    import torch

    policy, buffer = model.policy, model.rollout_buffer
    forward, samples = policy.forward, buffer._get_samples
    rollout: dict[int, np.ndarray] = {}
    allowed: np.ndarray | None = None  # For the rows that the network is about to get.

    def play(*arguments: Any, **keywords: Any) -> Any:
        nonlocal allowed
        allowed = rollout[buffer.pos] = masks()
        try:
            return forward(*arguments, **keywords)
        finally:
            allowed = None

    def minibatch(rows: np.ndarray, *arguments: Any, **keywords: Any) -> Any:
        nonlocal allowed
        copies, steps = np.divmod(rows, buffer.buffer_size)
        allowed = np.array([rollout[step][copy] for step, copy in zip(steps, copies, strict=True)])
        return samples(rows, *arguments, **keywords)

    def mask(layer: Any, given: Any, logits: Any) -> Any:
        if allowed is None or allowed.all():
            return logits
        forbidden = np.tile(~allowed, logits.shape[1] // allowed.shape[1])  # Once for each slot.
        return logits.masked_fill(
            torch.as_tensor(forbidden, device=logits.device), _FORBIDDEN_LOGIT
        )

    policy.forward, buffer._get_samples = play, minibatch
    try:
        with policy.action_net.register_forward_hook(mask):
            yield
    finally:
        del policy.forward, buffer._get_samples
