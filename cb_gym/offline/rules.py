"""A fitted policy in the user's own columns and units."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from ..data.columns.column import placed
from ..data.columns.numeric import Date, Flag, Number
from ..data.columns.vocabularies import Category
from ..data.logs.log import Log
from .agent_view import agent_chances
from .frozen import FittedLinear, FittedTree
from .result import Table

_MOST_VALUES, _LEVELS = 128, np.linspace(0, 1, 65)[1:-1]
_MOST_SAMPLED = 2**15
_MOST_WEIGHTS, _MOST_ARMS = 20, 8


def thresholds_of(values: np.ndarray, log: Log) -> np.ndarray:
    """Where a tree may split a feature. They are round, so that a printed rule is exact."""
    sample = np.sort(values[:: -(-len(values) // _MOST_SAMPLED)])
    edges = sample[:-1][sample[:-1] < sample[1:]]
    if len(edges) <= _MOST_VALUES:
        return edges
    edges = sample[(_LEVELS * len(sample)).astype(int)]
    if _scaling(log) is None and len(gaps := np.diff(np.unique(edges))):
        edges = edges.astype(float).round(-math.floor(math.log10(np.median(gaps))))
    return np.unique(edges.astype(np.float32))


def rules_of(agent: Any, log: Log) -> dict[str, np.ndarray]:
    """Each rule, with True for the rows that it holds for. Only a tree's have conditions."""
    names = log.binned().arm_names
    if not isinstance(agent, FittedTree):
        if log.features.arms_change:
            return {}
        chances = agent_chances(agent, log)[0]
        if (chances == chances[0]).all():
            return {f"always {_play(chances[0], names)}": np.ones(len(log), np.bool_)}
        arms = chances.argmax(axis=1)
        commonest = np.argsort(-np.bincount(arms), kind="stable")[: min(len({*arms}), _MOST_ARMS)]
        rules = {f"where it plays {names[arm]}": arms == arm for arm in commonest}
        rest = ~np.isin(arms, commonest)
        return rules | ({"where it plays another arm": rest} if rest.any() else {})
    leaves, rules = agent.leaves(log.features.shared), {}
    for path, own in _paths(agent, np.unique(leaves), 0, {}):
        conditions = " and ".join(_condition(log, *side, edge) for side, edge in path.items())
        play = _play(agent.chances[own[0]], names)
        rules[f"if {conditions}: {play}" if path else f"always {play}"] = np.isin(leaves, own)
    return rules


def weights_of(agent: FittedLinear, log: Log) -> Table:
    """Each arm's, less those of the arm that it plays most, for the features that matter most."""
    names, x = log.binned().arm_names, log.features.shared
    plays = agent_chances(agent, log)[0].sum(axis=0)
    usual, *others = np.argsort(-plays, kind="stable")[:_MOST_ARMS]
    others = [arm for arm in others if np.isfinite(agent.biases[1, arm])]
    weights = agent.weights[1][:, others] - agent.weights[1][:, [usual]]
    biases = agent.biases[1, others] - agent.biases[1, usual]
    sizes = abs(weights).max(axis=1, initial=0) * x.std(axis=0)
    if (scaling := _scaling(log)) is not None:
        weights = weights / scaling[1, :, None]
        biases = biases - scaling[0] @ weights
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    rows = [["(constant)", *(f"{each:+.4g}" for each in biases)]]
    rows += [
        [_feature(log, at)[1], *(f"{each:+.4g}" for each in weights[at])]
        for at in order[:_MOST_WEIGHTS]
    ]
    if len(order) > _MOST_WEIGHTS:
        rows.append([f"({len(order) - _MOST_WEIGHTS:,} that matter less)", *["…"] * len(others)])
    return Table([f"score over {names[usual]}", *(names[arm] for arm in others)], rows)


def _play(chances: np.ndarray, names: tuple[str, ...]) -> str:
    arms = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
    if len(arms) == 1:
        return names[arms[0]]
    return ", ".join(f"{names[arm]} for {chances[arm]:.1%}" for arm in arms)


def _paths(
    tree: FittedTree, leaves: np.ndarray, node: int, path: dict[tuple[int, bool], float]
) -> Iterator[tuple[dict[tuple[int, bool], float], np.ndarray]]:
    """The conditions down to each group of `leaves` that play alike, and that group."""
    if (tree.chances[leaves] == tree.chances[leaves[0]]).all():
        yield path, leaves
        return
    levels_below = tree.depth - (node + 1).bit_length()
    is_above = (leaves >> levels_below) % 2 == 1
    for above in (False, True):
        if len(own := leaves[is_above == above]):
            step = {(int(tree.features[node]), above): tree.thresholds[node]}
            longer = path if len(own) == len(leaves) else path | step
            yield from _paths(tree, own, 2 * node + 1 + above, longer)


def _scaling(log: Log) -> np.ndarray | None:
    features = log.features
    return features.encoder.scaling if features.is_wide and features.encoder else features.scaling


def _feature(log: Log, at: int) -> tuple[Any, str, int]:
    """Its column, if it has one; its name; and its place among that column's features."""
    for column, span in placed(log.encoder.columns) if log.encoder else ():
        if span.start <= at < span.stop:
            return column, column.feature_names[at - span.start], at - span.start
    return None, log.features.name_of(at), 0


def _condition(log: Log, at: int, above: bool, threshold: float) -> str:
    (column, name, place), scaling = _feature(log, at), _scaling(log)
    values = log.features.values(slice(None), np.array([at]))[:, 0]
    centre, spread = (0.0, 1.0) if scaling is None else scaling[:, at]
    if getattr(column, "has_gaps", False) and place == column.width - 1:
        return f"{column.name} is {'missing' if above else 'known'}"
    if isinstance(column, Category) and place < len(column.values):
        return f"{column.name} is {'' if above else 'not '}{column.values[place]}"
    edge, sign = threshold * spread + centre, ">" if above else "≤"
    if len(side := np.unique(values[(values > threshold) == above])) == 1:
        edge, sign = side[0] * spread + centre, "="
    text = f"{name} {sign} {_number(edge, abs(centre) + spread if scaling is not None else 0)}"
    if isinstance(column, Date) and not (log.origin.frame and _is_duration(log, name)):
        time = datetime(1970, 1, 1) + timedelta(minutes=round(float(edge) * 1440))
        text = f"{name} {sign} {time.isoformat(' ', 'minutes').removesuffix(' 00:00')}"
    elif isinstance(column, Flag):
        text = f"{name} is {'yes' if above else 'no'}"
    if isinstance(column, Number) and column.has_gaps and column.usual is not None:
        is_there = (column.usual > threshold * spread + centre) == above
        return f"({text} or missing)" if is_there else text
    return text


def _is_duration(log: Log, name: str) -> bool:
    return log.origin.frame.column(log.origin.frame.position(name)).dtype.kind == "m"


def _number(value: float, size: float) -> str:
    """Without the digits that scaling by about `size` has blurred."""
    value = round(float(value), 5 - math.floor(math.log10(size))) if size else value
    return np.format_float_positional(np.float32(value + 0.0), trim="-")
