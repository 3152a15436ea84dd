"""Free text: recognised, weighted, and read alike in tables, records, logs and saved agents."""

import json

import gymnasium as gym
import numpy as np
import pytest
from made_up_data import messages
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import cb_agents
import cb_gym
from cb_gym import Encoder
from cb_gym.data.columns.text import terms
from cb_gym.data.table import load_table

MESSAGES = messages(400)


def kinds(data, **settings):
    return {each.name: each.kind for each in load_table(data, **settings).columns}


def trained(data=MESSAGES, **settings):
    env = gym.make("cb_gym/Table-v0", data=data)
    return cb_gym.run(env, "squarecb", seeds=1, keep_agents=True, **settings)


def test_the_features_are_tf_idf_of_words_and_of_pairs_that_recur():
    table = load_table(MESSAGES[["body", "team"]])
    peer = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True, norm=None)
    values, names = peer.fit_transform(MESSAGES.body).toarray(), peer.get_feature_names_out()
    is_pair = np.array([" " in name for name in names])
    kept = ~is_pair | ((values > 0).sum(axis=0) > 1)
    assert table.feature_names == tuple(f"body has {name}" for name in names[kept])
    expected = normalize((values * np.where(is_pair, 0.5, 1))[:, kept])
    np.testing.assert_allclose(table.contexts.toarray(), expected, atol=1e-4)


def test_labels_have_no_part_in_the_features():
    other = MESSAGES.assign(team=MESSAGES.team.to_numpy()[::-1])
    assert load_table(other).encoder == load_table(MESSAGES).encoder


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Pay $5, NOW!", ["pay", "$", "5", "now", "!"]),
        ("Где моя КАРТА", ["где", "моя", "карта"]),
        ("मेरा कार्ड कहाँ", ["मेरा", "कार्ड", "कहाँ"]),
        ("أين بطاقتي", ["أين", "بطاقتي"]),
        ("我的VISA卡。", ["我", "的", "visa", "卡"]),
        ("บัตร", ["บั", "ต", "ร"]),
        ("Cafe\u0301 ＯＫ🙂", ["café", "ok", "🙂"]),
    ],
)
def test_any_script_has_words(text, words):
    assert terms(text)[: len(words) + 1] == [*words, f"{words[0]} {words[1]}"]


COLUMNS = {
    "sentences": (lambda n: f"please send parcel {n} to my home", "text"),
    "chinese": (lambda n: f"我的银行卡还没有到{chr(0x4E00 + n)}", "text"),
    "few phrases": (lambda n: f"very much in favour of {n % 5}", "category"),
    "names": (lambda n: f"Ann Smith{n % 100}", "category"),
    "chinese names": (lambda n: f"北京{chr(0x4E00 + n % 100)}区", "category"),
    "short and unique": (lambda n: f"warm boots {n}", "text"),
    "dates": (lambda n: f"Monday, {n % 28 + 1} March {2000 + n // 28} 10:00 AM", "date"),
}


@pytest.mark.filterwarnings("ignore:.*hashed features")
@pytest.mark.parametrize("column", COLUMNS)
def test_only_varied_phrases_are_taken_for_text(column):
    cell, kind = COLUMNS[column]
    assert kinds(MESSAGES[["team"]].assign(x=[*map(cell, range(400))]), label="team")["x"] == kind


@pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")
def test_text_insists_and_categorical_forbids():
    assert kinds(MESSAGES, text="town")["town"] == "text"
    table = load_table(MESSAGES[["body", "team"]], categorical="body")
    assert table.contexts.shape == (400, MESSAGES.body.nunique())
    assert (table.contexts.toarray().sum(axis=1) == 1).all()
    for settings, reason in (
        ({"text": "body", "categorical": "body"}, "as text and as categorical"),
        ({"text": "team"}, "'team' is given as text, but it is not a feature"),
        ({"text": "bdy"}, "Did you mean 'body'"),
        ({"image": True}, "sparse"),
    ):
        with pytest.raises(cb_gym.InputError, match=reason):
            load_table(MESSAGES, **settings)


def test_other_columns_stand_beside_the_words_as_they_would_alone():
    table, alone = load_table(MESSAGES), load_table(MESSAGES.drop(columns="body"))
    assert table.feature_names[-3:] == alone.feature_names
    np.testing.assert_array_equal(table.contexts.toarray()[:, -3:], alone.contexts)


def test_records_give_the_tables_contexts_and_gaps_give_no_word():
    data = MESSAGES.assign(body=MESSAGES.body.mask(MESSAGES.index == 3))
    table = load_table(data)
    stored = Encoder.from_dict(json.loads(json.dumps(table.encoder.to_dict())))
    assert stored == table.encoder
    contexts = table.contexts.toarray()
    for records in (data, data.to_dict("records")):
        np.testing.assert_array_equal(stored.transform(records).toarray(), contexts)
    np.testing.assert_array_equal(stored.transform_one(data.iloc[5]).toarray(), contexts[5:6])
    assert not contexts[3, :-3].any()
    assert stored.transform(data[:0]).shape == stored.transform([]).shape == (0, stored.width)
    with pytest.raises(cb_gym.InputError, match="'age' holds 'old' in row 2"):
        stored.transform(data[:2].assign(age=[1, "old"]))


def test_a_saved_agent_reads_new_sentences_without_a_pickle(tmp_path):
    trained().agent().save(tmp_path / "agent.npz")
    agent = cb_agents.load(tmp_path / "agent.npz")
    for body, team in (("A REFUND, pronto!", "billing"), ("lost my password", "login")):
        record = {"body": body, "age": 30, "town": "Lima"}
        assert agent.act(record, deterministic=True).arm == team
    # Another table has other words, in other places.
    assert cb_gym.score(gym.make("cb_gym/Table-v0", data=messages(90, seed=1)), agent).loss < 0.1


def test_held_out_rows_give_no_word_and_no_weight():
    data = MESSAGES.assign(body=MESSAGES.body + [f" only{row}" for row in range(400)])
    results = trained(data, holdout=0.25)
    names = results.agent().spec.encoder.feature_names
    rows = [int(name[13:]) for name in names if name.startswith("body has only")]
    assert len(rows) == 300
    assert results.agent().spec.encoder == Encoder.fit(data.iloc[sorted(rows)], drop="team")
    assert results.summary().test_loss[0] < 0.1


def test_the_command_line_describes_text(cli, tmp_path):
    MESSAGES.to_csv(path := tmp_path / "messages.csv", index=False)
    code, output, errors = cli("describe", "--data", path, "--text", "town", "--json")
    found = json.loads(output)
    assert (code, errors, found["sparse"]) == (0, "", True)
    assert [each["kind"] for each in found["columns"]] == ["text", "number", "text", "label"]


def test_a_log_of_text_values_and_teaches_agents():
    data = messages(900, seed=2)
    actions = np.random.default_rng(0).choice(["billing", "login", "shipping"], len(data))
    data = data.drop(columns="team").assign(action=actions, reward=actions == data.team)
    log = cb_gym.read_log(data, propensity="uniform")
    assert log.features.is_wide
    evaluation = cb_gym.evaluate(log, trained().agent())
    assert evaluation["dr"].value > 0.9
    assert evaluation["dm"].value > 0.75  # Without the words it would be 1/3.
    agent = cb_gym.warm_start("squarecb", log)
    record = {"body": "my parcel", "age": 30, "town": "Oslo"}
    assert agent.act(record, deterministic=True).arm == "shipping"
    with pytest.raises(cb_gym.InputError, match=r"does not fit this log.*body"):
        cb_gym.evaluate(data.drop(columns="body"), agent, propensity="uniform")
