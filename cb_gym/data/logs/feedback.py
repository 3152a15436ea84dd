"""Which feedback is due when. This rule knows no file and no agent.

Hits are heard sooner than silence. So rewards are held, and learned in the order of their
decisions, and a silent decision holds up the rest until it is overdue. With no timeout, ages and
lags are counts of later decisions.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

_LEAST_WAIT = 32
_HITS_TO_PRESUME, _HITS_TO_BE_SURE, _REWARDS_TO_TELL = 5, 100, 20
_STRAY_MISSES = 0.01  # Of the rewards, such as refunds, in a stream that reports only hits.
_STRAY_SILENCE = 0.05  # Of the hits, in a stream that means to reward every decision.
_LONGEST_STEP = 300.0  # Seconds.

Verdict = Literal["wait", "learn", "miss", "skip"]


@dataclass(slots=True)
class Maturity:
    """What has been heard so far.

    Attributes:
        miss: the reward of a miss. A hit is any reward above it.
        settled: no decision up to this number holds up another.
        missed: silence up to this number counts as a miss.
        hits, misses: how many came with each lag, in bins of half an octave.
        least, most: of the rewards.
        clock: the time as of the last call, and what that call's clock said.
    """

    timeout: float | None
    miss: float
    settled: int = 0
    missed: int = 0
    hits: list[int] = field(default_factory=list)
    misses: list[int] = field(default_factory=list)
    least: float = math.inf
    most: float = -math.inf
    clock: list[float] = field(default_factory=list)

    @property
    def heard(self) -> int:
        return sum(self.hits) + sum(self.misses)

    @property
    def reports_misses(self) -> bool:
        return sum(self.misses) > _STRAY_MISSES * self.heard

    @property
    def silence_may_be_a_miss(self) -> bool:
        return self.miss == 0 and not self.reports_misses

    @property
    def holds(self) -> bool:
        """False where hits and misses are reported alike, so that none need wait for another."""
        if self.timeout or self.silence_may_be_a_miss:
            return True
        if min(sum(self.hits), sum(self.misses)) < _REWARDS_TO_TELL:
            return False
        sooner, later = sorted(_lag(each, 0.5) for each in (self.hits, self.misses))
        return later > max(2.5 * sooner, _LEAST_WAIT)

    def hear(self, lag: int, reward: float) -> None:
        """Take note of a decision's reward, or of a slate's best."""
        counts, at = self.hits if reward > self.miss else self.misses, int(2 * math.log2(1 + lag))
        counts += [0] * (at + 1 - len(counts))
        counts[at] += 1
        self.least, self.most = min(self.least, reward), max(self.most, reward)
        if not self.timeout and self.reports_misses and sum(self.hits) < _HITS_TO_BE_SURE:
            self.missed = 0

    def settle(self, number: int, latest: int, seconds: float, is_heard: bool) -> Verdict:
        """What becomes of the first decision that is not settled, at an age of so many seconds."""
        verdict: Verdict = "learn" if is_heard else "miss"
        if self.timeout and seconds < self.timeout:
            reports_all = self.reports_misses or self.heard == latest >= _REWARDS_TO_TELL
            if not (is_heard and reports_all):
                return "wait"
        elif not (self.timeout or is_heard):
            wait = max(_LEAST_WAIT, 2 * _lag(self.hits, 0.9), 2 * _lag(self.misses, 0.9))
            if latest - number < wait or self.heard < _HITS_TO_PRESUME:
                return "wait"
            # So many are silent only because they are slow; or, among amounts, lost.
            usual = wait / 2 + (self.least < self.most) * _STRAY_SILENCE * self.heard
            if not (self.silence_may_be_a_miss and latest - self.heard > usual):
                verdict = "skip"
        self.settled, self.missed = number, number if verdict == "miss" else self.missed
        return verdict

    def tick(self, reading: float) -> float:
        """The time, given a call's clock. A leap counts only once the next call bears it out."""
        middle = sorted([*self.clock, reading])[len(self.clock) // 2]
        now = reading if 0 <= reading - middle <= _LONGEST_STEP else middle
        self.clock = [now // 1, reading // 1]  # So that most calls have nothing to store.
        return now


def _lag(counts: list[int], share: float) -> float:
    """Within which this share of the rewards came."""
    return 2 ** ((1 + bisect_left([*accumulate(counts)], share * sum(counts))) / 2)
