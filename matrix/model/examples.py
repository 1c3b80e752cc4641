"""The demo's models: small, seeded and healthy."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from matrix.model.builder import Builder


def write_examples(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    makers = (classifier, quantized, transformer, detector)
    return [make().save(folder / f"{make.__name__}.onnx") for make in makers]


def classifier() -> Builder:
    """A residual CNN with a dynamic batch."""
    b = Builder(seed=1)
    x = b.node("Relu", b.conv(b.input("image", ["batch", 3, 32, 32]), 3, 16, stride=2, name="stem"), name="stem/relu")
    for block in ("block1", "block2"):
        y = b.node("Relu", b.conv(x, 16, 16, name=f"{block}/conv1"), name=f"{block}/relu1")
        y = b.node("Add", x, b.conv(y, 16, 16, name=f"{block}/conv2"), name=f"{block}/add")
        x = b.node("Relu", y, name=f"{block}/relu2")
    x = b.node("Flatten", b.node("GlobalAveragePool", x, name="pool"), name="flatten")
    b.output(b.linear(x, 16, 10, name="head", output="logits"), ["batch", 10])
    return b


def quantized() -> Builder:
    """INT8 convolutions in Q/DQ form, which TensorRT-RTX builds from 1.7 on."""
    b = Builder(seed=2)
    x = b.input("image", ["batch", 16, 16, 16])
    for name, reach in (("conv1", 1.0), ("conv2", 4.0)):
        kernel = b.qdq(b.weights(16, 16, 3, 3, scale=0.1), np.full(16, 0.4 / 127), name=f"{name}/weights")
        x = b.qdq(x, reach / 127, name=f"{name}/input")
        x = b.node("Conv", x, kernel, b.weights(16, scale=0.1), name=name, kernel_shape=[3, 3], pads=[1] * 4)
        x = b.node("Relu", x, name=f"{name}/relu", output="features" if name == "conv2" else "")
    b.output(x, ["batch", 16, 16, 16])
    return b


def transformer(width: int = 32, heads: int = 4) -> Builder:
    """One encoder layer, with a dynamic batch and sequence, in operators that TensorRT 8 has."""
    b = Builder(seed=3)
    ids = b.input("input_ids", ["batch", "sequence"], "int64")
    mask = b.input("attention_mask", ["batch", "sequence"], "int64")
    zero, one = b.constant(0, "int64"), b.constant(1, "int64")
    positions = b.node("Range", zero, b.node("Gather", b.node("Shape", ids), one), one)
    words = b.node("Gather", b.weights(1000, width), ids, name="embed/words")
    x = b.node("Add", words, b.node("Gather", b.weights(128, width, scale=0.3), positions, name="embed/positions"))

    hidden = b.node("Sub", b.constant(1), b.node("Cast", mask, to=TensorProto.FLOAT))
    penalty = b.node("Unsqueeze", b.node("Mul", hidden, b.constant(-10000)), b.constant([1, 2], "int64"))

    def split_heads(name: str, order: list[int]) -> str:
        projected = b.linear(x, width, width, name=f"attention/{name}")
        return b.node("Transpose", b.reshape(projected, 0, 0, heads, width // heads), perm=order)

    query, key = split_heads("query", [0, 2, 1, 3]), split_heads("key", [0, 2, 3, 1])
    scores = b.node("Mul", b.node("MatMul", query, key, name="attention/scores"), b.constant((width // heads) ** -0.5))
    shares = b.node("Softmax", b.node("Add", scores, penalty), name="attention/softmax", axis=-1)
    mixed = b.node("MatMul", shares, split_heads("value", [0, 2, 1, 3]), name="attention/mix")
    mixed = b.reshape(b.node("Transpose", mixed, perm=[0, 2, 1, 3]), 0, 0, width)
    x = _normalize(b, b.node("Add", x, b.linear(mixed, width, width, name="attention/output")), "norm1")

    y = b.node("Relu", b.linear(x, width, 4 * width, name="mlp/up"), name="mlp/relu")
    x = _normalize(b, b.node("Add", x, b.linear(y, 4 * width, width, name="mlp/down")), "norm2")
    b.output(b.linear(x, width, width, name="head", output="embeddings"), ["batch", "sequence", width])
    return b


def detector() -> Builder:
    """Four box coordinates near 600 and four scores near 0.003 for each of 64 anchors, in one tensor."""
    b = Builder(seed=4)
    x = b.input("image", ["batch", 3, 64, 64])
    for index, channels in enumerate((3, 16, 16), 1):
        x = b.node(
            "Relu", b.conv(x, channels, 16, stride=2, name=f"backbone/conv{index}"), name=f"backbone/relu{index}"
        )

    def head(name: str, gain: float, shift: float) -> str:
        raw = b.reshape(b.conv(x, 16, 4, size=1, name=f"{name}/conv"), 0, 4, 64)
        logits = b.node("Add", b.node("Mul", raw, b.constant(gain), name=f"{name}/gain"), b.constant(shift))
        return b.node("Sigmoid", logits, name=f"{name}/sigmoid")

    boxes = b.node("Mul", head("boxes", 0.5, 0), b.constant(1200), name="boxes/scale")
    both = b.node("Concat", boxes, head("scores", 0.5, -5.8), name="concat", output="detections", axis=1)
    b.output(both, ["batch", 8, 64])
    return b


def _normalize(b: Builder, x: str, name: str) -> str:
    centred = b.node("Sub", x, b.node("ReduceMean", x, name=f"{name}/mean", axes=[-1]), name=f"{name}/centre")
    squares = b.node("Pow", centred, b.constant(2), name=f"{name}/square")
    variance = b.node("Add", b.node("ReduceMean", squares, name=f"{name}/variance", axes=[-1]), b.constant(1e-5))
    return b.node("Div", centred, b.node("Sqrt", variance, name=f"{name}/deviation"), name=f"{name}/divide")
