"""The stand-in is as strict as the other tests take it to be, and its faults fire."""

import json
import os
import subprocess
import sys

import pytest

from tests.releases import graphs
from tests.releases.sweeps import Sweep, expect, releases
from tests.support import standin
from tests.support.standin import surfaces

LIST_NAMES = """
import importlib, json, sys
trt = importlib.import_module(sys.argv[1])
names = {name: [n for n in dir(getattr(trt, name)) if n[0] != "_"] for name in sys.argv[2:]}
config = trt.Builder(trt.Logger()).create_builder_config()
try:
    config.no_such_name = 1
except AttributeError:
    print(json.dumps(dict(names, __module__=[name for name in dir(trt) if name[0] != "_"])))
"""
CLASSES = ["Builder", "IBuilderConfig", "ICudaEngine", "IExecutionContext", "ILayer", "OnnxParser", "Runtime", "Logger"]


@pytest.mark.parametrize("release", standin.RELEASES[2:])
def test_it_has_the_names_of_the_release_and_no_others(tmp_path, shared, release):
    module = "tensorrt_rtx" if release.startswith("rtx") else "tensorrt"
    environment = os.environ | standin.target(tmp_path, release)["env"]
    found = json.loads(subprocess.check_output([sys.executable, "-c", LIST_NAMES, module, *CLASSES], env=environment))
    listed = json.loads((shared / "tensorrt" / "api" / f"{release}.json").read_text())
    assert found == {name: sorted(listed[name]) for name in found}
    assert listed["__version__"] == standin.VERSIONS[release]


def test_without_the_lists_it_still_tells_releases_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(surfaces, "API", tmp_path)
    targets = releases("7.0", "8.2", "11.4")
    sweep = Sweep(tmp_path, targets, models=[graphs.cnn(tmp_path, precisions="int8")])
    assert [expect(sweep.cell(name), "pass").converted for name in targets] == [False, False, True]
    assert [len(sweep.builds(name)) for name in targets] == [2, 1, 1]


def test_faults_fire_only_where_their_conditions_hold(tmp_path):
    planted = {
        "op": ({"kind": "wrong", "op": "Relu", "replace": "Sigmoid"}, "mismatch"),
        "nan": ({"kind": "nan", "after": "Relu"}, "mismatch"),
        "noise": ({"kind": "unstable", "option": "SPARSE_WEIGHTS"}, "mismatch"),
        "parse": ({"kind": "fail", "stage": "parse", "needs": "Softsign"}, "failed"),
        "sticky": ({"kind": "cuda_error", "stage": "run", "min_dim": (0, 2)}, "failed"),
        "killed": ({"kind": "kill", "precision": "fp32"}, "crashed"),
    }
    idle = [
        {"kind": "wrong", "op": "Softsign", "hides": True},
        {"kind": "segfault", "precision": "fp16"},
        {"kind": "hang", "unless": "SPARSE_WEIGHTS"},
        {"kind": "abort", "min_batch": 5},
        {"kind": "fail", "tactic": 7, "op": "Gemm"},
    ]
    targets = {name: {"release": "10.3", "faults": [fault]} for name, (fault, _) in planted.items()}
    targets |= {"idle": {"release": "10.3", "faults": idle}, "no-driver": {"release": "10.3", "cuda": 803, "gpu": 0}}
    sweep = Sweep(tmp_path, targets, models=[graphs.cnn(tmp_path, sparsity=True)])
    expected = {name: status for name, (_, status) in planted.items()} | {"idle": "pass", "no-driver": "error"}
    assert {cell.target: cell.status for cell in sweep.cells()} == expected
