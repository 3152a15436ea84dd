"""`cb-gym report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError
from .output import note, print_families, say


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder from `cb-gym run --out`.")],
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
        Option(help="Of the exported scoreboard: regret, loss, class_regret or test_loss."),
    ] = None,
    relative: Annotated[
        bool, Option("--relative", help="Give its regret as a percentage of uniform's.")
    ] = False,
    judge_by: Annotated[
        str | None, Option(help="What decides verdicts: regret or loss. Default: as it was run.")
    ] = None,
) -> None:
    """Write stored results as one HTML page. Also export figures and tables."""
    from ..report.results import TITLE
    from ..report.tables import checked_formats
    from ..report.verdicts import verdicts
    from ..runner.store.folder import load_results

    formats = checked_formats(",".join(export)) if export else []
    if (measure or relative) and not formats:
        raise InputError("--measure and --relative are for the scoreboard; add --export tex.")
    results = load_results(folder, judge_by)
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
