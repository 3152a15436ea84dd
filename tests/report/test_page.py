import html
import json
import os
import re
import shutil
import subprocess

import pytest
from helpers import Always, FixedMeans
from made_up_runs import flat_run, learning_runs

import cb_gym
from cb_gym import Results
from cb_gym.core.record import Failure, Pick

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--dump-dom",
]
MARKUP = '<u id="x">"a" & {{ b }}</u>'
LONG = "a_name_without_any_space_" * 5

# The report allows no script, so a page around it does the measuring.
MEASURE = """<pre></pre><script>onload = () => {
  document.querySelector("pre").textContent = JSON.stringify([...Array(frames.length).keys()].map(
    index => {
      const page = frames[index].document, all = query => [...page.querySelectorAll(query)];
      return {
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        scrolling: all(".scroll").filter(box => box.scrollWidth > box.clientWidth + 1).length,
        images: all("img").map(image => image.naturalWidth && image.width),
        foreign: all("u, script").length,
        broken: all("a").filter(link => !page.querySelector(link.getAttribute("href"))).length,
        cells: all(".matrix td").length,
        text: page.body.textContent,
      };
    }));
}</script>"""


@pytest.fixture(scope="module")
def results():
    agents = [MARKUP, LONG, "line\nbreak\x07", *(f"agent {number}" for number in range(9))]
    return Results(
        learning_runs([MARKUP, LONG], agents, 3, (MARKUP, LONG), points=5),
        experiment={"agents": {MARKUP: MARKUP}, "delay": 17, "versions": {"numpy": "9.8.7"}},
        failures=[Failure(MARKUP, "crasher", 2, f"ValueError: {MARKUP}")],
        picks=[Pick(LONG, MARKUP, "linucb(alpha=2)", (7,), {MARKUP: 0.25})],
    )


@pytest.fixture(scope="module")
def page(results, tmp_path_factory):
    return results.report(tmp_path_factory.mktemp("page") / "report.html", MARKUP).read_text("utf8")


def test_the_page_holds_everything_and_fetches_nothing(page):
    addresses = re.findall(r'(?:src|href)="(.{0,5})', page)
    assert {each if each == "data:" else each[0] for each in addresses} == {"data:", "#"}
    assert not re.search(r"url\(|@import|<script|<u ", page)
    for part in ("crasher", "1 run failed", "linucb(alpha=2)", "9.8.7", "<dd>17</dd>"):
        assert part in page


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
def test_the_page_fits_a_phone_and_a_desk_in_chromium(page, tmp_path):
    frames = (
        f'<iframe width="{width}" height="700" srcdoc="{html.escape(page)}"></iframe>'
        for width in (360, 1280)
    )
    around = tmp_path / "around.html"
    around.write_text('<meta charset="utf-8">' + MEASURE + "".join(frames), "utf8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'user'}", around.as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
    phone, desk = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))
    for seen in (phone, desk):
        assert (seen["overflow"], seen["foreign"], seen["broken"]) == (0, 0, 0)
        assert len(seen["images"]) == 8
        assert min(seen["images"]) > 300
        assert seen["cells"] == 12 * 12
        assert MARKUP in seen["text"]
    assert desk["scrolling"] == 0


def test_a_notebook_shows_the_verdict_and_names_as_text(results):
    shown = results._repr_html_()
    assert "<u " not in shown
    assert MARKUP in html.unescape(shown)
    assert "lowest regret" in shown or " won" in shown


def test_results_with_nothing_in_common_or_no_run_still_give_a_page(tmp_path):
    apart = Results([flat_run(0.0, "one", "a", seconds=0), flat_run(0.0, "two", "b", rounds=1)])
    assert "There is no ranking" in apart.report(tmp_path / "apart.html").read_text("utf8")
    empty = Results([], failures=[Failure("e", "a", 0, "the cause")])
    assert "the cause" in empty.report(tmp_path / "empty.html").read_text("utf8")
    assert "No run finished" in repr(empty)
    assert len(empty.export(tmp_path / "tables")) == 16
    with pytest.raises(cb_gym.InputError, match="nothing to plot"):
        empty.plot()


def test_the_command_writes_the_page_and_exports(cli, tmp_path):
    agents = {"good": Always(1), "bad": Always(0)}
    cb_gym.run(FixedMeans((0.9, 0.1)), agents, rounds=50, seeds=4, out=tmp_path / "results")
    page = tmp_path / "paper" / "page.html"
    code, out, _ = cli("report", tmp_path / "results", "--out", page, "--export", "tex,csv")
    assert (code, "good won" in out) == (0, True)
    assert "is real" in page.read_text("utf8")
    assert {path.suffix for path in (page.parent / "export").iterdir()} == {".tex", ".csv"}


def test_the_command_refuses_a_folder_without_results(cli, tmp_path):
    code, _, errors = cli("report", tmp_path)
    assert (code, str(tmp_path) in errors) == (2, True)
    assert not list(tmp_path.iterdir())
