"""Where a log lacks support, every interval allows for all that the unseen part could earn."""

import numpy as np
import pytest

import cb_gym
from cb_gym import Log, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")


def assert_holds(result, truth):
    for each in result.estimates:
        assert each.low <= truth <= each.high, each
        assert each.difference_low <= truth - result.logged <= each.difference_high, each


def lopsided(certainty, rows=3000):
    """Arm 0 pays 0.6 in the third of the rows that play it, and 0.1 elsewhere: 0.267 in all."""
    rng = np.random.default_rng(0)
    actions = rng.random(rows) > 1 / 3
    rewards = rng.random(rows) < np.where(actions, 0.5, 0.6)
    return Log(actions, actions, np.full(rows, certainty), rewards=rewards)


@pytest.mark.parametrize("certainty", [1, 1 - 1e-6])
def test_a_log_that_never_explores_gives_the_bounds_of_manski(certainty):
    result = evaluate(lopsided(certainty), 0)
    assert_holds(result, 0.6 / 3 + 0.1 * 2 / 3)
    for name in ("ips", "snips"):
        assert result[name][2:4] == pytest.approx((0.2, 0.2 + 2 / 3), abs=0.05)
    assert result.advice.startswith("Trust none")


def test_the_logged_arms_probabilities_are_enough():
    log = lopsided(1)
    assert_holds(evaluate(log, np.where(log.actions, 0.1, 0.9)), (0.54 + 0.05) / 3 + 0.14 * 2 / 3)


def test_each_context_may_lack_an_arm_of_its_own():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=6000)
    actions = (kind + rng.integers(1, 3, 6000)) % 3
    log = Log(kind, actions, np.full(6000, 0.5), rewards=rng.random(6000) < 0.1)
    for unseen in (0, 1):
        assert_holds(evaluate(log, 0), 0.1 * 2 / 3 + unseen / 3)
    assert evaluate(log, (kind + 1) % 3).best.high < 0.13
    report = cb_gym.fit_policy(log, policies=cb_gym.policies.Constants(3)).evaluation
    assert report.best.high > 0.4


@pytest.mark.parametrize("seed", range(5))
def test_a_small_segment_that_may_not_get_an_arm_is_found(seed):
    rng = np.random.default_rng(seed)
    barred = rng.random(3000) < 0.03
    actions = np.where(barred, rng.integers(1, 3, 3000), rng.integers(3, size=3000))
    log = Log(barred, actions, np.where(barred, 1 / 2, 1 / 3), rewards=rng.random(3000) / 50)
    assert_holds(evaluate(log, 0), 0.01 * 0.97 + 0.9 * barred.mean())


def test_candidates_that_are_never_chosen_could_earn_anything():
    rng, spec = np.random.default_rng(0), cb_gym.Spec.offering(3, arms={"price": "number"})
    contexts = np.zeros((900, *spec.context_shape), np.float32)
    contexts[..., 0], contexts[..., -1] = 1, rng.random((900, 3))
    actions, rewards = rng.integers(2, size=900), rng.random(900) < 0.1
    log = Log(contexts, actions, [0.5] * 900, rewards=rewards, candidates=spec.candidates)
    assert_holds(evaluate(log, "uniform"), 0.1 * 2 / 3 + 1 / 3)


@pytest.mark.parametrize(("price", "unseen"), [(5.3, 0.9), (4.88, 0.06)])
def test_prices_above_those_logged_could_earn_more_than_any_did(price, unseen):
    prices = np.random.default_rng(0).uniform(4, 5.1, 2000)
    log = Log(None, prices, np.full(2000, 1 / 1.1), rewards=prices, action_range=(0, 10))
    result = evaluate(log, price, bandwidth=0.25)
    assert_holds(result, price)
    assert f"puts {100 * unseen:.0f}." in result.warnings[0]
    assert result.best.low < (1 - unseen) * price + unseen * 3


def test_a_slot_that_holds_an_arm_only_in_some_contexts_is_widened():
    rng = np.random.default_rng(0)
    kind, flip = rng.integers(2, size=(2, 2000))
    # One kind sees arms 0 and 1 in either order, and the other arms 1 and 2.
    arms = (kind[:, None] + np.column_stack([flip, 1 - flip])).ravel()
    slots = {"positions": [0, 1] * 2000, "slates": np.arange(4000) // 2}
    slots["conditionals"] = [0.5, 1] * 2000
    log = Log(kind.repeat(2), arms, [0.5] * 4000, rewards=rng.random(4000) < 0.1, **slots)
    result = evaluate(log, [0, 1])
    assert_holds(result, 0.1 + (1 + 0.1) / 2)
    assert result["prefix"].high > 0.1 + 1


def test_full_support_keeps_the_width_of_the_usual_interval(world):
    ratios = []
    for seed in range(200):
        log = world.log(2000, seed, explore=0.15)
        arms = world.threshold(log.contexts)
        ips = evaluate(log, arms, estimators="ips").best
        terms = (arms == log.actions) / log.propensities * log.losses
        ratios.append((ips.high - ips.low) / (2 * 1.96 * terms.std() / 2000**0.5))
    assert np.mean(np.array(ratios) < 1.15) > 0.98
