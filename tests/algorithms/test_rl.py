import os
import random
import subprocess
import sys

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import Always, FixedMeans, Parity, needs_rl, small_lecture_env

import cb_agents
import cb_gym
from cb_agents import SB3, TrainWith

NAMES = ["ppo", "a2c", "dqn", "maskable-ppo"]


class Watched(gym.Wrapper):
    """Keeps what was played, and what the learner said that its chance was."""

    def __init__(self, env, learner=None, flipped_from=np.inf):
        super().__init__(env)
        self.learner, self.flipped_from = learner, flipped_from
        self.contexts, self.arms, self.chances = [], [], []

    def step(self, action):
        self.chances.append(self.learner and self.learner.probability)
        context, reward, *rest = self.env.step(action)
        if len(self.arms) >= self.flipped_from:
            reward = -1 - reward
        self.contexts.append(context)
        self.arms.append(int(action))
        return context, reward, *rest


class MiddleArmMasked(FixedMeans):
    def __init__(self):
        super().__init__((0.5, 0.0, 0.5))
        self.spec = cb_gym.Spec(3, (2,), masked=True, bounds=(0, 1))

    def draw(self, rng, rounds):
        block = super().draw(rng, rounds)
        masks = np.tile([True, False, True], (len(rounds), 1))
        return cb_gym.Block(block.contexts, block.losses, masks=masks)


def global_state():
    import torch

    numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
    settings = torch.get_num_threads(), torch.distributions.Distribution._validate_args
    return random.getstate(), numpy_state, torch.get_rng_state().tolist(), settings


@pytest.mark.parametrize("name", NAMES)
def test_asking_without_the_extra_says_what_to_install(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    with pytest.raises(cb_gym.MissingExtraError, match=r"pip install .*\[rl\]"):
        cb_agents.make(name)


@needs_rl
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("preset", ["bandit", "default"])
def test_it_plays_exactly_the_rounds_that_others_meet(name, preset):
    seen = []

    class Seen(cb_gym.BanditEnv):
        def step(self, action):
            outcome = super().step(action)
            seen.append(outcome[0])
            return outcome

    problem = small_lecture_env().problem
    results = cb_gym.run(Seen(problem), f"{name}(preset={preset!r})", rounds=70, seeds=[3])
    np.testing.assert_array_equal(seen, problem.block(3, 0, 70).contexts)
    assert results.summary().rounds[0] == 70


@needs_rl
@pytest.mark.parametrize("name", NAMES)
def test_it_learns_and_can_be_taken_away_trained(name):
    agent = cb_agents.make(name)
    agent.train(cb_gym.BanditEnv(FixedMeans((0.9, 0.1, 0.9))), rounds=450)
    agent = cloudpickle.loads(cloudpickle.dumps(agent))
    chances = agent.probabilities([0.5, 0.5])
    assert chances[1] > 0.7
    assert chances.sum() == pytest.approx(1)
    decision = agent.act([0.5, 0.5])
    assert decision.probability == chances[decision.action]
    masked = agent.probabilities([0.5, 0.5], mask=[1, 0, 1])
    assert (masked[1], masked.sum()) == (0, pytest.approx(1))


@needs_rl
@pytest.mark.parametrize("name", ["ppo", "a2c", "maskable-ppo"])
def test_reported_probabilities_are_those_that_the_library_stores(name):
    agent = cb_agents.make(name, n_steps=64)
    env = Watched(cb_gym.BanditEnv(MiddleArmMasked()), agent)
    agent.train(env, rounds=128)
    stored = np.exp(agent.model.rollout_buffer.log_probs.ravel())
    np.testing.assert_allclose(env.chances[64:], stored, rtol=1e-5)
    assert 1 not in env.arms


@needs_rl
def test_dqn_reports_epsilon_greedy_probabilities():
    agent = cb_agents.DQN(exploration_initial_eps=0.6, exploration_final_eps=0.6, train_freq=50)
    env = Watched(cb_gym.BanditEnv(FixedMeans((0.9, 0.1, 0.9))), agent)
    agent.train(env, rounds=632)
    assert env.chances[:32] == [1 / 3] * 32
    later = np.round(env.chances[32:], 9)
    assert set(later) == {0.2, 0.6}
    assert np.mean(later == 0.6) == pytest.approx(0.6, abs=0.06)


@needs_rl
@pytest.mark.parametrize("name", ["a2c", "dqn"])
def test_held_back_losses_change_nothing_until_they_arrive(name):
    def chances(flipped_from):
        agent = cb_agents.make(name, learning_rate=0.05)
        env = Watched(small_lecture_env(), flipped_from=flipped_from)
        seen = []
        step = env.step
        env.step = lambda arm: (seen.append(weights(agent)), step(arm))[1]
        agent.train(env, rounds=80, batch=24, delay=5)
        return np.array(seen)

    def weights(agent):
        return sum(each.sum().item() for each in agent.model.policy.parameters())

    # Rounds 48 to 71 are one batch, which arrives before round 72 + 5.
    differs = chances(np.inf) != chances(48)
    assert differs.tolist() == [False] * 77 + [True] * 3


@needs_rl
def test_a_run_repeats_itself_and_leaves_the_global_state():
    import torch

    def curves():
        return cb_gym.run(small_lecture_env(), NAMES, rounds=70, seeds=1).curves().loss.tolist()

    first = curves()
    torch.distributions.Distribution.set_default_validate_args(True)
    torch.rand(1), random.random(), np.random.rand()  # noqa: NPY002
    before = global_state()
    assert curves() == first
    assert global_state() == before


@needs_rl
def test_a_first_training_leaves_no_folder_or_variable(tmp_path):
    script = (
        "import os, gymnasium, cb_agents; env = gymnasium.make('ContextualBandit-v0');"
        "cb_agents.A2C(verbose=1).train(env, 9); print('TORCHINDUCTOR_CACHE_DIR' in os.environ)"
    )
    variables = {name: each for name, each in os.environ.items() if "TORCHINDUCTOR" not in name}
    variables["TMPDIR"] = str(tmp_path)
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
    assert done.stdout.split()[-1:] == [b"False"], done.stderr
    assert not list(tmp_path.iterdir())


@needs_rl
def test_own_settings_replace_the_presets_and_are_checked():
    agent = cb_agents.make("a2c(n_steps=3, policy_kwargs={'net_arch': [5]})")
    agent.train(small_lecture_env(), rounds=4)
    assert (agent.model.n_steps, agent.model.learning_rate) == (3, 1e-2)
    assert agent.settings["policy_kwargs"] == {"net_arch": [5]}
    with pytest.raises(cb_gym.InputError, match="Did you mean 'learning_rate'"):
        cb_agents.make("ppo(learningrate=1)")
    with pytest.raises(cb_gym.InputError, match="leave seed= out"):
        cb_agents.PPO(seed=1)
    with pytest.raises(cb_gym.InputError, match="batch_size"):
        cb_agents.PPO(batch_size=1, normalize_advantage=True).train(small_lecture_env(), 4)
    with pytest.raises(cb_gym.InputError, match="not trained"):
        cb_agents.PPO().act([0, 0, 0])


@needs_rl
@pytest.mark.parametrize(
    ("name", "settings"),
    [("QRDQN", {"learning_starts": 8}), ("TRPO", {}), ("RecurrentPPO", {"n_steps": 128})],
)
def test_any_sb3_class_trains_on_a_users_env(name, settings):
    import sb3_contrib

    agent, env = SB3(getattr(sb3_contrib, name), **settings), Watched(Parity())
    agent.train(env, rounds=20)
    assert len(env.arms) == 20
    assert agent.act(env.reset()[0]).action in (5, 6)


@needs_rl
def test_a_class_for_continuous_actions_is_refused():
    from stable_baselines3 import SAC

    with pytest.raises(cb_gym.InputError, match="SAC cannot be built"):
        SB3(SAC).train(small_lecture_env(), rounds=4)


@needs_rl
@pytest.mark.parametrize("name", NAMES)
def test_a_model_that_diverges_fails_the_run(name):
    with pytest.raises(cb_gym.RunError, match=r"(?i)nan"):
        cb_gym.run(small_lecture_env(), cb_agents.make(name, learning_rate=np.inf), 70, seeds=1)


def second_arm_for_ever(env):
    yield lambda context: 1
    while True:
        try:
            env.reset(seed=99)
            env.step(1)
        except Exception:
            pass


def test_a_function_is_stopped_after_the_runs_rounds():
    problem = FixedMeans((0.2, 0.5))
    curve = cb_gym.run(problem, TrainWith(second_arm_for_ever), 10, seeds=[4]).runs[0].curve
    assert curve.regret[-1] == pytest.approx(3)
    assert curve.loss[-1] == problem.block(4, 0, 10).losses[:, 1].sum()


def test_a_functions_policy_acts():
    rewards = []

    def train(env, rounds, seed):
        rewards.extend((env.reset(), env.step(0))[1][1] for _ in range(rounds))
        return lambda context: [0.25, 0.75]

    env = Parity(scale=10)
    env.loss_range = (0, 10_000)  # Rewards are scaled by the range seen.
    agent = TrainWith(train)
    agent.train(env, rounds=20)
    context = env.reset()[0]
    assert set(rewards) == {0, -1}
    assert agent.probabilities(context).tolist() == [0.25, 0.75]
    assert agent.act(context, mask=[1, 0]).action == 5
    stopped = TrainWith(second_arm_for_ever)
    stopped.train(env, rounds=3)
    assert stopped.act(context).action == 6


def test_one_freak_reward_does_not_flatten_the_others():
    class Freak(FixedMeans):
        def draw(self, rng, rounds):
            block = super().draw(rng, rounds)
            losses = np.where(np.array(rounds)[:, None] == 100, -1e5, block.losses)
            return cb_gym.Block(block.contexts, losses)

    problem, rewards = Freak(), []
    problem.spec = cb_gym.Spec(2, (2,), (-np.inf, 1))

    def train(env, rounds, seed):
        rewards.extend((env.reset(), env.step(0))[1][1] for _ in range(rounds))
        return lambda context: [1, 0]

    cb_gym.run(problem, TrainWith(train), 300, seeds=1, progress=False)
    assert set(rewards[101:]) == {0, -1}


def test_a_function_that_cannot_take_an_env_or_gives_no_policy_is_told_so():
    with pytest.raises(cb_gym.InputError, match="function of"):
        TrainWith(lambda env, steps: None)
    agent = TrainWith(lambda env: None)
    agent.train(small_lecture_env(), rounds=1)
    with pytest.raises(cb_gym.InputError, match="return or yield a policy"):
        agent.act([0, 0, 0])


class Corners(gym.Env):
    """The right arm is the bright corner of a noisy image, which `wrap` puts in `space`."""

    action_space = spaces.Discrete(3)

    def __init__(self, space, wrap=lambda image, right: image, shape=(6, 6, 1)):
        self.observation_space, self.wrap, self.shape = space, wrap, shape

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = int(self.np_random.integers(3))
        image = self.np_random.integers(0, 60, self.shape, np.uint8)
        image[2 * self.right : 2 * self.right + 2, :2] = 255
        self.observation = self.wrap(image, self.right)
        return self.observation, {}

    def step(self, action):
        return self.observation, -float(action != self.right), True, False, {}


IMAGE = spaces.Box(0, 255, (6, 6, 1), np.uint8)
NUMBERS = spaces.Dict(hint=spaces.Discrete(3), noise=spaces.Box(0, 1, (2,)))
NESTED = spaces.Tuple([spaces.Dict(eye=IMAGE, level=spaces.Discrete(3, start=1)), spaces.Text(5)])


def image_env():
    return Corners(IMAGE)


def dict_env():
    return Corners(NUMBERS, lambda image, right: {"hint": right, "noise": image[0, 4:, 0] / 255})


def nested_env():
    return Corners(NESTED, lambda image, right: ({"eye": image, "level": right + 1}, "word"))


@needs_rl
@pytest.mark.parametrize(
    ("make", "plain_policy", "own_policy"),
    [
        (image_env, "MlpPolicy", "ActorCriticCnnPolicy"),
        (dict_env, "MultiInputPolicy", "MultiInputActorCriticPolicy"),
    ],
)
def test_ppo_earns_what_plain_sb3_does(make, plain_policy, own_policy):
    from stable_baselines3 import PPO

    from cb_gym.compiled import global_seed

    settings = {"n_steps": 64, "learning_rate": 3e-3, "device": "cpu"}
    with global_seed(0):
        PPO(plain_policy, plain := cb_gym.RecordRegret(make()), seed=0, **settings).learn(640)
    agent = cb_agents.PPO("default", **settings)
    results = cb_gym.run(make(), agent, 640, seeds=1, keep_agents=True)
    assert plain.loss < 0.3  # Chance is 0.67.
    assert results.summary().loss[0] == pytest.approx(plain.loss, abs=0.07)
    assert type(results.agent().model.policy).__name__ == own_policy


@needs_rl
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("ppo(n_envs=2)", nested_env),
        ("dqn", image_env),
        ("maskable-ppo", lambda: Corners(spaces.Box(0, 255, (9, 20), np.uint8), shape=(9, 20))),
        ("a2c", lambda: Corners(spaces.Box(0, 255, (36, 36, 3), np.uint8), shape=(36, 36, 3))),
        ("a2c", lambda: gym.make("cb_gym/Digits-v0", image=True)),
    ],
)
def test_any_space_is_trained_on_logged_saved_and_read_back(name, make, tmp_path):
    results = cb_gym.run(make(), name, 40, seeds=1, keep_agents=True, logs=tmp_path / "logs")
    agent, observation = results.agent(), make().reset(seed=5)[0]
    assert any(type(each).__name__ == "Conv2d" for each in agent.model.policy.modules())
    agent.save(tmp_path / "agent.npz")
    loaded, decision = cb_agents.load(tmp_path / "agent.npz"), agent.act(observation)
    assert loaded.probabilities(observation)[decision.action] == decision.probability
    assert len(cb_gym.read_log(next((tmp_path / "logs").rglob("*.parquet")))) == 40
    if make is not nested_env:  # Text cannot be had back from a flat context.
        assert loaded.probabilities(decision.context)[decision.action] == decision.probability


@pytest.mark.parametrize("flat", [False, True])
def test_a_function_and_its_policy_see_the_envs_own_observations(flat):
    seen = []

    def train(env):
        seen.extend([env.observation_space, env.reset()[0], env.step(0)[0]])
        return lambda observation: seen.append(observation) or 0

    agent = TrainWith(train, flat_contexts=flat)
    trained = cb_gym.run(nested_env(), agent, 1, seeds=1, keep_agents=True).agent()
    trained.act(nested_env().reset(seed=1)[0])
    assert (seen[0] == NESTED) != flat
    assert [each in seen[0] for each in seen[1:]] == [True] * 3


@needs_rl
@pytest.mark.parametrize("name", NAMES)
def test_copies_play_exactly_the_rounds_that_one_would(name, tmp_path):
    env = small_lecture_env(available=0.7)
    results = cb_gym.run(env, f"{name}(n_envs=8)", 75, seeds=[3], logs=tmp_path, keep_agents=True)
    log, block = cb_gym.read_log(next(tmp_path.rglob("*.parquet"))), env.problem.block(3, 0, 75)
    assert (results.agent().model.n_envs, results.summary().rounds[0]) == (8, 75)
    np.testing.assert_array_equal(log.contexts, block.contexts)
    np.testing.assert_array_equal(log.losses, block.losses[np.arange(75), log.actions])


def test_a_forbidden_arm_is_not_logged(tmp_path):
    with pytest.raises(cb_gym.InputError, match="no log can hold"):
        cb_gym.run(MiddleArmMasked(), Always(1), 30, seeds=1, logs=tmp_path)


@needs_rl
@pytest.mark.parametrize("settings", [{}, {"n_envs": 4}])
def test_masked_ppo_learns_what_sb3_contribs_does(settings):
    env, weights = small_lecture_env(available=0.5), []
    for name in ("ppo", "maskable-ppo"):
        (agent := cb_agents.make(name, **settings)).train(env, rounds=70)
        weights.append(agent.model.policy.parameters_to_vector())
    np.testing.assert_allclose(*weights, atol=1e-4)


@needs_rl
def test_dqn_explores_among_the_allowed_arms():
    agent = cb_agents.DQN(exploration_initial_eps=0.6, exploration_final_eps=0.6, train_freq=50)
    env = Watched(cb_gym.BanditEnv(MiddleArmMasked()), agent)
    agent.train(env, rounds=632)
    assert 1 not in env.arms
    assert env.chances[:32] == [1 / 2] * 32
    later = np.round(env.chances[32:], 9)
    assert set(later) == {0.3, 0.7}
    assert np.mean(later == 0.7) == pytest.approx(0.7, abs=0.06)


@needs_rl
@pytest.mark.parametrize("name", ["a2c", "QRDQN", "TRPO", "RecurrentPPO"])
def test_other_algorithms_keep_to_masks_too(name):
    import sb3_contrib

    settings = {"learning_starts": 8} if name == "QRDQN" else {"n_steps": 16, "batch_size": 16}
    agent = cb_agents.A2C() if name == "a2c" else SB3(getattr(sb3_contrib, name), **settings)
    agent.train(env := Watched(cb_gym.BanditEnv(MiddleArmMasked())), rounds=40)
    assert set(env.arms) == {0, 2}


@needs_rl
@pytest.mark.parametrize("name", ["a2c", "dqn"])
def test_masks_hold_on_a_replayed_log(name):
    rng, chosen = np.random.default_rng(0), []
    masks = np.arange(3) != rng.integers(3, size=(200, 1))
    arms = (masks * rng.random(masks.shape)).argmax(axis=1)
    log = cb_gym.Log(None, arms, [0.5] * 200, losses=arms % 2, masks=masks)

    class Noting(gym.Wrapper):
        def step(self, action):
            chosen.append(self.unwrapped.action_masks()[action])
            return self.env.step(action)

    cb_gym.run(Noting(gym.make("cb_gym/Replay-v0", log=log)), name, 60, seeds=1)
    assert len(chosen) > 80
    assert all(chosen)


def test_a_function_that_ignores_masks_plays_allowed_arms():
    results = cb_gym.run(MiddleArmMasked(), TrainWith(second_arm_for_ever), 400, 1, test_rounds=9)
    assert results.runs[0].curve.plays.sum(axis=0) == pytest.approx([200, 0, 200], abs=30)

    def train(env):
        while True:
            env.reset(), env.step([0, 1])

    env = "cb_gym/Logistic-v0(slate=2, available=(1, 0, 1, 0))"
    plays = cb_gym.run(env, TrainWith(train), 20, 1).runs[0].curve.plays.sum(axis=0)
    assert plays.tolist() == [20, 0, 20, 0]
    (agent := TrainWith(second_arm_for_ever)).train(cb_gym.BanditEnv(MiddleArmMasked()), 1)
    agent.model = lambda context, mask: np.flatnonzero(mask)[-1]
    assert agent.probabilities([0, 0], mask=[1, 1, 0]).tolist() == [0, 1, 0]


@needs_rl
def test_with_copies_the_reported_probabilities_are_still_the_librarys(tmp_path):
    agent = cb_agents.PPO(n_envs=4)
    results = cb_gym.run(image_env(), agent, 128, seeds=1, logs=tmp_path, keep_agents=True)
    stored = np.exp(results.agent().model.rollout_buffer.log_probs.reshape(4, 16).T.ravel())
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    np.testing.assert_allclose(log.propensities[64:], stored, rtol=1e-4)


def hinted(envs, rounds):
    hints = envs.reset(seed=1)[0]["hint"]
    while True:
        hints = envs.step(hints)[0]["hint"]


def hinted_by_factory(make_env):
    with make_env() as probe:
        probe.reset()
    hinted(gym.vector.SyncVectorEnv([make_env] * 3, autoreset_mode="SameStep"), 0)


@pytest.mark.parametrize(
    "agent", [TrainWith(hinted, n_envs=4), TrainWith(hinted_by_factory, factory=True)]
)
def test_a_perfect_policy_on_copies_loses_nothing(agent):
    curve = cb_gym.run(dict_env(), agent, 50, seeds=1).runs[0].curve
    assert (curve.rounds[-1], curve.loss[-1]) == (50, 0)


def test_copies_are_shown_the_runs_rounds_across_blocks():
    seen = []

    def train(envs):
        seen.append(envs.reset()[0])
        while True:
            seen.append(envs.step(np.zeros(7, int))[0])

    problem = FixedMeans((0.2, 0.5))
    rounds = problem.rounds_at_once + 30
    curve = cb_gym.run(problem, TrainWith(train, n_envs=7), rounds, seeds=[2]).runs[0].curve
    block = problem.block(2, 0, rounds)
    np.testing.assert_array_equal(np.concatenate(seen)[:rounds], block.contexts)
    assert curve.loss[-1] == block.losses[:, 0].sum()


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_vector_env_of_one_env_is_refused(mode):
    def train(env):
        wrapped = [lambda: gym.wrappers.RecordEpisodeStatistics(env)] * 4
        gym.vector.SyncVectorEnv(wrapped, autoreset_mode=mode).reset(seed=0)

    with pytest.raises(cb_gym.InputError, match=r"make_vec.*n_envs=n.*factory=True"):
        train(small_lecture_env())
    with pytest.raises(cb_gym.InputError, match="one env several times"):
        cb_gym.run(dict_env(), TrainWith(train), 8, seeds=1)


def test_what_copies_cannot_do_is_refused():
    def out_of_turn(make_env):
        first, second = make_env(), make_env()
        first.reset(), second.reset(), second.step(0)

    with pytest.raises(cb_gym.InputError, match="in the order"):
        cb_gym.run(dict_env(), TrainWith(out_of_turn, factory=True), 8, seeds=1)
    for env in ("cb_gym/Adaptive-v0", cb_gym.SingleStep(dict_env(), (0, 1))):
        with pytest.raises(cb_gym.InputError, match="Use n_envs=1"):
            cb_gym.run(env, TrainWith(hinted, n_envs=2), 8, seeds=1)
    with pytest.raises(cb_gym.InputError, match="n_envs"):
        TrainWith(hinted, n_envs=0)


def test_a_policy_is_tested_on_what_it_was_trained_on():
    def reads(space, policy):
        def train(env):
            yield lambda observation: policy(observation) if observation in space else None
            while True:
                env.reset(), env.step(0)

        return TrainWith(train)

    agent = reads(NESTED, lambda observation: observation[0]["level"] - 1)
    assert cb_gym.run(nested_env(), agent, 2, 1, test_rounds=9).summary().test_loss[0] == 0
    labels = np.arange(40) % 2
    table = gym.make("cb_gym/Table-v0", data=(np.c_[labels, 1 - labels] * 9, labels), image=(1, 2))
    agent = reads(table.observation_space, np.argmin)
    assert cb_gym.run(table, agent, 2, 1, holdout=0.25).summary().test_loss[0] == 0
    assert cb_gym.score(table, lambda image: image[0, :, 0].argmin(), rounds=9).loss == 0


@needs_rl
def test_the_buffer_holds_rewards_in_one_unit_whatever_the_range_and_the_order():
    class Widening(Corners):
        losses = iter([5.0, 5.0, 3.0, 9.0, -4.0, 7.0])
        loss_range = (-1e6, 1e6)

        def step(self, action):
            return self.observation, -next(self.losses), True, False, {}

    (agent := cb_agents.DQN()).train(Widening(IMAGE), rounds=6)
    stored = agent.model.replay_buffer.rewards.ravel()
    assert np.corrcoef(stored, [5, 5, 3, 9, -4, 7])[0, 1] == pytest.approx(-1, abs=1e-6)
    assert -1 <= stored.min() < stored.max() - 0.5 <= -0.5
