"""The largest magnitude of each tensor that is to be quantized: measured, or read from a TensorRT calibration cache."""

from collections.abc import Callable, Iterable, Sequence
from math import isfinite
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import ModelProto, helper

from matrix.model.conversion.calibration_cache import read_cache
from matrix.model.facts import Unconvertible
from matrix.model.tensors import Tensors


def find_ranges(
    model: ModelProto,
    path: Path,
    tensors: Sequence[str],
    batches: Callable[[], Iterable[Tensors]] | None,
    cache: Path | None,
) -> dict[str, float]:
    """A cache may lack some of the tensors."""
    if cache:
        ranges = read_cache(cache)
        if ranges.keys().isdisjoint(tensors):
            raise Unconvertible(f"{cache.name} has a range for none of the tensors to quantize, such as {tensors[0]}")
    elif batches:
        ranges = _measure(model, path, tensors, batches())
    else:
        raise Unconvertible("INT8 needs calibration data or a calibration cache")
    for name in tensors:
        if not isfinite(ranges.get(name, 0)):
            raise Unconvertible(f"{name} has no finite range in calibration, so it has no INT8 scale")
    return {name: ranges[name] for name in tensors if name in ranges}


def _measure(model: ModelProto, path: Path, tensors: Sequence[str], batches: Iterable[Tensors]) -> dict[str, float]:
    probes = [f"{name}/trtmatrix.peak" for name in tensors]
    # Protobuf merges messages that follow one another, which adds the probes without a copy of the weights.
    extra = ModelProto()
    for name, probe in zip(tensors, probes, strict=True):
        extra.graph.node.append(helper.make_node("Abs", [name], [f"{probe}.abs"]))
        extra.graph.node.append(helper.make_node("ReduceMax", [f"{probe}.abs"], [probe], keepdims=0))
        extra.graph.output.add(name=probe)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False  # planning it takes time quadratic in the nodes
    options.enable_mem_reuse = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    types = {item.name: helper.tensor_dtype_to_np_dtype(item.type.tensor_type.elem_type) for item in model.graph.input}
    session, peaks = None, []
    for batch in batches:
        try:
            session = session or onnxruntime.InferenceSession(
                model.SerializeToString() + extra.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
            peaks.append(session.run(probes, {name: np.asarray(batch[name], types[name]) for name in types}))
        except Exception as error:  # its exceptions share no base class
            reason = " ".join(str(error).split())[:300]
            raise Unconvertible(f"ONNX Runtime cannot run it to calibrate, so give a cache: {reason}") from None
    if not peaks:
        raise Unconvertible("there is no calibration data")
    return dict(zip(tensors, np.max(peaks, axis=0, initial=0).tolist(), strict=True))
