import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from made_up_runs import flat_run, flat_runs, learning_runs
from markdown_it import MarkdownIt
from markupsafe import escape

import cb_gym
from cb_gym import InputError, Results
from cb_gym.core.record import Curve, RunRecord
from cb_gym.report.digits import shown_column
from cb_gym.report.plots import KINDS, arm_shares
from cb_gym.report.style import looks, shortened

NAMES = ["=1+1", "@a|b*c*_d_", r"$\x^$ 5%", "<i>&amp;</i>", "[a](b) `c`", "_x--y#~{"]


@pytest.fixture(scope="module")
def results():
    return Results(learning_runs(["$a^$ <b>"], NAMES, 2, ("$1^$", "_b"), points=4))


def test_csv_holds_full_numbers_and_no_formula(results):
    text = results.table("summary", "csv")
    assert [row["agent"] for row in csv.DictReader(io.StringIO(text))] == [
        "'=1+1",
        "'@a|b*c*_d_",
        *NAMES[2:],
    ]
    losses = [float(row["loss"]) for row in csv.DictReader(io.StringIO(text))]
    assert losses == results.summary().loss.tolist()
    assert pd.read_csv(io.StringIO(results.table("differences", "csv"))).difference.min() < 0


@pytest.mark.parametrize("table", ["summary", "differences", "wins", "ranking"])
def test_markdown_renders_names_as_text(results, table):
    rendered = MarkdownIt().enable("table").render(results.table(table, "markdown"))
    assert set(re.findall(r"<(\w+)", rendered)) == {"table", "thead", "tbody", "tr", "th", "td"}
    assert all(f"<td>{escape(name)}</td>" in rendered for name in NAMES)


def test_latex_escapes_names(results):
    rows = results.table("wins", "tex").splitlines()[4:-2]
    assert [row.partition(" & ")[0] for row in rows] == [
        "=1+1",
        r"@a\textbar{}b*c*\_d\_",
        r"\$\textbackslash{}x\textasciicircum{}\$ 5\%",
        r"\textless{}i\textgreater{}\&amp;\textless{}/i\textgreater{}",
        r"{}[a](b) \textasciigrave{}c\textasciigrave{}",
        r"\_x-{}-y\#\textasciitilde{}\{",
    ]


def test_every_figure_exports_with_names_as_text(results, tmp_path):
    written = results.export(tmp_path)
    assert sorted(written) == sorted(tmp_path.iterdir())
    for kind in KINDS:
        assert (tmp_path / f"{kind}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{kind}.pdf").read_bytes().startswith(b"%PDF")
        texts = set(ElementTree.parse(tmp_path / f"{kind}.svg").getroot().itertext())
        assert texts >= set(NAMES)
        assert ("$a^$ <b>" in texts) == (kind != "ranking")
        assert (texts >= {"$1^$", "_b"}) == (kind == "arms")


def test_letters_that_the_font_lacks_give_one_warning(tmp_path):
    results = Results([flat_run(0.1, agent="\U00013000\U00013001")])
    with pytest.warns(cb_gym.CBGymWarning, match="Use SVG") as warned:
        results.export(tmp_path, "png")
    assert len(warned) == 1


def test_unknown_names_and_unwritable_places_are_refused(results, tmp_path):
    with pytest.raises(InputError, match="Unknown format 'jpg'"):
        results.export(tmp_path, ["csv", "jpg"])
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="Did you mean 'arms'"):
        results.plot("arm")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        results.export(tmp_path / "file", "csv")


def test_names_in_the_margin_do_not_overlap_and_stay_in_the_figure():
    names = [f"a long name of agent {number}" for number in range(25)]
    figure = Results(flat_runs(dict.fromkeys(names, (0.5,)))).plot()
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 25
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.contains(box.x1, box.y1) for box in boxes)
    assert len({look[:2] for look in looks(names).values()}) == 25


def test_shortened_names_keep_what_differs():
    names = [f"squarecb(model='neural', gamma={gamma}, rate=0.001)" for gamma in (100, 300)]
    assert list(shortened(names, 22).values()) == [
        "squarec…gamma=100, ra…",
        "squarec…gamma=300, ra…",
    ]


def test_arm_shares_pool_the_seeds():
    def run(plays):
        rounds = np.cumsum(np.sum(plays, axis=1))
        return RunRecord("e", "a", 0, 1, Curve(rounds, rounds, rounds, rounds, np.array(plays)))

    runs = [run([[10, 0, 0], [0, 5, 5]]), run([[6, 4, 0], [0, 0, 10], [10, 0, 0]])]
    edges, shares = arm_shares(runs, [[0], [1, 2]])
    assert edges.tolist() == [0, 10, 20]
    np.testing.assert_allclose(shares, [[0.8, 0], [0.2, 1]])


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ((0.12345, 0.11, 0.137), "0.123 [0.110, 0.137]"),
        ((-1234.5, -1300, -1169), "−1,234 [−1,300, −1,169]"),
        ((-0.004213, np.nan, np.nan), "−0.004213"),
        ((np.nan,) * 3, "–"),
    ],
)
def test_digits_follow_the_uncertainty(row, text):
    assert str(shown_column([row])[0]) == text


@pytest.mark.parametrize("form", ["csv", "md", "tex"])
def test_no_table_holds_a_character_that_steers_a_terminal(form):
    results = Results(flat_runs({"a\x1b[2J": [0.1], "b\x9b\u202e": [0.2]}, "e\x07"))
    for table in ("summary", "differences", "wins", "ranking", "scoreboard", "curves"):
        assert not re.search("[\x07\x1b\x9b\u202e]", results.table(table, form))
    assert form != "csv" or r"a\x1b[2J" in results.table("scoreboard", form)
