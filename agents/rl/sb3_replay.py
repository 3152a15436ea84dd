"""SB3 on a replayed log: a rejected row must teach the model nothing.

SB3 stores every step that it takes. So one of its steps goes on through the log, asking the
current policy again at each row, until a row is accepted. A callback then puts that row in the
place of the first, before SB3 stores it.
"""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from cb_gym import FairEnv, InputError

from .inputs import NetworkInput
from .training import RoundsOver

_KNOWN_LOOPS = ("OnPolicyAlgorithm", "OffPolicyAlgorithm", "MaskablePPO")


def skip_rejected_rows(
    model: Any, served: FairEnv, inputs: NetworkInput
) -> Callable[..., bool] | None:
    """The callback for `model.learn`; None unless `served` replays a log."""
    if not served.has_wrapper_attr("rows_used"):
        return None
    loop = getattr(getattr(type(model), "collect_rollouts", None), "__qualname__", "")
    if loop.partition(".")[0] not in _KNOWN_LOOPS:
        raise InputError(
            f"{type(model).__name__} collects its steps in a way of its own, so rejected rows "
            "cannot be kept from it, and its replay would be biased. Use PPO, A2C or DQN."
        )
    served.env = accepting = _UntilAccepted(served, model, inputs)
    return accepting.correct_step


class _UntilAccepted(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, served: FairEnv, model: Any, inputs: NetworkInput) -> None:
        super().__init__(served.env)
        self._served, self._model, self._inputs = served, model, inputs
        self._accepted: dict[str, Any] = {}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._accepted = {}
        while not self.env.get_wrapper_attr("ended"):
            context, reward, accepted, _, info = self.env.step(action)
            if accepted:
                return context, reward, True, False, info
            self._served.mask = info["action_mask"].astype(np.bool_)
            self._accepted = self._ask_again(context, self._served.mask)
            action = int(self._accepted["actions"][0])
        raise RoundsOver

    def correct_step(self, variables: dict[str, Any], _: dict[str, Any]) -> bool:
        """SB3's loop still holds these arrays, so they are changed in place."""
        for name, value in self._accepted.items():
            variables[name][...] = value
        return True

    def _ask_again(self, context: np.ndarray, mask: np.ndarray) -> dict[str, Any]:
        """What SB3's loop would have computed for this row, under the names that it uses."""
        import torch

        model = self._model
        model._last_obs = self._inputs.many([context])
        if hasattr(model, "_sample_action"):
            actions, stored = model._sample_action(model.learning_starts, model.action_noise, 1)
            return {"actions": actions, "buffer_actions": stored}
        maskable = type(model).collect_rollouts.__qualname__.startswith("MaskablePPO")
        masks = {"action_masks": mask[None]} if maskable else {}
        with torch.no_grad():
            observation = torch.as_tensor(model._last_obs, device=model.device)
            actions, values, log_probs = model.policy(observation, **masks)
        return {"actions": actions.cpu().numpy(), "values": values, "log_probs": log_probs} | masks
