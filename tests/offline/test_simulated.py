"""`cb_gym/Simulated-v0`, and the baselines that agents are compared with on it."""

import gymnasium as gym
import made_up_data
import numpy as np
import pandas as pd
import pytest
from helpers import FixedMeans, actions_of
from scipy import stats

import cb_agents
import cb_gym
from cb_gym import InputError, Log


def simulated(log, **settings):
    return gym.make("cb_gym/Simulated-v0", log=log, **settings).unwrapped.problem


def clicks(rates, rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    x, arms = rng.normal(size=(rows, 3)), rng.integers(len(rates), size=rows)
    chances = np.array(rates)[arms] * (1 + 0.5 * np.tanh(x[:, 0]))
    return Log(x, arms, np.full(rows, 1 / len(rates)), rewards=rng.random(rows) < chances)


def test_it_learns_the_true_means_from_a_lopsided_log(world):
    problem = simulated(world.log(6000))
    block = problem.block(0, 0, 20_000)
    assert abs(block.expected - world.means(block.contexts)).mean() < 0.06
    assert set(np.unique(block.losses)) == {0, 1}
    low = block.expected < 0.3
    assert block.losses[low].mean() == pytest.approx(block.expected[low].mean(), abs=0.01)
    assert problem.fit.arms.simulated.tolist() == pytest.approx([1 / 2, 1 / 2, 1 / 3], abs=0.03)
    assert problem.fit.context_kept > 0.95


def test_it_invents_no_differences():
    gaps, kept = [], []
    for seed in range(12):
        problem = simulated(clicks([0.1] * 4, 3000, seed), model="linear")
        gaps.append(np.ptp(problem.block(0, 0, 500).expected, axis=1).mean())
        kept.append(problem.fit.context_kept)
    # The logged means of four such arms lie 2.06 standard errors apart, or 0.023.
    assert np.median(gaps) < 0.005
    assert np.count_nonzero(kept) <= 2


def test_seeds_redraw_what_the_log_leaves_uncertain():
    def gaps(**settings):
        problem = simulated(clicks([0.1, 0.2]), model="linear", **settings)
        return [np.diff(problem.block(x, 0, 4000).expected.mean(axis=0))[0] for x in range(60)]

    error = np.sqrt((0.1 * 0.9 + 0.2 * 0.8) / 3000)
    assert np.std(gaps()) == pytest.approx(error, rel=0.3)
    assert np.std(gaps(instance=3)) < error / 10


def test_amounts_keep_their_zeros_and_their_tail():
    log, rng = clicks([0.05, 0.1], 20_000), np.random.default_rng(1)
    amounts = log.rewards * rng.lognormal(3, 1, len(log))
    log = Log(log.contexts, log.actions, log.propensities, rewards=amounts)
    block = simulated(log, model="linear").block(0, 0, 50_000)
    drawn = -block.losses
    assert np.isin(drawn, amounts).all()
    assert (drawn > 0).mean(axis=0) == pytest.approx([0.05, 0.1], abs=0.015)
    assert stats.ks_2samp(drawn[drawn > 0], amounts[amounts > 0]).statistic < 0.05
    assert block.losses.mean(axis=0) == pytest.approx(block.expected.mean(axis=0), rel=0.08)


def test_it_refuses_a_log_without_support():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"minor": rng.random(6000) < 0.03, "arm": rng.choice(["a", "b"], 6000)})
    frame = frame.assign(reward=rng.random(6000), probability=0.5)
    barred = frame.assign(arm=frame.arm.mask(frame.minor, "a"), probability=0.5 + frame.minor / 2)
    for log, settings, fault in (
        (frame, {"arms": [*"abc"]}, r"arm\(s\) c"),
        (barred, {}, "3% of its rows could have played only"),
        (barred.assign(probability=barred.probability.clip(0, 0.999)), {}, r"minor.*arm\(s\) b"),
    ):
        with pytest.raises(InputError, match=f"would have to invent outcomes.*{fault}"):
            simulated(log, **settings)


@pytest.mark.parametrize(
    "env",
    [
        "cb_gym/Logistic-v0(available=0.6)",
        "cb_gym/Topics-v0(n_words=5000, n_arms=3)",
        "cb_gym/ArmFeatures-v0",
        "cb_gym/AdPlacement-v0",
    ],
)
def test_it_takes_masks_sparse_rows_and_arms_with_features(env, tmp_path):
    cb_gym.run(env, "uniform", 400, seeds=1, logs=tmp_path, progress=False)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    cb_gym.check_problem(problem := simulated(log), rounds=300)
    result = cb_gym.run(problem, "uniform", 2000, seeds=1, progress=False).summary()
    assert result.loss[0] == pytest.approx(log.losses.mean(), abs=0.08)


def test_fixed_plays_its_arm_by_name_or_by_position():
    env = made_up_data.make("cb_gym/Table-v0")
    for arm in ("plus", 1):
        agent = cb_agents.make("fixed", arm=arm)
        assert set(actions_of(agent, env, 20)) == {1}
    assert agent.probabilities(env.reset()[0], [True, False]).tolist() == [1, 0]
    with pytest.raises(InputError, match="plus"):
        cb_agents.make("fixed", arm="pluss").reset(env)
    with pytest.raises(InputError, match="could be the arm of that name"):
        agent.reset(cb_gym.Spec(2, (0,), arm_names=("1", "2")))


def test_an_ab_test_keeps_the_arm_of_best_mean_whatever_comes_later():
    env = cb_gym.BanditEnv(FixedMeans((0.5, 0.2, 0.5)))
    arms = actions_of(agent := cb_agents.make("ab-test"), env, 3000)
    assert np.bincount(arms[:600]) == pytest.approx([200] * 3, abs=40)
    assert set(arms[600:]) == {1}
    agent.update_many(np.zeros((999, 2)), [1] * 999, [1] * 999, [1] * 999)
    assert agent.act([0, 0]).action == 1


def test_an_ab_test_counts_a_rare_large_sale_in_full():
    (agent := cb_agents.make("ab-test(explore=400)")).reset(cb_gym.Spec(2, (0,), (-np.inf, 0)))
    losses = np.append(np.resize([-1, -0.5, -2, 0], 399), -1000)
    agent.update_many(np.zeros((400, 0)), np.arange(400) % 2, [0.5] * 400, losses)
    assert agent.expected_losses([]).tolist() == [-1.5, -5.25]
