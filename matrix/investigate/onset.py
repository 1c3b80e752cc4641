"""Reads, from the error of every tensor, where a mismatch begins."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from matrix.model.cut_graph import CutGraph
from matrix.results.records import Check, Node

_CLIFF = 10  # rounding errors grow by less than this factor from one node to the next
_SLOPE = 3


@dataclass(frozen=True, kw_only=True)
class Point:
    """One tensor on the plot."""

    index: int  # its node's place in the graph
    node: str
    op: str
    tensor: str
    error: float | None  # relative L2; None for NaN, Inf, integers and a wrong shape
    wrong: bool
    quantization_loss: float | None
    cut: bool  # measured as the end of a cut graph, rather than as one more output


@dataclass(frozen=True)
class Onset:
    node: Node
    check: Check
    gradual: bool  # its inputs were nearly as wrong


def points(graph: CutGraph, checks: Iterable[Check], *, cut: bool) -> list[Point]:
    by_tensor = {check.output: check for check in checks}
    return [
        Point(
            index=index,
            node=node.name,
            op=node.op,
            tensor=name,
            error=None if check.fault == "nonfinite" else check.relative_l2,
            wrong=not check.passed,
            quantization_loss=check.quantization_loss,
            cut=cut,
        )
        for index, node in enumerate(graph.top_level)
        for name in node.outputs
        if (check := by_tensor.get(name))
    ]


def find_onset(graph: CutGraph, checks: Mapping[str, Check], wrong: Collection[str], limit: float) -> Onset | None:
    """`wrong` are the outputs to explain, and `limit` is the relative L2 that the precision is allowed."""
    errors = {name: _size(check) for name, check in checks.items()}
    for node in graph.steps.values():  # a tensor that was not measured, such as a DQ's, is as wrong as its sources
        for name in node.outputs:
            if graph.carries_data(name):
                errors.setdefault(name, _incoming(node, errors))
    # A tensor can be far off and do no harm, as a mask does. So only errors that reach a wrong output count.
    floor = min(limit, *(errors[name] for name in wrong)) / _CLIFF
    trail = set(wrong)
    for node in reversed(graph.steps.values()):
        if not trail.isdisjoint(node.outputs):
            trail.update(n for n in node.inputs if errors.get(n, 0) >= floor or (n in checks and not checks[n].passed))
    for node in graph.steps.values():
        for name in (name for name in node.outputs if name in trail and name in checks):
            incoming = _incoming(node, errors)
            if not checks[name].passed or errors[name] >= max(_CLIFF * incoming, limit / _SLOPE):
                return Onset(node, checks[name], checks[name].fault == "error" and errors[name] < _SLOPE * incoming)
    return None


def _size(check: Check) -> float:
    if check.fault == "nonfinite" or check.relative_l2 is None:
        return float(not check.passed)
    return check.relative_l2


def _incoming(node: Node, errors: Mapping[str, float]) -> float:
    return max((errors.get(name, 0.0) for name in node.inputs), default=0.0)
