"""From a decider's file back to a log."""

import json

import gymnasium as gym
import numpy as np
import pytest

import cb_gym
from cb_gym import CBGymWarning, InputError


def serve(decider, rounds, seed=0):
    """The arm a pays with chance 0.8 in Oslo and 0.2 in Rome, and b with 0.5 in both."""
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        record = {"town": rng.choice(["Oslo", "Rome"]), "age": rng.integers(18, 73)}
        decision = decider.decide(record)
        mean = 0.5 if decision.arm == "b" else 0.8 if record["town"] == "Oslo" else 0.2
        decider.reward(decision.id, rng.random() < mean)
    return decider


def test_ips_from_a_learning_agents_log_agrees_with_the_truth(create):
    log = serve(create("auto", floor=0.4), 3000).log()
    assert (log.arm_names, log.outcomes.mean() > 0.57) == (("a", "b"), True)
    truths = [
        ("uniform", 0.5),
        (lambda row: "a" if row["town"] == "Oslo" else "b", 0.65),
        (lambda row: "b" if row["town"] == "Oslo" else "a", 0.35),
    ]
    for policy, truth in truths:
        estimate = cb_gym.evaluate(log, policy, estimators="ips")["ips"]
        width = estimate.high - estimate.low
        assert abs(estimate.value - truth) < 0.75 * width < 0.1  # Three standard errors.


@pytest.mark.usefixtures("both_stores")
def test_the_file_serves_the_commands_a_fit_and_a_replay(create, cli):
    decider = serve(create(), 400)
    decider.decide(None, ["a", "new"])
    made = decider.decisions()
    found = json.loads(cli("describe", "--data", decider.path, "--json")[1])
    assert (found["decisions"], found["open"]) == (401, 1)
    for each in found["arms"]:
        own = made[made.arm == each["arm"]]
        assert each["share"] == len(own) / 401
        assert each["mean_reward"] == (pytest.approx(own.reward.mean()) if len(own) > 1 else None)
    assert "400 rewarded, 1 open" in cli("describe", decider.path)[1]
    code, output, _ = cli("evaluate", "--log", decider.path, "--policy", "b", "--json")
    ips = (made.reward[made.arm == "b"] / 0.5).sum() / 400
    assert (code, json.loads(output)[0]["value"]) == (0, pytest.approx(ips))
    policy = cb_gym.fit_policy(decider.log(), holdout=0)
    assert [policy({"town": town, "age": 40}).name for town in ("Oslo", "Rome")] == ["a", "b"]
    replay = gym.make("cb_gym/Replay-v0", log=str(decider.path), drop="age").unwrapped
    assert replay.log.feature_names == ("town=Oslo", "town=Rome")


@pytest.mark.usefixtures("both_stores")
def test_rounds_keep_their_own_arms(create):
    decider = create()
    for arms in (None, ["c", "a"], [{"id": "b"}, {"id": 7}]):
        decider.reward(decider.decide(None, arms).id, 1)
    log = decider.log()
    assert log.arm_names == ("a", "b", "c", "7")
    assert log.masks.astype(int).tolist() == [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]]
    assert [log.arm_names[at] for at in log.actions] == [*map(str, decider.decisions().arm)]


def test_a_catalogue_past_the_limit_goes_by_places(create, monkeypatch):
    monkeypatch.setattr("cb_gym.data.logs.decided.MAX_ARMS", 4)
    decider = create(arms=None)
    for at in range(6):
        decider.reward(decider.decide(None, [f"{at} {place}" for place in range(2 + at % 2)]).id, 1)
    log = decider.log()
    assert log.actions.tolist() == [int(arm[-1]) for arm in decider.decisions().arm]
    assert log.masks.sum(axis=1).tolist() == [2, 3] * 3


def test_any_records_that_were_taken_make_a_log(create):
    decider = create()
    odd = [
        1.5,
        "unknown",
        None,
        [1, 2],
        ["x", 1],
        {"in": 1},
        True,
        10**400,
        1e300,
        "01/02/2024",
        "",
    ]
    for at in range(66):
        record = {"size": at + 0.5 if at else "tall", "odd": odd[at % 11], "reward": at % 3}
        record |= {f"only {at % 11}": odd[at % 11], "Size": at, "list": [1e300, at]}
        decider.reward(decider.decide(record).id, at % 2)
    log = cb_gym.read_log(decider.path, max_categories=99)
    assert log.contexts[1:, log.feature_names.index("size")].tolist() == [*np.arange(1.5, 66)]
    assert "reward" in log.feature_names


@pytest.mark.usefixtures("both_stores")
def test_open_decisions_are_left_out_aloud_and_without_bias(create, clock):
    with pytest.raises(InputError, match="no decisions"):
        create().log()
    patient, timed = create(), create(timeout=10)
    for at in range(20):
        clock.now += 1
        decisions = patient.decide(), timed.decide()
        if at % 2:
            patient.reward(decisions[0].id, at // 10)
            timed.reward(decisions[1].id, 1)
    with pytest.warns(CBGymWarning, match="leaves out 10 of the 20 decisions"):
        assert patient.log().outcomes.tolist() == [0] * 5 + [1] * 5
    with pytest.warns(CBGymWarning, match="hits are heard before misses"):
        assert timed.log().outcomes.tolist() == [0, 1] * 5


@pytest.mark.usefixtures("both_stores")
def test_the_logs_of_several_machines_merge(create, trained):
    machines = [create(trained, None, floor=0.5) for _ in range(2)]
    for at in range(200):
        decision = machines[at % 2].decide({"age": 18 + at % 55, "town": "Oslo"})
        machines[at % 2].reward(decision.id, -(decision.arm == "pro"))
    log = cb_gym.read_log([each.path for each in machines])
    assert log.contexts[:, 0].tolist() == [18 + at % 55 for at in range(200)]
    value = cb_gym.evaluate(log, trained, estimators="ips")["ips"]
    assert value.low < -np.mean(log.contexts[:, 0] > 45) < value.high


@pytest.mark.usefixtures("both_stores")
def test_a_log_of_slates_values_a_ranking(create):
    decider, worth = create("uniform", list("abc"), slate=2), {"a": 1, "b": 0.5, "c": 0}
    for _ in range(300):
        decision = decider.decide({"age": 31})
        decider.reward(decision.id, [worth[arm] for arm in decision.arm])
    log = decider.log()
    assert log.propensities == pytest.approx(np.full(600, 1 / 3))
    assert log.slots.conditionals == pytest.approx([1 / 3, 1 / 2] * 300)
    value = cb_gym.evaluate(log, "uniform").best
    assert value.low < 1 < value.high
    assert {each["arm"]: each["mean_reward"] for each in decider.describe()["arms"]} == worth


@pytest.mark.usefixtures("both_stores")
def test_a_log_of_numbers_keeps_their_densities(create):
    decider = create("uniform", None, action_range=(10, 30))
    for _ in range(200):
        decision = decider.decide({"age": 31})
        decider.reward(decision.id, decision.arm)
    log = decider.log()
    assert log.propensities == pytest.approx(np.full(200, 1 / 20))
    assert log.actions.tolist() == log.rewards.tolist()
    first = decider.describe()["arms"][0]
    assert (first["arm"], 10 < first["mean_reward"] < 12) == ("10 to 12", True)
