"""Cutting and searching, with no target."""

from itertools import count

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.investigate.sameness import Fault
from matrix.investigate.search import boundary, minimize, narrow
from matrix.model import examples
from matrix.model.builder import Builder
from matrix.model.cases import plan_cases
from matrix.model.cut import Cutter, save_cut
from matrix.model.cut_graph import CutGraph
from matrix.model.cut_values import reference_values
from matrix.model.inputs import make_inputs
from matrix.model.read import describe
from matrix.results.records import Cell, Node
from matrix.spec.sweep import ModelSpec
from tests.investigate import models


def open_cutter(path):
    graph, spec, numbers = CutGraph(path), ModelSpec(path=path), count()
    facts = describe(graph.model, path)
    cases = [make_inputs(facts, spec, case, 0) for case in plan_cases(facts, spec).cases]

    def scratch():
        (folder := path.parent / f"values-{next(numbers)}").mkdir()
        return folder

    values = reference_values(graph, cases, scratch)
    return Cutter(graph, values), values


def run(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
        1,
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((output.name for output in model.graph.output), session.run(None, feed), strict=True))


@pytest.mark.parametrize("make", [examples.transformer, examples.quantized, examples.detector])
def test_any_cut_is_a_valid_model_that_gives_the_reference_values(tmp_path, make):
    cutter, values = open_cutter(make().save(tmp_path / "model.onnx"))
    random, tried = np.random.default_rng(0), 0
    for _ in range(15):
        nodes = cutter.complete(name for unit in cutter.graph.units() if random.random() < 0.5 for name in unit)
        if nodes:
            cut, tried = cutter.cut(nodes), tried + 1
            onnx.checker.check_model(cut.model, full_check=True)
            ops = [node.op_type for node in cut.model.graph.node]
            assert ops.count("QuantizeLinear") == ops.count("DequantizeLinear")
            for feed, case in zip(cut.feeds, values, strict=True):
                for name, got in run(cut.model, feed).items():
                    np.testing.assert_allclose(got, case[name], rtol=1e-3, atol=1e-4)
    assert tried > 10


def test_a_shape_that_varies_is_computed_and_one_that_does_not_is_a_constant(tmp_path):
    b = Builder()
    x = b.input("x", ["batch", 6])
    b.output(b.node("Reshape", b.node("Relu", x, name="relu"), b.node("Shape", x, name="shape"), name="reshape"))
    cutter, values = open_cutter(b.save(tmp_path / "model.onnx"))
    assert cutter.complete(["reshape"]) == {"shape", "reshape"}
    fixed = Cutter(cutter.graph, values[-1:], static=True)
    model = fixed.cut(fixed.complete(["reshape"])).model
    assert [onnx.numpy_helper.to_array(tensor).tolist() for tensor in model.graph.initializer] == [[4, 6]]


def test_values_stop_at_an_operator_that_the_reference_lacks(tmp_path):
    cutter, values = open_cutter(models.chain(tmp_path / "m.onnx", "Mine", length=8, at=4, domain="acme"))
    assert [name for name in values[0] if name != "x"] == ["n0_out", "n1_out", "n2_out", "n3_out"]
    assert cutter.complete(["n5"]) == {"culprit", "n4", "n5"}


def test_a_cut_takes_its_own_external_weights_along(tmp_path):
    path = models.chain(tmp_path / "m.onnx", length=7)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    cutter, values = open_cutter(path)
    cut = cutter.cut({"n3"})
    model = onnx.load(save_cut(cut.model, path, tmp_path / "cut.onnx"), load_external_data=False)
    np.testing.assert_allclose(run(model, cut.feeds[0])["n3_out"], values[0]["n3_out"], atol=1e-5)
    assert len(model.graph.initializer) == 2


@given(st.sets(st.integers(0, 199), min_size=1, max_size=4))
def test_the_searches_end_at_exactly_what_is_needed(needed):
    stretch = narrow(range(200), needed.issubset)
    assert stretch == list(range(min(needed), max(needed) + 1))
    assert minimize(stretch, needed.issubset) == sorted(needed)


@given(st.integers(1, 99), st.sets(st.integers(1, 99)))
def test_a_boundary_steps_over_what_gives_no_answer(first_bad, silent):
    known = [number for number in range(101) if number not in silent]
    found = boundary(0, 100, lambda number: None if number in silent else number >= first_bad)
    assert found == (max(n for n in known if n < first_bad), min(n for n in known if n >= first_bad))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            "No implementation for {ForeignNode[/a/Conv.../b/Add]}.",
            "No implementation for {ForeignNode[/b/Add]}.",
            True,
        ),
        ("No implementation for node /a/Conv + PWN(/b/Add).", "No implementation for node /a/Conv.", True),
        ("No implementation for {ForeignNode[/a/Conv.../b/Add]}.", "No implementation for /b/Add.", True),
        ("Tensor __mye12 needs 4096 bytes at 0x7f00", "Tensor __mye7 needs 64 bytes at 0x7fab", True),
        ("Det node /a/Conv: not supported", "NonZero node /a/Conv: not supported", False),
        ("CHECK(dtype == float16) failed", "CHECK(dtype == float32) failed", False),
    ],
)
def test_a_failure_is_the_same_whatever_nodes_and_figures_it_names(one, other, same):
    def cell(message):
        return Cell(model="m", precision="fp32", variant="v", target="t", status="failed", message=message)

    nodes = [Node("/a/Conv", "Conv", ("x",), ("y",)), Node("/b/Add", "Add", ("y",), ("z",))]
    assert Fault(cell(one), nodes).shows_in(cell(other)) == same
