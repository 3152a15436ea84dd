"""Plays one run on a replayed log. It ends early if the log runs out."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ...compiled.fused import can_fuse
from ...compiled.scoring import Scorer
from ...core.agent import Agent
from ...core.errors import InputError
from ...core.feedback import Timing
from ...core.record import Curve
from ...core.spec import Spec
from ...envs.resolve import under_transparent
from ...envs.wrappers.fair import FairEnv, learner_seed, takes_codes
from ...offline.rollback import checkpoint
from ..plan.lineup import is_trained
from .fused_replay import replay_fused
from .python_agent import Player, timing_keywords
from .trained import begin


def play_replay(
    env: gym.Env,
    learner: Any,
    rounds: int,
    seed: int,
    advance: Callable[[int], None] = lambda rounds: None,
    timing: Timing = Timing(),  # noqa: B008
) -> tuple[Curve, dict[str, Any]]:
    """The curve of the accepted rounds, and counters that say how much of the log they took."""
    replay: Any = env.unwrapped
    horizon = min(rounds, replay.expected_rounds)
    served = FairEnv(env, rounds, seed, codes=takes_codes(learner))
    played: list[tuple[int, float]] = []
    served.after_step += [lambda: played.append((int(served.arm), served.loss)), lambda: advance(1)]
    served.reset()
    fused = None
    if isinstance(learner, Agent) or is_trained(learner):
        begin(learner, served, horizon, seed)
        spec = Spec.of(env)
        is_plain = timing == Timing() and spec.budget is None and under_transparent(env) is replay
        if can_fuse(learner) and is_plain:
            fused = replay_fused(replay, learner, rounds, advance)
        else:
            _play_agent(served, learner, rounds, Player(learner, served, timing, seed, spec))
    elif not getattr(learner, "replays_logs", False):
        raise InputError(
            "This trainer steps the env itself, so it would learn from rejected rows, and its "
            "replay would be biased. Use an agent with act and update, or a built-in RL agent."
        )
    else:
        late = timing_keywords(learner, timing)
        learner.train(served, rounds=horizon, seed=learner_seed(learner, seed), **late)
    log_rows = len(replay.log)
    arms, losses = fused or np.array(played).reshape(-1, 2).T
    if not len(arms):
        raise InputError(
            f"None of the log's {log_rows:,} rows was accepted. Its least probability is "
            f"{replay.floor:.3g}, and about that share of the rows become rounds. Use a longer "
            "log, or accept some bias with a higher floor."
        )
    scorer = Scorer(replay.log.space, horizon)
    scorer.add_played(losses.copy(), arms.astype(np.int64))
    counters = {"rows_used": replay.rows_used, "log_rows": log_rows}
    error = _shared_error(losses, replay.rows_used / log_rows, replay.loss_range)
    return scorer.curve(), counters | {"loss_error": error}


def _shared_error(losses: np.ndarray, share: float, loss_range: tuple[float, float]) -> float:
    """At most this much of a run's standard error is common to all seeds, which share the log.

    One round at each end of the range keeps it above 0 where outcomes are rare.
    """
    return math.sqrt(share * np.append(losses, loss_range).var(ddof=1) / len(losses))


def _play_agent(env: FairEnv, agent: Agent, rounds: int, player: Player) -> None:
    replay: Any = env.unwrapped
    context = env.reset()[0]
    while env.played < rounds and not replay.ended:
        take_back = checkpoint(agent)
        decision = player.decide(context)
        context, _, accepted, _, info = env.step(decision.action)
        if accepted:
            player.tell(decision, env.loss, info)
            context = env.reset()[0]
        else:
            take_back()
