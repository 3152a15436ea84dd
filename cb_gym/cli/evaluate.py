"""`cb-gym evaluate`."""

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

LogFile = Annotated[
    str, Option(help="A table, Vowpal Wabbit's text, DSJSON, a run's log, or a Decider's store.")
]
Page = Annotated[Path | None, Option(help="Write the result to this file as one HTML page.")]
_UNIT = Annotated[
    str | None, Option(help="The column of units, such as users, for clustered intervals.")
]
_SPEND = Annotated[str | None, Option(help="The column of what each action used up.")]
OF_A_LOG = LOG_OPTIONS | {"unit": _UNIT} | RANGE_OPTION | COLUMN_OPTIONS | READING_OPTIONS


@with_options(settings={"spend": _SPEND} | OF_A_LOG | SLOT_OPTIONS)
def command(
    log: LogFile,
    settings: dict[str, Any],
    policy: Annotated[
        str, Option(help="uniform, logging, an arm, a column of arms, or a saved agent's file.")
    ] = "uniform",
    baseline: Annotated[
        str, Option(help="The policy to compare with: best-arm, or anything that --policy takes.")
    ] = "logging",
    by: Annotated[
        list[str] | None, Option(help="A column whose values are segments. Repeatable.")
    ] = None,
    estimator: Annotated[
        list[str] | None,
        Option(
            help="ips, snips, dm, dr, switch-dr or shrink-dr; with positions, item-position, "
            "pseudo-inverse or prefix. Repeatable. Default: all."
        ),
    ] = None,
    model: Annotated[str, Option(help="The model of the outcome: linear or forest.")] = "linear",
    bandwidth: Annotated[
        float | None, Option(help="For continuous actions, the half-width of the smoothing kernel.")
    ] = None,
    seed: Annotated[int, Option(help="The seed that splits the rows for cross-fitting.")] = 0,
    plot: Annotated[Path | None, Option(help="A file for the figure: .png, .pdf or .svg.")] = None,
    html: Page = None,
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
        baseline=baseline,
        by=by or None,
        estimators=estimator or None,
        model=model,
        bandwidth=bandwidth,
        seed=seed,
        allow_pickle=allow_pickle,
        **settings,
    )
    if json:
        print_json(json_rows(result))
        note(result.advice)
    else:
        print_table(*result.estimator_table(), title=result.title())
        if segments := result.segment_table():
            print_table(*segments)
        for sentence in filter(None, (result.conclusion, result.spend_text(), result.advice)):
            say(sentence)
    if plot is not None:
        write_bytes(plot, figure_bytes(result.plot(), plot.suffix[1:].lower()))
        note(f"Plot: {plot}")
    if html is not None:
        result.report(html)
        note(f"Page: {html}")


def json_rows(result: Any) -> list[dict[str, Any]]:
    """A row for each estimator, and then one for each segment."""
    shared = {"unit": result.unit, "baseline": result.baseline}
    spend = dict(zip(("spend", "spend_low", "spend_high"), result.spend or (), strict=False))
    rows = [x._asdict() | shared | spend | {"best": x is result.best} for x in result.estimates]
    return rows + [x | shared | {"best": False} for x in result.segments().to_dict("records")]
