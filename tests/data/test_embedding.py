"""`embed=`: text by a function or a pretrained model, its cache, and what a file keeps of it."""

import io
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from made_up_data import messages

import cb_agents
import cb_gym
from cb_gym.data.columns import embedding
from cb_gym.data.table import load_table

MESSAGES = messages(400)[["body", "team"]]
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


def counts(texts):
    return [[text.count(word) for word in ("refund", "password", "parcel", "my")] for text in texts]


def saved_and_loaded(embed, folder):
    env = gym.make("cb_gym/Table-v0", data=MESSAGES, embed=embed)
    cb_gym.run(env, "linucb", seeds=1, keep_agents=True).agent().save(folder / "agent.npz")
    return cb_agents.load(folder / "agent.npz")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    # The models themselves stay where they were downloaded.
    if "HF_HOME" not in os.environ:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        monkeypatch.setenv("HF_HOME", os.path.join(home, "huggingface"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    embedding._loaded.cache_clear()


@pytest.fixture
def asked(monkeypatch):
    """Stands in for sentence-transformers, and lists the texts that its models were given."""
    texts, module = [], ModuleType("sentence_transformers")

    class Model:
        def __init__(self, name):
            if name == "absent":
                raise OSError("404")

        def encode(self, batch, show_progress_bar):
            texts.extend(batch)
            return counts(batch)

    module.SentenceTransformer, module.__spec__ = Model, ModuleSpec(module.__name__, None)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return texts


def test_vectors_are_centred_and_share_one_spread():
    vectors = np.array(counts(MESSAGES.body), float)
    assert load_table(MESSAGES, embed=counts, scale=False).contexts.tolist() == vectors.tolist()
    table, centred = load_table(MESSAGES, embed=counts), vectors - vectors.mean(axis=0)
    np.testing.assert_allclose(table.contexts, centred / centred.std(), atol=1e-5)
    for records in (MESSAGES, MESSAGES.to_dict("records")):
        np.testing.assert_array_equal(table.encoder.transform(records), table.contexts)


def test_no_text_is_embedded_twice_unless_the_model_changes(asked, tmp_path):
    (folder := tmp_path / "model").mkdir()
    distinct = MESSAGES.body.nunique()
    load_table(MESSAGES[:100], embed=folder)
    table = load_table(MESSAGES, embed=folder, scale=False)
    assert (len(asked), table.contexts.tolist()) == (distinct, counts(MESSAGES.body))
    (folder / "weights").write_text("new")
    load_table(MESSAGES, embed=folder)
    load_table(MESSAGES, embed="another")
    assert len(asked) == 3 * distinct


def test_a_cache_that_cannot_be_written_is_only_a_warning(asked, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.warns(cb_gym.CBGymWarning, match="embeddings are not kept"):
        assert load_table(MESSAGES, embed="model").contexts.shape == (400, 4)


def test_a_terminal_shows_progress(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    load_table(MESSAGES, embed=counts)
    assert f"Embedding {MESSAGES.body.nunique()} texts" in terminal.getvalue()


def test_a_saved_agent_keeps_a_models_name_and_no_function(asked, tmp_path):
    record = {"body": "a parcel, at last"}
    assert saved_and_loaded("model", tmp_path).act(record, deterministic=True).arm == "shipping"
    agent = saved_and_loaded(counts, tmp_path)
    assert agent.act({"body": [0, 0, 1, 0]}, deterministic=True).arm == "shipping"
    with pytest.raises(cb_gym.InputError, match="embedded by a function"):
        agent.act(record)
    assert cb_gym.score(gym.make("cb_gym/Table-v0", data=MESSAGES, embed=counts), agent).loss == 0


@pytest.mark.parametrize(
    ("embed", "reason"),
    [
        ("absent", "Cannot load the model 'absent'.*folder"),
        (True, "name, its folder, or a function"),
        (lambda texts: [1.0] * len(texts), r"as many rows .* not shape \(256,\)"),
        (lambda texts: np.full((len(texts), 2), np.nan), "finite numbers; that of '"),
        (lambda texts: np.eye(len(texts)), "several lengths"),
    ],
)
def test_a_bad_model_is_refused(asked, embed, reason):
    with pytest.raises(cb_gym.InputError, match=reason):
        load_table(MESSAGES, embed=embed)


def test_without_text_or_the_extra_the_error_says_what_to_do(cli, tmp_path, monkeypatch):
    with pytest.raises(cb_gym.InputError, match=r"nothing to embed.*--text"):
        load_table(messages(50).drop(columns="body"), embed=counts)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    MESSAGES.to_csv(path := tmp_path / "inbox.csv", index=False)
    code, _, errors = cli("describe", "--data", path, "--embed", MINI_LM)
    assert code == 2
    assert "cb-gym[text]" in errors


def test_mini_lm_finds_the_meaning_of_words_that_the_table_lacks(tmp_path):
    library = pytest.importorskip("sentence_transformers", reason="needs the text extra")
    try:
        expected = library.SentenceTransformer(MINI_LM).encode(MESSAGES.body[:5].tolist())
    except OSError:
        pytest.skip(f"{MINI_LM} cannot be downloaded")
    encoder = cb_gym.Encoder.fit(MESSAGES[:5], drop="team", text="body", embed=MINI_LM, scale=False)
    np.testing.assert_allclose(encoder.transform(MESSAGES[:5]), expected, atol=1e-5)
    agent = saved_and_loaded(MINI_LM, tmp_path)
    for body, team in (
        ("I want my money back", "billing"),
        ("Has the package shipped?", "shipping"),
    ):
        assert agent.act({"body": body}, deterministic=True).arm == team


def test_a_long_text_is_read_whole_but_not_by_an_encoder_of_version_1():
    library = pytest.importorskip("sentence_transformers", reason="needs the text extra")
    try:
        model = library.SentenceTransformer(MINI_LM)
    except OSError:
        pytest.skip(f"{MINI_LM} cannot be downloaded")
    preamble = "You are a helpful assistant who answers with care and patience. " * 30
    asks = ["I want a refund.", "Please give my money back.", "Which planet is the largest?"]
    table = pd.DataFrame({"body": [preamble + ask for ask in asks]})
    for embed in (model, MINI_LM):
        encoder = cb_gym.Encoder.fit(table, text="body", embed=embed, scale=False)
        refund, money, planet = encoder.transform(table)
        assert 0.01 < np.linalg.norm(refund - money) < np.linalg.norm(refund - planet)
        assert np.linalg.norm(refund) == pytest.approx(1, abs=1e-4)
    stored = encoder.to_dict()
    np.testing.assert_array_equal(cb_gym.Encoder.from_dict(stored).transform(table)[2], planet)
    del stored["columns"][0]["whole"]
    old = cb_gym.Encoder.from_dict(stored | {"version": 1}).transform(table)
    np.testing.assert_allclose(old, model.encode(table.body.tolist()), atol=1e-5)
