"""Rewrites a graph in the chosen types, with a Cast wherever two types meet."""

from collections import defaultdict
from typing import NamedTuple

from onnx import GraphProto, NodeProto, TensorProto, helper

from matrix.model.conversion.choices import Choices
from matrix.model.conversion.signatures import FLOAT_NAMES, signature
from matrix.model.conversion.store import WeightStore
from matrix.model.facts import Unconvertible
from matrix.model.graph import MOVERS, Graph, Names, opset_of, subgraphs
from matrix.results.records import Node

_ANY_INPUT = {"Cast", "Shape", "Size"}
_ONLY_MOVES = MOVERS | {"Concat", "Cast"}
# Rounding these would change what they mean.
_EXACT_INPUTS = {("Resize", 1), ("OneHot", 0), ("OneHot", 1), ("Dropout", 1), ("BitCast", 0)}


class _Types(NamedTuple):
    takes: dict[int, int]  # by the position of each float input
    gives: dict[str, int]  # by the name of each float output


def retype(graph: Graph, choices: Choices, store: WeightStore) -> None:
    """Changes the graph's model in place."""
    floats = {name: element for name, element in choices.written.items() if element in FLOAT_NAMES}
    opset = opset_of(graph.model) or 0
    actual, plans = dict(floats), {}
    for node in graph.nodes:
        plans[node.name] = _plan(graph, node, opset, choices, floats, actual)
        actual |= plans[node.name].gives
    stored = _convert_constants(graph, plans, store)
    _Rewriter(graph, plans, floats, stored).rewrite(graph.model.graph, {})


def _plan(
    graph: Graph, node: Node, opset: int, choices: Choices, floats: dict[str, int], actual: dict[str, int]
) -> _Types:
    proto = graph.protos[node.name]
    inputs = [] if node.op in _ANY_INPUT else list(enumerate(proto.input))
    takes = {position: floats[name] for position, name in inputs if name in floats}
    gives = {name: floats[name] for name in node.outputs if name in floats}
    chosen = choices.types.get(node.name)
    if chosen is None or not (takes or gives) or not graph.constants.keys().isdisjoint(node.outputs):
        return _Types(takes, gives)
    if node.op in _ONLY_MOVES and node.name not in choices.fixed and chosen != TensorProto.FLOAT:
        # Rounding what is only being moved gains nothing, and would undo the FP32 of the node before.
        moved = {(floats[name], actual[name]) for name in node.inputs if name in floats and name not in graph.constants}
        if len(moved) == 1 and (pair := moved.pop())[0] in gives.values():
            chosen = pair[1]
    if node.op == "Cast":
        return _Types(takes, dict.fromkeys(gives, chosen))

    found = signature(proto, opset)
    known = all(name in choices.written for name in (*node.inputs, *node.outputs) if name)
    if found and known:
        moving = {
            position: variable
            for position, (_, variable) in enumerate(found.of_inputs(proto))
            if position in takes and chosen in found.allowed[variable] and (node.op, position) not in _EXACT_INPUTS
        }
        tied = all(variable in moving.values() for name, variable in found.of_outputs(proto) if name in gives)
        if moving and (tied or node.op == "DequantizeLinear"):
            return _Types(takes | dict.fromkeys(moving, chosen), dict.fromkeys(gives, chosen))
    if takes and node.name in choices.fixed and chosen not in takes.values() and not subgraphs(proto):
        raise Unconvertible(f"{node.name} ({node.op}) cannot be put in {FLOAT_NAMES[chosen]}")
    return _Types(takes, gives)


def _convert_constants(graph: Graph, plans: dict[str, _Types], store: WeightStore) -> dict[str, int]:
    """Stores each constant in the type that all its readers take, if they agree. Returns the types that changed."""
    top = graph.model.graph
    roots = {tensor.name: tensor.name for tensor in top.initializer}  # a shared weight has several names
    for node in graph.top_level:
        if node.op == "Constant" and graph.attribute(node, "value") is not None:
            roots[node.outputs[0]] = node.outputs[0]
        elif node.op == "Identity" and node.inputs[0] in roots:
            roots[node.outputs[0]] = roots[node.inputs[0]]
    wanted = defaultdict(set)
    for node in graph.nodes:
        if roots.keys().isdisjoint(node.outputs):
            for position, name in enumerate(graph.protos[node.name].input):
                if name in roots and node.op not in ("Shape", "Size"):
                    wanted[roots[name]].add(plans[node.name].takes.get(position))
    for item in top.output:
        wanted[roots.get(item.name, "")].add(None)
    changed = {}
    for name, (element, *others) in wanted.items():
        if element and not others and element != graph.constants[name].data_type:
            store.cast(graph.constants[name], element)
            changed[name] = element
    for node in graph.top_level:
        if node.op in ("Constant", "Identity") and (element := changed.get(roots.get(node.outputs[0], ""))):
            plans[node.name] = _Types({}, {node.outputs[0]: element})
    return changed


class _Rewriter:
    def __init__(self, graph: Graph, plans: dict[str, _Types], floats: dict[str, int], stored: dict[str, int]) -> None:
        self._plans, self._floats = plans, floats
        self._actual = floats | stored
        self._names = Names(graph)
        self._top = graph.model.graph
        self._outputs = {item.name for item in self._top.output}
        self._renamed: dict[str, str] = {}  # the model's outputs, before their casts

    def rewrite(self, graph: GraphProto, outer_casts: dict[tuple[str, int], str]) -> None:
        casts = dict(outer_casts)
        order: dict[str, int] = {}  # by node name; sorting in place spares a copy of each Constant
        added: list[NodeProto] = []

        def add_cast(source: str, output: str, element: int) -> str:
            name = self._names.fresh(f"{source}/to_{FLOAT_NAMES[element]}")
            added.append(helper.make_node("Cast", [source], [output or name], name, to=element))
            order[name] = len(order)
            return output or name

        def as_type(name: str, element: int) -> str:
            source = self._renamed.get(name, name)
            if self._actual[name] == element:
                return source
            if (name, element) not in casts:
                casts[name, element] = add_cast(source, "", element)
            return casts[name, element]

        for node in graph.node:
            takes, gives = self._plans[node.name]
            for position, name in enumerate(node.input[:]):
                if name in self._actual:
                    node.input[position] = as_type(name, takes.get(position, self._actual[name]))
            for inner in subgraphs(node):
                self.rewrite(inner, casts)
            order[node.name] = len(order)
            self._actual |= gives
            for position, name in enumerate(node.output[:]):
                if name not in gives or gives[name] == self._floats[name]:
                    continue
                for setting in node.attribute:
                    if setting.name in ("to", "output_dtype"):
                        setting.i = gives[name]
                if name in self._outputs and graph is self._top:
                    inside = self._names.fresh(f"{name}/{FLOAT_NAMES[gives[name]]}")
                    node.output[position] = self._renamed[name] = inside
                    casts[name, self._floats[name]] = add_cast(inside, name, self._floats[name])
        for item in graph.output if graph is not self._top else ():
            if item.name in self._floats:
                item.name = as_type(item.name, self._floats[item.name])
        for item in graph.value_info:
            if item.name in self._actual and item.name not in self._renamed:
                item.type.tensor_type.elem_type = self._actual[item.name]
        graph.node.extend(added)
        graph.node.sort(key=lambda node: order[node.name])
