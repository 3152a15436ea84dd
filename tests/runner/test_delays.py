"""Random delays and timeouts, by every way of playing."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import FixedMeans, Words, needs_rl
from scipy import stats

import cb_agents
import cb_gym
from cb_gym import Delay, InputError

CLICKS = FixedMeans((0.97, 0.7))


class Listener:
    """Plays arm 1, and notes each loss's round, the rounds played by then, and the loss."""

    def reset(self, env, rounds=None, seed=None):
        self.played, self.heard = 0, []

    def act(self, context, mask=None):
        self.played += 1
        return cb_gym.Decision(1, 1.0, memo=self.played - 1)

    def update(self, decision, loss):
        self.heard.append((decision.memo, self.played, loss))


def heard(rounds=20_000, seed=0, **timing):
    results = cb_gym.run(CLICKS, Listener(), rounds, [seed], keep_agents=True, **timing)
    numbers, times, losses = np.array(results.agent().heard).T
    return numbers.astype(int), (times - 1 - numbers).astype(int), losses


def test_delays_are_geometric_and_arrive_out_of_order():
    numbers, lags, losses = heard(delay=Delay(9))
    assert len(set(numbers)) == len(numbers) > 19_950
    assert (np.diff(numbers) < 0).mean() > 0.3
    np.testing.assert_array_equal(losses, CLICKS.block(0, 0, 20_000).losses[numbers, 1])
    chances = np.append(stats.geom.pmf(np.arange(1, 31), 0.1), 0.9**30)
    assert stats.chisquare(np.bincount(lags.clip(max=30)), chances * len(lags)).pvalue > 1e-3
    assert not np.array_equal(heard(100, seed=1, delay=Delay(9))[0][:50], numbers[:50])


def test_a_batch_hands_over_what_has_arrived():
    single, lags, _ = heard(2_000, delay=Delay(9))
    numbers, waits, _ = heard(2_000, delay=Delay(9), batch=50)
    due = dict(zip(single, -(-(single + 1 + lags) // 50) * 50, strict=True))
    assert [due[each] for each in numbers] == (numbers + 1 + waits).tolist()


def test_under_a_timeout_all_is_learned_at_one_age_and_a_late_hit_is_a_miss():
    numbers, ages, losses = heard(delay=Delay(9, timeout=6))
    assert set(ages) == {6}
    hits = CLICKS.block(0, 0, 20_000).losses[numbers, 1] == 0
    assert (losses[~hits] == 1).all()
    assert (losses[hits] == 0).mean() == pytest.approx(1 - 0.9**7, abs=0.02)


def test_under_a_long_timeout_it_learns_when_most_hits_have_come_and_counts_truly():
    numbers, ages, losses = heard(delay=Delay(9, timeout=2_000))
    assert np.median(ages) == pytest.approx(stats.geom.ppf(0.9, 0.1) - 1, rel=0.25)
    assert len(set(numbers)) < len(numbers)  # Some hits came after their misses.
    true = CLICKS.block(0, 0, 20_000).losses[:, 1]
    assert len(losses) == pytest.approx(20_000, abs=40)
    assert (losses == 0).sum() == pytest.approx((true == 0).sum(), abs=20)


@pytest.mark.parametrize("delay", [Delay(40), Delay(4, timeout=50), Delay(3, timeout=0)], ids=repr)
@pytest.mark.parametrize(
    ("env", "name"),
    [
        ("cb_gym/Linear-v0(noise='gaussian')", "linucb"),
        ("cb_gym/Wheel-v0", "cover"),
        ("ContextualBandit-v0", "exp4"),
        ("cb_gym/Digits-v0", "auto"),
        ("cb_gym/AdPlacement-v0", "squarecb"),
        ("cb_gym/DynamicPricing-v0", "squarecb"),
        (Words(), "squarecb"),
    ],
)
def test_the_fused_loop_plays_as_python_does(env, name, delay):
    fused, stepped = cb_agents.make(name), cb_agents.make(name)
    stepped.__class__ = type(
        "Stepped", (kind := type(fused),), {"act": lambda *given: kind.act(*given)}
    )
    results = cb_gym.run(env, {"a": fused, "b": stepped}, 700, 1, batch=3, delay=delay)
    np.testing.assert_array_equal(*(run.curve.plays for run in results.runs))
    np.testing.assert_allclose(*(run.curve.loss for run in results.runs))


def test_slates_and_replays_take_a_random_delay(tmp_path):
    slates = gym.make("cb_gym/Logistic-v0", slate=2)
    cb_gym.run(CLICKS, "uniform", 8_000, 1, logs=tmp_path)
    replay = gym.make("cb_gym/Replay-v0", log=next(tmp_path.rglob("*.parquet")))
    for env in (slates, replay):
        results = cb_gym.run(env, ["uniform", "linucb"], 2_000, 1, delay=Delay(20, timeout=60))
        uniform, learner = results.summary().loss
        assert learner < uniform - 0.05


@needs_rl
def test_an_rl_agent_learns_only_what_has_arrived():
    delays = [0, Delay(20), Delay(20, timeout=100), Delay(10**6), Delay(10**6, timeout=1)]
    regrets = cb_gym.run(FixedMeans((0.9, 0.1)), "a2c", 1_500, 1, delay=delays).summary().regret
    assert regrets[0] < regrets[1] < 250
    assert regrets[2] < 250 < regrets[3:].min()  # Uniform play has 600.


def test_a_sweep_labels_each_env_and_gives_a_column(tmp_path):
    delays = [0, 100, Delay(300)]
    results = cb_gym.run("cb_gym/Linear-v0", "linucb", 2_000, 2, delay=delays, logs=tmp_path)
    summary = results.summary()
    assert summary.delay.tolist() == [0, 100, "Delay(mean=300)"]
    assert summary.env[1] == "cb_gym/Linear-v0(delay=100)"
    assert len([*tmp_path.rglob("*.parquet")]) == 6
    for delay, regret in zip(delays, summary.regret, strict=True):
        assert (
            cb_gym.run("cb_gym/Linear-v0", "linucb", 2_000, 2, delay=delay).summary().regret[0]
            == regret
        )


def test_two_delays_share_a_folder_and_its_file_repeats_both(tmp_path, capsys):
    settings = {"rounds": 500, "seeds": 2, "out": tmp_path, "pick_best": True}
    agent, late = "linucb(alpha=[1, 2])", Delay(30, timeout=90)
    apart = [cb_gym.run("cb_gym/Logistic-v0", agent, delay=each, **settings) for each in (0, late)]
    stored = cb_gym.load_results(tmp_path)
    labels = ["cb_gym/Logistic-v0(delay=0)", f"cb_gym/Logistic-v0(delay={late})"]
    assert stored.summary().env.tolist() == [each.env for each in stored.picks] == labels
    assert stored.summary().regret.tolist() == [each.summary().regret[0] for each in apart]
    capsys.readouterr()
    again = cb_gym.run(tmp_path / "experiment.toml", out=tmp_path)
    assert "4 of 4 runs are already stored" in capsys.readouterr().err
    assert again.summary().regret.tolist() == stored.summary().regret.tolist()


def test_the_command_takes_several_delays(cli):
    delays = ["--delay", "5", "--delay", "Delay(mean=5)"]
    code, output, _ = cli(
        "run", "--env", "cb_gym/Linear-v0", "--agent", "linucb", "--rounds", 99, *delays
    )
    assert code == 0
    assert "cb_gym/Linear-v0(delay=5)" in output
    assert "cb_gym/Linear-v0(delay=Delay(mean=5))" in output


@pytest.mark.parametrize("delay", [[], [1, 1], -1, "soon", "Delay(mean=-1)", [[1]], 1.5])
def test_a_bad_delay_is_refused(delay):
    with pytest.raises(InputError, match=r"[dD]elay"):
        cb_gym.run(CLICKS, "uniform", 10, 1, delay=delay)


def test_a_timeout_needs_a_loss_for_silence():
    problem = FixedMeans()
    problem.spec = cb_gym.Spec(2, (2,), (0, np.inf))
    with pytest.raises(InputError, match="greatest possible loss"):
        cb_gym.run(problem, "uniform", 10, 1, delay=Delay(3, timeout=5))
