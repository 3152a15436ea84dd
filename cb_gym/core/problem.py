"""A problem is a function from a seed and a range of rounds to a block."""

import sys
from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from .block import Block, checked_block, concatenate
from .errors import InputError
from .seeds import Purpose, generator
from .spec import Spec

# These two decide which random numbers fall to which round, and so every seeded result.
_MOST_ROUNDS_AT_ONCE = 4096
_MOST_VALUES_AT_ONCE = 2**18


class Adversary(Protocol):
    """The part of a problem that reacts to play. It lives for one run."""

    def react(self, block: Block) -> Block:
        """Set the losses of a block of one round, before the agent has played it."""

    def observe(self, action: int) -> None:
        """See the arm played in that round."""


class Problem(ABC):
    """A contextual bandit problem. Most are easier to write as a `RandomProblem`.

    Attributes:
        fuses: False where a loss is so slow to compute that only the played action's should be.
    """

    spec: Spec
    fuses = True

    @abstractmethod
    def block(self, seed: int, start: int, stop: int) -> Block:
        """Rounds `start` to `stop - 1`. A round depends on `seed` and its number alone."""

    def adversary(self, seed: int) -> Adversary | None:
        """Override this in a problem that reacts to the agent; it then goes round by round."""
        return None

    def held_at(self, rounds: int) -> "Problem":
        """Override this in a problem that changes with time: itself, stopped after `rounds`."""
        return self

    def repeated(self, seed: int, start: int, stop: int, times: int, rng: Any) -> Block:
        """These rounds, each `times` in a row, with outcomes drawn anew from `rng`."""
        block = self.checked_block(seed, start, stop)
        return self.redraw(rng, block[np.arange(len(block)).repeat(times)])

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        """Override this to allow `repeat=`: the same contexts and means, with fresh outcomes."""
        raise InputError(
            f"repeat= needs fresh outcomes for a context, so {type(self).__name__} must have a "
            "method redraw(rng, block) that returns the block with its losses drawn again."
        )

    def checked_block(self, seed: int, start: int, stop: int) -> Block:
        """`block`, validated. Only a problem that validated its data once may skip this."""
        return checked_block(self.block(seed, start, stop), self.spec, range(start, stop))

    @property
    def rounds_at_once(self) -> int:
        """How many rounds are drawn together."""
        values = self.spec.values_a_round
        return max(1, min(_MOST_ROUNDS_AT_ONCE, _MOST_VALUES_AT_ONCE // values))


class RandomProblem(Problem):
    """A problem that draws its rounds from a generator: set `spec`, and write `draw`."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        """`len(rounds)` rounds, with all their randomness from `rng`."""

    def block(self, seed: int, start: int, stop: int) -> Block:
        # Fixed chunks, each with its own generator, make a round the same in any range.
        size = self.rounds_at_once
        chunks = range(start // size, -(-stop // size))
        blocks = []
        for chunk in chunks:
            rounds = range(chunk * size, (chunk + 1) * size)
            drawn = self.draw(generator(seed, Purpose.ROUNDS, chunk), rounds)
            blocks.append(checked_block(drawn, self.spec, rounds))
        first = chunks[0] * size
        return concatenate(blocks)[start - first : stop - first]

    def checked_block(self, seed: int, start: int, stop: int) -> Block:
        if type(self).block is RandomProblem.block:
            return self.block(seed, start, stop)
        return super().checked_block(seed, start, stop)


class Stream:
    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem = problem
        self._seed = seed
        self._adversary = problem.adversary(seed)
        self.reacts = self._adversary is not None
        self._served = 0
        self._ahead: Block | None = None

    def next_block(self, last_action: int, most: int = sys.maxsize) -> Block:
        """From 1 to `most` rounds, given the arm played in the last round served, if any."""
        start, size = self._served, self._problem.rounds_at_once
        if self._adversary is None:
            block = self._problem.checked_block(self._seed, start, start + min(size, most))
        else:
            if start > 0:
                self._adversary.observe(last_action)
            offset = start % size
            if self._ahead is None or offset == 0:
                self._ahead = self._problem.checked_block(self._seed, start, start + size)
            reaction = self._adversary.react(self._ahead[offset : offset + 1])
            block = checked_block(reaction, self._problem.spec, range(start, start + 1))
        self._served += len(block)
        return block
