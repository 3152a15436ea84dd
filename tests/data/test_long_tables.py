"""Tables with a row for each candidate."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cb_agents
import cb_gym

SHOP = pd.DataFrame(
    {
        "query": ["q1", "q2", "q1", "Q1", "q2", "q2"],
        "town": ["Oslo", "Rome", "Oslo", "Oslo", "Rome", "Rome"],
        "item": [7, 7, 8, 9, 8, 9],
        "brand": ["a", "a", "b", None, "b", "c"],
        "price": [1.5, 1.5, 2.5, np.nan, 4.0, 0.5],
        "bought": [0, 1, 1, 0, 0, 0.5],
    }
)


def shop(data=SHOP, **settings):
    roles = {"round_id": "query", "arm_id": "item", "rewards": "bought", "shuffle": False}
    return gym.make("cb_gym/Table-v0", data=data, **roles | settings)


def searches(rounds=1_500, size=5):
    """A candidate is the more relevant, the nearer its size is to the one that the user wants."""
    rng = np.random.default_rng(0)
    wanted, sizes = np.repeat(rng.random(rounds), size), rng.random(rounds * size)
    table = {"round": np.repeat(range(rounds), size), "wanted": wanted, "size": sizes}
    return pd.DataFrame(table | {"loss": abs(wanted - sizes)})


def test_rows_are_gathered_into_rounds_in_the_order_of_the_file():
    problem = shop().unwrapped.problem
    block = problem.block(0, 0, 3)
    assert block.masks.tolist() == [[True, True, False], [True] * 3, [True, False, False]]
    assert block.losses[block.masks].tolist() == [0, -1, -1, 0, -0.5, 0]
    layout = problem.spec.candidates
    assert ([*layout.context], [*layout.arms]) == (["town="], ["brand=", "price"])


def test_records_give_what_the_table_does():
    problem = shop().unwrapped.problem
    for context, (_, rows) in zip(
        problem.block(0, 0, 3).contexts, SHOP.groupby("query", sort=False), strict=True
    ):
        arms = rows.rename(columns={"item": "id"}).to_dict("records")
        read = problem.spec.candidates.read({"town": rows.town.iloc[0]}, arms, 3)
        np.testing.assert_array_equal(read, context)
    with pytest.raises(cb_gym.InputError, match="'item' under the name 'id'"):
        problem.spec.candidates.read({"town": "Oslo"}, SHOP[:2].to_dict("records"), 3)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"item": [7, 7, 7, 9, 8, 9]}, {}, "'item' holds '7' in line 4 .* offers already"),
        ({"item": [7, None, 8, 9, 8, 9]}, {}, "in line 3 .* id of its arm"),
        ({"query": ["a", "a", "b", "b", None, "b"]}, {}, "in line 6 .* id of its round"),
        ({"bought": [0, 1, 1, None, 0, 0]}, {}, "'bought' .* line 5 .* needs an outcome"),
        ({"query": list("abcdef")}, {}, "no round has a choice"),
        ({}, {"rewards": None}, "name the one column"),
        ({}, {"label": "bought"}, "takes no label"),
        ({}, {"round_id": None}, "arm_id needs round_id"),
        ({}, {"arm_id": "query"}, "different columns"),
        ({"id": range(6)}, {}, "as arm_id, or drop it"),
    ],
)
def test_a_fault_is_named(tmp_path, changes, settings, message):
    SHOP.assign(**changes).to_csv(path := tmp_path / "shop.csv", index=False)
    with pytest.raises(cb_gym.InputError, match=message):
        shop(path, **settings)


def test_the_command_describes_it(cli, tmp_path):
    SHOP.to_csv(path := tmp_path / "shop.csv", index=False)
    flags = "--round-id", "query", "--arm-id", "item", "--rewards", "bought"
    assert "6 rows, 3 rounds of 1 to 3 candidates" in cli("describe", path, *flags)[1]
    found = json.loads(cli("describe", path, *flags, "--json")[1])
    assert found["candidate_losses"]["best"] == pytest.approx(-2 / 3)
    assert [each["kind"] for each in found["columns"]][:3] == [
        "round",
        "category of the context",
        "arm id",
    ]
    assert "crossed" in cli("run", "--data", path, *flags, "--agent", "linucb", "--seeds", 1)[1]


def test_auto_learns_a_curve_and_is_tested_on_whole_rounds(tmp_path):
    env = gym.make("cb_gym/Table-v0", data=searches(), round_id="round", costs="loss")
    results = cb_gym.run(env, ["auto", "uniform"], seeds=1, holdout=0.2, keep_agents=True)
    own, uniform = results.summary().test_regret
    assert results.runs[0].scores[-1].rounds == 300
    assert own < 0.15 * uniform
    results.agent("auto").save(tmp_path / "auto.npz")
    agent, sizes = cb_agents.load(tmp_path / "auto.npz"), np.linspace(0, 1, 7)
    arms = [{"size": each} for each in sizes]
    assert agent.expected_losses({"wanted": 0.5}, arms=arms) == pytest.approx(
        abs(sizes - 0.5), abs=0.12
    )


def test_auto_knows_a_candidate_without_an_id_again():
    rng = np.random.default_rng(0)
    features, losses = rng.normal(size=(400, 20)), rng.integers(2, size=400)
    rows = (5 * rng.integers(80, size=(3_000, 1)) + np.arange(5)).ravel()
    table = pd.DataFrame(features[rows]).assign(round=np.repeat(range(3_000), 5), loss=losses[rows])
    env = gym.make("cb_gym/Table-v0", data=table, round_id="round", costs="loss")
    own, uniform = cb_gym.run(env, ["auto", "uniform"], seeds=1).summary().regret
    assert own < 0.2 * uniform


def test_it_takes_slates_and_refuses_a_round_that_is_too_short():
    env = gym.make("cb_gym/Table-v0", data=searches(600), round_id="round", costs="loss", slate=2)
    own, uniform = cb_gym.run(env, ["auto", "uniform"], seeds=1).summary().regret
    assert own < 0.5 * uniform
    with pytest.raises((cb_gym.InputError, cb_gym.RunError), match="slate of 2"):
        cb_gym.run(shop(slate=2), "uniform", seeds=1)


def test_an_agent_reads_the_log_of_a_table_with_other_scales(tmp_path):
    table = searches(400)
    envs = [
        gym.make("cb_gym/Table-v0", data=each, round_id="round", costs="loss", shuffle=False)
        for each in (table, table[table.wanted > 0.7])
    ]
    agent = cb_gym.run(envs[0], "auto", seeds=1, keep_agents=True).agent()
    cb_gym.run(envs[1], "uniform", seeds=1, logs=tmp_path)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    rounds = (table.wanted > 0.7).to_numpy()[::5]
    np.testing.assert_allclose(
        agent.spec.candidates.translate(log.contexts, log.candidates),
        envs[0].unwrapped.problem.block(0, 0, 400).contexts[rounds],
        atol=1e-5,
    )
