"""Files of format version 1 open whole. The fixtures are never written again.

In each, the first decision timed out and got a late reward, 120 were rewarded, and one is open.
Those aged 25 want the plan basic or the number 0.2, and those aged 65 pro or 0.8. The snapshot
is from after 100 events.
"""

import contextlib
import os
import shutil
import sqlite3
import zlib

import numpy as np
import pytest
from helpers import FIXTURES

import cb_gym
from cb_gym import Decider, InputError
from cb_gym.live.columns import fields_of


def copied(name, folder):
    return shutil.copy(FIXTURES / "deciders-v1" / f"{name}.db", folder)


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


def test_the_codes_of_categories_and_words_never_change():
    """A stored model's weights hang on them. They are 1 + CRC-32 mod (2²⁴ − 1)."""
    fields = fields_of({"town": " Oslo", "query": "Warm boots", "age": 31})
    texts = ["town=oslo", "query=warm boots", "age=31", "query has=warm", "query has=boots"]
    codes = [1 + zlib.crc32(each.encode()) % (2**24 - 1) for each in texts]
    assert [*fields.categories.values(), *fields.words] == codes


@pytest.mark.parametrize("read", [Decider, cb_gym.read_log])
def test_a_newer_file_is_refused_by_name(read, tmp_path):
    with contextlib.closing(sqlite3.connect(path := copied("trained", tmp_path))) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match=r"trained\.db has format version 3.*Upgrade cb-gym"):
        read(path)


@pytest.mark.parametrize("read", [Decider, cb_gym.read_log])
def test_a_file_that_was_cut_short_is_damaged(read, tmp_path):
    os.truncate(path := copied("trained", tmp_path), 10_000)
    with pytest.raises(InputError, match=r"trained\.db is damaged"):
        read(path)
