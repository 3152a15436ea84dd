import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from cb_gym import CBGymWarning, InputError, Log, evaluate

unwarned = pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")


def test_a_case_computed_by_hand():
    log = Log(None, [0, 1, 0, 1], [0.5, 0.25, 0.8, 0.1], rewards=[1, 0, 0, 1])
    model = [[0.2, 0.6]] * 4
    with pytest.warns(CBGymWarning, match="effective rows"):
        result = evaluate(log, [0.4, 0.6], model=model, threshold=2.5)
    # The weights are 0.8, 2.4, 0.5 and 6, and the model's errors 0.8, −0.6, −0.2 and 0.4.
    shrunk = sum(
        6.25 * w / (w**2 + 6.25) * e for w, e in [(0.8, 0.8), (2.4, -0.6), (0.5, -0.2), (6, 0.4)]
    )
    assert {each.estimator: each.value for each in result.estimates} == pytest.approx(
        {
            "ips": 6.8 / 4,
            "snips": 6.8 / 9.7,
            "dm": 0.44,
            "dr": 0.44 + (0.64 - 1.44 - 0.1 + 2.4) / 4,
            "switch-dr": 0.44 + (0.64 - 1.44 - 0.1) / 4,
            "shrink-dr": 0.44 + shrunk / 4,
        }
    )
    ips = result["ips"]
    assert (ips.effective_rows, ips.largest_weight) == pytest.approx((9.7**2 / 42.65, 6))
    assert ips.difference == pytest.approx(1.7 - 0.5)
    assert all(each.low <= each.value <= each.high for each in result.estimates)


def test_when_every_reward_is_one_snips_is_exactly_one(world):
    log = world.log(500)
    ones = Log(log.contexts, log.actions, log.propensities, rewards=np.ones(500))
    assert evaluate(ones, world.threshold)["snips"][1:4] == (1, 1, 1)


@pytest.mark.parametrize("clicks", [0, 1, 38, 5000])
def test_without_weights_the_interval_is_wilsons(clicks):
    log = Log(None, np.arange(10_000) % 2, np.full(10_000, 0.5), rewards=np.arange(10_000) < clicks)
    wilson = stats.binomtest(clicks, 10_000).proportion_ci(method="wilson")
    for each in evaluate(log, "uniform", estimators=["ips", "snips"]).estimates:
        assert (each.low, each.high) == pytest.approx(wilson)


@unwarned
def test_ips_is_unbiased_and_the_intervals_cover(world):
    truth, gain = world.threshold_value, world.threshold_value - world.logging_value(0.45)
    values, covered = [], []
    for seed in range(1500):
        log = world.log(600, seed)
        wrong_model = 0.2 + 0.5 * world.means(log.contexts)
        arms, names = world.threshold(log.contexts), ["ips", "snips", "dr"]
        estimates = evaluate(log, arms, estimators=names, model=wrong_model).estimates
        values.append(estimates[0].value)
        covered.append(
            [
                (
                    each.low <= truth <= each.high,
                    each.difference_low <= gain <= each.difference_high,
                )
                for each in estimates
            ]
        )
    assert abs(np.mean(values) - truth) < 3 * stats.sem(values)
    own, paired = np.mean(covered, axis=0).T
    assert own == pytest.approx([0.95] * 3, abs=0.02)
    assert paired == pytest.approx([0.96] * 3, abs=0.03)


@unwarned
def test_intervals_stay_honest_when_clicks_are_rare(world):
    truth, ours, usual = 0.01 * world.threshold_value, [], []
    for seed in range(300):
        log = world.log(5000, seed, explore=0.15, rate=0.01)
        arms = world.threshold(log.contexts)
        ips = evaluate(log, arms, estimators="ips").best
        terms = (arms == log.actions) / log.propensities * log.losses
        ours.append(ips.low <= truth <= ips.high)
        usual.append(abs(terms.mean() - truth) <= 1.96 * stats.sem(terms))
    assert np.mean(usual) < 0.7
    assert np.mean(ours) > 0.93


@pytest.mark.parametrize("model", ["linear", "forest"])
def test_every_estimate_is_near_the_truth(world, model):
    result = evaluate(world.log(4000), world.threshold, model=model)
    for each in result.estimates:
        assert each.low < world.threshold_value < each.high < each.low + 0.12
    assert result.advice.startswith(f"Trust {result.best.estimator}: ")


def test_the_model_is_cross_fitted(world):
    # Fitted on its own rows, one neighbour would leave no error for the weights to correct.
    result = evaluate(world.log(2000), "uniform", model=KNeighborsRegressor(1))
    assert abs(result["dr"].value - result["dm"].value) > 1e-4


def test_the_logging_policy_is_worth_its_own_mean(world):
    log = world.log(1000)
    result = evaluate(log, "logging")
    for name in ("ips", "snips", "dr"):
        assert result[name].value == pytest.approx(log.losses.mean())
        assert result[name][-3:] == pytest.approx((0, 0, 0), abs=1e-12)


def test_rewards_and_losses_mirror_each_other(world):
    log = world.log(1000)
    mirrored = Log(
        log.contexts, log.actions, log.propensities, rewards=-log.losses, loss_range=(0, 1)
    )
    for loss, reward in zip(evaluate(log).estimates, evaluate(mirrored).estimates, strict=True):
        assert (reward.value, reward.low) == pytest.approx((-loss.value, -loss.high))


def test_two_usable_rows_of_a_thousand_give_a_warning():
    actions = np.arange(1000) < 2
    log = Log(None, actions, np.where(actions, 0.002, 0.998), rewards=np.arange(1000) % 2)
    with pytest.warns(CBGymWarning, match="only 2 effective rows of 1,000"):
        result = evaluate(log, 1)
    assert result.advice.startswith("Trust none")
    assert result["snips"].high - result["snips"].low > 0.8


def test_an_arm_that_the_log_never_played_could_earn_anything():
    log = Log(None, [0, 1] * 100, [0.5] * 200, rewards=[0, 1] * 100, n_arms=3)
    with pytest.warns(CBGymWarning) as raised:
        result = evaluate(log, 2)
    assert "100.0% of its play" in str(raised[0].message)
    assert np.isnan(result["snips"].value)
    assert {(each.low, each.high) for each in result.estimates} == {(0, 1)}


def test_a_weight_that_would_overflow_is_refused():
    with pytest.raises(InputError, match=r"index 1.*too small"):
        evaluate(Log(None, [0, 1], [0.5, 1e-300], rewards=[0, 1]))


def test_a_deterministic_log_is_found_out(world):
    with pytest.warns(CBGymWarning, match="50.0% of its play"):
        evaluate(world.log(2000, explore=0), [0.5, 0.0, 0.5], estimators="ips")


def test_a_feature_that_holds_the_outcome_is_found_out(world):
    log = world.log(3000)
    leaky = Log(log.losses, log.actions, log.propensities, losses=log.losses)
    with pytest.warns(CBGymWarning, match="recorded after the action"):
        assert evaluate(leaky, world.threshold(log.contexts)).best.estimator == "snips"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": "snip"}, "Did you mean 'snips'"),
        ({"estimators": []}, "empty"),
        ({"model": LogisticRegression()}, "regressor"),
        ({"model": np.zeros((3, 3))}, r"shape \(200, 3\)"),
        ({"threshold": 0}, "above 0"),
        ({"reward": "click"}, "already read"),
    ],
)
def test_bad_settings_are_refused(world, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(world.log(200), **settings)
