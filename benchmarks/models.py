"""Reading, linting and converting large models. They are generated; each figure is one process's CPU time and peak
memory, imports included. Goal: at ten times the size, neither grows more than ten times.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto

from matrix.model.builder import Builder

WIDTH = 2048  # a weight of 16 MiB
STEPS = ("inputs", "lint", "fp16", "int8", "int8+fp16")


def write_long(folder: Path, nodes: int) -> Path:
    b = Builder()
    x = b.input("x", ["batch", 8])
    for _ in range(nodes // 5):
        x = b.node("Tanh", b.node("Add", x, b.node("Relu", b.linear(x, 8, 8))))
    b.output(x, ["batch", 8])
    return b.save(folder / "long.onnx")


def write_heavy(folder: Path, mebibytes: int) -> Path:
    b = Builder()
    x = b.input("x", ["batch", WIDTH])
    weights = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    with (folder / "heavy.data").open("wb") as stream:
        for index in range(mebibytes // 16):
            tensor = b.graph.initializer.add(name=f"w{index}", dims=weights.shape, data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "heavy.data", "offset": stream.tell(), "length": weights.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            stream.write(weights)
            x = b.node("Tanh", b.node("MatMul", x, tensor.name))
    b.output(x, ["batch", WIDTH])
    return b.save(folder / "heavy.onnx")


def do(step: str, path: Path) -> None:
    from matrix.model.cases import plan_cases
    from matrix.model.convert import convert
    from matrix.model.inputs import calibration_batches, make_inputs
    from matrix.model.lint import lint
    from matrix.model.read import describe, read_model
    from matrix.spec.sweep import ModelSpec

    def planned():
        facts, spec = describe(read_model(path), path), ModelSpec(path=path)
        return facts, spec, plan_cases(facts, spec)

    if step == "lint":
        assert lint(read_model(path), path) == []
    elif step == "inputs":
        facts, spec, plan = planned()
        assert all(make_inputs(facts, spec, case, 0) for case in plan.cases)
    else:
        with tempfile.TemporaryDirectory() as folder:
            convert(path, step, Path(folder), batches=lambda: calibration_batches(*planned(), 0))


def measure(step: str, path: Path) -> tuple[float, float]:
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, __file__, step, path]).pid, 0)
    assert status == 0, step
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    for unit, write, size in (("nodes", write_long, 5000), ("MiB of external weights", write_heavy, 224)):
        print(f"{size:,} and {size * 10:,} {unit}")
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            paths = write(Path(small), size), write(Path(large), size * 10)
            for step in STEPS:
                (time_a, memory_a), (time_b, memory_b) = (measure(step, path) for path in paths)
                print(
                    f"  {step:<10} {time_a:5.2f} s {memory_a:5.0f} MiB   {time_b:5.2f} s {memory_b:5.0f} MiB   "
                    f"time x{time_b / time_a:.1f}, memory x{memory_b / memory_a:.1f} (goal: at most x10)",
                    flush=True,
                )


if __name__ == "__main__":
    do(sys.argv[1], Path(sys.argv[2])) if sys.argv[1:] else main()
