"""`cb_gym.run`: every agent on every env with every seed."""

import contextlib
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar, cast

from ..core.errors import CBGymError, InputError, warn
from ..core.feedback import Delay
from ..core.settings import flag, one_of, whole_number
from ..core.spec import checked_loss_range
from ..policies.resolve import Policies
from ..report.results import Results, checked_judge
from .comparison import Comparison, seeds_for_tuning
from .plan.experiment_file import IN_PYTHON, read_experiment
from .plan.lineup import Rounds, agent_entries, env_entries
from .plan.task import LOG_FORMATS, Task, log_folders
from .plan.testing import Testing
from .plan.timings import Timings
from .play.holdout import check_testable
from .progress import Progress, progress_bar
from .store.archive import Archive
from .store.folder import checked_folder
from .suite import described, find_misfits, uniform_regrets
from .versions import installed_versions
from .workers.schedule import play_all

F = TypeVar("F", bound=Callable[..., Results])

MOST_RUNS = 1_000_000


def _or_from_file(run: F) -> F:
    """Let `envs` be a TOML file, whose settings yield to those given with it."""

    @functools.wraps(run)
    def either(envs: Any = None, *arguments: Any, **keywords: Any) -> Results:
        if isinstance(envs, PathLike) or (isinstance(envs, str) and envs.endswith(".toml")):
            given = inspect.signature(run).bind(envs, *arguments, **keywords).arguments
            return run(**read_experiment(given.pop("envs")) | given)
        return run(envs, *arguments, **keywords)

    return cast(F, either)


@_or_from_file
def run(
    envs: Any = None,
    agents: Any = None,
    rounds: Rounds = None,
    seeds: int | Iterable[int] = 5,
    jobs: int = 1,
    out: str | PathLike[str] | None = None,
    *,
    suite: Any = None,
    batch: int | Sequence[int] = 1,
    delay: int | Delay | Sequence[int | Delay] = 0,
    pick_best: bool = False,
    tuning_seeds: int = 3,
    against: Policies | None = None,
    loss_range: tuple[float, float] | None = None,
    keep_agents: bool = False,
    logs: str | PathLike[str] | None = None,
    log_format: str = "parquet",
    dask: Any = None,
    progress: bool | None = None,
    fresh: bool = False,
    test_rounds: int | None = None,
    holdout: float | None = None,
    test_every: int | None = None,
    redraw_instance: bool = False,
    judge_by: str = "regret",
    resume: bool = False,
) -> Results:
    """Compare agents. For a given seed, every agent meets the same rounds.

    Args:
        envs: ids, env objects or Problems: one, a list, or a dict from label to env. Or the path
            of a TOML file that holds these arguments.
        agents: names or agent objects, likewise. Objects are copied, never changed. A built-in
            agent that has learned plays on, and is labelled as trained; any other is reset.
            A list in a name sweeps that setting: "linucb(alpha=[0.1, 0.5, 1])", and so does
            `cb_gym.sweep`. A name may be your own "module:Class".
        rounds: for each run, or a dict from an env's label to its rounds. By default one pass
            over a table, and 10,000 otherwise, unless a suite gives its own.
        seeds: a count, or the seeds themselves.
        jobs: how many processes play runs at once; -1 uses every core.
        out: a folder where each run is stored as it ends, and found again by a later call.
            Without it nothing is written.
        suite: more envs: the name of a suite, a folder with an index.csv, or a list of those.
            An agent that does not fit one of them is listed in `misfits`, and the rest is played.
        batch, delay: losses reach the agent `batch` rounds at a time, `delay` rounds after the
            batch's last. A `Delay` is random. A list plays each env under each of its values.
        pick_best: report only each sweep's best setting on each env, picked on `tuning_seeds`
            seeds that are not reported.
        against: the policy class for `class_regret`, in place of the published one.
        loss_range: the possible losses, for envs that are not cb-gym problems. It is optional.
        keep_agents: keep each run's trained agent, for `results.agent(...)`.
        logs: a folder for each run's log of rounds, as ENV/AGENT/seed-N.parquet.
        log_format: "parquet", or "vw" for Vowpal Wabbit's text.
        dask: a Dask scheduler's address or a `Client`, whose workers then play the runs.
        progress: whether to show a bar on standard error. By default, on a terminal.
        fresh: play every run again, though `out` holds it.
        test_rounds: then test each agent, frozen and deterministic, on this many fresh rounds.
        holdout: the share of a table's rows that is kept from learning, and is its test.
        test_every: test along the way too, each time that so many rounds have been played.
        redraw_instance: give each seed its own `instance` of the problems that have that setting.
        judge_by: what decides verdicts, rankings and picks: "regret" on each env where it is
            known and else loss; "loss" everywhere; or an env's metric, as "latency" if lower is
            better and "-accuracy" if higher is.
        resume: reuse the runs in `out` of your own agents, envs and functions too. It is your
            word that their code, and all that it reads, is unchanged.

    Raises:
        InputError, RunError: if runs failed, once the others have finished; the first if the
            cause was bad input. The error's `results` holds those that finished.
    """
    seed_list, jobs = _seed_list(seeds), _job_count(jobs)
    timings = Timings(batch, delay)
    tuning = seeds_for_tuning(whole_number("tuning_seeds", tuning_seeds, 1, MOST_RUNS), seed_list)
    loss_range = None if loss_range is None else checked_loss_range(loss_range)
    keep_agents, fresh = flag("keep_agents", keep_agents), flag("fresh", fresh)
    if flag("resume", resume) and (fresh or out is None):
        raise InputError(
            "resume=True continues the runs in a folder, so it needs out= and cannot have "
            "fresh=True."
        )
    log_folder = None if logs is None else checked_folder("logs", logs).absolute()
    one_of("log_format", log_format, LOG_FORMATS)
    lineup = agent_entries(agents, flag("pick_best", pick_best))
    if pick_best and not any(agent.variants for agent in lineup):
        raise InputError('pick_best needs a sweep to pick from, as in "linucb(alpha=[0.1, 1])".')
    testing = Testing(test_rounds, holdout, test_every)
    redraw_instance = flag("redraw_instance", redraw_instance)
    entries = env_entries(envs, suite, rounds, against, loss_range, testing, redraw_instance)
    if not isinstance(judge_by, str) or all(env.in_blocks or env.replays for env in entries):
        checked_judge(judge_by, ["spend"] * any(env.spec.budget is not None for env in entries))
    if testing.rounds or testing.holdout:
        for agent in lineup:
            check_testable(agent)
    if loss_range is not None and all(env.in_blocks or env.replays for env in entries):
        warn(
            "loss_range is not used: it is for Gymnasium envs that declare none. Give a problem's "
            "range to cb_gym.register or its Spec, and a log's to cb_gym.read_log."
        )
    timed = [
        replace(env, label=timings.label(env.label, timing), timing=timing)
        for env, timing in itertools.product(entries, timings.each)
    ]
    pairs = [(env, agent) for env in timed for agent in lineup]
    count = sum(len(seed_list) + len(agent.variants) * len(tuning) for _, agent in pairs)
    if count > MOST_RUNS:
        raise InputError(f"That is {count:,} runs; the limit for one call is {MOST_RUNS:,}.")
    if rounds is None or isinstance(rounds, Mapping):
        named = {
            *(rounds or ()),
            *(env.label for env in entries if env.member and env.member.rounds),
        }
        rounds = {env.label: env.rounds for env in entries if env.label in named} or rounds
    else:
        rounds = entries[0].rounds
    experiment = {
        "envs": {env.label: env.text for env in entries},
        "agents": {agent.label: agent.text for agent in lineup},
        **described(entries, lineup, timings.each),
        "rounds": rounds,
        "seeds": seed_list,
        **timings.settings(),
        "against": against if against is None or isinstance(against, str) else IN_PYTHON,
        "loss_range": loss_range and list(loss_range),
        **testing.settings(),
        "redraw_instance": redraw_instance or None,
        "judge_by": judge_by,
        "pick_best": pick_best,
        "tuning_seeds": len(tuning),
        "versions": installed_versions(),
    }
    shown = timings.spelled_out(experiment)

    with contextlib.ExitStack() as stack:
        misfits = find_misfits(timed, lineup, logged=logs is not None)
        unfit = {(each.env, each.agent) for each in misfits}
        pairs = [(env, agent) for env, agent in pairs if (env.label, agent.label) not in unfit]
        count = sum(len(seed_list) + len(agent.variants) * len(tuning) for _, agent in pairs)
        bar = stack.enter_context(progress_bar(count, progress))
        client = archive = None
        if dask is not None:
            from .workers.cluster import connected

            client = stack.enter_context(connected(dask))
        folder = None if out is None else checked_folder("out", out).absolute()
        play = functools.partial(play_all, jobs=jobs, client=client, progress=Progress(None, 0))
        yardstick = uniform_regrets(timed, seed_list, play)
        if folder is not None:
            archive = Archive(
                folder, experiment, entries, lineup, fresh, resume, misfits, yardstick
            )
        comparison = Comparison(jobs, client, archive, bar, misfits, yardstick)
        try:
            if pick_best:
                pairs = comparison.tune(pairs, tuning, judge_by)
            tasks = []
            homes = log_folders(log_folder, timed, lineup) if log_folder else {}
            for (env, agent), seed in itertools.product(pairs, seed_list):
                log = homes[env.label, agent.label] / f"seed-{seed}.{log_format}" if homes else None
                tasks.append(Task(env, agent, seed, keep_agents, log))
            comparison.report(tasks)
        except CBGymError as error:
            error.results = comparison.results(shown)  # type: ignore[attr-defined]
            raise
    return comparison.results(shown)


def _seed_list(seeds: int | Iterable[int]) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return list(range(whole_number("seeds", seeds, most=MOST_RUNS)))
    if len(given := list(itertools.islice(seeds, MOST_RUNS + 1))) > MOST_RUNS:
        raise InputError(f"There are too many seeds; the limit for one call is {MOST_RUNS:,} runs.")
    listed = [whole_number("Each seed", seed, least=0, most=math.inf) for seed in given]
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be a count, or a list of distinct seeds, not {listed}.")
    return listed


def _job_count(jobs: int) -> int:
    if jobs != -1:
        return whole_number("jobs", jobs)
    import joblib

    return joblib.cpu_count()
