"""`trtmatrix reduce` beside `polygraphy debug reduce`, on three real faults of TensorRT-RTX 1.6. It needs no GPU.

Both start from the model file, with nothing cached, and use the same installation. Polygraphy bisects, as it does by
default. Its check is `polygraphy convert`, with --fail-regex or --fail-code so that it follows the same failure.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from matrix.model.builder import Builder

HOME = Path.home() / ".cache" / "trtmatrix-benchmarks" / "reduce"
PACKAGES = ("tensorrt-rtx-cu13==1.6.1.120", "polygraphy", "onnx", "onnx-graphsurgeon", "onnxruntime")
SHAPE = (2, 4, 8, 8)
GOAL = 1 / 3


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


def timed(command: list, result: Path, **env: str) -> tuple[float, int]:
    """Seconds, and the number of nodes in the result."""
    started = time.perf_counter()
    done = subprocess.run(command, cwd=result.parent, env=os.environ | env, capture_output=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{(done.stdout + done.stderr).decode()[-3000:]}")
    return time.perf_counter() - started, len(onnx.load(result).graph.node)


def main() -> None:
    uv, python, polygraphy = [sys.executable, "-m", "uv", "--quiet"], HOME / "bin/python", HOME / "bin/polygraphy"
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, HOME], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", python, *PACKAGES], check=True)
    print(f"{'':<36}{'trtmatrix':>18}{'Polygraphy':>20}   share of its time (goal: {GOAL:.2f}, and no more nodes)")
    for name, (fault, opset, place, same) in FAULTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            model = buried(folder / "model.onnx", fault, opset, place)
            (folder / "hosts.toml").write_text(f'[targets.rtx]\npython = {json.dumps(str(python))}\ngpu = "none"\n')
            command = [sys.executable, "-m", "matrix", "reduce", model, "--hosts", "hosts.toml", "-o", "ours.onnx"]
            ours, our_nodes = timed(command, folder / "ours.onnx", TRTMATRIX_CACHE=str(folder / "cache"))
            check = [polygraphy, "convert", "polygraphy_debug.onnx", "--convert-to", "trt", "-o", "model.engine"]
            command = [polygraphy, "debug", "reduce", model, "-o", "theirs.onnx", *same, "--check", *check]
            theirs, their_nodes = timed(command, folder / "theirs.onnx", POLYGRAPHY_USE_TENSORRT_RTX="1")
        met = "met" if ours <= GOAL * theirs and our_nodes <= their_nodes else "MISSED"
        figures = f"{ours:7.2f} s {our_nodes:2} nodes  {theirs:7.2f} s {their_nodes:2} nodes   {ours / theirs:.2f}"
        print(f"{name:<36}{figures}  {met}", flush=True)


if __name__ == "__main__":
    main()
