"""Whole commands on small and large inputs: wall time, and the controller's peak memory.

    commands.py [MODEL...]

The generated inputs come in pairs, one ten times the other. Goal: time and memory grow no faster than that. Cells run
on ONNX Runtime, so that the figures are trtmatrix's own and need no GPU.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import write_heavy, write_long

from matrix.model.builder import Builder

# The peak of one process: a child's own figure would count the workers that it waited for.
MEASURED = """
import atexit, sys
atexit.register(lambda: print(*[line for line in open('/proc/self/status') if 'VmHWM' in line], file=sys.stderr))
from matrix.cli import main
main()
"""


def write_wide(folder, mebibytes):
    b = Builder()
    shape = [4, mebibytes * 16, 4096]
    b.output(b.node("Mul", b.input("x", [4, shape[1], 1]), b.weights(1, 1, 4096), output="y"), shape)
    return b.save(folder / "wide.onnx")


def measure(folder, *arguments):
    started = time.perf_counter()
    env = os.environ | {"TRTMATRIX_CACHE": str(folder / "cache")}
    done = subprocess.run([sys.executable, "-c", MEASURED, *arguments], cwd=folder, env=env, capture_output=True)
    if done.returncode > (arguments[0] == "lint"):
        sys.exit(f"{arguments}: {done.stdout.decode()}{done.stderr.decode()}")
    return f"{time.perf_counter() - started:.1f} s, {int(done.stderr.split()[-2]) >> 10} MiB"


def row(name, write):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = write(folder)
        run = ["run", model, "--on", "onnxruntime", "--out"]
        commands = [["init", model], ["lint", model], [*run, "a"], [*run, "b"], ["report", "a"], ["diff", "a", "b"]]
        print("|", " | ".join([name, *(measure(folder, *command) for command in commands)]), "|", flush=True)


print("| Input | init | lint | run | run, cached | report | diff |")
for path in map(Path, sys.argv[1:]):
    row(path.stem, lambda _, path=path: path.absolute())
for label, writer, size in (
    ("nodes", write_long, 5_000),
    ("MiB of weights", write_heavy, 224),
    ("MiB of outputs", write_wide, 100),
):
    for amount in (size, 10 * size):
        row(f"{amount:,} {label}", lambda folder, writer=writer, amount=amount: writer(folder, amount))
