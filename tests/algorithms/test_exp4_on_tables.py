"""The EXP4 family over cells, and over classifiers and trained agents."""

import itertools
import math
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import actions_of, play
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import cb_agents
import cb_gym
from cb_agents import EXP4, EXP3Policies
from cb_gym.policies import AdviceTable, Cells, Experts, PerContext, Stumps, Union, resolve_policies

pytestmark = pytest.mark.filterwarnings("ignore:.*decides the label")

K = 3
ONE_HOT = np.eye(4, dtype=np.float32)


def table(data, **settings):
    return gym.make("cb_gym/Table-v0", data=data, **settings)


def rounds_with_masks(count=150):
    rng = np.random.default_rng(0)
    for t in range(count):
        yield rng.integers(4), np.arange(K) != (t % 7), rng.random(K) * (rng.random() < 0.8)


@pytest.mark.parametrize(
    ("name", "settings", "horizon"),
    [
        *itertools.product(["exp4", "exp4-ix", "exp4p"], [{}], [150, None]),
        ("exp4", {"eta": 30.0}, None),  # Weights underflow, and are rebuilt.
    ],
)
def test_cells_give_the_probabilities_of_their_listed_maps(name, settings, horizon):
    maps = np.array([*itertools.product(range(K), repeat=4)]).T
    factored, listed = (
        cb_agents.make(name, policies=each, **settings)
        for each in (Cells(K, ONE_HOT), AdviceTable(maps))
    )
    for agent in (factored, listed):
        agent.reset(cb_gym.Spec(K, (4,), masked=True), rounds=horizon, seed=0)
    for cell, mask, losses in rounds_with_masks():
        p = [agent.probabilities_many(ONE_HOT) for agent in (factored, listed)]
        np.testing.assert_allclose(*p, rtol=1e-7, atol=1e-100)
        decision = listed.act(ONE_HOT[cell], mask)
        factored.update(factored.act(ONE_HOT[cell], mask), losses[decision.action])
        listed.update(decision, losses[decision.action])


@pytest.mark.parametrize(("eta", "horizon"), [(None, 150), (None, None), (20.0, None)])
def test_a_union_is_exp4_with_a_share_for_each_partition(eta, horizon):
    cells = Cells(K, [*ONE_HOT, ONE_HOT[0] + ONE_HOT[1], ONE_HOT[2] + ONE_HOT[3]], counts=(4, 2))
    agent = EXP4(Union([cells, Stumps(K, [0], [0.5])]), eta=eta)
    agent.reset(cb_gym.Spec(K, (4,), masked=True), rounds=horizon, seed=0)
    advice, prior = [], []
    for share, cell_of in [(0.25, [0, 1, 2, 3]), (0.25, [0, 0, 1, 1]), (0.5, [1, 0, 0, 0])]:
        maps = np.array([*itertools.product(range(K), repeat=max(cell_of) + 1)])
        advice += [*maps[:, cell_of]]
        prior += [share / len(maps)] * len(maps)
    advice, charges = np.array(advice), np.zeros(len(prior))
    for t, (cell, mask, losses) in enumerate(rounds_with_masks(), 1):
        rate = eta or math.sqrt(2 * math.log(4 * K**4) / (K * (horizon or t)))
        p = np.bincount(advice[:, cell], prior * np.exp(-rate * (charges - charges.min())))
        np.testing.assert_allclose(agent.probabilities(ONE_HOT[cell]), p / p.sum(), 1e-7, 1e-100)
        arm = (decision := agent.act(ONE_HOT[cell], mask)).action
        agent.update(decision, losses[arm])
        charges += (advice[:, cell] == arm) * losses[arm] / decision.probability
        charges += ~mask[advice[:, cell]]


def test_too_many_maps_to_list_are_factored_or_refused():
    spec = cb_gym.Spec(K, (40,))
    (agent := EXP4(PerContext(K, 40), eta=math.log(2))).reset(spec)
    agent.update(cb_gym.Decision(0, 1.0, np.eye(40)[7]), 1)
    assert agent.probabilities_many(np.eye(40)[6:8]) == pytest.approx(
        np.array([[1 / 3] * 3, [0.2, 0.4, 0.4]])
    )
    with pytest.raises(cb_gym.InputError, match=r"too large to list.*exp4"):
        EXP3Policies("cells").reset(gym.make("cb_gym/Digits-v0"))
    with pytest.raises(cb_gym.InputError, match=r"Cells\.fit"):
        EXP4("cells").reset(spec)


def test_cells_are_found_without_labels_and_in_any_units():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=300)
    x = np.eye(3)[groups] + rng.normal(0, 0.05, (300, 3))
    found = Cells.fit(x * [1, 1e6, 1e-6], K, 3).cells(x * [1, 1e6, 1e-6])[:, 0]
    assert len({*zip(groups, found, strict=True)}) == len({*found}) == 3
    one, other = (Cells.of(table((x, y))) for y in (groups, rng.permutation(groups)))
    np.testing.assert_array_equal(one.centres, other.centres)
    assert Cells.fit(np.eye(3)[groups], K, 10).n_cells == 3


def test_the_default_is_good_where_either_cells_or_stumps_are():
    summary = cb_gym.run("cb_gym/Digits-v0", ["exp4", "exp4(policies='stumps')"], seeds=5).summary()
    assert summary.loss[0] < 0.55
    assert summary.class_loss[1] > 0.79  # Two of ten digits.
    x = np.random.default_rng(0).random((4000, 40))
    agents = ["exp4", "exp4(policies='cells')"]
    summary = cb_gym.run(table((x, x[:, 0] > 0.5)), agents, seeds=1).summary()
    assert summary.loss[0] < 0.15 < 0.25 < summary.loss[1]


def test_an_agent_keeps_its_cells_and_not_the_tables_rows(tmp_path):
    env, agent = gym.make("cb_gym/Digits-v0"), EXP4()
    agent.reset(env, rounds=300, seed=0)
    play(agent, env, 200, seed=0)
    agent.save(tmp_path / "agent.npz")
    contexts = env.unwrapped.problem.block(1, 0, 50).contexts
    for kept in (cb_agents.load(tmp_path / "agent.npz"), pickle.loads(pickle.dumps(agent))):
        assert kept.spec.clusters._sample is None
        np.testing.assert_array_equal(*(a.probabilities_many(contexts) for a in (kept, agent)))


def test_cells_play_alike_by_hand_and_in_the_runner(tmp_path):
    env = gym.make("cb_gym/Wine-v0")
    cb_gym.run(env, "exp4", seeds=1, logs=tmp_path)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    assert log.actions.tolist() == actions_of(EXP4(), env, 178)
    assert isinstance(cb_gym.warm_start("exp4", log).policy_class, Union)


def test_class_loss_is_that_of_the_agents_own_best_policy():
    env = table((np.arange(10.0), list("aaaabbbccc")))
    agents = {"two": EXP4("stumps"), "one": "exp3", "none": "uniform", "oracle": "explore-first"}
    for against in (None, "constants"):
        results = cb_gym.run(env, agents, seeds=2, against=against)
        np.testing.assert_allclose(results.summary().class_loss, [0.3, 0.6, np.nan, 0.3])
    assert "Class loss" in results._repr_html_()
    assert "class_loss" in repr(results)
    published = cb_gym.run("cb_gym/MultiArmed-v0", "exp4", rounds=50, seeds=1).summary()
    losses = gym.make("cb_gym/MultiArmed-v0").unwrapped.problem.block(0, 0, 50).losses
    assert published.class_loss[0] == pytest.approx(losses.mean(axis=0).min())


def customers(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.normal(5e4 + 1e4 * seed, 1e4, count),
            "town": rng.choice([" Oslo", "Rome", "Bern"], count),
            "member": rng.choice(["Yes", "No"], count),
            "floor": rng.choice([1, 7, 1000], count),
        }
    )
    is_pro = (frame.income > 6e4) & (frame.town != " Oslo")
    plans = np.where(frame.member == "Yes", "club", np.where(is_pro, "pro", "basic"))
    return frame, np.where(frame.floor == 7, "basic", plans)


def advised_names(policies, env, frame):
    spec = cb_gym.Spec.of(env)
    advice = resolve_policies(policies, spec).advise(spec.encoder.transform(frame))
    return advice if advice.ndim == 3 else np.array(spec.arm_names)[advice]


def test_experts_advise_what_they_would_say_of_the_tables_own_rows():
    (past, y), (future, labels) = customers(300, 0), customers(200, 1)
    labels[0] = "a plan that no expert knows"
    env = table(future[future.columns[::-1]].assign(plan=labels), label="plan")
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town", "member", "floor"]),
        (StandardScaler(), ["income"]),
    )
    model = make_pipeline(columns, LogisticRegression()).fit(past, y)
    earlier = table(past.assign(plan=y), label="plan")
    agent = cb_gym.run(earlier, "linucb", seeds=1, keep_agents=True).agent()
    advice = advised_names([model, agent, lambda x: 0], env, future)
    assert advice[:, 0].tolist() == model.predict(future).tolist()
    records = future.to_dict("records")
    assert advice[:, 1].tolist() == [agent.act(each, deterministic=True).arm for each in records]
    assert set(advice[:, 2]) == {labels[0]}
    soft = advised_names(Experts([model], probabilities=True), env, future)[:, 0]
    np.testing.assert_allclose(soft[:, 1:], model.predict_proba(future), atol=1e-5)


def test_a_classifier_of_arrays_gets_the_numbers_that_it_was_fitted_on():
    x = np.random.default_rng(0).normal(100, 10, (50, 1))
    env = table((x, y := x[:, 0] > 100))
    contexts = (spec := cb_gym.Spec.of(env)).encoder.transform(
        pd.DataFrame(x, columns=spec.feature_names)
    )
    with pytest.raises(cb_gym.InputError, match=r"raw=True.*raw=False"):
        resolve_policies([DecisionTreeClassifier().fit(x, y)], spec)
    raw = Experts([DecisionTreeClassifier().fit(x, y)], raw=True).on(spec)
    scaled = Experts([DecisionTreeClassifier().fit(contexts, y)], raw=False).on(spec)
    assert raw.advise(contexts)[:, 0].tolist() == scaled.advise(contexts)[:, 0].tolist() == [*y]


def test_experts_are_frozen_and_saved_with_what_they_learned(tmp_path):
    env = gym.make("cb_gym/Wine-v0")
    trained = cb_gym.run(env, "linucb", seeds=1, keep_agents=True).agent()
    agent = EXP4([trained, lambda x: 0])
    trained.reset(env)
    results = cb_gym.run(env, agent, seeds=1, keep_agents=True, delay=3)
    assert results.summary().class_loss[0] < 0.1
    results.agent().save(tmp_path / "agent.npz")
    loaded = cb_agents.load(tmp_path / "agent.npz", allow_pickle=True)
    contexts = env.unwrapped.problem.block(1, 0, 50).contexts
    np.testing.assert_array_equal(
        *(a.probabilities_many(contexts) for a in (loaded, results.agent()))
    )


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([LogisticRegression()], "no fitted classifier"),
        ([EXP4()], "yet to learn"),
        (RandomForestClassifier(2).fit(np.eye(13)[:2], [0, 1]), "a list of"),
        ([LogisticRegression().fit(np.eye(13)[:2], ["x", "y"])], "label 'x' is none of the arms"),
        ([LogisticRegression().fit(np.eye(2), [0, 1])], "reads 2 features"),
        ([LogisticRegression().fit(pd.DataFrame({"age": [0, 1]}), [0, 1])], "column 'age'"),
    ],
)
def test_an_expert_that_does_not_fit_is_refused(policies, message):
    with pytest.raises(cb_gym.InputError, match=message):
        EXP4(policies).reset(table((np.eye(13), np.arange(13) % 2)))
