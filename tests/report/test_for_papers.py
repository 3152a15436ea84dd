"""The scoreboard, swept settings and tests after training, in tables, plots and the page."""

import pytest
from made_up_runs import flat_run, flat_runs

import cb_gym
from cb_gym import Results, Score

# Student's t with one degree of freedom, at 97.5%.
T = 12.706


@pytest.fixture
def results():
    first = flat_runs({"uniform": [0.5, 0.4], "a_1": [0.1, 0.12], "b": [0.2, 0.2]}, "one")
    return Results(first + flat_runs({"uniform": [0.5, 0.5], "b": [0.25, 0.25]}, "two"))


def with_tests(losses, held_out=False):
    """Agents that all lose 0.5 while learning."""
    return Results(
        flat_run(
            0.5, "env", agent, seed, scores=(Score(100, 50, loss, 0.05, loss, 0.05, "r", held_out),)
        )
        for agent, own in losses.items()
        for seed, loss in enumerate(own)
    )


def test_the_scoreboard_has_each_rows_best_in_bold(results):
    assert results.table("scoreboard").splitlines()[2:] == [
        f"| one | 45.0 ± {5 * T:.1f} | **11.0 ± {T:.1f}** | 20.0 ± 0.0 |",
        "| two | 50.00 ± 0.00 | – | **25.00 ± 0.00** |",
    ]
    latex = results.table("scoreboard", "tex")
    assert r"regret & uniform & a\_1 & b \\" in latex
    assert r"\textbf{11.0 $\pm$ 12.7}" in latex


def test_regret_as_a_percentage_of_uniforms_is_paired_by_seed(results):
    assert results.scoreboard(relative=True).iloc[0, 1:].tolist() == pytest.approx([100, 25, 45])
    with pytest.raises(cb_gym.InputError, match='"uniform" among the agents'):
        Results(results.runs[2:6]).scoreboard(relative=True)
    with pytest.raises(cb_gym.InputError, match="no test_loss"):
        results.scoreboard("test_loss")


def test_a_swept_setting_is_a_column_and_an_axis(tmp_path):
    losses = {"base": [0.3], "a(eta=1, k=2)": [0.2], "a(eta=0.01, k=2)": [0.1]}
    results = Results(flat_runs(losses))
    assert results.summary().eta.tolist()[1:] == [1, 0.01]
    assert "k" not in results.summary()
    (axes,) = results.plot("setting").axes
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines["a(eta, k=2)"] == [[0.01, 10], [1, 20]]
    assert [y for _, y in lines["base"]] == [30, 30]
    assert axes.get_xscale() == "log"
    assert tmp_path / "setting-eta.svg" in results.export(tmp_path, "svg")


def test_a_setting_never_takes_another_columns_name():
    labels = {"a(seeds=7, x='p')": [0.1], "a(seeds=8, x='$q')": [0.2]}
    results = Results(flat_runs(labels, "e(x=1)") + flat_runs(labels, "e(x=2)"))
    last = results.summary().iloc[-1]
    assert (last.seeds, last.agent_seeds, last.agent_x, last.env_x) == (1, 8, "$q", 2)
    assert len(results.plot(setting="agent_x").axes) == len(results.plot(setting="env_x").axes) + 1
    with pytest.raises(cb_gym.InputError, match="which setting"):
        results.plot("setting")


def test_agents_are_compared_after_training_too(tmp_path):
    results = with_tests({"a": [0.30, 0.31, 0.32], "b": [0.2, 0.2, 0.2]})
    assert results.differences().verdict.tolist() == ["tie", "tie"]
    assert results.differences("test_loss").verdict.tolist() == ["loss", "win"]
    results.judge_by = "loss"
    page = results.report(tmp_path / "r.html").read_text()
    assert "<strong>b</strong> won, with a loss of 0.200" in page
    assert "tested on 50 r." in page
    (axes,) = results.plot("test").axes
    assert [[0, 0.5], [1, pytest.approx(0.2)]] in [
        each.get_xydata().tolist() for each in axes.lines
    ]


def test_more_seeds_do_not_hide_the_noise_of_held_out_rows():
    results = with_tests({"a": [0.3] * 30, "b": [0.28] * 30}, held_out=True)
    assert results.summary().test_loss_high[0] == pytest.approx(0.3 + 1.96 * 0.05, abs=1e-3)
    assert results.differences("test_loss").verdict[0] == "tie"


def test_inner_counters_stay_out_of_tables_for_reading():
    results = Results(
        flat_runs({"a": [0.1]}, counters={"rounds_as_classifier": 7, "oracle_calls": 3})
    )
    for text in (repr(results), results.table("summary", "md"), results.table("summary", "tex")):
        assert "classifier" not in text
        assert "calls" in text
    assert results.summary().rounds_as_classifier[0] == 7


def test_a_wide_latex_summary_is_cut_into_tables_that_keep_every_column():
    results = cb_gym.run("ContextualBandit-v0", "uniform", 50, 3, test_rounds=20)
    tables = [each.splitlines() for each in results.table("summary", "tex").split("\\medskip\n")]
    headers = [lines[2].removesuffix(r" \\").replace("\\", "").split(" & ") for lines in tables]
    columns = results.table("summary", "md").splitlines()[0].replace("\\", "").strip("| ")
    assert ["env", "agent", *(name for each in headers for name in each[1:])] == columns.split(
        " | "
    )
    assert all("ContextualBandit-v0" in lines[4] and len(lines[5]) < 80 for lines in tables)
