import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Real logs and API lists that are kept beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "corpus").is_dir():
        pytest.skip("../shared is not there")
    return folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def rtx():
    """Gives the inventory table of a real TensorRT-RTX release, such as rtx("1.6.1.120"). It is installed once."""

    def table(version):
        cache = Path.home() / ".cache" / "trtmatrix-tests" / "rtx"
        return {"packages": [f"tensorrt-rtx-cu13=={version}"], "env": {"TRTMATRIX_CACHE": str(cache)}}

    return table


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a temporary folder; `expect` is its exit status."""

    def run(*args, expect=0, stdin=None, env=None):
        command = [sys.executable, "-m", "matrix", *map(str, args)]
        done = subprocess.run(
            command, cwd=tmp_path, input=stdin, capture_output=True, text=True, env=os.environ | (env or {})
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == expect, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run
