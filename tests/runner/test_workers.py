import contextlib
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import Always, FixedMeans, Parity, small_lecture_env

import cb_gym
from cb_gym.envs.wrappers.fair import learner_seed
from cb_gym.runner.store import archive as store
from cb_gym.runner.workers import processes, schedule

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


class Telltale(Always):
    """Notes where it runs, and warns."""

    def reset(self, env, rounds=None, seed=None):
        self.pid, self.threads = os.getpid(), os.environ.get("OMP_NUM_THREADS")
        warnings.warn("Heard from afar", RuntimeWarning, stacklevel=1)


class Mortal(Always):
    """Kills its process in seed 1: once, if it has a file to remember that by."""

    def __init__(self, memory=None):
        super().__init__()
        self.memory, self.spared = memory, os.getpid()

    def reset(self, env, rounds=None, seed=None):
        if (
            seed == learner_seed(self, 1)
            and os.getpid() != self.spared
            and not (self.memory and self.memory.exists())
        ):
            if self.memory:
                self.memory.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def experiment():
    """Envs and agents that a worker can neither import nor look up."""
    shift = 0.2
    cb_gym.register(
        "Local-v0",
        n_arms=2,
        context=lambda rng: rng.random(2),
        losses=lambda rng, x: rng.random(2) < x + shift,
    )
    return ["Local-v0", small_lecture_env(), Parity()], ["exp4", Always(1)], 100, 2


def numbers(results):
    return results.curves().to_csv()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def _always_workers(monkeypatch):
    monkeypatch.setattr(schedule, "WORTH_WORKERS_SECONDS", 0)


@pytest.mark.usefixtures("_always_workers")
def test_two_jobs_give_the_results_of_one_and_pass_on_agents_and_warnings():
    envs, agents, *rest = experiment()
    arguments, reset = (envs, [*agents, Telltale()], *rest), Telltale.reset
    with pytest.warns(RuntimeWarning, match="from afar") as caught:
        two = cb_gym.run(*arguments, jobs=2, delay=3, keep_agents=True)
    assert len(caught) == 1
    with pytest.warns(RuntimeWarning):
        one = cb_gym.run(*arguments, delay=3, keep_agents=True)
    assert numbers(two) == numbers(one)
    told = two.agent("Telltale", "Parity")
    assert (type(told), Telltale.reset, told.threads) == (Telltale, reset, "1")
    assert told.pid != os.getpid()
    far, near = (each.agent("exp4", "Local-v0").probabilities([0.1, 0.9]) for each in (two, one))
    np.testing.assert_array_equal(far, near)


@pytest.mark.usefixtures("_always_workers")
def test_workers_leave_in_silence(capfd):
    results = cb_gym.run(FixedMeans(), Always(), 10, 4, jobs=2, progress=False)
    assert len(results.runs) == 4
    assert capfd.readouterr().err == ""


def test_a_small_job_starts_no_worker(monkeypatch):
    monkeypatch.setattr(schedule, "_TRIAL_SECONDS", 600)  # However busy the machine is.
    monkeypatch.setattr(processes, "_Worker", None)
    assert len(cb_gym.run(FixedMeans(), ["uniform", Always()], 1000, 5, jobs=2).runs) == 10


def test_a_job_that_proves_long_goes_to_workers(monkeypatch):
    class Slow(Always):
        def update(self, decision, loss):
            time.sleep(0.01)

    handed_over = []
    monkeypatch.setattr(schedule, "_TRIAL_SECONDS", 0.01)
    monkeypatch.setattr(
        processes,
        "send",
        lambda tasks, *_, **__: (each for each in handed_over.extend(tasks) or ()),
    )
    cb_gym.run(FixedMeans(), [Slow(), "uniform"], 1000, 2, jobs=2)
    # One run that compiles, and then the longest.
    assert [(task.agent.label, task.seed) for task in handed_over] == [
        ("uniform", 0), ("Slow", 0), ("Slow", 1), ("uniform", 1)
    ]  # fmt: skip


@posix
@pytest.mark.usefixtures("_always_workers")
def test_a_dead_worker_costs_at_most_its_own_run(tmp_path):
    agents = {"once": Mortal(tmp_path / "died"), "always": Mortal()}
    with pytest.raises(
        cb_gym.RunError, match=r"1 of 4 .*\n.*always .*seed 1: .*signal 9"
    ) as raised:
        cb_gym.run(FixedMeans(), agents, 20, 2, jobs=2)
    assert (tmp_path / "died").exists()
    assert [run.agent for run in raised.value.results.runs] == ["once", "once", "always"]


SCRIPT = """
import os, pathlib, sys, time
import cb_gym
from cb_gym.compiled import Purpose, key
from cb_gym.runner.workers import schedule

if sys.argv == ["script.py"]:
    schedule.WORTH_WORKERS_SECONDS = 0

LATER = [key(seed, Purpose.AGENT) % 2**32 for seed in (2, 3)]

class Waiting:
    def reset(self, env, rounds=None, seed=None):
        if seed in LATER and not pathlib.Path("go").exists():
            sys.notes = open(f"{os.getpid()}.notes", "w")
            sys.notes.write("buffered")
            pathlib.Path(f"{os.getpid()}.pid").touch()
            for _ in range(60_000):
                time.sleep(0.01)
    def act(self, context, mask=None):
        return cb_gym.Decision(0, 1.0)
    def update(self, decision, loss):
        pass

cb_gym.run("ContextualBandit-v0(n_policies=4)", Waiting(), 100, 4, jobs=2, out="out", resume=True)
"""


@posix
@pytest.mark.parametrize("stop", ["ctrl-c", "kill -9"])
def test_a_stopped_script_leaves_whole_runs_and_no_workers(tmp_path, monkeypatch, stop):
    psutil = pytest.importorskip("psutil")
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(SCRIPT)
    script = subprocess.Popen(
        [sys.executable, "script.py"],
        start_new_session=True,
        # A shell's background jobs inherit SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: len([*tmp_path.glob("*.pid"), *tmp_path.glob("out/runs/*.parquet")]) == 4)
        workers = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
        if stop == "ctrl-c":
            os.killpg(script.pid, signal.SIGINT)
        else:
            script.kill()
        assert script.wait(60) != 0
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                wait_for(lambda worker=worker: worker.status() == psutil.STATUS_ZOMBIE)
    finally:
        script.kill()
    assert [path.read_text() for path in tmp_path.glob("*.notes")] == ["buffered"] * 2
    stored = {path: path.read_bytes() for path in tmp_path.glob("out/runs/*.parquet")}
    Path("go").touch()
    monkeypatch.setattr(store.Archive, "finish", lambda *_: None)  # It only draws.
    exec(SCRIPT.replace("jobs=2", "jobs=1"), {"__name__": "__main__"})
    assert stored == {path: path.read_bytes() for path in stored}
    unbroken = cb_gym.run("ContextualBandit-v0(n_policies=4)", {"Waiting": Always()}, 100, 4)
    assert numbers(cb_gym.load_results("out")) == numbers(unbroken)
    assert len(list(tmp_path.glob("out/runs/*.parquet"))) == 4


@contextlib.contextmanager
def cluster(folder):
    """A scheduler in this process, and two worker processes that nothing restarts."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, **local, **quiet) as scheduler:
        command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", str(folder)]
        workers = [subprocess.Popen(command, cwd=folder) for _ in range(2)]
        try:
            with distributed.Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@posix
def test_dask_gives_the_same_results_though_a_worker_is_killed(tmp_path, monkeypatch):
    envs, agents, *rest = experiment()
    (table := tmp_path / "t.csv").write_text("x,y\n" + "1,a\n2,b\n1,b\n" * 40)
    envs.append(gym.make("cb_gym/Table-v0", data=table))
    table.unlink()  # The workers cannot read it.
    arguments = (envs, [*agents, Mortal(tmp_path / "died")], *rest)
    with cluster(tmp_path) as client:
        submitted, submit = [], client.submit
        monkeypatch.setattr(
            client, "submit", lambda *a, **k: submitted.append(k["key"]) or submit(*a, **k)
        )
        by_client = cb_gym.run(*arguments, dask=client)
        assert len(client.nthreads()) == 1
        assert sum(key.startswith("pickled") for key in submitted) == 4 + 3
        by_address = cb_gym.run(*arguments, dask=client.scheduler.address)
        with pytest.raises(cb_gym.InputError, match=r"Always on .*not 7"):
            cb_gym.run(FixedMeans(), Always(7), 5, 1, dask=client)
        client.run(lambda: sys.modules["cb_gym.runner.versions"].foundation().update(numpy="1.0"))
        with pytest.raises(cb_gym.InputError, match=r"A Dask worker has numpy 1\.0"):
            cb_gym.run(FixedMeans(), Always(), 5, 1, dask=client)
    assert numbers(by_client) == numbers(by_address) == numbers(cb_gym.run(*arguments))
