"""The hold-out, and the report of what the agent earns over it."""

import json
import math

import numpy as np
import pytest

from cb_gym import InputError
from cb_gym.live.lift import cumulative_lift


@pytest.mark.usefixtures("both_stores")
def test_units_stay_held_out_and_the_report_finds_the_lift(create, clock, cli):
    decider, rng = create("auto", holdout=0.3, control="a"), np.random.default_rng(0)
    for at in range(600):
        clock.now += 500
        decision = decider.decide({"age": 31}, unit=at % 200)
        decider.reward(decision.id, rng.random() < {"a": 0.2, "b": 0.7}[decision.arm])
    made, report = decider.decisions(), decider.report()
    assert made.groupby("unit").held_out.nunique().max() == 1
    assert made.held_out.mean() == pytest.approx(0.3, abs=0.1)
    assert {*made.arm[made.held_out]} == {"a"}
    own, control = made[~made.held_out], made[made.held_out]
    assert report.decisions.tolist() == made.groupby(made.time.dt.date).size().tolist()
    assert [*report.mean_reward] == pytest.approx([*own.groupby(own.time.dt.date).reward.mean()])
    last = report.iloc[-1]
    assert last.lift == pytest.approx(own.reward.mean() - control.reward.mean())
    assert 0 < last.lift_low < 0.5 * (own.arm == "b").mean() < last.lift_high
    log = decider.log()
    assert (log.units.tolist(), decider.rewards_learned) == (own.unit.tolist(), len(own))
    assert set(np.diff(log.times) % 500) == {0}
    assert "earns more than the control" in cli("report", decider.path)[1]
    months = json.loads(cli("report", decider.path, "--by", "month", "--json")[1])
    assert months[-1]["lift_low"] == pytest.approx(last.lift_low)


def test_the_interval_is_the_papers_with_a_variance_by_unit():
    """Each unit has 5 equal rewards of ±1, so a group's mean has a variance of 1 / its units."""
    units = np.repeat(np.arange(8000), 5)
    found = cumulative_lift(units % 2 * 2.0 - 1, units < 4000, units, 0 * units).iloc[0]
    n, rho2 = 10_000, (-2 * math.log(0.05) + math.log(1 - 2 * math.log(0.05))) / 1000
    radius = math.sqrt(
        2 * (n * rho2 + 1) / (n**2 * rho2) * math.log(math.sqrt(n * rho2 + 1) / 0.05)
    )
    assert found.lift_high == pytest.approx(radius * math.sqrt(n * 2 / 4000), rel=2e-3)


def test_daily_looks_at_equal_arms_seldom_show_a_lift_though_units_return():
    rng, shown = np.random.default_rng(1), 0
    for _ in range(80):
        units, held_out = rng.integers(200, size=3000), rng.random(200) < 0.15
        rewards = 1.0 * (rng.random(3000) < rng.beta(0.3, 1.2, 200)[units])
        found = cumulative_lift(rewards, held_out[units], units, np.arange(3000) // 100)
        assert found.lift_low.notna().sum() > 20
        shown += ((found.lift_low > 0) | (found.lift_high < 0)).any()
    assert shown <= 4


@pytest.mark.parametrize(
    ("settings", "control", "reward", "value"),
    [
        ({"arms": list("abc"), "slate": 2}, ["a", "b"], [1, 2], 3),
        ({"arms": None, "action_range": (0, 9), "control": 4}, 4, 2, 2),
    ],
)
def test_slates_and_numbers_have_a_control(create, settings, control, reward, value):
    decider = create(holdout=0.5, **settings)
    assert decider.report().empty
    made = [decider.decide() for _ in range(30)]
    assert all(decider.reward(each.id, reward) for each in made)
    assert {str(x.arm) for x in made if x.held_out} <= {str(control), "4.0"}
    assert decider.report("month").control_reward.iloc[0] == value


def test_what_would_spoil_a_hold_out_is_refused(create, cli):
    for settings, message in [
        ({"holdout": 1}, "holdout"),
        ({"control": "a"}, "give holdout="),
        ({"holdout": 0.1, "control": "z"}, "control arm 'z'"),
        ({"holdout": 0.1, "arms": None}, "needs control="),
    ]:
        with pytest.raises(InputError, match=message):
            create(**settings)
    decider = create(holdout=0.01)
    with pytest.raises(InputError, match="control arm 'a'"):
        decider.decide(None, ["b", "c"])
    with pytest.raises(InputError, match="A unit is"):
        decider.decide(unit=1.5)
    with pytest.raises(InputError, match="Unknown period"):
        decider.report(by="arm")
    decider.decide()
    assert "No verdict" in cli("report", decider.path)[1]
