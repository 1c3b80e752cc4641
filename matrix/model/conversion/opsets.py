"""Gets a model ready for new types, with ONNX's own inliner and version converter."""

from collections.abc import Collection

import onnx.inliner
import onnx.version_converter
from onnx import ModelProto, TensorProto

from matrix.model.conversion.signatures import signature
from matrix.model.facts import Unconvertible
from matrix.model.graph import DEQUANTIZE, QUANTIZE, all_nodes, opset_of, without_weights
from matrix.model.read import name_nodes

_PER_CHANNEL_QDQ, _NARROW_QDQ, _BF16 = 13, 19, 22  # the opsets that bring them


def inline_functions(model: ModelProto) -> ModelProto:
    """A function's body is shared by its callers, which may need it in different types."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
        name_nodes(model.graph)
    return model


def allow_types(model: ModelProto, precisions: Collection[str], *, quantizing: bool) -> None:
    """Raises the opset as far as these precisions need, and no further."""
    _drop_constant_inputs(model)
    opset = opset_of(model) or 0
    nodes = list({node.op_type: node for node in all_nodes(model.graph)}.values())
    needed = _PER_CHANNEL_QDQ if quantizing else opset
    has_qdq = quantizing or any(node.op_type in QUANTIZE | DEQUANTIZE for node in nodes)
    if has_qdq and ("fp16" in precisions or "bf16" in precisions):
        needed = max(needed, _NARROW_QDQ)

    def taking_bf16(version: int) -> int:
        found = filter(None, (signature(node, version) for node in nodes))
        return sum(any(TensorProto.BFLOAT16 in allowed for allowed in item.allowed.values()) for item in found)

    if "bf16" in precisions and taking_bf16(_BF16) > taking_bf16(max(opset, needed)):
        needed = max(needed, _BF16)
    if needed > opset:
        _upgrade(model, opset, needed)


def _drop_constant_inputs(model: ModelProto) -> None:
    """Old exports list their weights as inputs too, with types that are about to change."""
    stored = {tensor.name for tensor in model.graph.initializer}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name in stored:
            del model.graph.input[index]
    model.ir_version = max(model.ir_version, 4)


def _upgrade(model: ModelProto, old: int, new: int) -> None:
    graph = model.graph
    try:
        light = onnx.version_converter.convert_version(without_weights(model), new)
    except (
        RuntimeError,
        ValueError,
        onnx.version_converter.ConvertError,
        onnx.shape_inference.InferenceError,
    ) as error:
        cause = str(error).strip().rpartition("failed: ")[2]
        raise Unconvertible(f"it needs opset {new}, and ONNX cannot raise it from {old}: {cause}") from None
    # Where the converter replaces a node, only its output keeps its name.
    names = {node.output[0]: node.name for node in graph.node if node.output}
    kept = {node.name for node in light.graph.node}
    for node in light.graph.node:
        if not node.name and node.output and names.get(node.output[0], "") not in kept:
            node.name = names.get(node.output[0], "")
    stored = {tensor.name for tensor in graph.initializer}
    graph.initializer.extend(tensor for tensor in light.graph.initializer if tensor.name not in stored)
    del graph.node[:], model.opset_import[:]
    graph.node.extend(light.graph.node)
    model.opset_import.extend(light.opset_import)
    model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(light.opset_import, True))
    name_nodes(graph)
