"""Contexts that an env gives as members of its own Gymnasium space, such as images or dicts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import InputError
from ..round_checks import checked_context
from .context_type import ContextType
from .observations import flatten, pixels, unflatten


@dataclass(eq=False)
class ObservedContexts(ContextType):
    """A member of the env's own Gymnasium space, or the flat array that it becomes."""

    space: spaces.Space

    def served(self, contexts: Any, sparse: bool) -> Any:
        """A problem's contexts are always flat, and its `space` is that of an image."""
        return pixels(self.space, contexts)

    viewed = served

    @cached_property
    def _flatten(self) -> Any:
        """An agent that learned on whole pixels or on character codes goes on reading those."""
        highs = spaces.flatten_space(self.space).high  # type: ignore[union-attr]
        as_they_are = np.array_equal(np.minimum(highs, np.finfo(np.float32).max), self.bounds[1])
        return spaces.flatten if as_they_are else flatten

    def array(self, context: Any) -> np.ndarray:
        if self._is_record(context):
            return super().array(context)
        if not self._is_flat(context):
            if isinstance(self.space, spaces.Box):  # Flattening would hide a wrong shape.
                checked_context(context, self.space.shape)
            try:
                context = self._flatten(self.space, context)
            except (TypeError, ValueError, LookupError) as error:
                raise InputError(
                    f"The context {context!r} is not in {self.space}: {error}"
                ) from None
        return checked_context(context, self.shape)

    def _arrays(self, contexts: Any) -> np.ndarray:
        if self._is_record(contexts) or self._is_flat(contexts, many=True):
            return super()._arrays(contexts)
        if isinstance(contexts, Mapping) or not hasattr(contexts, "__iter__"):
            raise InputError(f"Give a list of contexts, each in {self.space}.")
        rows = [self.array(each) for each in contexts]
        return np.array(rows, np.float32).reshape(len(rows), *self.shape)

    def _is_flat(self, given: Any, many: bool = False) -> bool:
        return isinstance(given, np.ndarray) and given.shape[many:] == self.shape

    def _is_record(self, given: Any) -> bool:
        return self.encoder is not None and super()._is_record(given)


class OwnSpace(ObservedContexts):
    """For agents that read the env's own observations: those come as an array of objects."""

    def read(self, context: Any) -> tuple[np.ndarray, np.ndarray]:
        given, seen = self.read_many([self.array(context) if self._is_record(context) else context])
        return given[0], seen[0, ...]

    def read_many(self, contexts: Any) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(contexts, Iterator):
            contexts = list(contexts)
        given = self._arrays(contexts)
        seen = np.empty(len(given), object)
        for row, each in enumerate(given if self._is_record(contexts) else contexts):
            seen[row] = unflatten(self.space, given[row]) if self._is_flat(each) else each
        return given, seen
