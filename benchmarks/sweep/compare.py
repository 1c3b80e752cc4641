"""trtmatrix, the best Polygraphy script and the floor, on the same work in the same run.

    compare.py build              20 cells on two TensorRT-RTX releases, which it installs; needs no GPU
    compare.py cached             --help, and 200 cached cells
    compare.py rtx PYTHON         8 models built and verified on a GPU
    compare.py classic PYTHON     4 networks in FP16 on a GPU, then again after one has changed

PYTHON imports that TensorRT and Polygraphy. Each figure is the median of --rounds rounds, taken in turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import workloads

CORES = len(os.sched_getaffinity(0))
FLOOR = Path(__file__).with_name("floor.py")
POLYGRAPHY = ["-c", "import sys; from polygraphy.tools._main import main; sys.exit(main())"]
RELEASES = ("1.6.1.120", "1.7.1.116")


def call(*command, **env):
    done = subprocess.run(list(map(str, command)), env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def together(count, commands, **env):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda command: call(*command, **env), commands))


def race(rounds, contestants):
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    for name, seconds in times.items():
        print(f"{name:<44}{statistics.median(seconds):8.2f} s   ({min(seconds):.2f} to {max(seconds):.2f})", flush=True)
    return [statistics.median(seconds) for seconds in times.values()]


class Bench:
    def __init__(self, folder, pythons, extra=""):
        self.folder, self.pythons = folder, pythons
        tables = (f"[targets.t{index}]\npython = {json.dumps(str(p))}\n{extra}" for index, p in enumerate(pythons))
        (folder / "hosts.toml").write_text("".join(tables))

    def save(self, builders):
        self.models = [workloads.save(model, self.folder / f"m{index}.onnx") for index, model in enumerate(builders)]

    def trtmatrix(self, status, *flags, cache=None):
        """Cold, unless it is given a cache."""
        out, cache = (tempfile.mkdtemp(dir=self.folder), cache or tempfile.mkdtemp(dir=self.folder))
        command = [sys.executable, "-m", "matrix", "run", *self.models, "--hosts", self.folder / "hosts.toml"]
        cells = json.loads(call(*command, "--out", out, "--json", *flags, TRTMATRIX_CACHE=str(cache)))["cells"]
        assert [cell["status"] for cell in cells] == [status] * len(self.models) * len(self.pythons)
        return cells


def installed(version):
    folder = Path.home() / ".cache" / "trtmatrix-benchmarks" / version
    uv = [sys.executable, "-m", "uv", "--quiet"]
    call(*uv, "venv", "--allow-existing", "--python", sys.executable, folder)
    packages = [f"tensorrt-rtx-cu13=={version}", "polygraphy", "numpy", "onnx"]
    call(*uv, "pip", "install", "--compile-bytecode", "--python", folder / "bin" / "python", *packages)
    return folder / "bin" / "python"


def build(folder, asked):
    bench = Bench(folder, list(map(installed, RELEASES)), 'gpu = "none"\n')
    bench.save(workloads.small(10))
    convert = [
        [python, *POLYGRAPHY, "convert", model, "--convert-to", "trt", "-o", f"{model}.{index}.engine"]
        for model in bench.models
        for index, python in enumerate(bench.pythons)
    ]
    floors = [[python, FLOOR, *bench.models] for python in bench.pythons]
    ours, theirs, floor = race(
        asked.rounds,
        {
            "trtmatrix run, cold, with its report": lambda: bench.trtmatrix("built"),
            f"polygraphy convert, {CORES} at once": lambda: together(CORES, convert, POLYGRAPHY_USE_TENSORRT_RTX="1"),
            "floor, a process for each release": lambda: together(2, floors),
        },
    )
    print(f"{theirs / ours:.2f}x Polygraphy (goal: 2x); {ours / floor:.2f} times the floor")


def cached(folder, asked):
    bench = Bench(folder, list(map(installed, RELEASES)), 'gpu = "none"\n')
    bench.save(workloads.small(10))
    for index in range(10, 100):
        bench.models.append(workloads.convolutional(index, [16, 32], 32).save(folder / f"m{index}.onnx"))
    bench.trtmatrix("built", cache=folder / "cache")

    def again():
        assert all(cell["cached"] for cell in bench.trtmatrix("built", cache=folder / "cache"))

    show_help = [sys.executable, "-m", "matrix", "--help"]
    race(asked.rounds, {"200 cached cells (goal: 2 s)": again, "--help (goal: 0.15 s)": lambda: call(*show_help)})


def rtx(folder, asked):
    bench = Bench(folder, [asked.python])
    bench.save(workloads.small(8))
    flags = ["--trt", "--onnxrt", "--atol", "0.02", "--rtol", "0.02"]
    runs = [[asked.python, *POLYGRAPHY, "run", model, *flags] for model in bench.models]
    ours, best, floor = race(
        asked.rounds,
        {
            "trtmatrix run, cold, with its report": lambda: bench.trtmatrix("pass"),
            "polygraphy run, 8 at once": lambda: together(8, runs, POLYGRAPHY_USE_TENSORRT_RTX="1"),
            "floor, 8 processes": lambda: together(8, [[asked.python, FLOOR, "--run", m] for m in bench.models]),
        },
    )
    print(f"{best / ours:.2f}x the best script (goal: 2x); {ours / floor:.2f} times the floor", flush=True)
    if asked.loop:
        (loop,) = race(1, {"polygraphy run, in a loop": lambda: together(1, runs, POLYGRAPHY_USE_TENSORRT_RTX="1")})
        print(f"{loop / ours:.1f}x the plain loop (goal: 10x)")


def classic(folder, asked):
    """Tactics are timed, so builds may not share the GPU. cuDNN is off on all sides."""
    bench = Bench(folder, [asked.python], 'tactic_sources = ["-CUDNN"]\n')
    bench.save(map(workloads.residual, range(4)))

    def polygraphy():
        # The references are made all at once, and in this Python, since TensorRT's may lack ONNX Runtime.
        saves = [
            [m, "--onnxrt", "--save-inputs", f"{m}.in.json", "--save-outputs", f"{m}.out.json"] for m in bench.models
        ]
        together(CORES, [[sys.executable, *POLYGRAPHY, "run", *words] for words in saves])
        flags = ["--trt", "--fp16", "--atol", "0.1", "--rtol", "0.1", "--pool-limit", "workspace:4G"]
        flags += ["--tactic-sources", "cublas", "cublas_lt", "edge_mask_convolutions", "jit_convolutions"]
        for model in bench.models:
            loads = ["--load-inputs", f"{model}.in.json", "--load-outputs", f"{model}.out.json"]
            call(asked.python, *POLYGRAPHY, "run", model, *loads, *flags)

    retrained = workloads.save(workloads.residual(0, seed=1), folder / "retrained.onnx")

    def changed():
        for suffix in ("", ".npz"):
            Path(f"{retrained}{suffix}").replace(f"{bench.models[0]}{suffix}")
        cells = bench.trtmatrix("pass", "--precision", "fp16", "--timing-cache", cache=folder / "cache")
        assert [(c["cached"], c["replayed_tactics"]) for c in cells] == [(False, True)] + [(True, False)] * 3

    contestants = {
        "trtmatrix run, cold": lambda: bench.trtmatrix("pass", "--precision", "fp16", cache=folder / "cache"),
        "trtmatrix run --timing-cache, one changed": changed,
        "floor, one process": lambda: call(asked.python, FLOOR, "--run", "--fp16", "--no-cudnn", *bench.models),
        "polygraphy run, one at a time": polygraphy,
    }
    cold, again, floor, theirs = (race(1, {name: work})[0] for name, work in contestants.items())
    print(f"cold: {cold / floor:.2f} times the floor (goal: 1.05), {theirs / cold:.2f}x Polygraphy")
    print(f"after a change: {theirs / again:.1f}x Polygraphy (goal: 10x)")


if __name__ == "__main__":
    scenarios = {scenario.__name__: scenario for scenario in (build, cached, rtx, classic)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("python", nargs="?", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-loop", dest="loop", action="store_false", help="rtx: leave out the slow plain loop")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scenarios[arguments.scenario](Path(scratch), arguments)
