"""A log as an env, by rejection sampling."""

import contextlib
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..core.errors import InputError, warn
from ..core.round_checks import checked_arm
from ..core.seeds import Purpose, generator
from ..core.settings import flag, one_of, positive
from ..data.logs.leaks import without_leaks
from ..data.logs.log import Log
from ..data.logs.reading import as_log
from ..data.logs.slots import refuse_slots
from ..data.logs.support import lack_of_support
from .env import BanditEnv, ResetNeededError, checked_sparse, served_space
from .rendering import Shown, render

_FEW_ROUNDS = 100
# The env checkers drop an episode or two on purpose.
_ABANDONED_BY_MISTAKE = 4
# SB3's vector envs write this into the `info` of each step that they keep. Its checker takes ten.
_SB3_MARK, _KEPT_BY_MISTAKE = "TimeLimit.truncated", 11


class ReplayEnv(gym.Env[np.ndarray, Any]):
    """An episode is one round, and lasts until the log can answer the arm that is played.

    A row logged with probability p is shown with probability floor/p, and a step on it is
    accepted if it plays the logged arm. Every arm in every context is then accepted with the same
    chance, `floor`, so accepted steps are distributed as live rounds are.

    An accepted step terminates, with the logged reward. A rejected step does not: its reward of 0
    is no outcome, and its observation is the next row's context. The step that uses up the log is
    truncated. `info` holds `accepted` and `rows_used`.

    Args:
        log: a `Log`, or what `read_log` takes, with its settings as further keywords.
        floor: by default the least probability in the log. A higher one gives more rounds, and
            a bias against the rows below it. A log that lacks support is refused without one.
        shuffle: whether the seed shuffles the rows.
        scale: whether a table's numbers are standardised. Beside sparse features they always are.
        sparse: whether an observation is a SciPy CSR array of one row.
    """

    metadata = BanditEnv.metadata
    sparse = False

    def __init__(
        self,
        log: Any,
        floor: float | None = None,
        shuffle: bool = True,
        scale: bool = True,
        render_mode: str | None = None,
        *,
        sparse: bool = False,
        **columns: Any,
    ) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        log = as_log(log, **columns)
        refuse_slots(log, "A replay")
        with contextlib.suppress(InputError):  # Any agent plays fixed arms, if they fit in memory.
            log = log.on_fixed_arms()
        log.space.require_arms(
            "A replay needs arms: a continuous action never matches a logged one. Use "
            "cb_gym.evaluate, or cb_gym.warm_start."
        )
        log = without_leaks(log)
        self.log: Log = log.standardised() if flag("scale", scale) else log
        least = float(log.propensities.min())
        self.floor = least if floor is None else positive("floor", floor, most=1)
        self.shuffle = flag("shuffle", shuffle)
        self.render_mode = render_mode
        # No step can leave the range of the log's own outcomes.
        self.bandit_spec = spec = replace(self.log.spec(), range_declared=True)
        self.loss_range, self._contexts = spec.loss_range, spec.contexts
        self.sparse = checked_sparse(spec, sparse)
        self.observation_space = served_space(spec, sparse)
        self.action_space = spaces.Discrete(spec.n_arms)
        self.label = f"replay of {Path(log.origin.source).name}"
        self.rows_used = 0
        self._rows: np.ndarray | None = None
        self._at = self._rounds = self._abandoned = 0
        self._in_round = self._rejected = False
        self._last: Shown | None = None
        self._rejection: dict[str, Any] = {}
        self._kept_by_sb3 = 0
        self._check_support(accepts_bias=floor is not None)
        self._warn_if_few_rounds()

    @property
    def expected_rounds(self) -> int:
        """About how many rounds the log holds, for any agent."""
        shown = np.minimum(1, self.floor / self.log.propensities)
        allowed = self.log.n_arms if self.log.masks is None else self.log.masks.sum(axis=1)
        return max(1, round(float((shown / allowed).sum())))

    @property
    def ended(self) -> bool:
        """Whether the log has run out. A seeded `reset` rewinds it."""
        return self._rows is not None and self._at == len(self._rows)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None or self._rows is None:
            super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
            self._rewind(int(self.np_random.integers(2**63) if seed is None else seed))
        elif self._rejected and not self.ended:
            self._abandoned += 1
        if self._rejected and self._abandoned == _ABANDONED_BY_MISTAKE:
            # No error: a loop that resets after each step, but heeds `terminated`, is right.
            warn(
                "reset() keeps following rejected steps, whose episode has not ended and whose "
                "reward of 0 is a placeholder. "
                "Step again until terminated, and learn only from that step."
            )
        self._in_round, self._rejected = True, False
        return self._context(), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        if self.ended:
            raise ResetNeededError("The log has run out; reset(seed=…) rewinds it.")
        if not self._in_round:
            raise ResetNeededError("An episode is one round: call reset() before each round.")
        arm, row = checked_arm(action, self.log.n_arms), self._row()
        loss = self._answer(arm, row)
        if loss is not None:
            self._last = Shown(self._rounds, self._stored(), self.action_masks(), arm, (loss,))
        self.skip(1)
        self._in_round = self._rejected = loss is None
        if loss is None:
            return self._context(), 0.0, False, self.ended, self._rejection_info()
        self._rounds += 1
        if self.render_mode == "human":
            self.render()
        info = {"accepted": True, "rows_used": self.rows_used}
        return self._context(row), 0.0 - loss, True, self.ended, info

    def waiting_rows(self, most: int) -> np.ndarray:
        """The log's rows that it will show next."""
        assert self._rows is not None
        return self._rows[self._at : self._at + most]

    def skip(self, count: int) -> None:
        """Move past so many of those."""
        self._at += count
        self.rows_used = len(self.log) if self.ended else int(self._positions[self._at - 1]) + 1

    def action_masks(self) -> np.ndarray:
        """True for each arm that the waiting row allows."""
        masks, row = self.log.masks, self._row()
        return np.ones(self.log.n_arms, np.bool_) if masks is None else masks[row].copy()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        shown = self._last
        if self._in_round or shown is None:
            shown = Shown(self._rounds, self._stored(), self.action_masks())
        return render(self.render_mode, self.bandit_spec, shown)

    def fingerprint(self) -> str:
        """The same for two envs that serve the same rounds."""
        log = self.log
        digest = hashlib.sha256(repr((self.floor, self.shuffle, log.loss_range)).encode())
        columns = (log.actions, log.propensities, log.losses, log.masks)
        for array in (*columns, *log.features.stored()):
            if array is not None:
                digest.update(np.ascontiguousarray(array).ravel().data)
        return f"{log.n_arms}-{digest.hexdigest()}"

    def _check_support(self, accepts_bias: bool) -> None:
        if evidence := lack_of_support(self.log):
            fault = (
                f"A replay of {self.log.origin.source} is biased toward the arms that it favoured: "
                f"{evidence}. Either the logging policy could not play every arm in every row, or "
                "its probabilities are wrong."
            )
            if not accepts_bias:
                raise InputError(
                    f"{fault} Use cb_gym.evaluate, whose intervals allow for that; or accept the "
                    f"bias with --floor {self.floor:.3g} (floor= in Python)."
                )
            warn(fault)
        if below := np.count_nonzero(self.log.propensities < self.floor):
            warn(
                f"{below:,} rows have a probability below floor={self.floor:g}, so the replay is "
                "biased against the arms that the log seldom played."
            )
        if self.log.origin.estimated:
            warn("The log's probabilities are estimated; errors in them bias the replay.")

    def _warn_if_few_rounds(self) -> None:
        rounds, rows = self.expected_rounds, len(self.log)
        # Uniform play would have left one row in K, so far fewer means a needlessly low floor.
        if 10 * rounds < rows and (rounds < _FEW_ROUNDS or 10 * rounds * self.log.n_arms < rows):
            warn(
                f"The replay keeps only about {rounds:,} of the log's {rows:,} rows as rounds, "
                f"since it accepts each with the chance floor={self.floor:.3g}. A higher floor "
                "keeps more, with a bias; cb_gym.evaluate uses every row."
            )

    def _rewind(self, seed: int) -> None:
        rng, count = generator(seed, Purpose.ROUNDS), len(self.log)
        order = rng.permutation(count) if self.shuffle else np.arange(count)
        shown = rng.random(count) * self.log.propensities[order] < self.floor
        if not shown.any():
            raise InputError(f"floor={self.floor:g} leaves no row of the log; raise it.")
        self._positions, self._rows = np.flatnonzero(shown), order[shown]
        self._draws = rng.random(len(self._rows))
        self._at = self._rounds = self._abandoned = self.rows_used = 0
        self._last = None

    def _answer(self, arm: int, row: int) -> float | None:
        log = self.log
        if arm == log.actions[row]:
            return log.outcomes.item(row) if log.unit == "loss" else 0.0 - log.outcomes.item(row)
        # A masked arm costs the top loss, and must be accepted as often as any other arm.
        if log.masks is not None and not log.masks[row, arm]:
            return self.loss_range[1] if self._draws[self._at] * log.masks[row].sum() < 1 else None
        return None

    def _rejection_info(self) -> dict[str, Any]:
        if _SB3_MARK in self._rejection:
            self._kept_by_sb3 += 1
            if self._kept_by_sb3 >= _KEPT_BY_MISTAKE:
                raise InputError(
                    "SB3 takes this replay's rejected steps for rewards of 0, which would bias it. "
                    'Train it with cb_gym.run(env, "ppo"), which keeps them from it.'
                )
        self._rejection = self._info() | {"accepted": False}
        return self._rejection

    def _row(self) -> int:
        if self._rows is None:
            raise ResetNeededError("Call reset() first.")
        return self._rows.item(self._at - self.ended)

    def _stored(self, row: int | None = None) -> Any:
        row = self._row() if row is None else row
        return self.log.features.take(slice(row, row + 1))[0]

    def _context(self, row: int | None = None) -> Any:
        return self._contexts.served_one(self._stored(row), self.sparse)

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8), "rows_used": self.rows_used}
