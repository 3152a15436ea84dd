"""A user's own agent or env is tuned as ours are."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import Always, FixedMeans, needs_rl

import cb_gym
from cb_gym.runner.plan.lineup import agent_entries

MODULE = """
import numpy as np
import cb_gym

class Stubborn:
    def __init__(self, stray, options=None):
        self.stray, self.options = stray, options

    def reset(self, env, rounds=None, seed=None):
        self.rng = np.random.default_rng(seed)

    def act(self, context, mask=None):
        return cb_gym.Decision(int(self.rng.random() < self.stray))

    def update(self, decision, loss):
        pass
"""
ENV = "cb_gym/MultiArmed-v0(means=(0.1, 0.9))"


def test_a_class_is_swept_and_picked_on_other_seeds_with_two_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr("cb_gym.runner.workers.schedule.WORTH_WORKERS_SECONDS", 0)
    sweep = cb_gym.sweep(Always, arm=range(3), probability=None)
    env = FixedMeans((0.9, 0.1, 0.5))
    results = cb_gym.run(env, sweep, 200, 2, jobs=2, pick_best=True, out=tmp_path)
    for each in (results, cb_gym.load_results(tmp_path)):
        (pick,) = each.picks
        assert pick.chosen == "Always(arm=1, probability=None)"
        assert list(pick.losses.values()) == pytest.approx([0.9, 0.1, 0.5], abs=0.06)
        assert set(pick.seeds).isdisjoint(run.seed for run in each.runs)
        assert each.summary()[["arm", "regret"]].to_numpy().tolist() == [[1, 0]]


def test_a_class_is_swept_and_picked_from_the_shell_with_two_jobs(tmp_path):
    (tmp_path / "my_agents.py").write_text(MODULE)
    agent = ("--agent", "my_agents:Stubborn(stray=[0.5, 0, 1])", "--pick-best")
    # Long enough for workers to pay.
    size = ("--rounds", "9500", "--seeds", "2", "--tuning-seeds", "4", "--jobs", "2")
    command = [sys.executable, "-P", "-m", "cb_gym", "run", "--env", ENV, *agent, *size, "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    (row,) = json.loads(done.stdout)
    assert (row["chosen"], row["stray"], row["regret"]) == ("my_agents:Stubborn(stray=0)", 0, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("no_such_module:Mine", "Cannot import"),
        ("helpers:Missing", "Cannot import"),
        ("helpers:Parity", "not a class with reset, act and update"),
        ("helpers:Always(arms=2)", "arms"),
    ],
)
def test_a_wrong_path_to_a_class_is_refused(text, message):
    with pytest.raises(cb_gym.InputError, match=message):
        cb_gym.run(FixedMeans(), text)


def test_envs_and_agents_are_swept_together_into_columns():
    envs = cb_gym.sweep(FixedMeans, means=[(0.5, 0.2), (0.5, 0.4)], n_features=1)
    results = cb_gym.run(envs, {"mine": cb_gym.sweep(Always, arm=np.arange(2))}, 100, 1)
    summary = results.summary()
    assert summary.agent.tolist() == ["mine(arm=0)", "mine(arm=1)"] * 2
    assert summary.means.tolist() == ["(0.5, 0.2)"] * 2 + ["(0.5, 0.4)"] * 2
    assert summary.arm.tolist() == [0, 1, 0, 1]
    assert summary.regret.tolist() == pytest.approx([30, 0, 10, 0])


def test_a_swept_name_is_recorded_as_text(tmp_path):
    envs = cb_gym.sweep("cb_gym/MultiArmed-v0", means=[(0.1, 0.9), (0.9, 0.1)])
    first = cb_gym.run(envs, cb_gym.sweep("ucb1", alpha=[1, 9]), 50, 1, 1, tmp_path, pick_best=True)
    assert cb_gym.run(tmp_path / "experiment.toml").picks == first.picks


@needs_rl
def test_lists_of_dicts_are_swept_and_spelled_out():
    import torch

    (_, wide) = agent_entries("ppo(policy_kwargs=[{'net_arch': []}, {'net_arch': [8, 8]}])")
    assert wide.template.settings == {"policy_kwargs": {"net_arch": [8, 8]}}
    layers = [{"net_arch": [64, 64], "activation_fn": f} for f in (torch.nn.ReLU, torch.nn.Tanh)]
    relu, _ = agent_entries(cb_gym.sweep("ppo", policy_kwargs=layers))
    assert relu.label == "ppo(policy_kwargs={'net_arch': [64, 64], 'activation_fn': ReLU})"
    assert relu.template.settings == {"policy_kwargs": layers[0]}


def test_objects_of_one_class_are_told_apart_by_their_settings():
    envs = [FixedMeans((0.5, 0.2)), FixedMeans((0.5, 0.4))]
    summary = cb_gym.run(envs, [Always(0), Always(1)], 10, 1).summary()
    assert summary.agent.tolist()[:2] == ["Always(arm=0)", "Always(arm=1)"]
    assert summary.env[0] == "FixedMeans(means=[0.5, 0.2])"


def test_only_a_log_needs_a_probability(tmp_path):
    class FirstAllowed(Always):
        def act(self, context, mask=None):
            return cb_gym.Decision(0 if mask is None else int(mask.argmax()))

    cb_gym.check_agent(FirstAllowed(), FixedMeans())
    with pytest.raises(cb_gym.InputError, match="A log needs the probability"):
        cb_gym.run(FixedMeans(), Always(0, None), 10, 1, logs=tmp_path)


class Misleading(cb_gym.RandomProblem):
    """Arm 0 is the better in expectation, by a jackpot that no short run sees."""

    spec = cb_gym.Spec(2, (1,), loss_range=(-1e9, 1))

    def draw(self, rng, rounds):
        each = np.ones((len(rounds), 1))
        return cb_gym.Block(each, each * [1, 0], each * [-1, 0])


@pytest.mark.parametrize(("judge_by", "arm"), [("regret", 0), ("loss", 1)])
def test_a_pick_follows_the_judge(judge_by, arm):
    agents = cb_gym.sweep(Always, arm=[0, 1])
    (pick,) = cb_gym.run(Misleading(), agents, 10, 1, pick_best=True, judge_by=judge_by).picks
    assert pick.chosen == f"Always(arm={arm})"
