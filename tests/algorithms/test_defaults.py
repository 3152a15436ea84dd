"""Defaults where greed does not pay: no context, rare outcomes, and features in raw units."""

import math

import gymnasium as gym
import numpy as np
import pytest
from helpers import play

import cb_agents
import cb_gym
from cb_agents.models.feature_units import feature_units
from cb_gym import Decision, Spec

FAST = ["linucb", "lints", "glm-ucb", "glm-ts", "squarecb"]


def regret(env, agent, rounds, seeds):
    """Over that of uniform play."""
    summary = cb_gym.run(env, [agent, "uniform"], rounds, seeds=seeds).summary()
    return summary.regret[0] / summary.regret[1]


class Sales(cb_gym.RandomProblem):
    spec = Spec(4, (4,), (-math.inf, 0))

    def draw(self, rng, rounds):
        segments = np.eye(4)[rng.integers(4, size=len(rounds))]
        chances = 0.04 + 0.06 * segments
        sales = (rng.random(chances.shape) < chances) * rng.lognormal(2.5, 1, chances.shape)
        return cb_gym.Block(segments, -sales, -chances * math.exp(3))


class Customers(cb_gym.RandomProblem):
    """Time, income and a tiny rate. The last two decide the best arm."""

    spec = Spec(3, (3,))

    def draw(self, rng, rounds):
        z = rng.standard_normal((len(rounds), 3))
        expected = 1 / (1 + np.exp(2 * z * [0, 1, 1]))
        contexts = [1.7e9, 50_000, 0.003] + z * [1e7, 20_000, 0.001]
        return cb_gym.Block(contexts, rng.random(expected.shape) < expected, expected)


@pytest.mark.parametrize("name", FAST)
def test_no_arm_is_given_up_for_early_bad_luck(name):
    assert regret(gym.make("cb_gym/MultiArmed-v0", instance=3), name, 20_000, 20) < 0.15


@pytest.mark.parametrize("name", FAST)
def test_rare_sales_of_heavy_tailed_size_are_learned(name):
    assert regret(Sales(), name, 20_000, 5) < 0.5


@pytest.mark.parametrize("name", ["linucb", "lints", "glm-ucb", "glm-ts"])
def test_features_may_come_in_raw_units(name, tmp_path):
    assert regret(Customers(), name, 5_000, 3) < 0.1
    env, agent = cb_gym.BanditEnv(Customers()), cb_agents.make(name)
    agent.reset(env, seed=0)
    play(agent, env, 3, seed=0)
    agent.save(tmp_path / "agent.npz")
    twins = agent, cb_agents.load(tmp_path / "agent.npz", resume=True)
    first, second = ([each.action for each in play(one, env, 100, seed=1)] for one in twins)
    assert first == second


@pytest.mark.parametrize("name", ["linucb", "lints", "ucb", "regcb", "falcon"])
def test_no_seed_misses_the_jackpots_behind_steady_losses(name):
    results = cb_gym.run("cb_gym/Wheel-v0", ["uniform", name], 20_000, seeds=20)
    regrets = {each: [] for each in ("uniform", name)}
    for run in results.runs:
        regrets[run.agent].append(run.curve.regret[-1])
    assert max(regrets[name]) < 0.2 * min(regrets["uniform"])


def taught(agent, arms, losses):
    agent.reset(Spec(3, (0,)))
    agent.update_many(np.zeros((len(arms), 0)), arms, np.ones(len(arms)), losses)
    return agent


@pytest.mark.parametrize(("plays", "chance"), [(9, 2 / 60), (10, 0)])
def test_an_arm_has_a_chance_until_it_has_had_the_plays_that_it_is_owed(plays, chance):
    arms = np.repeat([1, 2, 0], [plays, 100, 1_100 - plays])  # √(1200/3)/2 = 10, √(3·1200) = 60
    agent = taught(cb_agents.LinUCB(), arms, arms > 0)
    assert agent.probabilities([]) == pytest.approx([1 - chance, chance, 0])
    assert agent.probabilities([], [1, 0, 1]).tolist() == [1, 0, 0]
    assert taught(cb_agents.LinUCB(moss=False), arms, arms > 0).probabilities([])[1] == 0


def test_a_steady_favourite_does_not_narrow_the_margin_of_a_noisy_arm():
    arms = np.repeat([1, 2, 0], [20, 20, 3_000])
    losses = np.concatenate([np.arange(20) % 2, np.full(20, 0.5), np.full(3_000, 0.4)])
    assert taught(cb_agents.LinUCB(), arms, losses).probabilities([]).tolist() == [0, 1, 0]


def test_gradient_steps_do_not_overshoot_among_many_features():
    assert regret("cb_gym/Sparse-v0", "squarecb", 10_000, 2) < 0.45


def test_covers_bonus_does_not_swamp_small_gaps():
    assert regret("cb_gym/Spend-v0", "cover", 20_000, 3) < 0.3


def test_thompson_sampling_explores_a_network_no_more_than_it_needs():
    pytest.importorskip("torch")
    assert regret("cb_gym/BreastCancer-v0", "thompson(model='network(steps=10)')", None, 1) < 0.2


def test_only_features_far_from_unit_size_are_standardised():
    signs = np.resize([-1.0, 1.0], 40)
    columns = [signs, 500 + 20 * signs, 0.001 * signs, 300.0 * (np.arange(40) < 5), 0 * signs + 90]
    centres, slopes = feature_units(np.column_stack(columns))
    assert centres == pytest.approx([0, 500, 0, 0, 90])
    assert 1 / slopes == pytest.approx([1, 20, 0.001, 300, 90])


def test_ucb1_tells_rare_clicks_apart_where_the_textbook_rule_cannot():
    clicks = gym.make("cb_gym/MultiArmed-v0", means=[0.97, 0.98, 0.99, 0.99])
    assert regret(clicks, "ucb1", 20_000, 5) < 0.3
    assert regret(clicks, "ucb1(variance=False)", 20_000, 5) > 0.7


@pytest.mark.parametrize("seed", range(8))
def test_ucb1_plays_the_least_empirical_bernstein_bound(seed):
    rng, agent = np.random.default_rng(seed), cb_agents.UCB1(trust_range=True)
    losses = [rng.beta(size, size, rng.integers(20, 40)) for size in (0.1, 1, 30)]
    agent.reset(Spec(3, (0,)))
    for arm, own in enumerate(losses):
        for loss in own:
            agent.update(Decision(arm, 1.0, []), loss)
    levels = [math.log(sum(map(len, losses)) / len(own)) / len(own) for own in losses]
    bounds = [
        own.mean() - math.sqrt(2 * own.var() * level) - level
        for own, level in zip(losses, levels, strict=True)
    ]
    assert agent.probabilities([])[np.argmin(bounds)] == 1


def test_probit_is_as_sure_of_steady_losses_as_their_noise_allows():
    losses, stds = np.random.default_rng(0).normal(0.5, 0.05, 20_000), []
    for alpha in (0, 1):
        agent = cb_agents.GLMUCB(alpha=alpha, trust_range=True)
        agent.reset(Spec(2, (0,)))
        agent.update_many(np.zeros((20_000, 0)), [0] * 20_000, [1] * 20_000, losses)
        stds.append(agent.scores([])[0])
    # The standard error of the mean, over the slope of Φ at 0.
    expected = 0.05 / math.sqrt(20_000) * math.sqrt(2 * math.pi)
    assert stds[0] - stds[1] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    "given",
    [
        "linucb(alpha=2, ridge=1)",
        "lints(scale=0.5, ridge=1)",
        "ucb(alpha=1)",
        "thompson(scale=0.5)",
        "regcb(c0=0.1)",
        "squarecb(gamma_scale=300)",
        "fastcb(gamma_scale=30)",
        "falcon(gamma_scale=30)",
        "cover(psi=0.1)",
        "ucb1(alpha=1)",
    ],
)
def test_a_number_equal_to_the_default_plays_as_the_default_does(given):
    agents = {"given": given, "default": given.partition("(")[0]}
    first, second = cb_gym.run("cb_gym/Wheel-v0", agents, 2_000, seeds=1).runs
    np.testing.assert_array_equal(first.curve.plays, second.curve.plays)


def test_linucb_with_a_width_plays_candidates():
    own, uniform = cb_gym.run(
        "cb_gym/AdPlacement-v0", ["linucb(alpha=1)", "uniform"], 80_000, 1
    ).runs
    assert own.curve.regret[-1] < 0.8 * uniform.curve.regret[-1]


def test_the_floor_of_cover_is_that_of_every_agent():
    with pytest.raises(cb_gym.InputError, match="floor must be a finite number"):
        cb_agents.Cover(floor=True).reset(cb_gym.Spec(2, (1,)))
