"""Columns that nobody declared: the problem that a decider's records describe, and when to look.

The encoder is fitted on the stored records as on a table, and a fresh agent learns them again.
"""

import json
from collections import Counter
from typing import Any

import numpy as np

from ..core.contexts.summary import described
from ..core.spec import Spec
from ..data.logs.decider_settings import unpacked
from ..data.records import fit_candidates, fit_records
from ..data.row_by_row import MOST_FITTED
from .rounds import Request, Rounds

RELEARNED = 2**17  # The latest rewards, which a fresh agent learns again.

_LOOKS_A_DOUBLING = 8
_MOST_COUNTED = 2**16


class Novelty:
    """Counts the fields and values that have no feature yet."""

    def __init__(self) -> None:
        self._counts: Counter[Any] = Counter()
        self._matters = False

    def add(self, rounds: Rounds, round_: Request, action: Any) -> None:
        if self._matters:
            return
        if len(self._counts) > _MOST_COUNTED:
            self._counts.clear()
        for each in rounds.unseen(round_, action):
            self._counts[each] += 1
            self._matters |= self._counts[each] >= each.recurrence

    def calls_for_refit(self, rewards: int) -> bool:
        """Each time that few rewards double; and a little after anything new keeps coming."""
        if rewards.bit_count() == 1 and 4 <= rewards <= MOST_FITTED:
            return True
        gap = max(8, 2 ** min(rewards, RELEARNED).bit_length() // (2 * _LOOKS_A_DOUBLING))
        return self._matters and rewards % gap == 0


def problem_of(
    history: list[Any], usual: list[Any] | None, n_arms: int, among_candidates: bool, **terms: Any
) -> Spec:
    """`history` holds one number for each reward, and its decision. `terms` are a `Spec`'s."""
    columns = [*zip(*history[-MOST_FITTED:], strict=True)] or [()] * 7
    rewards, _, _, texts, offers, _, actions = columns[:7]
    records = [*map(json.loads, texts)]
    if among_candidates:
        offered = [arm for each in dict.fromkeys(offers) if each for arm in json.loads(each)]
        layout = fit_candidates(records, [*offered[-MOST_FITTED:], *(usual or ())])
        return Spec(**layout.terms(n_arms), **terms)
    arms = np.array([np.ravel(unpacked(each))[0] for each in actions])
    if ends := terms["action_range"]:
        arms = np.digitize(arms, np.linspace(ends[0], ends[1], 5)[1:-1])
    encoder = fit_records(records, (arms, np.array(rewards, float)))
    contexts = encoder.packed(records or [{}])
    return Spec(n_arms, **encoder.terms() | described(contexts, n_arms, encoder), **terms)
