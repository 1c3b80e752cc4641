"""JUnit XML: a suite for each target, and a case for each cell. It is green exactly when the command exits 0."""

from collections.abc import Iterable
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from matrix.analysis.comparison.gate import Diff, Pair
from matrix.analysis.comparison.groups import Row
from matrix.report import changes, wording
from matrix.report.wording import one_line, printable
from matrix.results.records import FAILURES, Cell, CellKey, Run

type _Result = Literal["failure", "error", "skipped"]

_COUNTERS: dict[_Result, str] = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_WHOLE = CellKey("whole", "run", "default", "trtmatrix")


class _Case(NamedTuple):
    key: CellKey
    result: _Result | None
    message: str
    lines: tuple[str, ...] = ()
    seconds: float | None = None


def of_run(run: Run) -> str:
    cases = [_cell_case(cell) for cell in run.cells]
    if run.exit_status == 3 and all(case.result != "error" for case in cases):
        cases.append(_Case(_WHOLE, "error", wording.headline(run)))
    return _document(cases)


def of_diff(diff: Diff) -> str:
    whole = [_Case(_WHOLE, "error", diff.problem)] if diff.problem else []
    return _document([*map(_pair_case, diff.pairs), *whole])


def _cell_case(cell: Cell) -> _Case:
    message = ": ".join(filter(None, (wording.outcome(cell), cell.message)))
    result: _Result | None = None
    if wording.is_expected(cell):
        result, message = "skipped", f"expected failure ({cell.expected_failure}): {message}"
    elif cell.status in FAILURES:
        result = "failure"
    elif cell.status == "error" or cell.status == "skipped":
        result = cell.status
    elif cell.status == "built":
        # JUnit has no word for it, and a green case would claim that the answers are right.
        result, message = "skipped", "built, but accuracy was not checked"
    facts = {
        "Nodes": ", ".join(cell.nodes),
        "Marks": ", ".join(wording.marks(cell)),
        "Next": cell.next_step,
        "Repeat": cell.command,
    }
    lines = (*cell.evidence, *(f"{label}: {text}" for label, text in facts.items() if text))
    return _Case(cell.key, result, message, lines, cell.build_s)


def _pair_case(pair: Pair) -> _Case:
    results: dict[int, _Result] = {1: "failure", 3: "error"}
    unproven = pair.verdict == "not comparable" or pair.changes["status"].new in (*FAILURES, "skipped")
    result = results.get(pair.exit_status, "skipped" if unproven else None)
    details = changes.details(pair)
    return _Case(pair.new_key, result, ": ".join([changes.verdict(pair), *details[:1]]), tuple(details[1:]))


def _document(cases: list[_Case]) -> str:
    by_target: dict[str, list[_Case]] = {}
    for case in cases:
        by_target.setdefault(case.key.target, []).append(case)
    root = ElementTree.Element("testsuites", _totals(cases), name="trtmatrix")
    for target, own in by_target.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(own), name=one_line(target))
        for case in own:
            name = one_line(str(Row.of(case.key)))
            element = ElementTree.SubElement(suite, "testcase", classname=one_line(target), name=name)
            element.set("time", f"{case.seconds or 0:.3f}")
            detail = ElementTree.SubElement(element, case.result or "system-out")
            detail.text = printable("\n".join((case.message, *case.lines)))
            if case.result:
                detail.set("message", one_line(case.message))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _totals(cases: Iterable[_Case]) -> dict[str, str]:
    results = [case.result for case in cases]
    return {"tests": str(len(results))} | {name: str(results.count(kind)) for kind, name in _COUNTERS.items()}
