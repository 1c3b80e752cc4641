"""The main job, through the real command."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from matrix import api
from matrix.model.builder import Builder
from tests.support import standin


def column(run, field="status"):
    return [cell[field] for cell in run["cells"]]


def test_the_product_of_models_precisions_variants_and_targets(cli, run, tiny, tmp_path):
    tiny("a"), tiny("b")
    standin.inventory(tmp_path, old=standin.target(tmp_path, "8.5"), new=standin.target(tmp_path, "10.3"))
    (tmp_path / "sweep.toml").write_text("""
        hosts = "hosts.toml"
        precisions = ["fp32", "fp16"]
        models = [{ path = "*.onnx" }]
        variants = { default = {}, small = { workspace = "64M" } }
        exclude = [{ model = "b", precision = "fp16" }]
    """)
    plan = json.loads(cli("run", "sweep.toml", "--dry-run", "--json").stdout)
    assert not (tmp_path / "results").exists() and not list(tmp_path.glob("standin/*/events.jsonl"))

    done = run("sweep.toml")
    keys = ("model", "precision", "variant", "target")
    assert [[c[k] for k in keys] for c in done["cells"]] == [[c[k] for k in keys] for c in plan["cells"]]
    assert column(done) == ["pass"] * 12
    assert done["format"] == 1 and (done["folder"] / "report.html").is_file()
    assert [(t["name"], t["runtime"], t["compute_capability"]) for t in done["targets"]] == [
        ("old", "tensorrt", "8.6"),
        ("new", "tensorrt", "8.6"),
    ]
    cell = done["cells"][3]
    assert (cell["variant"], cell["workspace_bytes"]) == ("small", 64 << 20)
    assert cell["latency_ms"] > 0 and cell["layer_count"] > 0
    assert [check["case"] for check in cell["checks"]] == ["x:1x8", "x:2x8", "x:4x8"]

    again = run(*shlex.split(cell["command"])[2:])
    assert [[c[k] for k in (*keys, "cached")] for c in again["cells"]] == [["a", "fp32", "small", "new", False]]


def test_only_what_changed_runs_again(run, tiny, tmp_path):
    target = standin.target(tmp_path, "10.3")
    arguments = [tiny("a"), tiny("b"), "--hosts", standin.inventory(tmp_path, gpu=target)]
    first = run(*arguments)
    second = run(*arguments)
    assert (column(first, "cached"), column(second, "cached")) == ([False, False], [True, True])
    assert [cell | {"cached": False} for cell in second["cells"]] == first["cells"]
    stored = api.open_run(second["folder"])
    assert stored.layers(stored.cell("a")) == api.open_run(first["folder"]).layers(stored.cell("a")) != []

    tiny("b", seed=1)
    assert column(run(*arguments), "cached") == [True, False]
    assert len(standin.events(target, "build")) == 3
    assert column(run(*arguments, "--seed", "1"), "cached") == [False, False]
    assert column(run(*arguments, "--no-cache"), "cached") == [False, False]


def test_a_new_tolerance_needs_no_build(run, tiny, tmp_path):
    tiny()
    target = standin.target(tmp_path, "10.3", faults=[{"kind": "wrong", "factor": 1.01}])
    standin.inventory(tmp_path, gpu=target)
    sweep = tmp_path / "sweep.toml"
    sweep.write_text('hosts = "hosts.toml"\n[[models]]\npath = "tiny.onnx"\n')
    wrong = run(sweep, expect=1)
    assert column(wrong) == ["mismatch"]
    (kept,) = wrong["folder"].glob("cells/*/outputs-0.npz")
    assert np.allclose(np.load(kept)["y"], 1.01 * np.load(kept.with_name("expected-0.npz"))["y"], rtol=1e-4)

    sweep.write_text(sweep.read_text() + "tolerances.y = { relative_l2 = 0.02 }")
    assert column(run(sweep)) == ["pass"]
    assert len(standin.events(target, "build")) == 1


def test_a_damaged_cache_is_made_again(run, tiny, tmp_path):
    arguments = [tiny(), "--on", "onnxruntime"]
    run(*arguments)
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file() and path.name != "MANIFEST":
            path.write_bytes(bytes(reversed(path.read_bytes())))
    again = run(*arguments)
    assert (column(again), column(again, "cached")) == (["pass"], [False])


def test_a_cell_that_was_not_compared_is_built(run, tiny, tmp_path):
    b = Builder()
    b.output(b.node("MyRelu", b.input("x", [2, 8]), domain="custom", output="y"), [2, 8])
    hosts = standin.inventory(tmp_path, a=standin.target(tmp_path, "10.3"), b=standin.target(tmp_path, "8.6"))
    plugin = standin.plugin(tmp_path / "libmy.so", MyRelu="Relu")
    arguments = [b.save(tmp_path / "custom.onnx"), "--hosts", hosts, "--option", f"plugins={plugin}"]
    unchecked = run(*arguments)
    assert column(unchecked) == ["built", "built"] and "ONNX Runtime cannot load" in unchecked["cells"][0]["message"]

    against_a = run(*arguments, "--reference", "a")
    assert (column(against_a), column(against_a, "reference")) == (["built", "pass"], [None, "a"])


@pytest.mark.parametrize(
    ("fault", "status", "stage"),
    [
        ({"kind": "segfault", "stage": "run"}, "crashed", "run"),
        ({"kind": "hang", "stage": "parse"}, "timeout", "parse"),
        ({"kind": "cuda_error", "stage": "run"}, "failed", "run"),
    ],
)
def test_a_fault_costs_one_cell_and_is_not_cached(run, tiny, tmp_path, fault, status, stage):
    hosts = standin.inventory(tmp_path, gpu=standin.target(tmp_path, "10.3", faults=[fault | {"op": "Tanh"}]))
    arguments = [tiny("bad", "Tanh"), tiny("good"), "--hosts", hosts, "--timeout", 2 if status == "timeout" else 60]
    done = run(*arguments, expect=1)
    assert (column(done), column(done, "stage")) == ([status, "pass"], [stage, None])
    if status != "timeout":
        assert column(run(*arguments, expect=1), "cached") == [False, True]


def test_a_failure_that_a_fresh_runner_does_not_repeat_is_flaky(run, tiny, tmp_path):
    hosts = standin.inventory(tmp_path, gpu=standin.target(tmp_path, "10.3", faults=[{"kind": "abort", "warm": True}]))
    done = run(tiny("a"), tiny("b"), "--hosts", hosts)
    assert (column(done), sorted(column(done, "flaky"))) == (["pass", "pass"], [False, True])
    (first_try,) = done["folder"].glob("cells/*/log.first-try.txt")
    assert "SIGABRT" in first_try.read_text()


def test_expected_failures_do_not_fail_the_run(run, tiny, tmp_path):
    tiny(op="Tanh")
    fault = {"kind": "fail", "message": "Could not find any implementation for node {node}."}
    standin.inventory(tmp_path, gpu=standin.target(tmp_path, "10.3", faults=[fault | {"op": "Tanh"}]))
    sweep = 'hosts = "hosts.toml"\nmodels = [{ path = "tiny.onnx" }]\n[[expect]]\nreason = "known"\ncause = "%s"'
    (tmp_path / "sweep.toml").write_text(sweep % "no-implementation")
    (cell,) = run("sweep.toml")["cells"]
    assert (cell["status"], cell["nodes"], cell["expected_failure"]) == ("failed", ["act"], "known")
    (tmp_path / "sweep.toml").write_text(sweep % "out-of-memory")
    assert column(run("sweep.toml", expect=1), "expected_failure") == [None]


def test_missing_answers_exit_3(run, tiny, tmp_path):
    hosts = standin.inventory(tmp_path, broken=standin.target(tmp_path, "10.3", cuda=803, launcher=["env"]))
    (cell,) = run(tiny(), "--hosts", hosts, expect=3)["cells"]
    assert cell["status"] == "error" and "GPU 0 does not work" in cell["message"]
    assert column(run(tiny(), "--on", "onnxruntime", "--precision", "tf32", expect=3)) == ["skipped"]


def test_external_weights_travel_and_count(run, tiny, tmp_path):
    path = tmp_path / "split" / "model.onnx"
    path.parent.mkdir()
    onnx.save(onnx.load(tiny()), path, save_as_external_data=True, location="weights é.bin", size_threshold=0)
    assert column(run(path, "--on", "onnxruntime")) == ["pass"]
    weights = path.with_name("weights é.bin")
    weights.write_bytes((2 * np.fromfile(weights, np.float32)).tobytes())
    changed = run(path, "--on", "onnxruntime")
    assert (column(changed), column(changed, "cached")) == (["pass"], [False])


def test_ctrl_c_keeps_finished_cells_and_leaves_no_process(tiny, tmp_path):
    target = standin.target(tmp_path, "10.3", faults=[{"kind": "hang", "op": "Tanh"}], host="a")
    hosts = standin.inventory(tmp_path, stuck=target, control={"runtime": "onnxruntime"})
    command = [sys.executable, "-m", "matrix", "run", tiny(op="Tanh"), "--hosts", hosts, "--out", tmp_path / "out"]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0)
    assert "control: pass" in child.stderr.readline()
    os.killpg(child.pid, signal.SIGINT)
    errors = child.communicate(timeout=30)[1]
    assert child.returncode == 130 and "Traceback" not in errors, errors

    stored = api.open_run(tmp_path / "out")
    assert stored.run.interrupted and [cell.status for cell in stored.run.cells] == ["error", "pass"]
    assert (tmp_path / "out" / "report.html").is_file()
    assert not [pid for pid in Path("/proc").glob("[0-9]*") if str(tmp_path).encode() in environment_of(pid)]


def environment_of(process):
    try:
        return (process / "environ").read_bytes()
    except OSError:
        return b""


def test_real_releases_stand_side_by_side(run, rtx, tmp_path):
    from matrix.model.examples import quantized

    tables = {"1.6": rtx("1.6.1.120") | {"gpu": "none"}, "1.7": rtx("1.7.1.116") | {"gpu": "none"}}
    done = run(quantized().save(tmp_path / "q.onnx"), "--hosts", standin.inventory(tmp_path, tables), expect=1)
    assert [(t["runtime"], t["version"]) for t in done["targets"]] == [
        ("tensorrt-rtx", "1.6.1.120"),
        ("tensorrt-rtx", "1.7.1.116"),
    ]
    old, new = done["cells"]
    assert (old["precision"], old["status"], old["stage"], old["cause"]) == ("int8", "failed", "build", "myelin")
    assert (new["status"], new["latency_ms"]) == ("built", None) and "int8" in new["precisions_used"]


def test_the_cache_is_shown_capped_and_cleared(cli, run, tiny):
    def usage(*flags):
        shown = json.loads(cli("cache", "--json", "--on", "local", *flags).stdout)
        assert shown["targets"]["local"]["usage"] == shown["controller"]["usage"]
        return sum(shown["controller"]["usage"].values())

    run(tiny(), "--on", "onnxruntime")
    assert usage() > 4000
    assert usage("--clear") == 0
    assert column(run(tiny(), "--on", "onnxruntime", env={"TRTMATRIX_CACHE_GB": "0.000002"})) == ["pass"]
    assert 0 < usage() <= 2148


def test_a_layer_precision_that_the_release_drops_is_noticed(run, rtx, tmp_path):
    from matrix.model.examples import classifier

    tables = {"1.6": rtx("1.6.1.120") | {"gpu": "none"}, "1.7": rtx("1.7.1.116") | {"gpu": "none"}}
    flags = ["--precision", "fp16", "--option", 'layer_precisions={"block1/conv1" = "fp32"}']
    done = run(classifier().save(tmp_path / "c.onnx"), "--hosts", standin.inventory(tmp_path, tables), *flags)
    assert [["block1/conv1" in n["message"] for n in c["notices"]].count(True) for c in done["cells"]] == [0, 1]


def test_what_our_own_quantization_loses_is_not_blamed_on_tensorrt(run, tmp_path):
    b = Builder()
    small = b.node("Mul", b.input("x", [4, 8]), b.constant([1000] + [1] * 7))  # one range cannot hold both sizes
    weights = np.eye(8) * ([0] + [1] * 7)
    b.output(b.node("MatMul", small, b.constant(weights), output="y"), [4, 8])
    hosts = standin.inventory(tmp_path, gpu=standin.target(tmp_path, "11.4"))
    (cell,) = run(b.save(tmp_path / "m.onnx"), "--hosts", hosts, "--precision", "int8")["cells"]
    assert (cell["status"], cell["converted"], cell["calibration"]) == ("pass", True, "generated")
    assert cell["checks"][0]["quantization_loss"] > 0.9
    assert "quantization-loss" in [notice["kind"] for notice in cell["notices"]]
