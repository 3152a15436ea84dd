"""`auto` on contexts that hold numbers beside words and ids, and where it must explore."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cb_agents
import cb_gym

ROWS = 3_000


def make(table, target):
    """The right arm is `target`. With "costs", losses are noisy amounts."""

    def env(kind, **settings):
        if kind == "label":
            return gym.make("cb_gym/Table-v0", data=table.assign(y=target), label="y", **settings)
        noise = np.random.default_rng(1).normal(0, 0.3, (len(table), target.max() + 1))
        losses = {f"c{arm}": 40.0 * ((target != arm) + x) for arm, x in enumerate(noise.T)}
        return gym.make("cb_gym/Table-v0", data=table.assign(**losses), costs="c*", **settings)

    return env


def drawn():
    """Two numbers whose product's sign no line can tell, and a note whose first word has a sign."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, ROWS))
    words = rng.integers(500, size=(ROWS, 6))
    words[:, 0] = 500 + rng.integers(10, size=ROWS)
    notes = [" ".join(f"w{each}" for each in row) for row in words]
    return pd.DataFrame({"x": x, "note": notes, "z": y}), (x * y > 0) * 1, words[:, 0] % 2


def regret(env):
    return cb_gym.run(env, "auto", seeds=2).summary().regret[0]


@pytest.mark.parametrize("kind", ["label", "costs"])
@pytest.mark.parametrize("useless", ["note", "ids"])
def test_useless_words_or_ids_cost_little(kind, useless):
    table, by_numbers, _ = drawn()
    if useless == "ids":
        table["note"] = [f"u{each}" for each in np.random.default_rng(2).integers(600, size=ROWS)]
    env = make(table, by_numbers)
    assert cb_gym.Spec.of(env(kind)).dense_part is not None
    assert regret(env(kind)) < 1.3 * regret(env(kind, drop="note"))


@pytest.mark.parametrize("kind", ["label", "costs"])
def test_useless_numbers_leave_the_words_to_be_learned(kind):
    table, _, by_words = drawn()
    uniform = cb_gym.run(env := make(table, by_words)(kind), "uniform", seeds=1).summary().regret[0]
    assert regret(env) < 0.1 * uniform


@pytest.mark.parametrize("kind", ["label", "costs"])
def test_it_uses_both_where_both_matter(kind):
    table, by_numbers, by_words = drawn()
    env = make(table, 2 * by_numbers + by_words)
    assert regret(env(kind)) < 0.5 * min(regret(env(kind, drop=x)) for x in ("note", "x,z"))


@pytest.mark.parametrize("kind", ["label", "costs"])
def test_it_is_saved_whole_and_takes_records(kind, tmp_path):
    table, by_numbers, by_words = drawn()
    target = 2 * by_numbers + by_words
    agent = cb_gym.run(make(table, target)(kind), "auto", seeds=1, keep_agents=True).agent()
    agent.save(tmp_path / "auto.npz")
    losses = cb_agents.load(tmp_path / "auto.npz").expected_losses_many(table[:200])
    np.testing.assert_allclose(losses, agent.expected_losses_many(table[:200]), rtol=1e-5)
    assert (losses.argmin(axis=1) == target[:200]).mean() > 0.85


def test_a_decider_reads_numbers_beside_a_note(tmp_path):
    table, by_numbers, _ = drawn()
    hits = []
    with cb_gym.Decider.create(
        tmp_path / "d.db", "auto", [0, 1], floor=0, seed=0, durable=False
    ) as decider:
        for record, right in zip(table[:900].to_dict("records"), by_numbers, strict=False):
            decision = decider.decide(record)
            hits.append(float(decision.arm == right))
            decider.reward(decision.id, hits[-1])
    assert np.mean(hits[-300:]) > 0.85


def test_a_dense_part_is_checked():
    for features in ([2, 1], [1, 1], [900], [0.5]):
        with pytest.raises(cb_gym.InputError, match="dense_part"):
            cb_gym.Spec(2, (900,), sparse=True, dense_part=(np.array(features), None))


def test_a_line_cannot_rule_an_arm_out_of_the_far_side():
    """Each arm is best in two opposite corners. With one corner each, regret is 0.1 a round."""
    runs = cb_gym.run("cb_gym/NonLinear-v0", "auto", 3_000, seeds=12).runs
    assert max(each.curve.regret[-1] for each in runs) < 0.07 * 3_000


def test_a_new_candidate_gets_an_even_share_while_losses_are_outstanding():
    (agent := cb_agents.Auto()).reset(cb_gym.Spec.offering(4), seed=0)
    for _ in range(300):
        decision = agent.act(None, arms=["a", "b", "c"])
        agent.update(decision, float(decision.arm != "a"))
    arms = ["a", "b", "c", "new"]
    for turn in range(80):  # Rounds that offered it, and played another.
        rows = agent.spec.candidates.read(None, arms, 4)
        agent.update_many([rows], [turn % 3], [1.0], [float(turn % 3 > 0)])
    assert agent.probabilities(None, arms=arms).tolist() == [0, 0, 0, 1]
    for _ in range(50):
        agent.act(None, arms=arms)
    assert agent.probabilities(None, arms=arms).tolist() == [0.75, 0, 0, 0.25]


def test_on_a_range_it_reads_the_words_only_if_they_matter():
    table, _, by_words = drawn()

    def env(target, **settings):
        data = table.assign(y=target)
        return gym.make("cb_gym/Table-v0", data=data, label="y", continuous=True, **settings)

    assert regret(env(table.x + table.z)) < 1.2 * regret(env(table.x + table.z, drop="note"))
    both = table.x + 4 * by_words
    assert regret(env(both)) < 0.92 * regret(env(both, drop="note"))


def test_words_are_learned_again_when_their_meaning_changes():
    table, _, by_words = drawn()
    env = make(table[["note"]], by_words)
    assert regret(env("label", drift="abrupt")) < 0.07 * ROWS
