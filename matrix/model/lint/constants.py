"""Constants that TensorRT cannot hold as they are."""

from collections.abc import Iterator

from onnx import TensorProto

from matrix.model.extremes import RANGES, finite_range, literals, mask_nodes
from matrix.model.graph import MOVERS, Graph
from matrix.model.lint.releases import Releases
from matrix.model.lint.rules import Hit, Subject, rule
from matrix.results.records import Node

_FP16_MAX = RANGES[TensorProto.FLOAT16][1]
_WIDE = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BFLOAT16)
_PASS_ON = MOVERS | {"Cast", "CastLike", "Concat"}
# Where a huge integer only means "no limit", and so does the largest INT32.
_NO_LIMIT = {("Slice", 1), ("Slice", 2), ("Loop", 0), ("NonMaxSuppression", 2), ("Clip", 1), ("Clip", 2)}


@rule("fp16-range")
def beyond_fp16(subject: Subject) -> Iterator[Hit]:
    graph = subject.graph
    masks: set[str] | None = None
    for name, tensor in literals(graph):
        low, high = finite_range(tensor, subject.path) if tensor.data_type in _WIDE else (0, 0)
        if max(-low, high) <= _FP16_MAX:
            continue
        masks = mask_nodes(graph) if masks is None else masks
        # Clamped or not, a mask hides the same scores, and a bound is beyond all that FP16 can hold.
        harmless = masks if high <= _FP16_MAX else set()
        bounds = {("Clip", 1), ("Max", 0), ("Max", 1)} if high <= _FP16_MAX else {("Clip", 2), ("Min", 0), ("Min", 1)}
        readers = [node for node in _readers(graph, name, bounds) if node.name not in harmless]
        if readers:
            yield Hit(
                _with_source(graph, name, readers),
                f"{name} holds {max(low, high, key=abs):.6g}, and FP16 ends at {_FP16_MAX:.0f}. An FP16 build may "
                "clamp it or make it infinite.",
                f"Rescale it, or hold {readers[0].name} in FP32 with layer_precisions.",
            )


@rule("int32-range")
def beyond_int32(subject: Subject) -> Iterator[Hit]:
    graph = subject.graph
    for name, tensor in literals(graph):
        low, high = finite_range(tensor, subject.path) if tensor.data_type == TensorProto.INT64 else (0, 0)
        if not -(2**31) <= low <= high < 2**31 and (readers := _readers(graph, name, _NO_LIMIT)):
            yield Hit(
                _with_source(graph, name, readers),
                f"{name} holds the INT64 value {max(low, high, key=abs)}, which the parser clamps to INT32, so "
                "answers change.",
                "Keep it within 32 bits, or use a later release.",
                Releases((9, 0)),
                defect=True,
            )


def _readers(graph: Graph, tensor: str, harmless: set[tuple[str, int]]) -> list[Node]:
    """The nodes that compute with a constant's values, but for the harmless (operator, input position) pairs."""

    def passes_on(node: Node, position: int) -> bool:
        return node.op in _PASS_ON and (position == 0 or node.op == "Concat")

    outputs = {item.name for item in graph.model.graph.output}
    return [
        node
        for node, position in graph.uses(tensor, passes_on)
        if (not passes_on(node, position) or not outputs.isdisjoint(node.outputs))
        and node.op not in ("Shape", "Size")
        and (node.op, position) not in harmless
    ]


def _with_source(graph: Graph, tensor: str, readers: list[Node]) -> list[Node]:
    return [*readers, graph.producer[tensor]] if tensor in graph.producer else readers
