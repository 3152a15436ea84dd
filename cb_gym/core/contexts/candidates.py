"""Rounds that each offer their own arms, laid out as a padded array with a row for each."""

import hashlib
import math
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, unknown
from ..settings import one_of, whole_number
from .context import UNBOUNDED, Context
from .plain_numbers import PlainNumbers
from .sparse import MAX_WIDTH, SparseRows
from .words import distinct_words

CODES = 2**24  # Whole numbers below this are exact in float32.
MOST_VALUES = 2**15
BUCKETS = 64

_OFFERED, _LOW, _HIGH, _FIRST_FEATURE = range(4)


class Feature(NamedTuple):
    name: str
    of_arm: bool
    is_number: bool
    start: int
    stop: int
    weighted: bool = False

    @property
    def weights(self) -> slice:
        """The columns of its categories' weights, which follow their codes."""
        return slice(self.stop, self.stop + self.weighted * (self.stop - self.start))


_ID = Feature("id", True, False, _LOW, _HIGH)


@dataclass(frozen=True)
class Candidates:
    """What is known of a round and of each arm that it offers. `Spec.offering` makes one.

    A feature is "number" or "category". `("number", 16)` is a vector, and `("category", 8)` is up
    to 8 at once, such as the words of a text. `("weighted", 8)` gives each of those a weight.

    A row holds: 1 if it offers an arm, two columns for the arm's id, the context's features, and
    the arm's. A category is a code from 1 up, and 0 is none. Rows of padding are all 0.

    Attributes:
        encoders: those that give the context's features and an arm's, if records need any.
        id_column: the column that held the arms' ids, if they came from a table.
    """

    context: dict[str, Any] = field(default_factory=dict)
    arms: dict[str, Any] = field(default_factory=dict)
    encoders: tuple[Any, Any] | None = field(default=None, repr=False)
    id_column: str | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if "id" in self.arms:
            raise InputError("Every candidate may have an id: leave it out of the arms' features.")
        _ = self.features

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        listed, at = [], _FIRST_FEATURE
        for of_arm, kinds in enumerate((self.context, self.arms)):
            for name, given in kinds.items():
                kind, size = given if np.shape(given) == (2,) else (given, 1)
                one_of(f"kind of the feature {name}", kind, ("number", "category", "weighted"))
                size = whole_number(f"The size of {name}", size, most=MOST_VALUES)
                span = at, at + size
                listed.append(
                    Feature(name, bool(of_arm), kind == "number", *span, kind == "weighted")
                )
                at = listed[-1].weights.stop
        return tuple(listed)

    @property
    def width(self) -> int:
        return self.features[-1].weights.stop if self.features else _FIRST_FEATURE

    def terms(self, n_arms: int) -> dict[str, Any]:
        """What a `Spec` says of rounds that offer up to so many."""
        shape = {"n_arms": n_arms, "context_shape": (n_arms, self.width)}
        return shape | {"masked": True, "bounds": self.bounds(), "candidates": self}

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.zeros(self.width), np.full(self.width, float(CODES))
        high[_OFFERED] = 1
        for each in self.features:
            numbers = slice(each.start, each.stop) if each.is_number else each.weights
            low[numbers], high[numbers] = -UNBOUNDED, UNBOUNDED
        return low, high

    def contexts(
        self,
        offered: np.ndarray,
        ids: Any = None,
        context: Mapping[str, Any] | None = None,
        arms: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """`(n, K, width)`, for a `Block` whose masks are `offered`.

        Args:
            offered, ids: `(n, K)`.
            context, arms: by name, `(n,)` and `(n, K)`, with one more axis for several values.
                Ids and categories are whole numbers, of which −1 is none, or text. A weighted
                feature is a pair of such arrays: the categories, and their weights.
        """
        rows = np.zeros((*np.shape(offered), self.width), np.float32)
        rows[..., _OFFERED] = 1
        if ids is not None:
            rows[..., _HIGH], rows[..., _LOW] = np.divmod(codes_of("id", ids, CODES**2), CODES)
        for each in self.features:
            given = (arms if each.of_arm else context) or {}
            if each.name not in given:
                raise InputError(f"The candidates lack the feature {each.name!r}.")
            values, weights = given[each.name] if each.weighted else (given[each.name], None)
            values = values if each.is_number else codes_of(each.name, values, CODES)
            shape = len(rows), rows.shape[1] if each.of_arm else 1, each.stop - each.start
            rows[..., each.start : each.stop] = np.reshape(values, shape)
            if weights is not None:
                rows[..., each.weights] = np.reshape(weights, shape) * (values.reshape(shape) != 0)
        rows[~np.asarray(offered, np.bool_)] = 0
        return rows

    def read(self, context: Any, arms: Sequence[Any], most: int) -> np.ndarray:
        """`(most, width)`, from a record or None, and from names or dicts of an id and features."""
        if context is not None and not hasattr(context, "keys"):
            raise InputError(
                f"With arms=, the context is None or a dict of {list(self.context)}. An "
                "observation of the env holds its candidates already."
            )
        rows = np.zeros((most, self.width), np.float32)
        records = [dict(arm) if hasattr(arm, "keys") else {"id": arm} for arm in arms]
        if self.id_column and any("id" not in x and self.id_column in x for x in records):
            raise InputError(f"Give each arm's {self.id_column!r} under the name 'id'.")
        ids = [each.pop("id", None) for each in records]
        if self.encoders:  # As in a log, 7 and "7" are one.
            ids = [None if each is None else str(each) for each in ids]
        offered, codes = rows[: len(arms)], np.array([_code("id", x, CODES**2) for x in ids], int)
        offered[:, _OFFERED] = 1
        offered[:, _HIGH], offered[:, _LOW] = np.divmod(codes, CODES)
        self._fill_side(offered[None], [{} if context is None else dict(context)], of_arm=False)
        self._fill_side(offered[:, None], records, of_arm=True)
        return rows

    def _fill_side(self, rows: np.ndarray, records: list[dict[str, Any]], of_arm: bool) -> None:
        """Each record fills its own group of rows. Plain numbers are read for all at once."""
        features, encoder = self._sides[of_arm], self.encoders and self.encoders[of_arm]
        plain, columns, others = self._plain_numbers[of_arm]
        if (numbers := plain.read(records)) is not None:
            rows[..., columns], features = numbers[:, None], others
            encoder = encoder and encoder.without_plain_numbers
        known = self.arms if of_arm else self.context
        for own, record in zip(rows, records, strict=True):
            if not (encoder or record.keys() <= known.keys()):
                name = next(each for each in record if each not in known)
                raise unknown(f"feature of {'an arm' if of_arm else 'the context'}", name, known)
            if features:
                self._fill(own, encoder.by_column(record) if encoder else record, features)

    @cached_property
    def _sides(self) -> list[list[Feature]]:
        return [[each for each in self.features if each.of_arm == of_arm] for of_arm in (0, 1)]

    @cached_property
    def _plain_numbers(self) -> list[tuple[PlainNumbers, np.ndarray, list[Feature]]]:
        """For each side: their reader, their columns, and the other features."""
        found = []
        for features, encoder in zip(self._sides, self.encoders or (None, None), strict=True):
            starts = {x.name: x.start for x in features if x.is_number}
            single = [x.name for x in features if x.is_number and x.stop == x.start + 1]
            plain = encoder.plain_numbers if encoder else PlainNumbers(single)
            others = [x for x in features if not (x.is_number and x.name in plain.names)]
            found.append((plain, np.array([starts[name] for name in plain.names], int), others))
        return found

    def _fill(self, rows: np.ndarray, record: dict[str, Any], features: list[Feature]) -> None:
        for each in features:
            read = _numbers if each.is_number else _categories
            given: Any = record.get(each.name)
            size = each.stop - each.start
            has_weights = isinstance(given, Mapping) and bool(each.weighted or self.encoders)
            listed = [*given][: size if self.encoders else None] if has_weights else given
            values = read(each.name, listed, size)
            rows[..., each.start : each.start + len(values)] = values
            if each.weighted:
                weights = [*given.values()][:size] if has_weights else np.sign(values)
                weights = _numbers(f"The weights of {each.name}", weights, len(values))
                rows[..., each.stop : each.stop + len(values)] = weights

    def translate(self, contexts: np.ndarray, source: "Candidates") -> np.ndarray:
        """The same rounds in this layout. A KeyError names a feature that `source` cannot give."""
        if source.features == self.features and source.encoders == self.encoders:
            return contexts
        rows = np.zeros((*contexts.shape[:-1], self.width), np.float32)
        rows[..., :_FIRST_FEATURE] = contexts[..., :_FIRST_FEATURE]
        known = {(each.name, each.of_arm, each.is_number): each for each in source.features}
        for each in self.features:
            old, room = known.get((each.name, each.of_arm, each.is_number)), each.stop - each.start
            size = 0 if old is None else old.stop - old.start
            if old is None or old.weighted > each.weighted or (each.is_number and size != room):
                raise KeyError(each.name)
            if contexts[..., old.start + room : old.stop].any():
                _refuse_more_than(room, each.name)
            size = min(size, room)
            rows[..., each.start : each.start + size] = contexts[..., old.start : old.start + size]
            if each.is_number:
                (centres, units), theirs = self._scaling(each), source._scaling(old)
                numbers = rows[..., each.start : each.stop]
                numbers[...] = (numbers * theirs[1] + theirs[0] - centres) / units
                numbers *= offered_in(contexts)[..., None]
            if each.weighted:
                weights = (
                    contexts[..., old.weights] if old.weighted else rows[..., each.start :] != 0
                )
                rows[..., each.stop : each.stop + size] = weights[..., :size]
        return rows

    def _scaling(self, feature: Feature) -> np.ndarray:
        """`(2, size)`: the centres and the units in which a row holds these numbers."""
        if not self.encoders:
            return np.repeat([[0.0], [1.0]], feature.stop - feature.start, axis=1)
        encoder = self.encoders[feature.of_arm]
        own = (x for x in encoder.columns if x.name == feature.name and x.tokens(None) is None)
        return type(encoder)(tuple(own)).scaling

    @property
    def n_features(self) -> int:
        """How many `as_features` gives."""
        sizes = (x.stop - x.start if x.is_number else BUCKETS for x in self.features)
        return 1 + BUCKETS + sum(sizes)

    def as_features(self, contexts: np.ndarray) -> np.ndarray:
        """`(..., K, n_features)`, in which no code poses as a number.

        A row holds 1 if it offers an arm, the id, and each feature in turn. A number is as it was.
        The id and each category mark one of 64 columns of their own, which their code picks.
        """
        rows = contexts.reshape(-1, self.width)
        out, at = np.zeros((len(rows), self.n_features), np.float32), 1
        out[:, 0] = rows[:, _OFFERED]
        for each in (_ID, *self.features):
            if each.is_number:
                out[:, at : (at := at + each.stop - each.start)] = rows[:, each.start : each.stop]
                continue
            owners, codes, weights = _held(rows, each)
            np.add.at(out, (owners, at + codes % BUCKETS), weights)
            at += BUCKETS
        return out.reshape(*contexts.shape[:-1], self.n_features)

    @cached_property
    def number_places(self) -> list[np.ndarray]:
        """The columns of the context's numbers, and those of an arm's."""
        spans = ([range(x.start, x.stop) for x in own if x.is_number] for own in self._sides)
        return [np.array([at for span in own for at in span], np.int64) for own in spans]

    def parts(self, contexts: np.ndarray, most: int = MAX_WIDTH) -> Context:
        """The id and each category get an even share of `most` sparse features of their side."""
        firsts = contexts[np.arange(len(contexts)), offered_in(contexts).argmax(axis=1)]
        (shared, own), (numbers, arm_numbers) = self._sides, self.number_places
        every = contexts.reshape(-1, self.width)
        return Context(
            firsts[:, numbers],
            _side_by_side(firsts, shared, most),
            contexts[..., arm_numbers],
            _side_by_side(every, [_ID, *own], most),
        )

    def as_vw(self, row: np.ndarray, of_arm: bool) -> str:
        """The context's features in namespaces A, B…; or the arm's in a, b… and its id in z."""
        cells = row.tolist()
        spaces = [f"|z {cells[_LOW]:.0f}_{cells[_HIGH]:.0f}"] * of_arm
        letters = string.ascii_lowercase if of_arm else string.ascii_uppercase
        for at, each in enumerate(self._sides[of_arm]):
            values = cells[each.start : each.stop]
            if each.is_number:
                words = [f"f{place}:{value:.9g}" for place, value in enumerate(values) if value]
            elif each.weighted:
                pairs = zip(values, cells[each.weights], strict=True)
                words = [f"c{code:.0f}:{weight:.9g}" for code, weight in pairs if code]
            else:
                words = [f"c{code:.0f}" for code in values if code]
            spaces.append(" ".join([f"|{letters[min(at, 24)]}{at}", *words]))
        return " ".join(spaces)


def _held(rows: np.ndarray, category: Feature) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the code and the weight of each value that it has."""
    held = np.nonzero(cells := rows[:, category.start : category.stop])
    weights = rows[:, category.weights][held] if category.weighted else np.ones(len(held[0]))
    return held[0], cells[held].astype(np.int64), weights


def _side_by_side(rows: np.ndarray, features: list[Feature], most: int) -> SparseRows:
    from scipy.sparse import coo_array, hstack

    categories = [_held(rows, each) for each in features if not each.is_number]
    if not categories:
        return SparseRows.empty(len(rows), 0)
    shape = len(rows), max(most // len(categories), 1)
    parts = [coo_array((x, (row, codes % shape[1])), shape) for row, codes, x in categories]
    return SparseRows.of(hstack(parts))


def offered_in(contexts: np.ndarray) -> np.ndarray:
    return contexts[..., _OFFERED] != 0


def ids_in(contexts: np.ndarray) -> np.ndarray:
    """−1 where a row has none."""
    return contexts[..., _HIGH].astype(np.int64) * CODES + contexts[..., _LOW].astype(np.int64) - 1


def check_offers(contexts: np.ndarray, first_round: int | None = None) -> None:
    """Refuse a round of `(n, K, width)` with no candidates, or with one id twice."""

    def place(row: int) -> str:
        return "A round" if first_round is None else f"Round {first_round + row}"

    offered = offered_in(contexts)
    for row in np.flatnonzero(~offered.any(axis=1)).tolist():
        raise InputError(f"{place(row)} has no candidates; it needs at least one.")
    ids = np.sort(np.where(offered, ids_in(contexts), -1), axis=1)
    for row, at in np.argwhere((ids[:, 1:] == ids[:, :-1]) & (ids[:, 1:] >= 0)):
        raise InputError(f"{place(row)} offers the id {ids[row, at]} twice.")


def names_of(arms: Any) -> list[Any]:
    """Each candidate's name or id; None for one that has neither."""
    if isinstance(arms, str | bytes | Mapping) or not isinstance(arms, Sequence | np.ndarray):
        raise InputError(f"arms must be a list of names, or of dicts, not {arms!r}.")
    if not len(arms):
        raise InputError("arms holds no candidates; a round needs at least one.")
    names = [arm.get("id") if hasattr(arm, "keys") else arm for arm in arms]
    if len(set(texts := [str(each) for each in names if each is not None])) < len(texts):
        raise InputError(f"arms offers the id {Counter(texts).most_common(1)[0][0]} twice.")
    return names


def _code(name: str, value: Any, codes: int) -> int:
    """Whole numbers below half of `codes` stay apart, and all else is hashed to the other half.

    Logs and saved agents hold these codes. Ids need 47 bits, and `bucket` has only 32.
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return 0
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if not isinstance(value, str | int | np.integer | np.bool_):
        raise InputError(f"{name} must be text or a whole number, not {value!r}.")
    if not isinstance(value, str) and -1 <= value < codes // 2 - 1:
        return int(value) + 1
    digest = hashlib.blake2b(str(value).encode(errors="replace"), digest_size=8).digest()
    return codes // 2 + int.from_bytes(digest, "little") % (codes // 2)


def codes_of(name: str, values: Any, codes: int) -> np.ndarray:
    given = np.asarray(values)
    if given.dtype.kind in "iub" and given.min() >= -1 and given.max() < codes // 2 - 1:
        return given.astype(np.int64) + 1
    code = lru_cache(None, typed=True)(lambda each: _code(name, each, codes))
    return np.reshape([*map(code, given.ravel().tolist())], given.shape)


def _categories(name: str, value: Any, most: int) -> list[int]:
    if isinstance(value, str) and most > 1:
        value = distinct_words(value)
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(values) > most:
        _refuse_more_than(most, name)
    return [_code(name, each, CODES) for each in values[:most]]


def _refuse_more_than(most: int, name: str) -> None:
    raise InputError(f"{name} has more than the {most} values for which it was declared.")


def _numbers(name: str, value: Any, count: int) -> np.ndarray:
    try:
        values = np.asarray(value, float).reshape(count)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not (np.abs(values) <= UNBOUNDED).all():
        wanted = "a finite number" if count == 1 else f"{count} finite numbers"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return values
