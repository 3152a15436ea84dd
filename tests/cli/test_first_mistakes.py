"""What a newcomer gets wrong is answered with what to do next."""

import gymnasium as gym
import pandas as pd
import pytest

import cb_gym
from cb_gym import CBGymWarning, InputError

LECTURE = "ContextualBandit-v0"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("x,city,plan\n" + "1,a,p\n2,b,q\n3,b,p\n" * 4)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["t.csv"], "--data"),
        (["."], "cb-gym report"),
        (["--env", "t.csv"], "--data"),
        (["--env", "Digits-v0"], f"Choose from: {LECTURE}, "),
        (["--env", "CartPole-v1(size=1)"], "Check the settings"),
        (["--agent", "exp4(eta=-1)"], "exp4(eta=-1): eta must be"),
        (["--no-shuffle"], "--no-shuffle describes a table"),
        (["--tuning-seeds", 2], "add --pick-best"),
        (["--log-format", "vw"], "add --save-logs"),
    ],
)
def test_a_wrong_command_exits_with_advice(cli, arguments, advice):
    code, out, err = cli("run", "--agent", "uniform", *arguments)
    assert (code, out) == (2, "")
    assert advice in err


def test_a_label_that_was_not_asked_for_is_named(cli):
    code, _, err = cli("run", "--data", "t.csv", "--drop", "plan", "--agent", "uniform")
    assert code == 0
    assert "The label of t.csv is 'city'" in err


def test_the_list_marks_a_required_setting(cli):
    assert "settings: log (required), floor=None" in cli("list", "cb_gym/Replay-v0")[1]


def test_what_is_no_env_is_told_how_to_become_one():
    for given, advice in (
        (pd.read_csv("t.csv"), "not DataFrame.*cb_gym/Table-v0"),
        (gym.make_vec(LECTURE, 2), "not a vector env"),
        (cb_gym.BanditEnv, "not its class"),
    ):
        with pytest.raises(InputError, match=advice):
            cb_gym.run(given, "uniform")


def test_a_loss_range_that_no_env_takes_is_pointed_out_and_cuts_no_interval():
    log = cb_gym.Log(None, [0, 1] * 100, [0.5] * 200, rewards=[0, 1, 1, 0] * 50)
    envs = [LECTURE, gym.make("cb_gym/Replay-v0", log=log)]
    plain = cb_gym.run(envs, "uniform", rounds=50).summary()
    with pytest.warns(CBGymWarning, match="loss_range is not used"):
        ranged = cb_gym.run(envs, "uniform", rounds=50, loss_range=(0, 5)).summary()
    assert ranged["loss_low"].tolist() == plain["loss_low"].tolist()


def test_a_report_names_files_without_their_folders_and_a_tilde_is_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cb_gym.run(gym.make("cb_gym/Table-v0", data="t.csv"), "uniform", seeds=1, out="~/results")
    cb_gym.load_results("~/results").report("~/page.html")
    page = (tmp_path / "home/page.html").read_text()
    assert "data=&#39;t.csv&#39;" in page
    assert str(tmp_path) not in page
    assert str(tmp_path / "t.csv") in (tmp_path / "home/results/experiment.toml").read_text()
