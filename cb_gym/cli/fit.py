"""`cb-gym fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .evaluate import OF_A_LOG, LogFile, Page, json_rows
from .options import with_options
from .output import note, print_json, say


@with_options(settings=OF_A_LOG)
def command(
    log: LogFile,
    settings: dict[str, Any],
    oracle: Annotated[
        str | None, Option(help="tree, for rules that people can read, or linear (default).")
    ] = None,
    depth: Annotated[
        int | None,
        Option(help="The depth of the tree. Default: chosen from 0 to 3 by cross-validation."),
    ] = None,
    spend: Annotated[
        str | None,
        Option(help='What arms use up, as in "letter=0.4,call=2", or the column of each row\'s.'),
    ] = None,
    budget: Annotated[
        float | None,
        Option(help="The limit on mean spend per row. Without it, outcomes are net of --spend."),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            help="The policy that the lift is measured against: best-arm (default), or any policy."
        ),
    ] = None,
    holdout: Annotated[
        float | None,
        Option(help="The share of rows held out for evaluation. Default: cross-fit all rows."),
    ] = None,
    seed: Annotated[int, Option(help="The seed that splits the rows.")] = 0,
    save: Annotated[Path | None, Option(help="A file for the policy: .npz.")] = None,
    html: Page = None,
    json: Annotated[bool, Option("--json", help="Print the estimates and rules as JSON.")] = False,
) -> None:
    """Fit a policy to a log, and say whether personalising pays."""
    from ..offline.learning import fit_policy

    settings |= {"depth": depth, "spend": spend, "budget": budget, "holdout": holdout}
    policy = fit_policy(log, oracle=oracle, baseline=baseline, seed=seed, **settings)
    if json:
        print_json(json_rows(policy.evaluation) if policy.evaluation else [])
        note(policy.conclusion)
    else:
        say(f"{policy}\n\n{policy.explain()}" if policy._parts else str(policy))
    if save is not None:
        policy.save(save)
        note(f"Policy: {save}")
    if html is not None:
        policy.report(html)
        note(f"Page: {html}")
