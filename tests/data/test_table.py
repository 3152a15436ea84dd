import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import actions_of
from scipy import sparse

import cb_gym
from cb_agents import EpsilonGreedyERM
from cb_gym.data.table import load_table


def test_arrays_a_frame_and_files_give_the_same_actions(tmp_path):
    features = np.random.default_rng(0).normal(size=(200, 3)).round(3)
    labels = np.array(["c", "a", "b"])[features.argmax(axis=1)]
    frame = pd.DataFrame(features, columns=list("xyz")).assign(label=labels)
    files = [tmp_path / "table.csv", tmp_path / "table.csv.gz"]
    for path in files:
        frame.to_csv(path, index=False)
    first, *others = (
        actions_of(EpsilonGreedyERM(), gym.make("cb_gym/Table-v0", data=data), 200)
        for data in [(features, labels), frame, *files]
    )
    assert others == [first] * 3


def test_numbers_are_standardised_categories_one_hot_and_gaps_flagged():
    frame = pd.DataFrame({"n": [1, None, 3], "c": ["b", "a", None], "y": [10, 9, 10]})
    table = load_table(frame)
    assert table.feature_names == ("n", "n is missing", "c=a", "c=b", "c is missing")
    z = np.sqrt(1.5)
    np.testing.assert_allclose(
        table.contexts, [[-z, 0, 0, 1, 0], [0, 1, 1, 0, 0], [z, 0, 0, 0, 1]], rtol=1e-6
    )
    assert (table.target.names, table.target.classes.tolist()) == (("9", "10"), [1, 0, 1])


@pytest.mark.parametrize("labels", [[True, False], [0.5, -1.0], ["b", 1]])
def test_labels_may_be_of_any_type(labels):
    assert load_table(pd.DataFrame({"x": [1, 2], "y": labels})).target.classes.tolist() == [1, 0]


def test_rows_without_a_label_are_counted_aloud():
    with pytest.warns(cb_gym.CBGymWarning, match="1 of the rows"):
        assert (
            len(load_table(pd.DataFrame({"x": [1, 2, 3], "y": ["a", None, "b"]})).target.classes)
            == 2
        )


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, r"t\.csv has no rows"),
        ("x,y\n", {}, r"t\.csv has no rows"),
        ("x,y\n1,a\n2,a\n", {}, r"'y' of .*t\.csv has 1 distinct"),
        ("x,plan\n1,a\n2,b\n", {"label": "plans"}, "Did you mean 'plan'"),
        ("x,y\n1,a\n2,b\n", {"drop": ["z"]}, "Unknown column"),
        ("x,y\n1,a\ninf,b\n", {}, "'x' .* 'inf' in line 3"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, settings, message):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(cb_gym.InputError, match=message):
        gym.make("cb_gym/Table-v0", data=path, **settings)


def test_the_published_scaling_and_bounds_describe_the_contexts():
    rng = np.random.default_rng(0)
    # The second feature would be a constant in float32.
    features = np.column_stack(
        [rng.normal(5, 3, 50), 1e9 + rng.random(50), rng.integers(2, size=50)]
    )
    problem = gym.make("cb_gym/Table-v0", data=(features, np.arange(50) % 2), shuffle=False).problem
    centre, spread = [*features.mean(axis=0)[:2], 0], [*features.std(axis=0)[:2], 1]
    np.testing.assert_allclose(problem.spec.scaling, [centre, spread], rtol=1e-6)
    contexts = problem.block(0, 0, 50).contexts
    np.testing.assert_allclose(contexts, (features - centre) / spread, atol=1e-5)
    np.testing.assert_array_equal(problem.spec.bounds, [contexts.min(axis=0), contexts.max(axis=0)])


def test_pandas_own_types_read_as_their_csv_does(tmp_path):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "sure": [True, False, True],
            "kind": pd.Categorical(["u", None, "v"]),
            "when": pd.to_datetime(["2024-01-01 10:00", None, "2024-03-01 00:00"], utc=True),
            "y": [True, False, True],
        }
    )
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    table, saved = load_table(frame), load_table(path)
    assert (table.feature_names, table.target.names) == (saved.feature_names, ("False", "True"))
    np.testing.assert_array_equal(table.contexts, saved.contexts)


@pytest.mark.filterwarnings("ignore:.*hashed features")
def test_many_categories_are_hashed_on_request():
    codes = np.arange(1000) % 200
    labels = np.random.default_rng(0).integers(2, size=1000)
    data = pd.DataFrame({"c": [f"v{code}" for code in codes], "y": labels})
    assert load_table(data).contexts.shape == (1000, 200)
    contexts = load_table(data, max_categories=64).contexts
    assert contexts.shape == (1000, 64)
    assert (contexts.sum(axis=1) == 1).all()
    assert (contexts[:200] == contexts[200:400]).all()
    assert contexts.any(axis=0).sum() > 50


LABELS = np.random.default_rng(0).integers(3, size=60)


@pytest.mark.parametrize(
    ("column", "labels", "message"),
    [
        (np.arange(60), LABELS, "'c' .* row id.*--drop 'c'"),
        (np.random.default_rng(1).permutation(60) + 500, LABELS, "row id"),
        ([f"u{row}" for row in range(60)], LABELS, "row id"),
        (np.array(list("qpr"))[LABELS], LABELS, "'c' .* gives the label away"),
        (LABELS + np.linspace(0, 0.5, 60), LABELS, "gives the label away"),
        (np.ones(60), np.arange(60) // 2 * 7, "30 classes in 60 rows.*--bins"),
    ],
)
def test_a_suspicious_column_is_named(column, labels, message):
    with pytest.warns(cb_gym.CBGymWarning, match=message):
        load_table(pd.DataFrame({"c": column, "y": labels}))


def test_input_past_a_limit_is_refused_before_it_takes_memory(tmp_path):
    rows = 2_000_000
    huge = np.broadcast_to(np.float32(0), (rows, 1000))
    with pytest.raises(cb_gym.InputError, match=r"2,000,000 rows × 1,000 .* limit"):
        load_table((huge, np.zeros(rows, np.int8)))
    assert load_table((sparse.coo_array((rows, 1000)), np.arange(rows) % 2)).encoder.sparse
    (path := tmp_path / "t.csv").write_text(("1," * 999 + "1\n") * 2 + "\n" * rows)
    with pytest.raises(cb_gym.InputError, match="limit is 1,000,000,000"):
        load_table(path)
    names = [f"v{row}" for row in range(40_000)]
    with pytest.raises(cb_gym.InputError, match=r"2,000 features.*--max-categories"):
        load_table(
            (np.arange(rows) % 2000, np.arange(rows) % 2), categorical=0, max_categories=2000
        )
    with pytest.raises(cb_gym.InputError, match=r"40,000 distinct .* 10,000 arms"):
        load_table((np.ones(40_000), names))


def test_a_column_that_decides_the_label_is_only_a_doubt():
    x = np.random.default_rng(0).normal(size=60)
    with pytest.warns(cb_gym.CBGymWarning, match="may be a simple rule.*drop= in Python"):
        load_table(pd.DataFrame({"x": x, "y": x > 0}))


@pytest.mark.parametrize("name", ["planCode", "copy"])
def test_the_label_in_another_form_is_refused_until_it_is_dropped_or_kept(name):
    plans = np.array(list("qpr"))[LABELS]
    table = pd.DataFrame({name: plans if name == "copy" else LABELS + 7, "x": 0.5, "plan": plans})
    with pytest.raises(cb_gym.InputError, match=f"--drop '{name}'.*--keep '{name}'"):
        load_table(table)
    assert load_table(table, drop=name).feature_names == ("x",)
    assert load_table(table, keep=name).feature_names[0].startswith(name)


def test_an_id_is_left_out_where_the_rows_were_sorted_by_their_label():
    table = pd.DataFrame({"Id": np.arange(60), "x": 0.5, "y": np.sort(LABELS)}).sample(
        frac=1, random_state=0
    )
    with pytest.warns(cb_gym.CBGymWarning, match="'Id' .* is left out"):
        assert load_table(table).feature_names == ("x",)
    assert load_table(table, keep="Id").feature_names == ("Id", "x")
    with pytest.warns(cb_gym.CBGymWarning, match="looks like a row id"):
        assert load_table(table.assign(y=LABELS[table.Id])).feature_names == ("Id", "x")


def test_a_continuous_label_is_refused_until_its_reading_is_named():
    table = pd.DataFrame({"x": 0.5, "y": np.linspace(0, 1, 60)})
    with pytest.raises(cb_gym.InputError, match=r"--bins.*--continuous.*--categorical 'y'"):
        load_table(table)
    assert len(load_table(table, categorical="y").target.names) == 60


def test_x_and_y_in_different_orders_are_refused():
    x, y = pd.DataFrame({"x": [1.5, 2.5, 3.5]}), pd.Series([*"abb"])
    with pytest.raises(cb_gym.InputError, match=r"by index.*by position"):
        load_table((x, y[::-1]))
    assert load_table((x[::-1], y[::-1])).target.classes.tolist() == [1, 1, 0]


def test_a_pattern_finds_columns_in_another_case():
    import gymnasium as gym

    frame = pd.DataFrame({"AGE": [1, 2, 3], "Q_A": [0, 1, 0.5], "Q_B": [1, 0, 0.5]})
    assert gym.make("cb_gym/Table-v0", data=frame, rewards="q_*").action_space.n == 2
