"""Equal failures, errors and skips, each told once."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from matrix.analysis.comparison.factors import INSEPARABLE, Separation, separate
from matrix.results.records import FAILURES, Cell, CellKey, Finding, Run, Target

_MOST_LOOKS = 60_000
_MOST_PATTERNS = 3  # a fault with more than this is scattered, and its patterns are chance
_STAGES = ("parse", "build", "load", "run")
_PARTICULARS = r"""0x[0-9a-fA-F]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?"""


class Row(NamedTuple):
    """A line of the matrix."""

    model: str
    precision: str
    variant: str

    @classmethod
    def of(cls, cell: Cell | CellKey) -> "Row":
        return cls(cell.model, cell.precision, cell.variant)

    @property
    def setting(self) -> str:
        return self.precision if self.variant == "default" else f"{self.precision} {self.variant}"

    def __str__(self) -> str:
        return f"{self.model} {self.setting}"


class Group(NamedTuple):
    cells: tuple[Cell, ...]
    separation: Separation | None  # None for a lone cell, and for errors and skips, which say nothing about a model
    findings: tuple[Finding, ...] = ()  # those of lint that may explain it

    @property
    def example(self) -> Cell:
        """The cell whose message, lines and next step stand for the group."""
        return self.cells[0]

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node for cell in self.cells for node in cell.nodes))


def targets_by_name(run: Run) -> dict[str, Target]:
    """Every column of the run, in order, whether or not it was probed."""
    targets = {target.name: target for target in run.targets}
    for cell in run.cells:
        if cell.target not in targets:
            targets[cell.target] = Target(name=cell.target)
    return targets


def rows_of(cells: Iterable[Cell]) -> dict[Row, dict[str, Cell]]:
    """Each row's cells, by target."""
    rows: dict[Row, dict[str, Cell]] = {}
    for cell in cells:
        rows.setdefault(Row.of(cell), {})[cell.target] = cell
    return rows


def group_problems(run: Run) -> list[Group]:
    """Unexpected failures first, then errors, expected failures and skips; the largest group of each first."""
    explainer = _Explainer(run)
    faults: dict[Hashable, list[list[Cell]]] = defaultdict(list)
    for cells in explainer.by_model.values():
        for same in _equal_failures(cell for cell in cells if cell.status in FAILURES):
            faults[_kind(same[0]), _signature(same[0])].append(same)
    pressing = sorted(faults.values(), key=lambda alike: (_urgency(alike[0][0]), -sum(map(len, alike))))
    groups = [group for alike in pressing for group in explainer.groups(alike)]
    unanswered = _by((cell for cell in run.cells if cell.status in ("error", "skipped")), "status", "message")
    groups += (Group(tuple(cells), None) for cells in unanswered.values())
    return sorted(groups, key=lambda group: (_urgency(group.example), -len(group.cells)))


class _Explainer:
    """Each pattern takes a look at all cells of its models, so a run with thousands of faults gets the first ones."""

    def __init__(self, run: Run) -> None:
        self.by_model = _by(run.cells, "model")
        self._targets = targets_by_name(run)
        self._linted = {model.name: model.findings for model in run.models}
        self._looks_left = _MOST_LOOKS

    def groups(self, alike: list[list[Cell]]) -> list[Group]:
        """One group if one pattern fits all of these failures, and otherwise one for each pattern."""
        everything = [cell for cells in alike for cell in cells]
        if (pattern := self._pattern(everything)) != INSEPARABLE or len(alike) == 1:
            return [self._group(everything, pattern)]
        patterns: dict[Separation | None, list[Cell]] = defaultdict(list)
        for cells in alike:
            patterns[self._pattern(cells)] += cells
        if len(patterns) > _MOST_PATTERNS:
            return [self._group(everything, INSEPARABLE)]
        return [self._group(cells, pattern) for pattern, cells in patterns.items()]

    def _pattern(self, failing: Sequence[Cell]) -> Separation | None:
        if self._looks_left <= 0:
            return None
        peers = [cell for model in dict.fromkeys(cell.model for cell in failing) for cell in self.by_model[model,]]
        self._looks_left -= len(peers)
        passing = [cell for cell in peers if _gets_past(cell, failing[0])]
        return separate(failing, passing, self._targets) if passing or len(failing) > 1 else None

    def _group(self, cells: Sequence[Cell], pattern: Separation | None) -> Group:
        findings = (
            finding
            for cell in cells
            for finding in explaining(concerning(self._linted.get(cell.model, ()), self._targets[cell.target]), cell)
        )
        return Group(tuple(cells), pattern, tuple(dict.fromkeys(findings)))


def concerning(findings: Iterable[Finding], target: Target) -> tuple[Finding, ...]:
    """Lint is about TensorRT, so nothing concerns the control."""
    if target.runtime == "onnxruntime":
        return ()
    return tuple(finding for finding in findings if not finding.targets or target.name in finding.targets)


def explaining(findings: Iterable[Finding], cell: Cell) -> list[Finding]:
    """The lint findings that name a node that the failure names. Where it names none, any may be the reason."""
    if cell.status not in FAILURES:
        return []
    nodes = set(cell.nodes)
    return [finding for finding in findings if not nodes or not nodes.isdisjoint(finding.nodes)]


def _by(cells: Iterable[Cell], *fields: str) -> dict[Hashable, list[Cell]]:
    groups: dict[Hashable, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[tuple(getattr(cell, name) for name in fields)].append(cell)
    return groups


def _kind(cell: Cell) -> Hashable:
    faults = frozenset(check.fault for check in cell.checks if not check.passed)
    return cell.status, cell.stage, cell.cause, cell.expected_failure, faults


def _signature(cell: Cell) -> str:
    """The deciding line, less the node names, addresses and figures that differ between equal failures."""
    line = cell.evidence[0] if cell.evidence else cell.message
    for node in sorted(cell.nodes, key=len, reverse=True):
        line = line.replace(node, "")
    return re.sub(_PARTICULARS, "", line)


def _equal_failures(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Within one model. Releases word one fault differently, so a known cause goes by its nodes, not its words."""
    groups: list[list[Cell]] = []
    homes: dict[Hashable, list[Cell]] = {}  # by kind and node; a cell without nodes joins the first of its kind
    for cell in sorted(cells, key=lambda cell: not cell.nodes):
        known = cell.status == "mismatch" or cell.cause not in (None, "unknown")
        kind = _kind(cell), None if known else _signature(cell)
        home = next(filter(None, (homes.get((kind, node)) for node in cell.nodes or [None])), None)
        if home is None:
            groups.append(home := [])
            for node in (*cell.nodes, None):
                homes.setdefault((kind, node), home)
        home.append(cell)
    return groups


def _gets_past(cell: Cell, failure: Cell) -> bool:
    """A cell that was only built says nothing about a failure that needs the engine to run."""
    if failure.status == "mismatch":
        return cell.status == "pass"
    if cell.status in FAILURES and cell.stage and failure.stage and cell.status != "mismatch":
        return _STAGES.index(cell.stage) > _STAGES.index(failure.stage)
    if failure.stage in ("load", "run"):
        return cell.status in ("pass", "mismatch") or (cell.status == "built" and cell.latency_ms is not None)
    return cell.status in ("pass", "built", "mismatch")


def _urgency(cell: Cell) -> int:
    if cell.status in FAILURES:
        return 2 if cell.expected_failure else 0
    return 1 if cell.status == "error" else 3
