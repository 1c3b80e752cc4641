"""What a rule is given, and what it gives."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from matrix.model.graph import Graph
from matrix.model.lint.releases import Releases
from matrix.model.weights import read_array
from matrix.results.records import Node


@dataclass(frozen=True)
class Hit:
    nodes: Sequence[Node]
    problem: str
    remedy: str
    releases: Releases | None = None  # those that it concerns, if it is about releases
    defect: bool = False  # worth saying with no target in mind, though only old releases mind it


class Subject:
    """The model under inspection."""

    def __init__(self, graph: Graph, path: Path) -> None:
        self.graph, self.path = graph, path
        self.ops: dict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            self.ops[node.op].append(node)

    def nodes(self, ops: Iterable[str]) -> list[Node]:
        """Those that have an input and an output; the parser's own message is clear enough for the others."""
        return [node for op in sorted(ops) for node in self.ops.get(op, ()) if node.inputs and node.outputs]

    def values(self, node: Node, position: int) -> np.ndarray | None:
        """The node's input at this position, if it is there and constant."""
        tensor = self.graph.weights(node.inputs[position]) if position < len(node.inputs) else None
        return None if tensor is None else read_array(tensor, self.path).astype(np.float64)


type Rule = Callable[[Subject], Iterable[Hit]]
RULES: dict[str, Rule] = {}


def rule(name: str) -> Callable[[Rule], Rule]:
    def register(check: Rule) -> Rule:
        RULES[name] = check
        return check

    return register
