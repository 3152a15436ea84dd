"""What `create` settles: the floor, the units and bounds of rewards, and a file that exists."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import cb_agents
import cb_gym
from cb_gym import Decider, Encoder, InputError, Spec

RECORD = {"age": 70, "town": "Oslo"}


@pytest.mark.parametrize(
    ("agent", "floor", "least"),
    [("linucb", None, 0.025), ("linucb", 0, 0), ("linucb(floor=0.2)", None, 0.1)],
)
def test_there_is_a_floor_unless_it_is_declined(create, agent, floor, least):
    decider = create(agent, floor=floor)
    for _ in range(30):
        decision = decider.decide()
        decider.reward(decision.id, decision.arm == "a")
    assert decider.probabilities()["b"] == pytest.approx(least)


def test_a_trained_agent_gets_the_floor_too(create, trained):
    chances = [*create(trained, None).probabilities(RECORD).values()]
    assert chances == pytest.approx(0.025 + 0.95 * trained.probabilities(RECORD))


@pytest.mark.parametrize(
    ("miss", "settings"),
    [
        (0, {}),
        (0, {"reward_range": (0, 1)}),
        (0, {"timeout": 60}),
        (-1, {}),
        (-1, {"reward_range": (-1, 0)}),
        (-1, {"timeout": 60}),
    ],
)
def test_hits_and_misses_need_no_offset(create, trained, customers, clock, miss, settings):
    """The first reward is 0, which could be either."""
    decider, told = create(trained, None, **settings), create(trained, None, offset=1)
    other = Decider(decider.path)
    for at, record in enumerate(customers[:40].to_dict("records")):
        for each, least in ((decider, miss), (told, 0)):
            arm = ["basic", "pro"][at % 2]
            hit = arm == record["plan"] if at else miss == -1
            each.reward(each.decide(record, [arm]).id, least + hit)
    assert other.rewards_learned == 40
    assert other.probabilities(RECORD) == told.probabilities(RECORD)
    if "timeout" in settings:
        decider.decide(RECORD)
        clock.now += 60
        assert decider.log().outcomes[-1] == miss


@pytest.mark.parametrize("learner", ["fit_policy", "squarecb", "exp3"])
def test_an_observed_range_is_no_bound(create, learner):
    rng = np.random.default_rng(0)
    orders = pd.DataFrame({"age": rng.integers(18, 73, 100), "arm": rng.choice(["a", "b"], 100)})
    orders = orders.assign(reward=np.linspace(0, 499, 100), probability=0.5)
    if learner == "fit_policy":
        agent = cb_gym.fit_policy(orders, holdout=0)
    else:
        agent = cb_gym.warm_start(learner, orders, loss_range=(-499, 0))
    decider = create(agent, None)
    for reward in (520, -30):
        assert decider.reward(decider.decide({"age": 31}).id, reward)
    assert (decider.rewards_learned, decider.log().outcomes.tolist()) == (2, [520, -30])
    if learner != "fit_policy":  # That has played no rounds, so two rewards are too few to tell.
        with pytest.raises(InputError, match="times the largest"):
            decider.reward(decider.decide({"age": 31}).id, 1.7e9)


def test_among_costs_the_reward_of_a_miss_must_be_given(create):
    (agent := cb_agents.make("ucb1")).reset(Spec(2, (0,), loss_range=(3, 40)))
    with pytest.raises(InputError, match="Give default_reward="):
        create(agent, timeout=60)


FIRST = {"agent": "squarecb", "arms": ["a", "b"], "floor": 0.1, "timeout": 60, "durable": False}


@pytest.mark.parametrize(
    "change",
    [
        {"agent": "auto"},
        {"agent": "squarecb(gamma_scale=3)"},
        {"arms": ["a", "b", "c"]},
        {"floor": 0},
        {"timeout": 3600},
        {"default_reward": -1},
        {"reward_range": (0, 1)},
        {"offset": 1},
        {"slate": 2},
        {"action_range": (0, 1)},
        {"encoder": Encoder.fit(pd.DataFrame({"age": [1.5, 2.5]}))},
        {"seed": 5},
        {"durable": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_setting_is_refused_by_name(tmp_path, change):
    Decider.create(tmp_path / "offers.db", **FIRST).close()
    with pytest.raises(
        InputError, match=rf"offers\.db exists, and has {next(iter(change))}=[^;]*$"
    ):
        Decider.create(tmp_path / "offers.db", **FIRST | change, exist_ok=True)


def test_the_same_call_works_again_and_from_many_workers(tmp_path, trained, customers):
    calls = [
        FIRST | {"arms": ("a", "b"), "reward_range": (0, np.inf), "slate": 2, "seed": 1},
        {"agent": trained, "timeout": 60, "default_reward": 0},
        {"agent": "uniform", "action_range": (1, 2)},
        {"agent": "linucb", "arms": [1, 2], "encoder": Encoder.fit(customers, drop="plan")},
    ]

    def work(at):
        settings = calls[at // 4] | {"durable": False, "exist_ok": True}
        with Decider.create(tmp_path / f"{at // 4}.db", **settings) as decider:
            return decider.reward(decider.decide(RECORD).id, 1 if at > 3 else [1, 0])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [*range(16), *range(16)]))
