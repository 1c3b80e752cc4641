"""CSV whose text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from matrix.analysis.comparison.gate import Diff, Pair
from matrix.analysis.comparison.groups import targets_by_name
from matrix.analysis.comparison.measures import worst_check
from matrix.analysis.comparison.verdicts import ASPECTS
from matrix.report import changes
from matrix.report.history import run_names
from matrix.report.wording import one_line
from matrix.results.store import StoredRun

_TARGET_FIELDS = ("runtime", "version", "device", "compute_capability")
_CELL_FIELDS = (
    "status", "stage", "cause", "nodes", "message", "expected_failure", "latency_ms", "layer_count", "build_s",
    "engine_bytes", "memory_bytes", "cached", "flaky", "measured_at",
)  # fmt: skip
_CHECK_FIELDS = ("relative_l2", "max_abs", "quantization_loss")
_PAIR_FIELDS = ("model", "precision", "variant", "base", "target", "verdict", "exit_status", "flags", "cause")
_MOST_CHARACTERS = 30_000  # Excel's cells hold 32,767

# What a spreadsheet would run as a formula, or rewrite as a number, date or truth value: 10.10 would become 10.1.
_NOT_TEXT = r"(?i)[=+\-@\uff1d\uff0b\uff0d\uff20]|(\d*\.?\d+(e[-+]?\d+)?%?|\d+([-/:]\d+){1,2}|true|false)$"


def of_runs(runs: Sequence[StoredRun]) -> str:
    """A line for each cell of each run."""
    header = ["run", "model", "precision", "variant", "target", *_TARGET_FIELDS, *_CELL_FIELDS, *_CHECK_FIELDS]
    lines = []
    for stored, name in zip(runs, run_names(runs), strict=True):
        targets = targets_by_name(stored.run)
        for cell in stored.run.cells:
            sources = ((targets[cell.target], _TARGET_FIELDS), (cell, _CELL_FIELDS), (worst_check(cell), _CHECK_FIELDS))
            values = [getattr(source, field, None) for source, fields in sources for field in fields]
            lines.append([name, *cell.key, *values, bool(cell.telemetry and cell.telemetry.throttled)])
    return _document([*header, "throttled"], lines)


def of_diff(diff: Diff) -> str:
    """A line for each pair."""
    parts = {f"{aspect}_{part}": (aspect, part) for aspect in ASPECTS for part in ("verdict", "old", "new", "note")}

    def line(pair: Pair) -> list[object]:
        moved = (getattr(pair.changes.get(aspect), part, None) for aspect, part in parts.values())
        return [*(getattr(pair, field) for field in _PAIR_FIELDS), *moved, tuple(changes.details(pair))]

    return _document([*_PAIR_FIELDS, *parts, "details"], map(line, diff.pairs))


def _value(value: object) -> object:
    if isinstance(value, tuple):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    text = one_line(value, _MOST_CHARACTERS)
    return f"'{text}" if re.match(_NOT_TEXT, text) else text


def _document(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    """Text is quoted, so that a semicolon starts no cell where that is the separator. The BOM is for Excel."""
    out = io.StringIO()
    csv.writer(out).writerow(header)
    csv.writer(out, quoting=csv.QUOTE_STRINGS).writerows([_value(value) for value in line] for line in lines)
    return f"\ufeff{out.getvalue()}"
