"""When losses reach an agent. Batches, delays and timeouts are all one queue."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .agent import Decision
from .errors import InputError
from .seeds import Purpose, generator
from .settings import build, number, parse_call, whole_number
from .spec import Spec

_MOST_ROUNDS = 2**61
_LONGEST_MEAN = 10**12
_LEAST_DRAWN = 4096


@dataclass(frozen=True)
class Delay:
    """A random delay of each loss, for `run(delay=...)`. Losses then arrive out of order.

    Attributes:
        mean: that of the delay, in rounds. Delays are geometric, and independent of all else.
        timeout: with one, only hits report, as clicks do. Silence for so many rounds is a miss,
            which has the greatest possible loss, and so is a hit that reports later. Hits and
            misses are both learned at that age.

    >>> Delay(300, timeout=3000)
    Delay(mean=300, timeout=3000)
    """

    mean: float
    timeout: int | None = None

    def __post_init__(self) -> None:
        mean = float(number("A Delay's mean", self.mean, 0, _LONGEST_MEAN))
        object.__setattr__(self, "mean", int(mean) if mean.is_integer() else mean)
        if self.timeout is not None:
            timeout = whole_number("A Delay's timeout", self.timeout, 0, _MOST_ROUNDS)
            object.__setattr__(self, "timeout", timeout)

    def lags(self, seed: int, start: int, stop: int) -> np.ndarray:
        """The delays of these rounds. Every agent meets the same ones."""
        rng = generator(seed, Purpose.DELAYS)
        rng.bit_generator.advance(start)  # type: ignore[attr-defined]
        rate = math.log1p(1 / self.mean) if self.mean else math.inf
        return (-np.log1p(-rng.random(stop - start)) / rate).astype(np.int64)

    def __repr__(self) -> str:
        timeout = "" if self.timeout is None else f", timeout={self.timeout}"
        return f"Delay(mean={self.mean}{timeout})"


@dataclass(frozen=True)
class Timing:
    """Losses are handed over `batch` rounds at a time, `delay` rounds after the batch's last.

    Under a `Delay`, those that have arrived are handed over every `batch` rounds.
    """

    batch: int = 1
    delay: Any = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "batch", whole_number("batch", self.batch, 1, _MOST_ROUNDS))
        delay = self.delay
        if isinstance(delay, str) and delay.strip().startswith("Delay("):
            delay = build(Delay, parse_call(delay)[1], "Delay")
        if not isinstance(delay, Delay):
            delay = whole_number("delay", delay, 0, _MOST_ROUNDS)
        object.__setattr__(self, "delay", delay)

    @property
    def timeout(self) -> int | None:
        return getattr(self.delay, "timeout", None)

    @property
    def in_order(self) -> bool:
        return not isinstance(self.delay, Delay) or self.timeout is not None

    @property
    def held(self) -> int:
        """About how many losses are awaited at most."""
        delay = getattr(self.delay, "mean", self.delay) if self.timeout is None else self.timeout
        return self.batch - 1 + math.ceil(delay)

    def due(self, seed: int, start: int, stop: int) -> np.ndarray:
        """For each of these rounds, how many have been played when its loss is handed over."""
        ages, after = np.arange(start + 1, stop + 1), 0
        if not isinstance(self.delay, Delay):
            after = self.delay
        else:
            ages += self.delay.lags(seed, start, stop) if self.timeout is None else self.timeout
        return -(-ages // self.batch) * self.batch + after

    def miss(self, spec: Spec) -> float:
        """The loss of a round that times out."""
        if self.timeout is not None and spec.loss_bounds[1] == math.inf:
            raise InputError(
                f"Under {self.delay}, silence counts as the greatest possible loss, and this "
                "problem declares none. Give it a loss_range, or leave the timeout out."
            )
        return spec.loss_bounds[1]


class FeedbackQueue:
    """The losses of one run that are on their way. Rounds count from 0.

    Python code calls `put` after each round. The fused loop reads `arrivals`, and then calls
    `remove` for those that it has learned.
    """

    def __init__(self, timing: Timing, seed: int, spec: Spec) -> None:
        self.timing, self._seed, self._miss = timing, seed, timing.miss(spec)
        self._rounds, self._dues = np.zeros((2, 0), np.int64)
        self._scheduled = self._played = 0
        self._held: dict[int, tuple[Decision, Any]] = {}
        self._late_from, self._late = 0, np.zeros(0, np.bool_)

    def put(self, decision: Decision, loss: Any) -> list[tuple[Decision, Any]]:
        """Add the next round, and take out all that have now arrived, in the order of arrival."""
        if not self.timing.held and self.timing.timeout is None:
            return [(decision, loss)]
        self._held[self._played] = decision, self.reported(self._played, loss)
        self._played += 1
        rounds = self.arrivals(self._played)[0].tolist()
        self.remove(len(rounds))
        return [*map(self._held.pop, rounds)]

    def arrivals(self, played: int) -> tuple[np.ndarray, np.ndarray]:
        """The rounds whose losses have come once so many are played, and when each came."""
        if played > self._scheduled:
            self._schedule(max(played, self._scheduled + max(len(self._dues), _LEAST_DRAWN)))
        count = self._dues.searchsorted(played, "right")
        return self._rounds[:count], self._dues[:count]

    def remove(self, count: int) -> None:
        self._rounds, self._dues = self._rounds[count:], self._dues[count:]

    @property
    def oldest(self) -> int:
        """The first round whose loss has not been removed."""
        rounds = self._rounds[:1] if self.timing.in_order else self._rounds
        return int(rounds.min(initial=self._scheduled))

    def last_due(self, played: int) -> int:
        """How many rounds are played when the losses of the first `played` have all arrived."""
        self.remove(len(self.arrivals(played)[0]))
        return int(self._dues[self._rounds < played].max(initial=played))

    def reported(self, start: int, losses: Any, rounds: int | None = None) -> Any:
        """What the agent is told of one round's loss, or of the rows of so many rounds."""
        if (timeout := self.timing.timeout) is None:
            return losses
        count, at = rounds or 1, start - self._late_from
        if not 0 <= at <= len(self._late) - count:
            lags = self.timing.delay.lags(self._seed, start, start + max(count, _LEAST_DRAWN))
            self._late_from, self._late, at = start, lags > timeout, 0
        late = self._late[at] if rounds is None else self._late[at : at + count, None]
        told = np.where(late, self._miss, losses)
        return told if told.ndim else told.item()

    def _schedule(self, stop: int) -> None:
        rounds = np.append(self._rounds, np.arange(self._scheduled, stop))
        dues = np.append(self._dues, self.timing.due(self._seed, self._scheduled, stop))
        order = slice(None) if self.timing.in_order else dues.argsort(kind="stable")
        self._rounds, self._dues, self._scheduled = rounds[order], dues[order], stop
