"""Each agent beside a plain NumPy version of its paper's rule."""

import math

import gymnasium as gym
import numpy as np
import pytest
from helpers import actions_of

import cb_agents
import cb_gym
from cb_agents import EXP3, EXP4, Decision, EXP3Policies
from cb_gym.policies import AdviceTable

K, SIZE, ROUNDS = 3, 7, 200
RNG = np.random.default_rng(0)
ARMS = RNG.integers(K, size=(5, SIZE))
SOFT = RNG.dirichlet(np.ones(K), size=(5, SIZE))
ENV = gym.make("cb_gym/Experts-v0", n_arms=K, n_contexts=5)
BLOCK = ENV.unwrapped.problem.block(0, 0, ROUNDS)


def softmax(scores):
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


@pytest.mark.parametrize("horizon", [ROUNDS, None])
@pytest.mark.parametrize("table", [ARMS, SOFT], ids=["arms", "distributions"])
@pytest.mark.parametrize("name", ["exp4", "exp4-ix", "exp4p"])
def test_probabilities_follow_the_paper(name, table, horizon):
    agent, scores = cb_agents.make(name, policies=AdviceTable(table)), np.zeros(SIZE)
    agent.reset(ENV, rounds=horizon, seed=0)
    for t, (context, losses) in enumerate(zip(BLOCK.contexts, BLOCK.losses, strict=True), 1):
        xi = (table if table.ndim == 3 else np.eye(K)[table])[context.argmax()]
        rounds = horizon or t
        eta, p_min = (math.sqrt(c * math.log(SIZE) / (K * rounds)) for c in (2, 1))
        if name == "exp4p":
            floor = min(p_min, 1 / K)
            p = (1 - K * floor) * softmax(p_min / 2 * scores) @ xi + floor
        else:
            p = softmax(eta * scores) @ xi
        np.testing.assert_allclose(agent.probabilities(context), p, rtol=1e-9)
        arm = (decision := agent.act(context)).action
        agent.update(decision, losses[arm])
        if name == "exp4p":
            bonus = math.sqrt(math.log(SIZE / 0.05) / (K * rounds))
            scores += xi[:, arm] * (1 - losses[arm]) / p[arm] + bonus * xi @ (1 / p)
        else:
            scores -= xi[:, arm] * losses[arm] / (p[arm] + (eta / 2 if name == "exp4-ix" else 0))


def test_exp4_over_constant_policies_is_exp3():
    env = gym.make("cb_gym/MultiArmed-v0", n_arms=K)
    constants = [lambda x, arm=arm: arm for arm in range(K)]
    actions = actions_of(EXP3(), env, ROUNDS)
    assert actions_of(EXP4(constants), env, ROUNDS) == actions
    assert actions_of(EXP3Policies(constants), env, ROUNDS) == actions
    agent, charges = EXP3(), np.zeros(K)
    agent.reset(env, rounds=ROUNDS, seed=0)
    for losses in BLOCK.losses:
        p = softmax(-math.sqrt(2 * math.log(K) / (K * ROUNDS)) * charges)
        np.testing.assert_allclose(agent.probabilities([1]), p)
        arm = (decision := agent.act([1])).action
        agent.update(decision, losses[arm])
        charges[arm] += losses[arm] / p[arm]


@pytest.mark.parametrize("table", [ARMS, SOFT], ids=["arms", "distributions"])
def test_exp3_over_policies_charges_one_policy_without_bias(table):
    agent, losses = EXP3Policies(AdviceTable(table), eta=0), np.array([0.9, 0.2, 0.5])
    agent.reset(ENV, seed=0)
    charges = agent.kernel_state.policies.charges
    agent.update(decision := agent.act(np.eye(5)[0]), losses[decision.action])
    assert charges[charges > 0].tolist() == pytest.approx([SIZE * losses[decision.action]])
    for _ in range(8000):
        agent.update(decision := agent.act(np.eye(5)[0]), losses[decision.action])
    expected = losses[table[0]] if table.ndim == 2 else table[0] @ losses
    np.testing.assert_allclose(charges / 8001, expected, rtol=0.12)


@pytest.mark.parametrize("name", ["exp4", "exp4-ix", "exp3-policies"])
def test_a_policy_on_a_masked_arm_is_charged_the_top_loss(name):
    agent = cb_agents.make(name, policies="constants", eta=0.5)
    agent.reset(ENV, seed=0)
    agent.update(Decision(0, 0.5, np.eye(5)[0], np.array([True, True, False])), 0.0)
    np.testing.assert_allclose(agent.probabilities(np.eye(5)[0]), softmax(np.array([0, 0, -0.5])))


def test_class_regret_counts_the_expected_loss_of_a_distribution():
    experts = [lambda x: np.full(K, 1 / K), lambda x: 2]
    summary = cb_gym.run(ENV, EXP4(experts), ROUNDS, seeds=1, against=experts).summary()
    least = min(BLOCK.losses.mean(axis=1).sum(), BLOCK.losses[:, 2].sum())
    assert summary.class_regret[0] == pytest.approx(summary.loss[0] * ROUNDS - least)


@pytest.mark.parametrize("advice", [[0.5, 0.6, 0], [1.5, -0.5, 0], [0.5, 0.5], [np.nan, 1, 0]])
def test_advice_that_is_no_distribution_is_refused(advice):
    with pytest.raises(cb_gym.InputError, match=r"Policy \d advises .* not a distribution over 3"):
        cb_gym.run(ENV, EXP4([lambda x: np.eye(len(advice))[0], lambda x: advice]), 1, seeds=1)


@pytest.mark.parametrize("eta", [0.05, 40.0])
def test_a_large_table_is_followed_as_the_lecture_says(eta):
    """Its policies are grouped by arm, and have kernels of their own."""
    table = np.random.default_rng(1).integers(K, size=(5, 203))
    agent, charges = EXP4(AdviceTable(table), eta=eta), np.zeros(203)
    agent.reset(ENV, seed=0)
    assert type(agent.kernel_state).__name__ == "TabledExp4State"
    for t, (context, losses) in enumerate(zip(BLOCK.contexts, BLOCK.losses, strict=True)):
        advice, mask = table[context.argmax()], np.arange(K) != t % 20
        p = np.bincount(advice, softmax(-eta * charges), K)
        np.testing.assert_allclose(agent.probabilities(context), p, rtol=1e-8, atol=1e-100)
        arm = (decision := agent.act(context, mask)).action
        agent.update(decision, losses[arm])
        charges += (advice == arm) * losses[arm] / decision.probability + ~mask[advice]
