"""Follows each page of the manual, in a folder of its own that looks like the checkout.

The words after a block's opening fence say what is done with it:

    console     Its `$ ` lines are run. What it shows of their output must appear, in that order,
                and `...` stands for any text.
    python      It is run as a program. A `text` block right after it is its output.
    toml        It must be a valid config.
    file=NAME   It is saved under that name, for the blocks after it.
    fragment    It is left alone, like a block in any other language, or an indented one.
    needs=NAME  From here on, the page is skipped if Python lacks that module.
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import opdock

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("OPDOCK_BUILD_DIR", ROOT / "build"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(.+)\n((?:.*\n)*?)```\n(?:\n```text\n((?:.*\n)*?)```\n)?", re.MULTILINE)


def check_run(command, shown, folder):
    path = os.pathsep.join([str(BUILD / "bin"), str(Path(sys.executable).parent), os.defpath])
    env = os.environ | {"PATH": path, "PYTHONPATH": str(BUILD / "python")}
    run = subprocess.run(
        command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert run.returncode == 0, f"{command}\n{run.stdout}"
    parts = [re.escape(part.strip()) for part in re.split(r"\.\.\.|\n", shown)]
    assert re.search(".*".join(filter(None, parts)), run.stdout, re.DOTALL), run.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_work(page, tmp_path):
    for name in ("configs", "examples", "frontends", "host", "plugin-api"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    for fence, code, shown in BLOCK.findall(page.read_text()):
        language, *words = fence.split()
        options = dict(word.partition("=")[::2] for word in words)
        if "needs" in options and importlib.util.find_spec(options["needs"]) is None:
            pytest.skip(f"the rest needs {options['needs']}")
        if "fragment" in options:
            continue
        saved = tmp_path / options.get("file", "block")
        saved.write_text(code)
        if language == "toml":
            opdock.Config.from_file(saved)
        elif language == "python" and "file" not in options:
            check_run([sys.executable, saved], shown, tmp_path)
        elif language == "console":
            for step in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, _, output = step.partition("\n")
                assert not command.startswith("cd "), "a reader's shell would stay in that folder"
                check_run(["bash", "-o", "pipefail", "-c", command], output, tmp_path)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for link in re.findall(r"\]\(([^ ):]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
