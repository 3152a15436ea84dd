"""Sparse contexts, from a Problem to the kernels.

Each state that reads them costs a compilation, so the exploration rules are a chosen few.
"""

import copy
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import Always, Words, actions_of, needs_rl, play
from scipy import sparse

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, InputError, SparseRows, Spec
from cb_gym.compiled import add_scaled, dot, kernel
from cb_gym.compiled.fused import FusedPlay
from cb_gym.envs.problems.tables.gather import take_rows

ARMS = 3


def started(name, spec, **settings):
    agent = cb_agents.make(name, **settings)
    agent.reset(spec, seed=0)
    return agent


def test_rows_behave_as_an_array_of_contexts():
    dense = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, -3], [0, 4, 0]], np.float32)
    rows = SparseRows.of(dense)
    for picked in (slice(1, 3), slice(None, None, -2), slice(3, 1), [3, 0, -2], dense[:, 1] > 0):
        assert np.array_equal(rows[picked].toarray(), dense[picked])
        assert np.array_equal(pickle.loads(pickle.dumps(rows[picked])).toarray(), dense[picked])
    joined = np.concatenate([rows[2:], rows[0]])
    assert np.array_equal(joined.tocsr().toarray(), dense[[2, 3, 0]])
    assert np.array_equal(take_rows(rows[1:], np.array([2, 0, 1])).toarray(), dense[[3, 1, 2]])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dok", "lil"])
def test_any_scipy_format_is_read_with_duplicates_summed(form):
    given = sparse.coo_matrix(([1, 2, 5, 0], ([0, 0, 0, 0], [7, 7, 2, 4])), (1, 300))
    row = Spec(2, (300,), sparse=True).contexts.array(given.asformat(form))
    assert (row.indices.tolist(), row.values.tolist()) == ([2, 7], [5, 3])


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (sparse.csr_array((1, 999)), "must have 1,000 features, not 999"),
        (sparse.csr_array((2, 1000)), "one row, not 2"),
        (sparse.csr_array(([np.nan], [5], [0, 1]), (1, 1000)), r"NaN .* at \[0, 5\]"),
        (sparse.csr_array(([1.0], [1000], [0, 1]), (1, 1000)), "outside their 1,000"),
        ({"word": 1}, "no named columns"),
        ("words", "SciPy rows or numbers"),
    ],
)
def test_a_bad_context_is_refused(context, message):
    with pytest.raises(InputError, match=message):
        started("squarecb", Words().spec).act(context)


def test_what_cannot_be_sparse_is_refused():
    with pytest.raises(InputError, match=r"at most 16,777,216 \(2\^24\) features"):
        Spec(2, (2**24 + 1,), sparse=True)
    with pytest.raises(InputError, match="shape"):
        Spec(2, (2, 5), sparse=True)
    with pytest.raises(InputError, match="against="):
        cb_gym.run(Words(), "uniform", against="stumps")
    problem = Words()
    problem.spec = replace(problem.spec, sparse=False)
    with pytest.raises(InputError, match="sparse=True"):
        problem.block(0, 0, 1)


@kernel
def _step(rows, weights):
    add_scaled(rows[1], 2.0, weights)
    return dot(rows[0], weights)


@pytest.mark.parametrize("form", [np.asarray, SparseRows.of])
def test_dot_and_add_scaled_read_either_kind(form):
    rows, weights = form(np.array([[1, 0, 3], [0, 0, 5]], np.float32)), np.ones(3)
    assert _step(rows, weights) == 1 + 3 * 11
    assert dot(rows[1], weights) == 5 * 11


@pytest.mark.parametrize("losses", [(0, 1), (0.2, 0.7)])
def test_the_linear_model_learns_what_it_does_from_the_same_dense_rows(losses):
    problem = Words(300)
    block = problem.block(0, 0, 400)
    arms = np.arange(400) % ARMS
    taught = arms, np.ones(400), np.interp(block.losses[range(400), arms], (0, 1), losses)
    predictions = []
    for spec in (problem.spec, replace(problem.spec, sparse=False)):
        agent = started("squarecb", spec)
        agent.update_many(block.contexts.tocsr(), *taught)
        predictions.append([agent.expected_losses(row) for row in problem.block(1, 0, 20).contexts])
    assert np.allclose(*predictions, atol=1e-4)
    assert np.ptp(predictions) > 0.2


@pytest.mark.parametrize("forgetting", [0, 0.2])
def test_the_diagonal_belief_is_the_product_of_the_posteriors_marginals(forgetting):
    problem = Words(300)
    spec = replace(problem.spec, loss_range=(0, 1))
    settings = {"alpha": 1, "ridge": 2, "noise": 1, "moss": False, "trust_range": True}
    agent = started("linucb", spec, forgetting=forgetting, **settings)
    block, means, variances = problem.block(0, 0, 200), np.zeros(301), np.full(301, 0.5)
    for row, loss in zip(block.contexts, block.losses[:, 0], strict=True):
        x = np.append(row.toarray(), 1)
        bound = 0.5 + x @ means - np.sqrt(x**2 @ variances)
        assert agent.scores(row)[0] == pytest.approx(bound, abs=1e-4)
        agent.update(cb_gym.Decision(0, 1.0, row), loss)
        gains = variances * x / (1 + x**2 @ variances)  # Kalman's.
        means, variances = means + gains * (loss - 0.5 - x @ means), variances * (1 - gains * x)
        precisions = (1 - forgetting) / variances + forgetting * 2
        means, variances = (1 - forgetting) * means / variances / precisions, 1 / precisions


@pytest.mark.parametrize("name", ["squarecb", "linucb", "glm-ucb", "auto"])
def test_a_sparse_agent_learns_is_saved_and_plays_on_alike(name, tmp_path):
    problem = Words(2**24, hit=-2, miss=5)
    results = cb_gym.run(problem, name, rounds=600, seeds=1, keep_agents=True, test_rounds=100)
    assert results.summary().test_regret[0] < 0.5
    (agent := results.agent()).save(tmp_path / "agent.npz")
    assert len(pickle.dumps(agent)) < 1_000_000
    env = cb_gym.BanditEnv(problem, sparse=True)
    copies = [cb_agents.load(tmp_path / "agent.npz", resume=True), copy.deepcopy(agent), agent]
    played = [[(d.action, d.probability) for d in play(each, env, 30, 1)] for each in copies]
    assert played[0] == played[1] == played[2]


@pytest.mark.parametrize(("batch", "delay"), [(1, 0), (7, 40)])
@pytest.mark.filterwarnings("ignore:.*through a projection")
@pytest.mark.parametrize("name", ["squarecb", "epsilon-greedy-erm"])
def test_the_fused_loop_plays_as_act_and_update_do(name, batch, delay):
    problem = cb_gym.Masked(Words(sample=True), 0.8)
    block, agent, held = problem.block(0, 0, 500), started(name, problem.spec), []
    for row, mask, losses in zip(block.contexts, block.masks, block.losses, strict=True):
        held.append((decision := agent.act(row.tocsr(), mask), losses[decision.action]))
        if (due := len(held) - delay) > 0 and due % batch == 0:
            for feedback in held[due - batch : due]:
                agent.update(*feedback)
    player = FusedPlay(started(name, problem.spec), batch, delay)
    fused = np.concatenate([player.play(block[at : at + 25])[1] for at in range(0, 500, 25)])
    assert fused.tolist() == [decision.probability for decision, _ in held]


def test_asking_about_new_features_leaves_no_trace():
    problem = Words()
    agent = started("squarecb", problem.spec)
    before = pickle.dumps(agent.kernel_state.model)
    contexts = problem.block(0, 0, 50).contexts
    many = agent.probabilities_many(contexts.tocsr())
    assert np.array_equal(many, agent.probabilities_many([row.tocsr() for row in contexts]))
    assert pickle.dumps(agent.kernel_state.model) == before


def test_the_env_serves_the_same_features_dense_or_sparse():
    cb_gym.register("Words-v0", Words)
    dense, lean = gym.make("Words-v0"), gym.make("Words-v0", sparse=True, render_mode="ansi")
    vectors = [gym.make_vec("Words-v0", 2, sparse=each) for each in (False, True)]
    del gym.registry["Words-v0"]
    for one, other in ((dense, lean), vectors):
        array, rows = one.reset(seed=3)[0], other.reset(seed=3)[0]
        assert array in one.observation_space
        assert rows in other.observation_space
        assert np.array_equal(rows.toarray(), np.atleast_2d(array))
    assert "of 1,000 features" in lean.render()
    agent = cb_agents.SquareCB()
    assert actions_of(agent, dense, 60) == actions_of(agent, lean, 60)
    cb_gym.check_problem(Words())


@pytest.mark.parametrize("asked", [False, True])
def test_a_users_agent_gets_the_observations_of_the_env_that_it_was_run_on(asked):
    class Looks(Always):
        def act(self, context, mask=None, deterministic=False):
            assert sparse.issparse(context) == asked
            assert context.shape == ((1, 1000) if asked else (1000,))
            return super().act(context)

    env = cb_gym.BanditEnv(Words(), sparse=asked)
    assert len(cb_gym.run(env, Looks(), rounds=5, seeds=1, test_rounds=5).summary()) == 1


def test_wrapped_envs_functions_and_workers_play_the_same_rounds():
    env = cb_gym.BanditEnv(Words(), sparse=True)
    wrapped = gym.wrappers.TransformReward(env, float)
    results = cb_gym.run({"bare": env, "wrapped": wrapped}, "squarecb", rounds=99, seeds=2, jobs=2)
    bare, other = results.summary().loss
    assert bare == other
    cb_gym.register(
        "Id-v0",
        n_arms=2,
        context=lambda rng: sparse.csr_array(([1], [rng.integers(4)], [0, 1]), (1, 2**20)),
        losses=lambda rng, row: [row.indices[0] % 2, 1 - row.indices[0] % 2],
    )
    assert cb_gym.run("Id-v0", "squarecb", rounds=300, seeds=1).summary().loss[0] < 0.1
    del gym.registry["Id-v0"]


def test_a_projection_finds_the_leading_directions_of_the_sample():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 2)) @ sparse.random_array((2, 500), density=0.1, rng=rng)
    spec = Spec(2, (500,), sparse=True, sample=rows).projected()
    features = spec.projection(SparseRows.of(rows))
    expected = np.linalg.svd(rows, full_matrices=False)[0][:, :2]
    expected = (expected - expected.mean(axis=0)) / expected.std(axis=0)
    assert np.allclose(abs(features), abs(expected), atol=1e-3)


def test_hashing_keeps_lengths_on_average_and_narrow_rows_are_copied():
    rows = SparseRows.of(sparse.random_array((500, 2**20), density=2e-5, rng=0))
    hashed = Spec(2, (2**20,), sparse=True).projected().projection(rows)
    assert (hashed**2).sum() == pytest.approx((rows.values**2).sum(), rel=0.05)
    agent = started("linucb", Spec(2, (4,), sparse=True))
    assert agent.spec.contexts.read(sparse.csr_array([[0, 2, 0, 1]]))[1].tolist() == [0, 2, 0, 1]


@needs_rl
def test_copies_of_an_rl_agents_env_are_projected_too():
    agent = cb_agents.make("a2c", n_envs=4)
    with pytest.warns(CBGymWarning, match="projection"):
        agent.train(cb_gym.BanditEnv(Words(sample=True)), rounds=40)
    assert agent.model.observation_space.shape == (64,)


def test_new_features_find_room_long_into_a_run_with_delay():
    rounds, width = 6_000, 2**16
    rng = np.random.default_rng(0)
    words = np.column_stack([rng.integers(ARMS, size=rounds), ARMS + np.arange(rounds)])
    places = np.repeat(np.arange(rounds), 2), words.ravel()
    contexts = SparseRows.of(sparse.coo_array((np.ones(2 * rounds), places), (rounds, width)))
    losses = 1.0 * (words[:, :1] != np.arange(ARMS))
    player = FusedPlay(started("squarecb", Spec(ARMS, (width,), sparse=True)), delay=10)
    arms, _ = player.play(cb_gym.Block(contexts, losses))
    assert np.mean(arms[-1000:] == words[-1000:, 0]) > 0.9
