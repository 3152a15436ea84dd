"""One process's copy of the agent. The same snapshot and events give every process the same one."""

import copy
import io
import json
import math
import warnings
from typing import Any

import numpy as np

from ..compiled.agent import CompiledAgent
from ..compiled.checked_agent import CheckedAgent
from ..compiled.saving import read_agent, write_agent
from ..core.errors import CBGymWarning, InputError
from ..core.seeds import checked_seed
from ..data.logs.decider_file import Settings, Snapshot, unpacked
from ..data.logs.feedback import Maturity
from .choices import Choice, choices_of
from .columns import Novelty, problem_of
from .rounds import Request, Rounds, rounds_of

_MOST_RECENT = 64
_OUTLIER, _REWARDS_TO_TELL = 10**6, 20
_COUNTS = "rewards", "unseen"
_TERMS = "loss_range", "range_declared", "slate", "action_range"
_ROOM_THAT_CANNOT_GROW = 32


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
        self.rounds, self.novelty, self.is_outdated = (
            rounds_of(agent.spec, settings),
            Novelty(),
            False,
        )
        self._seed = checked_seed(settings.seed)
        self._recent: dict[int, Request] = {}  # By token, since a restored file repeats numbers.
        self._is_compiled, self._learns = (
            isinstance(agent, x) for x in (CompiledAgent, CheckedAgent)
        )
        self.choices = choices_of(agent)
        agent._contexts._watching = False  # It would take an encoded record for a user's array.
        agent.reseed(self._seed)
        agent._floor = settings.floor  # Not every agent has it as a setting.
        if self._is_compiled:
            agent._set_terms()
            # Its kernels load now, and not while it holds the file.
            agent._probabilities(agent._contexts.zeros(1)[0], None)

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
        settings = self.settings
        may_change = settings.learns_columns and not settings.names and type(self.rounds) is Rounds
        return may_change and arms not in (None, settings.arms)

    def read(self, record: Any, arms: list[Any] | None) -> Request:
        """A new round, checked."""
        self.rounds.encode(round_ := self.rounds.read(record, arms))
        self.rounds.check(round_)
        return round_

    def lacks_room(self, round_: Request) -> bool:
        return len(round_.names) > self.agent.spec.n_arms

    def act(self, round_: Request, number: int) -> Choice:
        """No two numbers share a random draw."""
        self._set_clock(number)
        decision, choice = self.choices.act(round_)
        note = self.agent.note_of(decision) if self._is_compiled else None
        return choice if note is None else choice._replace(note=note.astype("<f8").tobytes())

    def remember(self, token: int, round_: Request) -> None:
        """A reward that comes soon then needs no second reading of its record."""
        self._recent[token] = round_
        if len(self._recent) > _MOST_RECENT:
            del self._recent[next(iter(self._recent))]

    def probabilities(self, round_: Request, number: int) -> dict[Any, float]:
        self._set_clock(number)
        chances = self.agent.probabilities(round_.context, round_.mask).tolist()
        return dict(zip(self.choices.names(round_), chances, strict=False))

    def widen(self, room: int) -> None:
        self.agent.make_room(room)
        self.rounds.set_spec(self.agent.spec)
        self.events += 1

    def learn(self, reward: Any, stored: Any) -> None:
        """`stored` is a decision's number, token, record, arms, and `Choice` less the arm."""
        number, token, record, arms, action, probability, propensity, note = stored
        if (round_ := self._recent.pop(token, None)) is None:
            round_ = self.rounds.read(json.loads(record), arms and json.loads(arms))
        action = unpacked(action)
        if self.settings.learns_columns:
            self.novelty.add(self.rounds, round_, action)
        self.rounds.encode(round_)
        self._set_clock(number)
        memo = None if note is None else np.frombuffer(note, "<f8")
        if self._learns:
            chosen = action, probability, propensity
            self.unseen += self.choices.learn(round_, chosen, self._loss(reward), memo)
        self.events += 1
        self.rewards += 1

    def check_reward(self, reward: Any, feedback: Maturity) -> None:
        """Before it is stored. An outlier, such as a timestamp, would wreck every mean."""
        size = max(abs(each or 0) for each in (reward if type(reward) is list else [reward]))
        if self.settings.cascade:
            losses = self._loss(reward)
            self.agent._actions.check_clicks(losses[~np.isnan(losses)])
        known = [*self.agent.spec.loss_range] if self.settings.played else []
        if feedback.heard + self.settings.played >= _REWARDS_TO_TELL:
            known += [feedback.least, feedback.most]
            largest = max((abs(each) for each in known if math.isfinite(each)), default=0)
            if size > _OUTLIER * largest > 0 and None in self.settings.reward_range:
                raise InputError(
                    f"The reward {reward} is over {_OUTLIER:,} times the largest so far, "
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

    def _set_clock(self, number: int) -> None:
        """A compiled agent's draws go by the round's number."""
        if self._is_compiled:
            self.choices.set_clock(self.settings.played, number, self.unseen)
        else:
            self.agent.reseed(self._seed << 64 | number)


def room_for(agent: Any, count: int, slate: Any) -> int:
    """For how many candidates a round. Only a compiled agent can make more room later."""
    least = 2 if isinstance(agent, CompiledAgent) else _ROOM_THAT_CANNOT_GROW
    return max(count, least, slate.size if slate else 0)
