"""Builds the site with Zensical: the manual, the README, the examples and the reference.

Links are written for a git host's view of the repository, and are turned to the site's pages here.
"""

import ast
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
FOLDERS = {"cb_gym": ROOT / "cb_gym", "cb_agents": ROOT / "agents"}
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
# Each public package, and the file that lists its names. `cb_agents.auto` only repeats `Auto`.
PUBLIC = {
    name: stub if (stub := path.with_suffix(".pyi")).exists() else path
    for package, folder in FOLDERS.items()
    for path in sorted(folder.rglob("__init__.py"), key=lambda path: path.parent)
    if "__all__" in path.read_text("utf-8")
    and (name := ".".join((package, *path.parent.relative_to(folder).parts))) != "cb_agents.auto"
}
PAGE_OF = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "examples": "examples/index.md",
    **{path: f"examples/{path.stem}.md" for path in EXAMPLES},
    **{path: f"reference/{name}.md" for name, path in PUBLIC.items()},
    **{path: path.relative_to(DOCS).as_posix() for path in DOCS.rglob("*.md")},
}


def written_page(path: Path) -> str:
    def on_the_site(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(path.parent / link[0]))
        page = PAGE_OF.get(target) or os.path.relpath(target, DOCS)
        return os.path.relpath(page, Path(PAGE_OF[path]).parent)

    code_or_link = r"(?s)(```.*?```)|(?<=\]\()(?!https?:)[^)#\s]+"
    return re.sub(code_or_link, lambda x: x[1] or on_the_site(x), path.read_text("utf-8"))


def pages() -> dict[Path, str]:
    made = {path: written_page(path) for path in PAGE_OF if path.suffix == ".md"}
    made[ROOT / "examples"] = "# Examples\n\n| Script | What it does |\n|---|---|\n"
    for path in EXAMPLES:
        source = path.read_text("utf-8")
        made[path] = f"# {path.name}\n\n```python\n{source}```\n"
        summary = ast.get_docstring(ast.parse(source)).split("\n\n")[0].replace("\n", " ")
        made[ROOT / "examples"] += f"| [{path.name}]({path.stem}.md) | {summary} |\n"
    for name, path in PUBLIC.items():
        # The other packages' bases have entries of their own.
        options = f"    options: {{inherited_members: {name == 'cb_gym'}}}"
        entries = "".join(f"::: {entry}\n{options}\n\n" for entry in public_names(name))
        made[path] = f"# {name}\n\n{importlib.import_module(name).__doc__}\n\n{entries}"
    return made


def public_names(package: str) -> list[str]:
    names = sorted(importlib.import_module(package).__all__, key=str.lower)
    return [f"{package}.{name}" for name in names]


def stage(folder: Path) -> None:
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(DOCS, folder / "docs", ignore=shutil.ignore_patterns("__pycache__", "*.py"))
    shutil.copy(DOCS / "site/docstrings.py", folder)
    # Docstrings are read from files, so the folder `agents` needs the name under which it installs.
    for package, source in FOLDERS.items():
        shutil.copytree(source, folder / "sources" / package, ignore=skip)
    for path, text in pages().items():
        (page := folder / "docs" / PAGE_OF[path]).parent.mkdir(exist_ok=True)
        page.write_text(text, "utf-8")
    config = yaml.safe_load(text := (ROOT / "mkdocs.yml").read_text("utf-8"))
    if unlisted := [x.name for x in DOCS.rglob("*.md") if f" {PAGE_OF[x]}\n" not in text]:
        sys.exit(f"mkdocs.yml does not list {', '.join(unlisted)}.")
    config["nav"][-1]["Reference"] += [{name: PAGE_OF[path]} for name, path in PUBLIC.items()]
    (folder / "mkdocs.yml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        stage(Path(folder))
        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        subprocess.run(command, check=True, cwd=folder)
        shutil.rmtree(site := ROOT / "site", ignore_errors=True)
        shutil.move(Path(folder, "site"), site)
    for name in PUBLIC:
        html = (site / "reference" / name / "index.html").read_text("utf-8")
        if missing := [entry for entry in public_names(name) if f'<h2 id="{entry}"' not in html]:
            sys.exit(f"The reference lacks {', '.join(missing)}.")


if __name__ == "__main__":
    main()
