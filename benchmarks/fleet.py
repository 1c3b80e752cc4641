"""Uploads, dispatch and scaling, against a real sshd on loopback. It needs openssh-server and 5 GB in the temp folder.

The targets' runtime is a few lines that wait and return their input, so that what is timed is trtmatrix.
"""

import os
import resource
import statistics
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from matrix.dispatch.cache import Cache
from matrix.dispatch.fleet import Fleet
from matrix.dispatch.progress import Progress
from matrix.dispatch.sweep import run_sweep
from matrix.model.builder import Builder
from matrix.results.records import Cell, CellKey
from matrix.spec.request import Request, resolve
from tests.support.lab_ssh import Sshd
from tests.support.standin import inventory

RUNTIME = """
import os, time, types
__version__ = "0"
get_available_providers = lambda: ["CPUExecutionProvider"]
SessionOptions = types.SimpleNamespace
class InferenceSession:
    def __init__(self, *args): time.sleep(float(os.environ["WAIT"]))
    get_providers = staticmethod(get_available_providers)
    get_inputs = disable_fallback = staticmethod(list)
    def get_outputs(self): return [types.SimpleNamespace(name="y")]
    def run(self, names, inputs): return [inputs["x"]]
"""
UPLOADS_MB = {50: 5, 300: 5, 2000: 1}  # and how often; the medians are compared
CELLS = 200
HOSTS, CELLS_PER_HOST, WAIT_S = 32, 6, 10


class Clock(Progress):
    def __init__(self) -> None:
        self.began: dict[str, float] = {}  # by target
        self.finishes: list[float] = []

    def stage(self, key: CellKey, stage: str) -> None:
        self.began.setdefault(key.target, time.perf_counter())

    def finished(self, cell: Cell) -> None:
        assert cell.status == "pass", cell
        self.finishes.append(time.perf_counter())


class Bench:
    def __init__(self, sshd: Sshd) -> None:
        self.folder, self.config = sshd.folder, sshd.config(sshd.folder / "config")
        (self.folder / "runtime").mkdir()
        (self.folder / "runtime/onnxruntime.py").write_text(RUNTIME)
        os.environ["TRTMATRIX_CACHE"] = str(self.folder / "cache")

    def request(self, hosts: int, models: int, wait: float) -> Request:
        """Each host has its own connection and cache, and each model its own bytes and inputs."""
        table = {"ssh_config": self.config, "python": sys.executable, "runtime": "onnxruntime"}
        env = {"PYTHONPATH": self.folder / "runtime", "WAIT": str(wait)}
        targets = {
            name: table | {"ssh": name, "env": env | {"TRTMATRIX_CACHE": self.folder / name}}
            for name in (f"host-{number}-of-{hosts}" for number in range(hosts))
        }
        paths = []
        for number in range(models):
            b = Builder()
            b.output(b.node("Identity", b.input("x", [1, 100 + number]), output="y"), [1, 100 + number])
            paths.append(b.save(self.folder / f"m{number}.onnx"))
        return Request(paths, hosts=inventory(self.folder, targets), no_cache=True)

    def sweep(self, request: Request) -> Clock:
        run_sweep(resolve(request), self.folder / f"run-{time.time_ns()}", clock := Clock())
        return clock

    def upload(self, megabytes: int) -> tuple[float, float]:
        """Seconds until the file is checked and in the host's cache, and scp's; neither counts logging in."""
        path, copy = self.folder / "weights", self.folder / "copy"
        with path.open("wb") as file:
            block = os.urandom(10**6)
            file.writelines(block for _ in range(megabytes))
        by_scp = self._scp(path, copy) - self._scp(self.config, copy)
        copy.unlink()
        resolved = resolve(self.request(1, 1, 0))
        with closing(Cache()) as cache, Fleet(resolved.targets, Progress()) as fleet:
            files, station = {"weights": cache.blob(path)}, fleet[resolved.on[0]]
            assert station.probe.status == "ok", station.probe
            job = {"plugins": [], "timeout": 60, "confirm": False, "options": {}, "plan": None, "precision": "tf32"}
            started = time.perf_counter()
            reply = station.ask("job", lambda _: None, files, cache.scratch, False, job=job)
            ours = time.perf_counter() - started
            assert reply["status"] == "skipped", reply  # which it is once its files are there
            station.ask_alone("cache", clear=True)
        return ours, by_scp

    def _scp(self, source: Path, copy: Path) -> float:
        copy.unlink(missing_ok=True)
        started = time.perf_counter()
        subprocess.run(["scp", "-qF", self.config, source, f"host:{copy}"], check=True)
        return time.perf_counter() - started


def uploads(bench: Bench) -> None:
    for megabytes, repeats in UPLOADS_MB.items():
        ours, by_scp = map(statistics.median, zip(*(bench.upload(megabytes) for _ in range(repeats)), strict=True))
        print(
            f"upload of {megabytes} MB: {megabytes / ours:.0f} MB/s, scp {megabytes / by_scp:.0f} MB/s: "
            f"{by_scp / ours:.0%} (goal: 80%)"
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"the whole controller's peak memory after those: {peak:.0f} MB (goal: under 300 MB)")


def dispatch(bench: Bench) -> None:
    new_models, one_model = bench.request(1, CELLS, 0), bench.request(1, 1, 0)
    variants = "".join(f"[variants.v{number}]\n" for number in range(CELLS))
    (sweep := bench.folder / "sweep.toml").write_text(f'{variants}[[models]]\npath = "m0.onnx"\n')
    for line, request in (
        ("a cell sent, run, judged and stored: {:.1f} ms (goal: under 20 ms)", replace(one_model, paths=[sweep])),
        ("with a new model each time, so also inputs, a reference and uploads: {:.1f} ms", new_models),
    ):
        clock = bench.sweep(request)
        each = (clock.finishes[-1] - min(clock.began.values())) / CELLS
        print(line.format(each * 1000))


def scaling(bench: Bench) -> None:
    request = bench.request(HOSTS, CELLS_PER_HOST, WAIT_S)
    started = time.perf_counter()
    clock = bench.sweep(request)
    took, ideal = time.perf_counter() - started, CELLS_PER_HOST * WAIT_S
    print(
        f"{HOSTS} hosts with {CELLS_PER_HOST} cells of {WAIT_S} s each, from logging in to the report: {took:.1f} s, "
        f"{ideal / took:.1%} efficient (goal: 90%). Starting all the workers on this machine's {os.cpu_count()} cores "
        f"took {max(clock.began.values()) - started:.1f} s of that."
    )


if __name__ == "__main__":
    with Sshd() as server:
        shared = Bench(server)
        for part in (uploads, dispatch, scaling):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(shared)
