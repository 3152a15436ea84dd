"""Agents do what their settings and their inputs say."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import cb_agents
import cb_gym
from cb_gym import InputError, Spec


@pytest.mark.parametrize("name", ["exp3", "exp4"])
@pytest.mark.parametrize(("top", "declared"), [(1, False), (1, True), (8, True)])
def test_a_given_rate_applies_to_the_losses_as_given(name, top, declared, tmp_path):
    settings = {"policies": "constants"} if name == "exp4" else {}
    agent, rng, charges = (
        cb_agents.make(name, eta=0.07, **settings),
        np.random.default_rng(0),
        [0] * 3,
    )
    agent.reset(Spec(3, (1,), (0, top), range_declared=declared), seed=0)
    for _ in range(100):
        decision, loss = agent.act([1]), top * rng.uniform(0.2, 0.6)
        agent.update(decision, loss)
        charges[decision.action] += loss / decision.probability
    agent.save(tmp_path / "a.npz")
    for each in (agent, cb_agents.load(tmp_path / "a.npz")):
        assert each.probabilities([1]) == pytest.approx(special.softmax(-0.07 * np.array(charges)))


def test_a_given_rate_holds_where_losses_leave_the_lectures_range():
    agent = cb_agents.EXP3(eta=0.01)
    agent.reset(Spec(2, (1,), range_declared=False), seed=0)
    agent.update_many(np.ones((4, 1)), [0, 1, 0, 1], [0.5] * 4, [-30, 10, 5, 20])
    assert agent.probabilities([1]) == pytest.approx(special.softmax([0.01 * 50, -0.01 * 60]))


@pytest.mark.parametrize(
    ("spec", "loss", "other"),
    [
        (Spec(3, (1,)), 1, 0),
        (Spec(3, (1,), slate=2), [1, np.nan], [1, 0]),
        (Spec(action_range=(0, 1), context_shape=(1,)), 1, 0),
    ],
)
def test_a_decision_counts_once(spec, loss, other):
    agent = cb_agents.make("squarecb")
    agent.reset(spec, seed=0)
    decision = agent.act([1])
    for _ in range(2):
        agent.update(decision, loss)
    with pytest.raises(InputError, match="cannot also have"):
        agent.update(decision, other)
    assert agent.rounds_learned == 1


def test_each_loaded_copy_draws_afresh_unless_it_resumes(tmp_path):
    agent = cb_agents.Uniform()
    agent.reset(Spec(9, (1,)), seed=0)
    agent.save(path := tmp_path / "a.npz")

    def arms(copy):
        return [copy.act([1]).action for _ in range(20)]

    assert len({cb_agents.load(path).act([1]).action for _ in range(100)}) > 5
    assert arms(cb_agents.load(path, seed=3)) == arms(cb_agents.load(path, seed=3))
    assert arms(cb_agents.load(path, resume=True)) == arms(agent)
    with pytest.raises(InputError, match="not both"):
        cb_agents.load(path, seed=1, resume=True)


def rows_of(kind):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 2))
    y = (X[:, 0] > X[:, 1]).astype(int)
    if kind == "ratings":
        X = rng.integers(1, 6, X.shape).astype(float)
        y = (X[:, 0] > X[:, 1]).astype(int)
    elif kind == "gaps":
        X = np.column_stack([X, np.where(rng.random(len(X)) < 0.2, np.nan, 1.0)])
    elif kind == "scipy":
        X = sparse.csr_array(np.column_stack([9 * X, np.zeros((len(X), 5))]))
    elif kind != "float64":
        X = (X if kind == "float32" else 100 + 50 * X).astype(np.float32)
    return X, y


@pytest.mark.parametrize("kind", ["float64", "float32", "large", "ratings", "gaps", "scipy"])
def test_rows_of_x_and_observations_get_the_same_arms(kind, tmp_path):
    X, y = rows_of(kind)
    env = gym.make("cb_gym/Table-v0", data=(X, y), shuffle=False)
    cb_gym.run(env, "linucb", seeds=1, keep_agents=True).agent().save(tmp_path / "a.npz")
    agent, contexts = cb_agents.load(tmp_path / "a.npz"), env.problem.block(0, 0, len(y)).contexts
    arms = agent.best_actions(contexts)
    assert (arms == y).mean() > 0.95
    assert agent.best_actions(X).tolist() == arms.tolist()
    for row in range(100):
        own = [X[[row]]] if kind == "scipy" else [X[row], X[row].tolist()][: 1 + (X.itemsize == 8)]
        for given in (*own, contexts[row], contexts[row].tolist()):
            assert agent.act(given, deterministic=True).action == arms[row]


@pytest.mark.parametrize("kind", ["float64", "scipy"])
def test_an_x_of_another_width_is_refused(kind):
    X, y = rows_of(kind)
    agent = cb_agents.make("linucb")
    agent.reset(gym.make("cb_gym/Table-v0", data=(X, y)))
    wider = sparse.hstack([X, X]) if kind == "scipy" else np.hstack([X, X])
    with pytest.raises(InputError, match=f"had {X.shape[1]} columns"):
        agent.spec.encoder.transform(wider)
    with pytest.raises(InputError, match=str(wider.shape[1])):
        agent.best_actions(wider)


def test_the_numbers_of_a_frame_are_read_as_its_records():
    X, y = rows_of("float64")
    frame = pd.DataFrame(X, columns=["a", "b"])
    agent = cb_gym.run(
        gym.make("cb_gym/Table-v0", data=(frame, y)), "linucb", seeds=1, keep_agents=True
    )
    assert agent.agent().best_actions(X).tolist() == agent.agent().best_actions(frame).tolist()


SEEN, RATES = np.array([1, 0.3, 0.1]), np.array([0.1, 0.25, 0.45, 0.7])


@pytest.mark.parametrize("candidates", [False, True])
def test_a_slate_is_ordered_by_its_arms_and_not_by_their_slots(candidates):
    spec = Spec.offering(4, slate=3) if candidates else Spec(4, (1,), slate=3)
    context, offer = (None, {"arms": [0, 1, 2, 3]}) if candidates else ([1], {})
    for seed in range(4):
        agent, rng = cb_agents.make("auto"), np.random.default_rng(seed)
        agent.reset(spec, seed=seed)
        for _ in range(2000):
            decision = agent.act(context, **offer)
            agent.update(decision, rng.random(3) > SEEN * RATES[decision.action])
        assert agent.act(context, deterministic=True, **offer).action.tolist() == [3, 2, 1]


def test_a_warm_start_sees_through_a_log_that_ranked_the_worst_first(tmp_path):
    rng, count = np.random.default_rng(0), 5000
    slates = np.argsort(np.arange(4) - rng.gumbel(size=(count, 4)), axis=1)[:, :3]
    left = np.exp(-np.arange(4)).sum() - np.exp(-slates).cumsum(axis=1) + np.exp(-slates)
    log = cb_gym.Log(
        None,
        slates.ravel(),
        None,
        rewards=(rng.random(slates.shape) < SEEN * RATES[slates]).ravel(),
        positions=np.tile(range(3), count),
        slates=np.arange(count).repeat(3),
        conditionals=(np.exp(-slates) / left).ravel(),
    )
    cb_gym.warm_start("linucb", log).save(tmp_path / "a.npz")
    agent = cb_agents.load(tmp_path / "a.npz")
    assert agent.act(log.contexts[0], deterministic=True).action.tolist() == [3, 2, 1]
    assert -agent.expected_losses(log.contexts[0]) == pytest.approx(RATES, abs=0.1)


@pytest.mark.parametrize("best", [0.3, 2.2, 6])
def test_smooth_igw_finds_a_dip_that_is_shallow_beside_the_range(best):
    for seed in range(3):
        agent = cb_agents.SmoothIGW()
        agent.reset(Spec(None, (1,), (0, 100), action_range=(0, 10)), seed=seed)
        for _ in range(3000):
            decision = agent.act([1])
            agent.update(decision, (decision.arm - best) ** 2)
        assert agent.act([1], deterministic=True).arm == pytest.approx(best, abs=10 / 32)


@pytest.mark.parametrize(
    "cut",
    [
        {"quantiles": np.zeros((1, 33))},
        {"quantiles": np.zeros((3, 1))},
        {"scaling": np.ones((2, 1))},
        {"bounds": (np.zeros(2), np.ones(2))},
        {"arm_names": ("a",)},
    ],
)
def test_a_description_that_does_not_fit_the_problem_is_refused(cut, tmp_path):
    agent = cb_agents.Uniform()
    agent.reset(Spec(2, (3,)))
    vars(agent.spec).update(cut)
    agent.save(tmp_path / "a.npz")
    with pytest.raises(InputError, match=f"a.npz: .*{next(iter(cut))}"):
        cb_agents.load(tmp_path / "a.npz")
