"""The kernel, neighbour and tree models, and the classifiers' parts, against other solutions."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import cb_agents
import cb_gym
from cb_agents.auto.classifiers import (
    discriminate,
    fit_discriminants,
    start_discriminants,
    to_gradient,
)
from cb_agents.models import memory
from cb_agents.models.kernel import Kernel
from cb_agents.models.memory import fit_scaling, scale, start_scaling
from cb_agents.models.neighbours import Neighbours
from cb_agents.models.trees import Trees
from cb_gym.compiled import Keeper


def taught(agent, contexts, arms, losses):
    agent.trust_range = True  # The other solutions take losses as they are.
    agent.reset(cb_gym.Spec(2, contexts.shape[1:]), seed=0)
    for context, arm, loss in zip(contexts, arms, losses, strict=True):
        agent.update(cb_gym.Decision(int(arm), 0.5, context=context), loss)
    return agent


def test_with_every_context_a_landmark_the_kernel_model_is_a_gaussian_process():
    rng = np.random.default_rng(0)
    contexts, arms = rng.integers(2, size=(64, 5)).astype(float), np.arange(64) % 2
    losses, queries = rng.random(64), rng.integers(2, size=(10, 5)).astype(float)
    agent = taught(cb_agents.KernelUCB(alpha=0, bandwidth=0.5, ridge=0.3), contexts, arms, losses)
    length = np.sqrt(0.5 * pdist(np.unique(contexts, axis=0), "sqeuclidean").mean() / 2)
    process = GaussianProcessRegressor(RBF(length) + ConstantKernel(1), alpha=0.3, optimizer=None)
    process.fit(contexts[arms == 1], losses[arms == 1] - 0.5)
    ours = [agent.scores(query)[1] for query in queries]
    assert ours == pytest.approx(0.5 + process.predict(queries), abs=2e-3)


def test_one_neighbour_gives_the_loss_of_the_nearest_round():
    rng = np.random.default_rng(0)
    contexts, queries = rng.integers(2, size=(2, 1_100, 40)).astype(float)
    losses = rng.random(1_100)
    agent = taught(
        cb_agents.UCB(Neighbours(1), alpha=0, moss=False), contexts, np.zeros(1_100), losses
    )
    latest_nearest = cdist(queries[:50], contexts[::-1], "cityblock").argmin(axis=1)
    expected = (losses[::-1][latest_nearest] + 0.05 * 0.5) / 1.05
    scores = np.array([agent.scores(query) for query in queries[:50]])
    assert scores[:, 0] == pytest.approx(expected)
    assert (scores[:, 1] == 0.5).all()


def test_trees_shrink_a_leafs_mean_toward_its_parents_estimate():
    contexts, losses = np.array([[0.0]] * 30 + [[1.0]] * 10), [0.2] * 30 + [1.0] * 10
    agent = taught(
        cb_agents.Forest(alpha=0, shrinkage=5, moss=False), contexts, np.zeros(40), losses
    )
    root = (16 + 5 * 0.5) / 45
    assert agent.scores([0.0]) == pytest.approx([(6 + 5 * root) / 35, 0.5])
    assert agent.scores([1.0]) == pytest.approx([(10 + 5 * root) / 15, 0.5])


@pytest.mark.parametrize("model", [Kernel(), Trees(), Neighbours()], ids=repr)
def test_each_model_learns_exclusive_or(model):
    contexts = np.random.default_rng(0).normal(size=(1_000, 2))
    env = gym.make("cb_gym/Table-v0", data=(contexts, contexts.prod(axis=1) > 0))
    assert cb_gym.run(env, cb_agents.UCB(model), seeds=1).summary().loss[0] < 0.12


def test_scaling_keeps_order_and_tames_outliers_and_rare_indicators():
    skewed = np.sort(np.append(np.random.default_rng(0).lognormal(0, 2, 999), 1e12))
    contexts = np.column_stack([skewed, np.arange(1_000) == 7]).astype(np.float32)
    fit_scaling(scaling := start_scaling(2), np.quantile(contexts, np.linspace(0, 1, 33), axis=0).T)
    scaled = np.zeros_like(contexts)
    for context, row in zip(contexts, scaled, strict=True):
        scale(scaling, context, row)
    assert (np.diff(scaled[:, 0]) >= 0).all()
    assert np.ptp(scaled[:500, 0]) > 0.5  # Standardised, this half would span 1e-10.
    assert scaled[-1, 0] < 30
    assert scaled[:, 1].tolist() == (1.5 * contexts[:, 1]).tolist()


@pytest.mark.parametrize("hit", [True, False])
def test_the_gradient_of_an_outcomes_log_likelihood(hit):
    def surprise(scores):
        return -np.log(softmax(scores)[2] if hit else 1 - softmax(scores)[2])

    scores = np.array([0.3, -1.0, 2.0, 0.5])
    to_gradient(gradient := softmax(scores), 2, hit)
    assert gradient == pytest.approx(approx_fprime(scores, surprise), abs=1e-5)


def test_on_many_rounds_the_discriminants_are_scikit_learns():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 6_000, p=(0.5, 0.3, 0.2))
    rows = np.einsum("nij,nj->ni", rng.normal(size=(3, 2, 2))[classes], rng.normal(size=(6_000, 2)))
    rows = (rows + 0.5 * rng.normal(size=rows.shape) + np.eye(3, 2)[classes]).astype(np.float32)
    fit_discriminants(model := start_discriminants(3, 2), rows, np.arange(2), np.eye(3)[classes])
    linear, quadratic = np.zeros((2, 100, 3))
    for row in range(100):
        discriminate(model, rows[row], np.arange(2), linear[row], quadratic[row])
    for ours, peer in (
        (linear, LinearDiscriminantAnalysis),
        (quadratic, QuadraticDiscriminantAnalysis),
    ):
        assert abs(ours - peer().fit(rows, classes).predict_proba(rows[:100])).mean() < 0.02


def kept_values(agent):
    (keeper := Keeper()).whole(agent)
    return copy.deepcopy(keeper.values)


def grown(agent, rounds=700):
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(rounds, 2))
    return taught(agent, contexts, rng.integers(2, size=rounds), contexts.prod(axis=1) > 0)


@pytest.mark.parametrize("model", [Kernel(landmarks=16), Trees(), Neighbours()], ids=repr)
def test_a_model_whose_memory_has_overflowed_is_loaded_exactly(model, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_MOST_CELLS", 0)  # Room for 600 rounds.
    (agent := grown(cb_agents.UCB(model))).save(tmp_path / "agent")
    loaded = cb_agents.load(tmp_path / "agent", resume=True)
    for context in np.random.default_rng(1).normal(size=(200, 2)):
        assert loaded.scores(context).tolist() == agent.scores(context).tolist()
        for each in (agent, loaded):
            each.update(each.act(context), float(context[0] > 0))


def test_only_the_rounds_seen_are_saved():
    trees = kept_values(grown(cb_agents.Forest(), 50))["state"]["model"]
    assert trees["memory"]["history"]["contexts"].shape == (50, 2)
    assert trees["older"].shape == (16, 50)
    assert trees["links"].shape[1] < 2 * 50


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("links", (0, 0, 0), 2),  # A feature that there is not.
        ("links", (0, 0, 1), 0),  # A root that is its own child.
        ("links", (0, 0, 1), 10_000),
        ("older", (0, 7), 7),  # A leaf's rows in a circle.
        ("older", (0, 7), 50),
        ("used", 0, 1),
        ("used", 0, 10**6),
        ("labels", 0, 1),
        ("arms", 0, 2),
        ("seen", 0, 51),
    ],
)
def test_trees_with_a_damaged_index_are_refused(name, place, value):
    values = kept_values(agent := grown(cb_agents.Forest(), 50))
    trees = values["state"]["model"]
    (trees | trees["memory"]["history"])[name][place] = value
    agent.reset(cb_gym.Spec(2, (2,)))
    with pytest.raises(cb_gym.InputError, match="damaged"):
        Keeper(values).whole(agent)


def test_a_memory_that_no_refit_has_emptied_stops_the_round(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_CELLS", 0)
    monkeypatch.setattr(Trees, "next_refit", lambda *_: 10**6)
    with pytest.raises(IndexError, match="memory is full"):
        grown(cb_agents.Forest())
