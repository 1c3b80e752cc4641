"""The reference's value of every tensor at which a graph can be cut."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from onnx import TensorProto, helper

from matrix.model.cut import Cutter, save_cut
from matrix.model.cut_graph import CutGraph
from matrix.model.reference import NoReference, read_reference, write_reference
from matrix.model.tensors import Tensors
from matrix.results.records import Node


def reference_values(graph: CutGraph, cases: Sequence[Tensors], scratch: Callable[[], Path]) -> list[Tensors]:
    """Mapped from disk. Where ONNX Runtime cannot run a node, such as a plugin, they stop there."""
    nodes = list(graph.steps.values())

    @cache
    def compute(count: int) -> list[Tensors] | None:
        try:
            return _run(graph, nodes[:count], cases, scratch()) if count else [{} for _ in cases]
        except NoReference:
            return None

    found = compute(len(nodes)) or compute(bisect_left(range(1, len(nodes)), True, key=lambda n: not compute(n)))
    return [case | own for case, own in zip(cases, found or (), strict=True)]


def _run(graph: CutGraph, nodes: Sequence[Node], cases: Sequence[Tensors], folder: Path) -> list[Tensors]:
    model = Cutter(graph, cases).cut({node.name for node in nodes}).model
    model.graph.ClearField("output")
    for name in (name for node in nodes for name in node.outputs if name and _is_array(graph, name)):
        model.graph.output.add().name = name
    inputs = [item.name for item in model.graph.input]
    feeds = [{name: case[name] for name in inputs} for case in cases]
    write_reference(save_cut(model, graph.path, folder / "model.onnx"), feeds, folder)
    return [read_reference(folder, index).outputs for index in range(len(cases))]


def _is_array(graph: CutGraph, name: str) -> bool:
    element = graph.types[name].elem_type if name in graph.types else TensorProto.FLOAT
    plain = element == TensorProto.BFLOAT16 or helper.tensor_dtype_to_np_dtype(element).isbuiltin == 1
    return plain and element != TensorProto.STRING and name not in graph.sealed
