"""No agent gains by a loophole, and what cannot be done is refused at once."""

import errno
import itertools
import os
import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import Always, FixedMeans, needs_rl

import cb_agents
import cb_gym
from cb_gym import InputError


class Forbidden(gym.Env):
    """It pays most for the arm that it forbids."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(3)
    loss_range = (-1, 0)

    def __init__(self, bonus=0.0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {"action_mask": np.array([1, 1, 0], np.int8)}

    def step(self, action):
        return np.ones(1, np.float32), (0.1, 0.2, 1)[action] + self.bonus, True, False, {}


def test_a_forbidden_arm_of_a_users_env_costs_the_top_loss():
    results = cb_gym.run(Forbidden(), [Always(1), Always(2)], rounds=5, seeds=1)
    assert results.summary().loss.tolist() == pytest.approx([-0.2, 0])


@needs_rl
def test_rl_plays_no_forbidden_arm_and_plays_on_once_trained():
    results = cb_gym.run(Forbidden(), "ppo", rounds=200, seeds=1, keep_agents=True)
    plays = results.runs[0].curve.plays.sum(axis=0)
    assert plays[2] == 0
    assert results.summary().loss[0] == pytest.approx(plays @ [-0.1, -0.2, 0] / 200)
    (again,) = cb_gym.run(Forbidden(), results.agent(), rounds=400, seeds=1).runs
    chances = results.agent().probabilities([1.0], mask=[1, 1, 0])
    assert again.agent == "ppo (trained)"
    assert again.curve.plays.sum(axis=0) / 400 == pytest.approx(chances, abs=0.06)
    assert chances[1] > 0.7
    with pytest.raises(InputError, match=r"cb_agents.SB3\(PPO"):
        cb_gym.run(Forbidden(), results.agent().model)


def constant(loss=0.5):
    return FixedMeans((loss, 0.5))


@pytest.mark.parametrize(
    ("register", "env", "losses"),
    [
        (lambda: cb_gym.register("Mine-v0", constant), "Mine-v0(loss=[0, 1])", [0, 1]),
        (lambda: cb_gym.register("Mine-v0", constant), "helpers:Mine-v0(loss=[0, 1])", [0, 1]),
        (
            lambda: cb_gym.register("Mine-v0", lambda loss: constant(loss), loss=0.5),
            "Mine-v0(loss=[0, 1])",
            [0, 1],
        ),
        (lambda: cb_gym.register("Mine-v0", FixedMeans), "Mine-v0(means=[1, 0])", [1]),
        (
            lambda: cb_gym.register("Mine-v0", FixedMeans((0, 1))),
            "Mine-v0(available=[(1, 0), (0, 1)])",
            [0, 1],
        ),
        (lambda: gym.register("Mine-v0", Forbidden), "Mine-v0(bonus=[0, 0.5])", [-0.1, -0.6]),
    ],
)
def test_a_list_sweeps_a_registered_problem_unless_it_takes_one(register, env, losses):
    register()
    assert cb_gym.run(env, Always(0), 5, 1).summary().loss.tolist() == pytest.approx(losses)


def test_a_list_that_may_have_been_meant_as_a_sweep_is_refused():
    cb_gym.register("Mine-v0", lambda means: FixedMeans(means))
    with pytest.raises(InputError, match=r"means=\[0, 1\] may be one value or a sweep"):
        cb_gym.run("Mine-v0(means=[0, 1])", Always(0), 5, 1)


@pytest.mark.parametrize(
    "too_much",
    [
        lambda: cb_gym.run(FixedMeans(), "uniform", rounds=10**30),
        lambda: cb_gym.run(FixedMeans(), "uniform", rounds={"FixedMeans": 10**15}),
        lambda: cb_gym.run(FixedMeans(), "uniform", seeds=range(10**10)),
        lambda: cb_gym.run(FixedMeans(), "uniform", seeds=itertools.count()),
        lambda: cb_gym.RecordRegret(cb_gym.BanditEnv(FixedMeans()), rounds=10**30),
        lambda: cb_gym.check_problem(FixedMeans(), rounds=10**30),
        lambda: cb_agents.make("ucb1").reset(FixedMeans().spec, rounds=10**30),
    ],
)
def test_an_absurd_count_is_refused_with_the_limit(too_much):
    with pytest.raises(InputError, match=r"(to|is) \d,\d{3},\d{3}"):
        too_much()


def test_a_seed_may_have_any_size():
    assert cb_gym.run(FixedMeans(), Always(), 5, seeds=[2**100]).runs[0].seed == 2**100


@pytest.mark.parametrize(
    "use",
    [
        lambda agent, mask: agent.act([0, 0], mask),
        lambda agent, mask: agent.probabilities_many(np.zeros((2, 2)), mask),
        lambda agent, mask: cb_gym.Log(None, [0, 0], [0.5, 0.5], losses=[0, 1], masks=mask),
        lambda agent, mask: cb_gym.Masked(FixedMeans(), mask),
        lambda agent, mask: cb_gym.run(cb_gym.Masked(FixedMeans(), lambda x: mask), Always(), 2, 1),
    ],
)
def test_a_ragged_mask_is_refused(use):
    agent = cb_agents.make("ucb1")
    agent.reset(FixedMeans().spec)
    with pytest.raises(InputError, match=r"mask|available"):
        use(agent, [[1, 0], [1]])


@pytest.mark.skipif(sys.platform == "win32", reason="limits a file's size by a POSIX call")
@pytest.mark.parametrize(("form", "features"), [("parquet", 4), ("vw", 4), ("parquet", 2_000)])
def test_a_log_with_no_room_stops_the_comparison_and_leaves_no_file(tmp_path, form, features):
    import resource

    problem, before = FixedMeans(n_features=features), resource.getrlimit(resource.RLIMIT_FSIZE)
    cb_gym.run(problem, Always(), 2, 1)  # No kernel is cached under the limit.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, before[1]))
    try:
        with pytest.raises(InputError) as refused:
            cb_gym.run(problem, Always(), 500, logs=tmp_path, log_format=form)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert refused.match(rf"Cannot write the log .*seed-0.{form}: {os.strerror(errno.EFBIG)}")
    assert len(refused.value.results.failures) == 1
    assert not [each for each in tmp_path.rglob("*") if each.is_file()]


def test_logs_get_folders_that_stay_apart_on_any_system(tmp_path):
    for labels in (["mine", "Mine", "Other", "nul.v2"], ["OTHER"], ["Other"]):
        cb_gym.run(FixedMeans(), dict.fromkeys(labels, Always()), 2, 1, logs=tmp_path)
    names = [each.name for each in (tmp_path / "FixedMeans").iterdir()]
    assert len({name.casefold() for name in names}) == len(names) == 5
    assert "Other" in names
    assert "nul" not in {name.partition(".")[0] for name in names}


class Doors(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prize = self.np_random.integers(3)
        return 0, {}

    def step(self, action):
        return 0, -float(action != self.prize), True, False, {}


class RecordedDoors(cb_gym.Problem):
    spec = cb_gym.Spec(3, (1,))

    def block(self, seed, start, stop):
        prizes = np.random.default_rng(seed).integers(3, size=(stop, 1))[start:]
        return cb_gym.Block(0 * prizes, prizes != np.arange(3))


class Blind:
    def reset(self, env, rounds=None, seed=None):
        self.rng = np.random.default_rng(seed)

    def act(self, context, mask=None, deterministic=False):
        return cb_gym.Decision(self.rng.integers(3), 1 / 3)

    def update(self, decision, loss):
        pass


class BlindSubclass(cb_agents.Uniform):
    act, update = Blind.act, Blind.update

    def reset(self, env, rounds=None, seed=None):
        super().reset(env, rounds, seed)
        Blind.reset(self, env, rounds, seed)


class BlindTrainer:
    def train(self, env, rounds, seed):
        rng = np.random.default_rng(seed)
        for _ in range(rounds):
            env.reset()
            env.step(rng.integers(3))


@pytest.mark.parametrize("env", [Doors(), RecordedDoors()])
def test_a_blind_agent_cannot_draw_the_envs_hidden_numbers(env):
    function = cb_agents.TrainWith(BlindTrainer().train)
    learners = [Blind(), BlindSubclass(), BlindTrainer(), function, "uniform"]
    losses = cb_gym.run(env, learners, rounds=400, seeds=2).summary().loss
    assert losses.tolist() == pytest.approx([2 / 3] * 5, abs=0.06)
    tested = cb_gym.run(env, Blind(), rounds=10, seeds=2, test_rounds=400).summary()
    assert tested.test_loss[0] == pytest.approx(2 / 3, abs=0.06)


def test_a_check_gives_the_agent_a_seed_of_its_own_too():
    losses = []

    class Noting(Doors):
        def step(self, action):
            losses.append(action != self.prize)
            return super().step(action)

    cb_gym.check_agent(Blind(), Noting())
    assert np.mean(losses) == pytest.approx(2 / 3, abs=0.1)
