"""The manual's commands work as printed.

`sh` and `python` blocks run in order, beside the folder `demo` that the README's first block makes.
`console` blocks need hardware, public data or minutes, so their commands are only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from spikeldl.cli.main import parse

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def run_blocks(page, folder):
    """Return what the page's blocks print. Later Python blocks see the names of earlier ones."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": search_path, "XDG_CACHE_HOME": str(folder / ".cache")}
    printed = ""
    for language, argv in (("sh", ["bash", "-euc"]), ("python", [sys.executable, "-c"])):
        if code := "\n".join(code for _, code in blocks(page, language)):
            done = subprocess.run(
                [*argv, code], cwd=folder, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            printed += done.stdout
    return printed


def by_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def after_readme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    return folder, run_blocks(README, folder)


def test_readme_leads_to_a_report(after_readme):
    folder, printed = after_readme
    report = folder / "demo" / "report.html"
    assert f"Report: {report}" in printed
    assert "the SNN has a KL of" in printed
    assert "not measured" in report.read_text()


@by_page([page for page in PAGES[1:] if blocks(page, "sh", "python")])
def test_page_runs(page, after_readme, tmp_path):
    shutil.copytree(after_readme[0] / "demo", tmp_path / "demo")
    run_blocks(page, tmp_path)


@by_page([page for page in PAGES if "$ spikeldl" in page.read_text()])
def test_commands_that_cannot_run_here_parse(page):
    text = "".join(code for _, code in blocks(page, "console")).replace("\\\n", " ")
    commands = re.findall(r"^\$ spikeldl ([^|>#\n]*)", text, re.MULTILINE)
    assert commands
    for command in commands:
        parse(shlex.split(command))


@by_page(PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
