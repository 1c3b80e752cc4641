"""Adds the Q/DQ that TensorRT takes: symmetric INT8, weights by channel, and biases left as floats.

ONNX Runtime's quantizer gives the integers. Its quantize_static is not used: that holds all weights in memory, takes
time quadratic in the nodes, and quantizes a tensor for all its readers, even those that are to stay in floating point.
"""

from collections.abc import Container, Mapping

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization.quant_utils import quantize_nparray

from matrix.model.conversion.signatures import element_types
from matrix.model.conversion.store import WeightStore
from matrix.model.facts import Unconvertible
from matrix.model.graph import DEQUANTIZE, WEIGHTED, Graph, Names, attribute, reads
from matrix.model.weights import is_external, read_array
from matrix.results.records import Node

type Operands = dict[str, list[int]]  # by node: the positions of the inputs to quantize

_BINARY = WEIGHTED | {"Add", "Sub", "Mul"}


def nodes_to_quantize(graph: Graph, keep: Mapping[str, str], *, everywhere: bool) -> Operands:
    """Convolutions and products with weights, where INT8 pays, and whatever else the user asks for."""
    top_level = {node.name for node in graph.top_level}
    if inner := [name for name, kept in keep.items() if kept == "int8" and name not in top_level]:
        raise Unconvertible(f"{inner[0]} is inside a loop or a branch, where it cannot be calibrated")
    types = element_types(graph)
    nodes = {}
    for node in graph.top_level:
        usual = everywhere and node.op in WEIGHTED and node.name not in keep and _has_weights(graph, node)
        if (usual or keep.get(node.name) == "int8") and node.op not in ("Shape", "Size"):
            data = node.inputs if node.op in ("Concat", "Sum") else node.inputs[: 2 if node.op in _BINARY else 1]
            floats = [i for i, name in enumerate(data) if types.get(name) == TensorProto.FLOAT]
            if any(data[i] not in graph.constants for i in floats):
                nodes[node.name] = floats
    if not nodes:
        raise Unconvertible("it has no convolution or matrix product with weights that is free to run in INT8")
    return nodes


def ranges_needed(graph: Graph, nodes: Operands) -> list[str]:
    names = (graph.protos[node].input[position] for node, positions in nodes.items() for position in positions)
    return [name for name in dict.fromkeys(names) if name not in graph.constants]


def add_qdq(graph: Graph, nodes: Operands, ranges: dict[str, float], keep: Container[str], store: WeightStore) -> None:
    """Changes the graph's model in place. As in TensorRT, a node with an input that has no range stays in floats."""
    writer = _Writer(graph, ranges, store)
    quantized = set()
    for node in graph.top_level:
        proto = graph.protos[node.name]
        positions = nodes.get(node.name, [])
        if positions and all(node.inputs[i] in ranges or node.inputs[i] in graph.constants for i in positions):
            for i in positions:
                proto.input[i] = writer.dequantized(node.inputs[i], _channel_axis(graph, proto, i))
            quantized.add(node.name)
        elif node.op == "Add" and node.name not in keep:
            # TensorRT fuses a residual Add into the convolution before it if the shortcut is INT8 as well.
            for i, (name, other) in enumerate(zip(node.inputs, reversed(node.inputs), strict=True)):
                conv = graph.source(other, {"Conv"})
                if conv and conv.name in quantized and (name, None) in writer.made:
                    proto.input[i] = writer.made[name, None]
        writer.order[node.name] = len(writer.order)
    graph.model.graph.node.sort(key=lambda node: writer.order[node.name])
    _drop_unused(graph, {name for name, _ in writer.made if name in graph.constants})


def _has_weights(graph: Graph, node: Node) -> bool:
    """Not so the products of attention, which lose much in INT8, nor weights that are stored quantized."""
    source = node.inputs[1]
    if turned := graph.source(source, {"Transpose"}):
        source = turned.inputs[0]
    return graph.weights(source) is not None and not graph.source(source, DEQUANTIZE)


def _channel_axis(graph: Graph, node: NodeProto, position: int) -> int | None:
    weights = graph.constants.get(node.input[position])
    if weights is None or position != 1 or len(weights.dims) < 2:
        return None
    if node.op_type == "Gemm":
        return 0 if attribute(node, "transB") else 1
    if node.op_type == "ConvTranspose":
        return 1 if attribute(node, "group", 1) == 1 else None
    return {"Conv": 0, "MatMul": len(weights.dims) - 1}.get(node.op_type)


class _Writer:
    """Appends nodes, and notes the order in which they belong."""

    def __init__(self, graph: Graph, ranges: dict[str, float], store: WeightStore) -> None:
        self._graph, self._ranges, self._store = graph, ranges, store
        self._names = Names(graph)
        self.made: dict[tuple[str, int | None], str] = {}  # by tensor and axis: the output of its DQ
        self.order: dict[str, int] = {}

    def dequantized(self, name: str, axis: int | None) -> str:
        if (name, axis) not in self.made:
            if name in self._graph.constants:
                narrow, parameters = self._weights(name, axis)
            else:
                parameters = self._parameters(name, _scale(np.array(self._ranges[name])))
                narrow = self._node("QuantizeLinear", f"{name}/quantize", [name, *parameters], None)
            self.made[name, axis] = self._node("DequantizeLinear", f"{name}/dequantize", [narrow, *parameters], axis)
        return self.made[name, axis]

    def _weights(self, name: str, axis: int | None) -> tuple[str, list[str]]:
        tensor = self._graph.constants[name]
        values = read_array(tensor, self._store.source)
        others = tuple(index for index in range(values.ndim) if index != axis)
        peaks = np.abs(values).max(others, keepdims=True, initial=0)
        if not np.isfinite(peaks).all():
            raise Unconvertible(f"{name} holds NaN or Inf, so it has no INT8 scale")
        scale = _scale(peaks)
        narrow = self._graph.model.graph.initializer.add(
            name=self._names.fresh(f"{name}/int8"), dims=tensor.dims, data_type=TensorProto.INT8
        )
        integers = quantize_nparray(TensorProto.INT8, values, scale, 0)
        self._store.put(narrow, [integers.tobytes()], outside=is_external(tensor))
        return narrow.name, self._parameters(name, scale.reshape(() if axis is None else -1))

    def _parameters(self, name: str, scale: np.ndarray) -> list[str]:
        arrays = {f"{name}/scale": scale, f"{name}/zero": np.zeros(scale.shape, np.int8)}
        tensors = [numpy_helper.from_array(array, self._names.fresh(key)) for key, array in arrays.items()]
        self._graph.model.graph.initializer.extend(tensors)
        return [tensor.name for tensor in tensors]

    def _node(self, op: str, name: str, inputs: list[str], axis: int | None) -> str:
        name = self._names.fresh(name)
        self._graph.model.graph.node.append(helper.make_node(op, inputs, [name], name, axis=axis))
        self.order[name] = len(self.order)
        return name


def _scale(peak: np.ndarray) -> np.ndarray:
    """TensorRT takes no scale of 0, and any other leaves zeros as they are."""
    scale = np.asarray(peak / 127, np.float32)
    return np.where(scale >= np.finfo(np.float32).tiny, scale, np.float32(1))


def _drop_unused(graph: Graph, weights: set[str]) -> None:
    """Removes the float weights that nothing reads any more."""
    top = graph.model.graph
    used = {item.name for item in top.output}
    for index in reversed(range(len(top.node))):
        node = top.node[index]
        if node.op_type in ("Constant", "Identity") and node.output[0] in weights and node.output[0] not in used:
            weights.update(node.input)
            del top.node[index]
        else:
            used.update(reads(node))
    for index in reversed(range(len(top.initializer))):
        if top.initializer[index].name in weights and top.initializer[index].name not in used:
            del top.initializer[index]
