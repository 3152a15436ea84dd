"""Published tables: scikit-learn's own, OpenML's, and three from the user's copies.

Mushroom and Jester follow Riquelme, Tucker and Snoek (2018), "Deep Bayesian Bandits Showdown".
"""

import http.client
import os
import warnings
from dataclasses import replace
from typing import Any
from urllib.error import HTTPError, URLError

import numpy as np
import pandas as pd
from scipy import sparse

from ....core.errors import InputError
from ....core.settings import whole_number
from ....data.frame import Frame
from ....data.options import Reading
from ....data.reading import read_frame
from ....data.table import Roles, make_table, split_settings
from .costs import CostNoise, table_costs
from .table import TableProblem, from_data, table_problem


def _bundled(name: str, **settings: Any) -> TableProblem:
    from sklearn import datasets  # Slow to import, and `cb-gym list` imports this module.

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    return from_data((bunch.data, bunch.target_names[bunch.target]), **settings)


def digits(scale: bool = True, image: bool = False) -> TableProblem:
    return _bundled("digits", scale=scale, image=image)


def wine(scale: bool = True) -> TableProblem:
    return _bundled("wine", scale=scale)


def breast_cancer(scale: bool = True) -> TableProblem:
    return _bundled("breast_cancer", scale=scale)


_CLASSES = (("e", "p"), ("edible", "poisonous"))
# A row for edible and one for poisonous; a column for passing and one for eating.
_MEAN_LOSSES = np.array([[0.0, -5.0], [0.0, 15.0]])
_SPREADS = np.array([[0.0, 0.0], [0.0, 20.0]])


def mushroom(data: Any, shuffle: bool = True) -> TableProblem:
    """Pass, for a reward of 0, or eat: +5 if edible, else +5 or −35 with equal odds.

    `data` is your copy of the UCI mushroom table, with its edibility first or last.
    """
    frame = read_frame(data, Reading())
    table = make_table(frame, Roles(label=_edibility(frame)), suspicious=False)
    costs = replace(table_costs(table.target, _MEAN_LOSSES), arm_names=("pass", "eat"))
    return TableProblem(table, costs, CostNoise("even", _SPREADS), shuffle)


def _edibility(frame: Frame) -> str:
    for at in (0, -1):
        if tuple(name.lower() for name in frame.categories(at).names) in _CLASSES:
            return frame.names[at]
    raise InputError(
        f"{frame.source} is not the mushroom table: neither its first nor its last column holds "
        "just e and p, or edible and poisonous."
    )


_ALL_JOKES, _KEPT_JOKES, _ARMS = 100, 40, 8
_UNRATED, _TOP_RATING = 99, 10.0


def jester(data: Any, scale: bool = True, shuffle: bool = True) -> TableProblem:
    """Recommend one of 8 jokes to a user, given 32 other ratings; the reward is its rating.

    `data` is your copy of jester-data-1 (Goldberg, Roeder, Gupta and Perkins 2001). The 40
    most-rated jokes are kept in the file's order, the last 8 as arms, with the users who rated
    them all.
    """
    frame = read_frame(data, Reading())
    ratings = _ratings(frame)
    rated = ~np.isnan(ratings)
    jokes = np.sort(np.argsort(-rated.sum(axis=0), kind="stable")[:_KEPT_JOKES])
    users = rated[:, jokes].all(axis=1)
    if not users.any():
        raise InputError(
            f"No user in {frame.source} rated all of the {_KEPT_JOKES} most-rated jokes."
        )
    names = [f"joke {joke + 1}" for joke in jokes]
    dense = Frame(pd.DataFrame(ratings[users][:, jokes], columns=names), frame.source)
    table = make_table(dense, Roles(rewards=names[-_ARMS:], scale=scale), suspicious=False)
    costs = replace(table_costs(table.target), loss_range=(-_TOP_RATING, _TOP_RATING))
    return TableProblem(table, costs, shuffle=shuffle)


def _ratings(frame: Frame) -> np.ndarray:
    width = len(frame.names)
    if width not in (_ALL_JOKES, _ALL_JOKES + 1):
        raise InputError(
            f"{frame.source} is not the Jester table: it has {width:,} columns, "
            f"not a count and {_ALL_JOKES} ratings."
        )
    first = width - _ALL_JOKES
    ratings = np.column_stack([frame.numbers(at) for at in range(first, width)])
    ratings[ratings == _UNRATED] = np.nan
    if len(beyond := np.argwhere(np.abs(ratings) > _TOP_RATING)):
        row, joke = beyond[0]
        raise frame.bad_cell(row, first + joke, "but a rating is from −10 to 10, or 99 for none.")
    return ratings


_DOSE = "Therapeutic Dose of Warfarin"
# In mg a week; the middle dose includes 49.
_EDGES = (21.0, float(np.nextafter(49, 50)))
_NOT_FEATURES = (
    "subject id",
    # Known only after dosing.
    "inr on reported",
    "reached stable dose",
    # Free text.
    "comorbidities",
    # Assays that the consensus columns sum up.
    "genotype",
    "combined qc",
)


def warfarin(
    data: Any, scale: bool = True, shuffle: bool = True, cost_matrix: Any = None
) -> TableProblem:
    """Give a patient a low, middle or high dose; a wrong one loses 1.

    `data` is your copy of the consortium's table. The middle dose is from 21 to 49 mg a week.
    """
    frame = read_frame(data, Reading())
    frame = frame.take(~np.isnan(frame.numbers(frame.position(_DOSE))))
    drop = [
        name
        for name in frame.names
        if name.lower() == "medications" or any(part in name.lower() for part in _NOT_FEATURES)
    ]
    # Its cells are lists of codes, such as "3; 4".
    codes = [name for name in frame.names if name.lower().startswith("indication")]
    roles = Roles(_DOSE, drop, bins=_EDGES, categorical=codes, scale=scale)
    table = make_table(frame, roles, suspicious=False)
    table = replace(table, target=replace(table.target, names=("low", "middle", "high")))
    return TableProblem(table, table_costs(table.target, cost_matrix), shuffle=shuffle)


def openml(
    data_id: int,
    data_home: str | os.PathLike[str] | None = None,
    *,
    shuffle: bool = True,
    cost_matrix: Any = None,
    cost_noise: Any = None,
    **settings: Any,
) -> TableProblem:
    """The data set with this id, downloaded once into `data_home`; settings as for Table-v0."""
    data_id = whole_number("data_id", data_id)
    roles, reading = split_settings(settings)
    frame = replace(
        _frame(_fetch(data_id, data_home), reading), source=f"OpenML data set {data_id}"
    )
    if not frame.labels and all(each is None for each in (roles.label, roles.costs, roles.rewards)):
        raise InputError(f"{frame.source} names no target. Choose a column with label=.")
    return table_problem(make_table(frame, roles), shuffle, cost_matrix, cost_noise)


def _frame(bunch: Any, reading: Reading) -> Frame:
    names, stated = bunch.feature_names, bunch.details.get("default_target_attribute") or ""
    targets = [names.index(name) for name in stated.split(",") if name in names]
    if not sparse.issparse(bunch.data):
        types = enumerate(bunch.data.dtypes)
        declared = {at: [*each.categories] for at, each in types if hasattr(each, "categories")}
        return replace(read_frame(bunch.data, reading), labels=tuple(targets), declared=declared)
    labels = pd.DataFrame(bunch.data[:, targets].toarray(), columns=[names[at] for at in targets])
    for name in labels.columns.intersection(bunch.categories):
        labels[name] = labels[name].map(dict(enumerate(bunch.categories[name])))
    others = np.setdiff1d(range(len(names)), targets)
    frame = read_frame((bunch.data[:, others], labels), reading)
    if (pool := frame.pool) is None:
        own = [names[others[int(name)]] for name in frame.cells.columns[: -len(targets) or None]]
        frame = replace(frame, cells=frame.cells.set_axis([*own, *labels], axis=1))
    elif not pool.buckets:
        own = [names[others[int(name)]] for name in pool.names or range(pool.width)]
        frame = replace(frame, pool=replace(pool, names=tuple(own)))
    return frame


def _fetch(data_id: int, data_home: str | os.PathLike[str] | None) -> Any:
    from sklearn import datasets  # Slow to import, and `cb-gym list` imports this module.

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error occurred")
            # Asked for the target of a sparse set, the loader leaves its zeros uninitialised.
            # Its pandas parser fails on categories that are whole numbers or Booleans.
            return datasets.fetch_openml(
                data_id=data_id,
                data_home=data_home,
                target_column=None,
                n_retries=1,
                parser="liac-arff",
            )
    except HTTPError as error:
        raise InputError(f"OpenML did not give data set {data_id}: {error}.") from None
    except (URLError, ConnectionError, TimeoutError, http.client.HTTPException) as error:
        raise InputError(
            f"Cannot reach OpenML ({getattr(error, 'reason', error)}), and data set {data_id} is "
            f"not in the cache at {datasets.get_data_home(data_home)}. Connect to the network "
            "once, or give a copy of its file to cb_gym/Table-v0."
        ) from None
    except (ValueError, OSError) as error:
        raise InputError(f"Cannot load OpenML data set {data_id}: {error}") from None
