"""Fuses nodes into an engine's layers, with a reformat wherever the type changes between two of them."""

from collections import Counter

from . import faults
from .precisions import WEIGHTED
from .settings import RELEASE
from .types import FLOATS

_POINTWISE = {"Add", "Sub", "Mul", "Div", "Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Sqrt", "Pow", "Neg", "Abs", "Clip"}
_KINDS = {"Conv": "CaskConvolution", "MatMul": "CaskGemmMatrixMultiply", "Gemm": "CaskGemmConvolution"}
_KINDS.update(MaxPool="CaskPooling", Softmax="CudaSoftMax", Reshape="Shuffle", Transpose="Shuffle", Flatten="Shuffle")
_KINDS.update(QuantizeLinear="Reformat", DequantizeLinear="Reformat", Cast="Reformat")
_COST = {"fp32": 1.0, "fp16": 0.5, "bf16": 0.55, "int8": 0.3, "fp8": 0.3}
_STORED = {**FLOATS, "float8_e4m3fn": "fp8"}


def fuse(plan):
    """Sets plan["layers"]. Their tensors are [name, type, the ONNX tensor that has the same shape]."""
    constants = set(plan["constants"])
    readers = Counter(name for node in plan["nodes"] for name in node["inputs"])
    floating = {name for node in plan["nodes"] if node["precision"] in FLOATS.values() for name in node["inputs"]}
    groups, aliases = [], {}
    for node in plan["nodes"]:
        if constants.issuperset(filter(None, node["inputs"])):
            constants.update(node["outputs"])
        elif node["op"] == "DequantizeLinear" and node["outputs"][0] not in {*floating, *plan["outputs"]}:
            aliases[node["outputs"][0]] = node["inputs"][0]
        elif groups and _joins(plan, groups[-1], node, readers):
            groups[-1].append(node)
        else:
            groups.append([node])
    held = {name: _written(plan, name) for name in plan["tensors"]}
    plan["layers"] = []
    for group in groups:
        inner = {name for node in group for name in node["outputs"]} | constants | {""}
        inputs = [aliases.get(name, name) for node in group for name in node["inputs"] if name not in inner]
        plan["layers"] += _layers(plan, group, inputs, held)


def _joins(plan, group, node, readers):
    first, link = group[0], group[-1]["outputs"][0]
    if first["dla"] or node["dla"]:
        return first["dla"] and node["dla"]
    if link not in node["inputs"] or readers[link] > 1 or link in plan["outputs"]:
        return False
    if first["op"] in WEIGHTED and first["precision"] in ("int8", "fp8") and not plan["scales"]:
        joins = node["op"] in ("Relu", "QuantizeLinear") and group[-1]["op"] != "QuantizeLinear"
        if joins:
            node.update(precision=first["precision"], stored=None)
        return joins
    if node["precision"] != first["precision"]:
        return False
    return node["op"] == "Relu" if first["op"] in WEIGHTED else {first["op"], node["op"]} <= _POINTWISE


def _written(plan, name):
    return _STORED.get(plan["tensors"][name][0], plan["tensors"][name][0])


def _layers(plan, group, inputs, held):
    first, name = group[0], _name(group)
    kind = "DLA" if first["dla"] else "PluginV2" if first["plugin"] else _KINDS.get(first["op"], first["op"])
    kind = "PointWiseV2" if kind in _POINTWISE else kind
    before, after, reads, writes = [], [], [], []
    for index, tensor in enumerate(inputs):
        reads.append([tensor, held[tensor], tensor])
        if kind != "Reformat" and plan["tensors"][tensor][0] in FLOATS and held[tensor] != first["precision"]:
            copy = [f"Reformatted Input Tensor {index} to {name}", first["precision"], tensor]
            before.append(_reformat(name, "Input", index, reads[-1], copy))
            reads[-1] = copy
    for index, tensor in enumerate(filter(None, group[-1]["outputs"])):
        if plan["tensors"][tensor][0] in FLOATS and not plan["strong"]:
            held[tensor] = group[-1].get("stored") or (first["precision"] if plan["scales"] else "fp32")
        writes.append([tensor, held[tensor], tensor])
        if tensor in plan["outputs"] and held[tensor] != _written(plan, tensor):
            writes[-1][0] = f"Reformatted Output Tensor {index} to {name}"
            held[tensor] = _written(plan, tensor)
            after.append(_reformat(name, "Output", index, writes[-1], [tensor, held[tensor], tensor]))
    cost = _COST.get(first["precision"], 1) * (0.08 if first["op"] in WEIGHTED else 0.02)
    for fault in faults.FAULTS:
        if fault["kind"] == "slow" and any(node in group for node in faults.targets(fault, plan)):
            cost *= fault.get("factor", 2)
    nodes = [node["index"] for node in group]
    layer = {"name": name, "kind": kind, "nodes": nodes, "inputs": reads, "outputs": writes, "ms": cost}
    return [*before, dict(layer, precision=first["precision"]), *after]


def _name(group):
    names = [node["name"] for node in group]
    if group[0]["dla"]:
        return "{" + ",".join(names) + "}" if RELEASE < (8, 0) else f"{{ForeignNode[{names[0]}...{names[-1]}]}}"
    return f"PWN({', '.join(names)})" if group[0]["op"] in _POINTWISE else " + ".join(names)


def _reformat(owner, side, index, source, target):
    name = f"Reformatting CopyNode for {side} Tensor {index} to {owner}"
    name = f"{owner} {side.lower()} reformatter {index}" if RELEASE < (8, 0) else name
    copy = {"inputs": [source], "outputs": [target], "ms": 0.008, "precision": target[1]}
    return dict(copy, name=name, kind="Reformat", nodes=[])
