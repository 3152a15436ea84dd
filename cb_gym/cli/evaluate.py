"""`cb-gym evaluate`."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..core.errors import InputError
from .options import (
    COLUMN_OPTIONS,
    LOG_OPTIONS,
    RANGE_OPTION,
    READING_OPTIONS,
    SLOT_OPTIONS,
    with_options,
)
from .output import note, print_json, print_table, say


@with_options(settings=LOG_OPTIONS | SLOT_OPTIONS | RANGE_OPTION | COLUMN_OPTIONS | READING_OPTIONS)
def command(
    log: Annotated[
        str,
        Option(help="A table, Vowpal Wabbit's text, DSJSON, a run's log, or a Decider's store."),
    ],
    settings: dict[str, Any],
    policy: Annotated[
        str, Option(help="uniform, logging, an arm, a column of arms, or a saved agent's file.")
    ] = "uniform",
    estimator: Annotated[
        list[str] | None,
        Option(
            help="ips, snips, dm, dr, switch-dr or shrink-dr; with positions, item-position, "
            "pseudo-inverse or prefix. Repeatable. Default: all."
        ),
    ] = None,
    model: Annotated[str, Option(help="The model of the outcome: linear or forest.")] = "linear",
    bandwidth: Annotated[
        float | None, Option(help="Where the action is a number: how far to smooth to each side.")
    ] = None,
    seed: Annotated[int, Option(help="Splits the rows for cross-fitting.")] = 0,
    plot: Annotated[Path | None, Option(help="A file for the figure: .png, .pdf or .svg.")] = None,
    json: Annotated[bool, Option("--json", help="Print the estimates as JSON.")] = False,
    allow_pickle: Annotated[
        bool, Option("--allow-pickle", help="Trust a saved agent that holds estimators or code.")
    ] = False,
) -> None:
    """Estimate from a log what another policy would have earned."""
    from ..offline.evaluation import evaluate
    from ..report.html import figure_bytes, write_bytes

    if plot is not None and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--plot must end in .png, .pdf or .svg, unlike {plot}.")
    result = evaluate(
        log,
        policy,
        estimators=estimator or None,
        model=model,
        bandwidth=bandwidth,
        seed=seed,
        allow_pickle=allow_pickle,
        **settings,
    )
    if json:
        print_json(
            [
                each._asdict() | {"unit": result.unit, "best": each is result.best}
                for each in result.estimates
            ]
        )
        note(result.advice)
    else:
        _print_estimates(result)
    if plot is not None:
        write_bytes(plot, figure_bytes(result.plot(), plot.suffix[1:].lower()))
        note(f"Plot: {plot}")


def _print_estimates(result: Any) -> None:
    size = max(abs(result.best.low), abs(result.best.high)) or 1.0
    decimals = max(0, 3 - math.floor(math.log10(size)))

    def shown(value: float, sign: str = "") -> str:
        return "–" if math.isnan(value) else f"{value:{sign}z,.{decimals}f}"

    cells = [
        (
            each.estimator,
            shown(each.value),
            f"[{shown(each.low)}, {shown(each.high)}]",
            shown(each.difference, "+"),
            f"[{shown(each.difference_low, '+')}, {shown(each.difference_high, '+')}]",
            f"{each.effective_rows:,.0f}",
            f"{each.largest_weight:,.1f}",
        )
        for each in result.estimates
    ]
    interval = "95% interval"
    header = ("estimator", result.unit, interval, "against logging", interval)
    print_table((*header, "effective rows", "largest weight"), cells, title=result.title())
    say(result.advice)
