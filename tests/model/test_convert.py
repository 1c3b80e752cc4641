import struct

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from matrix.errors import UsageError
from matrix.model.builder import Builder
from matrix.model.conversion.calibration_cache import read_cache
from matrix.model.convert import Unconvertible, convert
from matrix.model.graph import Graph
from matrix.model.inputs import calibration_batches, make_inputs
from matrix.model.lint import lint
from matrix.model.read import describe, read_model

FP32, FP16, BF16 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
X = {"x": np.random.RandomState(0).uniform(-1, 1, (4, 8)).astype(np.float32)}


def distance(got, want):
    return np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want)


def valid(path):
    model = onnx.load(path)
    for item in model.graph.output:  # the checker wants a shape, which these tests leave to inference
        item.type.tensor_type.ClearField("shape")
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    return Graph(model)


def type_of(graph, node):
    """The type of a node's first input."""
    return graph.types[graph.protos[node].input[0]].elem_type


def quantized_nodes(graph):
    products = [node for node in graph.nodes if node.op in ("Conv", "MatMul", "Gemm")]
    return [node.name for node in products if all(graph.source(name, {"DequantizeLinear"}) for name in node.inputs[:2])]


def exactly(path, feed):
    """ONNX Runtime computes some FP16 nodes in FP32, which hides overflows. ONNX's evaluator does not."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(str(path)).run(None, feed)[0]


def mlp(opset=13):
    b = Builder(opset)
    hidden = b.node("Relu", b.linear(b.input("x", [4, 8]), 8, 256, name="up"), name="relu")
    b.output(b.linear(hidden, 256, 8, name="down", output="y"), [4, 8])
    return b


@pytest.mark.parametrize("name", ["classifier", "transformer", "detector"])
@pytest.mark.parametrize(("precision", "limit"), [("fp16", 1e-3), ("bf16", 1e-2), ("int8", 0.03), ("int8+fp16", 0.03)])
def test_examples_keep_their_interface_and_their_answers(examples, planned, infer, tmp_path, name, precision, limit):
    facts, spec, plan = planned(examples[name])
    path = convert(spec.path, precision, tmp_path / "a", batches=lambda: calibration_batches(facts, spec, plan, 0))
    assert [item.name for item in path.parent.iterdir()] == ["model.onnx"]
    onnx.checker.check_model(path, full_check=True)
    model = read_model(path)
    after = describe(model, path)
    assert (after.inputs, after.outputs) == (facts.inputs, facts.outputs)
    assert {node.name for node in after.nodes} >= {node.name for node in facts.nodes}
    assert not after.renamed
    assert (after.precision, after.compute) == (precision[:4], "fp32" if precision == "int8" else precision[-4:])
    assert lint(model, path) == []
    if precision == "bf16":  # ONNX Runtime has no kernels for it
        path = convert(path, "fp32", tmp_path / "b")
    feed = make_inputs(facts, spec, plan.cases[-1], 0)
    assert 0 < distance(infer(path, feed), infer(spec.path, feed)) < limit


def test_int8_is_symmetric_with_float_biases(examples, planned, tmp_path):
    facts, spec, plan = planned(examples["classifier"])
    graph = valid(convert(spec.path, "int8", tmp_path, batches=lambda: calibration_batches(facts, spec, plan, 0)))
    assert quantized_nodes(graph) == ["stem", "block1/conv1", "block1/conv2", "block2/conv1", "block2/conv2", "head"]
    for node in graph.nodes:
        if node.op == "DequantizeLinear":
            zero = numpy_helper.to_array(graph.constant(node, 2))
            assert zero.dtype == np.int8 and not zero.any()
        if node.op == "Conv":
            assert graph.constant(node, 2).data_type == FP32
            assert graph.constant(graph.producer[node.inputs[1]], 1).dims == [16]
    assert graph.source(graph.protos["block1/add"].input[0], {"DequantizeLinear"})


def test_a_quantized_model_converts_only_its_float_part(examples, tmp_path):
    graph = valid(convert(examples["quantized"], "int8+fp16", tmp_path))
    assert quantized_nodes(graph) == ["conv1", "conv2"]
    assert type_of(graph, "conv1") == type_of(graph, "conv2/relu") == FP16
    assert sum(node.op == "Cast" for node in graph.nodes) == 2


def test_no_cast_comes_between_a_dq_and_a_kept_node(examples, tmp_path):
    graph = valid(convert(examples["quantized"], "int8+fp16", tmp_path, keep={"conv2": "fp32"}))
    assert quantized_nodes(graph) == ["conv1", "conv2"]
    assert (type_of(graph, "conv1"), type_of(graph, "conv2")) == (FP16, FP32)


def test_a_scale_too_small_for_fp16_keeps_its_layer_in_fp32(save, infer, tmp_path):
    b = Builder()
    weights = b.qdq(b.weights(8, 8, scale=1e-7), 3e-9)
    path = save(b, b.node("MatMul", b.qdq(b.node("Relu", b.input("x", [4, 8])), 0.0078125), weights, name="product"))
    converted = convert(path, "int8+fp16", tmp_path / "out")
    assert quantized_nodes(valid(converted)) == ["product"]
    assert distance(infer(converted, X), infer(path, X)) < 0.01


@pytest.mark.parametrize("narrow", ["fp16", "bf16"])
@pytest.mark.parametrize("wide", ["fp32", "tf32"])
def test_widening_leaves_no_narrow_arithmetic(save, tmp_path, narrow, wide):
    path = convert(convert(save(mlp()), narrow, tmp_path / "a"), wide, tmp_path / "b")
    assert {tensor.elem_type for tensor in valid(path).types.values()} == {FP32}


def test_a_model_with_fp16_inputs_keeps_them_in_every_precision(save, infer, tmp_path):
    b = Builder()
    weights = b.constant(np.random.RandomState(1).randn(8, 8), "float16")
    b.output(b.node("MatMul", b.input("x", [4, 8], "float16"), weights, name="product"), [4, 8], "float16")
    path, feed = save(b), {"x": X["x"].astype(np.float16)}
    for precision, inside in {"fp32": FP32, "int8": FP32, "int8+fp16": FP16, "fp16": FP16}.items():
        converted = convert(path, precision, tmp_path / precision, batches=lambda: [feed])
        assert type_of(valid(converted), "product") == inside
        got = infer(converted, feed)
        assert got.dtype == np.float16 and distance(got, infer(path, feed)) < 0.02


def overflowing():
    b = Builder()
    large = b.node("Mul", b.node("Mul", b.input("x", [4, 8]), b.constant(1000), name="a"), b.constant(1000), name="b")
    b.output(b.node("Relu", b.node("Div", b.reshape(large, 8, 4), b.constant(1000), name="c"), name="d"))
    return b


def test_an_overflow_shows_and_kept_nodes_cure_it(save, tmp_path):
    path = save(overflowing())
    assert np.isinf(exactly(convert(path, "fp16", tmp_path / "plain"), X)).any()
    cured = convert(path, "fp16", tmp_path / "cured", keep={"b": "fp32", "c": "fp32"})
    assert distance(exactly(cured, X), exactly(path, X)) < 1e-3
    assert [type_of(valid(cured), name) for name in "abcd"] == [FP16, FP32, FP32, FP16]


def test_kept_nodes_cure_a_model_that_is_written_in_fp16(save, tmp_path):
    path = save(overflowing())
    cured = convert(convert(path, "fp16", tmp_path / "a"), "fp16", tmp_path / "b", keep={"b": "fp32", "c": "fp32"})
    assert distance(exactly(cured, X), exactly(path, X)) < 1e-3


@pytest.mark.parametrize("precision", ["bf16", "int8+fp16"])
def test_what_the_author_of_an_fp16_model_left_in_fp32_stays_so(save, tmp_path, precision):
    half = convert(save(mlp()), "fp16", tmp_path / "a", keep={"relu": "fp32"})
    graph = valid(convert(half, precision, tmp_path / "b", batches=lambda: [X]))
    assert (type_of(graph, "up_bias"), type_of(graph, "relu")) == (BF16 if precision == "bf16" else FP16, FP32)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16", "int8", "int8+fp16"])
@pytest.mark.parametrize("kept", ["fp32", "fp16", "bf16", "int8"])
def test_any_layer_precision_goes_with_any_precision(save, tmp_path, precision, kept):
    graph = valid(convert(save(mlp()), precision, tmp_path / "out", keep={"up": kept}, batches=lambda: [X]))
    usual = {"fp16": FP16, "bf16": BF16, "int8+fp16": FP16}.get(precision, FP32)
    assert quantized_nodes(graph) == ["up"] * (kept == "int8") + ["down"] * precision.startswith("int8")
    assert type_of(graph, "up") == {"fp32": FP32, "fp16": FP16, "bf16": BF16, "int8": usual}[kept]
    assert type_of(graph, "down") == usual


def test_a_kept_node_does_not_read_its_siblings_quantized_input(save, tmp_path):
    b = Builder()
    x = b.input("x", [4, 8])
    shared = b.weights(8, 8)
    path = save(b, b.node("MatMul", x, shared, name="left"), b.node("MatMul", x, shared, name="right"))
    graph = valid(convert(path, "int8", tmp_path / "out", keep={"right": "fp32"}, batches=lambda: [X]))
    assert quantized_nodes(graph) == ["left"]
    assert list(graph.protos["right"].input) == ["x", shared]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_mask_of_the_lowest_float_keeps_its_meaning(save, tmp_path, precision):
    b = Builder()
    scores = b.node("MatMul", b.input("x", [4, 8]), b.weights(8, 8), name="scores")
    hidden = b.node("Sub", b.constant(1), b.node("Cast", b.input("mask", [4, 8], "int64"), to=FP32))
    penalty = b.node("Mul", hidden, b.constant(np.finfo(np.float32).min))
    path = save(b, b.node("Neg", b.node("Softmax", b.node("Add", scores, penalty)), name="after"))
    feed = X | {"mask": np.tril(np.ones((4, 8), np.int64), -1)}  # all of the first row is hidden
    converted = convert(path, precision, tmp_path / "out")
    assert distance(exactly(converted, feed), exactly(path, feed)) < 0.02
    assert type_of(valid(converted), "scores") == type_of(valid(converted), "after") != FP32


def test_an_epsilon_still_guards_its_division(save, tmp_path):
    b = Builder()
    x = b.node("Relu", b.input("x", [4, 8]))
    path = save(b, b.node("Div", x, b.node("Sqrt", b.node("Add", b.node("Mul", x, x), b.constant(1e-12)))))
    assert distance(exactly(convert(path, "fp16", tmp_path / "out"), X), exactly(path, X)) < 1e-2


@pytest.mark.parametrize("op", ["Add", "Concat"])
def test_a_constant_beyond_fp16_is_not_clamped(save, tmp_path, op):
    b = Builder()
    axis = {"axis": 0} if op == "Concat" else {}
    path = save(b, b.node(op, b.node("Relu", b.input("x", [4, 8])), b.constant([[1e6] * 8]), name="far", **axis))
    assert distance(exactly(convert(path, "fp16", tmp_path / "a"), X), exactly(path, X)) < 1e-6
    with pytest.raises(Unconvertible, match="far depends on constant_1, which fp16 cannot hold"):
        convert(path, "fp16", tmp_path / "b", keep={"far": "fp16"})


def test_sizes_that_are_computed_in_floats_stay_exact(save, tmp_path):
    b = Builder()
    x = b.node("Relu", b.input("x", ["n"]))
    size = b.node("Mul", b.node("Cast", b.node("Shape", x), to=FP32), b.constant([1.0]))
    path = save(b, b.node("Reshape", x, b.node("Cast", size, to=TensorProto.INT64)))
    assert exactly(convert(path, "fp16", tmp_path / "out"), {"x": np.ones(4099, np.float32)}).shape == (4099,)


def test_resize_keeps_its_scales_and_shared_weights_convert_once(save, infer, tmp_path):
    b = Builder()
    kernel = b.node("Constant", value=numpy_helper.from_array(np.full((2, 2, 1, 1), 0.3, np.float32)), name="kernel")
    x = b.node("Resize", b.node("Conv", b.input("x", [1, 2, 4, 4]), kernel), "", b.constant([1, 1, 2, 2]))
    path, feed = save(b, b.node("Conv", x, b.node("Identity", kernel))), {"x": X["x"].reshape(1, 2, 4, 4)}
    for precision in ("fp16", "int8+fp16"):
        converted = convert(path, precision, tmp_path / precision, batches=lambda: [feed])
        assert sum(node.op == "Cast" for node in valid(converted).nodes) == 2
        assert distance(infer(converted, feed), infer(path, feed)) < 0.02


def test_branches_are_converted_and_keep_their_types(save, infer, tmp_path):
    def branch(op):
        node = helper.make_node(op, ["outer", "w"], ["inner"], f"in_{op}")
        return helper.make_graph([node], op, [], [helper.make_tensor_value_info("inner", FP32, [4, 8])])

    b = Builder()
    b.node("Relu", b.input("x", [4, 8]), output="outer")
    b.constant(np.full(8, 0.3), name="w")
    path = save(b, b.node("If", b.input("c", [], "bool"), then_branch=branch("Mul"), else_branch=branch("Add")))
    converted = convert(path, "fp16", tmp_path / "out")
    assert type_of(valid(converted), "in_Mul") == FP16
    for condition in (True, False):
        feed = X | {"c": np.array(condition)}
        assert 0 < distance(infer(converted, feed), infer(path, feed)) < 1e-3
    with pytest.raises(Unconvertible, match="inside a loop or a branch"):
        convert(path, "fp32", tmp_path / "out", keep={"in_Mul": "int8"})


def test_a_plugin_keeps_its_types_and_what_follows_is_converted(save, tmp_path):
    b = Builder()
    custom = b.node("Warp", b.node("Relu", b.input("x", [4, 8])), name="plugin", domain="acme")
    graph = Graph(read_model(convert(save(b, b.linear(custom, 8, 8, name="after")), "fp16", tmp_path / "out")))
    assert (type_of(graph, "plugin"), type_of(graph, "after")) == (FP32, FP16)


def test_local_functions_are_converted(infer, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13, "local": 1]>
        g (float[4, 8] x) => (float[4, 8] y) { y = local.cube(x) }
        <domain: "local", opset_import: ["": 13]>
        cube (a) => (c) { b = Mul(a, a) c = Mul(b, a) }
    """)
    onnx.save(model, tmp_path / "m.onnx")
    assert 0 < distance(infer(convert(tmp_path / "m.onnx", "fp16", tmp_path / "out"), X), X["x"] ** 3) < 2e-3


def test_an_old_export_with_weights_among_its_inputs(infer, tmp_path):
    b = mlp(opset=9)
    b.graph.ClearField("output")
    b.output(b.node("Softmax", "y", name="softmax"), [4, 8])
    model = b.model()
    model.ir_version = 3
    model.graph.input.extend(helper.make_tensor_value_info(t.name, FP32, t.dims) for t in model.graph.initializer)
    onnx.save(model, path := tmp_path / "m.onnx")
    converted = convert(path, "int8+fp16", tmp_path / "out", batches=lambda: [X])
    assert "softmax" in valid(converted).protos
    assert distance(infer(converted, X), infer(path, X)) < 0.03


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", "int8+fp16"])
def test_external_weights_give_the_same_model(save, infer, tmp_path, precision):
    inline = save(mlp())
    (tmp_path / "source").mkdir()
    path = tmp_path / "source/model.onnx"
    onnx.save(mlp().model(), path, save_as_external_data=True, location="model.onnx.data", size_threshold=0)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    for _ in range(2):  # the second time over the first's files
        converted = convert(path, precision, tmp_path / "a", batches=lambda: [X])
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    moved = converted.parent.rename(tmp_path / "moved")
    assert describe(read_model(moved / "model.onnx"), path).weight_files == ("model.onnx.data",)
    expected = infer(convert(inline, precision, tmp_path / "b", batches=lambda: [X]), X)
    np.testing.assert_array_equal(infer(moved / "model.onnx", X), expected)


def test_weights_that_would_pass_the_file_limit_go_outside(save, infer, tmp_path, monkeypatch):
    narrow = convert(save(mlp()), "fp16", tmp_path / "a")
    monkeypatch.setattr("matrix.model.conversion.store.MAX_BYTES", narrow.stat().st_size)
    wide = convert(narrow, "fp32", tmp_path / "b")
    assert wide.stat().st_size < narrow.stat().st_size
    assert distance(infer(wide, X), infer(narrow, X)) < 1e-3


def test_a_model_is_never_converted_over_itself(save, tmp_path):
    with pytest.raises(UsageError, match="another folder"):
        convert(save(mlp(), name="model"), "fp16", tmp_path)


def cache_text(**ranges):
    lines = (f"{name}: {struct.pack('>f', reach / 127).hex()}\n" for name, reach in ranges.items())
    return "TRT-8601-EntropyCalibration2\n" + "".join(lines)


def test_a_cache_gives_the_scales_and_what_it_lacks_stays_float(save, tmp_path):
    (cache := tmp_path / "int8.cache").write_text(cache_text(x=2.54))
    graph = valid(convert(save(mlp()), "int8", tmp_path / "out", batches=lambda: [X], calibration_cache=cache))
    assert quantized_nodes(graph) == ["up"]
    assert numpy_helper.to_array(graph.constant(graph.consumers("x")[0], 1)) == np.float32(0.02)


def test_ranges_cover_every_batch(save, tmp_path):
    batches = [{"x": np.full((4, 8), value, np.float32)} for value in (1, -12.7, 2)]
    graph = valid(convert(save(mlp()), "int8", tmp_path / "out", batches=lambda: batches))
    assert numpy_helper.to_array(graph.constant(graph.consumers("x")[0], 1)) == pytest.approx(0.1)


def test_zero_weights_and_zero_inputs_get_a_positive_scale(save, tmp_path):
    b = Builder()
    path = save(b, b.node("MatMul", b.input("x", [4, 8]), b.constant(np.zeros((8, 8)))))
    converted = convert(path, "int8", tmp_path / "out", batches=lambda: [{"x": X["x"] * 0}])
    assert lint(read_model(converted), converted) == []


def test_caches_as_people_save_them(tmp_path):
    text = cache_text(**{"input:0": 127, "(Unnamed Layer* 0) [Convolution]_output": 254})
    (path := tmp_path / "c").write_text("\n" + text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert read_cache(path) == {"input:0": 127, "(Unnamed Layer* 0) [Convolution]_output": 254}


def test_real_caches(shared):
    assert read_cache(shared / "corpus/layers/trt7.0.calibration.cache")["inputTensor"] == pytest.approx(1, 1e-2)
    assert read_cache(shared / "corpus/layers/trt10.10.calibration.cache")["input"] == pytest.approx(21.95, 1e-2)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "not a calibration cache"), ('{"x": 1}', "not a calibration cache"), (cache_text(x=1)[:-4], "line 2 is cut")],
)
def test_a_bad_cache_is_a_usage_error(tmp_path, text, message):
    (path := tmp_path / "int8.cache").write_text(text)
    with pytest.raises(UsageError, match=f"int8.cache: .*{message}"):
        read_cache(path)


@pytest.mark.parametrize(
    ("name", "precision", "options", "reason"),
    [
        ("quantized", "fp16", {}, "needs the float model"),
        ("quantized", "fp32", {}, "needs the float model"),
        ("quantized", "fp8", {}, "needs the float model"),
        ("classifier", "fp8", {}, "FP8 Q/DQ"),
        ("classifier", "int8", {}, "needs calibration data"),
        ("classifier", "int8", {"batches": list}, "no calibration data"),
        ("classifier", "int8", {"batches": lambda: [{"image": np.full((1, 3, 32, 32), np.inf)}]}, "no finite range"),
        ("classifier", "int8", {"batches": lambda: [{"image": np.zeros(3)}]}, "ONNX Runtime cannot run it"),
        ("classifier", "fp16", {"keep": {"stm": "fp32"}}, "no node named stm"),
    ],
)
def test_what_cannot_be_done_is_refused(examples, tmp_path, name, precision, options, reason):
    with pytest.raises(Unconvertible, match=reason):
        convert(examples[name], precision, tmp_path, **options)
    assert not (tmp_path / "model.onnx").exists()


def test_a_conversion_that_would_change_nothing_is_refused(save, tmp_path):
    b = Builder()
    path = save(b, b.node("Mul", b.input("x", [4, 8]), b.constant(1e6, name="gain")))
    with pytest.raises(Unconvertible, match="gain is out of its range"):
        convert(path, "fp16", tmp_path / "out")
    with pytest.raises(Unconvertible, match="no convolution or matrix product"):
        convert(path, "int8", tmp_path / "out", batches=lambda: [X])
    (cache := tmp_path / "other.cache").write_text(cache_text(image=1))
    with pytest.raises(Unconvertible, match="a range for none"):
        convert(save(mlp()), "int8", tmp_path / "out", calibration_cache=cache)


STEP = st.tuples(
    st.sampled_from(["MatMul", "Add", "Tanh", "Identity", "Cast"]),
    st.integers(0, 9),
    st.sampled_from([None, None, "fp32", "fp16", "int8"]),
    st.booleans(),
)


@given(steps=st.lists(STEP, max_size=8), precision=st.sampled_from(["fp32", "fp16", "int8", "int8+fp16"]))
def test_any_graph_with_any_layer_precisions_stays_right(tmp_path_factory, infer, steps, precision):
    folder, b, keep = tmp_path_factory.mktemp("graph"), Builder(), {}
    tensors = [b.node("MatMul", b.input("x", [4, 8]), weights := b.weights(8, 8, scale=0.3))]
    for index, (op, other, kept, is_output) in enumerate(steps):
        second = {"MatMul": [weights], "Add": [tensors[other % len(tensors)]]}.get(op, [])
        tensors.append(b.node(op, tensors[-1], *second, name=f"n{index}", **({"to": FP32} if op == "Cast" else {})))
        keep |= {f"n{index}": kept} if kept else {}
        if is_output and index < len(steps) - 1:
            b.output(tensors[-1], [4, 8])
    b.output(tensors[-1], [4, 8])
    path = b.save(folder / "m.onnx")
    converted = convert(path, precision, folder / "out", keep=keep, batches=lambda: [X])
    onnx.checker.check_model(converted, full_check=True)
    assert distance(infer(converted, X), infer(path, X)) < 0.06
