"""The problems of the theory. Each publishes a policy class."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.block import Block
from ...core.errors import InputError
from ...core.problem import Problem, RandomProblem
from ...core.settings import number, whole_number
from ...core.spec import Spec
from ...policies import AdviceTable, Constants, Linear, PerContext
from .sampling import checked_arms, instance_generator, tossed, uniform_cube


class HiddenPolicy(RandomProblem):
    """Contexts are uniform in [−1, 1]^d. Of the published linear policies a hidden one is best:
    its arm has Bernoulli loss with mean 0.5 − gap/2, and every other arm 0.5 + gap/2.

    `instance` fixes the class and the hidden policy; the seed fixes only the rounds.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 8,
        n_policies: int = 256,
        gap: float = 0.4,
        instance: int = 0,
    ) -> None:
        n_arms = checked_arms(n_arms)
        n_features = whole_number("n_features", n_features)
        self._least, self._most = around_a_half(number("gap", gap, 0, 1))
        rng = instance_generator(instance)
        policies = Linear.random(n_policies, n_arms, n_features, rng)
        self._best = Linear(policies.weights[[rng.integers(policies.size)]])
        self.spec = Spec(n_arms, (n_features,), policies=policies, bounds=(-1.0, 1.0))

    redraw = tossed

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        contexts = uniform_cube(rng, (len(rounds), *self.spec.context_shape))
        expected = np.full((len(rounds), self.spec.n_arms), self._most)
        row_starts = np.arange(0, expected.size, self.spec.n_arms)
        expected.ravel()[row_starts + self._best.advise(contexts)[:, 0]] = self._least
        return Block(contexts, rng.random(expected.shape) < expected, expected)


class MultiArmed(RandomProblem):
    """The context is always [1], and the published class is the K constant policies.

    Losses are Bernoulli. Of `n_arms` arms (10), a hidden one has mean 0.5 − gap/2 and the others
    0.5 + gap/2 (`gap` is 0.2). Or give each arm's mean loss in `means`.
    """

    def __init__(
        self,
        n_arms: int | None = None,
        gap: float | None = None,
        means: Sequence[float] | None = None,
        instance: int = 0,
    ) -> None:
        rng = instance_generator(instance)
        if means is None:
            best, other = around_a_half(number("gap", 0.2 if gap is None else gap, 0, 1))
            self._means = np.full(checked_arms(10 if n_arms is None else n_arms), other)
            self._means[rng.integers(len(self._means))] = best
        elif np.ndim(means) != 1 or len(means) < 2:
            raise InputError(f"means must list the mean loss of two or more arms, not {means!r}.")
        elif gap is not None or n_arms not in (None, len(means)):
            raise InputError(
                "means sets the number of arms and the gaps; leave out n_arms and gap."
            )
        else:
            self._means = np.array([number("Each of means", each, 0, 1) for each in means])
        arms = len(self._means)
        self.spec = Spec(arms, (1,), policies=Constants(arms), bounds=(0.0, 1.0))

    redraw = tossed

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        expected = np.tile(self._means, (len(rounds), 1))
        contexts = np.ones((len(rounds), 1), np.float32)
        return Block(contexts, rng.random(expected.shape) < expected, expected)


class OneHotProblem(RandomProblem):
    """One-hot, uniform contexts and Bernoulli losses. A new phase begins at each of `_switches`."""

    _best_arms: np.ndarray
    """`(contexts, phases)`."""
    _means: tuple[float, float]
    """Of the best arm, and of every other."""
    _switches = np.empty(0, np.int64)

    redraw = tossed

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        rows, numbers = np.arange(len(rounds)), rng.integers(len(self._best_arms), size=len(rounds))
        contexts = np.zeros((len(rounds), *self.spec.context_shape), np.float32)
        contexts[rows, numbers] = 1
        phases = self._switches.searchsorted(rows + rounds.start, side="right")
        expected = np.full((len(rounds), self.spec.n_arms), self._means[1])
        expected[rows, self._best_arms[numbers, phases]] = self._means[0]
        return Block(contexts, rng.random(expected.shape) < expected, expected)


class ExpertAdvice(OneHotProblem):
    """Contexts are one-hot and uniform. The published class is a random table of advice, in which
    a hidden expert is best: its arm has Bernoulli loss with mean 0.5 − gap/2, and every other arm
    0.5 + gap/2.

    `n_policies × n_contexts` may be up to 2^28: a million policies take 64 MB at 32 contexts.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_contexts: int = 32,
        n_policies: int = 256,
        gap: float = 0.4,
        instance: int = 0,
    ) -> None:
        self._means = around_a_half(number("gap", gap, 0, 1))
        rng = instance_generator(instance)
        self.spec, advice = random_experts(n_arms, n_contexts, n_policies, rng)
        self._best_arms = advice[:, [rng.integers(advice.shape[1])]]


_LAST_SWITCH = 2**62


class Switching(OneHotProblem):
    """`Experts-v0`, but another expert becomes the best at round `first_switch`, and again each
    time that the number of rounds has grown by the factor `growth`.

    Each phase outlasts all before it, so the best policy in hindsight keeps changing too. The
    schedule is fixed in advance: it does not depend on the agent.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_contexts: int = 32,
        n_policies: int = 256,
        gap: float = 0.4,
        first_switch: int = 3000,
        growth: int = 4,
        instance: int = 0,
    ) -> None:
        self._means = around_a_half(number("gap", gap, 0, 1))
        switches = [whole_number("first_switch", first_switch, most=_LAST_SWITCH)]
        growth = whole_number("growth", growth, least=3)
        while switches[-1] * growth <= _LAST_SWITCH:
            switches.append(switches[-1] * growth)
        self._switches = np.array(switches)
        n_policies = whole_number("n_policies", n_policies, least=2)
        rng = instance_generator(instance)
        self.spec, advice = random_experts(n_arms, n_contexts, n_policies, rng)
        phases = len(switches) + 1
        leaders = rng.choice(n_policies, min(phases, n_policies), replace=False)
        self._best_arms = advice[:, np.resize(leaders, phases)]

    def held_at(self, rounds: int) -> Problem:
        held, phase = copy.copy(self), self._switches.searchsorted(rounds)
        held._switches, held._best_arms = self._switches[:0], self._best_arms[:, [phase]]
        return held


class Adaptive(OneHotProblem):
    """Contexts and class are those of `Experts-v0`. In each context, the arm that the agent has
    played most there of late has Bernoulli loss with mean 0.5 + gap/2; the others have 0.5 − gap/2.

    The adversary sees past arms, never the present one. At each visit to a context, the earlier
    plays there fade by the factor `memory`. Class regret is measured on the losses that this
    agent provoked, so agents share their contexts but not their losses.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_contexts: int = 32,
        n_policies: int = 256,
        gap: float = 0.4,
        memory: float = 0.9,
        instance: int = 0,
    ) -> None:
        least = 0.5 - number("gap", gap, 0, 1) / 2
        self._means = least, least  # Until the adversary reacts, all arms are alike.
        self._memory = number("memory", memory, 0, 1)
        self.spec, _ = random_experts(n_arms, n_contexts, n_policies, instance_generator(instance))
        self._best_arms = np.zeros((self.spec.context_size, 1), np.int64)

    def adversary(self, seed: int) -> "_Punisher":
        return _Punisher(np.zeros((self.spec.context_size, self.spec.n_arms)), self._memory)


class _Punisher:
    def __init__(self, plays: np.ndarray, memory: float) -> None:
        self._plays = plays
        self._memory = memory
        self._context = 0

    def react(self, block: Block) -> Block:
        self._context = int(block.contexts[0].argmax())
        plays = self._plays[self._context]
        favourite = plays.argmax()
        if plays[favourite] == 0 or block.expected is None:
            return block
        # Turning a Bernoulli draw over turns its mean over, and needs no randomness of its own.
        losses, expected = block.losses.copy(), block.expected.copy()
        losses[0, favourite] = 1 - losses[0, favourite]
        expected[0, favourite] = 1 - expected[0, favourite]
        return Block(block.contexts, losses, expected, block.masks)

    def play_block(self, agent: Any, block: Block) -> tuple[Any, ...]:
        from .punisher import play_against

        return play_against(agent, self._plays, float(self._memory), block)

    def observe(self, action: int) -> None:
        plays = self._plays[self._context]
        plays *= self._memory
        plays[action] += 1


class LowerBound(OneHotProblem):
    """C one-hot contexts, each a bandit of its own: a hidden arm has Bernoulli loss with mean
    0.5 − gap, and the others 0.5. The published class is every map from a context to an arm.

    The gap is ¼·√(KC/horizon), at most ¼: too small to find in a context's share of the rounds.
    By Pinsker's inequality, averaged over instances, any agent's regret at T = `horizon` is at
    least about (¾ − 1/K)·gap·T, which is of order √(KCT) = √(KT ln|F|/ln K).
    """

    def __init__(
        self, n_arms: int = 4, n_contexts: int = 4, horizon: int = 10_000, instance: int = 0
    ) -> None:
        policies = PerContext(checked_arms(n_arms), n_contexts)
        n_arms, n_contexts = policies.n_arms, policies.n_contexts
        gap = min(1, math.sqrt(n_arms * n_contexts / whole_number("horizon", horizon))) / 4
        self._means = 0.5 - gap, 0.5
        self._best_arms = instance_generator(instance).integers(n_arms, size=(n_contexts, 1))
        self.spec = Spec(n_arms, (n_contexts,), policies=policies, bounds=(0.0, 1.0))


def random_experts(
    n_arms: int, n_contexts: int, n_policies: int, rng: np.random.Generator
) -> tuple[Spec, np.ndarray]:
    """A problem's description, and the `(contexts, policies)` table that it publishes."""
    policies = AdviceTable.random(n_policies, checked_arms(n_arms), n_contexts, rng)
    spec = Spec(n_arms, (len(policies.advice),), policies=policies, bounds=(0.0, 1.0))
    return spec, policies.advice


def around_a_half(gap: float) -> tuple[float, float]:
    return 0.5 - gap / 2, 0.5 + gap / 2
