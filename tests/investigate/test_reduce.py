import numpy as np
import onnx
import pytest

from matrix.errors import TargetError, UsageError
from matrix.investigate.bench import Bench
from matrix.model import examples
from tests.investigate import models
from tests.support import standin


def ops(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_the_qdq_failure_of_rtx_16_is_reduced_and_bisected(command, rtx, tmp_path):
    model = examples.quantized().save(tmp_path / "quantized.onnx")
    hosts = standin.inventory(tmp_path, old=rtx("1.6.1.120"), new=rtx("1.7.1.116"))
    command("reduce", model, "--hosts", hosts, "--control", "new", "-o", "small.onnx")
    assert sorted(ops(tmp_path / "small.onnx")) == ["Conv", *["DequantizeLinear"] * 2, *["QuantizeLinear"] * 2]
    found = command("bisect", "small.onnx", "--hosts", hosts, "--json", expect=1)
    assert (found["last_bad"], found["first_fixed"]) == ("old", "new")
    assert "Fixed in new (TensorRT-RTX 1.7" in found["message"]


def test_the_node_that_an_error_names_is_tried_first(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Mine", domain="acme")
    found = command("reduce", model, *lab(), "-o", "small.onnx", "--json")
    assert (ops(tmp_path / "small.onnx"), found["builds"]) == (["Mine"], 3)


def test_a_crash_that_names_nothing_ends_as_its_one_node(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Sigmoid")
    found = command("reduce", model, *lab({"kind": "segfault", "op": "Sigmoid"}), "-o", "small.onnx", "--json")
    assert (found["nodes"], found["cell"]["status"]) == (["culprit"], "crashed")


def test_a_mismatch_keeps_its_real_inputs_and_its_sweep_repeats_it(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Sigmoid", length=9, at=3, batch="batch")
    np.savez(tmp_path / "real.npz", x=np.zeros((3, 4, 8, 8), "float32"))
    flags = (*lab({"kind": "wrong", "node": "culprit"}), "--inputs", "real.npz", "--option", "workspace=64M")
    command("reduce", model, *flags, "-o", "out/small.onnx")
    bias = onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[1])
    np.testing.assert_allclose(np.load(tmp_path / "out/small.inputs-0.npz")["n2_out"][2, :, 0, 0], np.tanh(-bias), 1e-4)
    cell = command("run", "out/small.sweep.toml", "--json", expect=1)["cells"][0]
    assert (cell["status"], cell["options"]) == ("mismatch", {"workspace": "64M"})


def test_it_does_not_slip_into_another_failure(command, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Sigmoid", length=6, at=3)
    fault = {"kind": "fail", "op": "Sigmoid", "message": "Error Code 2: Internal Error (Assertion a failed.)"}
    other = fault | {"needs": "Tanh", "message": "Error Code 2: Internal Error (Assertion b failed.)"}
    bad = standin.target(tmp_path, faults=[other, fault])
    hosts = standin.inventory(tmp_path, bad=bad, good=standin.target(tmp_path))
    command("reduce", model, "--hosts", hosts, "--control", "good", "-o", "small.onnx")
    assert sorted(ops(tmp_path / "small.onnx")) == ["Sigmoid", "Tanh"]


def test_a_failure_that_only_a_used_runner_shows_is_not_the_result(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Sigmoid", length=4, at=3)
    fault = {"kind": "fail", "message": "Error Code 2: Internal Error (Assertion a failed.)"}
    flags = lab(fault | {"op": "Sigmoid"}, fault | {"warm": True})
    assert command("reduce", model, *flags, "-o", "small.onnx", "--json")["nodes"] == ["culprit"]


def test_a_lost_target_ends_the_search_and_keeps_the_best_so_far(command, lab, tmp_path, monkeypatch):
    def attempt(bench, task, what, **keys):
        outcome = original(bench, task, what, **keys)
        return outcome if bench.builds < 3 else type(outcome)(task.cell("error", "The connection was lost."))

    original = Bench.attempt
    monkeypatch.setattr(Bench, "attempt", attempt)
    model = models.chain(tmp_path / "m.onnx", "Sigmoid", length=12, at=3)
    with pytest.raises(TargetError, match="connection was lost"):
        command("reduce", model, *lab({"kind": "wrong", "op": "Sigmoid"}), "-o", "small.onnx")
    assert "Sigmoid" in ops(tmp_path / "small.onnx")
    assert len(ops(tmp_path / "small.onnx")) < 13


def test_it_never_writes_over_the_model_and_writes_nothing_for_a_good_cell(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", length=3)
    (tmp_path / "link.onnx").symlink_to(model)
    with pytest.raises(UsageError, match="one of the files that this cell is made from"):
        command("reduce", model, *lab(), "-o", "link.onnx")
    with pytest.raises(TargetError, match="does not fail"):
        command("reduce", model, *lab(), "-o", "small.onnx")
    assert not list(tmp_path.glob("small*"))
