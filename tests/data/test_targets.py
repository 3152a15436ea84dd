import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cb_gym
from cb_gym.core.block import checked_block
from cb_gym.envs.problems.tables import gather

CLASSES = pd.DataFrame({"x": [0.0, 1.0, 2.0], "y": ["b", "a", "b"]})
COSTS = pd.DataFrame({"x": [0, 1], "c_a": [2.0, -1.0], "c_b": [5.0, np.nan]})
MATRIX = [[0, 4, 1], [9, 0, 1]]


def problem_of(data, **settings):
    return gym.make("cb_gym/Table-v0", data=data, **{"shuffle": False, **settings}).problem


def losses_of(problem):
    return problem.block(0, 0, problem.spec.rows).losses.tolist()


@pytest.mark.parametrize("arms", [3, 300])
def test_the_arm_of_the_class_loses_0(arms):
    labels = np.arange(3 * arms) % arms
    assert (
        losses_of(problem_of((np.ones(len(labels)), labels))) == (1 - np.eye(arms))[labels].tolist()
    )


@pytest.mark.parametrize("label", [["l1", "l2"], "l*", "-2:", "l1,l2"])
def test_several_label_columns(label):
    problem = problem_of(
        pd.DataFrame({"x": [1, 2], "l1": [1, 0], "l2": ["yes", "no"]}), label=label
    )
    assert (problem.spec.arm_names, losses_of(problem)) == (("l1", "l2"), [[0, 0], [1, 1]])


def test_several_labels_in_a_cell_or_in_y():
    listed = pd.DataFrame({"x": [1, 2, 3], "y": ["1,2", "1", "2"]})
    expected = [[0, 0], [0, 1], [1, 0]]
    assert losses_of(problem_of(listed, label_separator=",")) == expected
    assert losses_of(problem_of(([1, 2, 3], 1 - np.array(expected)))) == expected
    for cells in (listed.y, ["['a', 'b']", "['a']", "['b']"]):
        with pytest.raises(cb_gym.InputError, match=r"--label-separator ','.*--categorical 'y'"):
            problem_of(table := listed.assign(y=cells))
        assert losses_of(problem_of(table, label_separator=",")) == expected
        assert problem_of(table, categorical="y").spec.n_arms == 3


def test_a_cost_column_an_arm_where_a_gap_forbids_the_arm():
    problem = problem_of(COSTS, costs="c_*")
    assert (problem.spec.loss_range, problem.spec.feature_names) == ((-1, 5), ("x",))
    assert losses_of(problem) == [[2, 5], [-1, 5]]
    assert problem.block(0, 0, 2).masks.tolist() == [[True, True], [True, False]]
    assert losses_of(problem_of(COSTS, rewards="c_*")) == [[-2, -5], [1, 1]]


@pytest.mark.parametrize(
    ("values", "bins", "arms"),
    [
        ([5, 1, 9, 3, 7, 11], 3, [1, 0, 2, 0, 1, 2]),
        ([20.9, 21, 48, 49], [21, 49], [0, 1, 1, 2]),
        ([0, 0, 0, 0, 2, 3], 2, [0, 0, 0, 0, 1, 1]),
    ],
)
def test_a_number_is_cut_into_bins(values, bins, arms):
    assert np.argmin(losses_of(problem_of((values, values), bins=bins)), axis=1).tolist() == arms


def test_a_cost_matrix_goes_by_order_or_by_name(tmp_path):
    named = {"B": {"p": 9, "q": 0, "pass": 1}, "a": {"pass": 1, "p": 0, "q": 4}}
    (path := tmp_path / "costs.csv").write_text(",p,q,pass\nb,9,0,1\na,0,4,1\n")
    for matrix in (MATRIX, named, pd.DataFrame(named).T, path):
        problem = problem_of(CLASSES, cost_matrix=matrix)
        assert losses_of(problem) == [MATRIX[1], MATRIX[0], MATRIX[1]]
    assert (problem.spec.arm_names, problem.spec.loss_range) == (("p", "q", "pass"), (0, 9))


@pytest.mark.parametrize(
    ("noise", "deviations"),
    [(0.5, [0.5, 0.5]), ([[0, 0], [2, 0]], [2, 0]), ("bernoulli", [0.3, 0.4])],
)
def test_noise_keeps_the_mean_and_the_declared_range(noise, deviations):
    problem = problem_of(CLASSES, cost_matrix=[[0.5, 0.5], [0.9, 0.2]], cost_noise=noise)
    block = checked_block(problem.block(1, 0, 60_000), problem.spec, range(60_000))[::3]
    assert (block.expected == [0.9, 0.2]).all()
    np.testing.assert_allclose(block.losses.mean(axis=0), [0.9, 0.2], atol=0.05)
    np.testing.assert_allclose(block.losses.std(axis=0), deviations, rtol=0.03, atol=1e-9)


def test_a_noisy_round_is_the_same_in_any_block_and_a_masked_arm_loses_most():
    problem = problem_of(COSTS, costs="c_*", cost_noise=1.0, shuffle=True)
    whole = problem.block(3, 0, 20)
    np.testing.assert_array_equal(problem.block(3, 7, 12).losses, whole.losses[7:12])
    assert (whole.losses[~whole.masks] == 9).all()
    assert (problem.block(4, 0, 20).losses[:, 0] != whole.losses[:, 0]).all()


def test_a_table_can_keep_its_order():
    problem = problem_of(CLASSES, scale=False)
    assert problem.block(5, 1, 6).contexts.ravel().tolist() == [1, 2, 0, 1, 2]


@pytest.mark.parametrize("rows", [50, 100_000])
def test_each_pass_serves_every_row_once_with_its_label(rows):
    features = np.arange(rows)[:, None] + [0.5, 0.25, 0.125]
    problem = problem_of((features, np.arange(rows) % 3), shuffle=True, scale=False)
    before, block = pickle.dumps(problem), problem.block(0, 0, 2 * rows)
    served = block.contexts[:, 0].astype(int)
    np.testing.assert_array_equal(block.contexts, features[served])
    np.testing.assert_array_equal(block.losses.argmin(axis=1), served % 3)
    for lap in served.reshape(2, rows):
        np.testing.assert_array_equal(np.sort(lap), np.arange(rows))
    assert (served[:rows] != served[rows:]).any()
    span = slice(rows - 5, rows + 5)
    np.testing.assert_array_equal(
        problem.block(0, span.start, span.stop).contexts, block.contexts[span]
    )
    assert pickle.dumps(problem) == before


def test_the_compiled_shuffle_gives_every_order_equally():
    orders = [gather.permutation(key * 2**40 + 1, 4) for key in range(4800)]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (COSTS, {"costs": "c_*", "label": "x"}, "label or costs"),
        (COSTS, {"costs": "c_*", "bins": 2}, "costs or bins"),
        (COSTS, {"costs": "c_a"}, "one column for each arm"),
        (COSTS, {"label": "c_*"}, "0 or 1.*--costs"),
        (COSTS, {"costs": "c_*", "cost_matrix": MATRIX}, "one class a row"),
        (CLASSES, {"bins": 2}, "'b' in row 1 .* not a number"),
        (CLASSES, {"label": "x", "bins": [2, 1]}, "rising"),
        (CLASSES, {"cost_matrix": [[0, 1]]}, r"2 classes \(a, b\)"),
        (CLASSES, {"cost_matrix": {"a": [0, 1]}}, "class 'b'"),
        (CLASSES, {"cost_matrix": [[0, 1], [np.nan, 0]]}, "class 'b', arm 0"),
        (CLASSES, {"cost_matrix": MATRIX, "cost_noise": "bernoulli"}, r"in \[0, 1\]"),
        (CLASSES, {"cost_noise": -1}, "standard deviation"),
        (CLASSES, {"lable": "y"}, "Did you mean 'label'"),
        (CLASSES, {"shufle": True}, "Did you mean 'shuffle'"),
    ],
)
def test_a_target_that_makes_no_sense_is_refused(data, settings, message):
    with pytest.raises(cb_gym.InputError, match=message):
        problem_of(data, **settings)
