"""Problems made of a user's two functions."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.actions.curves import Curves
from ...core.actions.interval import USUAL_BINS
from ...core.block import Block
from ...core.contexts.sparse import SparseRows
from ...core.errors import InputError
from ...core.problem import RandomProblem
from ...core.spec import Spec

# Python draws these one by one, so a short run shouldn't pay for thousands.
_ROUNDS_AT_ONCE = 128


class FunctionProblem(RandomProblem):
    """`context(rng)` gives a context, and `losses(rng, context)` one loss for each arm.

    With `expected(context)`, each arm's mean loss, the runner can report regret; with `policies`,
    regret against that class. `spend(rng, context)` gives what each arm uses up of a budget, and
    where that is random, `expected_spend(context)` its mean.
    """

    def __init__(
        self,
        n_arms: int,
        context: Callable[[np.random.Generator], Any],
        losses: Callable[[np.random.Generator, Any], Any],
        expected: Callable[[Any], Any] | None = None,
        loss_range: tuple[float, float] = (0.0, 1.0),
        policies: Any = None,
        spend: Callable[[np.random.Generator, Any], Any] | None = None,
        expected_spend: Callable[[Any], Any] | None = None,
        unit: str = "loss",
        arm_names: Sequence[str] | None = None,
    ) -> None:
        given = {"expected": expected, "spend": spend, "expected_spend": expected_spend}
        optional = {name: each for name, each in given.items() if each is not None}
        self._context = context
        self._functions: dict[str, Any] = {"losses": losses} | optional
        if not all(map(callable, (context, *self._functions.values()))):
            raise InputError("context=, losses=, expected= and spend= must be functions.")
        for name, function in {"context": context, **self._functions}.items():
            _check_parameters(name, function)
        names = None if arm_names is None else tuple(map(str, arm_names))
        sparse = hasattr(first := context(np.random.default_rng(0)), "tocsr")
        shape = first.shape[-1:] if sparse else np.atleast_1d(first).shape
        self.spec = Spec(n_arms, shape, loss_range, sparse=sparse, unit=unit, arm_names=names)
        if policies is not None:
            from ...policies.resolve import resolve_policies

            self.spec = replace(self.spec, policies=resolve_policies(policies, self.spec))

    @property
    def rounds_at_once(self) -> int:
        return min(_ROUNDS_AT_ONCE, super().rounds_at_once)

    def repeated(self, seed: int, start: int, stop: int, times: int, rng: Any) -> Block:
        return self.draw(rng, range(start * times, stop * times), times)

    def draw(self, rng: np.random.Generator, rounds: range, times: int = 1) -> Block:
        shape, sparse = self.spec.context_shape, self.spec.sparse
        contexts: Any = [] if sparse else np.empty((len(rounds), *shape))
        tables = {name: np.empty((len(rounds), self.spec.n_arms)) for name in self._functions}
        for row, number in enumerate(rounds):
            if row % times == 0:
                context = self._context(rng)
            if sparse:
                contexts.append(SparseRows.of(context, *shape))
            else:
                _fill(contexts[row], context, "context", number)
            for name, function in self._functions.items():
                given = function(context) if name.startswith("expected") else function(rng, context)
                _fill(tables[name][row], given, name, number)
        return Block(np.concatenate(contexts) if sparse else contexts, **tables)


def _check_parameters(name: str, function: Callable[..., Any]) -> None:
    wanted = ["rng"] * (not name.startswith("expected")) + ["context"] * (name != "context")
    try:
        inspect.signature(function).bind(*wanted)
    except TypeError:
        raise InputError(f"{name}= must be a function of ({', '.join(wanted)}).") from None
    except ValueError:  # A built-in function that has no signature.
        return


def _fill(row: np.ndarray, returned: Any, function: str, number: int) -> None:
    try:
        values = np.atleast_1d(np.asarray(returned, float))
    except (TypeError, ValueError):
        values = None
    if values is None or values.shape != row.shape:
        raise InputError(
            f"In round {number}, {function}() returned {returned!r}, "
            f"not numbers of shape {row.shape}."
        )
    row[:] = values


class CurveProblem(RandomProblem):
    """`context(rng)` gives a context, and `losses(rng, context, action)` the loss of a number.

    With `expected(context, action)`, its mean loss, the runner can report regret. That takes 117
    calls a round, to search for the best action, unless `best(context)` gives it.
    """

    fuses = False

    def __init__(
        self,
        action_range: tuple[float, float],
        context: Callable[[np.random.Generator], Any],
        losses: Callable[[np.random.Generator, Any, float], float],
        expected: Callable[[Any, float], float] | None = None,
        best: Callable[[Any], float] | None = None,
        loss_range: tuple[float, float] = (0.0, 1.0),
        bins: int = USUAL_BINS,
    ) -> None:
        optional = [each for each in (expected, best) if each is not None]
        if not all(map(callable, (context, losses, *optional))):
            raise InputError("context=, losses=, expected= and best= must be functions.")
        if best is not None and expected is None:
            raise InputError("best= is for regret, which also needs expected=.")
        self._context, self._losses, self._expected, self._best = context, losses, expected, best
        shape = np.atleast_1d(context(np.random.default_rng(0))).shape
        self.spec = Spec(bins, shape, loss_range, action_range=action_range)

    @property
    def rounds_at_once(self) -> int:
        return _ROUNDS_AT_ONCE

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        hidden = block.losses.hidden.copy()
        hidden[:, 1] = rng.integers(2**63, size=len(hidden))
        return replace(block, losses=replace(block.losses, hidden=hidden))

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        contexts = np.empty((len(rounds), *self.spec.context_shape))
        hidden = np.empty((len(rounds), 2), object)
        for row, number in enumerate(rounds):
            hidden[row, 0], hidden[row, 1] = self._context(rng), rng.integers(2**63)
            _fill(contexts[row], hidden[row, 0], "context", number)
        best = None if self._best is None else np.array([*map(self._best, hidden[:, 0])])
        expected = None if self._expected is None else Curves(self._means, hidden, best)
        return Block(contexts, Curves(self._drawn, hidden), expected)

    def _drawn(self, hidden: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Every action of a round meets the same random numbers."""
        return _each("losses", hidden, actions, self._one_loss)

    def _one_loss(self, context: Any, seed: int, action: float) -> Any:
        return self._losses(np.random.default_rng(seed), context, action)

    def _means(self, hidden: np.ndarray, actions: np.ndarray) -> np.ndarray:
        mean: Any = self._expected
        return _each("expected", hidden, actions, lambda context, _, action: mean(context, action))


def _each(name: str, hidden: np.ndarray, actions: np.ndarray, function: Any) -> np.ndarray:
    rows = zip(hidden.tolist(), actions.tolist(), strict=True)
    returned = [function(*own, action) for own, several in rows for action in several]
    try:
        return np.array(returned, float).reshape(actions.shape)
    except (TypeError, ValueError):
        raise InputError(f"{name}() must return one number, not {returned[0]!r}.") from None
