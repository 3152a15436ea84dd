"""What REINFORCE, RLOO and GRPO share: a softmax policy, groups of samples, and Adam.

Samples wait in a table, by their context, until a group of them is whole. So a group never mixes
contexts, in whatever order losses arrive.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cb_gym.compiled import (
    CompiledAgent,
    Keeper,
    Purpose,
    Turn,
    by_reference,
    choose,
    dot,
    implements,
    kernel,
    key,
    learn,
    positive,
    whole_number,
)

from ..models.model import check_memory, features_of

RUNNING_MEAN, LEAVE_ONE_OUT, STANDARDISED = range(3)
VALUE, GRADIENT, _FIRST_MOMENT, _SECOND_MOMENT = range(4)
_STEPS, _SAMPLES, _MEAN_LOSS, _VARIANCE = range(4)
_PROBABILITY, _LOSS, _ADVANTAGE = range(3)
LINEAR_RATE, NETWORK_RATE = 0.03, 0.003
_BETAS, _EPSILON = (0.9, 0.999), 1e-8
_BASELINE_MEMORY = 200  # In samples.
_MOST_RATIO = 10.0  # Of an importance weight, for samples that are late or from a log.
_SLOTS, _MOST_WAITING_BYTES = 1021, 2**22


@by_reference
class PolicyGradientState(NamedTuple):
    inner: np.ndarray  # (4, hidden, d + 1): weights and a bias, with their gradient and moments.
    outer: np.ndarray  # (4, K, hidden or d, + 1). Arms with features share a single row.
    sizes: np.ndarray  # Each feature's mean square. Large ones are brought down to unit size.
    running: np.ndarray
    contexts: np.ndarray  # The groups that are not yet whole, as are the next four.
    counts: np.ndarray
    arms: np.ndarray
    masks: np.ndarray
    samples: np.ndarray
    baseline: int
    rate: float
    entropy: float
    clip: float  # 0 for none.
    epochs: int
    inputs: np.ndarray  # Scratch, as are the rest.
    units: np.ndarray
    logits: np.ndarray
    policy: np.ndarray
    slopes: np.ndarray  # Of the objective, by each logit.

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "inner", "outer", "sizes", "running", "contexts", "masks", "samples")
        keeper.array("counts", self.counts, below=self.arms.shape[1])
        keeper.array("arms", self.arms, below=len(self.logits))


@dataclass(eq=False)
class PolicyGradient(CompiledAgent):
    """A subclass names its `_baseline`, and gives its other terms in `_objective`."""

    _baseline: ClassVar[int]
    reads_codes = widens = False

    hidden: int = 0
    rate: float | None = None
    group: int | None = None

    def __post_init__(self) -> None:
        self.hidden = whole_number("hidden", self.hidden, least=0)
        if self.rate is not None:
            positive("rate", self.rate, most=10)
        if self.group is not None:
            self.group = whole_number("group", self.group, most=1024)
        self._objective()

    @property
    def plays_candidates(self) -> bool:  # type: ignore[override]
        """A linear policy would rank them alike in every context."""
        return self.hidden > 0

    @abstractmethod
    def _objective(self) -> tuple[float, float, int]:
        """The weight of the entropy, the clip of the ratio, and the steps on each group."""

    def start_state(self) -> PolicyGradientState:
        spec, hidden, group = self.spec, self.hidden, self.group or self.spec.repeat
        width, n_arms, heads = spec.context_shape[-1], spec.n_arms, spec.n_heads
        check_memory(self.name, 32 * (hidden * width + heads * (hidden or width)), spec)
        inner, rng = np.zeros((4, hidden, width + 1)), key(self.run_seed, Purpose.AGENT)
        inner[VALUE] = np.random.default_rng(rng).normal(0, (width + 1) ** -0.5, inner.shape[1:])
        room = _MOST_WAITING_BYTES // (4 * spec.context_size + group * (n_arms + 32))
        slots = 1 if group == 1 else max(1, min(_SLOTS, room))
        # A small group's gradient is noisier, and there are more of them.
        usual = (NETWORK_RATE if hidden else LINEAR_RATE) * math.sqrt(min(group, 8) / 8)
        return PolicyGradientState(
            inner,
            np.zeros((4, heads, (hidden or width) + 1)),
            np.zeros(width),
            np.zeros(4),
            np.zeros((slots, *spec.context_shape), np.float32),
            np.zeros(slots, np.int64),
            np.zeros((slots, group), np.int64),
            np.zeros((slots, group, n_arms), np.bool_),
            np.zeros((slots, group, 3)),
            self._baseline,
            float(self.rate or usual),
            *self._objective(),
            np.ones(width + 1),
            np.ones((hidden or width) + 1),
            *np.zeros((3, n_arms)),
        )


@implements(choose, PolicyGradientState)
def _choose(state: PolicyGradientState, turn: Turn, p: np.ndarray) -> None:
    _forward(state, turn.x)
    _softmax(state.logits, turn.mask, p)


@implements(learn, PolicyGradientState)
def _learn(
    state: PolicyGradientState, turn: Turn, action: int, probability: float, loss: float
) -> None:
    mixed, same = 0.0, True
    for j in range(turn.x.size):
        mixed += turn.x.flat[j] * math.sqrt(j + 2.0)
    mantissa, exponent = math.frexp(mixed)
    slot = (int(mantissa * 2.0**52) + 31 * exponent) % len(state.counts)
    held = state.contexts[slot]
    for j in range(turn.x.size):
        same &= held.flat[j] == turn.x.flat[j]
    if not same:
        _step(state, slot)  # The group that was here, as far as it has come.
        for j in range(turn.x.size):
            held.flat[j] = turn.x.flat[j]
    at = state.counts[slot]
    state.arms[slot, at] = action
    state.samples[slot, at, _PROBABILITY], state.samples[slot, at, _LOSS] = probability, loss
    for arm in range(len(turn.mask)):
        state.masks[slot, at, arm] = turn.mask[arm]
    state.counts[slot] += 1
    if at + 1 == state.arms.shape[1]:
        _step(state, slot)


@kernel
def _step(state: PolicyGradientState, slot: int) -> None:
    count, x = state.counts[slot], state.contexts[slot]
    if not count:
        return
    _set_advantages(state, state.samples[slot, :count])
    features, steps = features_of(x, state.arms[slot, 0]), state.running[_STEPS] / state.epochs
    for j in range(len(features)):
        state.sizes[j] += (np.float64(features[j]) ** 2 - state.sizes[j]) / (steps + 1)
    for _ in range(state.epochs):
        _forward(state, x)
        _find_slopes(state, slot, count)
        _backward(state, x)
        state.running[_STEPS] += 1
        _adam(state.inner, state.rate, state.running[_STEPS])
        _adam(state.outer, state.rate, state.running[_STEPS])
    state.counts[slot] = 0


@kernel
def _set_advantages(state: PolicyGradientState, samples: np.ndarray) -> None:
    """A sample that is alone in its group has only the running mean to go by."""
    count, running, mean, variance = len(samples), state.running, 0.0, 0.0
    for i in range(count):
        mean += samples[i, _LOSS]
    mean /= count
    for i in range(count):
        variance += (samples[i, _LOSS] - mean) ** 2 / max(count - 1, 1)
    factor = count / max(count - 1, 1) if state.baseline == LEAVE_ONE_OUT else 1.0
    if count == 1 or state.baseline == RUNNING_MEAN:
        mean, variance = running[_MEAN_LOSS] if running[_SAMPLES] else mean, running[_VARIANCE]
    if state.baseline == STANDARDISED:
        factor = 1 / math.sqrt(variance) if variance > _EPSILON**2 else 0.0
    for i in range(count):
        samples[i, _ADVANTAGE] = factor * (mean - samples[i, _LOSS])
        running[_SAMPLES] += 1
        share = 1 / min(running[_SAMPLES], _BASELINE_MEMORY)
        gap = samples[i, _LOSS] - running[_MEAN_LOSS]
        running[_MEAN_LOSS] += share * gap
        running[_VARIANCE] = (1 - share) * (running[_VARIANCE] + share * gap * gap)


@kernel
def _find_slopes(state: PolicyGradientState, slot: int, count: int) -> None:
    """The objective is the mean over the group of ratio·advantage + entropy·H(π)."""
    policy, slopes = state.policy, state.slopes
    for arm in range(len(slopes)):
        slopes[arm] = 0
    for i in range(count):
        _softmax(state.logits, state.masks[slot, i], policy)
        played, advantage = state.arms[slot, i], state.samples[slot, i, _ADVANTAGE]
        ratio, entropy = policy[played] / state.samples[slot, i, _PROBABILITY], 0.0
        is_clipped = state.clip > 0 and (ratio - 1) * np.sign(advantage) > state.clip
        weight = 0.0 if is_clipped else min(ratio, _MOST_RATIO) * advantage
        for arm in range(len(slopes)):
            entropy -= policy[arm] * math.log(policy[arm] + 1e-300)
        for arm in range(len(slopes)):
            surprise = -math.log(policy[arm] + 1e-300) - entropy
            slopes[arm] += weight * ((arm == played) - policy[arm]) / count
            slopes[arm] += state.entropy * policy[arm] * surprise / count


@kernel
def _activate(state: PolicyGradientState, features: np.ndarray) -> None:
    inputs, units, inner = state.inputs, state.units, state.inner[VALUE]
    for j in range(len(features)):
        inputs[j] = features[j] / math.sqrt(max(state.sizes[j], 1.0))
    for i in range(len(units) - 1):
        units[i] = max(dot(inner[i], inputs), 0.0) if len(inner) else inputs[i]


@kernel
def _forward(state: PolicyGradientState, x: np.ndarray) -> None:
    outer = state.outer[VALUE]
    for arm in range(len(state.logits)):
        if arm == 0 or x.ndim == 2:
            _activate(state, features_of(x, arm))
        state.logits[arm] = dot(outer[arm % len(outer)], state.units)


@kernel
def _backward(state: PolicyGradientState, x: np.ndarray) -> None:
    inner, outer, units, n_arms = state.inner, state.outer, state.units, len(state.slopes)
    inner[GRADIENT] = 0.0
    outer[GRADIENT] = 0.0
    at_once = n_arms if x.ndim == 1 else 1
    for first in range(0, n_arms, at_once):
        _activate(state, features_of(x, first))
        for i in range(len(units)):
            slope = 0.0
            for arm in range(first, first + at_once):
                outer[GRADIENT, arm - first, i] += state.slopes[arm] * units[i]
                slope += state.slopes[arm] * outer[VALUE, arm - first, i]
            for j in range(len(state.inputs) if i < inner.shape[1] and units[i] > 0 else 0):
                inner[GRADIENT, i, j] += slope * state.inputs[j]


@kernel
def _adam(layer: np.ndarray, rate: float, steps: float) -> None:
    """One step up the gradient (Kingma and Ba 2015)."""
    first, second = _BETAS
    step, correction = rate / (1 - first**steps), 1 / (1 - second**steps)
    for i in range(layer.shape[1]):
        values, slopes = layer[VALUE, i], layer[GRADIENT, i]
        means, squares = layer[_FIRST_MOMENT, i], layer[_SECOND_MOMENT, i]
        for j in range(len(values)):
            mean = first * means[j] + (1 - first) * slopes[j]
            means[j] = mean if abs(mean) > 1e-100 else 0.0  # Subnormal numbers are slow.
            squares[j] = max(second * squares[j] + (1 - second) * slopes[j] ** 2, 1e-100)
            values[j] += step * means[j] / (math.sqrt(squares[j] * correction) + _EPSILON)


@kernel
def _softmax(logits: np.ndarray, mask: np.ndarray, p: np.ndarray) -> None:
    top, total = -np.inf, 0.0
    for arm in range(len(p)):
        top = max(top, logits[arm]) if mask[arm] else top
    for arm in range(len(p)):
        p[arm] = math.exp(logits[arm] - top) if mask[arm] else 0.0
        total += p[arm]
    for arm in range(len(p)):
        p[arm] /= total
