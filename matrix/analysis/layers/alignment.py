"""Engines side by side. A row is the smallest set of ONNX nodes that no engine's fusions cut through."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from matrix.analysis.layers.names import COMPILER_SUFFIX
from matrix.analysis.layers.traits import ASPECTS, Traits, traits
from matrix.results.records import Layer, Node

# Several layers may absorb one of these, so they would chain unrelated layers into one row.
_SHARED_OPS = ("QuantizeLinear", "DequantizeLinear", "Constant")
_SERVES = re.compile(r"Reformatting CopyNode for \w+ Tensor \d+ to (.*)|(.*) (?:in|out)put reformatter \d+")

type Keys = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Group:
    """A row of any number of engines. Two differ in an aspect if their traits are both known, and unequal."""

    nodes: tuple[str, ...]
    layers: tuple[tuple[Layer, ...], ...]  # by engine
    traits: tuple[Traits, ...]  # by engine


@dataclass(frozen=True, slots=True)
class Row:
    """An aspect that is in neither `differences` nor `unknown` is equal."""

    nodes: tuple[str, ...]
    left: tuple[Layer, ...]
    right: tuple[Layer, ...]
    differences: tuple[str, ...]
    unknown: tuple[str, ...]


def align(a: Sequence[Layer], b: Sequence[Layer], graph: Sequence[Node] = ()) -> list[Row]:
    rows = []
    for group in align_many([a, b], graph):
        left, right = group.traits
        unknown = tuple(aspect for aspect in ASPECTS if left[aspect] is None or right[aspect] is None)
        differences = tuple(aspect for aspect in ASPECTS if left[aspect] != right[aspect] and aspect not in unknown)
        rows.append(Row(group.nodes, group.layers[0], group.layers[1], differences, unknown))
    return rows


def align_many(engines: Sequence[Sequence[Layer]], graph: Sequence[Node] = ()) -> list[Group]:
    """Every layer is in exactly one row. Rows follow the first engine's order of execution."""
    sets = _Sets()
    keys = [[sets.join(names) for names in row_keys(engine, graph)] for engine in engines]

    members: dict[str, list[list[Layer]]] = {}
    places: dict[str, tuple[int, ...]] = {}
    for side, engine in enumerate(engines):
        before: tuple[int, ...] = (-1,)
        for index, (layer, key) in enumerate(zip(engine, keys[side], strict=True)):
            row = sets.find(key)
            if row not in members:
                members[row] = [[] for _ in engines]
                # A row that the first engine lacks goes after the row that precedes it in its own engine.
                places[row] = (before[0], side, index) if side else (index,)
            before = places[row]
            members[row][side].append(layer)

    position = {node.name: index for index, node in enumerate(graph)}
    return [_group(members[row], engines, position) for row in sorted(members, key=places.__getitem__)]


def _group(sides: list[list[Layer]], engines: Sequence[Sequence[Layer]], position: dict[str, int]) -> Group:
    named = [[node for layer in layers for node in layer.nodes] for layers in sides]
    nodes = dict.fromkeys(node for names in named for node in names)
    shared = set(nodes).intersection(*filter(None, named))
    return Group(
        tuple(sorted(nodes, key=lambda node: position.get(node, len(position)))),
        tuple(map(tuple, sides)),
        tuple(
            traits(layers, shared) if engine else dict.fromkeys(ASPECTS)
            for layers, engine in zip(sides, engines, strict=True)
        ),
    )


class _Sets:
    """Disjoint sets of keys."""

    def __init__(self) -> None:
        self._parent: dict[str, str] = {}

    def find(self, key: str) -> str:
        parent = self._parent
        while key in parent:
            parent[key] = parent.get(parent[key], parent[key])
            key = parent[key]
        return key

    def join(self, keys: Sequence[str]) -> str:
        root = self.find(keys[0])
        for key in keys[1:]:
            if (other := self.find(key)) != root:
                self._parent[other] = root
        return root


def row_keys(engine: Sequence[Layer], graph: Sequence[Node] = ()) -> list[Keys]:
    """For each layer, its nodes or else a stand-in for its name. Layers that share a key share a row."""
    ops = {node.name: node.op for node in graph}
    seen: Counter[str] = Counter()
    keys: dict[int, Keys] = {}
    only_reformats = all(layer.reformat for layer in engine)
    for index, layer in enumerate(engine):
        if layer.reformat and not only_reformats:
            continue
        if layer.nodes:
            anchors = [node for node in layer.nodes if not _is_shared(node, ops)]
            keys[index] = tuple(anchors) or layer.nodes
        else:
            name = COMPILER_SUFFIX.sub("", layer.name)
            seen[name] += 1
            keys[index] = (f"\0{name}\0{seen[name]}",)
    return _with_reformats(engine, keys)


def _is_shared(node: str, ops: dict[str, str]) -> bool:
    return ops[node] in _SHARED_OPS if node in ops else "uantizeLinear" in node


def _with_reformats(engine: Sequence[Layer], keys: dict[int, Keys]) -> list[Keys]:
    """A reformat joins the layer that it names, or else the one that reads or wrote its tensor, or else the next."""
    by_name = {engine[index].name: key for index, key in keys.items()}
    readers = {tensor.name: key for index, key in reversed(keys.items()) for tensor in engine[index].inputs}
    writers = {tensor.name: key for index, key in keys.items() for tensor in engine[index].outputs}
    following: Keys = next(reversed(keys.values()), ())
    result = []
    for index in reversed(range(len(engine))):
        layer = engine[index]
        if index in keys:
            following = keys[index]
            result.append(following)
            continue
        served = _SERVES.fullmatch(layer.name)
        choices = [
            by_name.get(served[1] or served[2]) if served else None,
            *(readers.get(tensor.name) for tensor in layer.outputs if tensor.name),
            *(writers.get(tensor.name) for tensor in layer.inputs if tensor.name),
        ]
        result.append(next(filter(None, choices), following))
    return result[::-1]
