"""The export flags that run, report and diff share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from matrix.analysis.comparison.gate import Diff
    from matrix.results.store import StoredRun

Junit = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")]
Markdown = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE", help="Also write Markdown for a pull request.")
]
Csv = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write CSV for a spreadsheet.")]


def check_exports(*paths: Path | None) -> None:
    """Call before any work, so that a bad path costs nothing."""
    from matrix.errors import UsageError
    from matrix.report.files import check_destination

    given = [path for path in paths if path]
    for index, path in enumerate(given):
        check_destination(path)
        if any(path.resolve() == other.resolve() for other in given[:index]):
            raise UsageError(f"{path} is named for two outputs. Give each its own file.")


def write_exports(
    subject: "Sequence[StoredRun] | Diff", junit: Path | None, markdown: Path | None, csv: Path | None
) -> None:
    """Of several runs, CSV has every cell, and the others have each cell's latest result."""
    if not (junit or markdown or csv):
        return
    from matrix.report import files, history, sheet
    from matrix.report import junit as xml
    from matrix.report import markdown as text

    makers: list[Callable[[], str]]
    if isinstance(subject, Sequence):
        run = history.latest(subject)
        makers = [lambda: xml.of_run(run), lambda: text.of_run(run), lambda: sheet.of_runs(subject)]
    else:
        makers = [lambda: xml.of_diff(subject), lambda: text.of_diff(subject), lambda: sheet.of_diff(subject)]
    for path, make in zip((junit, markdown, csv), makers, strict=True):
        if path:
            files.write_text(path, make())
