"""A Decider keeps to a budget."""

import math

import numpy as np
import pytest

from cb_gym import Decider, InputError, Log, fit_policy

SPENDS, RATES = {"a": 0.0, "b": 1.0}, {"a": 0.2, "b": 0.8}


def share_of_b(decider, rounds, seed=0):
    rng, spent = np.random.default_rng(seed), 0.0
    for _ in range(rounds):
        decision = decider.decide({"x": rng.random()})
        decider.reward(decision.id, rng.random() < RATES[decision.arm], spend=SPENDS[decision.arm])
        spent += SPENDS[decision.arm]
    return spent / rounds


def test_it_spends_its_budget_on_the_better_arm_and_logs_the_spend(create, both_stores):
    decider = create("linucb", budget=0.3)
    spent = share_of_b(decider, 600)
    assert spent == pytest.approx(0.3, rel=0.1)
    assert decider.log().spend.mean() == decider.decisions().spend.mean() == pytest.approx(spent)
    record = {"x": 0.5}
    with Decider(decider._file.store.address) as other:
        assert other.probabilities(record) == decider.probabilities(record)


def test_a_budget_can_be_set_changed_and_lifted(create):
    decider = create("linucb")
    assert share_of_b(decider, 300) > 0.8
    for budget in (0.5, 0.2):
        decider.configure(budget=budget)
        assert share_of_b(decider, 500) == pytest.approx(budget, abs=0.05)
    decider.configure(budget=math.inf)
    assert share_of_b(decider, 200) > 0.8


def test_what_cannot_keep_to_a_budget_is_refused_and_stores_nothing(create):
    decider = create(budget=0.3)
    decision = decider.decide()
    for spend, fault in ((None, "needs its spend"), (-1, "spend")):
        with pytest.raises(InputError, match=fault):
            decider.reward(decision.id, 1, spend=spend)
    assert decider.reward(decision.id, 1, spend=0.5)
    assert not decider.reward(decision.id, 1, spend=0.5)
    with pytest.raises(InputError, match=r"the spend 0\.5 already"):
        decider.reward(decision.id, 1, spend=0.6)
    with pytest.raises(InputError, match="one arm a round"):
        create(slate=2, budget=0.3)
    with pytest.raises(InputError, match="learn=False"):
        create(learn=False, budget=0.3)


def test_a_policy_that_was_fitted_to_a_budget_is_served_within_it(create, tmp_path):
    mailed = np.arange(2_000) % 2
    log = Log(None, mailed, [0.5] * 2_000, rewards=mailed * (np.arange(2_000) % 3 > 0))
    fit_policy(log, oracle="tree", spend={1: 1}, budget=0.2).save(tmp_path / "policy.npz")
    chances = create(tmp_path / "policy.npz", None).probabilities([1.0])
    assert chances[1] == pytest.approx(0.2, abs=1e-6)
