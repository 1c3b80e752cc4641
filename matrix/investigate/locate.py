"""Names the node at which a mismatch begins."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from matrix.analysis.accuracy.limits import LIMITS
from matrix.dispatch.judging import Outcome
from matrix.errors import UsageError
from matrix.investigate.bench import Bench, NoAnswer
from matrix.investigate.onset import Onset, Point, find_onset, points
from matrix.investigate.overflow import Cure, Overflow, find_cure, find_overflows, touching
from matrix.investigate.pieces import WORST, Pieces
from matrix.investigate.shrink import Shrinker
from matrix.model.graph import DEQUANTIZE, QUANTIZE
from matrix.report.wording import outcome as outcome_words
from matrix.results.records import Cell, Check


@dataclass(frozen=True, kw_only=True)
class Location:
    cell: Cell  # as it ran now
    case: str | None = None
    node: str | None = None  # where the mismatch begins; None if there is none
    op: str | None = None
    tensor: str | None = None
    message: str = ""  # how that tensor is wrong
    nodes: tuple[str, ...] = ()  # with the neighbours that it needs to go wrong, where those are known
    method: Literal["outputs", "cuts", "cure"] | None = None
    hidden: bool = False  # marking tensors as outputs made the mismatch go away
    alone: bool | None = None  # the node is wrong by itself too, on the reference's inputs
    gradual: bool = False  # the error grows from node to node, and here passes the limit
    overflow: Overflow | None = None  # the first tensor that FP16 cannot hold
    cure: Cure | None = None
    points: tuple[Point, ...] = ()
    builds: int = 0


def locate(bench: Bench) -> Location:
    whole = bench.baseline()
    cell = whole.cell
    if cell.status == "pass":
        return Location(cell=cell, message=bench.no_failure(cell), builds=bench.builds)
    if cell.status == "built":
        raise NoAnswer(f"{cell.key} has no outputs to look into. {cell.message}")
    if cell.status != "mismatch":
        raise NoAnswer(f"{cell.key} has no outputs: it is {outcome_words(cell)}. `trtmatrix reduce` finds the nodes.")
    pieces = Pieces(bench, cell)
    label = bench.task.model.plan.cases[pieces.case].label
    own = [check for check in cell.checks if check.case == label]
    wrong = [check.output for check in own if not check.passed] or [check.output for check in own]
    upstream = pieces.graph.upstream(wrong)
    half = "fp16" in (*bench.task.precision.split("+"), bench.task.model.facts.compute)
    overflows = find_overflows(pieces, upstream) if half else []

    found = _by_outputs(pieces, wrong, Location(cell=cell, case=label))
    cure = find_cure(pieces, overflows)
    if not found.node and not cure:
        found = _by_cuts(pieces, whole, found, [overflow.node for overflow in overflows[:1]])
    if half and not cure:
        cure = find_cure(pieces, overflows, found.nodes)
    # A large value is to blame only if something comes of it: a mask's does no harm.
    blamed = {*found.nodes, *(cure.layers if cure else ())}
    overflow = next((each for each in overflows if not blamed.isdisjoint(touching(pieces, each))), None)
    if overflow and not found.node:
        found = _at_overflow(found, pieces, overflow)
    return replace(found, overflow=overflow, cure=cure, builds=bench.builds)


def _by_outputs(pieces: Pieces, wrong: list[str], found: Location) -> Location:
    """One build, in which every tensor is an output."""
    graph, bench = pieces.graph, pieces.bench
    nodes = pieces.cutter.complete(graph.steps)
    # An output between a DQ and its reader would take that out of INT8.
    visible = (node for node in graph.steps.values() if node.name in nodes and node.op not in DEQUANTIZE)
    known = (pieces.values[0].keys() | graph.types.keys()) - graph.sealed
    marks = [n for node in visible for n in node.outputs if n in known and graph.carries_data(n)]
    marked = bench.run(pieces.task(nodes, marks), "every tensor as an output", fresh=True).cell
    checks = {check.output: check for check in _at_worst(marked.checks)}
    found = replace(found, points=tuple(points(graph, checks.values(), cut=False)))
    still = [name for name in wrong if name in checks and not checks[name].passed]
    limit = max(LIMITS[name].row for name in (bench.task.precision, bench.task.model.precision))
    if not (onset := still and find_onset(graph, checks, still, limit)):
        return replace(found, hidden=bool(checks))
    alone = _is_wrong_alone(pieces, onset)
    return replace(_at(found, pieces, onset.check), method="outputs", alone=alone, gradual=onset.gradual and not alone)


def _is_wrong_alone(pieces: Pieces, onset: Onset) -> bool | None:
    nodes = pieces.cutter.complete(pieces.graph.with_quantizers([onset.node.name]))
    try:
        task = pieces.task(nodes, [onset.check.output])
    except UsageError:
        return None
    status = pieces.bench.run(task, f"{onset.node.name} alone", fresh=True).cell.status
    return {"mismatch": True, "pass": False}.get(status)


def _by_cuts(pieces: Pieces, whole: Outcome, found: Location, suspects: list[str]) -> Location:
    """A cut keeps the fusions inside it."""
    graph, shrinker = pieces.graph, Shrinker(pieces, whole)
    piece = shrinker.shrink(suspects)
    ends = sorted((check for cell in shrinker.cells for check in _at_worst(cell.checks)), key=lambda c: not c.passed)
    steps = [graph.steps[name] for name in piece.nodes if name in graph.steps]
    working = [n for n in steps if n.op not in QUANTIZE | DEQUANTIZE and any(map(graph.carries_data, n.outputs))]
    first = (working or steps)[0]
    check = next((check for check in piece.outcome.cell.checks if not check.passed), None)
    return replace(
        found,
        node=first.name,
        op=first.op,
        tensor=check.output if check else first.outputs[0],
        message=check.message if check else piece.outcome.cell.message,
        nodes=tuple(node.name for node in steps),
        method="cuts",
        alone=len(working) <= 1,
        points=(*found.points, *points(graph, ends, cut=True)),
    )


def _at(found: Location, pieces: Pieces, check: Check) -> Location:
    node = pieces.graph.producer[check.output]
    message = check.message or f"relative L2 jumps to {check.relative_l2:.2g}"
    return replace(found, node=node.name, op=node.op, tensor=check.output, message=message, nodes=(node.name,))


def _at_overflow(found: Location, pieces: Pieces, overflow: Overflow) -> Location:
    """The cure has proved it, which saves the builds of a search by cuts."""
    node = pieces.graph.steps[overflow.node]
    where = replace(found, node=node.name, op=node.op, tensor=overflow.tensor, nodes=(node.name,))
    return replace(where, message="it does not fit FP16", method="cure")


def _at_worst(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.case in (WORST, "no inputs")]
