"""What loss models and ERM oracles have in common: they live inside an agent's state."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..core.spec import Spec
from .agent import NEVER


class Part(ABC):
    """A frozen dataclass of settings. All that it learns is in the state that `start` returns.

    The agent that holds it passes on its own `kernel_inputs`, `next_refit` and `refit`. One that
    sets `reads_sparse` gets sparse contexts as they are, and any other their projection.
    """

    reads_sparse: ClassVar[bool] = False

    @abstractmethod
    def start(self, spec: Spec, key: int) -> Any:
        """A fresh NamedTuple for the kernels. `key` seeds the part's own draws."""

    def encode(self, state: Any, contexts: np.ndarray) -> np.ndarray:
        """The contexts as the part's kernels read them."""
        return contexts

    def next_refit(self, state: Any, updates: int) -> int:
        """The count of updates at which `refit` is next due, or `NEVER`."""
        return NEVER

    def refit(self, state: Any, updates: int) -> Any:
        """Refit in Python, and return the state to go on with."""
        return state
