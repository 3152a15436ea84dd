"""`cb-gym run`."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
from typer import Argument, Exit, Option

from ..core.errors import CBGymError, InputError, MissingExtraError, warn
from ..core.registry import make_agent
from ..core.wording import first_few
from ..envs.suites import NAMED
from .leaderboards import print_results
from .options import (
    COLUMN_OPTIONS,
    FLOOR_OPTION,
    LOG_OPTIONS,
    READING_OPTIONS,
    TABLE_OPTIONS,
    flag_of,
    with_options,
)
from .output import note, print_families, print_json

DEFAULT_ENVS = ("ContextualBandit-v0", "cb_gym/Digits-v0")
DEFAULT_AGENTS = ("uniform", "exp4", "epsilon-greedy-erm", "auto", "ppo")
# PPO takes over a millisecond a round, and the default comparison should be a quick look.
DEFAULT_ROUNDS = {"ContextualBandit-v0": 5_000}

_OF_LOGS_TOO = (*COLUMN_OPTIONS, "scale", "shuffle", *READING_OPTIONS)
_INTERRUPTED = 130


@with_options(replay=LOG_OPTIONS | FLOOR_OPTION, table=TABLE_OPTIONS | READING_OPTIONS)
def command(
    replay: dict[str, Any],
    table: dict[str, Any],
    file: Annotated[
        Path | None, Argument(help="An experiment as a TOML file. Options override its settings.")
    ] = None,
    env: Annotated[
        list[str] | None,
        Option(help='An env id, as in "ContextualBandit-v0(gap=0.1)". Repeatable.'),
    ] = None,
    suite: Annotated[
        list[str] | None,
        Option(help="A named list of envs, or a folder with an index.csv. Repeatable."),
    ] = None,
    agent: Annotated[
        list[str] | None,
        Option(
            help='An agent, as in "exp4(eta=0.1)" or "my_module:MyAgent"; '
            '"exp4(eta=[0.1, 1])" sweeps. Repeatable.'
        ),
    ] = None,
    no_baselines: Annotated[
        bool, Option("--no-baselines", help="Leave out the fast agents that a suite brings.")
    ] = False,
    data: Annotated[
        list[Path] | None, Option(help="A table of your own, as one more env. Repeatable.")
    ] = None,
    budget: Annotated[
        list[float] | None,
        Option(help="With --data and --spend, the mean spend per round. Repeat it to sweep."),
    ] = None,
    log: Annotated[
        str | None,
        Option(help="A table, Vowpal Wabbit's text, DSJSON, a run's log, or a Decider's store."),
    ] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Play a simulator fitted to --log, in place of a replay.")
    ] = False,
    rounds: Annotated[
        int | None,
        Option(help="The rounds in each run. Default: one pass over a table, else 10,000."),
    ] = None,
    seeds: Annotated[int | None, Option(help="Runs of each agent on each env. Default: 5.")] = None,
    batch: Annotated[
        list[int] | None,
        Option(help="Deliver feedback in batches of this many rounds. Repeat it to sweep."),
    ] = None,
    delay: Annotated[
        list[str] | None,
        Option(help="Delay feedback by this many rounds, or as in 'Delay(mean=300)'. Repeatable."),
    ] = None,
    test_rounds: Annotated[
        int | None,
        Option(help="After training, freeze each agent and test it on this many new rounds."),
    ] = None,
    holdout: Annotated[
        float | None, Option(help="The share of a table's rows to test on, and never learn from.")
    ] = None,
    test_every: Annotated[
        int | None, Option(help="Also test during training, at this interval in rounds.")
    ] = None,
    redraw_instance: Annotated[
        bool, Option("--redraw-instance", help="Give each seed its own instance of a problem.")
    ] = False,
    pick_best: Annotated[
        bool, Option("--pick-best", help="Report each sweep's best setting, picked on other seeds.")
    ] = False,
    tuning_seeds: Annotated[
        int | None, Option(help="How many seeds --pick-best picks on. Default: 3.")
    ] = None,
    judge_by: Annotated[
        str | None,
        Option(help="What decides verdicts: regret (default), loss, or an env's own metric."),
    ] = None,
    against: Annotated[
        str | None,
        Option(help="The class for class regret: constants, stumps, cells, linear or per-context."),
    ] = None,
    loss_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The possible losses of a Gymnasium env; optional."),
    ] = None,
    jobs: Annotated[
        int | None, Option(help="The number of worker processes; -1 uses every core. Default: 1.")
    ] = None,
    dask: Annotated[
        str | None, Option(metavar="ADDRESS", help="Play the runs on this Dask scheduler.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder for the results. Runs already in it are not repeated.")
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Repeat every run, even if --out already holds it.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Also reuse the stored runs of your own agents and envs.")
    ] = False,
    save_logs: Annotated[
        Path | None, Option(help="A folder for each run's log of rounds, for `cb-gym evaluate`.")
    ] = None,
    log_format: Annotated[
        str | None, Option(help="The format of --save-logs: parquet (default) or vw.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Compare agents on environments. With no options, run the default comparison.

    `cb-gym list` names the envs, agents and suites, with their settings. For example:

    \b
      cb-gym run --env cb_gym/Digits-v0 --agent linucb --agent ppo --out DIR
      cb-gym run --suite field --agent my_module:Mine
      cb-gym run --data FILE --label COLUMN --agent auto
      cb-gym run --log FILE --action COLUMN --reward COLUMN --agent linucb
    """
    from ..runner.plan.experiment_file import read_experiment

    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For my_module:Mine-v0. Last, so that it hides no library.
    envs: list[Any] = list(env or ())
    for_log = {name: table[name] for name in table if log is not None and name in _OF_LOGS_TOO}
    if not data and (stray := [name for name in table if name not in for_log]):
        flag = flag_of(stray[0], table[stray[0]])
        raise InputError(f"{flag} describes a table; give its file with --data.")
    if budget and not data:
        raise InputError('--budget is for --data. Give an env its own, as in "ID(budget=[2, 5])".')
    budgets = [{"budget": each} for each in budget or ()] or [{}]
    envs += [_table_env(path, table | each) for path in data or () for each in budgets]
    if simulate:
        if log is None:
            raise InputError("--simulate needs a log; give its file with --log.")
        envs.append(gym.make("cb_gym/Simulated-v0", log=log, **replay, **for_log))
        note(str(envs[-1].unwrapped.problem.fit))
    elif log is not None:
        envs.append(gym.make("cb_gym/Replay-v0", log=log, **replay, **for_log))
    elif replay:
        flag = flag_of(*next(iter(replay.items())))
        raise InputError(f"{flag} describes a log; give its file with --log.")
    delays = [int(each) if each.strip().isdecimal() else each for each in delay or ()] or None
    given = {
        "agents": agent, "rounds": rounds, "seeds": seeds, "batch": batch or None, "delay": delays,
        "pick_best": pick_best or None, "tuning_seeds": tuning_seeds, "against": against,
        "loss_range": loss_range, "jobs": jobs, "dask": dask, "out": out, "logs": save_logs,
        "log_format": log_format, "fresh": fresh, "test_rounds": test_rounds, "holdout": holdout,
        "test_every": test_every, "redraw_instance": redraw_instance or None,
        "judge_by": judge_by, "resume": resume,
    }  # fmt: skip
    settings: dict[str, Any] = {"envs": DEFAULT_ENVS} if file is None else read_experiment(file)
    if envs or suite:
        settings |= {"envs": envs or None, "suite": suite}
    settings |= {name: value for name, value in given.items() if value is not None}
    if tuning_seeds is not None and not settings.get("pick_best"):
        raise InputError("--tuning-seeds is for picking a sweep's best setting; add --pick-best.")
    if log_format is not None and save_logs is None:
        raise InputError("--log-format is for the logs that runs write; add --save-logs DIR.")
    baselines = [name for each in suite or () if each in NAMED for name in NAMED[each].baselines]
    if baselines and (agent or "agents" not in settings):
        own = agent or ["auto"]
        beside = [name for name in dict.fromkeys(baselines) if name not in map(str.strip, own)]
        settings["agents"] = own if no_baselines else own + beside
    if "agents" not in settings:
        settings["agents"] = _default_agents()
        if settings["envs"] is DEFAULT_ENVS:
            settings.setdefault("rounds", DEFAULT_ROUNDS)
    _run_and_show(settings, json)


def _table_env(path: Path, table: dict[str, Any]) -> gym.Env:
    env: Any = gym.make("cb_gym/Table-v0", data=path, **table)
    if not table.keys() & {"label", "costs", "rewards"}:
        columns = env.unwrapped.problem.table.columns
        if labels := [repr(each.name) for each in columns if each.kind == "label"]:
            note(f"The label of {path} is {first_few(labels)}; --label chooses another.")
    return env


def _run_and_show(settings: dict[str, Any], json: bool) -> None:
    from ..runner.experiment import run
    from ..runner.progress import notices

    out = settings.get("out")
    try:
        # Whatever an agent prints must not end up in the JSON.
        with notices(), contextlib.redirect_stdout(sys.stderr):
            results = run(**settings)
    except KeyboardInterrupt:
        how = "--resume in place of --fresh" if settings["fresh"] else "--resume"
        kept = f"Finished runs are in {out}; the same command with {how} goes on from there."
        note(f"Stopped. {'With --out DIR, finished runs are kept.' if out is None else kept}")
        raise Exit(_INTERRUPTED) from None
    except CBGymError as error:
        if (finished := getattr(error, "results", None)) and finished.runs:
            _show(finished, settings, json)
        for details in getattr(error, "__notes__", ()):
            note(details)
        raise
    _show(results, settings, json)


def _show(results: Any, settings: dict[str, Any], json: bool) -> None:
    if json:
        chosen = {(pick.env, pick.agent): {"chosen": pick.chosen} for pick in results.picks}
        rows = results.summary().to_dict("records")
        rows = [row | chosen.get((row["env"], row["agent"]), {}) for row in rows]
        print_json(rows + [_misfit_row(results, each, rows[0]) for each in results.misfits])
    else:
        print_results(results)
        print_families(results)
    for line in _whereabouts(settings):
        note(line)


def _misfit_row(results: Any, misfit: Any, columns: Iterable[str]) -> dict[str, Any]:
    """A row of the summary with no seeds and no measures."""
    known = {"env": misfit.env, "agent": misfit.agent, "seeds": 0}
    for name, table in (("suite", "suites"), ("family", "families")):
        known[name] = results.experiment.get(table, {}).get(misfit.env) or None
    return {name: known.get(name) for name in columns} | {"misfit": misfit.reason}


def _whereabouts(settings: dict[str, Any]) -> Iterator[str]:
    from ..runner.store.folder import GRID, PLOT, REPORT

    if "logs" in settings:
        yield f"Logs: {settings['logs']}"
    if "out" not in settings:
        yield "Add --out DIR to keep the results, with a plot and a report."
        return
    for what, name in (("Plot", PLOT), ("Grid", GRID), ("Report", REPORT)):
        if (path := Path(settings["out"], name).expanduser()).exists():
            yield f"{what}: {path}"


def _default_agents() -> list[str]:
    available = []
    for name in DEFAULT_AGENTS:
        try:
            make_agent(name)
            available.append(name)
        except MissingExtraError as error:
            warn(f"Leaving out {name}. {error}")
    return available
