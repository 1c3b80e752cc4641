"""trtmatrix as people install it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet", "--no-config"]


def python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in filter(None, [*pyenv.glob(f"versions/{version}*/bin/python"), shutil.which(f"python{version}")]):
        if not subprocess.run([path, "-V"], capture_output=True).returncode:
            return path
    return pytest.skip(f"there is no Python {version}")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("version", ["3.12", "3.14"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_run(source, version, wheel, new_cache, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    venv = tmp_path / "venv"
    subprocess.run([*UV, "venv", "--python", python(version), venv], check=True, cwd=tmp_path)
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*UV, "pip", "install", "--python", venv / "bin" / "python", requirement], check=True, cwd=tmp_path)
    env = os.environ | {"TRTMATRIX_CACHE": new_cache(tmp_path / "own"), "PYTHONDONTWRITEBYTECODE": ""}

    def statuses(*arguments):
        command = [venv / "bin" / "trtmatrix", *arguments, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return {(cell["model"], cell["target"]): cell["status"] for cell in json.loads(done.stdout)["cells"]}

    demo = statuses("demo", "--out", "demo")
    assert (demo["quantized", "rtx-1.6"], demo["quantized", "onnxruntime"]) == ("failed", "pass")
    assert demo["quantized", "rtx-1.7"] in ("built", "pass")
    assert "rtx-1.7" in (tmp_path / "demo" / "report.html").read_text()
    run = statuses("run", "demo/models/classifier.onnx", "--on", "onnxruntime", "--precision", "fp16")
    assert run == {("classifier", "onnxruntime"): "pass"}
