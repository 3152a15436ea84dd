"""The flags that say how to read a table or a log, for every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..core.errors import InputError

Command = Callable[..., None]


def _flag(kind: Any, text: str, *names: str) -> Any:
    return Annotated[kind | None, Option(*names, help=text)]


TABLE_OPTIONS = {
    "label": _flag(
        list[str],
        "The label column, by name or position. Default: the last that is not dropped. "
        "Repeat for several.",
    ),
    "drop": _flag(list[str], "A column to leave out. Repeatable."),
    "keep": _flag(list[str], "Keep a column that looks like an id or the label. Repeatable."),
    "costs": _flag(list[str], 'In place of a label, a cost column for each arm: "cost_*".'),
    "rewards": _flag(list[str], "Like --costs, but higher is better."),
    "spend": _flag(list[str], 'What each arm uses up of a budget, a column for each: "usd_*".'),
    "round_id": _flag(str, "Each row is a candidate, and this column names its round."),
    "arm_id": _flag(str, "With --round-id, the column that names each candidate."),
    "bins": _flag(str, 'Cut a numeric label into arms: a count, or edges as in "21,49".'),
    "continuous": _flag(
        bool, "The action is a number, and the loss is its distance from the label.", "--continuous"
    ),
    "action_range": _flag(str, 'The least and greatest action, as in "0,100".'),
    "label_separator": _flag(str, "The separator between several labels in one cell."),
    "cost_matrix": _flag(
        Path, "A table of costs, with a row for each class and a column for each arm."
    ),
    "cost_noise": _flag(str, 'Noise on the costs: a standard deviation, or "bernoulli".'),
    "categorical": _flag(
        list[str], "A column whose numbers or phrases are categories. Repeatable."
    ),
    "max_categories": _flag(int, "Hash a column with more categories to this many."),
    "text": _flag(list[str], "A column of free text, if it is not recognised. Repeatable."),
    "embed": _flag(
        str, "Read free text with this sentence-transformers model: a name or a folder."
    ),
    "scale": _flag(bool, "Standardise the numbers. Default: yes.", "--scale/--no-scale"),
    "image": _flag(str, 'Serve the features as an image of this size: "28x28" or "32x32x3".'),
    "shuffle": _flag(bool, "Shuffle the rows. Default: yes.", "--shuffle/--no-shuffle"),
}
READING_OPTIONS = {
    "header": _flag(bool, "Whether the first row names the columns.", "--header/--no-header"),
    "format": _flag(str, "csv, xlsx, parquet, jsonl, arff, libsvm or vw."),
    "skip": _flag(int, "The number of lines above the table."),
    "delimiter": _flag(str, 'One character, "tab" or "space".'),
    "decimal": _flag(str, 'The decimal mark: "." or ",".'),
    "encoding": _flag(str, "The text's encoding, as in cp1251."),
    "sheet": _flag(str, "A workbook's sheet, by name or position."),
    "missing": _flag(
        list[str], "A marker of missing values, in place of ?, NA and the like. Repeatable."
    ),
    "day_first": _flag(bool, "How to read 01/02/2024.", "--day-first/--month-first"),
    "keep_case": _flag(bool, "Treat Yes and yes as different values.", "--keep-case"),
    "hash_width": _flag(int, "Hash sparse features to this many, if there are more."),
}
LOG_OPTIONS = {
    "action": _flag(str, "The log's column of actions."),
    "reward": _flag(str, "The log's outcome, if higher is better."),
    "loss": _flag(str, "The log's outcome, if lower is better."),
    "propensity": _flag(
        str, "The log's column of probabilities; or one, as in 1/3; or `uniform`, or `estimate`."
    ),
    "features": _flag(
        list[str],
        "A column of the log's context. Repeatable. Default: all the others.",
        "--feature",
    ),
    "arms": _flag(str, "How many arms the log has, or their names with commas between them."),
    "arm_features": _flag(Path, "A table with one row per arm, named in the action column."),
    "candidates": _flag(
        bool,
        "Read a VW or DSJSON log's arms as candidates. Default: if they have many features.",
        "--candidates/--fixed-arms",
    ),
}
SLOT_OPTIONS = {
    "position": _flag(str, "The log's column of positions. --policy may then be arms with commas."),
    "slate_id": _flag(str, "The column that names each row's slate."),
    "conditional": _flag(str, "The column of each arm's probability given the slots above it."),
    "logged_by": _flag(str, "The fixed policy that made a log of slates: uniform, or its file."),
}
RANGE_OPTION = {"action_range": TABLE_OPTIONS["action_range"]}
COLUMN_OPTIONS = {
    name: TABLE_OPTIONS[name] for name in ("drop", "categorical", "max_categories", "text", "embed")
}
FLOOR_OPTION = {
    "floor": _flag(
        float, "The share of the log's rows that become rounds. Default: the most that is unbiased."
    )
}


def flag_of(name: str, value: Any) -> str:
    """The flag that gives a setting this value."""
    if value is False:
        name = "month_first" if name == "day_first" else f"no_{name}"
    return "--feature" if name == "features" else "--" + name.replace("_", "-")


def with_options(**groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command each group's flags. The parameter of that name gets them as settings."""

    def extend(command: Command) -> Command:
        @functools.wraps(command)
        def extended(**given: Any) -> None:
            for receiver, options in groups.items():
                given[receiver] = _settings({name: given.pop(name) for name in options})
            command(**given)

        named = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=named) for each in own if each.name not in groups]
        parameters += [
            inspect.Parameter(name, named, default=None, annotation=option)
            for options in groups.values()
            for name, option in options.items()
        ]
        extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {each.name: each.annotation for each in parameters}
        return extended

    return extend


def _settings(flags: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in flags.items() if value not in (None, [], ())}
    if len(settings.get("label", ())) == 1:
        settings["label"] = settings["label"][0]
    if "image" in settings:
        sizes = settings["image"].split("x")
        settings["image"] = tuple(int(each) if each.isdecimal() else each for each in sizes)
    if "bins" in settings:
        settings["bins"] = _bins(settings["bins"])
    if "action_range" in settings:
        settings["action_range"] = _action_range(settings["action_range"])
    if "cost_matrix" in settings:
        settings["cost_matrix"] = str(settings["cost_matrix"])
    if (arms := settings.get("arms")) is not None:
        settings["arms"] = int(arms) if arms.isdecimal() else [*map(str.strip, arms.split(","))]
    return settings


def _action_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f'--action-range takes two numbers, as in "0,9", not {text!r}.') from None
    return low, high


def _bins(text: str) -> int | list[float]:
    try:
        return int(text) if text.isdigit() else [float(each) for each in text.split(",") if each]
    except ValueError:
        raise InputError(f'--bins takes a count, or edges as in "21,49", not {text!r}.') from None
