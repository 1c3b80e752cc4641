"""Where a graph can be cut: which tensors carry data, and which nodes must stay together."""

from collections.abc import Collection, Iterable
from pathlib import Path

from matrix.model.graph import DEQUANTIZE, MOVERS, QUANTIZE, Graph
from matrix.model.read import read_model
from matrix.results.records import Node

type Unit = tuple[str, ...]  # the names of nodes that are kept or dropped as one

MEASURES = frozenset({"Shape", "Size"})
_SEQUENCES = ("SequenceConstruct", "SequenceEmpty", "SequenceInsert", "SequenceErase", "SplitToSequence", "Optional")


class CutGraph(Graph):
    def __init__(self, path: Path) -> None:
        super().__init__(read_model(path))
        self.path = path
        # Constant nodes are left out: a cut has their values as initializers.
        self.steps = {n.name: n for n in self.top_level if not (n.outputs and n.outputs[0] in self.constants)}
        self.inputs = {item.name: item for item in self.model.graph.input if item.name not in self.constants}
        self.outputs = {item.name: item for item in self.model.graph.output}
        self.fixed = {"", *self.constants}  # tensors that follow from constants
        self.sizes: set[str] = set()  # those that follow from shapes and constants
        self.sealed: set[str] = set()  # those at which no cut is made: inside a Q/DQ pair, or not a tensor
        self._leaders: dict[str, str] = {}  # the first node of each node's unit
        for node in self.steps.values():
            self._classify(node)

    def _classify(self, node: Node) -> None:
        outputs = set(node.outputs) - {""}
        if node.op == "Constant" or (any(node.inputs) and self.fixed.issuperset(node.inputs)):
            self.fixed |= outputs
        elif node.op in MEASURES or (any(node.inputs) and all(n in self.fixed or n in self.sizes for n in node.inputs)):
            self.sizes |= outputs
        follows = node.op in DEQUANTIZE or node.op in MOVERS or node.op == "Cast"
        inside = follows and any(name in self.sealed for name in node.inputs[:1])
        self._leaders[node.name] = self._leaders[self.producer[node.inputs[0]].name] if inside else node.name
        if node.op in QUANTIZE or node.op in _SEQUENCES or (inside and node.op not in DEQUANTIZE):
            self.sealed |= outputs - self.outputs.keys()

    def units(self) -> list[Unit]:
        """In the order of the graph, where what prepares weights comes just before their first reader."""
        place = {name: (index, 0) for index, name in enumerate(self.steps)}
        for node in reversed(self.steps.values()):
            readers = [place[reader.name] for reader in self.readers(node)]
            if readers and self.fixed.issuperset(node.outputs):
                place[node.name] = (min(readers)[0], min(readers)[1] - 1)
        members: dict[str, list[str]] = {}
        for name, leader in self._leaders.items():
            members.setdefault(leader, []).append(name)
        return [tuple(members[leader]) for leader in sorted(members, key=place.__getitem__)]

    def readers(self, node: Node) -> list[Node]:
        return [reader for name in node.outputs for reader in self.consumers(name) if reader.name in self.steps]

    def feeders(self, node: Node) -> list[Node]:
        return [self.producer[n] for n in node.inputs if n in self.producer and self.producer[n].name in self.steps]

    def carries_data(self, tensor: str) -> bool:
        return tensor not in self.fixed and tensor not in self.sizes

    def with_quantizers(self, names: Iterable[str]) -> set[str]:
        """These nodes with the Q/DQ pairs on either side, which decide their precision."""
        nodes = [self.steps[name] for name in names if name in self.steps]
        around = [n for node in nodes for n in self.feeders(node) if n.op in DEQUANTIZE]
        around += [n for node in nodes for n in self.readers(node) if n.op in QUANTIZE]
        leaders = {self._leaders[node.name] for node in nodes + around}
        return {name for name, leader in self._leaders.items() if leader in leaders}

    def specimens(self) -> list[str]:
        """One node of each kind, the rarest first. A kind is an operator with its attributes, quantized or not."""
        kinds: dict[object, list[str]] = {}
        for node in self.steps.values():
            if node.op not in QUANTIZE | DEQUANTIZE and any(map(self.carries_data, node.outputs)):
                quantized = any(feeder.op in DEQUANTIZE for feeder in self.feeders(node))
                attributes = tuple(item.SerializeToString() for item in self.protos[node.name].attribute)
                kinds.setdefault((node.op, quantized, attributes), []).append(node.name)
        return [names[0] for names in sorted(kinds.values(), key=len)]

    def neighbourhood(self, names: Collection[str]) -> set[str]:
        nodes = [self.steps[name] for name in names if name in self.steps]
        return {other.name for node in nodes for other in (node, *self.feeders(node), *self.readers(node))}

    def upstream(self, tensors: Iterable[str]) -> set[str]:
        """The nodes that these tensors depend on."""
        wanted, found = set(tensors), set()
        for node in reversed(self.steps.values()):
            if not wanted.isdisjoint(node.outputs):
                found.add(node.name)
                wanted.update(filter(None, node.inputs))
        return found
