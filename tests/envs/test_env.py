import gymnasium as gym
import numpy as np
import pytest
from helpers import FixedMeans
from hypothesis import given
from hypothesis import strategies as st

import cb_gym
from cb_gym.envs.catalogue import CATALOGUE

TABLE = np.arange(200).reshape(100, 2) + 0.5, np.arange(100) % 3


def contexts_of(env, rounds, seed):
    contexts = []
    for number in range(rounds):
        contexts.append(env.reset(seed=None if number else seed)[0])
        env.step(0)
    return np.array(contexts)


def test_only_a_step_moves_the_stream_on():
    env = gym.make("ContextualBandit-v0")
    first, _ = env.reset(seed=1)
    np.testing.assert_array_equal(env.reset()[0], first)
    observation, _, terminated, truncated, info = env.step(0)
    assert (terminated, truncated, info) == (True, False, {})
    np.testing.assert_array_equal(observation, first)
    assert not np.array_equal(env.reset()[0], first)
    np.testing.assert_array_equal(env.reset(seed=1)[0], first)


@pytest.mark.parametrize("action", [-1, 4, 1.0, "0", None])
def test_an_impossible_arm_is_refused(action):
    env = gym.make("ContextualBandit-v0")
    env.reset(seed=0)
    with pytest.raises(cb_gym.InputError, match=r"0\.\.3"):
        env.step(action)


def test_a_step_after_termination_is_refused():
    env = gym.make("ContextualBandit-v0")
    env.reset(seed=0)
    env.step(0)
    with pytest.raises(cb_gym.InputError, match=r"call reset\(\)"):
        env.step(0)


def test_an_unknown_setting_gets_the_nearest():
    with pytest.raises(cb_gym.InputError, match="Did you mean 'n_arms'"):
        gym.make("ContextualBandit-v0", narms=3)


def test_one_published_policy_has_the_low_mean():
    env = gym.make("ContextualBandit-v0", gap=0.3)
    block = env.problem.block(0, 0, 20_000)
    advice = env.policies.advise(block.contexts).astype(int)
    means = np.sort(np.take_along_axis(block.losses, advice, axis=1).mean(axis=0))
    assert means[0] == pytest.approx(0.35, abs=0.012)
    assert means[1] > 0.4
    assert block.losses.mean() == pytest.approx((0.35 + 3 * 0.65) / 4, abs=0.006)


def test_the_instance_fixes_the_class():
    same, again, other = (gym.make("ContextualBandit-v0", instance=i).policies for i in (0, 0, 1))
    assert np.array_equal(same.weights, again.weights)
    assert not np.array_equal(same.weights, other.weights)


@given(st.integers(0, 9000), st.integers(1, 3000), st.booleans())
def test_a_round_is_the_same_in_any_block(start, count, table):
    problem = gym.make("cb_gym/Table-v0", data=TABLE).problem if table else FixedMeans()
    part, whole = problem.block(5, start, start + count), problem.block(5, 0, 12_000)
    np.testing.assert_array_equal(part.contexts, whole.contexts[start : start + count])
    np.testing.assert_array_equal(part.losses, whole.losses[start : start + count])


def test_a_table_serves_each_row_once_and_then_warns_and_reshuffles():
    env = gym.make("cb_gym/Table-v0", data=TABLE, scale=False)
    first = contexts_of(env, 100, seed=0)[:, 0].tolist()
    with pytest.warns(cb_gym.CBGymWarning, match="rows repeat"):
        second = contexts_of(env, 100, seed=None)[:, 0].tolist()
    assert sorted(first) == sorted(second) == TABLE[0][:, 0].tolist()
    assert len({tuple(first), tuple(second), tuple(sorted(first))}) == 3


def test_a_masked_arm_costs_the_top_loss():
    class Masked(cb_gym.RandomProblem):
        spec = cb_gym.Spec(2, (1,), loss_range=(0, 5), masked=True)

        def draw(self, rng, rounds):
            count = len(rounds)
            return cb_gym.Block(np.zeros((count, 1)), np.ones((count, 2)), masks=[[0, 1]] * count)

    env = cb_gym.BanditEnv(Masked())
    assert env.reset(seed=0)[1]["action_mask"].tolist() == env.action_masks().tolist() == [0, 1]
    assert env.step(0)[1] == -5


@pytest.mark.parametrize("env_id", [*CATALOGUE, "Mine-v0"])
def test_an_unknown_setting_is_also_pythons_own_error(env_id, monkeypatch):
    """TorchRL's GymEnv passes these two, and tries again without each only on these words."""
    monkeypatch.delattr("sklearn.datasets.fetch_openml")
    cb_gym.register("Mine-v0", FixedMeans)
    needed = {"Table": "data", "Mushroom": "data", "Jester": "data", "Warfarin": "data"}
    needed |= {"Replay": "log", "Simulated": "log", "OpenML": "data_id", "Headlines": "data"}
    settings = {name: 1 for part, name in needed.items() if part in env_id}
    for name in ("frameskip", "from_pixels"):
        with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'") as refused:
            gym.make(env_id, **settings, **{name: 1})
        assert isinstance(refused.value, cb_gym.InputError)
