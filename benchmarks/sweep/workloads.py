"""The models that the sweeps are timed on. Their shapes are fixed, so that every tool builds the same engine."""

import numpy as np
import onnxruntime

from matrix.model.builder import Builder


def convolutional(seed, widths, size):
    b = Builder(seed=seed)
    x, channels = b.input("x", [1, 3, size, size]), 3
    for width in widths:
        x = b.node("Relu", b.conv(x, channels, width, stride=2))
        x = b.node("Relu", b.node("Add", x, b.conv(b.node("Relu", b.conv(x, width, width)), width, width)))
        channels = width
    b.output(b.linear(b.node("Flatten", b.node("GlobalAveragePool", x)), channels, 10, output="y"), [1, 10])
    return b


def dense(seed, width):
    b = Builder(seed=seed)
    x = b.input("x", [4, width])
    b.output(b.linear(b.node("Relu", b.linear(x, width, 2 * width)), 2 * width, 10, output="y"), [4, 10])
    return b


def attention(seed, width):
    b = Builder(seed=seed)
    x = b.input("x", [1, 16, width])
    query, key, value = (b.linear(x, width, width) for _ in range(3))
    shares = b.node("Softmax", b.node("MatMul", query, b.node("Transpose", key, perm=[0, 2, 1])), axis=-1)
    b.output(b.node("MatMul", shares, value, output="y"), [1, 16, width])
    return b


def small(count):
    """Convolutional, dense and attention models in turn, no two alike."""
    kinds = (lambda seed, width: convolutional(seed, [width], 32), dense, attention)
    return [kinds[index % 3](index, 16 + 8 * index) for index in range(count)]


def residual(index, seed=0):
    """A four-stage residual network on a 224-pixel image."""
    return convolutional(seed, [(32 + 16 * index) << stage for stage in range(4)], 224)


def save(builder, path):
    """Beside the model goes the floor's reference."""
    builder.save(path)
    session = onnxruntime.InferenceSession(path)
    x = np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)
    np.savez(f"{path}.npz", x=x, y=session.run(None, {"x": x})[0])
    return path
