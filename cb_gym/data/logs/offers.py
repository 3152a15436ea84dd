"""The contexts of a log of candidates. They are kept sparse, and laid out on demand."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...core.contexts.candidates import (
    CODES,
    MOST_VALUES,
    Candidates,
    check_offers,
    codes_of,
    offered_in,
)
from ...core.contexts.sparse import SparseRows
from ...core.errors import InputError
from ..columns.hashing import Pool, csr
from .features import MOST_COMMON, Features, Rows, SparseFeatures

_MOST_NAMESPACES = 24
_OTHERS = "default"
_BUCKETS = 2**20  # For the categories of each side.


@dataclass(frozen=True, eq=False)
class Offers(Features):
    """A round's rows of `candidates` are `own`, plus `shared` in each that offers an arm.

    Attributes:
        shared, own: `n` and `n·K` `SparseRows`, as wide as the layout.
    """

    own: SparseRows = field(kw_only=True)
    candidates: Candidates = field(kw_only=True)

    is_wide = True
    arms_change = True

    @classmethod
    def of(cls, contexts: np.ndarray, layout: Candidates) -> "Offers":
        if contexts.ndim != 3 or contexts.shape[2] != layout.width:
            raise InputError(
                f"These candidates' contexts have shape (n, K, {layout.width}), not "
                f"{contexts.shape}."
            )
        check_offers(contexts, first_round=0)
        offered = offered_in(contexts)[..., None]
        first = contexts[np.arange(len(contexts)), offered[..., 0].argmax(axis=1)]
        shared = first * ((contexts == first[:, None]) | ~offered).all(axis=1)
        shared[:, 0] = 0
        own = ((contexts - shared[:, None]) * offered).reshape(-1, layout.width)
        return cls(SparseRows.of(shared), own=SparseRows.of(own), candidates=layout)

    @classmethod
    def joined(cls, parts: list["Offers"]) -> "Offers":
        shared: Any = np.concatenate([each.shared for each in parts])
        own: Any = np.concatenate([each.own for each in parts])
        return replace(parts[0], shared=shared, own=own)

    @classmethod
    def named(cls, shared: Pool, own: Pool, masks: np.ndarray, source: str) -> "Offers":
        """From features `namespace^name`. `own` has a row for each True of `masks`."""
        sides = _Side(shared, source), _Side(own, source)
        layout = Candidates(sides[0].kinds, sides[1].kinds)
        context, arms = (side.rows(layout, of_arm) for of_arm, side in enumerate(sides))
        count = arms.shape[0]
        arms += csr((np.ones(count), np.zeros(count, int), np.arange(count + 1)), arms.shape)
        listed = SparseRows.of(arms)
        starts = listed.starts[np.append(0, masks.ravel().cumsum())]
        padded = SparseRows(starts, listed.indices, listed.values, layout.width)
        return cls(SparseRows.of(context), own=padded, candidates=layout)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.own) // len(self.shared), self.candidates.width

    @property
    def n_arms(self) -> int:
        return self.shape[0]

    @property
    def offered(self) -> np.ndarray:
        return np.diff(self.own.starts).reshape(-1, self.n_arms) > 0

    def described(self, n_arms: int) -> dict[str, Any]:
        return {"candidates": self.candidates, "bounds": self.candidates.bounds()}

    def stored(self) -> list[np.ndarray]:
        parts = self.shared.copy(), self.own.copy()
        return [array for each in parts for array in (each.starts, each.indices, each.values)]

    def not_finite(self) -> np.ndarray:
        return np.zeros(len(self.shared), np.bool_)  # `SparseRows.of` has refused those.

    def featured(self, contexts: Any) -> Any:
        return self.candidates.as_features(contexts)

    def commonest(self) -> np.ndarray:
        """The context's numbers, and the code of the first value of each of its categories."""
        own = (each for each in self.candidates.features if not each.of_arm)
        firsts = [each.start for each in own if not each.is_number]
        return np.append(self.candidates.number_places[0], firsts).astype(np.int64)[:MOST_COMMON]

    def name_of(self, place: int) -> str:
        return next(x.name for x in self.candidates.features if place < x.stop).removesuffix("=")

    def values(self, rows: Rows, places: np.ndarray) -> np.ndarray:
        return SparseFeatures(self.shared).values(rows, places)

    def without(self, places: np.ndarray) -> "Offers":
        own = (x for x in self.candidates.features if not x.is_number and x.start in places)
        every = np.concatenate([places, *(np.arange(x.start, x.weights.stop) for x in own)])
        return replace(self, shared=SparseFeatures(self.shared).without(every).shared)

    def take(self, rows: Rows) -> np.ndarray:
        part = self.subset(rows)
        contexts = part.own.toarray().reshape(-1, *self.shape)
        contexts += part.shared.toarray()[:, None] * offered_in(contexts)[..., None]
        return contexts

    def subset(self, rows: Rows) -> "Offers":
        count, picked = self.n_arms, range(len(self.shared))[rows] if type(rows) is slice else None
        if picked is not None and picked.step == 1:
            own = self.own[picked.start * count : picked.stop * count]
        else:
            firsts = np.arange(len(self.shared))[rows] * count
            own = self.own[(firsts[:, None] + np.arange(count)).ravel()]
        return replace(self, shared=self.shared[rows], own=own)

    def take_arm(self, rows: np.ndarray, arms: np.ndarray) -> Any:
        """One arm in each row, for scikit-learn: its numbers, and its categories in buckets."""
        from scipy.sparse import hstack

        cells = self.own[rows * self.n_arms + arms].toarray() + self.shared[rows].toarray()
        numbers, shared, arm_numbers, own = self.candidates.parts(cells[:, None], _BUCKETS)
        return csr(hstack([csr(numbers), shared.tocsr(), csr(arm_numbers[:, 0]), own.tocsr()]))


class _Side:
    """The shared features or the arms', as features of `Candidates`.

    One that most rows have, and that is not always 1, is a number. The others are the categories
    of their namespace, with weights if any is not 1.
    """

    def __init__(self, pool: Pool, source: str) -> None:
        matrix, names = pool.rows, pool.names
        matrix.eliminate_zeros()
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        present = np.bincount(matrix.indices, minlength=len(names))
        varies = np.bincount(matrix.indices[matrix.data != 1], minlength=len(names)) > 0
        is_number = varies & (2 * present >= matrix.shape[0])
        split = [name.split("^", 1) if "^" in name else (_OTHERS, name) for name in names]
        kept = dict(Counter(space for space, _ in split).most_common(_MOST_NAMESPACES))
        groups: dict[str, list[int]] = {}
        words = []
        for column, (name, (space, word)) in enumerate(zip(names, split, strict=True)):
            space, word = (space, word) if space in kept else (_OTHERS, name)
            # An arm's "id" is taken, and a number's name may be a namespace's too.
            own = name + "^" * (name in kept or name == _OTHERS) if is_number[column] else space
            groups.setdefault(own + "^" * (own == "id"), []).append(column)
            words.append(word)
        self._count, self._codes = matrix.shape[0], codes_of("A feature", words, CODES)
        self.kinds: dict[str, Any] = {}
        self._entries = {}
        for name, columns in groups.items():
            at = np.flatnonzero(np.isin(matrix.indices, columns, kind="table"))
            places = np.arange(len(at)) - rows[at].searchsorted(rows[at])
            if (size := int(places.max(initial=0)) + 1) > MOST_VALUES:
                raise InputError(
                    f"A line of {source} has {size:,} features of {name}; the limit is "
                    f"{MOST_VALUES:,}."
                )
            kind = "weighted" if varies[columns].any() else "category"
            self.kinds[name] = "number" if is_number[columns[0]] else (kind, size)
            self._entries[name] = rows[at], places, matrix.indices[at], matrix.data[at]

    def rows(self, layout: Candidates, of_arm: int) -> Any:
        shape = self._count, layout.width
        parts = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
        for each in (each for each in layout.features if each.of_arm == of_arm):
            rows, places, columns, values = self._entries[each.name]
            cells = values if each.is_number else self._codes[columns]
            parts.append((cells, rows, each.start + places))
            parts += [(values, rows, each.stop + places)] * each.weighted
        values, *at = map(np.concatenate, zip(*parts, strict=True))
        return csr((values, at), shape)
