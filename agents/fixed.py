"""The baseline that always plays one arm."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cb_gym import InputError
from cb_gym.compiled import (
    CompiledAgent,
    Turn,
    choose,
    implements,
    keeps,
    learn,
    unknown,
    whole_number,
)

from .common.distributions import uniform_over


@keeps()
class FixedState(NamedTuple):
    arm: int


@dataclass(eq=False)
class Fixed(CompiledAgent):
    """Always plays one arm, or where that is not allowed, any other uniformly.

    Its regret is linear in T, unless that arm is best in every context. A round costs O(K).

    Args:
        arm: its name, or its position from 0. By default the first.

    >>> import cb_gym
    >>> agent = Fixed("b")
    >>> agent.reset(cb_gym.Spec(2, (0,), arm_names=("a", "b")))
    >>> agent.act([]).arm
    'b'
    """

    name = "fixed"
    paces = False
    projected_size = 0

    arm: int | str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.arm, str | None):
            self.arm = whole_number("arm", self.arm, least=0)

    def start_state(self) -> FixedState:
        arm, count = self.arm, self.spec.n_arms
        names = [*map(str, self.spec.actions.arm_names() or range(count))]
        named = names.index(str(arm)) if str(arm) in names else None
        if isinstance(arm, int) and arm < count:
            if named not in (None, arm):
                raise InputError(
                    f"arm={arm} could be the arm of that name, or the one at that position, which "
                    f"is {names[arm]!r}. Give the name as text: arm='{arm}'."
                )
            return FixedState(arm)
        if arm is not None and named is None:
            raise unknown("arm", arm, names)
        return FixedState(named or 0)


@implements(choose, FixedState)
def _choose(state: FixedState, turn: Turn, p: np.ndarray) -> None:
    if turn.mask[state.arm]:
        for arm in range(len(p)):
            p[arm] = arm == state.arm
    else:
        uniform_over(turn.mask, p)


@implements(learn, FixedState)
def _learn(state: FixedState, turn: Turn, action: int, probability: float, loss: float) -> None:
    """Nothing to learn."""
