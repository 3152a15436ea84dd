import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import Always, FixedMeans, Parity

import cb_gym


def test_a_table():
    cb_gym.register("Churn-v0", data=pd.DataFrame({"plan": list("abbb"), "x": 1}), label="plan")
    assert cb_gym.run("Churn-v0", Always(1), seeds=1).summary().loss[0] == 0.25


def test_two_functions():
    cb_gym.register(
        "Ads-v0", n_arms=3, context=lambda rng: rng.random(2), losses=lambda rng, x: [x[0], 0, 1]
    )
    env = gym.make("Ads-v0")
    context, _ = env.reset(seed=0)
    assert env.step(0)[1] == pytest.approx(-context[0])
    assert cb_gym.run("Ads-v0", Always(2), rounds=5, seeds=2, jobs=2).summary().loss[0] == 1


def test_a_problem_class_whose_settings_make_can_override():
    cb_gym.register("Mine-v0", FixedMeans, means=(0, 0, 0), n_features=5)
    env = gym.make("Mine-v0", n_features=1)
    assert (env.action_space.n, env.observation_space.shape) == (3, (1,))


@pytest.mark.parametrize(
    ("context", "losses", "message"),
    [
        ([0.0], [0, 2], r"Round 0, arm 1.*loss 2\.0 is outside"),
        ([0.0], [np.nan, 0], r"Round 0, arm 0.*nan"),
        ([0.0], [0], r"losses\(\) returned \[0\], not numbers of shape \(2,\)"),
        ([np.nan], [0, 0], "context of round 0 holds NaN"),
    ],
)
def test_a_bad_round_is_named(context, losses, message):
    cb_gym.register("Bad-v0", n_arms=2, context=lambda rng: context, losses=lambda rng, x: losses)
    with pytest.raises(cb_gym.InputError, match=message):
        gym.make("Bad-v0").reset(seed=0)


def test_no_form_is_refused():
    with pytest.raises(cb_gym.InputError, match="give data="):
        cb_gym.register("Nothing-v0")


def test_an_unknown_setting_is_refused_at_once():
    with pytest.raises(cb_gym.InputError, match="Did you mean 'means'"):
        cb_gym.register("Mine-v0", FixedMeans, mean=(0, 1))


def test_a_problems_own_setting_comes_before_a_common_one():
    cb_gym.register("Mine-v0", lambda drift=0: FixedMeans((drift, 0)))
    assert cb_gym.run("Mine-v0(drift=1)", Always(0), rounds=9, seeds=1).summary().loss[0] == 1


def test_a_gymnasium_env_class():
    cb_gym.register("Parity-v0", Parity, scale=0)
    assert cb_gym.run("Parity-v0", Always(0), rounds=20, seeds=1).summary().loss[0] == 0


def test_arm_features_and_masks_from_functions():
    cb_gym.register(
        "Offers-v0",
        n_arms=3,
        context=lambda rng: rng.random((3, 2)),
        losses=lambda rng, x: x[:, 0],
        expected=lambda x: x[:, 0],
        available=lambda x: x[:, 0] == x[:, 0].min(),
    )
    assert cb_gym.run("Offers-v0", "uniform", rounds=50, seeds=1).summary().regret[0] == 0


def test_a_module_in_the_current_folder_reaches_the_workers(tmp_path):
    (tmp_path / "my_module.py").write_text(
        "import cb_gym\n"
        "def context(rng): return rng.random(2)\n"
        "def losses(rng, x): return [0.25, 0.25]\n"
        "cb_gym.register('Mine-v0', n_arms=2, context=context, losses=losses)\n"
    )
    # -P keeps the folder off the path, as it is for the installed command.
    command = [sys.executable, "-P", "-m", "cb_gym", "run", "--env", "my_module:Mine-v0"]
    flags = ["--agent", "uniform", "--rounds", "10", "--seeds", "2", "--jobs", "2", "--json"]
    done = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["loss"] == 0.25


def test_a_function_with_other_parameters_is_named_and_arms_take_names():
    terms = {"n_arms": 2, "context": lambda rng: rng.random(2)}
    with pytest.raises(cb_gym.InputError, match=r"losses= must be a function of \(rng, context\)"):
        gym.make(cb_gym.register("Unfit-v0", **terms, losses=lambda x: x) or "Unfit-v0")
    cb_gym.register("Named-v0", **terms, losses=lambda rng, x: x, arm_names=["a", "b"])
    assert cb_gym.Spec.of(gym.make("Named-v0")).arm_names == ("a", "b")
