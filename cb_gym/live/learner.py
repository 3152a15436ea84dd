"""One process's copy of the agent. The same snapshot and events give every process the same one."""

import copy
import io
import json
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from ..compiled.agent import CompiledAgent
from ..compiled.checked_agent import CheckedAgent
from ..compiled.rankings import count_values
from ..compiled.saving import read_agent, write_agent
from ..core.agent import Decision
from ..core.contexts.sparse import SparseRows
from ..core.errors import CBGymWarning, InputError
from ..core.round_checks import checked_arm, checked_probability
from ..core.seeds import checked_seed
from ..data.logs.decider_file import Settings, Snapshot, unpacked
from ..data.logs.feedback import Maturity
from .columns import Novelty, problem_of
from .rounds import Request, Rounds, has_features

_MOST_RECENT = 64
_FREAK, _REWARDS_TO_TELL = 10**6, 20
_COUNTS = "rewards", "unseen"
_TERMS = "loss_range", "range_declared", "slate", "action_range"
_ROOM_THAT_CANNOT_GROW = 32
# The marginals of a slate's slots are found by enumeration, and a decision must not wait for more.
_MOST_ENUMERATED = 2**12


class Choice(NamedTuple):
    """As a file holds it. `arm` is in the user's terms, and `action` a place or a number."""

    arm: Any
    action: Any
    probability: Any
    propensity: Any
    note: bytes | None


class Learner:
    """
    Attributes:
        events: how many it has taken in.
        rewards: how many of those it learned from.
        unseen: how many slots of their slates it did not.
        is_outdated: whether its agent learned on hashed columns, as in a file of version 1.
    """

    def __init__(self, agent: Any, settings: Settings, trusted: bool) -> None:
        self.agent, self.settings, self._trusted = agent, settings, trusted
        self.events = self.rewards = self.unseen = 0
        self.rounds, self.novelty, self.is_outdated = Rounds(agent.spec, settings), Novelty(), False
        self._seed = checked_seed(settings.seed)
        self._recent: dict[int, Request] = {}  # By token, since a restored file repeats numbers.
        self._is_compiled, self._learns = (
            isinstance(agent, x) for x in (CompiledAgent, CheckedAgent)
        )
        # Rounds are checked once, here, so an agent that plays single arms need not look again.
        self._is_direct = type(agent).act is CompiledAgent.act and (
            getattr(type(agent), "update", None) is CompiledAgent.update
            and self._is_compiled
            and agent._reduction is None
        )
        agent._contexts._watching = False  # It would take an encoded record for a user's array.
        agent.reseed(self._seed)
        agent._floor = settings.floor  # Not every agent has it as a setting.
        if self._is_compiled:
            agent._set_terms()
            # Its kernels load now, and not while it holds the file.
            spec, blank = agent.spec, SparseRows.empty(1, agent.spec.context_size)
            agent._probabilities(blank if spec.sparse else np.zeros(spec.context_shape, "f4"), None)

    @classmethod
    def of(cls, snapshot: Snapshot, settings: Settings, name: str, trusted: bool) -> "Learner":
        agent = read_agent(io.BytesIO(snapshot.agent), f"in {name}", None, trusted)
        learner, state = cls(agent, settings, trusted), json.loads(snapshot.state)
        learner.events = snapshot.events
        learner.rewards, learner.unseen = (int(state.get(each, 0)) for each in _COUNTS)
        learner.is_outdated = settings.learns_columns and "encoded" not in state
        return learner

    def refitted(self, history: list[Any], among_candidates: bool) -> "Learner":
        """A fresh one that has learned these rewards and decisions, on the columns they show."""
        agent, spec, settings = copy.deepcopy(self.agent), self.agent.spec, self.settings
        terms = {name: getattr(spec, name) for name in _TERMS}
        count = len(settings.names or settings.arms or ()) or spec.n_arms
        if among_candidates:
            longest = max((len(json.loads(each[4])) for each in history if each[4]), default=0)
            count = room_for(agent, max(longest, spec.n_arms), spec.slate)
        problem = problem_of(history, settings.arms, count, among_candidates, **terms)
        with warnings.catch_warnings(action="ignore", category=CBGymWarning):
            agent.reset(problem, seed=agent.run_seed)
        fresh = Learner(agent, settings, self._trusted)
        for reward, *stored in history:
            fresh.learn(unpacked(reward), stored)
        fresh.events, fresh.rewards, fresh.novelty = self.events, self.rewards, Novelty()
        return fresh

    def needs_candidates(self, arms: list[Any] | None) -> bool:
        """Whether these arms end its play as an agent of the usual ones."""
        settings, is_fixed = self.settings, self.agent.spec.candidates is None
        may_change = settings.learns_columns and not (settings.names or settings.action_range)
        return may_change and is_fixed and arms not in (None, settings.arms)

    def read(self, record: Any, arms: list[Any] | None) -> Request:
        """A new round, checked."""
        self.rounds.encode(round_ := self.rounds.read(record, arms))
        self.rounds.check(round_)
        return round_

    def lacks_room(self, round_: Request) -> bool:
        spec = self.agent.spec
        return spec.candidates is not None and len(round_.names) > spec.n_arms

    def act(self, round_: Request, number: int) -> Choice:
        """No two numbers share a random draw."""
        agent, settings = self.agent, self.settings
        self._set_clock(number)
        marginals = self._marginals(round_) if settings.slate else None
        if self._is_direct:
            decision = agent._act(round_.seen, round_.mask)
        else:
            decision = agent.act(round_.context, round_.mask)
        note = agent.note_of(decision) if self._is_compiled else None
        note = None if note is None else note.astype("<f8").tobytes()
        action, probability = decision.action, decision.probability
        if settings.action_range:
            return Choice(decision.arm, decision.arm, probability, decision.density, note)
        if settings.slate:
            places = action.tolist()
            own = None if marginals is None else marginals[range(len(places)), places].tolist()
            return Choice([*map(round_.name, places)], places, probability.tolist(), own, note)
        place = action if self._is_direct else agent._actions.arm(action)
        return Choice(round_.name(place), place, probability, None, note)

    def remember(self, token: int, round_: Request) -> None:
        """A reward that comes soon then needs no second reading of its record."""
        self._recent[token] = round_
        if len(self._recent) > _MOST_RECENT:
            del self._recent[next(iter(self._recent))]

    def probabilities(self, round_: Request, number: int) -> np.ndarray:
        self._set_clock(number)
        return self.agent.probabilities(round_.context, round_.mask)

    def widen(self, room: int) -> None:
        self.agent.make_room(room)
        self.rounds.set_spec(self.agent.spec)
        self.events += 1

    def learn(self, reward: Any, stored: Any) -> None:
        """`stored` is a decision's number, token, record, arms, and `Choice` less the arm."""
        number, token, record, arms, action, probability, propensity, note = stored
        if (round_ := self._recent.pop(token, None)) is None:
            round_ = self.rounds.read(json.loads(record), arms and json.loads(arms))
        agent, settings, action = self.agent, self.settings, unpacked(action)
        if settings.learns_columns:
            arms = round_.arms or settings.arms
            played = [arms[at] for at in np.ravel(action)] if has_features(arms) else []
            self.novelty.add(agent.spec, round_.record, played)
        self.rounds.encode(round_)
        self._set_clock(number)
        memo = None if note is None else np.frombuffer(note, "<f8")
        if self._is_direct:
            loss, arm = self._loss(reward), checked_arm(action, agent.spec.n_arms)
            chance = checked_probability(probability)
            agent._learn_checked(round_.seen, round_.mask, arm, chance, loss, memo)
        elif self._learns and settings.slate:
            decision = Decision(action, unpacked(probability), round_.context, round_.mask)
            before = agent.rounds_learned
            agent.update(decision, self._loss(reward))
            self.unseen += len(settings.slate) - (agent.rounds_learned - before)
        elif self._learns:
            action = action if settings.action_range else agent._actions.action(action)
            decision = Decision(action, probability, round_.context, round_.mask, memo)
            decision.density = propensity
            agent.update(decision, self._loss(reward))
        self.events += 1
        self.rewards += 1

    def check_reward(self, reward: Any, feedback: Maturity) -> None:
        """Before it is stored. A freak, such as a timestamp, would wreck every mean of rewards."""
        size = max(abs(each or 0) for each in (reward if type(reward) is list else [reward]))
        if self.settings.cascade:
            losses = self._loss(reward)
            self.agent._actions.check_clicks(losses[~np.isnan(losses)])
        known = [*self.agent.spec.loss_range] if self.settings.played else []
        if feedback.heard + self.settings.played >= _REWARDS_TO_TELL:
            known += [feedback.least, feedback.most]
            largest = max((abs(each) for each in known if math.isfinite(each)), default=0)
            if size > _FREAK * largest > 0 and None in self.settings.reward_range:
                raise InputError(
                    f"The reward {reward} is over {_FREAK:,} times the largest so far, "
                    f"{largest:g}. Cap it; or, if such rewards are meant, create the decider with "
                    "a reward_range= that holds them."
                )

    def _loss(self, reward: Any) -> Any:
        """An agent that needs a bound learns a loss beyond it as the bound."""
        offset, (low, high) = self.settings.offset or 0.0, self.agent.spec.loss_bounds
        if type(reward) is not list:
            return min(max(offset - reward, low), high)
        losses = offset - np.array(reward, float)
        return losses if self.settings.cascade else losses.clip(low, high)

    def snapshot(self) -> Snapshot:
        write_agent(self.agent, file := io.BytesIO(), self._trusted)
        state = {name: getattr(self, name) for name in _COUNTS} | {"encoded": 1}
        return Snapshot(self.events, json.dumps(state), file.getvalue())

    def _marginals(self, round_: Request) -> np.ndarray | None:
        count = len(round_.names) if round_.mask is None else int(round_.mask.sum())
        if count_values(count, self.agent.spec.slate.size) > _MOST_ENUMERATED:
            return None
        return self.agent.slot_probabilities(round_.context, round_.mask)

    def _set_clock(self, number: int) -> None:
        """A compiled agent's draws go by the round's number. Its clock counts a slate's slots."""
        agent, settings = self.agent, self.settings
        if not self._is_compiled:
            agent.reseed(self._seed << 64 | number)
        elif settings.slate:
            agent.rounds_played = settings.played + len(settings.slate) * (number - 1) - self.unseen
            agent.rounds_played = max(agent.rounds_played, 0)
            agent._reduction.skip_to(settings.played + number)
        else:
            agent.rounds_played = settings.played + number - 1


def room_for(agent: Any, count: int, slate: Any) -> int:
    """For how many candidates a round. Only a compiled agent can make more room later."""
    least = 2 if isinstance(agent, CompiledAgent) else _ROOM_THAT_CANNOT_GROW
    return max(count, least, slate.size if slate else 0)
