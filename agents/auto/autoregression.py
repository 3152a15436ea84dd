"""Where rounds come in the order of time, a model's latest errors often foretell its next.

It keeps a fading mean of each arm's errors. That gets a weight by how well it has predicted, which
is 0 where rounds are independent.
"""

from typing import NamedTuple

import numpy as np

from cb_gym.compiled import keeps, kernel

from .advice import judge, start_trust, weight_beyond

_KEPT = 0.7  # In each round.
# In standard errors. One click is a large error, so even a small false weight would sway the play.
_MARGIN = 3.0


@keeps("errors", "trust")
class Autoregression(NamedTuple):
    errors: np.ndarray
    trust: np.ndarray


def start_autoregression(n_arms: int) -> Autoregression:
    return Autoregression(np.zeros(n_arms), start_trust())


@kernel(inline=True)
def correction(recent: Autoregression, pending: bool) -> float:
    """What multiplies its `errors`. While losses are outstanding, those are not the latest."""
    return 0.0 if pending else weight_beyond(recent.trust, _MARGIN)


@kernel(inline=True)
def note_error(recent: Autoregression, played: int, error: float) -> None:
    """Judge and fade the errors, and add the played arm's."""
    judge(recent.trust, recent.errors[played], error)
    for arm in range(len(recent.errors)):
        # A number that fades for ever would become subnormal, and slow.
        recent.errors[arm] *= _KEPT * (abs(recent.errors[arm]) > 1e-100)
    add_error(recent, played, error)


@kernel(inline=True)
def add_error(recent: Autoregression, arm: int, error: float) -> None:
    recent.errors[arm] += (1 - _KEPT) * error
