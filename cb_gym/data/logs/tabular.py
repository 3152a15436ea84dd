"""A table with named columns as a Log."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.actions.interval import checked_action_range
from ...core.actions.slates import Slate
from ...core.errors import InputError, warn
from ...core.wording import first_few
from ..columns.column import placed
from ..columns.embedding import Embedded
from ..columns.fitting import Encoding, encode
from ..columns.numerals import numbers_among
from ..encoder import Encoder
from ..frame import Frame
from ..limits import check_arms
from ..reading import read_frame
from ..suspicions import check_actions
from .checks import Origin, refuse_rows
from .features import Features, as_features, check_products, joined_names
from .leaks import leaking, left_out
from .log import Arms, Log, declared_names, positions
from .stated import stated, stated_propensities

_USUAL_NAMES = {
    "action": ("action", "arm"),
    "reward": ("reward",),
    "loss": ("loss", "cost"),
    "propensity": ("propensity", "probability", "propensity_score", "pscore", "prob", "density"),
}


class Columns(NamedTuple):
    action: str | int | None
    reward: str | int | None
    loss: str | int | None
    propensity: Any
    features: Any
    drop: Any
    categorical: Any
    arms: Arms
    arm_features: Any
    max_categories: int | None
    text: Any
    embed: Any
    position: str | int | None = None
    slate_id: str | int | None = None
    conditional: str | int | None = None
    position_weights: Any = None
    cascade: bool | None = None
    action_range: Any = None
    spend: str | int | None = None
    unit: str | int | None = None


def table_log(frame: Frame, columns: Columns, loss_range: tuple[float, float] | None) -> Log:
    """Columns that came after the action are left out, unless the user named them as features."""
    log, shared = _read(frame, columns, loss_range)
    if columns.features is not None or not len(found := leaking(log, shared)):
        return log
    assert shared.encoder is not None
    named = {frame.names[at] for at in frame.positions(columns.text)}
    spans = placed(shared.encoder.columns)
    leaks = {each.name for each, at in spans if ((at.start <= found) & (found < at.stop)).any()}
    if not (places := [at for at, name in enumerate(frame.names) if name in leaks - named]):
        return log
    names = tuple(frame.names[at] for at in places)
    embeds = any(isinstance(each, Embedded) and each.name not in names for each, _ in spans)
    dropped = [*frame.positions(columns.drop), *places]
    columns = columns._replace(drop=dropped, embed=columns.embed if embeds else None)
    log, _ = _read(frame, columns, loss_range, names)
    warn(f"{left_out(names)} To keep one, list the features with --feature (features= in Python).")
    return log


def _read(
    frame: Frame, columns: Columns, loss_range: Any, leaks: tuple[str, ...] = ()
) -> tuple[Log, Features]:
    """The log, and the features that the table itself gives."""
    roles = _roles(frame, columns)
    categorical = frame.positions(columns.categorical)
    of_arms = _columns_of_arms(frame, roles) if columns.action_range is None else []
    frame = frame.with_spellings([*categorical, *of_arms])
    lines = frame.cells.index.to_numpy()
    outcomes = tuple(frame.names[at] for role, at in roles.items() if role != "unit")
    outcomes += leaks
    origin = Origin(frame.source, lines, frame.unit, frame, labelled=True, outcomes=outcomes)
    origin = replace(origin, leaks=leaks)
    features = shared = features_of_table(frame, columns, roles)
    if columns.action_range is not None:
        return _log_of_numbers(features, columns, roles, loss_range, origin), shared
    arms, action_at = columns.arms, roles["action"]
    if columns.arm_features is not None:
        arms, features = _with_arm_features(features, columns, frame.names[action_at])
    actions, names = _actions(frame, action_at, arms, origin, action_at in categorical)
    estimated = "propensity" not in roles and columns.propensity == "estimate"
    propensities: Any
    if "propensity" in roles:
        propensities = frame.numbers(roles["propensity"])
    elif columns.propensity is None:
        propensities = None
    elif estimated:
        propensities = estimated_propensities(features.standardised().matrix(), actions, len(names))
    elif columns.propensity == "uniform":
        propensities = np.full(len(frame), 1 / len(names))
    else:
        propensities = stated_propensities(stated(columns.propensity), names, actions)
    log = Log(
        features,
        actions,
        propensities,
        rewards=frame.numbers(roles["reward"]) if "reward" in roles else None,
        losses=frame.numbers(roles["loss"]) if "loss" in roles else None,
        n_arms=len(names),
        loss_range=loss_range,
        origin=replace(origin, arm_names=names, estimated=estimated),
        **_slots(frame, columns, roles, len(names)),
        **_extras(frame, roles),
    )
    return log, shared


def _extras(frame: Frame, roles: dict[str, int]) -> dict[str, Any]:
    return {
        "spend": frame.numbers(roles["spend"]) if "spend" in roles else None,
        "units": frame.cells.iloc[:, roles["unit"]].to_numpy() if "unit" in roles else None,
    }


def _log_of_numbers(
    features: Features, columns: Columns, roles: dict[str, int], loss_range: Any, origin: Origin
) -> Log:
    frame, (low, high) = origin.frame, checked_action_range(columns.action_range)
    for name in ("arms", "arm_features", "position", "slate_id", "conditional"):
        if getattr(columns, name) is not None:
            raise InputError(f"With an action_range the action is a number: leave out {name}=.")
    density = stated(columns.propensity) or 1 / (high - low)
    if "propensity" not in roles and (columns.propensity == "estimate" or type(density) is dict):
        raise InputError("Densities cannot be estimated: name their column, or say 'uniform'.")
    read = {role: frame.numbers(at) for role, at in roles.items() if role != "unit"}
    return Log(
        features,
        read["action"],
        read.get("propensity", np.full(len(frame), density)),
        rewards=read.get("reward"),
        losses=read.get("loss"),
        loss_range=loss_range,
        action_range=(low, high),
        origin=origin,
        **_extras(frame, roles),
    )


def _slots(frame: Frame, columns: Columns, roles: dict[str, int], n_arms: int) -> dict[str, Any]:
    """What a `Log` is told of positions."""
    if "position" not in roles:
        if (
            roles.keys() & {"slate_id", "conditional"}
            or columns.position_weights
            or columns.cascade
        ):
            raise InputError("A log of slates needs its column of positions: name it in position=.")
        return {}
    declared = None if "propensity" in roles else columns.propensity
    if declared == "estimate":
        raise InputError("The probabilities of a log with positions cannot be estimated.")
    places = frame.numbers(roles["position"])
    places = places - np.nan_to_num(np.fmin.reduce(places))
    size = int(np.clip(np.nan_to_num(np.fmax.reduce(places)), 0, n_arms - 1)) + 1
    slate = Slate(size, columns.position_weights, columns.cascade or False)
    slots = {"positions": places, "slate": slate}
    if "slate_id" in roles:
        slots["slates"] = frame.cells.iloc[:, roles["slate_id"]].to_numpy()
    if "conditional" in roles:
        slots["conditionals"] = frame.numbers(roles["conditional"])
    elif declared == "uniform":
        slots["conditionals"] = 1 / np.maximum(n_arms - places, 1)
    return slots


def _columns_of_arms(frame: Frame, roles: dict[str, int]) -> list[int]:
    """The action's, and those whose numbers could later be given as a policy."""
    values = numbers_among(frame.categories(roles["action"]).names)
    return [roles["action"]] + [
        at
        for at, (_, column) in enumerate(frame.cells.items())
        if at not in roles.values() and column.dtype.kind == "f" and column.isin(values).any()
    ]


def _usual(frame: Frame, role: str) -> list[int]:
    return [at for at, name in enumerate(frame.names) if name.casefold() in _USUAL_NAMES[role]]


def _roles(frame: Frame, columns: Columns) -> dict[str, int]:
    """The position of the action, of the reward or the loss, and of the probability if any."""
    if columns.reward is not None and columns.loss is not None:
        raise InputError("Give the outcome as reward or as loss, not both.")
    given = {role: getattr(columns, role) for role in _USUAL_NAMES}
    has_no_column = stated(given["propensity"], frame.names) is not None
    has_no_column |= str(given["propensity"]) in {"uniform", "estimate"} - set(frame.names)
    if has_no_column:
        given["propensity"] = None
    others = ("position", "slate_id", "conditional", "spend", "unit")
    given |= {role: getattr(columns, role) for role in others}
    has_no_column |= columns.conditional is not None
    roles = {
        role: frame.position(name, f"{role} column")
        for role, name in given.items()
        if name is not None
    }
    for wanted in (["action"], ["reward", "loss"], [] if has_no_column else ["propensity"]):
        if wanted and not roles.keys() & set(wanted):
            usual = [(role, at) for role in wanted for at in _usual(frame, role)]
            usual = [each for each in usual if each[1] not in roles.values()]
            if len(usual) != 1:
                raise _unnamed(frame, wanted)
            roles.update(usual)
    if len(set(roles.values())) < len(roles):
        raise InputError("The action, the outcome, the probability and so on need a column each.")
    return roles


def _unnamed(frame: Frame, roles: list[str]) -> InputError:
    listed = first_few(frame.names, 20)
    if roles == ["propensity"]:
        return InputError(
            f"Which column of {frame.source} holds the probability of each logged action? Name it "
            "with --propensity (propensity= in Python). If there is none, declare the log uniform "
            "with --propensity uniform, or have them estimated with --propensity estimate. "
            f"The columns are: {listed}."
        )
    return InputError(
        f"Name the {' or the '.join(roles)} column of {frame.source} with "
        f"{' or '.join(f'--{role} ({role}= in Python)' for role in roles)}. "
        f"The columns are: {listed}."
    )


def features_of_table(frame: Frame, columns: Columns, roles: dict[str, int]) -> Features:
    dropped = set(frame.positions(columns.drop))
    if columns.features is None:
        # A second outcome or probability column would tell a model what came after the action.
        dropped |= {at for role in _USUAL_NAMES for at in _usual(frame, role)}
        kept = _other_columns(frame, dropped | set(roles.values()))
    else:
        kept = [at for at in frame.positions(columns.features, "feature") if at not in dropped]
    for role, at in roles.items():
        if at in kept:
            raise InputError(
                f"The {role} column {frame.names[at]!r} cannot be a feature: it was not known "
                "when the action was chosen."
            )
    encoding = Encoding.of(
        frame, kept, False, columns.categorical, columns.max_categories, columns.text, columns.embed
    )
    # Dense numbers are kept as they are, but sparse rows could not be centred later.
    has_words = bool(encoding.text) and encoding.embed is None
    contexts, fitted, _ = encode(frame, kept, encoding._replace(scale=has_words))
    if (is_sparse := Encoder(fitted).sparse) != has_words:
        contexts, fitted, _ = encode(frame, kept, encoding._replace(scale=is_sparse))
    encoder = Encoder(fitted)
    if is_sparse:
        return as_features(contexts, encoder=encoder)
    return Features(contexts, names=encoder.feature_names, raw=True, encoder=encoder)


def _other_columns(frame: Frame, dropped: set[int]) -> list[int]:
    is_saved_index = frame.names[0] == "Unnamed: 0"
    return [at for at in range(is_saved_index, len(frame.names)) if at not in dropped]


def _actions(
    frame: Frame, at: int, arms: Arms, origin: Origin, exact: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, seen, _ = found = frame.classes(at, exact)
    column = f"The action column {frame.names[at]!r} of {frame.source}"
    refuse_rows(codes < 0, origin, lambda _: "the action is missing.")
    names = declared_names(arms)
    names = seen if names is None else names
    if isinstance(arms, Integral) and len(seen) == arms and not any(map(str.isdecimal, seen)):
        names = seen
    advice = "Is it the right column? If some arms were never played, list them all with --arms."
    if frame.cells.dtypes.iloc[at].kind == "f":
        advice += " If the action is any number in a range, give --action-range."
    check_arms(column, len(names), advice)
    check_actions(frame, at, found, exact, listed=arms is not None)
    actions = positions(pd.Series(seen), names)[codes]
    listed = first_few(names)
    refuse_rows(
        actions < 0,
        origin,
        lambda row: (
            f"the action {seen[codes[row]]!r} is unknown. The arms are {listed}; correct the "
            "row, or list every arm with --arms."
        ),
    )
    return actions, names


def _with_arm_features(
    shared: Features, columns: Columns, action: str
) -> tuple[tuple[str, ...], Features]:
    """The arms that the second table lists, and contexts with one row for each."""
    frame = read_frame(columns.arm_features)
    key = frame.position(action, "column that names the arms")
    frame = frame.with_spellings([key])
    codes, names, _ = frame.classes(key)
    for bad, problem in ((codes < 0, "no arm"), (pd.Series(codes).duplicated(), "an arm again")):
        if bad.any():
            raise InputError(f"In {frame.place(int(bad.argmax()))}, {action!r} names {problem}.")
    declared = declared_names(columns.arms) or names
    order = positions(pd.Series(declared), names)
    if (order < 0).any():
        raise InputError(f"{frame.source} has no row for the arm {declared[order.argmin()]!r}.")
    matrix, fitted, _ = encode(frame, _other_columns(frame, {key}), Encoding())
    shared, own = shared.dense(frame.source).standardised(), Encoder(fitted)
    check_products(shared.shared.shape[1], matrix.shape[1])
    joined = joined_names(shared.names or (), own.feature_names)
    scaling, width = np.repeat([[0.0], [1.0]], len(joined), axis=1), shared.shared.shape[1]
    scaling[:, :width], scaling[:, width : width + matrix.shape[1]] = shared.scaling, own.scaling
    return declared, Features(shared.shared, matrix[codes.argsort()[order]][None], joined, scaling)


_FOLDS = 5
_MOST_TRAINING_ROWS = 50_000
_ROWS_AT_ONCE = 4096
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)


def estimated_propensities(contexts: Any, actions: np.ndarray, n_arms: int) -> np.ndarray:
    """Cross-fitted multinomial logistic regression. The first fold chooses its penalty."""
    folds = np.random.default_rng(0).permutation(len(actions)) % _FOLDS

    def held_out(fold: int, penalty: float) -> np.ndarray:
        return _chances(contexts, actions, n_arms, folds == fold, penalty)

    penalty = max(_PENALTIES, key=lambda each: np.log(held_out(0, each)).sum())
    chances = np.empty(len(actions))
    for fold in range(min(_FOLDS, len(actions))):
        chances[folds == fold] = held_out(fold, penalty)
    return chances


def _chances(
    contexts: Any, actions: np.ndarray, n_arms: int, held: np.ndarray, penalty: float
) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    training, rows = np.flatnonzero(~held), np.flatnonzero(held)
    training = training[:: max(1, -(-len(training) // _MOST_TRAINING_ROWS))]
    seen = np.unique(actions[training])
    chances = np.isin(actions[rows], seen) * 1.0
    scale = penalty**0.5  # The same as C=penalty, which scikit-learn 1.10 deprecates.
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression().fit(scale * contexts[training], actions[training])
        columns = np.searchsorted(seen, actions[rows]).clip(max=len(seen) - 1)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            table = model.predict_proba(scale * contexts[rows[part]])
            chances[part] *= table[np.arange(len(table)), columns[part]]
    # As if each arm had been seen once more, so that no chance is 0.
    return (len(training) * chances + 1) / (len(training) + n_arms)
