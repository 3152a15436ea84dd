"""RL agents where the action is a number."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import needs_rl
from scipy import stats

import cb_agents
import cb_gym

pytestmark = needs_rl

PRICING = "cb_gym/DynamicPricing-v0"
STILL = "learning_rate=1e-12"


def constant_table():
    data = pd.DataFrame({"x": np.arange(400) % 2, "y": 170.0})
    return gym.make("cb_gym/Table-v0", data=data, continuous=True, action_range=(100, 200))


@pytest.mark.parametrize("name", ["sac", "td3", "ppo"])
def test_it_learns_late_losses_and_is_kept(name, tmp_path):
    settings = {"seeds": 1, "test_rounds": 20, "keep_agents": True, "progress": False, "delay": 3}
    results = cb_gym.run(constant_table(), name, rounds=300, **settings)
    assert results.summary().test_loss.item() < 10  # It starts in the middle, which loses 20.
    (agent := results.agent()).save(tmp_path / "agent.npz")
    loaded = cb_agents.load(tmp_path / "agent.npz", resume=True)
    for greedy in (True, False):
        own, again = (each.act({"x": 1}, deterministic=greedy) for each in (agent, loaded))
        assert (own.arm, own.density) == (again.arm, again.density)


@pytest.mark.parametrize(
    "call",
    [
        f"sac({STILL}, learning_starts=0, train_freq=999)",
        f"td3({STILL}, learning_starts=0, train_freq=999, n_envs=2)",
        f"ppo({STILL}, preset='default')",
        f"dqn({STILL}, learning_starts=0, train_freq=999, exploration_initial_eps=0.5, "
        "exploration_final_eps=0.5)",
    ],
)
def test_a_log_holds_the_density_of_its_draws(call, tmp_path):
    settings = {"seeds": 1, "keep_agents": True, "progress": False, "logs": tmp_path}
    agent = cb_gym.run(constant_table(), call, rounds=300, **settings).agent()
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))[2:]
    chances = agent.probabilities_many(log.contexts)
    rows, places = np.arange(len(log)), (log.actions - 100) / 100 * chances.shape[1]
    own = chances[rows, places.astype(int)]
    assert log.propensities == pytest.approx(own * chances.shape[1] / 100, rel=1e-4)
    shares = chances.cumsum(axis=1)[rows, places.astype(int)] - own * (1 - places % 1)
    assert stats.kstest(shares, "uniform").pvalue > 0.01


@pytest.mark.parametrize("sigma", [0.0, 0.07, 0.6])
def test_a_noisy_warm_up_logs_its_own_density(sigma, tmp_path):
    from stable_baselines3.common.noise import NormalActionNoise

    noise = NormalActionNoise(np.zeros(1), np.full(1, sigma)) if sigma else None
    agent = cb_agents.TD3(learning_starts=999, action_noise=noise)
    cb_gym.run(constant_table(), agent, rounds=400, seeds=1, logs=tmp_path)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    starts, edges = np.linspace(-1, 1, 4001)[1::2, None], np.linspace(-1, 1, 513)[1:-1]
    cdf = stats.norm.cdf(edges, starts, sigma).mean(axis=0) if sigma else (edges + 1) / 2
    bins = ((log.actions - 100) / 100 * 512).astype(int).clip(0, 511)
    chances = np.diff(cdf, prepend=0, append=1)
    assert log.propensities == pytest.approx(chances[bins] * 5.12, rel=1e-3)
    assert np.isin(bins, [0, 511]).mean() == pytest.approx(2 * chances[0], abs=0.05)


def test_sac_is_refused_arms():
    with pytest.raises(cb_gym.InputError, match="plays a number in a range"):
        cb_gym.run("cb_gym/Linear-v0", "sac", seeds=1)


def test_a_training_function_gets_the_box():
    def train(env):
        yield lambda context: 120
        while True:
            env.reset()
            env.step(env.action_space.high)

    results = cb_gym.run(constant_table(), cb_agents.TrainWith(train), 9, seeds=1, test_rounds=9)
    row = results.summary().iloc[0]
    assert (row.loss, row.test_loss) == pytest.approx((30, 50), abs=0.05)
