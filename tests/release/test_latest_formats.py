"""Saved agents of version 3 and Parquet logs of version 6. The samples are never written again."""

import json

import numpy as np
import pytest
from helpers import FIXTURES

import cb_agents
import cb_gym

FOLDER = FIXTURES / "formats-3-and-6"
SAMPLES = json.loads((FOLDER / "samples.json").read_text())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_saved_agent_opens_whole(name):
    agent, sample = cb_agents.load(FOLDER / f"{name}.npz", seed=0), SAMPLES[name]
    losses = agent.expected_losses(sample["record"], arms=sample["arms"])
    np.testing.assert_allclose(losses, sample["expected_losses"], atol=1e-4)
    for _ in range(40):
        agent.update(agent.act(sample["record"], arms=sample["arms"]), 1)
    assert agent.rounds_learned == 240


def test_a_log_of_candidates_keeps_its_encoders():
    log = cb_gym.read_log(FOLDER / "log-of-a-long-table.parquet")
    assert (len(log), [*log.candidates.arms]) == (200, ["brand=", "size"])
    rows = log.candidates.read(
        {"wanted": 0.25}, [{"id": "i0", "brand": "a", "size": 0.5}], log.n_arms
    )
    agent = cb_agents.load(FOLDER / "auto-on-a-long-table.npz")
    own = agent.spec.candidates.read({"wanted": 0.25}, [{"id": "i0", "brand": "a", "size": 0.5}], 3)
    np.testing.assert_array_equal(rows, own)
