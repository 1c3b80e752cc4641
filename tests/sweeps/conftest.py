import json

import pytest

from matrix.model.builder import Builder


@pytest.fixture
def tiny(tmp_path):
    """Writes a small model with a dynamic batch; `op` is its second node."""

    def write(name="tiny", op="Relu", seed=0):
        b = Builder(seed=seed)
        b.output(b.node(op, b.linear(b.input("x", ["batch", 8]), 8, 8), name="act", output="y"), ["batch", 8])
        (path := tmp_path / f"{name}.onnx").parent.mkdir(parents=True, exist_ok=True)
        return b.save(path)

    return write


@pytest.fixture
def run(cli, tmp_path):
    """Runs a sweep into a new folder, and gives run.json."""

    def sweep(*args, expect=0, **keywords):
        out = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        document = json.loads(cli("run", *args, "--out", out, "--json", expect=expect, **keywords).stdout)
        assert document == json.loads((out / "run.json").read_text())
        return document | {"folder": out}

    return sweep
