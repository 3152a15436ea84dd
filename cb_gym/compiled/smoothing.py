"""How an agent of arms plays a continuous action: it chooses a bin, and is uniform within it.

Source: the smoothing of Majzoubi et al. (2020), with bins that do not overlap. So an action's
density is exactly its bin's chance over the bin's width.
"""

from typing import Any

import numpy as np

from ..core.actions.continuous import ContinuousSpace
from ..core.agent import Decision
from ..core.block import Block
from ..core.errors import InputError
from .draws import subkey, uniform
from .native.jit import kernel
from .reduction import Reduction

_OWN_DRAWS = -2  # Rounds count from 0, so no round draws with this index.


class Smoothing(Reduction):
    def act(
        self, agent: Any, context: np.ndarray, mask: np.ndarray | None, deterministic: bool
    ) -> Decision:
        kind: ContinuousSpace = agent._actions
        if deterministic:
            best = self.best_actions(agent, context[None], kind.masks(None, 1), None)
            return Decision(best[0, ...], 1.0)
        decision = agent._act(context, mask)
        decision.action = kind.shaped(kind.inside(decision.action, self._offset(agent)))
        decision.density = decision.probability / kind.width
        return decision

    def best_actions(
        self, agent: Any, contexts: np.ndarray, masks: np.ndarray, ties: np.random.Generator | None
    ) -> np.ndarray:
        arms = agent._best_arms(contexts, masks, ties) if len(contexts) else np.zeros(0, np.int64)
        return agent._actions.actions(arms)

    def update(self, agent: Any, decision: Decision, loss: Any) -> None:
        kind: ContinuousSpace = agent._actions
        arm, density = kind.arm(decision.action), kind.density_of(decision)
        try:
            loss = float(np.asarray(loss).item())
        except (TypeError, ValueError):
            raise InputError(f"The loss must be a number, not {loss!r}.") from None
        agent.spec.check_loss(loss)
        own = decision.probability
        if own is None or own / kind.width != density:  # It was drawn from other bins, or none.
            own = min(density * kind.width, 1.0)
        agent._update(Decision(arm, own, decision.context, None, decision.memo), arm, loss)

    def update_many(self, agent: Any, contexts: np.ndarray, *columns: Any) -> None:
        """In place of probabilities it takes densities, as a log holds them."""
        _, actions, densities, losses = columns
        if not len(actions) == len(densities) == len(losses) == len(contexts):
            raise InputError("Give one action, one density and one loss for each context.")
        agent._actions.checked_many(actions)  # All is checked before any is learned.
        for density, loss in zip(densities, np.array(losses, float), strict=True):
            agent._actions.checked_chance(density)
            agent.spec.check_loss(loss)
        for context, action, density, loss in zip(contexts, *columns[1:], strict=True):
            self.update(agent, Decision(action, context=context, density=density), loss)
            self._count_round(agent)

    def _offset(self, agent: Any) -> float:
        """How far through its bin the action of the latest round lies."""
        return agent._rng.random()

    def _count_round(self, agent: Any) -> None:
        """Take a round that was played elsewhere for its own."""


class KeyedSmoothing(Smoothing):
    """For a compiled agent. Its draws go by the round's number, so whole blocks can make them."""

    def play_block(self, agent: Any, block: Block, play_arms: Any) -> tuple[np.ndarray, np.ndarray]:
        """The actions and their densities.

        A round's offset is the same in any bin, so its losses are a table before the agent chooses.
        """
        kind, count = agent._actions, len(block)
        actions = kind.in_every_bin(offsets(agent._key, agent.rounds_played, count))
        arms, probabilities = play_arms(Block(block.contexts, block.losses.at(actions)))
        return actions[np.arange(count), arms], probabilities / kind.width

    def _offset(self, agent: Any) -> float:
        return offsets(agent._key, agent.rounds_played - 1, 1).item()

    def _count_round(self, agent: Any) -> None:
        agent.rounds_played += 1


def offsets(key: int, first_round: int, count: int) -> np.ndarray:
    _draw(key, first_round, shares := np.empty(count))
    return shares


@kernel(exact=True)
def _draw(key: int, first_round: int, shares: np.ndarray) -> None:
    for row in range(len(shares)):
        shares[row] = uniform(subkey(key, _OWN_DRAWS), first_round + row)
