"""Agents that release 0.1.0 kept with `joblib.dump` or `save` open, act as they did, and go on.

The samples cover each agent, each model and oracle, and each kind of problem.
"""

import copy
import json
import sys
from importlib.util import find_spec

import gymnasium as gym
import made_up_data
import numpy as np
import pytest
from helpers import FIXTURES, Parity, assert_knows_the_amounts, play, small_lecture_env

import cb_agents
import cb_gym

FOLDER = FIXTURES / "release-0.1.0" / "agents"
SAMPLES = json.loads((FOLDER / "samples.json").read_text())
ENVS = {
    "lecture": small_lecture_env,
    "table": lambda: made_up_data.make("cb_gym/Table-v0"),
    "experts": lambda: gym.make("cb_gym/Experts-v0"),
    "arms": lambda: gym.make("cb_gym/ArmFeatures-v0", n_features=3),
    "amounts": lambda: gym.make("cb_gym/Linear-v0", n_features=3, n_arms=3),
    "dict": Parity,
}


def first_contexts(env):
    contexts = []
    for number in range(3):
        contexts.append(env.reset(seed=7 if number == 0 else None)[0])
        env.step(env.action_space.start)
    return contexts


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", SAMPLES)
def test_a_kept_agent_opens_whole(file):
    sample = SAMPLES[file]
    if sample["needs"] and not find_spec(sample["needs"]):
        pytest.skip(f"needs {sample['needs']}")
    agent = cb_agents.load(FOLDER / file, resume=True, allow_pickle=file.endswith(".joblib"))
    env = ENVS[sample["env"]]()
    now = [agent.probabilities(each) for each in first_contexts(env)]
    if file.startswith("auto-on-amounts"):
        assert_knows_the_amounts(agent, env)
    elif file == "auto.joblib":  # Its classifiers are whole, but have no lead, so it probes more.
        assert np.argmax(now, axis=1).tolist() == np.argmax(sample["probabilities"], 1).tolist()
    else:
        np.testing.assert_allclose(now, sample["probabilities"], atol=1e-4)
    if sample["learns"]:
        play(agent, env, 30, seed=1)


@pytest.fixture(scope="module")
def objects():
    return cb_agents.load(FOLDER.parent / "objects.joblib", allow_pickle=True)


@pytest.mark.parametrize("name", ["subclass", "regression oracle", "stumps"])
def test_a_pickled_agent_with_unusual_parts_opens_whole(objects, name):
    agent = copy.deepcopy(objects["agents"][name])
    now = [agent.probabilities(each) for each in objects["contexts"]]
    np.testing.assert_allclose(now, objects["probabilities"][name], atol=1e-6)
    play(agent, small_lecture_env(), 30, seed=1)


def test_a_pickled_subclass_keeps_its_attributes_and_takes_a_pickled_decision(objects):
    agent, decision = copy.deepcopy(objects["agents"]["subclass"]), objects["decision"]
    agent.update(decision, loss=0)
    assert (agent._calls, agent.rounds_learned, decision.arm) == (31, 31, None)


def test_a_pickled_spec_resets_a_pickled_agent_that_never_played(objects):
    (agent := objects["unready"]).reset(objects["spec"])
    assert (agent.alpha, agent.spec.policies.size, agent.spec.actions.count) == (0.3, 16, 4)


def test_a_pickled_log_and_the_policy_fitted_to_it_open_whole(objects):
    log, policy = objects["log"], objects["policy"]
    np.testing.assert_array_equal(log.contexts, objects["log contexts"])
    assert [policy(each) for each in log.contexts] == objects["policy arms"]
    assert "36 rows" in repr(policy)
    matches = log.actions == objects["policy arms"]
    with pytest.warns(cb_gym.CBGymWarning, match="effective rows of 120"):
        value = cb_gym.evaluate(log, policy, estimators="ips").best.value
    assert value == pytest.approx(np.mean(matches * log.rewards / 0.5))


def test_a_pickle_is_opened_only_on_request_and_nothing_hooks_imports():
    with pytest.raises(cb_gym.InputError, match="allow_pickle=True"):
        cb_agents.load(FOLDER / "linucb.joblib")
    assert not [each for each in sys.meta_path if type(each).__module__.startswith("cb_")]
