"""Conversions and lint's claims against the real TensorRT-RTX releases of the demo."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

from matrix.model.builder import Builder
from matrix.model.convert import convert
from matrix.model.inputs import calibration_batches
from matrix.model.lint import lint
from matrix.model.lint.releases import release_target
from matrix.model.read import read_model

HERE = Path(__file__).parent
TARGETS = tomllib.loads((HERE.parent.parent / "hosts/demo.toml").read_text())["targets"]
each_release = pytest.mark.parametrize("release", ["rtx-1.6", "rtx-1.7"])


def failures(release, paths):
    (package,) = TARGETS[release]["packages"]
    uv = [sys.executable, "-m", "uv", "run", "--quiet", "--no-project", "--python", sys.executable, "--with", package]
    done = subprocess.run([*uv, "python", HERE / "build_on_rtx.py", *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return {Path(path): error for path, error in json.loads(done.stdout.splitlines()[-1]).items()}


def awkward():
    """Operators that ONNX allows in 16 bits and TensorRT does not, all or in part."""
    b = Builder(17)
    x = b.node("ConvTranspose", b.input("x", [1, 4, 8, 8]), b.weights(4, 4, 3, 3), kernel_shape=[3, 3])
    for op in ("Relu", "HardSwish", "Celu", "MeanVarianceNormalization", "LpNormalization", "GlobalLpPool"):
        x = b.node(op, x)
    b.output(b.node("Resize", x, "", b.constant([1, 1, 2, 2])))
    body = onnx.parser.parse_graph("""
        body (float[2] total, float[2] row) => (float[2] next, float[2] step) {
            next = Add(total, row)
            step = Identity(next)
        }
    """)
    b.output(b.node("Scan", b.input("start", [2]), b.input("rows", [3, 2]), body=body, num_scan_inputs=1))
    b.graph.node[-1].output.append("steps")
    b.output("steps")
    return b


@each_release
def test_conversions_build(examples, planned, tmp_path, release):
    converted = {}
    for name, path in (examples | {"awkward": awkward().save(tmp_path / "awkward.onnx")}).items():
        facts, spec, plan = planned(path)
        batches = list(calibration_batches(facts, spec, plan, 0))
        for precision in ["int8+fp16"] if name == "quantized" else ["fp16", "bf16", "int8", "int8+fp16"]:
            converted[name, precision] = convert(path, precision, tmp_path / name / precision, batches=batches.copy)
    keep = {"mlp/up": "int8", "head": "bf16", "norm1/square": "fp32"}
    facts, spec, plan = planned(examples["transformer"])
    batches = list(calibration_batches(facts, spec, plan, 0))
    converted["transformer", "mixed"] = convert(spec.path, "fp16", tmp_path / "mixed", keep=keep, batches=batches.copy)
    failed = failures(release, converted.values())
    # Before 1.7 no INT8 convolution builds, whoever wrote it.
    expected = [key for key in converted if release == "rtx-1.6" and "int8" in key[1] and key[0] != "transformer"]
    assert [key for key, path in converted.items() if path in failed] == expected, failed
    assert all("myelinTypeFloat" in error for error in failed.values())


def product(b, x, scale=0.1, zero=0, dtype="int8"):
    return b.node("MatMul", b.qdq(x, scale, zero=zero, dtype=dtype), b.qdq(b.weights(16, 16), 0.1, dtype=dtype))


def convolution(b, x, dtype):
    kernel = b.qdq(b.weights(16, 16, 3, 3), 0.1, dtype=dtype)
    return b.node("Conv", b.qdq(x, 0.1, dtype=dtype), kernel, kernel_shape=[3, 3])


CLAIMS = {
    "int8": product,
    "uint8": lambda b, x: product(b, x, dtype="uint8"),
    "int16": lambda b, x: product(b, x, dtype="int16"),
    "fp8": lambda b, x: product(b, x, dtype="float8_e4m3fn"),
    "fp8-e5m2": lambda b, x: product(b, x, dtype="float8_e5m2"),
    "asymmetric": lambda b, x: product(b, x, zero=3),
    "zero-scale": lambda b, x: product(b, x, scale=0.0),
    "bias": lambda b, x: b.node("Add", x, b.node("DequantizeLinear", b.constant([1] * 16, "int32"), b.constant(0.1))),
    "int8-conv": lambda b, x: convolution(b, x, "int8"),
    "fp8-conv": lambda b, x: convolution(b, x, "float8_e4m3fn"),
    "weights-only": lambda b, x: b.node("Conv", x, b.qdq(b.weights(16, 16, 3, 3), np.full(16, 0.1))),
    "int64": lambda b, x: b.node("Cast", b.node("Add", b.node("Cast", x, to=7), b.constant(2**40, "int64")), to=1),
    "nonzero": lambda b, x: b.node("Cast", b.node("NonZero", x), to=1),
    "roialign": lambda b, x: b.node("RoiAlign", x, b.constant([[0, 0, 3, 3]]), b.constant([0], "int64")),
    "det": lambda b, x: b.node("Det", x),
    "plugin": lambda b, x: b.node("EfficientNMS_TRT", x, x),
    "gelu": lambda b, x: b.node("Gelu", x),
}


@each_release
def test_lint_has_findings_for_exactly_the_models_that_fail(save, release):
    paths = []
    for name, make in CLAIMS.items():
        b = Builder(21)
        paths.append(save(b, make(b, b.input("x", [1, 16, 16, 16])), name=name))
    flagged = [path.stem for path in paths if lint(read_model(path), path, [release_target(release)])]
    assert flagged == [path.stem for path in failures(release, paths)]
    assert "asymmetric" in flagged and ("int8-conv" in flagged) == (release == "rtx-1.6")
