"""Processes, threads and failures: nothing acknowledged is lost, and all reach the same model."""

import contextlib
import json
import multiprocessing
import os
import pickle
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, Decider, InputError, RunError

RECORD = {"age": 50, "town": "Oslo"}

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")


@pytest.fixture(autouse=True)
def _frequent_snapshots(monkeypatch):
    monkeypatch.setattr("cb_gym.live.replica._EVENTS_A_SNAPSHOT", 40)
    monkeypatch.setattr("cb_gym.live.replica._SNAPSHOT_BYTES_AN_EVENT", 10**9)


def query(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def started(target, *arguments):
    process = multiprocessing.get_context("fork").Process(
        target=target, args=arguments, daemon=True
    )
    process.start()
    return process


def finish(*processes):
    for each in processes:
        each.join(120)
        each.kill()
    assert [each.exitcode for each in processes] == [0] * len(processes)


def serve(decider, rounds, seed, receipts):
    """Rewards come late and out of order. Each call that returns leaves a receipt."""
    rng, waiting = np.random.default_rng(seed), []
    with open(receipts, "w", buffering=1) as file:
        for _ in range(rounds):
            waiting.append(decider.decide({"age": int(rng.integers(18, 73)), "town": "Rome"}))
            print(json.dumps([waiting[-1].id, None]), file=file)
            if len(waiting) > 3:
                decision, reward = waiting.pop(rng.integers(4)), -rng.random()
                decider.reward(decision.id, reward)
                print(json.dumps([decision.id, reward]), file=file)


@forks
def test_four_processes_and_a_kill_lose_nothing_and_learn_nothing_twice(create, trained, tmp_path):
    decider = create(trained, None, floor=0.2, seed=None)
    receipts = [tmp_path / f"receipts-{at}" for at in range(4)]
    receipts[0].touch()
    victim, *others = (
        started(serve, decider, 150 if at else 10**6, at, receipts[at]) for at in range(4)
    )
    while receipts[0].stat().st_size < 4000 and victim.is_alive():
        time.sleep(0.001)
    os.kill(victim.pid, signal.SIGKILL)
    finish(*others)
    victim.join()
    assert victim.exitcode == -signal.SIGKILL

    stored = decider.decisions().set_index("id")
    acknowledged = [json.loads(line) for each in receipts for line in each.read_text().splitlines()]
    assert {id_ for id_, _ in acknowledged} <= set(stored.index)
    assert all(stored.reward[id_] == reward for id_, reward in acknowledged if reward is not None)
    assert query(decider.path, "PRAGMA integrity_check") == [("ok",)]

    trained.save(tmp_path / "agent.npz")
    twin = cb_agents.load(tmp_path / "agent.npz")
    for (number,) in query(decider.path, "SELECT decision FROM events ORDER BY number"):
        row = stored.iloc[number - 1]
        twin.update(
            cb_gym.Decision(int(row.arm == "pro"), row.probability, row.record), -row.reward
        )
    twin.rounds_played += len(stored)
    for each in (decider, Decider(decider.path)):
        assert each.rewards_learned == stored.reward.count()
        chances = [*each.probabilities(RECORD).values()]
        assert chances == pytest.approx(0.1 + 0.8 * twin.probabilities(RECORD), rel=1e-12)


@forks
@pytest.mark.usefixtures("both_stores")
def test_forked_copies_share_no_draws(create):
    decider = create(seed=None)

    def work(name):
        for _ in range(64):
            decider.decide({"worker": name})

    finish(started(work, "x"), started(work, "y"))
    made = decider.decisions()
    first, second = made.groupby(made.record.str["worker"]).arm.agg(list)
    assert len(first) == len(second) == 64
    assert first != second


@forks
def test_reading_the_log_keeps_this_process_hold_on_the_file(create):
    """A process that took itself for the last would delete the journal under this one."""
    decider = create()
    mine, theirs = multiprocessing.Pipe()

    def visit():
        theirs.recv()
        Decider(decider.path).close()

    visitor = started(visit)
    decider.reward(decider.decide().id, 1)
    cb_gym.read_log(decider.path)
    mine.send("now")
    finish(visitor)
    assert os.path.exists(f"{decider.path}-wal")


@pytest.mark.usefixtures("both_stores")
def test_threads_share_one_decider_and_race_to_reward(create):
    decider = create("auto")
    twin = pickle.loads(pickle.dumps(decider))
    with ThreadPoolExecutor(4) as pool:
        ids = [*pool.map(lambda at: decider.decide({"at": at}).id, range(100))]
        calls = [(each, id_) for id_ in ids for each in (decider, twin)]
        assert sum(pool.map(lambda call: call[0].reward(call[1], 1), calls)) == 100
    assert decider.rewards_learned == twin.rewards_learned == len(set(ids)) == 100


@pytest.mark.parametrize("agent", ["squarecb", "cover", "exp3-policies"])
@pytest.mark.usefixtures("both_stores")
def test_copies_reach_the_same_model_whenever_they_opened(create, agent, clock):
    """With new columns, longer lists, timeouts, and notes that only one copy's agent wrote."""
    first, rng, waiting = create(agent, timeout=8), np.random.default_rng(0), []
    copies = [first, Decider(first.path)]
    idle = Decider(first.path)
    for at in range(140):
        clock.now += 1
        record = {f"x{at // 30}": rng.normal(), "word": f"w{at % 3}"}
        arms = None if agent == "exp3-policies" else list("abcde"[: 2 + at // 40])
        waiting.append(copies[rng.integers(2)].decide(record, arms).id)
        if at % 5 == 4:
            for id_ in rng.permutation(waiting)[:4]:
                copies[rng.integers(2)].reward(str(id_), rng.normal())
            waiting.clear()
    chances = [each.probabilities(record, arms) for each in (*copies, idle, Decider(first.path))]
    assert len(set(chances[0].values())) > 1
    assert chances[1:] == chances[:1] * 3


def test_opening_reads_one_snapshot_and_the_events_since(create):
    decider = create()
    for _ in range(100):
        decider.reward(decider.decide().id, 1)
    ((events,),) = query(decider.path, "SELECT events FROM snapshot")
    assert 60 <= events < 90
    query(decider.path, "UPDATE decisions SET record = 'unreadable' WHERE number <= 60")
    assert Decider(decider.path).rewards_learned == 100
    query(decider.path, "DELETE FROM events WHERE number = 90")
    with pytest.raises(InputError, match="damaged, at event 90"):
        Decider(decider.path)


def test_a_full_disk_is_a_clear_error_that_leaves_the_file_and_the_agent_whole(create, monkeypatch):
    monkeypatch.setattr("cb_gym.live.replica._EVENTS_A_SNAPSHOT", 5)  # The last pages hold few.
    decider = create("squarecb")
    ids = [decider.decide({"at": at}).id for at in range(600)]
    ((pages,),) = query(decider.path, "PRAGMA page_count")
    decider._file.execute(f"PRAGMA max_page_count = {pages}")
    with pytest.raises(RunError, match=r"the disk is full.*stored nothing"):
        decider.decide({"text": "x" * 10_000}, list("abc"))
    done = []
    with pytest.warns(CBGymWarning, match="No snapshot"), pytest.raises(RunError, match="full"):
        done.extend(decider.reward(id_, at % 2) for at, id_ in enumerate(ids))
    decider.close()  # The limit is the connection's.
    assert decider.rewards_learned == decider.describe()["rewarded"] == len(done) > 0
    assert decider.reward(ids[len(done)], 1)
    assert decider.probabilities({"at": 1}) == Decider(decider.path).probabilities({"at": 1})
    assert query(decider.path, "PRAGMA integrity_check") == [("ok",)]


@forks
def test_a_limit_on_the_files_size_is_met_in_the_same_way(create, tmp_path):
    import resource

    decider, count = create(), multiprocessing.Value("i", 0)

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        with pytest.raises(RunError, match="the disk is full or failing"):  # noqa: PT012
            while decider.decide({"text": "x" * 500}):
                count.value += 1
        os._exit(0)

    finish(started(fill))
    assert decider.describe()["decisions"] == count.value > 0
    assert query(decider.path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.usefixtures("both_stores")
def test_a_backup_is_whole_and_merges_without_doubles(create, tmp_path):
    decider = create()
    decider.reward(decider.decide().id, 1)
    decider.backup(tmp_path / "copy.db")
    assert Decider(tmp_path / "copy.db").rewards_learned == 1
    assert len(cb_gym.read_log([decider.path, tmp_path / "copy.db"])) == 1
