"""Properties that hold for every agent, found through the entry point.

Each agent and number of context dimensions costs a compilation, so one test alone has `(K, d)`.
"""

import copy
import dataclasses
import json
import subprocess
import sys
import warnings
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    FixedMeans,
    Parity,
    Words,
    actions_of,
    compiled_agent_names,
    play,
    small_lecture_env,
)

import cb_agents
import cb_gym
from cb_gym import CBGymWarning, InputError
from cb_gym.compiled.fused import FusedPlay
from cb_gym.core.errors import MissingExtraError
from cb_gym.core.registry import agent_entries

ROUNDS = 200
QUICKER = {"neural-linear": {"steps": 2, "hidden": 8}, "neural-ucb": {"steps": 2, "hidden": 8}}
MODEL_FREE = {
    *("uniform", "exp3", "exp3-policies", "exp4", "exp4p", "exp4-ix", "explore-first", "iltcb"),
    *("epsilon-greedy-erm", "policy-elimination", "vw", "ppo", "a2c", "maskable-ppo", "fixed"),
    *("reinforce", "rloo", "grpo"),
}


def is_installed(name):
    try:
        cb_agents.make(name)
    except MissingExtraError:
        return False
    return True


# sac and td3 play no arms; tests/continuous has them.
NAMES = [name for name in agent_entries() if is_installed(name) and name not in ("sac", "td3")]
ONLINE = [name for name in NAMES if isinstance(cb_agents.make(name), cb_gym.Agent)]

every_agent = pytest.mark.parametrize("name", NAMES)
every_online_agent = pytest.mark.parametrize("name", ONLINE)
every_compiled_agent = pytest.mark.parametrize(
    "name", [name for name in compiled_agent_names() if name in NAMES]
)


def make(name):
    return cb_agents.make(name, **QUICKER.get(name, {}))


def trained(name, env, rounds):
    return cb_gym.run(env, make(name), rounds=rounds, seeds=[0], keep_agents=True).agent()


def table(features, labels):
    return gym.make("cb_gym/Table-v0", data=(features, labels), scale=False)


def small_table():
    features = np.random.default_rng(0).normal(size=(ROUNDS, 3))
    return table(features, features.argmax(axis=1))


ENVS = {"published class": small_lecture_env, "table": small_table}


@pytest.fixture(params=ENVS)
def env(request):
    return ENVS[request.param]()


def fused_actions(name, env, blocks, **feedback):
    agent = make(name)
    agent.reset(env, rounds=ROUNDS, seed=0)
    player = FusedPlay(agent, **feedback)
    return np.concatenate([player.play(block)[0] for block in blocks]).tolist()


@every_compiled_agent
def test_the_fused_loop_plays_the_arms_of_act_and_update(name, env):
    by_hand = actions_of(make(name), env, ROUNDS)
    block = env.problem.block(0, 0, ROUNDS)
    assert fused_actions(name, env, [block]) == by_hand
    assert fused_actions(name, env, [block[:7], block[7:100], block[100:]]) == by_hand
    curve = cb_gym.run(env, make(name), rounds=ROUNDS, seeds=[0]).runs[0].curve
    assert curve.loss[-1] == block.losses[np.arange(ROUNDS), by_hand].sum()


@every_compiled_agent
@pytest.mark.parametrize(("batch", "delay"), [(1, 5), (8, 3)])
def test_the_fused_loop_holds_feedback_back_as_a_queue_would(name, env, batch, delay):
    block = env.problem.block(0, 0, ROUNDS)
    agent, decisions, told = make(name), [], 0
    agent.reset(env, rounds=ROUNDS, seed=0)
    for context in block.contexts:
        decisions.append(agent.act(context))
        while told < (len(decisions) - delay) // batch * batch:
            agent.update(decisions[told], block.losses[told, decisions[told].action])
            told += 1
    fused = fused_actions(name, env, [block[:50], block[50:]], batch=batch, delay=delay)
    assert fused == [decision.action for decision in decisions]


@every_compiled_agent
def test_the_losses_of_unplayed_arms_change_no_action(name, env):
    block = env.problem.block(0, 0, ROUNDS)
    actions = fused_actions(name, env, [block])
    played = np.arange(ROUNDS), actions
    scrambled = np.random.default_rng(1).random(block.losses.shape)
    scrambled[played] = block.losses[played]
    assert fused_actions(name, env, [cb_gym.Block(block.contexts, scrambled)]) == actions


@every_online_agent
def test_probabilities_are_those_of_act_and_change_nothing(name, env):
    agent = make(name)
    undisturbed = actions_of(agent, env, 60)
    agent.reset(env, rounds=60, seed=0)
    for number, action in enumerate(undisturbed):
        context, _ = env.reset(seed=None if number else 0)
        agent.probabilities(-context)
        p = agent.probabilities(context)
        (decision,) = play(agent, env, 1)
        assert p.sum() == pytest.approx(1)
        assert (decision.action, decision.probability) == (action, p[action])


@every_agent
def test_many_rows_get_the_probabilities_of_each_and_nothing_changes(name):
    agent = trained(name, small_table(), 70)
    twin, rng = copy.deepcopy(agent), np.random.default_rng(1)
    contexts, masks = rng.normal(size=(9, 3)), np.arange(3) != rng.integers(4, size=(9, 1))
    for given, each in ((masks, masks), (None, [None] * 9), (masks[0], [masks[0]] * 9)):
        one_by_one = np.array([*map(agent.probabilities, contexts, each)])
        assert agent.probabilities_many(contexts, given) == pytest.approx(one_by_one, abs=1e-5)
    assert agent.probabilities_many([]).shape == (0, 3)
    for context, mask, arm in zip(
        contexts, masks, agent.best_actions(contexts, masks), strict=True
    ):
        best = agent.act(context, mask, deterministic=True)
        assert (mask[best.action], best.probability, best.action) == (True, 1, arm)
    assert [*map(outcome, map(agent.act, contexts))] == [*map(outcome, map(twin.act, contexts))]


def outcome(decision):
    return decision.action, decision.probability


@every_compiled_agent
def test_many_logged_rounds_teach_what_each_would(name):
    block, rng = (env := small_table()).problem.block(0, 0, ROUNDS), np.random.default_rng(1)
    arms, together, singly = rng.integers(3, size=ROUNDS), make(name), make(name)
    losses = block.losses[np.arange(ROUNDS), arms]
    together.reset(env, rounds=2 * ROUNDS, seed=0)
    together.update_many(block.contexts, arms, np.full(ROUNDS, 1 / 3), losses)
    singly.reset(env, rounds=2 * ROUNDS, seed=0)
    for context, arm, loss in zip(block.contexts, arms, losses, strict=True):
        singly.update(cb_gym.Decision(arm, 1 / 3, context), loss)
        singly.act(context)
    expected = singly.probabilities_many(block.contexts)
    assert together.probabilities_many(block.contexts) == pytest.approx(expected, abs=1e-5)


@every_agent
def test_from_a_run_it_takes_the_envs_observations_and_gives_its_actions(name):
    env = Parity()
    agent, observations = trained(name, env, 70), [env.reset(seed=each)[0] for each in range(5)]
    for observation, p in zip(observations, agent.probabilities_many(observations), strict=True):
        decision = agent.act(observation)
        assert decision.arm == decision.action in (5, 6)
        assert decision.probability == pytest.approx(p[decision.action - 5], abs=0.05)


@every_online_agent
def test_a_mask_is_honoured(name):
    agent, env = make(name), small_lecture_env(n_arms=3)
    agent.reset(env, rounds=100, seed=0)
    play(agent, env, 50, seed=0)
    context, _ = env.reset()
    assert agent.probabilities(context, mask=(0, 1, 0)).tolist() == pytest.approx([0, 1, 0])
    with pytest.raises(cb_gym.InputError, match="allows no arm"):
        agent.act(context, mask=(0, 0, 0))


@every_online_agent
def test_a_new_agent_acts_on_two_features_and_five_arms_with_no_horizon(name):
    agent = make(name)
    try:
        agent.reset(cb_gym.Spec(5, (2,), bounds=(0, 1)), seed=0)
    except InputError as error:
        assert "rounds" in str(error)  # noqa: PT017
        agent.reset(cb_gym.Spec(5, (2,), bounds=(0, 1)), rounds=100, seed=0)
    p, decision = agent.probabilities([0.2, 0.7]), agent.act([0.2, 0.7])
    assert p.shape == (5,)
    assert decision.probability == p[decision.action] > 0
    agent.update(decision, 1.0)


@every_agent
def test_two_features_and_five_arms_can_be_run(name):
    env = cb_gym.BanditEnv(FixedMeans((0.9, 0.9, 0.9, 0.1, 0.9), n_features=2))
    summary = cb_gym.run(env, make(name), rounds=70, seeds=1).summary()
    assert summary.rounds[0] == 70
    assert 0 <= summary.regret[0] <= 70 * 0.8 + 1e-9


@every_agent
def test_with_no_features_it_comes_to_prefer_the_best_arm(name):
    if name in ("uniform", "fixed"):
        pytest.skip("It learns nothing, by design.")
    problem = FixedMeans((1, 1, 0), n_features=0)
    agent = trained(name, problem, 1_000 if name in compiled_agent_names() else 400)
    assert agent.probabilities([])[2] > 0.5
    assert agent.act([], deterministic=True).action == 2
    if name in MODEL_FREE:
        with pytest.raises(InputError, match="no model of the losses"):
            agent.expected_losses([])
    else:
        assert agent.expected_losses([])[2] < min(0.25, *agent.expected_losses([])[:2])


class OwnFeatures(cb_gym.RandomProblem):
    """Each arm's first feature is its loss, which is 0 for one arm, and that is mostly the last."""

    spec = cb_gym.Spec(3, (3, 2), bounds=(0, 1))

    def draw(self, rng, rounds):
        losses = np.arange(3) != rng.choice(3, (len(rounds), 1), p=(0.1, 0.1, 0.8))
        return cb_gym.Block(np.stack([losses, rng.random(losses.shape)], axis=2), losses)


@every_agent
def test_it_learns_where_arms_have_features(name):
    rounds = 1_000 if name in compiled_agent_names() else 400
    agent, block = trained(name, OwnFeatures(), rounds), OwnFeatures().block(1, 0, 200)
    loss = (agent.probabilities_many(block.contexts) * block.losses).sum(axis=1).mean()
    if name == "uniform":
        assert loss == pytest.approx(2 / 3)
    elif name != "fixed":  # Without the features, the least loss is 0.2.
        assert loss < (0.5 if name in MODEL_FREE | {"ucb1", "ab-test"} else 0.15)


@every_online_agent
@pytest.mark.parametrize("scale", [1, 1e6])
def test_constant_duplicated_and_huge_features_give_a_distribution(name, scale):
    x, noise = np.random.default_rng(0).normal(size=(2, ROUNDS))
    features = scale * np.column_stack([x, x, np.ones(ROUNDS), np.zeros(ROUNDS)])
    agent = make(name)
    actions_of(agent, table(features, x + noise > 0), ROUNDS)
    for context in features[:5]:
        p = agent.probabilities(context)
        assert p.min() >= 0
        assert p.sum() == pytest.approx(1)
        if hasattr(agent, "scores"):
            assert np.isfinite(agent.scores(context)).all()


@every_online_agent
def test_no_setting_takes_nonsense(name):
    for setting in dataclasses.fields(make(name)):
        for value in (-1, float("nan"), object()):
            with pytest.raises(InputError):
                cb_agents.make(name, **{setting.name: value}).reset(small_lecture_env(), 10)
        if setting.name == "ridge":
            with pytest.raises(InputError, match=r"ridge must be .* above 0"):
                cb_agents.make(name, ridge=0)


@every_online_agent
def test_it_draws_arms_as_often_as_its_exact_probabilities_say(name):
    agent, context = trained(name, small_table(), 6), np.array([0.1, 0.2, 0.0])
    surplus, variance = np.zeros((2, 3))
    for _ in range(600):
        p = agent.probabilities(context)
        surplus += (np.arange(3) == agent.act(context).action) - p
        variance += p * (1 - p)
    assert agent.exact_probabilities
    assert np.all(np.abs(surplus) <= 4 * np.sqrt(variance) + 1e-9)


PLAY_ON = """
import json, pathlib, sys
import cloudpickle, cb_agents
from helpers import play

folder, actions = pathlib.Path(sys.argv[1]), {}
for path in folder.glob("*.env"):
    try:
        trusted = "scikit" in path.stem
        agent = cb_agents.load(path.with_suffix(".npz"), resume=True, allow_pickle=trusted)
        decisions = play(agent, cloudpickle.loads(path.read_bytes()), 50)
        actions[path.stem] = [[each.action, each.probability] for each in decisions]
    except Exception as error:
        actions[path.stem] = repr(error)
print(json.dumps(actions))
"""


def test_saved_agents_play_on_in_a_fresh_process_as_unbroken_ones_do(tmp_path):
    from sklearn.tree import ExtraTreeRegressor

    agents = {name: make(name) for name in ONLINE}
    agents["scikit-learn"] = cb_agents.SquareCB(model=ExtraTreeRegressor())
    unbroken = {}
    for name, agent in agents.items():
        for kind, make_env in ENVS.items():
            env, case = make_env(), f"{name} on {kind}"
            agent.reset(env, rounds=100, seed=0)
            play(agent, env, 50, seed=0)
            (tmp_path / f"{case}.env").write_bytes(cloudpickle.dumps(env))
            agent.save(tmp_path / f"{case}.npz")
            unbroken[case] = [[each.action, each.probability] for each in play(agent, env, 50)]
    fresh = subprocess.run(
        [sys.executable, "-c", PLAY_ON, tmp_path],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        check=True,
    )
    resumed = json.loads(fresh.stdout)
    assert {case: resumed[case] for case in unbroken if resumed[case] != unbroken[case]} == {}


@every_agent
def test_every_agent_reads_sparse_rows_or_says_that_it_projects_them(name, tmp_path):
    problem, agent = Words(2**20, sample=True), make(name)
    if agent.reads_sparse and name != "vw":
        agent.reset(problem.spec)
        assert agent.spec.sparse
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CBGymWarning)
        agent = cb_gym.run(problem, agent, rounds=40, seeds=1, keep_agents=True).agent()
    said = any("through a projection to 64" in str(each.message) for each in caught)
    assert said == (name not in ("uniform", "fixed", "ab-test", "ucb1", "exp3", "vw"))
    agent.save(tmp_path / "agent.npz")
    rows, loaded = problem.block(1, 0, 5).contexts.tocsr(), cb_agents.load(tmp_path / "agent.npz")
    assert np.allclose(loaded.probabilities_many(rows), agent.probabilities_many(rows))
