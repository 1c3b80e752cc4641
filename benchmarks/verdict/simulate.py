"""Graph edits that make ONNX Runtime's FP32 arithmetic round like an engine's, or go wrong like one."""

import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
ACTIVATIONS = {"Relu", "Clip", "HardSwish", "HardSigmoid", "Erf", "Tanh", "Sigmoid"}
ARITHMETIC = PRODUCTS | ACTIVATIONS | {"Add", "Mul", "Div", "Softmax", "LayerNormalization", "GlobalAveragePool"}
NARROW = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
_numbers = itertools.count()


class Graph:
    """A model under edit. `floats` names its FP32 tensors."""

    def __init__(self, path, floats=None):
        self.model = onnx.load(path)
        self.graph = self.model.graph
        for node in self.graph.node:
            if node.op_type == "Constant" and node.attribute[0].t.dims:
                self.graph.initializer.add().CopyFrom(node.attribute[0].t)
                self.graph.initializer[-1].name, node.output[0] = node.output[0], f"unused{next(_numbers)}"
        self.weights = {weight.name: weight for weight in self.graph.initializer}
        self.floats = floats or self._floats()
        self.live = {value.name for value in self.graph.input}  # what depends on the inputs' values
        for node in self.graph.node:
            if node.op_type != "Shape" and self.live.intersection(node.input):
                self.live.update(node.output)
        self.nodes = [node for node in self.graph.node if node.output[0] in self.live & self.floats]
        self.layers = [node for node in self.nodes if node.op_type in PRODUCTS and node.input[1] in self.weights]

    def _floats(self):
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        values = (*graph.input, *graph.value_info, *graph.output)
        return {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT}

    def expose(self, names):
        self.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)

    def add(self, op, *inputs, **attributes):
        """Appends a node: ONNX Runtime sorts them itself. Inputs are names or values."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.graph.node.append(helper.make_node(op, names, [f"edit{next(_numbers)}"], **attributes))
        return self.graph.node[-1].output[0]

    def _constant(self, value):
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), f"edit{next(_numbers)}"))
        return self.graph.initializer[-1].name

    def after(self, node, edit):
        name, node.output[0] = node.output[0], f"edit{next(_numbers)}"
        self.graph.node.append(helper.make_node("Identity", [edit(node.output[0])], [name]))

    def reweigh(self, layer, edit):
        """`edit` gets the weights with their output channels first."""
        weight = self.weights[layer.input[1]]
        axis = int(layer.op_type in ("MatMul", "ConvTranspose"))
        edited = edit(numpy_helper.to_array(weight).swapaxes(0, axis).copy()).swapaxes(0, axis)
        weight.CopyFrom(numpy_helper.from_array(edited.astype(np.float32), weight.name))


def narrow(g, precision):
    """Rounds the weights and every operator's result. Sums inside an operator stay FP32."""

    def rounded(name):
        return g.add("Cast", g.add("Cast", name, to=NARROW[precision]), to=TensorProto.FLOAT)

    for layer in g.layers:
        g.reweigh(layer, lambda w: w.astype(helper.tensor_dtype_to_np_dtype(NARROW[precision])))
    for node in g.nodes:
        if node.op_type in ARITHMETIC:
            g.after(node, rounded)


def tf32(g):
    """Rounds both factors of every product to 11 bits, by Veltkamp's split."""
    for node in g.nodes:
        for index in (0, 1) if node.op_type in PRODUCTS else ():
            large = g.add("Mul", node.input[index], 2**13 + 1)
            node.input[index] = g.add("Sub", large, g.add("Sub", large, node.input[index]))


def reach(values):
    """The INT8 range of a layer's input: the one with the least squared error, as calibrators choose it."""
    if values.ndim == 3:
        # A few of a transformer's features dwarf the rest. Tools such as SmoothQuant even them out first.
        widest = np.abs(values).max(axis=(0, 1))
        return 1.5 * np.maximum(widest, np.median(widest) + 1e-6)
    sample = values.ravel()[:: values.size // 50_000 | 1]
    tries = (np.abs(values).max() + 1e-6) * 0.8 ** np.arange(10)
    return min(tries, key=lambda top: np.square(_to_int8(sample, top) - sample).sum())


def _to_int8(values, top):
    return np.clip(np.round(values / top * 127), -128, 127) * top / 127


def int8(g, reaches):
    """Quantizes each layer's input, and its weights by channel."""
    for layer, top in zip(g.layers, reaches, strict=True):
        g.reweigh(layer, lambda w: _to_int8(w, np.abs(w).max(axis=tuple(range(1, w.ndim)), keepdims=True) + 1e-12))
        steps = g.add("Clip", g.add("Round", g.add("Div", layer.input[0], top / 127)), -128, 127)
        layer.input[0] = g.add("Mul", steps, top / 127)


def _pick(nodes, rng):
    return nodes[rng.integers(len(nodes))]


def _bypass(node):
    node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))


def lost_channels(g, rng):
    g.reweigh(_pick(g.layers, rng), lambda w: np.concatenate([w[: len(w) * 7 // 8], 0 * w[len(w) * 7 // 8 :]]))


def wrong_weight_layout(g, rng):
    g.reweigh(_pick(g.layers, rng), lambda w: w.T.reshape(w.shape))


def doubled_layer(g, rng):
    g.after(_pick(g.layers, rng), lambda name: g.add("Mul", name, 2))


def skipped_residual(g, rng):
    if joins := [node for node in g.nodes if node.op_type == "Add" and g.live.issuperset(node.input)]:
        _bypass(_pick(joins, rng))


def skipped_activation(g, rng):
    _bypass(_pick([node for node in g.nodes if node.op_type in ACTIVATIONS], rng))


def saturated_layer(g, rng):
    def clipped(name):
        top = g.add("Mul", g.add("ReduceMax", g.add("Abs", name), keepdims=0), 0.125)
        return g.add("Clip", name, g.add("Neg", top), top)

    g.after(_pick(g.layers, rng), clipped)


FAULTS = (lost_channels, wrong_weight_layout, doubled_layer, skipped_residual, skipped_activation, saturated_layer)
