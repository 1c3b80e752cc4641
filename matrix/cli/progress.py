"""Live progress on stderr: a line for each finished cell and, on a terminal, one for those at work."""

import sys
import threading

from matrix.dispatch.progress import Progress
from matrix.report.console import columns
from matrix.report.wording import one_line
from matrix.results.records import Cell, CellKey


class Live(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._busy: dict[CellKey, str] = {}
        self._done = self._total = 0

    def say(self, target: str, text: str) -> None:
        self._show(f"{target}: {text}" if target else text)

    def planned(self, cells: int) -> None:
        self._total += cells

    def stage(self, key: CellKey, stage: str) -> None:
        self._busy[key] = stage
        self._show(None)

    def finished(self, cell: Cell) -> None:
        self._busy.pop(cell.key, None)
        self._done += 1
        self._show(f"[{self._done}/{self._total}] {cell.key}: {cell.status}{' (cached)' * cell.cached}")

    def _show(self, line: str | None) -> None:
        text = f"{one_line(line, 1000)}\n" if line else ""
        if sys.stderr.isatty():
            busy = ", ".join(f"{stage} {key.model} on {key.target}" for key, stage in list(self._busy.items()))
            text = f"\r\x1b[K{text}{one_line(busy, columns() - 1)}\r"
        with self._lock:
            sys.stderr.write(text)
            sys.stderr.flush()
