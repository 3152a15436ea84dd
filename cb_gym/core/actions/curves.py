"""The losses of rounds whose action is continuous: a function for each round, in place of a row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import InputError

# Each stage looks between the neighbours of the last one's best point: 1/32,768 of the range apart
# in the end. A dip narrower than the first stage's spacing may be missed.
_POINTS_A_STAGE = (65, 17, 17, 17)


@dataclass(frozen=True, eq=False)
class Curves:
    """A `Block`'s `losses` or `expected`, where the action is continuous.

    Attributes:
        function: from `n` rows of `hidden` and `(n, m)` actions to their `(n, m)` losses. An
            action of several numbers adds its own axes.
        hidden: a row for each round, with all that `function` needs. No agent sees it.
        best: each round's action of least loss. Without it, regret takes a search, which only a
            range of numbers has.

    >>> distances = Curves(lambda targets, actions: abs(actions - targets), np.array([[1], [4]]))
    >>> distances.at(np.array([3, 3])).tolist()
    [2.0, 1.0]
    """

    function: Callable[[np.ndarray, np.ndarray], Any]
    hidden: np.ndarray
    best: np.ndarray | None = None
    check_loss: Callable[[float], None] | None = field(default=None, repr=False, kw_only=True)
    shape: tuple[int, ...] = field(default=(), repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.hidden)

    def __getitem__(self, rounds: Any) -> "Curves":
        best = None if self.best is None else self.best[rounds]
        return replace(self, hidden=self.hidden[rounds], best=best)

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        return _joined(*given) if function is np.concatenate else NotImplemented

    def at(self, actions: np.ndarray) -> np.ndarray:
        """The losses of `(n,)` or `(n, m)` actions."""
        table = actions.reshape(len(self), -1, *self.shape)
        losses = np.require(self.function(self.hidden, table), np.float64, ["C", "W"])
        if losses.shape != table.shape[:2]:
            raise InputError(f"Actions of shape {table.shape} got losses of shape {losses.shape}.")
        if self.check_loss is not None:
            for extreme in (losses.argmin(), losses.argmax()):  # Either finds a NaN.
                try:
                    self.check_loss(losses.item(extreme))
                except InputError as error:
                    action = ", ".join(f"{x:g}" for x in table.reshape(losses.size, -1)[extreme])
                    raise InputError(f"At the action {action}: {error}") from None
        return losses.reshape(actions.shape[: actions.ndim - len(self.shape)])

    def least(self, low: float, high: float) -> np.ndarray:
        """`(n,)`: each round's least loss between these numbers."""
        if self.best is not None:
            return self.at(self.best)
        lows, highs = np.full((2, len(self)), [[low], [high]])
        rows, least = np.arange(len(self)), np.full(len(self), math.inf)
        for count in _POINTS_A_STAGE:
            actions = np.linspace(lows, highs, count, axis=1)
            losses = self.at(actions)
            at, least = losses.argmin(axis=1), np.minimum(least, losses.min(axis=1))
            lows, highs = (actions[rows, np.clip(at + side, 0, count - 1)] for side in (-1, 1))
        return least


def _joined(parts: Sequence[Curves]) -> Curves:
    first = parts[0]
    if any(each.function != first.function for each in parts):
        # Each draw may have made its own closure, and a round must keep the one that it came with.
        owners = [(each.function, each.hidden[[row]]) for each in parts for row in range(len(each))]
        first = replace(first, function=_each_its_own)
        hidden = np.fromiter(owners, object, len(owners))
    else:
        hidden = np.concatenate([each.hidden for each in parts])
    bests: list[Any] = [each.best for each in parts]
    return replace(first, hidden=hidden, best=None if first.best is None else np.concatenate(bests))


def _each_its_own(owners: np.ndarray, actions: np.ndarray) -> np.ndarray:
    pairs = zip(owners, actions, strict=True)
    return np.concatenate([function(row, own[None]) for (function, row), own in pairs])
