import numpy as np
import onnx
import pytest

from matrix.model.builder import Builder
from matrix.model.reference import NoReference, read_reference, write_reference

X = np.random.default_rng(0).uniform(-1, 1, (2, 64)).astype(np.float32)


def reference(model, folder, feed=None):
    write_reference(model.save(folder / "model.onnx"), [feed or {"x": X}], folder / "reference")
    return read_reference(folder / "reference", 0)


def test_a_quantized_model_is_run_in_exact_arithmetic_and_without_its_quantization(tmp_path):
    b, weights = Builder(), np.full((64, 8), 1, np.float32)
    # Full-range products, whose pairs overflow the 16-bit sums of some CPUs' INT8 kernels.
    x = b.qdq(b.input("x", [2, 64]), 1 / 127, zero=128, dtype="uint8")
    b.output(b.node("MatMul", x, b.qdq(b.constant(weights), 1 / 127), output="y"))
    expected = reference(b, tmp_path)
    np.testing.assert_allclose(expected.outputs["y"], np.round(X * 127) / 127 @ weights, atol=1e-5)
    np.testing.assert_allclose(expected.float_outputs["y"], X @ weights, atol=1e-5)


def test_a_relu_that_was_folded_into_a_quantizer_stays_in_the_float_model(tmp_path):
    b = Builder()
    b.output(b.node("Identity", b.qdq(b.input("x", [2, 64]), 1 / 255, zero=-128), output="y"))
    np.testing.assert_array_equal(reference(b, tmp_path).float_outputs["y"], np.maximum(X, 0))


def test_an_fp16_model_is_run_in_fp32(tmp_path):
    b = Builder()
    large = b.node("Add", b.input("x", [2, 64], "float16"), b.constant(2048, "float16"))
    b.output(b.node("Sub", large, b.constant(2048, "float16"), output="y"), dtype="float16")
    expected = reference(b, tmp_path, {"x": np.float16(X)})
    assert expected.precision == "fp16"
    np.testing.assert_allclose(expected.outputs["y"], X, atol=1e-3)


@pytest.mark.parametrize("folder", [".", "links"])
def test_external_weights_are_found_for_an_edited_graph(tmp_path, folder):
    b = Builder()
    scores = b.node("MatMul", b.input("x", [2, 64]), b.constant(np.eye(64)))
    b.output(b.node("ArgMax", scores, axis=1, keepdims=0, output="y"), dtype="int64")
    onnx.save(b.model(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "links").mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "links" / name).symlink_to(tmp_path / name)
    write_reference(tmp_path / folder / "model.onnx", [{"x": X}], tmp_path / "reference")
    expected = read_reference(tmp_path / "reference", 0)
    assert list(expected.outputs) == ["y"]
    np.testing.assert_array_equal(expected.decisions["y"][0].inputs[0], X)


def test_an_unknown_operator_gives_no_reference(tmp_path):
    b = Builder()
    b.output(b.node("MyPlugin", b.input("x", [2, 64]), domain="custom"))
    with pytest.raises(NoReference, match="MyPlugin"):
        reference(b, tmp_path)


def test_one_case_that_cannot_run_leaves_the_others(tmp_path):
    b = Builder()
    b.output(b.reshape(b.input("x", ["batch", 64]), 128))
    write_reference(b.save(tmp_path / "model.onnx"), [{"x": X[:1]}, {"x": X}], tmp_path / "reference")
    with pytest.raises(NoReference, match="cannot run"):
        read_reference(tmp_path / "reference", 0)
    assert read_reference(tmp_path / "reference", 1).outputs


def test_a_model_that_draws_random_numbers_gives_no_reference(tmp_path):
    b = Builder()
    b.output(b.node("RandomNormalLike", b.input("x", [2, 64])))
    with pytest.raises(NoReference, match="random"):
        reference(b, tmp_path)
