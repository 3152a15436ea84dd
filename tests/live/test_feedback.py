"""Hits, misses and silence: what is learned when, and what the summary and the log then say."""

import heapq

import numpy as np
import pytest

from cb_gym import CBGymWarning, Decider, InputError, Slate

MEANS = {"a": 0.05, "b": 0.4, "c": 0.15}
DAY = 86_400

pytestmark = pytest.mark.filterwarnings("ignore:The log leaves out")


def serve(decider, report, rounds=1200):
    """`report` gives a lag and a reward, or nothing. Return each decision's arm and hit."""
    rng, queue, made = np.random.default_rng(0), [], []
    for at in range(rounds):
        decision = decider.decide()
        made.append((decision.arm, rng.random() < MEANS[decision.arm]))
        if told := report(rng, at, made[-1][1]):
            heapq.heappush(queue, (at + told[0], rng.random(), decision.id, told[1]))
        while queue and queue[0][0] <= at:
            assert decider.reward(*heapq.heappop(queue)[2:])
    return map(np.array, zip(*made, strict=True))


# How each reports, and the true rewards of a miss and of a hit.
STREAMS = {
    "only ones": (lambda rng, at, hit: hit and (0, 1), 0, 1),
    "only amounts, late": (lambda rng, at, hit: hit and (rng.uniform(0, 60), 12.5), 0, 12.5),
    "zeros, lost at random": (lambda rng, at, hit: rng.random() < 0.6 and (0, hit), 0, 1),
    "zeros long after hits": (lambda rng, at, hit: (0 if hit else 150, hit), 0, 1),
    "all positive, late": (lambda rng, at, hit: (rng.lognormal(1, 2), 100 + hit), 100, 101),
    "all positive, in batches": (lambda rng, at, hit: (199 - at % 200, 100 + hit), 100, 101),
    "costs, lost at random": (lambda rng, at, hit: rng.random() < 0.6 and (0, hit - 2), -2, -1),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_with_no_timeout_every_stream_is_learned_and_told_truly(create, stream):
    report, miss, hit = STREAMS[stream]
    decider = create("auto", [*MEANS], floor=0.15)
    arms, hits = serve(decider, report)
    assert (arms[-300:] == "b").mean() > 0.8
    truth, mature = np.where(hits, hit, miss), decider.decisions().mature.to_numpy()
    assert mature.mean() > 0.5
    assert decider.log().outcomes.tolist() == truth[mature].tolist()
    for each in decider.describe()["arms"]:
        assert each["mean_reward"] == pytest.approx(truth[mature & (arms == each["arm"])].mean())
    assert abs(hits[mature].mean() - hits.mean()) < 0.05
    assert Decider(decider.path).probabilities() == decider.probabilities()


def test_amounts_that_vary_and_a_stray_refund_are_still_only_hits(create):
    decider = create("auto", [*MEANS])
    arms, _ = serve(decider, lambda rng, at, hit: (0, -5) if at == 900 else hit and (0, 9 + at % 7))
    assert (arms[-200:] == "b").mean() > 0.8
    assert decider.describe()["mature"] > 1150


@pytest.mark.usefixtures("both_stores")
def test_silence_is_no_miss_where_0_is_no_reward(create):
    decider = create(arms=[*MEANS], reward_range=(1, 5))
    _, hits = serve(decider, lambda rng, at, hit: hit and (0, 4), 200)
    assert decider.log().outcomes.tolist() == [4] * hits.sum()


@pytest.mark.usefixtures("both_stores")
def test_a_reward_after_a_presumed_miss_is_kept_and_learned(create):
    decider = create("squarecb", [*MEANS])
    first, second = decider.decide().id, decider.decide().id
    serve(decider, STREAMS["only ones"][0], 200)
    assert decider.decisions().timed_out[:2].all()
    before, other = decider.rewards_learned, Decider(decider.path)
    assert [decider.reward(first, 7), decider.reward(first, 7)] == [True, False]
    assert decider.log().outcomes[:2].tolist() == [7, 0]
    assert decider.rewards_learned == other.rewards_learned == before + 1
    assert other.probabilities() == decider.probabilities()
    assert decider.reward(second, 0)
    assert (decider.describe()["late"], decider.decisions().timed_out[:2].any()) == (0, False)


@pytest.mark.usefixtures("both_stores")
def test_presumed_misses_are_taken_back_if_misses_turn_out_to_be_reported(create):
    decider = create()
    for at in range(60):
        decision = decider.decide()
        if at % 2:
            decider.reward(decision.id, 1)
    assert decider.describe()["timed_out"] > 10
    decider.reward(decider.decide().id, 0)
    assert decider.log().outcomes.tolist() == [1] * 30 + [0]


@pytest.mark.usefixtures("both_stores")
def test_with_a_timeout_it_learns_early_but_tells_only_of_mature_decisions(create, clock):
    decider = create("auto", [*MEANS], timeout=3600)

    def click(rng, at, hit):
        clock.now += 1
        return hit and (0, 1)

    arms, hits = serve(decider, click, 600)
    assert 595 < decider.rewards_learned <= 600
    assert decider.probabilities()["b"] > 0.9
    assert [each["mean_reward"] for each in decider.describe()["arms"]] == [None] * 3
    with pytest.raises(InputError, match="not yet mature"):
        decider.log()
    clock.now += 3400  # The first 401 are an hour old.
    assert decider.log().outcomes.tolist() == hits[:401].tolist()
    for each in decider.describe()["arms"]:
        assert each["mean_reward"] == hits[:401][arms[:401] == each["arm"]].mean()


@pytest.mark.parametrize("low", [0, 5])
@pytest.mark.usefixtures("both_stores")
def test_a_timeout_delays_nothing_where_every_decision_is_rewarded(create, low):
    decider = create(arms=[*MEANS], timeout=3600)
    serve(decider, lambda rng, at, hit: (0, low + hit), 40)
    assert decider.rewards_learned == len(decider.log()) == 40


@pytest.mark.parametrize("timeout", [None, 30])
def test_slates_and_numbers_learn_from_hits_alone(create, clock, timeout):
    shelf = create("auto", list("abcd"), slate=2, timeout=timeout)
    prices = create("smooth-igw", None, action_range=(0, 1), timeout=timeout)
    rng = np.random.default_rng(0)
    for _ in range(700):
        clock.now += 1
        shown, priced = shelf.decide(), prices.decide()
        if any(clicks := [rng.random() < (0.4 if arm in "bd" else 0.03) for arm in shown.arm]):
            shelf.reward(shown.id, clicks)
        if rng.random() < (0.6 if priced.arm > 0.6 else 0.05):
            prices.reward(priced.id, 1)
    assert shelf.decisions().arm[-100:].map(sorted).tolist().count(["b", "d"]) > 70
    assert shelf.describe()["arms"][0]["mean_reward"] == pytest.approx(0.4, abs=0.07)
    assert (prices.decisions().arm[-100:] > 0.6).mean() > 0.7


@pytest.mark.usefixtures("both_stores")
def test_a_held_reward_that_could_not_be_learned_is_refused_at_once(create):
    decider = create("auto", list("abc"), slate=Slate(2, cascade=True), reward_range=(0, 1))
    decider.decide()
    with pytest.raises(InputError, match="click"):
        decider.reward(decider.decide().id, [0.5, None])


@pytest.mark.parametrize("leap", [DAY, -DAY])
@pytest.mark.parametrize("call", ["decide", "reward", "probabilities"])
@pytest.mark.usefixtures("both_stores")
def test_one_call_with_a_wrong_clock_changes_nothing(create, clock, leap, call):
    decider = create(timeout=3600)
    ids = [decider.decide().id for _ in range(10)]
    clock.now += leap
    if call == "decide":
        ids.append(decider.decide().id)
    elif call == "reward":
        assert decider.reward(ids.pop(), 1)
    else:
        decider.probabilities()
    clock.now -= leap - 10
    assert all(decider.reward(each, 1) for each in ids[::2])
    decider.decide()
    assert decider.rewards_learned == 0
    for _ in range(20):
        clock.now += 181
        decider.probabilities()
    assert decider.rewards_learned == decider.describe()["decisions"]
    assert decider.describe()["timed_out"] == len(ids[1::2]) + 1


@pytest.mark.usefixtures("both_stores")
def test_a_clock_that_was_ahead_for_long_loses_no_reward_and_stalls_nothing(create, clock):
    decider = create(timeout=60)
    first = decider.decide().id
    clock.now += DAY
    ahead = [decider.decide().id for _ in range(3)]
    clock.now -= DAY
    decider.decide()
    assert decider.reward(first, 1)
    clock.now += 61
    with pytest.warns(CBGymWarning, match="after the timeout"):
        assert not decider.reward(ahead[0], 1)
    assert decider.log().outcomes.tolist() == [1, 0, 0, 0, 0]
