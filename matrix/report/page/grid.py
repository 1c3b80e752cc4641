"""The page's rows and columns. A column is one target in one run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matrix.analysis.comparison.groups import Row, concerning, targets_by_name
from matrix.report import wording
from matrix.report.history import run_names
from matrix.results.records import SUCCESSES, Cell, CellKey, Finding, Target
from matrix.results.store import StoredRun, slug

_COMFORTABLE_COLUMNS = 8  # beyond this, a target's older runs appear only in its cells' histories


@dataclass(frozen=True, eq=False)
class Column:
    target: Target
    stored: StoredRun
    run: str  # the run's name, where there are several

    @property
    def label(self) -> str:
        return wording.one_line(f"{self.target.name} ({self.run})" if self.run else self.target.name, 120)

    @property
    def facts(self) -> list[str]:
        told = (wording.release(self.target), wording.device(self.target), wording.board(self.target))
        return [wording.one_line(fact, 80) for fact in told if fact]

    @property
    def is_control(self) -> bool:
        return self.target.runtime == "onnxruntime"


class Entry(NamedTuple):
    id: str  # its anchor: for a cell's latest result, the name of its folder
    cell: Cell
    column: Column
    findings: tuple[Finding, ...]  # those of its model that concern its target


class Grid:
    def __init__(self, runs: Sequence[StoredRun]) -> None:
        self.histories: dict[CellKey, list[Entry]] = {}  # oldest first
        by_target: dict[str, list[Column]] = {}
        for number, (stored, name) in enumerate(zip(runs, run_names(runs), strict=True), 1):
            targets = targets_by_name(stored.run).values()
            columns = {target.name: Column(target, stored, name if len(runs) > 1 else "") for target in targets}
            self._add(stored, number, columns)
            for target, column in columns.items():
                by_target.setdefault(target, []).append(column)
        for key, history in self.histories.items():
            history[-1] = history[-1]._replace(id=slug(*key))

        current = {history[-1].column for history in self.histories.values()}
        depth = max(2, _COMFORTABLE_COLUMNS // max(len(by_target), 1))
        self.columns = [c for own in by_target.values() for c in own if c in current or c in own[-depth:]]
        self.rows = self._rows()
        self.entries = [entry for row in self.rows.values() for entry in row if entry]

    def latest(self, key: CellKey) -> Entry:
        return self.histories[key][-1]

    def earlier(self, index: int) -> int | None:
        """The column of the same target's previous run."""
        return index - 1 if index and self.columns[index - 1].target.name == self.columns[index].target.name else None

    def likeliest_baseline(self) -> int:
        """The first of the TensorRT columns that have much to compare with."""
        built = Counter(entry.column for entry in self.entries if entry.cell.status in SUCCESSES)
        enough = max((count for column, count in built.items() if not column.is_control), default=0) / 2
        merits = [(not column.is_control, built[column] >= enough) for column in self.columns]
        return max(range(len(merits)), key=merits.__getitem__, default=0)

    def _add(self, stored: StoredRun, number: int, columns: dict[str, Column]) -> None:
        linted = {model.name: model.findings for model in stored.run.models}
        for cell in stored.run.cells:
            column = columns[cell.target]
            findings = concerning(linted.get(cell.model, ()), column.target)
            anchor = f"{slug(*cell.key)}-run{number}" if column.run else ""
            self.histories.setdefault(cell.key, []).append(Entry(anchor, cell, column, findings))

    def _rows(self) -> dict[Row, list[Entry | None]]:
        """A model's rows stay together."""
        places = {column: index for index, column in enumerate(self.columns)}
        models: dict[str, dict[Row, list[Entry | None]]] = {}
        for key, history in self.histories.items():
            rows = models.setdefault(key.model, {})
            if (row := Row.of(key)) not in rows:
                rows[row] = [None] * len(places)
            for entry in history:
                if entry.column in places:
                    rows[row][places[entry.column]] = entry
        return {row: entries for rows in models.values() for row, entries in rows.items()}
