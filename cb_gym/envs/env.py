"""The one Gymnasium env: each episode is one round of a Problem."""

import functools
import inspect
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np

from ..core.block import Block, concatenate
from ..core.contexts.sparse import SparseBox
from ..core.errors import InputError, warn
from ..core.problem import Problem, Stream
from ..core.seeds import checked_seed
from ..core.settings import flag, one_of
from ..core.spec import Spec
from .rendering import Shown, render

ONE_ROUND = "An episode is one round: call reset() before each step()."


class ResetNeededError(InputError, gym.error.ResetNeeded):
    """A step with no round to play."""


class Round(NamedTuple):
    """All that a learner may see of a round before playing it."""

    observation: Any
    context: np.ndarray
    mask: np.ndarray


class BanditEnv(gym.Env[np.ndarray, Any]):
    """Observation = context, action = arm, reward = −loss; every step terminates.

    Only `step` moves the stream of rounds on. A `reset` with a seed rewinds it, and one without
    shows the round that is waiting. A masked arm costs the top of the loss range.

    With `sparse`, an observation is a SciPy CSR array of one row, in place of a dense one.
    """

    sparse = False
    metadata = {"render_modes": ["ansi", "human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, problem: Problem, render_mode: str | None = None, *, sparse: bool = False
    ) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.problem = checked_problem(problem)
        self.bandit_spec = spec = problem.spec
        self.loss_range = spec.loss_range
        self.policies = spec.policies
        self.render_mode = render_mode
        self.sparse = checked_sparse(spec, sparse)
        self._actions, self._contexts = spec.actions, spec.contexts
        self.action_space = self._actions.env_space()
        self._all_allowed = np.ones(spec.n_arms, np.int8)
        self._first_repeat = spec.rows
        self._stream: Stream | None = None
        self._block = Block(np.empty(0), np.empty(0))
        self._row = self._rows = self._round = 0
        self._last: tuple[Block, int, Any] | None = None  # The round played: block, row, action.
        self._last_arm = -1
        self._in_round = False

    @functools.cached_property
    def observation_space(self) -> gym.Space:  # type: ignore[override]
        """Made when it is asked for, since a Box has bounds for each of millions of features."""
        return served_space(self.bandit_spec, self.sparse)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if self._in_round:
            refuse_sharing(self)
        if seed is not None or self._stream is None:
            self._stream = self._rewind(seed)
        if self._row == self._rows:
            self._block = self._stream.next_block(self._last_arm)
            self._row, self._rows = 0, len(self._block)
        self._in_round = True
        observation = self._contexts.served_one(self._block.contexts[self._row], self.sparse)
        return observation, {"action_mask": self._mask()}

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        if not self._in_round:
            raise ResetNeededError(ONE_ROUND)
        block, row = self._block, self._row
        action, arm, loss, info = self._actions.play(block, row, action)
        if self._round == self._first_repeat:
            self._first_repeat = None
            warn_of_repeats("The table", self._round)
        self._last, self._last_arm = (block, row, action), arm
        self._row, self._round, self._in_round = row + 1, self._round + 1, False
        if self.render_mode == "human":
            self.render()
        # The round's own context, so that no later round shows early.
        observation = self._contexts.served_one(block.contexts[row], self.sparse)
        return observation, 0.0 - loss, True, False, info

    def round_ahead(self, later: int) -> Round:
        """The round that comes `later` rounds after the next one to be played."""
        if self._stream is None:
            raise ResetNeededError("Call reset() before round_ahead().")
        if later and self._stream.reacts:
            raise InputError(
                "This problem reacts to each arm before it sets the next round, so copies cannot "
                "play it side by side. Use n_envs=1."
            )
        while self._row + later >= self._rows:
            rest = [self._block[self._row :]] if self._row < self._rows else []
            more = self._stream.next_block(self._last_arm)
            self._block = concatenate([*rest, more])
            self._row, self._rows = 0, len(self._block)
        row, masks = self._row + later, self._block.masks
        context = self._block.contexts[row]
        mask = self._all_allowed.view(np.bool_) if masks is None else masks[row]
        return Round(self._contexts.served_one(context, self.sparse), context, mask)

    def action_masks(self) -> np.ndarray:
        """True for each arm that this round allows."""
        if self._stream is None:
            raise ResetNeededError("Call reset() before action_masks().")
        return self._mask().view(np.bool_)

    def render(self) -> Any:
        """The last round played, or before any the one that is waiting. "human" prints it."""
        if self.render_mode is None:
            return None
        if self._stream is None:
            raise ResetNeededError("Call reset() before render().")
        block, row, action = self._last or (self._block, 0, None)
        shown = Shown.of(self.bandit_spec, block, row, max(self._round - 1, 0), action)
        return render(self.render_mode, self.bandit_spec, shown)

    def _rewind(self, seed: int | None) -> Stream:
        seed = None if seed is None else checked_seed(seed)
        super().reset(seed=seed)
        self._row = self._rows = self._round = 0
        self._last, self._last_arm, self._in_round = None, -1, False
        return Stream(self.problem, int(self.np_random.integers(2**63) if seed is None else seed))

    def _mask(self) -> np.ndarray:
        # int8 is what `action_space.sample(mask=...)` takes.
        masks = self._block.masks
        if masks is None:
            return self._all_allowed.copy()
        return masks[self._row if self._in_round else self._row - 1].astype(np.int8)


def checked_sparse(spec: Spec, sparse: Any) -> bool:
    if flag("sparse", sparse) and (spec.has_arm_features or spec.space is not None):
        raise InputError("sparse=True needs contexts of shape (d,): no images or arms' features.")
    return sparse


def served_space(spec: Spec, sparse: bool) -> gym.Space:
    if sparse:
        return SparseBox(spec.context_size)
    return spec.observation_space() if spec.space is None else spec.space


def refuse_sharing(env: gym.Env) -> None:
    """For a second reset in one round: refuse it if it comes from a vector env of one env.

    Its calls are no different from those of a checker, so only the caller can tell.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name != "reset":
            continue
        held = getattr(frame.f_locals.get("self"), "envs", None)
        if isinstance(held, list) and sum(each.unwrapped is env.unwrapped for each in held) > 1:
            raise InputError(
                "A vector env holds this one env several times, so each arm would be played in "
                "another copy's round. Use gym.make_vec(id, n), or in a run TrainWith(function, "
                "n_envs=n) or TrainWith(function, factory=True)."
            )


def checked_problem(problem: Any) -> Problem:
    if isinstance(problem, type) and issubclass(problem, Problem):
        raise InputError(f"Give a problem, not its class: {problem.__name__}().")
    if not isinstance(problem, Problem):
        raise InputError(f"Expected a cb_gym.Problem, not {problem!r}.")
    if not isinstance(getattr(problem, "spec", None), Spec):
        raise InputError(f"{type(problem).__name__} must set self.spec to a cb_gym.Spec.")
    return problem


def warn_of_repeats(name: str, rows: int) -> None:
    warn(
        f"{name} has {rows:,} rows, and the run is longer: rows repeat, "
        "so an agent can lower its loss by remembering them."
    )
