"""The cost of live decisions, for 8 arms and a record of 10 fields, as ratios in one run.

    python benchmarks/live.py [--only stored,stalls,...] [--folder DIR] [--postgres URL]

It needs the extra `peers`. Files go in `--folder`, whose disk decides what a commit costs. With
`--postgres`, it makes and drops the schemas cb_gym_benchmark_* in that database.
"""

import argparse
import contextlib
import heapq
import json
import sqlite3
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
from sklearn import datasets

import cb_gym
from cb_gym import Decider
from cb_gym.live.lift import cumulative_lift

ARMS = list("abcdefgh")
HOUR, DAY = 3600, 86_400
DECISIONS = 50_000
Work = Callable[[], Any]


def customers(count: int) -> pd.DataFrame:
    """Four real numbers, a whole one, and five categories of six values."""
    rng, values = np.random.default_rng(0), np.array(list("uvwxyz"))
    numbers = {f"number {at}": rng.normal(50, 9, count) for at in range(4)}
    categories = {f"category {at}": rng.choice(values, count) for at in range(5)}
    return pd.DataFrame(numbers | {"age": rng.integers(18, 80, count)} | categories)


def best_arm(record: dict[str, Any]) -> str:
    return ARMS[
        4 * (record["number 0"] > 50) + 2 * (record["age"] > 48) + (record["category 0"] > "w")
    ]


def trained_squarecb() -> Any:
    table = customers(3000)
    table["arm"] = [*map(best_arm, table.to_dict("records"))]
    env = gym.make("cb_gym/Table-v0", data=table, label="arm")
    return cb_gym.run(env, "squarecb", seeds=1, keep_agents=True, progress=False).agent()


def in_turns(*works: Work, clock: Callable[[], float] = time.process_time) -> list[float]:
    """Median seconds, after a turn that warms the caches."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(8):
        for work, own in zip(works, seconds, strict=True):
            began = clock()
            work()
            own.append(clock() - began)
    return [statistics.median(own[1:]) for own in seconds]


def over_a_run(*works: Callable[[list[Any]], Any], clock: Callable[[], float]) -> list[float]:
    """Each one's seconds for all of `DECISIONS` records, in turns of 500. Refits count."""
    records, seconds = customers(DECISIONS).to_dict("records"), [0.0] * len(works)
    with tempfile.TemporaryDirectory() as folder, Decider.create(f"{folder}/a", arms=ARMS) as first:
        serve(first, records[:600])  # Kernels and libraries load.
    for start in range(0, DECISIONS, 500):
        for at, work in enumerate(works):
            began = clock()
            work(records[start : start + 500])
            seconds[at] += clock() - began
    return seconds


def show(what: str, ours: float, peer: str, theirs: float, goal: str, count: float = 1) -> None:
    each = 1e6 / count
    print(
        f"{what:46}{ours * each:10,.2f} µs   {peer:22}{theirs * each:10,.2f} µs"
        f"{ours / theirs:8.2f}×   ({goal})",
        flush=True,
    )


def serve(decider: Decider, records: list[dict[str, Any]]) -> None:
    for record in records:
        decision = decider.decide(record)
        decider.reward(decision.id, float(decision.arm == best_arm(record)))


def against_gittins(_: Path) -> None:
    import gittins

    agent, records = trained_squarecb(), customers(5000).to_dict("records")
    state, candidates = gittins.create(bits=12, horizon=3600.0), [(arm, {}) for arm in ARMS]
    rounds = [(record, best_arm(record)) for record in records]

    def ours() -> None:
        for record, best in rounds:
            decision = agent.act(record)
            agent.update(decision, float(decision.arm != best))

    def theirs() -> None:
        for record, best in rounds:
            made = gittins.decide(state, record, candidates, 0.0, "benchmark")
            gittins.learn(state, made.decision_id, float(ARMS[made.chosen] == best), 0.0)

    own, other = in_turns(ours, theirs)
    show("act on a record + update, squarecb", own, "gittins", other, "at most 1.2×", len(records))


def stored(folder: Path) -> None:
    """Each against commits of the same record with the same journal and the same safety."""
    agents = {
        "auto": {"arms": ARMS},
        "trained squarecb": {"agent": trained_squarecb()},
    }
    for durable, level in ((True, "FULL"), (False, "NORMAL")):
        with contextlib.ExitStack() as opened:
            bare = sqlite3.connect(folder / f"bare-{level}.db", isolation_level=None)
            opened.callback(bare.close)
            bare.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {level}; CREATE TABLE t (a)"
            )
            works = [partial(commit_twice, bare)]
            for name, settings in agents.items():
                path = folder / f"{name}-{level}.db"
                decider = opened.enter_context(Decider.create(path, durable=durable, **settings))
                works.append(partial(serve, decider))
            # Waiting for the disk takes no CPU time.
            commits, *own = over_a_run(
                *works, clock=time.perf_counter if durable else time.process_time
            )
        for name, seconds in zip(agents, own, strict=True):
            what = f"decide + reward, {name}{'' if durable else ', not durable'}"
            show(what, seconds, f"two commits, {level}", commits, "at most 3×", DECISIONS)


def commit_twice(connection: Any, records: list[Any], mark: str = "?") -> None:
    text = json.dumps(records[0])  # Once, so that the commits are bare.
    for _ in records:
        connection.execute(f"INSERT INTO t VALUES ({mark})", (text,))
        connection.execute(f"INSERT INTO t VALUES ({mark})", ("1.0",))


def on_postgres(url: str) -> None:
    """By the wall clock, since the server does part of the work."""
    import psycopg

    joined = f"{url}{'&' if '?' in url else '?'}"
    for durable, level in ((True, "on"), (False, "off")):
        with psycopg.connect(url, autocommit=True) as bare:
            bare.execute(f"CREATE SCHEMA cb_gym_benchmark_bare; SET synchronous_commit = {level}")
            try:
                bare.execute("SET search_path = cb_gym_benchmark_bare; CREATE TABLE t (a TEXT)")
                own = f"{joined}decider=benchmark_own"
                with Decider.create(own, "auto", ARMS, durable=durable) as decider:
                    commits, seconds = over_a_run(
                        partial(commit_twice, bare, mark="%s"),
                        partial(serve, decider),
                        clock=time.perf_counter,
                    )
            finally:
                bare.execute(
                    "DROP SCHEMA IF EXISTS cb_gym_benchmark_bare, cb_gym_benchmark_own CASCADE"
                )
        what = f"decide + reward, PostgreSQL{'' if durable else ', not durable'}"
        show(what, seconds, "two commits", commits, "at most 3×", DECISIONS)


def stalls(folder: Path) -> None:
    """The deciding thread's CPU time. Where only hits are reported, another thread refits."""
    records = customers(DECISIONS).to_dict("records")
    for stream in ("all rewarded", "only hits"):
        rng, path, times = np.random.default_rng(0), folder / f"{stream}.db", []
        with Decider.create(path, "auto", ARMS, durable=False) as decider:
            for record in records:
                began = time.thread_time(), time.perf_counter()
                decision = decider.decide(record)
                times.append((time.thread_time() - began[0], time.perf_counter() - began[1]))
                hit = rng.random() < (0.3 if decision.arm == best_arm(record) else 0.1)
                if hit or stream == "all rewarded":
                    decider.reward(decision.id, float(hit))
        (most, waited), usual = np.max(times, axis=0), np.median(times, axis=0)[0]
        what = f"slowest decide, {stream}, not durable"
        show(what, most, "the median", usual, f"at most 50×; {waited * 1e3:.0f} ms by the wall")


def room(folder: Path) -> None:
    def offers(count: int) -> list[dict[str, Any]]:
        return [{"id": at, "size": at % 7 + 0.5} for at in range(count)]

    def work(decider: Decider) -> None:
        for at in range(200):
            decider.reward(decider.decide({"age": at % 50}, few).id, at % 2)

    few, deciders = offers(10), [Decider.create(folder / x, durable=False) for x in ("wide", "not")]
    work(deciders[0]), work(deciders[1])
    deciders[0].reward(deciders[0].decide({"age": 31}, offers(10_000)).id, 1)
    after, without = in_turns(*(partial(work, each) for each in deciders))
    show("10 candidates, after a round of 10,000", after, "with none", without, "about 1×", 200)


def month(path: Path, seed: int, arms: dict[str, tuple[float, float, int]]) -> list[float]:
    """Each arm has a rate, a mean lag and a first day. Return the rate of each decision's arm."""
    rng, now, rates = np.random.default_rng(seed), [0.0], []
    queue: list[tuple[float, str]] = []
    first = [name for name, each in arms.items() if not each[2]]
    with (
        mock.patch("time.time", lambda: 1e9 + now[0]),  # noqa: PT008
        Decider.create(path, "auto", first, timeout=7 * DAY, seed=seed, durable=False) as decider,
    ):
        for moment in np.arange(30 * 300) * DAY / 300:
            while queue and queue[0][0] <= moment:
                now[0], id_ = heapq.heappop(queue)
                decider.reward(id_, 1)
            now[0] = float(moment)
            if moment and any(moment == each[2] * DAY for each in arms.values()):
                decider.configure(arms=[name for name, x in arms.items() if x[2] * DAY <= moment])
            rate, lag, _ = arms[(decision := decider.decide()).arm]
            rates.append(rate)
            if rng.random() < rate:
                heapq.heappush(queue, (now[0] + rng.exponential(lag), decision.id))
    return rates


def conversions(folder: Path) -> None:
    arms = {"a": (0.1, 6 * HOUR, 0), "b": (0.05, 6 * HOUR, 0), "c": (0.02, 6 * HOUR, 10)}
    rates = [np.mean(month(folder / f"month-{seed}.db", seed, arms)) for seed in range(20)]
    print(f"conversion rate {np.mean(rates):.2%} ± {np.std(rates) / 19**0.5:.2%}   (at least 9.2%)")
    arms = {"fast": (0.05, HOUR, 0), "slow": (0.1, 2 * DAY, 0)}
    last = [
        np.equal(month(folder / f"slow-{x}.db", x, arms)[-2100:], 0.1).mean() for x in range(10)
    ]
    print(f"a better, slower arm's last week {np.mean(last):.0%}, least {min(last):.0%}")


def looks(_: Path) -> None:
    """Equal arms, 300 decisions a day, a hold-out of a tenth, and 30 daily looks."""
    for population, is_revenue in ((10**6, False), (500, False), (500, True)):
        rng, days, shown = np.random.default_rng(0), np.arange(9000) // 300, 0
        for _run in range(400):
            units = np.unique(rng.integers(population, size=9000), return_inverse=True)[1]
            held_out, rates = rng.random(9000) < 0.1, rng.beta(0.5, 4.5, 9000)
            rewards = (rng.random(9000) < rates[units]) * rng.lognormal(0, is_revenue, 9000)
            found = cumulative_lift(rewards, held_out[units], units, days)
            shown += bool(((found.lift_low > 0) | (found.lift_high < 0)).any())
        what = f"{'amounts' if is_revenue else 'clicks'} of {population:,} units"
        print(f"runs that ever show a lift, {what}: {shown} of 400   (at most 20)")


def many(_: Path) -> None:
    agent, table = trained_squarecb(), customers(100_000)
    records = table.to_dict("records")

    def loop() -> None:
        for record in records:
            agent.act(record)

    forms = {"a frame": table, "a list of dicts": records}
    looped, *own = in_turns(loop, *(partial(agent.probabilities_many, x) for x in forms.values()))
    for form, seconds in zip(forms, own, strict=True):
        show("a loop of act", looped, f"many, {form}", seconds, "at least 30×", len(table))


def opening(folder: Path) -> None:
    """Opening replays the rewards since a snapshot, so it is timed at many points between two."""
    records = customers(100_000).to_dict("records")
    with Decider.create(folder / "long.db", "auto", ARMS, floor=0.05, durable=False) as long:
        serve(long, records)
        long.backup(folder / "short.db")
        for _ in range(9):
            serve(long, records)
        with Decider(folder / "short.db") as short:
            seconds = [0.0, 0.0]
            for _ in range(20):
                for side, decider in enumerate((long, short)):
                    serve(decider, records[:150])
                    began = time.process_time()
                    Decider(decider.path).close()
                    seconds[side] += time.process_time() - began
    show("opening after 10^6 decisions", seconds[0], "after 10^5", seconds[1], "at most 2×", 20)


def learning(folder: Path) -> None:
    """What learning the columns costs `auto`, against being given their encoder."""
    for name in ("wine", "breast_cancer", "digits"):
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        encoder, losses = cb_gym.Encoder.fit(table, drop="target"), []
        for own in (None, encoder):
            misses = []
            for seed in range(3):
                path, arms = folder / f"{name}-{seed}-{own is None}.db", table.target.unique()
                with Decider.create(
                    path, "auto", arms, encoder=own, floor=0, seed=seed, durable=False
                ) as decider:
                    for record in table.sample(frac=1, random_state=seed).to_dict("records"):
                        label, decision = record.pop("target"), decider.decide(record)
                        misses.append(decision.arm != label)
                        decider.reward(decision.id, not misses[-1])
            losses.append(statistics.fmean(misses))
        print(
            f"auto's loss on {name:16}{losses[0]:.3f} learning its columns, "
            f"{losses[1]:.3f} with an encoder"
        )


PARTS = {"gittins": against_gittins}
PARTS |= {
    x.__name__: x for x in (stored, stalls, room, conversions, looks, many, opening, learning)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--postgres")
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb_gym.CBGymWarning)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        for part in filter(None, options.only.split(",")):
            PARTS[part](Path(scratch))
    if options.postgres:
        on_postgres(options.postgres)
