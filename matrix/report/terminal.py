"""A run in the terminal: the matrix, then each distinct problem once."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from matrix.analysis.comparison.groups import Group, group_problems, rows_of, targets_by_name
from matrix.report import wording
from matrix.report.console import columns, pad, paint, paragraph, show, width
from matrix.report.wording import one_line
from matrix.results.records import Cell, CellKey, Run, Target

_STYLES = {"pass": "green", "built": "blue", "error": "yellow", "skipped": "dim"}
_ABSENT = ("-", None)
_HEADER_WIDTH = 22  # longer headers wrap
_LABEL_WIDTH = 36  # a longer label gets a line of its own


class _Column(NamedTuple):
    header: list[str]
    entries: Sequence[tuple[str, str | None]]  # text and style, by row
    size: int


def print_matrix(run: Run) -> None:
    """Prints on stdout."""
    groups = group_problems(run)
    numbers = {cell.key: number for number, group in enumerate(groups, 1) for cell in group.cells}
    lines = [*_matrix(run, numbers), *_legend(run)]
    for number, group in enumerate(groups, 1):
        lines += ["", *_problem(number, group)]
    if passes := wording.unexpected_passes(run):
        lines += ["", paint("Expected to fail, but did not:", "yellow")]
        for cell in passes:
            lines += paragraph(f"{wording.where([cell])[0]}: {cell.status} (expected: {cell.expected_failure})")
    ending = " The run was interrupted." if run.interrupted else ""
    show([*lines, "", *(paint(line, "bold") for line in paragraph(f"{wording.headline(run)}.{ending}", indent=0))])


def _style(cell: Cell) -> str:
    return "dim" if wording.is_expected(cell) else _STYLES.get(cell.status, "red")


def _matrix(run: Run, numbers: Mapping[CellKey, int]) -> Iterator[str]:
    """Targets that do not fit side by side continue in a table below."""
    rows = rows_of(run.cells)
    labels = [one_line(str(row)) for row in rows]
    margin = max((size for size in map(width, labels) if size <= _LABEL_WIDTH), default=2)
    bands: list[list[_Column]] = []
    for target in targets_by_name(run).values():
        column = _column(target, [row.get(target.name) for row in rows.values()], numbers)
        if not bands or margin + sum(each.size + 2 for each in (*bands[-1], column)) > columns():
            bands.append([])
        bands[-1].append(column)
    for band in bands:
        yield ""
        for texts in zip_longest(*(column.header for column in band), fillvalue=""):
            yield "  ".join([" " * margin, *(pad(t, c.size, "bold") for t, c in zip(texts, band, strict=True))])
        yield paint("  ".join([" " * margin, *("-" * column.size for column in band)]), "dim")
        for row, label in enumerate(labels):
            if all(column.entries[row] is _ABSENT for column in band):
                continue
            if width(label) > margin:
                yield label
                label = ""
            yield "  ".join([pad(label, margin), *(pad(c.entries[row][0], c.size, c.entries[row][1]) for c in band)])


def _column(target: Target, cells: Sequence[Cell | None], numbers: Mapping[CellKey, int]) -> _Column:
    entries = [(_entry(cell, numbers.get(cell.key)), _style(cell)) if cell else _ABSENT for cell in cells]
    room = max([_HEADER_WIDTH, *(len(text) for text, _ in entries)])
    facts = (target.name, wording.release(target), wording.device(target), wording.board(target))
    header = [line for fact in facts for line in textwrap.wrap(one_line(fact), room)]
    return _Column(header, entries, max(map(width, [" ", *header, *(text for text, _ in entries)])))


def _entry(cell: Cell, number: int | None) -> str:
    words = [cell.status + ("*" if cell.cached else "")]
    if number:
        words.append(f"[{number}]")
    elif cell.latency_ms is not None:
        words.append(wording.milliseconds(cell.latency_ms))
    return " ".join([*words, *(f"({mark})" for mark in wording.marks(cell))])


def _legend(run: Run) -> Iterator[str]:
    notes = []
    if dates := [cell.measured_at or "" for cell in run.cells if cell.cached]:
        since = f", measured {min(dates)[:10]} or later" if min(dates) else ""
        notes.append(f"* cached ({wording.plural(len(dates), 'cell')}{since})")
    if any(cell.status == "built" for cell in run.cells):
        notes.append("built: accuracy not checked")
    if notes:
        yield ""
        yield from (paint(line, "dim") for line in paragraph("; ".join(notes), indent=0))


def _problem(number: int, group: Group) -> Iterator[str]:
    cell = group.example
    title = f"[{number}] {one_line(wording.outcome(cell))} ({wording.plural(len(group.cells), 'cell')})"
    yield paint(title, _style(cell))
    for label, text in wording.account(group):
        yield from paragraph(text, label.ljust(9))
