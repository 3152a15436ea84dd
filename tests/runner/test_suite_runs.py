"""Families, versions and agents that do not fit, from a run to its stored report."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import FIXTURES, Always

import cb_gym
from cb_gym.envs.suites import NAMED, Member, Suite
from cb_gym.runner.store import archive as store

# Arms that always or never lose. Always(0) has all the regret on `high` and none on `low`.
LOW, HIGH, THREE = (f"cb_gym/MultiArmed-v0(means={each})" for each in ((0, 1), (1, 0), (1, 0, 0)))
MEMBERS = {
    "low": Member(LOW, "two", 40),
    "high": Member(HIGH, "two", 60),
    "three": Member(THREE, "<more>", 30),
}
TINY = Suite("For tests", MEMBERS, "tiny-v1", ("uniform",))


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    monkeypatch.setitem(NAMED, "tiny", TINY)
    monkeypatch.setitem(NAMED, "tiny-v1", TINY)


class TwoArms(Always):
    error = cb_gym.InputError

    def reset(self, env, rounds=None, seed=None):
        if env.action_space.n > 2:
            raise self.error("Two arms only.")


class Crashes(TwoArms):
    error = ValueError


class RefusesLate(Always):
    def update(self, decision, loss):
        raise cb_gym.InputError("Too late to refuse.")


def test_a_cell_is_the_mean_share_of_uniforms_regret_whether_or_not_uniform_plays():
    both = cb_gym.run(suite="tiny", agents={"first": Always(0), "uniform": "uniform"}, seeds=3)
    whole = {(r.env, r.seed): r.curve.regret[-1] for r in both.runs if r.agent == "uniform"}
    two = np.mean([(0 + 60 / whole["high", seed]) / 2 for seed in range(3)])
    more = np.mean([30 / whole["three", seed] for seed in range(3)])
    assert both.families().to_dict("list") == {
        "family": ["two", "<more>"],
        "first": pytest.approx([two, more]),
        "uniform": [1, 1],
    }
    alone = cb_gym.run(suite="tiny", agents={"first": Always(0)}, seeds=3)
    assert alone.families()["first"].tolist() == pytest.approx([two, more])
    assert alone.summary()[["env", "family", "suite", "rounds"]].to_numpy().tolist() == [
        [label, each.family, "tiny-v1", each.rounds] for label, each in MEMBERS.items()
    ]
    assert f"| all families | {(two + more) / 2:.0%} |" in alone.table("families")
    assert both._grid().sentences() == {
        "first": f"first has its own lowest share on two ({two:.0%}) and its highest on <more> "
        f"({more:.0%}). "
        f"It trails most on <more>: {more:.0%} against uniform’s 100%."
    }


@pytest.mark.parametrize(
    ("settings", "altered"),
    [({"rounds": 40}, [0, 1, 1]), ({"rounds": {"low": 9}}, [1, 0, 0]), ({"delay": 1}, [1, 1, 1])],
)
def test_only_what_is_played_as_published_claims_the_version(settings, altered):
    summary = cb_gym.run(suite="tiny", agents=Always(), seeds=1, **settings).summary()
    assert summary.suite.tolist() == ["tiny-v1" + " (altered)" * each for each in altered]


def test_a_part_of_a_suite_does_not_claim_its_version():
    part = Suite("", {"low": MEMBERS["low"]}, "tiny-v1")
    assert (
        cb_gym.run(suite=part, agents=Always(), seeds=1).summary().suite[0] == "tiny-v1 (altered)"
    )


def test_a_misfit_is_shown_and_stored_and_the_rest_is_played(tmp_path, recwarn):
    ran = cb_gym.run(suite="tiny", agents={"two": TwoArms()}, seeds=2, out=tmp_path)
    cb_gym.run(suite="tiny", agents="uniform", seeds=2, out=tmp_path)
    stored = cb_gym.load_results(tmp_path)
    assert ran.misfits == stored.misfits
    assert [(m.env, m.agent, m.reason) for m in ran.misfits] == [("three", "two", "Two arms only.")]
    assert (len(stored.runs), stored.failures, recwarn.list) == (10, (), [])
    assert stored.families()["two"].equals(ran.families()["two"])
    assert stored.summary().family.tolist() == ["two"] * 4 + ["<more>"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("no fit") < page.index("<h2>Across problems")
    assert ("<more>" in page, "tiny-v1" in page, "Two arms only." in page) == (False, True, True)
    assert (tmp_path / "families.png").exists()


@pytest.mark.parametrize(("agent", "failed"), [(Crashes(), 1), (RefusesLate(), 3)])
def test_a_crash_is_a_failure_and_no_misfit(agent, failed):
    with pytest.raises(cb_gym.CBGymError, match=f"{failed} of 6 runs failed") as raised:
        cb_gym.run(suite="tiny", agents=[agent, "uniform"], seeds=1)
    assert raised.value.results.misfits == ()
    assert r"| &lt;more&gt; | failed | 100% |" in raised.value.results.table("families")


def test_a_built_in_agent_that_does_not_fit_is_refused_only_outside_a_suite():
    ads = Suite("", {"ads": Member("cb_gym/AdPlacement-v0"), "low": Member(LOW)})
    results = cb_gym.run(suite=ads, agents="ucb1", rounds=5, seeds=1)
    assert [(each.env, each.reason[:10]) for each in results.misfits] == [("ads", "Each round")]
    with pytest.raises(cb_gym.InputError, match="offers candidates"):
        cb_gym.run("cb_gym/AdPlacement-v0", "ucb1", suite="tiny")


def test_a_bad_setting_is_no_misfit(tmp_path):
    with pytest.raises(cb_gym.InputError, match="floor"):
        cb_gym.run(suite="tiny", agents=["uniform", "ucb1(floor=2)"])
    with pytest.raises(cb_gym.InputError, match="Two arms only"):
        cb_gym.run(suite=Suite("", {"three": Member(THREE)}), agents=TwoArms())
    with pytest.raises(cb_gym.InputError, match="leave out logs"):
        cb_gym.run(suite=Suite("", {"log": Member(replay())}), agents="uniform", logs=tmp_path)


def replay():
    log = cb_gym.Log(np.zeros((4, 1)), [0, 1, 0, 1], [0.5] * 4, losses=[0, 1, 0, 1])
    return gym.make("cb_gym/Replay-v0", log=log)


def test_the_command_adds_baselines_and_gives_misfits_in_json(cli):
    arguments = "run", "--suite", "tiny", "--agent", f"{__name__}:TwoArms", "--seeds", "1"
    code, out, _ = cli(*arguments, "--json")
    rows = json.loads(out)
    assert (code, [row["agent"] for row in rows].count("uniform")) == (0, 3)
    last = [rows[-1][name] for name in ("env", "family", "seeds", "loss", "misfit")]
    assert last == ["three", "<more>", 0, None, "Two arms only."]
    out = cli(*arguments, "--no-baselines")[1]
    assert "uniform " not in out
    assert ("on tiny-v1" in out, "does not fit three: Two arms only." in out) == (True, True)


def test_a_folders_families_and_the_version_survive_the_recorded_experiment(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1.5,no\n2.5,yes\n" * 6)
    (tmp_path / "index.csv").write_text("name,Family,file\na,mine,t.csv\nb,,t.csv\n")
    first = cb_gym.run(LOW, "uniform", suite=[tmp_path, "tiny"], seeds=1, out=tmp_path / "out")
    assert first.summary().family.fillna("").tolist() == ["", "mine", "", "two", "two", "<more>"]
    again = cb_gym.run(tmp_path / "out" / "experiment.toml")
    assert again.summary().drop(columns="seconds").equals(first.summary().drop(columns="seconds"))


def test_stored_families_and_misfits_open():
    results = cb_gym.load_results(FIXTURES / "results-v4")
    assert results.summary()[["family", "suite"]].to_numpy().tolist() == [["plain", "tiny-v1"]] * 2
    assert [(each.agent, each.reason) for each in results.misfits] == [("picky", "No.")]
    first, second, picky = results.families().iloc[0, 1:]
    assert (first > 1, second, np.isnan(picky)) == (True, 0, True)


def test_a_picked_or_trained_agent_does_not_claim_the_version(tmp_path, monkeypatch):
    monkeypatch.setattr(store.Archive, "_show_folder", lambda self: None)
    shared = {"suite": "tiny", "seeds": 1, "out": tmp_path, "resume": True}
    picked = cb_gym.run(agents=cb_gym.sweep(Always, arm=[0, 1]), pick_best=True, **shared)
    assert set(picked.summary().suite) == {"tiny-v1 (altered)"}
    assert set(cb_gym.run(agents=Always(), **shared).summary().suite) == {"tiny-v1"}
    assert set(cb_gym.load_results(tmp_path).summary().suite) == {"tiny-v1 (altered)"}
    trained = cb_gym.run(MEMBERS["low"].env, "ucb1", 9, 1, keep_agents=True).agent()
    summary = cb_gym.run(suite="tiny", agents=trained, seeds=1).summary()
    assert set(summary.suite) == {"tiny-v1 (altered)"}
