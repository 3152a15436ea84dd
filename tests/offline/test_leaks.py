"""Features recorded after the action are left out, and a range that was observed is no bound."""

import numpy as np
import pandas as pd
import pytest

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, InputError, Log, evaluate, read_log
from cb_gym.data.logs.leaks import leaking
from cb_gym.envs.replay import ReplayEnv


def trial(rows=6000, rates=(0.1, 0.3)):
    """A letter brings visits, of which half end in an order of 10 on average."""
    rng = np.random.default_rng(0)
    letter = rng.integers(2, size=rows)
    visit = rng.random(rows) < np.take(rates, letter)
    order = visit & (rng.random(rows) < 0.5)
    cells = {"age": rng.integers(18, 80, rows), "visit": visit, "order": order}
    spend = order * rng.uniform(5, 15, rows)
    return pd.DataFrame(cells | {"action": letter, "reward": spend, "probability": 0.5})


def as_arrays(table):
    return Log(
        table[["age", "visit", "order"]], table.action, table.probability, rewards=table.reward
    )


def test_a_table_loses_them_when_it_is_read():
    with pytest.warns(CBGymWarning, match="after the action: visit, order"):
        log = read_log(trial())
    result = evaluate(log, 1)
    assert log.feature_names == ("age",)
    assert all(each.low < 1.5 < each.high < 1.7 for each in result.estimates)
    assert "visit, order" in result.advice
    assert cb_gym.fit_policy(log)({"age": 40}) == 1
    with pytest.raises(InputError, match="came after the choice"):
        evaluate(log, lambda x: int(x["visit"]))


def test_arrays_keep_their_shape_and_nothing_learns_from_them():
    log, named = as_arrays(trial()), {"match": "feature 1, feature 2"}
    with pytest.warns(CBGymWarning, **named):
        assert evaluate(log, 1)["dr"].value == pytest.approx(1.5, abs=0.15)
    with pytest.warns(CBGymWarning, **named):
        assert not ReplayEnv(log).log.contexts[:, 1:].any()
    with pytest.warns(CBGymWarning, **named):
        agent = cb_gym.warm_start("linucb", log)
    losses = agent.expected_losses_many(np.array([[40, 0, 0], [40, 1, 1]]))
    np.testing.assert_allclose(losses[0], losses[1], atol=1e-6)
    with pytest.warns(CBGymWarning, **named):
        assert cb_gym.fit_policy(log)([40, 0, 0]) == 1
    assert log.contexts[:, 1:].any()


def test_one_that_restates_the_outcome_is_found_where_the_arms_are_alike():
    for propensity in ("probability", "estimate"):
        with pytest.warns(CBGymWarning, match=r"after the action: order\."):
            read_log(trial(1000, rates=(0.3, 0.3)), propensity=propensity)


def test_they_are_found_beside_text_and_where_the_action_is_a_number():
    table = trial()
    notes = [f"a note on customer {row % 500}" for row in range(len(table))]
    with pytest.warns(CBGymWarning, match="after the action: visit, order"):
        assert read_log(table.assign(note=notes)).features.is_wide
    doses = (table.action + np.random.default_rng(1).random(len(table))) / 2
    with pytest.warns(CBGymWarning, match="after the action: visit, order"):
        read_log(table.assign(action=doses, probability=1), action_range=(0, 1))


@pytest.mark.parametrize("estimators", [None, "dr", ["dm", "ips"]])
def test_a_model_that_is_contradicted_is_never_recommended(estimators):
    log = read_log(trial(), features=["age", "order"])
    with pytest.warns(CBGymWarning, match="contradicts"):
        result = evaluate(log, 1, estimators=estimators)
    assert result.best.estimator == "snips"
    assert all(each.low < 1.5 < each.high for each in result.estimates)


@pytest.mark.parametrize("explore", [1, 0.3, 0.01, 0, "all but one arm"])
def test_the_features_of_a_contextual_policy_stay_however_many_they_are(explore):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = np.hstack([rng.normal(size=(1500, 40)), rng.random((1500, 40)) < 0.05])
        favourite, chances = x[:, :4].argmax(axis=1), np.full(1500, 1 / 3)
        actions = (favourite + rng.integers(1, 4, 1500)) % 4
        if not isinstance(explore, str):
            actions = np.where(rng.random(1500) < explore, rng.integers(4, size=1500), favourite)
            chances = explore / 4 + (1 - explore) * (actions == favourite)
        log = Log(x, actions, chances, rewards=x[:, 0] + actions > 1)
        assert not leaking(log, log.features).size


@pytest.mark.parametrize("name", ["squarecb", "exp3"])
def test_a_range_that_was_only_observed_is_no_bound(name, tmp_path):
    table = trial(300).drop(columns=["visit", "order"])
    table.to_csv(path := tmp_path / "log.csv", index=False)
    read_log(path).write(stored := tmp_path / "log.parquet")

    for log in (path, stored):
        cb_gym.warm_start(name, log).save(tmp_path / "agent.npz")
        agent = cb_agents.load(tmp_path / "agent.npz")
        assert agent.spec.declared_range is None
        agent.update(agent.act({"age": 40}), -520)
    agent = cb_gym.warm_start(name, path, loss_range=(-499, 0))
    with pytest.raises(InputError, match="outside the declared range"):
        agent.update(agent.act({"age": 40}), -520)
