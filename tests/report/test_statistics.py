from dataclasses import replace

import numpy as np
import pytest
from made_up_runs import flat_run, flat_runs
from scipy import stats

from cb_gym import InputError, Results
from cb_gym.report.summary import holm
from cb_gym.report.verdicts import verdicts

A, B, C = [0.30, 0.42, 0.35, 0.50], [0.33, 0.46, 0.37, 0.54], [0.41, 0.36, 0.47, 0.40]


def pairs(runs):
    return Results(runs).differences("loss").set_index(["agent", "versus"])


def test_the_interval_is_students():
    row = Results(flat_runs({"a": A})).summary().iloc[0]
    expected = stats.t.interval(0.95, 3, np.mean(A), stats.sem(A))
    assert (row.loss_low, row.loss_high) == pytest.approx(expected)
    assert (row.regret_low, row.regret_high) == pytest.approx(np.multiply(expected, 100))
    assert np.isnan([row.class_regret, row.class_regret_low]).all()


def test_an_interval_stays_among_the_possible_values():
    row = Results(flat_runs({"a": [0.0, 0.5]}, loss_range=(0, 1))).summary().iloc[0]
    assert (row.loss_low, row.loss_high, row.regret_low) == (0, 1, 0)
    gap = pairs(flat_runs({"a": [0.0, 0.5], "b": [0.5, 0.0]}, loss_range=(0, 1))).iloc[0]
    assert (gap.low, gap.high) == (-1, 1)


def test_one_seed_gives_no_interval_and_no_winner_and_says_so():
    results = Results(flat_runs({"a": [0.1], "b": [0.9]}, loss_range=(0, 1)))
    assert results.summary()[["loss_low", "loss_high", "regret_low"]].isna().all(axis=None)
    assert results.ranking()[["low", "high"]].isna().all(axis=None)
    assert set(results.differences().verdict) == {"untested"}
    assert "One seed gives no interval" in verdicts(results.runs)["env"]
    assert "One seed gives no interval" in repr(results)


def test_runs_of_unequal_length_are_each_averaged_over_their_own_rounds():
    runs = [flat_run(0.2, seed=0, points=[50, 100]), flat_run(0.4, seed=1, points=[50, 60])]
    results = Results(runs)
    row = results.summary().iloc[0]
    assert (row.rounds, row.loss) == (80, pytest.approx(0.3))
    assert results.curves()["round"].tolist() == [50, 100, 50, 60]
    curve = results.plot().axes[0].lines[0]
    np.testing.assert_allclose(curve.get_xydata(), [[0, 0], [50, 15], [60, 18]])


def test_a_logs_own_noise_widens_intervals_and_tests():
    runs = flat_runs({"a": [0.3] * 3, "b": [0.32] * 3}, counters={"loss_error": 0.01})
    row = Results(runs).summary().iloc[0]
    assert (row.loss_low, row.loss_high) == pytest.approx((0.3 - 0.0196, 0.3 + 0.0196), abs=1e-5)
    assert pairs(runs).p_value.iloc[0] == pytest.approx(2 * stats.norm.sf(2**0.5), rel=1e-4)


def test_differences_are_paired_by_seed():
    runs = flat_runs({"a": A}) + flat_runs({"b": B})[::-1]
    found, expected = pairs(runs).loc["a", "b"], stats.ttest_rel(A, B)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval())
    assert stats.ttest_ind(A, B).pvalue > 0.5
    assert (found.verdict, pairs(runs).loc["b", "a"].verdict) == ("win", "loss")
    assert "a won" in verdicts(runs)["env"]


def test_only_shared_seeds_are_compared():
    runs = [*flat_runs({"a": A, "b": B[:3]}), flat_run(0.1, agent="c", seed=9)]
    assert pairs(runs).loc["a", "b"].p_value == pytest.approx(stats.ttest_rel(A[:3], B[:3]).pvalue)
    assert pairs(runs).loc["a", "c"][["seeds", "verdict"]].tolist() == [0, "untested"]


def test_holms_correction():
    np.testing.assert_allclose(
        holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02]
    )
    runs = flat_runs({"a": A, "b": B, "c": C})
    assert pairs(runs).loc["a", "b"].p_holm == pytest.approx(3 * stats.ttest_rel(A, B).pvalue)
    assert "4 seeds cannot tell it from c" in verdicts(runs)["env"]


def test_one_mistake_more_on_both_seeds_is_no_proof():
    found = pairs(flat_runs({"a": [0.1, 0.2], "b": [0.11, 0.21], "same": [0.1, 0.2]}))
    assert set(found.verdict) == {"tie"}
    assert pairs(flat_runs({"a": [0.0] * 3, "b": [1.0] * 3})).loc["a", "b"].verdict == "win"


def test_wins_count_problems():
    runs = [
        *flat_runs({"a": A, "b": B}, "first"),
        *flat_runs({"a": A, "b": B}, "second"),
        *flat_runs({"a": A, "b": C}, "third"),
        *flat_runs({"a": A}, "alone"),
    ]
    assert Results(runs).wins().to_numpy().tolist() == [
        ["a", "b", 2, 1, 0, 0],
        ["b", "a", 0, 1, 2, 0],
    ]


def test_the_ranking_is_the_interquartile_mean_of_scaled_losses():
    losses = np.random.default_rng(0).random((2, 3, 6)) * [[[1]], [[1000]]]
    runs = [
        run
        for env, table in enumerate(losses)
        for run in flat_runs(dict(zip("abc", table, strict=True)), str(env))
    ]
    scaled = (losses - losses.min(axis=1, keepdims=True)) / np.ptp(losses, axis=1, keepdims=True)
    expected = stats.trim_mean(np.hstack(scaled), 0.25, axis=1)
    ranking = Results([*runs, flat_run(0.5, "without the others", "a")]).ranking()
    assert ranking.agent.tolist() == ["abc"[index] for index in np.argsort(expected)]
    np.testing.assert_allclose(ranking.iqm, np.sort(expected))
    assert ranking.envs.tolist() == [2] * 3


def test_the_ranking_weighs_problems_equally_and_redraws_within_them():
    runs = flat_runs({"a": [0.1] * 400, "b": [0.2] * 400}, "many seeds")
    runs += flat_runs({"a": [0.2] * 100, "b": [0.1] * 100}, "fewer")
    ranking = Results(runs).ranking()
    np.testing.assert_allclose(ranking.iqm, 0.5)
    # Redraws across the problems would give ±0.09; a seed that goes the other way, 0.025 at most.
    np.testing.assert_allclose(ranking[["low", "high"]], 0.5, atol=0.03)


@pytest.mark.parametrize("seeds", [3, 6])
def test_an_agent_that_always_won_gets_clopper_and_pearsons_interval(seeds):
    best = Results(flat_runs({"a": [0.1] * seeds, "b": [0.2] * seeds})).ranking().iloc[0]
    most_lost = stats.binomtest(0, seeds).proportion_ci(method="exact").high
    assert (best.iqm, best.low) == (0, 0)
    assert best.high == pytest.approx(2 * (most_lost - 0.25), abs=0.08)


def test_a_trained_agent_is_found_by_its_labels():
    runs = [flat_run(0, "e", name, seed, trained=(name, seed)) for name in "ab" for seed in (3, 0)]
    assert Results(runs).agent("b") == ("b", 3)
    assert Results(runs).agent("a", "e", seed=0) == ("a", 0)
    with pytest.raises(InputError, match=r"which agent= you mean: a, b"):
        Results(runs).agent()
    with pytest.raises(InputError, match="keep_agents=True"):
        Results([flat_run(0)]).agent()


def lucky_runs(env="env"):
    """`lucky` has a regret of 400 and `right` none, but the outcomes fell its way."""
    runs = flat_runs({"lucky": A, "right": B}, env, rounds=1000, loss_range=(0, 1000))
    regrets = {"lucky": np.array([400.0]), "right": np.zeros(1)}
    return [replace(run, curve=replace(run.curve, regret=regrets[run.agent])) for run in runs]


@pytest.mark.parametrize(("judge_by", "first"), [("regret", "right"), ("loss", "lucky")])
def test_agents_are_judged_by_regret_unless_asked(judge_by, first):
    results = Results(lucky_runs() + lucky_runs("other"), experiment={"judge_by": judge_by})
    assert results.ranking().agent[0] == first
    assert set(results.differences().measure) == {judge_by}
    assert results.scoreboard().set_index("env").idxmin(axis=1).tolist() == [first] * 2
    assert verdicts(results.runs, judge_by)["env"].startswith(first)
    assert f"normalised {judge_by}" in results.plot("ranking").axes[0].get_xlabel()
    assert f"{first} won" in results._repr_html_() or f"{first} had" in results._repr_html_()


def test_where_regret_is_unknown_or_runs_differ_in_length_loss_decides():
    unknown = [
        replace(run, curve=replace(run.curve, regret=np.full(1, np.nan)))
        for run in lucky_runs("unknown")
    ]
    ragged = [flat_run(0.2, "ragged", "right", rounds=100), flat_run(0.4, "ragged", "lucky", 0, 10)]
    found = Results(lucky_runs() + unknown + ragged).differences().query("agent == 'lucky'")
    assert found.measure.tolist() == ["regret", "loss", "loss"]
    assert found.difference.tolist() == pytest.approx([400, np.mean(A) - np.mean(B), 0.2])


def test_a_steady_lead_in_regret_is_real_however_wide_the_losses_range():
    points = list(range(10, 1001, 10))
    runs = flat_runs({"a": [0.0] * 3, "b": [0.4] * 3}, points=points, loss_range=(0, 1000))
    assert Results(runs).wins().wins.tolist() == [1, 0]
    by_one_mistake = flat_runs({"a": [0.1, 0.2], "b": [0.11, 0.21]})
    assert set(Results(by_one_mistake).differences().verdict) == {"tie"}
