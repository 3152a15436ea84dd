"""Differences from a baseline, segments, spend, units, and propensities that are stated."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES
from scipy import stats

from cb_gym import CBGymWarning, InputError, Log, evaluate, read_log
from cb_gym.data.logs.outcome_model import OutcomeModel, folds_of
from cb_gym.data.logs.ridge import fit_linear


def trial(rows=6000, seed=0):
    """`b` adds 1 on the web, and takes 1 away elsewhere. `c` adds 0.3 everywhere."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"channel": rng.choice(["<b>web", "shop"], rows)})
    frame = frame.assign(age=rng.integers(18, 80, rows), arm=rng.choice([*"abc"], rows))
    effect = (frame.arm == "b") * np.where(frame.channel == "shop", -1, 1)
    return frame.assign(reward=effect + 0.3 * (frame.arm == "c") + rng.normal(size=rows))


def test_the_difference_of_two_arms_has_welchs_interval():
    frame = trial()
    best = evaluate(frame, "c", baseline="a", propensity=1 / 3, estimators="snips").best
    c, a = (frame.reward[frame.arm == each] for each in "ca")
    assert best.difference == pytest.approx(c.mean() - a.mean())
    welch = stats.ttest_ind(c, a, equal_var=False).confidence_interval()
    assert (best.difference_low, best.difference_high) == pytest.approx(welch, abs=0.002)


def test_a_policy_differs_from_itself_by_nothing():
    result = evaluate(trial(), "c", baseline="best-arm", propensity="uniform")
    assert (result.baseline, result.verdict) == ("the best arm (c)", "unclear")
    assert np.ravel([each[6:] for each in result.estimates]) == pytest.approx(0)


@pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")
def test_the_best_arm_is_not_judged_on_the_rows_that_chose_it():
    """Of 40 equal arms, the luckiest lies about 2.2 × 0.14 above their mean."""
    values = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        log = Log(None, np.arange(2000) % 40, np.full(2000, 1 / 40), rewards=rng.normal(size=2000))
        values.append(evaluate(log, baseline="best-arm", estimators="ips").best.difference)
    assert abs(np.mean(values)) < 0.08


def test_the_best_arm_minds_losses_and_masks():
    rng = np.random.default_rng(0)
    masks = np.column_stack([rng.random(3000) < 0.5, np.ones((3000, 2), bool)])
    arms = (masks * rng.random(masks.shape)).argmax(axis=1)
    log = Log(None, arms, 1 / masks.sum(axis=1), losses=np.array([0, 1, 0.4])[arms], masks=masks)
    result = evaluate(log, 1, baseline="best-arm")
    assert result["dr"].difference == pytest.approx(1 - 0.4 * (1 - masks[:, 0].mean()), abs=1e-3)
    assert result.verdict == "worse"


def test_a_baseline_that_the_log_never_played_leaves_the_difference_open():
    with pytest.warns(CBGymWarning) as caught:
        result = evaluate(trial(), "c", baseline="d", propensity=1 / 3, arms=[*"abcd"])
    assert "The baseline puts 100.0%" in str(caught[0].message)
    assert result.verdict == "unclear"


def test_segments_are_their_own_logs_with_bonferronis_intervals():
    log = read_log(frame := trial(), propensity="uniform")
    settings = {"baseline": "a", "estimators": "snips"}
    table = evaluate(log, "b", by=["channel", "age"], **settings).segments().set_index("segment")
    assert (len(table), table.share.sum()) == (6, pytest.approx(2))
    assert table.index[2] == f"age ≤ {frame.age.quantile(0.25, interpolation='lower')}"
    shop = table.loc["channel = shop"]
    alone = evaluate(log[(frame.channel == "shop").to_numpy()], "b", **settings).best
    assert shop.difference == pytest.approx(alone.difference)
    widths = [each.difference_high - each.difference_low for each in (shop, alone)]
    assert widths[0] / widths[1] == pytest.approx(stats.norm.isf(0.025 / 6) / 1.96, rel=0.02)
    labelled = evaluate(log, "b", by=frame.channel.where(frame.age > 20), **settings).segments()
    assert labelled.segment.tolist()[1:] == ["channel = shop", "channel is missing"]
    with pytest.raises(InputError, match="by='reward' came after the choice"):
        evaluate(log, by="reward")


def test_copies_of_a_units_row_add_no_precision():
    frame = trial(900).rename_axis("person").reset_index()
    once = evaluate(frame, "c", baseline="a", propensity="uniform", drop="person")["snips"]
    log = read_log(frame.loc[frame.index.repeat(20)], propensity="uniform", unit="person")
    assert log.feature_names == ("channel=<b>web", "channel=shop", "age")
    assert evaluate(log, "c", baseline="a")["snips"][6:] == pytest.approx(once[6:], abs=0.004)
    assert np.ptp(folds_of(log, 5, 0).reshape(-1, 20), axis=1).max() == 0


def test_the_mean_spend_of_a_target():
    frame = trial()
    log = read_log(
        frame.assign(price=frame.age * (frame.arm == "b")), propensity=1 / 3, spend="price"
    )
    assert "price" not in log.feature_names
    value, low, high = evaluate(log, "b").spend
    assert low < frame.age.mean() < high < value + 1
    fixed = read_log(frame.assign(price=0.4 * (frame.arm == "b")), propensity=1 / 3, spend="price")
    assert evaluate(fixed).spend == pytest.approx([0.4 / 3] * 3)


def test_a_log_of_version_7_keeps_spend_times_and_units():
    log = read_log(FIXTURES / "log-with-spend-v7.parquet")
    assert (log.spend.tolist(), log.units.tolist()) == ([0, 0.5, 0, 0.25], ["u1", "u1", None, "u2"])
    assert (log.times - 1.7e9).tolist() == [0, 1, 2, 3]
    assert log.clusters().tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize("given", [1 / 3, "1/3", dict.fromkeys("abc", 1 / 3), "a=1/3, b=1/3,c=1/3"])
def test_a_propensity_may_be_a_number(given):
    assert read_log(trial(90), propensity=given).propensities.tolist() == [1 / 3] * 90


def test_stated_propensities_are_checked():
    frame = trial(90)
    log = read_log(frame, propensity={"c": 0.5, "a": 0.3, "b": 0.2})
    assert log.propensities.tolist() == frame.arm.map({"a": 0.3, "b": 0.2, "c": 0.5}).tolist()
    for given, fault in ((0.5, "sum to 1.5"), ({"z": 1}, "'z'"), ({"a": 1}, "probability is 0")):
        with pytest.raises(InputError, match=fault):
            read_log(frame, propensity=given)


@pytest.mark.parametrize(("rows", "width", "n_arms"), [(3000, 4, 3), (3000, 300, 100)])
def test_the_linear_model_finds_what_arms_share(rows, width, n_arms):
    rng = np.random.default_rng(0)
    x, arms = rng.normal(5, 3, size=(rows, width)), rng.integers(n_arms, size=rows)
    model = fit_linear(x, arms, 2 * x[:, 0] + arms + rng.normal(0, 0.1, rows), n_arms)
    assert model.table(x) == pytest.approx(2 * x[:, :1] + np.arange(n_arms), abs=0.3)


def test_no_row_is_predicted_by_a_model_that_saw_it():
    log = read_log(frame := trial(300), propensity="uniform")
    other = read_log(frame.assign(reward=frame.reward.mask(frame.index == 7, 0)), propensity=1 / 3)
    tables = [OutcomeModel(each, "linear", 0).table() for each in (log, other)]
    assert (tables[0][7] == tables[1][7]).all()
    assert (tables[0] != tables[1]).any()


def test_the_command_line_and_the_page(cli, tmp_path):
    trial().to_csv(path := tmp_path / "log.csv", index=False)
    flags = "--log", path, "--propensity", "1/3", "--policy", "b", "--baseline", "best-arm"
    code, output, _ = cli("evaluate", *flags, "--by", "channel", "--html", tmp_path / "a.html")
    assert (code, "It is worse than the best arm (c)" in output) == (0, True)
    page = (tmp_path / "a.html").read_text()
    assert "channel = &lt;b&gt;web" in page
    assert "<b>" not in page
    rows = json.loads(cli("evaluate", *flags, "--by", "channel", "--json")[1])
    assert [each["difference"] for each in rows[6:]] == pytest.approx([0.7, -1.3], abs=0.12)
