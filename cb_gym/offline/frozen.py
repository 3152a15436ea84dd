"""The agents that hold a fitted policy. They act, and can be saved and served, but never learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiled.frozen_agent import Frozen
from ..compiled.keeper import Keeper
from ..core.spec import Spec


def among_allowed(chances: np.ndarray, masks: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The chances of arms that are not allowed go to the allowed arm of least rank."""
    kept = chances * masks
    stand_ins = np.where(masks, ranks, np.inf).argmin(axis=1)
    kept[np.arange(len(kept)), stand_ins] += (chances - kept).sum(axis=1)
    return kept


@dataclass(eq=False)
class FittedTree(Frozen):
    """The agent of `fit_policy(oracle="tree")`: a shallow tree, with an arm in each leaf.

    Attributes:
        features, thresholds: node i sends a context to node 2i + 1, or to 2i + 2 if its feature
            is above its threshold. The threshold of a node that does not split is infinite.
        chances: `(leaves, K)`. Under a budget, a leaf may mix two arms.
        ranks: an arm that is not allowed gives way to the allowed arm of least rank.
    """

    name = "fitted-tree"

    depth: int

    def _set_problem(self, spec: Spec, rounds: int | None, seed: int | None) -> None:
        super()._set_problem(spec, rounds, seed)
        self.features = np.zeros(2**self.depth - 1, np.int64)
        self.thresholds = np.zeros(2**self.depth - 1, np.float32)
        self.chances = np.zeros((2**self.depth, spec.n_arms))
        self.ranks = np.zeros(spec.n_arms, np.int64)

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        keeper.array("features", self.features, below=self.spec.context_size)
        for name in ("thresholds", "chances", "ranks"):
            keeper.array(name, getattr(self, name))

    def leaves(self, contexts: Any) -> np.ndarray:
        is_sparse = hasattr(contexts, "tocsr")
        values = (contexts.tocsr() if is_sparse else contexts)[:, self.features]
        above = (values.toarray() if is_sparse else values) > self.thresholds
        nodes = np.zeros(len(above), np.int64)
        for _ in range(self.depth):
            nodes = 2 * nodes + 1 + above[np.arange(len(nodes)), nodes]
        return nodes - len(self.features)

    def _probabilities_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return among_allowed(self.chances[self.leaves(contexts)], masks, self.ranks)


@dataclass(eq=False)
class FittedLinear(Frozen):
    """The agent of `fit_policy`: it plays the allowed arm of greatest linear score.

    Attributes:
        weights, biases: `(2, d, K)` and `(2, K)`. A score is a predicted reward, less the price of
            the arm's spend. There are two prices, either side of that which spends the budget.
        shares: the chance of playing at each.
    """

    name = "fitted-linear"

    def _set_problem(self, spec: Spec, rounds: int | None, seed: int | None) -> None:
        super()._set_problem(spec, rounds, seed)
        self.weights = np.zeros((2, spec.context_size, spec.n_arms))
        self.biases, self.shares = np.zeros((2, spec.n_arms)), np.zeros(2)

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        for name in ("weights", "biases", "shares"):
            keeper.array(name, getattr(self, name))

    def _probabilities_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        chances, least = np.zeros(masks.shape), np.finfo(float).min
        for at in np.flatnonzero(self.shares):
            scores = (contexts @ self.weights[at] + self.biases[at]).clip(least)
            arms = np.where(masks, scores, -np.inf).argmax(axis=1)
            chances[np.arange(len(arms)), arms] += self.shares[at]
        return chances.clip(max=1)


@dataclass(eq=False)
class FittedAgent(Frozen):
    """The agent of any other fitted policy. It plays as the trained `agent` does now."""

    name = "fitted-policy"
    plays_candidates = widens = True

    agent: Any

    def _set_problem(self, spec: Spec, rounds: int | None, seed: int | None) -> None:
        super()._set_problem(spec, rounds, seed)
        if not self.agent.ready:
            self.agent.reset(spec, rounds, seed)

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        keeper.part("agent", self.agent)

    def _widen(self, spec: Spec) -> None:
        self.agent.make_room(spec.n_arms)
        super()._widen(spec)

    def _probabilities_many(self, contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self.agent._probabilities_many(contexts, masks)
