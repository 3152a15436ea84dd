"""Plays whole blocks through the compiled loop, with the results of `act` and `update`."""

import math
import time
from typing import TypeGuard

import numpy as np

from ..core.block import Block
from ..core.conversions import ConversionQueue, queue_of
from ..core.feedback import Delay, Timing
from .agent import CompiledAgent, Rows
from .loop import in_turn

# A stretch is short enough for Ctrl-C to answer, and for its inputs to stay in the CPU's cache.
_STRETCH_SECONDS = 0.25
_MOST_STRETCH_BYTES = 2**19
_MOST_GROWTH = 32
_MOVED_AT_ONCE = 256  # NumPy moves rows onto themselves through a copy of them all.


def can_fuse(agent: object) -> TypeGuard[CompiledAgent]:
    """False for a subclass that overrides `act` or `update`, which the loop would pass by."""
    return isinstance(agent, CompiledAgent) and all(
        getattr(getattr(agent, method), "__func__", None) is getattr(CompiledAgent, method)
        for method in ("act", "update")
    )


class FusedPlay:
    """One run of an agent, whose losses are held back as a `Timing` says."""

    def __init__(
        self, agent: CompiledAgent, batch: int = 1, delay: int | Delay = 0, seed: int = 0
    ) -> None:
        self._agent = agent
        self._queue = queue_of(Timing(batch, delay), seed, agent.spec)
        held = self._queue.timing.held + isinstance(self._queue, ConversionQueue)
        self._backlogs = [_Backlog(min(held, agent.horizon or 0)) for _ in Rows._fields if held]
        self._stretch = 1
        self._played = 0

    def play(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The actions played in `block`, and their probabilities or densities."""
        if (reduction := self._agent._reduction) is None:
            return self._play_arms(block)
        return reduction.play_block(self._agent, block, self._play_arms)  # type: ignore[attr-defined]

    def _play_arms(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        actions, probabilities = np.empty(len(block), np.int64), np.empty(len(block))
        done = 0
        while done < len(block):
            new_actions, new_probabilities = self._play_stretch(block, done)
            stop = done + len(new_actions)
            actions[done:stop], probabilities[done:stop] = new_actions, new_probabilities
            done = stop
        return actions, probabilities

    def _play_stretch(self, block: Block, start: int) -> tuple[np.ndarray, np.ndarray]:
        agent, began = self._agent, time.perf_counter()
        # Rounds past the next refit would have to be encoded again.
        awaited = max(agent.rounds_played - agent.rounds_learned - self._queue.timing.held, 0)
        before_refit = agent._refit_at - agent.rounds_played + self._queue.timing.held + awaited
        count = max(1, min(self._stretch, before_refit, len(block) - start))
        if isinstance(queue := self._queue, ConversionQueue):
            rounds, dues = queue.arrivals(queue.planned)
            count = min(
                count, int(np.append(dues, queue.planned)[_distinct(rounds)]) - self._played
            )
        rows = fresh = self._rows(block, slice(start, start + count))
        if self._backlogs:
            rows, old, played = self._play_behind_backlog(fresh)
        else:
            old, played = 0, agent._play(rows, 0, in_turn(count))[0]
        self._played += played - old
        if isinstance(queue, ConversionQueue):
            arms, new = rows.actions[old:played], slice(start, start + played - old)
            losses = fresh.losses[np.arange(len(arms)), arms].tolist()
            queue.add(agent._actions.groups(block.contexts[new], arms), losses)
        self._resize(fresh, time.perf_counter() - began)
        return rows.actions[old:played], rows.probabilities[old:played]

    def _play_behind_backlog(self, fresh: Rows) -> tuple[Rows, int, int]:
        """All rows, how many of them were played before, and how many are now."""
        agent, queue, count = self._agent, self._queue, len(fresh.inputs)
        # Only the rounds that are learned early are ever encoded again.
        early = count if agent._early else 0
        if agent._early and queue.timing.in_order:
            early = max(0, agent._early.limit - self._played)
        fresh = fresh._replace(contexts=fresh.contexts[:early])
        rows = Rows(*map(_Backlog.followed_by, self._backlogs, fresh))
        old = len(rows.inputs) - count
        first = self._played - old
        arrivals = np.column_stack(queue.arrivals(self._played + count)) - first
        if isinstance(queue, ConversionQueue):
            own = (arrivals := arrivals[: _distinct(arrivals[:, 0])])[:, 0]
            rows.losses[own, rows.actions[own]] = queue.losses[: len(own)]
        played, learned = agent._play(rows, old, arrivals)
        queue.remove(learned)
        for backlog in self._backlogs:
            backlog.keep(min(queue.oldest - first, played), played)
        return rows, old, played

    def _rows(self, block: Block, rounds: slice) -> Rows:
        losses = block.losses[rounds]
        masks = np.ones(losses.shape, np.bool_) if block.masks is None else block.masks[rounds]
        contexts = self._agent._contexts.standardised(block.contexts[rounds])
        told = self._queue.reported(self._played, losses, len(losses))
        spend = None if block.spend is None else block.spend[rounds]
        return self._agent._rows(contexts, masks, told, spend)

    def _resize(self, rows: Rows, seconds: float) -> None:
        count = len(rows.inputs)
        in_time = math.ceil(count * _STRETCH_SECONDS / max(seconds, 1e-9))
        in_cache = _MOST_STRETCH_BYTES * count // max(1, rows.inputs.nbytes + rows.notes.nbytes)
        self._stretch = max(1, min(self._stretch * _MOST_GROWTH, in_time, in_cache))


def _distinct(rounds: np.ndarray) -> int:
    """How many arrivals come before any row's second. In one stretch a row has one loss."""
    again = np.delete(np.arange(len(rounds)), np.unique(rounds, return_index=True)[1])
    return int(again.min(initial=len(rounds)))


class _Backlog:
    """One column of the rows that await their losses. Spare room makes moving them rare."""

    def __init__(self, expected: int) -> None:
        self._expected = expected
        self._rows = np.empty(0)
        self._start = self._stop = self._end = 0

    def followed_by(self, fresh: np.ndarray) -> np.ndarray:
        if self._stop + len(fresh) >= len(self._rows):
            self._make_room(fresh)
        self._end = self._stop + len(fresh)
        self._rows[self._stop : self._end] = fresh
        return self._rows[self._start : self._end]

    def keep(self, start: int, stop: int) -> None:
        """These, of the rows that `followed_by` gave last."""
        self._start, self._stop = (min(self._start + each, self._end) for each in (start, stop))

    def _make_room(self, fresh: np.ndarray) -> None:
        held = self._rows[self._start : self._stop]
        needed = len(held) + len(fresh) + 1
        if len(self._rows) < 1.25 * needed:
            room = math.ceil(1.5 * max(needed, self._expected))
            self._rows = np.empty_like(fresh, shape=(room, *fresh.shape[1:]), order="C")
        for at in range(0, len(held), _MOVED_AT_ONCE):
            piece = held[at : at + _MOVED_AT_ONCE]
            self._rows[at : at + len(piece)] = piece
        self._start, self._stop = 0, len(held)
