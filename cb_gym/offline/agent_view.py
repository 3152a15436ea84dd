"""Shows a log to a trained agent as it saw its own problem: the same features, scale and arms."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..compiled.base_agent import BaseAgent
from ..compiled.checked_agent import CheckedAgent
from ..core.agent import Decision
from ..core.contexts.sparse import each_copied
from ..core.errors import InputError
from ..core.spec import Spec
from ..core.wording import first_few
from ..data.columns.embedding import Embedded
from ..data.columns.text import Text
from ..data.columns.vocabularies import Category
from ..data.encoder import Encoder
from ..data.logs.log import Log, positions
from ..envs.wrappers.fair import takes_codes

_ROWS_COMPARED = 1000
_CLEAR_GAIN = 0.05


def trained_spec(agent: Any) -> Spec | None:
    return agent.spec if isinstance(agent, BaseAgent) and agent.ready else None


def as_taken_by(agent: Any, log: Log) -> Log:
    """On fixed arms, unless the agent takes candidates."""
    spec = trained_spec(agent)
    keeps_ids = takes_codes(agent) and getattr(agent, "reads_codes", True)
    takes = keeps_ids if spec is None else spec.candidates
    return log if takes else log.on_fixed_arms()


def _with_room(agent: Any, log: Log) -> Spec | None:
    """Its spec, once it can take as many candidates as the log offers."""
    if (spec := trained_spec(agent)) is None:
        return None
    if (own := spec.actions.slot().noun) != log.space.noun:
        choice = "; for Vowpal Wabbit's text and DSJSON, read_log's candidates= says which"
        either = choice * ("candidates" in (own, log.space.noun))
        raise _mismatch(f"it learned on {own}, and the log has {log.space.noun}{either}")
    if not log.space.keeps_places:
        agent.make_room(log.n_arms)
    return trained_spec(agent)


def each_shown(log: Log, rows: slice) -> list[Any]:
    """These rows' contexts one by one, for a user's own code."""
    return _each(log.features.shown(rows))


def _each(contexts: Any) -> list[Any]:
    return [*each_copied(contexts, sparse=hasattr(contexts, "tocsr"))]


def agent_chances(agent: Any, log: Log) -> tuple[np.ndarray, np.ndarray]:
    """The agent's distribution in each row, and the column of each of the log's arms in it."""
    log = as_taken_by(agent, log)
    n_arms, arms = _arms(log, spec := _with_room(agent, log))
    chances = np.empty((len(log), n_arms))
    for rows, contexts, masks in _stretches(log, spec, takes_codes(agent)):
        if spec is not None and type(agent).probabilities is BaseAgent.probabilities:
            chances[rows] = agent.probabilities_many(contexts, masks)
            continue
        for at, context in enumerate(_each(contexts)):
            own = agent.probabilities(context, *([] if masks is None else [masks[at]]))
            if np.shape(own) != (n_arms,):
                raise InputError(f"The agent's probabilities must have shape ({n_arms},).")
            chances[rows.start + at] = own
    return chances, arms


def agent_numbers(agent: Any, log: Log) -> np.ndarray:
    """Its best action in each row of a log of continuous ones."""
    stretches = _stretches(log, _with_room(agent, log))
    return np.concatenate([agent.best_actions(each[1]).ravel() for each in stretches], dtype=float)


def teach(agent: Any, log: Log) -> None:
    """Update the agent with every row, in order."""
    spec, losses = _with_room(agent, log), log.losses
    is_arm = log.space.has_arms
    actions = _arms(log, spec)[1][log.actions] if is_arm else log.actions
    if log.slots is not None or getattr(spec, "slate", None):
        _teach_slates(agent, log, spec, actions)
        return
    if spec is not None:
        actions = spec.actions.actions(actions) if is_arm else spec.actions.checked_many(actions)
        spec.check_loss(losses.min())
        spec.check_loss(losses.max())
    for rows, contexts, masks in _stretches(log, spec, takes_codes(agent)):
        played = (actions[rows], log.propensities[rows], losses[rows])
        if isinstance(agent, CheckedAgent):
            spend = None if log.spend is None else log.spend[rows]
            agent.update_many(contexts, *played, masks, spend=spend)
            continue
        contexts = _each(contexts)
        for at, (action, chance, loss) in enumerate(
            zip(*map(np.ndarray.tolist, played), strict=True)
        ):
            agent.update(
                Decision(action, chance, contexts[at], masks if masks is None else masks[at]), loss
            )


def _teach_slates(agent: Any, log: Log, spec: Spec | None, actions: np.ndarray) -> None:
    slots, own = log.slots, spec and spec.slate
    if slots is None or slots.slates is None or not own or own.size != slots.slate.size:
        raise InputError(
            "Slates teach only a built-in agent of slates of the same size, from a log with "
            "position= and slate_id=. To teach a table's rows as single arms, leave those out."
        )
    table = slots.table(log.actions, log.origin)
    losses = np.where(table < 0, np.nan, log.losses[table])
    if slots.slate.cascade:
        clicks = losses == log.loss_range[0]
        losses[clicks.cumsum(axis=1) > clicks] = np.nan
    chances = (log.propensities if slots.conditionals is None else slots.conditionals)[table]
    for rows, contexts, masks in _stretches(log[table[:, 0]], spec):
        arms = actions[table[rows]]
        for slot in range(1, own.size):  # A short slate ends in slots that nobody saw.
            if len(short := np.flatnonzero(table[rows, slot] < 0)):
                free = np.ones((len(short), agent.spec.n_arms)) if masks is None else masks[short]
                np.put_along_axis(free, arms[short, :slot], 0, axis=1)
                arms[short, slot] = free.argmax(axis=1)
        agent.update_many(contexts, arms, chances[rows], losses[rows], masks)


def _stretches(log: Log, spec: Spec | None, codes: bool = True) -> Iterator[tuple[slice, Any, Any]]:
    """Runs of rows, with their contexts and masks as the agent of `spec` takes them."""
    n_arms, arms = _arms(log, spec)
    contexts = log.features.shown if spec is None else _contexts(log, spec)
    for rows in log.features.chunks(n_arms):
        masks = None
        if log.masks is not None:
            masks = np.zeros((rows.stop - rows.start, n_arms), np.bool_)
            masks[:, arms] = log.masks[rows]
        yield (
            rows,
            (contexts(rows) if codes else log.features.featured(contexts(rows))).copy(),
            masks,
        )


def _contexts(log: Log, spec: Spec) -> Callable[[slice], Any]:
    """Refuses a log that cannot be shown to the agent."""
    if spec.candidates:
        return lambda rows: _offers(log, rows, spec)
    features, source, encoder = log.features, log.encoder, spec.encoder
    scaling = None if spec.raw else spec.scaling
    is_sparse = getattr(encoder, "sparse", False)
    # An agent with dense features may meet a log whose like features are kept sparse.
    alike = features.take if spec.sparse or spec.projection else features.shown
    if source is None or not (spec.feature_names or is_sparse) or spec.has_arm_features:
        _check_arrays(log, spec, scaling)
        return alike
    if not isinstance(encoder, Encoder):
        encoder = Encoder.from_names(spec.feature_names or (), scaling)
    is_guessed = encoder.guessed or source.guessed
    if encoder == source or (
        is_guessed and log.feature_names == spec.feature_names and _same(features.scaling, scaling)
    ):
        return alike
    if (cells := _own_columns(log, encoder, source)) is not None:
        return lambda rows: encoder.transform(cells.iloc[rows])
    try:
        encoder.translate(features.take(slice(1)), source)
    except KeyError as absent:
        raise _mismatch(
            f"it was trained on the feature {absent}, which the log does not have"
            + " in that form" * is_sparse
        ) from None
    if (
        encoder.columns
        and not is_sparse
        and set(encoder.feature_names).isdisjoint(source.feature_names)
    ):
        raise _mismatch("it was trained on none of the log's features")
    return lambda rows: encoder.translate(features.take(rows), source)


def _offers(log: Log, rows: slice, spec: Spec) -> np.ndarray:
    try:
        return spec.contexts.translated(log.features.take(rows), log)
    except KeyError as absent:
        raise _mismatch(
            f"it was trained on the feature {absent}, which the log does not have in that form"
        ) from None


def _own_columns(log: Log, encoder: Encoder, source: Encoder) -> pd.DataFrame | None:
    """The agent's columns, as the log's own table reads them, if they are all features of it."""
    frame, known = log.origin.frame, {each.name.casefold() for each in source.columns} - {""}
    wanted = {each.name.casefold() for each in encoder.columns}
    if frame is None or encoder.guessed or not wanted <= known:
        return None
    cells = {}
    for column in encoder.columns:
        at = frame.position(column.name)
        is_category = isinstance(column, Category)
        is_spelled = at in (frame.spellings or ()) or frame.cells.dtypes.iloc[at].kind == "O"
        if isinstance(column, Category) and column.clashes and not is_spelled:
            raise _mismatch(f"its {column.name!r} holds names; read the log with it as categorical")
        if isinstance(column, Text | Embedded):
            cells[column.name] = frame.cells.iloc[:, at]
        else:
            cells[column.name] = frame.categorical(at) if is_category else frame.column(at)
    return pd.DataFrame(cells, frame.cells.index)


def _check_arrays(log: Log, spec: Spec, scaling: np.ndarray | None) -> None:
    """Where no encoder can help, the log's contexts must be what the agent expects."""
    features, theirs = log.features, spec.feature_names
    if features.shape != spec.given_shape:
        raise _mismatch(
            f"it takes contexts of shape {spec.given_shape}, and the log's have shape "
            f"{features.shape}"
        )
    if not features.names and not log.encoder and features.scaling is None:
        if (
            scaling is not None
            and not features.is_wide
            and _looks_unscaled(features.shared, scaling)
        ):
            raise _mismatch(
                "it saw a table's columns standardised, and the log's bare arrays look like "
                "the table's own numbers"
            )
    elif features.names and theirs and features.names != theirs:
        raise _mismatch("its arms have other features than the log's")
    elif not theirs and not features.raw and features.scaling is None:
        raise _mismatch("the log's features have names, and its own have only an order")
    elif not _same(features.scaling, scaling):
        raise _mismatch(
            "its features were scaled from other rows than the log's"
            if spec.has_arm_features
            else "the log's contexts were scaled from a table that it never saw"
        )


def _same(left: np.ndarray | None, right: np.ndarray | None) -> bool:
    return left is right if left is None or right is None else np.array_equal(left, right)


def _looks_unscaled(contexts: np.ndarray, scaling: np.ndarray) -> bool:
    """Whether the table's own means and spreads explain the contexts better than 0 and 1 do."""
    if contexts.shape[1] != scaling.shape[1]:
        return False
    sample = contexts[:_ROWS_COMPARED].astype(np.float64)
    gain = (sample**2 - ((sample - scaling[0]) / scaling[1]) ** 2) / 2 - np.log(scaling[1])
    return bool(gain.sum(axis=1).mean() > _CLEAR_GAIN)


def _arms(log: Log, spec: Spec | None) -> tuple[int, np.ndarray]:
    """How many arms the agent has, and its number for each of the log's."""
    origin = log.origin
    if spec is None:
        return log.n_arms, np.arange(log.n_arms)
    if not log.space.has_fixed_arms:
        return spec.n_arms, np.arange(log.n_arms)
    if not origin.labelled and (origin.arm_names is None or spec.arm_names is None):
        if log.n_arms != spec.n_arms:
            raise _mismatch(
                f"it has {spec.n_arms} arms and the log {log.n_arms}; if the log never played "
                "some, declare them all with arms="
            )
        return spec.n_arms, np.arange(log.n_arms)
    actions = range(spec.first_action, spec.first_action + spec.n_arms)
    names = [str(name) for name in spec.arm_names or actions]
    arms = positions(pd.Series(log.arm_names), names).astype(np.int64)
    if (arms < 0).any():
        stranger, listed = log.arm_names[arms.argmin()], first_few(names)
        raise _mismatch(f"the log's action {stranger!r} is none of its arms ({listed})")
    if spec.has_arm_features and not np.array_equal(arms, np.arange(spec.n_arms)):
        raise _mismatch("its arms have features, and stand in another order than the log's")
    return spec.n_arms, arms


def _mismatch(reason: str) -> InputError:
    return InputError(
        f"The agent does not fit this log: {reason}. Use a log with the columns and actions that "
        "it was trained on, or the Parquet log of its run."
    )
