"""Decides each node's precision and device. A flag always gets its way where the hardware is fast at it."""

from . import faults
from .callbacks import error, log
from .config import DLA_OPS
from .settings import CAPABILITY, RELEASE
from .types import FLOATS, PRECISIONS

FAST = {
    "fp32": True,
    "fp16": CAPABILITY != (6, 1),
    "int8": CAPABILITY >= (6, 1),
    "bf16": CAPABILITY >= (8, 0),
    "fp8": CAPABILITY >= (8, 9),
}
WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm")
_INT8_OPS = (*WEIGHTED, "Relu", "MaxPool")
_QUANTIZED = {"int8": "int8", "float8_e4m3fn": "fp8"}
_VALIDATE = "network.cpp::validate::2787"


def check(plan, layers):
    options = set(plan["options"])
    flags = options & {"FP16", "INT8", "BF16", "FP8", "OBEY_PRECISION_CONSTRAINTS", "PREFER_PRECISION_CONSTRAINTS"}
    if plan["strong"] and flags:
        raise error(3, _VALIDATE, f"BuilderFlag::k{min(flags)} cannot be used with a strongly typed network.")
    for node in plan["nodes"]:
        kind = node["op"] == "DequantizeLinear" and _QUANTIZED.get(plan["tensors"][node["inputs"][0]][0])
        if kind and not plan["strong"] and kind.upper() not in options:
            message = f"{kind.capitalize()} precision has been set for a layer or layer output, but {kind} is not"
            raise error(4, _VALIDATE, f"{message} configured in the builder")
        if kind == "fp8" and not FAST["fp8"]:
            raise error(9, _VALIDATE, "Networks with FP8 Q/DQ layers require hardware with FP8 support.")
    for name in ("fp16", "int8", "bf16"):
        if name.upper() in options and not FAST[name]:
            word = {"fp16": "Half2", "int8": "Int8", "bf16": "BF16"}[name]
            log("WARNING", f"{word} support requested on hardware without native {word} support, performance will be "
                "negatively affected.")  # fmt: skip
    if not FAST["bf16"] and any(dtype == "bfloat16" for dtype, _ in plan["tensors"].values()):
        raise error(9, _VALIDATE, "Networks with BF16 precision require hardware with BF16 support.")
    for layer in layers:
        _check_layer(plan, layer)


def _check_layer(plan, layer):
    node = layer._node
    for index, dtype in [(0, layer._precision), *layer._output_types.items()]:
        wanted = dtype and PRECISIONS.get(dtype.name)
        if wanted not in (None, "fp32") and wanted.upper() not in plan["options"]:
            message = f"{wanted} precision has been set for a layer or layer output, but {wanted} is not configured"
            raise error(4, _VALIDATE, f"{message} in the builder")
        if wanted and plan["tensors"][node["outputs"][index]][0] in ("int32", "int64", "bool"):
            computes_floats = any(plan["tensors"][name][0] in FLOATS for name in node["inputs"] if name)
            if index in layer._output_types or not computes_floats or node["op"] == "Shape":
                raise error(3, _VALIDATE, f"{node['name']}: cannot use precision {wanted} for a layer of integers")


def assign(plan, layers):
    options = set(plan["options"])
    binding = options & {"OBEY_PRECISION_CONSTRAINTS", "PREFER_PRECISION_CONSTRAINTS", "STRICT_TYPES"}
    pinned = {layer._node["index"]: layer for layer in layers if binding and "index" in layer._node}
    producers = {name: node for node in plan["nodes"] for name in node["outputs"]}
    allowed = next((name for name in ("fp16", "bf16") if name.upper() in options and FAST[name]), "fp32")
    for node in plan["nodes"]:
        floats = [name for name in (*node["outputs"], *node["inputs"]) if name and plan["tensors"][name][0] in FLOATS]
        written = FLOATS[plan["tensors"][floats[0]][0]] if floats else None
        floating = written if plan["strong"] or not floats else allowed
        node["precision"] = _quantized(plan, node, producers) or floating
        layer = pinned.get(node["index"])
        if layer is not None and layer._precision is not None and floats:
            _pin(plan, node, PRECISIONS[layer._precision.name])
        if node["precision"] == "int8" and plan["scales"]:
            weights = dict.fromkeys(set(node["inputs"][1:2]) & set(plan["constants"]))
            node["scales"] = {**{k: plan["scales"][k] for k in node["inputs"] if k in plan["scales"]}, **weights}
        if node["precision"] in FLOATS.values() and node["op"] != "Cast":
            node["stored"] = node["precision"]
        if layer is not None and 0 in layer._output_types:
            node["stored"] = PRECISIONS.get(layer._output_types[0].name)
        node["dla"] = "DLA" in options and _on_dla(plan, node)


def _quantized(plan, node, producers):
    held = any(fault["kind"] == "stays_float" and faults.names(fault, node, plan) for fault in faults.FAULTS)
    if held or not FAST["int8"]:
        return None
    if plan["scales"] and node["op"] in _INT8_OPS:
        missing = [name for name in (node["inputs"][0], node["outputs"][0]) if name not in plan["scales"]]
        for name in missing:
            log("WARNING", f"Missing scale and zero-point for tensor {name}, expect fall back to non-int8 "
                "implementation for any layer consuming or producing given tensor")  # fmt: skip
        return None if missing else "int8"
    sources = [producers.get(name, {"op": None}) for name in node["inputs"][:2]]
    if node["op"] in (*WEIGHTED, "MaxPool", "Add") and all(source["op"] == "DequantizeLinear" for source in sources):
        return _QUANTIZED.get(plan["tensors"][sources[0]["inputs"][0]][0])
    return None


def _pin(plan, node, wanted):
    if FAST[wanted] and (wanted != "int8" or node["precision"] == "int8"):
        node["precision"] = wanted
    elif "OBEY_PRECISION_CONSTRAINTS" in plan["options"]:
        message = f"Could not find any implementation for node {node['name']} that obeys the requested constraints."
        raise error(10, "optimizer.cpp::computeCosts::3728", message)
    else:
        log("WARNING", f"No implementation of layer {node['name']} obeys the requested constraints. I.e. no "
            "conforming implementation was found for requested layer computation precision and output precision. "
            "Using fastest implementation instead.")  # fmt: skip


def _on_dla(plan, node):
    fixed = all(low == high for low, _, high in plan["profile"]["shapes"].values())
    if fixed and node["op"] in DLA_OPS and node["precision"] in ("fp16", "int8") and not (11, 0) <= RELEASE < (11, 4):
        return True
    message = f"Default DLA is enabled but layer {node['name']} is not supported on DLA"
    if "GPU_FALLBACK" not in plan["options"]:
        raise error(4, _VALIDATE, f"{message} and falling back to GPU is not enabled.")
    log("WARNING", f"{message}, falling back to GPU.")
    return False
