"""From the names that TensorRT gives its layers back to ONNX nodes."""

import re
from collections.abc import Iterator, Sequence

from matrix.results.records import Node

COMPILER_SUFFIX = re.compile(r"_myl\d+_\d+$")

_SEPARATOR = re.compile(r"( \+ | \|\| |, ?|\.\.\.|PWN\(|\{ForeignNode\[|\]\}|[(){}])")
_METADATA = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f]|\[ONNX Layer: |\s*$)")
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[[\w ]+\]\w*")
# Layers that TensorRT adds around a node, and names after it.
_HELPER = re.compile(r"^(?:reshape_(?:before|after)_|(?:copied_)?squeeze_after_|2-layer MLP: )|_clone_\d+$")
# Without a graph, these parts of a name are taken for weights, tensors or TensorRT's own layers.
_NOT_A_NODE = re.compile(
    r"^(?:__my[el]|ONNXTRT_|onnx::|unsqueeze_node_after_|\[trainStation|\[HostToDevice|\[DeviceToShape|\d+$|_?$)"
    r"|\.(?:weight|bias|running_mean|running_var)$|_output_\d+$|:\d$"
)


class NodeFinder:
    """With no graph it does what the names allow."""

    def __init__(self, graph: Sequence[Node]) -> None:
        self.graph = graph
        self.position = {node.name: index for index, node in enumerate(graph) if node.name}
        self.producer = {tensor: index for index, node in enumerate(graph) for tensor in node.outputs}
        self._most_pieces = max((len(_SEPARATOR.split(name)) for name in self.position), default=1)

    def in_metadata(self, metadata: str) -> tuple[str, ...]:
        names = _METADATA.findall(metadata)
        return tuple(dict.fromkeys(filter(None, map(self._node, names) if self.graph else names)))

    def in_name(self, name: str) -> tuple[str, ...]:
        """The nodes that a layer's name spells out. For a range, those are its two ends."""
        if name in self.position:
            return (name,)
        name = COMPILER_SUFFIX.sub("", name)
        return tuple(dict.fromkeys(self._known(name) if self.graph else self._apparent(name)))

    def region(self, ends: Sequence[str], inputs: set[str], outputs: set[str], taken: set[str]) -> tuple[str, ...]:
        """The nodes of a ForeignNode: what leads to its results, back to its inputs or to nodes that are `taken`."""
        named = [self.position[name] for name in ends]
        pending = [self.producer[tensor] for tensor in outputs if tensor in self.producer]
        if named and not pending:
            pending = list(range(min(named), max(named)))
        pending += named
        found: set[int] = set()
        while pending:
            index = pending.pop()
            node = self.graph[index]
            if index not in found and (node.name not in taken or index in named):
                found.add(index)
                pending += [self.producer[name] for name in node.inputs if name in self.producer and name not in inputs]
        return tuple(self.graph[index].name for index in sorted(found) if self.graph[index].name)

    def _known(self, name: str) -> Iterator[str]:
        """Takes the longest run of pieces that is a node, since a node's own name may hold separators."""
        pieces = _SEPARATOR.split(name)
        start = 0
        while start < len(pieces):
            for end in range(min(len(pieces), start + self._most_pieces), start, -2):
                if node := self._node("".join(pieces[start:end])):
                    yield node
                    start = end - 1
                    break
            start += 2

    def _node(self, part: str) -> str | None:
        for name in (part, _HELPER.sub("", part)):
            if name in self.position:
                return name
        if part.startswith("node_of_") and (index := self.producer.get(part.removeprefix("node_of_"))) is not None:
            return self.graph[index].name
        return None

    @staticmethod
    def _apparent(name: str) -> Iterator[str]:
        for piece in _SEPARATOR.split(_UNNAMED.sub("", name))[::2]:
            part = _HELPER.sub("", piece.strip())
            if not _NOT_A_NODE.search(part):
                yield part
