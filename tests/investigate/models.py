"""Models with something to find in them."""

from matrix.model.builder import Builder


def overflow(path, size=32):
    """In FP16, `loud` passes 65504 and feeds `quiet`, whose output is small again. Every weight fits FP16."""
    b = Builder(seed=5)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    x = b.node("Relu", b.conv(b.input("x", [1, 64, size, size]), 64, 64, name="stem"), name="stem/relu")
    x = b.node("Conv", x, b.weights(64, 64, 3, 3, scale=5000), name="loud", **window)
    x = b.node("Conv", x, b.weights(64, 64, 3, 3, scale=2e-4), name="quiet", **window)
    x = b.conv(b.node("Relu", x, name="quiet/relu"), 64, 64, name="head")
    b.output(x, [1, 64, size, size])
    return b.save(path)


def chain(path, op=None, *, length=50, at=31, batch=2, **attributes):
    """Healthy nodes named n0, n1 and so on, with `op` buried in them as the node `culprit`."""
    b = Builder(seed=6)
    x = b.input("x", [batch, 4, 8, 8])
    for index in range(length):
        if index == at and op:
            x = b.node(op, x, name="culprit", **attributes)
        name = f"n{index}"
        x = b.conv(x, 4, 4, name=name) if index % 3 == 0 else b.node(("Neg", "Tanh")[index % 3 - 1], x, name=name)
    b.output(x, [batch, 4, 8, 8])
    return b.save(path)


def detector(path, *, coarse=1):
    """A Q/DQ detector with a dynamic batch: 16 boxes and their scores. `coarse` multiplies its activation scales."""
    b = Builder(seed=7)
    x = b.input("image", ["batch", 4, 16, 16])
    for name, channels, reach in (("conv1", 4, 1), ("conv2", 8, 4), ("head", 8, 8)):
        stride, filters = (1, 5) if name == "head" else (2, 8)
        kernel = b.qdq(b.weights(filters, channels, 3, 3, scale=0.3), [0.01] * filters, name=f"{name}/weights")
        x = b.qdq(x, coarse * reach / 127, name=f"{name}/input")
        x = b.node("Conv", x, kernel, name=name, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)
        x = b.node("Sigmoid" if name == "head" else "Relu", x, name=f"{name}/act")
    x = b.node("Mul", b.reshape(x, 0, 5, 16), b.constant([[600], [600], [90], [90], [1]]), name="decode")
    b.output(b.node("Transpose", x, name="rows", output="detections", perm=[0, 2, 1]), ["batch", 16, 5])
    return b.save(path)


def siblings(path):
    """Two convolutions read one tensor through unequal scales, and a pointwise Add has only one input quantized."""
    b = Builder(seed=8)
    x = b.input("x", [1, 8, 8, 8])

    def branch(name, scale):
        kernel = b.qdq(b.weights(8, 8, 1, 1, scale=0.2), [0.006] * 8, name=f"{name}/weights")
        conv = b.node("Conv", b.qdq(x, scale, name=f"{name}/input"), kernel, name=name, kernel_shape=[1, 1])
        return b.node("Sigmoid", conv, name=f"{name}/act")

    left, right = b.qdq(branch("left", 0.008), 0.008, name="left/output"), branch("right", 0.009)
    b.output(b.node("Add", left, right, name="join"), [1, 8, 8, 8])
    return b.save(path)
