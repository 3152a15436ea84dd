"""`cb-gym report`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError
from .output import note, print_families, print_json, print_table, say


def command(
    source: Annotated[
        str,
        Argument(
            metavar="DIR", help="A folder from `cb-gym run --out`, or a Decider's file or URL."
        ),
    ],
    out: Annotated[Path | None, Option(help="The page. Default: DIR/report.html.")] = None,
    title: Annotated[str | None, Option(help="The page's heading.")] = None,
    export: Annotated[
        list[str] | None,
        Option(
            metavar="FORMATS",
            help="Also write the figures (png, svg, pdf) and tables (csv, md, tex) into `export` "
            "beside the page. Separate formats by commas.",
        ),
    ] = None,
    measure: Annotated[
        str | None,
        Option(help="The exported scoreboard's measure: regret, loss, class_regret or test_loss."),
    ] = None,
    relative: Annotated[
        bool,
        Option("--relative", help="Give the scoreboard's regret as a percentage of uniform's."),
    ] = False,
    judge_by: Annotated[
        str | None, Option(help="What decides verdicts: regret or loss. Default: as it was run.")
    ] = None,
    by: Annotated[
        str | None, Option(help="For a Decider: hour, day, week or month. Default: day.")
    ] = None,
    json: Annotated[bool, Option("--json", help="For a Decider: print its rows as JSON.")] = False,
) -> None:
    """Report on stored results as a page, or on a Decider's lift.

    Results give one HTML page, and with --export its figures and tables as files. For a Decider,
    print its traffic, its mature mean rewards and its lift over the hold-out.
    """
    from ..data.logs.decider_file import is_decider_file
    from ..data.logs.store import scheme_of

    if is_decider_file(source) or scheme_of(source):
        if out or title or export or measure or relative or judge_by:
            raise InputError("A Decider's report takes only --by and --json.")
        return _print_lift(source, by or "day", json)
    if by or json:
        raise InputError("--by and --json are for the file or the URL of a Decider.")

    from ..report.results import TITLE
    from ..report.tables import checked_formats
    from ..report.verdicts import verdicts
    from ..runner.store.folder import load_results

    formats = checked_formats(",".join(export)) if export else []
    if (measure or relative) and not formats:
        raise InputError("--measure and --relative are for the scoreboard; add --export tex.")
    results = load_results(folder := Path(source), judge_by)
    target = out or folder
    page = results.report(target / "report.html" if target.is_dir() else target, title or TITLE)
    for env, verdict in verdicts(results.runs, results.judge_by).items():
        say(f"{env}: {verdict}")
    print_families(results)
    for failure in results.failures:
        note(f"Failed: {failure.agent} on {failure.env}, seed {failure.seed}.")
    if formats:
        written = results.export(
            page.parent / "export", formats, measure=measure, relative=relative
        )
        note(f"Exported {len(written)} files to {page.parent / 'export'}")
    note(f"Report: {page}")


def _print_lift(source: str, by: str, as_json: bool) -> None:
    from ..live.lift import report_of

    table = report_of(source, by)
    table[by] = table[by].dt.strftime("%Y-%m-%d %H:00" if by == "hour" else "%Y-%m-%d")
    if as_json:
        return print_json(table.to_dict("records"))
    rows = [
        (
            row[0],
            *(f"{x:,}" for x in row[1:4]),
            *("–" if math.isnan(x) else f"{x:,.4f}" for x in row[4:]),
        )
        for row in table.itertuples(index=False)
    ]
    print_table([name.replace("_", " ") for name in table], rows)
    if table.lift_low.isna().all():
        return say("No verdict: it needs holdout=, and varied mature rewards of 10 units a side.")
    lift, low, high = table.iloc[-1][["lift", "lift_low", "lift_high"]]
    verdict = "more than" if low > 0 else "less than" if high < 0 else "no different, so far, from"
    return say(
        f"The agent earns {verdict} the control: {lift:+,.4f} a decision (95% interval "
        f"{low:+,.4f} to {high:+,.4f}, valid however often you look)."
    )
