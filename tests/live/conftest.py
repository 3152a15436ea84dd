import os
import uuid

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cb_gym
from cb_gym import Decider


@pytest.fixture
def new_url():
    """Each call names another decider on the tests' server."""
    if not (server := os.environ.get("CB_GYM_TEST_POSTGRES")):
        pytest.skip("CB_GYM_TEST_POSTGRES names no server; .ci/postgres starts one")
    psycopg, names = pytest.importorskip("psycopg"), []

    def new_url():
        names.append(uuid.uuid4().hex)
        return f"{server}{'&' if '?' in server else '?'}decider={names[-1]}"

    yield new_url
    with psycopg.connect(server) as connection:
        connection.execute("SET synchronous_commit = off")
        for name in names:
            connection.execute(f"DROP SCHEMA IF EXISTS cb_gym_{name} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def both_stores(request):
    """A test that uses this runs on each."""
    return request.getfixturevalue("new_url") if request.param == "postgres" else None


@pytest.fixture
def create(tmp_path, request):
    """Seeded deciders that do not wait for the disk, each in a store of its own."""
    made = []
    new_url = "both_stores" in request.fixturenames and request.getfixturevalue("both_stores")

    def create(agent="uniform", arms=("a", "b"), **settings):
        path = new_url() if new_url else tmp_path / f"{len(made)}.db"
        settings = {"seed": len(made), "durable": False} | settings
        made.append(Decider.create(path, agent, arms, **settings))
        return made[-1]

    yield create
    for each in made:
        each.close()


@pytest.fixture(scope="session")
def customers():
    """Those over 45 want the plan pro."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(18, 73, 300), "town": rng.choice(["Oslo", "Rome"], 300)}
    )
    return table.assign(plan=np.where(table.age > 45, "pro", "basic"))


@pytest.fixture(scope="session")
def trained(customers):
    """A decider copies it, so it stays as it is."""
    with pytest.warns(cb_gym.CBGymWarning, match="decides the label"):
        env = gym.make("cb_gym/Table-v0", data=customers, label="plan")
    return cb_gym.run(env, "squarecb", seeds=1, keep_agents=True, progress=False).agent()


@pytest.fixture
def clock(monkeypatch):
    """Set `clock.now` to move the time."""

    class Clock:
        now = 1e9

        def time(self):
            return self.now

    monkeypatch.setattr("cb_gym.data.logs.ledger.time", own := Clock())
    monkeypatch.setattr("cb_gym.data.logs.decided.time", own)
    return own
