"""One process's copy of the agent. The same snapshot and events give every process the same one."""

import contextlib
import copy
import io
import json
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..compiled.agent import CompiledAgent
from ..compiled.checked_agent import CheckedAgent
from ..compiled.early_rounds import EarlyRounds
from ..compiled.saving import read_agent, write_agent
from ..core.errors import CBGymWarning, InputError
from ..core.feedback import REWARDS_TO_TELL, Maturity
from ..core.seeds import checked_seed
from ..data.logs.decider_file import Snapshot
from ..data.logs.decider_settings import Settings, unpacked
from ..data.logs.ledger import Event
from .choices import Choice, choices_of
from .columns import Novelty, problem_of
from .rounds import Request, Rounds, rounds_of

_MOST_RECENT = 64
_OUTLIER = 10**6
_COUNTS = "rewards", "unseen"
_TERMS = "loss_range", "range_declared", "slate", "action_range"
_ROOM_THAT_CANNOT_GROW = 32
_MOST_WASTED = 2**14  # Empty places in its latest rounds, which cost about what a resizing does.
_LEAST_GAP = 4  # An agent that refits more often does little each time.


class Learner:
    """
    Attributes:
        events, mark: how many it has taken in, and the mark of the last.
        model: that of the store's `Progress`, when it was loaded.
        rewards: how many of those it learned from.
        unseen: how many slots of their slates it did not.
        is_outdated: whether its agent learned on hashed columns, as in a file of version 1.
        is_relearned: whether it was made from the history, which holds no false miss.
    """

    is_relearned = False

    def __init__(self, agent: Any, settings: Settings, trusted: bool) -> None:
        self.agent, self.settings, self._trusted = agent, settings, trusted
        self.events = self.rewards = self.unseen = self._wasted = self._needed = 0
        self.model, self._since_refit = "", _LEAST_GAP
        self.mark: int | None = None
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
        if self._learns:
            agent.set_budget(settings.budget)
        self.choices = choices_of(agent)
        agent._contexts._watching = False  # It would take an encoded record for a user's array.
        agent.reseed(self._seed)
        agent._floor = settings.floor  # Not every agent has it as a setting.
        if agent._shared_setting("floor", None) is not None:
            agent.floor = settings.floor
        if self._is_compiled:
            agent._set_terms()
        self._warm()

    @classmethod
    def of(cls, snapshot: Snapshot, settings: Settings, name: str, trusted: bool) -> "Learner":
        agent = read_agent(io.BytesIO(snapshot.agent), f"in {name}", None, trusted)
        learner, state = cls(agent, settings, trusted), json.loads(snapshot.state)
        learner.events = snapshot.events
        learner.rewards, learner.unseen = (int(state.get(each, 0)) for each in _COUNTS)
        learner.is_outdated = settings.learns_columns and "encoded" not in state
        return learner

    def copy(self, settings: Settings | None = None) -> "Learner":
        twin = Learner(copy.deepcopy(self.agent), settings or self.settings, self._trusted)
        for name in ("events", "mark", "model", "is_outdated", "_since_refit", *_COUNTS):
            setattr(twin, name, getattr(self, name))
        return twin

    def taught(self, history: list[Any], among_candidates: bool) -> "Learner":
        """One that has learned these rewards and decisions. This one is used up.

        Where columns are learned, it starts afresh on those that they show.
        """
        agent, spec, settings = self.agent, self.agent.spec, self.settings
        if settings.learns_columns:
            history = [each for each in history if each[4].startswith("{")]
            terms = {name: getattr(spec, name) for name in _TERMS}
            count = len(settings.usual if settings.names is None else settings.names)
            if among_candidates:
                count = room_for(agent, max(count, spec.n_arms), spec.slate)
            scored = [(settings.kind.best(reward) or 0, *rest) for reward, _, *rest in history]
            usual = [arm for _, arms in settings.earlier_arms for arm in arms] + settings.usual
            problem = problem_of(scored, usual, count or spec.n_arms, among_candidates, **terms)
            with warnings.catch_warnings(action="ignore", category=CBGymWarning):
                agent.reset(problem, seed=agent.run_seed)
        fresh = Learner(agent, settings, self._trusted)
        for reward, spend, *stored in history:
            fresh._learn(reward, spend, stored, is_history=True)
        fresh.events, fresh.rewards, fresh.is_relearned = self.events, self.rewards, True
        fresh._warm()
        return fresh

    def calls_for_refit(self) -> bool:
        return self.settings.learns_until is None and self.novelty.calls_for_refit(self.rewards)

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

    def better_room(self, round_: Request) -> int | None:
        """Room for candidates grows at once, and shrinks once much of it has stood empty."""
        count, room = len(round_.names), self.agent.spec.n_arms
        if count > room:
            return self.agent._with_room(count).n_arms  # It refuses now, before anything is stored.
        if 4 * count > room or not self._may_shrink:
            self._wasted = self._needed = 0
            return None
        self._wasted, self._needed = self._wasted + room - count, max(self._needed, count, 2)
        return self._needed if self._wasted > _MOST_WASTED else None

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

    def is_heavy(self, event: Event) -> bool:
        """Whether taking it in may be a long step."""
        if event.stored is None or not (self._is_compiled and self._goes_on(event)):
            return bool(event.room)
        agent, slots = self.agent, self.settings.kind.size
        if agent._early:  # It learns its first rounds again, when a loss widens their scale.
            (low, high), loss = (
                agent._scale.usual,
                self._loss(self.settings.kind.best(event.reward) or 0.0),
            )
            if not low <= loss <= high:
                return True
        return self._since_refit >= _LEAST_GAP and agent.refit_at - agent.rounds_learned <= slots

    def take(self, event: Event) -> None:
        if event.room:
            self._resize(event.room)
        elif event.stored is not None and self._goes_on(event):
            due = self._is_compiled and self.agent.refit_at
            self._learn(event.reward, event.spend, event.stored, is_history=False)
            self.rewards, self._since_refit = self.rewards + 1, self._since_refit + 1
            if due and due != self.agent.refit_at:
                self._since_refit = 0
                self._warm()
        self.events, self.mark = event.number, event.mark

    def _goes_on(self, event: Event) -> bool:
        return (last := self.settings.learns_until) is None or event.number <= last

    def _learn(self, reward: Any, spend: float | None, stored: Any, is_history: bool) -> None:
        """`stored` holds the columns of `STORED`."""
        number, token, record, arms, arm, action, probability, propensity, note = stored
        if number <= self.settings.agent_since:
            if not (found := self._of_another(number, record, arms, arm)):
                return
            (round_, action), note = found, None
        elif (round_ := self._recent.pop(token, None)) is None:
            arms = json.loads(arms) if arms else self.settings.arms_at(number)
            round_ = self.rounds.read(json.loads(record), arms)
        action, room = unpacked(action), self.agent.spec.n_arms
        if self.settings.learns_columns and not is_history:
            self.novelty.add(self.rounds, round_, action)
        if is_longer := len(round_.names) > room:
            self._resize(len(round_.names))
        self.rounds.encode(round_)
        self._set_clock(number)
        memo = None if note is None else np.frombuffer(note, "<f8")
        if self._learns:
            chosen = action, unpacked(probability), unpacked(propensity)
            counts = self.settings.budget is None or number > self.settings.budget_since
            with contextlib.nullcontext() if counts else self.agent._unpaced():
                told = self._loss(reward), memo, (spend or 0.0) if self.settings.budget else None
                self.unseen += self.choices.learn(round_, chosen, *told)
        if is_longer and len(round_.names) > 4 * room:
            self._resize(room)

    def _of_another(self, number: int, record: str, arms: Any, arm: str) -> Any:
        """A former agent's round and action, as this one sees them. None if it cannot."""
        arms = json.loads(arms) if arms else self.settings.arms_at(number)
        try:
            round_ = self.read(json.loads(record), arms and self.rounds.known(arms))
            action = self.choices.action(round_, json.loads(arm))
        except ValueError:
            return None
        return (round_, action) if round_.mask is None or round_.mask[action].all() else None

    @property
    def _may_shrink(self) -> bool:
        """A model of numbers remembers the places that it played."""
        return self._is_compiled and self.agent.spec.has_codes

    def _resize(self, room: int) -> None:
        agent, own = self.agent, self.agent.spec
        if self._is_compiled and (room > own.n_arms or (room < own.n_arms and self._may_shrink)):
            spec = agent._with_room(room)
            early, has_learned = EarlyRounds(spec), agent.rounds_learned
            if room < own.n_arms or has_learned >= early.limit:
                agent._early = None if has_learned or not agent._early else early
            agent._widen(spec)
        else:
            agent.make_room(room)
        self.rounds.set_spec(agent.spec)
        self._wasted = self._needed = 0
        self._warm()

    def _warm(self) -> None:
        """Its kernels load now, and not in a decision."""
        if self._is_compiled:
            self.agent._probabilities(self.agent._contexts.zeros(1)[0], None)

    def public_copy(self, number: int) -> Any:
        """Of its agent, as that would make the decision of this number."""
        self._set_clock(number)
        agent = read_agent(io.BytesIO(self.snapshot().agent), "of the decider", None, self._trusted)
        if (names := self.rounds.fixed_names) and agent.spec.arm_names is None:
            agent.adopt(replace(agent.spec, arm_names=tuple(map(str, names))))
        agent._floor = self.settings.floor
        if self._is_compiled:
            agent._set_terms()
        return agent

    def check_reward(self, reward: Any, feedback: Maturity) -> None:
        """Before it is stored. An outlier, such as a timestamp, would wreck every mean."""
        size = max(abs(each or 0) for each in (reward if type(reward) is list else [reward]))
        if self.settings.cascade:
            losses = self._loss(reward)
            self.agent._actions.check_clicks(losses[~np.isnan(losses)])
        known = [*self.agent.spec.loss_range] if self.settings.played else []
        if feedback.heard + self.settings.played >= REWARDS_TO_TELL:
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
    """For how many candidates a round. Not every agent can make more room later."""
    least = 2 if agent.widens else _ROOM_THAT_CANNOT_GROW
    return max(count, least, slate.size if slate else 0)
