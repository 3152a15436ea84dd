"""Conversions that come late: learned before the window closes, and counted truly."""

import heapq
import math

import numpy as np
import pytest

from cb_gym import CBGymWarning, Decider, InputError
from cb_gym.core.feedback import LagModel

HOUR, DAY = 3600, 86_400


def test_the_wait_is_the_slowest_arms_quantile_and_needs_evidence():
    model, rng = LagModel(), np.random.default_rng(0)
    for _ in range(9):
        model.hear("fast", rng.exponential(10), 1e6)
    assert model.wait(5000, 1e6) == 5000
    for at in range(3000):
        model.hear(
            *(("fast", rng.exponential(10)) if at % 4 else ("slow", rng.exponential(300))), 1e6
        )
    quantile = 300 * math.log(10)
    assert 0.8 * quantile < model.wait(5000, 1e6) < 1.4 * quantile
    assert (model.wait(5000, quantile), model.wait(100, 1e6)) == (5000, 100)
    for at in range(12_000):  # The slow arm is gone, and there are many others.
        model.hear(str(at % 100), 10, 1e6)
    assert 10 <= model.wait(5000, 1e6) < 13
    assert len(model.counts) <= 33


def test_a_better_arm_that_converts_more_slowly_wins_within_the_window(create, clock):
    decider, rng, queue = (
        create("auto", ["fast", "slow"], timeout=DAY),
        np.random.default_rng(0),
        [],
    )
    for _ in range(1400):
        clock.now += 60
        while queue and queue[0][0] <= clock.now:
            decider.reward(heapq.heappop(queue)[1], 1)
        decision = decider.decide()
        rate, lag = {"fast": (0.45, 60), "slow": (0.65, HOUR)}[decision.arm]
        if rng.random() < rate:
            heapq.heappush(queue, (clock.now + rng.exponential(lag), decision.id))
    assert (decider.decisions().arm[-400:] == "slow").mean() > 0.8
    assert decider.describe()["mature"] == decider.report().mature.sum() == 0


@pytest.mark.usefixtures("both_stores")
def test_late_hits_second_purchases_and_cancelling_leave_the_agent_the_true_mean(create, clock):
    decider = create("linucb(ridge=0.001)", timeout=DAY, floor=0)
    ids = []
    for at in range(120):
        clock.now += 60
        ids.append(decider.decide(None, ["a"]).id)
        if at < 20:
            decider.reward(ids[-1], 1)
        if at == 60:  # All these have been learned by now.
            assert all(decider.reward(each, 1) for each in ids[20:35])
            assert all(decider.reward(each, 1, key="again") for each in ids[:10])
            assert all(decider.cancel(each) for each in ids[40:45])
    clock.now += DAY
    decider.probabilities()  # The next call believes the leap.
    assert Decider(decider.path).probabilities() == decider.probabilities()
    loss = decider.agent().expected_losses({}, arms=["a"])[0]
    assert -loss == pytest.approx(45 / 115, rel=1e-3)
    assert decider.log().outcomes.tolist() == [2] * 10 + [1] * 25 + [0] * 80


@pytest.mark.usefixtures("both_stores")
def test_purchases_add_up_once_each_until_the_timeout(create, clock):
    decider = create(timeout=60, reward_range=(0, 20))
    id_ = decider.decide().id
    told = [(5, None), (7, "order-2"), (7, "order-2"), (5, None), (1, 3)]
    assert [decider.reward(id_, x, key=key) for x, key in told] == [True, True, False, False, True]
    for reward, key, message in [
        (8, "order-2", "already"),
        (8, "big", "outside"),
        (1, 1.5, "A key"),
    ]:
        with pytest.raises(InputError, match=message):
            decider.reward(id_, reward, key=key)
    clock.now += 60
    with pytest.warns(CBGymWarning, match="after the timeout"):
        assert not decider.reward(id_, 2, key="late")
    assert decider.decisions()[["reward", "late_reward"]].to_numpy().tolist() == [[13, 2]]
    shelf = create(arms=list("abc"), slate=2)
    id_ = shelf.decide().id
    shelf.reward(id_, [1, None])
    shelf.reward(id_, [2, 4], key="second")
    assert shelf.decisions().reward[0] == [3, 4]


@pytest.mark.usefixtures("both_stores")
def test_a_cancelled_decision_is_no_miss(create, clock):
    decider = create(timeout=60)
    unseen, seen, missed = (decider.decide().id for _ in range(3))
    assert [decider.cancel(unseen), decider.cancel(unseen)] == [True, False]
    decider.reward(seen, 1)
    with pytest.raises(InputError, match="was cancelled"):
        decider.reward(unseen, 1)
    with pytest.raises(InputError, match="has a reward"):
        decider.cancel(seen)
    clock.now += 60
    assert (decider.rewards_learned, decider.log().outcomes.tolist()) == (2, [1, 0])
    assert decider.cancel(missed)
    assert [decider.describe()[x] for x in ("cancelled", "timed_out", "open")] == [2, 0, 0]
