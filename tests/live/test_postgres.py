"""URLs, passwords, and a server that goes away."""

import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import cb_gym
from cb_gym import Decider, InputError, RunError

RECORD = {"age": 50}
SERVER = Path(__file__).parents[2] / ".ci" / "postgres"


@pytest.mark.parametrize(
    "url",
    [
        "mysql://kim:hunter2@/shop",
        "postgresql+psycopg://kim:hunter2@/shop",
        "postgresql://kim:hunter2%zz@/shop?host={}",
        "postgresql://kim:a@hunter2@/shop?host={}",
        "postgresql://kim:hunter2/a@/shop?host={}",
        "postgresql://kim:hunter2@/shop?host={}",
        "postgresql:///shop?host={}&password=hunter2",
        "postgresql://kim:hunter2@/shop?host={}&decider=a;b",
    ],
)
def test_a_url_that_leads_nowhere_makes_no_file_and_shows_no_password(
    url, tmp_path, cli, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    url = url.format(tmp_path)  # No server has its socket there.
    for call in (Decider, lambda x: Decider.create(x, "uniform"), lambda x: Decider(Path(x))):
        with pytest.raises(cb_gym.CBGymError, match=r"URL|Cannot connect|extra") as caught:
            call(url)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    for command in ("describe", "report"):
        code, output, errors = cli(command, url)
        assert (code > 0, "hunter2" in output + errors) == (True, False)
    assert not [*tmp_path.iterdir()]


@pytest.mark.filterwarnings("ignore:The estimates rest")
def test_a_url_is_made_once_and_shown_without_its_password(new_url, cli):
    url = new_url() + "&sslpassword=hunter2"
    with pytest.raises(InputError, match="has no decider"):
        Decider(url)
    with Decider.create(url, "uniform", ["a", "b"]) as decider:
        with pytest.raises(FileExistsError, match="exists already") as caught:
            Decider.create(url, "uniform")
        decider.reward(Decider.create(url, "uniform", exist_ok=True).decide().id, 1)
        assert pickle.loads(pickle.dumps(decider)).rewards_learned == 1
        shown = [cli(*x, url) for x in (["describe"], ["describe", "--json"], ["report"])]
        shown.append(cli("evaluate", "--log", url, "--policy", "logging"))
        shown.append(replay := cli("run", "--log", url, "--agent", "uniform", "--seeds", "1"))
        assert "replay of" in str(replay)
        assert "hunter2" not in f"{decider} {decider.path} {caught.value} {shown}"


def serve(url, seed, receipts, stop):
    """A call that fails is made again, as a queue would. Each that returns leaves a receipt."""
    decider, rng, decision = Decider(url), np.random.default_rng(seed), None
    with open(receipts, "w", buffering=1) as file:
        while not stop.exists():
            try:
                if decision is None:
                    decision, reward = decider.decide({"age": int(rng.integers(80))}), rng.normal()
                    print(json.dumps([decision.id, None]), file=file)
                decider.reward(decision.id, reward)
                print(json.dumps([decision.id, reward]), file=file)
                decision = None
            except RunError:
                time.sleep(0.02)
    while not stop.read_text():
        decider.close()
        receipts.with_suffix(".idle").touch()
        time.sleep(0.01)
    receipts.with_suffix(".model").write_text(json.dumps(decider.probabilities(RECORD)))


@pytest.mark.usefixtures("new_url")
@pytest.mark.skipif(not [*Path("/usr/lib/postgresql").glob("*/bin/initdb")], reason="no initdb")
def test_a_kill_and_a_crash_of_the_server_lose_nothing_and_learn_nothing_twice(tmp_path, request):
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def all_go_on(files):
        goals = {each: each.stat().st_size + 2000 for each in files}
        wait_for(lambda: all(each.stat().st_size > goal for each, goal in goals.items()))

    request.addfinalizer((folder := tempfile.TemporaryDirectory()).cleanup)
    url = subprocess.check_output([SERVER, "start", folder.name], text=True).strip()
    request.addfinalizer(lambda: subprocess.run([SERVER, "stop", folder.name], check=True))
    decider, stop = Decider.create(url, "squarecb", ["a", "b"]), tmp_path / "stop"
    receipts = [tmp_path / f"receipts-{at}" for at in range(4)]
    for each in receipts:
        each.touch()
    process = multiprocessing.get_context("fork").Process
    victim, *others = (process(target=serve, args=(url, x, receipts[x], stop)) for x in range(4))
    for each in (victim, *others):
        each.start()
        request.addfinalizer(each.kill)
    all_go_on(receipts)
    os.kill(victim.pid, signal.SIGKILL)
    decider.decide(RECORD)
    subprocess.run([SERVER, "crash", folder.name], check=True)
    with pytest.raises(RunError, match=r"was lost.*connects again"):
        decider.decide(RECORD)
    all_go_on(receipts[1:])
    stop.touch()
    wait_for(lambda: len([*tmp_path.glob("*.idle")]) == 3)
    count = decider.rewards_learned
    stop.write_text("compare")
    for each in others:
        each.join(120)

    stored = decider.decisions().set_index("id").reward
    told = [json.loads(line) for each in receipts for line in each.read_text().splitlines()]
    assert {id_ for id_, _ in told} <= set(stored.index)
    assert all(stored[id_] == reward for id_, reward in told if reward is not None)
    assert count == decider.agent().rounds_learned == stored.count() > 100
    models = [json.loads(each.read_text()) for each in tmp_path.glob("*.model")]
    assert models == [decider.probabilities(RECORD)] * 3
