"""A new kind of action, defined here alone: a point in the unit square."""

from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import cb_agents
import cb_gym

SIDE = 4
# The mean squared distance from the middle of a bin, and from that of the first bin to anywhere.
WITHIN_A_BIN, TO_ANYWHERE = 2 / 12 / SIDE**2, 2 * (1 / 12 + (3 / 8) ** 2)


@dataclass(frozen=True)
class Square(cb_gym.ContinuousSpace):
    count: int = SIDE**2
    width = 1 / SIDE**2

    def env_space(self):
        return spaces.Box(0, 1, (2,), np.float64)

    def bins_of(self, actions):
        return np.minimum(actions * SIDE, SIDE - 1).astype(int) @ [SIDE, 1]

    def inside(self, bins, offsets):
        corners = np.stack(np.divmod(bins, SIDE), axis=-1)
        return (corners + np.stack([offsets, offsets * 999_999 % 1], axis=-1)) / SIDE


class Darts(cb_gym.RandomProblem):
    """The context says in which corner the target is. The loss is half the squared distance."""

    spec = cb_gym.Spec(context_shape=(1,), action_space=Square(), bounds=(-1, 1))

    def draw(self, rng, rounds):
        contexts = rng.choice([-1.0, 1.0], (len(rounds), 1))
        targets = np.repeat(0.5 + contexts * 3 / 8, 2, axis=1)
        losses = cb_gym.Curves(distances, targets, best=targets)
        return cb_gym.Block(contexts, losses, losses)


def distances(targets, points):
    return np.square(points - targets[:, None]).sum(axis=-1) / 2


def aim(context):
    return [0.5 + context[0] * 3 / 8] * 2


class Stepped(cb_agents.LinUCB):
    def act(self, *arguments, **keywords):
        return super().act(*arguments, **keywords)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    results = cb_gym.run(Darts(), ["uniform", "linucb"], 8_000, 1, logs=folder, keep_agents=True)
    return results, cb_gym.read_log(folder / "Darts/uniform/seed-0.parquet")


def test_it_is_a_sound_env():
    check_env(cb_gym.BanditEnv(Darts()), skip_render_check=True)
    cb_gym.check_problem(Darts(), rounds=500)
    (env := cb_gym.BanditEnv(Darts(), "ansi")).reset(seed=0)
    with pytest.raises(cb_gym.InputError, match="outside"):
        env.step([0.5, 2])
    env.step([0.5, 0.5])
    assert "action 0.5, 0.5, loss 0.1406" in env.render()


def test_it_is_run(played):
    uniform, learner = played[0].summary().regret / 8_000
    assert uniform == pytest.approx(TO_ANYWHERE / 2, rel=0.03)
    assert WITHIN_A_BIN / 2 < learner < uniform / 5


def test_the_fused_loop_plays_as_python_does():
    agents = {"fused": "linucb", "stepped": Stepped()}
    fused, stepped = cb_gym.run(Darts(), agents, 400, 1, delay=cb_gym.Delay(5)).summary().loss
    assert fused == pytest.approx(stepped, abs=1e-12)


def test_it_is_logged(played):
    log = played[1]
    assert (log.actions.shape, set(log.propensities)) == ((8_000, 2), {1.0})
    targets = np.array([*map(aim, log.contexts)])
    np.testing.assert_allclose(log.losses, np.square(log.actions - targets).sum(axis=1) / 2)


def test_it_is_evaluated(played, tmp_path):
    results, log = played
    (agent := results.agent("linucb")).save(tmp_path / "agent.npz")
    middles = Square().inside(np.arange(16), np.full(16, 0.5))
    own = [agent.probabilities([x]) @ distances(np.array([aim([x])]), middles)[0] for x in (-1, 1)]
    for policy, truth in (
        ("uniform", TO_ANYWHERE / 2),
        (aim, WITHIN_A_BIN / 2),
        ([1 / 8, 1 / 8], WITHIN_A_BIN / 2 + (3 / 4) ** 2 / 2),
        (tmp_path / "agent.npz", WITHIN_A_BIN / 2 + np.mean(own)),
    ):
        best = cb_gym.evaluate(log, policy).best
        assert best.value == pytest.approx(truth, rel=0.1)


def test_a_log_teaches_an_agent(played):
    agent = cb_gym.warm_start("linucb", played[1])
    assert agent.act([1], deterministic=True).arm == [7 / 8, 7 / 8]


def test_what_cannot_play_it_says_so(played, tmp_path):
    with pytest.raises(cb_gym.InputError, match="not points of a Square"):
        cb_gym.Decider.create(tmp_path / "a.db", played[0].agent("linucb"))
    with pytest.raises(cb_gym.InputError, match="takes points of a Square"):
        cb_gym.run(Darts(), cb_agents.TrainWith(lambda env: None), 10, 1)
