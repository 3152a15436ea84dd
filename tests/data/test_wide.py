"""Very many features stay sparse from the reader to the estimate."""

import json
import tracemalloc

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES
from scipy import sparse
from sklearn.utils import murmurhash3_32

import cb_gym
from cb_gym.data.table import load_table

ROWS, WIDTH = 1500, 2**24
RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=ROWS)
# One feature tells the label, and two are met once.
PLACES = np.column_stack([LABELS, *(10 + 5000 * RNG.permutation(2 * ROWS)).reshape(2, -1)])
X = sparse.csr_array((np.ones(3 * ROWS), PLACES.ravel(), 3 * np.arange(ROWS + 1)), (ROWS, WIDTH))
ACTIONS = RNG.integers(3, size=ROWS)
LOSSES = (ACTIONS != LABELS) * 1.0


def assert_same_rows(left, right):
    assert left.shape == right.shape
    assert (left.tocsr() != right.tocsr()).nnz == 0


def source(form, folder):
    if form == "scipy":
        return X, LABELS
    bar = "| " * (form == "vw")
    lines = [f"{row[0]} {bar}" + " ".join(f"{at}:1" for at in row) for row in PLACES]
    (path := folder / f"rows.{form}").write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("form", ["scipy", "libsvm", "vw"])
def test_wide_features_are_hashed_only_on_request(form, tmp_path):
    data = source(form, tmp_path)
    table = load_table(data, hash_width=2048)
    expected = np.zeros((ROWS, 2048))
    for row, at in np.ndindex(PLACES.shape):
        expected[row, murmurhash3_32(str(PLACES[row, at]), positive=True) % 2048] += 1
    np.testing.assert_array_equal(table.contexts.toarray(), expected)
    assert_same_rows(table.split(np.arange(9), np.arange(9, 20))[1].contexts, table.contexts[9:20])
    whole = load_table(data)
    assert_same_rows(whole.contexts, X[:, np.unique(PLACES)])
    assert_same_rows(whole.encoder.transform_one(dict.fromkeys(PLACES[7], 1)), whole.contexts[7])


def test_the_greatest_width_costs_only_what_is_listed():
    load_table((X[:20, :3000], LABELS[:20]), hash_width=WIDTH)  # Imports take memory too.
    tracemalloc.start()
    env = gym.make("cb_gym/Table-v0", data=(X, LABELS), hash_width=WIDTH, sparse=True)
    env.reset(seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < WIDTH
    assert_same_rows(env.unwrapped.problem.table.contexts, X)
    with pytest.raises(cb_gym.InputError, match="hash_width"):
        load_table((X, LABELS), hash_width=WIDTH + 1)


def test_wide_features_are_shrunk_by_the_rows_that_are_fitted():
    counts = sparse.csr_array(([4.0, -8, 0.5, 2], ([0, 1, 2, 2], [5, 5, 6, 5])), (3, 3000))
    table = load_table((counts, [0, 1, 0]), hash_width=3000)
    assert table.contexts.toarray()[:, 5:7].tolist() == [[0.5, 0], [-1, 0], [0.25, 0.5]]
    assert table.encoder.transform_one({5: 2, "label": 1}).toarray()[0, 5] == 0.25
    assert table.split(np.array([0, 2]), np.array([1]))[1].contexts.toarray()[0, 5] == -2
    counts[2, 6] = np.inf
    with pytest.raises(cb_gym.InputError, match="Column 6 of X holds inf in row 3"):
        load_table((counts, [0, 1, 0]), hash_width=3000)


@pytest.mark.parametrize("cell", [str, lambda user: [f"u{user}"]])
def test_each_id_has_a_feature_of_its_own(cell):
    users = [cell(f"u{row % 3000}") for row in range(6000)]
    data = pd.DataFrame({"user": users, "action": np.arange(6000) % 7 % 2})
    log = cb_gym.read_log(data.assign(loss=0), propensity="uniform")
    assert log.encoder.width == 3000
    table = load_table(data)
    assert table.contexts.size == 6000
    assert (np.bincount(table.contexts.indices) == 2).all()
    assert_same_rows(table.encoder.transform(data), table.contexts)


@pytest.mark.parametrize("suffix", ["parquet", "vw"])
def test_a_log_of_scipy_rows_is_written_and_read_back(suffix, tmp_path):
    log = cb_gym.Log(X, ACTIONS, np.full(ROWS, 1 / 3), losses=LOSSES)
    log[::-1].write(path := tmp_path / f"log.{suffix}")
    assert_same_rows(cb_gym.read_log(path).contexts, X[::-1])


def test_a_stored_sparse_log_stays_readable():
    log = cb_gym.read_log(FIXTURES / "log-v2.parquet")
    records = [{"body": "red fox", "age": 20}, {"body": "red hen", "age": 40}]
    assert log.feature_names == ("body has fox", "body has hen", "body has red", "age")
    rare, common = np.array([1 + np.log(3 / 2), 1]) / np.hypot(1 + np.log(3 / 2), 1)
    expected = [[rare, 0, common, -1], [0, rare, common, 1]]
    np.testing.assert_allclose(log.contexts, expected, atol=1e-4)
    np.testing.assert_array_equal(log.encoder.transform(records).toarray(), log.contexts)


@pytest.mark.parametrize("model", ["linear", "forest"])
def test_functions_and_outcome_models_read_wide_rows(model):
    log = cb_gym.Log(X, ACTIONS, np.full(ROWS, 1 / 3), losses=LOSSES)
    evaluation = cb_gym.evaluate(log, lambda row: int(row.indices[0]), model=model)
    assert evaluation["ips"].value == 0
    assert evaluation["dm"].value < 0.5  # Blind to the features, it would be 2/3.


def test_a_vw_log_stays_sparse_for_replay_and_for_its_agent(tmp_path):
    lines = (
        f"{arm + 1}:{loss}:0.333333 | " + " ".join(f"w{at}" for at in row)
        for arm, loss, row in zip(ACTIONS, LOSSES, PLACES, strict=True)
    )
    (path := tmp_path / "log.vw").write_text("\n".join(lines))
    hashed = cb_gym.read_log(path, hash_width=2048)
    assert hashed.features.shared.size <= 3 * ROWS
    assert hashed.contexts.sum(axis=1).tolist() == [3] * ROWS
    env = gym.make("cb_gym/Replay-v0", log=path, sparse=True)
    assert env.reset(seed=0)[0].nnz == 3
    agent = cb_gym.run(env, "squarecb", seeds=1, keep_agents=True, out=tmp_path / "out").agent()
    assert agent.act({"w2": 1}, deterministic=True).action == 2
    # A part of the log names fewer features, so each stands in another place.
    path.write_text("\n".join(path.read_text().split("\n")[:1200]))
    assert cb_gym.evaluate(path, agent, estimators="ips")["ips"].value < 0.2


def test_the_log_of_a_run_holds_the_tables_rows_and_encoder(tmp_path):
    env = gym.make(
        "cb_gym/Table-v0", data=(X, LABELS), hash_width=WIDTH, shuffle=False, sparse=True
    )
    results = cb_gym.run(env, "squarecb", seeds=1, keep_agents=True, logs=tmp_path)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    assert_same_rows(log.contexts, X)
    assert len(json.dumps(log.encoder.to_dict())) < 1000
    assert cb_gym.evaluate(log, results.agent(), estimators="snips")["snips"].value < 0.1


@pytest.mark.filterwarnings("ignore:.*hashed features")
def test_an_agent_takes_rows_of_the_tables_matrix():
    env = gym.make("cb_gym/Table-v0", data=(X, LABELS))
    agent = cb_gym.run(env, "linucb", seeds=1, keep_agents=True).agent()
    assert (agent.best_actions(X) == LABELS).mean() > 0.95
    assert (agent.best_actions(agent.spec.encoder.transform(X)) == LABELS).mean() > 0.95
