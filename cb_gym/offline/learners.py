"""The ways to fit a policy. Each gives a frozen agent, fitted without some folds of a log."""

import functools
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.registry import make_agent
from ..data.logs.log import Log
from ..data.logs.outcome_model import OutcomeModel, is_plain, linear_model
from ..data.logs.ridge import Linear
from ..data.logs.support import never_played
from .agent_view import teach
from .best_arm import arm_means, ranks_of
from .budget import Prices, best_mix, best_prices, prices_within, usual_price
from .frozen import FittedAgent, FittedLinear, FittedTree
from .rules import thresholds_of
from .tree_search import Search, Splits, totals

USUAL_DEPTH = 3
_MOST_SCORES = 2**25

Learner = Callable[[frozenset[int]], Any]


def learner_for(
    log: Log,
    folds: np.ndarray,
    policies: Any,
    oracle: Any,
    depth: int | None,
    budget: float | None,
    seed: int,
) -> Learner:
    named = oracle if isinstance(oracle, str) else None
    if policies is None and named == "tree" and log.features.n_arms is None:
        return _Trees(log, folds, depth, budget, seed)
    if depth is not None:
        raise InputError("depth= is for oracle='tree', on a log whose arms have no features.")
    if policies is None and (oracle is None or named == "linear") and is_plain(log):
        return functools.partial(_linear, log.binned(), log.spec(), folds, budget, seed)
    if budget is not None:
        raise InputError(
            "budget= needs oracle='tree', or 'linear' on dense features, and a log whose arms have "
            "no features."
        )
    if log.candidates is not None and not (policies is None and oracle is None):
        raise InputError(
            "policies= and oracle= need fixed arms, and this log has candidates. Leave them out, "
            "or read Vowpal Wabbit's text or DSJSON with candidates=False."
        )
    return functools.partial(_taught, log, folds, policies, oracle, seed)


def _rows(folds: np.ndarray, without: frozenset[int]) -> np.ndarray:
    return np.flatnonzero(~np.isin(folds, [*without]))


def _taught(
    log: Log, folds: np.ndarray, policies: Any, oracle: Any, seed: int, without: frozenset[int]
) -> FittedAgent:
    log = log[np.random.default_rng(seed).permutation(_rows(folds, without))]
    if log.candidates is None:
        agent = make_agent("epsilon-greedy-erm", gamma=0.0, policies=policies, oracle=oracle)
    else:
        agent = make_agent("greedy", model="crossed(eager=False)")
    agent.reset(log.spec(), rounds=len(log), seed=seed)
    teach(agent, log)
    agent.refit_now()  # An oracle that refits now and then has yet to use the last rows.
    (frozen := FittedAgent(agent))._set_problem(agent.spec, len(log), seed)
    return frozen


def _linear(
    log: Log, spec: Any, folds: np.ndarray, budget: Any, seed: int, without: frozenset[int]
) -> FittedLinear:
    rows = _rows(folds, without)
    rewards, prices = linear_model(log, rows, log.rewards), Prices()
    rewards.biases[never_played(log)] = -np.inf
    spends = Linear(0 * rewards.weights, np.zeros(log.n_arms))
    if budget is not None and log.spend is not None:
        spends, x = linear_model(log, rows, log.spend), log.features.shared[rows]
        scores = rewards.table(x)
        scores = scores if log.masks is None else np.where(log.masks[rows], scores, -np.inf)
        prices = best_prices(scores, spends.table(x), budget * len(rows))
    (agent := FittedLinear())._set_problem(spec, None, seed)
    for at, price in enumerate(prices[:2]):
        agent.weights[at] = rewards.weights - price * spends.weights
        agent.biases[at] = rewards.biases - price * spends.biases
    agent.shares[:] = prices.share, 1 - prices.share
    return agent


class _Trees:
    """Policy trees on doubly robust scores (Athey and Wager 2021)."""

    def __init__(
        self, log: Log, folds: np.ndarray, depth: int | None, budget: float | None, seed: int
    ) -> None:
        if len(log) * log.n_arms > _MOST_SCORES:
            raise InputError(
                f"A tree takes at most {_MOST_SCORES:,} rows × arms, and this log has {len(log):,} "
                f"× {log.n_arms:,}. Fit it on some of the rows, or use oracle='linear'."
            )
        self._spec, self._folds, self._depth, self._budget = log.spec(), folds, depth, budget
        self._seed, self._clusters, self._grown = seed, log.clusters(), dict[Any, Any]()
        chances = log.propensities * log.space.width
        log, every = log.binned(), np.arange(len(log))
        self._played = np.flatnonzero(~never_played(log))
        scores = OutcomeModel(log, "linear", seed).table() * (1 if log.unit == "reward" else -1)
        scores[every, log.actions] += (log.rewards - scores[every, log.actions]) / chances
        spends, means = np.zeros(scores.shape), np.zeros(log.n_arms)
        if budget is not None and log.spend is not None:
            spends += (means := arm_means(log, log.spend, every, 0.0))
            spends[every, log.actions] += (log.spend - means[log.actions]) / chances
        self._ranks = ranks_of(arm_means(log, log.rewards, every, -np.inf), means)
        if log.masks is not None:
            others = np.where(log.masks, self._ranks, np.inf).argmin(axis=1)
            scores, spends = (
                np.where(log.masks, each, each[every, others, None]) for each in (scores, spends)
            )
        self._scores, self._spends = scores[:, self._played], spends[:, self._played]
        self._places = log.features.commonest()
        values = np.asfortranarray(log.features.values(slice(None), self._places))
        self._splits = Splits.of(values, [thresholds_of(each, log) for each in values.T])
        self._prices = [0.0] if budget is None else self._prices_near(budget)
        self._depth = self._chosen_depth() if depth is None else depth

    def __call__(self, without: frozenset[int]) -> FittedTree:
        depth, splits = self._depth or 0, self._splits
        tree, chances = self._trees(without)[depth]
        (agent := FittedTree(depth))._set_problem(self._spec, None, self._seed)
        agent.chances[:, self._played], agent.ranks[:] = chances, self._ranks
        agent.thresholds[:], used = np.inf, tree >= 0
        agent.thresholds[used] = splits.thresholds[tree[used]]
        agent.features[used] = self._places[splits.columns[tree[used]]]
        return agent

    def _chosen_depth(self) -> int:
        """By cross-validation: the least that no other beats by a standard error."""
        if len(folds := np.unique(self._folds).tolist()) < 2:
            return 0
        values = np.zeros((len(self._scores), USUAL_DEPTH + 1))
        for fold in folds:
            held = self._folds == fold
            for depth, (tree, chances) in enumerate(self._trees(frozenset([fold]))):
                plays = chances[self._splits.leaves(tree, np.arange(len(held)))]
                earned, spent = ((plays * x).sum(axis=1) for x in (self._scores, self._spends))
                planned = spent[~held].mean()
                # A tree gets no credit for spending more in these rows than it planned to.
                values[held, depth] = (earned - self._prices[-1] * (spent - planned))[held]
        gaps = values[:, [values.sum(axis=0).argmax()]] - values
        noise = gaps - gaps.mean(axis=0)
        if self._clusters is not None:
            noise = totals(self._clusters, self._clusters.max() + 1, noise)
        return int(np.argmax(gaps.sum(axis=0) <= np.sqrt((noise**2).sum(axis=0))))

    def _trees(self, without: frozenset[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of each depth: its splits, and its leaves' chances."""
        if without not in self._grown:
            rows = _rows(self._folds, without)
            budget = None if self._budget is None else self._budget * len(rows)
            depth = USUAL_DEPTH if self._depth is None else self._depth

            def planted(tree: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
                scores, spends = self._in_leaves(tree, rows)
                chances = best_mix(scores, spends, budget)
                return float((chances * scores).sum()), tree, chances

            found = zip(*(self._search(rows, x, depth) for x in self._prices), strict=True)
            self._grown[without] = [max(map(planted, x), key=itemgetter(0))[1:] for x in found]
        return self._grown[without]

    def _search(self, rows: np.ndarray, price: float, depth: int) -> list[np.ndarray]:
        net = self._scores[rows] - price * self._spends[rows]
        return Search(self._splits, rows, net).trees(depth)

    def _in_leaves(self, tree: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        leaves, count = self._splits.leaves(tree, rows), len(tree) + 1
        return totals(leaves, count, self._scores[rows]), totals(leaves, count, self._spends[rows])

    def _prices_near(self, budget: float) -> list[float]:
        """Those at which a tree spends about the budget. Its leaves then spend it exactly."""
        rows, depth = np.arange(len(self._folds)), 2 if self._depth is None else min(self._depth, 2)

        def spent_at(price: float) -> float:
            scores, spends = self._in_leaves(self._search(rows, price, depth)[-1], rows)
            return float((best_mix(scores - price * spends, spends, None) * spends).sum())

        guess = usual_price(*self._in_leaves(self._search(rows, 0.0, depth)[-1], rows))
        low, high, _ = prices_within(budget * len(rows), spent_at, guess, steps=6)
        # At the price itself, a leaf that the budget covers only in part would gain nothing.
        return sorted({0.8 * low, low, high})
