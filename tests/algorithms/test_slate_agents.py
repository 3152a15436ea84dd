"""Agents on slates: what they draw, what they report, and what they learn from."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from helpers import FIXTURES, Words, compiled_agent_names, needs_rl

import cb_agents
import cb_gym
from cb_gym.compiled import make_agent
from cb_gym.report.plots import arm_shares

LOGISTIC = "cb_gym/Logistic-v0"
PLAYERS = [name for name in compiled_agent_names() if make_agent(name).plays_slates]


def played(agent, env, rounds, seed=0):
    """Each round's action and probability, by hand."""
    rows = []
    for number in range(rounds):
        context, info = env.reset(seed=None if number else seed)
        decision = agent.act(context, info["action_mask"])
        _, reward, _, _, info = env.step(decision.action)
        agent.update(decision, info.get("slot_losses", -reward))
        rows.append(np.append(decision.action, decision.probability))
    return np.array(rows)


def started(name, env):
    quick = {"steps": 2, "hidden": 8} if name.startswith("neural") else {}
    (agent := make_agent(name, **quick)).reset(env, seed=0)
    return agent


def run(env, agents, **settings):
    return cb_gym.run(env, agents, seeds=1, progress=False, **settings)


@pytest.mark.parametrize("name", PLAYERS)
def test_every_player_plays_slates_and_one_slot_as_no_slate(name, tmp_path):
    envs = [gym.make(LOGISTIC, n_arms=5, available=0.7, slate=size) for size in (None, 1)]
    np.testing.assert_array_equal(*(played(started(name, env), env, 40) for env in envs))

    env = gym.make(LOGISTIC, n_arms=5, available=0.7, slate=3, cascade=True)
    slates = played(agent := started(name, env), env, 30)[:, :3]
    assert (np.diff(np.sort(slates)) > 0).all()
    agent.save(tmp_path / "agent.npz")
    loaded = cb_agents.load(tmp_path / "agent.npz", resume=True)
    np.testing.assert_array_equal(played(loaded, env, 10, 1), played(agent, env, 10, 1))


@pytest.mark.parametrize("timing", [{}, {"delay": 7, "batch": 5}])
def test_a_run_of_one_slot_is_the_fused_run(timing):
    envs = [gym.make("ContextualBandit-v0", slate=size) for size in (None, 1)]
    table = run(dict(enumerate(envs)), ["squarecb", "exp4"], rounds=150, test_rounds=50, **timing)
    table = table.summary().sort_values(["env", "agent"])
    plain, slated = np.split(table[["loss", "regret", "test_loss", "test_regret"]].to_numpy(), 2)
    np.testing.assert_allclose(plain, slated)


def test_slot_probabilities_match_enumeration():
    spec = cb_gym.Spec(5, (2,), slate=3)
    agent, context, mask = (
        started("squarecb(gamma_scale=8, gamma_exponent=0, moss=False)", spec),
        [1, 0],
        [1] * 5,
    )
    for arms, losses in ([0, 1, 2], [0, 1, 0.5]), ([3, 4, 0], [0.2, 0.8, 0.1]):
        agent.update(cb_gym.Decision(np.array(arms), [0.5] * 3, context), losses)
    mask[2], gaps = 0, 8 * agent.scaled_losses(np.float32([context]))[0]

    def conditional(arm, free):
        best = min(free, key=gaps.__getitem__)
        others = {each: 1 / (len(free) + gaps[each] - gaps[best]) for each in free - {best}}
        return others.get(arm, 1 - sum(others.values()))

    chances, marginals = {}, np.zeros((3, 5))
    for slate in itertools.permutations((0, 1, 3, 4), 3):
        chances[slate] = [conditional(slate[at], {0, 1, 3, 4} - {*slate[:at]}) for at in range(3)]
        marginals[range(3), slate] += np.prod(chances[slate])
    np.testing.assert_allclose(agent.slot_probabilities(context, mask), marginals, atol=1e-6)
    counts = np.zeros((3, 5))
    for _ in range(2000):
        decision = agent.act(context, mask)
        assert decision.probability == pytest.approx(chances[decision.arm], abs=1e-6)
        counts[range(3), decision.action] += 1
    np.testing.assert_allclose(counts / 2000, marginals, atol=0.04)


@pytest.mark.parametrize(
    ("cascade", "losses", "counts"),
    [
        (False, [1, 0, 1], [1, 1, 1]),
        (False, [1, np.nan, 0], [1, 0, 1]),
        (True, [1, 0, 1], [1, 1, 0]),
    ],
)
def test_it_learns_from_the_slots_that_were_seen(cascade, losses, counts):
    agent = started("ucb1", cb_gym.Spec(3, (2,), slate=cb_gym.Slate(3, cascade=cascade)))
    agent.update(decision := agent.act([0, 0]), losses)
    assert agent.kernel_state.counts[decision.action].tolist() == counts
    assert agent.rounds_played == agent.rounds_learned == sum(counts)


@pytest.mark.parametrize(
    ("arms", "losses", "message"),
    [
        ([0, 1], 1.0, "each of its 2 slots"),
        ([0, 1], [0, 2], "outside the declared range"),
        ([1, 1], [0, 1], "repeats arm 1"),
    ],
)
def test_a_bad_update_teaches_nothing(arms, losses, message):
    agent = started("ucb1", cb_gym.Spec(3, (2,), slate=2))
    with pytest.raises(cb_gym.InputError, match=message):
        agent.update(cb_gym.Decision(arms, [0.5, 0.5], [0, 0]), losses)
    assert agent.rounds_learned == 0


def test_misfits_are_refused():
    with pytest.raises(cb_gym.InputError, match=r"exp3 cannot play .*These can: .*auto.*linucb"):
        started("exp3", spec := cb_gym.Spec(3, (2,), slate=2))
    with pytest.raises(cb_gym.InputError, match=r"longer than the 1 arm"):
        started("uniform", spec).act([0, 0], [0, 1, 0])


@pytest.mark.parametrize(
    "settings", [{}, {"cascade": True}, {"available": 0.6, "position_weights": "dcg"}]
)
def test_it_learns_with_late_feedback(settings):
    env = gym.make(LOGISTIC, n_arms=8, slate=3, **settings)
    results = run(env, ["uniform", "glm-ucb"], rounds=600, delay=5, batch=4, test_rounds=200)
    uniform, learned = results.summary().set_index("agent").loc[["uniform", "glm-ucb"]].itertuples()
    assert learned.regret < 0.6 * uniform.regret
    assert learned.test_regret < 0.4 * uniform.test_regret


def test_slates_of_candidates_go_by_name_and_may_grow():
    agent = started("ucb", cb_gym.Spec.offering(3, slate=2))
    first = agent.act({}, arms=["a", "b", "c"])
    second = agent.act({}, arms=list("abcdef"))
    agent.update(first, [1, 0])
    agent.update(second, [np.nan, np.nan])
    assert first.arm == tuple("abc"[at] for at in first.action)
    assert agent.act({}, arms=list(first.arm), deterministic=True).arm == first.arm[::-1]
    assert agent.slot_probabilities({}, arms=list("abcd")).sum(axis=1) == pytest.approx([1, 1])


def test_sparse_contexts_and_held_out_rows():
    cb_gym.register("Words-v0", Words(2**14))
    agent = run("Words-v0(slate=2)", "squarecb", rounds=50, keep_agents=True).agent()
    context = gym.make("Words-v0", sparse=True).reset(seed=0)[0]
    assert agent.slot_probabilities(context).sum(axis=1) == pytest.approx([1, 1])
    results = run("cb_gym/Wine-v0(slate=2)", "linucb", holdout=0.3, keep_agents=True)
    assert 1 <= results.summary().test_loss.item() < 1.1  # One of two is wrong at best.
    score = cb_gym.score("cb_gym/Wine-v0(slate=2)", results.agent(), holdout=0.3)
    assert score.loss == pytest.approx(results.summary().test_loss.item())


def test_a_wrapped_env_is_still_one_of_slates():
    env = gym.make(LOGISTIC, n_arms=30, slate=3)
    wrapped = gym.wrappers.TransformReward(env, lambda reward: reward)
    table = run({"own": env, "wrapped": wrapped}, "squarecb", rounds=50, test_rounds=20).summary()
    assert table.loss.nunique() == 1


@needs_rl
@pytest.mark.parametrize("name", ["ppo", "a2c(n_envs=2)"])
def test_rl_agents_play_natively(name, tmp_path):
    env = gym.make("cb_gym/MultiArmed-v0", slate=2)
    agent = run(env, name, rounds=70, delay=2, test_rounds=20, keep_agents=True).agent()
    assert agent.model.action_space == env.action_space
    agent.save(tmp_path / "agent.npz")
    context = env.reset(seed=0)[0]
    marginals = cb_agents.load(tmp_path / "agent.npz").slot_probabilities(context)
    np.testing.assert_allclose(marginals, agent.slot_probabilities(context))
    assert len(set(agent.act(context).arm)) == 2
    with pytest.raises(cb_gym.InputError, match="dqn cannot play"):
        run(env, "dqn")


def test_the_command_line_stores_and_reports_slates(cli, tmp_path):
    env = "cb_gym/Logistic-v0(n_arms=3, slate=[2, 3])"
    flags = "--agent", "uniform", "--rounds", 40, "--seeds", 1, "--out", tmp_path
    code, _, errors = cli("run", "--env", env, *flags)
    assert code == 0, errors
    runs = cb_gym.load_results(tmp_path).runs
    assert {each.loss_range for each in runs} == {(0, 2), (0, 3)}
    np.testing.assert_allclose(arm_shares(runs[:1], [[0], [1, 2]])[1].sum(axis=0), 1)


def test_the_stored_sample_opens_whole():
    """It was shown [0, 1] and then [2, 0] in a cascade, and the second slot was clicked once."""
    agent = cb_agents.load(FIXTURES / "ucb1-on-slates-v2.npz")
    assert agent.spec.slate == cb_gym.Slate(2, (1, 0.5), cascade=True)
    assert agent.kernel_state.counts.tolist() == [2, 1, 1]
    assert agent.act([0, 0], deterministic=True).arm[0] == 1


def test_a_list_of_position_weights_is_no_sweep():
    (record,) = run(f"{LOGISTIC}(slate=2, position_weights=[1, 0.5])", "uniform", rounds=5).runs
    assert record.loss_range == (0, 1.5)
