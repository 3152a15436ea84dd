"""A user's own agent gets real features among candidates, and can play slates."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cb_agents
import cb_gym


class GreedyRidge:
    """One line in each arm's features, as a student would write it."""

    def reset(self, env, rounds=None, seed=None):
        self.width, self.updates = env.observation_space.shape[1], 0
        self.inverse, self.sums = np.eye(self.width + 1), np.zeros(self.width + 1)

    def probabilities(self, context, mask=None):
        assert context.shape[1] == self.width
        losses = context @ (self.inverse @ self.sums)[:-1]
        return np.eye(len(losses))[np.where(True if mask is None else mask, losses, 9).argmin()]

    def act(self, context, mask=None):
        return cb_gym.Decision(int(self.probabilities(context, mask).argmax()), 1.0, context)

    def update(self, decision, loss):
        x = np.append(decision.context[decision.action], 1)
        gain, self.updates = self.inverse @ x, self.updates + 1
        self.inverse -= np.outer(gain, gain) / (1 + x @ gain)
        self.sums += loss * x


def ratings(**settings):
    """Each of 8 brands has its own loss, which has nothing to do with its code."""
    rng = np.random.default_rng(0)
    brands = rng.integers(8, size=3_200)
    table = {"round": np.repeat(range(800), 4), "brand": np.array(list("abcdefgh"))[brands]}
    table = pd.DataFrame(table | {"loss": rng.permutation(8)[brands] / 7})
    return gym.make("cb_gym/Table-v0", data=table, round_id="round", costs="loss", **settings)


def test_codes_become_indicators():
    layout = cb_gym.Candidates({"words": ("weighted", 2)}, {"price": "number"})
    rows = layout.read({"words": {3: 0.5, 67: 2}}, [{"id": 5, "price": 9}], 2)
    features = layout.as_features(rows)
    assert features.shape == (2, 1 + 64 + 64 + 1)
    assert {at: x for at, x in enumerate(features[0]) if x} == {0: 1, 7: 1, 69: 2.5, 129: 9}
    assert not features[1].any()


def test_it_learns_categories_in_a_run_a_test_a_log_and_a_replay(tmp_path):
    agents = {"own": GreedyRidge(), "uniform": "uniform"}
    results = cb_gym.run(ratings(), agents, seeds=1, holdout=0.25, logs=tmp_path, keep_agents=True)
    summary = results.summary()
    assert summary.regret[0] < 0.1 * summary.regret[1]
    assert summary.test_regret[0] < 0.02
    log = cb_gym.read_log(next(x for x in tmp_path.rglob("*.parquet") if "uniform" in str(x)))
    assert log.candidates is not None
    value = cb_gym.evaluate(log, results.agent("own")).best.value
    assert value == pytest.approx(summary.test_loss[0], abs=0.06)
    replay = cb_gym.run(gym.make("cb_gym/Replay-v0", log=log), agents, seeds=1).summary()
    assert replay.loss[0] < 0.6 * replay.loss[1]


def test_one_that_asks_gets_the_codes():
    (agent := GreedyRidge()).plays_candidates = True
    played = cb_gym.run(env := ratings(), agent, 5, 1, keep_agents=True).agent()
    assert played.width == env.observation_space.shape[1]


def test_results_name_the_model_that_stood_in(tmp_path):
    cb_gym.run(ratings(), ["linucb", "ucb(model='crossed')"], 20, 1, out=tmp_path)
    played = cb_gym.load_results(tmp_path).summary().model_played
    assert played[0] == "crossed"
    assert pd.isna(played[1])


@pytest.mark.parametrize(
    "make", [ratings, lambda slate: gym.make("cb_gym/ArmFeatures-v0", slate=slate)]
)
def test_over_slots_fills_a_slate_and_learns_every_slot(make, tmp_path):
    agents = [cb_agents.OverSlots(GreedyRidge()), "uniform"]
    results = cb_gym.run(make(slate=2), agents, 500, 1, keep_agents=True, logs=tmp_path)
    own, uniform = results.summary().regret
    assert own < 0.3 * uniform
    assert results.runs[0].trained.agent.updates == 1_000


def test_over_slots_learns_nothing_below_a_click():
    env = gym.make("cb_gym/Logistic-v0", slate=3, cascade=True)
    (agent := cb_agents.OverSlots(cb_agents.UCB1())).reset(env, seed=0)
    decision = agent.act(env.reset(seed=0)[0])
    low, high = agent.agent.spec.loss_range
    agent.update(decision, [high, low, high])
    assert len({*decision.action}) == 3
    assert agent.agent.rounds_learned == 2
    with pytest.raises(cb_gym.InputError, match="is for slates"):
        agent.reset(gym.make("cb_gym/Logistic-v0"))


def trained_ridge(env):
    (agent := GreedyRidge()).reset(env)
    yield agent.probabilities
    while True:
        decision = agent.act(env.reset()[0])
        agent.update(decision, -env.step(decision.action)[1])


@pytest.mark.parametrize("library", ["own", "sb3"])
def test_a_trainer_gets_the_features_too_and_keeps_to_them(library, tmp_path):
    if library == "sb3":
        trainer = cb_agents.SB3(pytest.importorskip("stable_baselines3").A2C)
    else:
        trainer = cb_agents.TrainWith(trained_ridge)
    with pytest.warns(UserWarning, match="reads only numbers"):
        results = cb_gym.run(env := ratings(), trainer, 100, 1, keep_agents=True)
    results.agent().save(tmp_path / "agent.npz")
    agent = cb_agents.load(tmp_path / "agent.npz", allow_pickle=True)
    seen = (
        agent.model.observation_space.shape[1] if library == "sb3" else agent.model.__self__.width
    )
    assert seen == 1 + 64 + 64
    context = env.reset(seed=0)[0]
    assert agent.probabilities(context) == pytest.approx(results.agent().probabilities(context))
