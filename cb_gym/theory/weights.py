"""`cb_gym.plot_weights`: how an agent's weights over its policies move as it learns."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError
from ..core.registry import agent_label, make_agent
from ..core.settings import whole_number
from ..envs.resolve import as_env
from ..envs.wrappers.fair import FairEnv, learner_seed
from ..report.style import COLOURS, FONT_SIZE, INK, RULE, new_figure, plain, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS, _MOST_VALUES, _NAMED = 200, 2**24, 6


def plot_weights(env: Any, agent: Any = "exp4", rounds: int = 2_000, seed: int = 0) -> "Figure":
    """Play one run, and draw `policy_weights()` against the rounds.

    The six policies that ever weigh most have a band each, and all others share the grey one.
    `env` and `agent` are as for `run`, and the rounds are those of its `seed`.
    """
    agent = make_agent(agent) if isinstance(agent, str) else copy.deepcopy(agent)
    if not hasattr(agent, "policy_weights"):
        raise InputError(
            f"{agent_label(agent)} has no policy_weights(). Use an EXP4 agent or "
            "policy-elimination."
        )
    served = FairEnv(as_env(env), rounds := whole_number("rounds", rounds), seed)
    served.pace()
    agent.reset(served, rounds=rounds, seed=learner_seed(agent, seed))
    history = {0: agent.policy_weights()}
    every = -(-rounds // max(2, min(_POINTS, _MOST_VALUES // len(history[0]))))
    while served.played < rounds and not served.ended:
        decision = agent.act(served.reset()[0], served.mask)
        agent.update(decision, 0.0 - float(served.step(decision.action)[1]))
        if served.played % every == 0 or served.played == rounds:
            history[served.played] = agent.policy_weights()
    weights = np.array([*history.values()]).T
    top = np.argsort(-weights.max(axis=1), kind="stable")[:_NAMED]
    noun = "partition" if getattr(agent, "_factored", ()) else "policy"
    bands = {f"{noun} {index}": weights[index] for index in top}
    if rest := len(weights) - len(top):
        bands[f"{rest:,} others"] = np.delete(weights, top, axis=0).sum(axis=0)
    axes = (figure := new_figure(6.4, 3.2)).add_subplot()
    axes.stackplot([*history], *bands.values(), labels=[*bands], colors=[*COLOURS[:_NAMED], RULE])
    axes.set(xlabel="round", ylabel="weight", xlim=(0, max(history)), ylim=(0, 1))
    axes.set_title(plain(agent_label(agent), 60), size=FONT_SIZE + 1, color=INK)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=FONT_SIZE)
    tidy(axes)
    return figure
