import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import FIXTURES, PUBLIC_DATA, needs_public_data

import cb_gym
from cb_gym import CBGymWarning, InputError, Log, Spec, evaluate, read_log
from cb_gym.data.logs.writing import LogWriter

TABLE = "age,ad,click,p\n30,red,1,0.5\n40,blue,0,0.25\n50,red,0,0.5\n"
COLUMNS = {"action": "ad", "reward": "click", "propensity": "p"}
OBD = PUBLIC_DATA / "bandit" / "obd"


def assert_same_rows(left, right):
    for name in ("contexts", "actions", "propensities", "losses", "masks", "n_arms"):
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name), err_msg=name)


def test_a_table_reads_to_its_own_values(saved):
    log = read_log(saved(TABLE), **COLUMNS)
    assert (log.arm_names, log.feature_names, log.unit) == (("blue", "red"), ("age",), "reward")
    assert_same_rows(log, Log([30, 40, 50], [1, 0, 1], [0.5, 0.25, 0.5], losses=[-1, 0, 0]))


def test_what_came_with_the_action_is_never_a_feature(saved):
    path = saved("x,arm,reward,cost,pscore\n1,0,1,0,0.5\n2,1,0,1,0.5\n")
    assert read_log(path, reward="reward", propensity="uniform").feature_names == ("x",)
    with pytest.raises(InputError, match="'reward' cannot be a feature"):
        read_log(path, reward="reward", features=["x", "reward"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("40,blue,0,0", "probability is 0"),
        ("40,blue,0,-0.2", "probability is -0.2"),
        ("40,blue,0,1.5", "probability is 1.5"),
        ("40,blue,0,", "probability is missing"),
        ("40,blue,0,often", "'often'"),
        ("40,blue,NaN,0.25", "reward is missing"),
        ("40,blue,inf,0.25", "finite"),
        ("40,,0,0.25", "action is missing"),
        ("40,green,0,0.25", "action 'green' is unknown"),
    ],
)
def test_a_bad_cell_is_refused_with_its_line(saved, row, message):
    path = saved(TABLE.replace("40,blue,0,0.25", row))
    with pytest.raises(InputError, match=message) as raised:
        read_log(path, **COLUMNS, arms=["red", "blue"])
    assert f"line 3 of {path}" in str(raised.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": [0, 0.5]}, "index 1.*action is 0.5"),
        ({"actions": [0, -1]}, "index 1.*action is -1"),
        ({"contexts": [[1], [np.nan]]}, "index 1.*context"),
        ({"masks": [[1, 1], [1, 0]]}, "index 1.*mask"),
        ({"loss_range": (0, 0.5)}, "index 1.*outside"),
        ({"propensities": [0.5]}, "each of 2 rows"),
        ({"rewards": [0, 1]}, "give one"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    arrays = {"contexts": None, "actions": [0, 1], "propensities": [0.5, 0.5], "losses": [0, 1]}
    with pytest.raises(InputError, match=message):
        Log(**arrays | change)


def test_without_probabilities_the_error_gives_the_choices(world):
    log = world.log(4000)
    frame = pd.DataFrame({"high": log.contexts[:, 0] > 0.5, "arm": log.actions, "loss": log.losses})
    with pytest.raises(InputError, match=r"--propensity uniform.*--propensity estimate"):
        read_log(frame)
    with pytest.warns(CBGymWarning, match="high.*better than the probabilities allow"):
        assert set(read_log(frame, propensity="uniform").propensities) == {1 / 3}
    estimated = read_log(frame, propensity="estimate")
    np.testing.assert_allclose(estimated.propensities, log.propensities, atol=0.035)
    assert "probabilities are estimated" in evaluate(estimated).advice


def test_arm_features_come_from_a_second_table(saved):
    items = saved("ad,big\nred,1\ngreen,1\nblue,0\n", "items.csv")
    log = read_log(
        saved("new,ad,click,p\n1,red,1,0.5\n0,blue,0,0.25\n"), **COLUMNS, arm_features=items
    )
    assert (log.arm_names, log.feature_names) == (
        ("blue", "green", "red"),
        ("new", "big", "new × big"),
    )
    assert log.contexts[0].tolist() == [[1, 0, 0], [1, 1, 1], [1, 1, 1]]
    with pytest.raises(InputError, match=r"line 4.*an arm again"):
        read_log(
            saved(TABLE), **COLUMNS, arm_features=saved("ad,a\nred,1\nblue,2\nred,3\n", "b.csv")
        )


def test_vowpal_wabbits_one_line_form(saved):
    log = read_log(saved("2:-1:0.25 | a b:2\n1:0.5:0.5 3 'tag | b\n", "log.txt"))
    masks = [[1, 1, 1], [1, 0, 1]]
    assert_same_rows(log, Log([[1, 2], [0, 1]], [1, 0], [0.25, 0.5], losses=[-1, 0.5], masks=masks))


def test_the_several_line_form_and_dsjson_agree(saved):
    text = (
        "shared |u x:2\n|a y:1\n0:-1:0.7 |a y:3\n|a y:5\n\nshared |u x:4\n0:0:0.2 |a y:1\n|a y:7\n"
    )
    events = [
        {
            "_label_cost": cost,
            "_label_probability": chance,
            "_labelIndex": arm,
            "c": {"u": {"x": x}, "_multi": [{"_tag": "t", "a": {"y": y}} for y in ys]},
        }
        for cost, chance, arm, x, ys in [(-1, 0.7, 1, 2, [1, 3, 5]), (0, 0.2, 0, 4, [1, 7])]
    ]
    contexts = [[[2, 1, 2], [2, 3, 6], [2, 5, 10]], [[4, 1, 4], [4, 7, 28], [4, 0, 0]]]
    expected = Log(contexts, [1, 0], [0.7, 0.2], losses=[-1, 0], masks=[[1, 1, 1], [1, 1, 0]])
    assert_same_rows(read_log(saved(text, "log.dat")), expected)
    assert_same_rows(read_log(saved("\n".join(map(json.dumps, events)), "log.json")), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1:0:0.5 | a\n2:1:0 | a\n", "line 2.*probability is 0"),
        ("1:0:0.5 | a\n2:1 | a\n", "line 2.*not action:cost:probability"),
        ("1:0:0.5 | a\n0:1:0.5 | a\n", "line 2.*count from 1"),
        ("1:0:0.5 | a\n2:nan:0.5 | a\n", "line 2.*loss is missing"),
        ("shared | u\n0:1:0.5 | a\n| b\n\nshared | u\n0:1:1 | a\n0:1:1 | b\n", "line 5.*not 2"),
        (
            '{"_label_cost": 0, "_labelIndex": 0, "c": {"_multi": [{"a": 1}]}}',
            "line 1.*_label_prob",
        ),
    ],
)
def test_a_bad_line_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(text, "log.txt"))


@pytest.mark.parametrize("suffix", [".parquet", ".vw"])
@pytest.mark.parametrize(("shape", "masked"), [((12,), False), ((12,), True), ((4, 3), False)])
def test_a_written_log_reads_back_exactly(tmp_path, suffix, shape, masked):
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=50)  # The last arm is never played.
    masks = (rng.random((50, 4)) < 0.5) | np.eye(4, dtype=bool)[actions] if masked else None
    chances = np.where(masks.sum(axis=1) == 1, 1, 0.3) if masked else rng.random(50)
    contexts, losses = rng.normal(size=(50, *shape)), rng.normal(size=50)
    log = Log(contexts, actions, chances, losses=losses, n_arms=4, masks=masks)
    log.write(tmp_path / f"log{suffix}")
    assert_same_rows(read_log(tmp_path / f"log{suffix}"), log)


def test_vowpal_wabbit_itself_reads_what_is_written(world, tmp_path):
    vw = pytest.importorskip("vowpalwabbit")
    log = world.log(30)
    log.write(tmp_path / "log.vw")
    workspace = vw.Workspace("--cb 3 --quiet")
    for row, line in enumerate((tmp_path / "log.vw").read_text().splitlines()):
        label = min(workspace.parse(line).get_label().costs, key=lambda each: each.cost)
        expected = (log.actions[row] + 1, log.losses[row], log.propensities[row])
        assert (label.action, label.cost, label.probability) == pytest.approx(expected)


def test_a_failed_run_leaves_no_log(tmp_path):
    def fail():
        with LogWriter(tmp_path / "log.parquet", Spec(2, (1,))) as writer:
            writer.add([[0]], None, [0], [1], [0])
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert not list(tmp_path.iterdir())


def test_a_log_of_format_1_opens_and_a_later_one_is_refused(tmp_path):
    log = read_log(FIXTURES / "log-v1.parquet")
    masks = [[1, 1, 0], [1, 1, 1]]
    assert_same_rows(
        log, Log([[0.5, -1], [2, 0.25]], [1, 2], [0.5, 0.125], losses=[-1, 1.5], masks=masks)
    )
    assert (log.arm_names, log.loss_range) == (("a", "b", "c"), (-1, 2))
    table = pq.read_table(FIXTURES / "log-v1.parquet")
    pq.write_table(
        table.replace_schema_metadata({"cb-gym log": '{"version": 99}'}), tmp_path / "new"
    )
    with pytest.raises(InputError, match="Upgrade"):
        read_log(tmp_path / "new")


@needs_public_data
@pytest.mark.parametrize(
    ("name", "rows", "arms"),
    [("rcv1_raw_cb_small.vw.gz", 1000, 2), ("cb_load.dat", 113, 7), ("dsjson_cb.json", 23, 4)],
)
@pytest.mark.filterwarnings("ignore:.*hashed features")
def test_public_logs_read_to_their_stated_rows(name, rows, arms):
    log = read_log(PUBLIC_DATA / "formats" / name)
    assert (len(log), log.n_arms) == (rows, arms)


@needs_public_data
def test_the_open_bandit_logs_agree_on_the_uniform_policy():
    bts, random = (
        read_log(
            OBD / name / "all" / "all.csv.gz",
            action="item_id",
            reward="click",
            arm_features=OBD / name / "all" / "item_context.csv",
        )
        for name in ("bts", "random")
    )
    assert [(len(each), each.n_arms, each.rewards.sum()) for each in (bts, random)] == [
        (10_000, 80, 42),
        (10_000, 80, 38),
    ]
    result = evaluate(bts, "uniform", estimators=["ips", "snips"])
    assert result.best.low < 0.0038 < result.best.high
    assert "go by the interval" in result.advice


def test_actions_that_differ_only_in_case_are_not_merged_in_silence(saved):
    path = saved("action,reward,prob\naB,1,0.25\naB,0,0.25\nAb,0,0.25\nc,0,0.5\n")
    with pytest.warns(CBGymWarning, match="action column.* 'Ab' as 'aB'.*--keep-case"):
        assert read_log(path).arm_names == ("aB", "c")
    assert read_log(path, keep_case=True).arm_names == ("Ab", "aB", "c")


def test_spend_times_and_units_follow_their_rows_into_a_file(tmp_path):
    extras = {"spend": [0, 0.5, 2], "times": [10, 20, 30], "units": ["ann", None, 7]}
    log = cb_gym.Log(None, [0, 1, 1], [0.5] * 3, rewards=[1, 0, 1], **extras)
    log[1:].write(tmp_path / "log.parquet")
    read = cb_gym.read_log(tmp_path / "log.parquet")
    assert [getattr(read, name).tolist() for name in extras] == [[0.5, 2], [20, 30], [None, "7"]]
    with pytest.raises(cb_gym.InputError, match=r"row 2 .* the spend is -1"):
        cb_gym.Log(None, [0, 1], [0.5] * 2, rewards=[1, 0], spend=[0, -1])
