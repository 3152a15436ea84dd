"""What the best policy in an agent's own class loses: it tells a weak class from a weak learner."""

import math
from dataclasses import replace
from typing import Any

from ...compiled.base_agent import BaseAgent
from ...core.actions.arms import Arms
from ...core.feedback import Timing
from ...core.problem import Problem
from ...core.record import Curve
from ...policies.policy_class import PolicyClass
from ..plan.lineup import EnvEntry


def class_loss(agent: Any, env: EnvEntry, seed: int, curve: Curve) -> dict[str, float]:
    """Its mean loss in hindsight, as a run's counter; nothing if there is no class, or no telling.

    Rounds are drawn again after the run, so that scoring them is no part of the agent's time.
    """
    policies, problem = getattr(agent, "policy_class", None), env.source
    if not isinstance(policies, PolicyClass) or not isinstance(problem, Problem) or env.spec.budget:
        return {}
    if policies is env.against and not math.isnan(curve.class_regret[-1]):
        return {"class_loss": (curve.loss[-1] - curve.class_regret[-1]) / env.rounds}
    if problem.adversary(seed) is not None or not isinstance(env.spec.actions.slot(), Arms):
        return {}
    ledger, step = policies.ledger(env.spec.n_arms), problem.rounds_at_once
    reader = (agent.spec if isinstance(agent, BaseAgent) else env.spec).contexts
    for start in range(0, env.rounds, step):
        block = problem.checked_block(seed, start, min(start + step, env.rounds))
        ledger.add(reader.standardised(block.contexts), block.losses)
    return {"class_loss": ledger.least() / env.rounds}


def with_bound(agent: Any, env: EnvEntry, curve: Curve) -> Curve:
    """With the agent's bound, where that is against the class that is scored, and holds."""
    is_scored = getattr(agent, "policy_class", None) is env.against
    is_plain = env.timing == Timing() and not math.isnan(curve.class_regret[-1])
    if not (is_scored and is_plain and hasattr(agent, "regret_bound")):
        return curve
    return replace(curve, bound=agent.regret_bound(curve.rounds))
