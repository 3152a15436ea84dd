"""A Bayesian logistic regression for candidates: their ids, their features, and both × context."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cb_gym import InputError, Spec
from cb_gym.compiled import Keeper, flag, implements, kernel, subkey, whole_number

from .diagonal import diagonal_update
from .model import Model, fit, predict, predict_mean_std

# A slot holds a tag, what rounds have added to the weight's precision and to precision·mean, and
# when: the round for a weight that fades, how often for a value of the context, and else minus the
# changes until then. In the table of turns: a tag, the arm's even share of rounds, and its plays.
_TAG, _GAINED, _SHIFT, _WHEN = range(4)
_SHARE, _PLAYS, _VISITS = _GAINED, _SHIFT, _WHEN
_WAYS = 4  # A key may take any slot of one cache line.
_TURN_SLOTS = 2**16
# The parts of each side: a constant, and then features. Before an arm's come its id, twice.
# Its age is a second value of its constant.
_CONSTANT, _LATELY, _ID = range(3)
_CATEGORY, _NUMBER, _WEIGHTED = range(3)
_MEMORY = 20_000.0  # In rounds: of the intercept, and of the effect that an id has had lately.
_KEPT_BY_A_CHANGE = 0.02
_AGE_KEY, _AGE_SIZE = 3, 0.6  # It has the intercept's prior, so its size says how much it may do.
_OFFSET_ROUNDS = 1024
_DOUBT_OF_PRIORS = 0.5  # The standard deviation of their logs.
_PRIOR_RANGE = 1e-4, 30.0
_PRIOR_MEMORY = 1 - 1e-5
_LEAST_UNKNOWN = 0.25  # Above 0, since an id's features may change.
_LEAST_DISPERSION = 0.05
_FARTHEST = 4.0  # In standard deviations, of a number.
_OWED = -30.0
_PROBIT = math.pi / 8  # A normal doubt of variance v flattens log-odds by √(1 + this·v).
_ROUNDS, _MEAN_LOSS, _SQUARES, _VARIANCES = range(4)


class Side(NamedTuple):
    """The context's features or an arm's, and scratch for those that one row has."""

    layout: np.ndarray  # For each feature: its first column, its stop, and its kind.
    keys: np.ndarray
    values: np.ndarray
    parts: np.ndarray


class CrossedState(NamedTuple):
    weights: np.ndarray
    turns: np.ndarray
    precisions: np.ndarray  # Of the priors, for each part of the context and of an arm.
    evidence: np.ndarray  # The precision of their logs.
    # For each column: a count, the mean, the mean square, the share of zeros. Column 0 is no
    # feature, and holds the mean and the greatest age of the last round learned from.
    moments: np.ndarray
    running: np.ndarray
    context: Side
    arm: Side
    eager: bool
    slopes: np.ndarray  # Scratch, as is the next: of a score, in the log of each prior.
    stds: np.ndarray
    # A std includes half of the doubt about an id beside a value that has had so many rounds.
    half_doubt_after: float
    # Whether an id's variance counts for more as ln(rounds) grows. It is then owed half the plays.
    is_for_ucb: bool
    recalls: bool  # Whether a candidate with no id is known again by its features.
    changes: np.ndarray  # How often the problem was found to have changed.

    def keep(self, keeper: Keeper) -> None:
        keeper.migrate(lambda values: values.update(changes=np.zeros(1)))
        keeper.array("changes", self.changes)
        keeper.fields(self, "precisions", "evidence", "moments", "running")
        for name, table in (("weights", self.weights), ("turns", self.turns)):
            used = keeper.rows(f"{name}_slots", np.flatnonzero(table[:, _TAG]), below=len(table))
            keeper.array(name, rows := table[used])
            table[used] = rows


@dataclass(frozen=True)
class Crossed(Model):
    """Logistic regression on a candidate's id, its features, the context, and their products.

    The products are hashed as they are met, and never stored. Each weight has a normal belief of
    its own, as in Graepel, Candela, Borchert and Herbrich (2010). The products of two features
    share a prior, whose size is learned from how well it predicts, so useless ones fade. An id has
    a second weight that forgets, for arms whose appeal fades. One weight is for an arm's age
    relative to the others on offer, so that what old arms showed carries over to new ones. Scoring
    a candidate takes time in proportion to its values times the context's.

    An id whose even share of the rounds that offered it is s is owed √s − 1 plays. Until it has had
    them it looks like the best of arms, so that every rule tries a new one.

    Args:
        bits: it keeps at most 2^bits weights, of 16 bytes each. The least certain are evicted.
        eager: whether to force the exploration of new arms.
    """

    has_std = True

    bits: int = 20
    eager: bool = True

    def __post_init__(self) -> None:
        whole_number("bits", self.bits, least=8, most=27)
        flag("eager", self.eager)

    def start(self, spec: Spec, key: int) -> CrossedState:
        if (layout := spec.candidates) is None:
            raise InputError("The model crossed is for candidates, and this problem has none.")
        context, arm = (_start_side(layout.features, of_arm) for of_arm in (False, True))
        priors = np.full((1 + len(context.layout), _ID + 1 + len(arm.layout)), 0.03)
        priors[_CONSTANT], priors[:, _CONSTANT] = 0.05, 0.1
        priors[_CONSTANT, : _ID + 1] = 1, 0.03, 0.1
        return CrossedState(
            weights=np.zeros((2**self.bits, 4), np.float32),
            turns=np.zeros((_TURN_SLOTS, 4), np.float32),
            precisions=1 / priors,
            evidence=np.full(priors.shape, _DOUBT_OF_PRIORS**-2),
            moments=np.zeros((spec.context_shape[-1], 4)),
            running=np.array([0, 0.5, 1, 1]),
            context=context,
            arm=arm,
            eager=bool(self.eager),
            slopes=np.zeros(priors.shape),
            stds=np.zeros(spec.n_arms),
            half_doubt_after=0.0,
            is_for_ucb=False,
            recalls=False,
            changes=np.zeros(1),
        )

    @staticmethod
    def without_forced_exploration(state: CrossedState) -> CrossedState:
        """The same posterior, without the forced exploration of new arms."""
        return state._replace(eager=False, half_doubt_after=0.0, is_for_ucb=False)


def _start_side(features: Any, of_arm: bool) -> Side:
    own = [
        (each.start, each.stop, _NUMBER * each.is_number + _WEIGHTED * each.weighted)
        for each in features
        if each.of_arm == of_arm
    ]
    room = _ID + 2 + sum(stop - start for start, stop, _ in own)
    keys, parts = np.zeros((2, room), np.int64)
    return Side(np.array(own, np.int64).reshape(-1, 3), keys, np.ones(room), parts)


@implements(predict, CrossedState)
def _predict(model: CrossedState, x: np.ndarray, losses: np.ndarray) -> None:
    _score_all(model, x, losses, model.stds)
    for arm in range(len(losses)):
        losses[arm] = _chance(losses[arm], model.stds[arm] ** 2)


@implements(predict_mean_std, CrossedState)
def _predict_mean_std(
    model: CrossedState, x: np.ndarray, means: np.ndarray, stds: np.ndarray
) -> None:
    _score_all(model, x, means, stds)


@implements(fit, CrossedState)
def _fit(model: CrossedState, x: np.ndarray, action: int, loss: float, weight: float) -> None:
    if weight > 0:
        teach_crossed(model, x, action, loss, weight)


@kernel
def plays_of(model: CrossedState, row: np.ndarray) -> float:
    """How many losses it has learned of a candidate's id."""
    slot = _find(model.turns, subkey(_id_of(row), 0), False) if _id_of(row) else -1
    return np.float64(model.turns[slot, _PLAYS]) if slot >= 0 else 0.0


@kernel(inline=True)
def is_owed(score: float) -> bool:
    """Whether log-odds are so low only because their arm is owed a play."""
    return score < _OWED / 2


@kernel
def _score_all(model: CrossedState, x: np.ndarray, means: np.ndarray, stds: np.ndarray) -> None:
    """Log-odds, and the part of their doubt that sets arms apart."""
    for arm in range(len(means)):
        means[arm] = stds[arm] = 0.0
        if x[arm, 0]:
            mean, _, own = _pass(model, x[arm], _age(model, x[arm]), False, 0.0, 0.0, 0.0)
            if model.eager and _id_of(x[arm]):
                slot = _find(model.turns, subkey(_id_of(x[arm]), 0), False)
                if slot >= 0:
                    plays = (1 + model.is_for_ucb) * (model.turns[slot, _PLAYS] + 2)
                    mean += _OWED * (plays**2 <= model.turns[slot, _SHARE])
            means[arm], stds[arm] = mean, math.sqrt(own)


@kernel
def teach_crossed(
    model: CrossedState, x: np.ndarray, action: int, loss: float, weight: float
) -> float:
    """Learn a loss, and return what was expected of it."""
    running, row = model.running, x[action]
    _note_ages(model, x)
    age = _age(model, row)
    _count_turns(model.turns, x, action)
    _count_numbers(model.moments, row)
    for part in range(len(model.slopes)):
        for other in range(model.slopes.shape[1]):
            model.slopes[part, other] = 0.0
    mean, variance, _ = _pass(model, row, age, False, 0.0, 0.0, 0.0)
    chance = _chance(mean, variance)
    # Quasi-likelihood: losses between 0 and 1 vary less than a coin would.
    usual, error = max(chance * (1 - chance), 1e-4), loss - chance
    kept = 1 - 3 / (running[_ROUNDS] + 100)
    running[_SQUARES] = kept * running[_SQUARES] + error * error
    running[_VARIANCES] = kept * running[_VARIANCES] + usual
    weight /= min(max(running[_SQUARES] / running[_VARIANCES], _LEAST_DISPERSION), 1.0)
    precision = weight * usual
    damping = 1 / (1 + precision * variance)
    step = weight * error * damping
    _pass(model, row, age, True, damping, precision, step)
    _move_priors(model, precision, step)
    running[_ROUNDS] += 1
    if running[_ROUNDS] <= _OFFSET_ROUNDS:
        running[_MEAN_LOSS] += (min(max(loss, 0), 1) - running[_MEAN_LOSS]) / (1 + running[_ROUNDS])
    return chance


@kernel
def _pass(
    model: CrossedState,
    row: np.ndarray,
    age: float,
    learns: bool,
    damping: float,
    precision: float,
    step: float,
) -> tuple[float, float, float]:
    """A row's score, its variance, and the arm's part of that. If it `learns`, each weight moves.

    As in a hierarchical model, an arm's features matter, and learn, only as far as its own effect
    is still unknown.
    """
    context, arm, table, now = model.context, model.arm, model.weights, model.running[_ROUNDS]
    first, changes = 0, model.changes[0]
    for part in range(_ID + 1 if _id_of(row) else 1):
        arm.keys[first], arm.values[first] = part * _id_of(row) * 4 + part, 1.0
        arm.parts[first], first = part, first + 1
        if part == _CONSTANT and age:
            arm.keys[first], arm.values[first] = _AGE_KEY, age
            arm.parts[first], first = part, first + 1
    if model.recalls and not _id_of(row):
        arm.keys[first], arm.values[first] = _fingerprint(arm, row), 1.0
        arm.parts[first], first = _ID, first + 1
    n_arm = _list(arm, model.moments, row, first, _ID + 1)
    score = math.log(model.running[_MEAN_LOSS] / (1 - model.running[_MEAN_LOSS]))
    doubt = own = 0.0
    # As in UCB1, so that an id whose first plays were unlucky is tried again.
    growth = math.log(2 + _share(model.turns, row)) / 4 if model.is_for_ucb and not learns else 1.0
    for i in range(_list(context, model.moments, row, 1, 1)):
        unknown = visits = 1.0
        for j in range(n_arm):
            part, other = context.parts[i], arm.parts[j]
            if i and j and other <= _LATELY:
                continue
            value, prior = context.values[i] * arm.values[j], model.precisions[part, other]
            slot = _find(table, subkey(context.keys[i], arm.keys[j]), learns)
            gained, shift, fades = 0.0, 0.0, i == 0 and (j == 0 or other == _LATELY)
            if slot >= 0:
                kept = 1.0
                if fades:
                    kept = math.exp(min(table[slot, _WHEN] - now, 0.0) / _MEMORY)
                elif j and changes:
                    kept = _KEPT_BY_A_CHANGE ** (changes + min(table[slot, _WHEN], 0.0))
                gained, shift = kept * table[slot, _GAINED], kept * table[slot, _SHIFT]
            variance = 1 / (prior + gained)
            mean = shift * variance
            score += value * mean
            model.slopes[part, other] += learns * value * mean * prior * variance
            value *= unknown
            term = value * value * variance
            if i and j == 0:
                visits += table[slot, _VISITS] if slot >= 0 else 0.0
            is_rare = other == _ID and (i > 0 or not _id_of(row))  # It may never come again.
            worth = visits / (visits + model.half_doubt_after) if is_rare else other != _CONSTANT
            if other in (_ID, _LATELY) and not is_rare:
                worth = growth
            doubt, own = doubt + term, own + term * worth
            if other == _ID:
                unknown = max(prior * variance, _LEAST_UNKNOWN)
            if learns:
                mean, kept = diagonal_update(mean, variance, value, step, damping * precision)
                gained += value * value * damping * precision / max(kept, damping)
                table[slot, _GAINED] = gained
                table[slot, _WHEN] = now if fades else -changes if j else visits
                table[slot, _SHIFT] = mean * (prior + gained)
    return score, doubt, own


@kernel(inline=True)
def _list(side: Side, moments: np.ndarray, row: np.ndarray, count: int, first_part: int) -> int:
    """Add a row's values to the `count` that are listed. Each feature has a length of about 1."""
    for feature in range(len(side.layout)):
        begun, is_number = count, side.layout[feature, 2] == _NUMBER
        start, stop = side.layout[feature, 0], side.layout[feature, 1]
        for column in range(start, stop):
            value = _standardised(moments[column], row[column]) if is_number else row[column]
            if value:
                code = column if is_number else int(value)
                side.keys[count], side.parts[count] = subkey(start, code), first_part + feature
                side.values[count] = value if is_number else 1.0
                if side.layout[feature, 2] == _WEIGHTED:
                    side.values[count] = _sized(moments[stop], row[column + stop - start])
                count += 1
        for at in range(begun, count):
            side.values[at] /= math.sqrt(count - begun)
    return count


@kernel(inline=True)
def _standardised(moments: np.ndarray, value: float) -> float:
    """A column that is mostly 0 is not centred, and so stays cheap."""
    centre = moments[1] if moments[3] < 0.5 else 0.0
    square = moments[2] - centre * centre if moments[3] < 0.5 else moments[2] / (1 - moments[3])
    if not square > 1e-12 * centre * centre:
        return 0.0
    return min(max((value - centre) / math.sqrt(square), -_FARTHEST), _FARTHEST)


@kernel(inline=True)
def _sized(moments: np.ndarray, weight: float) -> float:
    """In units of the usual size of a feature's first weight."""
    if not moments[2] > 0:
        return np.sign(weight)
    return min(max(weight / math.sqrt(moments[2] / (1 - moments[3])), -_FARTHEST), _FARTHEST)


@kernel(inline=True)
def _count_numbers(moments: np.ndarray, row: np.ndarray) -> None:
    for column in range(1, len(row)):
        own, value = moments[column], np.float64(row[column])
        own[0] += 1
        own[1] += (value - own[1]) / own[0]
        own[2] += (value * value - own[2]) / own[0]
        own[3] += ((value == 0) - own[3]) / own[0]


@kernel
def _note_ages(model: CrossedState, x: np.ndarray) -> None:
    """Later rounds are judged by these, so an arm's estimate does not depend on its company."""
    total, most, count = 0.0, 0.0, 0
    for arm in range(len(x)):
        if _id_of(x[arm]):
            share = _share(model.turns, x[arm])
            total, most, count = total + share, max(most, share), count + 1
    model.moments[0, 1], model.moments[0, 2] = total / max(count, 1), most


@kernel
def _age(model: CrossedState, row: np.ndarray) -> float:
    """How much more its id has been on offer than the last round's, beside the most of those."""
    if not _id_of(row):
        return 0.0
    age = (_share(model.turns, row) - model.moments[0, 1]) / max(model.moments[0, 2], 1.0)
    return _AGE_SIZE * min(max(age, -1.0), 1.0)


@kernel
def _share(turns: np.ndarray, row: np.ndarray) -> float:
    slot = _find(turns, subkey(_id_of(row), 0), False)
    return np.float64(turns[slot, _SHARE]) if slot >= 0 else 0.0


@kernel(inline=True)
def _count_turns(turns: np.ndarray, x: np.ndarray, action: int) -> None:
    offered = 0.0
    for arm in range(len(x)):
        offered += x[arm, 0] != 0
    for arm in range(len(x)):
        if _id_of(x[arm]):
            slot = _find(turns, subkey(_id_of(x[arm]), 0), True)
            turns[slot, _SHARE] += 1 / offered
            turns[slot, _PLAYS] += arm == action


@kernel(inline=True)
def _move_priors(model: CrossedState, precision: float, step: float) -> None:
    """An online Newton step on the log of each, by what it did for this round's prediction."""
    for part in range(len(model.slopes)):
        for other in range(part == _CONSTANT, model.slopes.shape[1]):
            slope = model.slopes[part, other]
            evidence = _PRIOR_MEMORY * model.evidence[part, other] + precision * slope * slope
            model.evidence[part, other] = evidence = max(evidence, _DOUBT_OF_PRIORS**-2)
            prior = math.exp(step * slope / evidence) / model.precisions[part, other]
            model.precisions[part, other] = 1 / min(max(prior, _PRIOR_RANGE[0]), _PRIOR_RANGE[1])


@kernel(inline=True)
def _find(table: np.ndarray, key: int, enters: bool) -> int:
    """A key's slot, or −1. If it `enters`, a new key takes the least known slot of its line."""
    first, tag = key & (len(table) - _WAYS), np.float32((key >> 39) | 1)
    least = first
    for slot in range(first, first + _WAYS):
        if table[slot, _TAG] == tag:
            return slot
        if table[slot, _GAINED] < table[least, _GAINED]:
            least = slot
    if not enters:
        return -1
    table[least, _TAG] = tag
    table[least, _GAINED] = table[least, _SHIFT] = table[least, _WHEN] = 0
    return least


@kernel(inline=True)
def _id_of(row: np.ndarray) -> int:
    return np.int64(row[1]) + (np.int64(row[2]) << 24)  # type: ignore[return-value]


@kernel(inline=True)
def _fingerprint(arm: Side, row: np.ndarray) -> int:
    key: Any = _ID
    for feature in range(len(arm.layout)):
        for column in range(arm.layout[feature, 0], arm.layout[feature, 1]):
            key = key * 1_000_003 + np.int64(np.float32(row[column]).view(np.int32))
    return subkey(key >> 1 & (2**62 - 1), key & 1)


@kernel(inline=True)
def _chance(score: float, variance: float) -> float:
    return 1 / (1 + math.exp(-score / math.sqrt(1 + _PROBIT * variance)))
