"""Problems that change the rounds of another: drift, masks, slates and budgets."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.actions.slates import Slate
from ...core.block import NO_SPEND, Block, checked_block, concatenate
from ...core.contexts.sparse import each_copied
from ...core.errors import InputError
from ...core.optimum import below_cheapest
from ...core.problem import Adversary, Problem, Stream
from ...core.round_checks import checked_mask
from ...core.seeds import Purpose, generator
from ...core.settings import number, one_of, whole_number
from ..resolve import as_problem

# Past any chunk or lap that the inner problem draws under the same purpose.
_OWN_DRAWS = 2**32 - 1
_SAMPLED_ROUNDS = 4096
_TIES = 2**60  # A row of its uniform numbers that no round reaches.


class Variation(Problem):
    """It draws apart from the inner problem, whose own rounds therefore stay as they were."""

    _needs_arms = True

    def __init__(self, problem: Any) -> None:
        self.problem = as_problem(problem)
        self.spec = self.problem.spec
        if self._needs_arms:
            self.spec.actions.require_arms(
                "Drift, masks and slates need arms, and these are {noun}."
            )
        self.symmetric_losses: bool = getattr(self.problem, "symmetric_losses", False)
        self._depth: int = self.problem._depth + 1 if isinstance(self.problem, Variation) else 0

    @abstractmethod
    def _vary(self, block: Block, seed: int, start: int) -> Block:
        """The new rounds, from the inner problem's `block` that begins at round `start`."""

    def _inner_arm(self, arm: int, block: Block, seed: int, number: int) -> int:
        """The inner problem's arm that `arm` stood for in `block`, its round `number`."""
        return arm

    def block(self, seed: int, start: int, stop: int) -> Block:
        return self._vary(self.problem.checked_block(seed, start, stop), seed, start)

    def adversary(self, seed: int) -> Adversary | None:
        return None if self.problem.adversary(seed) is None else _VariedAdversary(self, seed)

    def held_at(self, rounds: int) -> Problem:
        held = copy.copy(self)
        held.problem = self.problem.held_at(rounds)
        return self if held.problem is self.problem else held

    @property
    def rounds_at_once(self) -> int:
        return self.problem.rounds_at_once

    def _uniforms(self, seed: int, first: int, count: int, width: int) -> np.ndarray:
        """`count` rows, from row `first` on, of an endless table of uniform numbers."""
        rng = generator(seed, Purpose.ROUNDS, _OWN_DRAWS, self._depth)
        rng.bit_generator.advance(first * width)  # type: ignore[attr-defined]
        return rng.random((count, width))


class _VariedAdversary:
    """The inner adversary plays its own problem, and its rounds are varied afterwards."""

    def __init__(self, variation: Variation, seed: int) -> None:
        self._variation = variation
        self._seed = seed
        self._stream = Stream(variation.problem, seed)
        self._round = 0
        self._last_arm = -1

    def react(self, block: Block) -> Block:
        self._inner = self._stream.next_block(self._last_arm)
        return self._variation._vary(self._inner, self._seed, self._round)

    def observe(self, action: int) -> None:
        self._last_arm = self._variation._inner_arm(action, self._inner, self._seed, self._round)
        self._round += 1


# A default run, of 10,000 rounds or one pass over a table, has four phases.
_PHASES = 4
_DEFAULT_EVERY = 10_000 // _PHASES


class Drift(Variation):
    """A problem whose losses change every so often, while contexts and masks stay as they are.

    In each new phase every arm takes over the losses of the allowed arm before it. Where arms have
    features their numbers mean nothing, so every second phase reverses each round's order instead:
    the best arm and the worst swap losses, and so on. Either way, a round keeps its mean loss.

    Args:
        problem: a Problem, an env from `gym.make`, or an id.
        kind: "abrupt", or "gradual": a round comes from the next phase with a chance that climbs
            from 0 to 1 over its own phase. Expected losses are the exact mixture.
        every: the rounds in a phase. By default 2,500, or a quarter of a table's rows.
    """

    _held: int | None = None

    def __init__(self, problem: Any, kind: str = "abrupt", every: int | None = None) -> None:
        super().__init__(problem)
        self._gradual = one_of("drift", kind, ("abrupt", "gradual")) == "gradual"
        # Mirroring such losses in their range reverses the order too, and keeps a model linear.
        self._mirrors = self.spec.has_arm_features and self.symmetric_losses
        if every is None:
            every = -(-self.spec.rows // _PHASES) if self.spec.rows else _DEFAULT_EVERY
        self._every = whole_number("The rounds in a phase of drift", every, most=10**15)

    def held_at(self, rounds: int) -> Problem:
        held = copy.copy(self)
        held.problem, held._held = self.problem.held_at(rounds), max(rounds - 1, 0)
        return held

    def _vary(self, block: Block, seed: int, start: int) -> Block:
        phases, progress, drawn = self._phases(seed, start, len(block))
        expected = None
        if block.expected is not None:
            expected = self._in_phase(block.expected, phases, block, seed, start)
            if self._gradual:
                coming = self._in_phase(block.expected, phases + 1, block, seed, start)
                expected = np.clip(expected + progress * (coming - expected), *self.spec.loss_range)
        losses = self._in_phase(block.losses, drawn, block, seed, start)
        return replace(block, losses=losses, expected=expected)

    def _inner_arm(self, arm: int, block: Block, seed: int, number: int) -> int:
        if self._mirrors or not (block.masks is None or block.masks[0, arm]):
            return arm
        *_, drawn = self._phases(seed, number, 1)
        return int(self._sources(drawn, block, seed, number)[0, arm])

    def _phases(self, seed: int, start: int, count: int) -> tuple[np.ndarray, ...]:
        """Columns of each round's phase, how far into it it is, and the phase of its losses."""
        times = start + np.arange(count) if self._held is None else np.full(count, self._held)
        phases, into = np.divmod(times[:, None], self._every)
        progress = into / self._every
        early = self._gradual and self._uniforms(seed, start, count, 1) < progress
        return phases, progress, phases + early

    def _in_phase(
        self, losses: np.ndarray, phases: np.ndarray, block: Block, seed: int, start: int
    ) -> np.ndarray:
        if self._mirrors:
            low, high = self.spec.loss_range
            return np.where(phases % 2, np.clip(low + high - losses, low, high), losses)
        return np.take_along_axis(losses, self._sources(phases, block, seed, start), axis=1)

    def _sources(self, phases: np.ndarray, block: Block, seed: int, start: int) -> np.ndarray:
        """For each round and arm, the arm whose losses it has taken over."""
        if self.spec.has_arm_features:
            reversed_ = self._reversed(block, seed, start)
            return np.where(phases % 2, reversed_, np.arange(self.spec.n_arms))
        if (masks := block.masks) is None:
            return (np.arange(self.spec.n_arms) - phases) % self.spec.n_arms
        allowed_first = np.argsort(~masks, axis=1, kind="stable")
        ranks = (masks.cumsum(axis=1) - 1 - phases) % masks.sum(axis=1, keepdims=True)
        return np.take_along_axis(allowed_first, ranks, axis=1)

    def _reversed(self, block: Block, seed: int, start: int) -> np.ndarray:
        """For each allowed arm, the one that is as far from the worst as it is from the best."""
        means = block.losses if block.expected is None else block.expected
        allowed = np.ones(means.shape, np.bool_) if block.masks is None else block.masks
        ties = self._uniforms(seed, _TIES + start, *means.shape)  # Else position would tell.
        order = np.lexsort((ties, means, ~allowed))
        ranks, last = order.argsort(axis=1), allowed.sum(axis=1, keepdims=True) - 1
        return np.take_along_axis(order, np.where(allowed, last - ranks, ranks), axis=1)


class Slated(Variation):
    """The same rounds, in each of which a slate of arms is played."""

    def __init__(self, problem: Any, slate: Slate) -> None:
        super().__init__(problem)
        self.spec = replace(self.spec, slate=slate)
        self._depth -= 1  # It draws nothing, so masks over it are those of no slate.
        if slate.cascade:
            self.checked_block(0, 0, min(self.rounds_at_once, 64))  # Are its losses clicks?

    def _vary(self, block: Block, seed: int, start: int) -> Block:
        return block


class Budgeted(Variation):
    """The same rounds, under a budget."""

    _needs_arms = False  # The Spec says why not.

    def __init__(self, problem: Any, budget: float) -> None:
        super().__init__(problem)
        self.spec = replace(self.spec, budget=budget)
        self._depth -= 1

    def _vary(self, block: Block, seed: int, start: int) -> Block:
        return block


def check_budget(problem: Problem) -> None:
    """Refuse one that no policy can keep to: on a table's rows, or plainly so on a sample."""
    if (budget := problem.spec.budget) is None:
        return
    rows, step, cheapest = problem.spec.rows, problem.rounds_at_once, []
    for start in range(0, count := rows or _SAMPLED_ROUNDS, step):
        block = problem.checked_block(0, start, min(start + step, count))
        if block.spend is None:
            raise InputError(NO_SPEND)
        allowed = True if block.masks is None else block.masks
        cheapest.append(block.mean_spend.min(axis=1, where=allowed, initial=np.inf))
    least = np.concatenate(cheapest)
    doubt = 0 if rows else 3 * least.std() / np.sqrt(count)
    if budget < (least.mean() - doubt) * (1 - 1e-9):
        raise InputError(below_cheapest(budget, least.mean()))


class Repeated(Variation):
    """Each round of a problem comes `times` in a row, with the same context and fresh outcomes."""

    _needs_arms = False

    def __init__(self, problem: Any, times: int) -> None:
        super().__init__(problem)
        spec = replace(self.spec, repeat=times)
        self.spec = replace(spec, rows=spec.rows and spec.rows * spec.repeat)
        self.fuses, self._depth = self.problem.fuses, self._depth - 1
        self.block(0, 0, 1)  # Can it draw outcomes again?

    def _vary(self, block: Block, seed: int, start: int) -> Block:
        return block

    def block(self, seed: int, start: int, stop: int) -> Block:
        # Fixed chunks, each with its own generator, make a round the same in any range.
        size, times, parts = self.rounds_at_once, self.spec.repeat, []
        for chunk in range(start // size, -(-stop // size)):
            rng = generator(seed, Purpose.ROUNDS, _OWN_DRAWS, _OWN_DRAWS, chunk)
            first, last = chunk * size // times, (chunk + 1) * size // times
            drawn = self.problem.repeated(seed, first, last, times, rng)
            parts.append(checked_block(drawn, self.spec, range(chunk * size, (chunk + 1) * size)))
        return concatenate(parts)[start % size : start % size + stop - start]

    def checked_block(self, seed: int, start: int, stop: int) -> Block:
        return self.block(seed, start, stop)

    def adversary(self, seed: int) -> Adversary | None:
        return self.problem.adversary(seed)

    def held_at(self, rounds: int) -> Problem:
        return super().held_at(-(-rounds // self.spec.repeat))

    @property
    def rounds_at_once(self) -> int:
        return -(-self.problem.rounds_at_once // self.spec.repeat) * self.spec.repeat


class Masked(Variation):
    """A problem in which only some arms are allowed in each round.

    Args:
        problem: a Problem, an env from `gym.make`, or an id.
        available: the chance that an arm is allowed; or one chance for each arm, so that
            `(0, 1, 0)` is a fixed mask; or a function from a context to its mask. Where chance
            would allow no arm, the one that came nearest is allowed; and so on, to fill a slate.
        every: for how many contexts a drawn mask holds.
    """

    def __init__(
        self,
        problem: Any,
        available: float | Sequence[float] | Callable[[np.ndarray], Any] = 0.5,
        every: int = 1,
    ) -> None:
        super().__init__(problem)
        self.spec = replace(self.spec, masked=True)
        every = whole_number("The rounds that a mask holds", every, most=10**15)
        self._every = every * self.spec.repeat
        if callable(available) and every > 1:
            raise InputError("A function gives each round its own mask; leave its duration at 1.")
        self._available = (
            available if callable(available) else _chances(available, self.spec.n_arms)
        )
        if not callable(self._available) and np.count_nonzero(self._available) < self._least:
            raise InputError(
                f"A slate of {self._least} is longer than the arms that are available."
            )

    @property
    def _least(self) -> int:
        return self.spec.actions.slots

    def _vary(self, block: Block, seed: int, start: int) -> Block:
        allowed = True if block.masks is None else block.masks
        if callable(self._available):
            masks = self._asked(self._available, block.contexts, start) & allowed
        else:
            periods = np.arange(start, start + len(block)) // self._every
            first = int(periods[0])
            draws = self._uniforms(seed, first, int(periods[-1]) - first + 1, self.spec.n_arms)
            masks = _drawn(draws[periods - first], self._available * allowed, self._least)
        return replace(block, masks=masks)

    def _asked(self, ask: Callable[..., Any], contexts: np.ndarray, start: int) -> np.ndarray:
        masks = np.empty((len(contexts), self.spec.n_arms), np.bool_)
        for row, context in enumerate(each_copied(contexts)):
            try:
                masks[row] = checked_mask(ask(context), self.spec.n_arms)
            except InputError as error:
                raise InputError(f"available(), in round {start + row}: {error}") from None
        return masks


def _drawn(draws: np.ndarray, chances: np.ndarray, least: int) -> np.ndarray:
    """An arm with no chance is never allowed, even if that leaves none."""
    shortfall = np.where(chances > 0, draws - chances, np.inf)
    nearest = shortfall <= np.partition(shortfall, least - 1, axis=1)[:, least - 1, None]
    return (shortfall < 0) | (nearest & (chances > 0))


def _chances(available: Any, n_arms: int) -> np.ndarray:
    if isinstance(available, np.ndarray):
        available = available.tolist()
    if not isinstance(available, list | tuple):
        available = [number("available", available, 0, 1)] * n_arms
    if len(available) != n_arms:
        raise InputError(
            f"available must be one chance, or one for each of {n_arms} arms, not {len(available)}."
        )
    listed = (int(each) if isinstance(each, bool | np.bool_) else each for each in available)
    chances = np.array([number("Each chance in available", each, 0, 1) for each in listed])
    if not chances.any():
        raise InputError("available allows no arm; give at least one a chance above 0.")
    return chances
