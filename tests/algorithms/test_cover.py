import math

import numpy as np
import pytest
from helpers import FixedMeans

import cb_gym
from cb_agents import Cover, Greedy


def test_each_policy_learns_the_loss_less_its_bonus_for_covering():
    """Each member is rebuilt as a greedy agent that is told the paper's cost."""
    problem, psi = FixedMeans((0.5, 0.45, 0.6)), 0.4
    agent = Cover(members=3, psi=psi, relative=False, moss=False, trust_range=True)
    members = [Greedy(model="linear", trust_range=True) for _ in range(3)]
    for each in (agent, *members):
        each.reset(problem.spec, seed=0)
    block, split = problem.block(0, 0, 300), 0
    for t, (context, losses) in enumerate(zip(block.contexts, block.losses, strict=True), 1):
        votes = np.array([each.probabilities(context) for each in members])
        np.testing.assert_allclose(agent.probabilities(context), votes.mean(axis=0))
        split += len(set(votes.argmax(axis=1))) > 1
        arm = (decision := agent.act(context)).action
        agent.update(decision, losses[arm])
        members[0].update(decision, losses[arm])
        epsilon = min(1 / 3, 1 / math.sqrt(3 * t))
        for index in (1, 2):
            bonus = psi * epsilon / (epsilon + (1 - epsilon) * votes[:index, arm].mean())
            members[index].update(decision, max(0, losses[arm] - bonus + psi) / (1 + psi))
    assert split > 50  # Or the bonus would hardly be tested.


def test_the_floor_is_the_papers():
    agent = Cover(psi=0, epsilon_floor=True, moss=False)
    agent.reset(cb_gym.Spec(3, (1,)), seed=0)
    for _ in range(299):
        agent.update(decision := agent.act([1]), float(decision.action != 1))
    assert agent.probabilities([1]).tolist() == pytest.approx([1 / 30, 28 / 30, 1 / 30])
