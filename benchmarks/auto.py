"""`auto` against tuned Vowpal Wabbit, by every way in: as a table, beside text, and live.

python benchmarks/auto.py --field DIR ... --marks FILE ... [--tables DIR ...] [--only PART ...]

Each folder is a suite whose index.csv gives each problem's family. The marks are CSVs with each
name's vw_tuned regret a round; a folder of labelled tables has its own vw.csv.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from regret import add_run_options, measure

import cb_gym
from cb_gym.core.settings import parse_call
from cb_gym.envs.suites import suite_envs

PARTS = ("field", "words", "live", "candidates", "text", "numbers", "tables")
WORDS, VOCABULARY = 7, 2_000

Regret = Callable[[dict, argparse.Namespace], float]


def read_problems(folders: list[Path], marks: list[Path]) -> pd.DataFrame:
    problems = pd.concat(pd.read_csv(each / "index.csv", index_col="name") for each in folders)
    envs = {name: env for each in folders for name, env in suite_envs(each).items()}
    return problems.assign(
        settings=pd.Series({name: parse_call(env)[1] for name, env in envs.items()}),
        vw_tuned=pd.concat(pd.read_csv(each, index_col="name").vw_tuned for each in marks),
    )


def as_a_table(settings: dict, options: argparse.Namespace) -> float:
    row = measure(gym.make("cb_gym/Table-v0", **settings), options.agent, options)
    return row.regret / row.rounds


def beside_random_words(settings: dict, options: argparse.Namespace) -> float:
    table = pd.read_csv(settings["data"])
    drawn = np.random.default_rng(0).integers(VOCABULARY, size=(len(table), WORDS))
    notes = pd.Series([" ".join(f"word{each}" for each in row) for row in drawn], name="note")
    return as_a_table(settings | {"data": pd.concat([notes, table], axis=1)}, options)


def beside_random_numbers(settings: dict, options: argparse.Namespace) -> float:
    table, rng = pd.read_csv(settings["data"]), np.random.default_rng(0)
    added = {"letter": rng.choice(list("abcd"), len(table)), "number": rng.normal(size=len(table))}
    return as_a_table(settings | {"data": pd.concat([pd.DataFrame(added), table], axis=1)}, options)


def through_a_decider(settings: dict, options: argparse.Namespace) -> float:
    """It is told nothing of the columns, and gets each row as a record."""
    problem = gym.make("cb_gym/Table-v0", **settings | {"shuffle": False}).unwrapped.problem
    arms = list(problem.spec.arm_names)
    records = pd.read_csv(settings["data"]).drop(columns=arms).to_dict("records")
    total = 0.0
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        block, order = problem.block(seed, 0, len(records)), np.arange(len(records))
        if settings.get("shuffle", True):
            np.random.default_rng(seed).shuffle(order)
        regrets = block.expected - block.expected.min(axis=1, keepdims=True)
        with (
            tempfile.TemporaryDirectory() as folder,
            cb_gym.Decider.create(
                Path(folder, "live.db"), options.agent, arms, floor=0, seed=seed, durable=False
            ) as decider,
        ):
            for row in order.tolist():
                decision = decider.decide(records[row])
                decider.reward(decision.id, -block.losses[row, arm := arms.index(decision.arm)])
                total += regrets[row, arm]
    return total / options.seeds / len(records)


def report(title: str, problems: pd.DataFrame, regret: Regret, options: argparse.Namespace) -> None:
    print(title)
    ratios = []
    for name, problem in problems.iterrows():
        ratios.append(regret(problem.settings, options) / problem.vw_tuned)
        print(f"  {name:16}{ratios[-1]:5.2f}", flush=True)
    mean = np.exp(np.log(ratios).mean())
    print(f"{mean:.3f}× vw_tuned on {len(ratios)} problems, and {max(ratios):.2f}× at worst\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", type=Path, nargs="+", required=True)
    parser.add_argument("--marks", type=Path, nargs="+", required=True)
    parser.add_argument("--tables", type=Path, nargs="+", default=[])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--problems", nargs="+", help="default: all")
    add_run_options(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb_gym.CBGymWarning)
    every = read_problems(options.field, options.marks)
    every = every.loc[options.problems or every.index]
    is_long, has_text = every.settings.map(lambda x: "round_id" in x), every.family == "text"
    plain, text = every[~is_long & ~has_text], every[has_text]
    marks = [each / "vw.csv" for each in options.tables]
    tables = read_problems(options.tables, marks) if marks else every[:0]
    for part, title, problems, regret in (
        ("field", "Problems without text", plain, as_a_table),
        ("words", "The same, with a column of random words", plain, beside_random_words),
        ("live", "The same, through a Decider", plain, through_a_decider),
        ("candidates", "Problems of candidates", every[is_long], as_a_table),
        ("text", "Problems with text", text, as_a_table),
        ("numbers", "The same, with two random columns", text, beside_random_numbers),
        ("tables", "Labelled tables", tables, as_a_table),
    ):
        if part in options.only and len(problems):
            report(title, problems, regret, options)


if __name__ == "__main__":
    main()
