import itertools

import gymnasium as gym
import numpy as np
import pytest
from helpers import actions_of, play
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.linear_model import LassoCV, LogisticRegression, MultiTaskLasso, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cb_agents
import cb_gym
from cb_agents import ILTCB, Decision, EpsilonGreedyERM
from cb_agents.oracles import (
    Custom,
    Enumeration,
    Estimator,
    LeastSquares,
    Sample,
    Structured,
    exact,
)
from cb_gym.compiled import Keeper
from cb_gym.policies import PerContext, Stumps

ORACLE_AGENTS = ["explore-first", "epsilon-greedy-erm", "iltcb"]
SPEC = cb_gym.Spec(3, (4,))
SPLITS = [(0, 0.5), (1, 0.5), (3, 0.5)]
STUMPS, PER_CONTEXT = Stumps(3, *zip(*SPLITS, strict=True)), PerContext(3, 4)
# Each policy as its arms in the four one-hot contexts.
ALL_STUMPS = [
    [pair[int(context == feature)] for context in range(4)]
    for feature, _ in SPLITS
    for pair in itertools.product(range(3), repeat=2)
]
ALL_MAPS = list(itertools.product(range(3), repeat=4))
EXACT = pytest.mark.parametrize(
    ("oracle", "members"),
    [
        (Enumeration(STUMPS), ALL_STUMPS),
        (Structured(STUMPS), ALL_STUMPS),
        (Enumeration(PER_CONTEXT), ALL_MAPS),
        (Structured(PER_CONTEXT), ALL_MAPS),
    ],
    ids=["listed stumps", "stumps", "listed maps", "maps"],
)
ONE_HOT = np.eye(4, dtype=np.float32)


def brute_force(members, costs):
    return list(min(members, key=lambda arms: costs[range(4), arms].sum()))


def best_arm_in_each_context(contexts, costs):
    arms = (contexts.T @ costs).argmin(axis=1)
    return lambda context: arms[context.argmax()]


class Signs(cb_gym.RandomProblem):
    """The right one of three arms is a linear function of the context."""

    def __init__(self, arm_features):
        self.spec = cb_gym.Spec(3, (3, 2) if arm_features else (3,))

    def draw(self, rng, rounds):
        contexts = rng.normal(size=(len(rounds), *self.spec.context_shape))
        scores = contexts[:, :, 0] if contexts.ndim == 3 else contexts
        return cb_gym.Block(contexts, scores < scores.max(axis=1, keepdims=True))


@EXACT
@given(seed=st.integers(0, 999), keeps_advice=st.booleans())
def test_a_call_finds_the_policy_that_brute_force_does(oracle, members, seed, keeps_advice):
    costs = np.random.default_rng(seed).normal(size=(4, 3))
    with pytest.MonkeyPatch.context() as patch:
        if not keeps_advice:
            patch.setattr(exact, "MOST_KEPT_BETWEEN_CALLS", 0)
        policy, arms = oracle.solver(Sample(ONE_HOT, np.ones(4)), SPEC, 0)(costs)
    assert arms.tolist() == brute_force(members, costs)
    assert oracle.advise(policy, ONE_HOT, SPEC)[:, 0].tolist() == arms.tolist()


@EXACT
def test_running_sums_stay_as_good_as_brute_force(oracle, members):
    agent = EpsilonGreedyERM(gamma=0, oracle=oracle, trust_range=True)
    rng, costs = np.random.default_rng(0), 0
    agent.reset(SPEC)
    for _ in range(150):
        context, (arm, masked, _) = rng.integers(4), rng.permutation(3)
        mask = (np.arange(3) != masked) | (rng.random() < 0.7)
        loss, probability = rng.random(2)
        agent.update(Decision(arm, probability, ONE_HOT[context], mask), loss)
        costs = costs + np.outer(ONE_HOT[context], ~mask + np.eye(3)[arm] * loss / probability)
        arms = [agent.probabilities(each).argmax() for each in ONE_HOT]
        least = costs[range(4), brute_force(members, costs)].sum()
        assert costs[range(4), arms].sum() == pytest.approx(least)


def test_least_squares_is_ridge_regression_on_standardised_features():
    rng = np.random.default_rng(0)
    contexts = (rng.normal(size=(60, 4)) * [1, 1e4, 1e-3, 0] + 5).astype(np.float32)
    counts, costs = rng.integers(1, 4, 60).astype(float), rng.normal(size=(60, 3))
    features = StandardScaler().fit_transform(contexts.astype(float), sample_weight=counts)
    ridge = Ridge(alpha=2).fit(features, costs / counts[:, None], sample_weight=counts)
    _, arms = LeastSquares(ridge=2).solver(Sample(contexts, counts), SPEC, 0)(costs)
    assert arms.tolist() == ridge.predict(features).argmin(axis=1).tolist()


@pytest.mark.parametrize("name", ["explore-first", "iltcb"])
def test_a_plain_function_plays_as_the_oracle_that_it_equals(name):
    env, calls = gym.make("cb_gym/Experts-v0", n_contexts=3), []

    def counted(contexts, costs):
        calls.append(len(contexts))
        return best_arm_in_each_context(contexts, costs)

    own = cb_agents.make(name, oracle=Custom(counted, n_policies=4**3))
    built_in = cb_agents.make(name, policies="per-context")
    assert actions_of(own, env, 300) == actions_of(built_in, env, 300)
    assert own.counters() == built_in.counters() == {"oracle_calls": len(calls)}
    assert max(calls) == 3


def test_refits_together_read_a_few_times_the_history():
    sizes = []
    agent = EpsilonGreedyERM(oracle=lambda x, costs: sizes.append(len(x)) or (lambda context: 0))
    summary = cb_gym.run(Signs(False), agent, 5000, seeds=1).summary()
    assert summary.oracle_calls[0] == len(sizes) < 30
    assert 4000 <= max(sizes) < sum(sizes) < 5 * 5000


@pytest.mark.parametrize("name", ORACLE_AGENTS)
@pytest.mark.parametrize(
    ("oracle", "arm_features"),
    [
        ("linear", False),
        ("linear", True),
        ("online", False),
        (LogisticRegression(), False),
        (make_pipeline(StandardScaler(), Ridge()), True),
        (Ridge(), False),
    ],
    ids=["linear", "shared linear", "online", "classifier", "pipeline", "regressor"],
)
def test_an_approximate_oracle_learns(name, oracle, arm_features):
    agent = cb_agents.make(name, oracle=oracle)
    curve = cb_gym.run(Signs(arm_features), agent, 1000, seeds=1).runs[0].curve
    # Guessing loses 2/3.
    assert (curve.loss[-1] - curve.loss[49]) / 500 < 0.3


@pytest.mark.parametrize("oracle", [LassoCV(), MultiTaskLasso(alpha=0.001)], ids=repr)
@pytest.mark.parametrize("played", [False, True], ids=["every arm's cost", "played arms' losses"])
def test_a_regressor_may_take_only_one_output_or_only_several(oracle, played):
    contexts = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    sample = Sample(contexts, np.ones(40), np.ones((40, 3)) if played else None)
    _, arms = Estimator(oracle).solver(sample, cb_gym.Spec(3, (3,)), 0)(contexts.astype(float))
    assert arms.tolist() == contexts.argmin(axis=1).tolist()


@pytest.mark.parametrize("oracle", ["linear", "tree", KNeighborsRegressor(), LogisticRegression()])
def test_an_approximate_oracle_needs_no_features(oracle):
    agent, losses = EpsilonGreedyERM(gamma=0.3, oracle=oracle), [0.9, 0.1, 0.8]
    agent.reset(cb_gym.Spec(3, (0,)), seed=0)
    for _ in range(60):
        agent.update(decision := agent.act([]), losses[decision.action])
    np.testing.assert_allclose(agent.probabilities([]), [0.1, 0.8, 0.1])


@pytest.mark.parametrize("name", ORACLE_AGENTS)
def test_a_class_too_large_to_list_picks_its_own_oracle(name):
    agent = cb_agents.make(name, policies="per-context")
    summary = cb_gym.run("cb_gym/Experts-v0(gap=0.8)", [agent, "uniform"], 30_000, 1).summary()
    assert summary.class_regret[0] < summary.class_regret[1] / 4
    with pytest.raises(cb_gym.InputError, match=r"10\^19 policies .* ERM oracle"):
        cb_gym.run("cb_gym/Experts-v0", "policy-elimination(policies='per-context')")


@pytest.mark.parametrize("name", ORACLE_AGENTS)
def test_an_agent_with_the_linear_oracle_can_be_saved(name, tmp_path):
    env, agent = cb_gym.BanditEnv(Signs(False)), cb_agents.make(name, oracle="linear")
    unbroken, calls = actions_of(agent, env, 200), agent.counters()
    agent.reset(env, rounds=200, seed=0)
    play(agent, env, 120, seed=0)
    agent.save(tmp_path / "agent")
    loaded = cb_agents.load(tmp_path / "agent", resume=True)
    assert [decision.action for decision in play(loaded, env, 80)] == unbroken[120:]
    assert loaded.counters() == calls


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"oracle": "liner"}, "Did you mean 'linear'"),
        ({"oracle": "linear", "policies": "stumps"}, "not both"),
        ({"oracle": "structured"}, "stumps"),
        ({"oracle": Ridge}, "not its class"),
        ({"oracle": KMeans()}, "classifier or regressor"),
        ({"oracle": lambda contexts, costs: 2}, "must return a function"),
        ({"oracle": lambda contexts, costs: lambda x: 9}, "oracle returned.*arm 9"),
        ({"policies": []}, "empty"),
        ({"policies": [lambda x: [0.25] * 4]}, "must return one arm"),
        ({"policies": "per-context"}, "discrete contexts"),
    ],
)
def test_a_bad_oracle_is_refused(settings, message):
    with pytest.raises(cb_gym.InputError, match=message):
        cb_gym.run("ContextualBandit-v0", ILTCB(**settings), rounds=20, seeds=1)


@pytest.mark.parametrize(
    ("oracle", "stack"),
    [
        (Enumeration(STUMPS), [27]),
        (Enumeration(STUMPS), [-1]),
        (Structured(STUMPS), [[3, 0, 0]]),
        (Structured(STUMPS), [[0, 0, 3]]),
        (LeastSquares(), np.zeros((1, 3, 4))),
    ],
)
def test_a_saved_policy_outside_the_class_is_refused(oracle, stack):
    keeper = Keeper({"best": np.array(stack)})
    with pytest.raises(cb_gym.InputError, match="damaged"):
        oracle.keep_policies(keeper, "best", oracle.no_policies(SPEC), SPEC)
