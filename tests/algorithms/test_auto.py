"""`auto`: what it gains where one arm is right, and that it is safe everywhere else."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import FixedMeans, play

import cb_agents
import cb_gym
from cb_agents.models import memory
from cb_agents.models.model import state_bytes
from cb_gym.compiled.fused import FusedPlay


def played(name, contexts, losses, masks=None, seed=0, loss_range=(0, 1), batch=1):
    """The trained agent, and its arms."""
    spec = cb_gym.Spec(losses.shape[1], contexts.shape[1:], loss_range, masked=masks is not None)
    agent = cb_agents.make(name)
    agent.reset(spec, seed=seed)
    block = cb_gym.Block(contexts.astype(np.float32), losses.astype(float), masks=masks)
    return agent, FusedPlay(agent, batch).play(block)[0]


def suffered(losses, arms):
    return losses[np.arange(len(arms)), arms]


def sectors(rounds, n_arms, seed=0):
    """One right arm: the sector of twice the context's angle, which no linear model finds."""
    contexts = np.random.default_rng(seed).normal(size=(rounds, 3))
    turns = np.arctan2(contexts[:, 1], contexts[:, 0]) / np.pi % 1
    return contexts, 1 - np.eye(n_arms)[(turns * n_arms).astype(int)]


def classified(agent):
    return agent.counters()["rounds_as_classifier"]


def regrets(env, rounds, seeds=2):
    results = cb_gym.run(env, ["auto", "linucb"], rounds, seeds, progress=False)
    return results.summary().set_index("agent").regret


def test_among_many_classes_it_gives_up_on_none_before_a_first_hit():
    rng = np.random.default_rng(0)
    classes = rng.integers(64, size=5_000)
    contexts = rng.normal(size=(64, 10))[classes] + 0.4 * rng.normal(size=(5_000, 10))
    _, arms = played("auto", contexts, 1 - np.eye(64)[classes])
    assert len(set(arms[arms == classes])) >= 60


def test_with_one_right_arm_it_keeps_classifying_and_beats_the_regressions():
    rng = np.random.default_rng(0)
    classes = rng.integers(12, size=1_500)
    contexts = rng.normal(size=(12, 10))[classes] + 0.6 * rng.normal(size=(1_500, 10))
    losses = 1 - np.eye(12)[classes]
    agent, arms = played("auto", contexts, losses)
    regressed = played("ucb(model='blend')", contexts, losses)[1]
    assert classified(agent) == 1_500
    assert suffered(losses, arms).sum() < 0.9 * suffered(losses, regressed).sum()
    assert suffered(losses, arms)[-500:].mean() < 0.15


def test_noisy_labels_do_not_refute_one_right_arm():
    contexts, losses = sectors(2_000, n_arms=3)
    noisy = np.random.default_rng(1).random(2_000) < 0.4
    losses[noisy] = np.random.default_rng(2).permuted(losses[noisy], axis=1)
    assert classified(played("auto", contexts, losses)[0]) == 2_000


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("means", [(0.3, 0.1), (0.98, 0.98, 0.88, 0.98)], ids=["many", "few"])
def test_it_finds_the_best_arm_when_hits_do_not_sum_to_one(means, seed):
    block = FixedMeans(means).block(seed, 0, 4_000)
    agent, arms = played("auto", block.contexts, block.losses, seed=seed)
    assert classified(agent) < 2_000
    assert (arms[-1_000:] == np.argmin(means)).mean() > 0.9


@pytest.mark.parametrize("means", [(1, 0, 1), (0.9, 0.2, 0.6)], ids=["classifying", "regressing"])
def test_its_expected_losses_are_in_the_users_units(means):
    losses = np.tile(10.0 * np.array(means), (300, 1))
    agent, _ = played("auto", np.zeros((300, 1)), losses, loss_range=(0, 10))
    expected = agent.expected_losses([0.0])
    assert expected[1] == pytest.approx(losses[0, 1], abs=0.3)
    assert (expected[[0, 2]] > 4).all()


def test_it_classifies_only_while_losses_take_two_values():
    contexts, losses = sectors(60, n_arms=2)
    losses[20:] *= 0.5
    agent, arms = played("auto", contexts, losses)
    assert 20 < classified(agent) <= 24 + suffered(losses, arms)[20:].argmax()
    assert classified(played("auto", contexts, contexts[:, :2], loss_range=(-9, 9))[0]) == 0


def test_rare_clicks_end_classifying_even_if_their_chances_sum_to_one():
    block = FixedMeans([0.95] * 20).block(0, 0, 1_000)
    assert classified(played("auto", block.contexts, block.losses)[0]) < 1_000


def test_when_classes_change_arms_the_classifiers_start_again():
    contexts, losses = sectors(2_000, n_arms=3)
    losses[1_000:] = np.roll(losses[1_000:], 1, axis=1)
    agent, arms = played("auto", contexts, losses)
    before, after = suffered(losses, arms).reshape(2, -1).sum(axis=1)
    assert classified(agent) == 2_000
    assert after < 1.5 * before


def test_it_follows_an_arm_that_becomes_the_best():
    rng, means = np.random.default_rng(0), np.tile([0.4, 0.5, 0.6], (4_000, 1))
    means[2_000:] = means[2_000:, ::-1]
    _, arms = played("auto", rng.random((4_000, 3)), rng.normal(means, 0.2), loss_range=(-9, 9))
    assert (arms[1_500:2_000] == 0).mean() > 0.9 < (arms[-1_500:] == 2).mean()


@pytest.mark.parametrize("seed", range(4))
def test_it_does_not_stick_on_a_steady_but_worse_arm(seed):
    rng = np.random.default_rng(seed)
    means = rng.permutation(np.linspace(0.05, 0.75, 8))
    losses = rng.normal(means, 0.005, (1_000, 8))
    _, arms = played("auto", rng.random((1_000, 1)), losses, seed=seed)
    assert (arms == means.argmin()).mean() > 0.9


def test_rare_sales_are_learned_alike_whatever_the_range():
    rng = np.random.default_rng(0)
    contexts = np.eye(4)[rng.integers(4, size=8_000)]
    sales = (rng.random(contexts.shape) < 0.04 + 0.06 * contexts) * rng.lognormal(size=(8_000, 4))
    ranges = (-sales.max(), 0), (-100 * sales.max(), 0), (-np.inf, np.inf)
    tight, wide, infinite = (played("auto", contexts, -sales, loss_range=r)[1] for r in ranges)
    assert tight.tolist() == wide.tolist() == infinite.tolist()
    assert 1 - suffered(contexts, tight).mean() < 0.5 * 0.75  # Half of uniform's regret.


def test_with_losses_in_batches_it_spreads_its_plays():
    block = FixedMeans([0.97] * 9 + [0.92]).block(0, 0, 6_000)
    masks = np.ones(block.losses.shape, bool)
    _, arms = played("auto", block.contexts, block.losses, masks, batch=500)
    assert len(set(arms[500:1_000])) > 3
    assert (arms[-2_000:] == 9).mean() > 0.8


def test_it_is_close_to_linucb_on_a_linear_problem_and_far_better_off_it():
    linear = regrets("cb_gym/Linear-v0", 2_000, seeds=12)  # One seed can double the regret.
    curved = regrets("cb_gym/NonLinear-v0", 2_000)
    checks = 5  # A play or two of each arm where its line says that it is worst.
    assert linear["auto"] < linear["linucb"] + checks
    assert curved["auto"] < 0.6 * curved["linucb"]


def test_neither_the_loss_range_nor_the_features_units_change_a_classifiers_arms():
    contexts, losses = sectors(200, n_arms=3)
    _, arms = played("auto", contexts, losses)
    _, rescaled = played("auto", contexts * 2.0**20, 12 * losses - 5, loss_range=(-5, 7))
    assert rescaled.tolist() == arms.tolist()


def test_nor_do_units_change_the_regressions_arms():
    contexts, losses = sectors(300, n_arms=3)
    losses += np.random.default_rng(1).random(losses.shape)
    _, arms = played("auto", contexts, losses, loss_range=(0, 2))
    _, rescaled = played("auto", contexts * 2.0**20, losses * 2.0**-80, loss_range=(0, 2))
    assert rescaled.tolist() == arms.tolist()


def test_it_learns_one_curve_for_a_thousand_arms_with_features_and_masks():
    rng = np.random.default_rng(0)
    contexts, masks = rng.uniform(-1, 1, (150, 1_000, 2)), rng.random((150, 1_000)) < 0.5
    losses = (contexts**2).mean(axis=2)  # An arm at random loses 1/3.
    _, arms = played("auto", contexts, losses, masks)
    assert suffered(masks, arms).all()
    assert suffered(losses, arms)[-50:].mean() < 0.05


@pytest.mark.parametrize("shape", [(0,), (3_000,)], ids=["no features", "wide"])
@pytest.mark.parametrize("right_loss", [0, 0.1], ids=["classifying", "regressing"])
def test_any_width_of_context(shape, right_loss):
    contexts = np.random.default_rng(0).random((100, *shape)) < 0.01
    _, arms = played("auto", contexts, np.tile([1, right_loss, 1], (100, 1)))
    assert (arms[-50:] == 1).mean() > 0.9


@pytest.mark.parametrize("name", ["auto", "forest"])
def test_a_full_memory_drops_old_rounds_and_does_not_grow(name, monkeypatch):
    monkeypatch.setattr(memory, "_MOST_CELLS", 0)  # Room for 600 rounds.
    contexts, losses = sectors(2_500, n_arms=2)
    agent, arms = played(name, contexts, losses)
    young, _ = played(name, contexts[:10], losses[:10])
    assert state_bytes(agent.kernel_state) == state_bytes(young.kernel_state)
    assert suffered(losses, arms)[-500:].mean() < 0.2  # Chance, or a linear model, loses 0.5.


def test_it_is_saved_and_told_late_across_its_switch(tmp_path):
    env, agent = cb_gym.BanditEnv(FixedMeans((0.98, 0.9, 0.98))), cb_agents.Auto()
    agent.reset(env, seed=0)
    late = agent.act(env.reset(seed=0)[0])
    play(agent, env, 300, seed=0)
    assert classified(agent) < 300
    agent.update(late, 1.0)
    agent.save(tmp_path / "agent")
    loaded = cb_agents.load(tmp_path / "agent", resume=True)
    assert loaded.counters() == agent.counters()
    unbroken, resumed = (play(each, env, 250, seed=1) for each in (agent, loaded))
    assert [each.action for each in resumed] == [each.action for each in unbroken]


def test_it_makes_fewer_mistakes_than_linucb_on_digits():
    mistakes = regrets(gym.make("cb_gym/Digits-v0"), None)
    assert mistakes["auto"] < 0.7 * mistakes["linucb"]
    assert mistakes["auto"] < 0.7 * mistakes["linucb"]


def test_a_safe_arm_does_not_pass_for_the_right_one():
    """The lowest price nearly always sells, and the first losses may take just two values."""
    env = gym.make("cb_gym/DynamicPricing-v0", grid=5)
    results = cb_gym.run(env, ["auto", "uniform"], rounds=2000, seeds=1, progress=False)
    auto, uniform = results.summary().regret
    assert auto < uniform / 2


def test_under_masks_it_classifies_where_one_arm_is_right_and_not_where_several_are():
    contexts, losses = sectors(3000, 6)
    rng = np.random.default_rng(1)
    masks = rng.random(losses.shape) < 0.7
    masks[np.arange(3000), rng.integers(6, size=3000)] = True
    agent, arms = played("auto", contexts, losses, masks)
    assert classified(agent) == 3000
    possible = np.where(masks, losses, 1).min(axis=1)
    assert (suffered(losses, arms) - possible)[-1000:].mean() < 0.06
    several = 1.0 * (rng.random(losses.shape) < np.linspace(0.2, 0.5, 6))
    assert classified(played("auto", contexts, several, masks)[0]) < 1000


def test_its_kernel_grows_so_that_regret_goes_on_falling_and_is_saved_whole(tmp_path):
    results = cb_gym.run("cb_gym/NonLinear-v0", "auto", 40_000, 1, progress=False, keep_agents=True)
    curve, agent = results.runs[0].curve, results.agent()
    early, late = np.diff(np.interp([6e3, 16e3, 3e4, 4e4], curve.rounds, curve.regret))[::2]
    assert late < 0.65 * early
    agent.save(tmp_path / "auto.npz")
    contexts = np.random.default_rng(0).uniform(-1, 1, (20, 8))
    loaded = cb_agents.load(tmp_path / "auto.npz").expected_losses_many(contexts)
    np.testing.assert_array_equal(loaded, agent.expected_losses_many(contexts))


class ChangingTastes(cb_gym.RandomProblem):
    """Each kind of user likes one kind of item, and from round 4,000 on likes another."""

    spec = cb_gym.Spec.offering(6, {"user": "category"}, {"kind": "category"})

    def draw(self, rng, rounds):
        users, kinds = rng.integers(6, size=len(rounds)), np.tile(np.arange(6), (len(rounds), 1))
        means = np.where(kinds == ((users + (np.array(rounds) >= 4000)) % 6)[:, None], 0.1, 0.8)
        offered = np.ones(kinds.shape, bool)
        contexts = self.spec.candidates.contexts(offered, None, {"user": users}, {"kind": kinds})
        return cb_gym.Block(contexts, rng.random(means.shape) < means, means, offered)


def test_among_candidates_pairs_follow_a_change():
    curve = cb_gym.run(ChangingTastes(), "auto", 6000, 1, progress=False).runs[0].curve
    uniform = 1000 * 0.7 * 5 / 6
    assert np.diff(np.interp([5000, 6000], curve.rounds, curve.regret)) < 0.1 * uniform


def test_among_candidates_no_loss_is_outstanding_after_it_starts_again():
    agent = cb_agents.Auto()
    agent.reset(cb_gym.Spec.offering(3), seed=0)
    for _ in range(1000):
        agent.update(agent.act(None, arms=["a", "b"]), 0.5)
    agent.forget()
    for _ in range(300):
        agent.update(agent.act(None, arms=["a", "b"]), 0.9)
    for _ in range(20):
        agent.update(agent.act(None, arms=["new"]), 0.0)
    assert agent.probabilities(None, arms=["a", "b", "new"])[2] == 1


@pytest.mark.parametrize("n_arms", [2, 3])
def test_with_few_arms_and_independent_clicks_the_regressions_soon_take_over(n_arms):
    rng = np.random.default_rng(0)
    rates = rng.random((3000, n_arms))
    agent, arms = played("auto", rates, 1.0 * (rng.random(rates.shape) > rates))
    assert classified(agent) <= 512
    assert (rates.max(axis=1) - suffered(rates, arms)).sum() < 60


def test_in_slates_of_a_labelled_table_it_classifies_and_beats_the_regressions():
    agents = ["auto", "ucb(model='blend')"]
    own, other = cb_gym.run("cb_gym/Digits-v0(slate=2)", agents, seeds=1, progress=False).runs
    assert own.counters["rounds_as_classifier"] > 1797
    assert own.curve.regret[-1] < 0.8 * other.curve.regret[-1]
