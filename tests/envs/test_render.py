import gymnasium as gym
import numpy as np
import pytest

import cb_gym


class Shop(cb_gym.RandomProblem):
    spec = cb_gym.Spec(
        3, (2,), masked=True, arm_names=("tea", "$\\coffee$", "茶"), feature_names=("age", "hour")
    )

    def __init__(self, unplayed=0.5):
        self.losses = [0.25, unplayed, 0]

    def draw(self, rng, rounds):
        contexts = [[30, number] for number in rounds]
        return cb_gym.Block(contexts, [self.losses] * len(rounds), masks=[[1, 1, 0]] * len(rounds))


def frame(mode, arms, unplayed=0.5):
    env = cb_gym.BanditEnv(Shop(unplayed), mode)
    env.reset(seed=0)
    for arm in arms:
        env.step(arm)
        env.reset()
    return env.render()


def test_text_shows_the_last_round_played():
    assert frame("ansi", [1, 0]).splitlines() == [
        "round 1: arm 0 (tea), loss 0.25",
        "  context: age=30, hour=1",
        "  allowed: 0, 1",
    ]
    assert frame("ansi", []).startswith("round 0: waiting for an action")
    assert "loss 1, the top loss, as it was not allowed" in frame("ansi", [2])


def test_human_prints_each_step(capsys):
    assert frame("human", [0, 1]) is None
    assert "round 0: arm 0 (tea)" in capsys.readouterr().out


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_image_shows_the_played_loss_and_no_other():
    played = frame("rgb_array", [0])
    assert np.array_equal(played, frame("rgb_array", [0], unplayed=0.9))
    assert not np.array_equal(played, frame("rgb_array", [1]))


def test_a_vector_env_shows_each_copy():
    cb_gym.register("Shop-v0", Shop)
    envs = gym.make_vec("Shop-v0", 2, render_mode="ansi")
    envs.reset(seed=0)
    envs.step([0, 0])
    envs.step([0, 0])
    assert [text[:8] + text.splitlines()[1][-6:] for text in envs.render()] == [
        "round 2:hour=2",
        "round 3:hour=3",
    ]
