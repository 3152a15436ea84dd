"""Every snippet of the README and the docs runs, and so does every example."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from types import ModuleType

import made_up_data
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))

pytestmark = pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    for module in ("stable_baselines3", "distributed", "vowpalwabbit"):
        pytest.importorskip(module, reason="the docs use every extra")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", PAGES + GUIDES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, cli, monkeypatch):
    text = page.read_text(encoding="utf-8")
    if "hillstrom.csv" in text:
        made_up_data.hillstrom().to_csv("hillstrom.csv", index=False)
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in re.findall(r"^```python\n(.*?)^```", text, re.S | re.M):
        exec(compile(block, f"<{page.name}>", "exec"), vars(script))
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("cb-gym "):
                code, _, errors = cli(*shlex.split(line, comments=True)[1:])
                assert code == 0, f"{line}\n{errors}"
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", text, flags=re.S))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:] + GUIDES]
    assert [path for path in paths if f"({path})" not in readme] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_examples_run_and_show_a_result(example, capsys, monkeypatch):
    if "torchrl" in example.name:
        pytest.importorskip("torchrl")
    monkeypatch.setattr(sys, "argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert re.search(r"\d\.\d", capsys.readouterr().out)
