"""What a context holds is no mode: its parts read alike, and any agent of numbers gets a view."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import needs_rl
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, InputError, SparseRows, Spec

pytestmark = pytest.mark.filterwarnings("ignore:.* reads only numbers")
NEURAL = pytest.param("neural-linear", marks=needs_rl)
OF_NUMBERS = ["forest", "kernel-ucb", NEURAL, "squarecb(model='trees')"]


def shop(rounds, seed=0, count=4, dearer=0.0):
    """A buyer takes an item whose price is near their budget, which no linear model can say."""
    rng, query = np.random.default_rng(seed), np.repeat(np.arange(rounds), count)
    budget, price = rng.uniform(0, 10, rounds)[query], rng.uniform(0, 10, len(query))
    price += dearer * (np.arange(len(query)) % count == 0)
    return pd.DataFrame(
        {
            "query": query,
            "budget": budget,
            "price": price,
            "brand": rng.choice(["a", "b"], len(query)),
            "bought": (abs(price - budget) < 1.5) * 1,
        }
    )


def env_of(table, **settings):
    return gym.make("cb_gym/Table-v0", data=table, round_id="query", rewards="bought", **settings)


def best_rate(table):
    return table.groupby("query").bought.max().mean()


def test_every_type_of_context_has_the_same_four_parts():
    values = np.float32([[1, 0, 2], [0, 3, 0]])
    plain = Spec(2, (3,)).contexts.parts(values)
    assert plain.numbers.tolist() == values.tolist()
    assert plain.sparse.size == plain.arm_numbers.size == plain.arm_sparse.size == 0
    assert Spec(2, (2, 3)).contexts.parts(values[None]).arm_numbers[0].tolist() == values.tolist()

    mixed = Spec(2, (3,), sparse=True, dense_part=([0, 1], None))
    numbers, rest, *_ = mixed.contexts.parts(sparse.csr_array(values))
    assert numbers.tolist() == [[1, 0], [0, 3]]
    assert rest.toarray().tolist() == [[0, 0, 2], [0, 0, 0]]

    spec = Spec.offering(3, {"age": "number", "town": "category"}, {"tags": ("weighted", 2)})
    arms = [{"id": 7, "tags": {"x": 0.5, "y": 2}}, {"id": 8, "tags": {"x": 3}}]
    offered = spec.contexts.parts(spec.candidates.read({"age": 31, "town": "Oslo"}, arms, 3)[None])
    assert (offered.numbers.tolist(), offered.sparse.values.tolist()) == ([[31]], [1])
    own = offered.arm_sparse.tocsr()
    # Each arm's id counts 1 with itself, and the tag "x" is one feature in both.
    assert (own @ own.T).toarray().tolist() == [[5.25, 1.5, 0], [1.5, 10, 0], [0, 0, 0]]


@pytest.mark.parametrize("has_sample", [False, True])
def test_a_projection_of_words_leaves_the_numbers_beside_them_as_they_are(has_sample):
    rng = np.random.default_rng(0)
    numbers, words = rng.normal(size=(300, 2)), sparse.random_array((300, 998), density=0.01, rng=0)
    rows = sparse.hstack([words, sparse.csr_array(numbers)]).tocsr()
    sample = rows if has_sample else None
    spec = Spec(2, (1000,), sparse=True, dense_part=([998, 999], None), sample=sample)
    seen = spec.projected(8).projection(SparseRows.of(rows))
    rest = sparse.hstack([words, sparse.csr_array((300, 2))])
    alone = Spec(2, (1000,), sparse=True, sample=rest if has_sample else None)
    assert np.array_equal(seen[:, :2], np.float32(numbers))
    expected = alone.projected(8).projection(SparseRows.of(rest))
    assert np.allclose(seen[:, 2:], expected, atol=1e-5)


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_an_agent_of_numbers_learns_among_candidates_and_takes_more_of_them(name, tmp_path):
    with pytest.warns(CBGymWarning, match="sees each category of the candidates hashed into 64"):
        results = cb_gym.run(env_of(shop(2500)), name, seeds=1, keep_agents=True, progress=False)
    results.agent().save(tmp_path / "agent.npz")
    agent, wider = cb_agents.load(tmp_path / "agent.npz"), shop(300, seed=1, count=7)
    assert -cb_gym.score(env_of(wider), agent).loss > 0.85 * best_rate(wider)
    arms = [{"id": f"item-{price}", "price": price, "brand": "a"} for price in (0, 9, 4)]
    assert agent.act({"budget": 4.2}, arms=arms, deterministic=True).action == 2


@pytest.mark.parametrize("model", ["trees", "kernel", "neighbours", "network", "network-ridge"])
def test_room_for_many_more_candidates_changes_nothing_that_was_learned(model):
    if model.startswith("network"):
        pytest.importorskip("torch")
    name = f"squarecb(model={model!r})"
    agent = cb_gym.run(env_of(shop(200)), name, seeds=1, keep_agents=True, progress=False).agent()
    arms = [{"price": price, "brand": "a"} for price in (1, 5, 9)]
    before = agent.expected_losses({"budget": 5}, arms=arms)
    agent.make_room(500)
    assert np.ptp(before) > 0
    assert agent.expected_losses({"budget": 5}, arms=arms) == pytest.approx(before)


def test_a_run_of_such_an_agent_plays_as_act_and_update_do():
    env = env_of(shop(200))
    fused = cb_gym.run(env, "forest", seeds=1, progress=False).summary().loss[0]
    agent, losses = cb_agents.make("forest"), []
    agent.reset(env, rounds=200, seed=0)
    for number in range(200):
        decision = agent.act(env.reset(seed=None if number else 0)[0])
        losses.append(-env.step(decision.action)[1])
        agent.update(decision, losses[-1])
    assert np.mean(losses) == pytest.approx(fused)


def test_such_an_agent_learns_from_late_losses_alike_in_workers():
    env, settings = env_of(shop(800)), {"seeds": 2, "delay": cb_gym.Delay(20), "progress": False}
    here, in_workers = (
        cb_gym.run(env, ["forest", "uniform"], jobs=jobs, **settings).summary() for jobs in (1, 2)
    )
    assert here.loss.tolist() == in_workers.loss.tolist()
    losses = here.set_index("agent").loss
    assert losses["forest"] < 1.25 * losses["uniform"]


@pytest.mark.parametrize("settings", [{"slate": 2}, {"spend": "price", "budget": 4.0}])
def test_such_an_agent_plays_slates_and_keeps_a_budget(settings):
    env = env_of(shop(1500).assign(size=lambda rows: rows.price), **settings)
    own, blind = (
        cb_gym.run(env, name, seeds=1, progress=False).summary() for name in ("forest", "uniform")
    )
    assert own.loss[0] < 1.25 * blind.loss[0]
    assert "spend" not in settings or own.spend[0] < 4.2


def test_one_that_keeps_something_for_each_place_refuses_more_and_stays_whole():
    agent = cb_agents.make("squarecb", model=ExtraTreesRegressor(5))
    agent.reset(Spec.offering(2, arms={"price": "number"}), seed=0)
    arms = [{"price": price} for price in range(3)]
    with pytest.raises(InputError, match="takes 2 candidates, not 3"):
        agent.act(None, arms=arms)
    assert agent.probabilities(None, arms=arms[:2]).tolist() == [0.5, 0.5]


def test_a_decider_refuses_more_candidates_than_its_agent_takes_and_goes_on(tmp_path):
    with cb_gym.Decider.create(tmp_path / "shop.db", "reinforce(hidden=4)") as decider:
        with pytest.raises(InputError, match="takes 32 candidates, not 33"):
            decider.decide({}, [{"id": at, "price": at} for at in range(33)])
        assert decider.decide({}, [{"id": 5, "price": 1}]).arm == 5
        assert len(decider.decisions()) == 1


def test_such_an_agent_serves_a_decider_and_learns_from_its_log(tmp_path):
    table, bought = shop(1500), []
    with cb_gym.Decider.create(tmp_path / "shop.db", "forest", seed=0, durable=False) as decider:
        for _, rows in table.groupby("query"):
            arms = rows[["price", "brand"]].to_dict("records")
            decision = decider.decide({"budget": rows.budget.iloc[0]}, arms)
            bought.append(int(rows.bought.iloc[decision.arm]))
            decider.reward(decision.id, bought[-1])
        log = decider.log()
    assert np.mean(bought[-500:]) > 0.8 * best_rate(table)
    taught = cb_gym.warm_start("kernel-ucb", log)
    assert taught.act({"budget": 8}, arms=[{"price": 1}, {"price": 8}], deterministic=True).arm == 1


def test_an_outcome_model_of_scikit_learn_reads_the_numbers_of_candidates(tmp_path):
    cb_gym.run(env_of(table := shop(2000)), "uniform", seeds=1, logs=tmp_path, progress=False)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    agent = cb_gym.warm_start("forest", log)
    direct = cb_gym.evaluate(log, agent, model="forest")["dm"].value
    assert -direct == pytest.approx(best_rate(table), abs=0.15)


def test_a_score_on_another_table_of_candidates_reads_it_in_the_agents_own_units():
    agent = cb_gym.run(env_of(shop(4000)), "auto", seeds=1, keep_agents=True).agent()
    dearer = shop(400, seed=1, dearer=100)  # Its prices are standardised quite otherwise.
    tested = cb_gym.score(env_of(dearer), agent)
    assert tested.rounds == 400
    assert -tested.loss > 0.8 * best_rate(dearer)


def test_a_log_of_candidates_loses_a_field_that_restates_the_outcome():
    rng, spec = np.random.default_rng(0), Spec.offering(2, {"age": "number", "paid": "category"})
    rewards = rng.integers(2, size=400)
    context = {"age": rng.normal(size=400), "paid": rewards}
    rows = spec.candidates.contexts(np.ones((400, 2), bool), np.tile([0, 1], (400, 1)), context)
    played = rng.integers(2, size=400), np.full(400, 0.5)
    log = cb_gym.Log(rows, *played, rewards=rewards, candidates=spec.candidates)
    with pytest.warns(CBGymWarning, match="recorded after the action: paid[.]"):
        agent = cb_gym.warm_start("greedy", log)
    paid, unpaid = (agent.expected_losses({"age": 0, "paid": x}, arms=[0, 1]) for x in (1, 0))
    assert paid == pytest.approx(unpaid, abs=0.05)
