"""Suites: named lists of envs, and folders of tables."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, placed_at, unknown
from ..core.settings import format_call, parse_call

INDEX = "index.csv"
ALTERED = " (altered)"
"""Follows the version of a suite that was not played as published."""

_MOST_BYTES = 10**7


class Member(NamedTuple):
    """An env's id with its settings. Without `rounds`, it is played for the usual number."""

    env: str
    family: str | None = None
    rounds: int | None = None


@dataclass(frozen=True)
class Suite:
    """Members by label. A published suite has its version in `name`, and never changes.

    `baselines` are the fast agents that the command line plays beside the user's.
    """

    summary: str
    members: Mapping[str, Member]
    name: str | None = None
    baselines: tuple[str, ...] = ()


def _unversioned(summary: str, envs: Iterable[str]) -> Suite:
    return Suite(summary, {env: Member(env) for env in envs})


def _members(*rows: tuple[str, str, int, str]) -> dict[str, Member]:
    return {label: Member(f"cb_gym/{env}", family, rounds) for family, label, rounds, env in rows}


# Not the default instances, on which agents' defaults may have been chosen.
_FIELD_V1 = Suite(
    "Ten families of problems that people meet: where is an agent strong?",
    _members(
        ("rare rewards", "clicks", 12_000, "Clicks-v0(instance=7)"),
        ("rare rewards", "jackpots", 3_000, "Wheel-v0(delta=0.95)"),
        ("amounts", "spend", 6_000, "Spend-v0(instance=7)"),
        ("no signal", "noise", 4_000, "Clicks-v0(n_features=32, odds=0.25, signal=0, instance=7)"),
        ("non-linear", "cosines", 4_000, "NonLinear-v0(instance=7)"),
        ("many arms", "fifty-arms", 4_000, "Logistic-v0(n_arms=50, instance=7)"),
        ("many arms", "arm-features", 1_000, "ArmFeatures-v0(n_arms=50, instance=7)"),
        ("changing candidates", "ads", 12_000, "AdPlacement-v0(n_arms=8, live=24, instance=7)"),
        ("sparse", "few-features", 1_500, "Sparse-v0(instance=7)"),
        ("sparse", "words", 1_500, "Topics-v0(instance=7)"),
        ("drift", "abrupt", 3_000, "Linear-v0(drift='abrupt', drift_every=1000, instance=7)"),
        ("drift", "gradual", 3_000, "Logistic-v0(drift='gradual', drift_every=1000, instance=7)"),
        ("adversary", "switching", 3_000, "Switching-v0(first_switch=600, instance=7)"),
        ("adversary", "adaptive", 2_000, "Adaptive-v0(instance=7)"),
        ("labelled data", "digits", 1_797, "Digits-v0"),
        ("labelled data", "tumours", 569, "BreastCancer-v0"),
    ),
    "field-v1",
    ("uniform", "squarecb", "linucb"),
)

_SLATES_V1 = Suite(
    "Choose several arms, in order",
    _members(
        ("equal slots", "three-of-20", 3_000, "Logistic-v0(n_arms=20, slate=3, instance=7)"),
        (
            "weighted slots",
            "discounted",
            3_000,
            "Logistic-v0(n_arms=20, slate=3, position_weights='dcg', instance=7)",
        ),
        (
            "cascade",
            "first-click",
            6_000,
            "Clicks-v0(n_arms=10, odds=0.1, slate=3, cascade=True, instance=7)",
        ),
        ("many arms", "five-of-50", 1_000, "ArmFeatures-v0(n_arms=50, slate=5, instance=7)"),
        ("changing candidates", "three-ads", 6_000, "AdPlacement-v0(live=60, slate=3, instance=7)"),
        ("labelled data", "three-digits", 1_797, "Digits-v0(slate=3, position_weights='dcg')"),
    ),
    "slates-v1",
    ("uniform", "squarecb", "linucb"),
)

_INTERVALS_V1 = Suite(
    "The action is a number: set a price",
    _members(
        ("linear", "prices", 5_000, "DynamicPricing-v0(instance=7)"),
        ("non-linear", "curved-prices", 5_000, "DynamicPricing-v0(valuation='curved', instance=7)"),
        ("non-linear", "segments", 5_000, "DynamicPricing-v0(valuation='segments', instance=7)"),
        ("sharp peak", "firm-buyers", 5_000, "DynamicPricing-v0(noise_scale=0.01, instance=7)"),
        ("smooth losses", "crowds", 3_000, "DynamicPricing-v0(buyers=20, instance=7)"),
        ("many features", "wide-prices", 5_000, "DynamicPricing-v0(n_features=40, instance=7)"),
    ),
    "intervals-v1",
    ("uniform", "smooth-igw", "linucb"),
)

_BUDGETS_V1 = Suite(
    "Arms spend, and the mean spend has a limit",
    _members(
        ("tight", "tight", 5_000, "Routing-v0(budget=2, instance=7)"),
        ("loose", "loose", 5_000, "Routing-v0(budget=12, instance=7)"),
        ("wide prices", "dear-models", 5_000, "Routing-v0(spread=1000, budget=20, instance=7)"),
        ("many arms", "twelve-models", 5_000, "Routing-v0(n_arms=12, instance=7)"),
        ("masks", "outages", 5_000, "Routing-v0(available=0.7, budget=8, instance=7)"),
    ),
    "budgets-v1",
    ("uniform", "squarecb", "linucb"),
)

SUITES = {
    "quick": _unversioned(
        "A first look: the lecture's problem, two generated ones and a table",
        ("ContextualBandit-v0", "cb_gym/Linear-v0", "cb_gym/NonLinear-v0", "cb_gym/Digits-v0"),
    ),
    "theory": _unversioned(
        "The problems of the theory, each with its policy class",
        (
            "ContextualBandit-v0",
            "cb_gym/MultiArmed-v0",
            "cb_gym/Experts-v0",
            "cb_gym/Switching-v0",
            "cb_gym/Adaptive-v0",
            "cb_gym/LowerBound-v0",
        ),
    ),
    "synthetic": _unversioned(
        "Each generated problem, and heavy-tailed noise",
        (
            "cb_gym/Linear-v0",
            "cb_gym/Linear-v0(noise='heavy')",
            "cb_gym/Logistic-v0",
            "cb_gym/Sparse-v0",
            "cb_gym/NonLinear-v0",
            "cb_gym/Wheel-v0",
            "cb_gym/ArmFeatures-v0",
        ),
    ),
    "tables": _unversioned(
        "The real tables that need no file",
        ("cb_gym/Digits-v0", "cb_gym/Wine-v0", "cb_gym/BreastCancer-v0"),
    ),
    "drift": _unversioned(
        "Losses that change, abruptly and gradually",
        tuple(
            f"cb_gym/{name}-v0(drift={kind!r})"
            for name in ("Linear", "Logistic", "Digits")
            for kind in ("abrupt", "gradual")
        ),
    ),
    "masks": _unversioned(
        "Arms that come and go",
        (
            "ContextualBandit-v0(available=0.5)",
            "cb_gym/Linear-v0(n_arms=10, available=0.3, mask_every=500)",
            "cb_gym/ArmFeatures-v0(available=0.5)",
            "cb_gym/Digits-v0(available=0.7)",
        ),
    ),
    "field": _FIELD_V1,
    "slates": _SLATES_V1,
    "intervals": _INTERVALS_V1,
    "budgets": _BUDGETS_V1,
}
"""Each name stands for its suite's latest version."""

NAMED = SUITES | {suite.name: suite for suite in SUITES.values() if suite.name}
"""Every version too. One that is superseded stays here."""


def suite_envs(suite: str | os.PathLike[str]) -> dict[str, str]:
    """Each env's label, and its id with settings, as `cb_gym.run` takes them."""
    return {label: member.env for label, member in find_suite(suite).members.items()}


def find_suite(suite: Suite | str | os.PathLike[str]) -> Suite:
    """By its name, a folder that holds an `index.csv`, or such an index. No table is read."""
    if isinstance(suite, Suite):
        return suite
    if isinstance(suite, str) and suite in NAMED:
        return NAMED[suite]
    if not isinstance(suite, str | os.PathLike):
        raise InputError(f"A suite is a name or a folder, not {suite!r}.")
    path = Path(suite).expanduser()
    for index in (path, path / INDEX):
        if os.path.isfile(index):
            return Suite(f"The tables of {index}", _read_index(index))
    if suite and os.path.isdir(path):
        raise InputError(
            f"The folder {path} has no {INDEX}. Write one with the header name,file,label,drop "
            "and a line for each table."
        )
    raise InputError(f"{unknown('suite', str(suite), NAMED)} Or give a folder with an {INDEX}.")


def _read_index(index: Path) -> dict[str, Member]:
    """Only `file` is needed; `name`, `family`, `label`, `drop` and `settings` are read too."""
    envs: dict[str, Member] = {}
    for line, cells in _rows(index):
        with placed_at(f"{index}, line {line}"):
            settings = _table_settings(index.parent, cells)
            name = cells.get("name") or cells["file"]
            if name in envs:
                raise InputError(f"The name {name!r} is used twice; give each table its own.")
        env = format_call("cb_gym/Table-v0", settings, whole=True)
        envs[name] = Member(env, cells.get("family") or None)
    if not envs:
        raise InputError(f"{index} lists no table; give it a line for each.")
    return envs


def _table_settings(folder: Path, cells: dict[str, str]) -> dict[str, Any]:
    if not cells.get("file"):
        raise InputError("Its cell in the column 'file' is empty.")
    path = (folder / cells["file"]).absolute()
    if not os.path.isfile(path):
        raise InputError(f"There is no file {path}. Paths start from the index's folder.")
    settings: dict[str, Any] = {"data": str(path)}
    if label := cells.get("label"):
        settings["label"] = label
    if drop := [each.strip() for each in cells.get("drop", "").split(";") if each.strip()]:
        settings["drop"] = tuple(drop)
    return settings | parse_call(f"settings({cells.get('settings', '')})")[1]


def _rows(index: Path) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, with their line numbers. A title may stand above it."""
    from ..data.source import Source

    if index.stat().st_size > _MOST_BYTES:
        raise InputError(f"{index} is too large for an index, which has one line a table.")
    text = "\n".join(line for _, line in Source(index).lines())
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{index}, line {reader.line_num}: {error}") from None
        for place, (_, row) in enumerate(rows):
            if "file" in (header := [cell.casefold() for cell in row]):
                return [
                    (line, _named(index, line, header, cells))
                    for line, cells in rows[place + 1 :]
                    if any(cells)
                ]
    raise InputError(f"{index} needs a header with a column 'file', as in: name,file,label,drop")


def _named(index: Path, line: int, header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise InputError(
            f"{index}, line {line}: There are more cells than the header's {len(header)}. Separate "
            "columns to drop with semicolons, and quote a cell that holds the file's delimiter."
        )
    return dict(zip(header, cells, strict=False))
