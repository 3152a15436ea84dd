"""The base of agents that hold a fitted policy: they act and are served, but never learn."""

from abc import abstractmethod

import numpy as np

from .base_agent import BaseAgent
from .keeper import Keeper


class Frozen(BaseAgent):
    exact_probabilities = True
    reads_sparse = True
    plays_any_bins = True
    _how_to_begin = "A {} comes from cb_gym.fit_policy."
    within_budget = False  # Whether it was fitted to one, which uniform play might overspend.

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        if "within_budget" in keeper.values if keeper.loading else self.within_budget:
            self.within_budget = bool(keeper.number("within_budget", 1))

    def _probabilities(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        masks = np.ones((1, self.spec.n_arms), np.bool_) if mask is None else mask[None]
        return self._probabilities_many(context[None], masks)[0]

    @abstractmethod
    def _probabilities_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray: ...
