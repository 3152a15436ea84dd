"""What release 0.2.0 saved on each kind of problem opens, acts as it did, and goes on learning.

The samples were written by commit b5f89e8, and are never written again.
"""

import json
import shutil

import gymnasium as gym
import made_up_data
import numpy as np
import pytest
from helpers import FIXTURES, Words

import cb_agents
import cb_gym

FOLDER = FIXTURES / "release-0.2.0"
SAMPLES = json.loads((FOLDER / "samples.json").read_text())
ENVS = {
    "sparse": lambda: cb_gym.BanditEnv(Words()),
    "text": lambda: gym.make("cb_gym/Table-v0", data=made_up_data.messages(120), label="team"),
    "candidates": lambda: gym.make("cb_gym/AdPlacement-v0"),
    "arm-features": lambda: gym.make("cb_gym/ArmFeatures-v0", n_features=3),
    "amounts": lambda: gym.make("cb_gym/Linear-v0", n_features=3, n_arms=3),
    "clicks": lambda: gym.make("cb_gym/Logistic-v0", n_features=3, n_arms=4),
    "masks": lambda: gym.make("cb_gym/Logistic-v0", n_features=3, n_arms=4, available=0.7),
    "slates": lambda: gym.make("cb_gym/Logistic-v0", n_features=3, n_arms=4, slate=2),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_saved_agent_opens_whole(name):
    agent = cb_agents.load(FOLDER / f"{name}.npz", seed=0, allow_pickle="experts" in name)
    env = ENVS[name.split("-on-")[1]]()
    contexts, before = [env.reset(seed=seed)[0] for seed in (1, 2, 3)], agent.rounds_learned
    for measure, known in SAMPLES[name].items():
        ask = agent.probabilities if measure == "probabilities" else agent.expected_losses
        np.testing.assert_allclose([*map(ask, contexts)], known, atol=1e-4)
    for _ in range(20):
        context, info = env.reset()
        decision = agent.act(context, info["action_mask"])
        _, reward, _, _, info = env.step(decision.action)
        agent.update(decision, info.get("slot_losses", -reward))
    assert agent.rounds_learned >= before + 20


def test_a_decider_keeps_its_history_and_its_open_decisions(tmp_path, monkeypatch):
    """A decision a minute, and an hour's timeout. Hits were reported, but not the last 10."""
    monkeypatch.setattr("time.time", lambda: 1e9 + 160 * 60 + 1)
    with cb_gym.Decider(
        shutil.copy(FOLDER / "decider-with-open-decisions.db", tmp_path)
    ) as decider:
        found = decider.describe()
        assert (found["decisions"], found["rewarded"]) == (160, 93)
        for age, plan in ((25, "basic"), (65, "pro")):
            chances = decider.probabilities({"age": age, "town": "Oslo", "query": "warm boots"})
            assert chances[plan] > 0.8
        assert all(decider.reward(each, 1) for each in decider.decisions().id[-10:])
        assert decider.describe()["rewarded"] == 103
