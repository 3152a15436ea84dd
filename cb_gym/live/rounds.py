"""From a stored record and its arms to the context and the mask that an agent takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.contexts.candidates import MOST_VALUES, check_offers, names_of
from ..core.contexts.context import UNBOUNDED
from ..core.errors import InputError, unknown
from ..core.spec import Spec
from ..data.columns.column import Unseen
from ..data.logs.decider_settings import LARGEST, Settings, arm_names

_FARTHEST = 1e4  # As a multiple of the largest value that the agent was told of.


@dataclass(slots=True)
class Request:
    """`arms` are None where they are the usual ones. `version` dates the contexts and the mask.

    `context` is as the agent takes it, and `seen` as its kernels do.
    """

    record: Any
    arms: list[Any] | None
    names: list[Any]
    context: Any = None
    seen: Any = None
    mask: np.ndarray | None = None
    version: int = -1

    def name(self, place: int) -> Any:
        return place if self.names[place] is None else self.names[place]

    def place(self, arm: Any) -> int:
        return [str(self.name(at)) for at in range(len(self.names))].index(str(arm))


class Rounds:
    """Of an agent with fixed arms, which reads records itself, by its encoder."""

    are_candidates, has_arms = False, True

    def __init__(self, spec: Spec, settings: Settings) -> None:
        self.version, self._settings = 0, settings
        self._usual = settings.names or (settings.arms and names_of(settings.arms)) or []
        self.set_spec(spec)

    def set_spec(self, spec: Spec) -> None:
        self._spec, self._contexts, self.version = spec, spec.contexts, self.version + 1
        sizes = np.maximum(np.abs(spec.bounds[0]), np.abs(spec.bounds[1])).max(initial=1)
        self._largest = max(_FARTHEST * float(sizes), 1) if sizes < UNBOUNDED else LARGEST

    def read(self, record: Any, arms: list[Any] | None) -> Request:
        if self._settings.learns_columns and type(record) is not dict:
            raise InputError(
                "This decider learns its columns by name, so a record is a dict, a Series or a "
                f"frame of one row, not {record!r:.60}."
            )
        return Request(record, arms, self._names(arms))

    def encode(self, round_: Request) -> None:
        """Bring its context and its mask up to date."""
        if round_.version != self.version:
            round_.context, round_.seen = self._read(round_)
            round_.mask, round_.version = self._mask(round_), self.version

    def check(self, round_: Request) -> None:
        """Refuse a new round from which an agent could not safely learn."""
        values = self._contexts.values(round_.seen)
        if self._settings.learns_columns or values.dtype.hasobject:
            return
        if np.vdot(values, values) <= self._largest**2:
            return
        if not (largest := np.abs(values).max()) <= self._largest:
            names, at = self._spec.feature_names, int(np.abs(values).argmax())
            which = f"feature {names[at]!r}" if names and values.shape == (len(names),) else "value"
            raise InputError(
                f"The record's {which} is {largest:.3g} as the agent sees it, which is beyond "
                f"{self._largest:.3g} and would corrupt its model. Correct it, or give None."
            )

    @property
    def fixed_names(self) -> list[Any]:
        return [] if self.are_candidates else self._usual

    def check_usual_arms(self) -> None:
        if self._settings.arms:
            self._mask(self.read({}, None))

    def known(self, arms: list[Any]) -> list[Any]:
        """Those of another agent's round that this one can be told of."""
        return [name for name in arm_names(arms) if str(name) in self._places]

    def unseen(self, round_: Request, action: Any) -> Iterable[Unseen]:
        """The fields and values of a played round that have no feature."""
        return {*self._spec.encoder.unseen(round_.record)}  # type: ignore[union-attr]

    def _names(self, arms: list[Any] | None) -> list[Any]:
        if has_features(self._offered(arms)):
            raise InputError(
                f"{self._settings.agent} has fixed arms, and reads no features of theirs. Give "
                "names, or use an agent of candidates, such as auto or squarecb."
            )
        return self._usual

    def _offered(self, arms: list[Any] | None) -> list[Any]:
        if not (offered := arms or self._settings.arms or self._usual):
            raise InputError("This decider was created with no arms, so give them, as arms=[...].")
        if (count := len(offered)) < (slots := self._settings.kind.size):
            raise InputError(f"A slate of {slots} is longer than this round's {count} arm(s).")
        return offered

    def _read(self, round_: Request) -> tuple[Any, Any]:
        is_blank = not self._spec.context_size and self._spec.encoder is None
        return self._contexts.read([] if is_blank and round_.record == {} else round_.record)

    def _mask(self, round_: Request) -> np.ndarray | None:
        return self._usual_mask if round_.arms is None else self._allowing(round_.arms)

    @cached_property
    def _usual_mask(self) -> np.ndarray | None:
        return self._allowing(self._settings.arms) if self._settings.arms else None

    @cached_property
    def _places(self) -> dict[str, int]:
        return {str(name): at for at, name in enumerate(self._usual)}

    def _allowing(self, arms: list[Any]) -> np.ndarray | None:
        mask = np.zeros(len(self._places), np.bool_)
        for name in names_of(arms):
            if str(name) not in self._places:
                raise InputError(
                    f"{unknown('arm', name, self._places)} This agent has fixed arms. New ones "
                    "need configure(arms=...), or an agent of candidates, such as auto."
                )
            mask[self._places[str(name)]] = True
        return None if mask.all() else mask


class NumberRounds(Rounds):
    has_arms = False

    def _names(self, arms: list[Any] | None) -> list[Any]:
        if arms is not None:
            raise InputError("This decider chooses a number, so it takes no arms=.")
        return []


class CandidateRounds(Rounds):
    """Of an agent that reads records and arms by its layout of candidates."""

    are_candidates = True

    def set_spec(self, spec: Spec) -> None:
        super().set_spec(spec)
        self._layout: Any = spec.candidates
        self._largest = LARGEST

    def known(self, arms: list[Any]) -> list[Any]:
        return arms

    def unseen(self, round_: Request, action: Any) -> Iterable[Unseen]:
        """Every category has a feature, so only a field or its length can be new."""
        layout, arms, found = self._layout, self._offered(round_.arms), set()
        played = (arms[at] for at in np.ravel(action) if type(arms[at]) is dict)
        for of_arm, fields in [(False, round_.record), *((True, arm) for arm in played)]:
            encoder, kinds = layout.encoders[of_arm], (layout.context, layout.arms)[of_arm]
            found |= {x for x in encoder.unseen(fields) if f"{x[0]}=" not in kinds and x[0] != "id"}
            values = encoder.by_column(fields).items()
            longer = (name for name, x in values if kinds[name][1] < min(len(x), MOST_VALUES))
            found |= {*map(Unseen, longer)}
        return found

    def _names(self, arms: list[Any] | None) -> list[Any]:
        offered = self._offered(arms)
        return self._usual if arms is None else names_of(offered)

    def _read(self, round_: Request) -> tuple[Any, Any]:
        arms = self._offered(round_.arms)
        rows = self._layout.read(round_.record, arms, max(len(arms), self._spec.n_arms))
        check_offers(rows[None])
        return rows, self._contexts.seen(rows)

    def _mask(self, round_: Request) -> np.ndarray | None:
        count, room = len(round_.names), self._spec.n_arms
        return None if count >= room else np.arange(room) < count


def rounds_of(spec: Spec, settings: Settings) -> Rounds:
    kind = CandidateRounds if spec.candidates else NumberRounds if spec.action_range else Rounds
    return kind(spec, settings)


def has_features(arms: list[Any] | None) -> bool:
    return any(type(arm) is dict and arm.keys() - {"id"} for arm in arms or ())
