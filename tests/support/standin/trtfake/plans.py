"""A plan is a dict: the parsed graph, and what the builder decided. This stores it and computes with it."""

import json
import os
import struct

from . import backend
from .callbacks import error
from .settings import CAPABILITY, RELEASE, RTX

MAGIC = b"ftrt"
_CODES = {"int32": "i", "int64": "q", "float32": "f"}


def serialize(plan):
    head = json.dumps({key: value for key, value in plan.items() if key != "model"}).encode()
    return MAGIC + struct.pack("<II", len(head), len(plan["model"])) + head + plan["model"]


def deserialize(data):
    head, model = struct.unpack("<II", data[4:12].ljust(8))
    if not data.startswith(MAGIC) or len(data) != 12 + head + model:
        message = "Serialization assertion magicTagRead == kMAGIC_TAG failed.Magic tag does not match"
        raise error(1, "stdArchiveReader.cpp::StdArchiveReader::32", message)
    return dict(json.loads(data[12 : 12 + head].decode()), model=data[12 + head :])


def bound(plan, index):
    """The inputs' shapes and the shape tensors' values at the profile's minimum (0), optimum (1) or maximum (2)."""
    return [{name: bounds[index] for name, bounds in plan["profile"][part].items()} for part in ("shapes", "values")]


def pack(plan, name, values):
    return struct.pack(f"<{len(values)}{_CODES[plan['tensors'][name][0]]}", *values)


def unpack(plan, name, data):
    return [value for (value,) in struct.iter_unpack("<" + _CODES[plan["tensors"][name][0]], data)]


def shapes_for(plan, shapes, values):
    """The shape of every tensor."""
    return compute(plan, shapes, {name: pack(plan, name, values[name]) for name in values})["shapes"]


def compute(plan, shapes, data, spoiled=None):
    """Inputs without `data` are zero. Nodes that have no precision yet run as they are written."""
    feeds = {name: (plan["tensors"][name][0], shapes[name], data.get(name)) for name in plan["inputs"]}
    steps = [_step(plan, node, (spoiled or {}).get(node["index"], [])) for node in plan["nodes"]]
    wanted = {name: plan["tensors"][name][0] for name in plan["outputs"]}
    result = backend.ask("run", plan["model"], feeds, steps, wanted, RELEASE < (10, 0))
    if "error" in result:
        message = f"{plan['nodes'][result['node']]['name']}: {result['error']}"
        raise error(4, "graphShapeAnalyzer.cpp::analyzeShapes::1872", f"Shape computation failed at {message}")
    return result


def _step(plan, node, faults):
    precision = node.get("precision")
    # TensorRT-RTX rounds like TF32 even with the flag cleared.
    tf32 = ("TF32" in plan["options"] and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0") or RTX
    if tf32 and precision == "fp32" and CAPABILITY >= (8, 0) and node["op"] in ("Conv", "MatMul", "Gemm"):
        precision = "tf32"
    if node["op"] in ("QuantizeLinear", "DequantizeLinear"):
        precision = None  # scales keep their digits
    stored = node.get("stored") or plan["tensors"][node["outputs"][0]][0]
    return {"precision": precision, "scales": node.get("scales", {}), "stored": stored, "faults": faults}
