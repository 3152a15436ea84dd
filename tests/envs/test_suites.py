import hashlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import PUBLIC_DATA, needs_public_data

import cb_gym
from cb_gym.core.settings import parse_call
from cb_gym.envs.resolve import as_env
from cb_gym.envs.suites import NAMED, SUITES, suite_envs

INDEX = "name,file,label,drop\ncafé,it's (1).csv,plan,id; note\nlast,b.csv,-1,\n"


@pytest.fixture
def folder(tmp_path):
    rows = "".join(f"{row},{'abc'[row % 3]},{row % 2}.5,x\n" for row in range(12))
    (tmp_path / "it's (1).csv").write_text("id,plan,age,note\n" + rows)
    (tmp_path / "b.csv").write_text("x,z,y\n" + "1.5,2,no\n2.5,1,yes\n1.5,3,yes\n2.5,2,no\n" * 2)
    return tmp_path


@pytest.mark.parametrize("name", SUITES)
def test_every_env_of_a_named_suite_can_be_made(name):
    assert all(isinstance(as_env(env), gym.Env) for env in suite_envs(name).values())


def test_a_folder_is_a_suite(folder):
    (folder / "index.csv").write_text(INDEX, "utf-8")
    specs = {name: cb_gym.Spec.of(as_env(env)) for name, env in suite_envs(folder).items()}
    shapes = {name: (spec.rows, spec.n_arms, spec.context_shape) for name, spec in specs.items()}
    assert shapes == {"café": (12, 3, (1,)), "last": (8, 2, (2,))}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (INDEX, "utf-8-sig"),
        (INDEX.replace("\n", "\r\n"), "cp1252"),
        (INDEX.replace(",", "\t"), "utf-16"),
        ("My tables\n\n" + INDEX.replace(",", " , ").replace("file", "File") + ",,,\n", "utf-8"),
        (INDEX.replace("id; note", '"id; note"').replace(",", ";"), "utf-8"),
    ],
)
def test_an_index_as_people_save_it_reads_as_the_clean_one(folder, text, encoding):
    (folder / "index.csv").write_text(INDEX, "utf-8")
    (folder / "saved.csv").write_bytes(text.encode(encoding))
    assert suite_envs(folder / "saved.csv") == suite_envs(folder)


def test_only_the_file_is_needed_and_settings_are_passed_on(folder):
    (folder / "index.csv").write_text("file,settings\nb.csv,\"scale=False, drift='abrupt'\"\n")
    assert parse_call(suite_envs(str(folder))["b.csv"])[1] == {
        "data": str(folder / "b.csv"),
        "scale": False,
        "drift": "abrupt",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no index.csv"),
        ("", "needs a header with a column 'file'"),
        ("name,file\n", "lists no table"),
        ("name,file\na,b.csv\nb,gone.csv\n", "line 3: There is no file"),
        ("name,file\na,\n", "line 2: Its cell .* is empty"),
        ("name,file\na,b.csv\na,b.csv\n", "line 3: The name 'a' is used twice"),
        ("file,drop\nb.csv,x,z\n", "line 2: There are more cells"),
        ("file,settings\nb.csv,scale\n", "line 2: Cannot read the settings"),
    ],
)
def test_a_bad_index_is_explained(folder, text, message):
    if text is not None:
        (folder / "index.csv").write_text(text)
    with pytest.raises(cb_gym.InputError, match=message):
        suite_envs(folder)


def test_an_unknown_suite_gets_the_nearest():
    with pytest.raises(cb_gym.InputError, match="Did you mean 'quick'"):
        suite_envs("quik")


@needs_public_data
def test_the_public_tables_are_a_suite():
    spec = cb_gym.Spec.of(as_env(suite_envs(PUBLIC_DATA / "tables")["covertype"]))
    assert (spec.rows, spec.n_arms) == (15_120, 7)


def test_the_page_names_every_suite_and_the_members_of_each_version():
    page = (Path(__file__).parents[2] / "docs" / "suites.md").read_text("utf-8")
    for name, suite in SUITES.items():
        assert f"| `{name}` | {suite.summary} |" in page
        for label, each in suite.members.items() if suite.name else ():
            assert f"| {each.family} | {label} | {each.rounds:,} | `{each.env}` |" in page


def fingerprint(suite):
    """Of its members, and of their first rounds. Coarse, since processors round apart."""
    digest = hashlib.sha256(repr([(k, *each) for k, each in suite.members.items()]).encode())
    for member in suite.members.values():
        env = as_env(member.env)
        env.action_space.seed(0)
        for number in range(30):
            context = env.reset(seed=None if number else 0)[0]
            seen = np.append(context, env.step(env.action_space.sample())[1])
            digest.update(np.rint(seen * 16 + 0.123).astype("<i8").tobytes())
    return digest.hexdigest()[:16]


# A change of members, rounds or problems needs a new version. These lines are never edited.
PUBLISHED = {
    "budgets-v1": "f6bad9c15911c97c",
    "field-v1": "c39fd6513c4b4519",
    "slates-v1": "e88714863d25846f",
    "intervals-v1": "bde2ff7bdb063fac",
}


def test_a_published_suite_never_changes():
    assert {each.name: fingerprint(each) for each in NAMED.values() if each.name} == PUBLISHED
