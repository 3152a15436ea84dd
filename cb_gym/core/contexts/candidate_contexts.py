"""Contexts of rounds that offer their own arms, packed as `Candidates` lays them out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError, warn
from ..round_checks import checked_context
from ..wording import listed
from .candidates import BUCKETS, Candidates, check_offers, ids_in, offered_in
from .context import UNBOUNDED, Context
from .context_type import MOST_LISTED, ContextType


@dataclass(eq=False)
class CandidateContexts(ContextType):
    """A row for each of a round's candidates. Rows of padding may be left out.

    Kernels get those rows, or with `as_features` numbers that stand for their codes.
    """

    layout: Candidates
    as_features: bool

    def check(self, spec: Any) -> None:
        width = self.layout.n_features if self.as_features else self.layout.width
        if spec.context_shape != (spec.n_arms, width) or spec.sparse:
            raise InputError(f"{self.layout} gives no context of shape {spec.context_shape}.")
        super().check(spec)

    @property
    def values_a_round(self) -> int:
        return self.shape[0] * (self.layout.n_features if self.as_features else self.shape[1])

    @property
    def number_places(self) -> np.ndarray:
        return np.concatenate(self.layout.number_places)

    def projected(self, spec: Any, most: int) -> Any:
        shape, bounds = (spec.n_arms, self.layout.n_features), (-UNBOUNDED, UNBOUNDED)
        return replace(spec, context_shape=shape, bounds=bounds, as_features=True)

    def for_agent(self, spec: Any, agent: Any) -> Any:
        if agent.reads_codes or self.as_features:
            return spec
        if not all(each.is_number for each in self.layout.features):
            warn(
                f"{agent.name} reads only numbers, so it sees each category of the candidates "
                f"hashed into {BUCKETS}. Agents with a linear model, such as squarecb, linucb and "
                "auto, keep them all apart."
            )
        return self.projected(spec, 0)

    def with_room(self, spec: Any, count: int) -> Any:
        return replace(spec, n_arms=count, context_shape=(count, spec.context_shape[1]))

    def parts(self, contexts: Any) -> Context:
        return self.layout.parts(self._arrays(contexts))

    def translated(self, contexts: Any, source: Any) -> Any:
        rows = self.layout.translate(contexts, source.candidates)
        return np.pad(rows, ((0, 0), (0, self.shape[0] - rows.shape[1]), (0, 0)))

    def as_vw(self, context: Any, arms: list[int], is_first: bool) -> tuple[str, list[str]]:
        shared = self.layout.as_vw(context[arms[0]], of_arm=False)
        return shared, [self.layout.as_vw(context[arm], of_arm=True) for arm in arms]

    def checked_block(self, given: Any, rounds: range) -> Any:
        check_offers(contexts := super().checked_block(given, rounds), rounds.start)
        return contexts

    def zeros(self, count: int) -> Any:
        return self.standardised(super().zeros(count))

    def featured(self, contexts: Any) -> Any:
        return self.layout.as_features(contexts)

    def describe(self, context: Any, arm: int | None, names: Any) -> str:
        if arm is None:
            return f"context: {np.count_nonzero(offered_in(context)):,} candidates"
        row, own = context[arm], [each for each in self.layout.features if each.is_number]
        cells = [f"id={ids_in(row)}"] * bool(ids_in(row) >= 0)
        cells += [f"{each.name}={row[each.start]:.3g}" for each in own]
        return f"its features: {listed(cells[:MOST_LISTED], len(cells))}"

    def logged_as(self) -> dict[str, Any]:
        kinds, encoders = [self.layout.context, self.layout.arms], self.layout.encoders
        if not encoders:
            return {"version": 3, "candidates": kinds}
        return {"version": 6, "candidates": [*kinds, [each.to_dict() for each in encoders]]}

    def read(self, context: Any) -> tuple[np.ndarray, np.ndarray]:
        given = self.array(context)
        return given, self.standardised(given)

    def read_many(self, contexts: Any) -> tuple[np.ndarray, np.ndarray]:
        check_offers(given := self._arrays(contexts))
        return given, self.standardised(given)

    def array(self, context: Any) -> np.ndarray:
        if context is None or hasattr(context, "keys"):
            raise InputError("This agent chooses among candidates: give them, as arms=[...].")
        if type(context) is np.ndarray and context.ndim == 2 and len(context) < self.shape[0]:
            context = np.pad(context, ((0, self.shape[0] - len(context)), (0, 0)))
        check_offers((given := checked_context(context, self.shape))[None])
        return given

    def standardised(self, given: np.ndarray) -> np.ndarray:
        return self.featured(given) if self.as_features else given
