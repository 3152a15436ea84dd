"""REINFORCE, RLOO and GRPO, and the repeated contexts on which they learn."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import FixedMeans, needs_rl

import cb_agents
import cb_gym
from cb_agents.common.policy_gradient import GRADIENT, VALUE
from cb_gym import Decision, InputError
from cb_gym.envs.resolve import as_problem

NAMES = ["reinforce", "rloo", "grpo"]


@needs_rl
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("hidden", "shape"), [(0, (3,)), (5, (3,)), (5, (4, 3))])
def test_the_gradient_is_that_of_torchs_autograd(name, hidden, shape):
    import torch

    rng, bonus = np.random.default_rng(0), {"kl" if name == "grpo" else "entropy": 0.3}
    agent = cb_agents.make(name, hidden=hidden, trust_range=True, **bonus)
    agent.reset(cb_gym.Spec(4, shape, repeat=6), seed=0)
    x, mask = rng.uniform(-1, 1, shape).astype(np.float32), np.array([1, 1, 0, 1], bool)
    for loss in (earlier := rng.random(6)):
        agent.update(Decision(0, 0.25, -x), loss)
    state = agent.kernel_state
    state.outer[VALUE] = rng.normal(0, 0.5, state.outer.shape[1:])
    inner, outer = (torch.tensor(each[VALUE], requires_grad=True) for each in state[:2])
    arms, losses, p = (
        [0, 1, 3, 3, 1, 0],
        rng.random(6) / 2 + [0, 0.5] * 3,
        agent.probabilities(x, mask),
    )
    old = p[arms] * [1, 1, 0.7, 0.7, 1.5, 1.5]  # Some are late, so that GRPO clips them.
    for arm, chance, loss in zip(arms, old, losses, strict=True):
        agent.update(Decision(arm, chance, x, mask), loss)

    units = torch.tensor(x).double()
    units = torch.relu(units @ inner[:, :-1].T + inner[:, -1]) if hidden else units
    logits = (units * outer[:, :-1]).sum(-1) + outer[:, -1]
    policy = torch.softmax(logits.masked_fill(~torch.tensor(mask), -torch.inf), 0)
    advantages = {
        "reinforce": earlier.mean() - losses,
        "rloo": (losses.sum() - losses) / 5 - losses,
        "grpo": (losses.mean() - losses) / losses.std(ddof=1),
    }[name]
    ratio, advantages = policy[arms] / torch.tensor(old), torch.tensor(advantages)
    gains = ratio * advantages
    if name == "grpo":
        clipped = torch.minimum(gains, ratio.clamp(0.8, 1.2) * advantages)
        assert (clipped < gains).any()
        gains = clipped
    (gains.mean() - 0.3 * (policy[mask] * (3 * policy[mask]).log()).sum()).backward()
    assert p == pytest.approx(policy.detach().numpy())
    assert state.outer[GRADIENT] == pytest.approx(outer.grad.numpy())
    assert not hidden or state.inner[GRADIENT] == pytest.approx(inner.grad.numpy())


def test_a_group_never_mixes_contexts_in_whatever_order_losses_arrive():
    agent = cb_agents.RLOO(entropy=0)
    agent.reset(cb_gym.Spec(2, (1,), repeat=4), seed=0)
    # Within a context all losses are alike, so only a mixed group would move the policy.
    for context in np.random.default_rng(1).permutation(np.arange(10).repeat(4)):
        agent.update(Decision(context % 2, 0.5, [context / 7]), context % 2)
    assert agent.kernel_state.running[0] == 10  # Steps.
    assert agent.probabilities([1]).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("timing", [{}, {"delay": cb_gym.Delay(50)}], ids=str)
def test_each_has_under_three_tenths_of_uniforms_regret(timing):
    results = cb_gym.run("cb_gym/Logistic-v0(repeat=8)", ["uniform", *NAMES], 20_000, 1, **timing)
    uniform, *others = results.summary().regret
    assert max(others) < 0.3 * uniform


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}-v0(repeat=3)" for name in ("Logistic", "Linear", "Wheel", "Experts", "Spend")),
        *(f"{name}-v0(repeat=3)" for name in ("Topics", "Routing", "ContextualBandit")),
        "AdPlacement-v0(repeat=3, revenue=True)",
        "DynamicPricing-v0(repeat=3, grid=4)",
        "Table-v0",
    ],
)
def test_a_context_repeats_with_fresh_outcomes_in_any_block(call):
    data = np.random.default_rng(0).normal(size=(2_000, 2)), np.arange(2_000) % 3
    if call == "Table-v0":
        env = gym.make("cb_gym/Table-v0", data=data, cost_noise=0.1, available=0.5, repeat=3)
    problem = as_problem(env if call == "Table-v0" else f"cb_gym/{call}")
    block = problem.checked_block(0, 0, 6_000)
    contexts = block.contexts.tocsr().toarray() if problem.spec.sparse else block.contexts
    for each in (contexts, block.expected, *[block.masks] * (block.masks is not None)):
        assert np.array_equal(each, each[::3].repeat(3, axis=0))
    assert (contexts[0] != contexts[3:30]).any()
    assert np.array_equal(problem.checked_block(0, 4_090, 4_111).losses, block.losses[4_090:4_111])
    noise = (block.losses - block.expected).ravel()
    assert abs(noise.mean()) < 4 * noise.std() / np.sqrt(noise.size)
    first, second = ((block.losses - block.expected)[at::3].ravel() for at in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_each_sample_is_a_round_and_other_kinds_of_problem_repeat_too():
    wine = cb_gym.run("cb_gym/Wine-v0(repeat=2)", "rloo", seeds=1, holdout=0.5)
    assert (wine.summary().rounds[0], wine.scores().test_rounds[0]) == (178, 178)
    for name in ("Adaptive", "DynamicPricing"):
        env, seen = gym.make(f"cb_gym/{name}-v0", repeat=2), []
        for number in range(4):
            seen.append(env.reset(seed=None if number else 1)[0].tolist())
            env.step(env.action_space.sample())
        assert seen[0] == seen[1] != seen[2] == seen[3]
    cb_gym.register("Unrepeatable-v0", FixedMeans)
    try:
        with pytest.raises(InputError, match="FixedMeans must have a method redraw"):
            gym.make("Unrepeatable-v0", repeat=2)
    finally:
        del gym.registry["Unrepeatable-v0"]
