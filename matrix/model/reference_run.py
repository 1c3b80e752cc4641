"""Runs a model in ONNX Runtime, as exactly as it can be run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from matrix.model import reference_graph
from matrix.model.reference import NoReference
from matrix.model.tensors import Tensors


def run_cases(path: Path, cases: Sequence[Tensors], folder: Path, float_model: Path | None) -> list[dict[str, Any]]:
    """Stores each case's tensors in `folder`, and returns a manifest for each."""
    model, weights = _load(path)
    if operator := reference_graph.random_operator(model):
        raise NoReference(f"the model draws random numbers ({operator}), so no two runtimes agree: make them an input")
    outputs = [output.name for output in model.graph.output]
    precision = reference_graph.widen(model)
    decisions = reference_graph.expose_decisions(model)
    session = _session(model, path, weights, changed=precision != "fp32" or bool(decisions))
    manifests: list[dict[str, Any]] = []
    for index, case in enumerate(cases):
        try:
            files = _run(session, case, None, folder, f"{index}")
        except NoReference as error:
            manifests.append({"problem": str(error)})
        else:
            manifests.append(
                {"outputs": outputs, "tensors": files, "float_outputs": {}, "decisions": decisions}
                | {"precision": precision}
            )
    if manifests and all("problem" in manifest for manifest in manifests):
        raise NoReference(manifests[0]["problem"])
    del session

    # The verdict stands without the float model: it only loses the figure for quantization.
    with suppress(NoReference):
        if float_model:
            model, weights = _load(float_model)
            session = _session(model, float_model, weights, changed=reference_graph.widen(model) != "fp32")
        elif reference_graph.strip_quantization(model):
            session = _session(model, path, weights, changed=True)
        else:
            return manifests
        for index, (case, manifest) in enumerate(zip(cases, manifests, strict=True)):
            if "problem" not in manifest:
                manifest["float_outputs"] = _run(session, case, outputs, folder, f"{index}-float")
    return manifests


def _load(path: Path) -> tuple[onnx.ModelProto, Path]:
    """The graph, and the folder of its external weights."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        return model, reference_graph.follow_links(model, path)
    except Exception as error:
        raise NoReference(f"{path} cannot be read: {error}") from error


def _session(model: onnx.ModelProto, path: Path, weights: Path, *, changed: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Further levels fuse in approximations, and take longer than they save on a few cases.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_cpu_mem_arena = False
    # Q/DQ stays float arithmetic: fused INT8 kernels saturate on some CPUs and not on others.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if changed:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(weights))
    try:
        source = model.SerializeToString() if changed else str(path)
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its exceptions share no base class
        raise NoReference(f"ONNX Runtime cannot load the model: {_reason(error)}") from error


def _run(session: Any, case: Tensors, names: list[str] | None, folder: Path, prefix: str) -> dict[str, str]:
    names = names or [output.name for output in session.get_outputs()]
    floats = {value.name for value in session.get_inputs() if value.type == "tensor(float)"}
    feed = {name: np.asarray(value, np.float32 if name in floats else None) for name, value in case.items()}
    try:
        values = session.run(names, feed)
    except Exception as error:
        raise NoReference(f"ONNX Runtime cannot run the model: {_reason(error)}") from error
    files = {}
    for number, (name, value) in enumerate(zip(names, values, strict=True)):
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise NoReference(f"the output {name} is not a tensor of numbers")
        files[name] = f"{prefix}-{number}.npy"
        np.save(folder / files[name], value)
    return files


def _reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ", 3)[-1].split())[:500]
