"""The one pacer. It keeps any learner to a budget by a price on spend, and by a guard.

The price is the Lagrange multiplier of the budget. Its logarithm is set by a proportional-integral
controller on the balance, which is the budget to date less the spend, counting rounds whose spend
is not yet known at their estimate. The guard masks an arm that the balance cannot pay for, or that
could not be best at the present price. Nothing depends on the units of loss or spend.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.spec import Spec
from .keeper import Keeper
from .loop import Turn, choose, learn
from .native.jit import generic, implements, kernel
from .native.reference_type import by_reference

_BALANCE, _LEARNED, _LOG_PRICE, _CHEAPEST = range(4)
_PENDING, _OUTSTANDING, _LAST_ROUND, _LAST_SPEND = range(4, 8)
_MEAN_LOSS, _SQUARES, _LEAST_LOSS, _MOST_LOSS = range(8, 12)
_PLAYS, _SUM, _LEAST, _MOST, _UNIT = range(5)
# A price is in standard deviations of the losses, for one round's spare budget.
_FIRST_PRICE, _LEAST_PRICE, _MOST_PRICE = math.log(0.15), math.log(1e-3), math.log(1e3)
_OVERDRAFT = 0.02  # Of the whole budget.
_PATIENCE = 3.0  # The integral term's time, in those of the proportional one.
_PLAYS_FOR_A_UNIT = 16


class NoSpendModel(NamedTuple):
    """Each arm is expected to spend its mean so far."""

    unused: int = 0


@generic
def predict_spend(model: Any, x: Any, ratios: np.ndarray, curious: bool) -> Any:
    """Write each arm's expected spend over its usual one. False if it has no opinion.

    If `curious`, a candidate that has seldom been played should look free.
    """


@generic
def fit_spend(model: Any, x: Any, arm: int, ratio: float) -> None:
    """Learn one such ratio."""


@implements(predict_spend, NoSpendModel)
def _predict_nothing(model: NoSpendModel, x: Any, ratios: np.ndarray, curious: bool) -> bool:
    return False


@implements(fit_spend, NoSpendModel)
def _fit_nothing(model: NoSpendModel, x: Any, arm: int, ratio: float) -> None:
    """The pacer keeps the means."""


@by_reference
class Pacer(NamedTuple):
    """Kernels use it through `Paced`, and Python through its methods."""

    account: np.ndarray
    arms: np.ndarray  # A row of statistics for each arm, or one for all where arms have features.
    model: Any
    budget: float
    horizon: int  # 0 if unknown.
    spends: np.ndarray  # Scratch, as are the rest: each arm's expected spend in this round.
    charges: np.ndarray  # Those times the price.
    allowed: np.ndarray

    @classmethod
    def start(cls, spec: Spec, horizon: int | None, model: Any = None) -> "Pacer":
        account = np.zeros(_MOST_LOSS + 1)
        account[[_LOG_PRICE, _LAST_ROUND]] = _FIRST_PRICE, -1
        arms = np.zeros((spec.n_heads, _UNIT + 1))
        scratch = np.zeros(spec.n_arms), np.zeros(spec.n_arms), np.ones(spec.n_arms, np.bool_)
        assert spec.budget is not None
        return cls(account, arms, model or NoSpendModel(), spec.budget, horizon or 0, *scratch)

    def keep(self, keeper: Keeper) -> "Pacer":
        return keeper.fields(self, "account", "arms", "model")

    def with_budget(self, budget: float) -> "Pacer":
        """What it knows of spends stays, and the balance starts again."""
        self.account[_BALANCE] = 0
        return self._replace(budget=budget)

    @property
    def price(self) -> float:
        """In units of the losses that it was given, for a unit of spend."""
        return _price(self)

    def guarded(self, mask: np.ndarray | None) -> np.ndarray:
        """The arms that the next round may play."""
        _quote(self, self.spends, np.ones_like(self.allowed) if mask is None else mask.copy())
        return self.allowed.copy()

    def commit(self, arm: int) -> None:
        """Count a round that has been played, and whose spend is not yet known."""
        self.account[_PENDING] += 1
        self.account[_OUTSTANDING] += _awaited(self, arm)

    def settle(self, arm: int, loss: float, spend: float) -> None:
        _settle(self, self.spends, arm, loss, spend)

    def priced(self, loss: float, spend: float) -> float:
        """The loss with the price of its spend, squeezed into the range of the losses seen."""
        return _priced(self, loss, spend)


@by_reference
class Paced(NamedTuple):
    """An agent's state under a budget. Its note gains the round, and three numbers for each arm."""

    pacer: Pacer
    chooser: Any  # The state, with `charges` added to its predicted losses if it has any.
    learner: Any
    has_model: bool


def note_room(n_arms: int) -> int:
    return 1 + 3 * n_arms


def noted(notes: np.ndarray, n_arms: int) -> tuple[np.ndarray, np.ndarray]:
    """Of rows of notes: each arm's charge; and the place for what each would spend."""
    return notes[:, -2 * n_arms : -n_arms], notes[:, -n_arms:]


@implements(choose, Paced)
def _choose(state: Paced, turn: Turn, p: np.ndarray) -> None:
    pacer, n_arms, account = state.pacer, len(p), state.pacer.account
    own = len(turn.note) - 1 - 3 * n_arms
    if turn.t != account[_LAST_ROUND]:
        _count_last_round(account)
    _quote(pacer, turn.x, turn.mask)
    choose(state.chooser, Turn(turn.t, turn.x, pacer.allowed, turn.note[:own]), p)
    # It is only noted, and counted in a later round, since asking for `p` must change nothing.
    account[_LAST_ROUND], account[_LAST_SPEND], turn.note[own] = turn.t, 0.0, turn.t
    for arm in range(n_arms):
        account[_LAST_SPEND] += p[arm] * _awaited(pacer, arm)
        turn.note[own + 1 + arm] = pacer.allowed[arm]
        turn.note[own + 1 + n_arms + arm] = pacer.charges[arm]


@implements(learn, Paced)
def _learn(state: Paced, turn: Turn, action: int, probability: float, loss: float) -> None:
    pacer, n_arms = state.pacer, len(turn.mask)
    own, spend = len(turn.note) - 1 - 3 * n_arms, turn.note[len(turn.note) - n_arms + action]
    if turn.note[own] == pacer.account[_LAST_ROUND]:
        _count_last_round(pacer.account)
    for arm in range(n_arms):
        pacer.allowed[arm] = turn.mask[arm] and (turn.note[own + 1 + arm] > 0 or arm == action)
    _settle(pacer, turn.x, action, loss, spend)
    told = loss if state.has_model else _priced(pacer, loss, spend)
    own_turn = Turn(turn.t, turn.x, pacer.allowed, turn.note[:own])
    learn(state.learner, own_turn, action, probability, told)


@kernel(exact=True)
def _count_last_round(account: np.ndarray) -> None:
    if account[_LAST_ROUND] >= 0:
        account[_PENDING] += 1
        account[_OUTSTANDING] += account[_LAST_SPEND]
    account[_LAST_ROUND] = -1


@kernel(exact=True)
def _awaited(pacer: Pacer, arm: int) -> float:
    return pacer.spends[arm] if pacer.arms[arm % len(pacer.arms), _PLAYS] else pacer.budget


@kernel(exact=True)
def _balance(pacer: Pacer) -> float:
    account = pacer.account
    return account[_BALANCE] + pacer.budget * account[_PENDING] - account[_OUTSTANDING]


@kernel(exact=True)
def _spare(pacer: Pacer) -> float:
    """The part of a round's budget over which there is any choice."""
    return max(pacer.budget - pacer.account[_CHEAPEST], _OVERDRAFT * pacer.budget)


@kernel(exact=True)
def _response_time(pacer: Pacer) -> float:
    """A deficit of so many rounds' spare budget multiplies the price by e."""
    return 10 + 2 * math.sqrt(pacer.account[_LEARNED])


@kernel(exact=True)
def _loss_range(account: np.ndarray) -> float:
    return account[_MOST_LOSS] - account[_LEAST_LOSS]


@kernel(exact=True)
def _price(pacer: Pacer) -> float:
    account, spare = pacer.account, _spare(pacer)
    log_price = account[_LOG_PRICE] - _balance(pacer) / (spare * _response_time(pacer))
    std = math.sqrt(account[_SQUARES] / account[_LEARNED]) if _loss_range(account) else 1.0
    return math.exp(min(log_price, _MOST_PRICE)) * std / spare


@kernel(exact=True)
def _estimate(pacer: Pacer, x: Any, mask: np.ndarray, curious: bool) -> float:
    """Fill `spends`, and return the least. An arm that is to be tried counts as free."""
    spends, cheapest = pacer.spends, np.inf
    has_model = predict_spend(pacer.model, x, spends, curious)
    owed = math.log(1 + pacer.account[_LEARNED]) if curious else 0.0
    for arm in range(len(spends)):
        own = pacer.arms[arm % len(pacer.arms)]
        guess = spends[arm] * own[_UNIT] if has_model else own[_SUM] / max(own[_PLAYS], 1)
        spends[arm] = min(max(guess, own[_LEAST]), own[_MOST]) if own[_PLAYS] > owed else 0.0
        cheapest = min(cheapest, spends[arm]) if mask[arm] else cheapest
    return cheapest


@kernel(exact=True)
def _quote(pacer: Pacer, x: Any, mask: np.ndarray) -> None:
    """Fill the scratch arrays."""
    account, spends, cheapest = pacer.account, pacer.spends, _estimate(pacer, x, mask, False)
    overdraft = _OVERDRAFT * pacer.budget * max(account[_LEARNED], pacer.horizon)
    is_stuck = _balance(pacer) < -overdraft and cheapest > pacer.budget
    for arm in range(len(pacer.arms) if is_stuck else 0):
        is_stuck &= pacer.arms[arm, _SUM] > pacer.budget * pacer.arms[arm, _PLAYS]
    if is_stuck:  # No arm seems cheap enough, so one that is little known may be misjudged.
        cheapest = _estimate(pacer, x, mask, True)
    price, worth = _price(pacer), _loss_range(account) or 1.0
    most = max(cheapest, pacer.budget + max(_balance(pacer) + overdraft, 0.0))
    for arm in range(len(spends)):
        plays = pacer.arms[arm % len(pacer.arms), _PLAYS]
        pacer.charges[arm] = price * (spends[arm] - cheapest)
        may_be_best = price * (spends[arm] * plays / (plays + 1) - cheapest) <= worth
        pacer.allowed[arm] = mask[arm] and spends[arm] <= most and may_be_best


@kernel(exact=True)
def _settle(pacer: Pacer, x: Any, arm: int, loss: float, spend: float) -> None:
    account, own = pacer.account, pacer.arms[arm % len(pacer.arms)]
    if account[_PENDING]:
        account[_OUTSTANDING] *= 1 - 1 / account[_PENDING]
        account[_PENDING] -= 1
    account[_BALANCE] += pacer.budget - spend
    if not account[_LEARNED]:
        account[_CHEAPEST], account[_LEAST_LOSS], account[_MOST_LOSS] = spend, loss, loss
    account[_LEARNED] += 1
    account[_CHEAPEST] = min(account[_CHEAPEST], spend)
    account[_LEAST_LOSS] = min(account[_LEAST_LOSS], loss)
    account[_MOST_LOSS] = max(account[_MOST_LOSS], loss)
    gap = loss - account[_MEAN_LOSS]
    account[_MEAN_LOSS] += gap / account[_LEARNED]
    account[_SQUARES] += gap * (loss - account[_MEAN_LOSS])
    time = _response_time(pacer)
    error = min(max(_balance(pacer) / (_spare(pacer) * time), -1.0), 1.0)
    log_price = account[_LOG_PRICE] - error / (_PATIENCE * time)
    account[_LOG_PRICE] = min(max(log_price, _LEAST_PRICE), _MOST_PRICE)
    own[_LEAST] = min(own[_LEAST], spend) if own[_PLAYS] else spend
    own[_MOST] = max(own[_MOST], spend)
    own[_PLAYS] += 1
    own[_SUM] += spend
    if own[_PLAYS] <= _PLAYS_FOR_A_UNIT:
        usual = own[_SUM] / own[_PLAYS] if len(pacer.arms) > 1 else pacer.budget
        own[_UNIT] = max(usual, _OVERDRAFT * pacer.budget)
    fit_spend(pacer.model, x, arm, spend / own[_UNIT])


@kernel(exact=True)
def _priced(pacer: Pacer, loss: float, spend: float) -> float:
    account, price, dearest = pacer.account, _price(pacer), spend
    for arm in range(len(pacer.arms)):
        dearest = max(dearest, pacer.arms[arm, _MOST])
    low, high = min(account[_LEAST_LOSS], loss), max(account[_MOST_LOSS], loss)
    if not account[_LEARNED] or low == high:
        return loss
    top = min(price * max(dearest - account[_CHEAPEST], 0.0), high - low)
    charge = min(price * max(spend - account[_CHEAPEST], 0.0), top)
    return min(low + (loss - low + charge) * (high - low) / (high - low + top), high)
