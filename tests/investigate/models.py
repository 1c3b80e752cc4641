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
