"""Budgets: the optimum, the pacer by every way in, and what the results say of them."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, Always, needs_rl
from scipy.optimize import linprog

import cb_agents
import cb_gym
from cb_gym import InputError
from cb_gym.compiled.fused import FusedPlay
from cb_gym.core.optimum import BudgetOptimum
from cb_gym.report.verdicts import verdicts

ROUTING = "cb_gym/Routing-v0"


class EasyOrHard(cb_gym.RandomProblem):
    """Easy and hard rounds take turns. Arm 1 spends 1, and saves 0.1 or 0.6 of loss.

    A budget of 1/4 buys it on half of the hard rounds: the optimum is 0.55 − 0.6/4 = 0.4.
    """

    def __init__(self, budget=0.25, money=1.0):
        self.spec, self.money = cb_gym.Spec(2, (1,), budget=budget * money), money

    def draw(self, rng, rounds):
        hard = np.array(rounds)[:, None] % 2
        means = np.where(hard, [0.8, 0.2], [0.3, 0.2])
        spend = np.tile([0, self.money], (len(hard), 1))
        return cb_gym.Block(hard, rng.random(means.shape) < means, means, spend=spend)


class OwnEnv(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    loss_range = (0, 1)

    def __init__(self, budget=0.25, spends=(0.0, 1.0)):
        self.budget, self.spends = budget, spends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def expected_losses(self):
        return [0.8, 0.2]

    def expected_spend(self):
        return [0.0, 1.0] if None in self.spends else self.spends

    def step(self, arm):
        info = {} if self.spends[arm] is None else {"spend": self.spends[arm]}
        return np.zeros(1, np.float32), -self.expected_losses()[arm], True, False, info


class Means:
    """A user's agent that knows nothing of budgets."""

    def reset(self, env, rounds=None, seed=None):
        self.means = np.zeros(env.action_space.n)

    def act(self, context, mask=None):
        return cb_gym.Decision(
            int(np.where(True if mask is None else mask, self.means, 9).argmin())
        )

    def update(self, decision, loss):
        assert 0 <= loss <= 1
        self.means[decision.action] += 0.1 * (loss - self.means[decision.action])


def by_hand(agent, env, rounds, seed=None):
    arms, spends = [], []
    for number in range(rounds):
        context, info = env.reset(seed=None if number else seed)
        agent.probabilities(context, info["action_mask"])  # It must change nothing.
        decision = agent.act(context, info["action_mask"])
        _, reward, _, _, info = env.step(decision.action)
        agent.update(decision, -reward, spend=info["spend"])
        arms.append(decision.action)
        spends.append(info["spend"])
    return arms, np.mean(spends)


@pytest.mark.parametrize("budget", [0.35, 0.5, 2])
def test_the_optimum_is_that_of_a_linear_programme(budget):
    rng = np.random.default_rng(0)
    (losses, spends), masks = rng.random((2, 60, 5)), rng.random((60, 5)) < 0.8
    optimum = BudgetOptimum(budget)
    for part in (slice(7), slice(7, None)):
        optimum.add(losses[part], spends[part], masks[part])
    rows, bounds = np.kron(np.eye(60), np.ones(5)), [(0, int(each)) for each in masks.ravel()]
    solved = linprog(losses.ravel(), [spends.ravel()], [60 * budget], rows, np.ones(60), bounds)
    assert optimum.best()[0] == pytest.approx(solved.fun, rel=1e-6)


def test_regret_matches_the_formula_and_an_overspender_cannot_win(tmp_path):
    agents = {"free": Always(0), "dear": Always(1)}
    cb_gym.run(EasyOrHard(), agents, rounds=1_000, seeds=2, out=tmp_path)
    results = cb_gym.load_results(tmp_path)
    summary = results.summary()
    assert summary.regret.tolist() == pytest.approx([1_000 * (0.55 - 0.4), 1_000 * (0.2 - 0.4)])
    assert (summary.spend.tolist(), summary.overspent.tolist()) == ([0, 1], [False, True])
    assert results.differences().verdict.tolist() == ["win", "loss"]
    assert results.ranking().agent.tolist() == ["free", "dear"]
    assert "dear spent more than 5% over" in verdicts(results.runs)["EasyOrHard"]
    assert "(overspent)" in results.table("scoreboard")


def test_agents_with_a_model_come_within_a_tenth_of_the_optimum_in_any_units():
    envs = {"dollars": EasyOrHard(), "cents": EasyOrHard(money=128)}
    summary = cb_gym.run(envs, ["auto", "linucb"], rounds=4_000, seeds=2).summary()
    assert (summary.regret / 4_000 < 0.04).all()
    assert (summary.spend / summary.budget).between(0.95, 1.03).all()
    assert summary.regret[:2].tolist() == pytest.approx(summary.regret[2:].tolist())


@pytest.mark.parametrize("timing", [{}, {"batch": 50}, {"delay": cb_gym.Delay(40)}], ids=str)
def test_every_kind_of_agent_keeps_to_it(timing):
    agents = ["linucb", "exp4", "uniform", Means()]
    summary = cb_gym.run(EasyOrHard(), agents, rounds=2_000, seeds=1, **timing).summary()
    assert (summary.spend / summary.budget).between(0.8, 1.05).all()


@needs_rl
def test_an_rl_agent_keeps_to_it_and_its_log_has_the_true_losses(tmp_path):
    (row,) = cb_gym.run(OwnEnv(), "a2c", rounds=400, seeds=1, logs=tmp_path).summary().itertuples()
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    assert 0.1 < row.spend == log.spend.mean() <= 1.05 * 0.25
    assert set(log.losses) == {0.2, 0.8}
    assert row.regret == pytest.approx(400 * (row.loss - (0.8 - 0.6 / 4)))


@pytest.mark.parametrize("name", ["linucb", "exp4"])
def test_fused_by_hand_and_reloaded_are_the_same(name, tmp_path):
    env, agent = gym.make(ROUTING, available=0.8, budget=6), cb_agents.make(name)
    agent.reset(env, rounds=300, seed=0)
    fused = FusedPlay(agent).play(env.problem.block(0, 0, 300))[0].tolist()
    agent.reset(env, rounds=300, seed=0)
    first = by_hand(agent, env, 150, seed=0)[0]
    agent.save(tmp_path / "agent.npz")
    assert (
        first + by_hand(cb_agents.load(tmp_path / "agent.npz", resume=True), env, 150)[0] == fused
    )


def test_a_trained_agent_takes_up_another_budget():
    env = gym.make(ROUTING, budget=None)
    agent = cb_gym.run(env, "linucb", 1_000, 1, keep_agents=True).agent()
    for budget in (3, 9):
        agent.set_budget(budget)
        assert by_hand(agent, env, 1_000, seed=budget)[1] == pytest.approx(budget, rel=0.06)
    again = cb_gym.run(f"{ROUTING}(budget=2)", agent, 1_000, 1, test_rounds=500).summary()
    assert again.spend[0] == pytest.approx(2, rel=0.06)
    assert again.test_spend[0] == pytest.approx(2, rel=0.3)


def test_among_candidates_it_learns_what_each_spends(tmp_path):
    agent = cb_agents.make("linucb")
    agent.reset(cb_gym.Spec.offering(2, budget=2.0), seed=0)
    outcomes, spends = {"cheap": (0.8, 1.0), "dear": (0.2, 5.0), "bad": (0.9, 5.0)}, []
    for number in range(800):
        if number == 400:
            agent.save(tmp_path / "agent.npz")
            agent = cb_agents.load(tmp_path / "agent.npz", seed=1)
        arms = [*outcomes][: 2 + (number > 20)][:: (-1) ** number]
        decision = agent.act({}, arms=arms)
        agent.update(decision, *outcomes[decision.arm])
        spends.append(outcomes[decision.arm][1])
    assert np.mean(spends) == pytest.approx(2, rel=0.05)


def test_a_dear_candidate_that_is_tried_late_is_still_known_to_be_dear():
    items = {"item": ["a", "b", "c"], "usd_": [1, 4, 10], "q_": [0.3, 0.6, 0.7]}
    rows = pd.concat([pd.DataFrame(items | {"round": number}) for number in range(1_500)])
    rows = rows[(rows["round"] > 30) | (rows.item == "a")]
    env = table(rows, round_id="round", arm_id="item", budget=2.5, shuffle=False)
    row = cb_gym.run(env, "linucb", seeds=1).summary().iloc[0]
    assert (row.spend, row.reward) == pytest.approx((2.5, 0.45), rel=0.05)


def test_a_cheap_arm_whose_first_bill_was_high_is_tried_again():
    agent, spends = cb_agents.make("linucb"), []
    agent.reset(cb_gym.Spec(2, (1,), budget=2.0), seed=0)
    agent.update(cb_gym.Decision(0, 0.5, [0]), 1, spend=30)
    for _ in range(3_000):
        decision = agent.act([0])
        spends.append(3 * decision.action)
        agent.update(decision, 1 - decision.action, spend=spends[-1])
    assert np.mean(spends) == pytest.approx(2, rel=0.05)


def prompts(**changes):
    columns = {"x": [0, 1] * 50, "q_a": 0.5, "q_b": 0.9, "usd_b": 3.0, "usd_a": 1.0}
    return pd.DataFrame(columns | changes)


def table(data, **settings):
    return gym.make("cb_gym/Table-v0", data=data, **{"rewards": "q_*", "spend": "usd_*"} | settings)


@pytest.mark.filterwarnings("ignore:Always is tested as it explores")
def test_a_tables_spend_goes_with_its_arm_and_is_no_feature():
    env = table(prompts(), budget=2)
    env.reset(seed=0)
    assert (env.bandit_spec.feature_names, env.step(0)[4]) == (("x",), {"spend": 1})
    row = cb_gym.run(env, Always(0), seeds=1, holdout=0.2).summary().iloc[0]
    assert (row.reward, row.test_spend, row.test_regret) == pytest.approx((0.5, 1, 0.2))
    long = pd.DataFrame(
        {"round": [0, 0, 1, 1], "f": [0, 1] * 2, "q_": [0, 1] * 2, "usd_": [1, 3] * 2}
    )
    env = table(long, round_id="round", budget=2)
    assert cb_gym.run(env, Always(0), seeds=1).summary().regret[0] == pytest.approx(1)


def test_a_sweep_from_the_command_line_gives_the_frontier(cli, tmp_path):
    prompts().to_csv(data := tmp_path / "prompts.csv", index=False)
    roles = "--rewards", "q_*", "--spend", "usd_*", "--budget", 1.5, "--budget", 2.5
    code, _, errors = cli("run", "--data", data, *roles, "--agent", "linucb", "--out", tmp_path)
    assert code == 0, errors
    results = cb_gym.load_results(tmp_path)
    frontier = results.frontier().set_index("kind")
    assert set(frontier.env) == {"prompts.csv"}
    assert frontier.reward["optimum"].tolist() == pytest.approx([0.6, 0.8])
    assert frontier.spend["fixed arm"].tolist() == pytest.approx([1, 3])
    assert results.plot("frontier").axes[0].get_ylabel() == "reward a round"
    assert "best within budget" in (tmp_path / "report.html").read_text()


def test_registered_functions_can_spend():
    functions = {"context": lambda rng: [0], "losses": lambda rng, x: [1, 0]}
    functions |= {"expected": lambda x: [1, 0], "spend": lambda rng, x: [0, 1]}
    cb_gym.register("Spends-v0", n_arms=2, budget=0.2, **functions)
    try:
        assert cb_gym.run("Spends-v0", Always(0), 100, 1).summary().regret[0] == pytest.approx(20)
    finally:
        del gym.registry["Spends-v0"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: table(prompts(), budget=0.5), "cheapest allowed arm spends 1 a round"),
        (lambda: gym.make(ROUTING, budget=0.5), "No policy can keep to budget=0.5"),
        (lambda: cb_gym.run(OwnEnv(0.5, (1, 2)), Always(), 9, 1), "No policy can keep"),
        (lambda: table(prompts(usd_a=[1, -1] * 50)), "'usd_a' holds '-1' in row .* at least 0"),
        (lambda: table(prompts(usd_a=[1, None] * 50)), "'usd_a' holds .* at least 0"),
        (lambda: table(prompts(), spend="usd_a"), "one column for each of the 2 arms"),
        (lambda: gym.make("cb_gym/Linear-v0", budget=1), "needs each arm's spend"),
        (lambda: gym.make("cb_gym/DynamicPricing-v0", budget=1), "needs one arm a round"),
        (lambda: gym.make(ROUTING, slate=2), "needs one arm a round"),
        (lambda: cb_gym.run(OwnEnv(1, (None, 1)), Always(), 9, 1), r'needs its info\["spend"\]'),
        (lambda: cb_gym.run(OwnEnv(1, (-1, 1)), Always(), 9, 1), "at least 0, not -1"),
    ],
)
def test_what_cannot_work_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_an_update_without_its_spend_is_refused_and_loses_nothing():
    agent = cb_agents.make("linucb")
    agent.reset(EasyOrHard().spec)
    decision = agent.act([0])
    for spend in (None, -1, np.nan):
        with pytest.raises(InputError, match="spend"):
            agent.update(decision, 1, spend=spend)
    agent.update(decision, 1, spend=0)
    assert agent.rounds_learned == 1


def test_stored_runs_and_agents_with_a_budget_still_open():
    results = cb_gym.load_results(FIXTURES / "results-v6")
    assert results.summary().spend.tolist() == pytest.approx([5], rel=0.1)
    assert set(results.frontier().kind) == {"agent", "optimum", "fixed arm"}
    agent = cb_agents.load(FIXTURES / "linucb-with-budget-v3.npz", seed=0)
    assert by_hand(agent, gym.make(ROUTING), 500, seed=1)[1] == pytest.approx(5, rel=0.05)
