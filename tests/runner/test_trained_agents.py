"""An agent that has already learned plays on from a copy."""

import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FixedMeans, Parity, play

import cb_agents
import cb_gym
from cb_gym.runner.store import archive as store
from cb_gym.runner.workers import schedule

LINEAR = "cb_gym/Linear-v0"


def trained(env=LINEAR, name="squarecb", rounds=300):
    return cb_gym.run(env, name, rounds, seeds=[9], keep_agents=True).agent()


def table(x):
    labels = np.where(np.arange(len(x)) % 3, "b", "a")
    return gym.make("cb_gym/Table-v0", data=pd.DataFrame({"x": x, "y": labels}))


@pytest.mark.parametrize("batch", [1, 7, 10])
@pytest.mark.parametrize("pending", [False, True])
def test_it_plays_as_a_copy_would_by_hand(batch, pending):
    agent, env = trained(), gym.make(LINEAR)
    if pending:
        agent.act(np.zeros(8))
    before = agent.probabilities(np.ones(8))
    results = cb_gym.run(env, [agent, "squarecb"], 100, [3], batch=batch, delay=2)
    assert results.summary().agent.tolist() == ["squarecb (trained)", "squarecb"]
    assert results.summary().regret[0] < 0.7 * results.summary().regret[1]
    assert (agent.probabilities(np.ones(8)) == before).all()
    by_hand, held, total = copy.deepcopy(agent), [], 0
    by_hand.reseed(3)
    for number in range(100):
        decision = by_hand.act(env.reset(seed=None if number else 3)[0])
        held.append((decision, -env.step(decision.action)[1]))
        total += held[-1][1]
        for _ in range(batch * (len(held) == batch + 2)):
            by_hand.update(*held.pop(0))
    assert results.runs[0].curve.loss[-1] == pytest.approx(total)


def test_an_agent_that_was_only_reset_is_not_trained():
    (agent := cb_agents.make("ucb1")).reset(FixedMeans().spec)
    assert cb_gym.run(LINEAR, agent, 5, 1).runs[0].agent == "ucb1"


def test_a_warm_start_reaches_the_workers(monkeypatch):
    arms = np.arange(200) % 2
    log = cb_gym.Log(np.full((200, 2), 0.5), arms, [0.5] * 200, losses=1 - arms)
    agent, env = cb_gym.warm_start("greedy", log), FixedMeans((1, 0))
    here = cb_gym.run(env, {"warm": agent}, 20, 2).summary()
    assert (here.agent[0], here.regret[0]) == ("warm (trained)", 0)
    monkeypatch.setattr(schedule, "WORTH_WORKERS_SECONDS", 0)
    assert cb_gym.run(env, agent, 20, 1, jobs=2).summary().regret[0] == 0


def test_it_keeps_the_terms_of_your_own_env():
    (agent := cb_agents.make("linucb")).reset(env := Parity(), seed=0)
    play(agent, env, 200, seed=0)
    results = cb_gym.run(env, agent, 50, 1, test_rounds=50, keep_agents=True)
    assert results.summary()[["loss", "test_loss"]].to_numpy().max() < 0.05
    observation = env.reset(seed=1)[0]
    assert results.agent().act(observation).action == 5 + observation["bit"]


@pytest.mark.parametrize(
    "env", ["cb_gym/DynamicPricing-v0", "cb_gym/Logistic-v0(slate=2)", "cb_gym/AdPlacement-v0"]
)
def test_any_kind_of_action_plays_on(env):
    agent = trained(env, rounds=50)
    again = cb_gym.run(env, agent, 50, 1, keep_agents=True).agent()
    assert again.rounds_learned >= agent.rounds_learned + 50


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (f"{LINEAR}(n_arms=3)", "number of arms: it has 4, and the env 3"),
        (f"{LINEAR}(n_features=3)", "shape of a context"),
        (f"{LINEAR}(slate=2)", "slates of 2"),
        (f"{LINEAR}(noise='heavy')", "trained on losses in"),
        ("cb_gym/DynamicPricing-v0", "numbers in a range"),
    ],
)
def test_an_env_that_does_not_fit_is_refused(env, message):
    with pytest.raises(cb_gym.InputError, match=f"squarecb \\(trained\\) on .*{message}"):
        cb_gym.run(env, trained(rounds=5), 5, 1)


def test_a_table_that_is_scaled_otherwise_is_refused():
    x = np.random.default_rng(0).normal(size=60)
    agent = trained(table(x), rounds=30)
    cb_gym.run(table(x), agent, seeds=1)
    with pytest.raises(cb_gym.InputError, match="encodes or scales differently"):
        cb_gym.run(table(x + 5), agent, seeds=1)


def test_its_runs_are_stored_by_what_it_has_learned(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(store.Archive, "_show_folder", lambda self: None)
    for rounds, reused in ((20, 0), (20, 1), (21, 0)):
        cb_gym.run(LINEAR, trained(rounds=rounds), 5, 1, out=tmp_path)
        assert f"{reused} of 1 runs are" in capsys.readouterr().err
