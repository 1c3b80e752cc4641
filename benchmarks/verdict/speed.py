"""Times the verdict: in-process on small outputs, and as `trtmatrix compare` on 100 MB and 1 GB."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from matrix.analysis.accuracy import Observed, judge
from matrix.model.reference import Expected


def small(shape):
    ref = np.random.default_rng(0).standard_normal(shape, np.float32)
    cases = [Observed(label="", outputs={"y": ref.astype(np.float16)}, expected=Expected({"y": ref}))]
    start = time.process_time()
    for _ in range(100):
        assert judge(cases, precision="fp16", quantized=False, tolerances={}, metric=None).passed
    return (time.process_time() - start) * 10


def write(folder, rows):
    """Rows of 25 MB, written one by one: a child's peak memory starts at its parent's."""
    rng = np.random.default_rng(0)
    row, noise = rng.standard_normal((2, 100, 250, 250), np.float32)
    for name, level in (("ref", 0), ("fp16", 1e-3), ("int8", 0.05), ("wrong", 1)):
        with (folder / f"{name}.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, *row.shape)}
            np.lib.format.write_array_header_1_0(file, header)
            for index in range(rows):
                np.roll(row + np.float32(level) * noise, index).tofile(file)


def compare(folder, name, precision):
    command = [sys.executable, "-m", "matrix", "compare", "ref.npy", f"{name}.npy", "--precision", precision]
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) == (name == "wrong")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    for shape in ((1, 10), (4, 1000), (4, 64, 14, 14)):
        print(f"{shape}: {small(shape):.2f} ms of CPU (goal: about 1 ms)")
    for rows in (4, 40):
        with tempfile.TemporaryDirectory() as name:
            write(Path(name), rows)
            for run, precision in (("fp16", "fp16"), ("int8", "int8"), ("wrong", "fp16")):
                seconds, megabytes = compare(Path(name), run, precision)
                print(f"{rows * 25} MB, {run}: {seconds:.1f} s of CPU, {megabytes:.0f} MB at most")
    print("Goal: ten times the data in no more than ten times the time, and about the same memory.")
