import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import Always, actions_of, needs_rl
from scipy import stats

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, Decision, InputError, Log
from cb_gym.core.feedback import Timing
from cb_gym.envs.replay import ReplayEnv
from cb_gym.runner.play.replay import play_replay


def mean_loss(curve):
    return curve.loss[-1] / curve.rounds[-1]


class Clocked(Always):
    """Keeps a count and a list in `act`, and what it is taught."""

    def reset(self, env, rounds=None, seed=None):
        self.rng, self.acts, self.shown, self.taught = np.random.default_rng([seed, 1]), 0, [], []

    def act(self, context, mask=None):
        self.acts += 1
        self.shown.append(context)
        return Decision(int(self.rng.integers(3)), 1 / 3, context)

    def update(self, decision, loss):
        self.taught.append((self.acts, decision))


def test_the_env_passes_gymnasiums_checker(world):
    env = gym.make("cb_gym/Replay-v0", log=world.log(500), render_mode="ansi")
    check_env(env.unwrapped)


def test_by_hand_an_episode_is_one_accepted_round():
    log = Log([[0], [1], [2]], [1, 0, 1], [0.5] * 3, rewards=[1, 0.25, 1])
    env = ReplayEnv(log, shuffle=False)
    env.reset(seed=0)
    context, reward, terminated, truncated, info = env.step(0)
    assert (context, reward, terminated, truncated, info["accepted"]) == (1, 0, False, False, False)
    assert env.step(0)[1:] == (0.25, True, False, {"accepted": True, "rows_used": 2})
    assert env.reset()[0] == 2
    assert env.step(0)[2:4] == (False, True)
    env.reset()
    with pytest.raises(InputError, match="run out"):
        env.step(0)


def test_a_loop_that_takes_every_step_for_a_round_is_warned(world):
    env = ReplayEnv(world.log(500))
    with pytest.warns(CBGymWarning, match="is a placeholder"):
        actions_of(Always(), env, 20)


def test_accepted_rounds_are_distributed_as_live_ones(world):
    agent = Clocked()
    curve, counters = play_replay(ReplayEnv(world.log(20_000)), agent, 20_000, seed=0)
    rounds = curve.rounds[-1]
    assert rounds == pytest.approx(20_000 * 0.15, rel=0.06)
    assert counters["rows_used"] == 20_000
    cells = [2 * each.action + (each.context[0] > 0.5) for _, each in agent.taught]
    assert stats.chisquare(np.bincount(cells)).pvalue > 0.01
    # Merely matching the logged arm would give the logging policy's 0.498.
    assert mean_loss(curve) == pytest.approx(world.uniform_value, abs=0.02)
    assert agent.acts == len(agent.shown) == len(agent.taught) == rounds


@pytest.mark.parametrize("name", ["epsilon-greedy-erm", "exp4(policies='constants')"])
def test_a_learning_agents_replay_agrees_with_its_live_run(world, name):
    live = cb_gym.run(world, name, rounds=200, seeds=200).summary()["loss"].item()
    replays = [
        mean_loss(play_replay(ReplayEnv(world.log(2000, seed)), cb_agents.make(name), 200, seed)[0])
        for seed in range(40)
    ]
    assert abs(np.mean(replays) - live) < 2.5 * stats.sem(replays) < 0.03


def test_a_rejected_row_does_not_move_a_built_in_agents_clock(world):
    agent = cb_agents.make("epsilon-greedy-erm")
    play_replay(ReplayEnv(world.log(2000)), agent, 100, seed=0)
    assert agent.rounds_played == agent.rounds_learned == 100


def test_feedback_can_come_late_and_in_batches(world):
    agent = Clocked()
    play_replay(ReplayEnv(world.log(500)), agent, 9, seed=0, timing=Timing(3, 2))
    assert [acts for acts, _ in agent.taught] == [5, 5, 5, 8, 8, 8]


def test_a_masked_arm_is_accepted_as_often_as_another():
    masks = np.tile([[1, 1, 0], [0, 1, 1]], (2000, 1))
    log = Log(None, [0, 1, 1, 2] * 1000, [0.5] * 4000, losses=np.zeros(4000), masks=masks)
    curve, _ = play_replay(ReplayEnv(log), Always(0), 4000, seed=0)
    assert mean_loss(curve) == pytest.approx(0.5, abs=0.03)


def test_a_biased_replay_is_refused_unless_a_floor_accepts_the_bias(world):
    with pytest.raises(InputError, match=r"arm\(s\) 0, 1, 2 in too few rows.*--floor 1"):
        ReplayEnv(world.log(500, explore=0))
    with pytest.raises(InputError, match=r"arm\(s\) 2 in too few rows"):
        ReplayEnv(Log(None, [0, 1] * 100, [0.5] * 200, losses=[0] * 200, n_arms=3))
    with pytest.warns(CBGymWarning, match="below floor=0.5"):
        ReplayEnv(world.log(500), floor=0.5)
    with pytest.warns(CBGymWarning, match="could not play every arm"):
        ReplayEnv(Log(None, [0, 1] * 100, [1] * 200, losses=[0] * 200), floor=1)
    ReplayEnv(Log(None, [0, 1] * 3, [1 / 3] * 6, losses=[0] * 6, n_arms=3))  # It may be chance.


def test_a_trainer_that_would_learn_from_rejected_rows_is_refused(world):
    class Trainer:
        def train(self, env, rounds, seed):
            raise AssertionError

    with pytest.raises(InputError, match="rejected rows"):
        play_replay(ReplayEnv(world.log(500)), Trainer(), 10, seed=0)


def test_a_run_ends_with_its_log_and_its_interval_holds_the_logs_noise():
    rng = np.random.default_rng(0)
    log = Log(None, np.arange(400) % 2, [0.5] * 400, losses=rng.random(400) < 0.3)
    env = gym.make("cb_gym/Replay-v0", log=log)
    (row,) = cb_gym.run(env, Always(1), rounds=1000, seeds=3).summary().to_dict("records")
    own = log.losses[1::2]
    assert (row["rounds"], row["rows_used"], row["loss"]) == pytest.approx((200, 400, own.mean()))
    assert row["loss_high"] - row["loss"] == pytest.approx(1.96 * stats.sem(own), rel=0.05)


@needs_rl
@pytest.mark.parametrize("name", ["a2c", "maskable-ppo", "dqn"])
def test_an_rl_agent_stores_only_accepted_rows(name):
    import torch

    # Each row's context is its number, and its loss tells its action.
    actions = np.random.default_rng(0).integers(3, size=600)
    log = Log(np.arange(600) / 600, actions, [1 / 3] * 600, losses=(actions + 1) / 4)
    settings = {} if name == "dqn" else {"n_steps": 64, "learning_rate": 0.0}
    agent = cb_agents.make(name, **settings)
    curve, counters = play_replay(ReplayEnv(log), agent, 60, seed=0)
    assert curve.rounds[-1] == 60 < counters["rows_used"] < 300
    buffer = agent.model.replay_buffer if name == "dqn" else agent.model.rollout_buffer
    contexts, played = buffer.observations[:60, 0], buffer.actions[:60].ravel()
    np.testing.assert_array_equal(played, actions[np.rint(contexts.ravel() * 600).astype(int)])
    losses = agent._scale.unscaled(-buffer.rewards[:60].ravel())
    np.testing.assert_array_equal(losses.round(6), (played + 1) / 4)
    if name != "dqn":
        with torch.no_grad():
            values, log_probs, _ = agent.model.policy.evaluate_actions(
                *map(torch.tensor, (contexts, played))
            )
        np.testing.assert_allclose(buffer.log_probs[:60].ravel(), log_probs, atol=1e-6)
        np.testing.assert_allclose(buffer.values[:60], values, atol=1e-6)


@needs_rl
def test_the_env_passes_sb3s_checker(world):
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    check_for_sb3(ReplayEnv(world.log(500)))


@needs_rl
def test_sb3_may_not_step_a_replay_itself(world):
    from stable_baselines3.common.vec_env import DummyVecEnv

    env = DummyVecEnv([lambda: gym.make("cb_gym/Replay-v0", log=world.log(2000))])
    env.seed(0)
    env.reset()
    with pytest.raises(InputError, match="rejected steps for rewards of 0"):
        [env.step(np.zeros(1, int)) for _ in range(100)]


@pytest.mark.parametrize(("rows", "rounds"), [(1_000, 2), (100_000, 200)])
def test_a_replay_says_when_one_rare_row_leaves_it_few_rounds(rows, rounds):
    chances = np.full(rows, 0.5)
    chances[0] = 0.002
    log = cb_gym.Log(None, np.arange(rows) % 2, chances, losses=np.arange(rows) % 3 == 0)
    with pytest.warns(cb_gym.CBGymWarning, match=f"about {rounds} of the log's {rows:,} rows"):
        gym.make("cb_gym/Replay-v0", log=log)


def test_a_fair_env_counts_only_the_rows_that_a_replay_accepts():
    log = cb_gym.Log(np.arange(400), [0, 1] * 200, [0.5] * 400, losses=[0.25, 1] * 200)
    served = cb_gym.FairEnv(gym.make("cb_gym/Replay-v0", log=log, shuffle=False), 10, seed=0)
    served.reset()
    served.step(0)
    served.reset()
    context, _, accepted, *_ = served.step(0)
    assert (context.tolist(), accepted, served.played) == ([2], False, 1)
    assert (served.step(0)[1], served.played) == (-0.25, 2)
