"""Files of every format version open whole. The fixtures are never written again.

In only-hits.db, 100 decisions alternate between basic and pro. Every second of pro and every tenth
of basic got 12.5. In version 2 the first then got 3, after it had been presumed a miss.

In each other, the first decision timed out and got a late reward, 120 were rewarded, and one is
open. Those aged 25 want the plan basic or the number 0.2, and those aged 65 pro or 0.8. The
snapshot is from after 100 events.
"""

import contextlib
import os
import shutil
import sqlite3

import numpy as np
import pytest
from helpers import FIXTURES

import cb_gym
from cb_gym import Decider, InputError


def copied(name, folder, version=1):
    return shutil.copy(FIXTURES / f"deciders-v{version}" / f"{name}.db", folder)


@pytest.mark.parametrize("name", ["columns", "sparse", "trained", "slate", "range"])
def test_a_file_of_version_1_goes_on(name, tmp_path, clock):
    clock.now += 60
    with Decider(copied(name, tmp_path)) as decider:
        found = decider.describe()
        counts = [found[each] for each in ("decisions", "rewarded", "timed_out", "late", "open")]
        assert (counts, decider.rewards_learned) == ([122, 120, 1, 1, 1], 121)
        chances = (decider.probabilities({"age": age, "town": "Oslo"}) for age in (25, 65))
        young, old = (max(each, key=each.get) for each in chances)
        if name == "range":
            assert np.mean(young) < 0.5 < np.mean(old)
        else:
            assert (young, old) == ("basic", "pro")
        assert len(decider.log()) == (242 if name == "slate" else 121)
        assert decider.reward(decider.decisions().id.iloc[-1], [1, 0] if name == "slate" else 1)
        assert decider.decide({"age": 31, "town": "Oslo"}).id.startswith("123-")


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_hits_alone_goes_on_with_its_open_decisions(version, tmp_path):
    path = copied("only-hits", tmp_path, version)
    rewards = [12.5 * (at % 4 == 1 or at % 20 == 10) for at in range(100)]
    rewards[0] = 3 * (version == 2)
    with pytest.warns(cb_gym.CBGymWarning, match="leaves out 32 of the 100"):
        assert cb_gym.read_log(path).outcomes.tolist() == rewards[:68]
    with Decider(path) as decider:
        for at, id_ in enumerate(decider.decisions().id):
            if not rewards[at]:
                assert decider.reward(id_, at % 2)
                rewards[at] = at % 2
        assert decider.log().outcomes.tolist() == rewards
        assert decider.rewards_learned >= 100


def test_a_file_of_version_3_keeps_its_units_purchases_and_changes(tmp_path, clock):
    """A decision a minute for 25 units, of which one was forgotten. The arm gold came halfway."""
    clock.now += 100 * 60
    with Decider(copied("operated", tmp_path, 3)) as decider:
        found, made = decider.describe(), decider.decisions()
        assert [found[x] for x in ("decisions", "held_out", "cancelled")] == [96, 20, 1]
        assert {*made.reward[(made.arm == "pro") & ~made.cancelled]} == {12.5}
        assert not decider.reward(made.id[made.arm == "pro"].iloc[-1], 2.5, key="second")
        assert decider.probabilities({"age": 31})["pro"] > 0.9
        for unit, held_out in made.groupby("unit").held_out.first().items():
            assert decider.decide({"age": 31}, unit=unit).held_out == held_out


def test_the_line_that_made_a_file_of_version_1_opens_it_and_mends_its_model(tmp_path):
    os.chmod(path := copied("only-hits", tmp_path), 0o644)
    with Decider.create(path, "auto", ["basic", "pro"], floor=0.05, exist_ok=True) as decider:
        assert decider.probabilities({"age": 31})["pro"] > 0.8
    assert os.stat(path).st_mode & 0o777 == 0o600


@pytest.mark.parametrize("read", [Decider, cb_gym.read_log])
def test_a_newer_file_is_refused_by_name(read, tmp_path):
    with contextlib.closing(sqlite3.connect(path := copied("trained", tmp_path))) as connection:
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match=r"trained\.db has format version 4.*Upgrade cb-gym"):
        read(path)


@pytest.mark.parametrize("read", [Decider, cb_gym.read_log])
def test_a_file_that_was_cut_short_is_damaged(read, tmp_path):
    os.truncate(path := copied("trained", tmp_path), 10_000)
    with pytest.raises(InputError, match=r"trained\.db is damaged"):
        read(path)
