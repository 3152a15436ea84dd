"""One short trip through each way in. CI also runs it on the lowest and the newest versions."""

import gymnasium as gym
import made_up_data
import pytest

import cb_agents
import cb_gym


@pytest.fixture(scope="module")
def inbox():
    return made_up_data.messages(300)


def test_from_a_file_to_a_report_a_saved_agent_and_an_estimate(inbox, tmp_path):
    inbox.to_csv(path := tmp_path / "inbox.csv", index=False)
    env = gym.make("cb_gym/Table-v0", data=path, label="team")
    stored = {"out": tmp_path / "out", "logs": tmp_path / "logs", "keep_agents": True}
    results = cb_gym.run(env, ["squarecb", "uniform"], seeds=2, **stored)
    losses = cb_gym.load_results(tmp_path / "out").summary().set_index("agent").loss
    assert losses["squarecb"] < 0.3 < 0.6 < losses["uniform"]
    results.report(tmp_path / "report.html")
    assert "squarecb" in (tmp_path / "report.html").read_text()
    results.agent("squarecb").save(tmp_path / "agent.npz")
    record = {"body": "where is my parcel", "age": 30, "town": "Oslo"}
    assert cb_agents.load(tmp_path / "agent.npz").act(record, deterministic=True).arm == "shipping"
    log = next(each for each in (tmp_path / "logs").rglob("*.parquet") if "uniform" in str(each))
    assert cb_gym.evaluate(log, tmp_path / "agent.npz", estimators="snips").best.value > -0.1


def test_from_a_decider_to_its_log(inbox, tmp_path):
    path, arms = tmp_path / "teams.db", sorted(set(inbox.team))
    with cb_gym.Decider.create(path, "squarecb", arms, seed=0, durable=False) as decider:
        for record in inbox.to_dict("records"):
            team = record.pop("team")
            decision = decider.decide(record)
            decider.reward(decision.id, decision.arm == team)
    log = cb_gym.read_log(path)
    assert len(log) == len(inbox)
    assert log.rewards[-100:].mean() > 0.8
