"""`trtmatrix reduce` beside `polygraphy debug reduce`, on three real faults of TensorRT-RTX 1.6. It needs no GPU.

Both start from the model file, with nothing cached, and use the same installation. Polygraphy bisects, as it does by
default. Its check is `polygraphy convert`, with --fail-regex or --fail-code so that it follows the same failure.
"""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from matrix.model.builder import Builder
from matrix.resources import PACKAGE

HOME = Path.home() / ".cache" / "trtmatrix-benchmarks" / "reduce"
PACKAGES = ("tensorrt-rtx-cu13==1.6.1.120", "polygraphy", "onnx", "onnx-graphsurgeon", "onnxruntime")
SHAPE = (2, 4, 8, 8)
GOAL = 1 / 3
ROUNDS = 3  # in turns; the median counts


def quantized(b: Builder, x: str) -> str:
    kernel = b.qdq(b.weights(4, 4, 3, 3, scale=0.1), np.full(4, 0.004))
    return b.node("Conv", b.qdq(x, 0.01), kernel, kernel_shape=[3, 3], pads=[1] * 4)


def determinant(b: Builder, x: str) -> str:
    return b.node("Add", x, b.reshape(b.node("Det", x), 2, 4, 1, 1))


def attention(b: Builder, x: str) -> str:
    return b.node("Attention", x, x, x)


# The faulty nodes, the opset, how many healthy nodes come before them, and what tells Polygraphy of the failure.
FAULTS = {
    "Q/DQ convolution, in the builder": (quantized, 13, 20, ["--fail-regex", "myelinTypeFloat"]),
    "Det, in the parser": (determinant, 13, 33, ["--fail-regex", "Det"]),
    "Attention, a crash": (attention, 23, 11, ["--fail-code", "-11", "-6"]),
}


def buried(path: Path, fault, opset: int, place: int) -> Path:
    """Among 50 healthy nodes."""
    b = Builder(opset)
    x = b.input("x", SHAPE)
    for index in range(50):
        x = fault(b, x) if index == place else x
        x = b.conv(x, 4, 4) if index % 3 == 0 else b.node(("Relu", "Tanh")[index % 3 - 1], x)
    b.output(x, SHAPE)
    return b.save(path)


def timed(command: list, folder: Path, **env: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{(done.stdout + done.stderr).decode()[-3000:]}")
    return time.perf_counter() - started


def size(path: Path) -> tuple[int, int]:
    """Its nodes, and the Q/DQ pairs that it has only one half of."""
    ops = [node.op_type for node in onnx.load(path).graph.node]
    return len(ops), abs(ops.count("QuantizeLinear") - ops.count("DequantizeLinear"))


def compare(folder: Path, same: list[str]) -> str:
    polygraphy = HOME / "bin" / "polygraphy"
    python = json.dumps(str(HOME / "bin" / "python"))
    (folder / "hosts.toml").write_text(f'[targets.rtx]\npython = {python}\ngpu = "none"\n')
    reduce = [sys.executable, "-m", "matrix", "reduce", "model.onnx", "--hosts", "hosts.toml", "-o", "ours.onnx"]
    check = [polygraphy, "convert", "polygraphy_debug.onnx", "--convert-to", "trt", "-o", "model.engine"]
    debug = [polygraphy, "debug", "reduce", "model.onnx", "-o", "theirs.onnx", *same, "--check", *check]
    rounds = [
        (
            timed(reduce, folder, TRTMATRIX_CACHE=str(folder / f"cache-{number}")),
            timed(debug, folder, POLYGRAPHY_USE_TENSORRT_RTX="1"),
        )
        for number in range(ROUNDS)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    (our_nodes, _), (their_nodes, split) = size(folder / "ours.onnx"), size(folder / "theirs.onnx")
    time_goal = "met" if ours <= GOAL * theirs else "MISSED"
    size_goal = "met" if our_nodes <= their_nodes else "MISSED"
    halves = f"; Polygraphy cut {split} Q/DQ pair in half" if split else ""
    return (
        f"    time   {ours:.2f} s against {theirs:.2f} s: {ours / theirs:.2f} of it (goal: {GOAL:.2f}, {time_goal})\n"
        f"    nodes  {our_nodes} against {their_nodes} (goal: no more, {size_goal}){halves}"
    )


def main() -> None:
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, HOME], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", HOME, *PACKAGES], check=True)
    compileall.compile_dir(PACKAGE, quiet=2)  # as an installation does
    for name, (fault, opset, place, same) in FAULTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            buried(Path(scratch, "model.onnx"), fault, opset, place)
            print(f"{name}\n{compare(Path(scratch), same)}", flush=True)


if __name__ == "__main__":
    main()
