import threading

import gymnasium as gym
import numpy as np
import pytest
from helpers import FixedMeans, Parity

import cb_gym


class OwnGenerator(FixedMeans):
    def draw(self, rng, rounds):
        return super().draw(np.random.default_rng(), rounds)


class GlobalGenerator(FixedMeans):
    def draw(self, rng, rounds):
        np.random.seed(rounds.start)  # noqa: NPY002
        return super().draw(rng, rounds)


class DependsOnTheRange(FixedMeans):
    def block(self, seed, start, stop):
        return self.draw(np.random.default_rng(seed), range(start, stop))


class WrongMeans(FixedMeans):
    def draw(self, rng, rounds):
        block = super().draw(rng, rounds)
        return cb_gym.Block(block.contexts, block.losses, block.expected + np.array([0, 0.1]))


class ReversedMeans(FixedMeans):
    """Right on average, and wrong in each context."""

    def draw(self, rng, rounds):
        x = rng.random((len(rounds), 2))
        return cb_gym.Block(x, rng.random(x.shape) < x, 1 - x)


class WideContexts(FixedMeans):
    def draw(self, rng, rounds):
        block = super().draw(rng, rounds)
        return cb_gym.Block(3 * block.contexts, block.losses)


class Locked(FixedMeans):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class KeepsItsAdversary(FixedMeans):
    seen = 0

    def adversary(self, seed):
        return self

    def react(self, block):
        return cb_gym.Block(block.contexts, np.full((1, 2), 1 / (1 + self.seen)))

    def observe(self, action):
        self.seen += 1


class Crashes(FixedMeans):
    def draw(self, rng, rounds):
        return {}["clicks"]


class Unseeded(Parity):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class OutsideItsSpace(Parity):
    observation_space = gym.spaces.Dict(
        bit=gym.spaces.Discrete(2), noise=gym.spaces.Box(2, 3, (3, 2))
    )


@pytest.mark.parametrize(
    ("problem", "fault"),
    [
        (OwnGenerator(), "same seed gave other rounds the second time"),
        (GlobalGenerator(), "global generator"),
        (DependsOnTheRange(), "differ when asked for on their own"),
        (WrongMeans(), r"arm 1 loses 0\.\d+ on average, but `expected` says 0\.3"),
        (ReversedMeans(), "In its better rounds"),
        (WideContexts(), r"outside spec\.bounds"),
        (Locked(), "cannot be copied or pickled"),
        (KeepsItsAdversary(), "fresh adversary"),
        (FixedMeans((0.5, 2)), "outside the declared range"),
        (Crashes(), "It raised KeyError: 'clicks'"),
        (FixedMeans, "not its class"),
        (Unseeded(), r"super\(\)\.reset\(seed=seed\)"),
        (OutsideItsSpace(), "outside the observation_space"),
        (Parity(terminated=False), "longer than one step"),
        (Parity(scale=np.nan), "finite number"),
        ("Lineer-v0", "Did you mean 'cb_gym/Linear-v0'"),
    ],
)
def test_a_fault_is_named(problem, fault):
    with pytest.raises(cb_gym.InputError, match=fault):
        cb_gym.check_problem(problem)


def test_all_faults_are_listed_at_once():
    class Both(WrongMeans, Locked):
        pass

    with pytest.raises(cb_gym.InputError, match=r"(?s)Both failed.*expected.*pickled"):
        cb_gym.check_problem(Both())


@pytest.mark.parametrize(
    "problem",
    [
        FixedMeans(),
        Parity(),
        "cb_gym/Linear-v0(noise='heavy', drift='gradual', available=0.5)",
        "cb_gym/ArmFeatures-v0(drift='gradual', drift_every=700)",
        "cb_gym/Adaptive-v0(drift='gradual', drift_every=20, available=0.5)",
        cb_gym.Drift(cb_gym.Masked(FixedMeans((0.1, 0.5, 0.9))), "gradual"),
    ],
)
def test_a_sound_problem_passes(problem):
    assert cb_gym.check_problem(problem) is None


def test_a_global_seed_is_named_each_time_and_leaves_the_callers_generator_alone():
    np.random.seed(0)  # noqa: NPY002
    for _ in range(2):
        with pytest.raises(cb_gym.InputError, match="global generator"):
            cb_gym.check_problem(GlobalGenerator())
    assert np.random.random() == np.random.RandomState(0).random()  # noqa: NPY002
