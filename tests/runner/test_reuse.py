"""A stored run is never passed off as current."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import Always
from matplotlib.figure import Figure

import cb_gym
from cb_agents import TrainWith, Uniform
from cb_gym.cli import main

ROUNDS = 100
ARMS = "cb_gym/MultiArmed-v0(means=(0, 1))"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cb_gym.Results, "plot", lambda self: Figure(figsize=(0.1, 0.1)))
    monkeypatch.setattr(cb_gym.Results, "report", lambda self, path: None)


def loss(agent, seeds=2, env=None, **settings):
    """By default, arm 0 always loses 0 and arm 1 always 1."""
    env = env or ARMS
    return cb_gym.run(env, {"it": agent}, ROUNDS, seeds, out="out", **settings).summary().loss[0]


def shown():
    return cb_gym.load_results("out").summary()[["seeds", "loss"]].to_numpy().tolist()


def configured():
    return int(Path("config.txt").read_text())


class Configured(Always):
    lock = threading.Lock()

    def act(self, context, mask=None):
        return cb_gym.Decision(configured())


class ConfiguredEnv(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, -float(configured()), True, False, {}


def train(env):
    while True:
        env.reset(), env.step(configured())


def functions():
    losses = lambda rng, x: [configured()] * 2  # noqa: E731
    cb_gym.register("Own-v0", n_arms=2, context=lambda rng: 0.0, losses=losses)
    return "Own-v0"


def mask():
    return cb_gym.Masked(ARMS, lambda context: np.arange(2) == configured())


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (Configured(), None),
        (TrainWith(train), None),
        ("uniform", ConfiguredEnv),
        ("uniform", functions),
        ("uniform", mask),
    ],
)
def test_your_own_code_is_played_again_unless_it_is_resumed(agent, env, capsys):
    env = env and env()
    Path("config.txt").write_text("1")
    assert loss(agent, 3, env) == 1
    Path("config.txt").write_text("0")
    assert loss(agent, 2, env) == 0
    assert "resume=True" in capsys.readouterr().err
    assert shown() == [[2, 0]]
    assert loss(agent, 4, env, resume=True) == 0  # The runs from before the change stay retired.
    assert "2 of 4 runs are" in capsys.readouterr().err


def test_built_in_agents_beside_your_own_are_still_reused(capsys):
    for _ in range(2):
        cb_gym.run(ARMS, ["uniform", Always()], ROUNDS, 2, out="out")
    assert "2 of 4 runs are already stored" in capsys.readouterr().err


def test_resuming_tells_settings_and_labels_apart():
    def agents(*arms):
        same_name = {"a": lambda env: play(env, 0), "b": lambda env: play(env, 1)}
        return {"it": Always(*arms)} | {name: TrainWith(each) for name, each in same_name.items()}

    def play(env, arm):
        while True:
            env.reset(), env.step(arm)

    for arm in (0, 1):
        results = cb_gym.run(ARMS, agents(arm), ROUNDS, 1, out="out", resume=True)
        assert results.summary().loss.tolist() == [arm, 0, 1]
        assert sorted(shown()) == [[1, 0], [1, arm], [1, 1]]


@pytest.mark.parametrize("settings", [{}, {"out": "out", "fresh": True}])
def test_resuming_needs_stored_runs(settings):
    with pytest.raises(cb_gym.InputError, match="resume=True continues"):
        cb_gym.run(ARMS, "uniform", resume=True, **settings)


def test_a_patched_method_of_a_built_in_problem_or_agent_counts(monkeypatch, capsys):
    assert loss("ucb1") < 0.5
    problem = type(gym.make("cb_gym/MultiArmed-v0").unwrapped.problem)
    monkeypatch.setattr(
        problem,
        "draw",
        lambda self, rng, at: cb_gym.Block(np.ones((len(at), 1)), np.ones((len(at), 2))),
    )
    assert loss("ucb1") == 1
    loss("uniform")
    reset = Uniform.reset
    monkeypatch.setattr(Uniform, "reset", lambda *given, **named: reset(*given, **named))
    capsys.readouterr()
    loss("uniform")
    assert "0 of 2 runs are" in capsys.readouterr().err


def test_fresh_retires_the_runs_of_every_seed(capsys):
    loss("uniform", seeds=3)
    loss("uniform", seeds=2, fresh=True)
    assert shown()[0][0] == 2
    loss("uniform", seeds=3)
    assert "2 of 3 runs are" in capsys.readouterr().err


def test_the_command_says_what_it_reused_and_takes_fresh(capsys):
    command = ["run", "--env", "cb_gym/MultiArmed-v0", "--agent", "uniform", "--rounds", "10"]
    for flags, reused in (([], 0), ([], 5), (["--fresh"], 0), ([], 5)):
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--out", "out", *flags])
        assert f"{reused} of 5 runs are" in capsys.readouterr().err
