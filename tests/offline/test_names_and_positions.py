"""An action's name is not a number, and its position is not its name."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES
from scipy import sparse

import cb_agents
from cb_gym import CBGymWarning, InputError, evaluate, fit_policy, read_log, run

ROWS = 600


def ips(log, policy):
    return evaluate(log, policy, estimators="ips").best.value


def log_of(actions):
    """Each of three actions is played alike, and only the second pays."""
    columns = {"x": 1, "action": actions * (ROWS // 3), "reward": [0, 1, 0] * (ROWS // 3)}
    return pd.DataFrame(columns).assign(probability=1 / 3)


def test_actions_keep_their_spelling(saved):
    frame = log_of(["1.1", "1.10", "1.2"]).assign(old="1.1", new="1.10", z=0)
    path = saved(frame.to_csv(index=False))
    with pytest.warns(CBGymWarning, match=r"'1\.1' and '1\.10' are one number"):
        log = pickle.loads(pickle.dumps(read_log(path)))[3:]
    path.unlink()
    assert [ips(log, each) for each in ("1.1", "1.10", "old", "new")] == pytest.approx([0, 1, 0, 1])
    with pytest.raises(InputError, match=r"could be the arm '1\.1' or '1\.10'"):
        ips(log, 1.1)


def test_another_spelling_of_an_action_is_taken_aloud():
    log = read_log(log_of(["0.25", "0.50", "0.75"]))
    assert ips(log, 0.5) == ips(log, "0.50") == pytest.approx(1)
    with pytest.warns(CBGymWarning, match=r"'0\.5' as the arm '0\.50'"):
        assert ips(log, "0.5") == pytest.approx(1)


def test_a_fitted_policy_has_one_value_however_it_is_called():
    log = read_log(log_of([1, 2, 3]))
    policy = fit_policy(log, holdout=0)
    arms = [policy(x) for x in log.contexts]
    assert arms[0] == 1
    forms = [policy, lambda x: policy(x), arms, arms[0], pickle.loads(pickle.dumps(arms))]
    assert [ips(log, each) for each in forms] == pytest.approx([1] * 5)


def test_numbers_that_could_be_positions_name_both_readings():
    log = read_log(log_of([1, 2, 3]))
    with pytest.raises(InputError, match="names of actions, or positions"):
        ips(log, log.actions)
    with pytest.raises(InputError, match="names of actions, or positions"):
        ips(log, lambda x: 2)
    assert ips(log, lambda x: "2") == pytest.approx(1)
    assert ips(log, np.array([3, 2, 1] * (ROWS // 3))) == pytest.approx(1)


def test_a_runs_log_refuses_a_doubtful_number_and_is_no_table(tmp_path):
    env = gym.make("cb_gym/Table-v0", data=(np.zeros(ROWS), [1, 2, 2, 2, 3] * (ROWS // 5)))
    run(env, "uniform", seeds=1, logs=tmp_path)
    (log,) = tmp_path.rglob("*.parquet")
    with pytest.raises(InputError, match="names of actions, or positions"):
        ips(log, 1)
    assert ips(log, 0) == ips(log, "1") != ips(log, "2")
    with pytest.raises(InputError, match=r"is a log.*cb-gym evaluate"):
        gym.make("cb_gym/Table-v0", data=log, label="action")


def test_an_agent_sees_the_spellings_that_it_learned(saved):
    table = pd.DataFrame({"v": ["1.1", "1.10"] * 100, "action": [*"ab"] * 100, "reward": 1})
    rows = pd.concat([table, table.assign(action=[*"ba"] * 100, reward=0)]).assign(prob=0.5)
    path = saved(rows.to_csv(index=False))
    policy = fit_policy(path, categorical="v", holdout=0)
    assert ips(read_log(path, categorical="v"), policy) == 1
    with pytest.raises(InputError, match="'v' holds names"):
        ips(path, policy)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_fractions_are_actions_unless_they_could_be_probabilities(kind):
    prices = read_log(log_of([4.99, 9.99, 20]))
    for policy in (kind(9.99), "9.99", np.full(ROWS, 9.99, kind), lambda x: kind(9.99)):
        assert ips(prices, policy) == pytest.approx(1)
    assert ips(prices, np.full(ROWS, 20, kind)) == 0
    doses, same = read_log(log_of([0.1, 0.2, 0.3])), np.full(ROWS, 0.2, kind)
    with pytest.raises(InputError, match="the action of that name, or the probability"):
        ips(doses, same)
    assert ips(doses, same.astype(str)) == ips(doses, kind(0.2)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[0, 1], [1, 2]] * 50, r"lists such as '\[0, 1\]'"),
        (["(0, 1)", "(1, 2)"] * 50, "lists such as"),
        (np.arange(100) % 44 * 5, "44 distinct values in 100 rows"),
    ],
)
def test_lists_and_amounts_do_not_become_names_in_silence(actions, message):
    frame = pd.DataFrame({"action": actions, "reward": 1, "probability": 0.5})
    with pytest.warns(CBGymWarning, match=message):
        read_log(frame)
    read_log(frame, categorical="action")


def test_amounts_are_refused_until_they_are_called_arms_or_a_range():
    frame = pd.DataFrame({"action": np.arange(100) % 44 + 0.99, "reward": 1, "probability": 0.02})
    with pytest.raises(InputError, match=r"--action-range.*--categorical 'action'"):
        read_log(frame)
    assert read_log(frame, categorical="action").n_arms == 44
    assert read_log(frame, action_range=(0, 50)).actions[0] == 0.99


def test_an_agent_saved_on_centred_sparse_columns_is_adapted_or_refused(tmp_path):
    """The first release trained it on this table, and saved it."""
    rows = np.arange(240)
    x, y = np.zeros((240, 6)), rows % 3
    x[rows, 2 * y + rows // 3 % 2] = 0.25 + rows % 5 / 8
    agent = cb_agents.load(FIXTURES / "linucb-on-sparse-v1.npz")
    env = gym.make("cb_gym/Table-v0", data=(sparse.csr_array(x), y))
    for contexts in (pd.DataFrame(x), x, (x - x.mean(axis=0)) / x.std(axis=0)):
        assert agent.probabilities_many(contexts).argmax(axis=1).tolist() == y.tolist()
    run(env, "uniform", seeds=1, logs=tmp_path)
    (log,) = tmp_path.rglob("*.parquet")
    assert evaluate(log, agent, estimators="snips").best.value == 0
    context, _ = env.reset(seed=0)
    with pytest.raises(InputError, match="learned with its sparse columns centred"):
        agent.act(context)
