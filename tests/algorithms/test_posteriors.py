"""Each posterior update of `auto`'s models, against a reference in NumPy or SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit

import cb_gym
from cb_agents.auto import hidden_target, sparse_stack, surface
from cb_agents.models import Crossed, filters, fit, predict_mean_std
from cb_agents.models.diagonal import diagonal_update
from cb_agents.models.landmarks import compare
from cb_agents.models.memory import remember, start_memory
from cb_agents.models.waves import cosines
from cb_gym import SparseRows
from cb_gym.compiled import kernel
from cb_gym.compiled.feature_table import with_room

RNG = np.random.default_rng(0)


@kernel
def taught(model, x, arm, loss):
    fit(model, x, arm, loss, 1.0)


@kernel
def asked(model, x, means, stds):
    predict_mean_std(model, x, means, stds)


@kernel
def taught_sparse(model, rows, arm, loss):
    fit(model, rows[0], arm, loss, 1.0)


def kalman(means, variances, x, observed, noise):
    """The exact posterior's means and marginal variances."""
    covariance = np.linalg.inv(np.diag(1 / variances) + np.outer(x, x) / noise)
    return covariance @ (means / variances + x * observed / noise), covariance.diagonal()


def test_the_diagonal_update_gives_the_exact_posteriors_marginals():
    means, variances, x = RNG.normal(size=5), RNG.uniform(0.1, 2, 5), RNG.normal(size=5)
    damping = 1 / (1 + 4 * x**2 @ variances)
    step, shrink = 4 * (0.7 - x @ means) * damping, 4 * damping
    found = np.array([diagonal_update(*each, step, shrink) for each in np.c_[means, variances, x]])
    expected = kalman(means, variances, x, 0.7, 1 / 4)
    np.testing.assert_allclose([found[:, 0], found[:, 1] * variances], expected)


@pytest.mark.parametrize("loss", [0.0, 1.0])
def test_crossed_takes_one_newton_step_on_the_logistic_posterior(loss):
    """Candidates without ids: the weights are the intercept and each colour's."""
    spec = cb_gym.Spec.offering(2, arms={"colour": "category"})
    model, (means, stds) = Crossed().start(spec, 0), np.zeros((2, 2))
    model.evidence[:] = 1e12  # So that the priors hold still.
    variances = 1 / model.precisions[0, [0, -1]]
    x = spec.candidates.read(None, [{"colour": "red"}, {"colour": "blue"}], 2)
    taught(model, x, 0, loss)
    asked(model, x, means, stds)
    # At a chance of ½ the likelihood has curvature ¼: a normal observation of 4·(loss − ½).
    weights, left = kalman(np.zeros(2), variances, np.ones(2), 4 * (loss - 0.5), 4)
    offset = stats.logistic.ppf((0.5 + loss) / 2)
    np.testing.assert_allclose(means, [offset + weights.sum(), offset + weights[0]], rtol=1e-3)
    np.testing.assert_allclose(stds**2, [left[1], variances[1]], rtol=1e-4)


def test_crossed_approaches_the_logistic_regression():
    spec = cb_gym.Spec.offering(2, arms={"colour": "category"})
    agent = cb_gym.compiled.make_agent("greedy", model="crossed(eager=False)", trust_range=True)
    agent.reset(spec, seed=0)
    x = spec.candidates.read(None, [{"colour": "red"}, {"colour": "blue"}], 2)
    arms = RNG.integers(2, size=6_000)
    losses = RNG.random(6_000) < expit(np.array([-1, 0.5]))[arms]
    agent.update_many(np.tile(x, (6_000, 1, 1)), arms, np.full(6_000, 0.5), losses)
    rates = np.bincount(arms, losses) / np.bincount(arms)
    assert agent.expected_losses(x) == pytest.approx(rates, abs=0.015)


def test_the_filters_of_the_loss_are_kalman_filters():
    state = filters.start_filters("test", cb_gym.Spec(2, (2,)), 2)
    state.places[:], state.values[:], state.terms[0] = [0, 1], [0.5, -2], 2
    for loss in (0.0, 1.0):  # These set the origin and the unit.
        filters.teach(state, 0, loss, 1.0, False)
    # For the intercept and two features, by head (shared, arm 0, arm 1): a mean and a variance.
    before = state.weights.reshape(3, 3, 2, -1)[:, :2, :, 0].reshape(6, 2).astype(float)
    filters.teach(state, 0, 0.3, 1.0, False)
    after = state.weights.reshape(3, 3, 2, -1)[:, :2, :, 0].reshape(6, 2)
    expected = kalman(*before.T, np.repeat([1, 0.5, -2], 2), 0.3, 1)
    np.testing.assert_allclose(after.T, expected, rtol=1e-5)


@pytest.mark.parametrize("loss", [0.0, 1.0])
def test_the_sparse_stack_matches_the_probit_posteriors_moments(loss):
    row = SparseRows.of(np.array([[0, 1.0, 0]]))
    model = with_room(sparse_stack.start_sparse_stack(3), row)
    lanes, member, arm = len(model.intercepts) // 8, 1, 2
    # The second member's weights in this score: the arm's and the shared, of 1 and of the feature.
    places = 2 * member * lanes + np.array([arm, 3])
    means = np.append(model.intercepts[places], [0, 0])
    variances = np.append(model.intercepts[places + lanes], [3, 0.3])
    taught_sparse(model, row, arm, loss)
    own = model.table.rows[model.table.places[0]]
    z = means.sum() + np.sqrt(variances.sum()) * np.linspace(-9, 9, 4_001)
    density = stats.norm.pdf(z, means.sum(), np.sqrt(variances.sum()))
    density *= stats.norm.cdf(-z if loss else z)
    mass, first, second = (integrate.trapezoid(density * z**k, z) for k in range(3))
    shares, moved = variances / variances.sum(), first / mass - means.sum()
    shrunk = variances.sum() - (second / mass - (first / mass) ** 2)
    for offset, expected in ((0, means + shares * moved), (lanes, variances - shares**2 * shrunk)):
        found = np.append(model.intercepts[places + offset], own[places + offset])
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def remembered(width, n_arms, rounds):
    memory = start_memory(cb_gym.Spec(n_arms, (width,)))
    arms, losses = RNG.integers(n_arms, size=rounds), RNG.random(rounds)
    for x, arm, loss in zip(RNG.normal(size=(rounds, width)), arms, losses, strict=True):
        remember(memory, x.astype(np.float32), arm, loss, 1.0)
    return memory, arms, losses


def test_the_surface_is_gaussian_process_regression():
    (memory, arms, losses), model = remembered(2, 16, 60), surface.start_surface(2, 16)
    priors = model.priors.copy()
    surface.refit_surface(model, memory)
    features = surface._described(model, memory.rows[:60])
    waves = cosines(12, 16).T / (1 + (np.arange(12) / 3) ** 2) ** 0.625
    sizes = np.repeat(priors[:3], [1, 2, 9])
    gram = (features * sizes) @ features.T * (waves @ waves.T)[np.ix_(arms, arms)]
    gram *= 16 / (waves**2).sum()
    solved = np.linalg.solve(gram + priors[3] * np.eye(60), gram)
    means = losses.mean() + solved.T @ (losses - losses.mean())
    stds = losses.std() * np.sqrt((gram - gram @ solved).diagonal())
    for row in range(0, 60, 7):
        model.features[:] = features[row]
        assert surface.mean_at(model, arms[row]) == pytest.approx(means[row], rel=1e-5)
        assert surface.std_at(model, arms[row]) == pytest.approx(stds[row], rel=1e-5)


def test_the_hidden_target_expects_a_laplace_laws_distances():
    hidden_target.expect_distances(0.3, 0.08, found := np.zeros(8))
    law = stats.laplace(0.3, 0.08)
    expected = [law.expect(lambda t, a=a: abs(t - a)) for a in (np.arange(8) + 0.5) / 8]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_hidden_target_descends_the_likelihood_of_both_targets():
    centre, scale, action, loss, half = 0.45, 0.07, 0.5, 0.1, 1 / 64

    def minus_log_likelihood(at):
        gaps = np.hypot(at - action + np.array([-loss, loss]), np.hypot(scale / 2, 0.6 * half))
        return -np.log(np.exp(-gaps / scale).sum())

    slope = optimize.approx_fprime([centre], minus_log_likelihood, 1e-8)[0]
    units = hidden_target._CENTRE_STEP / hidden_target._BATCH * np.sqrt(scale / 0.06)
    found = hidden_target._slopes(centre, scale, action, loss, half)[0]
    assert found == pytest.approx(units * slope, rel=1e-4)


def test_the_hidden_targets_gradient_is_that_of_its_outputs():
    network, z = hidden_target.start_hidden_target(3, 0), RNG.normal(size=3).astype(np.float32)
    network.weights[-2:, :32] = RNG.normal(0, 0.2, (2, 32))
    hidden_target.locate(network.weights, z, network.units)
    hidden_target._backward(network, z, np.float32(1), np.float32(0))

    def centre(flat):
        weights = flat.reshape(network.weights.shape)
        first = np.append(z, 1) @ weights[:4]
        second = np.append(first[:32].clip(0), 1) @ weights[4:37, :32]
        return first[32] + second.clip(0) @ weights[-2, :32]

    expected = optimize.approx_fprime(network.weights.ravel().astype(float), centre, 1e-6)
    expected = expected.reshape(network.weights.shape)
    np.testing.assert_allclose(network.gradient[:, :32], expected[:, :32], atol=1e-4)


def test_landmarks_give_the_gaussian_kernel():
    columns, z = RNG.normal(size=(3, 11)).astype("f4"), RNG.normal(size=3).astype("f4")
    compare(columns, 0.4, z, found := np.zeros(11, np.float32))
    np.testing.assert_allclose(found, np.exp(-0.4 * ((columns.T - z) ** 2).sum(1)), rtol=1e-4)
