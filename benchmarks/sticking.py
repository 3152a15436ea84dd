"""Every default agent on every id, to find the seeds on which it sticks.

python benchmarks/sticking.py [--data DIR] [--agent NAME ...] [--env ID ...] [--out FILE]

A figure is the regret in the second half of a run, over that of uniform play. A seed sticks if its
figure is above three times the agent's lower quartile, and 0.2 more than it. The folder holds the
files of the ids that need one, as `FILES` names them.
"""

import argparse
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import cb_gym
from cb_gym.envs.catalogue import CATALOGUE

ROUNDS = {
    20_000: "linucb lints ucb thompson glm-ucb glm-ts squarecb fastcb falcon regcb ucb1 bootstrap "
    "cover greedy smooth-igw exp3",
    4_000: "auto forest kernel-ucb corral exp4 exp4p exp4-ix exp3-policies explore-first "
    "epsilon-greedy-erm policy-elimination iltcb",
    1_000: "neural-ucb neural-linear vw",
}
AGENTS = {name: rounds for rounds, names in ROUNDS.items() for name in names.split()}
FILES = {
    "Mushroom-v0": "tables/mushroom.csv.gz",
    "Jester-v0": "bandit/jester-data-1.csv.gz",
    "Warfarin-v0": "bandit/warfarin.csv.gz",
    "Headlines-v0": "trials/upworthy.csv.gz",
}
NO_PROBLEM_OF_THEIR_OWN = ("Table-v0", "OpenML-v0", "Replay-v0")


def late_regret(env: gym.Env, agent: str, rounds: int, seeds: range) -> np.ndarray:
    """A round's mean, for each seed. A table is played once at most."""
    rounds = min(rounds, env.unwrapped.problem.spec.rows or rounds)
    curves = [run.curve for run in cb_gym.run(env, agent, rounds, seeds, progress=False).runs]
    half = np.searchsorted(curves[0].rounds, rounds // 2)
    late = np.array([each.regret[-1] - each.regret[half] for each in curves])
    return late / (rounds - curves[0].rounds[half])


def envs(names: list[str] | None, folder: Path | None) -> dict[str, gym.Env]:
    ids = [each.removeprefix("cb_gym/") for each in CATALOGUE if each.startswith("cb_gym/")]
    settings = {name: {"data": folder / file} for name, file in FILES.items() if folder}
    settings.get("Headlines-v0", {}).update(rounds_a_test=500)  # Else one test decides the figure.
    return {
        name: gym.make(f"cb_gym/{name}", **settings.get(name, {}))
        for name in names or ids
        if name not in NO_PROBLEM_OF_THEIR_OWN and (folder or name not in FILES)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--agent", nargs="+", default=list(AGENTS))
    parser.add_argument("--env", nargs="+", help="such as Wheel-v0; default: all")
    parser.add_argument("--rounds", type=int, help="default: by the agent's speed")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="develop on 100 and up")
    parser.add_argument("--out", type=Path, help="a CSV file, for every seed's figure")
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", cb_gym.CBGymWarning)
    problems = envs(options.env, options.data)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"{'agent':20}{'env':21}{'best':>7}{'median':>7}{'worst':>7}{'stuck':>6}")
    for agent in options.agent:
        rounds = options.rounds or AGENTS[agent.partition("(")[0]]
        for name, env in problems.items():
            try:
                late = late_regret(env, agent, rounds, seeds)
            except cb_gym.InputError:  # It does not take this kind of problem.
                continue
            late /= late_regret(env, "uniform", rounds, seeds[:3]).mean()
            rows[agent, name], quartile = late, np.quantile(late, 0.25)
            stuck = (late > max(3 * quartile, quartile + 0.2)).sum()
            figures = "".join(f"{each:7.3f}" for each in np.quantile(late, [0, 0.5, 1]))
            print(f"{agent:20}{name:21}{figures}{stuck or '':6}", flush=True)
        if options.out:
            pd.DataFrame(rows).T.to_csv(options.out)


if __name__ == "__main__":
    main()
