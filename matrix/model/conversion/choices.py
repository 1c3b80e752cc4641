"""Decides which floating-point type each node computes in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto

from matrix.model.conversion.signatures import FLOAT_NAMES, element_types
from matrix.model.extremes import RANGES, finite_range, leading_to, literals, mask_nodes
from matrix.model.facts import Unconvertible
from matrix.model.graph import DEQUANTIZE, MOVERS, QUANTIZE, WEIGHTED, Graph, all_graphs, all_nodes, subgraphs
from matrix.model.weights import read_array
from matrix.results.records import Node

_READ_WEIGHTS = WEIGHTED | {"Gather", "Einsum", "LSTM", "GRU", "RNN"}
_QDQ = QUANTIZE | DEQUANTIZE


@dataclass(frozen=True)
class Choices:
    written: dict[str, int]  # each tensor's type before the conversion
    types: dict[str, int]  # by node; the others stay as they are written
    fixed: Mapping[str, int]  # those that the user asked for


def choose_types(graph: Graph, path: Path, written: int, wanted: int, fixed: Mapping[str, int]) -> Choices:
    """Moves the model from the type that it is written in to the wanted one, but for the `fixed` nodes."""
    types = element_types(graph)
    activations = _activations(graph, types)
    if wanted == TensorProto.FLOAT:
        nodes = graph.nodes if written != wanted else []
    elif written == TensorProto.FLOAT:
        nodes = [node for node in graph.nodes if node.op in _QDQ or _computes(graph, node, activations)]
    else:  # the parts that its author left in FP32 stay so
        nodes = [node for node in graph.nodes if _type_of(node, types) == written]
    looped = _in_loops(graph) if wanted != TensorProto.FLOAT else set()
    chosen = {node.name: wanted for node in nodes if node.name not in looped}

    for narrow in {wanted, *fixed.values()} - {TensorProto.FLOAT, written}:
        held = _needing_fp32(graph, path, narrow, activations)
        for name, constant in held.items():
            if fixed.get(name) == narrow:
                raise Unconvertible(f"{name} depends on {constant}, which {FLOAT_NAMES[narrow]} cannot hold")
        if narrow == wanted:
            if not fixed and chosen.keys() <= held.keys():
                why = (
                    f"{next(iter(held.values()))} is out of its range"
                    if held
                    else "it has no float arithmetic outside loops and plugins"
                )
                raise Unconvertible(f"no node can run in {FLOAT_NAMES[narrow]}: {why}")
            chosen |= dict.fromkeys(held, TensorProto.FLOAT)
    chosen |= fixed
    _join_quantized(graph, chosen, [name for name, element in chosen.items() if element != wanted], fixed)
    return Choices(types, chosen, fixed)


def written_in_fp32(graph: Graph) -> dict[str, int]:
    """The parts of a 16-bit model that its author left in FP32."""
    types = element_types(graph)
    return {node.name: TensorProto.FLOAT for node in graph.nodes if _type_of(node, types) == TensorProto.FLOAT}


def _in_loops(graph: Graph) -> set[str]:
    """Loop-carried values keep their types, and TensorRT-RTX fails to build a body that casts them back and forth."""
    loops = (graph.protos[node.name] for node in graph.nodes if node.op in ("Loop", "Scan"))
    return {node.name for loop in loops for body in subgraphs(loop) for node in all_nodes(body)}


def _type_of(node: Node, types: dict[str, int]) -> int | None:
    names = node.outputs if node.op == "Cast" else (*node.inputs, *node.outputs)
    return next((types[name] for name in names if types.get(name) in FLOAT_NAMES), None)


def _computes(graph: Graph, node: Node, activations: set[str]) -> bool:
    if not activations.isdisjoint(node.inputs):
        return True
    tables = map(graph.weights, node.inputs) if node.op in _READ_WEIGHTS else ()
    return any(table is not None and sum(dim > 1 for dim in table.dims) > 1 for table in tables)


def _activations(graph: Graph, types: dict[str, int]) -> set[str]:
    """Floats that carry the data. The rest are made from shapes, masks and positions, which 16 bits would garble."""
    inputs = [item.name for inner in all_graphs(graph.model.graph) for item in inner.input]
    found = {name for name in inputs if types.get(name) in FLOAT_NAMES and name not in graph.constants}
    for node in graph.nodes:
        if node.op in DEQUANTIZE or _computes(graph, node, found):
            found.update(name for name in node.outputs if name and types.get(name, TensorProto.FLOAT) in FLOAT_NAMES)
    return found


def _needing_fp32(graph: Graph, path: Path, narrow: int, activations: set[str]) -> dict[str, str]:
    """The nodes that a constant would reach changed, each with that constant. No constant is ever clamped."""
    least, most = RANGES[narrow]
    huge, tiny = {}, {}
    for name, tensor in literals(graph):
        if tensor.data_type in FLOAT_NAMES:
            peak = max(map(abs, finite_range(tensor, path)))
            if peak > most:
                huge[name] = name
            elif 0 < peak < least:
                tiny[name] = name
    held = {}
    for node in graph.nodes:
        scale = graph.constant(node, 1) if node.op in _QDQ else None
        if scale is not None and (np.abs(read_array(scale, path).astype(np.float32)) < least).any():
            held[node.name] = node.inputs[1]
    # A mask has to get to its softmax, and an epsilon to its division.
    if huge:
        held.update(_spread(graph, huge, mask_nodes(graph), activations, ("Softmax", "LogSoftmax", "Attention")))
    if tiny:
        sinks = ("Div", "Reciprocal", "Log")
        held.update(_spread(graph, tiny, leading_to(graph, sinks, MOVERS | {"Sqrt"}), activations, sinks))
    return held


def _spread(
    graph: Graph, origins: dict[str, str], onward: set[str], activations: set[str], sinks: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    """Follows constants to where they meet the data, and from there through the `onward` nodes."""
    for node in graph.nodes:
        reached = (name for name in node.inputs if name in origins)
        name = next((name for name in reached if name not in activations or node.name in onward), None)
        if name and node.op not in ("Shape", "Size"):
            yield node.name, origins[name]
            if node.op not in sinks:
                floats = (out for out in node.outputs if out in activations or not _computes(graph, node, activations))
                origins |= dict.fromkeys(floats, origins[name])


def _join_quantized(graph: Graph, chosen: dict[str, int], pending: list[str], fixed: Mapping[str, int]) -> None:
    """A cast between a DQ and its reader would take the reader out of INT8, so they get one type, and so does the Q."""
    nodes = {node.name: node for node in graph.nodes}
    settled = {*pending, *fixed}
    while pending:
        node = nodes[pending.pop()]
        linked = [graph.source(name, _QDQ) for name in node.inputs]
        if node.op in _QDQ:
            linked += graph.consumers(node.outputs[0])
        for other in linked:
            if other and other.name not in settled:
                chosen[other.name] = chosen[node.name]
                settled.add(other.name)
                pending.append(other.name)
