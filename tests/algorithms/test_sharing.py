"""One agent among several threads, and one decision among several updates."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cb_agents
from cb_gym import Spec

CONTEXT = np.ones(2, np.float32)


def fresh(name="ucb1"):
    agent = cb_agents.make(name)
    agent.reset(Spec(n_arms=3, context_shape=(2,)), seed=0)
    return agent


@pytest.fixture
def restless_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize(
    "through", [lambda agent: agent, copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))]
)
def test_threads_get_their_own_arms_and_no_round_is_lost(restless_threads, through):
    agent, rounds = through(fresh()), 2_000

    def play(arm):
        mask, played = np.arange(3) == arm, set()
        for _ in range(rounds):
            decision = agent.act(CONTEXT, mask)
            played |= {decision.action, agent.probabilities(CONTEXT, mask).argmax()}
            agent.update(decision, arm / 2)
        return played

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(play, range(3))) == [{0}, {1}, {2}]
    assert agent.rounds_played == agent.rounds_learned == 3 * rounds
    assert agent.expected_losses(CONTEXT) == pytest.approx([0, 0.5, 1], abs=1e-3)


def test_a_busy_agent_holds_up_neither_its_copy_nor_another():
    class Copying(type(fresh())):
        def scaled_losses(self, contexts):
            for other in (copy.deepcopy(self), fresh()):
                thread = threading.Thread(target=other.act, args=[CONTEXT], daemon=True)
                thread.start()
                thread.join(60)
                assert other.rounds_played == 1
            return np.zeros((1, 3))

    agent = Copying()
    agent.reset(fresh().spec)
    agent.expected_losses(CONTEXT)


def test_a_decision_counts_once_for_each_agent_that_is_given_it():
    agent = fresh()
    twin, decision = copy.deepcopy(agent), agent.act(CONTEXT)
    for each in (agent, twin, agent):
        each.update(decision, 0.5)
    assert (agent.rounds_learned, twin.rounds_learned) == (1, 1)
    agent.reset(agent.spec)
    agent.update(decision, 0.5)
    assert agent.rounds_learned == 1
