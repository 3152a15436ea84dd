"""The filters under `Pooled`, taught losses whose means are known."""

import numpy as np
import pytest
from helpers import play, small_lecture_env

import cb_agents
import cb_gym
from cb_agents.models.bases import start_basis
from cb_agents.models.filters import forecast, start_filters, teach
from cb_gym.compiled import Keeper


def listing(filters, x):
    filters.places[:], filters.values[:], filters.terms[0] = range(len(x)), x, len(x)
    return filters


def taught(contexts, arms, losses):
    spec = cb_gym.Spec(int(arms.max()) + 1, contexts.shape[1:])
    filters = start_filters("test", spec, contexts.shape[1])
    for x, arm, loss in zip(contexts, arms, losses, strict=True):
        teach(listing(filters, x), arm, loss, 1.0, True)
    return filters


def expected(filters, contexts):
    means, stds = np.zeros((2, len(contexts), len(filters.loadings)))
    for x, own_means, own_spreads in zip(contexts, means, stds, strict=True):
        forecast(listing(filters, x), 0, len(own_means), 1.0, own_means, own_spreads)
    return means


def rounds(count, width, n_arms):
    rng = np.random.default_rng(0)
    return rng, rng.normal(size=(count, width)) / width**0.5, rng.integers(n_arms, size=count)


@pytest.mark.parametrize("signal", [0, 1], ids=["no signal", "a shared one"])
def test_it_errs_far_less_than_least_squares_for_each_arm_when_arms_are_alike(signal):
    rng, contexts, arms = rounds(4_000, width=10, n_arms=20)
    means = signal * contexts.sum(axis=1)
    filters = taught(contexts, arms, rng.normal(means))
    errors = expected(filters, contexts[:100]) - means[:100, None]
    assert (errors**2).mean() < 0.25 * (11 * 20 / 4_000)  # Least squares: weights over rounds.


def test_it_is_nearly_least_squares_when_arms_are_not():
    rng, contexts, arms = rounds(4_000, width=5, n_arms=4)
    means = contexts @ rng.normal(size=(5, 4))
    filters = taught(contexts, arms, rng.normal(means[np.arange(4_000), arms]))
    assert ((expected(filters, contexts[:100]) - means[:100]) ** 2).mean() < 2 * (6 * 4 / 4_000)


def test_a_price_earns_its_size_times_its_chance_of_a_sale():
    rng, contexts, arms = rounds(6_000, width=1, n_arms=4)
    prices = np.array([10.0, 20, 30, 40])
    chances = 1 / (1 + np.exp(prices / 10 - 2.5 - 2 * contexts))
    sold = rng.random(6_000) < chances[np.arange(6_000), arms]
    filters = taught(contexts, arms, -prices[arms] * sold)
    np.testing.assert_allclose(expected(filters, contexts[:50]) / -prices, chances[:50], atol=0.06)


def test_it_forgets_a_slope_that_has_turned():
    rng, contexts, arms = rounds(4_000, width=1, n_arms=2)
    slopes = np.where(np.arange(4_000) < 3_000, 1, -1)
    filters = taught(contexts, arms, rng.normal(slopes * contexts[:, 0], 0.3))
    low, high = expected(filters, np.array([[0.0], [1.0]]))
    np.testing.assert_allclose(high - low, -1, atol=0.2)


def test_a_rule_plays_it_and_goes_on_alike_after_saving(tmp_path):
    env, agent = small_lecture_env(), cb_agents.SquareCB(model="pooled")
    agent.reset(env, seed=0)
    play(agent, env, 100, seed=0)
    agent.save(tmp_path / "agent")
    loaded = cb_agents.load(tmp_path / "agent", resume=True)
    unbroken, resumed = (play(each, env, 100, seed=1) for each in (agent, loaded))
    assert [each.probability for each in resumed] == [each.probability for each in unbroken]
    assert max(each.probability for each in resumed) > 0.5


def test_a_saved_tree_that_loops_is_refused():
    basis = start_basis(2, axes=2, trees=1, nodes=3)
    basis.links[0, 0] = 1, 0
    with pytest.raises(cb_gym.InputError, match="links make no tree"):
        Keeper().whole(basis)
