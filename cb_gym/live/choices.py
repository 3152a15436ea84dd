"""How a decider makes, stores and learns again each kind of action that its file can hold."""

from itertools import pairwise
from typing import Any, NamedTuple

from ..compiled.fused import can_fuse
from ..compiled.rankings import count_values
from ..core.actions.arms import Arms
from ..core.actions.interval import Interval
from ..core.actions.slates import Slates
from ..core.agent import Decision
from ..core.errors import InputError
from ..core.round_checks import checked_arm, checked_probability
from .rounds import Request

# The marginals of a slate's slots are found by enumeration, and a decision must not wait for more.
_MOST_ENUMERATED = 2**12


class Choice(NamedTuple):
    """As a file holds it. `arm` is in the user's terms, and `action` a place or a number."""

    arm: Any
    action: Any
    probability: Any
    propensity: Any
    note: bytes | None = None


class ArmChoices:
    def __init__(self, agent: Any) -> None:
        self._agent = agent

    def act(self, round_: Request) -> tuple[Decision, Choice]:
        decision = self._agent.act(round_.context, round_.mask)
        place = self._agent._actions.arm(decision.action)
        return decision, Choice(round_.name(place), place, decision.probability, None)

    def learn(self, round_: Request, stored: Any, loss: Any, memo: Any, spend: Any) -> int:
        """`stored` is an action, its probability and its propensity. Return the slots not seen."""
        action = self._agent._actions.action(stored[0])
        self._agent.update(
            Decision(action, stored[1], round_.context, round_.mask, memo), loss, spend
        )
        return 0

    def action(self, round_: Request, arm: Any) -> Any:
        """This agent's, for the arm that another chose."""
        return round_.place(arm)

    def names(self, round_: Request) -> list[Any]:
        """What each of the agent's probabilities is of."""
        named = map(round_.name, range(len(round_.names)))
        return [tuple(name) if type(name) is list else name for name in named]

    def density(self, choice: Choice) -> float | None:
        return None

    def set_clock(self, played: int, number: int, unseen: int) -> None:
        """Of a compiled agent that had `played` so many rounds before the file's first."""
        self._agent.rounds_played = played + number - 1


class DirectChoices(ArmChoices):
    """Rounds are checked once, as they are read, so a compiled agent need not look again."""

    def act(self, round_: Request) -> tuple[Decision, Choice]:
        decision = self._agent._act(round_.seen, round_.mask)
        place = decision.action
        return decision, Choice(round_.name(place), place, decision.probability, None)

    def learn(self, round_: Request, stored: Any, loss: Any, memo: Any, spend: Any) -> int:
        played = checked_arm(stored[0], self._agent.spec.n_arms), checked_probability(stored[1])
        self._agent._learn_checked(round_.seen, round_.mask, *played, loss, memo, spend)
        return 0


class NumberChoices(ArmChoices):
    def act(self, round_: Request) -> tuple[Decision, Choice]:
        decision = self._agent.act(round_.context, round_.mask)
        return decision, Choice(decision.arm, decision.arm, decision.probability, decision.density)

    def learn(self, round_: Request, stored: Any, loss: Any, memo: Any, spend: Any) -> int:
        action, probability, density = stored
        decision = Decision(action, probability, round_.context, None, memo, density=density)
        self._agent.update(decision, loss)
        return 0

    def action(self, round_: Request, arm: Any) -> Any:
        return arm

    def names(self, round_: Request) -> list[Any]:
        return [*pairwise(self._agent._actions.edges.tolist())]

    def density(self, choice: Choice) -> float | None:
        return choice.propensity


class SlateChoices(ArmChoices):
    def act(self, round_: Request) -> tuple[Decision, Choice]:
        agent, marginals = self._agent, None
        count = len(round_.names) if round_.mask is None else int(round_.mask.sum())
        if count_values(count, agent.spec.slate.size) <= _MOST_ENUMERATED:
            marginals = agent.slot_probabilities(round_.context, round_.mask)
        places = (decision := agent.act(round_.context, round_.mask)).action.tolist()
        own = None if marginals is None else marginals[range(len(places)), places].tolist()
        names = [*map(round_.name, places)]
        return decision, Choice(names, places, decision.probability.tolist(), own)

    def learn(self, round_: Request, stored: Any, loss: Any, memo: Any, spend: Any) -> int:
        agent, before = self._agent, self._agent.rounds_learned
        agent.update(Decision(stored[0], stored[1], round_.context, round_.mask), loss)
        return len(loss) - (agent.rounds_learned - before)

    def action(self, round_: Request, arm: Any) -> Any:
        return [*map(round_.place, arm)]

    def set_clock(self, played: int, number: int, unseen: int) -> None:
        """It counts slots."""
        agent = self._agent
        agent.rounds_played = max(played + agent.spec.slate.size * (number - 1) - unseen, 0)
        agent._reduction.skip_to(played + number)


def choices_of(agent: Any) -> ArmChoices:
    of_arms = DirectChoices if can_fuse(agent) else ArmChoices
    for kind, choices in ((Arms, of_arms), (Interval, NumberChoices), (Slates, SlateChoices)):
        if isinstance(agent._actions, kind):
            return choices(agent)
    raise InputError(f"A decider chooses arms, slates or a number, not {agent._actions.noun}.")
