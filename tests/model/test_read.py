import gzip
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

from matrix.errors import UsageError
from matrix.model.builder import Builder
from matrix.model.convert import convert
from matrix.model.lint import lint
from matrix.model.read import describe, read_model, write_named

X = {"x": np.ones((1, 64), np.float32)}


def facts_of(path):
    return describe(read_model(path), path)


def small():
    b = Builder()
    b.output(b.node("Relu", b.linear(b.input("x", [1, 64]), 64, 64, name="dense"), name="relu"))
    return b


@pytest.fixture
def external(tmp_path):
    """Writes a model whose weights are in weights.bin, and that looks for them at `location`."""

    def write(location="weights.bin"):
        (tmp_path / "home").mkdir(exist_ok=True)
        model, path = small().model(), tmp_path / "home/m.onnx"
        onnx.save(model, path, save_as_external_data=True, location="weights.bin")
        model.graph.initializer[0].external_data[0].value = str(location)
        path.write_bytes(model.SerializeToString())
        return path

    return write


def test_facts(examples):
    facts = facts_of(examples["transformer"])
    assert [(i.name, i.dtype, i.shape, i.role, i.limit) for i in facts.inputs] == [
        ("input_ids", "int64", ("batch", "sequence"), "index", 1000),
        ("attention_mask", "int64", ("batch", "sequence"), "mask", None),
    ]
    assert (facts.opset, facts.precision, facts.positions, facts.renamed) == (13, "fp32", 128, False)
    assert facts_of(examples["quantized"]).precision == "int8"


def test_weights_that_are_only_stored_in_fp16_do_not_make_it_an_fp16_model(save):
    b = Builder()
    weights = b.node("Cast", b.constant(np.ones((4, 4)), "float16"), to=TensorProto.FLOAT)
    assert facts_of(save(b, b.node("MatMul", b.input("x", [4, 4]), weights))).precision == "fp32"


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    b = Builder()
    b.output(b.linear(b.input("x", [1, 2]), 2, 2))
    data, path = b.model().SerializeToString(), tmp_path / "cut.onnx"
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(UsageError, match=r"cut\.onnx: the (ONNX )?file is (cut off|empty).* again"):
            read_model(path)


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, data):
    b = Builder()
    b.output(b.node("Gather", b.qdq(b.weights(2, 2), 0.1), b.input("ids", ["n"], "int64")))
    content = bytearray(b.model().SerializeToString())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.getbasetemp() / "damaged.onnx").write_bytes(content)
    try:
        lint(read_model(path), path)
        assert all(isinstance(node.name, str) for node in facts_of(path).nodes)
    except UsageError as error:
        assert str(error).startswith(f"{path}: ")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}, protocol=5), "PyTorch checkpoint"),
        (gzip.compress(b"model"), "gzip"),
        (b"ftrt" + bytes(60), "TensorRT engine"),
        (b"\x40" + bytes(7) + b'{"weight":{}}', "safetensors"),
        (b"just some words\n", "not an ONNX model"),
    ],
)
def test_other_formats_are_named(tmp_path, content, cause):
    (path := tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(UsageError, match=f"m.onnx: .*{cause}"):
        read_model(path)


def test_a_zip_a_folder_a_missing_file_and_a_huge_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    with (tmp_path / "huge.onnx").open("wb") as stream:
        stream.truncate(2**31)
    causes = {"m.pt": "zip archive", ".": "Is a directory", "gone.onnx": "No such file", "huge.onnx": "external data"}
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            read_model(tmp_path / name)


def test_external_weights_travel_with_their_model(external, infer, tmp_path):
    path = external()
    assert facts_of(path).weight_files == ("weights.bin",)
    np.testing.assert_array_equal(infer(write_named(path, tmp_path / "copy"), X), infer(path, X))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "is missing. Copy it into"), (bytes(100), "has 100 bytes .* 16,384"), (b"version https://git-lfs", "LFS")],
)
def test_a_missing_or_short_weights_file(external, content, cause):
    weights = (path := external()).with_name("weights.bin")
    weights.unlink()
    if content:
        weights.write_bytes(content)
    with pytest.raises(UsageError, match=f"m.onnx: its weights file weights.bin .*{cause}"):
        read_model(path)


@pytest.mark.parametrize("location", ["../other.bin", "sub/../../other.bin", "absolute", "link.bin"])
def test_weights_outside_the_folder_are_never_read(external, tmp_path, location):
    (other := tmp_path / "other.bin").write_bytes(bytes(20_000))
    path = external(other if location == "absolute" else location)
    path.with_name("link.bin").symlink_to(other)
    for use in (read_model, lambda path: convert(path, "fp16", tmp_path / "out")):
        with pytest.raises(UsageError, match="outside the model's folder"):
            use(path)


def test_a_model_hubs_cache_of_links(external, infer, tmp_path):
    path = external()
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "weights.bin"):
        (snapshot / name).symlink_to(path.with_name(name))
    for precision in ("fp16", "int8"):
        converted = convert(snapshot / "m.onnx", precision, tmp_path / precision, batches=lambda: [X])
        np.testing.assert_allclose(infer(converted, X), infer(path, X), atol=0.05)


def test_nodes_get_names_of_their_own_and_an_order(tmp_path):
    model = small().model()
    for node, name in zip(model.graph.node, ["", "twin", "twin"], strict=True):
        node.name = name
    model.graph.node.reverse()
    onnx.save(model, path := tmp_path / "m.onnx")
    facts = facts_of(path)
    assert facts.renamed and [node.op for node in facts.nodes] == ["MatMul", "Add", "Relu"]
    assert len({node.name for node in facts.nodes} - {""}) == 3
    named = facts_of(write_named(path, tmp_path / "named"))
    assert named.nodes == facts.nodes and not named.renamed


@pytest.mark.parametrize(("source", "cause"), [("relu_out", "has a cycle"), ("ghost", "reads ghost")])
def test_a_graph_that_cannot_run(save, source, cause):
    b = small()
    b.graph.node[0].input[0] = source
    with pytest.raises(UsageError, match=cause):
        read_model(save(b))


def test_a_long_graph_needs_no_recursion(save, tmp_path):
    b = Builder()
    x, gain = b.input("x", ["batch", 4]), b.constant(2)
    for _ in range(2500):
        x = b.node("Identity", b.node("Mul", x, gain))
    b.graph.node.reverse()
    path = convert(save(b, x), "fp16", tmp_path / "out")
    assert len(facts_of(path).nodes) == 5002 and lint(read_model(path), path) == []
