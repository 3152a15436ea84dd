"""`cb_gym.Decider`: decisions now, rewards later, and one learner for all processes."""

import contextlib
import hashlib
import json
import os
import re
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from uuid import UUID

from ..core.actions.slates import Slate
from ..core.errors import InputError, RunError, warn
from ..core.round_checks import checked_spend
from ..core.settings import flag
from ..data.encoder import Encoder
from ..data.logs.decider_file import DeciderFile, create_file, decision_id, new_token, store_at
from ..data.logs.decider_settings import arm_names, packed
from ..data.logs.ledger import AT_ONCE, Ledger
from ..data.logs.store import AlreadyThereError
from .changes import Change
from .choices import Choice
from .creation import check_unchanged, prepare, with_offset
from .learner import Learner
from .records import stored_arms, stored_record
from .replica import FEW, Replica
from .rounds import Request

if TYPE_CHECKING:
    from ..data.logs.log import Log

_ID = re.compile(r"([0-9]{1,18})-([0-9a-f]{16})")
_LONGEST_NAME, _MOST_FORGOTTEN = 1000, 10_000
_READ_IN_TURN = 64  # A round of more arms is read before the transaction, for which others wait.
_LEARNED_AFTER = 2  # So few that are due share a decision's transaction, and do not inform it.


class StoredDecision(NamedTuple):
    """What `Decider.decide` returns. It holds only what JSON can.

    Attributes:
        id: text to give to `reward`. It cannot be guessed.
        arm: as you named it, or its place in the list if it has no name. For a slate it is a
            list of those, and in a range it is the number.
        probability: the chance with which it was chosen. For a slate, each slot's given those
            above it; in a range, that of the agent's bin around the number.
        density: in a range, the density at the number.
        held_out: whether it got the control, in place of the agent's choice.
    """

    id: str
    arm: Any
    probability: Any
    density: float | None = None
    held_out: bool = False


class Decider:
    """Makes and stores decisions, joins their rewards, and learns, over one store.

    Any number of threads and processes may use the store at once. `create` makes it.

    Args:
        path: an SQLite file, for one machine; or a `postgresql://` URL, for many.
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
        self._ledger = Ledger(self._file)
        self._replica = Replica(self._file, self._ledger, self._trusted)
        try:
            with self._replica.working():
                self._replica.caught_up()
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
        holdout: float | None = None,
        control: Any = None,
        retention: float | None = None,
        learn: bool | None = None,
        budget: float | None = None,
        exist_ok: bool = False,
        allow_pickle: bool = False,
    ) -> Self:
        """Make a new store, and open it.

        Args:
            agent: a name, an agent, or a saved agent's file; by default "auto". A trained one is
                copied, with its encoder and its arms.
            arms: those of a decision that lists none: names, or dicts of an `id` and features.
            encoder: for an untrained agent. Without one, columns are learned from the records.
            slate, action_range: for an untrained agent that is to choose several arms in order,
                or a number from low to high.
            floor: the share of play that is uniform. By default 0.05, or the agent's own if it
                has one; and 0 for a policy that was fitted to a budget.
            timeout, default_reward: a decision with no reward after so many seconds gets this
                one, by default 0. It is learned sooner, once most hits of its age have come.
            reward_range: rewards outside it are refused.
            offset: the agent's loss is this less the reward. By default 0, or 1 if an agent that
                learned on losses of 0 and 1 gets rewards of 1 and 0.
            seed: makes it repeatable, so decisions wait for refits. Give no two stores the same.
            durable: wait for the disk in each call, as by default. Without it, a killed process
                still loses nothing, but a power cut may take the latest calls.
            holdout, control: the share of units that always get one arm, by default the first.
            retention: decisions are deleted after so many seconds.
            budget: the mean spend per decision that the agent keeps to. Rewards then need `spend`.
            learn: False serves the agent as it is, and only logs.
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
            "holdout": holdout,
            "control": control,
            "retention": retention,
            "learn": learn,
            "budget": budget,
        }
        with contextlib.closing(store := store_at(path)), store.lock:
            try:
                if is_new := not (flag("exist_ok", exist_ok) and store.exists()):
                    create_file(store, *prepare(**given, allow_pickle=allow_pickle))
            except AlreadyThereError:
                if is_new := not exist_ok:
                    raise
        decider = cls(path, allow_pickle=allow_pickle)
        if not is_new:
            with decider, decider._replica.working():
                check_unchanged(store.name, decider._replica.caught_up(), given, allow_pickle)
        return decider

    def decide(self, record: Any = None, arms: Any = None, *, unit: Any = None) -> StoredDecision:
        """Choose for a record, among this round's `arms` or the usual ones. It is stored first.

        `unit` says who it is for, as text or a whole number. A unit stays in or out of the
        hold-out, and `forget` goes by it.
        """
        text, plain = stored_record(record)
        offered, arms = (None, None) if arms is None else stored_arms(arms)
        unit = None if unit is None else json.dumps(_name("unit", unit))
        waits = self._file.settings.seed is not None
        made = self._serve(self._decide, plain, arms, waits, text, offered, unit)
        self._keep_up(works=waits, waits=waits)
        return made

    def reward(self, id: str, reward: Any, *, spend: float | None = None, key: Any = None) -> bool:
        """Store a decision's reward, to be learned when due. False if known already, or late.

        Another reward than the one that is stored is an error, unless it has a `key` of its own,
        such as an order's number: rewards with different keys add up. A slate takes one for each
        slot, with None for a slot that was not seen. `spend` is what it used up; a decision that
        gets no reward has spent nothing.
        """
        decision, given = self._parsed(id), self._file.settings.kind.checked_reward(reward)
        key = "" if key is None else _name("key", key)
        told = given, None if spend is None else float(checked_spend(spend)), key
        replica, query = self._replica, self._ledger.query_of(decision[0])
        while (outcome := replica.transact(self._reward, *decision, *told, first=query)) == "again":
            replica.keep_up(works=True)
        self._keep_up(works=True)
        if outcome == "late":
            warn(
                f"A reward came after the timeout of {self._file.settings.timeout:g} seconds, so "
                f"it does not count. cb-gym describe {self._file.name} counts such rewards."
            )
        return bool(outcome == "taken")

    def cancel(self, id: str) -> bool:
        """A decision was never shown, so it is no miss and is in no log. False if known already."""
        ledger, decision = self._ledger, self._parsed(id)
        return bool(self._replica.transact(lambda: ledger.cancel(ledger.entry(*decision))))

    def probabilities(self, record: Any = None, arms: Any = None) -> dict[Any, float]:
        """Each arm's chance, outside the hold-out: in a slate's first slot, or each bin's."""
        plain = stored_record(record)[1], None if arms is None else stored_arms(arms)[1]
        self._settle()
        return self._serve(lambda own, x: own.probabilities(x, self._file.latest + 1), *plain, True)

    def configure(
        self,
        *,
        agent: Any = None,
        arms: Any = None,
        floor: float | None = None,
        timeout: float | None = None,
        holdout: float | None = None,
        control: Any = None,
        retention: float | None = None,
        learn: bool | None = None,
        budget: float | None = None,
    ) -> None:
        """Change those of `create`'s settings that are given, for all processes.

        Open decisions keep their ids. A new agent first learns the stored history, while the old
        one goes on deciding. A `budget` of `math.inf` lifts it.
        """
        given = {"agent": agent, "arms": arms, "floor": floor, "timeout": timeout, "learn": learn}
        given |= {"holdout": holdout, "control": control, "retention": retention, "budget": budget}
        change = Change(self._file, self._replica, self._trusted, **given)
        self._settle()
        with self._replica.working():
            while not self._replica.replace(change.learner, change.store):
                pass

    def forget(self, unit: Any) -> int:
        """Delete the decisions of a unit, or of a list of units, and return how many there were.

        The agent is trained again without them, and the store is written anew.
        """
        listed = unit if isinstance(unit, list | tuple | set) else [unit]
        if not 0 < len(listed) <= _MOST_FORGOTTEN:
            raise InputError(f"forget takes 1 to {_MOST_FORGOTTEN:,} units, not {len(listed):,}.")
        file, units = self._file, tuple(json.dumps(_name("unit", each)) for each in listed)
        which = f"d.unit IN ({', '.join('?' * len(units))})"
        self._settle()
        with self._replica.working():
            with file.reading():
                count = file.execute(f"SELECT count(*) FROM decisions d WHERE {which}", units)[0][0]
            if count:
                self._replica.erase((which, units))
            with file.lock:  # Even for none, since an earlier call may have been cut short.
                file.store.scrub(thoroughly=True)
        return int(count)

    def agent(self) -> Any:
        """A copy of the agent, with all that it has learned. Its losses are `offset` − reward."""
        learner = self._learned()
        with self._file.lock:
            learner = learner.copy()
        return learner.public_copy(self._file.latest + 1)

    def log(self) -> "Log":
        """The agent's mature decisions, for `evaluate`, `fit_policy` and replay."""
        from ..data.logs.decided import read_decided

        return read_decided([self._file.store.address])

    def decisions(self) -> Any:
        """A DataFrame with a row for every decision, open ones too."""
        from ..data.logs.decided import decisions_of

        return decisions_of(self._file.store.address)

    def describe(self) -> dict[str, Any]:
        """Counts of decisions and rewards, and each arm's share and mature mean reward."""
        from ..data.logs.decided import summary_of

        return summary_of(self._file.store.address)

    def report(self, by: str = "day") -> Any:
        """A DataFrame of traffic and mature mean rewards, by "hour", "day", "week" or "month".

        `lift` is the agent's mean reward less the hold-out's, over all decisions so far. It lies
        between `lift_low` and `lift_high` with 95% confidence, however often you look.
        """
        from .lift import report_of

        return report_of(self._file.store.address, by)

    @property
    def path(self) -> Any:
        """The path of its file; or its URL, without the password."""
        return self._file.store.path

    @property
    def rewards_learned(self) -> int:
        """From how many rewards and misses of this store the agent has learned."""
        return self._learned().rewards

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a whole copy to an SQLite file, while others go on.

        It opens in a read-only folder. Restoring it leaves an empty `-lock` file beside it.
        """
        with contextlib.closing((own := DeciderFile(self._file.store.address)).store):
            own.copy_to(path)

    def close(self) -> None:
        """Close the connection until the next call. All is stored already."""
        with self._replica.working():
            self._file.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self._file.store.address, "allow_pickle": self._trusted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Decider.__init__(self, **state)

    def __repr__(self) -> str:
        return f"<Decider of {self._file.settings.agent} on {self._file.name}>"

    def _keep_up(self, works: bool, waits: bool = False) -> None:
        try:
            self._replica.keep_up(works, waits)
        except RunError:  # The call's own work is stored, and the next call will meet this too.
            return

    def _settle(self) -> None:
        """Learn all that is due."""
        self._replica.transact(self._tick_and_settle)
        self._replica.keep_up(works=True, waits=True)

    def _learned(self) -> Learner:
        with self._file.reading():
            is_backup = self._file.store.is_backup
        if not is_backup:
            self._settle()
        with self._replica.working():
            return self._replica.caught_up()

    def _serve(self, step: Any, record: Any, arms: Any, waits: bool, *stored: Any) -> Any:
        """Run `step` on the learner and the round, in a transaction: mostly in the first."""
        file, replica = self._file, self._replica

        def at_once() -> Any:
            is_ready = replica.is_current and len(arms or ()) <= _READ_IN_TURN
            if stored:  # `probabilities` has settled already.
                self._tick_and_settle()
            if is_ready and len(self._ledger.added) <= _LEARNED_AFTER and not replica.is_behind:
                return in_turn(self._read(record, arms))
            return None

        def in_turn(round_: Request | None) -> Any:
            if round_ is None or not replica.is_fit or (learner := replica.learner) is None:
                return None
            if (room := learner.better_room(round_)) and (
                replica.is_current or room > learner.agent.spec.n_arms
            ):
                self._ledger.add_event(None, room=room)
                return room
            return step(learner, round_, *stored)

        made = replica.transact(at_once)
        while made is None or type(made) is int:
            replica.keep_up(works=waits, waits=waits or made is not None)
            with file.lock:
                wants_candidates = replica.is_fit and replica.learner.needs_candidates(arms)  # type: ignore[union-attr]
                made = replica.transact(in_turn, self._read(record, arms))
            if wants_candidates:
                with replica.working():
                    replica.replace(lambda old: replica.relearned(old, among_candidates=True))
        return made

    def _read(self, record: Any, arms: Any) -> Request | None:
        learner = self._replica.learner
        if learner is None or not self._replica.is_fit or learner.needs_candidates(arms):
            return None
        return learner.read(record, arms)

    def _parsed(self, id: Any) -> tuple[int, int]:
        if not (parts := isinstance(id, str) and _ID.fullmatch(id)):
            raise self._ledger.unknown(id)
        return int(parts[1]), int(parts[2], 16)

    # Within a transaction.

    def _tick_and_settle(self) -> None:
        self._ledger.tick()
        self._replica.is_behind = self._ledger.settle(FEW)

    def _decide(self, learner: Learner, round_: Request, *stored: Any) -> StoredDecision:
        (record, arms, unit), settings = stored, self._file.settings
        number, token, held_out = self._file.latest + 1, new_token(), None
        if settings.holdout:
            names = arm_names(round_.arms or settings.usual)
            choice = Choice(*settings.kind.control(settings.control, names), None)
            digest = hashlib.sha256(f"{settings.salt} {unit or number}".encode()).digest()
            held_out = int(int.from_bytes(digest[:8]) < settings.holdout * 2**64)
        if not held_out:
            choice = learner.act(round_, number)
            learner.remember(token, round_)
        chosen = json.dumps(choice.arm), *map(packed, choice[1:])
        self._ledger.add_decision(token, record, arms, *chosen, unit, held_out)
        shown = choice.arm, choice.probability, learner.choices.density(choice), bool(held_out)
        return StoredDecision(decision_id(number, token), *shown)

    def _reward(self, number: int, token: int, reward: Any, spend: Any, key: str) -> str:
        file, ledger, learner = self._file, self._ledger, self._replica.learner
        if learner is None or not self._replica.is_fit:
            return "again"
        if not ledger.is_new(entry := ledger.entry(number, token), reward, spend, key):
            return "known"
        if file.settings.budget and number > file.settings.budget_since and not entry.held_out:
            checked_spend(spend)
        if file.settings.offset is None and (shown := with_offset(file.settings, reward)):
            file.change(shown)
            return "again"
        ledger.tick()
        if not (is_late := ledger.is_late(entry)):
            learner.check_reward(reward, file.feedback)
        ledger.add_reward(entry, reward, spend, key)
        # Silence can wait: this may be the first reward of a batch.
        ledger.settle(AT_ONCE, with_silence=False)
        return "late" if is_late else "taken"


def _name(what: str, value: Any) -> str:
    is_plain = isinstance(value, str | Integral | UUID) and not isinstance(value, bool)
    if not (is_plain and 0 < len(text := str(value)) <= _LONGEST_NAME):
        raise InputError(
            f"A {what} is a whole number, or text of 1 to {_LONGEST_NAME:,} characters; not "
            f"{value!r:.60}."
        )
    return text
