"""The native vector env: every step of every copy is a real round."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from ..core.block import Block, concatenate
from ..core.contexts.sparse import SparseBox
from ..core.errors import InputError
from ..core.problem import Problem, Stream
from ..core.seeds import checked_seed
from ..core.settings import one_of, whole_number
from .env import (
    ResetNeededError,
    checked_problem,
    checked_sparse,
    served_space,
    warn_of_repeats,
)
from .rendering import Shown, render

_MOST_VALUES_A_STEP = 2**28


class BanditVectorEnv(gym.vector.VectorEnv):
    """Each step plays the next `num_envs` rounds of the seed's stream, the one a single env serves.

    With a list of seeds, or a problem that reacts to play, each copy has a stream of its own.
    """

    def __init__(
        self,
        problem: Problem,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        *,
        sparse: bool = False,
    ) -> None:
        self.problem = checked_problem(problem)
        self.bandit_spec = spec = problem.spec
        self.loss_range = spec.loss_range
        self.policies = spec.policies
        self.sparse = checked_sparse(spec, sparse)
        size = spec.values_a_round if sparse else spec.context_size + spec.n_arms
        most = max(1, _MOST_VALUES_A_STEP // size)
        self.num_envs = whole_number("num_envs", num_envs, most=most)
        mode, render_modes = _checked_mode(autoreset_mode), ["ansi", "rgb_array"]
        self.metadata = {"render_modes": render_modes, "render_fps": 4, "autoreset_mode": mode}
        self.render_mode = render_mode and one_of("render_mode", render_mode, render_modes)
        self.single_observation_space = served_space(spec, sparse)
        self._kind, self._contexts = spec.actions, spec.contexts
        self.single_action_space = self._kind.env_space()
        self.observation_space = (
            SparseBox(spec.context_size, self.num_envs)
            if sparse
            else batch_space(self.single_observation_space, self.num_envs)
        )
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._autoresets = mode is AutoresetMode.SAME_STEP
        self._all_true = np.ones(self.num_envs, np.bool_)
        self._all_allowed = np.ones((self.num_envs, spec.n_arms), np.bool_)
        self._first_repeat = spec.rows
        self._streams: OneStream | OwnStreams | None = None
        self._waiting: Block | None = None
        self._played: tuple[Block, np.ndarray] | None = None
        self._over: np.ndarray | None = None  # The copies that a partial reset has left out.
        self._steps = 0

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options["reset_mask"]` resets only some copies; the others stay as they are."""
        chosen = self._checked_reset_mask(options) if options else None
        if chosen is None and (seed is not None or self._streams is None):
            self._streams = self._new_streams(seed)
            self._waiting, self._played, self._steps = None, None, 0
        if self._streams is None:
            raise ResetNeededError("The first reset() must be of every copy: give no reset_mask.")
        if chosen is not None:
            return self._reset_some(self._streams, chosen, seed)
        if self._waiting is None:
            self._waiting = self._next_rounds(self._streams)
        self._over = None
        masks = self.action_masks().view(np.int8)
        info = {"action_mask": masks, "_action_mask": self._all_true.copy()}
        return self._contexts.served(self._waiting.contexts, self.sparse), info

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if (block := self._waiting) is None or self._streams is None:
            raise ResetNeededError("No round is waiting: call reset() before step().")
        if self._over is not None and self._over.any():
            raise ResetNeededError(f"Copy {self._over.argmax()} has not been reset since its step.")
        self._actions = actions = self._kind.checked_copies(actions, self.num_envs)
        (losses, told), arms = self._kind.losses_of(block, actions), self._kind.arms_in(actions)
        rewards = 0.0 - losses
        told |= {f"_{name}": self._all_true.copy() for name in told}
        self._waiting, self._played, self._steps = None, (block, arms), self._steps + 1
        if self._first_repeat and self._steps * self._streams.rounds_a_step > self._first_repeat:
            rows, self._first_repeat = self._first_repeat, None
            warn_of_repeats("The table", rows)
        true = self._all_true
        # After an autoreset they are seldom read, so not worth a copy.
        shown = self._contexts.viewed if self._autoresets else self._contexts.served
        final = shown(block.contexts, self.sparse)
        if not self._autoresets:
            return final, rewards, true.copy(), ~true, told
        contexts, info = self.reset()
        info.update(final_obs=final, _final_obs=true.copy())
        info.update(final_info=told, _final_info=true.copy())
        return contexts, rewards, true.copy(), ~true, info

    def action_masks(self) -> np.ndarray:
        """`(num_envs, K)`: True for each arm that a copy's waiting round allows."""
        if self._waiting is None:
            raise ResetNeededError("No round is waiting: call reset() before action_masks().")
        masks = self._waiting.masks
        return (self._all_allowed if masks is None else masks).copy()

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        block, arms = self._played or (self._waiting, None)
        if block is None or self._streams is None:
            raise ResetNeededError("Call reset() before render().")
        stride, frames = self._streams.rounds_a_step, []
        for copy in range(self.num_envs):
            number = max(self._steps - 1, 0) * stride + copy % stride
            action = None if arms is None else self._actions[copy]
            shown = Shown.of(self.bandit_spec, block, copy, number, action)
            frames.append(render(self.render_mode, self.bandit_spec, shown))
        return tuple(frames)

    def _next_rounds(self, streams: "OneStream | OwnStreams") -> Block:
        return streams.next_rounds(None if self._played is None else self._played[1][:, 0])

    def _checked_reset_mask(self, options: dict[str, Any]) -> np.ndarray | None:
        """None if it resets every copy."""
        chosen = np.asarray(options.get("reset_mask", self._all_true))
        if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_ or not chosen.any():
            raise InputError(
                f"reset_mask must be {self.num_envs} booleans, at least one True, not {chosen}."
            )
        return None if chosen.all() else chosen

    def _reset_some(
        self, streams: "OneStream | OwnStreams", chosen: np.ndarray, seed: Any
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seeds = {} if seed is None else self._seeds_of(chosen, seed)
        if seeds and not isinstance(streams, OwnStreams):
            raise InputError(
                "The copies share one stream of rounds, so a seed restarts all of them. Leave out "
                "the seed or the reset_mask, or begin with a list of seeds, one for each copy."
            )
        if self._waiting is None:
            self._waiting, self._over = self._next_rounds(streams), self._all_true
        rows = [self._waiting[copy : copy + 1] for copy in range(self.num_envs)]
        for copy, own in seeds.items():
            rows[copy] = streams.restart(copy, OneStream(self.problem, own, 1))  # type: ignore[union-attr]
        self._waiting = concatenate(rows)
        if self._over is not None and self._played is not None:
            self._over = self._over & ~chosen
            for copy in np.flatnonzero(self._over).tolist():
                rows[copy] = self._played[0][copy : copy + 1]
        masks = (self.action_masks() & chosen[:, None]).view(np.int8)
        info = {"action_mask": masks, "_action_mask": chosen.copy()}
        return self._contexts.served(concatenate(rows).contexts, self.sparse), info

    def _seeds_of(self, chosen: np.ndarray, seed: Any) -> dict[int, int]:
        """As in Gymnasium, one seed stands for a run of them, and None leaves a stream as it is."""
        if not isinstance(seed, list | tuple | np.ndarray):
            seed = range(checked_seed(seed), checked_seed(seed) + self.num_envs)
        if len(seed) != self.num_envs:
            raise InputError(f"Give one seed, or {self.num_envs}, not {len(seed)}.")
        copies = np.flatnonzero(chosen).tolist()
        return {copy: checked_seed(seed[copy]) for copy in copies if seed[copy] is not None}

    def _new_streams(self, seed: Any) -> "OneStream | OwnStreams":
        if isinstance(seed, list | tuple | np.ndarray):
            if len(seed) != self.num_envs:
                raise InputError(f"Give one seed, or {self.num_envs}, not {len(seed)}.")
            return OwnStreams(self.problem, [checked_seed(each) for each in seed])
        seed = int(self.np_random.integers(2**63)) if seed is None else checked_seed(seed)
        super().reset(seed=seed)
        if self.problem.adversary(seed) is None:
            return OneStream(self.problem, seed, self.num_envs)
        return OwnStreams(self.problem, range(seed, seed + self.num_envs))


def sync_vector_env(
    make: Callable[[], gym.Env], num_envs: int, autoreset_mode: Any
) -> gym.vector.VectorEnv:
    """For an env that is no Problem: Gymnasium's own vector env, with no idle steps either."""
    makers = [make] * whole_number("num_envs", num_envs)
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=_checked_mode(autoreset_mode))


def _checked_mode(mode: Any) -> AutoresetMode:
    name = mode.value if isinstance(mode, AutoresetMode) else mode
    if name == AutoresetMode.NEXT_STEP.value:
        raise InputError(
            "With autoreset_mode='NextStep' every second step would only reset, with reward 0. "
            "Use 'SameStep', or 'Disabled' and call reset() after each step()."
        )
    return AutoresetMode(one_of("autoreset_mode", name, ("SameStep", "Disabled")))


class OneStream:
    """Consecutive rounds of one stream, so that a pass over a table serves each row once."""

    def __init__(self, problem: Problem, seed: int, copies: int) -> None:
        self.rounds_a_step = copies
        self._stream = Stream(problem, seed)
        # A table serves any range as cheaply, so its blocks end where steps do.
        size = problem.rounds_at_once
        self._most = size if problem.spec.rows is None else size // copies * copies or size
        self._block = Block(np.empty(0), np.empty(0))
        self._row = self._rows = 0

    def next_rounds(self, last_arms: np.ndarray | None) -> Block:
        """The rounds of the next step, given the arms played in the last."""
        parts, missing = [], self.rounds_a_step
        while missing:
            if self._row == self._rows:
                last_arm = -1 if last_arms is None else int(last_arms[-1])
                self._block = self._stream.next_block(last_arm, self._most)
                self._row, self._rows = 0, len(self._block)
            count = min(missing, self._rows - self._row)
            parts.append(self._block[self._row : self._row + count])
            self._row, missing = self._row + count, missing - count
        return concatenate(parts)


class OwnStreams:
    """A stream for each copy, as separate envs would have."""

    rounds_a_step = 1

    def __init__(self, problem: Problem, seeds: Iterable[int]) -> None:
        self._streams = [OneStream(problem, seed, 1) for seed in seeds]

    def next_rounds(self, last_arms: np.ndarray | None) -> Block:
        lasts = [None] * len(self._streams) if last_arms is None else last_arms[:, None]
        return concatenate(list(map(OneStream.next_rounds, self._streams, lasts)))

    def restart(self, copy: int, stream: OneStream) -> Block:
        """Give one copy a new stream, and return its first round."""
        self._streams[copy] = stream
        return stream.next_rounds(None)
