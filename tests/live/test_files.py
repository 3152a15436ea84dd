"""The file itself: who may read it, its journal, backups that are restored, and damage."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import cb_gym
from cb_gym import Decider, InputError


def query(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def serve(decider, rounds, good="a"):
    for _ in range(rounds):
        decision = decider.decide({"text": "x" * 2000})
        decider.reward(decision.id, decision.arm == good)


def through_sqlite(backup, path):
    with (
        contextlib.closing(sqlite3.connect(backup)) as source,
        contextlib.closing(sqlite3.connect(path)) as target,
    ):
        source.backup(target)


@pytest.mark.parametrize("restore", [shutil.copyfile, os.replace, through_sqlite])
@pytest.mark.parametrize("first", ["a running one", "a new one", "closing"])
def test_a_backup_is_restored_under_running_deciders(create, tmp_path, restore, first):
    decider = create("squarecb")
    serve(decider, 20)
    decider.backup(backup := tmp_path / "copy.db")
    decider.backup(tmp_path / "twin.db")
    serve(decider, 30, "b")
    decider.close()  # The file now has more than the backup, and its WAL will have more again.
    serve(decider, 10, "b")
    idle = Decider(decider.path)
    restore(backup, decider.path)
    if first == "closing":
        decider.close()
        idle.close()
    assert decider.describe()["decisions"] == 20
    serve(Decider(decider.path) if first == "a new one" else decider, 45)
    serve(twin := Decider(tmp_path / "twin.db"), 45)
    for each in (idle, decider, Decider(decider.path)):
        assert (each.rewards_learned, each.probabilities()) == (65, twin.probabilities())
    assert query(decider.path, "PRAGMA integrity_check") == [("ok",)]


def test_any_copy_may_be_moved_over_a_running_deciders_file(create, tmp_path):
    decider = create()
    serve(decider, 5)
    decider.close()
    shutil.copy(decider.path, tmp_path / "copy.db")
    serve(decider, 20)
    os.replace(tmp_path / "copy.db", decider.path)
    assert decider.decide().id.startswith("6-")


def test_a_process_that_ends_leaves_a_restored_file_whole(create, tmp_path):
    program = """import os, shutil, sys, cb_gym
decider = cb_gym.Decider(sys.argv[1])
decider.backup(sys.argv[2])
decider.decide()
shutil.copyfile(sys.argv[2], sys.argv[1])"""
    (decider := create()).close()
    subprocess.run([sys.executable, "-c", program, decider.path, tmp_path / "copy.db"], check=True)
    assert decider.path.read_bytes() == (tmp_path / "copy.db").read_bytes()
    assert decider.decide().id.startswith("1-")


def test_only_the_owner_may_read_the_file_and_its_backups(create, tmp_path):
    decider = create()
    decider.decide()
    decider.backup(tmp_path / "copy.db")
    Decider(tmp_path / "copy.db").decide()
    modes = {each.name: each.stat().st_mode & 0o777 for each in tmp_path.iterdir()}
    assert {"0.db", "0.db-wal", "0.db-shm", "copy.db"} <= modes.keys()
    assert set(modes.values()) == {0o600}


def test_reading_a_backup_writes_nothing_so_its_folder_may_be_read_only(create, tmp_path):
    serve(decider := create(), 4)
    decider.backup(backup := tmp_path / "shelf" / "copy.db")
    before = backup.read_bytes()
    with Decider(backup) as copy:
        assert copy.rewards_learned == len(copy.log()) == len(cb_gym.read_log(backup)) == 4
        assert ([*backup.parent.iterdir()], backup.read_bytes()) == ([backup], before)
    assert query(backup, "PRAGMA journal_mode") == [("delete",)]


def test_no_one_can_write_during_a_checkpoint(create, monkeypatch):
    """That is when SQLite before 3.51.3 can lose a commit."""
    connect, outcomes = sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with contextlib.closing(connect(decider.path, timeout=0)) as other:
                outcomes.append("written")
                try:
                    other.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    outcomes[-1] = "locked"

    def traced(path, /, **settings):  # As Python 3.15 takes them.
        (connection := connect(path, **settings)).set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    serve(decider := create(), 2000)
    assert decider._file.execute("PRAGMA wal_autocheckpoint") == [(0,)]
    assert set(outcomes) == {"locked"}
    assert len(outcomes) < 10
    assert Path(f"{decider.path}-wal").stat().st_size < 5e6


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE about SET settings = '{'",
        "UPDATE about SET settings = json_set(settings, '$.slate', 2)",
        "UPDATE about SET settings = json_set(settings, '$.timeout', 'soon')",
        "DELETE FROM about",
        "UPDATE feedback SET state = '{'",
        "UPDATE feedback SET state = json_set(state, '$.hits', 1, '$.clock', 1)",
        "DELETE FROM feedback",
        "UPDATE snapshot SET state = '['",
        "UPDATE snapshot SET agent = 'text'",
        "DELETE FROM snapshot",
        "UPDATE decisions SET record = '{'",
        "UPDATE decisions SET record = CAST(x'ff' AS TEXT)",
        "UPDATE decisions SET record = '{' WHERE number = 3",
        "UPDATE decisions SET arms = '[1,'",
        "UPDATE decisions SET arm = '\"a'",
        "UPDATE decisions SET probability = '['",
        "UPDATE decisions SET time = 'noon'",
        "UPDATE events SET reward = '[1'",
        "UPDATE outcomes SET reward = '[1'",
        "DROP TABLE outcomes",
    ],
)
def test_damage_is_named_by_every_call_that_meets_it(create, clock, damage):
    decider = create(timeout=60)
    ids = [decider.decide({"age": at}).id for at in range(4)]
    for at, reward in ((0, 0), (1, 1), (3, 1)):
        decider.reward(ids[at], reward)
    decider.close()
    query(path := decider.path, damage)
    calls = [lambda at=at: Decider(path).reward(ids[at], 1) for at in (1, 3)]
    calls += [decider.log, decider.describe, decider.decisions, lambda: Decider(path).decide()]
    clock.now += 60
    messages = []
    for call in calls:
        try:
            call()
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all("0.db" in each for each in messages)
