"""What a cell opens to, in the words that the page shows. Empty fields are left out."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from matrix.analysis.comparison.groups import explaining
from matrix.analysis.comparison.measures import urgency, worst_check
from matrix.report import wording
from matrix.report.page.grid import Entry
from matrix.report.wording import one_line, printable, shorten
from matrix.results.records import Cell, Check, Finding, Telemetry

_MOST_CHECKS = 24
_MOST_ITEMS = 12  # of lines, notices and findings
_MOST_NODES = 40
_MOST_CHARACTERS = 2_000


def describe(entry: Entry, history: Sequence[Entry]) -> dict[str, Any]:
    cell = entry.cell
    checks = sorted(cell.checks, key=urgency, reverse=True)
    related = explaining(entry.findings, cell)
    findings = [*related, *(finding for finding in entry.findings if finding not in related)]
    notices = cell.notices[:_MOST_ITEMS]
    described = {
        "outcome": one_line(wording.outcome(cell)),
        "message": _text(wording.beside_evidence(cell)),
        "evidence": _lines(cell.evidence),
        "nodes": _nodes(cell.nodes),
        "next": _text(cell.next_step or ""),
        "caveats": [(mark, one_line(meaning)) for mark, meaning in wording.caveats(cell).items()],
        "command": cell.command,
        "notices": [(notice.kind, _text(notice.message), _lines(notice.lines)) for notice in notices],
        "moreNotices": len(cell.notices) - len(notices),
        "findings": [_finding(finding, finding in related) for finding in findings[:_MOST_ITEMS]],
        "moreFindings": max(len(findings) - _MOST_ITEMS, 0),
        "reference": cell.reference,
        "metric": cell.metric and wording.metric(cell.metric),
        "checks": [_check(check) for check in checks[:_MOST_CHECKS]],
        "moreChecks": max(len(checks) - _MOST_CHECKS, 0),
        "facts": _facts(cell),
        "history": [_past(each) for each in history] if entry is history[-1] and len(history) > 1 else None,
    }
    return {name: value for name, value in described.items() if value}


def _lines(found: Sequence[str]) -> list[str]:
    return [_text(line) for line in found[:_MOST_ITEMS]]


def _text(text: str) -> str:
    return printable(shorten(text, _MOST_CHARACTERS))


def _nodes(names: Sequence[str]) -> list[str]:
    more = [f"and {len(names) - _MOST_NODES:,} more"] if len(names) > _MOST_NODES else []
    return [*map(one_line, names[:_MOST_NODES]), *more]


def _finding(finding: Finding, explains: bool) -> tuple[object, ...]:
    return finding.rule, _text(finding.message), _nodes(finding.nodes), explains


def _known(facts: Iterable[tuple[str, object]]) -> list[tuple[str, str]]:
    return [(label, str(value)) for label, value in facts if value]


def _check(check: Check) -> dict[str, object]:
    def figure(value: float | None) -> str | None:
        return None if value is None else wording.error(value)

    limit = "" if check.limit is None else f", limit {figure(check.limit)}"
    measured = f"{one_line(check.measure)} {figure(check.error)}{limit}"
    facts = {
        "Relative L2": figure(check.relative_l2),
        "Nearest a limit" if check.passed else "Past a limit": check.error is not None and measured,
        "Largest error": figure(check.max_abs),
        "Fault": check.fault,
        "Wrong rows": check.wrong_rows and f"{wording.some(map(str, check.wrong_rows), 16)} (batch {check.batch})",
        "Loss from quantization": figure(check.quantization_loss),
        "Near-ties": check.ties,
        "Repeatable": check.unstable and "no: the output changed when run again",
    }
    return {
        "output": one_line(check.output),
        "case": one_line(check.case),
        "passed": check.passed,
        "message": _text(check.message),
        "facts": _known(facts.items()),
        "histogram": check.histogram,
    }


def _facts(cell: Cell) -> list[tuple[str, str]]:
    def size(count: int | None) -> str | None:
        return None if count is None else wording.size(count)

    timing = cell.timing
    facts = {
        "Latency": cell.latency_ms is not None and wording.milliseconds(cell.latency_ms),
        "Spread": wording.spread(cell),
        "Samples": timing and timing.samples,
        "Timed at": timing and timing.case and one_line(timing.case),
        "Build time": cell.build_s is not None and f"{cell.build_s:,.2f} s",
        "Engine size": size(cell.engine_bytes),
        "Activation memory": size(cell.memory_bytes),
        "Workspace": size(cell.workspace_bytes),
        **(_telemetry(cell.telemetry) if cell.telemetry else {}),
        "Calibration": cell.calibration and {"data": "your data", "cache": "a cache"}.get(cell.calibration),
        "Options": cell.options and one_line(json.dumps(cell.options, ensure_ascii=False), _MOST_CHARACTERS),
        "Measured": cell.measured_at and wording.moment(cell.measured_at),
    }
    return _known(facts.items())


def _telemetry(seen: Telemetry) -> dict[str, object]:
    most = f" of {seen.max_clock_mhz:,.0f}" if seen.max_clock_mhz else ""
    return {
        "GPU clock": seen.clock_mhz and f"{seen.clock_mhz:,.0f}{most} MHz",
        "Temperature": seen.temperature_c is not None and f"{seen.temperature_c:.0f} °C",
        "Throttled": (", ".join(seen.reasons) or "yes") if seen.throttled else seen.clock_mhz and "no",
        "Other load": seen.other_load,
    }


def _past(entry: Entry) -> tuple[str, ...]:
    cell, check = entry.cell, worst_check(entry.cell)
    return (
        entry.id,
        entry.column.run,
        wording.moment(entry.column.stored.run.started_at),
        wording.release(entry.column.target),
        cell.status,
        cell.cause or "",
        wording.error(check.relative_l2) if check and check.relative_l2 is not None else "",
        wording.milliseconds(cell.latency_ms) if cell.latency_ms is not None else "",
    )
