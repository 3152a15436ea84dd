"""Decisions wait for no refit, and pay for no round but their own."""

import threading

import pytest

from cb_gym import Decider
from cb_gym.compiled.agent import CompiledAgent
from cb_gym.live.learner import Learner


@pytest.mark.usefixtures("both_stores")
@pytest.mark.parametrize("step", [(Learner, "taught"), (CompiledAgent, "refit_now")])
@pytest.mark.parametrize("set_off_by", ["a reward", "a timeout"])
def test_decisions_go_on_during_a_refit(create, clock, monkeypatch, step, set_off_by):
    decider = create("auto", seed=None, timeout=60)
    other, began, may_end = Decider(decider.path), threading.Event(), threading.Event()
    for at in range(63):
        decider.reward(decider.decide({"age": at}).id, at % 3)
    last, real = decider.decide({"age": 1}).id, getattr(*step)

    def slowly(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        began.set()
        assert may_end.wait(60)
        return real(*arguments)

    assert other.rewards_learned == 63
    monkeypatch.setattr(*step, slowly)
    if set_off_by == "a reward":
        threading.Thread(target=decider.reward, args=(last, 1)).start()
    else:
        clock.now += 60
        decider.decide({"age": 1})
    assert began.wait(60)
    assert len({each.decide({"age": 31}).id for each in (decider, other) * 5}) == 10
    may_end.set()
    monkeypatch.setattr(*step, real)
    assert decider.rewards_learned == other.rewards_learned == 64
    assert decider.probabilities({"age": 5}) == other.probabilities({"age": 5})


@pytest.mark.parametrize("agent", ["auto", "squarecb"])
def test_one_long_round_does_not_set_the_size_of_later_ones(create, agent):
    decider, few = create(agent, None), list("abcde")
    for at in range(70):
        if at == 20:
            long = decider.decide(None, range(3000))
        decider.reward((decision := decider.decide(None, few)).id, decision.arm == "c")
    decider.reward(long.id, 0)
    assert decider.agent().spec.n_arms == 5
    chances = decider.probabilities(None, few)
    assert chances["c"] > 0.5
    assert Decider(decider.path).probabilities(None, few) == chances
