import ast
import importlib
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FixedMeans, Parity, actions_of, small_lecture_env
from sklearn import datasets

import cb_agents
import cb_gym
from cb_agents import EXP4, Decision, Uniform
from cb_gym import CBGymWarning, InputError

CONTEXT = np.zeros(3, np.float32)


@pytest.fixture
def agent():
    agent = EXP4()
    agent.reset(small_lecture_env(), rounds=100, seed=0)
    return agent


@pytest.mark.parametrize(
    ("context", "mask", "message"),
    [
        (np.zeros(2), None, r"shape \(3,\), not \(2,\)"),
        ([0, np.nan, 0], None, r"NaN .* at \[1\]"),
        ("abc", None, "must be numbers"),
        (CONTEXT, [1, 1], "each of 4 arms"),
        (CONTEXT, [2, 0, 0, 0], "only 0 and 1"),
    ],
)
def test_a_bad_round_is_refused(agent, context, mask, message):
    with pytest.raises(InputError, match=message):
        agent.act(context, mask)


@pytest.mark.parametrize("loss", [-0.1, 1.5, np.nan, np.inf])
def test_a_loss_outside_the_range_is_refused(agent, loss):
    with pytest.raises(InputError, match=r"outside the declared range \[0, 1\]"):
        agent.update(agent.act(CONTEXT), loss)


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (Decision(-1, 0.5, CONTEXT), r"0\.\.3"),
        (Decision(10**9, 0.5, CONTEXT), r"0\.\.3"),
        (Decision(0, 0.0, CONTEXT), "probability"),
        (Decision(0, 0.5, np.zeros(99)), "shape"),
        (Decision(0, 0.5, CONTEXT, np.array([0, 1, 1, 1])), "not allowed"),
        (0, "takes a Decision"),
    ],
)
def test_an_impossible_decision_is_refused(agent, decision, message):
    with pytest.raises(InputError, match=message):
        agent.update(decision, 0.5)


def test_an_agent_must_be_reset_first():
    with pytest.raises(InputError, match="Call reset"):
        Uniform().act(CONTEXT)


def test_an_action_of_several_numbers_is_refused():
    env = gym.make("Pendulum-v1").unwrapped
    env.action_space = gym.spaces.Box(0, 1, (2,))
    with pytest.raises(InputError, match=r"Box.*\(2,\)"):
        Uniform().reset(env)


def test_unknown_names_get_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'uniform'"):
        cb_agents.make("unifrom")
    with pytest.raises(InputError, match="Did you mean 'eta'"):
        cb_agents.make("exp4", etaa=1)


def test_losses_are_scaled_from_the_declared_range():
    class Stretched(FixedMeans):
        def __init__(self):
            super().__init__()
            self.spec = cb_gym.Spec(2, (2,), loss_range=(-4, 4), bounds=(0, 1))

        def draw(self, rng, rounds):
            block = super().draw(rng, rounds)
            return cb_gym.Block(block.contexts, 8 * block.losses - 4)

    stretched, plain = cb_gym.BanditEnv(Stretched()), cb_gym.BanditEnv(FixedMeans())
    assert actions_of(EXP4(), stretched, 200) == actions_of(EXP4(), plain, 200)


def test_arms_are_drawn_with_their_probabilities(agent):
    context = np.array([0.3, -0.8, 0.5])
    p, draws = agent.probabilities(context), 10_000
    counts = np.bincount([agent.act(context).action for _ in range(draws)], minlength=4)
    assert np.all(np.abs(counts - draws * p) <= 4 * np.sqrt(draws * p * (1 - p)))


def trained(env, name, rounds=None):
    if name in ("ppo", "dqn") and not find_spec("stable_baselines3"):
        pytest.skip("It needs the rl extra.")
    return cb_gym.run(env, name, rounds=rounds, seeds=[0], keep_agents=True).agent()


def reloaded(agent, tmp_path, **settings):
    agent.save(tmp_path / "agent.npz")
    return cb_agents.load(tmp_path / "agent.npz", **settings)


class Dial(gym.Env):
    """Turning it to −1 costs 2, to 0 costs 6, and to 1 costs 10."""

    observation_space = gym.spaces.Box(0, 1, (2,))
    action_space = gym.spaces.Discrete(3, start=-1)
    loss_range = (2, 10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(2, np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), -6.0 - 4 * action, True, False, {}


@pytest.mark.parametrize("name", ["linucb", "ppo", "dqn"])
def test_an_agent_from_a_run_gives_the_envs_own_actions(name, tmp_path):
    agent = trained(Dial(), name, 600)
    for each in (agent, reloaded(agent, tmp_path)):
        assert each.act([0.5, 0.5]).action == -1
        assert each.act([0.5, 0.5], mask=[0, 1, 1], deterministic=True).arm in (0, 1)


@pytest.mark.parametrize("name", ["linucb", "ppo"])
def test_a_loaded_agent_takes_the_observations_of_a_dict_env(name, tmp_path):
    loaded, env = reloaded(trained(Parity(), name, 600), tmp_path), Parity()
    for seed in range(10):
        observation, _ = env.reset(seed=seed)
        assert loaded.act(observation, deterministic=True).action == 5 + observation["bit"]
    with pytest.raises(InputError, match="is not in Dict"):
        loaded.act({"bit": 1})


def test_expected_losses_are_in_the_problems_units():
    agent = cb_agents.UCB1()
    agent.reset(Dial())
    agent.update_many(np.zeros((4, 2)), [-1, -1, 0, 1], [0.5] * 4, [2, 5, 6, 10])
    assert agent.expected_losses([0, 0]).tolist() == [3.5, 6, 10]


@pytest.mark.parametrize("name", ["ucb1", "linucb", "lints"])
def test_the_deterministic_arm_has_the_least_mean_not_the_least_bound(name):
    agent = cb_agents.make(name, **{"scale" if name == "lints" else "alpha": 50})
    agent.reset(cb_gym.Spec(2, (1,)), seed=0)
    agent.update_many(np.ones((51, 1)), [0] * 50 + [1], [0.5] * 51, [0.3] * 50 + [0.6])
    assert agent.probabilities([1])[1] > 0.4
    assert agent.act([1], deterministic=True).action == 0


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"contexts": np.zeros(3)}, "shape"),
        ({"contexts": [[0, 0, 0], [0, np.inf, 0]]}, r"infinite value at \[1, 1\]"),
        ({"actions": [0, 4]}, r"0\.\.3"),
        ({"actions": [0, 0.5]}, "whole number"),
        ({"actions": [0]}, "for each context"),
        ({"probabilities": [0.5, np.nan]}, "probability"),
        ({"losses": [0, 2]}, "declared range"),
        ({"masks": [[1, 1, 1, 1], [1, 0, 1, 1]]}, "row 1 is not allowed"),
        ({"masks": [[1, 1, 1, 1], [0, 0, 0, 0]]}, "Row 1's mask"),
        ({"masks": np.ones((3, 4))}, r"shape \(2, 4\)"),
    ],
)
def test_bad_logged_rounds_are_refused_before_any_is_learned(agent, changed, message):
    rounds = {"actions": [0, 1], "probabilities": [0.5, 0.5], "losses": [0, 1]}
    with pytest.raises(InputError, match=message):
        agent.update_many(**{"contexts": np.zeros((2, 3)), **rounds, **changed})
    assert agent.rounds_learned == 0


def test_an_act_that_is_taken_back_moves_no_clock(agent):
    first = [agent.act(CONTEXT).action for _ in range(20)]
    for _ in first:
        agent.take_back()
    assert [agent.act(CONTEXT).action for _ in range(20)] == first


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 70, 600), "town": rng.choice(["x", "y"], 600)})
    frame["plan"] = np.where(frame.age < 45, "basic", np.where(frame.town == "x", "pro", "team"))
    return frame


@pytest.mark.parametrize("name", ["linucb", "dqn"])
def test_records_go_in_and_named_arms_come_out(name, people, tmp_path):
    kept = trained(gym.make("cb_gym/Table-v0", data=people, label="plan"), name)
    record = {"town": "y", "age": 68}
    for agent in (kept, reloaded(kept, tmp_path)):
        for given in (record, pd.Series(record), pd.DataFrame([record])):
            decision = agent.act(given, deterministic=True)
            assert (decision.arm, decision.action) == ("team", 2)
            assert agent.expected_losses(given).argmin() == 2
        chances = agent.probabilities_many(people)
        assert np.mean(np.array(agent.spec.arm_names)[chances.argmax(axis=1)] == people.plan) > 0.85
        listed = agent.probabilities_many(people.to_dict("records"))
        assert listed == pytest.approx(chances)
    with pytest.raises(InputError, match="town"):
        kept.act({"age": 25})
    with pytest.raises(InputError, match="probabilities_many"):
        kept.act(people)


def test_a_record_is_refused_where_no_columns_are_known(agent):
    with pytest.raises(InputError, match="no named columns"):
        agent.act({"age": 25})


@pytest.mark.parametrize("data", ["iris", "wine", "breast_cancer", "digits"])
def test_a_tables_own_numbers_are_told_from_unseen_observations(data):
    features, labels = getattr(datasets, f"load_{data}")(return_X_y=True)
    env = gym.make("cb_gym/Table-v0", data=(features, labels), shuffle=False)
    contexts = env.problem.block(0, 0, len(labels)).contexts
    agent = Uniform()
    agent.reset(env)
    for row, context in zip(features, contexts, strict=True):
        assert agent.act(1.2 * context).context.tolist() == (1.2 * context).tolist()
        assert agent.act(row).context.tolist() == context.tolist()
    assert agent.act(features[0].astype(np.float32)).context.tolist() == contexts[0].tolist()
    with pytest.warns(CBGymWarning, match="far outside"):
        agent.act(1e6 + contexts[0])


def test_a_raw_spec_is_standardised_once_on_every_path():
    scaling = np.array([[50.0], [10.0]])
    raw, plain = cb_agents.LinUCB(), cb_agents.LinUCB()
    raw.reset(cb_gym.Spec(2, (1,), scaling=scaling, raw=True), seed=0)
    plain.reset(cb_gym.Spec(2, (1,)), seed=0)
    for agent, x in ((raw, [70]), (plain, [2])):
        agent.update(agent.act(x), 0.2)
        agent.update(agent.act(x, deterministic=True), 0.9)
        agent.update_many([x], [1], [0.5], [0.4])
    assert raw.expected_losses([40]).tolist() == plain.expected_losses([-1]).tolist()


def test_the_built_in_agents_import_only_public_names():
    public = ("cb_gym", "cb_gym.compiled", "cb_gym.policies")
    for path in Path(cb_agents.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                ours = {each.name for each in node.names if each.name.startswith("cb_gym")}
                assert ours <= set(public), path
            elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("cb_gym"):
                assert node.module in public, path
                exported = importlib.import_module(node.module).__all__
                assert {each.name for each in node.names} <= set(exported), path
