"""Free text as weighted words and word pairs, in any script."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import Any, Self

import numpy as np

from ...core.contexts.words import IDEOGRAPHS, UNSPACED_LETTERS, words
from .cells import is_gap
from .column import Column, Entries
from .dates import is_date

MOST_TERMS = 2**18

_ROWS_FOR_TERMS = 200_000
_ROWS_AT_ONCE = 50_000
_PAIR_WEIGHT = 0.5  # Its two words are features already.

_FEW_VALUES = 64
_FEWEST_ROWS = 20


def is_free_text(cells: Sequence[str]) -> bool:
    """Whether a sample of a column holds phrases, too varied to be the names of categories."""
    distinct = set(cells)
    is_many = len(distinct) > _FEW_VALUES
    if not is_many and not 2 * len(distinct) > len(cells) >= _FEWEST_ROWS:
        return False
    # Where hardly any cell comes twice, only its words can teach anything.
    fewest = 1.5 if len(distinct) > 0.9 * len(cells) else 2.5 if is_many else 4
    has_phrases = fmean(_count_words(each[:200]) for each in distinct) >= fewest
    return has_phrases and 2 * sum(map(is_date, distinct)) < len(distinct)


def _count_words(text: str) -> float:
    spaced = sum(any(map(str.isalpha, word)) for word in text.split())
    ideographs, letters = (len(re.findall(f"[{x}]", text)) for x in (IDEOGRAPHS, UNSPACED_LETTERS))
    return max(spaced, ideographs / 2.5, letters / 5)


def written(cell: Any) -> str:
    """A cell's text. A gap has none."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell if isinstance(cell, str) else "" if is_gap(cell) else str(cell)


def terms(text: str) -> list[str]:
    """The words of a text, and then each pair of neighbours."""
    found = words(text)
    return [*found, *map(" ".join, pairwise(found))]


@dataclass(frozen=True)
class Text(Column):
    """TF-IDF: a term that stands n times counts (1 + ln n) × its weight. Rows have length 1."""

    terms: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    wide: bool = True
    recurrence = 32  # Rare words never stop coming.

    def __post_init__(self) -> None:
        if len(self.terms) != len(self.weights):
            raise ValueError("a text's terms and weights differ in number")

    @classmethod
    def fit(cls, name: str, cells: Any) -> Self | None:
        """Every word, and the pairs that recur, of a Series. None if it has no word."""
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

        rows = np.sort(np.random.default_rng(0).permutation(len(cells))[:_ROWS_FOR_TERMS])
        texts = [*map(written, cells.iloc[rows].tolist())]
        if not any(map(terms, texts)):
            return None
        counter = CountVectorizer(analyzer=terms, dtype=np.float32)
        holders = np.bincount((counts := counter.fit_transform(texts)).indices)
        found = counter.get_feature_names_out()
        is_pair = np.array([" " in each for each in found])
        kept = np.flatnonzero(~is_pair | (holders > 1))
        kept = np.sort(kept[np.argsort(-holders[kept], kind="stable")[:MOST_TERMS]])
        rarity = TfidfTransformer().fit(counts.astype(float)).idf_[kept]
        weights = (rarity * np.where(is_pair[kept], _PAIR_WEIGHT, 1)).round(4)
        return cls(name, terms=tuple(found[kept]), weights=tuple(weights.tolist()))

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name} has {term}" for term in self.terms]

    def entries(self, cell: Any) -> Entries:
        counts = Counter(sorted(self._places[x] for x in terms(written(cell)) if x in self._places))
        places, owners = np.array([*counts], int), np.zeros(len(counts), int)
        return zip(counts, self._tf_idf([*counts.values()], places, owners).tolist(), strict=True)

    def tokens(self, cell: Any) -> dict[str, float]:
        """Its words. Each would be crossed with an arm's features, so pairs cost too much."""
        return dict.fromkeys(words(written(cell)), 1)

    def unseen(self, cell: Any) -> Iterable[str]:
        has_room = len(self.terms) < MOST_TERMS
        return [each for each in words(written(cell)) if has_room and each not in self._places]

    def extended(self, values: Collection[str]) -> Self:
        """New words count as the rarest do."""
        rarest = (max(self.weights),) * len(values)
        return replace(self, terms=(*self.terms, *values), weights=self.weights + rarest)

    def rows(self, cells: Any) -> Any:
        from scipy.sparse import vstack

        starts = range(0, max(len(cells), 1), _ROWS_AT_ONCE)
        return vstack(
            [self._weighted(cells.iloc[at : at + _ROWS_AT_ONCE].tolist()) for at in starts]
        )

    def _weighted(self, cells: Iterable[Any]) -> Any:
        rows = self._counter.transform(map(written, cells))
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        rows.data[:] = self._tf_idf(rows.data, rows.indices, owners)
        return rows

    def _tf_idf(self, counts: Any, places: np.ndarray, owners: np.ndarray) -> np.ndarray:
        values = (1 + np.log(counts, dtype=float)) * self._weights[places]
        return (values / np.sqrt(np.bincount(owners, values**2))[owners]).astype(np.float32)

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    @functools.cached_property
    def _counter(self) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(analyzer=terms, vocabulary=self.terms, dtype=np.float32)

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        return np.array(self.weights)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled vectoriser would tie the column to one release of scikit-learn."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
