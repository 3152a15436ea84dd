"""`cb_gym.Decider`: decisions now, rewards later, and one learner for all processes."""

import json
import math
import os
import re
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..core.actions.slates import Slate
from ..core.errors import InputError, warn
from ..core.settings import flag
from ..data.columns.cells import is_gap
from ..data.encoder import Encoder
from ..data.logs.decider_file import (
    DeciderFile,
    best_of,
    create_file,
    decision_id,
    packed,
    unpacked,
)
from ..data.logs.sqlite_file import AlreadyThereError
from .creation import check_unchanged, prepare, with_offset
from .learner import Learner
from .records import stored_arms, stored_record
from .replica import AT_ONCE, Replica
from .rounds import LARGEST, Request

if TYPE_CHECKING:
    from ..data.logs.log import Log

_ID = re.compile(r"([0-9]{1,18})-([0-9a-f]{16})")
_DECISION = """
    SELECT d.token, d.time, e.timed_out,
        coalesce(l.reward, h.reward, CASE WHEN NOT e.timed_out THEN e.reward END)
    FROM decisions d LEFT JOIN events e ON e.decision = d.number
    LEFT JOIN held h ON h.decision = d.number LEFT JOIN late l ON l.decision = d.number
    WHERE d.number = ?"""
_SET_BACK = "UPDATE decisions SET time = :now WHERE number > :settled AND time > :now"
_ADD_DECISION = "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


class StoredDecision(NamedTuple):
    """What `Decider.decide` returns. It holds only what JSON can.

    Attributes:
        id: text to give to `reward`. It cannot be guessed.
        arm: as you named it, or its place in the list if it has no name. For a slate it is a
            list of those, and in a range it is the number.
        probability: the chance with which it was chosen. For a slate, each slot's given those
            above it; in a range, that of the agent's bin around the number.
        density: in a range, the density at the number.
    """

    id: str
    arm: Any
    probability: Any
    density: float | None = None


class Decider:
    """Makes and stores decisions, joins their rewards, and learns, over one SQLite file.

    Any number of threads and processes of one machine may use the file at once. `create` makes it.

    Args:
        allow_pickle: whether the file is trusted to hold a pickle, which can run any code.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with Decider.create(f"{folder}/offers.db", "uniform", ["basic", "pro"]) as decider:
    ...         decision = decider.decide({"age": 31, "town": "Oslo"})
    ...         decision.probability, decider.reward(decision.id, 12.5)
    (0.5, True)
    """

    def __init__(self, path: str | os.PathLike[str], *, allow_pickle: bool = False) -> None:
        self._trusted = flag("allow_pickle", allow_pickle)
        self._file = DeciderFile(path)
        self._replica = Replica(self._file, self._trusted)
        self._now = self._reading = 0.0  # As of this call: the time, and what its clock said.
        self._is_behind = False  # Whether more is due than one transaction took.
        with self._file.lock:
            try:
                self._replica.catch_up()
            except BaseException:
                self.close()
                raise

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        agent: Any = None,
        arms: Any = None,
        *,
        encoder: Encoder | None = None,
        slate: int | Slate | None = None,
        action_range: tuple[float, float] | None = None,
        floor: float | None = None,
        timeout: float | None = None,
        default_reward: float | None = None,
        reward_range: tuple[float, float] | None = None,
        offset: float | None = None,
        seed: int | None = None,
        durable: bool | None = None,
        exist_ok: bool = False,
        allow_pickle: bool = False,
    ) -> Self:
        """Make a new file, and open it.

        Args:
            agent: a name, an agent, or a saved agent's file; by default "auto". A trained one is
                copied, with its encoder and its arms.
            arms: those of a decision that lists none: names, or dicts of an `id` and features.
            encoder: for an untrained agent. Without one, columns are learned from the records.
            slate, action_range: for an untrained agent that is to choose several arms in order,
                or a number from low to high.
            floor: the share of play that is uniform. By default 0.05, or the agent's own if it
                has one.
            timeout, default_reward: a decision with no reward after so many seconds gets this
                one, by default 0. Hits and misses are learned at that same age.
            reward_range: rewards outside it are refused.
            offset: the agent's loss is this less the reward. By default 0, or 1 if an agent that
                learned on losses of 0 and 1 gets rewards of 1 and 0.
            seed: makes the draws repeatable. Give no two files the same.
            durable: wait for the disk in each call, as by default. Without it, a killed process
                still loses nothing, but a power cut may take the latest calls.
            exist_ok: open the file if it is there. A setting that is given must be the file's.
            allow_pickle: for an agent that holds estimators or functions.
        """
        given = {
            "agent": agent,
            "arms": arms,
            "encoder": encoder,
            "slate": slate,
            "action_range": action_range,
            "floor": floor,
            "timeout": timeout,
            "default_reward": default_reward,
            "reward_range": reward_range,
            "offset": offset,
            "seed": seed,
            "durable": durable,
        }
        if not (flag("exist_ok", exist_ok) and os.path.exists(os.path.expanduser(path))):
            try:
                create_file(path, *prepare(**given, allow_pickle=allow_pickle))
                return cls(path, allow_pickle=allow_pickle)
            except AlreadyThereError:
                if not exist_ok:
                    raise
        with (decider := cls(path, allow_pickle=allow_pickle)), decider._file.lock:
            check_unchanged(decider._file.name, decider._replica.catch_up(), given, allow_pickle)
        return decider

    def decide(self, record: Any = None, arms: Any = None) -> StoredDecision:
        """Choose for a record, among this round's `arms` or the usual ones. It is stored first."""
        stored = stored_record(record), (None, None) if arms is None else stored_arms(arms)
        with self._file.lock:
            decision, remember = self._when_up_to_date(self._decide, *stored)
            remember()
        return decision

    def reward(self, id: str, reward: Any) -> bool:
        """Store a decision's reward, to be learned when due. False if known already, or late.

        Another reward than the one that is stored is an error. A slate takes one for each slot,
        with None for a slot that was not seen.
        """
        if not (parts := isinstance(id, str) and _ID.fullmatch(id)):
            raise self._unknown(id)
        given = (self._checked_slots if self._file.settings.slate else self._checked_reward)(reward)
        with self._file.lock:
            decision = int(parts[1]), int(parts[2], 16)
            while (outcome := self._replica.write(self._reward, *decision, given)) == "again":
                pass
            while self._is_behind:
                self._replica.write(self._learn_due, False)
        if outcome == "late":
            warn(
                f"A reward came after the timeout of {self._file.settings.timeout:g} seconds, so "
                f"its decision stays a miss. cb-gym describe {self._file.name} counts such rewards."
            )
        return outcome == "taken"

    def probabilities(self, record: Any = None, arms: Any = None) -> dict[Any, float]:
        """Each arm's chance, were `decide` called now: in a slate's first slot, or each bin's."""
        plain = stored_record(record)[1], None if arms is None else stored_arms(arms)[1]
        with self._file.lock:
            return self._when_up_to_date(self._probabilities, *plain)

    def log(self) -> "Log":
        """The mature decisions, for `evaluate`, `fit_policy` and replay."""
        from ..data.logs.decided import read_decided

        return read_decided([self._file.path])

    def decisions(self) -> Any:
        """A DataFrame with a row for every decision, open ones too."""
        from ..data.logs.decided import decisions_of

        return decisions_of(self._file.path)

    def describe(self) -> dict[str, Any]:
        """Counts of decisions and rewards, and each arm's share and mature mean reward."""
        from ..data.logs.decided import summary_of

        return summary_of(self._file.path)

    @property
    def path(self) -> Path:
        """Of its file."""
        return self._file.path

    @property
    def rewards_learned(self) -> int:
        """From how many rewards and misses of this file the agent has learned."""
        with self._file.lock:
            self._file.refresh()
            if self._file.is_backup:
                return self._replica.catch_up().rewards
            return self._when_up_to_date(lambda: self._replica.caught_up().rewards)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a whole copy, while others go on. To restore it, copy it over the file."""
        with self._file.lock:
            self._file.copy_to(path)

    def close(self) -> None:
        """Let go of the file until the next call. All is stored already."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"path": os.fspath(self._file.path), "allow_pickle": self._trusted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Decider.__init__(self, **state)

    def __repr__(self) -> str:
        return f"<Decider of {self._file.settings.agent} on {self._file.name}>"

    def _when_up_to_date(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """What is due is committed apart from the step, which may be refused."""

        def at_once() -> list[Any]:
            self._tick()
            return [] if self._learn_due(True) else [step(*arguments)]

        if done := self._replica.write(at_once):
            return done[0]
        while self._is_behind:
            self._replica.write(self._learn_due, True)
        return self._replica.write(step, *arguments)

    # One transaction each.

    def _learn_due(self, with_silence: bool) -> int:
        """Return from how many decisions."""
        file, due = self._file, []
        if file.settings.offset is not None:
            with file.intact():
                due = [*islice(file.due(self._now, with_silence), AT_ONCE)]
        for number, reward, is_silence in due:
            self._replica.add_reward(number, reward, is_silence)
            file.execute("DELETE FROM held WHERE decision = ?", (number,))
        self._is_behind = len(due) == AT_ONCE
        return len(due)

    def _decide(self, record: tuple[str, Any], arms: tuple[Any, Any]) -> tuple[StoredDecision, Any]:
        """With what to do once it is committed: until then, another may yet take its number."""
        learner, round_, number = self._next_round(record[1], arms[1])
        choice, token = learner.act(round_, number), int.from_bytes(os.urandom(8)) >> 1
        chosen = json.dumps(choice.arm), *map(packed, choice[1:])
        when = max(self._now, self._reading)
        self._file.execute(_ADD_DECISION, (number, token, when, record[0], arms[0], *chosen))
        self._file.latest = number
        density = learner.choices.density(choice)
        made = StoredDecision(decision_id(number, token), choice.arm, choice.probability, density)
        return made, partial(learner.remember, token, round_)

    def _probabilities(self, record: Any, arms: Any) -> dict[Any, float]:
        learner, round_, number = self._next_round(record, arms)
        return learner.probabilities(round_, number)

    def _reward(self, number: int, token: int, reward: Any) -> str:
        file, settings, feedback = self._file, self._file.settings, self._file.feedback
        rows, best, self._is_behind = file.execute(_DECISION, (number,)), best_of(reward), False
        if not rows or rows[0][0] != token:
            raise self._unknown(decision_id(number, token))
        with file.intact(f", at decision {number:,}"):
            decided, is_missed, known = float(rows[0][1]), rows[0][2], unpacked(rows[0][3])
        if known is not None and known != reward:
            raise InputError(
                f"The decision {decision_id(number, token)} has the reward {packed(known)} "
                f"already, so it cannot get {packed(reward)}. Add up a decision's rewards before "
                "you give them."
            )
        if known is not None:
            return "known"
        if settings.offset is None and (shown := with_offset(settings, reward)):
            file.change(shown)
            return "again"
        self._tick()
        is_late = settings.timeout and self._now >= decided + settings.timeout
        if is_late or is_missed:
            file.execute("INSERT INTO late VALUES (?, ?, ?)", (number, self._now, packed(reward)))
        if is_late:
            return "late"
        self._replica.caught_up().check_reward(reward, feedback)
        if best is not None:
            feedback.hear(file.latest - number, best)
        is_held = settings.offset is None or (feedback.holds and number > feedback.settled)
        if is_held and not is_missed:
            self._hold(number, reward, self._now - decided)
        self._learn_due(False)  # Silence can wait: this may be the first reward of a batch.
        # One is missed if its silence was presumed a miss, or the clock was ahead.
        if reward != settings.miss if is_missed else not is_held:
            self._replica.add_reward(number, reward, timed_out=False, again=bool(is_missed))
        return "taken"

    # Their parts.

    def _hold(self, number: int, reward: Any, age: float) -> None:
        """Until it is due, which it may be at once."""
        file, feedback = self._file, self._file.feedback
        is_next = file.settings.offset is not None and number == feedback.settled + 1
        if is_next and feedback.settle(number, file.latest, age, True) == "learn":
            self._replica.add_reward(number, reward, timed_out=False)
        else:
            file.execute("INSERT INTO held VALUES (?, ?)", (number, packed(reward)))

    def _tick(self) -> None:
        """Once a call, or a wrong clock would bear itself out."""
        feedback = self._file.feedback
        self._now = self._reading = time.time()
        if feedback.timeout:
            before, self._now = max(feedback.clock, default=0), feedback.tick(self._reading)
            if max(self._now, self._reading) < before:
                self._file.execute(_SET_BACK, {"now": self._now, "settled": feedback.settled})

    def _next_round(self, record: Any, arms: Any) -> tuple[Learner, Request, int]:
        learner = self._replica.caught_up()
        if learner.needs_candidates(arms):
            learner = self._replica.take_candidates(learner)
        round_ = learner.read(record, arms)
        if learner.lacks_room(round_):
            self._replica.add_room(learner, len(round_.names))
        return learner, round_, self._file.latest + 1

    def _checked_slots(self, rewards: Any) -> list[float | None]:
        size = len(self._file.settings.slate or ())
        given = rewards.tolist() if isinstance(rewards, np.ndarray) else rewards
        if not isinstance(given, list | tuple) or len(given) != size:
            raise InputError(
                f"A slate's reward is a list with one for each of its {size} slots, and None for "
                f"one that was not seen; not {rewards!r:.60}."
            )
        return [None if is_gap(each) else self._checked_reward(each) for each in given]

    def _checked_reward(self, reward: Any) -> float:
        is_number = type(reward) is float or isinstance(reward, Real | np.bool_ | Decimal)
        if not (is_number and reward == reward and abs(reward) <= LARGEST):
            raise InputError(f"A reward is a number, of at most ±{LARGEST:g}, not {reward!r:.60}.")
        value, (low, high) = float(reward), self._file.settings.reward_range
        if (low is not None and value < low) or (high is not None and value > high):
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            raise InputError(
                f"The reward {value:g} is outside this decider's range [{low:g}, {high:g}], which "
                "reward_range= sets in Decider.create."
            )
        return value

    def _unknown(self, id: Any) -> InputError:
        return InputError(f"Unknown id {id!r:.60}: no decision in {self._file.name} has it.")
