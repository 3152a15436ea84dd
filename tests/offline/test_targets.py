import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import Always, actions_of

import cb_agents
from cb_gym import CBGymWarning, InputError, Log, evaluate, fit_policy, read_log, warm_start
from cb_gym.envs.env import BanditEnv


def ips(log, policy):
    return evaluate(log, policy, estimators="ips").best.value


def customers(rows, seed, ages=(20, 80)):
    """The right plan is "senior" from the age of 50, and the log picks plans at random."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(*ages, rows), "city": rng.choice([*"abc"], rows)})
    table["right"] = np.where(table["age"] >= 50, "senior", "basic")
    log = table.assign(action=rng.choice(["basic", "senior"], rows), probability=0.5)
    return table, log.assign(reward=log["action"] == log["right"])


def test_every_form_of_one_policy_has_one_value(world):
    log = world.log(800)
    arms = world.threshold(log.contexts)
    expected = np.mean((arms == log.actions) / log.propensities * log.losses)
    forms = [
        world.threshold,
        arms,
        list(arms),
        np.eye(3)[arms],
        lambda x: np.eye(3)[int(x[0] > 0.5)],
    ]
    assert [ips(log, each) for each in forms] == pytest.approx([expected] * 5)
    forms = [[1 / 3] * 3, np.full(800, 1 / 3), "uniform"]
    assert [ips(log, each) for each in forms] == pytest.approx(
        [np.mean(log.losses / log.propensities) / 3] * 3
    )


def test_a_tables_actions_keep_their_names_and_its_numbers_their_scale():
    _, frame = customers(600, 0)
    log = read_log(frame, drop="right")
    for perfect in ("right", lambda x: "senior" if x[0] >= 50 else "basic", lambda x: x[0] >= 50):
        assert evaluate(log, perfect, estimators="snips").best.value == 1
    assert ips(log, "senior") == 2 * np.mean((frame["action"] == "senior") & frame["reward"])


def test_actions_that_count_from_one_are_not_positions():
    frame = pd.DataFrame({"action": [1, 2] * 100, "reward": [0, 1] * 100, "probability": 0.5})
    assert [ips(frame, each) for each in (1, "2", lambda x: 2)] == [0, 1, 1]
    with pytest.raises(InputError, match="Unknown arm 0"):
        ips(frame, 0)


def test_uniform_keeps_to_the_mask():
    masks = [[1, 1, 0], [0, 1, 1]] * 100
    log = Log(None, [0, 2, 1, 1] * 50, [0.5] * 200, rewards=[1, 0, 0, 0] * 50, masks=masks)
    assert ips(log, "uniform") == 0.25
    with pytest.warns(CBGymWarning, match="50.0% of its play"):
        ips(log, 0)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("unifrom", "Did you mean 'uniform'"),
        ([0.5, 0.6, -0.1], "negative or do not sum"),
        (np.full((200, 3), 0.5), r"row 1 \(index 0\)"),
        (np.zeros(7, int), "must hold 200 arms"),
        (np.ones(200), "could be arms or probabilities"),
        (lambda x: None, "has no arm"),
        (lambda x: 0.5, "no arm"),
        (lambda x: 7, "No value"),
        (cb_agents.Uniform(), "not trained"),
        (Always(), "needs a method probabilities"),
    ],
)
def test_bad_policies_are_refused(world, policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(world.log(200), policy)


@pytest.fixture(scope="module")
def trained():
    table, _ = customers(3000, 0)
    agent = cb_agents.make("epsilon-greedy-erm", gamma=0.1)
    with pytest.warns(CBGymWarning, match="gives the label away"):
        env = gym.make("cb_gym/Table-v0", data=table, label="right")
    actions_of(agent, env, 3000)
    return agent


def test_a_saved_agent_sees_another_file_as_it_saw_its_own(trained, tmp_path):
    # All are over 60. Scaled by their own mean, half of them would look young.
    _, frame = customers(1000, 1, ages=(60, 80))
    frame = frame[frame["city"] != "a"].iloc[:, ::-1]
    trained.save(tmp_path / "agent.npz")
    result = evaluate(frame, tmp_path / "agent.npz", drop="right", estimators="snips")
    assert result.best.value == pytest.approx(0.95, abs=0.01)


def test_an_agent_that_does_not_fit_is_refused(trained):
    _, frame = customers(300, 1)
    log = read_log(frame, drop="right")
    misfits = {
        "feature 'age'": read_log(frame, features="city"),
        "action 'gold'": read_log(frame.replace("senior", "gold"), drop="right"),
        "table's own numbers": Log(log.contexts, log.actions, log.propensities, losses=log.losses),
        r"shape \(4,\)": Log(None, log.actions, log.propensities, losses=log.losses),
    }
    for message, misfit in misfits.items():
        with pytest.raises(InputError, match=message):
            evaluate(misfit, trained)


def test_a_fitted_policy_is_valued_on_rows_that_it_never_saw(world):
    rules = [lambda x: 0, lambda x: 2, world.threshold, lambda x: 1]
    policy = fit_policy(world.log(3000), policies=rules, holdout=0.3)
    assert [policy([0.1, 0.5]), policy([0.9, 0.5])] == [0, 1]
    assert policy.evaluation.rows == 900
    assert policy.evaluation.best.low < world.threshold_value < policy.evaluation.best.high


def test_a_policy_fitted_on_a_table_takes_the_tables_own_numbers(tmp_path):
    policy = fit_policy(customers(3000, 0)[1], features="age")
    assert [policy([25]), policy([75])] == [0, 1]
    policy.save(tmp_path / "policy.npz")
    later = read_log(customers(500, 1, ages=(60, 80))[1], features="age")
    for form in (policy, tmp_path / "policy.npz"):
        assert evaluate(later, form, estimators="snips").best.value == 1


def test_a_warm_start_lowers_the_first_losses(world):
    env, x = BanditEnv(world), np.random.default_rng(0).random((300, 2))
    agent = cb_agents.make("epsilon-greedy-erm")
    agent.reset(env, seed=0)

    def value():
        return (np.array([*map(agent.probabilities, x)]) * world.means(x)).sum(axis=1).mean()

    cold = value()
    assert warm_start(agent, world.log(3000)) is agent
    assert value() < 0.25 < 0.4 < cold


@pytest.mark.parametrize("name", ["epsilon-greedy-erm(oracle='linear')", "exp4(policies='stumps')"])
def test_rows_taken_together_give_what_they_give_one_by_one(world, name):
    log, env = world.log(300), BanditEnv(world)
    together, singly = cb_agents.make(name), cb_agents.make(name)
    for agent in (together, singly):
        agent.reset(env, rounds=1000, seed=0)
    warm_start(together, log)
    for x, *played, loss in zip(
        log.contexts, log.actions, log.propensities, log.losses, strict=True
    ):
        singly.update(cb_agents.Decision(*played, x), loss)
    assert ips(log, together) == pytest.approx(ips(log, singly.probabilities))
    assert ips(log, together) < 0.4


def test_a_warm_start_hands_a_plain_agent_every_row(world):
    class Keeper(Always):
        def reset(self, env, rounds=None, seed=None):
            self.arms, self.rows = env.action_space.n, []

        def update(self, decision, loss):
            self.rows.append((decision.action, decision.probability, loss))

    log = world.log(20)
    agent = warm_start(Keeper(), log)
    assert agent.arms == 3
    assert agent.rows == [*zip(log.actions, log.propensities, log.losses, strict=True)]


def two_ads():
    """Only "b" is ever clicked, so a policy is worth its probability of "b"."""
    return read_log(pd.DataFrame({"action": [*"ab"] * 100, "reward": [0, 1] * 100, "prob": 0.5}))


@pytest.mark.parametrize(
    "policy",
    [
        {"b": 0.75, "a": 0.25},
        pd.Series({"b": 0.75, "a": 0.25}),
        pd.DataFrame({"b": [0.75] * 200, "a": 0.25}),
        pd.DataFrame({"p_a": [0.25] * 200, "p_b": 0.75}),
        pd.DataFrame([[0.25, 0.75]] * 200),
        lambda x: {"b": 0.75, "a": 0.25},
    ],
)
def test_probabilities_go_by_the_names_of_their_arms(policy):
    assert ips(two_ads(), policy) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (pd.Series({"b": 0.75, "c": 0.25}), "Unknown arm 'c'"),
        ({"b": 0.75}, "do not sum to 1"),
        ({"b": "most"}, "must be numbers"),
        ({"b": [1, 0]}, "each arm once"),
        ("linucb", "yet to learn"),
        ("absent.npz", "absent.npz.*No such file"),
    ],
)
def test_a_policy_that_cannot_be_valued_says_why(policy, message):
    with pytest.raises(InputError, match=message):
        ips(two_ads(), policy)
