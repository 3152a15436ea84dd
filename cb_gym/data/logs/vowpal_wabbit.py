"""Vowpal Wabbit's logs, whose features are sparse and named.

They are `action:cost:probability | …`, the form with one line an arm, `ca action:cost:density | …`
of CATS, and JSON or DSJSON, which have one object a decision.
"""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.actions.arms import MAX_ARMS
from ...core.contexts.context import UNBOUNDED
from ...core.contexts.sparse import SparseRows
from ...core.errors import InputError, warn
from ...core.wording import counted
from ..columns.hashing import WIDE, NamedRows, Pool, csr
from ..columns.vocabularies import Sparse
from ..encoder import Encoder
from ..formats.recognition import vw_label_type
from ..formats.sparse_text import TAG_ADVICE, Line, Pairs, finite, paragraphs
from ..limits import check_size
from ..source import Source
from .checks import Origin, check_finite, checked_actions
from .features import Features, as_features, check_products, joined_names
from .log import Arms, Log, declared_names
from .offers import Offers

_FEW_PRODUCTS = 8192  # With more, arms are by default candidates, which stay sparse.
_LOG = "a Vowpal Wabbit log"
_MOST_DENSE_VALUES = 2**26
_SLOTS = (
    "{} is a Vowpal Wabbit log of {}, whose decisions have several slots. Such logs are not read. "
    "Write a table with a row a slot, and read it with position=, slate_id= and conditional=."
)


class Examples:
    def __init__(self, source: str, width: int | None) -> None:
        self._source, self._width = source, width
        self._shared, self._per_arm = NamedRows(), NamedRows()
        self._labels: list[tuple[int, float, float, float]] = []
        self._are_numbers = False
        self._allowed: list[Sequence[int] | None] = []

    def add(
        self,
        line: int,
        label: tuple[int, float, float],
        shared: Pairs,
        arms: Sequence[Pairs] = (),
        allowed: Sequence[int] | None = None,
    ) -> None:
        """`label` is the arm, its cost and its probability."""
        if self._labels and bool(arms) != bool(len(self._per_arm)):
            raise ValueError("it mixes decisions with and without a line for each arm")
        allowed = range(len(arms)) if arms else allowed
        if not all(0 <= arm < MAX_ARMS for arm in (label[0], *(allowed or ()))):
            raise ValueError(f"its actions must count from 1, up to {MAX_ARMS:,} at most")
        self._labels.append((line, *label))
        self._allowed.append(allowed)
        self._shared.add(shared)
        for pairs in arms:
            self._per_arm.add(pairs)

    def add_number(self, line: int, label: tuple[float, float, float], shared: Pairs) -> None:
        """`label` is the action, its cost and its density."""
        self._are_numbers = True
        self._labels.append((line, *label))
        self._shared.add(shared)

    def as_log(
        self, arms: Arms, loss_range: Any, candidates: bool | None, action_range: Any
    ) -> Log:
        if not self._labels:
            raise InputError(f"{self._source} has no logged decisions.")
        lines, actions, costs, chances = np.array(self._labels).T
        names = declared_names(arms)
        origin = Origin(self._source, lines.astype(np.int64), "line", arm_names=names)
        if self._are_numbers:
            if self._allowed or names or candidates:
                raise InputError(f"{self._source} has continuous actions, so it can have no arms.")
            if action_range is None:
                raise InputError(
                    f"{self._source} is a Vowpal Wabbit log of continuous actions (CATS). Give its "
                    "--min_value and --max_value as --action-range (action_range= in Python)."
                )
            ranges = {"loss_range": loss_range, "action_range": action_range}
            features = self._features(np.ones((len(lines), 0), np.bool_))
            return Log(features, actions, chances, losses=costs, origin=origin, **ranges)
        if action_range is not None:
            raise InputError(f"The actions of {self._source} are arms; leave out action_range=.")
        listed = max((max(each) for each in self._allowed if each), default=0)
        n_arms = len(names) if names else max(int(actions.max()), listed, 1) + 1
        checked_actions(actions, n_arms, origin)
        if listed >= n_arms:
            raise InputError(f"{self._source} lists {listed + 1} arms, not {n_arms}.")
        masks = self._masks(n_arms, actions, chances)
        if candidates is None:
            candidates = self._is_large(masks.size)
        return Log(
            self._offers(masks, origin) if candidates else self._features(masks),
            actions,
            chances,
            losses=costs,
            n_arms=n_arms,
            masks=None if masks.all() else masks,
            loss_range=loss_range,
            origin=origin,
        )

    def _masks(self, n_arms: int, actions: np.ndarray, chances: np.ndarray) -> np.ndarray:
        check_size(self._source, len(actions), n_arms, "arms")
        masks = np.ones((len(actions), n_arms), np.bool_)
        # Among lines that list their arms, a lone arm that was certain is such a list too.
        lists_arms = any(self._allowed[1:])
        for row, allowed in enumerate(self._allowed):
            if allowed is not None or (lists_arms and chances[row] == 1):
                masks[row] = False
                masks[row, list(allowed or [int(actions[row])])] = True
        return masks

    def _is_large(self, lines: int) -> bool:
        """Whether arms' features, or their products with the shared ones, are too many to list."""
        widths = len(self._shared.names), len(self._per_arm.names)
        shared, own = (min(each, self._width or each) for each in widths)
        values = lines * own + len(self._shared) * shared
        is_sparse = 8 * (self._shared.size + self._per_arm.size) < values
        is_wide = max(shared, own) >= WIDE or values > _MOST_DENSE_VALUES
        return own > 0 and (shared * own > _FEW_PRODUCTS or (is_wide and is_sparse))

    def _offers(self, masks: np.ndarray, origin: Origin) -> Offers:
        if not self._per_arm.size:
            raise InputError(f"The arms in {self._source} have no features to tell them apart.")
        shared, own = (each.pool(len(each.names)) for each in (self._shared, self._per_arm))
        sizes = abs(shared.rows).sum(axis=1)
        sizes += np.bincount(masks.nonzero()[0], abs(own.rows).sum(axis=1))
        check_finite(~(sizes < UNBOUNDED), origin)
        return Offers.named(shared, own, masks, self._source)

    def _features(self, masks: np.ndarray) -> Features:
        pool, column = self._pool(self._shared)
        encoder = Encoder((column,)) if column else None
        is_sparse = pool.is_wide and (column or 2 * pool.rows.nnz < np.prod(pool.rows.shape))
        # Arms without features are fixed arms, which go by their places.
        if is_sparse and not self._per_arm.size:
            return as_features(SparseRows.of(pool.rows), encoder=encoder)
        shared, names = self._dense(pool, column)
        if not self._per_arm.size:
            if not shared.size:
                return Features(np.ones((len(masks), 1), np.float32))
            return Features(shared, names=names or None, encoder=encoder)
        flat, own_names = self._dense(*self._pool(self._per_arm))
        check_size(self._source, masks.size, flat.shape[1], "features of arms")
        own = np.zeros((*masks.shape, flat.shape[1]), np.float32)
        own[masks] = flat
        own = own[:1] if (own == own[0]).all() else own
        check_products(shared.shape[1], flat.shape[1])
        is_named = bool(own_names) and len(names) == shared.shape[1]
        return Features(shared, own, joined_names(names, own_names) if is_named else None)

    def _pool(self, rows: NamedRows) -> tuple[Pool, Sparse | None]:
        """Features f0, f1, … are an array's, as cb-gym writes it: in order, and with no names.

        Those of sparse rows have gaps, so cb-gym lists their width first, as a feature that is 0.
        """
        names = rows.names
        stated = re.fullmatch("width=([1-9][0-9]{0,7})", "".join(names[:1]))
        if all(re.fullmatch("f(0|[1-9][0-9]{0,7})", name) for name in names[bool(stated) :]):
            pool, width = rows.pool(len(names)), int(stated[1]) if stated else len(names)
            places = np.array([int(x[1:]) if x[0] == "f" else 0 for x in pool.names], np.int32)
            if places.max(initial=-1) < width:
                parts = pool.rows.data, places[pool.rows.indices], pool.rows.indptr
                return Pool(csr(parts, (len(rows), width)), (), width), None
        pool = rows.pool(self._width)
        return pool, Sparse.of(pool)

    def _dense(self, pool: Pool, column: Sparse | None) -> tuple[np.ndarray, tuple[str, ...]]:
        advice = "Lower --hash-width, or use a sample of its rows."
        check_size(self._source, pool.rows.shape[0], pool.rows.shape[1], "features", advice)
        return csr(pool.rows).toarray(), tuple(column.feature_names if column else ())


def read_vw(source: Source, width: int | None) -> Examples:
    if (kind := vw_label_type(source)) in ("ccb", "slates"):
        raise InputError(_SLOTS.format(source.name, "CCB" if kind == "ccb" else kind))
    examples, several = Examples(source.name, width), not kind and _has_a_line_an_arm(source)
    unlabelled = []
    for paragraph in paragraphs(source, _LOG):
        for lines in [[*paragraph]] if several else ([line] for line in paragraph):
            try:
                if any(":" in word for line in lines for word in line.words):
                    (_add_several_lines if several else _add_one_line)(examples, lines)
                else:
                    unlabelled.append(lines[0].number)
            except ValueError as error:
                raise source.unreadable(lines[0].number, _LOG, error) from None
    _warn_of_left_out(source, unlabelled, "decision", f"they have no label. {TAG_ADVICE}")
    return examples


def _warn_of_left_out(source: Source, lines: list[int], unit: str, reason: str) -> None:
    if lines:
        count = counted(len(lines), unit)
        warn(f"Leaving out {count} of {source.name}, the first in line {lines[0]}: {reason}")


def _has_a_line_an_arm(source: Source) -> bool:
    """There, the lines between two blank ones have one label among them, or a shared line."""
    lines = (line for line in source.head if not line.startswith("#"))
    groups = itertools.groupby(lines, key=lambda line: bool(line.strip()))
    runs = [[line.partition("|")[0] for line in run] for is_filled, run in groups if is_filled]
    if any(head.split()[:1] == ["shared"] for run in runs for head in run):
        return True
    labels = [sum(":" in head for head in run) for run in runs if len(run) > 1]
    return bool(labels) and 2 * sum(count <= 1 for count in labels) >= len(labels)


def _add_one_line(examples: Examples, lines: list[Line]) -> None:
    ((number, words, features),) = lines
    if words[0] == "ca":
        amount = finite(words[1].partition(":")[0])
        examples.add_number(number, (amount, *_cost_and_probability(words[1])), features)
        return
    listed = [_arm(word.partition(":")[0]) for word in words]
    label = _observed([*zip(listed, words, strict=True)])
    examples.add(number, label, features, allowed=listed if len(listed) > 1 else None)


def _add_several_lines(examples: Examples, lines: list[Line]) -> None:
    shared = lines[0].features if lines[0].words[:1] == ["shared"] else None
    arms = lines if shared is None else lines[1:]
    if any(line.words[:1] == ["shared"] for line in arms):
        raise ValueError("a blank line must come between one decision and the next")
    label = _observed([(arm, word) for arm, line in enumerate(arms) for word in line.words])
    examples.add(arms[label[0]].number, label, shared or [], [line.features for line in arms])


def _observed(words: list[tuple[int, str]]) -> tuple[int, float, float]:
    """The arm that was played is the one with a probability; others may state a cost."""
    costed = [each for each in words if ":" in each[1]]
    whole = [each for each in costed if each[1].count(":") > 1] or costed
    labels = [(arm, *_cost_and_probability(word)) for arm, word in whole]
    played = [label for label in labels if label[2] != 0] or labels
    if len(played) != 1:
        raise ValueError(f"a decision has one label action:cost:probability, not {len(played)}")
    return played[0]


def _arm(word: str) -> int:
    if not word.isdecimal():
        raise ValueError(f"the action {word[:40]!r} is not a whole number")
    return int(word) - 1


def _cost_and_probability(label: str) -> tuple[float, float]:
    try:
        _, cost, probability = label.split(":")
        return float(cost), float(probability)
    except ValueError:
        raise ValueError(f"its label {label[:40]!r} is not action:cost:probability") from None


def read_dsjson(source: Source, width: int | None) -> Examples:
    examples, skipped = Examples(source.name, width), []
    for number, line in source.lines():
        if not line.strip():
            continue
        try:
            # As in Vowpal Wabbit, a line that is no object is a checkpoint.
            event = _folded(json.loads(line)) if line.lstrip().startswith("{") else {}
            if kind := _kind_of_slots(event):
                raise InputError(_SLOTS.format(source.name, kind))
            if event.get("_skiplearn") or not _add(examples, number, event):
                skipped.append(number)
        except InputError:
            raise
        except (ValueError, OverflowError, RecursionError) as error:
            raise source.unreadable(number, "DSJSON", error) from None
    reason = "they are checkpoints, have no label or no decision, or are marked _skipLearn."
    _warn_of_left_out(source, skipped, "line", reason)
    return examples


def _folded(event: dict[str, Any]) -> dict[str, Any]:
    """Vowpal Wabbit takes `_label_Cost` for `_label_cost`, and so `_label: {"Cost": …}`."""
    label = event.get("_label")
    parts = {f"_label_{key}": label[key] for key in label} if isinstance(label, dict) else {}
    return {key.lower() if key[:1] == "_" else key: x for key, x in (event | parts).items()}


def _context(event: dict[str, Any]) -> dict[str, Any]:
    """DSJSON holds the features under "c", and plain JSON beside the label."""
    is_wrapped = isinstance(event.get("c"), dict) and "_multi" not in event
    return event["c"] if is_wrapped else event


def _kind_of_slots(event: dict[str, Any]) -> str | None:
    if "_outcomes" not in event and not {"_slots", "_df"} & _context(event).keys():
        return None
    arms = _context(event).get("_multi")
    is_slates = isinstance(arms, list) and any(type(x) is dict and "_slot_id" in x for x in arms)
    return "slates" if is_slates else "CCB"


def _add(examples: Examples, number: int, event: dict[str, Any]) -> bool:
    """False if it has no label."""
    context = _context(event)
    arms, shared = context.get("_multi", []), [*_pairs(context)]
    if not isinstance(arms, list):
        raise ValueError("its _multi is not a list of arms")
    for at, each in enumerate(arms):  # An arm may hold the label itself.
        if isinstance(each, dict) and "_label_cost" in (own := _folded(each)):
            event = own | event | {"_labelindex": at}
    continuous = event.get("_label_ca")
    if not isinstance(continuous, dict) and event.get("_label_cost") is None:
        return False
    if event.get("pdrop"):
        raise ValueError("it has a pdrop, so the log is a sample that would need reweighting")
    if isinstance(continuous, dict):
        action, cost, density = (_number(continuous, x) for x in ("action", "cost", "pdf_value"))
        examples.add_number(number, (action, cost, density), shared)
        return True
    if "_labelindex" in event:
        arm = _number(event, "_labelindex")
    else:
        arm = _number(event, "_label_action") - 1
    if not arms and "a" in event and context is not event:
        raise ValueError("it lists no arms under c._multi")
    if arm not in range(len(arms) or MAX_ARMS):
        raise ValueError(f"its action, at index {arm:g}, is none of its {len(arms)} arms")
    label = (int(arm), _number(event, "_label_cost"), _number(event, "_label_probability"))
    examples.add(number, label, shared, [[*_pairs(each)] for each in arms])
    return True


def _number(event: dict[str, Any], key: str) -> float:
    if isinstance(event.get(key), bool) or not isinstance(event.get(key), int | float):
        raise ValueError(f"its {key} is missing, or is not a number")
    return float(event[key])


def _pairs(value: Any, name: str = "") -> Iterator[tuple[str, float]]:
    """Named as in the text form. Keys that start with an underscore are no features."""
    if isinstance(value, dict):
        for key, each in value.items():
            if key == "_text" and isinstance(each, str):
                yield from ((f"{name}^{word}", 1.0) for word in each.split())
            elif not key.startswith("_"):
                yield from _pairs(each, f"{name}^{key}" if name else key)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _pairs(each, f"{name}^{index}" if isinstance(each, int | float) else name)
    elif isinstance(value, str):
        yield f"{name}={value}", 1.0
    elif value is not None:
        yield name, float(value)
