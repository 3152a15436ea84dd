import errno
import json
import shutil

import gymnasium as gym
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import FIXTURES, Always, FixedMeans, Parity, small_lecture_env
from matplotlib.figure import Figure

import cb_gym
from cb_agents import EXP4
from cb_gym.envs.wrappers.fair import learner_seed
from cb_gym.runner.store import keys
from cb_gym.runner.workers import schedule

ARMS = "cb_gym/MultiArmed-v0"


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    """They take longer than all else here; the tests of the command look at them."""
    monkeypatch.setattr(cb_gym.Results, "plot", lambda self: Figure(figsize=(0.1, 0.1)))
    monkeypatch.setattr(cb_gym.Results, "report", lambda self, path: None)


@pytest.fixture
def played(monkeypatch):
    """The agent and seed of each run that is really played."""
    names, attempt = [], schedule.attempt

    def noting(task, advance):
        names.append((task.agent.label, task.seed))
        return attempt(task, advance)

    monkeypatch.setattr(schedule, "attempt", noting)
    return names


def numbers(results):
    return results.curves().to_csv()


def test_running_again_plays_only_what_is_new(tmp_path, played):
    envs = [
        small_lecture_env(),
        Parity(),
        gym.make("cb_gym/Table-v0", data=(np.eye(40), [0, 1] * 20)),
    ]
    first = cb_gym.run(envs, "exp4", 30, 2, out=tmp_path)
    played.clear()
    again = cb_gym.run(envs, "exp4", 30, 2, out=tmp_path, resume=True)
    assert not played
    pd.testing.assert_frame_equal(again.summary(), first.summary())
    more = cb_gym.run(
        envs, {"renamed": EXP4(), "Always": Always()}, 30, 3, out=tmp_path, resume=True
    )
    assert set(played) == {("renamed", 2), ("Always", 0), ("Always", 1), ("Always", 2)}
    assert numbers(more) == numbers(
        cb_gym.run(envs, {"renamed": "exp4", "Always": Always()}, 30, 3)
    )


@pytest.mark.parametrize(
    "change",
    [
        {"rounds": 41},
        {"against": "constants"},
        {"envs": {"e": small_lecture_env(gap=0.1)}},
        {"agents": {"a": EXP4(eta=2)}},
    ],
)
def test_a_stale_run_is_neither_reused_nor_shown(tmp_path, played, change):
    settings = {"envs": {"e": small_lecture_env()}, "agents": {"a": EXP4(eta=1)}, "rounds": 40}
    old = cb_gym.run(**settings, seeds=3, out=tmp_path)
    new = cb_gym.run(**settings | change, seeds=2, out=tmp_path)
    assert len(played) == 3 + 2
    assert numbers(cb_gym.load_results(tmp_path)) == numbers(new)
    cb_gym.run(**settings, seeds=3, out=tmp_path)
    assert len(played) == 3 + 2
    assert numbers(cb_gym.load_results(tmp_path)) == numbers(old)


def test_a_new_library_or_release_plays_again(tmp_path, played, monkeypatch):
    cb_gym.run(ARMS, "uniform", 10, 1, out=tmp_path)
    upgraded = keys.foundation() | {"numpy": "99"}
    monkeypatch.setattr(keys, "foundation", lambda: upgraded)
    cb_gym.run(ARMS, "uniform", 10, 1, out=tmp_path)
    assert len(played) == 2


def test_a_table_counts_by_its_content(tmp_path):
    losses = []
    for labels in ("aaab", "abbb"):
        (path := tmp_path / "t.csv").write_text(
            "x,y\n" + "".join(f"1,{y}\n2,{y}\n" for y in labels)
        )
        env = gym.make("cb_gym/Table-v0", data=path)
        losses.append(cb_gym.run(env, Always(0), seeds=1, out=tmp_path).summary().loss[0])
    assert losses == [0.25, 0.75]


def test_without_a_folder_nothing_is_hashed_or_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keys, "Fingerprint", None)
    assert len(cb_gym.run(FixedMeans(), "uniform", 10, 2).runs) == 2
    assert not list(tmp_path.iterdir())


def test_commands_that_share_a_folder_add_up(tmp_path, played):
    env = "ContextualBandit-v0(n_policies=4)"
    cb_gym.run(env, "exp4", 30, 2, out=tmp_path)
    cb_gym.run(env, "uniform", 30, 2, out=tmp_path)
    cb_gym.run("cb_gym/Wine-v0", ["exp4", "uniform"], 20, 2, out=tmp_path)
    stored = cb_gym.load_results(tmp_path)
    assert stored.summary()[["agent", "rounds"]].to_numpy().tolist() == [
        ["exp4", 30], ["uniform", 30], ["exp4", 20], ["uniform", 20]
    ]  # fmt: skip
    assert numbers(cb_gym.run(tmp_path / "experiment.toml")) == numbers(stored)


def test_a_failed_run_is_reported_once_the_others_are_stored(tmp_path, played):
    class Fragile(Always):
        def reset(self, env, rounds=None, seed=None):
            self.arm = 1 // (seed != learner_seed(self, 0))

    with pytest.raises(cb_gym.RunError, match=r"Fragile on .*seed 0: ZeroDivisionError") as raised:
        cb_gym.run(FixedMeans(), [Fragile(), "uniform"], 10, 2, out=tmp_path)
    for results in (raised.value.results, cb_gym.load_results(tmp_path)):
        assert [(run.agent, run.seed) for run in results.runs] == played[1:]
        (failure,) = results.failures
        assert "1 // (seed" in failure.details


@pytest.mark.parametrize("mishap", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_broken_experiment_goes_on_where_it_stopped(tmp_path, played, monkeypatch, mishap):
    experiment, write = (small_lecture_env(), "exp4", 50, 4), pq.write_table

    def breaking(table, file, **options):
        if len(played) == 3:
            file.write(b"PAR1")
            raise mishap
        write(table, file, **options)

    with monkeypatch.context() as patch:
        patch.setattr(pq, "write_table", breaking)
        with pytest.raises(cb_gym.RunError if isinstance(mishap, OSError) else KeyboardInterrupt):
            cb_gym.run(*experiment, out=tmp_path)
    with pytest.warns(cb_gym.CBGymWarning, match="2 of the runs .* are not finished"):
        assert len(cb_gym.load_results(tmp_path).runs) == 2
    resumed = cb_gym.run(*experiment, out=tmp_path)
    assert [seed for _, seed in played] == [0, 1, 2, 2, 3]
    assert numbers(resumed) == numbers(cb_gym.run(*experiment))


def altered(path):
    table = pq.read_table(path)
    pq.write_table(table.set_column(1, "loss", [table["loss"].to_numpy() + 1]), path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: shutil.copy(max(path.parent.iterdir()), path),
        altered,
    ],
)
def test_a_damaged_run_is_named_and_played_again(tmp_path, played, damage):
    whole = cb_gym.run(ARMS, "uniform", 50, 3, out=tmp_path)
    damage(path := min((tmp_path / "runs").iterdir()))
    with pytest.warns(cb_gym.CBGymWarning, match=f"{path.name} is damaged"):
        assert len(cb_gym.load_results(tmp_path).runs) == 2
    with pytest.warns(cb_gym.CBGymWarning, match=f"{path.name} is damaged"):
        cb_gym.run(ARMS, "uniform", 50, 3, out=tmp_path)
    assert len(played) == 4
    assert numbers(cb_gym.load_results(tmp_path)) == numbers(whole)


def test_a_damaged_command_file_is_named_and_mended(tmp_path, played):
    cb_gym.run(ARMS, "uniform", 50, 2, out=tmp_path)
    (path,) = (tmp_path / "commands").iterdir()
    path.write_text(path.read_text().replace("uniform", "unifarm"))
    with pytest.raises(cb_gym.InputError, match=f"{path.name} is damaged"):
        cb_gym.load_results(tmp_path)
    with pytest.warns(cb_gym.CBGymWarning, match=f"{path.name} is damaged"):
        cb_gym.run(ARMS, "uniform", 50, 2, out=tmp_path)
    assert len(cb_gym.load_results(tmp_path).runs) == len(played) == 2


@pytest.mark.parametrize("kind", ["runs", "commands"])
def test_a_newer_format_is_refused_by_name_and_left_alone(tmp_path, kind):
    cb_gym.run(ARMS, "uniform", 10, 1, out=tmp_path)
    (path,) = (tmp_path / kind).iterdir()
    newer = json.dumps({"version": 99})
    if kind == "runs":
        pq.write_table(pq.read_table(path).replace_schema_metadata({"cb_gym": newer}), path)
    else:
        path.write_text(newer)
    before = path.read_bytes()
    with pytest.raises(cb_gym.InputError, match=f"{path.name} has format version 99"):
        cb_gym.load_results(tmp_path)
    with pytest.raises(cb_gym.InputError, match=f"{path.name} has format version 99"):
        cb_gym.run(ARMS, "uniform", 10, 1, out=tmp_path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_a_folder_of_each_format_opens(version):
    # Arms that always lose 1 and 0.25, played ten times each: the totals are known.
    summary = cb_gym.load_results(FIXTURES / f"results-v{version}").summary()
    assert summary[["agent", "seeds", "loss", "regret"]].to_numpy().tolist() == [
        ["first", 2, 1.0, 7.5],
        ["second", 2, 0.25, 0.0],
    ]
    assert version != 3 or summary.test_regret.tolist() == [0.75, 0]


def test_a_stored_pick_keeps_what_decided_it():
    (pick,) = cb_gym.load_results(FIXTURES / "results-v5").picks
    assert pick.regrets == {"second(arm=0)": 7.5, "second(arm=1)": 0}


def test_a_recorded_experiment_holds_no_character_that_steers_a_terminal(tmp_path):
    cb_gym.run(ARMS, {(label := "a\x1b\x7f\x9b\u202e"): "uniform"}, 5, 1, out=tmp_path)
    assert (tmp_path / "experiment.toml").read_text().isascii()
    assert cb_gym.run(tmp_path / "experiment.toml").runs[0].agent == label


def test_a_folder_that_cannot_be_used_is_refused_before_any_run(tmp_path, played):
    (path := tmp_path / "file").touch()
    with pytest.raises(cb_gym.InputError, match="Cannot write results"):
        cb_gym.run(FixedMeans(), "uniform", 10, out=path)
    with pytest.raises(cb_gym.InputError, match="no results in"):
        cb_gym.load_results(tmp_path)
    assert not played


def test_the_recorded_experiment_reproduces_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 't "é".csv').write_text("x,y\n" + "1,a\n2,b\n1,b\n" * 20)
    envs = [gym.make("cb_gym/Table-v0", data='t "é".csv'), small_lecture_env(gap=0.2)]
    agents = [EXP4(eta=0.3), "exp4(eta=[0.1, 1])"]
    first = cb_gym.run(envs, agents, 50, [4, 2], out="a", batch=3, delay=2, pick_best=True)
    monkeypatch.chdir("a")
    assert numbers(cb_gym.run("experiment.toml")) == numbers(first)
    assert f'"numpy" = "{np.__version__}"' in (tmp_path / "a/experiment.toml").read_text()


def test_what_a_file_cannot_hold_is_not_silently_dropped(tmp_path):
    cb_gym.run(small_lecture_env(), ["uniform", Always()], 10, 1, out=tmp_path)
    with pytest.raises(cb_gym.InputError, match="Always came from a Python program"):
        cb_gym.run(tmp_path / "experiment.toml")


def test_a_users_experiment_file_is_read_from_its_folder_and_kept(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 5)
    text = (
        """envs = ["cb_gym/Table-v0(data='t.csv')"]\nagents = "uniform"\nseeds = 4\nout = "."\n"""
    )
    (path := tmp_path / "experiment.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert len(cb_gym.run(path, seeds=2).runs) == len(cb_gym.load_results(tmp_path).runs) == 2
    assert path.read_text(encoding="utf-8-sig") == text


def test_other_library_versions_are_pointed_out(tmp_path):
    text = 'envs = "cb_gym/Wine-v0"\nagents = "uniform"\n[versions]\nnumpy = "1.0"'
    (path := tmp_path / "e.toml").write_text(text)
    with pytest.warns(cb_gym.CBGymWarning, match=r"recorded with numpy 1\.0"):
        cb_gym.run(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("envs = [", "as TOML"),
        ("sedes = 3", "Did you mean 'seeds'"),
        ("seeds = 'many'", "seeds must be"),
        ("envs = 'ContextualBandit-v0'", "agents ="),
        ("version = 2", "format version 2"),
    ],
)
def test_a_bad_experiment_file_is_named(tmp_path, text, message):
    (path := tmp_path / "e.toml").write_text(text)
    with pytest.raises(cb_gym.InputError, match=f"e.toml.*{message}"):
        cb_gym.run(path)


def test_a_command_that_ends_while_another_draws_is_on_the_last_page(tmp_path, monkeypatch):
    others, pages = ["exp4"], []

    def report(results, path):
        if others:
            cb_gym.run(small_lecture_env(), others.pop(), rounds=20, seeds=1, out=tmp_path)
        pages.append({run.agent for run in results.runs})

    monkeypatch.setattr(cb_gym.Results, "report", report)
    cb_gym.run(small_lecture_env(), "uniform", rounds=20, seeds=1, out=tmp_path)
    assert pages[-1] == {"uniform", "exp4"}
