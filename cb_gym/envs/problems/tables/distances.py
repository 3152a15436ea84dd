"""What a number loses on each row of a table: its distance from the row's target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....core.actions.curves import Curves
from ....core.actions.interval import Interval, checked_action_range
from ....core.errors import InputError
from ....data.targets import Labelling


@dataclass(frozen=True, eq=False)
class Distances:
    """Stands in for `Costs`. Each row is a kind of its own."""

    targets: np.ndarray
    interval: Interval
    loss_range: tuple[float, float]
    masks = None

    @classmethod
    def of(cls, target: Labelling, action_range: Any) -> "Distances":
        targets = np.ravel(np.asarray(target.losses, np.float64))
        least, most = float(targets.min()), float(targets.max())
        if action_range is None and least == most:
            raise InputError(f"Every target is {least:g}. Is it the right column?")
        low, high = checked_action_range((least, most) if action_range is None else action_range)
        interval = Interval(len(target.names), low=low, high=high)
        return cls(targets, interval, (0.0, max(most - low, high - least)))

    @property
    def terms(self) -> dict[str, Any]:
        """What it says in the problem's `Spec`."""
        interval = self.interval
        return {"n_arms": interval.count, "action_range": (interval.low, interval.high)}

    def kinds_of(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def take(self, rows: np.ndarray) -> "Distances":
        return replace(self, targets=self.targets[rows])

    def expected(self, kinds: np.ndarray) -> Curves:
        targets = self.targets.take(kinds)
        best = targets.clip(self.interval.low, self.interval.high)
        return Curves(_distances, targets[:, None], best)

    def means(self) -> np.ndarray:
        """The mean loss of each bin's middle."""
        middles = self.interval.actions(np.arange(self.interval.count))
        return np.array([np.abs(self.targets - each).mean() for each in middles])


def _distances(targets: np.ndarray, actions: np.ndarray) -> np.ndarray:
    gaps = actions - targets
    return np.abs(gaps, out=gaps)
