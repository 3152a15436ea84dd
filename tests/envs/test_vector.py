import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import FixedMeans, Parity, needs_rl

import cb_gym

MASKED = {"id": "cb_gym/Linear-v0", "available": 0.6}


def single_rounds(env, seed, arms):
    contexts, masks, rewards = [], [], []
    for arm in arms:
        context, info = env.reset(seed=None if contexts else seed)
        contexts.append(context)
        masks.append(info["action_mask"])
        rewards.append(env.step(arm)[1])
    return np.array(contexts), np.array(masks), np.array(rewards)


def vector_rounds(envs, seed, arms):
    """Contexts, masks and rewards, by step and by copy."""
    contexts, info = envs.reset(seed=seed)
    steps = []
    for step_arms in arms:
        following, rewards, terminated, truncated, next_info = envs.step(step_arms)
        assert terminated.all()
        assert not truncated.any()
        assert np.array_equal(np.stack(next_info["final_obs"]), contexts)
        steps.append((contexts, info["action_mask"], rewards))
        contexts, info = following, next_info
    return [np.array(each) for each in zip(*steps, strict=True)]


def test_constant_loss_one_gives_mean_reward_minus_one():
    cb_gym.register("Ones-v0", FixedMeans((1, 1)))
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("Ones-v0", 8))
    envs.reset(seed=0)
    rewards = [envs.step(envs.action_space.sample())[1] for _ in range(10)]
    assert np.mean(rewards) == -1
    assert (list(envs.return_queue), list(envs.length_queue)) == ([-1] * 80, [1] * 80)


@pytest.mark.parametrize(("copies", "steps"), [(1, 20), (700, 8), (4500, 2)])
def test_the_copies_share_the_stream_of_a_single_env(copies, steps):
    arms = np.random.default_rng(0).integers(4, size=(steps, copies))
    dealt = vector_rounds(gym.make_vec(num_envs=copies, **MASKED), 7, arms)
    for ours, single in zip(dealt, single_rounds(gym.make(**MASKED), 7, arms.ravel()), strict=True):
        assert np.array_equal(ours.reshape(single.shape), single)


@pytest.mark.parametrize(
    ("settings", "seed"), [(MASKED, [5, 9, 2]), ({"id": "cb_gym/Adaptive-v0", "n_contexts": 2}, 4)]
)
def test_copies_with_their_own_streams_match_gymnasiums_vector_env(settings, seed):
    arms = np.random.default_rng(0).integers(4, size=(30, 3))
    same_step = {"autoreset_mode": "SameStep"}
    sync = gym.make_vec(num_envs=3, vectorization_mode="sync", vector_kwargs=same_step, **settings)
    native = vector_rounds(gym.make_vec(num_envs=3, **settings), seed, arms)
    assert all(map(np.array_equal, native, vector_rounds(sync, seed, arms)))


def test_a_table_is_served_once_across_the_copies_and_then_warns():
    table = np.arange(12.0)[:, None], np.arange(12) % 2
    envs = gym.make_vec("cb_gym/Table-v0", 4, data=table, scale=False)
    contexts, *_ = vector_rounds(envs, 0, np.zeros((3, 4), int))
    assert sorted(contexts.ravel()) == list(range(12))
    with pytest.warns(cb_gym.CBGymWarning, match="rows repeat"):
        envs.step([0] * 4)


def test_an_unseeded_reset_shows_the_waiting_rounds():
    envs = gym.wrappers.vector.DictInfoToList(gym.make_vec("cb_gym/ArmFeatures-v0", 3))
    envs.reset(seed=0)
    waiting, *_, infos = envs.step([0, 1, 2])
    assert waiting in envs.observation_space
    assert set(infos[2]) == {"action_mask", "final_obs", "final_info"}
    assert np.array_equal(envs.reset()[0], waiting)


def test_without_autoreset_observation_wrappers_work():
    plain = gym.make_vec("cb_gym/ArmFeatures-v0", 2, autoreset_mode="Disabled")
    envs = gym.wrappers.vector.FlattenObservation(plain)
    first, _ = envs.reset(seed=0)
    assert np.array_equal(envs.step([0, 0])[0], first)
    with pytest.raises(cb_gym.InputError, match=r"call reset\(\)"):
        envs.step([0, 0])
    assert not np.array_equal(envs.reset()[0], first)


def test_idle_steps_are_refused():
    with pytest.raises(cb_gym.InputError, match="every second step"):
        gym.make_vec("cb_gym/Linear-v0", 2, autoreset_mode=gym.vector.AutoresetMode.NEXT_STEP)


@pytest.mark.parametrize(
    ("arms", "message"),
    [([0, 4], "Copy 1's arm"), ([-1, 0], "Copy 0's arm"), ([0], "each of 2"), ([0.0, 1], "float")],
)
def test_an_impossible_arm_is_refused(arms, message):
    envs = gym.make_vec("cb_gym/Linear-v0", 2)
    envs.reset(seed=0)
    with pytest.raises(cb_gym.InputError, match=message):
        envs.step(arms)


def test_a_pickled_vector_env_plays_on():
    envs, arms = gym.make_vec("cb_gym/Linear-v0", 1500), np.ones((3, 1500), int)
    vector_rounds(envs, 0, arms[:1])
    copied = pickle.loads(pickle.dumps(envs))
    assert np.array_equal(vector_rounds(copied, None, arms)[2], vector_rounds(envs, None, arms)[2])


def test_a_registered_gymnasium_env_has_no_idle_steps_either():
    cb_gym.register("Parity-v0", Parity)
    envs = gym.make_vec("Parity-v0", 3)
    observations, _ = envs.reset(seed=0)
    for _ in range(4):
        observations, rewards, *_ = envs.step(6 - observations["bit"])
        assert rewards.tolist() == [-1] * 3


def test_subprocesses_get_a_problem_defined_on_the_spot():
    cb_gym.register(
        "Ads-v0", n_arms=2, context=lambda rng: rng.random(1), losses=lambda _, x: [*x, 0]
    )
    spawned = {"context": "spawn", "autoreset_mode": "SameStep"}
    envs = gym.make_vec("Ads-v0", 1, "async", vector_kwargs=spawned)
    contexts, _, rewards = vector_rounds(envs, 0, np.zeros((3, 1), int))
    envs.close()
    assert rewards == pytest.approx(-contexts[..., 0])


@needs_rl
def test_sb3_makes_a_vector_env_that_record_regret_can_score():
    from stable_baselines3.common.env_util import make_vec_env

    cb_gym.register("Fixed-v0", FixedMeans((1, 0)))
    envs = make_vec_env("Fixed-v0", n_envs=2, seed=0, wrapper_class=cb_gym.RecordRegret)
    envs.reset()
    assert [envs.step(np.array([0, 1]))[1].tolist() for _ in range(3)] == [[-1, 0]] * 3
    assert envs.get_attr("regret") == [3, 0]


def test_gymnasiums_normalisation_sees_each_context_once_and_every_step_is_a_round():
    plain = gym.make_vec("cb_gym/Linear-v0", 8)
    envs = gym.make_vec("cb_gym/Linear-v0", 8)
    envs = cb_gym.wrap_observations(envs, gym.wrappers.vector.NormalizeObservation, epsilon=1e-9)
    assert envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.SAME_STEP
    seen, arms = [plain.reset(seed=0)[0]], np.zeros(8, int)
    envs.reset(seed=0)
    for _ in range(5):
        (raw, rewards, *_), (shown, same, *_) = plain.step(arms), envs.step(arms)
        seen.append(raw)
        assert np.array_equal(rewards, same)
        scaled = (raw - np.vstack(seen).mean(axis=0)) / np.vstack(seen).std(axis=0)
        np.testing.assert_allclose(shown, scaled, atol=1e-2)


def test_a_wrapper_that_changes_the_shape_works_with_same_step_resets():
    make = lambda: gym.make_vec("cb_gym/ArmFeatures-v0", 2)  # noqa: E731
    plain, envs = make(), cb_gym.wrap_observations(make(), gym.wrappers.vector.FlattenObservation)
    plain.reset(seed=0), envs.reset(seed=0)
    assert np.array_equal(envs.step([0, 0])[0], plain.step([0, 0])[0].reshape(2, -1))


def test_a_reset_mask_resets_what_gymnasiums_own_vector_env_does():
    ours = gym.make_vec(num_envs=3, autoreset_mode="Disabled", **MASKED)
    makers = [lambda: gym.make(**MASKED)] * 3
    theirs = gym.vector.SyncVectorEnv(makers, autoreset_mode="Disabled")
    seen = []
    for envs in (ours, theirs):
        envs.reset(seed=[4, 5, 6])
        envs.step(np.zeros(3, int))
        seen.append([])
        for chosen, seed in (([1, 0, 0], None), ([0, 1, 0], 20), ([0, 0, 1], [7, 8, None])):
            contexts, info = envs.reset(seed=seed, options={"reset_mask": np.array(chosen, bool)})
            seen[-1] += [contexts, info["action_mask"], info["_action_mask"]]
        seen[-1] += [envs.step(np.ones(3, int))[1], envs.reset()[0]]
    for own, expected in zip(*seen, strict=True):
        np.testing.assert_array_equal(own, expected)


def test_what_a_reset_mask_cannot_do_is_refused():
    envs = gym.make_vec(num_envs=2, autoreset_mode="Disabled", **MASKED)
    first = {"reset_mask": np.array([True, False])}
    with pytest.raises(gym.error.ResetNeeded, match="first reset"):
        envs.reset(options=first)
    envs.reset(seed=0)
    envs.step(np.zeros(2, int))
    with pytest.raises(cb_gym.InputError, match="share one stream"):
        envs.reset(seed=1, options=first)
    with pytest.raises(cb_gym.InputError, match="must be 2 booleans"):
        envs.reset(options={"reset_mask": np.array([0, 1])})
    envs.reset(options=first)
    with pytest.raises(gym.error.ResetNeeded, match="Copy 1"):
        envs.step(np.zeros(2, int))
