"""Logs the rounds of a run as they are played: one row a round, or one a slot of a slate."""

from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ...compiled.rankings import count_values
from ...core.errors import InputError
from ...core.round_checks import checked_spend
from ...core.spec import Spec
from ...data.logs.slots import described_slots
from ...data.logs.writing import LogWriter
from ...envs.wrappers.fair import FairEnv

_MOST_VALUES = 2**17  # Three of 64 arms.


class RunLog:
    def __init__(self, path: Path, spec: Spec, agent: Any, slots: Any = None) -> None:
        self.writer, self._agent = LogWriter(path, spec, slots=slots), agent
        self._kind: Any = None
        self._spends: Any = None

    def before(self, context: Any, mask: np.ndarray) -> None:
        """Ask the agent what only it can tell, as it is before this round."""

    def add(self, env: FairEnv, chance: Any, feedback: Any) -> None:
        """The round that `env` has just played."""
        kind = self._kind = self._kind or Spec.of(env).actions  # Its arms count from 0.
        chance, actions = kind.checked_chance(chance), kind.checked_many([env.arm])
        arms = kind.arms_in(actions)[0]
        if len({*arms.tolist()}) < len(arms) or not env.offered[arms].all():
            raise InputError(
                f"It played {env.arm}, with an arm that is repeated or that the mask forbids, "
                "which no log can hold. Leave out logs=, or have the agent keep to the mask."
            )
        self._write(env, actions, chance, feedback)

    def _write(self, env: FairEnv, actions: np.ndarray, chance: Any, feedback: Any) -> None:
        if self._spends is None:  # Every row of a log has a spend, or none has.
            self._spends = isinstance(spend := env.info.get("spend"), Real) and float(spend) >= 0
        extras = {"spend": [checked_spend(env.info.get("spend"))]} if self._spends else {}
        played = env.context[None], env.offered[None], actions, [chance], [env.loss]
        self.writer.add(*played, **extras)


class SlateLog(RunLog):
    def __init__(self, path: Path, spec: Spec, agent: Any) -> None:
        cost = count_values(spec.n_arms, spec.slate.size)
        self._asks = hasattr(agent, "slot_probabilities") and cost <= _MOST_VALUES
        super().__init__(path, spec, agent, described_slots(spec.slate, True, True, self._asks))

    def before(self, context: Any, mask: np.ndarray) -> None:
        self._marginals = self._agent.slot_probabilities(context, mask) if self._asks else None

    def _write(self, env: FairEnv, actions: np.ndarray, chance: Any, feedback: Any) -> None:
        arms, places = actions[0], np.arange(len(feedback))
        each = np.zeros_like(places)
        chances = chance if self._marginals is None else self._marginals[places, arms]
        slots = np.column_stack([places, each + env.played - 1, chance])
        contexts, masks = env.context[None][each], env.mask[None][each]
        self.writer.add(contexts, masks, arms, chances, feedback, slots)


def run_log(path: Path, spec: Spec, agent: Any) -> RunLog:
    return (RunLog if spec.slate is None else SlateLog)(path, spec, agent)
