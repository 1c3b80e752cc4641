"""The four tables, and the environment. They share one shape, so one template draws them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from matrix.analysis.comparison.gate import facts
from matrix.analysis.comparison.groups import Row, explaining
from matrix.analysis.comparison.measures import share_of_limit, worst_check
from matrix.report import wording
from matrix.report.page.engines import Engine
from matrix.report.page.grid import Entry, Grid
from matrix.report.wording import one_line
from matrix.results.records import SUCCESSES, Cell

_ROWS_IN_A_PART = 40  # the browser lays out only the parts that are in view
_LONGEST_TRAIL = 10


class Box(NamedTuple):
    """What a table shows of a cell."""

    id: str
    tone: str  # a status, "figure", or "none" where there is nothing to show
    text: str
    note: str = ""
    bar: Sequence[tuple[str, int]] = ()  # kinds and percentages
    code: str = ""
    marks: Sequence[str] = ()
    trail: Sequence[tuple[str, str]] = ()  # runs and statuses, oldest first


class Line(NamedTuple):
    model: str
    setting: str
    boxes: list[Box | None]


class Table(NamedTuple):
    id: str
    title: str
    hint: str
    parts: list[list[Line]]  # empty where no cell has anything to show


def tables(grid: Grid, engines: Mapping[str, Engine]) -> list[Table]:
    def table(anchor: str, title: str, hints: tuple[str, str], box: Callable[[Entry], Box]) -> Table:
        lines = [_line(row, [entry and box(entry) for entry in own]) for row, own in grid.rows.items()]
        if not any(each and each.tone != "none" for line in lines for each in line.boxes):
            return Table(anchor, title, hints[1], [])
        starts = range(0, len(lines), _ROWS_IN_A_PART)
        return Table(anchor, title, hints[0], [lines[start : start + _ROWS_IN_A_PART] for start in starts])

    # The control is usually a CPU, on whose scale every GPU would look alike.
    slowest: dict[str, float] = {}  # by model
    for entry in grid.entries:
        if not entry.column.is_control:
            slowest[entry.cell.model] = max(slowest.get(entry.cell.model, 0), entry.cell.latency_ms or 0)
    # A notice that every cell has tells none of them apart, and is told once below the table.
    kinds = [{notice.kind for notice in entry.cell.notices} for entry in grid.entries]
    usual = set.intersection(*kinds) if len(kinds) > 1 else set()
    status = "Open a cell for its errors, layers and log.", "No cell ran."
    accuracy = "Relative L2 error of the output nearest its limit.", "No cell was compared with a reference."
    tactics = (
        "Layers by precision, and one kernel or tactic: the slowest that is known.",
        "No target described its engines.",
    )
    latency = "Median GPU time, with the spread of the samples. A model's bars share one scale.", "No cell was timed."
    return [
        table("status", "Build status", status, lambda entry: _status(entry, grid.histories[entry.cell.key], usual)),
        table("accuracy", "Accuracy", accuracy, _accuracy),
        table("tactics", "Tactics", tactics, lambda entry: _tactics(entry, engines.get(entry.id))),
        table("latency", "Latency", latency, lambda entry: _latency(entry, slowest.get(entry.cell.model) or 1)),
    ]


def environment(grid: Grid) -> list[tuple[str, list[str]]]:
    """Each fact by column; those that differ come first."""
    known = [facts(c.target) | ({"problem": c.target.problem} if c.target.problem else {}) for c in grid.columns]
    names = dict.fromkeys(name for own in known for name in own)
    lines = [(wording.fact_name(name), [one_line(own.get(name, "")) for own in known]) for name in names]
    return sorted(lines, key=lambda line: len(set(line[1])) == 1)


def _line(row: Row, boxes: list[Box | None]) -> Line:
    return Line(one_line(row.model, 120), one_line(row.setting, 120), boxes)


def _nothing(entry: Entry, excuse: str) -> Box:
    return Box(entry.id, "none", excuse if entry.cell.status in SUCCESSES else entry.cell.status)


def _marks(cell: Cell, *starts: str) -> list[str]:
    return [mark for mark in wording.caveats(cell) if mark.startswith(starts)]


def _status(entry: Entry, history: Sequence[Entry], usual: set[str]) -> Box:
    cell = entry.cell
    if cell.status in SUCCESSES:
        note = "accuracy not checked" if cell.status == "built" else ""
    else:
        note = " at ".join(filter(None, (cell.cause, cell.stage))) if cell.cause else cell.message
    marks = list(wording.caveats(cell))
    if explaining(entry.findings, cell):
        marks.append("lint")
    kinds = dict.fromkeys(one_line(notice.kind, 40) for notice in cell.notices if notice.kind not in usual)
    marks += kinds if len(kinds) < 3 else [f"{len(kinds)} notices"]
    past = history[-_LONGEST_TRAIL:] if entry is history[-1] and len(history) > 1 else ()
    trail = [(each.column.run, each.cell.status) for each in past]
    return Box(entry.id, cell.status, cell.status, one_line(note, 70), marks=marks, trail=trail)


def _accuracy(entry: Entry) -> Box:
    cell = entry.cell
    if not (check := worst_check(cell)):
        return _nothing(entry, "not checked")
    share = share_of_limit(check)
    notes = [
        wording.of_limit(share) if check.limit else "",
        check.fault,
        f"at batch {check.batch}" * bool(check.wrong_rows),
    ]
    if cell.metric:
        notes.append(wording.metric(cell.metric))
    text = wording.error(check.relative_l2) if check.relative_l2 is not None else "match" if check.passed else "wrong"
    bar = [("within", min(round(100 * share), 100))] if check.passed else [("beyond", 100)]
    marks = _marks(cell, "converted", "calibrated")
    return Box(entry.id, cell.status, text, one_line(", ".join(filter(None, notes)), 90), bar, marks=marks)


def _tactics(entry: Entry, engine: Engine | None) -> Box:
    cell = entry.cell
    count = len(engine.layers) if engine else cell.layer_count
    if count is None:
        return _nothing(entry, "no engine" if entry.column.is_control else "unknown")
    used, total = cell.precisions_used, sum(cell.precisions_used.values()) or 1
    told = used | {"other": count - total} if used and count > total else used
    note = ", ".join(f"{layers:,} {name}" for name, layers in told.items()) or "precision unknown"
    bar = [(name, round(100 * layers / total)) for name, layers in used.items()]
    code = one_line(engine.lead, 160) if engine else ""
    marks = _marks(cell, "replayed", "built on")
    return Box(entry.id, "figure", wording.plural(count, "layer"), one_line(note, 90), bar, code, marks)


def _latency(entry: Entry, slowest: float) -> Box:
    cell = entry.cell
    if cell.latency_ms is None:
        return _nothing(entry, "not timed")
    bar = [] if entry.column.is_control else [("time", round(100 * cell.latency_ms / slowest))]
    marks = _marks(cell, "throttled", "shared", "cached", "replayed") + ["wrong answers"] * (cell.status == "mismatch")
    return Box(entry.id, "figure", wording.milliseconds(cell.latency_ms), wording.spread(cell), bar, marks=marks)
