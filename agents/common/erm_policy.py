"""What an agent with an ERM oracle shows of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cb_gym import Spec


@dataclass(frozen=True)
class ERMPolicy:
    """A function from a context to an action. `index` is its number in a class that is listed."""

    spec: Spec = field(repr=False)
    arm: Callable[[np.ndarray], int] = field(repr=False)
    index: int | None

    def __call__(self, context: Any) -> Any:
        return self.spec.actions.action(self.arm(self.spec.contexts.read(context)[1]))
