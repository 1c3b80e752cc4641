"""The docs' commands run, their examples are valid, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from matrix.cli import COMMANDS
from matrix.spec.inventory import Inventory, TargetSpec
from matrix.spec.load import validate
from matrix.spec.sweep import ModelSpec, Sweep

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.fixture(scope="module")
def shell(tmp_path_factory, new_cache):
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "TRTMATRIX_CACHE": new_cache(tmp_path_factory.mktemp("docs") / "cache"),
    }
    return lambda line, folder: subprocess.run(
        ["bash", "-c", line], cwd=folder, env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory, shell):
    folder = tmp_path_factory.mktemp("demo")
    assert shell("trtmatrix demo --out demo", folder).returncode == 0
    return folder / "demo"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name)
def test_commands(page, shell, demo, tmp_path):
    """A TOML or Python block whose first line is a comment with a file's name is saved under it."""
    shutil.copytree(demo, tmp_path / "demo")
    for block in blocks(page, "(?:toml|python)"):
        if name := re.match(r"# ([\w-]+\.(?:toml|py))\n", block):
            (tmp_path / name[1]).write_text(block)
    for line in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)", "".join(blocks(page, "console"))):
        done = shell(line, tmp_path)
        expected = re.search(r"# exits (\d)", line)
        assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr


def test_toml_examples_are_valid():
    texts = [block for page in PAGES for block in blocks(page, "toml")]
    texts += [path.read_text() for path in (ROOT / "hosts").glob("*.toml")]
    tables = [table for table in map(tomllib.loads, texts) if table.keys() & {"models", "targets", "variants"}]
    assert len(tables) > 5
    for table in tables:
        if table.keys() == {"targets"}:
            validate(Inventory, table, str(table))
        else:
            validate(Sweep, {"models": [{"path": "m.onnx"}]} | table, str(table))


def test_the_reference_names_every_command_and_key():
    text = (ROOT / "docs" / "reference.md").read_text()
    names = [*COMMANDS, *Sweep.model_fields, *ModelSpec.model_fields, *TargetSpec.model_fields]
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


def test_links():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
