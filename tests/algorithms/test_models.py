"""The loss models, against direct solves and independent libraries."""

from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
from helpers import FIXTURES, needs_rl
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import cb_agents
import cb_gym
from cb_agents import GLMUCB, UCB, Decision, LinUCB
from cb_agents.models import Network, NetworkRidge, Regressor, Ridge
from cb_agents.models.history import Schedule, by_tenths
from cb_gym import InputError
from cb_gym.compiled.fused import FusedPlay


def with_intercept(x):
    return np.concatenate([x, np.ones((*x.shape[:-1], 1))], axis=-1)


AS_WRITTEN = {"noise": 1, "standardise": False, "moss": False}


def solved(x, losses, probe, ridge=1.0, weights=1.0):
    """Ridge regression's mean and width at `probe`."""
    x, probe = with_intercept(x), with_intercept(probe)
    a = ridge * np.eye(x.shape[1]) + (x.T * weights) @ x
    solution = np.linalg.solve(a, probe.T).T
    return 0.5 + solution @ (x.T @ (weights * (losses - 0.5))), np.sqrt((solution * probe).sum(-1))


def random_play(agent, rounds, n_arms, shape, zeros=0.0):
    """The contexts, the arms played and their losses, after playing through the fused loop."""
    rng = np.random.default_rng(0)
    contexts = rng.standard_normal((rounds, *shape), np.float32)
    contexts[rng.random(contexts.shape, np.float32) < zeros] = 0
    losses = rng.random((rounds, n_arms))
    agent.trust_range = True
    agent.reset(cb_gym.Spec(n_arms, shape), seed=0)
    arms, _ = FusedPlay(agent).play(cb_gym.Block(contexts, losses))
    return contexts, arms, losses[np.arange(rounds), arms]


@pytest.mark.parametrize(
    ("rounds", "features", "zeros"), [(1_000_000, 6, 0), (500, 7, 0), (500, 40, 0.8)]
)
def test_linucb_scores_equal_a_direct_solve(rounds, features, zeros):
    agent = LinUCB(alpha=2, ridge=3, **AS_WRITTEN)
    x, arms, losses = random_play(agent, rounds, 3, (features,), zeros)
    for probe in x[:3]:
        fits = [solved(x[arms == arm], losses[arms == arm], probe, 3) for arm in range(3)]
        expected = [mean - 2 * width for mean, width in fits]
        assert agent.scores(probe) == pytest.approx(expected, abs=1e-10)


def test_arms_with_features_share_one_regression():
    agent = LinUCB(alpha=2, **AS_WRITTEN)
    x, arms, losses = random_play(agent, 300, 4, (4, 3))
    means, widths = solved(x[np.arange(300), arms], losses, x[0])
    assert agent.scores(x[0]) == pytest.approx(means - 2 * widths, abs=1e-10)


@pytest.mark.skipif(not find_spec("mabwiser"), reason="needs mabwiser")
def test_linucb_agrees_with_mabwiser():
    from mabwiser.mab import MAB, LearningPolicy

    agent = LinUCB(alpha=1.5, ridge=2, **AS_WRITTEN)
    x, arms, losses = random_play(agent, 500, 3, (4,))
    peer = MAB([0, 1, 2], LearningPolicy.LinUCB(alpha=1.5, l2_lambda=2))
    peer.fit(arms, 0.5 - losses, with_intercept(x))
    for probe in x[:5]:
        rewards = peer.predict_expectations(with_intercept(probe[None]))
        assert 0.5 - agent.scores(probe) == pytest.approx(list(rewards.values()), abs=1e-10)


def test_a_linucb_saved_in_format_1_still_loads():
    agent, x = cb_agents.load(FIXTURES / "linucb-v1.npz"), np.array([[1.0, 2], [0, -1]])
    fits = [solved(x, np.array(losses), x[0]) for losses in ([0, 1], [1, 0])]
    assert agent.scores(x[0]) == pytest.approx([mean - 2 * width for mean, width in fits])


def test_forgetting_is_discounted_ridge_regression():
    # At 0.025 the discount comes every fourth round, for four rounds at once.
    agent, rounds = LinUCB(alpha=1, ridge=2, forgetting=0.025, **AS_WRITTEN), 200
    x, arms, losses = random_play(agent, rounds, 2, (3,))
    weights = 0.975 ** (rounds - np.arange(rounds) // 4 * 4)
    for arm, score in enumerate(agent.scores(x[0])):
        own = arms == arm
        mean, width = solved(x[own], losses[own], x[0], 2, weights[own])
        assert score == pytest.approx(mean - width, abs=1e-10)


@pytest.mark.parametrize("name", ["linucb", "glm-ucb"])
def test_forgetting_follows_a_switch(name):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4_000, 2), np.float32)
    best = (x[:, 0] > 0) ^ (np.arange(4_000) >= 3_000)
    losses = rng.random((4_000, 2)) < 0.8 - 0.6 * np.eye(2)[best.astype(int)]
    block, mistakes = cb_gym.Block(x, losses.astype(float)), {}
    for forgetting in (0, 0.02):
        agent = cb_agents.make(name, forgetting=forgetting)
        agent.reset(cb_gym.Spec(2, (2,)), seed=0)
        mistakes[forgetting] = (FusedPlay(agent).play(block)[0] != best)[3_000:].sum()
    assert mistakes[0.02] < 0.5 * mistakes[0]


def mean_and_spread(make_agent, rounds, probe):
    """Arm 0's, after learning from `rounds` of (context, loss)."""
    scores = []
    for alpha in (0, 1):
        agent = make_agent(alpha=alpha, moss=False, trust_range=True)
        agent.reset(cb_gym.Spec(2, np.shape(probe)), seed=0)
        for context, loss in rounds:
            agent.update(Decision(0, 1.0, context), loss)
        scores.append(agent.scores(probe)[0])
    return scores[0], scores[0] - scores[1]


def test_ridge_learns_the_noise():
    losses = np.random.default_rng(0).uniform(0.1, 0.9, 2_000)
    _, spread = mean_and_spread(UCB, [([], loss) for loss in losses], [])
    assert spread == pytest.approx(losses.std() / np.sqrt(2_001), rel=0.01)


@pytest.mark.parametrize("losses", [(0,), (1,), (1, 1, 0)])
def test_probit_keeps_the_moments_of_each_posterior(losses):
    mean, spread = 0.0, np.sqrt(1 + 2**2)
    for loss in losses:
        z = mean + spread * np.linspace(-10, 10, 2_001)
        density = stats.norm.pdf(z, mean, spread) * stats.norm.cdf(z if loss else -z)
        mass, first, second = (integrate.trapezoid(density * z**k, z) for k in range(3))
        mean, spread = first / mass, np.sqrt(second / mass - (first / mass) ** 2)
    found = mean_and_spread(GLMUCB, [([2.0], loss) for loss in losses], [2.0])
    assert found == pytest.approx((mean, spread), abs=1e-6)


def test_probit_fits_a_loss_between_the_ends():
    mean, _ = mean_and_spread(GLMUCB, [([], 0.2)] * 1_000, [])
    assert stats.norm.cdf(mean) == pytest.approx(0.2, abs=0.005)


def test_a_state_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"GiB for 100 arms and 50,000 features.*squarecb"):
        LinUCB().reset(cb_gym.Spec(100, (50_000,)))
    with pytest.raises(InputError, match=r"bootstrap\(members=32\) would need"):
        cb_agents.Bootstrap(Ridge(), members=32).reset(cb_gym.Spec(10, (1_000,)))


def test_the_refit_schedule_does_not_depend_on_when_it_is_asked():
    for every in (1, 7, 25):
        due = [0]
        while due[-1] < 500:
            due.append(by_tenths(every).after(due[-1]))
        assert np.diff(due).max() == every
        for updates in range(500):
            assert by_tenths(every).after(updates) == min(each for each in due if each > updates)


@pytest.mark.parametrize(
    ("schedule", "times"),
    [
        (Schedule(8, growth=1.25), [8, 10, 13, 17, 22, 28]),
        (Schedule(2, parts=2), [1, 2, 3, 4, 6, 8, 12, 16, 24]),
        (Schedule(4, longest=6), [4, 8, 14, 16, 22, 28, 32]),
    ],
)
def test_a_schedule_cuts_growing_epochs_into_parts(schedule, times):
    assert sorted({schedule.after(updates) for updates in range(times[-1])}) == times


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_a_regressor_is_fitted_to_the_latest_rounds_of_its_arm(shape):
    agent = UCB(Regressor(LinearRegression(), memory=100, refit_every=10), alpha=9)
    x, arms, losses = random_play(agent, 150, 2, shape)
    stds = 0.5 / np.sqrt(1 + np.bincount(arms))
    x, arms, losses = x[-100:], arms[-100:], losses[-100:]
    if len(shape) == 2:
        expected = LinearRegression().fit(x[np.arange(100), arms], losses).predict(x[0])
    else:
        fits = (LinearRegression().fit(x[arms == arm], losses[arms == arm]) for arm in range(2))
        expected = [each.predict(x[:1])[0] for each in fits]
    assert agent.scores(x[0]) == pytest.approx(expected - 9 * stds, abs=1e-5)


def test_a_regressor_that_cannot_serve_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="takes a scikit-learn regressor"):
        UCB(LogisticRegression())
    with pytest.raises(InputError, match="least_rows"):
        random_play(UCB(KNeighborsRegressor(50)), 100, 2, (3,))


@needs_rl
@pytest.mark.parametrize("name", ["neural-linear", "neural-ucb"])
def test_a_network_learns_what_no_line_can(name):
    x = np.random.default_rng(0).normal(size=(600, 2))
    labels = x.prod(axis=1) > 0
    env = gym.make("cb_gym/Table-v0", data=(x, labels))
    curve = cb_gym.run(env, f"{name}(steps=15)", seeds=1).runs[0].curve
    assert curve.loss[-1] < 0.3 * len(x)  # A line is wrong a third of the time or more.


@needs_rl
def test_a_networks_spread_is_that_of_torchs_gradients():
    import torch

    agent = UCB(Network(hidden=5), alpha=1, moss=False)
    x, arms, _ = random_play(agent, 9, 2, (2, 3))  # It first trains after ten rounds.
    inner, outer = (
        torch.tensor(each, requires_grad=True) for each in agent.kernel_state.model.layers[:2]
    )

    def output_and_gradient(row):
        units = torch.relu(torch.tensor(row) @ inner[:-1] + inner[-1])
        output = 0.5 + units @ outer[0, :-1] + outer[0, -1]
        parts = torch.autograd.grad(output, [inner, outer])
        return output.item(), torch.cat([each.ravel() for each in parts]).numpy()

    z = 1 + sum(output_and_gradient(row)[1] ** 2 for row in x[np.arange(9), arms])
    expected = [f - np.sqrt((g**2 / z).sum()) for f, g in map(output_and_gradient, x[0])]
    assert agent.scores(x[0]) == pytest.approx(expected, abs=1e-5)


@needs_rl
def test_the_last_layer_is_ridge_regression_on_the_trained_features():
    agent = UCB(NetworkRidge(hidden=5, steps=3), alpha=0, moss=False)
    x, arms, losses = random_play(agent, 35, 2, (2, 3))
    inner = agent.kernel_state.model.layers.inner
    units = np.maximum(with_intercept(x) @ inner, 0)
    means, _ = solved(units[np.arange(35), arms], losses, units[0])
    assert agent.scores(x[0]) == pytest.approx(means, abs=1e-5)
