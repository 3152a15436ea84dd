import json
import logging
import subprocess
import sys

import pytest

import cb_gym
from cb_gym.cli import run

QUICK = ("--rounds", 50, "--seeds", 2)


def test_json_is_alone_on_standard_output(cli):
    code, out, _ = cli(
        "run", "--env", "cb_gym/Wine-v0", "--agent", "exp4(eta=0.1)", *QUICK, "--json"
    )
    (row,) = json.loads(out)
    assert code == 0
    assert [row[name] for name in ("env", "agent", "rounds", "seeds", "class_regret")] == [
        "cb_gym/Wine-v0", "exp4(eta=0.1)", 50, 2, None
    ]  # fmt: skip
    assert row["loss_low"] <= row["loss"] <= row["loss_high"]


def test_a_table_gets_one_pass_and_a_plot(cli, tmp_path):
    (path := tmp_path / "[bold]t.csv").write_text("y,id,x\n" + "a,1,0\nb,2,1\nb,3,0\n" * 4)
    code, out, err = cli(
        "run", "--data", path, "--label", 0, "--drop", "id", "--agent", "uniform", "--out", tmp_path
    )
    assert code == 0
    assert "[bold]t.csv: 12 rounds" in out
    assert str(tmp_path / "regret.png") in err
    assert str(tmp_path / "report.html") in err
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("default::cb_gym.CBGymWarning")
def test_the_default_comparison_works_without_the_rl_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    assert {"auto", "ppo"} <= set(run.DEFAULT_AGENTS)
    monkeypatch.setattr(run, "DEFAULT_AGENTS", ("uniform", "exp4", "ppo"))  # Less to compile.
    code, out, err = cli("run", "--seeds", 1, "--json")
    assert code == 0
    assert {row["rounds"] for row in json.loads(out)} == {5000, 1797}
    assert {row["agent"] for row in json.loads(out)} == {"uniform", "exp4"}
    assert "Leaving out ppo" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--agent", "unifrom"), "Did you mean 'uniform'"),
        (("--agent", "exp4(eta=-1)"), "eta must be"),
        (("--agent", "uniform", "--env", "ContextualBandit-v0(gapp=1)"), "Did you mean 'gap'"),
        (("--agent", "uniform", "--env", "CartPole-v1"), "CartPole-v1"),
        (("--rounds", 0), "rounds must be"),
        (("--data", "absent.csv"), "absent.csv"),
        (("--label", "y"), "--data"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    code, out, err = cli("run", *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_list_names_envs_and_agents(cli):
    code, out, _ = cli("list")
    assert code == 0
    assert "cb_gym/Digits-v0" in out
    assert "epsilon-greedy-erm" in out


def test_the_table_shows_counters_and_the_pick(cli):
    agents = ("--agent", "epsilon-greedy-erm", "--agent", "exp4(eta=[0.1, 1])", "--pick-best")
    code, out, _ = cli("run", "--env", "ContextualBandit-v0", *agents, *QUICK)
    assert code == 0
    assert "oracle calls" in out
    assert "picked on 3 other seeds" in out


def test_flags_override_an_experiment_file(cli, tmp_path):
    (path := tmp_path / "e.toml").write_text('suite = "tables"\nagents = "uniform"\nrounds = 7')
    code, out, _ = cli("run", path, "--seeds", 2, "--json")
    assert code == 0
    assert [(row["rounds"], row["seeds"]) for row in json.loads(out)] == [(7, 2)] * 3


def test_a_failed_run_exits_with_1_after_the_others(cli):
    cb_gym.register("Faulty-v0", n_arms=2, context=lambda rng: 0.0, losses=lambda *_: 1 / 0)
    envs = ("--env", "Faulty-v0", "--env", "ContextualBandit-v0")
    code, out, err = cli("run", *envs, "--agent", "uniform", *QUICK, "--json")
    assert code == 1
    assert [row["env"] for row in json.loads(out)] == ["ContextualBandit-v0"]
    assert "uniform on Faulty-v0, seed 0: ZeroDivisionError" in err


def test_notices_reach_standard_error_without_a_terminal(cli):
    def context(rng):
        logging.getLogger("cb_gym").info("Compiling, say.")
        return 0.0

    cb_gym.register("Chatty-v0", n_arms=2, context=context, losses=lambda *_: [0, 1])
    _, _, err = cli("run", "--env", "Chatty-v0", "--agent", "uniform", *QUICK)
    assert err.count("Compiling, say.") == 1


def test_a_saved_log_is_replayed_until_it_runs_out(cli, tmp_path):
    live = ("--env", "ContextualBandit-v0", "--agent", "uniform", "--rounds", 2000, "--seeds", 1)
    assert cli("run", *live, "--save-logs", tmp_path)[0] == 0
    log = tmp_path / "ContextualBandit-v0/uniform/seed-0.parquet"
    code, out, _ = cli("run", "--log", log, "--agent", "uniform", "--out", tmp_path, "--json")
    (row,) = json.loads(out)
    assert code == 0
    assert row["rounds"] == pytest.approx(2000 / 4, rel=0.1)  # One row in K has the arm played.
    _, out, err = cli("run", tmp_path / "experiment.toml", "--out", tmp_path)
    assert "5 of 5 runs are already stored" in err
    assert f"{round(row['rounds'])} rounds" in out
    assert "rows used" in out


LEAVES_A_FILE_OPEN = """
import cb_gym

trace = open("trace.txt", "w")
trace.write("imported")
cb_gym.register("Mine-v0", n_arms=2, context=lambda rng: [0.0], losses=lambda rng, x: [0, 1])
"""


def test_a_file_that_the_users_module_left_open_is_flushed_at_the_exit(tmp_path):
    (tmp_path / "mine.py").write_text(LEAVES_A_FILE_OPEN)
    flags = ["run", "--env", "mine:Mine-v0", "--agent", "uniform", "--rounds", "10", "--seeds", "1"]
    subprocess.run([sys.executable, "-m", "cb_gym", *flags], cwd=tmp_path, check=True)
    assert (tmp_path / "trace.txt").read_text() == "imported"


NOTING = """
class Noting:
    def reset(self, env, rounds=None, seed=None):
        pass
    def act(self, context, mask=None):
        raise KeyboardInterrupt
    def update(self, decision, loss):
        pass
Noting.notes = open("module.txt", "w")
Noting.notes.write("buffered")
"""


def test_ctrl_c_leaves_a_users_open_file_flushed(tmp_path):
    (tmp_path / "noting.py").write_text(NOTING)
    words = ["run", "--env", "cb_gym/MultiArmed-v0", "--agent", "noting:Noting"]
    done = subprocess.run([sys.executable, "-m", "cb_gym", *words], cwd=tmp_path)
    assert done.returncode == 130
    assert (tmp_path / "module.txt").read_text() == "buffered"


def test_the_judge_is_stored_and_can_be_changed_afterwards(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cb_gym.Results, "report", lambda self, path, title="": path)
    words = ["--env", "cb_gym/MultiArmed-v0", "--agent", "uniform", "--agent", "ucb1"]
    words += ["--rounds", 50, "--seeds", 1, "--out", tmp_path]
    assert "lowest regret" in cli("run", *words)[1]
    _, said, noted = cli("run", *words, "--judge-by", "loss")
    assert "lowest loss" in said
    assert "2 of 2 runs are already stored" in noted
    assert "lowest loss" in cli("report", tmp_path)[1]
    assert "lowest regret" in cli("report", tmp_path, "--judge-by", "regret")[1]
    assert cb_gym.run(tmp_path / "experiment.toml").judge_by == "loss"
    assert cli("report", tmp_path, "--judge-by", "luck")[0] == 2
