"""Eight diagonal Kalman filters, side by side in vector lanes, mixed by their recent errors.

An arm's score is the sum of its heads' linear scores: a head that all arms share, a few that vary
smoothly with the arm's number, and its own. Four filters take the score for the loss. Four take it
for the log-odds of a loss above the arm's mean, which suits clicks, sales and time-outs. Each four
differ in how fast their weights return to the prior, whose sizes they learn from those weights.

The caller lists a round's non-zero features in `places`, `values` and `terms`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cb_gym import Spec
from cb_gym.compiled import Keeper, aligned_zeros, by_reference, kernel, simd

from .diagonal import LEAST_KEPT, diagonal_update
from .model import check_memory

_LANES = simd.WIDTH
_ON_ODDS = np.arange(_LANES) >= _LANES // 2
# Weights with one kind of feature and one kind of head have one prior. Kind 0 is the intercept's.
_KINDS, _HEAD_KINDS = 4, 3
_SHARED, _SMOOTH, _OWN = range(_HEAD_KINDS)
_WAVES = 3  # The smooth heads load on cosines of the arm's number.
# Where the priors' variances start, on log-odds; on losses, over the noise's, they are half.
# Those of the last kinds, which make curves, start larger: a line found early tends to stay.
_FIRST_PRIORS = np.outer(
    [[2, 0.03, 0.3], [0.3, 0.04, 0.2], *[[0.9, 0.12, 0.6]] * (_KINDS - 2)],
    np.where(_ON_ODDS, 1, 0.5),
).ravel()
_DOUBT_OF_PRIORS = 2.0  # The standard deviation of their logs.
# The share of a weight that is lost in a round: of the intercepts, and of the others.
_DRIFTS = np.repeat(
    np.tile([[0, 5e-5, 3e-4, 2e-3], [0, 0, 1e-4, 1e-3]], 2),
    [_HEAD_KINDS, (_KINDS - 1) * _HEAD_KINDS],
    axis=0,
).ravel()
_RECENCY = 3  # The noise is that of the latest third of the rounds.
_LONGEST_MEMORY = 15_000  # A filter's errors count for as many rounds as have passed, up to this.
# One outcome says little of log-odds, so only this share of the slopes' doubt is worth exploring.
_SLOPES_DOUBT = 0.3
# A std is at least this times the noise·√(log t/recent plays), so that no arm is given up.
_LEAST_STD = 0.35
_MOST_POOLING = 10  # The mean size of all arms' losses is worth at most so many of an arm's own.
_UPKEEP_A_ROUND = 48  # Upkeep is spaced so that it visits about this many weights a round.
_PROBIT = math.pi / 8  # A normal doubt of variance v flattens log-odds by √(1 + this·v).
_LARGEST = 1e12  # In units, so that squares fit float32.
_ORIGIN, _UNIT, _ERROR, _UPKEPT_AT = range(4)
_NOISES, _ERRORS, _SHARES = 0, _LANES, 2 * _LANES
_BELOW, _ABOVE, _EITHER = range(3)
_COUNT, _MEAN, _SQUARES, _TIMES = range(4)
_ALL, _WITHIN = -1, -2


@by_reference
class Filters(NamedTuple):
    # A lane of means and one of variances for each weight: the heads' intercepts, and then feature
    # by feature. In a filter of the loss, a variance is relative to that of the noise.
    weights: np.ndarray
    priors: np.ndarray  # A lane of variances for each kind of feature and of head.
    kinds: np.ndarray  # Of each feature; 0 for those at the end that are not in use.
    loadings: np.ndarray  # (K, common heads)
    sloped: int  # How many heads have weights for the features: all, or the shared one.
    # (K + 2, sides, 4): of each arm's losses, within arms and of all: their count, mean and
    # squares, and the sum of their rounds' numbers.
    tallies: np.ndarray
    numbers: np.ndarray  # Losses are kept as (loss − origin)/unit, both from the first ones seen.
    lanes: np.ndarray  # Each filter's noise, recent errors in nats, and share of the mixture.
    places: np.ndarray  # Scratch, as are the rest.
    values: np.ndarray
    terms: np.ndarray
    scores: np.ndarray  # Each head's, laid out as `weights`.
    sums: np.ndarray

    def keep(self, keeper: Keeper) -> None:
        keeper.fields(self, "weights", "priors", "tallies", "numbers", "lanes")
        keeper.array("kinds", self.kinds, below=_KINDS)


def start_filters(owner: str, spec: Spec, features: int) -> Filters:
    """Every feature is of kind 1 until `restart` says otherwise."""
    n_arms = spec.n_arms
    waves = np.arange(1 + min(_WAVES, n_arms // 3))
    loadings = np.cos(np.pi * np.outer((np.arange(n_arms) + 0.5) / n_arms, waves))
    heads = len(waves) + n_arms
    sloped = 1 if spec.has_arm_features else heads
    check_memory(owner, 8 * _LANES * (heads + features * sloped), spec)
    unsized = np.zeros(0)
    filters = Filters(
        weights=unsized,
        priors=_FIRST_PRIORS.astype(np.float32),
        kinds=unsized,
        loadings=(loadings / np.maximum(waves, 1)).astype(np.float32),
        sloped=sloped,
        tallies=np.zeros((n_arms + 2, 3, 4)),
        numbers=np.zeros(4),
        lanes=np.zeros(3 * _LANES, np.float32),
        places=unsized,
        values=unsized,
        terms=np.zeros(1, np.int64),
        scores=np.zeros(2 * _LANES * heads, np.float32),
        sums=np.zeros((2, len(_FIRST_PRIORS)), np.float32),
    )
    filters = resized(filters, features)
    restart(filters, filters.kinds)
    return filters


def resized(filters: Filters, features: int) -> Filters:
    """With room for so many features. It needs a `restart`."""
    size = len(filters.scores) + 2 * _LANES * features * filters.sloped
    return filters._replace(
        weights=aligned_zeros((size,), np.float32),  # So that a weight is one cache line.
        kinds=np.ones(features, np.uint8),
        places=np.zeros(features, np.uint64),
        values=np.zeros(features, np.float32),
    )


def restart(filters: Filters, kinds: np.ndarray) -> None:
    """Forget all but the priors, and take new features: the first `len(kinds)`."""
    n_arms, common = filters.loadings.shape
    heads = np.repeat([_SHARED, _SMOOTH, _OWN], [1, common - 1, n_arms])
    blank = np.zeros((_KINDS, len(heads), 2, _LANES), np.float32)
    blank[:, :, 1] = filters.priors.reshape(_KINDS, _HEAD_KINDS, _LANES)[:, heads]
    slopes = blank[kinds, : filters.sloped].ravel()
    filters.weights[: blank[0].size] = blank[0].ravel()
    filters.weights[blank[0].size :][: len(slopes)] = slopes
    filters.kinds[: len(kinds)], filters.kinds[len(kinds) :] = kinds, 0
    filters.tallies[:] = filters.numbers[:] = filters.lanes[:] = 0
    filters.lanes[_SHARES:] = 1 / _LANES


@kernel
def plays(filters: Filters, arm: int) -> float:
    """The weight of an arm's rounds; with −1, of all."""
    return filters.tallies[arm, _EITHER, _COUNT]


@kernel
def unit_of(filters: Filters) -> float:
    return filters.numbers[_UNIT] or 1.0


@kernel
def forecast(
    filters: Filters, first: int, stop: int, share: float, means: np.ndarray, stds: np.ndarray
) -> None:
    """Add a share of some arms' expected losses, and of the doubts that set them apart."""
    origin, unit, rounds = filters.numbers[_ORIGIN], filters.numbers[_UNIT], plays(filters, _ALL)
    common, shares = filters.loadings.shape[1], simd.load_whole(filters.lanes, _SHARES)
    for head in range(common + stop - first):
        _score(filters, head if head < common else head + first)
    apart, below, above = int(filters.sloped > 1), _sizes(filters, _BELOW), _sizes(filters, _ABOVE)
    # An arm that has yet to fall below its mean may, when it does, do as well as any.
    best = np.inf
    for arm in range(first, stop):
        best = min(best, _level(filters, arm, _BELOW, below)[0])
    doubt = apart * _LEAST_STD**2 * math.log(2 + rounds)
    for arm in range(first, stop):
        played = plays(filters, arm)
        if unit == 0:
            means[arm] += share * origin
            stds[arm] += share / math.sqrt(1 + played)
            continue
        low, low_doubt = _level(filters, arm, _BELOW, below)
        low = low if filters.tallies[arm, _BELOW, _COUNT] else best
        high, high_doubt = _level(filters, arm, _ABOVE, above)
        losses, chances, variances = _forecasts(filters, arm, low, high)
        intercept = simd.load_whole(filters.weights, (2 * (common + arm) + 1) * _LANES)
        variances = simd.maximum(
            variances - apart * simd.load_whole(filters.scores, _LANES), intercept
        )
        on_odds, noises = simd.load(_ON_ODDS, 0), simd.load_whole(filters.lanes, _NOISES)
        others, of_score = 1 - chances, intercept + _SLOPES_DOUBT * (variances - intercept)
        of_side = (high - low) ** 2 * chances * others
        of_odds = of_side * chances * others * of_score / (1 + _PROBIT * of_score)
        of_odds += chances * chances * high_doubt + others * others * low_doubt
        mean = simd.total(shares * losses)
        variance = simd.total(shares * simd.where(on_odds, of_odds, variances * noises))
        of_side += chances * above[0] + others * below[0]
        noise = simd.total(shares * simd.where(on_odds, of_side, noises))
        recent = min(played, 2 * filters.tallies[arm, _EITHER, _TIMES] / (1 + rounds))
        means[arm] += share * (origin + unit * mean)
        stds[arm] += share * unit * math.sqrt(max(variance, doubt * noise / (1 + recent)))


@kernel
def teach(filters: Filters, arm: int, loss: float, weight: float, live: bool) -> float:
    """Learn the loss of the listed features, and return what was expected before.

    The priors learn only from `live` rounds, and not from those that are told again.
    """
    numbers, lanes, rounds = filters.numbers, filters.lanes, plays(filters, _ALL)
    numbers[_ORIGIN] = origin = numbers[_ORIGIN] if rounds else loss
    begun = numbers[_UNIT] > 0
    if not begun and loss != origin:
        _begin(filters, loss, rounds)
    y = min(max((loss - origin) / unit_of(filters), -_LARGEST), _LARGEST)
    played, common = plays(filters, arm), filters.loadings.shape[1]
    usual = played * filters.tallies[arm, _EITHER, _MEAN] + filters.tallies[_ALL, _EITHER, _MEAN]
    side = int(y > usual / (played + 1))
    low = _level(filters, arm, _BELOW, _sizes(filters, _BELOW))[0]
    high = _level(filters, arm, _ABOVE, _sizes(filters, _ABOVE))[0]
    _tally(filters.tallies, arm, side, y, weight)
    filters.tallies[arm, _EITHER, _TIMES] += weight * (1 + rounds)
    if not begun:
        return origin

    for head in range(common + 1):
        _score(filters, head if head < common else common + arm)
    losses, chances, variances = _forecasts(filters, arm, low, high)
    on_odds, misses = simd.load(_ON_ODDS, 0), y - losses
    precisions = weight * simd.where(on_odds, chances * (1 - chances), 1)
    damping = 1 / (1 + precisions * variances)
    gradients = weight * damping * simd.where(on_odds, side - chances, misses)
    for head in range(common + 1):
        loading = filters.loadings[arm, head] if head < common else np.float32(1)
        shrinks = precisions * damping * (loading * loading)
        _posterior_update(
            filters, head if head < common else common + arm, gradients * loading, shrinks
        )

    rounds += weight
    expected = simd.total(simd.load_whole(lanes, _SHARES) * losses)
    noises, step = (
        simd.load_whole(lanes, _NOISES),
        _RECENCY * weight / (rounds + 2 * _RECENCY * weight),
    )
    noises += step * (misses * misses / (1 + variances) + 1 / _LARGEST - noises)
    numbers[_ERROR] += step * ((y - expected) ** 2 + 1 / _LARGEST - numbers[_ERROR])
    kept = 1 - 1 / min(_LONGEST_MEMORY, 60 + rounds)
    errors = kept * simd.load_whole(lanes, _ERRORS) + misses * misses * (
        weight / (2 * numbers[_ERROR])
    )
    errors = errors - simd.least(errors)
    shares = simd.exp(0 - simd.minimum(errors, 30))
    simd.store_whole(lanes, _NOISES, noises)
    simd.store_whole(lanes, _ERRORS, errors)
    simd.store_whole(lanes, _SHARES, shares / simd.total(shares))
    period = 32 + len(filters.kinds) * filters.sloped / _UPKEEP_A_ROUND
    if rounds - numbers[_UPKEPT_AT] >= (min(period, 4 + rounds / 8) if live else period):
        _upkeep(filters, rounds - numbers[_UPKEPT_AT], live)
        numbers[_UPKEPT_AT] = rounds
    return origin + numbers[_UNIT] * expected


@kernel
def _begin(filters: Filters, loss: float, rounds: float) -> None:
    """The first loss to differ sets the unit, and shows which side the earlier ones were on."""
    above = loss < filters.numbers[_ORIGIN]
    filters.numbers[_UNIT] = abs(loss - filters.numbers[_ORIGIN])
    filters.numbers[_ERROR] = 1 / (1 + rounds)
    for row in range(len(filters.tallies) * above):
        filters.tallies[row, _ABOVE, _COUNT] = filters.tallies[row, _BELOW, _COUNT]
        filters.tallies[row, _BELOW, _COUNT] = 0
    for lane in range(_LANES):
        filters.lanes[_NOISES + lane] = 1 / (1 + rounds)
        filters.weights[lane] = _ON_ODDS[lane] * (2 * above - 1) * math.log(max(rounds, 1))
        filters.weights[_LANES + lane] = 2 if _ON_ODDS[lane] else 1 / rounds


@kernel
def _tally(tallies: np.ndarray, arm: int, side: int, y: float, weight: float) -> None:
    tallies[_WITHIN, side, _COUNT] += weight * (tallies[arm, side, _COUNT] > 0)
    for each in range(4):
        row, column = _ALL if each // 2 else arm, _EITHER if each % 2 else side
        gap = y - tallies[row, column, _MEAN]
        tallies[row, column, _COUNT] += weight
        tallies[row, column, _MEAN] += gap * weight / tallies[row, column, _COUNT]
        square = weight * gap * (y - tallies[row, column, _MEAN])
        tallies[row, column, _SQUARES] += square
        tallies[_WITHIN, side, _SQUARES] += square * (each == 0)


@kernel(inline=True)
def _sizes(filters: Filters, side: int) -> tuple[float, float]:
    """On one side: the variance within arms, and how many rounds the mean of all arms is worth."""
    tallies = filters.tallies
    variance = tallies[_ALL, side, _SQUARES] / tallies[_ALL, side, _COUNT] + 1 / _LARGEST
    within = (tallies[_WITHIN, side, _SQUARES] + variance) / (tallies[_WITHIN, side, _COUNT] + 1)
    return within, within / max(variance - within, within / _MOST_POOLING)


@kernel(inline=True)
def _level(
    filters: Filters, arm: int, side: int, sizes: tuple[float, float]
) -> tuple[float, float]:
    """The mean of an arm's losses on one side, pooled as far as arms agree, and its variance."""
    (within, worth), played = sizes, filters.tallies[arm, side, _COUNT]
    total = played * filters.tallies[arm, side, _MEAN] + worth * filters.tallies[_ALL, side, _MEAN]
    return total / (played + worth), within / (played + worth)


@kernel(inline=True)
def _score(filters: Filters, head: int) -> None:
    weights, at = filters.weights, 2 * _LANES * head
    mean, variance = simd.load_whole(weights, at), simd.load_whole(weights, at + _LANES)
    slopes, stride = np.uint64(at + len(filters.scores)), np.uint64(2 * _LANES * filters.sloped)
    for term in range(filters.terms[0] if head < filters.sloped else 0):
        value, place = filters.values[term], np.int64(slopes + filters.places[term] * stride)
        mean += value * simd.load_whole(weights, place)
        variance += value * value * simd.load_whole(weights, place + _LANES)
    simd.store_whole(filters.scores, at, mean)
    simd.store_whole(filters.scores, at + _LANES, variance)


@kernel(inline=True)
def _forecasts(filters: Filters, arm: int, low: float, high: float) -> tuple[Any, Any, Any]:
    """Each filter's expected loss, chance of the upper side, and variance of the score."""
    common = filters.loadings.shape[1]
    scores = variances = simd.full(np.float32(0))
    for head in range(common + 1):
        loading = filters.loadings[arm, head] if head < common else np.float32(1)
        at = 2 * _LANES * (head if head < common else common + arm)
        scores += loading * simd.load_whole(filters.scores, at)
        variances += loading * loading * simd.load_whole(filters.scores, at + _LANES)
    odds = simd.minimum(simd.maximum(scores / simd.sqrt(1 + _PROBIT * variances), -15), 15)
    chances = 1 / (1 + simd.exp(0 - odds))
    losses = simd.where(simd.load(_ON_ODDS, 0), low + (high - low) * chances, scores)
    return losses, chances, variances


@kernel(inline=True)
def _posterior_update(filters: Filters, head: int, gradients: Any, shrinks: Any) -> None:
    weights, at = filters.weights, 2 * _LANES * head
    slopes, stride = np.uint64(at + len(filters.scores)), np.uint64(2 * _LANES * filters.sloped)
    terms = filters.terms[0] if head < filters.sloped else 0
    for term in range(terms + 1):
        value, place = np.float32(1), np.int64(at)
        if term < terms:
            value, place = filters.values[term], np.int64(slopes + filters.places[term] * stride)
        mean, variance = simd.load_whole(weights, place), simd.load_whole(weights, place + _LANES)
        mean, kept = diagonal_update(mean, variance, value, gradients, shrinks)
        simd.store_whole(weights, place, mean)
        simd.store_whole(weights, place + _LANES, variance * simd.maximum(kept, LEAST_KEPT))


@kernel
def _upkeep(filters: Filters, rounds: float, live: bool) -> None:
    """Move each prior by half a Newton step on the evidence, and let the weights drift."""
    weights, priors, sums = filters.weights, filters.priors, filters.sums
    n_arms, common = filters.loadings.shape
    firmness = 2 / _DOUBT_OF_PRIORS**2
    per_noise = simd.where(simd.load(_ON_ODDS, 0), 1, 1 / simd.load_whole(filters.lanes, _NOISES))
    for moving in range(0 if live else 1, 2):
        for at in range(len(priors)):
            if moving:  # The sums become the change of precision, and the share that is kept.
                step = min(max(sums[0, at] / sums[1, at], -1.0), 1.0) / 2 if live else 0.0
                prior = min(priors[at] * math.exp(step), 1e6)
                sums[0, at], priors[at] = 1 / prior - 1 / priors[at], prior
                sums[1, at] = math.exp(-rounds * _DRIFTS[at])
            else:  # The slope and the curvature in the log of the prior, doubled.
                sums[0, at] = -firmness * math.log(priors[at] / _FIRST_PRIORS[at])
                sums[1, at] = firmness
        at = 2 * _LANES
        for feature in range(-1, len(filters.kinds)):
            kind = filters.kinds[feature] if feature >= 0 else np.uint8(0)
            if feature >= 0 and kind == 0:
                break
            for head in range(feature < 0, filters.sloped if feature >= 0 else common + n_arms):
                group = (kind * _HEAD_KINDS + (head > 0) + (head >= common)) * _LANES
                mean, variance = simd.load_whole(weights, at), simd.load_whole(weights, at + _LANES)
                first, second = simd.load_whole(sums[0], group), simd.load_whole(sums[1], group)
                prior = simd.load_whole(priors, group)
                if moving:
                    kept = second / (1 + variance * first)
                    variance = variance * kept * second + (1 - second * second) * prior
                    simd.store_whole(weights, at, mean * kept)
                    simd.store_whole(weights, at + _LANES, simd.minimum(variance, prior))
                else:
                    known = 1 - variance / prior
                    simd.store_whole(
                        sums[0], group, first + mean * mean * per_noise / prior - known
                    )
                    simd.store_whole(sums[1], group, second + known * known)
                at += 2 * _LANES
    # The shared intercept has no prior to return to. It walks at the pace of the arms' own.
    for lane in range(_LANES):
        weights[_LANES + lane] += 2 * rounds * _DRIFTS[lane] * priors[_OWN * _LANES + lane]
