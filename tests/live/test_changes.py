"""A decider that is changed while it runs, and records that are deleted."""

import io
from pathlib import Path

import numpy as np
import pytest

from cb_gym import Decider, Encoder, InputError

RECORD = {"age": 70, "town": "Oslo"}

pytestmark = pytest.mark.usefixtures("both_stores")


def serve(decider, rounds, good="b"):
    for at in range(rounds):
        decision = decider.decide({"age": 20 + at % 50, "town": "Oslo"}, unit=f"user {at % 7}")
        decider.reward(decision.id, decision.arm == good)


def traces(decider, text):
    """In the model that is stored, and for SQLite in every byte of the store."""
    with decider._file.reading():
        saved = np.load(io.BytesIO(decider._file.snapshot().agent))
    found = sum(saved[name].tobytes().count(text) for name in saved)
    if isinstance(decider.path, Path):
        decider.close()
        found += sum(x.read_bytes().count(text) for x in decider.path.parent.iterdir())
    return found


@pytest.mark.parametrize(("agent", "has_encoder"), [("auto", 0), ("ucb1", 0), ("linucb", 1)])
def test_new_arms_reach_all_processes_and_open_decisions_go_on(
    create, customers, agent, has_encoder
):
    encoder = Encoder.fit(customers, drop="plan") if has_encoder else None
    decider = create(agent, encoder=encoder, floor=0.2)
    other = Decider(decider.path)
    serve(decider, 60)
    waiting = [decider.decide(RECORD) for _ in range(20)]
    decider.configure(arms=["c", "b"])
    assert [*other.probabilities(RECORD)][-1:] in (["b"], ["c"])
    assert all(other.reward(each.id, each.arm == "b") for each in waiting)
    serve(other, 60)
    chances = decider.probabilities(RECORD)
    assert chances == other.probabilities(RECORD)
    assert (chances["b"] > 0.8, chances["c"] > 0.09, chances.get("a", 0)) == (True, True, 0)
    log = decider.log()
    offered = [{log.arm_names[at] for at in np.flatnonzero(log.masks[row])} for row in (79, 80)]
    assert offered == [{"a", "b"}, {"b", "c"}]


@pytest.mark.parametrize("agent", ["linucb", "ucb1", "auto"])
def test_a_new_agent_learns_the_stored_history(create, agent):
    serve(decider := create(), 80)
    other = Decider(decider.path)
    decider.configure(agent=agent, floor=0.1)
    assert 0.9 < other.probabilities(RECORD)["b"] < 0.9501
    assert (other.rewards_learned, agent in repr(other)) == (80, True)
    own = other.agent()
    assert own.act(RECORD, deterministic=True).arm == "b"
    assert own.probabilities(RECORD).tolist() == [*other.probabilities(RECORD).values()]


def test_a_trained_agent_takes_over_and_gives_way(create, trained):
    decider = create("auto", ["pro", "basic", "gold"])
    serve(decider, 30, "pro")
    with pytest.raises(InputError, match="Unknown arm 'gold'"):
        decider.configure(agent=trained)
    decider.configure(agent=trained, arms=["pro", "basic"])
    assert decider.probabilities(RECORD)["pro"] > 0.8
    decider.configure(agent="linucb")
    serve(decider, 10, "pro")
    assert decider.probabilities(RECORD)["pro"] > 0.8


@pytest.mark.parametrize(
    ("settings", "reward"),
    [
        ({"arms": list("abc"), "slate": 2}, lambda arms: [x == "c" for x in arms]),
        ({"arms": None, "action_range": (0, 1)}, lambda x: x > 0.5),
    ],
)
def test_slates_and_numbers_get_a_new_agent(create, settings, reward):
    decider = create(**settings)
    for _ in range(150):
        decider.reward((decision := decider.decide()).id, reward(decision.arm))
    decider.configure(agent="linucb")
    best = max(chances := decider.probabilities(), key=chances.get)
    assert best == "c" or best[0] >= 0.5


def test_the_floor_the_timeout_and_learning_change(create, clock):
    decider = create("linucb", timeout=600, learn=False)
    before, other = decider.probabilities(RECORD), Decider(decider.path)
    serve(decider, 40)
    assert (decider.probabilities(RECORD), decider.rewards_learned) == (before, 0)
    decider.decide(RECORD)
    clock.now += 60
    decider.configure(learn=True, floor=0.5, timeout=60)
    assert other.probabilities(RECORD) == {"a": 0.25, "b": 0.75}
    assert (other.describe()["timed_out"], other.describe()["agent"]) == (1, "linucb(floor=0.5)")
    decider.configure(learn=False, holdout=0.9)
    serve(other, 60, "a")
    assert other.probabilities(RECORD) == {"a": 0.25, "b": 0.75}
    assert other.describe()["held_out"] > 30
    with pytest.raises(InputError, match="longer than timeout"):
        decider.configure(retention=60)


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_forgotten_unit_leaves_no_trace(create, trained, is_trained):
    arms = ["basic", "pro"]
    decider = create(trained, arms, offset=1) if is_trained else create("auto", arms)
    other, secret = Decider(decider.path), {"age": 61.123, "town": "Oslo", "mail": "kim@example"}
    for _ in range(8):
        serve(decider, 7, "pro")
        decider.reward(decider.decide(secret, unit="kim@example").id, 1)
    last = decider.decide(secret, unit="kim@example").id
    assert is_trained or traces(decider, b"kim@example")
    assert [decider.forget("kim@example"), decider.forget(["kim@example", 17])] == [9, 0]
    assert traces(decider, b"kim@example") == 0
    assert other.agent().rounds_learned == 56 + is_trained * trained.rounds_learned
    with pytest.raises(InputError, match="was deleted"):
        other.reward(last, 1)
    assert other.decide(RECORD).id.startswith("66-")
    serve(other, 5, "pro")
    assert (len(decider.log()), decider.describe()["decisions"]) == (61, 62)
    assert Decider(decider.path).probabilities(RECORD) == other.probabilities(RECORD)


def test_records_go_when_their_retention_ends(create, clock):
    decider = create("auto", retention=1600)
    for at in range(300):
        clock.now += 10
        decision = decider.decide({"word": "ancient" if at < 100 else "recent"})
        decider.reward(decision.id, decision.arm == "b")
        if at == 150:
            assert traces(decider, b"ancient")
    assert (traces(decider, b"ancient"), len(decider.log())) == (0, 160)
    assert 160 <= decider.agent().rounds_learned <= 171
    assert Decider(decider.path).probabilities() == decider.probabilities()
