import json

import pytest
from typer.testing import CliRunner

from matrix.cli import build_app
from tests.support import standin


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command in this process, which saves its imports. With --json it gives the document, else the text."""
    monkeypatch.chdir(tmp_path)

    def run(*args, expect=0):
        done = CliRunner().invoke(build_app(), list(map(str, args)), catch_exceptions=False)
        assert done.exit_code == expect, done.output[-3000:]
        return json.loads(done.stdout) if "--json" in args else done.stdout

    return run


@pytest.fixture
def lab(tmp_path):
    """Gives the flags for one stand-in target, named gpu, with these faults."""

    def flags(*faults, release="10.3", **table):
        target = standin.target(tmp_path, release, faults=faults, **table)
        return "--hosts", standin.inventory(tmp_path, gpu=target)

    return flags
