"""`cb_gym.score`: the test of a run, for an agent that was trained elsewhere."""

import contextlib
import copy
from typing import Any

import numpy as np

from ..compiled.base_agent import BaseAgent
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.record import Score
from ..core.settings import whole_number
from ..core.spec import Spec
from ..envs.problems.tables.table import TableProblem
from ..envs.resolve import as_env, bare_bandit, is_replay
from ..envs.wrappers.fair import takes_flat
from ..envs.wrappers.foreign import ForeignEnv
from .plan.testing import NO_REPLAY, Testing
from .play import frozen

_ROUNDS = 2_000
_UNUSED_SEED = 2_000_000


def score(
    env: Any,
    agent: Any,
    rounds: int | None = None,
    seed: int | None = None,
    *,
    after: int | None = None,
    holdout: float | None = None,
) -> Score:
    """The mean loss and regret a round of a trained agent, frozen and deterministic.

    Args:
        env: an id, an env or a Problem. A table may be another than the agent learned from, if it
            has the same columns.
        agent: a trained agent, a stable-baselines3 model, or a function from a context to an
            action.
        rounds: by default each row of a table that it has not learned from, and else 2,000.
        seed, after: the test is on the rounds of `seed` that follow the first `after`. By default
            those that follow a built-in agent's own run, and else those of a seed far from any
            that people use. Give both to compare agents that trained apart.
        holdout: test on the rows of a table that `run(holdout=...)` holds out.
    """
    if is_replay(made := as_env(env)):
        raise InputError(NO_REPLAY)
    own = agent.spec if isinstance(agent, BaseAgent) else None
    horizon = agent.horizon if own else None
    if seed is None:
        seed = agent.run_seed if horizon else _UNUSED_SEED
    learned = getattr(agent, "rounds_learned", 0) // own.actions.losses_a_round if own else 0
    learned = max(horizon or 0, learned)
    after = learned if after is None else after
    seed, after = whole_number("seed", seed, least=0), whole_number("after", after, least=0)
    bandit = bare_bandit(made)
    source, test = Testing(None, holdout, None).split(made if bandit is None else bandit.problem)
    source = (test and test.held_out) or source
    spec = source.spec if isinstance(source, Problem) else Spec.of(source)
    if own is not None and (noun := own.actions.noun) != spec.actions.noun:
        raise InputError(f"The agent plays {noun}, and the env takes {spec.actions.noun}.")
    count = (spec.rows or _ROUNDS) if rounds is None else whole_number("rounds", rounds)
    played, what = range(after, after + count), "fresh rounds"
    if not isinstance(source, Problem):
        fresh = copy.deepcopy(source)
        if own is None and takes_flat(agent):  # As in a run: flat contexts, and arms from 0.
            fresh = ForeignEnv(fresh)
        with contextlib.closing(fresh):
            policy = frozen.policy_of(agent, Spec.of(fresh).first_action)
            curve = frozen.play_env(fresh, policy, seed, played)
        return frozen.score_of(curve, after, what + frozen.still_exploring(agent))
    if test is not None:
        played, what = range(count), "held-out rows"
    elif spec.rows and (own is None or _fitted(own) != _fitted(spec)):
        played, what = range(count), "the table's rows"
    elif spec.rows:  # It learned from this table.
        played = range(after, spec.rows) if rounds is None else played
        if after and (not played or played.stop > spec.rows):
            raise InputError(
                f"The agent has learned from {after:,} rounds of this table of {spec.rows:,} rows, "
                "which leaves too few fresh ones. Test it on other rows, as with holdout= in both "
                "run and score; or give after=0 to test it on those that it has learned from."
            )
        if learned and (after < learned or seed != agent.run_seed):
            what = "rows that it may have learned from"
    if own is not None and test is None and isinstance(source, TableProblem):
        source = source.encoded_by(own.encoder)
        spec = source.spec
    policies = frozen.policies_of if own is None else _in_its_terms
    arms = policies(agent, spec, bandit is not None and bandit.sparse)
    curve = frozen.play_problem(source.held_at(after), arms, seed, played)
    what += frozen.conditions(source, after, agent)
    return frozen.score_of(curve, after, what, test is not None)


def _fitted(spec: Spec) -> tuple[Any, ...]:
    """What tells one table from another."""
    return spec.encoder, spec.candidates


def _in_its_terms(agent: Any, spec: Spec, sparse: bool) -> frozen.Policies:
    """Another table scales its columns otherwise, and may lack some categories and labels."""
    if (places := spec.actions.places_in(agent.spec.actions)) is not None:
        agent.make_room(spec.n_arms)
    arms, own = frozen.policies_of(agent, spec, sparse), agent.spec.contexts

    def translated(contexts: np.ndarray, masks: np.ndarray) -> np.ndarray:
        try:
            contexts = own.translated(contexts, spec)
        except KeyError as absent:
            raise InputError(f"The agent needs the feature {absent}; the env has none.") from None
        if places is None:
            return arms(contexts, masks)
        allowed = np.zeros((len(masks), agent.spec.n_arms), np.bool_)
        allowed[:, places] = masks
        return (arms(contexts, allowed)[..., None] == places).argmax(axis=-1)

    return translated
