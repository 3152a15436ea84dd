"""What a slate costs, and that slates work wherever single arms do."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import FixedMeans, needs_rl

import cb_gym
from cb_gym.envs.catalogue import CATALOGUE

MEANS = (0.9, 0.2, 0.5, 0.4)
WEIGHTS = (1, 0.5, 0.25)


class Known(cb_gym.RandomProblem):
    def __init__(self, losses=MEANS, loss_range=(0, 1)):
        self.losses, self.spec = losses, cb_gym.Spec(len(losses), (1,), loss_range)

    def draw(self, rng, rounds):
        table = np.tile(self.losses, (len(rounds), 1))
        return cb_gym.Block(table[:, :1], table, table)


def made(problem, **settings):
    cb_gym.register("Mine-v0", problem)
    return gym.make("Mine-v0", **settings)


def stepped(env, slate):
    env.reset(seed=0)
    _, reward, _, _, info = env.step(slate)
    return -reward, info["slot_losses"].tolist(), info["slots_seen"].tolist()


def test_the_loss_is_the_weighted_sum_and_a_repeat_costs_the_top():
    env = cb_gym.RecordRegret(made(Known(), slate=3, position_weights=WEIGHTS))
    assert env.action_space == gym.spaces.MultiDiscrete([4, 4, 4])
    assert stepped(env, [0, 1, 2]) == (pytest.approx(1.125), [0.9, 0.2, 0.5], [True] * 3)
    assert stepped(env, [1, 3, 1])[:2] == (pytest.approx(0.65), [0.2, 0.4, 1.0])
    assert env.regret == pytest.approx(1.125 + 0.65 - 2 * (0.2 + 0.2 + 0.125))
    assert env.curve().plays.sum(axis=0).tolist() == [1, 3, 1, 1]


def test_with_no_top_a_repeat_costs_what_the_worst_arm_does():
    assert stepped(made(Known(loss_range=(0, np.inf)), slate=2), [1, 1])[1] == [0.2, 0.9]


def test_a_cascade_stops_at_the_first_click():
    env = made(Known((0, -1, -1, 0), (-1, 0)), slate=3, position_weights=WEIGHTS, cascade=True)
    assert stepped(env, [0, 1, 2]) == (-0.5, [0, -1, 0], [True, True, False])
    assert stepped(env, [0, 3, 0]) == (0, [0, 0, 0], [True] * 3)


@pytest.mark.parametrize("cascade", [False, True])
def test_regret_is_against_the_best_of_all_slates(cascade):
    def mean_loss(slate):
        total = 0
        for losses in itertools.product((0, 1), repeat=4):
            chance = np.where(losses, MEANS, 1 - np.array(MEANS)).prod()
            shown = [1 if arm in slate[:at] else losses[arm] for at, arm in enumerate(slate)]
            if cascade and 0 in shown:
                shown = [at != shown.index(0) for at in range(3)]
            total += chance * np.dot(shown, WEIGHTS)
        return total

    means = {slate: mean_loss(slate) for slate in itertools.product(range(4), repeat=3)}
    env = made(FixedMeans(MEANS), slate=3, position_weights=WEIGHTS, cascade=cascade)
    for slate, mean in means.items():
        stepped(scored := cb_gym.RecordRegret(env), slate)
        assert scored.regret == pytest.approx(mean - min(means.values()), abs=1e-12)


def test_the_vector_env_serves_the_single_envs_rounds():
    settings = {"n_arms": 5, "slate": 2, "cascade": True, "available": 0.5}
    single = cb_gym.RecordRegret(gym.make("cb_gym/Logistic-v0", **settings))
    vector = cb_gym.RecordRegret(gym.make_vec("cb_gym/Logistic-v0", 50, **settings))
    slates = np.random.default_rng(0).integers(5, size=(50, 2))
    assert vector.reset(seed=3)[1]["action_mask"].sum(axis=1).min() == 2
    _, rewards, _, _, info = vector.step(slates)
    for copy, slate in enumerate(slates):
        single.reset(seed=None if copy else 3)
        _, reward, _, _, own = single.step(slate)
        assert reward == rewards[copy]
        assert (own["slot_losses"] == info["final_info"]["slot_losses"][copy]).all()
    assert vector.regret == pytest.approx(single.regret)


NEED_A_FILE = (
    "Table",
    "Replay",
    "Simulated",
    "Jester",
    "Mushroom",
    "Warfarin",
    "Headlines",
    "OpenML",
    "Pricing",
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "env_id", [id for id in CATALOGUE if not any(n in id for n in NEED_A_FILE)]
)
def test_every_id_takes_slates(env_id):
    check_env(gym.make(env_id, slate=2, budget=None).unwrapped, skip_render_check=True)


@needs_rl
def test_the_other_checkers_pass():
    from stable_baselines3.common.env_checker import check_env

    env = made(FixedMeans(MEANS), slate=3, cascade=True, available=0.9)
    check_env(env)
    cb_gym.check_problem(env, rounds=200)
    cb_gym.check_agent("squarecb", env, rounds=30)


def test_it_renders_each_slot():
    stepped(env := made(Known(), slate=2, render_mode="ansi"), [3, 1])
    assert env.render().startswith("round 0: slate 3 (loss 0.4), 1 (loss 0.2)")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slate": 5}, "longer than the 4 arms"),
        ({"slate": 0}, "slate must be"),
        ({"slate": 3, "available": (1, 0, 1, 0)}, "longer than the arms that are available"),
        ({"slate": 3, "available": lambda _: [1, 0, 0, 1]}, r"2 arm\(s\) that round 0 allows"),
        ({"slate": 2, "position_weights": (1, 2)}, "must not rise"),
        ({"slate": 2, "position_weights": (1,)}, "'dcg' or 2 numbers"),
        ({"slate": 2, "cascade": True}, "a click .* one is 0.9"),
        ({"cascade": True}, "need slate="),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(cb_gym.InputError, match=message):
        made(Known(), **settings).reset(seed=0)


@pytest.mark.parametrize("action", [1, [1], [1, 4], [-1, 0], [0.0, 1.0], [[0], 1]])
def test_what_is_no_slate_is_refused(action):
    with pytest.raises(cb_gym.InputError, match="a slate: 2 whole numbers"):
        stepped(made(Known(), slate=2), action)
