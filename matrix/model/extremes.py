"""Constants that a narrower type cannot hold, and the attention masks that are meant to be that large."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnx import TensorProto

from matrix.model.graph import MOVERS, Graph, attribute
from matrix.model.weights import read_chunks

# The magnitudes that a type holds to within 1%.
RANGES: dict[int, tuple[float, float]] = {
    TensorProto.FLOAT16: (2.0**-18, 65504.0),
    TensorProto.BFLOAT16: (2.0**-127, 255 * 2.0**120),
}
_CARRY_MASKS = MOVERS | {
    "Cast", "CastLike", "ConstantOfShape", "Add", "Sub", "Mul", "Div", "Neg", "Min", "Max", "Clip", "Where", "Concat",
    "Trilu", "Pad", "Gather", "ScatterND",
}  # fmt: skip


def literals(graph: Graph) -> Iterable[tuple[str, TensorProto]]:
    """Each tensor whose values stand in the file. That of a ConstantOfShape is given by the one value that fills it."""
    for name, tensor in graph.constants.items():
        if not graph.source(name, {"Identity"}):
            yield name, tensor
    for node in graph.nodes:
        if node.op == "ConstantOfShape" and (value := attribute(graph.protos[node.name], "value")) is not None:
            yield node.outputs[0], value


def finite_range(tensor: TensorProto, source: Path) -> tuple[float, float]:
    """The lowest and the highest finite value, or 0 on a side that has none."""
    low: float = 0
    high: float = 0
    for chunk in read_chunks(tensor, source):
        values = chunk if chunk.itemsize >= 4 else chunk.astype(np.float32)
        ends = values.min().item(), values.max().item()
        if not ends[1] - ends[0] < float("inf"):
            values = values[np.isfinite(values)]
            ends = values.min(initial=0).item(), values.max(initial=0).item()
        low, high = min(low, ends[0]), max(high, ends[1])
    return low, high


def leading_to(graph: Graph, sinks: Iterable[str], carriers: Iterable[str]) -> set[str]:
    """The nodes that are one of `sinks`, or reach one through `carriers` alone."""
    sinks, carriers = set(sinks), set(carriers)
    found: set[str] = set()
    wanted: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op in sinks or (node.op in carriers and not wanted.isdisjoint(node.outputs)):
            found.add(node.name)
            wanted.update(node.inputs)
    return found


def mask_nodes(graph: Graph) -> set[str]:
    """The nodes on the way to a softmax, where a hugely negative value only means "leave this out"."""
    return leading_to(graph, ("Softmax", "LogSoftmax", "Attention"), _CARRY_MASKS)
