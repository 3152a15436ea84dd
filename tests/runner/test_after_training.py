"""What an agent is worth once it is frozen: `test_rounds=`, `holdout=` and `cb_gym.score`."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import Always, FixedMeans, Parity, needs_rl

import cb_agents
import cb_gym

pytestmark = pytest.mark.filterwarnings("ignore:.*decides the label")


class Memory:
    """Remembers which arm was right in each context. It explores a tenth of the time."""

    def reset(self, env, rounds=None, seed=None):
        self.rng, self.right, self.seen = np.random.default_rng(seed), {}, []

    def act(self, context, mask=None, deterministic=False):
        best = self.right.get(context.tobytes(), 0)
        explores = not deterministic and self.rng.random() < 0.1
        return cb_gym.Decision(1 - best if explores else best, context=context)

    def update(self, decision, loss):
        self.seen.append(decision.context)
        self.right[decision.context.tobytes()] = decision.action ^ int(loss)


def table(frame, **settings):
    return gym.make("cb_gym/Table-v0", data=frame, label="y", **settings)


def random_labels(rows=1000):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=rows), "y": rng.choice(["a", "b"], rows)})


def test_a_frozen_agent_explores_no_more_and_every_agent_meets_the_same_rounds():
    agents = {"learner": "ucb1(alpha=50, variance=False)", "best": Always(1), "worst": Always(0)}
    with pytest.warns(cb_gym.CBGymWarning, match="tested as it explores"):
        results = cb_gym.run(FixedMeans((0.5, 0.2)), agents, 500, 3, test_rounds=2000)
    learner, best, worst = results.summary().itertuples()
    assert learner.regret > 25
    assert (learner.test_regret, learner.test_loss) == (0, best.test_loss)
    assert best.test_loss_low < 0.2 < best.test_loss_high
    assert worst.test_regret == pytest.approx(0.3)
    for run in results.runs[3:6]:
        following = FixedMeans((0.5, 0.2)).block(run.seed, 500, 2500)
        assert run.scores[0].loss == pytest.approx(following.losses[:, 1].mean())


@pytest.mark.parametrize("agent", ["squarecb", Memory()], ids=["compiled", "python"])
def test_a_test_along_the_way_changes_nothing_and_is_stored(agent, tmp_path):
    env, timing = "cb_gym/Logistic-v0(n_arms=2)", {"rounds": 250, "seeds": 1, "delay": 7}
    plain = cb_gym.run(env, agent, **timing, test_rounds=300, out=tmp_path).runs[0]
    run = cb_gym.run(env, agent, **timing, test_rounds=300, test_every=100, out=tmp_path).runs[0]
    assert [each.after for each in run.scores] == [100, 200, 250]
    assert run.scores[-1:] == plain.scores
    np.testing.assert_array_equal(run.curve.plays, plain.curve.plays)
    assert [each.scores for each in cb_gym.load_results(tmp_path).runs] == [run.scores]


@pytest.mark.parametrize("laps", [1, 10])
@pytest.mark.filterwarnings("ignore:.*rows repeat")
def test_on_random_labels_the_held_out_loss_is_chance_however_often_rows_repeat(laps):
    row = cb_gym.run(table(random_labels()), Memory(), 600 * laps, 3, holdout=0.4).summary().iloc[0]
    assert row.loss < 0.2 or laps == 1
    assert row.test_loss_low < 0.5 < row.test_loss_high
    # All seeds agree, so the interval is that of 400 coin flips.
    assert (row.test_loss_high - row.test_loss_low) / 2 == pytest.approx(1.96 * 0.025, rel=0.2)


def test_held_out_rows_take_no_part_in_learning_or_in_the_encoder():
    x = np.append(np.arange(80.0) % 7, np.full(20, 1000))
    frame = pd.DataFrame({"x": x, "town": ["p", "q"] * 40 + ["new"] * 20, "y": ["a", "b"] * 50})
    agents = {"own": Memory(), "ours": "ucb1"}
    results = cb_gym.run(
        table(frame, shuffle=False), agents, seeds=1, holdout=0.2, keep_agents=True
    )
    seen, encoder = np.array(results.agent("own").seen), results.agent("ours").spec.encoder
    assert encoder.feature_names == ("x", "town=p", "town=q")
    assert seen[:, 0] == pytest.approx((x[:80] - x[:80].mean()) / x[:80].std(), abs=1e-5)
    assert results.runs[0].scores[0].rounds == 20


@pytest.mark.parametrize("name", ["t.csv", "t.svm"])
def test_held_out_rows_are_read_as_the_others_are(name, tmp_path, monkeypatch):
    monkeypatch.setattr("cb_gym.data.table._MANY_ROWS", 10)  # So that the file is read again.
    rows = ["1,5;a b;2020-01-02;0", "2,5;?;2021-03-04;1"] if "csv" in name else ["0 1:2", "1 900:1"]
    header = ["n;word;day;y"] * ("csv" in name)
    (tmp_path / name).write_text("\n".join(header + rows * 50))
    env = gym.make("cb_gym/Table-v0", data=tmp_path / name, available=(1, 1))
    assert cb_gym.run(env, Memory(), seeds=1, holdout=0.3).summary().test_loss[0] == 0


@pytest.mark.parametrize(
    ("env", "agent", "regret"),
    [
        (cb_gym.Drift(FixedMeans((0.5, 0.2)), every=100), Always(1), [0, 0.3]),
        (cb_gym.Masked(cb_gym.Drift(FixedMeans((0.5, 0.2)), every=100), 1), Always(0), [0.3, 0]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*as it explores")
def test_under_drift_the_test_is_on_the_problem_as_learning_left_it(env, agent, regret):
    scores = cb_gym.run(env, agent, 200, 1, test_rounds=500, test_every=100).runs[0].scores
    assert [each.regret for each in scores] == pytest.approx(regret)
    assert "held as it was" in scores[0].tested


def test_a_switching_problem_is_held_and_an_adversary_reacts():
    def first(context):
        return 0

    env = gym.make("cb_gym/Switching-v0", first_switch=50, n_contexts=1, n_arms=50)
    for after, start in ((50, 49), (51, 50)):
        best = env.unwrapped.problem.block(0, start, start + 1).expected.argmin()
        assert cb_gym.score(env, lambda _, arm=best: arm, 500, after=after).regret == 0
    found = cb_gym.score("cb_gym/Adaptive-v0(n_contexts=1)", first, 200)
    assert found.regret == pytest.approx(0.4, abs=0.01)
    assert "adversary" in found.tested


def test_score_gives_the_runs_own_figure():
    env = "cb_gym/Logistic-v0"
    results = cb_gym.run(env, "squarecb", 300, [4], test_rounds=2000, keep_agents=True)
    assert cb_gym.score(env, results.agent()) == results.runs[0].scores[0]


def test_score_takes_any_policy_on_any_env():
    assert cb_gym.score(Parity(), lambda seen: 5 + seen["bit"], 100).loss == 0
    found = cb_gym.score(Parity(), lambda seen: 5, 900)
    assert found.loss_error == pytest.approx(0.5 / 30, rel=0.2)
    assert found.interval()[0] < 0.5 < found.interval()[1]


def test_score_shows_another_table_in_the_agents_own_terms():
    x = np.random.default_rng(0).uniform(-3, 3, 900)
    frame = pd.DataFrame({"x": x, "y": np.array(["a", "b", "c"])[np.digitize(x, [-2.9, 0])]})
    agent = cb_gym.run(table(frame), "squarecb", seeds=1, keep_agents=True).agent()
    other = frame[frame.x > -0.5]  # Another mean, and one label fewer.
    wrong = [
        agent.act({"x": x}, mask=[0, 1, 1], deterministic=True).arm != y for x, y in other.values
    ]
    assert cb_gym.score(table(other), agent).loss == pytest.approx(np.mean(wrong))
    assert np.mean(wrong) < 0.1
    with pytest.raises(cb_gym.InputError, match=r"too few fresh ones.*holdout=.*after=0"):
        cb_gym.score(table(frame), agent)
    assert "may have learned" in cb_gym.score(table(frame), agent, after=0).tested
    agent = cb_gym.run(table(frame), "squarecb", 600, seeds=1, keep_agents=True).agent()
    found = cb_gym.score(table(frame), agent)
    assert (found.rounds, found.tested) == (300, "fresh rounds")


def test_score_shows_an_agent_of_your_own_what_its_run_did():
    results = cb_gym.run(Parity(), Memory(), 20, 1, test_rounds=30, keep_agents=True)
    assert (
        cb_gym.score(Parity(), results.agent(), 30, 0, after=20).loss
        == results.summary().test_loss[0]
    )


@needs_rl
def test_score_takes_a_model_of_stable_baselines3():
    from stable_baselines3 import A2C

    env = gym.make("cb_gym/Digits-v0")
    model, rows = A2C("MlpPolicy", env, seed=0), env.unwrapped.problem.block(0, 0, 200)
    arms = model.predict(rows.contexts, deterministic=True)[0]
    assert cb_gym.score(env, model, 200, 0).loss == rows.losses[np.arange(200), arms].mean()


@pytest.mark.parametrize("many", [10, 1000], ids=["read again", "kept"])
def test_held_out_codes_keep_their_spelling(many, tmp_path, monkeypatch):
    monkeypatch.setattr("cb_gym.data.table._MANY_ROWS", many)
    (tmp_path / "t.csv").write_text("version,y\n" + "1.1,a\n1.10,b\n" * 50)
    env = table(tmp_path / "t.csv", categorical="version")
    assert cb_gym.run(env, Memory(), seeds=1, holdout=0.3).summary().test_loss[0] == 0


def test_a_held_out_image_is_never_brighter_than_white():
    frame = pd.DataFrame({"pixel": [0, 16] * 9 + [0, 17], "y": ["a", "b"] * 10})
    env = table(frame, image=(1, 1), shuffle=False)
    assert cb_gym.run(env, Memory(), seeds=1, holdout=0.1).summary().test_loss[0] == 0


def test_a_trainer_is_tested_once_it_has_a_policy():
    def late(env, rounds):
        for _ in range(rounds):
            env.reset()
            env.step(0)
        return lambda context: 1

    agent = cb_agents.TrainWith(late)
    run = cb_gym.run(FixedMeans(), agent, 40, 1, test_rounds=50, test_every=20).runs[0]
    assert [(each.after, each.regret) for each in run.scores] == [(40, 0)]


@needs_rl
def test_ppo_is_tested_as_it_learns_with_no_effect_on_it():
    plain = cb_gym.run(Parity(), "ppo", 256, 1).runs[0]
    run = cb_gym.run(Parity(), "ppo", 256, 1, test_rounds=60, test_every=100).runs[0]
    np.testing.assert_array_equal(run.curve.plays, plain.curve.plays)
    assert [each.after for each in run.scores] == [100, 200, 256]
    assert run.scores[-1].loss == 0


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (FixedMeans(), {"holdout": 0.2}, "holdout is for a table"),
        (FixedMeans(), {"test_every": 5}, "add test_rounds or holdout"),
        (FixedMeans(), {"test_rounds": 5, "test_every": 1}, "over 1,000 tests"),
        (FixedMeans(), {"redraw_instance": True}, "needs an env with the setting"),
        (table(random_labels(20)), {"holdout": 0.01}, "parts empty"),
    ],
)
def test_a_test_that_cannot_be_held_is_refused(env, settings, message):
    with pytest.raises(cb_gym.InputError, match=message):
        cb_gym.run(env, "uniform", **settings)


def test_a_table_without_fresh_rows_is_refused():
    with pytest.raises(cb_gym.InputError, match=r"50 rows are too few.*holdout=0.2.*fewer rounds"):
        cb_gym.run(table(random_labels(50)), Memory(), 41, seeds=1, test_rounds=10)
    run = cb_gym.run(table(random_labels(50)), Memory(), 40, seeds=1, test_rounds=10).runs[0]
    assert run.scores[0].tested == "fresh rounds"


def test_an_agent_over_bins_that_can_only_explore_is_tested_as_it_is():
    agent, env = cb_agents.OverBins(Always(3), bins=4), "cb_gym/DynamicPricing-v0"
    with pytest.warns(cb_gym.CBGymWarning, match="tested as it explores"):
        (found,) = cb_gym.run(env, agent, 10, seeds=1, test_rounds=2000).runs[0].scores
    assert found.tested.endswith("still exploring")
    prices = iter(np.linspace(0.75, 1, 2000))
    same = cb_gym.score(env, lambda context: next(prices), seed=0, after=10)
    assert found.regret == pytest.approx(same.regret, abs=0.01)


def test_each_seed_can_have_an_instance_of_its_own():
    def totals(env, seeds, **settings):
        runs = cb_gym.run(env, "uniform", 50, seeds, test_rounds=20, **settings).runs
        return [(run.curve.class_regret[-1], run.scores[0].regret) for run in runs]

    redrawn = totals("cb_gym/Experts-v0", [3, 4], redraw_instance=True)
    assert redrawn == [totals(f"cb_gym/Experts-v0(instance={n})", [n])[0] for n in (3, 4)]
    assert redrawn != totals("cb_gym/Experts-v0", [3, 4])


def test_the_command_tests_in_workers_and_its_file_reproduces_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("cb_gym.runner.workers.schedule.WORTH_WORKERS_SECONDS", 0)
    random_labels(100).to_csv(tmp_path / "t.csv", index=False)
    envs = ("--env", "cb_gym/Linear-v0", "--data", tmp_path / "t.csv", "--redraw-instance")
    tests = ("--test-rounds", 50, "--holdout", 0.2, "--test-every", 40, "--rounds", 80)
    code, out, _ = cli("run", *envs, *tests, "--agent", "ucb1", "--jobs", 2, "--out", tmp_path)
    assert code == 0
    assert "50 fresh rounds" in out
    assert "20 held-out rows" in out
    _, out, _ = cli("run", tmp_path / "experiment.toml", "--json")
    stored = cb_gym.load_results(tmp_path).summary()
    assert [row["test_loss"] for row in json.loads(out)] == stored.test_loss.tolist()


def test_a_frozen_agent_shares_its_ties_so_that_uniform_stays_a_baseline():
    results = cb_gym.run(FixedMeans((0.1, 0.5, 0.9)), "uniform", 50, seeds=2, test_rounds=4_000)
    assert results.summary().test_regret[0] == pytest.approx((0 + 0.4 + 0.8) / 3, abs=0.02)
    assert results.scoreboard("test_regret", relative=True).uniform[0] == pytest.approx(100)
