"""`runtime = "trtexec"`, against a stand-in with each release's flags and traps."""

import pytest

from tests.releases import graphs
from tests.releases.sweeps import Sweep, expect, only, releases
from tests.support import standin

EXACT, ROUNDED = ("8.6", "10.0", "11.4"), ("7.0", "7.2", "8.2")


def programs(*names, **keywords):
    return releases(*names, runtime="trtexec", runners=1, **keywords)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trtexec")
    targets = programs(*ROUNDED, *EXACT) | {"api": {"release": "8.6"}}
    cache = graphs.calibration_cache(
        folder / "a.cache", "EntropyCalibration2", ["x", "conv1_out", "relu_out", "conv2_out"]
    )
    other = graphs.calibration_cache(folder / "b.cache", "MinMaxCalibration", ["x"])
    models = [
        graphs.cnn(folder, x="image:0", precisions="fp16"),
        graphs.typed(folder),
        graphs.cast(folder, "bfloat16") | {"precisions": "bf16"},
        graphs.shaped(folder),
        graphs.nonzero(folder),
        graphs.custom(folder),
        graphs.cnn(folder, "cache", dynamic=False, precisions="int8", calibration_cache=cache),
        graphs.cnn(folder, "minmax", precisions="int8", calibration_cache=other),
        graphs.cnn(folder, "uncalibrated", precisions="int8"),
        graphs.cnn(folder, "comma", x="a,b"),
    ]
    kept = dict.fromkeys(["typed", "nonzero", "cache", "minmax", "uncalibrated", "comma"], ("8.6",))
    kept |= {"bfloat16": ["10.0"], "shaped": ["8.2", "10.0"], "custom": ["7.2", "10.0"]}
    return Sweep(folder, targets, models=models, exclude=only("model", everywhere=targets, **kept))


def test_trtexec_never_makes_up_inputs_or_scales(sweep):
    assert sweep.misuses() == []
    inexact = [
        (name, event["name"]) for name in sweep.targets for event in sweep.events(name, "input") if not event["exact"]
    ]
    assert inexact == [("10.0", "x")]  # bfloat16, until the engine has said so


@pytest.mark.parametrize("release", ROUNDED + EXACT)
def test_it_builds_runs_every_shape_and_times(sweep, release):
    target, cell = sweep.probed(release), sweep.cell(release, model="cnn")
    assert target.runtime == "trtexec" and standin.VERSIONS[release].startswith(target.version)
    expect(cell, *(("pass", "") if release in EXACT else ("built", "six digits")))
    assert {run["shapes"].get("image:0", [1])[0] for run in sweep.events(release, "run")} == {1, 2, 4}
    assert not sweep.builds(release, "TF32")
    assert {build["workspace"] for build in sweep.builds(release)} == {cell.workspace_bytes}
    layers = sweep.layers(cell)
    assert [(layer.nodes, layer.precision) for layer in layers if "conv2" in layer.nodes] == [(("conv2",), "fp16")]
    assert cell.latency_ms == pytest.approx(sum(layer.time_ms for layer in layers))  # no profiler, no CUDA graph
    assert cell.converted == (release == "11.4")


def test_it_stands_beside_the_api(sweep):
    one, other = sweep.cell("8.6", model="cnn"), sweep.cell("api", model="cnn")
    assert one.checks == other.checks and one.inputs_sha256 == other.inputs_sha256
    assert sweep.layers(one) == sweep.layers(other)


def test_inputs_are_written_in_the_engines_types(sweep):
    assert len(expect(sweep.cell("8.6", model="typed"), "pass").checks) == 5
    expect(sweep.cell("10.0", model="bfloat16"), "pass")


def test_shape_tensors(sweep):
    expect(sweep.cell("8.2", model="shaped"), "built")
    assert sweep.builds("8.2", "DYNAMIC")[-1]["ok"]
    assert {"size": [[1, 4], [3, 4], [5, 4]]} in [build["profile"]["values"] for build in sweep.builds("8.2")]
    expect(sweep.cell("10.0", model="shaped"), "skipped", "32-bit values")


def test_an_output_that_it_does_not_write_is_no_pass(sweep):
    expect(sweep.cell("8.6", model="nonzero"), "built", "depends on the data")


def test_int8_needs_a_cache_that_trtexec_reads(sweep):
    assert "int8" in expect(sweep.cell("8.6", model="cache"), "pass").precisions_used
    expect(sweep.cell("8.6", model="minmax"), "skipped", "EntropyCalibration2")
    expect(sweep.cell("8.6", model="uncalibrated"), "skipped", "cannot calibrate on data")


def test_a_name_that_its_flags_cannot_spell(sweep):
    expect(sweep.cell("8.6", model="comma"), "skipped", "a,b")


@pytest.mark.parametrize("release", ["7.2", "10.0"])
def test_a_parse_failure_has_its_stage_cause_and_node(sweep, release):
    cell = expect(sweep.cell(release, model="custom"), "failed")
    assert (cell.stage, cell.cause, cell.nodes) == ("parse", "unsupported-op", ("mine",))


def test_options_in_each_releases_spelling(tmp_path):
    shared = {"workspace": "96M", "layer_precisions": {"big/*": "fp32"}, "sparsity": True, "optimization_level": 1}
    variants = {
        "old": {"tactic_sources": "-CUBLAS_LT", "workspace": "96M"},
        "new": shared | {"tactic_sources": "JIT_CONVOLUTIONS", "hardware_compatibility": "ampere_plus"},
        "cudnn": {"tactic_sources": "+CUDNN"},
        "dla": {"dla_core": 0},
        "same-cc": {"hardware_compatibility": "same_compute_capability"},
        "foreign": {"plugins": tmp_path / "sweep.toml"},
        "travel": {"version_compatible": True, "run_on": "11.4"},
    }
    targets = programs("7.2", "8.6", "10.3", "11.4")
    kept = {"old": ["7.2"], "cudnn": ["8.6"], "new": ["7.2", "10.3", "11.4"]} | {
        name: ["10.3"] for name in ("dla", "same-cc", "foreign", "travel")
    }
    exclude = only("variant", everywhere=targets, **kept)
    model = graphs.overflowing(tmp_path, precisions="fp16")
    sweep = Sweep(tmp_path, targets, models=[model], variants=variants, exclude=exclude)
    expect(sweep.cell("7.2", variant="old"), "built")
    assert [(build["workspace"], build["options"]) for build in sweep.builds("7.2")] == [
        (96 << 20, ["CUBLAS", "FP16", "LEVEL_3"])
    ]
    expect(sweep.cell("7.2", variant="new"), "skipped", "has no --precisionConstraints")
    assert len(sweep.builds("8.6", "CUDNN")) == 1
    for name in ("10.3", "11.4"):
        expect(sweep.cell(name, variant="new"), "pass")
        (build,) = sweep.builds(name, "SPARSE_WEIGHTS", "LEVEL_1", "AMPERE_PLUS", "JIT_CONVOLUTIONS")
        assert build["workspace"] == 96 << 20 and "EDGE_MASK_CONVOLUTIONS" not in build["options"]
    expect(sweep.cell("10.3", variant="dla"), "skipped", "Cannot create DLA engine")
    expect(sweep.cell("10.3", variant="same-cc"), "skipped", "sameComputeCapability")
    expect(sweep.cell("10.3", variant="foreign"), "skipped", "Could not load plugin library")
    for name, variant in (("10.3", "travel"), ("11.4", "travel from 10.3")):
        expect(sweep.cell(name, variant=variant), "mismatch")  # it loads, and overflows as it was built to


def test_faults_and_broken_targets(tmp_path):
    def faulty(**fault):
        return {"release": "10.3", "runtime": "trtexec", "faults": [fault]}

    (tmp_path / "unlinked").write_text("#!/bin/sh\necho 'libnvinfer.so.10: cannot open shared object file'; exit 127\n")
    (tmp_path / "unlinked").chmod(0o755)
    targets = {
        "refuses": faulty(kind="fail", node="conv2"),
        "crashes": faulty(kind="segfault", stage="run", min_batch=4),
        "quiet": faulty(kind="fail", stage="run", min_batch=2) | {"release": "7.2"},
        "missing": programs("10.3", trtexec=str(tmp_path / "absent"))["10.3"],
        "unlinked": programs("10.3", trtexec=str(tmp_path / "unlinked"))["10.3"],
        "no-gpu": programs("10.3", gpu="none")["10.3"],
    }
    sweep = Sweep(tmp_path, targets, models=[graphs.cnn(tmp_path)])
    cell = expect(sweep.cell("refuses"), "failed")
    assert (cell.stage, cell.cause, cell.nodes) == ("build", "no-implementation", ("conv2",))
    assert expect(sweep.cell("crashes"), "crashed", "(at x:4x3x8x8)").stage == "run"
    assert expect(sweep.cell("quiet"), "failed", "(at x:2x3x8x8)").stage == "run"  # trtexec itself says PASSED
    expect(sweep.cell("missing"), "error", "Set `trtexec` to its path")
    expect(sweep.cell("unlinked"), "error", "libnvinfer.so.10")
    expect(sweep.cell("no-gpu"), "error", "needs a GPU")
