"""Puts a graph's nodes in the order in which they run, and names what keeps a graph from having one."""

from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto

from matrix.model.graph import all_graphs, reads


class BrokenGraph(ValueError):
    """The message is the cause."""


def check_names(graph: GraphProto) -> None:
    """Protobuf gives bytes for a name that is not UTF-8."""
    for inner in all_graphs(graph):
        values = (*inner.input, *inner.output)
        names = [item.name for item in values] + [tensor.name for tensor in inner.initializer]
        names += [dim.dim_param for item in values for dim in item.type.tensor_type.shape.dim]
        for node in inner.node:
            names += (node.name, node.op_type, node.domain, *node.input[:], *node.output[:])
        if bytes in set(map(type, names)):
            raise BrokenGraph("it is damaged: some of its names are not text")


def sort_nodes(graph: GraphProto) -> None:
    """The nodes must have names of their own."""
    given = [item.name for item in graph.input] + [tensor.name for tensor in graph.initializer]
    place = dict.fromkeys(["", *given, *(item.values.name for item in graph.sparse_initializer)], -1)
    place |= {name: index for index, node in enumerate(graph.node) for name in node.output[:] if name}
    try:
        sources = [[place[name] for name in reads(node)] for node in graph.node]
        sources.append([place[item.name] for item in graph.output])
    except KeyError as error:
        raise BrokenGraph(f"its graph reads {error.args[0]}, which is no input, weight or node's output") from None
    if all(source < index for index, needed in enumerate(sources) for source in needed):
        return
    try:
        indices = list(TopologicalSorter(dict(enumerate(sources))).static_order())
    except CycleError as error:
        raise BrokenGraph(f"its graph has a cycle through {graph.node[error.args[1][0]].name}") from None
    order = {graph.node[index].name: rank for rank, index in enumerate(indices) if 0 <= index < len(graph.node)}
    graph.node.sort(key=lambda node: order[node.name])
