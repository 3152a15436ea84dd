"""Defaults on losses and features of any size, and where greed does not pay.

python benchmarks/units.py [--agent NAME ...]

Every figure is an agent's regret over that of uniform play.
"""

import argparse
import math

import gymnasium as gym
import numpy as np
import pandas as pd

import cb_gym

AGENTS = ("auto", "linucb", "lints", "glm-ts", "squarecb", "glm-ucb")
ROUNDS = 20_000
LARGEST_SALE = 2_000.0
RANGES = {
    "tight": (-LARGEST_SALE, 0.0),
    "100× wider": (-100 * LARGEST_SALE, 0.0),
    "infinite": (-math.inf, math.inf),
}


class Sales(cb_gym.RandomProblem):
    """Four segments, each with an offer of its own that sells at the better of two rates."""

    def __init__(self, loss_range, rates=(0.04, 0.10), sigma=1.0):
        self.spec = cb_gym.Spec(4, (4,), loss_range, bounds=(0, 1))
        self.rates, self.sigma = rates, sigma

    def draw(self, rng, rounds):
        segments = np.eye(4)[rng.integers(4, size=len(rounds))]
        chances = np.where(segments, self.rates[1], self.rates[0])
        sizes = 20 * rng.lognormal(-(self.sigma**2) / 2, self.sigma, chances.shape)
        sales = (rng.random(chances.shape) < chances) * np.minimum(sizes, LARGEST_SALE)
        return cb_gym.Block(segments, -sales, -20 * chances)  # The cap takes next to nothing.


class Customers(cb_gym.RandomProblem):
    """Income decides the best of three offers. Unix time and age mean nothing."""

    spec = cb_gym.Spec(3, (3,))

    def __init__(self, centres=(0, 0, 0), stds=(1, 1, 1)):
        self.centres, self.stds = np.array(centres), np.array(stds)

    def draw(self, rng, rounds):
        z = rng.standard_normal((len(rounds), 3))
        expected = 1 / (1 + np.exp(z[:, 1:2] * [-1.5, 0, 1.5] - [0, -0.5, 0]))
        losses = rng.random(expected.shape) < expected
        return cb_gym.Block(self.centres + self.stds * z, losses, expected)


def problems() -> dict[str, tuple[object, int]]:
    """Each problem, and how many seeds it is played on."""
    raw = Customers((1.7e9, 50_000, 45), (1e7, 20_000, 12))
    return {
        **{f"sales, {name} range": (Sales(each), 5) for name, each in RANGES.items()},
        "sales at 2.5% and 8.5%": (Sales(RANGES["infinite"], (0.025, 0.085)), 5),
        "sales, heavier tail": (Sales(RANGES["infinite"], sigma=1.5), 5),
        "MultiArmed-v0": (gym.make("cb_gym/MultiArmed-v0"), 20),
        "MultiArmed-v0(instance=3)": (gym.make("cb_gym/MultiArmed-v0", instance=3), 20),
        "clicks at 1% to 3%": (
            gym.make("cb_gym/MultiArmed-v0", means=[0.97, 0.98, 0.99, 0.99]),
            20,
        ),
        "features standardised": (Customers(), 5),
        "features in raw units": (raw, 5),
    }


def relative_regret(problem, agents, seeds) -> pd.Series:
    results = cb_gym.run(problem, [*agents, "uniform"], ROUNDS, seeds=seeds, progress=False)
    regret = results.summary().set_index("agent").regret
    return regret.drop("uniform") / regret["uniform"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", action="append", help=f"default: {', '.join(AGENTS)}")
    agents = parser.parse_args().agent or AGENTS
    rows = {name: relative_regret(each, agents, n) for name, (each, n) in problems().items()}
    print(pd.DataFrame(rows).T.round(3).to_string())
    print("Targets: under 0.5 on sales, alike within a tenth for each range; 0.15 on MultiArmed.")


if __name__ == "__main__":
    main()
