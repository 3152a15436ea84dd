"""An encoder that is fitted row by row."""

import numpy as np
import pandas as pd
import pytest

import cb_agents
import cb_gym
from cb_gym import Encoder, InputError, SparseRows
from cb_gym.data import row_by_row


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    words = [f"word{at}" for at in range(300)]
    return pd.DataFrame(
        {
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.normal(40, 9, count)),
            "town": [f"town {at}" for at in rng.integers(100, size=count)],
            "cart": [rng.choice(50, rng.integers(1, 4), replace=False) for _ in range(count)],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=count), "D"),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(count)],
            "bought": rng.integers(2, size=count),
        }
    )


def dense(contexts):
    return SparseRows.of(contexts).toarray()


@pytest.mark.parametrize("dropped", [["bought"], ["bought", "note"]])
@pytest.mark.parametrize("step", [1, 170])
def test_it_ends_with_the_features_of_the_whole_table(dropped, step):
    table, encoder = people(500), Encoder()
    for at in range(0, len(table), step):
        some = table.iloc[at] if step == 1 else table[at : at + step]
        assert encoder.partial_fit(some, drop=dropped) is encoder
    whole = Encoder.fit(table, drop=dropped)
    assert encoder.partial_fit().feature_names == whole.feature_names
    assert np.allclose(dense(encoder.transform(table)), dense(whole.transform(table)), atol=1e-6)


def test_a_new_value_or_field_has_a_feature_within_a_sixteenth_more_records():
    encoder = Encoder().partial_fit([{"town": "ab"[at % 2]} for at in range(160)])
    for _ in range(10):
        encoder.partial_fit({"town": "c", "user": {"age": 3}})
    assert encoder.feature_names == (
        "town=a",
        "town=b",
        "town=c",
        "user.age",
        "user.age is missing",
    )


def test_after_a_table_it_keeps_the_scale_and_the_dropped_columns_out():
    table = pd.DataFrame({"age": [20, 40], "town": ["Oslo", "Rome"], "bought": [0, 1]})
    encoder = Encoder.fit(table, drop="bought")
    encoder.partial_fit([{"age": 90, "town": "Lima", "bought": 1, "plan": x} for x in "ab"])
    assert encoder.feature_names[1:] == ("town=Oslo", "town=Rome", "town=lima", "plan=a", "plan=b")
    assert encoder.transform_one({"age": 35, "town": "Lima"}).tolist() == [0.5, 0, 0, 1, 0, 0]


def test_it_holds_a_bounded_number_of_records_and_loses_no_value(monkeypatch):
    monkeypatch.setattr(row_by_row, "MOST_FITTED", 64)
    encoder, table = Encoder(), people(600)[["town", "note"]]
    for at in range(0, 600, 100):
        encoder.partial_fit(table[at : at + 100], text="note", categorical="town")
        assert len(encoder._fitting._held) < 64
    words = {f"note has {word}" for note in table.note for word in note.split()}
    assert {f"town={town}" for town in table.town} | words <= {*encoder.feature_names}


def test_a_spec_keeps_the_features_that_it_was_given():
    encoder = Encoder().partial_fit([{"town": "Oslo"}, {"town": "Rome"}])
    agent = cb_agents.make("linucb")
    agent.reset(cb_gym.Spec(2, (encoder.width,), encoder=encoder), seed=0)
    encoder.partial_fit({"town": "Lima"})
    assert encoder.width == 3
    assert agent.act({"town": "Rome"}).context.tolist() == [0, 1]
    with pytest.raises(InputError, match="belongs to a problem, a log or an agent"):
        agent.spec.encoder.partial_fit({"town": "Lima"})


@pytest.mark.parametrize(
    ("records", "settings", "message"),
    [([[1, 2]], {}, "not list"), ("rows.csv", {}, "not str"), ({}, {"dorp": "a"}, "mean 'drop'")],
)
def test_bad_input_is_refused(records, settings, message):
    with pytest.raises(InputError, match=message):
        Encoder().partial_fit(records, **settings)


def test_a_decider_gives_features_to_words_that_start_to_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr("cb_gym.live.columns.MOST_FITTED", 128)
    with cb_gym.Decider.create(tmp_path / "a.db", "squarecb", ["a", "b"], seed=0) as decider:
        for at, note in enumerate(people(400).note):
            decision = decider.decide({"note": note + " refund" * (at >= 300)})
            decider.reward(decision.id, at % 2)
        assert "note has refund" in decider.agent().spec.encoder.feature_names
