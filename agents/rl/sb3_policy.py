"""The distribution over arms of an SB3 model."""

from typing import Any

import numpy as np

from cb_gym import InputError


def is_warming_up(model: Any) -> bool:
    """Whether an off-policy model still draws its actions without its network."""
    return model.num_timesteps < getattr(model, "learning_starts", 0)


def training_probabilities(model: Any, inputs: Any, masks: np.ndarray) -> np.ndarray:
    if is_warming_up(model):
        return masks / masks.sum(axis=1, keepdims=True)
    return policy_probabilities(model, inputs, masks)


def policy_probabilities(model: Any, inputs: Any, masks: np.ndarray, slot: int = 0) -> np.ndarray:
    """In each row, a softmax policy, or ε-greedy over Q-values, among the allowed arms."""
    scores = np.where(masks, policy_scores(model, inputs, slot), -np.inf)
    if hasattr(model, "exploration_rate"):
        chances = model.exploration_rate * masks / masks.sum(axis=1, keepdims=True)
        chances[np.arange(len(masks)), scores.argmax(axis=1)] += 1 - model.exploration_rate
        return chances
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def policy_scores(model: Any, inputs: Any, slot: int = 0) -> np.ndarray:
    """`(n, K)`: Q-values or logits; on slates, those of one slot."""
    import torch

    observations = model.policy.obs_to_tensor(inputs)[0]
    model.policy.set_training_mode(False)
    with torch.no_grad():
        return _scores(model.policy, observations, slot).double().cpu().numpy()


def _logits(distribution: Any, slot: int) -> Any:
    own = distribution.distribution
    return (own[slot] if isinstance(own, list) else own).logits


def _scores(policy: Any, observation: Any, slot: int) -> Any:
    if hasattr(policy, "q_net"):
        return policy.q_net(observation)
    if hasattr(policy, "quantile_net"):
        return policy.quantile_net(observation).mean(dim=1)
    if hasattr(policy, "lstm_actor"):
        # Each round is an episode, so the memory is always empty.
        layers, _, width = policy.lstm_hidden_state_shape
        rows = next(iter(observation.values())) if isinstance(observation, dict) else observation
        empty = rows.new_zeros(layers, len(rows), width).float()
        starts = empty.new_ones(len(rows))
        distribution, _ = policy.get_distribution(observation, (empty, empty), starts)
        return _logits(distribution, slot)
    if hasattr(policy, "get_distribution"):
        return _logits(policy.get_distribution(observation), slot)
    raise InputError(
        f"Cannot read probabilities from a {type(policy).__name__}; call model.predict instead."
    )
