"""Generated problems whose expected losses are known."""

import functools
from abc import abstractmethod
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ...core.block import Block
from ...core.errors import InputError
from ...core.problem import RandomProblem
from ...core.settings import number, one_of, whole_number
from ...core.spec import Spec
from .sampling import checked_arms, instance_generator, raw_bits, uniform_cube

_KINDS = ("gaussian", "heavy", "bernoulli")
# In scales. It clips 1 Gaussian draw in 16,000, and 1 heavy draw in 2,500.
_CLIPPED_AT = {"gaussian": 4.0, "heavy": 50.0, "bernoulli": 0.0}
_LEVELS = 2**16
_MOST_SCALE = 1e6


class LossNoise:
    """Gaussian or Student's t noise times `scale`, or a 0/1 loss, for means within `means`.

    It is clipped alike on both sides, so the means stay exact.
    """

    def __init__(self, kind: str, scale: float, means: tuple[float, float] = (0.0, 1.0)) -> None:
        if isinstance(kind, int | float):
            raise InputError(f"noise names a kind of noise. For its size, give noise_scale={kind}.")
        self._kind = one_of("noise", kind, _KINDS)
        self._scale = number("noise_scale", scale, 0, _MOST_SCALE)
        low, high = means
        if kind == "bernoulli" and (low < 0 or high > 1):
            raise InputError(
                f"noise='bernoulli' needs mean losses in [0, 1], and these span [{low:g}, "
                f"{high:g}]. Use 'gaussian' or 'heavy'."
            )
        reach = _CLIPPED_AT[kind] * self._scale
        self.loss_range = (low - reach, high + reach)

    def losses(self, rng: np.random.Generator, expected: np.ndarray) -> np.ndarray:
        if self._kind == "bernoulli":
            return rng.random(expected.shape) < expected
        levels = raw_bits(rng, expected.shape, np.uint16)
        losses = _quantiles(self._kind).take(levels, mode="wrap")  # None wraps; it is quicker.
        losses *= self._scale
        losses += expected
        return losses


@functools.cache
def _quantiles(kind: str) -> np.ndarray:
    """Equally likely values of the noise. Looking one up is several times quicker than drawing."""
    p = (np.arange(_LEVELS // 2, _LEVELS) + 0.5) / _LEVELS
    if kind == "gaussian":
        upper = np.array(list(map(NormalDist().inv_cdf, p.tolist())))
    else:
        # Student's t with two degrees of freedom: unclipped, it has a mean but no variance.
        upper = (2 * p - 1) / np.sqrt(2 * p * (1 - p))
    upper = np.minimum(upper, _CLIPPED_AT[kind])
    return np.concatenate([-upper, upper])


MAX_ARMS_TIMES_FEATURES = 10**7


def checked_size(n_arms: int, n_features: int) -> tuple[int, int]:
    n_arms, n_features = checked_arms(n_arms), whole_number("n_features", n_features)
    if n_arms * n_features > MAX_ARMS_TIMES_FEATURES:
        raise InputError(
            f"n_arms × n_features may be at most {MAX_ARMS_TIMES_FEATURES:,}, "
            f"not {n_arms:,} × {n_features:,}."
        )
    return n_arms, n_features


class CubeProblem(RandomProblem):
    """Set `weights` from `instance_generator`, and write `means`."""

    weights: np.ndarray

    def __init__(
        self, n_arms: int, n_features: int, noise: LossNoise, arm_features: bool = False
    ) -> None:
        n_arms, n_features = checked_size(n_arms, n_features)
        self._noise = noise
        shape = (n_arms, n_features) if arm_features else (n_features,)
        self.spec = Spec(n_arms, shape, noise.loss_range, bounds=(-1.0, 1.0))

    @abstractmethod
    def means(self, contexts: np.ndarray) -> np.ndarray:
        """`(n, K)` expected losses in [0, 1]."""

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        contexts = uniform_cube(rng, (len(rounds), *self.spec.context_shape))
        expected = self.means(contexts)
        expected.clip(0, 1, out=expected)  # Only rounding can leave [0, 1].
        return Block(contexts, self._noise.losses(rng, expected), expected)

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        return replace(block, losses=self._noise.losses(rng, block.expected))


def bounded_weights(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Columns w in random directions, with |x·w| ≤ 1/2 all over the cube."""
    weights = rng.standard_normal(shape)
    return weights / (2 * np.abs(weights).sum(axis=0))


def standard_weights(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Columns w in random directions, with x·w of variance 1. A feature's variance is 1/3."""
    weights = rng.standard_normal(shape)
    return weights * np.sqrt(3) / np.linalg.norm(weights, axis=0)


class LinearLosses(CubeProblem):
    """Arm a's mean loss is 1/2 + x·wₐ, with ‖wₐ‖₁ = 1/2."""

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 8,
        noise: str = "gaussian",
        noise_scale: float = 0.1,
        instance: int = 0,
    ) -> None:
        super().__init__(n_arms, n_features, LossNoise(noise, noise_scale))
        spec = self.spec
        self.weights = bounded_weights(instance_generator(instance), spec.context_size, spec.n_arms)

    def means(self, contexts: np.ndarray) -> np.ndarray:
        return 0.5 + contexts @ self.weights


class Logistic(CubeProblem):
    """Arm a's mean loss is σ(x·wₐ); the log-odds x·wₐ have standard deviation `steepness`."""

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 8,
        steepness: float = 2.0,
        noise: str = "bernoulli",
        noise_scale: float = 0.1,
        instance: int = 0,
    ) -> None:
        super().__init__(n_arms, n_features, LossNoise(noise, noise_scale))
        weights = standard_weights(
            instance_generator(instance), self.spec.context_size, self.spec.n_arms
        )
        self.weights = number("steepness", steepness, 0, 1e6) * weights

    def means(self, contexts: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(contexts @ self.weights / 2)  # σ, in a form that can't overflow.


class FewFeatures(CubeProblem):
    """The linear problem on `n_relevant` features, the same for all arms. The rest mean nothing."""

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 200,
        n_relevant: int = 5,
        noise: str = "gaussian",
        noise_scale: float = 0.1,
        instance: int = 0,
    ) -> None:
        super().__init__(n_arms, n_features, LossNoise(noise, noise_scale))
        rng, size = instance_generator(instance), self.spec.context_size
        n_relevant = whole_number("n_relevant", n_relevant, most=size)
        self.relevant = np.sort(rng.choice(size, n_relevant, replace=False))
        self.weights = bounded_weights(rng, n_relevant, self.spec.n_arms)

    def means(self, contexts: np.ndarray) -> np.ndarray:
        return 0.5 + contexts[:, self.relevant] @ self.weights


class NonLinear(CubeProblem):
    """Arm a's mean loss is (1 + cos(x·wₐ))/2, where x·wₐ has standard deviation `frequency`.

    The means are the same at x and −x, so the best linear fit to each is a constant.
    """

    def __init__(
        self,
        n_arms: int = 4,
        n_features: int = 8,
        frequency: float = 1.0,
        noise: str = "gaussian",
        noise_scale: float = 0.1,
        instance: int = 0,
    ) -> None:
        super().__init__(n_arms, n_features, LossNoise(noise, noise_scale))
        weights = standard_weights(
            instance_generator(instance), self.spec.context_size, self.spec.n_arms
        )
        self.weights = number("frequency", frequency, 0, 1e6) * weights

    def means(self, contexts: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.cos(contexts @ self.weights)


class ArmFeatures(CubeProblem):
    """Each round gives each arm fresh features xₐ. Its mean loss is 1/2 + xₐ·w, with one w for
    all arms and ‖w‖₁ = 1/2, so an arm's number says nothing.
    """

    symmetric_losses = True

    def __init__(
        self,
        n_arms: int = 20,
        n_features: int = 8,
        noise: str = "gaussian",
        noise_scale: float = 0.1,
        instance: int = 0,
    ) -> None:
        super().__init__(n_arms, n_features, LossNoise(noise, noise_scale), arm_features=True)
        self.weights = bounded_weights(instance_generator(instance), self.spec.context_shape[1])

    def means(self, contexts: np.ndarray) -> np.ndarray:
        return 0.5 + contexts @ self.weights


# The published rewards, negated.
_SAFE, _PLAIN, _JACKPOT = -1.2, -1.0, -50.0
_ARM_NAMES = ("safe", "north-east", "south-east", "north-west", "south-west")


class Wheel(RandomProblem):
    """The wheel of Riquelme, Tucker and Snoek (2018), with loss = −reward.

    x is uniform in the unit disc. Arm 0 has mean reward 1.2 and the others 1, except that where
    |x| ≥ `delta` the arm of x's quadrant has 50. The nearer `delta` is to 1, the rarer that is.
    The authors' code has noise of 0.01 on the 50 and 0.05 on the rest; here one scale serves all.
    """

    def __init__(
        self, delta: float = 0.5, noise: str = "gaussian", noise_scale: float = 0.01
    ) -> None:
        self._delta = number("delta", delta, 0, 1)
        self._noise = LossNoise(noise, noise_scale, means=(_JACKPOT, _PLAIN))
        self.spec = Spec(5, (2,), self._noise.loss_range, bounds=(-1.0, 1.0), arm_names=_ARM_NAMES)

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        area, turn = rng.random((2, len(rounds)))
        radius, angle = np.sqrt(area), 2 * np.pi * turn
        contexts = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
        # The means follow from the context as the agent sees it, after rounding.
        x, y = contexts.astype(np.float32).astype(np.float64).T
        expected = np.full((len(rounds), self.spec.n_arms), _PLAIN)
        expected[:, 0] = _SAFE
        outside = np.hypot(x, y) >= self._delta
        expected[outside, (1 + 2 * (x < 0) + (y < 0))[outside]] = _JACKPOT
        return Block(contexts, self._noise.losses(rng, expected), expected)

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        return replace(block, losses=self._noise.losses(rng, block.expected))
