"""Q/DQ that builds, but is placed so that the engine keeps leaving INT8."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from matrix.model.graph import DEQUANTIZE, QUANTIZE, WEIGHTED, Graph
from matrix.model.lint.rules import Hit, Subject, rule
from matrix.results.records import Node


@rule("unequal-scales")
def unequal_scales(subject: Subject) -> Iterator[Hit]:
    by_tensor = defaultdict(list)
    for node in subject.nodes(QUANTIZE):
        if subject.graph.weights(node.inputs[0]) is None:
            by_tensor[_past_identities(subject.graph, node.inputs[0])].append(node)
    for tensor, nodes in by_tensor.items():
        scales = [scale for node in nodes if len(nodes) > 1 and (scale := subject.values(node, 1)) is not None]
        if len({np.unique(scale).tobytes() for scale in scales}) > 1:
            shown = list(dict.fromkeys(str(np.float32(scale.max(initial=0))) for scale in scales))[:4]
            yield Hit(
                nodes,
                f"{len(nodes)} Q nodes quantize {tensor} with unequal scales ({', '.join(shown)}), so the layer that "
                "makes it cannot write INT8, and each gets a reformat of its own.",
                "Give them one scale, such as the largest.",
            )


@rule("partly-quantized")
def partly_quantized(subject: Subject) -> Iterator[Hit]:
    graph = subject.graph
    for node in subject.nodes({"Add", "Concat"}) if subject.nodes(DEQUANTIZE) else ():
        inputs = [name for name in node.inputs if graph.weights(name) is None]
        floats = [name for name in inputs if not graph.source(_past_identities(graph, name), DEQUANTIZE)]
        if 0 < len(floats) < len(inputs) and not (node.op == "Add" and _fuses_its_add(graph, floats[0])):
            yield Hit(
                [node, *(graph.producer[name] for name in inputs if name in graph.producer)],
                f"{node.name} ({node.op}) has only some inputs quantized: {floats[0]} is not. It runs in floating "
                "point, with reformats around it.",
                "Put Q/DQ on all its inputs, with one scale.",
            )


@rule("doubled-qdq")
def doubled_qdq(subject: Subject) -> Iterator[Hit]:
    graph = subject.graph
    for node in subject.nodes(QUANTIZE):
        before = graph.source(_past_identities(graph, node.inputs[0]), DEQUANTIZE)
        if before and before.inputs and (first := graph.source(before.inputs[0], QUANTIZE)):
            yield Hit(
                [first, before, node, *(item for item in graph.consumers(node.outputs[0]) if item.op in DEQUANTIZE)],
                f"{node.name} quantizes again what {first.name} has just quantized, which rounds twice and can cost "
                "a layer.",
                "Remove one of the two Q/DQ pairs.",
            )


def _past_identities(graph: Graph, tensor: str) -> str:
    while (node := graph.source(tensor, {"Identity"})) and node.inputs:
        tensor = node.inputs[0]
    return tensor


def _fuses_its_add(graph: Graph, tensor: str) -> bool:
    """A quantized layer takes in the residual Add after it. TensorRT wants Q/DQ on the shortcut alone then."""
    for _ in range(3):  # the layer, its bias and its batch normalization
        node = graph.producer.get(tensor)
        if not node or len(graph.consumers(tensor)) > 1:
            break
        if node.op in WEIGHTED:
            return _is_quantized(graph, node)
        data = [name for name in node.inputs if graph.weights(name) is None]
        if node.op not in ("Add", "BatchNormalization") or len(data) != 1:
            break
        tensor = data[0]
    return False


def _is_quantized(graph: Graph, node: Node) -> bool:
    return bool(node.inputs and graph.source(node.inputs[0], DEQUANTIZE))
