"""Late feedback for SB3, whose loop expects each reward at once.

The model learns as usual, but plays with older weights: those of its last update that used only
losses which have arrived.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

from cb_gym import FairEnv, InputError
from cb_gym.compiled import FeedbackQueue


@contextlib.contextmanager
def holding_back(model: Any, env: FairEnv, queue: FeedbackQueue) -> Iterator[None]:
    """A round's arm depends only on the losses that `queue` has handed over."""
    if not queue.timing.held:
        yield
        return
    if not hasattr(model, "train"):
        raise InputError(f"{type(model).__name__} cannot learn with batch= or delay=.")
    weights = _LateWeights(model, env, queue)
    model.train = weights.train
    env.after_step.append(weights.release)
    try:
        yield
    finally:
        del model.train
        model.policy.load_state_dict(weights.newest)


class _LateWeights:
    def __init__(self, model: Any, env: FairEnv, queue: FeedbackQueue) -> None:
        self._policy, self._update = model.policy, model.train
        self._env, self._queue = env, queue
        self.newest = self._playing = self._copy()
        self._waiting: deque[tuple[int, dict[str, Any]]] = deque()

    def train(self, *arguments: Any, **keywords: Any) -> None:
        self._policy.load_state_dict(self.newest)
        self._update(*arguments, **keywords)
        self.newest = self._copy()
        due = self._queue.last_due(self._env.played)
        if self._waiting and self._waiting[-1][0] == due:
            self._waiting.pop()
        self._waiting.append((due, self.newest))
        self._policy.load_state_dict(self._playing)
        self.release()

    def release(self) -> None:
        while self._waiting and self._waiting[0][0] <= self._env.played:
            self._playing = self._waiting.popleft()[1]
            self._policy.load_state_dict(self._playing)

    def _copy(self) -> dict[str, Any]:
        return {name: each.clone() for name, each in self._policy.state_dict().items()}
