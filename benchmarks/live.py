"""The cost of live decisions, for 8 arms and a record of 10 fields, as ratios in one run.

    python benchmarks/live.py [--only gittins,stored,many,opening,learning] [--folder DIR]

It needs the extra `peers`. Files go in `--folder`, whose disk decides what a commit costs.
"""

import argparse
import contextlib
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

import gymnasium as gym
import numpy as np
import pandas as pd
from sklearn import datasets

import cb_gym
from cb_gym import Decider

ARMS = list("abcdefgh")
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
    show("act on a record + update, squarecb", own, "gittins", other, "at most 3×", len(records))


def stored(folder: Path) -> None:
    """Each against commits of the same record with the same journal and the same safety."""
    agents = {
        "auto": {"arms": ARMS},
        "trained squarecb": {"agent": trained_squarecb()},
    }
    for durable, level, count in ((True, "FULL", 300), (False, "NORMAL", 3000)):
        records = customers(count).to_dict("records")
        with contextlib.ExitStack() as opened:
            bare = sqlite3.connect(folder / f"bare-{level}.db", isolation_level=None)
            opened.callback(bare.close)
            bare.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {level}; CREATE TABLE t (a)"
            )
            works = [partial(commit_twice, bare, [*map(json.dumps, records)])]
            for name, settings in agents.items():
                path = folder / f"{name}-{level}.db"
                decider = opened.enter_context(Decider.create(path, durable=durable, **settings))
                works.append(partial(serve, decider, records))
            # Waiting for the disk takes no CPU time.
            commits, *own = in_turns(
                *works, clock=time.perf_counter if durable else time.process_time
            )
        for name, seconds in zip(agents, own, strict=True):
            what = f"decide + reward, {name}{'' if durable else ', not durable'}"
            show(what, seconds, f"two commits, {level}", commits, "at most 3×", count)


def commit_twice(connection: sqlite3.Connection, texts: list[str]) -> None:
    for text in texts:
        connection.execute("INSERT INTO t VALUES (?)", (text,))
        connection.execute("INSERT INTO t VALUES (?)", (1.0,))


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


PARTS = {"gittins": against_gittins} | {x.__name__: x for x in (stored, many, opening, learning)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb_gym.CBGymWarning)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        for part in options.only.split(","):
            PARTS[part](Path(scratch))
