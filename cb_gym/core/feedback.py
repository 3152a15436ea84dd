"""When losses reach an agent. Batches, delays and timeouts are all one queue."""

import functools
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import Any, Literal

import numpy as np

from .errors import InputError
from .seeds import Purpose, generator
from .settings import build, number, parse_call, whole_number
from .spec import Spec

_MOST_ROUNDS = 2**61
_LONGEST_MEAN = 10**12
_LEAST_DRAWN = 4096

_COVERED = 0.9  # Of each arm's hits, by the age at which decisions are learned.
_BINS_AN_OCTAVE, _POOLED_HITS, _HITS_TO_SHORTEN, _MOST_HITS, _MOST_ARMS = 3, 5, 10, 1024, 32

_LEAST_WAIT = 32
_HITS_TO_PRESUME, _HITS_TO_BE_SURE, REWARDS_TO_TELL = 5, 100, 20
_STRAY_MISSES = 0.01  # Of the rewards, such as refunds, in a stream that reports only hits.
_STRAY_SILENCE = 0.05  # Of the hits, in a stream that means to reward every decision.


@dataclass(frozen=True)
class Delay:
    """A random delay of each loss, for `run(delay=...)`. Losses then arrive out of order.

    Attributes:
        mean: the mean delay, in rounds. Delays are geometric, and independent of all else.
        timeout: with one, only hits report, as clicks do. Silence for so many rounds is a miss,
            which has the greatest possible loss, and so is a hit that reports later. A bandit
            agent learns both sooner, by the `LagModel` of a `Decider`.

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
        return not isinstance(self.delay, Delay)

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
        self._held: dict[int, Any] = {}
        self._late_from, self._late = 0, np.zeros(0, np.bool_)

    def put(self, decision: Any, loss: Any, arm: str = "") -> list[tuple[Any, Any]]:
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


@dataclass(slots=True)
class LagModel:
    """When a decision is learned, if silence is a miss. Ages are in any unit, such as rounds.

    Hits and silences are learned at one age, by which 90% of the slowest arm's hits have come. A
    later hit is learned as it comes, and the arm's next miss is then passed over, in place of the
    false one. So any learner gets each arm's true counts of trials and hits, with no weights.

    Attributes:
        counts: of the hits with each lag, in bins of a third of an octave, by arm. Under the name
            "" are those of all arms, which also stand for any arm past the first 32.
        quantiles: of the lag, by arm.
        owed: how many misses of each arm are yet to be passed over.

    >>> model = LagModel()
    >>> for _ in range(10):
    ...     model.hear("a", age=6, oldest=500)
    >>> round(model.wait(timeout=1000, oldest=500))
    7
    """

    counts: dict[str, list[int]] = field(default_factory=dict)
    quantiles: dict[str, float] = field(default_factory=dict)
    owed: dict[str, int] = field(default_factory=dict)

    def hear(self, arm: str, age: float, oldest: float) -> None:
        """A hit came at this age, when the first decision of all had the age `oldest`."""
        self.hear_many([(arm, age)], oldest)

    def hear_many(self, hits: list[tuple[str, float]], oldest: float) -> None:
        heard: dict[str, list[int]] = {}
        for arm, age in hits:
            at = int(_BINS_AN_OCTAVE * math.log2(1 + max(age, 0)))
            for name in dict.fromkeys(("", _among(self.counts, arm))):
                own = heard[name] = self.counts.setdefault(name, [])
                own += [0] * (at + 1 - len(own))
                own[at] += 1
        self.quantiles |= {name: self._quantile(own, oldest) for name, own in heard.items()}
        if sum(self.counts[""]) >= _MOST_HITS:  # So it follows drift, and lets old arms go.
            halved = {name: [x // 2 for x in own] for name, own in self.counts.items()}
            self.counts = {name: own for name, own in halved.items() if any(own)}
            self.quantiles = {name: self.quantiles[name] for name in self.counts}

    def wait(self, timeout: float, oldest: float) -> float:
        """The age at which decisions are learned. Twice that must have been open to view."""
        if sum(self.counts.get("", ())) < _HITS_TO_SHORTEN:
            return timeout
        age = max(self.quantiles.values())
        return min(age, timeout) if 2 * age <= oldest else timeout

    def owe(self, arm: str) -> None:
        """A miss of this arm was learned, and has proved false."""
        name = _among(self.owed, arm)
        self.owed[name] = self.owed.get(name, 0) + 1

    def passes_over(self, arm: str) -> bool:
        """Whether this miss, which is due, is not to be learned."""
        if (name := arm if arm in self.owed else "") not in self.owed:
            return False
        if left := self.owed.pop(name) - 1:
            self.owed[name] = left
        return True

    def _quantile(self, own: list[int], oldest: float) -> float:
        """A lag counts inversely to the share of decisions that are old enough to have shown it."""
        pooled, weights = self.counts[""], []
        share = _POOLED_HITS / sum(pooled)
        for at, (count, of_all) in enumerate(zip_longest(own, pooled, fillvalue=0)):
            shown = of_all and 1 - (2 ** (at / _BINS_AN_OCTAVE) - 1) / max(oldest, 1)
            weights.append((count + share * of_all) / max(shown, 1 - _COVERED))
        return _edge(weights, _COVERED, _BINS_AN_OCTAVE) - 1


@dataclass(slots=True)
class Maturity:
    """Which feedback is due when, in a stream that does not say whether it reports misses.

    Hits are heard sooner than silence. So rewards are learned in the order of their decisions,
    and a silent decision holds up the rest until it is overdue: by `lags`, if there is a timeout,
    and else by a count of later decisions.

    Attributes:
        miss: the reward of a miss. A hit is any reward above it.
        settled: no decision up to this number holds up another.
        missed: with no timeout, silence up to this number counts as a miss.
        cancelled: how many decisions await no reward.
        hits, misses: how many came after so many later decisions, in bins of half an octave.
        least, most: of the rewards.
    """

    timeout: float | None
    miss: float
    settled: int = 0
    missed: int = 0
    cancelled: int = 0
    hits: list[int] = field(default_factory=list)
    misses: list[int] = field(default_factory=list)
    least: float = math.inf
    most: float = -math.inf
    lags: LagModel = field(default_factory=LagModel)

    @property
    def heard(self) -> int:
        return sum(self.hits) + sum(self.misses)

    @property
    def reports_misses(self) -> bool:
        return bool(self.misses) and sum(self.misses) > _STRAY_MISSES * self.heard

    @property
    def silence_may_be_a_miss(self) -> bool:
        return self.miss == 0 and not self.reports_misses

    @property
    def holds(self) -> bool:
        """False where hits and misses are reported alike, so that none need wait for another."""
        if self.timeout or self.silence_may_be_a_miss:
            return True
        return _lags_differ(tuple(self.hits), tuple(self.misses))

    def hear(self, lag: int, reward: float) -> None:
        """Take note of a decision's reward, or of a slate's best."""
        counts, at = self.hits if reward > self.miss else self.misses, int(2 * math.log2(1 + lag))
        counts += [0] * (at + 1 - len(counts))
        counts[at] += 1
        self.least, self.most = min(self.least, reward), max(self.most, reward)
        if not self.timeout and self.reports_misses and sum(self.hits) < _HITS_TO_BE_SURE:
            self.missed = 0

    def settle(
        self, number: int, latest: int, age: float, oldest: float, is_heard: bool
    ) -> Literal["wait", "learn", "miss", "skip"]:
        """What becomes of the first decision that is not settled."""
        verdict: Any = "learn" if is_heard else "miss"
        silent = latest - self.cancelled - self.heard
        if self.timeout and age < self.lags.wait(self.timeout, oldest):
            if not (is_heard and (self.reports_misses or silent <= 0 <= latest - REWARDS_TO_TELL)):
                return "wait"
        elif not (self.timeout or is_heard):
            wait = max(_LEAST_WAIT, *(2 * _edge(x, 0.9, 2) for x in (self.hits, self.misses)))
            if latest - number < wait or self.heard < _HITS_TO_PRESUME:
                return "wait"
            # So many are silent only because they are slow; or, among amounts, lost.
            usual = wait / 2 + (self.least < self.most) * _STRAY_SILENCE * self.heard
            if not (self.silence_may_be_a_miss and silent > usual):
                verdict = "skip"
        self.settled, self.missed = number, number if verdict == "miss" else self.missed
        return verdict


def _among(known: dict[str, Any], arm: str) -> str:
    return arm if arm in known or len(known) <= _MOST_ARMS else ""


@functools.lru_cache(16)  # Each decision asks several times.
def _lags_differ(hits: tuple[int, ...], misses: tuple[int, ...]) -> bool:
    if min(sum(hits), sum(misses)) < REWARDS_TO_TELL:
        return False
    sooner, later = sorted(_edge(each, 0.5, 2) for each in (hits, misses))
    return later > max(2.5 * sooner, _LEAST_WAIT)


def _edge(counts: Sequence[Any], share: float, bins_an_octave: int) -> float:
    """The upper edge of the bin that holds this quantile."""
    return 2 ** ((1 + bisect_left([*accumulate(counts)], share * sum(counts))) / bins_an_octave)
