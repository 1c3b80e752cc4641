import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from matrix.errors import UsageError
from matrix.model.builder import Builder
from matrix.model.lint import MAX_FINDINGS, lint
from matrix.model.lint.releases import release_target
from matrix.model.read import read_model
from matrix.results.records import Target

RELEASES = ["7.0", "8.2", "8.5", "8.6", "10.3", "10.16", "11.4", "rtx-1.6", "rtx-1.7"]


def findings(path, *releases):
    return lint(read_model(path), path, [release_target(text) for text in releases])


@pytest.fixture
def only(save):
    """The one finding of a model."""

    def find(builder, *outputs, releases=()):
        (finding,) = findings(save(builder, *outputs), *releases)
        return finding

    return find


def start(opset=13):
    b = Builder(opset)
    return b, b.input("x", [8, 8])


def test_the_examples_are_clean(examples):
    for path in examples.values():
        assert findings(path) == findings(path, "8.5", "10.3", "11.4", "rtx-1.7") == []


def test_a_finding_about_a_release_names_the_targets_concerned(examples):
    targets = [
        Target(name="old", runtime="tensorrt-rtx", version="1.6.1.120"),
        Target(name="new", runtime="tensorrt-rtx", version="1.7.1.116"),
        Target(name="control", runtime="onnxruntime", version="1.5.0"),
        Target(name="orin", runtime="trtexec", version="8.5.2"),
        Target(name="down", problem="no route"),
    ]
    (finding,) = lint(read_model(examples["quantized"]), examples["quantized"], targets)
    assert (finding.rule, finding.nodes, finding.targets) == ("refused-quantization", ("conv1", "conv2"), ("old",))
    assert "TensorRT-RTX before 1.7" in finding.message


def test_siblings_with_unequal_scales(only):
    b, x = start()
    pairs = [b.qdq(x, 0.1, name="a"), b.qdq(x, 0.1, name="b"), b.qdq(b.node("Identity", x), 0.25, name="c")]
    finding = only(b, *pairs)
    assert (finding.rule, finding.nodes, finding.targets) == ("unequal-scales", ("a_q", "b_q", "c_q"), ())
    assert "(0.1, 0.25)" in finding.message


def test_siblings_with_equal_scales_are_clean(save):
    b, x = start()
    assert findings(save(b, b.qdq(x, 0.1), b.qdq(x, [0.1]))) == []


@pytest.mark.parametrize(("op", "attributes"), [("Add", {}), ("Concat", {"axis": 0})])
def test_only_some_inputs_quantized(only, op, attributes):
    b, x = start()
    finding = only(b, b.node(op, b.qdq(x, 0.1, name="in"), b.node("Relu", x, name="relu"), name="join", **attributes))
    assert (finding.rule, finding.nodes) == ("partly-quantized", ("join", "in_dq", "relu"))


def test_biases_and_the_residual_add_that_tensorrt_fuses_are_clean(save):
    b, x = start()
    shortcut = b.qdq(x, 0.1)
    layer = b.node("Add", b.node("MatMul", shortcut, b.qdq(b.weights(8, 8), 0.1)), b.weights(8))
    assert findings(save(b, b.node("Add", layer, shortcut), b.node("Add", shortcut, b.weights(8)))) == []


def test_doubled_pairs(only):
    b, x = start()
    finding = only(b, b.qdq(b.qdq(x, 0.1, name="a"), 0.1, name="b"))
    assert (finding.rule, finding.nodes) == ("doubled-qdq", ("a_q", "a_dq", "b_q", "b_dq"))


@pytest.mark.parametrize(
    ("options", "words", "concerned"),
    [
        ({"zero": 3}, "zero point", RELEASES),
        ({"scale": 0.0}, "not above 0", RELEASES),
        ({"dtype": "uint8"}, "UINT8", RELEASES[:-2]),
        ({"dtype": "int16"}, "INT16", RELEASES),
        ({"dtype": "float8_e4m3fn"}, "FLOAT8E4M3FN", RELEASES[:4]),
        ({"dtype": "int4"}, "INT4", RELEASES[:4]),
    ],
)
def test_refused_quantization(only, options, words, concerned):
    b, x = start(11)
    finding = only(b, b.qdq(x, **{"scale": 0.1, "name": "a"} | options), releases=RELEASES)
    assert (finding.rule, set(finding.nodes)) == ("refused-quantization", {"a_q", "a_dq"})
    assert list(finding.targets) == concerned and words in finding.message


def test_a_quantized_bias(only):
    b, x = start()
    bias = b.node("DequantizeLinear", b.constant([1] * 8, "int32"), b.constant(0.1), name="bias")
    finding = only(b, b.node("Add", x, bias))
    assert finding.nodes == ("bias",) and "INT32" in finding.message


def test_a_missing_zero_point_means_uint8(only):
    b, x = start()
    scale = b.constant(0.1)
    assert only(b, b.node("DequantizeLinear", b.node("QuantizeLinear", x, scale, name="q"), scale)).nodes == ("q",)


def test_a_quantized_convolution_needs_its_kernel_shape_on_old_releases(only):
    b = Builder()
    conv = b.node("Conv", b.qdq(b.input("x", [1, 2, 4, 4]), 0.1), b.qdq(b.weights(2, 2, 1, 1), 0.1), name="conv")
    finding = only(b, conv, releases=["8.5", "10.16"])
    assert (finding.nodes, finding.targets) == (("conv",), ("8.5",))


@pytest.mark.parametrize("value", [1e5, -1e5, [np.inf, np.nan, 7e4]])
def test_a_constant_beyond_fp16(only, value):
    b, x = start()
    finding = only(b, b.node("Mul", x, b.node("Identity", b.constant(value, name="gain")), name="scale"))
    assert (finding.rule, finding.nodes) == ("fp16-range", ("scale",)) and "gain" in finding.message


def test_constants_in_nodes_branches_and_weights_files_are_read(tmp_path):
    fill = numpy_helper.from_array(np.array([1e9], np.float32))
    inner = helper.make_node("Add", ["x", "far"], ["y"], "inner")
    body = helper.make_graph([inner], "body", [], [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)])
    b, x = start()
    b.constant(np.arange(400_000) / 5, name="far")
    b.output(b.node("If", b.input("c", [], "bool"), then_branch=body, else_branch=body, name="if"))
    b.output(b.node("Sub", x, b.node("ConstantOfShape", b.node("Shape", x), value=fill, name="fill"), name="sub"))
    onnx.save(b.model(), path := tmp_path / "m.onnx", save_as_external_data=True)
    first, second = findings(path)
    assert "inner" in first.nodes and "79999.8" in first.message
    assert second.nodes == ("sub", "fill")


def test_masks_bounds_and_open_ends_are_clean(save):
    b, x = start()
    lowest, highest = b.constant(np.finfo(np.float32).min), b.constant(np.finfo(np.float32).max)
    masked = b.node("Softmax", b.node("Add", x, b.node("Where", b.input("m", [8, 8], "bool"), b.constant(0), lowest)))
    end = b.node("Unsqueeze", b.constant(2**63 - 1, "int64"), b.constant([0], "int64"))
    clipped = b.node("Clip", b.node("Mul", masked, b.constant(65504)), lowest, highest)
    assert findings(save(b, b.node("Slice", clipped, b.constant([1], "int64"), end))) == []


@pytest.mark.parametrize("value", [2**31, -(2**31) - 1, 2**63 - 1])
def test_int64_beyond_int32(save, value):
    b = Builder(11)
    b.output(
        b.node("Add", b.input("x", [1], "int64"), b.constant([2**31 - 1, value], "int64"), name="add"), None, "int64"
    )
    path = save(b)
    (finding,) = findings(path)
    assert (finding.rule, finding.nodes, finding.targets) == ("int32-range", ("add",), ())
    assert f"value {value}," in finding.message and "TensorRT before 9.0" in finding.message
    assert findings(path, *RELEASES)[0].targets == ("7.0", "8.2", "8.5", "8.6")
    assert findings(path, "10.3") == []


@pytest.mark.parametrize(
    ("op", "concerned", "by_default"),
    [
        ("LayerNormalization", ["7.0", "8.2", "8.5"], False),
        ("NonZero", ["7.0", "8.2", "rtx-1.6", "rtx-1.7"], True),
        ("EfficientNMS_TRT", ["rtx-1.6", "rtx-1.7"], True),
        ("Det", RELEASES, True),
        ("Warp", RELEASES, True),
    ],
)
def test_operators(save, op, concerned, by_default):
    b, x = start(11)
    path = save(b, b.node(op, b.node(op, x, name="a"), name="b"))
    (finding,) = findings(path, *RELEASES)
    assert (finding.rule, finding.nodes, list(finding.targets)) == ("unsupported-operator", ("a", "b"), concerned)
    assert bool(findings(path)) == by_default


def test_an_opset_is_too_new_only_if_the_models_operators_changed(save):
    b, x = start(18)
    path = save(b, b.node("ReduceMean", b.node("Relu", x, name="relu"), name="mean"))
    assert findings(path) == []
    (finding,) = findings(path, "8.5", "10.3")
    assert (finding.rule, finding.nodes, finding.targets) == ("opset-too-new", ("mean",), ("8.5",))
    b, x = start(18)
    assert findings(save(b, b.node("Relu", x)), "8.5") == []


def test_an_opset_from_the_future(tmp_path):
    b, x = start()
    b.output(b.node("Relu", x, name="relu"))
    model = b.model()
    model.opset_import[0].version = 99
    onnx.save(model, path := tmp_path / "m.onnx")
    assert [(item.rule, item.nodes) for item in findings(path)] == [("opset-too-new", ("relu",))]


def test_many_findings_fold_and_keep_their_nodes(save):
    b, x = start()
    for index in range(300):
        x = b.node("Mul", x, b.constant(1e6), name=f"n{index}")
    found = findings(save(b, x))
    assert len(found) == MAX_FINDINGS + 1 and found[-1].message == "And 200 more."
    assert len({node for finding in found for node in finding.nodes}) == 300


@pytest.mark.parametrize("text", ["8.5.3.1", "trt-8.5", "TensorRT 8.5", "rtx-1.6", "TensorRT-RTX 1.6.1.120", "rtx1.6"])
def test_release_spellings(text):
    target = release_target(text)
    assert (target.runtime, target.version[:3]) in {("tensorrt", "8.5"), ("tensorrt-rtx", "1.6")}


@pytest.mark.parametrize("text", ["", "latest", "10", "1.6", "rtx-8.5", "6.0"])
def test_what_is_no_release(text):
    with pytest.raises(UsageError, match="is not a release"):
        release_target(text)


def test_the_command(cli, examples, save):
    assert json.loads(cli("lint", *examples.values(), "--json").stdout) == {"findings": []}
    done = cli("lint", examples["quantized"], "--release", "rtx-1.6", "--release", "8.5", "--json", expect=1)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["nodes"], finding["targets"]) == (["conv1", "conv2"], ["rtx-1.6"])
    assert finding["model"] == str(examples["quantized"])
    b, x = start()
    text = cli("lint", save(b, b.node("Det", x, name="a\x1b[2Jb")), expect=1).stdout
    assert "1 finding" in text and "unsupported-operator" in text and "\x1b" not in text
    assert "gone.onnx" in cli("lint", "gone.onnx", expect=2).stderr


def test_a_target_that_does_not_answer_is_no_clean_result(cli, examples, tmp_path):
    (tmp_path / "hosts.toml").write_text(f'[targets.broken]\npython = "{tmp_path}/no-python"\n')
    assert "not judged for broken" in cli("lint", examples["classifier"], "--hosts", "hosts.toml", expect=3).stderr
