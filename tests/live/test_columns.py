"""A decider that was told nothing of its columns drops nothing that a record holds."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cb_gym
from cb_gym import Decider, Encoder

DIRECTION = np.random.default_rng(1).normal(size=(2, 384))
FILLER = " ".join(f"word{at}" for at in range(80))


def late_word(rng, right):
    return {"note": f"{FILLER} n{rng.integers(10**6)} {['refund', 'parcel'][right]}"}


def late_category(rng, right):
    return {f"c{at}": f"v{rng.integers(2)}" for at in range(120)} | {"last": "xy"[right]}


def embedding(rng, right):
    return {"vector": (rng.normal(size=384) + 0.25 * DIRECTION[right]).tolist()}


def product_ids(rng, right):
    others = rng.choice(np.arange(1000, 1030), 2, replace=False).tolist()
    return {"viewed": rng.permutation([*others, 1040 + right]).tolist()}


def one_code(rng, right):
    noise = {f"n{at}": int(rng.integers(50)) for at in range(20)}
    return noise | {"code": int(rng.choice([[3, 17, 40, 41], [8, 22, 39, 47]][right]))}


def cart(rng, right):
    items = [{"kind": "mug", "price": rng.uniform(1, 9)} for _ in range(rng.integers(3))]
    return {"cart": [*items, {"kind": ["hat", "pen"][right], "price": rng.uniform(1, 9)}]}


def hit_rate(decider, make, rounds, rng, arms=None):
    hits = []
    for _ in range(rounds):
        right = int(rng.integers(2))
        decision = decider.decide(make(rng, right), arms)
        hits.append(decision.arm == "ab"[right])
        decider.reward(decision.id, hits[-1])
    return np.mean(hits[-100:])


@pytest.mark.parametrize("make", [late_word, late_category, embedding, product_ids, one_code, cart])
@pytest.mark.parametrize(("agent", "arms"), [("auto", None), ("squarecb", ["b", "a"])])
def test_it_learns_from_any_part_of_a_record(create, make, agent, arms):
    assert hit_rate(create(agent, floor=0), make, 700, np.random.default_rng(0), arms) > 0.85


def test_a_field_that_comes_late_is_learned_by_every_process(create):
    decider, rng = create("linucb", floor=0), np.random.default_rng(0)
    other = Decider(decider.path)
    hit_rate(decider, lambda rng, right: {"age": rng.normal()}, 260, rng)
    assert hit_rate(decider, lambda rng, right: {"town": "xy"[right]}, 200, rng) > 0.9
    assert other.probabilities({"town": "y"}) == decider.probabilities({"town": "y"})


def test_a_number_that_leaves_its_earlier_range_is_learned_there(create):
    decider, rng, hits = (
        create("auto", ["low", "high"], floor=0, seed=0),
        np.random.default_rng(0),
        [],
    )
    for turn in range(1000):  # The columns are not due for another look until 1,024.
        level, share = 10.0 * (turn >= 520), rng.random()
        decision = decider.decide({"price": level + share})
        hits.append((decision.arm == "high") == (share > 0.5))
        decider.reward(decision.id, hits[-1])
    assert np.mean(hits[-200:]) > 0.85


def test_a_list_of_amounts_may_grow(create):
    decider, rng = create("linucb", floor=0), np.random.default_rng(0)
    hit_rate(decider, lambda rng, right: {"paid": [*rng.random(3)]}, 520, rng)
    late = hit_rate(decider, lambda rng, right: {"paid": [*rng.random(3), right]}, 400, rng)
    assert late > 0.85


def test_lists_of_amounts_that_differ_in_length_keep_their_places():
    rng = np.random.default_rng(0)
    paid = [rng.random(1 + row % 3).tolist() for row in range(90)]
    encoder = Encoder.fit(pd.DataFrame({"paid": paid}), scale=False)
    features = dict(
        zip(encoder.feature_names, encoder.transform_one({"paid": [0.25, 0.5]}), strict=True)
    )
    assert (features["paid[0]"], features["paid[1]"], len(features)) == (0.25, 0.5, 5)
    with pytest.raises(cb_gym.InputError, match="up to 3 numbers"):
        encoder.transform_one({"paid": [0.5] * 4})


def test_records_give_the_same_features_by_every_way_in(create, tmp_path):
    rng = np.random.default_rng(0)
    records = [
        {"age": rng.normal(40, 9), "user": {"town": f"t{at % 100}"}, **cart(rng, at % 2)}
        | product_ids(rng, at % 2)
        for at in range(256)
    ]
    records[5]["age"] = []
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    decider = create("linucb")
    for record in records:
        decider.reward(decider.decide(record).id, int(rng.integers(2)))
    encoder = Encoder.fit(pd.DataFrame(records))
    expected = pd.DataFrame(encoder.transform(records), columns=encoder.feature_names)
    assert {"age", "age is missing", "user.town=t99", "cart.kind has hat"} < {*expected}
    assert expected.age.std() == pytest.approx(1, abs=0.01)
    live = decider._replica.learner.agent.spec.encoder
    for other in (Encoder.fit(path), live, decider.log().standardised().encoder):
        own = pd.DataFrame(other.transform(records), columns=other.feature_names)
        pd.testing.assert_frame_equal(own, expected, check_like=True, atol=1e-5)


def test_a_policy_from_its_log_knows_the_arms_features_and_takes_new_arms(create, tmp_path):
    decider, rng = create("uniform", None), np.random.default_rng(0)

    def offer(number):
        return [{"id": f"{number}-{x}", "colour": x} for x in rng.permutation(["red", "blue"])]

    for number in range(600):
        likes = ["red", "blue"][number % 2]
        decision = decider.decide({"likes": likes}, offer(number))
        decider.reward(decision.id, decision.arm.endswith(likes))
    decider.log().write(tmp_path / "log.parquet")
    policy = cb_gym.fit_policy(tmp_path / "log.parquet")
    assert policy.evaluation.best.value > 0.9
    for likes in ("red", "blue"):
        arms = offer("new")
        assert arms[policy({"likes": likes}, arms=arms)]["colour"] == likes


def test_a_table_keeps_a_feature_for_each_of_many_categories():
    shops = np.arange(3000) % 100
    frame = pd.DataFrame(
        {"shop": [f"s{x}" for x in shops], "order": [f"o{x}" for x in range(3000)]}
    )
    with pytest.warns(cb_gym.CBGymWarning, match="order|decides the label"):
        env = gym.make("cb_gym/Table-v0", data=(frame, shops % 3))
    assert env.observation_space.shape == (100,)
    results = cb_gym.run(env, "linucb", seeds=1, holdout=0.2)
    assert results.summary().test_loss.item() == 0
