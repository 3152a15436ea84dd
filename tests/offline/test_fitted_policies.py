"""`fit_policy`: whether personalising pays, readable rules, budgets, and serving it frozen."""

import itertools

import made_up_data
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES
from scipy.optimize import linprog

import cb_agents
import cb_gym
from cb_gym import InputError, Log, evaluate, fit_policy, read_log
from cb_gym.compiled import BaseAgent
from cb_gym.offline.budget import best_mix
from cb_gym.offline.tree_search import Search, Splits, totals


def people(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 80, rows),
        "town": rng.choice(["Oslo", "Rome", "Bern"], rows),
    }
    return pd.DataFrame(columns).assign(arm=rng.choice(["letter", "none"], rows), probability=0.5)


def logged(frame, effect, noise=0.3, **settings):
    noise = np.random.default_rng(1).normal(0, noise, len(frame))
    return read_log(frame.assign(reward=(frame.arm == "letter") * effect + noise), **settings)


def old_in_oslo(frame):
    return np.where((frame.age > 49) & (frame.town == "Oslo"), 1, -1)


def test_a_tree_gives_the_planted_rule_in_the_users_terms():
    frame = people()
    policy = fit_policy(logged(frame, old_in_oslo(frame)), oracle="tree")
    (line,) = [each for each in policy.explain().splitlines() if ": letter" in each]
    share = (old_in_oslo(frame) > 0).mean()
    assert all(each in line for each in ("age > 49", "town is Oslo", f"{share:.1%}"))
    best, segments = policy.evaluation.best, policy.evaluation.segments()
    assert best.difference_low < share < best.difference_high
    assert segments.share @ segments.difference == pytest.approx(best.difference, abs=0.002)
    assert (policy.agent.depth, policy.evaluation.rows) == (2, len(frame))
    assert policy.conclusion.startswith("Personalising pays. Against the best arm (none)")


@pytest.mark.parametrize("oracle", ["tree", "linear"])
def test_one_arm_that_is_best_for_all_is_no_gain(oracle):
    policy = fit_policy(log := logged(people(), 1), oracle=oracle)
    assert "No rule was found" in policy.conclusion
    assert "always letter" in policy.explain()
    assert policy.evaluation.best.difference == 0
    assert fit_policy(log, oracle=oracle, baseline="logging").evaluation.verdict == "better"


def test_the_search_finds_the_best_tree_of_depth_two():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    x = rng.integers(4, size=(3000, 3)).astype(np.float32)
    scores = rng.normal(size=(3000, 3)) + np.eye(3)[((x[:, 0] > 1) != (x[:, 2] > 0)) * 1] / 3
    splits = Splits.of(x, [np.arange(3, dtype=np.float32)] * 3)

    def value(tree):
        return totals(splits.leaves(np.array(tree), rows), 4, scores).max(axis=1).sum()

    exact = max(map(value, itertools.product(range(9), repeat=3)))
    assert value(Search(splits, rows, scores).trees(2)[2]) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (lambda old: np.where(old, "yes", "no"), "x is yes"),
        (lambda old: np.where(old, 1, 0), "x = 1"),
        (lambda old: np.where(old, np.nan, np.arange(len(old)) % 2 * 9.0), "x is missing"),
        (lambda old: np.where(old, "2024-03-01", "2023-01-01"), "x = 2024-03-01"),
        (lambda old: 4 * old + np.resize([1, 2, np.nan], len(old)) ** old, "(x > 1 or missing)"),
    ],
)
def test_each_kind_of_column_is_spelled_as_its_own(cells, said):
    frame = people(1500)
    old = (frame.pop("age") > 49).to_numpy()
    log = logged(frame.assign(x=cells(old)), 2 * old - 1)
    assert f"if {said}: letter" in fit_policy(log, oracle="tree", depth=1).explain()


def test_rules_keep_their_units_beside_text_and_in_a_scaled_log():
    frame = people(1500).assign(body=made_up_data.messages(1500).body)
    effect = np.where(frame.age > 49, 1, -1)
    for log in (logged(frame, effect), logged(frame, effect, drop="body").standardised()):
        policy = fit_policy(log, oracle="tree")
        assert "if age > 49: letter" in policy.explain()
        assert policy({"age": 50, "town": "Oslo", "body": "refund"}).name == "letter"
    words = fit_policy(logged(frame, frame.body.str.contains("refund") - 0.5), oracle="tree")
    assert "refund" in words.explain()


def test_a_linear_policys_weights_are_per_unit_of_the_column():
    frame = people()
    text = fit_policy(logged(frame, (frame.age - 60) / 10)).explain()
    weights = dict(line.split() for line in text.splitlines() if len(line.split()) == 2)
    assert float(weights["age"]) == pytest.approx(0.1, abs=0.002)
    assert float(weights["(constant)"]) == pytest.approx(-6, abs=0.1)


def test_the_mix_of_arms_solves_the_linear_program():
    rewards, spends = np.random.default_rng(0).random((2, 4, 3))
    budget = spends.min(axis=1).sum() + 0.2
    one_each = np.kron(np.eye(4), np.ones(3))
    exact = linprog(-rewards.ravel(), [spends.ravel()], [budget], one_each, np.ones(4))
    assert best_mix(rewards, spends, budget).ravel() == pytest.approx(exact.x, abs=1e-6)


@pytest.mark.parametrize("oracle", ["tree", "linear"])
def test_a_budget_goes_to_those_who_gain_most(oracle):
    frame = people()
    log = logged(frame, frame.age / 50)
    policy = fit_policy(log, oracle=oracle, spend={"letter": 0.4}, budget=0.12)
    mailed = policy.agent.probabilities_many(log.contexts)[:, 0]
    assert mailed.mean() == pytest.approx(0.3)
    assert policy.evaluation.spend.value == pytest.approx(0.12, abs=0.005)
    best = np.sort(frame.age)[-1200:].mean() - frame.age.mean()
    assert policy.evaluation.best.difference == pytest.approx(0.3 * best / 50, abs=0.02)
    assert "best mix of arms" in policy.conclusion


@pytest.mark.parametrize("settings", [{"oracle": "tree", "depth": 0}, {}])
def test_where_all_are_treated_alike_a_budget_is_a_lottery(settings):
    frame = people(1000)
    frame = frame.assign(price=frame.arm == "letter", reward=frame.arm == "letter")
    policy = fit_policy(frame, spend="price", budget=0.3, **settings)
    arms = [policy({"age": 40, "town": "Oslo"}).name for _ in range(400)]
    assert arms.count("letter") == pytest.approx(120, abs=30)


def test_without_a_budget_the_spend_is_charged_to_the_outcome():
    frame = people()
    policy = fit_policy(logged(frame, frame.age / 50, 0.01), oracle="tree", spend={"letter": 0.99})
    assert "if age > 49: letter" in policy.explain()
    net = (frame.age / 50 - 0.99).clip(0).mean()
    assert policy.evaluation.best.value == pytest.approx(net, abs=0.002)


def test_impossible_settings_are_refused():
    log = logged(people(300), 1)
    for settings, fault in (
        ({"budget": 1}, "budget= needs spend="),
        ({"spend": [2, 1], "budget": 0.5}, "the cheapest spends 1"),
        ({"spend": {"leter": 1}}, "letter"),
        ({"spend": [1, 0], "budget": 0.5, "oracle": "online"}, "budget= needs oracle='tree'"),
        ({"depth": 2}, "depth= is for oracle='tree'"),
        ({"holdout": 1}, "leaves none"),
    ):
        with pytest.raises(InputError, match=fault):
            fit_policy(log, **settings)


@pytest.mark.parametrize("oracle", ["tree", "linear"])
def test_masked_arms_and_arms_never_played_are_avoided(oracle):
    rng = np.random.default_rng(0)
    x, masks = rng.random(3000), np.ones((3000, 4), bool)
    masks[:, 0] = rng.random(3000) < 0.5
    arms = (masks[:, :3] * rng.random((3000, 3))).argmax(axis=1)
    losses = np.where(arms == 0, x, np.where(arms == 1, 0.5, 0.9))
    log = Log(x, arms, 1 / masks[:, :3].sum(axis=1), losses=losses, masks=masks)
    policy = fit_policy(log, oracle=oracle)
    assert [policy([0.1]), policy([0.9]), policy([0.1], [0, 1, 1, 1])] == [0, 1, 1]
    assert policy.evaluation.best.value == pytest.approx((0.375 + 0.5) / 2, abs=0.01)


@pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")
@pytest.mark.parametrize("rows", [1, 3, 12])
@pytest.mark.parametrize("oracle", ["tree", "linear"])
def test_a_tiny_log_without_features_claims_nothing(rows, oracle):
    log = Log(None, np.arange(rows) % 2, [0.5] * rows, rewards=np.arange(rows) % 3 == 0)
    assert not fit_policy(log, oracle=oracle).conclusion.startswith("Personalising pays")


def test_a_tree_chooses_among_the_bins_of_a_number():
    x, doses = np.random.default_rng(0).random((2, 6000))
    losses = abs(doses - np.where(x > 0.5, 0.8, 0.2))
    policy = fit_policy(
        Log(x, doses, np.ones(6000), losses=losses, action_range=(0, 1)), oracle="tree"
    )
    assert [policy([0.1]), policy([0.9])] == pytest.approx([0.2, 0.8], abs=0.06)
    assert policy.evaluation.verdict == "better"


@pytest.mark.filterwarnings("ignore:.*cannot go on learning")
@pytest.mark.parametrize("oracle", ["tree", "linear", "online"])
def test_a_decider_serves_it_frozen(oracle, tmp_path):
    frame = people(1000)
    policy = fit_policy(log := logged(frame, np.sign(frame.age - 49.5)), oracle=oracle, holdout=0)
    assert isinstance(policy.agent, BaseAgent)
    assert not hasattr(policy.agent, "update")
    policy.save(path := tmp_path / "policy.npz")
    assert evaluate(log, path).best == evaluate(log, policy).best
    record = {"age": 75, "town": "Oslo"}
    with cb_gym.Decider.create(tmp_path / "shop.db", policy, floor=0.5, seed=0) as decider:
        for _ in range(60):
            decision = decider.decide(record)
            decider.reward(decision.id, -5 if decision.arm == "letter" else 5)
        assert decider.probabilities(record) == {"letter": 0.75, "none": 0.25}


@pytest.mark.parametrize("name", ["fitted-tree", "fitted-linear", "fitted-policy"])
def test_saved_policies_still_open(name):
    agent = cb_agents.load(FIXTURES / f"{name}-v3.npz")
    assert (agent.name, [agent.act({"age": age}).arm for age in (25, 75)]) == (name, ["a", "b"])


def test_the_command_line(cli, tmp_path):
    frame = people()
    frame.assign(reward=(frame.arm == "letter") * old_in_oslo(frame)).to_csv(tmp_path / "log.csv")
    files = (
        "--log",
        tmp_path / "log.csv",
        "--save",
        tmp_path / "a.npz",
        "--html",
        tmp_path / "a.html",
    )
    code, output, _ = cli("fit", *files, "--oracle", "tree", "--spend", "letter=2", "--budget", 0.1)
    assert (code, output.split(".")[0]) == (0, "Personalising pays")
    assert "town is Oslo" in (tmp_path / "a.html").read_text()
    chances = cb_agents.load(tmp_path / "a.npz").probabilities_many(frame)
    assert chances[:, 0].mean() == pytest.approx(0.05)
