"""`cb-gym theory`."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.errors import InputError
from .output import note, print_json

_PAGE = "theory.html"


def command(
    quick: Annotated[
        bool, Option("--quick/--full", help="About a minute, or more seeds and sizes.")
    ] = True,
    out: Annotated[Path, Option(help="The page, or a folder for it.")] = Path(_PAGE),
    jobs: Annotated[int, Option(help="The number of worker processes; -1 uses every core.")] = 1,
    json: Annotated[bool, Option("--json", help="Print the claims as JSON.")] = False,
) -> None:
    """Check the theory's claims by experiment, on one page."""
    from ..report.html import write_text
    from ..theory import EXPERIMENTS, page
    from ..theory.measuring import FULL, QUICK

    target = out / _PAGE if out.is_dir() or not out.suffix else out
    _check_writable(target)
    scale, found = dataclasses.replace(QUICK if quick else FULL, jobs=jobs), []
    note(f"Running {len(EXPERIMENTS)} groups of experiments in {scale.name} mode.")
    for number, experiment in enumerate(EXPERIMENTS, 1):
        found.append(section := experiment(scale))
        (note if json else print)(f"{number}. {section.title}")
        for claim in () if json else section.claims:
            verdict = "holds" if claim.holds else "FAILS"
            print(f"   {verdict}  {claim.statement}\n          {claim.measured} ({claim.test})")
    write_text(target, page(found, scale))
    if json:
        print_json(
            [
                {"section": each.title, **dataclasses.asdict(claim), "holds": bool(claim.holds)}
                for each in found
                for claim in each.claims
            ]
        )
    note(f"Page: {target}")


def _check_writable(target: Path) -> None:
    """Before the experiments, not after."""
    folder = next(each for each in target.absolute().parents if each.exists())
    if target.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(
            f"Cannot write {target}. Give --out a file in a folder that you can write."
        )
