"""The same job means the same thing on every release."""

import pytest

from tests.releases import graphs
from tests.releases.sweeps import Sweep, expect, notices, only, releases
from tests.support.lab_pythons import python36
from tests.support.standin import RELEASES, VERSIONS

STRONG = [name for name in RELEASES if name.startswith(("11", "rtx"))]
SOME = ("7.2", "8.2", "8.5", "10.3", "11.4", "rtx-1.4")
every_release = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surfaces")
    models = [
        graphs.cnn(folder, precisions=["fp32", "int8+fp16"]),
        graphs.typed(folder),
        graphs.shaped(folder),
        graphs.nonzero(folder),
        graphs.nonzero(folder, "static", dynamic=False),
        graphs.quantized(folder),
        graphs.cast(folder, "uint8"),
        graphs.cast(folder, "bfloat16") | {"precisions": "bf16"},
    ]
    few = dict.fromkeys(["typed", "shaped", "nonzero", "quantized"], SOME)
    exclude = only("model", everywhere=RELEASES, uint8=["8.2", "8.5"], bfloat16=["10.3"], static=["8.5", "8.6"], **few)
    return Sweep(folder, releases(*RELEASES, runners=1), models=models, exclude=exclude)


def test_no_call_breaks_a_rule_of_tensorrt_or_cuda(sweep):
    assert sweep.misuses() == []
    assert [(cell.key, cell.message) for cell in sweep.cells() if cell.status in ("error", "crashed")] == []
    assert not any(cell.flaky for cell in sweep.cells())


@every_release
def test_a_target_says_what_it_is(sweep, release):
    target = sweep.probed(release)
    assert target.runtime == ("tensorrt-rtx" if release.startswith("rtx") else "tensorrt")
    assert (target.version, target.device, target.compute_capability) == (VERSIONS[release], "NVIDIA A10", "8.6")


@every_release
def test_fp32_is_verified_at_every_shape_without_tf32(sweep, release):
    cell = expect(sweep.cell(release, model="cnn", precision="fp32"), "pass")
    assert {check.case for check in cell.checks} == {"x:1x3x8x8", "x:2x3x8x8", "x:4x3x8x8"}
    assert not cell.converted and set(cell.precisions_used) == {"fp32"}
    assert not sweep.builds(release, "TF32")
    assert ("tf32-rounding" in notices(cell)) == release.startswith("rtx")
    assert {build["workspace"] for build in sweep.builds(release)} == {cell.workspace_bytes} == {4 << 30}


@every_release
def test_layers_have_their_nodes_tactics_and_times(sweep, release):
    cell = sweep.cell(release, model="cnn", precision="fp32")
    layers = sweep.layers(cell)
    assert [layer.nodes for layer in layers] == [("conv1", "relu"), ("conv2",), ("softsign",)]
    assert [layer.precision for layer in layers] == ["fp32"] * 3
    assert all(layer.tactic or layer.kernel for layer in layers)
    assert [layer.time_ms for layer in layers] == pytest.approx([0.08, 0.08, 0.02])
    assert cell.latency_ms == pytest.approx(0.18, rel=0.02)  # the stand-in's own clock


@every_release
def test_int8_with_fp16_is_calibrated_or_converted(sweep, release):
    cell = expect(sweep.cell(release, model="cnn", precision="int8+fp16"), "pass")
    used = {layer.nodes[0]: layer.precision for layer in sweep.layers(cell) if layer.nodes}
    assert (used["conv1"], used["conv2"], used["softsign"]) == ("int8", "int8", "fp16")
    assert cell.converted == (release in STRONG)
    assert cell.calibration == "generated" and "generated-calibration" in notices(cell)
    assert ("two-pass-calibration" in notices(cell)) == (release == "7.0")


@pytest.mark.parametrize("release", SOME)
def test_int64_bool_scalars_and_empty_outputs(sweep, release):
    cell = expect(sweep.cell(release, model="typed"), "pass")
    assert {check.output for check in cell.checks} == {"kept", "best", "positive", "scalar", "nothing"}


@pytest.mark.parametrize("release", SOME)
def test_a_shape_tensor_is_checked_at_each_of_its_values(sweep, release):
    cell = expect(sweep.cell(release, model="shaped"), "pass")
    assert len({check.case for check in cell.checks}) == 3


@pytest.mark.parametrize("release", SOME)
def test_a_quantized_model_runs_as_it_is_written(sweep, release):
    cell = expect(sweep.cell(release, model="quantized"), "pass")
    assert (cell.precision, cell.converted, cell.calibration) == ("int8", False, None)
    assert "int8" in cell.precisions_used


@pytest.mark.parametrize("release", ["8.5", "10.3", "11.4"])
def test_outputs_whose_size_depends_on_the_data(sweep, release):
    assert len(expect(sweep.cell(release, model="nonzero"), "pass").checks) == 6


@pytest.mark.parametrize(("release", "stage"), [("7.2", "parse"), ("8.2", "parse"), ("rtx-1.4", "build")])
def test_a_release_without_data_dependent_shapes_fails(sweep, release, stage):
    cell = expect(sweep.cell(release, model="nonzero"), "failed")
    assert cell.stage == stage
    if stage == "parse":
        assert (cell.cause, cell.nodes) == ("unsupported-op", ("NonZero_1",))


@pytest.mark.parametrize("release", ["8.5", "8.6"])
def test_data_dependent_shapes_get_a_profile_even_with_static_inputs(sweep, release):
    expect(sweep.cell(release, model="static"), "pass")


@pytest.mark.parametrize("release", ["8.2", "8.5", "8.6"])
def test_the_inspector_is_asked_with_shapes_set_and_only_after_the_last_run(sweep, release):
    """It moves the context to the largest shapes, for which a later run would have too little memory."""
    cell = expect(sweep.cell(release, model="cnn", precision="fp32"), "pass")
    assert {tensor.format for layer in sweep.layers(cell) for tensor in layer.outputs} == {"linear"}


def test_uint8_from_the_release_that_has_it(sweep):
    expect(sweep.cell("8.5", model="uint8"), "pass")
    assert expect(sweep.cell("8.2", model="uint8"), "failed").stage == "parse"


def test_bfloat16_inputs_and_outputs(sweep):
    expect(sweep.cell("10.3", model="bfloat16"), "pass")


def test_old_python_and_numpy_serve_the_api_and_trtexec(tmp_path):
    python = str(python36())
    targets = releases("7.1", python=python) | releases("8.6", python=python, runtime="trtexec")
    models = [graphs.typed(tmp_path), graphs.shaped(tmp_path), graphs.cnn(tmp_path, precisions="int8")]
    sweep = Sweep(tmp_path, targets, models=models, exclude=[{"model": ["cnn", "shaped"], "target": "8.6"}])
    assert [cell.status for cell in sweep.cells()] == ["pass"] * 4
    assert sweep.probed("7.1").environment["python"].startswith("3.6.") and sweep.misuses() == []
