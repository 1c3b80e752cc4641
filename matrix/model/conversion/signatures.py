"""The types that an operator takes and gives, from ONNX's own schemas."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from onnx import NodeProto, TensorProto, defs

from matrix.model.graph import Graph, attribute, opset_of, subgraphs

FLOATS: dict[str, int] = {"fp32": TensorProto.FLOAT, "fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
FLOAT_NAMES = {element: name for name, element in FLOATS.items()}
_ELEMENTS = {f"tensor({name.lower()})": element for name, element in TensorProto.DataType.items()}
# ONNX allows 16 bits for these, but TensorRT-RTX 1.6 and 1.7 then refuse them, or TensorRT's list of operators does.
_FP32_ONLY = {"Celu", "MeanVarianceNormalization", "STFT", "TensorScatter"}
_NO_BF16 = _FP32_ONLY | {
    "ConvTranspose", "DeformConv", "GlobalLpPool", "GridSample", "GRU", "HardSwish", "LpNormalization", "Mish",
    "NonZero", "RoiAlign",
}  # fmt: skip


@dataclass(frozen=True)
class Signature:
    """Inputs and outputs that have the same variable have the same type."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    allowed: dict[str, frozenset[int]]  # by variable

    def of_inputs(self, node: NodeProto) -> Iterator[tuple[str, str]]:
        """Each input's name and variable; the last variable may stand for many."""
        return ((name, self.inputs[min(i, len(self.inputs) - 1)]) for i, name in enumerate(node.input))

    def of_outputs(self, node: NodeProto) -> Iterator[tuple[str, str]]:
        return ((name, self.outputs[min(i, len(self.outputs) - 1)]) for i, name in enumerate(node.output))


def signature(node: NodeProto, opset: int) -> Signature | None:
    """None for a plugin, and for control flow, whose types are those of its subgraphs."""
    if node.domain not in ("", "ai.onnx") or subgraphs(node):
        return None
    found = _signature(node.op_type, opset)
    return found if found and (found.inputs or not node.input) else None


@cache
def _signature(op: str, opset: int) -> Signature | None:
    if not defs.has(op, opset, ""):
        return None
    schema = defs.get_schema(op, opset, "")
    barred = {FLOATS[name] for name, ops in (("fp16", _FP32_ONLY), ("bf16", _NO_BF16)) if op in ops}
    allowed = {
        item.type_str: frozenset({_ELEMENTS.get(name, 0) for name in item.types} - barred)
        for item in (*schema.inputs, *schema.outputs)
    }
    return Signature(tuple(i.type_str for i in schema.inputs), tuple(o.type_str for o in schema.outputs), allowed)


def element_types(graph: Graph) -> dict[str, int]:
    """Each tensor's type, where it can be known. ONNX's inference stops at a plugin, and this carries on past it."""
    types = {name: tensor.elem_type for name, tensor in graph.types.items()}
    opset = opset_of(graph.model) or 0
    for node in graph.nodes:
        if all(name in types for name in (*node.inputs, *node.outputs) if name):
            continue
        proto = graph.protos[node.name]
        if not (found := signature(proto, opset)):
            continue
        slots = [(name, variable) for name, variable in (*found.of_inputs(proto), *found.of_outputs(proto)) if name]
        bound = {variable: min(allowed) for variable, allowed in found.allowed.items() if len(allowed) == 1}
        bound |= {variable: types[name] for name, variable in slots if name in types}
        if node.op == "Cast":
            bound["T2"] = attribute(proto, "to")
        types |= {name: bound[variable] for name, variable in slots if bound.get(variable)}
    return types
