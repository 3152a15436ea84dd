"""Slates as a reduction: one draw for each slot, among the arms that the slots above have left.

As in Kale, Reyzin and Schapire (2010) and Qin, Chen and Zhu (2014), one learner serves all slots,
and each slot that is seen is a round to it. `PositionBias` says which those are.
"""

import copy
import sys
from abc import abstractmethod
from typing import Any

import numpy as np

from ..core.agent import Decision
from ..core.errors import InputError
from .draws import sample, uniform
from .keeper import Keeper
from .position_bias import PositionBias, examine, start_bias
from .rankings import marginals
from .reduction import Reduction
from .responsive import play_world
from .slate_worlds import Biased, Cascade

_WORTH_REHEARSING = 100


class SlotBySlot(Reduction):
    """For a trained policy that says how it fills each slot."""

    def __init__(self, space: Any) -> None:
        self.size = space.slate.size

    @abstractmethod
    def conditionals(self, agent: Any, contexts: Any, free: np.ndarray, slot: int) -> np.ndarray:
        """`(n, K)`: the slot's distribution over the arms that are `free` in each context."""

    def act(
        self, agent: Any, context: np.ndarray, mask: np.ndarray | None, deterministic: bool
    ) -> Decision:
        free = self._allowed(agent, mask)
        if deterministic:
            best = self.best_actions(agent, context[None], free, None)[0]
            return Decision(best, np.ones(self.size), mask=mask)
        decision = self._draw(agent, context, free[0])
        decision.mask = mask
        return decision

    def best_actions(
        self, agent: Any, contexts: np.ndarray, masks: np.ndarray, ties: np.random.Generator | None
    ) -> np.ndarray:
        agent._actions.check_room(masks)
        slates, free = np.zeros((len(masks), self.size), np.int64), masks.copy()
        for slot in range(self.size if len(masks) else 0):
            slates[:, slot] = self._best_arms(agent, contexts, free, slot, ties)
            free[np.arange(len(free)), slates[:, slot]] = False
        return slates

    def marginals(self, agent: Any, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        def conditionals(rounds: np.ndarray, free: np.ndarray, slot: int) -> np.ndarray:
            return self.conditionals(agent, context[None][rounds], free, slot)

        return marginals(conditionals, self._allowed(agent, mask), self.size)[0]

    def _allowed(self, agent: Any, mask: np.ndarray | None) -> np.ndarray:
        """`(1, K)`, a copy."""
        if mask is None:
            return np.ones((1, agent._actions.count), np.bool_)
        agent._actions.check_room(mask[None])
        return mask[None].copy()

    def _draw(self, agent: Any, context: np.ndarray, free: np.ndarray) -> Decision:
        arms, chances = np.zeros(self.size, np.int64), np.zeros(self.size)
        for slot in range(self.size):
            p = self.conditionals(agent, context[None], free[None], slot)[0]
            arms[slot] = arm = agent._rng.choice(len(p), p=p)
            chances[slot], free[arm] = p[arm], False
        return Decision(arms, chances)

    def _best_arms(
        self, agent: Any, contexts: Any, free: np.ndarray, slot: int, ties: Any
    ) -> np.ndarray:
        return self.conditionals(agent, contexts, free, slot).argmax(axis=1)


class RepeatedDraws(SlotBySlot):
    """For a compiled agent. Its clock counts slots, and stands still within a slate.

    Slots that turn out unseen are taken off that clock, so draws are numbered apart from it.
    """

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self._draws = 0
        self._bias: PositionBias | None = None

    def conditionals(self, agent: Any, contexts: Any, free: np.ndarray, slot: int) -> np.ndarray:
        return agent._floored_many(contexts, free)

    def update(self, agent: Any, decision: Decision, loss: Any) -> None:
        unseen = self.size - self._learn(agent, decision, loss)
        agent.rounds_played = max(agent.rounds_played - unseen, 0)

    def update_many(self, agent: Any, contexts: np.ndarray, *columns: Any) -> None:
        if len({len(contexts), *map(len, columns)}) > 1:
            raise InputError("Give a slate, its probabilities and its losses for each context.")
        rounds = [
            (Decision(action, probability, contexts[row], mask), losses)
            for row, (mask, action, probability, losses) in enumerate(zip(*columns, strict=True))
        ]
        for each in rounds:  # So that a bad row leaves nothing half learned.
            self._checked(agent, *each)
        rehearses = len(rounds) >= _WORTH_REHEARSING and self._bias_of(agent) is not None
        if rehearses:  # So that the first slates are learned with the bias that all of them show.
            understudy = copy.deepcopy(agent)
            for each in rounds:
                understudy.rounds_played += understudy._reduction._learn(understudy, *each)
            self._bias = understudy._reduction._bias
        for each in rounds:
            agent.rounds_played += self._learn(agent, *each, estimate=not rehearses)
            self._draws += self.size

    def play_block(self, agent: Any, block: Any, _: Any) -> tuple[np.ndarray, np.ndarray]:
        """The slates of a `Block`, and their probabilities. Each is learned before the next."""
        space, bias, first = agent._actions, self._bias_of(agent), self._draws
        if bias is not None and agent.scaled_losses(agent._contexts.zeros(1)) is None:
            bias = None
        if bias is not None and agent.loss_model() is None:
            return self._play_one_by_one(agent, block)
        identities = np.atleast_2d(space.one.identities(block.contexts))

        def world_from(row: int) -> Any:
            if bias is None:
                click = space.loss_bounds[0] if space.slate.cascade else -sys.float_info.max
                return Cascade(block.losses[row:], click)
            own, scale = identities[min(row, len(identities) - 1) :], agent._scale
            terms = agent.loss_model(), scale.origin, scale.width, np.zeros(space.count)
            return Biased(block.losses[row:], own, bias, *terms)

        self._draws += len(block) * self.size
        return play_world(agent, block.contexts, block.masks, world_from, self.size, first)[:2]

    def _play_one_by_one(self, agent: Any, block: Any) -> tuple[np.ndarray, np.ndarray]:
        decisions = []
        for row, context in enumerate(block.contexts):
            decisions.append(
                one := agent.act(context, None if block.masks is None else block.masks[row])
            )
            self.update(agent, one, block.losses[row, one.action])
        return np.array([x.action for x in decisions]), np.array([x.probability for x in decisions])

    def take_back(self, agent: Any) -> None:
        agent.rounds_played -= self.size
        self._draws -= self.size

    def skip_to(self, slate: int) -> None:
        """Make the draws of the slate with this number next."""
        self._draws = slate * self.size

    def keep(self, keeper: Keeper) -> None:
        self._draws = keeper.number("draws", self._draws, most=2**62)
        if keeper.loading and "bias" in keeper.values:
            self._bias = start_bias(self.size, len(keeper.values["bias"]["usual"]))
        if self._bias is not None:
            keeper.part("bias", self._bias)

    def _draw(self, agent: Any, context: np.ndarray, free: np.ndarray) -> Decision:
        inputs, arms, chances, memos = agent.kernel_inputs(context[None]), [], [], []
        for draw in range(self._draws, self._draws + self.size):
            memos.append((agent._mark, agent._choose(inputs, free), context))
            arms.append(arm := sample(agent._p, free, uniform(agent._key, draw)))
            chances.append(agent._p.item(arm))
            free = free.copy()  # `learn` gets each slot's own.
            free[arm] = False
        self._draws += self.size
        agent.rounds_played += self.size
        return Decision(np.array(arms), np.array(chances), memo=memos)

    def _best_arms(
        self, agent: Any, contexts: Any, free: np.ndarray, slot: int, ties: Any
    ) -> np.ndarray:
        return agent._best_arms(contexts, free, ties)

    def _bias_of(self, agent: Any) -> PositionBias | None:
        """None for one slot, and for a cascade, which tells what was seen."""
        if self._bias is None and self.size > 1 and not agent._actions.slate.cascade:
            self._bias = start_bias(self.size, agent._actions.one.n_identities)
        return self._bias

    def _learn(self, agent: Any, decision: Decision, losses: Any, estimate: bool = True) -> int:
        """Return how many slots were seen."""
        slots = self._checked(agent, decision, losses)
        if slots and (bias := self._bias_of(agent)) is not None:
            given, context = agent._contexts.read(decision.context)
            allowed = agent._actions.within(context, self._free(agent, decision))
            if (scaled := agent.scaled_losses(context[None])) is not None:
                known = np.full(self.size, np.nan)
                known[[*slots]] = [loss for _, loss in slots.values()]
                identities = agent._actions.one.identities(given)
                arms, examined = np.array(decision.action, np.int64), np.zeros(self.size, np.bool_)
                predicted = np.array(agent._scale.unscaled(scaled[0]), float)
                examine(bias, identities, predicted, allowed, arms, known, examined, estimate)
                slots = {slot: each for slot, each in slots.items() if examined[slot]}
        for one, loss in slots.values():
            agent._update(one, one.action, loss)
        return len(slots)

    def _free(self, agent: Any, decision: Decision) -> np.ndarray:
        free = np.full(agent._actions.count, decision.mask is None)
        if decision.mask is not None:  # An agent of candidates may have widened since.
            free[: len(decision.mask)] = decision.mask
        return free

    def _checked(
        self, agent: Any, decision: Decision, given: Any
    ) -> dict[int, tuple[Decision, float]]:
        """Each slot that may have been seen, as a round of its own with its loss."""
        arms = agent._actions.checked(decision.action).tolist()
        chances = agent._actions.checked_probability(decision.probability)
        losses = self._checked_losses(agent, given)
        free = self._free(agent, decision)
        is_own = type(decision.memo) is list and len(decision.memo) == self.size
        memos = decision.memo if is_own else [None] * self.size
        slots, reached = {}, agent._actions.seen(losses).tolist()
        for slot, (arm, loss) in enumerate(zip(arms, losses.tolist(), strict=True)):
            if not free[arm]:
                raise InputError(f"The slate {arms} repeats arm {arm}, or its mask forbids it.")
            if reached[slot] and loss == loss:
                agent.spec.check_loss(loss)
                one = Decision(arm, chances[slot], decision.context, free.copy(), memos[slot])
                slots[slot] = one, loss
            free[arm] = False
        return slots

    def _checked_losses(self, agent: Any, given: Any) -> np.ndarray:
        try:
            losses = np.array(given, float, ndmin=1)
        except (TypeError, ValueError):
            losses = np.empty(0)
        if losses.shape != (self.size,):
            raise InputError(
                f"A slate's update takes the loss of each of its {self.size} slots, as in "
                f"info['slot_losses'], with NaN for one that was not seen; not {given!r}."
            )
        if agent._actions.slate.cascade:
            agent._actions.check_clicks(losses[~np.isnan(losses)])
        return losses
