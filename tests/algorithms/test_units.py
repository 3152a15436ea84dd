"""Losses of any size, ranges that are roomy, infinite or left out, and the floor."""

import math
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import Parity, actions_of, compiled_agent_names, play, small_lecture_env

import cb_agents
import cb_gym
from cb_gym import Decision, InputError, Spec
from cb_gym.compiled import LossScale
from cb_gym.compiled.fused import FusedPlay
from cb_gym.envs.env import BanditEnv

ANY = (-math.inf, math.inf)
BOUND = ("exp3", "exp3-policies", "exp4", "exp4p", "exp4-ix")
# The networks share the path of the other models, and would need torch.
COMPILED = [name for name in compiled_agent_names() if not name.startswith("neural")]
ROUNDS = 150


class Amounts(cb_gym.RandomProblem):
    """The lecture's problem, whose losses are each multiplied by a log-normal amount."""

    def __init__(self, loss_range=ANY, unit=1.0, masked=False):
        self.inner, self.unit = small_lecture_env().problem, unit
        self.spec = replace(self.inner.spec, loss_range=loss_range, masked=masked)

    def draw(self, rng, rounds):
        block = self.inner.draw(rng, rounds)
        losses = self.unit * block.losses * rng.lognormal(-0.5, 1, block.losses.shape)
        masks = None
        if self.spec.masked:
            masks = np.arange(self.spec.n_arms) != rng.integers(4, size=(len(rounds), 1))
        return cb_gym.Block(block.contexts, losses, self.unit * block.expected, masks)


def fused(name, problem, **feedback):
    agent = cb_agents.make(name)
    agent.reset(problem.spec, ROUNDS, seed=0)
    return FusedPlay(agent, **feedback).play(problem.checked_block(0, 0, ROUNDS))[0].tolist(), agent


@pytest.mark.parametrize("name", [name for name in COMPILED if name not in BOUND])
def test_neither_the_range_nor_the_units_change_an_arm(name):
    arms = fused(name, Amounts((-1, 50)))[0]
    assert fused(name, Amounts((-5_000, 5_000)))[0] == arms
    assert fused(name, Amounts())[0] == arms
    assert actions_of(cb_agents.make(name), BanditEnv(Amounts()), ROUNDS) == arms
    # The first losses may be all alike, and then give no unit: a power of two keeps the rest exact.
    assert np.mean(np.equal(fused(name, Amounts(unit=2.0**20))[0], arms)) > 0.95


@pytest.mark.parametrize("name", ["linucb", "cover"])
def test_late_losses_widen_the_scale_as_they_would_by_hand(name):
    block, agent, decisions = Amounts().checked_block(0, 0, ROUNDS), cb_agents.make(name), []
    agent.reset(Amounts().spec, ROUNDS, seed=0)
    for context in block.contexts:
        decisions.append(agent.act(context))
        while (told := agent.rounds_learned) < (len(decisions) - 5) // 29 * 29:
            agent.update(decisions[told], block.losses[told, decisions[told].action])
    arms, twin = fused(name, Amounts(), batch=29, delay=5)
    assert (arms, twin.rounds_learned) == ([each.action for each in decisions], 145)


def test_estimates_are_in_the_users_units_however_the_range_grew():
    rng, agent = np.random.default_rng(0), cb_agents.UCB1()
    arms, losses = rng.integers(2, size=9_000), 1e6 + rng.lognormal(0, 2, 9_000)
    losses[5_000] = 1e6 + 3 * np.ptp(losses)  # A late record is not clipped.
    agent.reset(Spec(2, (0,), ANY))
    agent.update_many(np.zeros((9_000, 0)), arms, np.full(9_000, 0.5), losses)
    means = [losses[arms == arm].mean() for arm in range(2)]
    assert agent.expected_losses([]) == pytest.approx(means, abs=1e-6)


def test_a_settled_scale_gives_way_when_losses_stay_outside_it():
    agent, rng = cb_agents.SquareCB(), np.random.default_rng(0)
    agent.reset(Spec(2, (0,), ANY))
    for rounds, size in ((3_000, 1), (30_000, 100)):
        arms = rng.integers(2, size=rounds)
        losses = size * (rng.random(rounds) < np.array([0.3, 0.7])[arms])
        agent.update_many(np.zeros((rounds, 0)), arms, np.full(rounds, 0.5), losses)
    assert agent.expected_losses([]) == pytest.approx([30, 70], abs=3)


def test_two_values_become_0_and_1():
    scale = LossScale(Spec(2, (0,), (-100, 100)))
    scale.widen(0.0)
    assert scale.scaled(0.0) == 1
    scale.widen(-7.0)
    assert (scale.scaled(0.0), scale.scaled(-7.0)) == (1, 0)


@pytest.mark.parametrize("rounds", [1, 5, 40])
def test_an_agent_saved_before_its_scale_settles_plays_on_alike(rounds, tmp_path):
    env, agent = BanditEnv(Amounts()), cb_agents.LinTS(floor=0.1)
    agent.reset(env, seed=0)
    play(agent, env, rounds, seed=0)
    agent.save(tmp_path / "agent.npz")
    twins = agent, cb_agents.load(tmp_path / "agent.npz", resume=True)
    first, second = ([d.probability for d in play(each, env, 200, seed=1)] for each in twins)
    assert first == second


def test_a_trusted_range_is_the_unit():
    agent = cb_agents.LinUCB(alpha=0, trust_range=True)
    agent.reset(Spec(2, (0,), (0, 10)))
    agent.update(Decision(0, 0.5, context=[]), loss=1)
    assert agent.expected_losses([]) == pytest.approx([3, 5])  # Halfway from the middle.
    with pytest.raises(InputError, match="needs a bound"):
        agent.reset(Spec(2, (0,), (0, math.inf)))


@pytest.mark.parametrize("name", [*BOUND, "corral(agents=['exp3', 'ucb1'])"])
def test_the_exp4_family_says_that_it_needs_a_bound(name):
    with pytest.raises(InputError, match="needs a bound"):
        cb_agents.make(name).reset(Amounts((0, math.inf)).spec)


@pytest.mark.parametrize("name", BOUND)
def test_a_loose_range_does_not_slow_an_agent_that_needs_a_bound(name):
    problem, chances = small_lecture_env().problem, []
    block, arms = problem.block(0, 0, 200), np.arange(200) % 4
    for loss_range in ((0, 1), (-5_000, 5_000)):
        agent = cb_agents.make(name)
        agent.reset(replace(problem.spec, loss_range=loss_range), 200, seed=0)
        agent.update_many(block.contexts, arms, [0.25] * 200, block.losses[range(200), arms])
        chances.append(agent.probabilities_many(block.contexts[:5]))
    assert chances[1] == pytest.approx(chances[0])
    assert np.ptp(chances[0]) > 0.02


class RewardsOfOne(Parity):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 1 + reward, *rest


@pytest.mark.parametrize("name", ["exp4", "linucb"])
def test_an_env_that_declares_nothing_just_works(name, tmp_path):
    results = cb_gym.run(RewardsOfOne(), name, 1_000, seeds=2, logs=tmp_path)
    row = results.summary().iloc[0]
    assert row.loss_low <= row.loss < -0.75
    assert cb_gym.read_log(next(tmp_path.rglob("*.parquet"))).loss_range == (-1, 0)


def test_an_infinite_range_works_with_masks_logs_reports_and_checks(tmp_path):
    problem = Amounts((0, math.inf), masked=True)
    cb_gym.check_problem(problem)
    block = problem.checked_block(0, 0, 50)
    worst_allowed = np.where(block.masks, block.losses, 0).max(axis=1)
    assert (block.losses[~block.masks] == worst_allowed).all()
    agents, logs = ["uniform", "linucb"], tmp_path / "logs"
    results = cb_gym.run(problem, agents, 1_500, seeds=3, out=tmp_path / "out", logs=logs)
    summary = cb_gym.load_results(tmp_path / "out").summary()
    assert summary.regret[1] < summary.regret[0]
    assert np.isfinite(results.differences().difference).all()
    log = cb_gym.read_log(next(logs.rglob("*.parquet")))
    assert log.loss_range == (0, log.losses.max())
    env = BanditEnv(problem, render_mode="rgb_array")
    env.reset(seed=0)
    env.step(0)
    assert env.render().ndim == 3


def test_an_infinite_range_is_recorded_with_the_experiment(tmp_path):
    cb_gym.run(Parity(), "uniform", 20, seeds=1, loss_range=ANY, out=tmp_path)
    assert cb_gym.load_results(tmp_path).runs[0].loss_range == ANY


@pytest.mark.parametrize("loss", [math.inf, math.nan])
def test_a_loss_is_finite_though_its_range_is_not(loss):
    agent = cb_agents.UCB1()
    agent.reset(Spec(2, (0,), ANY))
    with pytest.raises(InputError, match=f"loss.* {loss}"):
        agent.update(agent.act([]), loss)


@pytest.mark.parametrize("name", [*COMPILED, "vw"])
def test_a_floor_is_that_share_of_uniform_play(name):
    if name == "vw":
        pytest.importorskip("vowpalwabbit")
    block, mask = small_lecture_env().problem.block(0, 0, 30), np.array([1, 1, 0, 1])
    plain, floored = cb_agents.make(name), cb_agents.make(name, floor=0.3)
    for each in (plain, floored):
        each.reset(small_lecture_env(), 100, seed=0)
        each.update_many(block.contexts, [0] * 30, [0.25] * 30, block.losses[:, 0])
    context = block.contexts[0]
    p = 0.7 * plain.probabilities(context, mask) + 0.1 * mask
    assert floored.probabilities(context, mask) == pytest.approx(p)
    assert floored.probabilities_many([context], [mask])[0] == pytest.approx(p)
    decision = floored.act(context, mask)
    assert decision.probability == pytest.approx(p[decision.action])


def test_arms_are_drawn_with_the_floored_probabilities():
    env = gym.make("cb_gym/MultiArmed-v0", means=[0, 1, 1, 1])
    run = cb_gym.run(env, "ucb1(floor=0.2)", 20_000, seeds=1).runs[0]
    assert run.curve.plays.sum(axis=0)[1:] / 20_000 == pytest.approx(0.05, abs=0.006)


def test_the_floor_is_keyword_only_and_leaves_a_subclass_its_own():
    @dataclass(eq=False)
    class Extended(cb_agents.UCB1):
        label: str = ""

    class OwnFloor(cb_gym.compiled.CompiledAgent):
        def __init__(self):
            self.floor = "third"

        def start_state(self):
            return ()

    assert Extended(0.5, "mine", floor=0.1).label == "mine"
    assert OwnFloor()._uniform_share() == 0
    with pytest.raises(InputError, match="floor must be"):
        cb_agents.UCB1(floor=2).reset(Spec(2, (0,)))
