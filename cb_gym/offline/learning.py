"""Learning from a log: a warm start for any agent, and a policy valued on other rows."""

import copy
import itertools
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..compiled.checked_agent import CheckedAgent
from ..core.agent import Agent
from ..core.errors import CBGymWarning, InputError
from ..core.registry import make_agent
from ..core.settings import number, whole_number
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.outcome_model import folds_of
from ..data.logs.reading import as_log
from ..data.logs.slots import refuse_slots
from ..data.logs.stated import for_each_arm, stated
from ..envs.replay import ReplayEnv
from .agent_view import agent_chances, as_taken_by, teach, trained_spec
from .best_arm import BEST_ARM, arm_means, best_arm, has_best_arm
from .evaluation import FOLDS, evaluate
from .fitted_policy import FittedPolicy
from .groups import Groups
from .learners import Learner, learner_for
from .policy import Policy
from .rules import rules_of
from .targets import Target, target_of_table

_MOST_DEPTH = 6
_SAMPLED = 1000


def warm_start(
    agent: Any, log: Any, *, rounds: int | None = None, seed: int = 0, **columns: Any
) -> Any:
    """Teach an agent every row of a log, in order, and return it, ready for its next round.

    Reset a built-in agent on your env first: it then keeps what it knows, and sees the log as it
    will see that env. Any other agent is reset here, on the log's contexts as they are.

    Args:
        agent: an agent, which is changed, or a name.
        log: a `Log`, or what `read_log` takes, with its settings as further keywords.
        rounds, seed: for that reset; `rounds` counts the log's rows too.
    """
    log = as_log(log, **columns)
    agent = make_agent(agent) if isinstance(agent, str) else agent
    if isinstance(agent, type) or not isinstance(agent, Agent):
        raise InputError(
            f"warm_start needs an agent with reset, act and update, not {agent!r}. An RL agent "
            "learns only from its own play: train it on cb_gym/Replay-v0."
        )
    log = without_leaks(as_taken_by(agent, log))
    if trained_spec(agent) is None:
        agent.reset(_problem_of(log, agent), rounds=rounds, seed=seed)
    teach(agent, log)
    return agent


def _problem_of(log: Log, agent: Any) -> Any:
    """A `Spec`; or, where a replay can be one, the env that a user's own agent expects."""
    if log.has_densities and not isinstance(agent, CheckedAgent):
        raise InputError(f"A log of {log.space.noun} teaches only built-in agents.")
    if log.slots or log.has_densities or log.origin.reread:
        return replace(log.spec(), slate=log.slots and log.slots.slate)
    # The env only describes the log, so neither the doubts nor the range of a replay hold.
    with warnings.catch_warnings(action="ignore", category=CBGymWarning):
        env = ReplayEnv(log, floor=1, scale=False)
    env.bandit_spec = replace(env.bandit_spec, range_declared=log.range_declared)
    env.loss_range = env.bandit_spec.loss_range
    return env


def fit_policy(
    log: Any,
    *,
    policies: Any = None,
    oracle: Any = None,
    depth: int | None = None,
    spend: Any = None,
    budget: float | None = None,
    baseline: Any = None,
    holdout: float | None = None,
    seed: int = 0,
    **columns: Any,
) -> FittedPolicy:
    """Fit a policy to a log, and estimate its lift on rows that it was not fitted to.

    Args:
        log: a `Log`, or what `read_log` takes, with its settings as further keywords.
        policies: a finite class, searched for the least importance-weighted loss.
        oracle: "linear", the default; "tree", for rules that people can read; or any other ERM
            oracle that `epsilon-greedy-erm` takes, such as a scikit-learn estimator.
        depth: of a tree. By default it is chosen from 0 to 3 by cross-validation.
        spend: what each arm uses up, as in `{"letter": 0.4}`, or the column of each row's. Without
            a budget it is in the outcome's unit, and outcomes are net of it.
        budget: the most that the policy may spend, as a mean per row.
        baseline: as for `evaluate`. By default "best-arm", or among candidates "logging".
        holdout: the share of rows that are kept out of the fit, to value it on. By default the
            policy is fitted to all rows, and its value is cross-fitted. With 0 it is not valued.
        seed: splits the rows.
    """
    seed = whole_number("seed", seed, least=0, most=math.inf)
    depth = None if depth is None else whole_number("depth", depth, least=0, most=_MOST_DEPTH)
    budget = None if budget is None else number("budget", budget, 0)
    amounts = stated(spend) if isinstance(spend, str | int) else spend
    log = as_log(
        log, **columns, **({} if amounts is not None or spend is None else {"spend": spend})
    )
    refuse_slots(log, "fit_policy")
    if policies is not None or oracle is not None:
        log = log.on_fixed_arms()
    log = without_leaks(log)
    if spend is not None or budget is not None:
        log = _with_spend(log, amounts, budget)
    folds, training, judged = folds_of(log, FOLDS, seed), log, log
    if holdout is not None and (held := _held_out(log, holdout, seed)).any():
        training, judged, folds = log[~held], log[held], held * 1
    own_folds = folds if training is log else folds_of(training, FOLDS, seed)
    learn = learner_for(training, own_folds, policies, oracle, depth, budget, seed)
    agent = learn(frozenset())
    agent.within_budget = budget is not None
    rules = rules_of(agent, judged)
    if (holdout is not None and judged is log) or np.ptp(folds) == 0:
        return FittedPolicy(agent, None, log, rules)
    label = f"the {agent.name.replace('-', ' ').replace('linear', 'linear policy')}"
    label += ", net of spend" * (spend is not None and budget is None)
    if judged is log:
        target = _cross_fitted(learn, log, folds, label)
    else:
        target = target_of_table(agent_chances(agent, judged)[0], judged.binned(), label)
    if baseline is None:
        baseline = BEST_ARM if has_best_arm(log) else "logging"
    if against_one_arm := isinstance(baseline, str) and baseline == BEST_ARM:
        best: Any = best_arm(log, folds, budget)
        if judged is not log:
            best = target_of_table(best.chances(slice(None))[held], judged.binned(), best.label)
        baseline = _policy(best)
    evaluation = evaluate(judged, _policy(target), baseline=baseline, by=Groups(rules), seed=seed)
    return FittedPolicy(agent, evaluation, judged, rules, against_one_arm)


def _cross_fitted(learn: Learner, log: Log, folds: np.ndarray, label: str) -> Target:
    """In each fold, it plays as the fit to the other folds does."""
    chances, sample, plays = np.empty((len(log), log.n_arms)), log[:: -(-len(log) // _SAMPLED)], []
    for fold in np.unique(folds).tolist():
        agent = learn(frozenset([fold]))
        chances[folds == fold] = agent_chances(agent, log[folds == fold])[0]
        plays.append(agent_chances(agent, sample)[0])
    apart = np.mean([abs(a - b).sum(axis=1).mean() for a, b in itertools.combinations(plays, 2)])
    return target_of_table(chances, log.binned(), label)._replace(instability=float(apart) / 2)


def _policy(target: Target) -> Policy:
    return Policy("target", target, target.label)


def _held_out(log: Log, holdout: float, seed: int) -> np.ndarray:
    order = folds_of(log, len(log), seed + 1)
    held = order < round(number("holdout", holdout, 0, 1) * (order.max() + 1))
    if held.all():
        raise InputError(f"holdout={holdout} leaves none of the {len(log):,} rows to learn from.")
    return held


def _with_spend(log: Log, amounts: Any, budget: float | None) -> Log:
    """With each row's spend. If there is no budget, that is charged to its outcome."""
    log, on_arms = copy.copy(log), log.binned()
    if amounts is not None:
        log.spend = for_each_arm("spend", amounts, on_arms.arm_names)[on_arms.actions]
    if log.spend is None:
        raise InputError("budget= needs spend=: each arm's, as in {'letter': 1}, or a column.")
    if budget is None:
        log.outcomes = log.outcomes + (log.spend if log.unit == "loss" else -log.spend)
        log.loss_range = log.loss_range[0], log.loss_range[1] + float(log.spend.max())
        log.loss_bounds = log.loss_bounds[0], log.loss_bounds[1] + float(log.spend.max())
        return log
    spends = arm_means(on_arms, log.spend, np.arange(len(log)), np.inf)
    least = spends.min() if log.masks is None else np.where(log.masks, spends, np.inf).min(1).mean()
    if least > budget * (1 + 1e-9):
        raise InputError(f"No policy keeps budget={budget:g}: the cheapest spends {least:.4g}.")
    return log
