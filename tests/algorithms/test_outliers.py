"""One freak loss must not drown the others, and jackpots that come again must count in full."""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import FIXTURES

import cb_agents
import cb_gym
from cb_gym import Spec
from cb_gym.compiled.fused import FusedPlay

ANY = (-math.inf, math.inf)


def with_freak(env_id, rounds, at, loss):
    problem = gym.make(f"cb_gym/{env_id}").unwrapped.problem
    block = problem.checked_block(0, 0, rounds)
    losses = block.losses.copy()
    losses[at] = loss
    return replace(problem.spec, loss_range=ANY), replace(block, losses=losses)


def fused(name, spec, block, **feedback):
    agent = cb_agents.make(name)
    agent.reset(spec, len(block), seed=0)
    return FusedPlay(agent, **feedback).play(block)[0], agent


def taught(agent, losses):
    agent.reset(Spec(2, (0,), ANY))
    count = len(losses)
    agent.update_many(np.zeros((count, 0)), np.arange(count) % 2, np.full(count, 0.5), losses)
    return agent


@pytest.mark.parametrize(("at", "loss"), [(0, -1e5), (40, 1e5), (2_100, -1e5), ([9, 2_100], 1e5)])
@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        *((name, "Logistic-v0") for name in ("auto", "linucb", "glm-ts", "squarecb")),
        ("auto", "Topics-v0"),
        ("squarecb", "Topics-v0"),
    ],
)
def test_a_freak_loss_leaves_an_agent_far_better_than_chance(name, env_id, at, loss):
    spec, block = with_freak(env_id, 3_000, at, loss)
    gaps = (block.expected - block.expected.min(axis=1, keepdims=True))[-500:]
    arms = fused(name, spec, block)[0][-500:]
    assert gaps[np.arange(500), arms].mean() < 0.25 * gaps.mean()


@pytest.mark.parametrize("loss", [-1e5, 1e5])
def test_auto_goes_on_classifying(loss):
    agent = fused("auto", *with_freak("Digits-v0", 400, 200, loss))[1]
    assert agent.counters() == {"rounds_as_classifier": 400}


@pytest.mark.parametrize(("at", "last_learned"), [(100, 4_096), (6_400, 6_400)])
def test_an_outlier_counts_as_a_quarter_of_the_root_of_the_rounds(at, last_learned):
    losses = np.arange(8_000) % 2.0
    losses[at] = -1e5
    estimates = taught(cb_agents.LinUCB(ridge=1e-6), losses).expected_losses([])
    assert estimates == pytest.approx([-math.sqrt(last_learned) / 4 / 4_000, 1], abs=1e-6)


@pytest.mark.parametrize("last", [1_000, 5_000])
def test_a_third_jackpot_restores_the_first_two(last):
    losses = np.arange(6_000) % 2.0
    losses[[10, 500, last]] = -1e5, -2e5, -3e5
    assert taught(cb_agents.UCB1(), losses).expected_losses([]) == pytest.approx([-200, 1])


@pytest.mark.parametrize("begin", [0, 3_000])
@pytest.mark.parametrize("name", ["auto", "linucb", "glm-ucb", "squarecb", "ucb1"])
def test_an_arm_that_pays_only_rare_jackpots_is_found(name, begin):
    rng, rounds = np.random.default_rng(0), 20_000
    losses = -1.0 * (rng.random((rounds, 2)) < [0.5, 0.1]) * [1, 1_000]
    losses[:begin, 1] = 0
    arms = fused(name, Spec(2, (0,), ANY), cb_gym.Block(np.zeros((rounds, 0), np.float32), losses))
    assert arms[0][-2_000:].mean() > 0.95


@pytest.mark.parametrize("name", ["linucb", "glm-ucb", "squarecb", "ucb1"])
def test_what_was_learned_in_far_smaller_units_is_forgotten(name):
    rng, sizes = np.random.default_rng(0), np.repeat([1, 1_000], [20_000, 6_000])
    chances = np.concatenate([np.resize([0.9, 0.1], 20_000), np.resize([0.3, 0.7], 6_000)])
    agent = taught(cb_agents.make(name), sizes * (rng.random(26_000) < chances))
    assert agent.expected_losses([]) == pytest.approx([300, 700], abs=40)


def test_fused_play_and_a_saved_agent_treat_outliers_as_play_by_hand_does(tmp_path):
    spec, block = with_freak("Linear-v0", 2_600, [3, 2_200, 2_400], -1e5)
    agent, decisions = cb_agents.LinTS(), []
    agent.reset(spec, len(block), seed=0)
    for context in block.contexts:
        decisions.append(agent.act(context))
        if (told := len(decisions) - 4) >= 0:
            agent.update(decisions[told], block.losses[told, decisions[told].action])
        if told in (2, 2_300, 2_500):
            agent.save(tmp_path / "agent.npz")
            agent = cb_agents.load(tmp_path / "agent.npz", resume=True)
    assert fused("lints", spec, block, delay=3)[0].tolist() == [each.action for each in decisions]


def test_an_agent_that_was_saved_with_an_outlier_still_knows_of_it():
    """It is `taught` the losses 0, 1, 0, 1, −1e5, 1."""
    agent = cb_agents.load(FIXTURES / "linucb-with-outlier-v3.npz")
    assert agent.expected_losses([]) == pytest.approx([0, 0.875])
    agent.update_many(np.zeros((2, 0)), [0, 0], [0.5, 0.5], [-1e5, -1e5])
    assert agent.expected_losses([])[0] < -5e4
