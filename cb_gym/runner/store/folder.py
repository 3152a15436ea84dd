"""A results folder. Every file is written whole under a name of its own, so it needs no lock.

runs/KEY.parquet     one run
commands/HASH.json   what one command asked for
experiment.toml, regret.png, report.html, and for a suite with families, families.png
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ...core.errors import InputError, warn
from ...core.record import Failure, Misfit, Pick
from ...envs.suites import ALTERED, NAMED
from ...report.results import Results, checked_judge
from ...report.summary import own_measures
from ..plan.timings import Timings
from .file_format import (
    COMMANDS,
    DamagedError,
    Manifest,
    read_manifest,
    read_run,
)

EXPERIMENT, PLOT, REPORT = "experiment.toml", "regret.png", "report.html"
GRID = "families.png"


def load_results(folder: str | PathLike[str], judge_by: str | None = None) -> Results:
    """The results that `run(out=folder)` stored.

    They are the last command's, with those of earlier commands that still hold: an env or agent
    that has since been run with other data, code or settings appears only as it was run last.
    `judge_by` is as for `run`; by default what the last command asked for.
    """
    folder = checked_folder("folder", folder)
    try:
        manifests = stored_manifests(folder)
    except DamagedError as error:
        raise InputError(f"{error} is damaged. Run its experiment again to repair it.") from None
    if not manifests:
        raise InputError(f"There are no results in {folder}. Store some with out= or --out.")
    results, unfinished = current_results(folder, manifests, judge_by)
    if unfinished:
        warn(
            f"{unfinished:,} of the runs in {folder} are not finished, and are left out. "
            "Run the experiment again to complete it."
        )
    return results


def checked_folder(name: str, given: Any) -> Path:
    if not isinstance(given, str | PathLike) or not fspath(given):
        raise InputError(f"{name} must be the path of a folder, not {given!r}.")
    return Path(given).expanduser()


def stored_manifests(folder: Path) -> list[Manifest]:
    """Oldest first."""
    found = [read_manifest(path) for path in sorted((folder / COMMANDS).glob("*.json"))]
    return sorted(found, key=lambda manifest: manifest.order)


def merged_experiment(manifests: list[Manifest]) -> dict[str, Any]:
    """The one experiment that covers what all of them asked for and is still current."""
    merged: dict[str, Any] = dict(manifests[-1].experiment, envs={}, agents={})
    members: dict[str, dict[str, str]] = {"suites": {}, "families": {}}
    altered: set[str] = set()
    seeds: dict[int, None] = {}
    rounds: dict[str, int | None] = {}
    current = []
    for manifest, envs, agents in _still_current(manifests):
        experiment = manifest.experiment
        if not (envs and agents):
            continue
        current.append(experiment)
        merged["envs"] |= {label: experiment["envs"][label] for label in envs}
        merged["agents"] |= {label: experiment["agents"][label] for label in agents}
        for name, table in members.items():
            table |= {env: each for env, each in experiment.get(name, {}).items() if env in envs}
        for env, version in experiment.get("suites", {}).items():
            if env in envs and (experiment["pick_best"] or version.endswith(ALTERED)):
                altered.add(version.removesuffix(ALTERED))
        seeds |= dict.fromkeys(experiment["seeds"])
        asked = experiment["rounds"]
        rounds |= {env: asked.get(env) if isinstance(asked, dict) else asked for env in envs}
        if experiment["pick_best"]:
            merged |= {name: experiment[name] for name in ("pick_best", "tuning_seeds")}
    if len(set(rounds.values())) > 1:
        merged["rounds"] = {env: count for env, count in rounds.items() if count is not None}
    for env, version in members["suites"].items():  # One altered command alters the whole grid.
        if version in altered and version in NAMED:
            members["suites"][env] += ALTERED
    merged |= {name: table for name, table in members.items() if table}
    merged |= Timings.of(current).settings()
    latest = merged["seeds"]
    return merged | {"seeds": latest if len(latest) == len(seeds) else sorted(seeds)}


def _still_current(manifests: list[Manifest]) -> Iterator[tuple[Manifest, list[str], list[str]]]:
    """Each with its envs and agents, but for those whose label has since meant something else."""
    manifests = [each for each in manifests if each.agrees_with(manifests[-1])]
    envs = {label: key for each in manifests for label, key in each.envs.items()}
    agents = {label: key for each in manifests for label, key in each.agents.items()}
    pairs = {pair: key for each in manifests for pair, key in each.pairs.items()}
    for each in manifests:
        changed = {pair.split()[1] for pair, key in each.pairs.items() if pairs[pair] != key}
        played = each.agents | {pick.agent: key for pick, key in each.picks}
        yield (
            each,
            [label for label, key in each.envs.items() if envs[label] == key],
            [
                label
                for label, key in each.agents.items()
                if agents[label] == key and played[label] not in changed
            ],
        )


def current_results(
    folder: Path, manifests: list[Manifest], judge_by: str | None = None
) -> tuple[Results, int]:
    """The runs that still hold, and how many more are not finished."""
    paths: dict[tuple[str, str, int], Path] = {}
    failures: dict[tuple[str, str, int], Failure] = {}
    picks: dict[tuple[str, str], Pick] = {}
    misfits: dict[tuple[str, str], Misfit] = {}
    uniform_regrets = []
    merged = merged_experiment(manifests)
    timings = Timings.of([merged])
    for manifest, envs, agents in _still_current(manifests):
        own = Timings.of([manifest.experiment])
        # From a label in that command to the one in the whole folder, which may have more timings.
        cases = {own.label(*case): case for case in itertools.product(envs, own.each)}
        now = {label: timings.label(*case) for label, case in cases.items()}
        chosen = {(pick.env, pick.agent): (pick, key) for pick, key in manifest.picks}
        unfit = {(each.env, each.agent): each for each in manifest.misfits}
        uniform_regrets += [(now[e], s, r) for e, s, r in manifest.uniform_regrets if e in now]
        for (label, (env, timing)), agent in itertools.product(cases.items(), agents):
            pair = now[label], agent
            if (label, agent) in unfit:
                misfits[pair] = replace(unfit[label, agent], env=pair[0])
                continue
            pick, key = chosen.get((label, agent), (None, manifest.agents[agent]))
            picks |= {pair: replace(pick, env=pair[0])} if pick else {}
            for seed in manifest.experiment["seeds"]:
                file = manifest.run_file(manifest.envs[env], key, seed, timing)
                paths[*pair, seed] = folder / file
        for failure in manifest.failures:
            if failure.env in now and (manifest is manifests[-1] or failure.agent in agents):
                failure = replace(failure, env=now[failure.env])
                failures[failure.env, failure.agent, failure.seed] = failure
    runs, unfinished = [], 0
    for name, path in paths.items():
        try:
            run = read_run(path, *name[:2])
        except DamagedError as error:
            warn(f"{error} is damaged, and is left out. Run the experiment again to repair it.")
            run, failures[name] = None, Failure(*name, f"{error} is damaged.")
        if run is not None:
            runs.append(run)
            failures.pop(name, None)
        unfinished += run is None and name not in failures
    if judge_by:
        checked_judge(judge_by, own_measures(runs))
    experiment = timings.spelled_out(merged) | ({"judge_by": judge_by} if judge_by else {})
    envs_at, agents_at = (
        {label: at for at, label in enumerate(experiment[kind])} for kind in ("envs", "agents")
    )
    runs.sort(key=lambda run: (envs_at[run.env], agents_at[run.agent]))
    results = Results(
        runs,
        experiment=experiment,
        failures=failures.values(),
        picks=picks.values(),
        misfits=misfits.values(),
        uniform_regrets=uniform_regrets,
    )
    return results, unfinished
