"""Problems whose action is a number: ours, tables, functions and users' own envs."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from scipy.optimize import minimize_scalar

import cb_gym
from cb_gym import InputError

PRICING = "cb_gym/DynamicPricing-v0"
HOMES = pd.DataFrame({"rooms": [1, 2, 3, 4, 5, 6], "price": [110, 150, None, 240, 300, 410]})


class Always:
    def __init__(self, action):
        self.action = float(action)

    def reset(self, env, rounds=None, seed=None):
        pass

    def act(self, context, mask=None, deterministic=False):
        return cb_gym.Decision(self.action)

    def update(self, decision, loss):
        pass


class Thermostat(gym.Env):
    """The best setting is 20 + 2x, and the loss is the squared distance from it."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(15, 25, (), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.choice([-1, 1], 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        assert action in self.action_space
        return self.x, -self.expected_losses(action), True, False, {}

    def expected_losses(self, actions):
        return (actions - 20 - 2 * self.x.item()) ** 2 + 1


def summary(env, agent, **settings):
    return cb_gym.run(env, agent, seeds=1, progress=False, **settings).summary().iloc[0]


def homes(**settings):
    with pytest.warns(cb_gym.CBGymWarning, match="no label"):
        return gym.make("cb_gym/Table-v0", data=HOMES, continuous=True, **settings)


@pytest.mark.parametrize("valuation", ["linear", "curved", "segments"])
def test_pricing_regret_is_against_the_best_price(valuation):
    env = gym.make(PRICING, valuation=valuation)
    problem, regret = env.unwrapped.problem, 0
    for mean in problem.mean_valuations(problem.block(0, 0, 20).contexts):

        def loss(price, mean=mean):
            return -price / (1 + np.exp((price - mean) / 0.05))

        regret += loss(0.25) - minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-9}).fun
    assert summary(env, Always(0.25), rounds=20).regret == pytest.approx(regret, abs=1e-6)


def test_a_grid_and_the_vector_env_serve_the_same_customers():
    one, grid, rewards = gym.make(PRICING), gym.make(PRICING, grid=5), []
    for number in range(1030):
        seed = None if number else 3
        assert np.array_equal(one.reset(seed=seed)[0], grid.reset(seed=seed)[0])
        rewards.append(one.step([0.5])[1])
        assert grid.step(2)[1] == rewards[-1]
    several = cb_gym.RecordRegret(gym.make_vec(PRICING, 103))
    several.reset(seed=3)
    served = [several.step(np.full((103, 1), 0.5))[1] for _ in range(10)]
    assert np.concatenate(served).tolist() == rewards
    assert several.loss == pytest.approx(-np.mean(rewards))


def test_a_table_loses_the_distance_in_its_own_units():
    env = homes()
    assert env.action_space == spaces.Box(110, 410, (1,))
    assert env.unwrapped.loss_range == (0, 300)
    row = summary(env, Always(200))
    assert (row.loss, row.regret) == ((90 + 50 + 40 + 100 + 210) / 5, 490)
    cb_gym.check_problem(env)


def test_a_target_outside_a_given_range_has_no_regret_at_its_end():
    assert summary(homes(action_range=(0, 100)), Always(100)).regret == 0


def test_a_narrow_range_far_from_zero_is_served_in_float64():
    data = pd.DataFrame({"x": [0, 1, 2], "time": 1.7e9 + np.array([0, 1, 4])})
    env = gym.make("cb_gym/Table-v0", data=data, continuous=True)
    assert env.action_space.dtype == np.float64
    assert summary(env, Always(1.7e9 + 1)).loss == pytest.approx(4 / 3)


@pytest.mark.parametrize("best", [None, lambda x: 3 * x[0]])
def test_a_registered_function_has_regret(best, monkeypatch):
    monkeypatch.delitem(gym.registry, "Dose-v0", raising=False)
    cb_gym.register(
        "Dose-v0",
        action_range=(0, 10),
        context=lambda rng: [1.234],
        losses=lambda rng, x, dose: (dose - 3 * x[0]) ** 2 + rng.uniform(-1, 1),
        expected=lambda x, dose: (dose - 3 * x[0]) ** 2,
        best=best,
        loss_range=(-1, 50),
    )
    regret = summary("Dose-v0", Always(2), rounds=130).regret
    assert regret == pytest.approx(130 * 1.702**2, abs=1e-4)
    cb_gym.check_problem("Dose-v0", rounds=200)
    del gym.registry["Dose-v0"]


def test_a_problem_may_draw_a_new_function_each_time():
    class Shifted(cb_gym.RandomProblem):
        spec = cb_gym.Spec(action_range=(0, 1), context_shape=(1,), loss_range=(0, 10))
        rounds_at_once = 2

        def draw(self, rng, rounds):
            curves = cb_gym.Curves(lambda _, actions: actions + rounds.start, np.zeros(2))
            return cb_gym.Block(np.zeros((2, 1)), curves)

    assert Shifted().block(0, 1, 5).losses.at(np.ones(4)).tolist() == [1, 3, 3, 5]
    with pytest.raises(InputError, match=r"At the action 1: The loss 11\.0 is outside"):
        Shifted().block(0, 10, 11).losses.at(np.ones(1))


def test_a_users_env_is_played_scored_and_tested():
    row = summary(Thermostat(), Always(20), rounds=30, test_rounds=10)
    assert (row.loss, row.regret, row.test_regret) == pytest.approx((5, 120, 4), abs=1e-4)
    assert summary(Thermostat(), "auto", rounds=300, test_rounds=20).test_regret < 1
    cb_gym.check_problem(Thermostat())


@pytest.mark.parametrize("make", [lambda: gym.make(PRICING), homes])
@pytest.mark.parametrize(
    ("action", "said"),
    [(-0.5, "outside the range"), (np.nan, "outside"), ([1, 1], "one number"), ("1", "a number")],
)
def test_a_bad_action_is_refused_and_the_round_waits(make, action, said):
    env = make()
    env.reset(seed=0)
    with pytest.raises(InputError, match=said):
        env.step(action)
    assert pickle.loads(pickle.dumps(env)).step(env.action_space.high)[2]


@pytest.mark.parametrize(
    ("space", "said"),
    [
        (spaces.Box(0, 1, (2,)), r"one number, but this env's Box has shape \(2,\)"),
        (spaces.Box(0, np.inf, (1,)), "finite ends"),
        (spaces.Box(0, 9, (1,), np.int64), "use Discrete"),
    ],
)
def test_other_boxes_are_refused(space, said):
    env = Thermostat()
    env.action_space = space
    with pytest.raises(InputError, match=said):
        summary(env, "uniform")


def test_what_needs_arms_is_refused():
    for settings in ({"drift": "abrupt"}, {"available": 0.5}):
        with pytest.raises(InputError, match="numbers in a range"):
            gym.make(PRICING, **settings)
    with pytest.raises(InputError, match="numbers in a range"):
        summary(PRICING, "uniform", against="stumps")
    with pytest.raises(InputError, match="low < high"):
        cb_gym.Spec(action_range=(1, 1), context_shape=(1,))
    with pytest.raises(InputError, match="needs continuous=True"):
        gym.make("cb_gym/Table-v0", data=HOMES.dropna(), action_range=(0, 1), bins=2)


def test_a_round_is_shown_with_its_number():
    env = gym.make(PRICING, render_mode="ansi")
    env.reset(seed=0)
    reward = env.step(0.125)[1]
    assert f"action 0.125, loss {-reward:.4g}" in env.render()


def test_the_command_line_takes_a_continuous_table(cli, tmp_path):
    HOMES.dropna().to_csv(path := tmp_path / "homes.csv", index=False)
    flags = ["--data", path, "--continuous", "--action-range", "0,500"]
    assert "actions from 0 to 500" in cli("describe", *flags)[1]
    code, out, _ = cli("run", *flags, "--agent", "uniform", "--seeds", 2, "--out", tmp_path / "out")
    assert (code, "uniform" in out) == (0, True)
    assert cb_gym.load_results(tmp_path / "out").summary().loss.item() > 20
