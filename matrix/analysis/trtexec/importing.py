"""Existing files as a stored run."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from matrix import __version__
from matrix.analysis.trtexec.columns import Names, arrange
from matrix.analysis.trtexec.pairing import gather
from matrix.errors import UsageError
from matrix.results.records import Model, Run
from matrix.results.store import RunWriter, StoredRun


def import_files(paths: Sequence[Path], out: Path, names: Names) -> tuple[StoredRun, list[str]]:
    """Also gives a note on each file that was left out. Nothing is written until every file has been read."""
    try:
        with TemporaryDirectory() as scratch:
            engines, notes = gather(paths, Path(scratch))
            targets, imported = arrange(engines, names)
            writer = RunWriter(out)
            for engine, cell, layers in imported:
                writer.add_cell(
                    cell.key, layers, {"log.txt": engine.run.text} if engine.run and engine.run.text else {}
                )
        run = Run(
            tool_version=__version__,
            started_at=datetime.now(UTC).isoformat(timespec="seconds"),
            targets=tuple(targets),
            models=tuple(Model(name=name) for name in dict.fromkeys(each.cell.model for each in imported)),
            cells=tuple(each.cell for each in imported),
        )
        return writer.finish(run), notes
    except OSError as error:
        raise UsageError(f"Cannot import into {out}: {error}. Check the free space there and in TMPDIR.") from error
