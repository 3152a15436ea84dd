"""`cb-gym describe`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import CBGymWarning, InputError
from .options import READING_OPTIONS, TABLE_OPTIONS, flag_of, with_options
from .output import print_json, print_table, say, show_warning

_MOST_SHOWN = 100


@with_options(table=TABLE_OPTIONS | READING_OPTIONS)
def command(
    table: dict[str, Any],
    file: Annotated[str | None, Argument(help="The same as --data.", show_default=False)] = None,
    data: Annotated[str | None, Option(help="A table's file, or a Decider's file or URL.")] = None,
    json: Annotated[bool, Option("--json", help="Print the description as JSON.")] = False,
) -> None:
    """Show how a table is read, or what a Decider has done.

    Prints a table's rows, its arms, and what becomes of each column. The same flags then compare
    agents on it with `cb-gym run`. For a Decider, it counts decisions and rewards, by arm.
    """
    from ..data.logs.decided import summary_of
    from ..data.logs.decider_file import is_decider_file
    from ..data.logs.store import scheme_of
    from ..envs.problems.tables.table import describe, from_data

    if (file and data) or not (data := data or file):
        raise InputError("Give one file to describe, as in: cb-gym describe --data churn.csv")
    if is_decider_file(data) or scheme_of(data):
        for name, value in table.items():
            raise InputError(f"That is a Decider's file, so leave out {flag_of(name, value)}.")
        return print_json(summary_of(data)) if json else _print_decisions(summary_of(data))
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CBGymWarning)
            found = describe(from_data(Path(data), **table))
    finally:
        for each in caught:
            show_warning(each.message)
    if json:
        print_json(found | {"warnings": [str(each.message) for each in caught]})
    else:
        _print(Path(data), found)


def _print(data: Path, found: dict[str, Any]) -> None:
    low, high = found["loss_range"]
    features = f"{found['features']:,} {'sparse ' * found['sparse']}features"
    numbers = "action_range" in found and "actions from {:g} to {:g}".format(*found["action_range"])
    fewest = "{fewest_arms:,} to " * (found.get("fewest_arms") != found["arms"])
    offers = "rounds" in found and "{rounds:,} rounds of " + fewest + "{arms:,} candidates"
    actions = numbers or (offers or "{arms:,} arms").format(**found)
    say(f"{data}: {found['rows']:,} rows, {actions}, {features}")
    print("Read with", ", ".join(f"{name}={value!r}" for name, value in found["read_as"].items()))
    say(f"Target: {found['target']}, with losses from {low:g} to {high:g}\n")
    columns = [
        (
            each["name"],
            each["kind"],
            *(_count(each[key]) for key in ("features", "categories", "missing")),
        )
        for each in found["columns"]
    ]
    _print_some(("column", "kind", "features", "categories", "missing"), columns)
    if offers:
        picks = [(name, f"{loss:.4f}") for name, loss in found["candidate_losses"].items()]
        return _print_some(("candidate", "mean loss if always played"), picks, text_columns=1)
    arms = [
        (str(arm), name, f"{loss:.4f}")
        for arm, (name, loss) in enumerate(
            zip(found["arm_names"], found["arm_losses"], strict=True)
        )
    ]
    named = ("bin", "middle") if numbers else ("arm", "name")
    return _print_some((*named, "mean loss if always played"), arms)


def _print_decisions(found: dict[str, Any]) -> None:
    say(f"{found['name']}: {found['decisions']:,} decisions of {found['agent']}")
    counts = f"{found['rewarded']:,} rewarded, {found['open']:,} open"
    for name in ("held_out", "cancelled"):
        counts += f", {found[name]:,} {name.replace('_', ' ')}" * bool(found[name])
    if found["timeout"] is not None:
        counts += f", {found['timed_out']:,} timed out after {found['timeout']:g} seconds"
        counts += f"; {found['late']:,} got a late reward, which was not learned"
    elif found["timed_out"]:
        counts += f", {found['timed_out']:,} presumed to be misses, since only hits are reported"
    say(f"{counts}\nThe means are of the {found['mature']:,} mature decisions.\n")
    arms = [
        (
            str(each["arm"]),
            f"{each['decisions']:,}",
            f"{each['share']:.1%}",
            f"{each['open']:,}",
            f"{each['mature']:,}",
            "–" if each["mean_reward"] is None else f"{each['mean_reward']:,.4f}",
        )
        for each in found["arms"]
    ]
    _print_some(
        ("arm", "decisions", "share", "open", "mature", "mean reward"), arms, text_columns=1
    )


def _print_some(header: tuple[str, ...], rows: list[Any], text_columns: int = 2) -> None:
    if len(rows) > _MOST_SHOWN:
        half = _MOST_SHOWN // 2
        rows = [*rows[:half], ("…", f"{len(rows) - 2 * half:,} more in --json"), *rows[-half:]]
    print_table(header, rows, text_columns=text_columns)


def _count(value: int | None) -> str:
    return f"{value:,}" if value else ""
