"""Every builder option reaches TensorRT, or skips the cell with the reason."""

import pytest

from tests.releases import graphs
from tests.releases.sweeps import Sweep, expect, notices, only, releases
from tests.support import standin

BAD_TACTIC = 0xFEDCBA9876543210
WRONG_KERNEL = [{"kind": "wrong", "node": "conv2", "tactic": BAD_TACTIC}]
TARGETS = releases("7.1", "7.2", "8.0", "8.5", "8.6", "10.13", "11.4", "rtx-1.4", runners=1) | {
    "buggy": {"release": "10.3", "faults": WRONG_KERNEL},
    "orin": {"release": "10.3", "device": "Orin", "dla_cores": 2},
    "xavier": {"release": "7.1", "device": "Xavier", "dla_cores": 2},
}
VARIANTS = {
    "default": {},
    "obey": {"precision_constraints": "obey"},
    "prefer": {"precision_constraints": "prefer"},
    "no-cudnn": {"tactic_sources": "-CUDNN"},
    "cublas-only": {"tactic_sources": "CUBLAS"},
    "workspace": {"workspace": "96M"},
    "starved": {"workspace": "1K"},
    "level": {"optimization_level": 5},
    "sparse": {"sparsity": True},
    "later": {"version_compatible": True},
    "ampere": {"hardware_compatibility": "ampere_plus"},
    "same-cc": {"hardware_compatibility": "same_compute_capability"},
    "dla": {"dla_core": 1, "gpu_fallback": True},
    "dla-only": {"dla_core": 0},
    "dla-2": {"dla_core": 2},
    "banned": {"exclude_tactics": hex(BAD_TACTIC)},
}
# Variant, target, and an option that TensorRT must have been given.
HONOURED = [
    ("obey", "8.5", "OBEY_PRECISION_CONSTRAINTS"),
    ("obey", "10.13", "OBEY_PRECISION_CONSTRAINTS"),
    ("prefer", "7.2", "STRICT_TYPES"),
    ("prefer", "10.13", "PREFER_PRECISION_CONSTRAINTS"),
    ("cublas-only", "10.13", "CUBLAS"),
    ("cublas-only", "8.6", "CUBLAS"),
    ("level", "8.6", "LEVEL_5"),
    ("level", "rtx-1.4", "LEVEL_5"),
    ("sparse", "8.0", "SPARSE_WEIGHTS"),
    ("sparse", "11.4", "SPARSE_WEIGHTS"),
    ("later", "8.6", "VERSION_COMPATIBLE"),
    ("ampere", "8.6", "AMPERE_PLUS"),
    ("same-cc", "10.13", "SAME_COMPUTE_CAPABILITY"),
]
SKIPPED = [
    ("obey", "8.0", "only to prefer"),
    ("obey", "11.4", "takes types from the graph"),
    ("prefer", "rtx-1.4", "takes types from the graph"),
    ("no-cudnn", "7.1", "no choice of tactic sources"),
    ("no-cudnn", "7.2", "no switch for the tactic source CUDNN"),
    ("cublas-only", "11.4", "no switch for the tactic source CUBLAS"),
    ("level", "8.5", "no optimization_level"),
    ("sparse", "7.2", "no sparsity"),
    ("later", "8.5", "no version_compatible"),
    ("later", "rtx-1.4", "no version_compatible"),
    ("ampere", "8.5", "no hardware compatibility"),
    ("ampere", "orin", "needs a discrete GPU"),
    ("same-cc", "8.6", "no hardware compatibility level same_compute_capability"),
    ("dla", "7.2", "no DLA cores"),
    ("dla", "10.13", "no DLA cores"),
    ("dla-2", "orin", "there is no core 2"),
    ("banned", "7.2", "no algorithm selector"),
    ("banned", "11.4", "no algorithm selector"),
]
OTHERS = {
    "default": ["buggy"],
    "banned": ["buggy"],
    "no-cudnn": ["8.5", "11.4"],
    "workspace": ["7.2", "11.4"],
    "starved": ["8.5"],
    "dla": ["orin", "xavier"],
    "dla-only": ["orin"],
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    kept = {name: [row[1] for row in HONOURED + SKIPPED if row[0] == name] + OTHERS.get(name, []) for name in VARIANTS}
    models = [graphs.cnn(folder, dynamic=False, precisions="fp16")]
    return Sweep(folder, TARGETS, models=models, variants=VARIANTS, exclude=only("variant", everywhere=TARGETS, **kept))


def test_no_call_breaks_a_rule_of_tensorrt_or_cuda(sweep):
    assert sweep.misuses() == []


@pytest.mark.parametrize(("variant", "target", "option"), HONOURED)
def test_an_option_reaches_its_own_build_and_no_other(sweep, variant, target, option):
    expect(sweep.cell(target, variant=variant), "pass")
    assert len(sweep.builds(target, option)) == 1


@pytest.mark.parametrize(("variant", "target", "reason"), SKIPPED)
def test_an_option_that_cannot_be_honoured_skips_the_cell(sweep, variant, target, reason):
    expect(sweep.cell(target, variant=variant), "skipped", reason)


def test_tactic_sources_change_or_replace_the_default(sweep):
    expect(sweep.cell("8.5", variant="no-cudnn"), "pass")
    (build,) = [build for build in sweep.builds("8.5") if "CUDNN" not in build["options"]]
    assert {"CUBLAS", "JIT_CONVOLUTIONS"} <= set(build["options"])
    assert not sweep.builds("10.13", "CUBLAS", "JIT_CONVOLUTIONS")
    expect(sweep.cell("11.4", variant="no-cudnn"), "pass")  # it has none to remove


@pytest.mark.parametrize("target", ["7.2", "11.4"])
def test_workspace(sweep, target):
    assert expect(sweep.cell(target, variant="workspace"), "pass").workspace_bytes == 96 << 20
    assert [build["workspace"] for build in sweep.builds(target)].count(96 << 20) == 1


def test_too_little_workspace_is_named_as_the_cause(sweep):
    cell = expect(sweep.cell("8.5", variant="starved"), "failed")
    assert (cell.stage, cell.cause) == ("build", "workspace")


@pytest.mark.parametrize("target", ["orin", "xavier"])
def test_dla_with_fallback(sweep, target):
    cell = expect(sweep.cell(target, variant="dla"), "pass")
    placed = [(layer.nodes, layer.device) for layer in sweep.layers(cell) if not layer.reformat]
    assert placed == [(("conv1", "relu", "conv2"), "DLA"), (("softsign",), "GPU")]
    assert [build["dla_core"] for build in sweep.builds(target, "DLA", "GPU_FALLBACK")] == [1]
    assert "dla-fallback" in notices(cell)


def test_the_engine_is_loaded_on_the_dla_core_that_was_asked(sweep):
    assert [load["dla_core"] for load in sweep.events("orin", "load")] == [1]


def test_dla_without_fallback_fails_at_the_layer_that_it_refuses(sweep):
    cell = expect(sweep.cell("orin", variant="dla-only"), "failed")
    assert (cell.stage, cell.cause, cell.nodes) == ("build", "dla", ("softsign",))


def test_excluding_a_faulty_tactic_cures_a_mismatch(sweep):
    wrong = expect(sweep.cell("buggy", variant="default"), "mismatch")
    right = expect(sweep.cell("buggy", variant="banned"), "pass")
    assert hex(BAD_TACTIC) in {layer.tactic for layer in sweep.layers(wrong)}
    assert hex(BAD_TACTIC) not in {layer.tactic for layer in sweep.layers(right)}


def test_layer_precisions_cure_an_overflow_on_every_kind_of_release(tmp_path):
    targets = releases("7.2", "10.3", "11.4", runners=1)
    variants = {
        "default": {},
        "held": {"layer_precisions": {"big/*": "fp32"}},
        "misspelt": {"layer_precisions": {"bgi/*": "fp32"}},
    }
    sweep = Sweep(tmp_path, targets, models=[graphs.overflowing(tmp_path)], precisions="fp16", variants=variants)
    for target in targets:
        expect(sweep.cell(target, variant="default"), "mismatch")
        expect(sweep.cell(target, variant="misspelt"), "skipped", "matches no node")
        cell = expect(sweep.cell(target, variant="held"), "pass")
        used = {layer.nodes[0]: layer.precision for layer in sweep.layers(cell) if layer.nodes}
        assert (used["first"], used["big/grow"], used["big/shrink"]) == ("fp16", "fp32", "fp32")


def test_a_plugin_serves_only_the_cells_that_name_it(tmp_path):
    (tmp_path / "foreign.so").write_bytes(b"built for another machine" * 9)
    variants = {
        "with": {"plugins": standin.plugin(tmp_path / "mine.so", MyRelu="Relu")},
        "without": {},
        "foreign": {"plugins": tmp_path / "foreign.so"},
    }
    sweep = Sweep(tmp_path, releases("8.5", runners=1), models=[graphs.custom(tmp_path)], variants=variants)
    cell = expect(sweep.cell("8.5", variant="with"), "built", "Accuracy was not checked")  # ONNX Runtime lacks it
    assert [layer.kind for layer in sweep.layers(cell)] == ["PluginV2"]
    assert expect(sweep.cell("8.5", variant="without"), "failed").nodes == ("mine",)
    expect(sweep.cell("8.5", variant="foreign"), "skipped", "foreign.so does not load here")
