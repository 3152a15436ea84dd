"""One process: what a decider takes, what it refuses, and what it learns."""

import datetime as dt
import json
import math
import sqlite3
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, Decider, Encoder, InputError


def play(decider, rounds, record, reward, arms=lambda rng: None):
    """The rewards of so many rounds. `reward` gets the record and the arm."""
    rng, rewards = np.random.default_rng(0), []
    for _ in range(rounds):
        decision = decider.decide(own := record(rng), arms(rng))
        rewards.append(reward(own, decision.arm))
        decider.reward(decision.id, rewards[-1])
    return np.array(rewards, float)


def test_reopening_for_every_decision_gives_uniform_half_of_each_arm(create):
    for seed in (None, 0):
        path = create(seed=seed).path
        arms = [Decider(path).decide({"age": 31}).arm for _ in range(100)]
        assert abs(arms.count("a") - 50) < 25  # Five standard deviations.


@pytest.mark.usefixtures("both_stores")
def test_a_seed_repeats_the_draws_and_no_seed_does_not(create):
    def arms(seed):
        decider = create(seed=seed)
        return [decider.decide().arm for _ in range(64)]

    assert arms(1) == arms(1) != arms(2)
    assert arms(None) != arms(None)


def test_a_better_arm_added_midway_takes_over(create):
    decider, means = create("auto", floor=0.05), {"a": 0.2, "b": 0.4, "c": 0.7}
    coin = np.random.default_rng(1)

    def click(_, arm):
        return coin.random() < means[arm]

    play(decider, 600, lambda rng: {"age": rng.integers(80)}, click)
    play(decider, 600, lambda rng: {"age": rng.integers(80)}, click, lambda _: [*means])
    assert (decider.decisions().arm[-200:] == "c").mean() > 0.85


SIGNS = {
    "a large number": lambda rng, on: {"stamp": 1.7e12 + 1e3 * (rng.random() + on)},
    "a tiny number": lambda rng, on: {"size": 1e-9 * (rng.random() + on)},
    "a number as text": lambda rng, on: {"size": f"{rng.random() + on:.4f}"},
    "a category": lambda rng, on: {"town": ["Oslo", "Rome"][on]},
    "a code": lambda rng, on: {"shop": 2 * int(rng.integers(2)) + on},
    "a flag": lambda rng, on: {"member": bool(on)},
    "a gap": lambda rng, on: {"age": None if on else rng.normal()},
    "a field left out": lambda rng, on: {"clicks": 1.5} if on else {},
    "a word": lambda rng, on: {"query": f"{['Warm', 'light'][on]} boots {rng.integers(10**6)}"},
    "a tag": lambda rng, on: {"tags": ["x", "yz"[on]]},
    "a vector": lambda rng, on: {"vector": [rng.normal(), on + rng.random() / 9]},
    "a nested field": lambda rng, on: {"user": {"town": ["Oslo", "Rome"][on]}},
    "a 25th category": lambda rng, on: {f"c{at}": "xy"[on * (at == 24)] for at in range(25)},
}


@pytest.mark.parametrize(
    ("agent", "sign"),
    [("auto", sign) for sign in SIGNS]
    + [
        (agent, sign)
        for agent in ("linucb(ridge=1)", "kernel-ucb")
        for sign in ("a large number", "a word")
    ],
)
def test_a_column_is_learned_when_it_arrives(create, agent, sign):
    decider, wanted = create(agent), []

    def record(rng):
        wanted.append(int(rng.integers(2)))
        return {"noise": rng.normal()} | (SIGNS[sign](rng, wanted[-1]) if len(wanted) > 50 else {})

    assert (
        play(decider, 450, record, lambda _, arm: 12.5 * (arm == "ab"[wanted[-1]]))[-100:].mean()
        > 0.85 * 12.5
    )


def test_a_freak_number_does_no_lasting_harm(create):
    decider = create("auto")
    decider.reward(decider.decide({"size": 1e300}).id, 0)
    rewards = play(
        decider,
        400,
        lambda rng: {"size": rng.normal()},
        lambda x, arm: (arm == "a") == (x["size"] > 0),
    )
    assert rewards[-100:].mean() > 0.85


def test_arms_never_seen_are_judged_by_their_features(create):
    decider = create("auto", None)

    def arms(rng):
        brands = rng.permutation(["good", "bad", "dull"])
        return [{"id": f"{brand}-{rng.integers(10**9)}", "brand": brand} for brand in brands]

    assert (
        play(decider, 300, lambda _: None, lambda _, arm: "good" in arm, arms)[-100:].mean() > 0.9
    )
    assert decider.decide(None, [{"brand": "bad"}, {"brand": "good"}]).arm == 1


@pytest.mark.usefixtures("both_stores")
def test_a_trained_agent_goes_on_as_in_a_loop_by_hand(create, trained, customers, tmp_path):
    trained.save(tmp_path / "agent.npz")
    decider, twin = (
        create(tmp_path / "agent.npz", None, offset=1, floor=0),
        cb_agents.load(tmp_path / "agent.npz"),
    )
    for record in customers[:60].to_dict("records"):
        decision, own = decider.decide(record), twin.probabilities(record)
        arm = ("basic", "pro").index(decision.arm)
        assert decision.probability == own[arm]
        decider.reward(decision.id, arm)
        twin.act(record)
        twin.update(cb_gym.Decision(arm, decision.probability, record), 1 - arm)


def test_a_floor_holds_for_a_trained_agent_and_leaves_the_original(create, trained):
    chances = create(trained, None, floor=0.2).probabilities(record := {"age": 70, "town": "Oslo"})
    assert [*chances] == ["basic", "pro"]
    assert [*chances.values()] == pytest.approx(0.1 + 0.8 * trained.probabilities(record))
    assert trained.floor == 0


def test_a_trained_agent_has_its_own_arms_and_rewards(create, trained):
    decider, record = create(trained, None), {"age": 70, "town": "Oslo"}
    assert decider.decide(record, ["basic"])[1:3] == ("basic", 1)
    with pytest.raises(InputError, match=r"Unknown arm 'gold'.*fixed arms"):
        decider.decide(record, ["basic", "gold"])
    wider = create(trained, None, reward_range=(-1, 50))
    assert wider.reward(wider.decide(record).id, 12.5)
    with pytest.raises(InputError, match=r"range \[-1, 50\].*reward_range="):
        wider.reward(wider.decide(record).id, 51)


@pytest.mark.usefixtures("both_stores")
def test_a_fitted_policy_and_an_encoder_serve_too(create, customers):
    rng = np.random.default_rng(1)
    table = customers.assign(arm=rng.choice(["basic", "pro"], 300), probability=0.5)
    table = table.assign(reward=(table.arm == table.plan) * 1.0).drop(columns="plan")
    record = {"age": 70, "town": "Oslo"}
    assert create(cb_gym.fit_policy(table, holdout=0), None, floor=0).decide(record).arm == "pro"
    decider = create("linucb", [20, 10], encoder=Encoder.fit(customers, drop="plan"), floor=0)
    play(decider, 30, lambda _: record, lambda _, arm: arm == 10)
    assert decider.probabilities(record) == {20: 0, 10: 1}


def test_what_is_no_json_reads_as_the_encoder_would_read_it(create):
    table = pd.DataFrame(
        {
            "when": pd.to_datetime(["2024-01-01 10:00", "2024-03-01 11:30"], utc=True),
            "took": pd.to_timedelta([5, 7000], unit="s"),
            "size": np.float32([0.1, np.nan]),
            "tags": [{"x"}, {"y", "x"}],
        }
    )
    decider = create("linucb", encoder=(encoder := Encoder.fit(table)))
    for record in (table[:1], table.iloc[1]):
        decider.decide(record)
    stored = decider.decisions().record.tolist()
    assert encoder.transform(stored).tolist() == encoder.transform(table).tolist()


@pytest.mark.usefixtures("both_stores")
def test_a_reward_counts_once_and_ids_survive_json(create):
    decider = create()
    first, second = (json.loads(json.dumps(decider.decide()._asdict()))["id"] for _ in "12")
    assert [decider.reward(second, Decimal("12.5")), decider.reward(second, 12.5)] == [True, False]
    with pytest.raises(InputError, match=r"has the reward 12\.5 already"):
        decider.reward(second, 1)
    assert decider.reward(first, np.True_)
    for id_ in (
        create().decide().id,
        "3" + first[1:],
        1,
        None,
        "' OR 1=1 --",
        "9" * 30 + first[1:],
    ):
        with pytest.raises(InputError, match="Unknown id"):
            decider.reward(id_, 1)
    assert (decider.rewards_learned, decider.decisions().reward.tolist()) == (2, [1, 12.5])


@pytest.mark.parametrize("reward", [math.nan, math.inf, 1e300, 10**400, "1", None, [1], 1.7e9])
def test_a_reward_that_would_poison_the_file_is_not_stored(create, reward):
    decider = create()
    play(decider, 20, lambda _: None, lambda *_: 1)
    decision = decider.decide()
    with pytest.raises(InputError, match="reward"):
        decider.reward(decision.id, reward)
    assert Decider(decider.path).reward(decision.id, 0)


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("record", "arms", "message"),
    [
        ({"age": math.inf}, None, "infinite"),
        ({"age": object()}, None, "not text, a number"),
        ({"text": "x" * 2**20}, None, "at most 1,048,576"),
        (nested(17), None, "nested more than 16"),
        ([1, 2], None, "a record is a dict"),
        ({}, [], "at least one"),
        ({}, "ab", "must be a list"),
        ({}, ["a", "b", "a"], "twice"),
        ({}, ["a", None], "An arm is a name"),
        ({}, range(10_001), "at most 10,000"),
    ],
)
def test_a_bad_round_is_not_stored(create, record, arms, message):
    decider = create()
    with pytest.raises(InputError, match=message):
        decider.decide(record, arms)
    assert decider.decide().id.startswith("1-")


def test_a_record_that_would_wreck_a_trained_agent_is_not_stored(create, trained):
    decider = create(trained, None)
    for record, message in [({"age": 1e20}, "'age' is .* beyond"), ({"age": "old"}, "'old'")]:
        with pytest.raises(InputError, match=message):
            decider.decide(record | {"town": "Oslo"})
    assert decider.describe()["decisions"] == 0


@pytest.mark.usefixtures("both_stores")
def test_text_stays_text(create):
    nasty = "'); DROP TABLE decisions; --\0😀 NaN"
    decider = create(arms=[nasty])
    decision = decider.decide(record := {nasty: nasty, "day": dt.date(2024, 1, 2), "cut": "\ud83d"})
    assert decider.reward(decision.id, 1)
    assert decider.decisions().record[0] == record | {"day": "2024-01-02", "cut": "?"}
    assert decision.arm == decider.describe()["arms"][0]["arm"] == nasty


@pytest.mark.usefixtures("both_stores")
def test_silence_is_a_miss_and_a_late_reward_is_counted_aloud(create, clock):
    decider = create(timeout=60, default_reward=-1)
    heard, silent, late = (decider.decide().id for _ in range(3))
    clock.now += 59
    assert decider.reward(heard, 1)
    waiting = decider.decide().id
    clock.now += 1
    assert decider.describe()["timed_out"] == 2  # Before any process has stored it.
    with pytest.warns(CBGymWarning, match="after the timeout of 60 seconds"):
        assert not decider.reward(late, 5)
    assert not decider.reward(late, 5)
    with pytest.raises(InputError, match=r"has the reward 5\.0 already"):
        decider.reward(late, 6)
    assert decider.rewards_learned == Decider(decider.path).rewards_learned == 3
    counts = [decider.describe()[name] for name in ("rewarded", "timed_out", "late", "open")]
    assert counts == [1, 2, 1, 1]
    assert decider.decisions().set_index("id").reward[[heard, silent, late]].tolist() == [1, -1, -1]
    assert decider.reward(waiting, 1)


def test_clicks_alone_teach_the_better_arm(create, clock):
    decider, rng = create("auto", timeout=10), np.random.default_rng(0)
    for _ in range(1000):
        clock.now += 1
        decision = decider.decide()
        if rng.random() < {"a": 0.05, "b": 0.25}[decision.arm]:
            decider.reward(decision.id, 1)
    assert (decider.decisions().arm[-300:] == "b").mean() > 0.8
    for _ in range(600):  # More than one transaction takes.
        decider.decide()
    clock.now += 10
    assert decider.rewards_learned == 1600


@pytest.mark.usefixtures("both_stores")
def test_a_pickle_needs_leave_to_be_written_and_to_be_read(create):
    agent = cb_agents.SquareCB(model=DecisionTreeRegressor())
    with pytest.raises(InputError, match="only a pickle can keep"):
        create(agent)
    path = create(agent, allow_pickle=True).path
    with pytest.raises(InputError, match="allow_pickle=True"):
        Decider(path)
    assert Decider(path, allow_pickle=True).decide().probability == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "ppo"}, "Train it"),
        ({"agent": object()}, "takes an agent's name"),
        ({"agent": "ucb1", "arms": None}, "has fixed arms"),
        ({"floor": 2}, "floor"),
        ({"timeout": 0}, "timeout"),
        ({"default_reward": 0}, "give both"),
        ({"timeout": 1, "default_reward": 2, "reward_range": (0, 1)}, "default_reward"),
        ({"reward_range": (1, 0)}, "reward_range"),
        ({"slate": 3}, "longer than"),
        ({"action_range": (0, 1)}, "leave out arms="),
    ],
)
def test_bad_settings_leave_no_file(create, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        create(**settings)
    assert not [*tmp_path.iterdir()]


def test_files_are_never_written_over_and_strangers_are_refused(create, tmp_path):
    decider = create()
    decider.decide()
    with pytest.raises(FileExistsError, match="exists already"):
        Decider.create(decider.path, "uniform")
    assert Decider.create(decider.path, "uniform", exist_ok=True).decide().id.startswith("2-")
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE t (a)").connection.close()
    for name, message in [("table.csv", "not the"), ("other.db", "not the"), ("none", "no file")]:
        with pytest.raises(InputError, match=message):
            Decider(tmp_path / name)
    decider.path.unlink()
    with pytest.raises(InputError, match="-wal is left from an earlier"):
        Decider.create(decider.path, "uniform")


@pytest.mark.usefixtures("both_stores")
def test_a_slate_is_learned_slot_by_slot(create):
    decider = create("auto", list("abcde"), slate=2, floor=0.1)
    play(decider, 200, lambda _: None, lambda _, arms: [arm in "bd" for arm in arms])
    assert decider.decisions().arm[-50:].map(sorted).tolist().count(["b", "d"]) > 35
    decision = decider.decide(None, ["x", "y"])
    assert decision.probability[1] == pytest.approx(1)
    with pytest.raises(InputError, match="each of its 2 slots"):
        decider.reward(decision.id, 1)
    assert [decider.reward(decision.id, [1, gap]) for gap in (None, math.nan)] == [True, False]
    with pytest.raises(InputError, match="longer than this round's 1 arm"):
        decider.decide(None, ["x"])
    assert Decider(decider.path).probabilities() == decider.probabilities()


def test_a_number_is_learned_in_its_range(create):
    decider = create("smooth-igw", None, action_range=(10, 30), floor=0)
    assert decider.decide().density == 1 / 20
    play(decider, 600, lambda _: None, lambda _, price: -abs(price - 24))
    assert abs(decider.decisions().arm[-100:].median() - 24) < 2
    assert Decider(decider.path).probabilities() == decider.probabilities()


@pytest.mark.parametrize(("rate", "least", "most"), [(0.02, 0, 0.1), (0.3, 0.8, 1)])
def test_a_new_arm_earns_its_traffic_while_its_rewards_are_out(
    create, monkeypatch, rate, least, most
):
    """A decision a second, beside an arm of 10%. Only hits are reported."""
    now, rng, new = [1e9], np.random.default_rng(0), []
    monkeypatch.setattr("time.time", lambda: now[0])
    decider = create("auto", timeout=1_500, seed=0)
    for second in range(3_000):
        now[0] += 1
        decision = decider.decide({}, arms=["old", "other", "new"][: 2 + (second >= 1_500)])
        if rng.random() < {"old": 0.1, "other": 0.05, "new": rate}[decision.arm]:
            decider.reward(decision.id, 1)
        new.append(decision.arm == "new")
    assert least <= np.mean(new[2_000:]) <= most  # Before any of its decisions has timed out.
