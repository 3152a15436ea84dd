"""Page's CUSUM test of whether hits have become half as likely as they were thought to be."""

import math

from cb_gym.compiled import kernel

THRESHOLD = 16.0  # In nats.
_SURE = 0.05  # A miss counts for no more than it would at this miss rate, since misses cluster.


@kernel
def with_outcome(evidence: float, miss_rate: float, hit: float) -> float:
    """The evidence after one more round. `hit` is from 0 to 1."""
    of_a_miss = math.log((1 + miss_rate) / (2 * max(miss_rate, _SURE)))
    return max(evidence + hit * math.log(0.5) + (1 - hit) * of_a_miss, 0.0)
