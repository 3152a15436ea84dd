"""What the lecture's agents tell of themselves, and the figures made of it."""

import math

import gymnasium as gym
import numpy as np
import pytest
from helpers import play

import cb_agents
import cb_gym

EXPERTS = "cb_gym/Experts-v0(n_policies=16, gap=0.8)"


def trained(name, rounds=3_000):
    return cb_gym.run(EXPERTS, name, rounds, 1, keep_agents=True).agent()


def best_policy():
    problem = gym.make("cb_gym/Experts-v0", n_policies=16, gap=0.8).problem
    block = problem.block(0, 0, 500)
    advice = problem.spec.policies.advise(block.contexts)
    return np.take_along_axis(block.expected, advice.astype(int), 1).sum(0).argmin(), block


def test_exp4s_weights_are_exponential_in_its_estimates():
    agent = cb_agents.EXP4(policies=[lambda x: 0, lambda x: 0, lambda x: 1], eta=0.3)
    agent.reset(cb_gym.Spec(2, (1,)))
    agent.update(cb_gym.Decision(0, 2 / 3, [0]), 1)
    weights = np.exp([-0.45, -0.45, 0])
    assert agent.policy_weights() == pytest.approx(weights / weights.sum())
    assert agent.parameters() == pytest.approx({"eta": 0.3})


@pytest.mark.parametrize(
    "name", ["exp4", "exp4p", "exp4-ix", "exp3-policies", "policy-elimination"]
)
def test_the_weight_gathers_on_the_best_policy(name):
    weights = trained(name).policy_weights()
    assert (weights.sum(), weights.argmax()) == (pytest.approx(1), best_policy()[0])


@pytest.mark.parametrize("name", ["explore-first", "epsilon-greedy-erm", "iltcb"])
def test_the_erm_policy_is_the_best_one(name):
    (index, block), policy = best_policy(), trained(name).erm_policy()
    assert policy.index == index
    assert [*map(policy, block.contexts[:20])] == block.expected[:20].argmin(axis=1).tolist()


def test_the_tuned_values_are_the_lectures():
    k_log_f = 4 * math.log(16)
    eta = math.sqrt(2 * math.log(16) / (4 * 3_000))
    assert trained("exp4-ix").parameters() == pytest.approx({"eta": eta, "gamma": eta / 2})
    assert trained("explore-first").parameters() == {
        "m": math.ceil((k_log_f * 3_000**2) ** (1 / 3))
    }
    gamma = (k_log_f / 3_000) ** (1 / 3)
    assert trained("epsilon-greedy-erm").parameters() == pytest.approx({"gamma": gamma})
    assert trained("policy-elimination").survivors().tolist() == [best_policy()[0]]
    agent = cb_agents.EXP4()
    agent.reset(env := gym.make("cb_gym/Experts-v0", n_policies=16))
    play(agent, env, 99, seed=0)
    assert agent.parameters()["eta"] == pytest.approx(math.sqrt(2 * math.log(16) / 400))


def test_class_regret_is_drawn_beside_its_bound_and_the_weights_fill_their_figure():
    (axes,) = cb_gym.run(EXPERTS, ["exp4", "uniform"], 1_000, 2).plot("class_regret").axes
    (bound,) = (line for line in axes.lines if line.get_label().startswith("bound"))
    assert bound.get_ydata()[-1] == pytest.approx(math.sqrt(2 * 4 * 1_000 * math.log(16)))
    (axes,) = cb_gym.plot_weights(EXPERTS, rounds=300).axes
    labels = [each.get_text() for each in axes.get_legend().get_texts()]
    assert (labels[0], labels[-1]) == (f"policy {best_policy()[0]}", "10 others")
    with pytest.raises(cb_gym.InputError, match="linucb has no policy_weights"):
        cb_gym.plot_weights(EXPERTS, "linucb")
