"""Two commands at once in one results folder."""

import json
import subprocess
import sys

import pytest

import cb_gym

COMMAND = "from cb_gym.cli import main; main()"
MEETING = '''
import os, pathlib, time
import gymnasium as gym

class Meeting(gym.Env):
    """No round begins until both commands are playing. Seed s always loses s / 10."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.loss = seed / 10
            pathlib.Path(f"{os.getpid()}.here").touch()
            while len(list(pathlib.Path().glob("*.here"))) < 2:
                time.sleep(0.01)
        return 0, {}

    def step(self, action):
        return 0, -self.loss, True, False, {}

gym.register("Meeting-v0", Meeting)
'''


def test_two_commands_at_once_keep_each_others_runs(tmp_path):
    (tmp_path / "meeting.py").write_text(MEETING)
    commands = []
    try:
        for name, seeds in (("a.toml", [0, 1, 2, 3]), ("b.toml", [0, 1, 4, 5])):
            text = f'envs = "meeting:Meeting-v0"\nagents = "uniform"\nrounds = 20\nseeds = {seeds}'
            (tmp_path / name).write_text(text)
            words = [sys.executable, "-c", COMMAND, "run", name, "--out", "out", "--json"]
            words.append("--resume")
            commands.append(subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE))
        printed = [json.loads(each.communicate(timeout=120)[0]) for each in commands]
    finally:
        for each in commands:
            each.kill()
    assert [each.returncode for each in commands] == [0, 0]
    assert [rows[0]["loss"] for rows in printed] == pytest.approx([0.15, 0.25])
    runs = cb_gym.load_results(tmp_path / "out").runs
    totals = {run.seed: run.curve.loss[-1] for run in runs}
    assert totals == pytest.approx({seed: 2 * seed for seed in range(6)})
    assert len(list((tmp_path / "out/runs").iterdir())) == 6
    assert "6 seeds" in (tmp_path / "out/report.html").read_text()
