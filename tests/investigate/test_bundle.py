import getpass
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest

from matrix.investigate.privacy import Scrubber
from matrix.model import examples
from matrix.model.builder import Builder
from matrix.spec.inventory import TargetSpec
from tests.investigate import models
from tests.support import standin

WRONG = {"kind": "wrong", "op": "Softmax"}


def unpack(path):
    shutil.unpack_archive(path, path.parent / "unpacked")
    (folder,) = (path.parent / "unpacked").iterdir()
    return folder


def repeat(folder, target, command="python repro.py"):
    env = os.environ | target["env"] | {"PATH": f"{Path(target['python']).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_the_script_sees_a_mismatch_on_the_releases_that_have_it(command, lab, tmp_path):
    model = examples.transformer().save(tmp_path / "m.onnx")
    made = command("bundle", model, *lab(WRONG, release="8.5"), "--precision", "fp16", "-o", "b.zip", "--json")
    assert {"model.onnx", "inputs.npz", "expected.npz", "outputs.npz", "log.txt"} < set(made["files"])
    folder = unpack(tmp_path / "b.zip")
    script = (folder / "repro.py").read_text()
    assert "matrix" not in script
    assert len(script.splitlines()) < 170
    for release in ("7.0", "8.2", "10.3", "11.4", "rtx-1.4"):
        assert "FAILED: embeddings" in repeat(folder, standin.target(tmp_path, release, faults=[WRONG])).stderr
    healthy = standin.target(tmp_path, "8.5")
    assert repeat(folder, healthy).returncode == 0
    assert not standin.events(healthy, "misuse")

    issue = (folder / "ISSUE.md").read_text()
    assert issue.startswith("# TensorRT 8.5.3.1 gives wrong outputs in FP16 on NVIDIA A10")
    assert "**holds the model's weights**" in issue
    program = standin.target(tmp_path, "8.5", runtime="trtexec")
    done = repeat(folder, program, re.search("(?m)^trtexec .*", issue)[0].replace("trtexec", program["trtexec"], 1))
    assert done.returncode == 0, done.stdout
    assert [event["exact"] for event in standin.events(program, "input")] == [True, True]


@pytest.mark.parametrize("stage", ["calibrate", "run"])
def test_the_script_asks_for_what_the_cell_did(command, tmp_path, stage):
    model = models.chain(tmp_path / "m.onnx", "Mine", length=4, at=2, batch="batch", domain="acme")
    standin.plugin(tmp_path / "libmine.so", Mine="Tanh")
    target = standin.target(tmp_path, "8.6", faults=[{"kind": "segfault", "stage": stage}], device="Orin", dla_cores=2)
    options = ['layer_precisions={n0="fp32"}', "tactic_sources=-CUDNN", "plugins=libmine.so", "optimization_level=1"]
    options += ["workspace=64M", "sparsity=true", "dla_core=1", "gpu_fallback=true", 'exclude_tactics="0xabc"']
    flags = ("--hosts", standin.inventory(tmp_path, gpu=target), "--precision", "int8+fp16")
    command("bundle", model, *flags, *(f"--option={option}" for option in options), "-o", "b.tar.gz")
    done = repeat(unpack(tmp_path / "b.tar.gz"), target, "exec python repro.py")
    if stage == "calibrate":  # where the stand-in runs out of memory after the first batch
        assert "cuMemAlloc_v2 gave CUDA error 2" in done.stderr
    else:
        assert done.returncode == -11
        ours, scripts = standin.events(target, "build")
        assert [scripts[key] for key in ("workspace", "profile", "nodes", "dla_core")] == [
            ours[key] for key in ("workspace", "profile", "nodes", "dla_core")
        ]
        assert set(scripts["options"]) ^ set(ours["options"]) <= {"DISABLE_TIMING_CACHE"}


def test_an_output_whose_shape_depends_on_the_data(command, lab, tmp_path):
    b = Builder()
    b.output(b.node("NonZero", b.node("Relu", b.input("x", [4, 4]))), dtype="int64")
    command("bundle", b.save(tmp_path / "m.onnx"), *lab({"kind": "wrong", "op": "NonZero"}), "-o", "b.zip")
    folder = unpack(tmp_path / "b.zip")
    assert "holds no weights" in (folder / "ISSUE.md").read_text()
    assert repeat(folder, standin.target(tmp_path, faults=[{"kind": "wrong", "op": "NonZero"}])).returncode == 1
    assert repeat(folder, standin.target(tmp_path)).returncode == 0


def test_it_holds_no_names_secrets_or_real_weights(command, lab, tmp_path):
    original = onnx.load(models.chain(tmp_path / "m.onnx", length=3))
    original.graph.node[0].doc_string = "/home/alice/net.py(12): forward"
    original.graph.node[1].metadata_props.add(key="stack_trace", value="/home/alice/net.py")
    onnx.save(original, tmp_path / "m.onnx")
    private = ["alice", "hunter2-hunter2", socket.gethostname(), getpass.getuser()]
    said = "Error Code 2: Internal Error (/home/{}/x: token {} from {} by {})".format(*private)
    flags = lab({"kind": "fail", "message": said}, env={"API_TOKEN": private[1]})
    assert command("bundle", "m.onnx", *flags, "--random-weights", "-o", "b.zip", "--json")["weights"] == "random"
    folder = unpack(tmp_path / "b.zip")
    for file in folder.iterdir():
        assert not [word for word in private if re.search(rf"\b{word}\b".encode(), file.read_bytes())], file
    assert "token ***" in (folder / "log.txt").read_text()
    old, new = (
        onnx.numpy_helper.to_array(m.graph.initializer[0]) for m in (original, onnx.load(folder / "model.onnx"))
    )
    assert abs(np.corrcoef(old.ravel(), new.ravel())[0, 1]) < 0.3


def test_ssh_names_and_private_registries_are_blotted_out(tmp_path):
    (tmp_path / "config").write_text("Host lab\n  HostName orin-01.corp.example\n  User nvidia\n")
    spec = TargetSpec(ssh="lab", ssh_config=tmp_path / "config", image="registry.corp.example:5000/trt:1")
    scrub = Scrubber({"bench-3": spec}, ["/home/bob/venv/bin/python"])
    said = "nvidia@orin-01 (orin-01.corp.example, bench-3) bob: NVIDIA Orin /model.0/Conv label"
    assert scrub(said) == "***@*** (***, ***) ***: NVIDIA Orin /model.0/Conv label"
    assert scrub.image(spec.image) == "***:5000/trt:1"
    assert scrub.image("nvcr.io/nvidia/tensorrt:24.08-py3") == "nvcr.io/nvidia/tensorrt:24.08-py3"


def test_a_real_failure_repeats_without_trtmatrix(command, rtx, tmp_path):
    old = rtx("1.6.1.120")
    model = examples.quantized().save(tmp_path / "m.onnx")
    command("bundle", model, "--hosts", standin.inventory(tmp_path, old=old), "-o", "b.zip")
    installed = Path(old["env"]["TRTMATRIX_CACHE"]).glob("environments/*/tensorrt_rtx_cu13-1.6.1.120.dist-info")
    packages = next(path for path in installed if any(path.parent.rglob(f"*.{sysconfig.get_config_var('SOABI')}.so")))
    done = repeat(unpack(tmp_path / "b.zip"), {"python": sys.executable, "env": {"PYTHONPATH": str(packages.parent)}})
    assert "CHECK(dtype == myelinTypeFloat" in done.stderr
    assert done.returncode == 1
