"""Each precision is used, or the cell says why not. Calibration in all its forms."""

import struct

import numpy as np
import pytest

from tests.releases import graphs
from tests.releases.sweeps import Sweep, expect, notices, only, releases

TARGETS = releases("7.0", "8.5", "10.3", "11.4", device="L4", runners=1) | {
    "t4": {"release": "10.3", "device": "T4"},
    "pascal": {"release": "8.6", "device": "GTX1080"},
    "nano": {"release": "8.2", "device": "Nano"},
}
CALIBRATING = ("7.0", "8.5", "11.4")


def scales(path):
    pairs = (line.rsplit(": ", 1) for line in path.read_text().splitlines()[1:])
    return {name: struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in pairs}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("precisions")
    (data := folder / "data").mkdir()
    for index in range(4):
        image = np.random.default_rng(index).uniform(-1, 1, (1, 3, 8, 8)).astype("float32")
        image[0, 0, 0, 0] = 1.27 if index == 3 else 0  # the range shows only in the last file
        np.savez(data / f"{index}.npz", x=image) if index % 2 else np.save(data / f"{index}.npy", image)
    tensors = ["x", "conv1_out", "relu_out", "conv2_out", "y"]
    whole = graphs.calibration_cache(folder / "whole.cache", "MinMaxCalibration", tensors)
    partial = graphs.calibration_cache(folder / "partial.cache", "EntropyCalibration2", tensors[:3])
    models = [
        graphs.cnn(folder, precisions=["tf32", "fp16", "bf16", "int8", "fp8"]),
        graphs.quantized(folder, "fp8", "float8_e4m3fn"),
        graphs.cnn(folder, "data", precisions="int8", calibration=data),
        graphs.cnn(folder, "cache", precisions="int8", calibration_cache=whole),
        graphs.cnn(folder, "partial", precisions="int8", calibration_cache=partial),
    ]
    kept = {"fp8": ["8.5", "10.3", "11.4", "t4"], "data": CALIBRATING, "cache": CALIBRATING, "partial": ["8.5"]}
    exclude = only("model", everywhere=TARGETS, **kept)
    exclude += [{"model": "cnn", "precision": "int8", "target": ["7.0", "8.5", "t4", "pascal"]}]
    return Sweep(folder, TARGETS, models=models, exclude=exclude)


def test_no_call_breaks_a_rule_of_tensorrt_or_cuda(sweep):
    assert sweep.misuses() == []


@pytest.mark.parametrize("target", ["8.5", "10.3", "11.4"])
def test_tf32(sweep, target):
    cell = expect(sweep.cell(target, model="cnn", precision="tf32"), "pass")
    assert len(sweep.builds(target, "TF32")) == 1 and not cell.converted
    assert cell.checks[0].relative_l2 > 1e-5


@pytest.mark.parametrize(
    ("target", "precision"),
    [("7.0", "fp16"), ("8.5", "fp16"), ("nano", "fp16")]
    + [(target, precision) for target in ("10.3", "11.4") for precision in ("fp16", "bf16", "int8")],
)
def test_the_convolutions_run_in_the_precision_that_was_asked(sweep, target, precision):
    cell = expect(sweep.cell(target, model="cnn", precision=precision), "pass")
    assert [layer.precision for layer in sweep.layers(cell) if {"conv1", "conv2"} & set(layer.nodes)] == [precision] * 2
    assert cell.converted == (target == "11.4")
    assert "precision-not-used" not in notices(cell)


def test_int8_alone_falls_back_to_fp32(sweep):
    for target in ("10.3", "11.4"):
        assert set(sweep.cell(target, model="cnn", precision="int8").precisions_used) == {"int8", "fp32"}


def test_a_precision_that_the_engine_does_not_use_is_pointed_out(sweep):
    cell = expect(sweep.cell("pascal", model="cnn", precision="fp16"), "pass")
    assert set(cell.precisions_used) == {"fp32"} and "precision-not-used" in notices(cell)


@pytest.mark.parametrize(
    ("target", "precision", "reason"),
    [
        ("7.0", "tf32", "7.0.0.11 has no TF32"),
        ("t4", "tf32", "Tesla T4 has no TF32"),
        ("8.5", "bf16", "8.5.3.1 has no BF16"),
        ("t4", "bf16", "Tesla T4 has no BF16"),
        ("nano", "int8", "Tegra X1 has no INT8"),
        ("10.3", "fp8", "needs a model with FP8 Q/DQ nodes"),
    ],
)
def test_a_precision_that_cannot_be_had_is_skipped(sweep, target, precision, reason):
    expect(sweep.cell(target, model="cnn", precision=precision), "skipped", reason)


def test_fp8_for_a_model_that_carries_it(sweep):
    for target in ("10.3", "11.4"):
        assert "fp8" in expect(sweep.cell(target, model="fp8", precision="fp8"), "pass").precisions_used
    expect(sweep.cell("8.5", model="fp8"), "skipped", "8.5.3.1 has no FP8")
    expect(sweep.cell("t4", model="fp8"), "skipped", "Tesla T4 has no FP8")


@pytest.mark.parametrize("target", CALIBRATING)
def test_calibration_on_data(sweep, target):
    cell = expect(sweep.cell(target, model="data"), "pass")
    assert cell.calibration == "data" and "generated-calibration" not in notices(cell)
    assert "int8" in cell.precisions_used
    if target != "11.4":
        assert scales(sweep.file(cell, "calibration.cache"))["x"] == pytest.approx(0.01)


def test_dynamic_shapes_are_calibrated_at_opt_and_on_7_0_in_two_passes(sweep):
    fed = {"from": "batches", "shapes": {"x": [2, 3, 8, 8]}, "batches": 2}
    assert [build["calibration"] for build in sweep.builds("8.5", "DYNAMIC")].count(fed) == 1
    (first,) = [build for build in sweep.builds("7.0") if build["calibration"] == fed]
    assert "DYNAMIC" not in first["options"]
    assert [build["calibration"] for build in sweep.builds("7.0", "INT8", "DYNAMIC")] == [{"from": "cache"}] * 2


@pytest.mark.parametrize("target", CALIBRATING)
def test_a_calibration_cache_of_any_algorithm(sweep, target):
    cell = expect(sweep.cell(target, model="cache"), "pass")
    assert cell.calibration == "cache" and "int8" in cell.precisions_used
    assert "two-pass-calibration" not in notices(cell)


def test_tensors_that_a_cache_lacks_are_pointed_out(sweep):
    cell = expect(sweep.cell("8.5", model="partial"), "pass")
    assert any("conv2_out" in line for notice in cell.notices for line in notice.lines)


def test_an_exception_in_the_calibrator_fails_the_cell(tmp_path):
    """TensorRT takes it for the end of the data, and builds from the first batch."""
    fault = {"kind": "fail", "stage": "calibrate"}
    sweep = Sweep(tmp_path, releases("8.6", faults=[fault]), models=[graphs.cnn(tmp_path, precisions="int8")])
    assert [(build["ok"], build["calibration"]["batches"]) for build in sweep.builds("8.6")] == [(True, 1)]
    cell = expect(sweep.cell("8.6"), "failed", "CUDA_ERROR_OUT_OF_MEMORY")
    assert (cell.stage, sweep.status) == ("build", 1)
