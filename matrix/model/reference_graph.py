"""Edits that make a graph a better reference. None of them reads external weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_NARROW: dict[int, str] = {TensorProto.FLOAT16: "fp16", TensorProto.BFLOAT16: "bf16"}
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "precision"}
_DECISIONS = {"ArgMax": 0, "ArgMin": 0, "TopK": 1, "NonMaxSuppression": 0}  # the output that holds the indices
_THRESHOLDS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
_RESHAPES = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def follow_links(model: onnx.ModelProto, path: Path) -> Path:
    """The folder that holds the external weights. In a Hugging Face cache, they and the model are links into one."""
    weights = [weight for graph in _graphs(model.graph) for weight in graph.initializer]
    entries = [entry for weight in weights for entry in weight.external_data if entry.key == "location"]
    folder, files = path.resolve().parent, {entry.value for entry in entries}
    real = {file: (path.parent / file).resolve() for file in files}
    if not all(file.is_relative_to(folder) for file in real.values()):
        return path.parent
    for entry in entries:
        entry.value = str(real[entry.value].relative_to(folder))
    return folder


def random_operator(model: onnx.ModelProto) -> str | None:
    """An operator whose numbers no other runtime would draw."""
    return next(
        (node.op_type for graph in _graphs(model.graph) for node in graph.node if node.op_type in _RANDOM), None
    )


def widen(model: onnx.ModelProto) -> str:
    """Makes FP16 and BF16 arithmetic FP32, and returns the narrowest float type that the model had."""
    seen = set()
    for graph in [graph for root in (model.graph, *model.functions) for graph in _graphs(root)]:
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.name in _TYPE_ATTRIBUTES and attribute.i in _NARROW:
                    seen.add(_NARROW[attribute.i])
                    attribute.i = TensorProto.FLOAT
                elif attribute.t.data_type in _NARROW and not attribute.t.external_data:
                    seen.add(_NARROW[attribute.t.data_type])
                    attribute.t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(np.float32)))
        if not isinstance(graph, onnx.GraphProto):
            continue
        for weight in graph.initializer:
            if weight.data_type in _NARROW:
                seen.add(_NARROW[weight.data_type])
                name, weight.name = weight.name, f"{weight.name}/narrow"
                graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=TensorProto.FLOAT))
                for value in [value for value in graph.input if value.name == name]:
                    graph.input.remove(value)
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type in _NARROW:
                seen.add(_NARROW[value.type.tensor_type.elem_type])
                value.type.tensor_type.elem_type = TensorProto.FLOAT
    return min(seen, default="fp32")


def strip_quantization(model: onnx.ModelProto) -> bool:
    """Bypasses each Q/DQ pair, and says whether there was one. Weights that are stored as integers stay so."""
    stripped = False
    constants = {weight.name: weight for weight in model.graph.initializer if not weight.external_data}
    for graph in _graphs(model.graph):
        quantizers = {node.output[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
        for node in graph.node:
            if node.op_type == "DequantizeLinear" and node.input[0] in quantizers:
                source, _, *zero = quantizers[node.input[0]].input
                # Quantizers drop a Relu whose work the lowest integer does.
                op = "Relu" if zero and zero[0] in constants and _is_lowest(constants[zero[0]]) else "Identity"
                node.CopyFrom(helper.make_node(op, [source], node.output, node.name))
                stripped = True
    return stripped


def _is_lowest(zero_point: TensorProto) -> bool:
    value = numpy_helper.to_array(zero_point)
    return value.dtype.kind in "iu" and bool((value == np.iinfo(value.dtype).min).all())


def expose_decisions(model: onnx.ModelProto) -> dict[str, list[dict[str, Any]]]:
    """Finds the decisions behind each output, and makes their inputs and indices outputs too."""
    graph = model.graph
    nodes: dict[str, Any] = {}  # by the name of their indices
    behind: dict[str, dict[str, bool]] = {}  # by tensor: its decisions, and whether it is just their indices
    for node in graph.node:
        # A threshold counts only where it is the output itself, as in a mask.
        found = {key: False for name in node.input for key in behind.get(name, ()) if nodes[key].op_type in _DECISIONS}
        if node.op_type in _RESHAPES:
            found |= behind.get(node.input[0], {})
        if found:
            behind |= dict.fromkeys(node.output, found)
        if node.op_type in _DECISIONS or node.op_type in _THRESHOLDS:
            indices = node.output[_DECISIONS.get(node.op_type, 0)]
            nodes[indices] = node
            behind[indices] = found | {indices: True}
    decisions = {
        output.name: [_describe(nodes[key], key, direct) for key, direct in behind[output.name].items()]
        for output in graph.output
        if output.name in behind
    }
    wanted = {name for found in decisions.values() for node in found for name in (*node["inputs"], node["chosen"])}
    for name in sorted(wanted - {"", *(output.name for output in graph.output)}):
        graph.output.add().name = name
    return decisions


def _describe(node: onnx.NodeProto, chosen: str, direct: bool) -> dict[str, Any]:
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    return {"op": node.op_type, "attributes": attributes, "inputs": [*node.input], "chosen": chosen, "direct": direct}
