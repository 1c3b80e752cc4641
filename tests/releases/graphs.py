"""Small models, each as its table in a sweep."""

from onnx import TensorProto

from matrix.model.builder import Builder


def _saved(builder, folder, name, **table):
    return {"path": builder.save(folder / f"{name}.onnx"), **table}


def _batches(name="x", rest="3x8x8"):
    return {name: {"min": f"1x{rest}", "opt": f"2x{rest}", "max": f"4x{rest}"}}


def cnn(folder, name="cnn", *, dynamic=True, x="x", **table):
    """conv1, relu, conv2 and softsign, which no DLA runs."""
    net = Builder()
    hidden = net.conv(net.input(x, ["batch" if dynamic else 2, 3, 8, 8]), 3, 8, name="conv1")
    hidden = net.conv(net.node("Relu", hidden, name="relu"), 8, 4, name="conv2")
    net.output(net.node("Softsign", hidden, name="softsign", output="y"))
    return _saved(net, folder, name, **({"profile": _batches(x)} if dynamic else {}), **table)


def quantized(folder, name="quantized", dtype="int8", **table):
    net = Builder(opset=19)
    kernel = net.qdq(net.weights(4, 3, 3, 3, scale=0.2), 0.005, dtype=dtype)
    image = net.qdq(net.input("x", [2, 3, 8, 8]), 0.02, dtype=dtype)
    net.output(net.node("Conv", image, kernel, name="conv", output="y", kernel_shape=[3, 3]))
    return _saved(net, folder, name, **table)


def overflowing(folder, **table):
    """Values pass 65504 between `grow` and `shrink`."""
    net = Builder()
    x = net.node("Conv", net.input("x", [1, 4, 8, 8]), net.weights(4, 4, 1, 1, scale=300), name="first")
    x = net.node("Conv", x, net.weights(4, 4, 1, 1, scale=300), name="big/grow")
    net.output(net.node("Conv", x, net.weights(4, 4, 1, 1, scale=1e-3), name="big/shrink", output="y"))
    return _saved(net, folder, "overflowing", **table)


def typed(folder):
    """int64 and bool go in and come out, beside a scalar and an output with no elements."""
    net = Builder()
    rows = net.node("Gather", net.weights(20, 4), net.input("ids:0", [2, 5], "int64"))
    kept = net.node("Where", net.input("mask", [2, 5, 4], "bool"), rows, net.constant(-9), output="kept")
    net.output(kept)
    net.output(net.node("ArgMax", kept, axis=1, output="best"), dtype="int64")
    net.output(net.node("Greater", kept, net.constant(0), output="positive"), dtype="bool")
    net.output(net.node("ReduceMax", kept, keepdims=0, output="scalar"))
    bounds = [net.constant([value], "int64") for value in (0, 0, 1)]
    net.output(net.node("Slice", kept, *bounds, output="nothing"))
    return _saved(net, folder, "typed")


def cast(folder, dtype):
    """Takes and gives `dtype`."""
    net = Builder()
    wide = net.node("Cast", net.input("x", [2, 6], dtype), to=TensorProto.FLOAT)
    net.output(net.node("Neg", wide, output="wide"))
    net.output(net.node("Cast", wide, to=getattr(TensorProto, dtype.upper()), output="same"), dtype=dtype)
    return _saved(net, folder, dtype)


def shaped(folder):
    """`size` is a shape tensor."""
    net = Builder()
    net.output(net.node("Expand", net.input("x", [1, 4]), net.input("size", [2], "int64"), output="y"))
    return _saved(net, folder, "shaped", profile={"size": {"min": [1, 4], "opt": [3, 4], "max": [5, 4]}})


def nonzero(folder, name="nonzero", *, dynamic=True):
    """The size of `some` depends on the data, and `none` turns out to be empty."""
    net = Builder()
    x = net.input("x", ["batch" if dynamic else 2, 6])
    for output, limit in (("some", 0.3), ("none", 1e6)):
        net.output(net.node("NonZero", net.node("Greater", x, net.constant(limit)), output=output), dtype="int64")
    return _saved(net, folder, name, **({"profile": _batches(rest="6")} if dynamic else {}))


def custom(folder, **table):
    net = Builder()
    net.output(net.node("MyRelu", net.input("x", [2, 6]), name="mine", output="y", domain="mine"), [2, 6])
    return _saved(net, folder, "custom", **table)


def calibration_cache(path, algorithm, tensors):
    """Every scale is 0.04."""
    path.write_text(f"TRT-8601-{algorithm}\n" + "".join(f"{name}: 3d23d70a\n" for name in tensors))
    return path
