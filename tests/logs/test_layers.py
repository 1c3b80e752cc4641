import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.analysis.layers import align, align_many, breakdown, precisions_used, read_layers
from matrix.analysis.trtexec import read_profile
from matrix.results import codec
from matrix.results.records import Layer, Node

GRAPH = [Node(name, "Conv", (f"t{n}",), (f"t{n + 1}",)) for n, name in enumerate(["a", "b, c", "d", "e", "f"])]


def entry(name, source, result, form="Row major linear FP32", kind="CaskConvolution", **more):
    def tensors(tensor):
        return [{"Name": tensor, "Dimensions": [1, -1], "Format/Datatype": form}]

    return {"Name": name, "LayerType": kind, "Inputs": tensors(source), "Outputs": tensors(result), **more}


def engine(*entries, **more):
    return read_layers(inspector={"Layers": list(entries)}, graph=GRAPH, **more)


def from_text(tmp_path, text):
    (tmp_path / "log").write_text(text)
    return read_layers(log=tmp_path / "log")


def real(shared, name):
    times = shared / f"corpus/layers/{name}.profile.json"
    inspector = json.loads((shared / f"corpus/layers/{name}.layers.json").read_text())
    return read_layers(inspector=inspector, times=read_profile(times) if times.exists() else None)


def test_real_engines_align_through_their_fusions(shared):
    rows = align(real(shared, "trt8-a100-resnet-fp16"), real(shared, "trt8-a100-resnet-fp32"))
    assert rows[0].nodes == ("Conv_0", "Relu_1")
    assert all(row.left and row.right for row in rows)
    assert {"precision", "tactic", "kernel"} <= set(rows[0].differences)

    old, new = (real(shared, f"trt{v}-rtxpro6000-yolov8s-fp16-excerpt") for v in ("10.13", "11.3"))
    last = align(old, new)[-1]
    assert last.nodes == ("/model.1/conv/Conv", "/model.1/act/Sigmoid", "/model.1/act/Mul")
    assert "fusion" in last.differences and "tactic" in last.unknown


def test_a_real_quantized_engine_shows_its_reformats(shared):
    found = breakdown(real(shared, "trt8-mobilenet-qat"))
    assert list(found.shares) == ["int8", "reformat", "fp32"]
    assert sum(found.shares.values()) == pytest.approx(1)
    assert [layer.name for layer in found.floating] == ["GlobalAveragePool_843"]


def test_names_alone_are_no_evidence_of_precision(shared):
    layers = real(shared, "trt8.5-orin-yolo-int8-names-only")
    assert precisions_used(layers) == {}
    assert all("precision" in row.unknown and not row.differences for row in align(layers, layers))


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("trt8.0-gtx1070-mnist-fp32-verbose", 10, ("Conv__25", "Relu")),
        ("trt8.5-rtx3080-sample-verbose", 3, ("/linear/MatMul",)),
        ("trt8.6-rtx3090-mnist-fp16-verbose", 15, ("Conv-1", "ReLU-2")),
        ("trt10.14-rtx6000ada-mnist-fp16-verbose", 16, ("node_conv2d", "node_relu")),
        ("trt10.16-h100-mnist-dumplayerinfo", 9, ("node_conv2d", "node_relu")),
    ],
)
def test_layers_in_real_logs(shared, name, count, first):
    layers = read_layers(log=shared / f"corpus/logs/{name}.log")
    convolution = next(layer for layer in layers if "Convolution" in layer.kind)
    assert (len(layers), convolution.nodes) == (count, first)
    assert convolution.tactic and convolution.precision and convolution.outputs[0].shape


def test_the_last_table_counts(tmp_path):
    def table(kind):
        layer = f"Layer(Scale): s, Tactic: -1, x[{kind}(-2,3)] -> y[{kind}(-2,3)]"
        return f"[TensorRT] VERBOSE: Engine Layer Information:\n[TensorRT] VERBOSE: {layer}\n[TensorRT] INFO: Done\n"

    (layer,) = from_text(tmp_path, table("Float") + table("Int8"))
    assert (layer.precision, layer.tactic, layer.inputs[0].shape) == ("int8", "0xffffffffffffffff", (-1, 3))


def test_a_jetson_says_what_runs_on_the_dla(tmp_path):
    lines = ["--- Layers Running on DLA ---", "[DlaLayer] {ForeignNode[a...d]}", "[GpuLayer] POOLING: e"]
    layers = from_text(tmp_path, "".join(f"[01/05/2027-20:00:00] [I] [TRT] {line}\n" for line in lines))
    assert [(layer.nodes, layer.device) for layer in layers] == [(("a", "d"), "DLA"), (("e",), "GPU")]


def test_a_compiled_subgraph_covers_the_nodes_between_its_ends():
    opaque = engine(entry("a", "t0", "t1"), entry("{ForeignNode[b, c...f]}", "t1", "t5", kind="Myelin"))
    assert (opaque[1].nodes, opaque[1].precision) == (("b, c", "d", "e", "f"), None)
    plain = engine(entry("a", "t0", "t1"), entry("PWN(b, c, d)", "t1", "t3"), entry("e + f", "t3", "t5"))
    same, fused = align(opaque, plain, GRAPH)
    assert (same.differences, fused.differences, len(fused.right)) == ((), ("fusion",), 2)
    assert "precision" in fused.unknown


def test_the_selector_fills_in_what_names_leave_out():
    chosen = [{"name": "a", "tactic": -2, "inputs": [{"dtype": "HALF", "format": "HWC8"}], "outputs": []}]
    (layer,) = engine("a", selector=chosen, times={"a": 0.5})
    assert (layer.precision, layer.inputs[0].format, layer.time_ms) == ("fp16", "hwc8", 0.5)
    assert layer.tactic == "0xfffffffffffffffe"


def test_a_reformat_joins_the_layer_that_it_serves():
    copy = entry("Reformatting CopyNode for Input Tensor 0 to d", "t2", "r", kind="Reformat")
    rows = align(engine(entry("a", "t0", "t1"), copy, entry("d", "r", "t3")), engine("a", "d"), GRAPH)
    assert [(row.nodes, row.differences) for row in rows] == [(("a",), ()), (("d",), ("reformat",))]


LAYERS = st.lists(
    st.builds(
        Layer,
        name=st.sampled_from("xyz"),
        nodes=st.lists(st.sampled_from("abcdef"), max_size=3, unique=True).map(tuple),
        reformat=st.booleans(),
        inputs=st.just(()),
        outputs=st.just(()),
    ),
    max_size=8,
)


@given(st.lists(LAYERS, min_size=1, max_size=3))
def test_every_layer_is_in_exactly_one_row(engines):
    groups = align_many(engines)
    for side, layers in enumerate(engines):
        assert sorted(id(layer) for group in groups for layer in group.layers[side]) == sorted(map(id, layers))
    assert not any(row.differences for row in align(engines[0], engines[0]))


KEYS = ["Layers", "Name", "name", "Inputs", "inputs", "Dimensions", "Metadata", "TacticValue", "Format", "LayerType"]
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
)


@given(DOCUMENTS)
def test_whatever_a_target_sends_can_be_stored(document):
    layers = read_layers(inspector=document, selector=document, times=document, graph=GRAPH)
    assert codec.load(list[Layer], codec.dump(layers)) == layers


def test_the_compilers_conversions_count_as_reformats():
    graph = [Node("q", "QuantizeLinear", ("x",), ("t",)), Node("conv", "Conv", ("t",), ("y",))]
    entries = [
        entry("__myl_MulMinMaxRounCast_myl0_0", "x", "t", "Float", "kgen", Metadata="[ONNX Layer: q]"),
        entry("conv_myl0_1", "t", "u", "Int8", "correlation", Metadata="[ONNX Layer: conv]"),
        entry("__myl_Tran_myl0_2", "u", "y", "Float", "kgen", Metadata=""),
    ]
    layers = read_layers(inspector=entries, graph=graph)
    assert [layer.reformat for layer in layers] == [True, False, True]
    assert precisions_used(layers) == {"int8": 1}
