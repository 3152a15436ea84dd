"""Learning from a log: a warm start for any agent, and a policy valued on held-out rows."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from ..compiled.checked_agent import CheckedAgent
from ..core.actions.continuous import ContinuousSpace
from ..core.agent import Agent
from ..core.errors import CBGymWarning, InputError
from ..core.registry import make_agent
from ..core.seeds import Purpose, generator
from ..core.settings import number, whole_number
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.reading import as_log
from ..data.logs.slots import refuse_slots
from ..envs.replay import ReplayEnv
from .agent_view import as_taken_by, teach, trained_spec
from .evaluation import Evaluation, evaluate
from .targets import Position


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


class FittedPolicy:
    """A function from a context, as in `log.contexts`, or from a record, to an arm's position.

    Where the action is a number, it gives the middle of the best bin.

    Attributes:
        agent: the greedy agent that holds the policy.
        evaluation: its value on the held-out rows; None if there were none.
    """

    def __init__(self, agent: Any, evaluation: Evaluation | None) -> None:
        self.agent, self.evaluation = agent, evaluation

    def __call__(self, context: Any, mask: Any = None, *, arms: Any = None) -> Any:
        arm = int(self.agent.probabilities(context, mask, arms=arms).argmax())
        if isinstance(space := self.agent.spec.actions, ContinuousSpace):
            return space.action(arm).reshape(space.shape).tolist()
        if not (names := space.names):
            return arm
        position = Position(arm)
        position.name = names[arm]
        return position

    def save(self, path: str | PathLike[str]) -> None:
        """Keep the agent, for `cb_agents.load` or `cb-gym evaluate --policy`."""
        self.agent.save(path)

    def __repr__(self) -> str:
        return f"A fitted policy. {self.evaluation or 'No rows were held out.'}"


def fit_policy(
    log: Any,
    *,
    policies: Any = None,
    oracle: Any = None,
    holdout: float = 0.3,
    seed: int = 0,
    **columns: Any,
) -> FittedPolicy:
    """Find the policy of least estimated loss on some rows, and value it on the others.

    Args:
        log: a `Log`, or what `read_log` takes, with its settings as further keywords.
        policies: a finite class, searched for the least importance-weighted loss.
        oracle: an ERM oracle, as `epsilon-greedy-erm` takes: a name such as "linear" or "tree",
            a scikit-learn estimator, or one from `cb_agents.oracles`. With neither `policies`
            nor `oracle`, it is online linear regression, or among candidates the model `crossed`.
        holdout: the share of rows, drawn by `seed`, on which the policy is valued.
    """
    log, seed = as_log(log, **columns), whole_number("seed", seed, least=0, most=np.inf)
    refuse_slots(log, "fit_policy")
    if policies is not None or oracle is not None:
        log = log.on_fixed_arms()
    log = without_leaks(log)
    held = round(number("holdout", holdout, 0, 1) * len(log))
    if held == len(log):
        raise InputError(f"holdout={holdout} leaves none of the {len(log):,} rows to learn from.")
    order = generator(seed, Purpose.ROUNDS).permutation(len(log))
    training: Log = log[order[held:]]
    if log.candidates is None:
        agent = make_agent("epsilon-greedy-erm", gamma=0.0, policies=policies, oracle=oracle)
    elif policies is None and oracle is None:
        agent = make_agent("greedy", model="crossed(eager=False)")
    else:
        raise InputError(
            "policies= and oracle= need fixed arms, and this log has candidates. Leave them out, "
            "or read Vowpal Wabbit's text or DSJSON with candidates=False."
        )
    # A user's own policies are written for the table's own numbers.
    if log.features.raw and policies is None and oracle is None:
        spec = replace(training.standardised().spec(), raw=True, encoder=log.encoder)
    else:
        spec = training.spec()
    agent.reset(spec, rounds=len(training), seed=seed)
    teach(agent, training)
    agent.refit_now()  # An oracle that refits now and then has yet to use the last rows.
    evaluation = evaluate(log[np.sort(order[:held])], agent, seed=seed) if held else None
    return FittedPolicy(agent, evaluation)
