"""Times each kind of problem through each interface, beside its plain path.

    python benchmarks/corners.py [--only grid marks growth]

All times are CPU time, warm, and the least of three. `grid` is in microseconds a round of
`squarecb`, with the multiple of plain arms' time in the same column.
"""

import argparse
import itertools
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import cb_agents
import cb_gym

AGENT = "squarecb"
FOLDER = Path((_scratch := tempfile.TemporaryDirectory()).name)
NUMBERS = itertools.count()
SLATE = {"n_arms": 20, "slate": 3}
# Each kind's id, its settings and those of a run.
KINDS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "arms": ("Logistic", {"n_arms": 20}, {}),
    "sparse": ("Topics", {"sparse": True}, {}),
    "candidates": ("AdPlacement", {}, {}),
    "slates": ("Logistic", SLATE, {}),
    "intervals": ("DynamicPricing", {}, {}),
    "budgets": ("Routing", {}, {}),
    "delays": ("Logistic", {"n_arms": 20}, {"delay": cb_gym.Delay(300)}),
    "adversaries": ("Adaptive", {}, {}),
    "replay": ("Replay", {}, {}),
}

Job = Callable[[int], Any]
"""Does so many rounds or rows of work."""


def microseconds(job: Job, count: int = 0) -> float:
    """A round. Without a `count`, of as many as take a tenth of a second."""

    def timed(count: int) -> float:
        began = time.process_time()
        job(count)
        return time.process_time() - began

    timed(count or 500)
    if not count:
        count = 500
        while timed(count) < 0.1:
            count *= 4
    return min(timed(count) for _ in range(3)) / count * 1e6


def uniform_log(rows: int, arms: int = 4) -> cb_gym.Log:
    rng = np.random.default_rng(0)
    contexts, actions = rng.normal(size=(rows, 8)), rng.integers(arms, size=rows)
    rewards = rng.random(rows) < 0.3 + 0.2 * (contexts[np.arange(rows), actions % 8] > 0)
    return cb_gym.Log(contexts, actions, np.full(rows, 1 / arms), rewards=rewards, n_arms=arms)


def make(kind: str, **more: Any) -> gym.Env:
    name, settings, _ = KINDS[kind]
    more |= {"log": uniform_log(400_000)} if kind == "replay" else {}
    return gym.make(f"cb_gym/{name}-v0", **settings | more)


def through_run(env: Any, agent: str = AGENT, **settings: Any) -> Job:
    return lambda rounds: cb_gym.run(env, agent, rounds, 1, progress=False, **settings)


def by_hand(env: gym.Env) -> Job:
    def play(rounds: int) -> None:
        (agent := cb_agents.make(AGENT)).reset(env, rounds, seed=0)
        context, info = env.reset(seed=0)
        masked = agent.spec.masked
        for _ in range(rounds):
            decision = agent.act(context, info.get("action_mask") if masked else None)
            _, reward, terminated, _, info = env.step(decision.action)
            if terminated:
                spent = {"spend": info["spend"]} if "spend" in info else {}
                agent.update(decision, info.get("slot_losses", -reward), **spent)
            context, info = env.reset()

    return play


def vectorised(kind: str) -> Job:
    name, settings, _ = KINDS[kind]
    envs = gym.make_vec(f"cb_gym/{name}-v0", 100, **settings)
    envs.reset(seed=0)
    actions = envs.action_space.sample()
    return lambda rounds: [envs.step(actions) for _ in range(rounds // 100)]


class Own(gym.Env):
    """A user's env, as cheap as one can be."""

    observation_space = gym.spaces.Box(0, 1, (8,))
    loss_range = (0, 1)

    def __init__(self, action_space: gym.Space) -> None:
        self.action_space = action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.context = self.np_random.random(8, np.float32)
        return self.context, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return self.context, -float(self.np_random.random() < self.context[0]), True, False, {}


def logged(kind: str) -> Job:
    """Writing a run's log, reading it and valuing a policy on it."""

    def job(rounds: int) -> None:
        through_run(env, logs=(folder := FOLDER / str(next(NUMBERS))), **KINDS[kind][2])(rounds)
        cb_gym.evaluate(next(folder.rglob("*.parquet")), "uniform")

    env = make(kind)
    return job


def records(kind: str, numbers: int = 5) -> list[tuple[dict[str, Any], Any]]:
    """Each with the arms that it offers, if any."""
    rng, made = np.random.default_rng(0), []
    for _ in range(500):
        record = {"town": f"t{rng.integers(9)}", **{f"n{at}": rng.normal() for at in range(5)}}
        if kind == "sparse":
            record["note"] = " ".join(f"w{each}" for each in rng.integers(3000, size=7))
        arms = [
            {"id": f"item{each}", **{f"f{at}": rng.random() for at in range(numbers)}}
            for each in rng.choice(1000, 10 * (kind == "candidates"), replace=False)
        ]
        made.append((record, arms or None))
    return made


def on_records(kind: str, numbers: int = 5) -> Job:
    rounds, agent = records(kind, numbers), cb_agents.make(AGENT)
    if kind == "candidates":
        rows = [x | arm | {"round": at} for at, (x, arms) in enumerate(rounds) for arm in arms]
        table = {"round_id": "round", "arm_id": "id", "costs": "y"}
    else:
        rows = [record for record, _ in rounds]
        table = {"label": "y"} | {"slates": {"slate": 3}, "intervals": {"continuous": True}}.get(
            kind, {}
        )
    frame = pd.DataFrame(rows).assign(y=np.arange(len(rows)) % 20)
    agent.reset(gym.make("cb_gym/Table-v0", data=frame, **table), seed=0)
    loss = np.ones(3) if kind == "slates" else 1.0

    def play(count: int) -> None:
        for record, arms in itertools.islice(itertools.cycle(rounds), count):
            agent.update(agent.act(record, arms=arms), loss)

    return play


def live(kind: str) -> Job:
    arms = {"arms": [*range(20)]}
    settings = {
        "candidates": {},
        "slates": arms | {"slate": 3},
        "intervals": {"action_range": (0, 1)},
        "budgets": arms | {"budget": 0.5},
        "delays": arms | {"timeout": 0.05},
    }.get(kind, arms)
    decider = cb_gym.Decider.create(
        FOLDER / f"{next(NUMBERS)}.db", AGENT, durable=False, **settings
    )
    rounds, spent = records(kind), {"spend": 0.4} if kind == "budgets" else {}

    def play(count: int) -> None:
        for at, (record, arms) in enumerate(itertools.islice(itertools.cycle(rounds), count)):
            reward = [at % 2, 0, 0] if kind == "slates" else at % 2
            decider.reward(decider.decide(record, arms).id, reward, **spent)

    return play


def cells(kind: str) -> Iterator[tuple[str, Callable[[], Job], int]]:
    """Those that such a problem has: the interface, what makes its job, and any fixed size."""
    timing, size = KINDS[kind][2], 50_000 * (kind == "replay")
    yield "run", lambda: through_run(make(kind), **timing), size
    if kind != "delays":
        yield "hand loop", lambda: by_hand(make(kind)), 0
    if kind not in ("delays", "replay", "adversaries"):
        yield "vector env", partial(vectorised, kind), 0
    if kind in ("arms", "intervals", "delays"):
        space = gym.spaces.Box(0, 1, (1,)) if kind == "intervals" else gym.spaces.Discrete(20)
        yield "own env", lambda: through_run(Own(space), **timing), 0
    if kind in ("arms", "sparse", "candidates", "slates", "intervals"):
        yield "records", partial(on_records, kind), 0
    if kind != "replay":
        yield "logs", partial(logged, kind), 4000
    if kind not in ("adversaries", "replay"):
        yield "Decider", partial(live, kind), 1000


def grid() -> None:
    times = pd.DataFrame(
        {kind: {name: microseconds(job(), n) for name, job, n in cells(kind)} for kind in KINDS}
    ).T
    shown = times.map("{:.3g}".format) + (times / times.loc["arms"]).map(" ({:.2g}×)".format)
    print(shown.where(times.notna(), "").to_string(), end="\n\n")


def marks() -> None:
    def evaluation(arms: int) -> Job:
        log = uniform_log(100_000, arms)
        return lambda _: cb_gym.evaluate(log, 0)

    def exp4(name: str) -> float:
        return microseconds(through_run(f"cb_gym/{name}-v0", "exp4"))

    own, plain = Own(gym.spaces.Discrete(4)), make("arms", n_arms=4)
    ratios = {
        "A slate of 3 from 20, against one arm": [
            microseconds(through_run(make(kind))) for kind in ("slates", "arms")
        ],
        "exp4 on Adaptive-v0, against Switching-v0": [exp4("Adaptive"), exp4("Switching")],
        "run on a user's env, against a hand loop": [
            microseconds(each(own), 20_000) for each in (through_run, by_hand)
        ],
        "evaluate with 1,000 arms, against 100": [
            microseconds(evaluation(arms), 100_000) for arms in (1000, 100)
        ],
        "A row of a replay, against a round of run": [
            microseconds(through_run(make("replay")), 100_000) / 4,
            microseconds(through_run(plain), 400_000),
        ],
        "10 candidates of 46 numbers as dicts, against a record": [
            microseconds(on_records("candidates", 46)),
            microseconds(on_records("arms")),
        ],
    }
    for work, (ours, base) in ratios.items():
        print(f"{work:56}{ours:9.2f} µs{base:9.2f} µs{ours / base:7.1f}×")


def growth() -> None:
    print("\nAt ten times the size: time, and peak memory, as multiples")
    for kind in KINDS:
        sizes = {"rounds": (through_run(make(kind), **KINDS[kind][2]),) * 2}
        if kind not in ("replay", "intervals", "budgets"):
            envs = make(kind, n_arms=8), make(kind, n_arms=80)
            sizes["arms"] = tuple(through_run(each, **KINDS[kind][2]) for each in envs)
        for name, jobs in sizes.items():
            seconds, peaks = [], []
            for job, count in zip(jobs, (5000, 50_000 if name == "rounds" else 5000), strict=True):
                seconds.append(microseconds(job, count) * count)
                tracemalloc.start()
                job(count)
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()
            print(f"{kind:12}{name:8}{seconds[1] / seconds[0]:6.1f}{peaks[1] / peaks[0]:6.1f}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (grid, marks, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for part in parser.parse_args().only:
            parts[part]()
