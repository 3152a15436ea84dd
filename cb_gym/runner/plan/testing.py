"""What each env's trained agents are tested on: later rounds, or rows that are held out."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from ...core.errors import InputError
from ...core.problem import Problem
from ...core.settings import positive, whole_number
from ...core.spec import attribute
from ...envs.resolve import is_replay

MOST_TESTS = 1_000
NO_REPLAY = "A replayed log has no fresh rounds; value a trained agent with cb_gym.evaluate."


@dataclass(frozen=True, eq=False)
class Test:
    """`rounds` rounds of `held_out`, or else of the env, at the end and after `every` rounds."""

    rounds: int
    every: int | None = None
    held_out: Problem | None = None


class Testing:
    """The checked settings `test_rounds`, `holdout` and `test_every`."""

    def __init__(self, rounds: Any, holdout: Any, every: Any) -> None:
        self.rounds = None if rounds is None else whole_number("test_rounds", rounds)
        self.holdout = None if holdout is None else positive("holdout", holdout, most=1)
        self.every = None if every is None else whole_number("test_every", every)
        if self.every and not (self.rounds or self.holdout):
            raise InputError("test_every needs something to test on: add test_rounds or holdout.")

    def settings(self) -> dict[str, Any]:
        return {"test_rounds": self.rounds, "holdout": self.holdout, "test_every": self.every}

    def split(self, source: Any) -> tuple[Any, Test | None]:
        """What agents learn from, and their test."""
        if self.holdout and isinstance(source, Problem) and source.spec.rows:
            from ...envs.problems.tables.holdout import split

            if parts := split(source, self.holdout):
                return parts[0], Test(parts[1].spec.rows or 0, self.every, parts[1])
        if self.holdout and not self.rounds:
            raise InputError(
                "holdout is for a table, under no wrapper that changes it. Add test_rounds, and "
                "other envs are tested on fresh rounds."
            )
        return source, Test(self.rounds, self.every) if self.rounds else None

    def check(self, source: Problem | gym.Env, rounds: int, test: Test) -> None:
        if is_replay(source):
            raise InputError(NO_REPLAY)
        if self.every and rounds > MOST_TESTS * self.every:
            raise InputError(f"test_every={self.every:,} makes over {MOST_TESTS:,} tests a run.")
        spec = source.spec if isinstance(source, Problem) else attribute(source, "bandit_spec")
        rows = spec and spec.rows
        if test.held_out is None and rows and rounds + test.rounds > rows:
            raise InputError(
                f"Its {rows:,} rows are too few for {rounds:,} rounds and {test.rounds:,} fresh "
                "test rounds, so agents would be tested on rows that they learned from. Keep some "
                "rows for the test with holdout=0.2, or ask for fewer rounds."
            )
