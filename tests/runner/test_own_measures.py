"""An env's own feedback, its metrics, and runs that it ends early."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import Always

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, InputError


class Timed(gym.Env):
    """Arm 1 loses less, and is slower. The env stops after `length` rounds."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, length=None, name="latency", reward=None):
        self.length, self.name, self.reward, self.info = length, name, reward, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = self.round if seed is None else 0
        return np.zeros(1, np.float32), {}

    def step(self, arm):
        self.round += 1
        last = self.round == self.length
        metrics = {self.name: arm + self.np_random.random()} | ({"end": self.round} if last else {})
        self.info.update(round=self.round, metrics=metrics)
        return np.zeros(1, np.float32), self.reward or arm - 1.0, True, last, self.info


class Listener(Always):
    def reset(self, env, rounds=None, seed=None):
        self.heard = []

    def update(self, decision, loss, info):
        self.heard.append(info["round"])


class Endless:
    def train(self, env, rounds, seed):
        for _ in range(rounds):
            env.reset()
            env.step(0)


def test_an_agent_that_names_info_gets_its_own_rounds_however_late():
    results = cb_gym.run(Timed(), Listener(), rounds=9, seeds=1, delay=3, keep_agents=True)
    assert results.agent().heard == [1, 2, 3, 4, 5, 6]
    cb_gym.check_agent(Listener(), Timed())


@pytest.mark.parametrize(("judge", "winner"), [("loss", "1"), ("latency", "0"), ("-latency", "1")])
def test_metrics_become_columns_and_can_judge(judge, winner, tmp_path):
    agents = {"0": Always(0), "1": Always(1)}
    cb_gym.run(Timed(), agents, rounds=200, seeds=3, judge_by=judge, out=tmp_path)
    results = cb_gym.load_results(tmp_path)
    summary = results.summary()
    assert summary.latency.tolist() == pytest.approx([0.5, 1.5], abs=0.05)
    assert (
        (summary.latency_low < summary.latency) & (summary.latency < summary.latency_high)
    ).all()
    assert results.ranking().agent[0] == winner
    assert f"<strong>{winner}</strong> won" in (tmp_path / "report.html").read_text()


def test_a_misspelled_metric_loses_no_run():
    with pytest.warns(CBGymWarning, match="Did you mean 'latency'"):
        assert cb_gym.run(Timed(), Always(), 5, 1, judge_by="latnecy").judge_by == "regret"


def test_truncation_ends_a_run_of_any_learner():
    learners = [Always(), Endless(), cb_agents.TrainWith(lambda env: Endless().train(env, 99, 0))]
    summary = cb_gym.run(Timed(length=7), learners, rounds=50, seeds=1).summary()
    assert summary[["rounds", "end", "loss"]].to_numpy().tolist() == [[7, 7, 1]] * 3


def test_a_time_limit_of_one_step_ends_no_run():
    env = gym.wrappers.TimeLimit(Timed(), 1)
    assert cb_gym.run(env, Always(), rounds=50, seeds=1).summary().rounds[0] == 50


def test_a_vector_reward_or_a_taken_name_says_what_to_do():
    with pytest.raises(InputError, match=r'one number.*weighted sum.*info\["metrics"\]'):
        cb_gym.run(Timed(reward=[1.0, 2.0]), Always(), 5, 1)
    with pytest.raises(InputError, match="cannot be called 'loss'"):
        cb_gym.run(Timed(name="loss"), Always(), 5, 1)
