"""Existing files as a stored run."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from matrix.analysis import logtext
from matrix.analysis.trtexec.columns import Names, arrange
from matrix.analysis.trtexec.pairing import gather
from matrix.errors import UsageError
from matrix.results.records import Cell, Model, Run
from matrix.results.store import RunWriter, StoredRun


def import_files(paths: Sequence[Path], out: Path, names: Names) -> tuple[StoredRun, list[str]]:
    """Also gives a note on each file that was left out. Nothing is written until every file has been read."""
    engines, notes = gather(paths)
    targets, imported = arrange(engines, names)
    cells = tuple(each.cell for each in imported)
    run = Run(
        tool_version=version("trtmatrix"),
        started_at=datetime.now(UTC).isoformat(timespec="seconds"),
        targets=tuple(targets),
        models=tuple(Model(name=name) for name in dict.fromkeys(cell.model for cell in cells)),
        cells=cells,
    )
    logs: defaultdict[Path, dict[int, Cell]] = defaultdict(dict)
    writer = RunWriter(out)
    try:
        for engine, cell, layers in imported:
            writer.add_cell(cell.key, layers, {})
            if engine.run:
                logs[engine.path][engine.run.number] = cell
        for path, owners in logs.items():
            _keep_logs(path, owners, StoredRun(out, run))
        return writer.finish(run), notes
    except OSError as error:
        raise UsageError(f"Cannot write a run to {out}: {error.strerror}. Choose another --out.") from error


def _keep_logs(path: Path, cells: dict[int, Cell], stored: StoredRun) -> None:
    """Each cell keeps its own run, and none of what a CI job printed before the first."""
    for number, blocks in enumerate(logtext.runs(path)):
        if number in cells:
            with stored.log_file(cells[number]).open("w", encoding="utf-8") as log:
                log.writelines(f"{block[1:]}\n" for block in blocks)
