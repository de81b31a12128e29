"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import nnspec
from nnspec.ir.network import WeightsFile
from nnspec.ir.spec import File
from nnspec.ir.writer import write
from nnspec.language import candidates, parse

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Pages whose `nnspec` commands are run in order. A spec that starts `# NAME.nn` is saved under that name.
WALKED = ["tutorial.md"]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def cases(language, joined=False):
    found = {page.name: blocks(page, language) for page in PAGES}
    if joined:
        return [pytest.param("\n".join(texts), id=name) for name, texts in found.items() if texts]
    return [
        pytest.param(text, id=f"{name}-{n}")
        for name, texts in found.items()
        for n, text in enumerate(texts, 1)
    ]


@pytest.fixture
def examples(specs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(specs, tmp_path / "specs"))


def can_run(text):
    """Not a sweep, nor a spec whose rows or weights come from the reader's own files."""
    grid = candidates(text)
    spec = grid.spec(0)
    named = [*vars(spec.sources).values(), spec.network.start, *(x.weights for x in spec.network.layers)]
    paths = [ROOT / "specs" / each.path for each in named if isinstance(each, File | WeightsFile)]
    has_rows = spec.sources.data or not (spec.recipe.train or spec.network.inputs is None)
    return has_rows and all(map(Path.exists, paths)) and not grid.settings


@pytest.mark.slow
@pytest.mark.parametrize("text", [case for case in cases("nn") if can_run(*case.values)])
def test_specs_run(text, examples):
    assert nnspec.parse(text).run().ok


@pytest.mark.parametrize("text", [case for case in cases("nn") if not can_run(*case.values)])
def test_the_other_specs_read_back_as_they_are(text):
    spec = candidates(text).spec(0)
    assert parse(write(spec)) == spec


@pytest.mark.slow
@pytest.mark.parametrize("code", cases("python", joined=True))
def test_python_runs(code, examples):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", WALKED)
def test_commands_run(name, examples):
    page = ROOT / "docs" / name
    for text in blocks(page, "nn"):
        if title := re.match(r"# (\S+\.nn)\n", text):
            Path(title[1]).write_text(text, encoding="utf-8")
    commands = [
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("nnspec ")
    ]
    assert commands
    for command in commands:
        arguments = [sys.executable, "-m", *shlex.split(command, comments=True)]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        assert done.returncode == 0, (command, done.stdout, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_calls_the_readmes_test_command():
    [command] = [line for block in blocks(PAGES[0], "sh") for line in block.splitlines() if "pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "nnspec").rglob("*.py")}
    assert found | {"nnspec.grammars"} == set(listed["packages"])
