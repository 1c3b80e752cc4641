"""Markdown for a pull request, short enough for one comment."""

import re
from collections.abc import Iterable, Sequence

from matrix.analysis.comparison.gate import Diff
from matrix.analysis.comparison.groups import Row, group_problems, rows_of, targets_by_name
from matrix.report import changes, wording
from matrix.results.records import FAILURES, Cell, Run

SECTION_BYTES = 18_000  # three sections stay under GitHub's 65,536 characters
_MOST_COLUMNS = 16


def of_run(run: Run) -> str:
    problems = []
    for group in group_problems(run):
        cell = group.example
        title = f"**{cell.status}**{f' {_code(cell.cause)}' if cell.cause else ''}"
        facts = (f"- {label or 'And'}: {_code(text)}" for label, text in wording.account(group))
        problems.append("\n".join([f"{title} ({wording.plural(len(group.cells), 'cell')})", "", *facts, ""]))
    passes = [
        f"- Expected to fail, but did not: {_code(wording.where([cell])[0])} ({_code(cell.expected_failure or '')})"
        for cell in wording.unexpected_passes(run)
    ]
    ending = " (interrupted)" if run.interrupted else ""
    title = f"### trtmatrix: {wording.headline(run)}{ending}"
    return _document([title], _bounded(problems), _bounded(passes), _matrix(run))


def of_diff(diff: Diff) -> str:
    pairs = [
        _row([f"**{changes.verdict(p)}**", _code(changes.name(p)), "<br>".join(map(_code, changes.details(p)))])
        for p in diff.pairs
        if p.notable
    ]
    drifts = [
        _row(map(_code, (changes.columns(d.base, d.target), d.fact, d.old or "unknown", d.new or "unknown")))
        for d in diff.environment
    ]
    return _document(
        [f"### trtmatrix: {changes.headline(diff)}"],
        _table(["Verdict", "Cell", "Change"], pairs),
        _bounded([f"- {_code(remark)}" for remark in changes.remarks(diff)]),
        _table(["Target", "Fact", "Old", "New"], drifts),
    )


def _matrix(run: Run) -> list[str]:
    """The rows and columns with trouble come first where there is no room for all."""
    troubled = [cell for cell in run.cells if cell.status in (*FAILURES, "error")]
    targets = list(targets_by_name(run).values())
    note = []
    if len(targets) > _MOST_COLUMNS:
        note = ["", f"{wording.plural(len(targets) - _MOST_COLUMNS, 'more target')} in the full report."]
        names = {cell.target for cell in troubled}
        targets = sorted(targets, key=lambda target: target.name not in names)[:_MOST_COLUMNS]
    header = ["<br>".join(_code(text, 60) for text in (t.name, wording.release(t)) if text) for t in targets]
    lines = {
        key: _row([_code(str(key)), *(_entry(row.get(target.name)) for target in targets)])
        for key, row in rows_of(run.cells).items()
    }
    order = list(lines)
    if sum(len(line.encode()) for line in lines.values()) > SECTION_BYTES:
        rows = {Row.of(cell) for cell in troubled}
        order.sort(key=lambda key: key not in rows)
    return [*_table(["", *header], [lines[key] for key in order]), *note]


def _entry(cell: Cell | None) -> str:
    if cell is None:
        return ""
    words = {"built": "built, unchecked", "pass": "pass", "skipped": "skipped"}.get(cell.status, f"**{cell.status}**")
    marks = wording.marks(cell) + (["cached"] if cell.cached else [])
    latency = [] if cell.latency_ms is None else [wording.milliseconds(cell.latency_ms)]
    return " ".join([words, *latency, *(f"({mark})" for mark in marks)])


def _code(text: str, limit: int = 300) -> str:
    """In a code span, text is neither markup, a link nor a mention."""
    text = wording.one_line(text, limit)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _row(cells: Iterable[str]) -> str:
    # Parsers differ on a backslash before an escaped bar, so a space parts them.
    return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"


def _table(header: Sequence[str], rows: Sequence[str]) -> list[str]:
    return _bounded([_row(header), _row("---" for _ in header), *rows]) if rows else []


def _bounded(items: Sequence[str]) -> list[str]:
    room = SECTION_BYTES
    for count, item in enumerate(items):
        room -= len(item.encode()) + 1
        if room < 0:
            return [*items[:count], "", f"{len(items) - count:,} more in the full report."]
    return list(items)


def _document(*sections: Sequence[str]) -> str:
    return "\n\n".join("\n".join(section).strip() for section in sections if section) + "\n"
