"""Finding one's way around an ONNX graph."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from math import prod
from typing import Any

import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from matrix.results.records import Node

QUANTIZE = frozenset({"QuantizeLinear", "TRT_FP8QuantizeLinear"})
DEQUANTIZE = frozenset({"DequantizeLinear", "TRT_FP8DequantizeLinear"})
# Operators that move the values of their first input about without changing them.
MOVERS = frozenset(
    {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice", "Split"}
)
# Those that multiply by weights, and that TensorRT runs in INT8 when Q/DQ feeds them.
WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})
_CONSTANT_TYPES = {
    "value_float": TensorProto.FLOAT,
    "value_floats": TensorProto.FLOAT,
    "value_int": TensorProto.INT64,
    "value_ints": TensorProto.INT64,
}


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next(
        (helper.get_attribute_value(item) for item in node.attribute if item.name == name and item.type), default
    )


def subgraphs(node: NodeProto) -> list[GraphProto]:
    if node.op_type not in _CONTROL_FLOW:
        return []
    return [item.g for item in node.attribute if item.type == AttributeProto.GRAPH]


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def reads(node: NodeProto) -> list[str]:
    """A node's inputs, then the tensors that its subgraphs take from outside."""
    names = node.input[:]
    for inner in subgraphs(node):
        own = {item.name for item in inner.input} | {item.name for item in inner.initializer}
        own.update(name for child in inner.node for name in child.output)
        used = [name for child in inner.node for name in reads(child)] + [item.name for item in inner.output]
        names += [name for name in dict.fromkeys(used) if name and name not in own]
    return names


def opset_of(model: ModelProto) -> int | None:
    return next((item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), None)


def constant_tensor(node: NodeProto) -> TensorProto | None:
    """The value of a Constant node, unless it is sparse or text."""
    for item in node.attribute:
        if item.name == "value":
            return item.t
        if item.name in _CONSTANT_TYPES and item.type:
            value = helper.get_attribute_value(item)
            dims, values = ([len(value)], value) if isinstance(value, list) else ([], [value])
            return helper.make_tensor("", _CONSTANT_TYPES[item.name], dims, values)
    return None


def without_weights(model: ModelProto) -> ModelProto:
    """A copy for ONNX's own tools. Large weights become inputs, so they are neither copied nor looked for on disk."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    light = ModelProto(ir_version=max(model.ir_version, 4), opset_import=model.opset_import)
    light.functions.extend(model.functions)
    light.graph.node.extend(graph.node)
    light.graph.output.extend(graph.output)
    light.graph.value_info.extend(graph.value_info)
    light.graph.input.extend(item for item in graph.input if item.name not in stored)
    for tensor in graph.initializer:
        if prod(tensor.dims) <= 64 and tensor.data_location != TensorProto.EXTERNAL:
            light.graph.initializer.append(tensor)
        else:
            light.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    return light


class Graph:
    """An index of a model's nodes and constants, subgraphs included. Nodes are records, which are quick to read."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.nodes: list[Node] = []
        self.top_level: list[Node] = []
        self.protos: dict[str, NodeProto] = {}  # by node name
        self.constants: dict[str, TensorProto] = {}
        self.producer: dict[str, Node] = {}
        self._consumers: dict[str, list[Node]] = defaultdict(list)
        self._add(model.graph, self.top_level)

    def _add(self, graph: GraphProto, level: list[Node]) -> None:
        self.constants.update((tensor.name, tensor) for tensor in graph.initializer)
        for proto in graph.node:
            node = Node(proto.name, proto.op_type, tuple(reads(proto)), tuple(proto.output[:]))
            level.append(node)
            self.nodes.append(node)
            self.protos[node.name] = proto
            for name in node.outputs:
                self.producer[name] = node
            for name in dict.fromkeys(node.inputs):
                self._consumers[name].append(node)
            if node.op == "Constant" and node.outputs and (tensor := constant_tensor(proto)) is not None:
                self.constants[node.outputs[0]] = tensor
            elif node.op == "Identity" and node.inputs and node.outputs and node.inputs[0] in self.constants:
                self.constants[node.outputs[0]] = self.constants[node.inputs[0]]  # how PyTorch shares weights
            for inner in subgraphs(proto):
                self._add(inner, [])
        self.producer.pop("", None)

    def consumers(self, tensor: str) -> list[Node]:
        return self._consumers.get(tensor, []) if tensor else []

    def attribute(self, node: Node, name: str, default: Any = None) -> Any:
        return attribute(self.protos[node.name], name, default)

    def constant(self, node: Node, position: int) -> TensorProto | None:
        """The node's input at this position, if it is there and constant."""
        return self.constants.get(node.inputs[position]) if position < len(node.inputs) else None

    def weights(self, tensor: str) -> TensorProto | None:
        """The constant behind a tensor, seen through casts and Q/DQ."""
        while tensor not in self.constants:
            node = self.producer.get(tensor)
            if not node or not node.inputs or node.op not in QUANTIZE | DEQUANTIZE | {"Cast", "Identity"}:
                return None
            tensor = node.inputs[0]
        return self.constants[tensor]

    def uses(self, tensor: str, through: Callable[[Node, int], bool]) -> Iterator[tuple[Node, int]]:
        """Each (node, input position) that reads a tensor, also past the nodes that `through` accepts."""
        pending, seen = [tensor], {tensor}
        while pending:
            name = pending.pop()
            for node in self.consumers(name):
                for position in (i for i, item in enumerate(node.inputs) if item == name):
                    yield node, position
                    if through(node, position):
                        pending += [item for item in node.outputs if item not in seen]
                        seen.update(node.outputs)

    def source(self, tensor: str, ops: Container[str]) -> Node | None:
        """The node that makes a tensor, if it is one of these operators."""
        node = self.producer.get(tensor)
        return node if node and node.op in ops else None

    def quantized_type(self, node: Node) -> int:
        """The narrow type of a Q or DQ node."""
        if node.op.startswith("TRT_FP8"):
            return TensorProto.FLOAT8E4M3FN
        zero = self.weights(node.inputs[2]) if len(node.inputs) > 2 else None
        if zero is not None:
            cast = self.producer.get(node.inputs[2])
            return int(self.attribute(cast, "to")) if cast and cast.op == "Cast" else zero.data_type
        if node.op in QUANTIZE:
            return int(self.attribute(node, "output_dtype") or TensorProto.UINT8)
        if (stored := self.constant(node, 0)) is not None:
            return stored.data_type
        source = self.producer.get(node.inputs[0]) if node.inputs else None
        return self.quantized_type(source) if source and source.op in QUANTIZE else TensorProto.INT8

    @cached_property
    def types(self) -> dict[str, onnx.TypeProto.Tensor]:
        """The types and shapes that ONNX can infer. Slower than the rest, so ask only where it is needed."""
        light = without_weights(self.model)
        try:
            light = onnx.shape_inference.infer_shapes(light)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            light.graph.ClearField("node")  # what the file itself declares is still known
        found = {
            item.name: item.type.tensor_type
            for inner in all_graphs(light.graph)
            for item in (*inner.value_info, *inner.input, *inner.output)
            if item.type.tensor_type.elem_type
        }
        for name, tensor in self.constants.items():
            if name not in found:
                found[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type
        return found


class Names:
    """Hands out names that no node or tensor of a graph has."""

    def __init__(self, graph: Graph) -> None:
        self._taken = {*graph.protos, *graph.producer, *graph.constants}
        self._taken.update(item.name for inner in all_graphs(graph.model.graph) for item in inner.input)

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
