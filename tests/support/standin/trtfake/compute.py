"""Reads and computes ONNX models, a node at a time, rounding as an engine's layers would.

It runs in the tests' Python. Tensors come and go as (dtype, shape, bytes), and narrow floats are held as float32.
"""

import pickle
import sys
import traceback
from functools import lru_cache

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

NARROW = {"fp16": np.float16, "float16": np.float16, "bf16": ml_dtypes.bfloat16, "bfloat16": ml_dtypes.bfloat16}


def describe(data, folder, plugins):
    """The graph as plain data, with `model`, which holds its weights; or `error`."""
    try:
        model = onnx.load_model_from_string(data)
        onnx.load_external_data_for_model(model, folder)
        if not model.graph.output:
            raise ValueError("the graph has no outputs")
    except Exception as error:
        return {"error": str(error)}
    graph = model.graph
    nodes = [
        {"index": index, "name": node.name, "op": node.op_type, "inputs": _reads(node), "outputs": list(node.output)}
        for index, node in enumerate(graph.node)
    ]
    for node, entry in zip(graph.node, nodes):
        entry["plugin"] = node.op_type in plugins
        node.op_type, node.domain = plugins.get(node.op_type, node.op_type), ""
        entry["known"] = onnx.defs.has(node.op_type)
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    tensors = {value.name: _type(value) for value in (*inferred.value_info, *inferred.output, *inferred.input)}
    constants = {tensor.name: [_name(tensor.data_type), list(tensor.dims)] for tensor in graph.initializer}
    return {
        "model": model.SerializeToString(),
        "nodes": nodes,
        "inputs": [value.name for value in graph.input if value.name not in constants],
        "outputs": [value.name for value in graph.output],
        "constants": list(constants),
        "tensors": {**tensors, **constants},
    }


def run(data, feeds, steps, wanted, narrow_int64):
    """Gives `outputs` in the `wanted` dtypes, and every tensor's `shapes` and `ranges`; or `error` and `node`.

    A step has its node's `precision`, INT8 `scales` by input, `stored`, the type that it writes, and `faults`.
    """
    model, opset, constants = _load(data, narrow_int64)
    declared = {value.name: _type(value)[0] for value in model.graph.input}
    values = dict(constants)
    for name, (dtype, shape, raw) in feeds.items():
        array = np.zeros(shape, dtype) if raw is None else np.frombuffer(raw, dtype).reshape(shape)
        values[name] = _widen(array.astype(declared[name]))
    with np.errstate(all="ignore"):
        for index, (node, step) in enumerate(zip(model.graph.node, steps)):
            try:
                values.update(_step(node, step, values, constants, opset))
            except Exception as error:
                return {"error": str(error).split("Status Message: ")[-1].strip(), "node": index}
        floats = {name: value for name, value in values.items() if value.dtype == np.float32 and name not in constants}
        return {
            "outputs": {name: values[name].astype(dtype).tobytes() for name, dtype in wanted.items()},
            "shapes": {name: list(value.shape) for name, value in values.items()},
            "ranges": {name: float(np.abs(value).max(initial=0)) for name, value in floats.items()},
        }


def _step(node, step, values, constants, opset):
    inputs = {name: _round(values[name], step["precision"]) for name in _reads(node) if name}
    for name, scale in step["scales"].items():
        if name in constants:  # weights get a scale for each channel
            axes = tuple(range(1, inputs[name].ndim)) if node.op_type == "Conv" else (0,)
            scale = np.maximum(np.abs(inputs[name]).max(axes, keepdims=True), 1e-12) / np.float32(127)
        inputs[name] = (np.clip(np.rint(inputs[name] / scale), -128, 127) * scale).astype(np.float32)
    for fault in step["faults"]:
        if "replace" in fault:
            node = helper.make_node(fault["replace"], node.input, node.output)
    results = [_round(_widen(np.asarray(result)), step["stored"]) for result in _evaluate(node, inputs, opset)]
    for fault in step["faults"]:
        results[0] = results[0] if "replace" in fault else _spoil(results[0], fault)
    return zip(filter(None, node.output), results)


def _evaluate(node, inputs, opset):
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "Constant" and "value" in attributes:
        return [numpy_helper.to_array(attributes["value"])]
    if node.op_type == "Cast":
        return [inputs[node.input[0]].astype(_name(attributes["to"]))]
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        return [_quantization(node.op_type, attributes, *(inputs[name] for name in node.input if name))]
    types = tuple((name, value.dtype) for name, value in inputs.items())
    return _session(node.SerializeToString(), types, opset).run(None, {k: np.asarray(v) for k, v in inputs.items()})


def _quantization(op, attributes, x, scale, zero=None):
    shape = (
        [-1 if axis == attributes.get("axis", 1) % x.ndim else 1 for axis in range(x.ndim)] if scale.size > 1 else ()
    )
    offset = 0 if zero is None else zero.astype(np.float32).reshape(shape)
    if op == "DequantizeLinear":
        return (x.astype(np.float32) - offset) * scale.reshape(shape)
    dtype = np.dtype(_name(attributes.get("output_dtype") or onnx.TensorProto.UINT8)) if zero is None else zero.dtype
    if "float" in dtype.name:
        limit = float(ml_dtypes.finfo(dtype).max)
        return np.clip(x / scale.reshape(shape), -limit, limit).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    return np.clip(np.rint(x / scale.reshape(shape)) + offset, limits.min, limits.max).astype(dtype)


def _spoil(value, fault):
    kind, spoiled = fault["kind"], value.copy()
    if value.dtype != np.float32:
        changed = ~value if value.dtype == bool else value + 1
    elif kind == "nan":
        spoiled.flat[value.size // 2 : value.size // 2 + 1] = np.nan
        return spoiled
    else:
        size = np.sqrt(np.mean(np.square(value))) if value.size else 0
        if kind == "unstable":
            changed = value + np.random.default_rng().standard_normal(value.shape) * size * fault.get("factor", 0.05)
        else:
            changed = value * fault["factor"] if "factor" in fault else value * 1.25 + size / 4
    rows = slice(1, None) if kind == "wrong_rows" and value.ndim else ...
    spoiled[rows] = np.asarray(changed)[rows]
    return spoiled


def _round(value, precision):
    if value.dtype != np.float32:
        return value
    if precision == "tf32":
        return np.asarray((value.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)
    return value.astype(NARROW[precision]).astype(np.float32) if precision in NARROW else value


def _widen(value):
    return value.astype(np.float32) if value.dtype.name in (*NARROW, "float64") else value


@lru_cache(maxsize=8)
def _load(data, narrow_int64):
    model = onnx.load_model_from_string(data)
    constants = {tensor.name: _widen(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
    for name, value in constants.items():
        if narrow_int64 and value.dtype == np.int64:
            constants[name] = np.asarray(np.clip(value, -(2**31), 2**31 - 1))
    return model, next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")), constants


@lru_cache(maxsize=1024)
def _session(data, types, opset):
    node = onnx.NodeProto.FromString(data)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None) for name, dtype in types
    ]
    graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in node.output if name])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _reads(node):
    """A node's inputs, and then whatever its subgraphs take from outside."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names += [name for inner in graph.node for name in _reads(inner) if name not in own]
    return names


def _name(element):
    return helper.tensor_dtype_to_np_dtype(element or onnx.TensorProto.FLOAT).name


def _type(value):
    tensor = value.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    return [_name(tensor.elem_type), dims if tensor.HasField("shape") else None]


def serve(reader, writer):
    while reader.peek(1):
        function, arguments = pickle.load(reader)
        try:
            reply = {"describe": describe, "run": run}[function](*arguments)
        except Exception:
            reply = {"bug": traceback.format_exc()}
        writer.write(pickle.dumps(reply, protocol=4))
        writer.flush()


if __name__ == "__main__":
    serve(sys.stdin.buffer, sys.stdout.buffer)
