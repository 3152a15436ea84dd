"""`Decider.configure`: other settings for all processes, and a learner that suits them."""

from dataclasses import replace
from typing import Any

from ..compiled.checked_agent import CheckedAgent
from ..core.errors import InputError
from ..core.registry import agent_label
from ..core.settings import number, positive
from ..data.logs.decider_file import DeciderFile, Snapshot
from ..data.logs.decider_settings import Settings, arm_names
from .creation import operated, own_copy, prepare, takes_any_arms, with_offset
from .learner import Learner
from .records import stored_arms
from .replica import Replica
from .rounds import has_features

_SO_FAR = 2**62  # The last decision, until the transaction that knows it.
_LEARNED = "SELECT count(*) FROM outcomes WHERE learned > 0 AND learned <= ?"
_KEPT: tuple[str, ...] = "holdout", "control", "salt", "holdout_since", "retention", "learns_until"
_KEPT += "budget", "budget_since"


class Change:
    """`learner` takes long, and runs while others go on. `store` runs in the transaction."""

    def __init__(self, file: DeciderFile, replica: Replica, trusted: bool, **given: Any) -> None:
        self._file, self._replica, self._trusted = file, replica, trusted
        self._agent, arms, floor, timeout = map(given.pop, ("agent", "arms", "floor", "timeout"))
        self._arms = None if arms is None else stored_arms(arms)[1]
        self._floor = None if floor is None else number("floor", floor, 0, 1)
        self._timeout = None if timeout is None else positive("timeout", timeout)
        self._operation = given
        self._origin: Snapshot | None = None

    def learner(self, old: Learner) -> Learner:
        was, arms, self._origin = old.settings, self._arms or old.settings.arms, None
        was.kind.check_arms(self._arms)
        floor = was.floor if self._floor is None else self._floor
        settings = replace(was, arms=arms, floor=floor, timeout=self._timeout or was.timeout)
        is_untrained = was.was_untrained or was.learns_columns
        is_new = self._agent is not None or (arms != was.arms and is_untrained)
        if (is_new or arms != was.arms) and was.usual:
            settings = replace(settings, earlier_arms=[*was.earlier_arms, [_SO_FAR, was.usual]])
        if is_new:
            settings = self._with_another_agent(old, settings)
        frozen_at = 0 if self._agent is not None else old.events
        settings = operated(settings, _SO_FAR, frozen_at, **self._operation)
        if settings.budget != was.budget and not (is_new or isinstance(old.agent, CheckedAgent)):
            raise InputError(f"{was.agent} is frozen, so it cannot adapt to a budget.")
        if self._origin is None:
            fresh = old.copy(settings)
            fresh.rounds.check_usual_arms()
            resumes = was.learns_until is not None and settings.learns_until is None
            if not resumes:
                return fresh
            fresh = self._replica.relearned(fresh)
        else:
            fresh = Learner.of(self._origin, settings, self._file.name, self._trusted)
            fresh.rounds.check_usual_arms()
            others = [each for _, each in settings.earlier_arms if each != arms]
            among = settings.names is None and fresh.rounds.has_arms
            among = among and bool(others or self._replica.arms_vary(arms))
            fresh = fresh.taught(self._replica.history(settings, 0, old.events), among)
        with self._file.reading():
            last = old.events if settings.learns_until is None else settings.learns_until
            count = self._file.execute(_LEARNED, (min(last, old.events),))[0][0]
        fresh.events, fresh.rewards = old.events, count
        return fresh

    def store(self, fresh: Learner) -> None:
        file, own = self._file, fresh.settings
        since: Any = {
            name: min(getattr(own, name), file.latest)
            for name in ("agent_since", "holdout_since", "budget_since")
        }
        eras = [[min(last, file.latest), arms] for last, arms in own.earlier_arms]
        salt = own.salt.replace(str(_SO_FAR), str(file.latest))
        file.change(
            replace(own, agent=agent_label(fresh.agent), earlier_arms=eras, salt=salt, **since)
        )
        file.progress.sweep_at = 0.0
        if self._origin is not None:
            file.keep(self._origin, "origin")

    def _with_another_agent(self, old: Learner, settings: Settings) -> Settings:
        """The present one starts afresh, if only the arms are new."""
        was, spec, arms = old.settings, old.agent.spec, settings.arms
        if self._agent is None:
            (agent := old.agent)._set_spec(None)
        else:
            agent = own_copy(self._agent, self._trusted)
        terms: dict[str, Any] = dict.fromkeys(("encoder", "slate", "action_range", "offset"))
        if not agent.ready and (was.was_untrained or was.learns_columns):
            terms = {"slate": spec.slate, "action_range": spec.action_range, "offset": was.offset}
            terms["encoder"] = None if was.learns_columns else spec.encoder
            if not (has_features(arms) or (was.learns_columns and takes_any_arms(agent))):
                earlier = [each for _, each in settings.earlier_arms]
                every = [
                    x for each in (was.names or [], *earlier, arms or []) for x in arm_names(each)
                ]
                arms = [*{str(name): name for name in every}.values()] or None
        elif not agent.ready and isinstance(agent, CheckedAgent):
            agent.reset(spec, seed=was.seed)  # It reads records as the trained one did.
            terms["offset"], arms = was.offset, was.names or arms
        low, high = was.reward_range
        ends = float("-inf" if low is None else low), float("inf" if high is None else high)
        new, self._origin = prepare(
            agent,
            arms=arms,
            floor=settings.floor,
            timeout=settings.timeout,
            default_reward=was.default_reward if settings.timeout else None,
            reward_range=None if low is high is None else ends,
            seed=was.seed,
            durable=was.durable,
            allow_pickle=self._trusted,
            **terms,
        )
        if new.kind.terms != was.kind.terms:
            raise InputError("The new agent must choose as the old did: the same slate or range.")
        if new.offset is None and (heard := self._file.feedback).heard:
            new = with_offset(new, heard.most or heard.least) or replace(new, offset=1.0)
        kept = {name: getattr(was, name) for name in _KEPT}
        return replace(
            new, arms=settings.arms, earlier_arms=settings.earlier_arms, agent_since=_SO_FAR, **kept
        )
