"""Brings a model to another precision, for the releases that take their types from the graph."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType

from onnx import ModelProto

from matrix.errors import UsageError
from matrix.model.conversion.casts import retype
from matrix.model.conversion.choices import choose_types, written_in_fp32
from matrix.model.conversion.opsets import allow_types, inline_functions
from matrix.model.conversion.signatures import FLOATS
from matrix.model.conversion.store import WeightStore
from matrix.model.facts import ModelFacts, Unconvertible
from matrix.model.graph import DEQUANTIZE, WEIGHTED, Graph
from matrix.model.read import describe, read_model
from matrix.model.tensors import Tensors
from matrix.spec.fields import Precision

__all__ = ["Unconvertible", "convert"]


def convert(
    path: Path,
    precision: Precision,
    folder: Path,
    *,
    keep: Mapping[str, str] = MappingProxyType({}),
    batches: Callable[[], Iterable[Tensors]] | None = None,
    calibration_cache: Path | None = None,
) -> Path:
    """Writes folder/model.onnx, with the same inputs, outputs and node names. `keep` gives precisions by node name.

    INT8 takes its ranges from the cache if there is one, or else from the batches.
    """
    if folder.resolve() == path.parent.resolve():
        raise UsageError(f"{path}: a converted model could overwrite it. Convert it into another folder.")
    model = read_model(path)
    facts = describe(model, path)
    model = inline_functions(model)
    _check(model, facts, precision, keep)
    written, wanted = facts.compute, _float_part(facts, precision)
    quantizing = facts.precision == written and (precision.startswith("int8") or "int8" in keep.values())
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        fixed = {name: FLOATS[kept] for name, kept in keep.items() if kept != "int8"}
        # ONNX Runtime calibrates in FP32, and follows no links to weights.
        if quantizing and (written != "fp32" or any((path.parent / name).is_symlink() for name in facts.weight_files)):
            if written != "fp32":
                fixed = written_in_fp32(Graph(model)) | fixed
            path = convert(path, "fp32", Path(scratch))
            model, written = read_model(path), "fp32"
        store = WeightStore(path, folder, may_double=written != "fp32")
        allow_types(model, {wanted, *keep.values()} - {written}, quantizing=quantizing)
        if quantizing:
            # These import onnxruntime, which the other conversions do without.
            from matrix.model.conversion.calibration import find_ranges
            from matrix.model.conversion.quantize import add_qdq, nodes_to_quantize, ranges_needed

            graph = Graph(model)
            nodes = nodes_to_quantize(graph, keep, everywhere=precision.startswith("int8"))
            ranges = find_ranges(model, path, ranges_needed(graph, nodes), batches, calibration_cache)
            add_qdq(graph, nodes, ranges, keep, store)
        if fixed or wanted != written:
            graph = Graph(model)
            retype(graph, choose_types(graph, path, FLOATS[written], FLOATS[wanted], fixed), store)
        return store.save(model)


def _float_part(facts: ModelFacts, precision: Precision) -> str:
    """The type of whatever is not quantized."""
    if precision == facts.precision:
        return facts.compute
    return {"int8+fp16": "fp16", "fp16": "fp16", "bf16": "bf16"}.get(precision, "fp32")


def _check(model: ModelProto, facts: ModelFacts, precision: Precision, keep: Mapping[str, str]) -> None:
    if facts.precision != facts.compute and not precision.startswith(facts.precision):
        raise Unconvertible(f"its Q/DQ nodes make it {facts.precision}, so {precision} needs the float model")
    if precision == "fp8" and facts.precision != "fp8":
        raise Unconvertible("fp8 needs a model with FP8 Q/DQ nodes")
    if not keep:
        return
    graph = Graph(model)
    for name, kept in keep.items():
        if name not in graph.protos:
            raise Unconvertible(f"it has no node named {name} to put in {kept}")
        if kept not in FLOATS and kept != "int8":
            raise Unconvertible(f"{name} cannot be put in {kept}: a layer takes {', '.join(FLOATS)} or int8")
        node = graph.protos[name]
        in_int8 = facts.precision == "int8" and all(graph.source(item, DEQUANTIZE) for item in node.input[:2])
        if kept == "int8" and facts.precision != facts.compute and node.op_type in WEIGHTED and not in_int8:
            raise Unconvertible(f"the model's own Q/DQ nodes leave {name} out of int8")
