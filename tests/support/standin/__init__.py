"""A strict stand-in for TensorRT and the CUDA driver. Start with `target` and `inventory`.

It follows NVIDIA's API lists and sources, not our worker. It computes the model, but its tactics and times are made up.
"""

import compileall
import hashlib
import json
import sys
from pathlib import Path

from tests.support.standin import server
from tests.support.standin.surfaces import RELEASES, VERSIONS, surface
from tests.support.standin.trtfake.kinds import check_fault

__all__ = ["DEVICES", "RELEASES", "VERSIONS", "events", "inventory", "plugin", "target", "toml"]

HERE = Path(__file__).parent
# Short name: the driver's name, compute capability, GiB, and whether it shares the host's memory.
DEVICES = {
    "A10": ("NVIDIA A10", (8, 6), 24, False),
    "A100": ("NVIDIA A100-SXM4-40GB", (8, 0), 40, False),
    "L4": ("NVIDIA L4", (8, 9), 24, False),
    "H100": ("NVIDIA H100 80GB HBM3", (9, 0), 80, False),
    "T4": ("Tesla T4", (7, 5), 16, False),
    "GTX1080": ("NVIDIA GeForce GTX 1080", (6, 1), 8, False),
    "Nano": ("NVIDIA Tegra X1", (5, 3), 4, True),
    "Xavier": ("Xavier", (7, 2), 16, True),
    "Orin": ("Orin", (8, 7), 32, True),
}


def target(folder, release="10.3", *, faults=(), device="A10", dla_cores=0, gpus=1, host="", cuda=0, **table):
    """Writes a stand-in under `folder` and returns its table for an inventory: `python`, `env` and `**table`.

        old = standin.target(tmp_path, "8.5", device="Orin", dla_cores=2)
        new = standin.target(tmp_path, "10.3", faults=[{"kind": "fail", "op": "Resize", "precision": "fp16"}])
        cli("run", model, "--hosts", standin.inventory(tmp_path, old=old, new=new))

    release   one of RELEASES. Without ../shared, only the names that tell releases apart are withheld.
    device    a key of DEVICES. Targets with the same folder, device and `host` share their `gpus` GPUs, by UUID.
    cuda      what cuInit returns, such as 100 (no device) or 803 (driver mismatch); None for no libcuda at all.
    python    any Python from 3.6 with NumPy. This process computes for it.
    runtime   "trtexec" gives a stand-in for that program, and no Python module.

    Each fault is a dict. Its `kind` is one of:
      fail         the call fails and logs `message`, in which {node} and {op} are filled in
      segfault, abort, kill, hang
      cuda_error   an illegal address, after which every CUDA call in the process fails
      wait         takes `seconds` longer
      log          logs `message` at `severity` ("WARNING")
    Those happen at `stage`: import, parse, build (the default), load or run. At calibrate, a fault of any kind
    makes the GPU's memory run out after the first batch. These change the engine:
      wrong        the node's output is off by a quarter; or is multiplied by `factor`; or comes from the op `replace`
      wrong_rows   likewise, in every batch row but the first
      nan          one value is NaN
      unstable     noise of relative size `factor` (0.05), new in every run
      slow         the layer takes `factor` (2) times as long
      stays_float  the layer is kept out of INT8
    With no node named, the first four of these hit the nodes that write the outputs. A fault applies where all of
    its conditions hold:
      op, node     the operator; the node's name, with wildcards
      after        an operator that feeds that node directly
      needs        operators that must be somewhere in the model
      precision    that node's precision in the engine, or any node's: fp32, fp16, bf16, int8 or fp8
      option, unless   one or a list of: a BuilderFlag such as "OBEY_PRECISION_CONSTRAINTS", a tactic source such
                   as "CUDNN", "DLA", "CALIBRATOR", "DYNAMIC", "AMPERE_PLUS", "LEVEL_0" to "LEVEL_5"
      tactic       an id: the node gains this tactic as its fastest, and the fault goes with it
      min_batch, min_dim=(axis, size)   on the first input: as run, or the profile's maximum when building
      hides=True   not when the node's output is an output of the network
      warm=True    only in a process that has built an engine before
      times=N      only the first N times, counted across processes
    """
    name, capability, gib, integrated = DEVICES[device]
    program = table.get("runtime") == "trtexec"
    settings = {
        "version": VERSIONS[release],
        "rtx": release.startswith("rtx"),
        "device": {"name": name, "capability": capability, "memory": gib << 30, "integrated": integrated},
        "machine": f"{folder}:{device}:{host}",
        "gpus": gpus,
        "dla_cores": dla_cores,
        "cuda": cuda,
        "faults": [check_fault(fault) for fault in faults],
        "python": sys.executable,
        **({"api": None, "lacks": []} if program else surface(release)),
    }
    compileall.compile_dir(HERE / "trtfake", quiet=2)  # targets start faster, even where writing bytecode is off
    text = json.dumps(settings)
    # Named by its settings, so that another fault is another target to the cache.
    home = Path(folder, "standin", f"{release}-{hashlib.sha256(text.encode()).hexdigest()[:8]}")
    home.mkdir(parents=True, exist_ok=True)
    (home / "settings.json").write_text(text)
    (home / "sitecustomize.py").write_text(
        f"import sys\nsys.path.append({str(HERE)!r})\nimport trtfake\ntrtfake.install({str(home)!r})\n"
    )
    (home / "server").write_text(server.address())
    if program:
        (home / "trtexec").write_text(f"#!{sys.executable}\nfrom trtfake.trtexec import main\nmain()\n")
        (home / "trtexec").chmod(0o755)
        table.setdefault("trtexec", str(home / "trtexec"))
    else:
        module = "tensorrt_rtx" if settings["rtx"] else "tensorrt"
        (home / f"{module}.py").write_text("__import__('trtfake.module').module.fill(globals())\n")
    return {"python": sys.executable, **table, "env": {"PYTHONPATH": str(home), **table.get("env", {})}}


def inventory(folder, targets=None, /, **named):
    """Writes folder/hosts.toml from tables by name, given as a dict or as keywords, and returns its path."""
    lines = []
    for name, table in {**(targets or {}), **named}.items():
        lines += [f"[targets.{json.dumps(name)}]", *(f"{key} = {toml(value)}" for key, value in table.items())]
    path = Path(folder, "hosts.toml")
    path.write_text("\n".join(lines) + "\n")
    return path


def plugin(path, **operators):
    """Writes a plugin library for the stand-in: `plugin(path, MyRelu="Relu")` provides MyRelu, computed as Relu."""
    Path(path).write_text("standin-plugin " + json.dumps(operators))
    return path


def events(table, kind=None):
    """What a target has been asked to do, oldest first: dicts with `kind`, `pid` and `time`.

    build: `start`, `options`, `workspace`, `profile`, `calibration`, `nodes` (precision by name), `dla_core`, `ok`
    load: `dla_core`.  run: `shapes`, `start`, once for each set of inputs.  misuse: `message`.
    For trtexec also command: `arguments`.  input: `name`, and `exact` if the file had the tensor's size.
    """
    path = Path(table["env"]["PYTHONPATH"], "events.jsonl")
    found = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [event for event in found if kind in (None, event["kind"])]


def toml(value):
    """A value as inline TOML."""
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, default=str, ensure_ascii=False)
