"""From a stored record and its arms to the context and the mask that an agent takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.contexts.candidates import check_offers, names_of
from ..core.errors import InputError, unknown
from ..core.spec import UNBOUNDED, Spec
from ..data.logs.decider_file import Settings

LARGEST = 1e15  # Of a reward or a feature. Models keep sums of squares in float32.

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


class Rounds:
    """The agent reads records itself, by its encoder or its layout of candidates."""

    def __init__(self, spec: Spec, settings: Settings) -> None:
        self.version, self._settings = 0, settings
        self._usual = settings.names or (settings.arms and names_of(settings.arms)) or []
        self._fixed = settings.names or (self._usual if spec.candidates is None else [])
        self._places = {str(name): at for at, name in enumerate(self._fixed)}
        self._usual_mask = self._allowing(settings.arms) if settings.arms and self._places else None
        self.set_spec(spec)

    def set_spec(self, spec: Spec) -> None:
        self._spec, self._contexts, self.version = spec, spec.contexts, self.version + 1
        sizes = np.maximum(np.abs(spec.bounds[0]), np.abs(spec.bounds[1])).max(initial=1)
        is_known = sizes < UNBOUNDED and spec.candidates is None
        self._largest = max(_FARTHEST * float(sizes), 1) if is_known else LARGEST

    def read(self, record: Any, arms: list[Any] | None) -> Request:
        settings = self._settings
        if settings.action_range:
            if arms is not None:
                raise InputError("This decider chooses a number, so it takes no arms=.")
        elif arms is None and not self._usual:
            raise InputError("This decider was created with no arms, so give them, as arms=[...].")
        if settings.learns_columns and type(record) is not dict:
            raise InputError(
                "This decider learns its columns by name, so a record is a dict, a Series or a "
                f"frame of one row, not {record!r:.60}."
            )
        if self._fixed and has_features(arms or settings.arms):
            raise InputError(
                f"{settings.agent} has fixed arms, and reads no features of theirs. Give names, or "
                "use an agent of candidates, such as auto or squarecb."
            )
        count, slots = len(arms or settings.arms or self._usual), len(settings.slate or ())
        if count < slots:
            raise InputError(f"A slate of {slots} is longer than this round's {count} arm(s).")
        names = self._usual if arms is None or self._fixed else names_of(arms)
        return Request(record, arms, names)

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
                f"{self._largest:.3g} and would wreck its model. Correct it, or give None."
            )

    def check_usual_arms(self) -> None:
        if self._settings.arms:
            self.read({}, None)

    def _read(self, round_: Request) -> tuple[Any, Any]:
        spec, record = self._spec, round_.record
        if spec.candidates is None:
            is_blank = not spec.context_size and spec.encoder is None and record == {}
            return self._contexts.read([] if is_blank else record)
        arms = round_.arms or self._settings.arms or []
        rows = spec.candidates.read(record, arms, max(len(arms), spec.n_arms))
        check_offers(rows[None])
        return rows, rows

    def _mask(self, round_: Request) -> np.ndarray | None:
        if self._spec.candidates is not None:
            count, room = len(round_.names), self._spec.n_arms
            return None if count >= room else np.arange(room) < count
        return self._usual_mask if round_.arms is None else self._allowing(round_.arms)

    def _allowing(self, arms: list[Any]) -> np.ndarray | None:
        mask = np.zeros(len(self._places), np.bool_)
        for name in names_of(arms):
            if str(name) not in self._places:
                raise InputError(
                    f"{unknown('arm', name, self._places)} This agent has fixed arms. New ones "
                    "need a decider of auto or squarecb, say, created by name with no encoder."
                )
            mask[self._places[str(name)]] = True
        return None if mask.all() else mask


def has_features(arms: list[Any] | None) -> bool:
    return any(type(arm) is dict and arm.keys() - {"id"} for arm in arms or ())
