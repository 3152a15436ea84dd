"""The feedback queue of a run in which only hits report. It learns when a `Decider` would."""

import heapq
import math
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from .feedback import FeedbackQueue, LagModel, Timing
from .spec import Spec

_MOST_PLANNED = 256  # Rounds between two looks at the lags.


class ConversionQueue(FeedbackQueue):
    """Arrivals depend on what was played, so it is told of each round, and plans a few ahead.

    A round arrives once, as a hit or a miss; twice, if its hit comes after its miss; or never, if
    its miss is passed over.

    Attributes:
        planned: the arrivals are known until so many rounds are played.
        losses: those of the arrivals, in their order.
    """

    def __init__(self, timing: Timing, seed: int, spec: Spec) -> None:
        super().__init__(timing, seed, spec)
        self.planned, self.losses = 0, list[Any]()
        self._lags, self._settled = LagModel(), 0
        self._open: deque[tuple[str, Any, float]] = deque()  # An arm, its loss, and its report.
        self._unheard: list[tuple[float, str, float]] = []  # A heap, as is the next.
        self._late_hits: list[tuple[int, int, str, Any]] = []
        self._plan()

    def add(self, arms: list[str], losses: Iterable[Any]) -> None:
        """The next rounds, up to `planned`, with their `reported` losses."""
        start, self._played = self._played, self._played + len(arms)
        for at, (arm, loss) in enumerate(zip(arms, losses, strict=True), start):
            is_hit = (loss if type(loss) is float else np.min(loss)) < self._miss
            lag = self._ahead[at - self.planned] if is_hit else math.inf
            self._open.append((arm, loss, at + 1 + lag))
            if is_hit:
                heapq.heappush(self._unheard, (at + 1 + lag, arm, lag))
        if self._played == self.planned:
            self._plan()

    def put(self, decision: Any, loss: Any, arm: str = "") -> list[tuple[Any, Any]]:
        self._held[self._played] = decision
        self.add([arm], [self.reported(self._played, loss)])
        rounds = self.arrivals(self._played)[0].tolist()
        arrived = [(self._held[at], own) for at, own in zip(rounds, self.losses, strict=False)]
        self.remove(len(rounds))
        self._held.pop(self._played - self.timing.held - 2 * _MOST_PLANNED - 2, None)
        return arrived

    def arrivals(self, played: int) -> tuple[np.ndarray, np.ndarray]:
        count = self._dues.searchsorted(played, "right")
        return self._rounds[:count], self._dues[:count]

    def remove(self, count: int) -> None:
        super().remove(count)
        del self.losses[:count]

    @property
    def oldest(self) -> int:
        late = min((each[1] for each in self._late_hits), default=self._settled)
        return int(self._rounds.min(initial=late))

    def _plan(self) -> None:
        """No further than the wait, so that no round yet to be played is among the arrivals."""
        now, lags, heard = self._played, self._lags, []
        while self._unheard and self._unheard[0][0] <= now:
            heard.append(heapq.heappop(self._unheard)[1:])
        if heard:
            lags.hear_many(heard, now)
        wait = max(math.ceil(lags.wait(self.timing.delay.timeout, now)), 1)
        self.planned = now + min(wait, _MOST_PLANNED)
        self._ahead = self.timing.delay.lags(self._seed, now, self.planned).tolist()
        events = []
        while self._open and self._settled + 1 + wait <= self.planned:
            (arm, loss, report), at = self._open.popleft(), self._settled
            due, self._settled = self._in_batch(max(at + 1 + wait, now + 1)), at + 1
            if due < report < math.inf:
                heapq.heappush(self._late_hits, (self._in_batch(report), at, arm, loss))
                loss = np.full_like(loss, self._miss) if np.ndim(loss) else self._miss
            events.append((due, at, arm, loss, False, report > due))
        while self._late_hits and self._late_hits[0][0] <= self._in_batch(self.planned):
            events.append((*heapq.heappop(self._late_hits), True, False))
        rounds, dues = [], []
        for due, at, arm, loss, is_late, is_miss in sorted(events, key=lambda each: each[:2]):
            if is_late:
                lags.owe(arm)
            if not (is_miss and lags.passes_over(arm)):
                rounds.append(at)
                dues.append(due)
                self.losses.append(loss)
        self._rounds = np.append(self._rounds, np.array(rounds, np.int64))
        self._dues = np.append(self._dues, np.array(dues, np.int64))

    def _in_batch(self, played: float) -> int:
        return int(-(-played // self.timing.batch) * self.timing.batch)


def queue_of(timing: Timing, seed: int, spec: Spec) -> FeedbackQueue:
    """For an agent that learns round by round."""
    return (FeedbackQueue if timing.timeout is None else ConversionQueue)(timing, seed, spec)
