"""Slates, an adversary and a replay, fused, play as they do round by round."""

import gymnasium as gym
import numpy as np
import pytest

import cb_agents
import cb_gym


def both_ways(env, name, rounds):
    fused, stepped = cb_agents.make(name), cb_agents.make(name)
    kind = type(fused)
    stepped.__class__ = type("Stepped", (kind,), {"act": lambda *given: kind.act(*given)})
    one, other = cb_gym.run(env, {"a": fused, "b": stepped}, rounds, 1, progress=False).runs
    np.testing.assert_array_equal(one.curve.plays, other.curve.plays)
    for measure in ("loss", "regret", "class_regret"):
        np.testing.assert_allclose(*(getattr(each.curve, measure) for each in (one, other)))
    assert one.counters == other.counters
    return one


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ("cb_gym/Logistic-v0(n_arms=8, slate=3)", "squarecb"),
        ("cb_gym/Logistic-v0(n_arms=8, slate=3, cascade=True)", "squarecb"),
        ("cb_gym/Linear-v0(slate=2, noise='gaussian')", "ucb1"),
        ("cb_gym/Linear-v0(slate=2)", "uniform"),
        ("cb_gym/AdPlacement-v0(slate=2)", "squarecb"),
        ("cb_gym/Adaptive-v0", "exp4"),
    ],
)
def test_slates_and_an_adversary(env, name):
    both_ways(env, name, 1_500)


@pytest.mark.parametrize("rounds", [700, 10_000])
def test_a_replay_to_a_horizon_or_to_the_logs_end(rounds):
    rng = np.random.default_rng(0)
    contexts, actions = rng.normal(size=(6_000, 3)), rng.integers(3, size=6_000)
    log = cb_gym.Log(contexts, actions, [1 / 3] * 6_000, rewards=contexts[range(6_000), actions])
    run = both_ways(gym.make("cb_gym/Replay-v0", log=log), "squarecb", rounds)
    assert run.curve.rounds[-1] == pytest.approx(min(rounds, 2_000), rel=0.05)
