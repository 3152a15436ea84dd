"""Masks and drift."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import Always, FixedMeans
from hypothesis import given
from hypothesis import strategies as st

import cb_gym
from cb_gym import Drift, Masked

MEANS = (0.1, 0.5, 0.9)


class Spiteful(cb_gym.RandomProblem):
    """The arm that was played last loses 1."""

    spec = cb_gym.Spec(3, (1,))

    def draw(self, rng, rounds):
        return cb_gym.Block(np.zeros((len(rounds), 1)), np.zeros((len(rounds), 3)))

    def adversary(self, seed):
        return Grudge()


class Grudge:
    last = None

    def react(self, block):
        return cb_gym.Block(block.contexts, [[arm == self.last for arm in range(3)]])

    def observe(self, action):
        self.last = action


def losses_of(problem, arms):
    env, losses = cb_gym.BanditEnv(problem), []
    for arm in arms:
        env.reset(seed=None if losses else 0)
        losses.append(-env.step(arm)[1])
    return losses


def test_masks_allow_arms_at_their_chance_and_never_none():
    masks = Masked(FixedMeans(MEANS), 0.2).checked_block(0, 0, 30_000).masks
    assert masks.any(axis=1).all()
    assert masks.mean(axis=0) == pytest.approx(0.2 + 0.8**3 / 3, abs=0.01)


def test_masks_leave_the_allowed_arms_rounds_alone():
    plain = FixedMeans(MEANS).block(3, 0, 500)
    masked = Masked(FixedMeans(MEANS)).checked_block(3, 0, 500)
    assert np.array_equal(masked.contexts, plain.contexts)
    assert np.array_equal(masked.losses, np.where(masked.masks, plain.losses, 1))


def test_a_fixed_mask_leaves_no_regret():
    summary = cb_gym.run(Masked(FixedMeans(MEANS), (0, 1, 0)), "uniform", 2000, seeds=1).summary()
    assert summary.regret[0] == 0
    assert summary.loss[0] == pytest.approx(0.5, abs=0.04)


def test_a_mask_holds_for_its_rounds():
    masks = Masked(FixedMeans([0.5] * 30), every=7).block(0, 0, 70).masks
    changes = np.flatnonzero((masks[1:] != masks[:-1]).any(axis=1)) + 1
    assert changes.tolist() == list(range(7, 70, 7))


def test_a_function_gives_the_mask_of_a_context():
    block = Masked(FixedMeans(), lambda x: [x[0] > 0.5, True]).block(0, 0, 100)
    assert np.array_equal(block.masks[:, 0], block.contexts[:, 0] > 0.5)


def test_masks_of_masks_allow_no_arm_that_the_inner_forbids():
    inner = Masked(FixedMeans([0.5] * 20), 0.5)
    outer = Masked(inner, 0.5).checked_block(0, 0, 2000).masks
    assert not (outer & ~inner.block(0, 0, 2000).masks).any()
    assert outer.mean() == pytest.approx(0.25, abs=0.01)


def test_abrupt_drift_hands_the_losses_on():
    expected = Drift(FixedMeans(MEANS), every=2).block(0, 0, 7).expected
    assert expected[:, 0].tolist() == [0.1, 0.1, 0.9, 0.9, 0.5, 0.5, 0.1]
    assert expected[2].tolist() == [0.9, 0.1, 0.5]


def test_gradual_drift_mixes_the_phases_in_means_and_in_draws():
    block = Drift(FixedMeans((0, 1)), "gradual", every=4).block(0, 0, 40_000)
    ramp = [0, 0.25, 0.5, 0.75, 1, 0.75, 0.5, 0.25]
    assert block.expected[:8, 0].tolist() == ramp
    assert block.losses[:, 0].reshape(-1, 8).mean(axis=0) == pytest.approx(ramp, abs=0.025)
    assert (block.losses.sum(axis=1) == 1).all()


def test_drift_among_masks_moves_losses_between_allowed_arms():
    problem = Drift(Masked(FixedMeans(MEANS), (1, 0, 1)), every=1)
    assert problem.checked_block(0, 0, 2).expected.tolist() == [[0.1, 1, 0.9], [0.9, 1, 0.1]]


def test_drift_mirrors_the_losses_of_arms_with_features():
    plain = gym.make("cb_gym/ArmFeatures-v0").problem.block(0, 5, 10)
    drifted = Drift("cb_gym/ArmFeatures-v0", every=5).block(0, 5, 10)
    assert drifted.expected == pytest.approx(1 - plain.expected)
    assert np.array_equal(drifted.contexts, plain.contexts)


@pytest.mark.parametrize("settings", [{}, {"revenue": True}, {"available": 0.7}])
def test_drift_reverses_the_order_of_ads_and_keeps_their_rates(settings):
    plain = gym.make("cb_gym/AdPlacement-v0", **settings).problem
    before, after = (each.block(0, 300, 600) for each in (plain, Drift(plain, every=300)))
    for row, mask in enumerate(before.masks):
        order = before.expected[row, mask].argsort()
        for old, new in ((before.expected, after.expected), (before.losses, after.losses)):
            assert (new[row, mask][order] == old[row, mask][order[::-1]]).all()
    first, same = (each.checked_block(0, 0, 9) for each in (plain, Drift(plain, every=300)))
    assert np.array_equal(first.losses, same.losses)


def test_drift_favours_no_position_where_arms_with_features_tie():
    class OneRight(cb_gym.RandomProblem):
        spec = cb_gym.Spec(4, (4, 1))

        def draw(self, rng, rounds):
            right = rng.integers(4, size=(len(rounds), 1)) == np.arange(4)
            return cb_gym.Block(right[..., None], ~right)

    block = Drift(OneRight(), every=2000).block(0, 2000, 4000)
    assert (block.losses[block.contexts[..., 0] == 1] == 1).all()
    assert block.losses.mean(axis=0) == pytest.approx([0.75] * 4, abs=0.03)


def test_an_adversary_reacts_to_the_arm_whose_losses_were_played():
    assert losses_of(Masked(Spiteful(), (1, 1, 0)), [0, 0, 1, 2, 1]) == [0, 1, 0, 1, 0]
    assert losses_of(Drift(Spiteful(), every=1), [0, 1, 2, 0, 0]) == [0, 1, 1, 1, 0]


@given(st.integers(0, 5000), st.integers(1, 500))
def test_a_varied_round_is_the_same_in_any_block(start, count):
    problem = Masked(Drift(FixedMeans(MEANS), "gradual", 300), every=3)
    part, whole = problem.block(1, start, start + count), problem.block(1, 0, 5500)
    assert np.array_equal(part.losses, whole.losses[start : start + count])
    assert np.array_equal(part.masks, whole.masks[start : start + count])


def test_a_table_drifts_at_each_quarter():
    table = np.arange(100)[:, None] + 0.5, np.arange(100) % 2
    env = gym.make("cb_gym/Table-v0", data=table, scale=False, drift="abrupt")
    block = env.problem.block(0, 0, 100)
    moved = block.losses.argmin(axis=1) != block.contexts[:, 0].astype(int) % 2
    assert moved.tolist() == 2 * ([False] * 25 + [True] * 25)


def test_a_registered_id_takes_them_as_settings():
    cb_gym.register("Mine-v0", FixedMeans((0, 1)), drift="abrupt")
    summary = cb_gym.run("Mine-v0(drift_every=30)", Always(0), rounds=100, seeds=1).summary()
    assert summary.loss[0] == pytest.approx(0.4)


def test_the_command_line_takes_them(cli):
    env = "cb_gym/MultiArmed-v0(means=(0, 1), drift='abrupt', drift_every=25, available=(1, 0))"
    code, out, _ = cli("run", "--env", env, "--agent", "uniform", "--rounds", 100, "--json")
    assert (code, json.loads(out)[0]["loss"]) == (0, 0.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"available": 0}, "allows no arm"),
        ({"available": [0, 0, 0, 0]}, "allows no arm"),
        ({"available": [1, 0]}, "one for each of 4 arms"),
        ({"available": 50}, "from 0 to 1"),
        ({"available": lambda x: [0, 0, 0, 0]}, "round 0: The mask allows no arm"),
        ({"mask_every": 5}, "needs available="),
        ({"drift": "sudden"}, "abrupt, gradual"),
        ({"drift": "abrupt", "drift_every": 0}, "phase of drift must be"),
        ({"drift_every": 5}, "needs drift="),
        ({"drif": "abrupt"}, "Did you mean 'drift'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(cb_gym.InputError, match=message):
        gym.make("cb_gym/Linear-v0", **settings).reset(seed=0)


def test_an_env_that_is_no_problem_is_refused():
    with pytest.raises(cb_gym.InputError, match="need every arm's loss"):
        Drift(gym.make("CartPole-v1"))
