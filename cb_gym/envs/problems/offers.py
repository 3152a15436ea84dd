"""Problems whose arms come and go: ads, and the headlines of the Upworthy archive."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...core.block import Block
from ...core.contexts.words import distinct_words
from ...core.errors import InputError, warn
from ...core.problem import RandomProblem
from ...core.settings import flag, whole_number
from ...core.spec import Spec
from .sampling import checked_arms, instance_generator

_USERS, _TOPICS, _WORDS_A_TOPIC, _WORDS, _ADVERTISERS = 100_000, 6, 10, 3, 40
_ON_TOPIC = 0.8
_DRAWN_ADS = 2**16  # Later ads have new ids, and the traits of earlier ones.
_RATES, _BIDS = (0.01, 0.04), (0.5, 2.0)
_HEADLINE_WORDS = 16


class _Dated(RandomProblem):
    """What it offers depends on the round's number."""

    _last = np.iinfo(np.int64).max

    def held_at(self, rounds: int) -> Self:
        held = copy.copy(self)
        held._last = max(rounds - 1, 0)
        return held

    def redraw(self, rng: np.random.Generator, block: Block) -> Block:
        pay = self._pay(block)
        return replace(
            block, losses=0.0 - pay * (pay * rng.random(block.losses.shape) < -block.expected)
        )

    def _pay(self, block: Block) -> Any:
        """What a click on each candidate is worth."""
        return 1.0

    def _times(self, rounds: range) -> np.ndarray:
        return np.minimum(np.arange(rounds.start, rounds.stop), self._last)


class AdPlacement(_Dated):
    """Show a user one of the ads on offer. The loss is −1 for a click, or minus the ad's bid.

    A click's chance is 1% + 3%·σ(z). z adds effects of the user, the ad and its advertiser; 2 if
    the ad is on the topic of the user's words, and 1 if on the user's favourite; and falls by 1.5
    over the ad's life. Users' ids, and the words within a topic, follow Zipf's law.

    Args:
        n_arms: a round offers from half of this many ads to all, drawn from those that are live.
        live: how many ads are live at any time.
        launch_every: the rounds between launches. Each retires the oldest ad.
        revenue: whether a click pays the ad's bid, from 0.5 to 2, which is then a feature.
    """

    def __init__(
        self,
        n_arms: int = 20,
        live: int = 100,
        launch_every: int = 500,
        revenue: bool = False,
        instance: int = 0,
    ) -> None:
        n_arms, self._revenue = checked_arms(n_arms), flag("revenue", revenue)
        self._live = whole_number("live", live, least=n_arms, most=10**6)
        self._every = whole_number("launch_every", launch_every)
        self.spec = Spec.offering(
            n_arms,
            context={"user": "category", "words": ("category", _WORDS)},
            arms={"advertiser": "category", "topic": "category"}
            | ({"bid": "number"} if revenue else {}),
            loss_range=(-_BIDS[1] if revenue else -1.0, 0.0),
        )
        rng = instance_generator(instance)
        self._keenness = rng.normal(0, 0.5, _USERS)
        self._favourites = rng.integers(_TOPICS, size=_USERS)
        self._advertisers = rng.integers(_ADVERTISERS, size=_DRAWN_ADS)
        self._topics = rng.integers(_TOPICS, size=_DRAWN_ADS)
        brands = rng.normal(0, 0.7, _ADVERTISERS)
        self._appeal = brands[self._advertisers] + rng.normal(-0.5, 0.7, _DRAWN_ADS)
        self._bids = rng.uniform(*_BIDS, _DRAWN_ADS)

    def _pay(self, block: Block) -> Any:
        layout: Any = self.spec.candidates
        bids = (block.contexts[..., each.start] for each in layout.features if each.is_number)
        return next(bids, 1.0)

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        count, most, live = len(rounds), self.spec.n_arms, self._live
        users = _zipf(rng, _USERS, count)
        favourites = self._favourites[users]
        wanted = np.where(rng.random(count) < 0.5, favourites, rng.integers(_TOPICS, size=count))
        shape = count, _WORDS
        strays = rng.integers(_TOPICS, size=shape)
        topics = np.where(rng.random(shape) < _ON_TOPIC, wanted[:, None], strays)
        words = topics * _WORDS_A_TOPIC + _zipf(rng, _WORDS_A_TOPIC, shape)

        # One from each stretch of a ring of the live ads: distinct, at no cost in the others.
        ends = np.arange(most + 1) * live // most
        places = rng.integers(ends[:-1], ends[1:], (count, most))
        places = rng.permuted((places + rng.integers(live, size=(count, 1))) % live, axis=1)
        offered = np.arange(most) < rng.integers(max(most // 2, 2), most + 1, (count, 1))
        launched = self._times(rounds)[:, None] / self._every
        ids = launched.astype(np.int64) + places
        ads, ages = ids % _DRAWN_ADS, 1 + (launched - ids - 1) / live

        z = self._keenness[users, None] + self._appeal[ads] - 1.5 * ages
        z += 2 * (self._topics[ads] == wanted[:, None]) + (self._topics[ads] == favourites[:, None])
        rates = _RATES[0] + (_RATES[1] - _RATES[0]) / (1 + np.exp(-z))
        pay = self._bids[ads] if self._revenue else 1.0
        arms = {"advertiser": self._advertisers[ads], "topic": self._topics[ads], "bid": pay}
        assert self.spec.candidates is not None
        contexts = self.spec.candidates.contexts(
            offered, ids, {"user": users, "words": words}, arms
        )
        return Block(contexts, 0.0 - pay * (rng.random(rates.shape) < rates), -pay * rates, offered)


class Headlines(_Dated):
    """Upworthy's headline tests, one after another. The loss is −1 for a click.

    `data` is your copy of the Upworthy Research Archive (Matias, Munger, Aubin Le Quere and
    Ebersole 2021), with a row for each headline of each test. A headline's mean is its measured
    click rate. Tests come by `test_week` if there is one, and rows with `suspect` = 1 are left out.

    Args:
        rounds_a_test: how many readers each test gets.
    """

    def __init__(self, data: Any, rounds_a_test: int = 10_000) -> None:
        self._length = whole_number("rounds_a_test", rounds_a_test)
        rows = _packages(data)
        tests = rows.groupby("clickability_test_id", sort=False)
        numbers, places = tests.ngroup().to_numpy(), tests.cumcount().to_numpy()
        self.spec = spec = Spec.offering(
            places.max() + 1,
            context={"test": "category"},
            arms={"headline": ("category", _HEADLINE_WORDS), "picture": "category"},
            loss_range=(-1.0, 0.0),
        )
        assert spec.candidates is not None
        words = [
            (distinct_words(text) + [None] * _HEADLINE_WORDS)[:_HEADLINE_WORDS]
            for text in rows.headline.fillna("").astype(str)
        ]
        pictures = rows.get("eyecatcher_id", [None] * len(rows))
        arms = {"headline": np.array(words, object), "picture": np.array(pictures, object)}
        each = np.ones((len(rows), 1), np.bool_), np.arange(len(rows))[:, None]
        table = tests.ngroups, spec.n_arms
        self._contexts = np.zeros((*table, spec.candidates.width), np.float32)
        singly = spec.candidates.contexts(*each, {"test": numbers}, arms)
        self._contexts[numbers, places] = singly[:, 0]
        self._rates = np.zeros(table)
        self._rates[numbers, places] = rows.clicks / rows.impressions

    def draw(self, rng: np.random.Generator, rounds: range) -> Block:
        tests = self._times(rounds) // self._length
        if rounds.start - len(rounds) < len(self._rates) * self._length <= rounds.start:
            warn(f"The archive has {len(self._rates):,} tests, and the run is longer: they repeat.")
        contexts, rates = (each[tests % len(each)] for each in (self._contexts, self._rates))
        return Block(contexts, 0.0 - (rng.random(rates.shape) < rates), -rates, contexts[..., 0])


def _packages(data: Any) -> Any:
    """The archive's sound rows, of tests that have two or more."""
    from ...data.reading import read_frame  # It loads pandas, which the ads do without.

    frame = read_frame(data)
    for name in ("clickability_test_id", "headline"):
        frame.position(name)
    shown, clicks = (frame.numbers(frame.position(name)) for name in ("impressions", "clicks"))
    for row in np.flatnonzero(~((clicks >= 0) & (clicks <= shown) & (shown > 0))).tolist():
        raise InputError(f"{frame.place(row)}: clicks must be from 0 to impressions, above 0.")
    rows = frame.records().assign(impressions=shown, clicks=clicks)
    if "suspect" in rows:
        rows = rows[frame.numbers(frame.position("suspect")) != 1]
    if "test_week" in rows:
        rows = rows.sort_values("test_week", kind="stable")
    rows = rows[rows.groupby("clickability_test_id").clicks.transform("size") > 1]
    if not len(rows):
        raise InputError(f"{frame.source} has no test of two or more headlines.")
    return rows


def _zipf(rng: np.random.Generator, count: int, shape: Any) -> np.ndarray:
    """Whole numbers below `count`, the r-th with a chance of about 1/r."""
    return ((count + 1) ** rng.random(shape)).astype(np.int64) - 1
