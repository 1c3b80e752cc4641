"""The five reports of docs/recipes.md. Their faults are planted in stand-in targets."""

import pytest

from tests.investigate import models
from tests.support import standin


def test_right_at_batch_1_and_wrong_at_batch_4(command, lab, tmp_path):
    model = models.detector(tmp_path / "detector.onnx")
    flags = lab({"kind": "wrong_rows", "node": "conv2", "precision": "int8", "option": "DYNAMIC"}, release="8.5")
    shapes = ("--min-shapes", "image:1x4x16x16", "--max-shapes", "image:4x4x16x16")
    (cell,) = command("run", model, *flags, *shapes, "--out", "run", "--json", expect=1)["cells"]
    assert "right at batch 1, wrong in rows 1 to 3 at batch 4" in cell["message"]
    assert "starts to fail at batch = 2" in command("bisect", "run", "--by", "shape", expect=1)
    assert command("locate", "run", "--json", expect=1)["node"] == "conv2"
    small = command("reduce", "run", "-o", "small.onnx", "--json")
    assert [name for name in small["nodes"] if "/" not in name] == ["conv2"]
    assert "profile" in (tmp_path / "small.sweep.toml").read_text()  # it is right with a fixed batch


@pytest.mark.parametrize("to_blame", ["tensorrt", "quantization"])
def test_a_quantized_detector_loses_accuracy(command, lab, tmp_path, to_blame):
    models.detector(tmp_path / "detector.onnx", coarse=1 if to_blame == "tensorrt" else 200)
    (tmp_path / "sweep.toml").write_text(
        '[[models]]\npath = "detector.onnx"\nmetric = { kind = "detection", min = 0.9 }'
    )
    faults = [{"kind": "log", "message": "TensorRT was linked against cuDNN 8.6.0 but loaded cuDNN 8.2.1"}]
    faults += [{"kind": "wrong", "node": "conv2", "option": "CUDNN"}] * (to_blame == "tensorrt")
    status = int(to_blame == "tensorrt")
    run = command("run", "sweep.toml", *lab(*faults, release="8.5"), "--out", "run", "--json", expect=status)
    (cell,) = run["cells"]
    notices = {notice["kind"] for notice in cell["notices"]}
    assert "library-version" in notices
    assert ("quantization-loss" in notices) == (to_blame == "quantization")
    assert cell["metric"]["passed"] == (to_blame == "quantization")
    if to_blame == "tensorrt":
        cure = 'tactic_sources=["-CUDNN"]'
        assert command("bisect", "run", "--good", cure, "--json", expect=1)["cures"] == [cure]


def test_no_implementation_on_one_jetpack(command, tmp_path):
    model = models.detector(tmp_path / "model.onnx")
    hosts = standin.inventory(
        tmp_path,
        jp5=standin.target(tmp_path, "8.5", device="Orin"),
        jp6=standin.target(
            tmp_path, "8.6", device="Orin", faults=[{"kind": "fail", "node": "conv2/act", "after": "Conv"}]
        ),
        x86=standin.target(tmp_path, "8.6"),
    )
    run = command("run", model, "--hosts", hosts, "--out", "run", "--json", expect=1)
    assert [cell["cause"] for cell in run["cells"]] == [None, "no-implementation", None]
    small = command("reduce", "run", "--control", "x86", "-o", "small.onnx", "--json")
    assert small["nodes"] == ["conv2", "conv2/act"]
    assert command("bundle", "small.sweep.toml", "-o", "b.zip", "--json")["cell"]["cause"] == run["cells"][1]["cause"]


def test_obey_fails_where_prefer_builds(command, lab, tmp_path):
    model = models.detector(tmp_path / "model.onnx")
    flags = lab({"kind": "fail", "node": "head", "option": "OBEY_PRECISION_CONSTRAINTS"}, release="8.6")
    found = command("bisect", model, *flags, "--option=precision_constraints=obey", "--by=option", "--json", expect=1)
    assert found["cures"][0] == 'precision_constraints="prefer"'


def test_int8_is_slower_than_fp16(command, lab, tmp_path):
    model = models.siblings(tmp_path / "model.onnx")
    run = command("run", model, *lab({"kind": "slow", "op": "Sigmoid"}), "--precision", "int8+fp16", "--json")
    assert run["cells"][0]["precisions_used"].keys() >= {"int8", "fp16"}
    findings = {item["rule"]: item["nodes"] for item in command("lint", model, "--json", expect=1)["findings"]}
    assert {"left/input_q", "right/input_q"} <= set(findings["unequal-scales"])
    assert "join" in findings["partly-quantized"]
    assert {item["rule"] for item in run["models"][0]["findings"]} == findings.keys()


def test_calibration_with_a_dynamic_batch_on_7_0(command, tmp_path):
    model = models.chain(tmp_path / "model.onnx", length=3, batch="batch")
    hosts = standin.inventory(tmp_path, old=standin.target(tmp_path, "7.0"), new=standin.target(tmp_path, "7.1"))
    old, new = command("run", model, "--hosts", hosts, "--precision", "int8", "--out", "run", "--json")["cells"]
    assert (old["status"], new["status"]) == ("pass", "pass")
    assert ["two-pass-calibration" in {n["kind"] for n in cell["notices"]} for cell in (old, new)] == [True, False]
    assert len(list(tmp_path.glob("run/cells/*-old-*/calibration.cache"))) == 1

    # The crash itself, for a release that the two passes do not get round.
    crash = {"kind": "segfault", "option": ["CALIBRATOR", "DYNAMIC"]}
    hosts = standin.inventory(
        tmp_path, old=standin.target(tmp_path, "7.0", faults=[crash]), new=standin.target(tmp_path, "7.1")
    )
    found = command("bisect", model, "--hosts", hosts, "--precision", "int8", "--json", expect=1)
    assert (found["steps"][0]["status"], found["first_fixed"]) == ("crashed", "new")
